// TensorProto and SparseTensorProto.
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/source.h"
#include "model/onnx/parse/parser.h"

// The file's own size does not bound that of a sparse tensor.
static const int64_t sparse_element_limit = (int64_t)1 << 28;

static rp_status parse_shape(rp_proto message, uint32_t number, rp_shape *shape)
{
    size_t rank = rp_proto_integers(message, number, shape->dims, RP_MAX_RANK);
    if (rank > RP_MAX_RANK)
        return rp_fail(RP_ERROR_LIMIT, "it has %zu dimensions, and the limit is %d", rank,
                       RP_MAX_RANK);
    shape->rank = (int)rank;
    rp_status status = rp_shape_check(shape);
    return status == RP_ERROR_ARGUMENT ? RP_ERROR_FORMAT : status;
}

static rp_status check_size(const rp_onnx_tensor *tensor, size_t needed, size_t found,
                            const char *unit)
{
    if (found == needed)
        return RP_OK;
    return rp_fail(RP_ERROR_FORMAT, "%s of shape %s takes %zu %s, but the file has %zu",
                   tensor->type->name, rp_shape_text(&tensor->shape).text, needed, unit, found);
}

// Makes bytes of the file present, for the parser to read in place.
static rp_status fetch(const rp_onnx_parser *parser, const void *data, size_t size)
{
    return parser->model ? rp_store_fetch(parser->model->constants, data, size) : RP_OK;
}

// Gives each element of a type of under 8 bits its own byte. They lie `pitch` bits apart.
static rp_status unpack(rp_onnx_parser *parser, rp_onnx_tensor *tensor, unsigned pitch)
{
    const uint8_t *packed = tensor->data;
    size_t count = (size_t)rp_shape_count(&tensor->shape);
    RP_TRY(fetch(parser, packed, RP_DIV_UP(count * pitch, 8)));
    uint8_t *bytes = rp_pool_alloc(parser->pool, count, 1);
    if (!bytes)
        return RP_ERROR_MEMORY;

    unsigned bits = (unsigned)tensor->type->bits;
    unsigned sign = (unsigned)-rp_onnx_type_min(tensor->type);
    for (size_t i = 0; i < count; i++) {
        size_t at = i * pitch / 8;
        unsigned shift = i * pitch % 8;
        unsigned window = packed[at] | (shift + bits > 8 ? packed[at + 1] << 8 : 0);
        bytes[i] = (uint8_t)(((window >> shift & ((1U << bits) - 1)) ^ sign) - sign);
    }
    tensor->data = bytes;
    tensor->is_packed = false;
    return RP_OK;
}

static rp_status fetch_elements(rp_onnx_parser *parser, rp_onnx_tensor *tensor)
{
    if (tensor->is_packed)
        return unpack(parser, tensor, (unsigned)tensor->type->bits);
    return fetch(parser, tensor->data,
                 (size_t)rp_shape_count(&tensor->shape) * rp_dtype_size(tensor->type->stored));
}

static rp_status read_floats(rp_onnx_parser *parser, rp_proto message, rp_onnx_tensor *tensor,
                             size_t size)
{
    uint32_t number = tensor->type->stored == RP_FLOAT32 ? TENSOR_FLOATS : TENSOR_DOUBLES;
    RP_TRY(check_size(tensor, size, rp_proto_join(message, number, NULL), "bytes"));
    rp_proto run = rp_proto_field(message, number);
    if (run.size == size) {
        tensor->data = run.data;
        return RP_OK;
    }
    RP_TRY(fetch(parser, message.data, message.size));
    void *joined = rp_pool_alloc(parser->pool, size, 1);
    rp_proto_join(message, number, joined);
    tensor->data = joined;
    return joined ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status read_varints(rp_onnx_parser *parser, rp_proto message, rp_onnx_tensor *tensor,
                              size_t size)
{
    rp_dtype dtype = tensor->type->stored;
    uint32_t number = dtype == RP_INT64 ? TENSOR_INT64S : TENSOR_INT32S;
    if (dtype == RP_UINT32 || dtype == RP_UINT64)
        number = TENSOR_UINT64S;
    if (rp_dtype_is_float(dtype))
        dtype = RP_UINT16; // The file has the bits.

    size_t count = size / rp_dtype_size(dtype);
    RP_TRY(check_size(tensor, count, rp_proto_integers(message, number, NULL, 0), "numbers"));
    void *data = rp_pool_alloc(parser->pool, size, 1);
    if (!data)
        return RP_ERROR_MEMORY;
    int64_t index = 0;
    for (rp_proto run; rp_proto_take_numbered(&message, number, &run);) {
        for (uint64_t value; rp_proto_take_varint(&run, &value);)
            rp_store_integer(dtype, data, index++, (int64_t)value);
    }
    tensor->data = data;
    return RP_OK;
}

static rp_status read_elements(rp_onnx_parser *parser, rp_proto message, rp_onnx_tensor *tensor)
{
    const rp_onnx_type *type = tensor->type;
    rp_proto raw = rp_proto_field(message, TENSOR_RAW);
    bool is_external = rp_proto_integer(message, TENSOR_LOCATION) != 0;
    // Only in raw data may an element straddle two bytes.
    int pitch = type->bits == 6 && !raw.size && !is_external ? 8 : type->bits;
    size_t size = (size_t)RP_DIV_UP(rp_shape_count(&tensor->shape) * pitch, 8);
    parser->weight_bytes += size;

    if (size == 0) {
        tensor->data = tensor; // No element is ever read.
    } else if (is_external) {
        RP_TRY(rp_onnx_find_external(parser, message, size, &raw.data));
        tensor->data = raw.data;
    } else if (raw.size) {
        RP_TRY(check_size(tensor, size, raw.size, "bytes"));
        tensor->data = raw.data;
    } else if (type->stored == RP_FLOAT32 || type->stored == RP_FLOAT64) {
        RP_TRY(read_floats(parser, message, tensor, size));
    } else {
        RP_TRY(read_varints(parser, message, tensor, size));
    }
    tensor->is_packed =
        (type->bits == 2 || type->bits == 4) && parser->model && size > RP_SMALL_CONSTANT;
    return type->bits < 8 && !tensor->is_packed ? unpack(parser, tensor, (unsigned)pitch) : RP_OK;
}

static rp_status parse_dense(rp_onnx_parser *parser, rp_proto message, rp_onnx_tensor *tensor)
{
    tensor->name = rp_onnx_parse_text(parser, message, TENSOR_NAME);
    if (!tensor->name)
        return RP_ERROR_MEMORY;
    tensor->type = rp_onnx_type_of(rp_proto_integer(message, TENSOR_TYPE));
    RP_TRY(parse_shape(message, TENSOR_DIMS, &tensor->shape));
    if (rp_proto_field(message, TENSOR_SEGMENT).data)
        return rp_fail(RP_ERROR_UNSUPPORTED, "tensors in segments are not supported");
    return tensor->type->stored ? read_elements(parser, message, tensor) : RP_OK;
}

// Returns where entry `entry` of a sparse tensor lies, or -1. An entry has one flat index, or one
// for each axis.
static int64_t locate_entry(const rp_onnx_tensor *indices, int64_t entry, const rp_shape *shape)
{
    rp_shape extents = indices->shape.rank == 1 ? RP_SHAPE(rp_shape_count(shape)) : *shape;
    int64_t position = 0;
    for (int axis = 0; axis < extents.rank; axis++) {
        int64_t index = rp_load_integer(RP_INT64, indices->data, entry * extents.rank + axis);
        if (index < 0 || index >= extents.dims[axis])
            return -1;
        position = position * extents.dims[axis] + index;
    }
    return position;
}

static rp_status parse_sparse(rp_onnx_parser *parser, rp_proto message, rp_onnx_tensor *tensor)
{
    rp_onnx_tensor indices = {0};
    RP_TRY(parse_dense(parser, rp_proto_field(message, SPARSE_VALUES), tensor));
    RP_TRY(parse_dense(parser, rp_proto_field(message, SPARSE_INDICES), &indices));
    RP_TRY(fetch_elements(parser, tensor));
    RP_TRY(fetch_elements(parser, &indices));
    const uint8_t *values = tensor->data;
    int64_t count = rp_shape_count(&tensor->shape);
    RP_TRY(parse_shape(message, SPARSE_DIMS, &tensor->shape));
    if (!values)
        return RP_OK;
    if (indices.type->stored != RP_INT64 ||
        rp_shape_count(&indices.shape) !=
            count * (indices.shape.rank == 1 ? 1 : tensor->shape.rank))
        return rp_fail(RP_ERROR_FORMAT, "its sparse indices do not match its values");
    if (rp_shape_count(&tensor->shape) > sparse_element_limit)
        return rp_fail(RP_ERROR_LIMIT, "a sparse tensor may have %" PRId64 " elements",
                       sparse_element_limit);

    size_t size = rp_dtype_size(tensor->type->stored);
    uint8_t *dense = rp_pool_alloc(parser->pool, (size_t)rp_shape_count(&tensor->shape), size);
    if (!dense)
        return RP_ERROR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = locate_entry(&indices, i, &tensor->shape);
        if (position < 0)
            return rp_fail(RP_ERROR_FORMAT, "a sparse index lies outside its shape");
        memcpy(dense + (size_t)position * size, values + (size_t)i * size, size);
    }
    tensor->data = dense;
    return RP_OK;
}

rp_status rp_onnx_parse_tensor(rp_onnx_parser *parser, rp_proto message, bool is_sparse,
                               const rp_onnx_tensor **out_tensor)
{
    rp_onnx_tensor *tensor = rp_pool_alloc(parser->pool, 1, sizeof *tensor);
    if (!tensor)
        return RP_ERROR_MEMORY;
    *out_tensor = tensor;
    rp_status status = (is_sparse ? parse_sparse : parse_dense)(parser, message, tensor);
    if (status != RP_OK && tensor->name && *tensor->name)
        rp_error_prefix("tensor '%s'", tensor->name);
    return status;
}

static rp_status copy_out(const rp_onnx_tensor *parsed, rp_tensor **out_tensor)
{
    if (!parsed->data)
        return rp_fail(RP_ERROR_FORMAT, "expected an ONNX tensor of numbers, but its type is %s",
                       parsed->type->name);
    RP_TRY(rp_tensor_create(parsed->type->stored, (size_t)parsed->shape.rank, parsed->shape.dims,
                            out_tensor));
    memcpy(rp_tensor_data(*out_tensor), parsed->data, rp_tensor_byte_size(*out_tensor));
    return RP_OK;
}

rp_status rp_tensor_parse_onnx(const void *data, size_t size, rp_tensor **out_tensor)
{
    if (out_tensor)
        *out_tensor = NULL;
    if (!out_tensor || (size && !data))
        return rp_fail(RP_ERROR_ARGUMENT, "data or out_tensor is NULL");

    bool damaged = false;
    rp_memory_pool pool = {0};
    rp_onnx_parser parser = {.pool = &pool};
    const rp_onnx_tensor *parsed;
    rp_status status =
        rp_onnx_parse_tensor(&parser, (rp_proto){data, size, &damaged}, false, &parsed);
    if (damaged)
        status = rp_fail(RP_ERROR_FORMAT,
                         "expected an ONNX tensor, but it is truncated or of another kind");
    if (status == RP_OK)
        status = copy_out(parsed, out_tensor);
    rp_pool_free(&pool);
    return status;
}
