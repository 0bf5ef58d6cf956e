// Arm NN passes over a token that is no number, and a wrong count. Here both are errors.
#include <math.h>
#include <string.h>

#include "armnn/armnn.h"
#include "formats/encoding.h"
#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

#define SEPARATORS " \t,:"

const char *armnn_type_name(rp_dtype dtype)
{
    static const char *const names[] = {
        [RP_FLOAT32] = "Float32", [RP_FLOAT16] = "Float16", [RP_BFLOAT16] = "BFloat16",
        [RP_UINT8] = "QAsymmU8",  [RP_INT8] = "QAsymmS8",   [RP_INT16] = "QSymmS16",
        [RP_INT32] = "Signed32",  [RP_INT64] = "Signed64",  [RP_BOOL] = "Boolean",
    };
    return dtype < COUNT_OF(names) && names[dtype] ? names[dtype] : rp_dtype_name(dtype);
}

// Scripts give text files any extension, .raw too.
static bool is_numpy(const char *path)
{
    const file_format *kind = find_format(path);
    return kind && kind->read == read_npy;
}

static const char *parse_values(bytes file, const char *encoding, bool is_labelled,
                                const rp_port *port, rp_tensor **out_tensor)
{
    char *text;
    const char *problem = decode_text(file, encoding, &text);
    if (problem)
        return problem;
    if (is_labelled && strchr(text, ':'))
        text = strrchr(text, ':') + 1;
    return read_number_list(text, SEPARATORS, port, out_tensor);
}

static rp_tensor *quantise(rp_tensor *doubles, const rp_port *port)
{
    double *values = rp_tensor_data(doubles);
    for (size_t i = 0; i < rp_tensor_element_count(doubles); i++)
        values[i] = round(values[i] / port->scale) + port->zero_point;
    rp_tensor *integers;
    check(rp_tensor_convert(doubles, port->dtype, &integers));
    rp_tensor_release(doubles);
    return integers;
}

static rp_tensor *read_values(const char *path, bool is_output, const rp_port *port,
                              const arguments *args)
{
    bool are_reals = is_output ? armnn_flags(args)->dequantise : armnn_flags(args)->quantise;
    bool is_quantised = port->scale > 0;
    rp_port stored = *port;
    stored.dtype = is_quantised && are_reals ? RP_FLOAT64 : port->dtype;
    scratch_mark mark = scratch_take_mark();
    rp_tensor *tensor;
    const char *problem = is_numpy(path) ? read_npy(read_file(path), &stored, NULL, &tensor)
                                         : parse_values(read_file(path), args->settings.encoding,
                                                        is_output, &stored, &tensor);
    if (problem)
        fail("%s '%s' from '%s': %s%s", is_output ? "output" : "input", port->name, path, problem,
             is_quantised && !are_reals ? format(" (for floats, add %s)", is_output ? "-l" : "-q")
                                        : "");
    scratch_free_since(mark);
    return stored.dtype == port->dtype ? tensor : quantise(tensor, port);
}

rp_tensor *read_armnn_input(const char *path, const rp_port *port, const arguments *args)
{
    return read_values(path, false, port, args);
}

rp_tensor *read_armnn_output(const char *path, const rp_port *port, const arguments *args)
{
    return read_values(path, true, port, args);
}

// Floats have six decimals, or else six significant digits.
static void write_values(FILE *stream, const rp_tensor *tensor, bool has_fixed_point)
{
    bool are_reals = is_float(rp_tensor_dtype(tensor));
    rp_tensor *wide = are_reals ? as_doubles(tensor) : widen(tensor);
    for (size_t i = 0; i < rp_tensor_element_count(wide); i++) {
        if (are_reals)
            fprintf(stream, has_fixed_point ? "%f " : "%g ", ((double *)rp_tensor_data(wide))[i]);
        else
            fprintf(stream, "%s ", element_text(wide, i).text);
    }
    rp_tensor_release(wide);
}

void print_armnn_output(const char *name, const rp_tensor *tensor)
{
    printf("%s: ", printable(name));
    write_values(stdout, tensor, true);
    putchar('\n');
}

void write_armnn_output(const char *path, const char *name, const rp_tensor *tensor, bool is_bare)
{
    draft file = draft_open(path);
    const char *problem = NULL;
    if (is_numpy(path)) {
        problem = write_npy(file.stream, &(saved_output){name, tensor});
    } else {
        if (!is_bare)
            fprintf(file.stream, "%s, %s : ", printable(name),
                    armnn_type_name(rp_tensor_dtype(tensor)));
        write_values(file.stream, tensor, is_bare);
    }
    draft_close(&file, problem);
}
