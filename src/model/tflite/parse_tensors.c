// The tensors of a TFLite graph.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/document.h"
#include "model/tflite/fields.h"
#include "model/tflite/sparsity.h"

enum {
    LONGEST_TEXT = 1024,
    BLOCKWISE_DETAILS = 2,
};

// Returns a tensor with only the fields that a type of the schema decides.
static rp_tflite_tensor of_type(int64_t type)
{
    static const struct {
        rp_dtype dtype;
        int packed_bits;
        bool is_complex, is_resource;
    } types[] = {
        [0] = {RP_FLOAT32},
        [1] = {RP_FLOAT16},
        [2] = {RP_INT32},
        [3] = {RP_UINT8},
        [4] = {RP_INT64},
        [6] = {RP_BOOL},
        [7] = {RP_INT16},
        [8] = {RP_FLOAT32, .is_complex = true},
        [9] = {RP_INT8},
        [10] = {RP_FLOAT64},
        [11] = {RP_FLOAT64, .is_complex = true},
        [12] = {RP_UINT64},
        [13] = {RP_INT32, .is_resource = true},
        [15] = {RP_UINT32},
        [16] = {RP_UINT16},
        [17] = {RP_INT8, 4},
        [18] = {RP_BFLOAT16},
        [19] = {RP_INT8, 2},
        [20] = {RP_UINT8, 4},
    };
    if ((uint64_t)type >= RP_COUNT_OF(types) || types[type].dtype == RP_DTYPE_UNKNOWN)
        return (rp_tflite_tensor){.unsupported =
                                      "strings, variants and 8-bit floats are not supported"};
    return (rp_tflite_tensor){.dtype = types[type].dtype,
                              .is_complex = types[type].is_complex,
                              .is_resource = types[type].is_resource,
                              .packed_bits = types[type].packed_bits};
}

int32_t rp_tflite_index(rp_tflite_indices indices, size_t i)
{
    return i < indices.count ? (int32_t)rp_load_integer(RP_INT32, indices.data, (int64_t)i) : -1;
}

double rp_tflite_scale(const rp_tflite_tensor *tensor)
{
    return tensor->scales.count ? rp_load_real(RP_FLOAT32, tensor->scales.data, 0) : 0;
}

int32_t rp_tflite_zero_point(const rp_tflite_tensor *tensor)
{
    return tensor->scales.count ? (int32_t)rp_load_integer(RP_INT64, tensor->zero_points.data, 0)
                                : 0;
}

bool rp_tflite_has_zero_point(const rp_tflite_tensor *tensor)
{
    for (size_t i = 0; i < tensor->zero_points.count; i++) {
        if (rp_load_integer(RP_INT64, tensor->zero_points.data, (int64_t)i) != 0)
            return true;
    }
    return false;
}

const char *rp_tflite_copy_text(rp_model *model, rp_flat_table table, int field)
{
    rp_flat_vector text = rp_flat_claim(table, field, RP_UINT8);
    return rp_pool_format(&model->pool, "%.*s", (int)RP_MIN(text.count, LONGEST_TEXT),
                          text.data ? (const char *)text.data : "");
}

static rp_status parse_shape(rp_flat_table table, rp_tflite_tensor *tensor)
{
    rp_flat_vector dims = rp_flat_array(table, TENSOR_SHAPE, RP_INT32);
    if (dims.count > RP_MAX_RANK)
        return rp_fail(RP_ERROR_LIMIT, "it has %zu dimensions, and the limit is %d", dims.count,
                       RP_MAX_RANK);
    tensor->shape.rank = (int)dims.count;
    for (size_t axis = 0; axis < dims.count; axis++)
        tensor->shape.dims[axis] = rp_tflite_index(dims, axis);
    tensor->signature = rp_flat_array(table, TENSOR_SIGNATURE, RP_INT32);
    return rp_shape_check(&tensor->shape) == RP_OK ? RP_OK : RP_ERROR_FORMAT;
}

bool rp_tflite_find_appended(rp_flat_table table, int field, rp_flat_vector *out_bytes)
{
    uint64_t offset = (uint64_t)rp_flat_integer(table, field, RP_UINT64, 0);
    uint64_t size = (uint64_t)rp_flat_integer(table, field + 1, RP_UINT64, 0);
    if (offset <= 1) // An offset of 1 is a placeholder.
        return true;
    if (offset > table.reader->size || size > table.reader->size - offset)
        return false;
    *out_bytes = (rp_flat_vector){table.reader->bytes + offset, (size_t)size};
    return true;
}

bool rp_tflite_find_buffer(rp_flat_table buffer, rp_flat_vector *out_bytes)
{
    *out_bytes = rp_flat_array(buffer, BUFFER_DATA, RP_UINT8);
    return rp_tflite_find_appended(buffer, BUFFER_OFFSET, out_bytes);
}

static rp_status parse_data(rp_model *model, rp_flat_table root, rp_flat_table table,
                            rp_tflite_tensor *tensor)
{
    size_t index = (size_t)rp_flat_integer(table, TENSOR_BUFFER, RP_UINT32, 0);
    if (index == 0 || tensor->unsupported || tensor->is_resource)
        return RP_OK;
    rp_flat_vector bytes;
    if (!rp_tflite_find_buffer(rp_flat_child_at(root, MODEL_BUFFERS, index), &bytes))
        return rp_fail(RP_ERROR_FORMAT, "its data lies past the end: the file is truncated");

    uint64_t count = (uint64_t)rp_shape_count(&tensor->shape);
    uint64_t size = rp_dtype_size(tensor->dtype) * (tensor->is_complex ? 2 : 1);
    uint64_t per_byte = tensor->packed_bits ? 8 / (uint64_t)tensor->packed_bits : 1;
    rp_flat_table sparsity = rp_flat_child(table, TENSOR_SPARSITY);
    if (sparsity.position && count) {
        // The positions are work that is claimed, since sparse tensors may share a buffer.
        root.reader->claimed += bytes.count;
        RP_TRY(rp_tflite_parse_sparsity(model, sparsity, &tensor->shape,
                                        (size_t)(bytes.count / size * per_byte),
                                        &tensor->positions));
        count = tensor->positions.count;
    }
    if (bytes.count == 0)
        return RP_OK;

    uint64_t needed = (count + per_byte - 1) / per_byte * size;
    if (bytes.count < needed)
        return rp_fail(RP_ERROR_FORMAT, "expected %" PRIu64 " bytes for %s %s, got %zu", needed,
                       rp_dtype_name(tensor->dtype), rp_shape_text(&tensor->shape).text,
                       bytes.count);
    tensor->data = bytes.data;
    tensor->data_size = (size_t)needed;
    model->info.weight_bytes += needed;
    return RP_OK;
}

static rp_status parse_quantisation(rp_flat_table table, rp_tflite_tensor *tensor)
{
    rp_flat_vector scales = rp_flat_claim(table, QUANTISATION_SCALE, RP_FLOAT32);
    rp_flat_vector zero_points = rp_flat_array(table, QUANTISATION_ZERO_POINT, RP_INT64);
    if (scales.count == 0 || rp_dtype_is_float(tensor->dtype) || tensor->dtype == RP_BOOL ||
        tensor->unsupported)
        return RP_OK;
    if (zero_points.count != scales.count && zero_points.count != 1)
        return rp_fail(RP_ERROR_FORMAT, "it has %zu scales but %zu zero points", scales.count,
                       zero_points.count);

    for (int64_t i = 0; i < (int64_t)scales.count; i++) {
        double scale = rp_load_real(RP_FLOAT32, scales.data, i);
        int64_t zero = rp_load_integer(RP_INT64, zero_points.data, zero_points.count > 1 ? i : 0);
        if (!isfinite(scale) || scale < 0 || zero < INT16_MIN || zero > UINT16_MAX)
            return rp_fail(RP_ERROR_FORMAT, "it has the scale %g and the zero point %" PRId64,
                           scale, zero);
    }

    // Old converters give a bias the axis of its filter.
    int64_t axis =
        tensor->shape.rank == 1 ? 0 : rp_flat_integer(table, QUANTISATION_AXIS, RP_INT32, 0);
    if (scales.count > 1 && (axis < 0 || axis >= tensor->shape.rank ||
                             tensor->shape.dims[axis] != (int64_t)scales.count))
        return rp_fail(RP_ERROR_FORMAT,
                       "its %zu scales do not fit axis %" PRId64 " of the shape %s", scales.count,
                       axis, rp_shape_text(&tensor->shape).text);

    // Some converters write a scale of 0 for an integer tensor that is not quantised.
    if (scales.count > 1 || rp_load_real(RP_FLOAT32, scales.data, 0) > 0) {
        tensor->scales = scales;
        tensor->zero_points = zero_points;
        tensor->channel_axis = scales.count > 1 ? (int)axis : 0;
    }
    return RP_OK;
}

// Reads the details of a quantisation, which refer to other tensors.
static rp_status parse_blocks(const rp_tflite_graph *graph, rp_flat_table table,
                              rp_tflite_tensor *tensor)
{
    int64_t type = rp_flat_integer(table, QUANTISATION_DETAILS_TYPE, RP_UINT8, 0);
    rp_flat_table blocks = rp_flat_child(table, QUANTISATION_DETAILS);
    if (type == 0 || tensor->unsupported)
        return RP_OK;
    if (type != BLOCKWISE_DETAILS || !tensor->data || tensor->dtype != RP_INT8 ||
        tensor->shape.rank != 2 || rp_flat_integer(blocks, BLOCKS_ZERO_POINTS, RP_INT32, 0) > 0) {
        tensor->unsupported = "custom quantisation is not supported, and blockwise quantisation "
                              "only for a constant, signed matrix with no zero points";
        return RP_OK;
    }

    uint64_t index = (uint64_t)rp_flat_integer(blocks, BLOCKS_SCALES, RP_INT32, 0);
    int64_t size = rp_flat_integer(blocks, BLOCKS_SIZE, RP_INT32, 0);
    const rp_tflite_tensor *scales = index < graph->tensor_count ? &graph->tensors[index] : NULL;
    if (!scales || !scales->data || !rp_dtype_is_float(scales->dtype) || size <= 0 ||
        !rp_shape_count(&tensor->shape) || tensor->shape.dims[1] % size ||
        rp_shape_count(&scales->shape) != rp_shape_count(&tensor->shape) / size)
        return rp_fail(RP_ERROR_FORMAT, "tensor '%s' lacks a scale for each block of %" PRId64,
                       tensor->name, size);
    tensor->block_scales = scales;
    tensor->scales.count = tensor->zero_points.count = 0;
    return RP_OK;
}

static rp_status parse_tensor(rp_model *model, rp_flat_table root, rp_flat_table table,
                              rp_tflite_tensor *tensor)
{
    if (rp_flat_integer(table, TENSOR_EXTERNAL_BUFFER, RP_UINT32, 0))
        tensor->unsupported = "weights in another file are not supported";
    RP_TRY(parse_shape(table, tensor));
    RP_TRY(parse_data(model, root, table, tensor));
    if (tensor->packed_bits && !tensor->data)
        tensor->unsupported = "only constants may have a type of under 8 bits";
    if (tensor->is_complex && tensor->positions.data)
        tensor->unsupported = "sparse complex numbers are not supported";
    tensor->is_state = rp_flat_integer(table, TENSOR_IS_VARIABLE, RP_BOOL, 0) && !tensor->data &&
                       !tensor->is_resource && !tensor->is_complex;
    return parse_quantisation(rp_flat_child(table, TENSOR_QUANTISATION), tensor);
}

static int by_name(const void *left, const void *right)
{
    const rp_tflite_tensor *a = *(rp_tflite_tensor *const *)left;
    const rp_tflite_tensor *b = *(rp_tflite_tensor *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a > b) - (a < b);
}

// TFLite refers to tensors by index, so their names may repeat or be empty. Such names get the
// index added.
static rp_status make_names_unique(rp_model *model, rp_tflite_graph *graph)
{
    rp_tflite_tensor **sorted = graph->by_name =
        rp_pool_alloc(&model->pool, graph->tensor_count, sizeof(void *));
    if (!sorted)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->tensor_count; i++)
        sorted[i] = &graph->tensors[i];
    qsort(sorted, graph->tensor_count, sizeof(void *), by_name);

    const char *taken = "";
    for (size_t i = 0; i < graph->tensor_count; i++) {
        if (strcmp(sorted[i]->name, taken) != 0) {
            taken = sorted[i]->name;
            continue;
        }
        sorted[i]->name = rp_pool_format(&model->pool, "%s#%td", taken, sorted[i] - graph->tensors);
        if (!sorted[i]->name)
            return RP_ERROR_MEMORY;
    }

    qsort(sorted, graph->tensor_count, sizeof(void *), by_name);
    for (size_t i = 1; i < graph->tensor_count; i++) {
        if (strcmp(sorted[i - 1]->name, sorted[i]->name) == 0)
            return rp_fail(RP_ERROR_UNSUPPORTED,
                           "its tensors' names repeat, and '%s' is taken too: rename one",
                           sorted[i]->name);
    }
    return RP_OK;
}

static int compare_with_tensor(const void *name, const void *tensor)
{
    return strcmp(name, (*(rp_tflite_tensor *const *)tensor)->name);
}

int32_t rp_tflite_find_tensor(const rp_tflite_graph *graph, const char *name)
{
    rp_tflite_tensor **found =
        bsearch(name, graph->by_name, graph->tensor_count, sizeof(void *), compare_with_tensor);
    return found ? (int32_t)(*found - graph->tensors) : -1;
}

rp_status rp_tflite_parse_tensors(rp_model *model, rp_flat_table root, rp_flat_table subgraph,
                                  rp_tflite_graph *graph)
{
    graph->tensor_count = rp_flat_child_count(subgraph, SUBGRAPH_TENSORS);
    graph->tensors = rp_pool_alloc(&model->pool, graph->tensor_count, sizeof(rp_tflite_tensor));
    if (!graph->tensors)
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < graph->tensor_count && !root.reader->is_damaged; i++) {
        rp_tflite_tensor *tensor = &graph->tensors[i];
        rp_flat_table table = rp_flat_child_at(subgraph, SUBGRAPH_TENSORS, i);
        *tensor = of_type(rp_flat_integer(table, TENSOR_TYPE, RP_INT8, 0));
        tensor->name = rp_tflite_copy_text(model, table, TENSOR_NAME);
        if (!tensor->name)
            return RP_ERROR_MEMORY;
        rp_status status = parse_tensor(model, root, table, tensor);
        if (status != RP_OK)
            return rp_fail_within(status, "tensor '%s'", tensor->name);
    }
    if (root.reader->is_damaged)
        return RP_ERROR_FORMAT;
    for (size_t i = 0; i < graph->tensor_count; i++) {
        rp_flat_table table = rp_flat_child_at(subgraph, SUBGRAPH_TENSORS, i);
        RP_TRY(parse_blocks(graph, rp_flat_child(table, TENSOR_QUANTISATION), &graph->tensors[i]));
    }
    return make_names_unique(model, graph);
}
