// NumPy's format: a magic string, a version, the header's length, a Python dict, and the elements.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "support/scratch.h"
#include "support/tensors.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_SIZE + 2,
    DATA_ALIGNMENT = 64,
};

static const struct {
    const char *code;
    rp_dtype dtype;
} types[] = {
    {"f2", RP_FLOAT16}, {"f4", RP_FLOAT32}, {"f8", RP_FLOAT64}, {"i1", RP_INT8},
    {"i2", RP_INT16},   {"i4", RP_INT32},   {"i8", RP_INT64},   {"u1", RP_UINT8},
    {"u2", RP_UINT16},  {"u4", RP_UINT32},  {"u8", RP_UINT64},  {"b1", RP_BOOL},
};

typedef struct npy_header {
    rp_dtype dtype;
    bool big_endian;
    bool fortran_order;
    size_t rank;
    int64_t shape[RP_MAX_RANK];
} npy_header;

// Returns the text after `key` and its colon, or "".
static const char *find_value(const char *dict, const char *key)
{
    const char *found = strstr(dict, key);
    if (!found)
        return "";
    found += strlen(key);
    found += *found != '\0'; // The closing quote.
    return found + strspn(found, ": ");
}

static const char *parse_type(const char *text, npy_header *header)
{
    char order, code[16];
    if (sscanf(text, "%*1['\"]%c%15[^'\"]", &order, code) != 2)
        return "expected an array of numbers, but the header names no plain type";
    header->big_endian = order == '>';
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(code, types[i].code) == 0) {
            header->dtype = types[i].dtype;
            return NULL;
        }
    }
    return format("expected an array of real numbers, but its type is '%c%s'%s", order, code,
                  *code == 'O' ? " (pickled objects)" : "");
}

static const char *parse_shape(const char *text, npy_header *header)
{
    if (*text++ != '(')
        return "the header has no shape";
    // Python 2 wrote an L after a long integer.
    while (text += strspn(text, "L, "), *text != ')') {
        if (header->rank == RP_MAX_RANK)
            return format("the array has more than %d dimensions", RP_MAX_RANK);
        char *end;
        errno = 0;
        header->shape[header->rank++] = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text) || errno)
            return "the header's shape is damaged";
        text = end;
    }
    return NULL;
}

// Reads the header, and advances `file` to the elements.
static const char *parse_header(bytes *file, npy_header *header)
{
    if (file->size >= 2 && memcmp(file->data, "PK", 2) == 0)
        return "expected one NumPy array, but this is a zip archive, as numpy.savez() writes: name "
               "it .npz";
    if (file->size < LENGTH_OFFSET + 4 || memcmp(file->data, magic, MAGIC_SIZE) != 0)
        return "expected a NumPy array, but the file does not start as numpy.save() starts one";

    uint32_t length = 0;
    size_t length_size = file->data[MAGIC_SIZE] == 1 ? 2 : 4, start = LENGTH_OFFSET + length_size;
    memcpy(&length, file->data + LENGTH_OFFSET, length_size);
    if (length > file->size - start)
        return "the file ends inside its header";
    const char *dict = memcpy(scratch_alloc((size_t)length + 1, 1), file->data + start, length);
    *file = (bytes){file->data + start + length, file->size - start - length};

    char order = *find_value(dict, "fortran_order");
    if (order != 'T' && order != 'F')
        return "the header gives no order for the elements";
    header->fortran_order = order == 'T';
    const char *problem = parse_type(find_value(dict, "descr"), header);
    return problem ? problem : parse_shape(find_value(dict, "shape"), header);
}

static size_t fortran_position(const npy_header *header, size_t index)
{
    size_t position = 0;
    for (size_t axis = header->rank; axis--;) {
        size_t length = (size_t)header->shape[axis];
        position = position * length + index % length;
        index /= length;
    }
    return position;
}

static void copy_elements(const npy_header *header, const uint8_t *source, rp_tensor *tensor)
{
    size_t size = rp_dtype_size(header->dtype), count = rp_tensor_element_count(tensor);
    uint8_t *target = rp_tensor_data(tensor);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *element =
            source + size * (header->fortran_order ? fortran_position(header, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            *target++ = element[header->big_endian ? size - 1 - byte : byte];
    }
}

const char *read_npy(bytes file, const rp_port *port, const file_settings *settings,
                     rp_tensor **out_tensor)
{
    (void)settings;
    npy_header header = {0};
    const char *problem = parse_header(&file, &header);
    if (problem)
        return problem;

    size_t size;
    if (!count_elements(header.rank, header.shape, &size) ||
        __builtin_mul_overflow(size, rp_dtype_size(header.dtype), &size))
        return format("the shape %s is too large", shape_text(header.rank, header.shape));
    if (size != file.size)
        return format("expected %zu bytes for %s of shape %s, but the file holds %zu", size,
                      rp_dtype_name(header.dtype), shape_text(header.rank, header.shape),
                      file.size);

    rp_tensor *tensor;
    if (rp_tensor_create(header.dtype, header.rank, header.shape, &tensor) != RP_OK)
        return format("%s", rp_last_error());
    copy_elements(&header, file.data, tensor);
    settle_bools(tensor);
    return convert_within_kind(tensor, port->dtype, out_tensor);
}

static void write_array(FILE *stream, const char *code, const rp_tensor *tensor)
{
    const char *dims = "";
    for (size_t axis = 0; axis < rp_tensor_rank(tensor); axis++)
        dims = format("%s%" PRId64 ", ", dims, rp_tensor_shape(tensor)[axis]);
    const char *dict = format("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }",
                              code[1] == '1' ? '|' : '<', code, dims);
    size_t start = LENGTH_OFFSET + 2;
    size_t length = ((start + strlen(dict)) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - start;
    fprintf(stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, (int)(length & 0xff), (int)(length >> 8),
            (int)length - 1, dict);
    fwrite(rp_tensor_data(tensor), 1, rp_tensor_byte_size(tensor), stream);
}

static const char *find_code(rp_dtype dtype)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].dtype == dtype)
            return types[i].code;
    }
    return NULL;
}

const char *write_npy(FILE *stream, const saved_output *output)
{
    // NumPy has no bfloat16.
    rp_tensor *wide = find_code(rp_tensor_dtype(output->tensor)) ? NULL : widen(output->tensor);
    const rp_tensor *tensor = wide ? wide : output->tensor;
    write_array(stream, find_code(rp_tensor_dtype(tensor)), tensor);
    rp_tensor_release(wide);
    return NULL;
}
