// The Fourier transform, and the complex numbers that it gives.
#include "model/common/fourier.h"
#include "model/tflite/operators.h"

static void real_fourier_2d(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_shape lengths = rp_tflite_shape_input(call, 1);
    if (!rp_require(b, lengths.rank == 2 && lengths.dims[0] > 0 && lengths.dims[1] > 0,
                    "expected two positive lengths, got %s", rp_shape_text(&lengths).text))
        return;
    for (int i = 0; i < 2; i++)
        x = rp_pad_axis(b, x, i - 2, 0, lengths.dims[i] - rp_dim(x, i - 2), 0);

    x = rp_fourier(b, rp_unsqueeze(b, x, -1), lengths.dims[1] / 2 + 1, false);
    if (lengths.dims[0] > 1) {
        x = rp_fourier(b, rp_move_axis(b, x, -3, -2), lengths.dims[0], false);
        x = rp_move_axis(b, x, -2, -3);
    }
    rp_tflite_set_complex(call, 0,
                          (rp_tflite_complex){{rp_pick(b, x, -1, 0), rp_pick(b, x, -1, 1)}});
}

// The variant is the part.
static void take_part(const rp_tflite_call *call)
{
    rp_tflite_set_stored(call, 0, rp_tflite_complex_input(call, 0).parts[call->variant]);
}

// The ratio of the parts is squared, since their own squares may overflow or vanish.
static void magnitude(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_tflite_complex z = rp_tflite_complex_input(call, 0);
    rp_view x = rp_abs(b, z.parts[RP_TFLITE_REAL_PART]);
    rp_view y = rp_abs(b, z.parts[RP_TFLITE_IMAGINARY_PART]);
    rp_view larger = rp_max(b, x, y);
    rp_view ratio = rp_replace(b, rp_div(b, rp_min(b, y, x), larger), rp_equal(b, x, y), 1);
    rp_tflite_set_stored(call, 0,
                         rp_mul(b, larger, rp_sqrt(b, rp_plus(b, rp_square(b, ratio), 1))));
}

const rp_tflite_operator rp_tflite_signals[] = {
    {"COMPLEX_ABS", magnitude, .complex_use = RP_TFLITE_BOTH_PARTS},
    {"IMAG", take_part, RP_TFLITE_IMAGINARY_PART, .complex_use = RP_TFLITE_BOTH_PARTS},
    {"REAL", take_part, RP_TFLITE_REAL_PART, .complex_use = RP_TFLITE_BOTH_PARTS},
    {"RFFT2D", real_fourier_2d, .complex_use = RP_TFLITE_BOTH_PARTS},
    {0},
};
