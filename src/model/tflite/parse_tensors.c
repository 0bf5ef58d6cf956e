// The tensors of a TFLite graph.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/document.h"
#include "model/tflite/fields.h"

enum {
    LONGEST_TEXT = 1024
};

// Finds a type by its number in the schema.
static rp_dtype dtype_of(int64_t type)
{
    static const rp_dtype dtypes[] = {
        [0] = RP_FLOAT32, [1] = RP_FLOAT16, [2] = RP_INT32,     [3] = RP_UINT8,    [4] = RP_INT64,
        [6] = RP_BOOL,    [7] = RP_INT16,   [9] = RP_INT8,      [10] = RP_FLOAT64, [12] = RP_UINT64,
        [15] = RP_UINT32, [16] = RP_UINT16, [18] = RP_BFLOAT16,
    };
    return (uint64_t)type < RP_COUNT_OF(dtypes) ? dtypes[type] : RP_DTYPE_UNKNOWN;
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

bool rp_tflite_find_buffer(rp_flat_table buffer, rp_flat_vector *out_bytes)
{
    *out_bytes = rp_flat_array(buffer, BUFFER_DATA, RP_UINT8);
    // A model of over 2 GB keeps its weights after the FlatBuffer. An offset of 1 is a placeholder.
    uint64_t offset = (uint64_t)rp_flat_integer(buffer, BUFFER_OFFSET, RP_UINT64, 0);
    uint64_t size = (uint64_t)rp_flat_integer(buffer, BUFFER_SIZE, RP_UINT64, 0);
    if (offset <= 1)
        return true;
    if (offset > buffer.reader->size || size > buffer.reader->size - offset)
        return false;
    *out_bytes = (rp_flat_vector){buffer.reader->bytes + offset, (size_t)size};
    return true;
}

static rp_status parse_data(rp_model *model, rp_flat_table root, rp_flat_table table,
                            rp_tflite_tensor *tensor)
{
    size_t index = (size_t)rp_flat_integer(table, TENSOR_BUFFER, RP_UINT32, 0);
    if (index == 0 || tensor->unsupported)
        return RP_OK;
    rp_flat_vector bytes;
    if (!rp_tflite_find_buffer(rp_flat_child_at(root, MODEL_BUFFERS, index), &bytes))
        return rp_fail(RP_ERROR_FORMAT, "its data lies past the end: the file is truncated");
    if (bytes.count == 0)
        return RP_OK;

    uint64_t needed = (uint64_t)rp_shape_count(&tensor->shape) * rp_dtype_size(tensor->dtype);
    if (bytes.count < needed)
        return rp_fail(RP_ERROR_FORMAT, "expected %" PRIu64 " bytes for %s %s, got %zu", needed,
                       rp_dtype_name(tensor->dtype), rp_shape_text(&tensor->shape).text,
                       bytes.count);
    tensor->data = bytes.data;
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

static const char *find_unsupported(rp_flat_table table, rp_dtype dtype)
{
    if (dtype == RP_DTYPE_UNKNOWN)
        return "strings, resources, complex numbers and types of under 8 bits are not supported";
    if (rp_flat_child(table, TENSOR_SPARSITY).position)
        return "sparse weights are not supported";
    if (rp_flat_integer(table, TENSOR_EXTERNAL_BUFFER, RP_UINT32, 0))
        return "weights in another file are not supported";
    if (rp_flat_integer(rp_flat_child(table, TENSOR_QUANTISATION), QUANTISATION_DETAILS, RP_UINT8,
                        0))
        return "blockwise and custom quantisation are not supported";
    return NULL;
}

static rp_status parse_tensor(rp_model *model, rp_flat_table root, rp_flat_table table,
                              rp_tflite_tensor *tensor)
{
    tensor->dtype = dtype_of(rp_flat_integer(table, TENSOR_TYPE, RP_INT8, 0));
    tensor->unsupported = find_unsupported(table, tensor->dtype);
    tensor->is_state = rp_flat_integer(table, TENSOR_IS_VARIABLE, RP_BOOL, 0);
    RP_TRY(parse_shape(table, tensor));
    RP_TRY(parse_data(model, root, table, tensor));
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
static rp_status make_names_unique(rp_model *model, rp_tflite_document *document)
{
    rp_tflite_tensor **sorted = document->by_name =
        rp_pool_alloc(&model->pool, document->tensor_count, sizeof(void *));
    if (!sorted)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < document->tensor_count; i++)
        sorted[i] = &document->tensors[i];
    qsort(sorted, document->tensor_count, sizeof(void *), by_name);

    const char *taken = "";
    for (size_t i = 0; i < document->tensor_count; i++) {
        if (strcmp(sorted[i]->name, taken) != 0) {
            taken = sorted[i]->name;
            continue;
        }
        sorted[i]->name =
            rp_pool_format(&model->pool, "%s#%td", taken, sorted[i] - document->tensors);
        if (!sorted[i]->name)
            return RP_ERROR_MEMORY;
    }

    qsort(sorted, document->tensor_count, sizeof(void *), by_name);
    for (size_t i = 1; i < document->tensor_count; i++) {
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

int32_t rp_tflite_find_tensor(const rp_tflite_document *document, const char *name)
{
    rp_tflite_tensor **found = bsearch(name, document->by_name, document->tensor_count,
                                       sizeof(void *), compare_with_tensor);
    return found ? (int32_t)(*found - document->tensors) : -1;
}

rp_status rp_tflite_parse_tensors(rp_model *model, rp_flat_table root, rp_flat_table subgraph,
                                  rp_tflite_document *document)
{
    document->tensor_count = rp_flat_child_count(subgraph, SUBGRAPH_TENSORS);
    document->tensors =
        rp_pool_alloc(&model->pool, document->tensor_count, sizeof(rp_tflite_tensor));
    if (!document->tensors)
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < document->tensor_count; i++) {
        rp_tflite_tensor *tensor = &document->tensors[i];
        rp_flat_table table = rp_flat_child_at(subgraph, SUBGRAPH_TENSORS, i);
        tensor->name = rp_tflite_copy_text(model, table, TENSOR_NAME);
        if (!tensor->name)
            return RP_ERROR_MEMORY;
        rp_status status = parse_tensor(model, root, table, tensor);
        if (status != RP_OK)
            return rp_fail_within(status, "tensor '%s'", tensor->name);
    }
    RP_TRY(make_names_unique(model, document));

    RP_TRY(rp_model_reserve_weights(model, document->tensor_count));
    for (size_t i = 0; i < document->tensor_count; i++) {
        const rp_tflite_tensor *tensor = &document->tensors[i];
        rp_model_list_weight(model, tensor->name, tensor->dtype, &tensor->shape, tensor->data);
    }
    return RP_OK;
}
