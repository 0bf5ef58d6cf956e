// Fourier transforms, and the windows and filters that go with them.
#include <math.h>

#include "base/numbers.h"
#include "model/common/fourier.h"
#include "model/onnx/operators.h"

static rp_view fit_length(rp_builder *b, rp_view x, int64_t length)
{
    return rp_spread(b, x, -2, 0, 1, length);
}

// Returns the real signal of length n that has these first frequencies.
static rp_view invert_one_side(rp_builder *b, rp_view x, int64_t n)
{
    x = rp_spread(b, fit_length(b, x, n / 2 + 1), -1, 0, 1, 2);
    rp_view signs = rp_minus_from(b, 1, rp_times(b, rp_build_iota(b, rp_build_dtype(b, x), 2), 2));
    rp_view mirror = rp_mul(b, rp_slice(b, x, -2, (n - 1) / 2, (n - 1) / 2, -1), signs);
    return rp_slice(b, rp_fourier(b, rp_join(b, x, mirror, -2), n, true), -1, 0, 1, 1);
}

static rp_view lower_dft(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t given =
        rp_onnx_takes_input(c, 2, 20) ? rp_onnx_input_int(c, 2, -2) : rp_onnx_int(c, "axis", 1);
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_axis(b, given, x.shape.rank);
    bool is_inverse = rp_onnx_int(c, "inverse", 0);
    bool is_one_sided = rp_onnx_int(c, "onesided", 0);
    int64_t size = rp_dim(x, axis);
    int64_t n = rp_onnx_input_int(c, 1, is_inverse && is_one_sided ? 2 * (size - 1) : size);
    if (!rp_require(b, axis < x.shape.rank - 1 && n > 0 && n <= INT32_MAX,
                    "its axis or its length is out of range"))
        return RP_NO_VIEW;

    x = rp_move_axis(b, x, axis, -2);
    rp_view y = is_inverse && is_one_sided
                    ? invert_one_side(b, x, n)
                    : rp_fourier(b, fit_length(b, x, n), is_one_sided ? n / 2 + 1 : n, is_inverse);
    return rp_move_axis(b, is_inverse ? rp_over(b, y, (double)n) : y, -2, axis);
}

static rp_view lower_stft(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t step = rp_onnx_input_int(c, 1, 0);
    rp_view x = rp_onnx_input(c, 0);
    rp_view window = rp_onnx_input(c, 2);
    x = x.shape.rank == 2 ? rp_unsqueeze(b, x, 2) : x;
    rp_require_rank(b, x, 3, 3, "the signal");
    int64_t n = rp_onnx_input_int(c, 3, window.value ? rp_dim(window, 0) : rp_dim(x, 1));
    rp_view frames = rp_unfold(b, x, 1, n, step, 1);
    if (window.value && rp_require_shape(b, window, RP_SHAPE(n), "the window"))
        frames = rp_mul(b, frames, window);
    return rp_fourier(b, rp_move_axis(b, frames, 2, 3),
                      rp_onnx_int(c, "onesided", 1) ? n / 2 + 1 : n, false);
}

static rp_view give_as_asked(rp_onnx_call *c, rp_view x)
{
    const rp_onnx_type *type =
        rp_onnx_type_attribute(c, "output_datatype", rp_onnx_type_of(RP_FLOAT32));
    return rp_onnx_set_typed(c, 0, rp_onnx_convert(c->b, x, type, true, RP_ROUND_POWER_UP), type);
}

enum window {
    HANN,
    HAMMING,
    BLACKMAN,
};

static rp_view lower_window(rp_onnx_call *c)
{
    static const double cosine_terms[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    const double *terms = cosine_terms[c->variant];
    bool is_tunable = c->variant == HAMMING && c->opset >= 29;
    double alpha = is_tunable ? rp_onnx_float(c, "alpha", 0.54F) : terms[0];
    double beta = is_tunable ? rp_onnx_float(c, "beta", 0.46F) : terms[1];

    int64_t size = rp_onnx_input_int(c, 0, 0);
    double period = (double)size - !rp_onnx_int(c, "periodic", 1);
    void *values;
    rp_view window = rp_build_table(c->b, RP_FLOAT64, RP_SHAPE(size), &values);
    for (int64_t i = 0; values && i < size; i++) {
        double angle = 2 * M_PI * (double)i / period;
        ((double *)values)[i] = alpha - beta * cos(angle) + terms[2] * cos(2 * angle);
    }
    return give_as_asked(c, window);
}

static double mel_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double triangle(double x, const double *corners)
{
    if (x == corners[1])
        return 1;
    double foot = x < corners[1] ? corners[0] : corners[2];
    return foot == corners[1] ? 0 : fmax((x - foot) / (corners[1] - foot), 0);
}

static rp_view lower_mel_weight_matrix(rp_onnx_call *c)
{
    int64_t bands = rp_onnx_input_int(c, 0, 0);
    int64_t length = rp_onnx_input_int(c, 1, 0);
    double rate = rp_onnx_input_real(c, 2, 1);
    double low = mel_of(rp_onnx_input_real(c, 3, 0));
    double step = (mel_of(rp_onnx_input_real(c, 4, 0)) - low) / ((double)bands + 2);
    int64_t bins = length / 2 + 1;
    void *values;
    rp_view matrix = rp_build_table(c->b, RP_FLOAT64, RP_SHAPE(bins, bands), &values);
    for (int64_t band = 0; values && bins && band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++) {
            double hertz = 700 * (pow(10, (low + (double)(band + i) * step) / 2595) - 1);
            corners[i] = floor(((double)length + 1) * hertz / rate);
        }
        for (int64_t bin = 0; bin < bins; bin++)
            ((double *)values)[bin * bands + band] = triangle((double)bin, corners);
    }
    return give_as_asked(c, matrix);
}

#define PRIME_NOTE "No prime factor of the length may pass 4096"

const rp_onnx_operator rp_onnx_signals[] = {
    {"BlackmanWindow", lower_window, BLACKMAN, .since_opset = 17, .inputs = 1},
    {"DFT", lower_dft, .since_opset = 17, .inputs = 1, .optional_inputs = 2, .note = PRIME_NOTE},
    {"HammingWindow", lower_window, HAMMING, .since_opset = 17, .inputs = 1},
    {"HannWindow", lower_window, HANN, .since_opset = 17, .inputs = 1},
    {"MelWeightMatrix", lower_mel_weight_matrix, .since_opset = 17, .inputs = 5},
    {"STFT", lower_stft, .since_opset = 17, .inputs = 2, .optional_inputs = 2, .note = PRIME_NOTE},
    {0},
};
