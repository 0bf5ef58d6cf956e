#include "formats/formats.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "support/scratch.h"
#include "support/tensors.h"
#include "support/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor files are little-endian");

const char *read_raw(bytes file, const rp_port *port, const file_settings *settings,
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
    {".npy", GROUP_TENSORS, read_npy, write_npy},
    {".npz", GROUP_ARCHIVES, read_npz},
    {".pb", GROUP_TENSORS, read_pb, write_pb},
    {".txt", GROUP_TENSORS, read_text, write_text, ' '},
    {".csv", GROUP_TENSORS, read_text, write_text, ','},
    {".tsv", GROUP_TENSORS, read_text, write_text, '\t'},
    {".raw", GROUP_TENSORS, read_raw, write_raw},
    {".bin", GROUP_BINARIES, read_raw, write_raw},
    {".png", GROUP_PICTURES, read_picture, write_picture, .encode = encode_png},
    {".jpg", GROUP_PICTURES, read_picture, write_picture, .encode = encode_jpeg},
    {".jpeg", GROUP_PICTURES, read_picture, write_picture, .encode = encode_jpeg},
    {".bmp", GROUP_PICTURES, read_picture, write_picture, .encode = encode_bmp},
    {".pgm", GROUP_NETPBM, read_picture, write_picture, .encode = encode_pnm},
    {".ppm", GROUP_NETPBM, read_picture, write_picture, .encode = encode_pnm},
    {".wav", GROUP_SOUNDS, read_sound},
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

bool is_sound(const char *path)
{
    const file_format *kind = find_format(path);
    return kind && kind->read == read_sound;
}

static bool could_be_numbers(bytes start)
{
    bool has_digit = false;
    for (const uint8_t *byte = start.data; byte < start.data + start.size; byte++) {
        if (*byte < ' ' && !isspace(*byte))
            return false;
        has_digit |= isdigit(*byte);
    }
    return has_digit;
}

const file_format *recognise_format(bytes start)
{
    static const struct {
        const char *signature, *extension;
    } kinds[] = {
        {"\x93NUMPY", ".npy"}, {"PK\3\4", ".npz"}, {"\x89PNG", ".png"},  {"\xff\xd8\xff", ".jpg"},
        {"RIFF", ".wav"},      {"RF64", ".wav"},   {"\xff\xfe", ".txt"}, {"\xfe\xff", ".txt"},
        {"P2", ".pgm"},        {"P5", ".pgm"},     {"P3", ".ppm"},       {"P6", ".ppm"},
        {"BM", ".bmp"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].signature);
        if (start.size >= length && memcmp(start.data, kinds[i].signature, length) == 0)
            return find_format(kinds[i].extension);
    }
    return could_be_numbers(start) ? find_format(".txt") : NULL;
}

static const char *list_extensions(bool only_writable)
{
    word_list extensions = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i].write || !only_writable)
            add_word(&extensions, formats[i].extension);
    }
    return join(&extensions, ", ");
}

const char *known_extensions(void)
{
    return list_extensions(false);
}

const char *writable_extensions(void)
{
    return list_extensions(true);
}
