// The nodes that users' operators run.
#include "model/common/custom.h"

#include <string.h>

#include "model/flatbuffers/flex.h"
#include "model/tflite/operators.h"

// A list of these ends with one that has no name.
typedef struct attribute {
    const char *name;
    rp_operator_attribute value;
} attribute;

static rp_operator_attribute get_attribute(const void *attributes, const char *name)
{
    const attribute *found = attributes;
    while (found->name && strcmp(found->name, name) != 0)
        found++;
    return found->value;
}

// Integers become floats if there are floats among them. Any other mixture gives no value.
static rp_status read_value(rp_memory_pool *pool, rp_flat_reader *map, size_t entry, size_t count,
                            rp_operator_attribute *out_value)
{
    int64_t *integers = rp_pool_alloc(pool, count, sizeof *integers);
    float *floats = rp_pool_alloc(pool, count, sizeof *floats);
    const char **strings = rp_pool_alloc(pool, count, sizeof *strings);
    if (!integers || !floats || !strings)
        return RP_ERROR_MEMORY;
    bool all_integers = true, all_numbers = true, all_strings = true;
    for (size_t i = 0; i < count; i++) {
        rp_flex_element element = rp_flex_element_at(map, entry, i);
        integers[i] = element.integer;
        floats[i] = (float)element.real;
        strings[i] = element.text;
        all_integers &= element.dtype == RP_INT64;
        all_numbers &= element.dtype != RP_DTYPE_UNKNOWN;
        all_strings &= element.text != NULL;
    }
    if (all_integers)
        *out_value = (rp_operator_attribute){count, .integers = integers};
    else if (all_numbers)
        *out_value = (rp_operator_attribute){count, .floats = floats};
    else if (all_strings)
        *out_value = (rp_operator_attribute){count, .strings = strings};
    return RP_OK;
}

// Options that are no map, such as a C struct, give no attributes.
static rp_status read_attributes(rp_memory_pool *pool, rp_flat_vector options, attribute **out_list)
{
    rp_flat_reader map = {options.data, options.count};
    size_t count = rp_flex_entry_count(&map), total = 0;
    attribute *list = *out_list = rp_pool_alloc(pool, count + 1, sizeof *list);
    if (!list)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < count && !map.is_damaged; i++) {
        size_t length = rp_flex_length(&map, i);
        total += length;
        map.is_damaged |= total > map.size; // Entries that share a vector could ask for any memory.
        list[i].name = rp_flex_key(&map, i);
        RP_TRY(read_value(pool, &map, i, map.is_damaged ? 0 : length, &list[i].value));
    }
    if (map.is_damaged)
        list[0] = (attribute){0};
    return RP_OK;
}

// As in ONNX, an operator is given floats of 16 bits as float32. Quantised tensors come as stored.
static void lower_custom(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    if (call->node->inputs.count > RP_MAX_OPERATOR_INPUTS)
        rp_build_fail(b, RP_ERROR_LIMIT, "it has %zu inputs, and a custom operator may have %d",
                      call->node->inputs.count, RP_MAX_OPERATOR_INPUTS);
    rp_view inputs[RP_MAX_OPERATOR_INPUTS];
    for (size_t i = 0; i < RP_MAX_OPERATOR_INPUTS; i++)
        inputs[i] = rp_tflite_input_tensor(call, i)->scales.count ? rp_tflite_stored(call, i)
                                                                  : rp_tflite_real(call, i);
    for (size_t i = 0; i < call->node->outputs.count && rp_build_ok(b); i++) {
        if (!call->last_reader[rp_tflite_index(call->node->outputs, i)])
            continue;
        rp_dtype declared = rp_tflite_output_tensor(call, i)->dtype;
        bool is_half = declared == RP_FLOAT16 || declared == RP_BFLOAT16;
        rp_view y =
            rp_user_node_output(b, call->node->user, inputs, i, is_half ? RP_FLOAT32 : declared);
        rp_tflite_set_stored(call, i, is_half ? rp_build_cast(b, y, declared) : y);
    }
}

rp_status rp_tflite_bind_custom(rp_model *model, rp_tflite_node *node)
{
    static const rp_tflite_operator kind = {"CUSTOM", lower_custom};

    const rp_user_operator *op = rp_user_operator_find(node->described->op);
    if (!op)
        return RP_OK;
    attribute *attributes;
    RP_TRY(read_attributes(&model->pool, node->custom_options, &attributes));
    rp_user_node *user = rp_pool_alloc(&model->pool, 1, sizeof *user);
    if (!user)
        return RP_ERROR_MEMORY;
    *user = (rp_user_node){op,
                           node->described,
                           get_attribute,
                           attributes,
                           .options = node->custom_options.data,
                           .options_size = node->custom_options.count};
    node->user = user;
    node->kind = &kind;
    return RP_OK;
}
