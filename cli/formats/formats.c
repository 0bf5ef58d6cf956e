#include "formats/formats.h"

#include <string.h>
#include <strings.h>

#include "support/scratch.h"
#include "support/tensors.h"
#include "support/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor files are little-endian");

static const char *read_raw(bytes file, const rp_port *port, const file_settings *settings,
                            rp_tensor **out_tensor)
{
    (void)settings;
    size_t size = rp_dtype_size(port->dtype);
    const char *problem = !size || file.size % size
                              ? "that is no whole number of values"
                              : create_for_count(port, port->dtype, file.size / size, out_tensor);
    if (problem)
        return format("%zu bytes of %s: %s", file.size, rp_dtype_name(port->dtype), problem);
    memcpy(rp_tensor_data(*out_tensor), file.data, file.size);
    settle_bools(*out_tensor);
    return NULL;
}

static const char *write_raw(FILE *stream, const saved_output *output)
{
    fwrite(rp_tensor_data(output->tensor), 1, rp_tensor_byte_size(output->tensor), stream);
    return NULL;
}

static const char *read_pb(bytes file, const rp_port *port, const file_settings *settings,
                           rp_tensor **out_tensor)
{
    (void)settings;
    rp_tensor *tensor;
    if (rp_tensor_parse_onnx(file.data, file.size, &tensor) != RP_OK)
        return format("%s", rp_last_error());
    return convert_within_kind(tensor, port->dtype, out_tensor);
}

// Writes a protobuf field's tag, and its value or length.
static void write_field(FILE *stream, uint8_t tag, uint64_t number)
{
    fputc(tag, stream);
    for (; number >= 0x80; number >>= 7)
        fputc((int)(number & 0x7f) | 0x80, stream);
    fputc((int)number, stream);
}

static const char *write_pb(FILE *stream, const saved_output *output)
{
    enum { // These are tags of ONNX's TensorProto. Wire type 2 has a length.
        TAG_DIMS = 1 << 3,
        TAG_DATA_TYPE = 2 << 3,
        TAG_NAME = 8 << 3 | 2,
        TAG_RAW_DATA = 9 << 3 | 2,
    };
    const rp_tensor *tensor = output->tensor;
    for (size_t axis = 0; axis < rp_tensor_rank(tensor); axis++)
        write_field(stream, TAG_DIMS, (uint64_t)rp_tensor_shape(tensor)[axis]);
    write_field(stream, TAG_DATA_TYPE, rp_tensor_dtype(tensor));
    write_field(stream, TAG_NAME, strlen(output->name));
    fputs(output->name, stream);
    write_field(stream, TAG_RAW_DATA, rp_tensor_byte_size(tensor));
    return write_raw(stream, output);
}

static const file_format formats[] = {
    {".npy", read_npy, write_npy},
    {".pb", read_pb, write_pb},
    {".txt", read_text, write_text, ' '},
    {".csv", read_text, write_text, ','},
    {".tsv", read_text, write_text, '\t'},
    {".raw", read_raw, write_raw},
    {".png", read_picture, write_picture, .encode = encode_png},
    {".jpg", read_picture, write_picture, .encode = encode_jpeg},
    {".jpeg", read_picture, write_picture, .encode = encode_jpeg},
    {".bmp", read_picture, write_picture, .encode = encode_bmp},
};

const file_format *find_format(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(find_extension(path), formats[i].extension) == 0)
            return &formats[i];
    }
    return NULL;
}

bool is_picture(const char *path)
{
    const file_format *kind = find_format(path);
    return kind && kind->encode;
}

const char *known_extensions(void)
{
    word_list extensions = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        add_word(&extensions, formats[i].extension);
    return enumerate(&extensions);
}
