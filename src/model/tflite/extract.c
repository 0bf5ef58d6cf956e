// A part of a TFLite model as a model of its own.
//
// Its tensors are those that it uses, in the file's order, and then two for each input: a constant
// with the input's values, and the result of a reshape of that, which a session can be asked for.
// Tensor i has buffer i + 1, and operator i has code i.
#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "model/flatbuffers/writer.h"
#include "model/part.h"
#include "model/tflite/fields.h"
#include "model/tflite/operators.h"

enum {
    RESHAPE_CODE = 22,
    RESHAPE_OPTIONS = 17,
    SQUEEZE_OPTIONS = 30,
    BUCKETIZE_OPTIONS = 115,
    LINK_SIZE = 4,
};

typedef struct extraction {
    const rp_model *model;
    const rp_tflite_graph *main;
    const rp_model_part *part;
    rp_flat_table root, graph;
    rp_part_use *uses;
    int32_t *new_indices; // The index in the part of each tensor that is used.
    bool *kept_nodes;
    size_t tensor_count, node_count; // These count only the tensors and nodes that are kept.

    rp_memory_pool pool;
    rp_flat_writer writer;
    size_t tensors, buffers, operators, codes; // Where each vector of tables starts.
} extraction;

static ptrdiff_t find_tensor(const rp_model *model, const char *name)
{
    return rp_tflite_find_tensor(model->parsed, name);
}

static void mark_needed(extraction *e, rp_tflite_indices indices, bool *is_computed)
{
    for (size_t i = 0; i < indices.count; i++) {
        int32_t index = rp_tflite_index(indices, i);
        if (index >= 0)
            e->uses[index] = RP_MAX(e->uses[index], RP_PART_NEEDED);
        if (index >= 0 && is_computed)
            is_computed[index] = true;
    }
}

// Returns why a node cannot be copied, or NULL.
static const char *find_obstacle(const extraction *e, const rp_tflite_node *node)
{
    if (node->described->unsupported)
        return node->described->unsupported;
    if (node->kind->refers_to != RP_TFLITE_OPERANDS_ONLY)
        return "it uses a subgraph or a resource variable";
    rp_flat_table table =
        rp_flat_child_at(e->graph, SUBGRAPH_OPERATORS, (size_t)(node - e->main->nodes));
    if (rp_flat_child(table, OPERATOR_MORE_OPTIONS).position)
        return "its options are of the schema's second kind";
    for (size_t i = 0; i < node->intermediates.count; i++) {
        int32_t index = rp_tflite_index(node->intermediates, i);
        if (index >= 0 && e->main->tensors[index].scales.count)
            return "it has quantised intermediates";
    }
    for (size_t i = 0; i < node->inputs.count; i++) {
        int32_t index = rp_tflite_index(node->inputs, i);
        if (index >= 0 &&
            (e->main->tensors[index].positions.data || e->main->tensors[index].block_scales))
            return "its weights are sparse or blockwise";
    }
    return NULL;
}

static rp_status choose_nodes(extraction *e, bool *is_computed)
{
    for (size_t n = e->main->node_count; n--;) {
        const rp_tflite_node *node = &e->main->nodes[n];
        for (size_t i = 0; i < node->outputs.count; i++)
            e->kept_nodes[n] |= e->uses[rp_tflite_index(node->outputs, i)] == RP_PART_NEEDED;
        if (!e->kept_nodes[n])
            continue;
        const char *obstacle = find_obstacle(e, node);
        if (obstacle)
            return rp_fail(RP_ERROR_UNSUPPORTED, "node '%s' cannot be copied: %s",
                           node->described->name, obstacle);
        mark_needed(e, node->inputs, NULL);
        mark_needed(e, node->outputs, is_computed);
        e->node_count++;
    }
    for (size_t i = 0; i < e->main->tensor_count; i++) {
        const rp_tflite_tensor *tensor = &e->main->tensors[i];
        bool is_stored = tensor->data || tensor->is_state || !rp_shape_count(&tensor->shape);
        RP_TRY(rp_part_check_use(tensor->name, e->uses[i], is_stored, is_computed[i]));
        if (e->uses[i] != RP_PART_UNUSED)
            e->new_indices[i] = (int32_t)e->tensor_count++;
    }
    return RP_OK;
}

static size_t write_vector(extraction *e, size_t table, int field, rp_flat_vector from, size_t size)
{
    return rp_flat_write_vector(&e->writer, rp_flat_link(&e->writer, table, field), from.data,
                                from.count, size);
}

static size_t write_blank_vector(extraction *e, size_t table, int field, size_t count)
{
    return write_vector(e, table, field, (rp_flat_vector){NULL, count}, LINK_SIZE);
}

static void write_text(extraction *e, size_t table, int field, const char *text)
{
    e->writer.has_failed |= !text;
    if (text)
        write_vector(e, table, field, (rp_flat_vector){(const uint8_t *)text, strlen(text)}, 1);
}

static void write_shape(extraction *e, size_t table, int field, const rp_shape *shape)
{
    size_t dims = write_blank_vector(e, table, field, (size_t)shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        rp_flat_write_word(&e->writer, dims + LINK_SIZE * (size_t)axis, shape->dims[axis]);
}

// `tensor` is the file's tensor `source`, perhaps with another name, shape or data.
static void write_tensor(extraction *e, size_t index, size_t source, const rp_tflite_tensor *tensor)
{
    rp_flat_writer *writer = &e->writer;
    rp_flat_table original = rp_flat_child_at(e->graph, SUBGRAPH_TENSORS, source);
    size_t table =
        rp_flat_write_table(writer, e->tensors + LINK_SIZE * index, TENSOR_SIGNATURE + 1);
    write_shape(e, table, TENSOR_SHAPE, &tensor->shape);
    if (tensor->signature.count)
        write_vector(e, table, TENSOR_SIGNATURE, tensor->signature, sizeof(int32_t));
    rp_flat_write_integer(writer, table, TENSOR_TYPE,
                          rp_flat_integer(original, TENSOR_TYPE, RP_INT8, 0));
    rp_flat_write_integer(writer, table, TENSOR_BUFFER, (int64_t)index + 1);
    rp_flat_write_integer(writer, table, TENSOR_IS_VARIABLE, tensor->is_state);
    write_text(e, table, TENSOR_NAME, tensor->name);
    if (tensor->scales.count) {
        size_t scaling = rp_flat_write_table(
            writer, rp_flat_link(writer, table, TENSOR_QUANTISATION), QUANTISATION_AXIS + 1);
        write_vector(e, scaling, QUANTISATION_SCALE, tensor->scales, sizeof(float));
        write_vector(e, scaling, QUANTISATION_ZERO_POINT, tensor->zero_points, sizeof(int64_t));
        rp_flat_write_integer(writer, scaling, QUANTISATION_AXIS, tensor->channel_axis);
    }

    size_t buffer = rp_flat_write_table(writer, e->buffers + LINK_SIZE * (index + 1), 1);
    if (tensor->data)
        write_vector(e, buffer, BUFFER_DATA, (rp_flat_vector){tensor->data, tensor->data_size}, 1);
}

static void write_indices(extraction *e, size_t table, int field, rp_tflite_indices indices)
{
    size_t list = write_blank_vector(e, table, field, indices.count);
    for (size_t i = 0; i < indices.count; i++) {
        int32_t index = rp_tflite_index(indices, i);
        rp_flat_write_word(&e->writer, list + LINK_SIZE * i,
                           index < 0 ? -1 : e->new_indices[index]);
    }
}

// Returns the operator's table, and leaves that of its code in `out_code`.
static size_t begin_operator(extraction *e, size_t index, int64_t options_type, size_t *out_code)
{
    *out_code = rp_flat_write_table(&e->writer, e->codes + LINK_SIZE * index, CODE_BUILTIN + 1);
    size_t table = rp_flat_write_table(&e->writer, e->operators + LINK_SIZE * index,
                                       OPERATOR_CUSTOM_OPTIONS + 1);
    rp_flat_write_integer(&e->writer, table, OPERATOR_CODE, (int64_t)index);
    rp_flat_write_integer(&e->writer, table, OPERATOR_OPTIONS_TYPE, options_type);
    return table;
}

static void copy_code(extraction *e, size_t table, rp_flat_table code)
{
    rp_flat_writer *writer = &e->writer;
    rp_flat_write_integer(writer, table, CODE_NARROW_BUILTIN,
                          rp_flat_integer(code, CODE_NARROW_BUILTIN, RP_INT8, 0));
    rp_flat_write_integer(writer, table, CODE_BUILTIN,
                          rp_flat_integer(code, CODE_BUILTIN, RP_INT32, 0));
    rp_flat_write_integer(writer, table, CODE_VERSION,
                          rp_flat_integer(code, CODE_VERSION, RP_INT32, 1));
    rp_flat_vector name = rp_flat_array(code, CODE_CUSTOM_NAME, RP_UINT8);
    if (name.count)
        write_vector(e, table, CODE_CUSTOM_NAME, name, 1);
}

static void copy_operator(extraction *e, size_t index, size_t source)
{
    const rp_tflite_node *node = &e->main->nodes[source];
    rp_flat_table original = rp_flat_child_at(e->graph, SUBGRAPH_OPERATORS, source);
    int64_t type = rp_flat_integer(original, OPERATOR_OPTIONS_TYPE, RP_UINT8, 0);
    size_t code, table = begin_operator(e, index, type, &code);
    copy_code(e, code,
              rp_flat_child_at(e->root, MODEL_OPERATOR_CODES,
                               (size_t)rp_flat_integer(original, OPERATOR_CODE, RP_UINT32, 0)));
    write_indices(e, table, OPERATOR_INPUTS, node->inputs);
    write_indices(e, table, OPERATOR_OUTPUTS, node->outputs);
    if (node->custom_options.count)
        write_vector(e, table, OPERATOR_CUSTOM_OPTIONS, node->custom_options, 1);
    if (!node->options)
        return;

    // Of the operators that Redpoll has, only these three have more than scalars for options.
    rp_flat_table options = {e->root.reader, node->options};
    size_t link = rp_flat_link(&e->writer, table, OPERATOR_OPTIONS);
    if (type == RESHAPE_OPTIONS || type == SQUEEZE_OPTIONS || type == BUCKETIZE_OPTIONS)
        write_vector(e, rp_flat_write_table(&e->writer, link, 1), 0,
                     rp_flat_array(options, 0, RP_INT32), sizeof(int32_t));
    else
        rp_flat_copy_table(&e->writer, link, options);
}

static void write_input_value(extraction *e, size_t input, size_t source, rp_tflite_tensor tensor)
{
    rp_flat_writer *writer = &e->writer;
    size_t first = e->tensor_count + 2 * input, code;
    tensor.name = rp_pool_format(&e->pool, RP_PART_VALUE_NAME, e->part->inputs[input]);
    write_tensor(e, first + 1, source, &tensor);
    tensor.name = rp_pool_format(&e->pool, "%s.stored", e->part->inputs[input]);
    tensor.data = e->part->input_values[input]->data;
    tensor.data_size = e->part->input_values[input]->byte_size;
    write_tensor(e, first, source, &tensor);

    size_t table = begin_operator(e, e->node_count + input, RESHAPE_OPTIONS, &code);
    rp_flat_write_integer(writer, code, CODE_NARROW_BUILTIN, RESHAPE_CODE);
    rp_flat_write_integer(writer, code, CODE_BUILTIN, RESHAPE_CODE);
    rp_flat_write_word(writer, write_blank_vector(e, table, OPERATOR_INPUTS, 1), (int64_t)first);
    rp_flat_write_word(writer, write_blank_vector(e, table, OPERATOR_OUTPUTS, 1),
                       (int64_t)first + 1);
    write_shape(e, rp_flat_write_table(writer, rp_flat_link(writer, table, OPERATOR_OPTIONS), 1), 0,
                &tensor.shape);
}

// Writes the tensors too, in the shapes of their values, and marks them as done.
static rp_status write_ports(extraction *e, size_t graph, int field, const char *const *names,
                             rp_tensor *const *values, size_t count)
{
    size_t list = write_blank_vector(e, graph, field, count);
    for (size_t i = 0; i < count; i++) {
        size_t source = (size_t)find_tensor(e->model, names[i]);
        rp_tflite_tensor tensor = e->main->tensors[source];
        if (tensor.is_complex || tensor.is_resource || tensor.packed_bits || tensor.positions.data)
            return rp_fail(RP_ERROR_UNSUPPORTED, "the type of '%s' does not suit a port", names[i]);
        if (values[i]->dtype != tensor.dtype)
            return rp_fail(RP_ERROR_ARGUMENT, "expected %s for '%s', got %s",
                           rp_dtype_name(tensor.dtype), names[i], rp_dtype_name(values[i]->dtype));
        if (field == SUBGRAPH_INPUTS || !tensor.data) {
            tensor.shape = values[i]->shape;
            tensor.signature.count = 0;
            tensor.data = NULL;
        }
        if (field == SUBGRAPH_INPUTS) {
            tensor.is_state = false;
            write_input_value(e, i, source, tensor);
        }
        write_tensor(e, (size_t)e->new_indices[source], source, &tensor);
        rp_flat_write_word(&e->writer, list + LINK_SIZE * i, e->new_indices[source]);
        e->uses[source] = RP_PART_UNUSED;
    }
    return RP_OK;
}

static rp_status write_model(extraction *e)
{
    rp_flat_writer *writer = &e->writer;
    const rp_model_part *part = e->part;
    size_t tensors = e->tensor_count + 2 * part->input_count;
    size_t nodes = e->node_count + part->input_count;
    size_t root =
        rp_flat_write_table(writer, rp_flat_write_header(writer, "TFL3"), MODEL_BUFFERS + 1);
    rp_flat_write_integer(writer, root, MODEL_VERSION, e->model->info.version);
    write_text(e, root, MODEL_DESCRIPTION, RP_PART_PRODUCER " " RP_PART_VERSION);
    e->codes = write_blank_vector(e, root, MODEL_OPERATOR_CODES, nodes);
    e->buffers = write_blank_vector(e, root, MODEL_BUFFERS, tensors + 1);
    rp_flat_write_table(writer, e->buffers, 0);
    size_t graph = rp_flat_write_table(writer, write_blank_vector(e, root, MODEL_SUBGRAPHS, 1),
                                       SUBGRAPH_OPERATORS + 1);
    e->tensors = write_blank_vector(e, graph, SUBGRAPH_TENSORS, tensors);
    e->operators = write_blank_vector(e, graph, SUBGRAPH_OPERATORS, nodes);

    RP_TRY(write_ports(e, graph, SUBGRAPH_INPUTS, part->inputs, part->input_values,
                       part->input_count));
    RP_TRY(write_ports(e, graph, SUBGRAPH_OUTPUTS, part->outputs, part->output_values,
                       part->output_count));
    for (size_t i = 0; i < e->main->tensor_count; i++) {
        if (e->uses[i] != RP_PART_UNUSED)
            write_tensor(e, (size_t)e->new_indices[i], i, &e->main->tensors[i]);
    }
    for (size_t n = 0, written = 0; n < e->main->node_count; n++) {
        if (e->kept_nodes[n])
            copy_operator(e, written++, n);
    }
    if (writer->has_failed)
        return rp_fail_memory();
    if (writer->size > INT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "the part takes %zu bytes, of 2 GB at most", writer->size);
    return e->root.reader->is_damaged ? rp_fail(RP_ERROR_FORMAT, "the model is damaged") : RP_OK;
}

static rp_status extract(extraction *e)
{
    size_t count = e->main->tensor_count;
    e->uses = rp_pool_alloc(&e->pool, count, sizeof *e->uses);
    e->new_indices = rp_pool_alloc(&e->pool, count, sizeof *e->new_indices);
    e->kept_nodes = rp_pool_alloc(&e->pool, e->main->node_count, sizeof *e->kept_nodes);
    bool *is_computed = rp_pool_alloc(&e->pool, count, sizeof *is_computed);
    if (!e->uses || !e->new_indices || !e->kept_nodes || !is_computed)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_part_mark(e->model, e->part, find_tensor, e->uses));
    RP_TRY(choose_nodes(e, is_computed));
    return write_model(e);
}

rp_status rp_tflite_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                            size_t *out_size)
{
    rp_flat_reader reader = {model->bytes, model->size};
    extraction e = {model, model->parsed, part, rp_flat_root(&reader)};
    e.graph = rp_flat_child_at(e.root, MODEL_SUBGRAPHS, e.main->index);
    rp_status status = extract(&e);
    *out_bytes = e.writer.bytes;
    *out_size = e.writer.size;
    rp_pool_free(&e.pool);
    return status;
}
