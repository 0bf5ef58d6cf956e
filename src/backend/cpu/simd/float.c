// The float32 kernels. This file is compiled for each instruction set, with its own RP_SIMD_TABLE.
#include "backend/cpu/simd/attention.h"
#include "backend/cpu/simd/depthwise.h"
#include "backend/cpu/simd/gemm.h"
#include "backend/cpu/simd/images/pool.h"
#include "backend/cpu/simd/images/sample.h"
#include "backend/cpu/simd/interpreter.h"
#include "backend/cpu/simd/recurrent.h"
#include "backend/cpu/simd/rows.h"
#include "backend/cpu/simd/simd.h"
#include "backend/cpu/simd/winograd.h"

static void simd_depthwise(const rp_window_row *row)
{
    convolve_groups(row, 1);
}

static void simd_grouped(const rp_window_row *row)
{
    if (LANES == 16)
        convolve_groups(row, 0);
    else if (row->group == LANES)
        convolve_groups(row, LANES);
    else if (LANES == 8)
        convolve_groups(row, 4);
}

const rp_simd RP_SIMD_TABLE = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .gemm = simd_gemm,
#if !defined(__aarch64__)
    .gemm_streams = simd_gemm_streams,
#endif
    .dot = simd_dot,
    .depthwise = simd_depthwise,
    .grouped = simd_grouped,
    .pool_max = simd_pool_max,
    .pool_average = simd_pool_average,
    .winograd_weights = simd_winograd_weights,
    .winograd_input = simd_winograd_input,
    .winograd_output = simd_winograd_output,
    .winograd_line_input = simd_winograd_line_input,
    .winograd_line_output = simd_winograd_line_output,
    .evaluate = simd_evaluate,
    .to_float = simd_to_float,
    .from_float = simd_from_float,
    .reduce_row = simd_reduce_row,
    .reduce_columns = simd_reduce_columns,
    .normalise_rows = simd_normalise_rows,
    .normalise_columns = simd_normalise_columns,
    .blend = simd_blend,
    .score_keys = simd_score_keys,
    .exponentiate = simd_exponentiate,
    .weigh_values = simd_weigh_values,
    .add_taps = simd_add_taps,
    .mix_channels = simd_mix_channels,
    .multiply_state = simd_multiply_state,
    .step_cell = simd_step_cell,
    .reset_state = simd_reset_state,
};
