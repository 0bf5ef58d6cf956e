// Mutates an ONNX model field by field, and writes it again with lengths that agree. Nearly every
// change to the bytes themselves breaks a length, and is refused before it reaches an operator.
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "dice.h"
#include "model/onnx/operators.h"
#include "model/onnx/write/writer.h"
#include "target.h"

enum {
    DEEPEST_MESSAGE = 24,
    LARGEST_DATA = 2048,
    TYPE_COUNT = 28,
};

// What a field holds: a message up to DIM, and after that a leaf.
typedef enum role {
    MODEL,
    OPSET,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    ENTRY,
    SPARSE,
    VALUE,
    TYPE,
    TENSOR_KIND,
    SHAPE,
    DIM,
    VERSION,
    SIZE,
    ELEMENT_TYPE,
    INTEGER,
    REAL,
    NAME,
    OPERATOR,
    TEXT,
    DATA,
} role;

typedef struct field_rule {
    role message;
    uint32_t number;
    role role;
    size_t weight; // How often it is the field that changes.
} field_rule;

static const field_rule rules[] = {
    {MODEL, MODEL_GRAPH, GRAPH},
    {MODEL, MODEL_OPSET, OPSET},
    {MODEL, MODEL_FUNCTION, FUNCTION, 1},
    {OPSET, OPSET_VERSION, VERSION, 3},
    {FUNCTION, FUNCTION_NODE, NODE, 1},
    {FUNCTION, FUNCTION_INPUT, NAME, 1},
    {FUNCTION, FUNCTION_OUTPUT, NAME, 1},
    {FUNCTION, FUNCTION_DEFAULT, ATTRIBUTE, 1},
    {GRAPH, GRAPH_NODE, NODE},
    {GRAPH, GRAPH_INITIALIZER, TENSOR},
    {GRAPH, GRAPH_SPARSE_INITIALIZER, SPARSE},
    {GRAPH, GRAPH_INPUT, VALUE, 1},
    {GRAPH, GRAPH_OUTPUT, VALUE, 1},
    {NODE, NODE_INPUT, NAME, 3},
    {NODE, NODE_OUTPUT, NAME, 1},
    {NODE, NODE_OP, OPERATOR, 3},
    {NODE, NODE_ATTRIBUTE, ATTRIBUTE, 2},
    {ATTRIBUTE, ATTRIBUTE_FLOAT, REAL, 6},
    {ATTRIBUTE, ATTRIBUTE_FLOATS, REAL, 3},
    {ATTRIBUTE, ATTRIBUTE_INT, INTEGER, 10},
    {ATTRIBUTE, ATTRIBUTE_INTS, INTEGER, 6},
    {ATTRIBUTE, ATTRIBUTE_STRING, TEXT, 2},
    {ATTRIBUTE, ATTRIBUTE_STRINGS, TEXT, 2},
    {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR, 1},
    {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH},
    {TENSOR, TENSOR_DIMS, SIZE, 4},
    {TENSOR, TENSOR_TYPE, ELEMENT_TYPE, 3},
    {TENSOR, TENSOR_RAW, DATA, 12},
    {TENSOR, TENSOR_INT32S, TEXT, 2},
    {TENSOR, TENSOR_INT64S, TEXT, 2},
    {TENSOR, TENSOR_EXTERNAL_DATA, ENTRY, 1},
    {ENTRY, ENTRY_VALUE, TEXT, 6},
    {SPARSE, SPARSE_VALUES, TENSOR, 1},
    {SPARSE, SPARSE_INDICES, TENSOR, 1},
    {SPARSE, SPARSE_DIMS, SIZE, 4},
    {VALUE, VALUE_TYPE, TYPE},
    {TYPE, TYPE_TENSOR, TENSOR_KIND},
    {TENSOR_KIND, TENSOR_TYPE_ELEMENT, ELEMENT_TYPE, 3},
    {TENSOR_KIND, TENSOR_TYPE_SHAPE, SHAPE, 1},
    {SHAPE, SHAPE_DIM, DIM, 1},
    {DIM, DIM_VALUE, SIZE, 3},
};

typedef struct field {
    const field_rule *rule; // NULL for one that is only copied.
    rp_proto whole, payload;
} field;

// What the fields of a tensor have said so far.
typedef struct tensor_form {
    double count;
    const rp_onnx_type *type;
} tensor_form;

typedef struct mutation {
    dice die;
    rp_proto_writer writer;
    size_t total_weight, name_count;
    field chosen;
    rp_proto some_name;
    enum {
        DROP,
        REPEAT,
        CHANGE,
        CHANGE_ALL, // Every like field with the same number, so that shapes and types still agree.
    } action;
    int64_t old_number, new_number;
} mutation;

static bool take_field(rp_proto *message, role kind, field *out_field)
{
    uint64_t number;
    *out_field = (field){.whole = *message};
    if (!rp_proto_take_field(message, &number, &out_field->payload))
        return false;
    out_field->whole.size -= message->size;
    for (size_t i = 0; i < RP_COUNT_OF(rules) && !out_field->rule; i++) {
        if (rules[i].message == kind && rules[i].number == number)
            out_field->rule = &rules[i];
    }
    return true;
}

static int64_t number_in(rp_proto payload)
{
    uint64_t number;
    rp_proto_take_varint(&payload, &number);
    return (int64_t)number;
}

static void choose(mutation *m, rp_proto message, role kind, int depth)
{
    for (field f; depth < DEEPEST_MESSAGE && take_field(&message, kind, &f);) {
        if (!f.rule)
            continue;
        m->total_weight += f.rule->weight;
        if (roll(&m->die, m->total_weight) < f.rule->weight)
            m->chosen = f;
        if (f.rule->role == NAME && one_in(&m->die, ++m->name_count))
            m->some_name = f.payload;
        if (f.rule->role <= DIM)
            choose(m, f.payload, f.rule->role, depth + 1);
    }
}

static void choose_action(mutation *m)
{
    role kind = m->chosen.rule->role;
    bool is_shared = kind == SIZE || kind == ELEMENT_TYPE;
    if (kind <= DIM || (kind != DATA && one_in(&m->die, 6)))
        m->action = one_in(&m->die, 2) ? DROP : REPEAT;
    else
        m->action = is_shared && one_in(&m->die, 2) ? CHANGE_ALL : CHANGE;

    m->old_number = number_in(m->chosen.payload);
    m->new_number = kind == ELEMENT_TYPE ? (int64_t)roll(&m->die, TYPE_COUNT)
                    : kind == VERSION    ? (int64_t)roll(&m->die, RP_ONNX_NEWEST_OPSET + 2)
                                         : awkward_integer(&m->die, m->old_number);
}

static const char *some_operator(dice *die)
{
    const char *name = NULL;
    size_t count = 0;
    for (const rp_onnx_family *family = rp_onnx_families; family->title; family++) {
        for (const rp_onnx_operator *op = family->operators; op->name; op++)
            name = one_in(die, ++count) ? op->name : name;
    }
    return name;
}

// Repeats or cuts a tensor's data to fill its shape, and perhaps changes one element.
static void write_data(mutation *m, const field *f, tensor_form form, bool changes)
{
    uint8_t data[LARGEST_DATA];
    double size = form.count * form.type->bits / 8;
    if (!(size > 0 && size <= sizeof data) || !f->payload.size) {
        rp_proto_write_bytes(&m->writer, TENSOR_RAW, f->payload.data, f->payload.size);
        return;
    }
    size_t length = (size_t)(size + 0.9);
    for (size_t i = 0; i < length; i++)
        data[i] = f->payload.data[i % f->payload.size];

    rp_dtype dtype = form.type->stored;
    if (changes && dtype) {
        int64_t at = (int64_t)roll(&m->die, length / rp_dtype_size(dtype));
        if (rp_dtype_is_float(dtype))
            rp_store_real(dtype, data, at, awkward_float(&m->die));
        else
            rp_store_integer(dtype, data, at,
                             awkward_integer(&m->die, rp_load_integer(dtype, data, at)));
    }
    rp_proto_write_bytes(&m->writer, TENSOR_RAW, data, length);
}

static void write_changed(mutation *m, const field *f)
{
    rp_proto_writer *writer = &m->writer;
    uint32_t number = f->rule->number;
    uint8_t text[64] = {0};
    size_t size = RP_MIN(f->payload.size, sizeof text);
    switch (f->rule->role) {
    case REAL: rp_proto_write_float(writer, number, awkward_float(&m->die)); break;
    case OPERATOR: rp_proto_write_text(writer, number, some_operator(&m->die)); break;
    case NAME:
        size = one_in(&m->die, 3) ? 0 : m->some_name.size;
        rp_proto_write_bytes(writer, number, m->some_name.data, size);
        break;
    case TEXT:
        memcpy(text, f->payload.data, size);
        rp_proto_write_bytes(writer, number, text, LLVMFuzzerMutate(text, size, sizeof text));
        break;
    default: rp_proto_write_integer(writer, number, m->new_number);
    }
}

static void write_leaf(mutation *m, const field *f, tensor_form *form)
{
    role kind = f->rule->role;
    int64_t number = number_in(f->payload);
    bool changes = m->action == CHANGE_ALL
                       ? kind == m->chosen.rule->role && number == m->old_number
                       : m->action == CHANGE && f->whole.data == m->chosen.whole.data;
    number = changes ? m->new_number : number;
    if (kind == SIZE)
        form->count *= (double)number;
    if (kind == ELEMENT_TYPE)
        form->type = rp_onnx_type_of(number);

    if (kind == DATA)
        write_data(m, f, *form, changes);
    else if (changes)
        write_changed(m, f);
    else
        rp_proto_write_raw(&m->writer, f->whole.data, f->whole.size);
}

static void write_message(mutation *m, rp_proto message, role kind, int depth)
{
    tensor_form form = {1, rp_onnx_type_of(RP_DTYPE_UNKNOWN)};
    for (field f; take_field(&message, kind, &f);) {
        bool is_chosen = f.whole.data == m->chosen.whole.data;
        int copies = !is_chosen || m->action >= CHANGE ? 1 : m->action == REPEAT ? 2 : 0;
        while (copies--) {
            if (!f.rule || depth == DEEPEST_MESSAGE) {
                rp_proto_write_raw(&m->writer, f.whole.data, f.whole.size);
            } else if (f.rule->role > DIM) {
                write_leaf(m, &f, &form);
            } else {
                size_t opened = rp_proto_open(&m->writer, f.rule->number);
                write_message(m, f.payload, f.rule->role, depth + 1);
                rp_proto_close(&m->writer, opened);
            }
        }
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    bool is_damaged = false;
    rp_proto model = {data, size, &is_damaged};
    mutation m = {{seed}};
    if (!one_in(&m.die, 10))
        choose(&m, model, MODEL, 0);
    if (m.chosen.rule) {
        choose_action(&m);
        write_message(&m, model, MODEL, 0);
    }

    if (m.writer.size == 0 || m.writer.size > capacity) {
        size = LLVMFuzzerMutate(data, size, capacity);
    } else {
        size = m.writer.size;
        memcpy(data, m.writer.bytes, size);
    }
    rp_free(m.writer.bytes);
    return size;
}
