// The algorithms for conv in which an invocation slides a window along a row: see depthwise.kernel
// and sliding.kernel in kernels/conv.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    DEPTHWISE_TAPS = 128, // The kernel may unroll all its taps, so this bounds them.
    BOARD_BLOCK_TAPS = 5, // The operands of this many taps fit in the registers of any board.
    SLIDING_FETCHES = 32, // The kernel unrolls the loads of its weights, so this bounds them.
    SLIDING_SPAN = 24,    // An invocation holds at most this many pixels of a row.
};

// Sets the block of taps that the kernel unrolls. Compilers load all of a block's operands at once,
// so where registers are few it may be only a row of the window, or one tap.
static void choose_block(rp_gpu_job *job, const rp_gpu_product *p)
{
    int64_t most = DEPTHWISE_TAPS;
    if (rp_gpu_has_few_registers(job->traits))
        most = rp_gpu_alignment_of(&p->input, p->columns) < 4 ? 1 : BOARD_BLOCK_TAPS;
    job->tile.down = p->taps <= most ? (uint32_t)p->window.size[0] : 1;
    job->tile.across = p->window.size[1] <= most ? (uint32_t)p->window.size[1] : 1;
}

bool rp_gpu_lower_depthwise(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    int64_t pixels = job->tile.own_rows;
    if (p.kind != WEIGHTS_PACKED || p.channels != 1 || p.columns != 1 ||
        p.taps * pixels > DEPTHWISE_TAPS || (pixels > 1 && rp_gpu_has_few_registers(job->traits)) ||
        (pixels > 1 && (p.window.dilation[1] > 1 || p.window.stride[1] >= p.window.size[1])))
        return false;

    p.columns = p.groups;
    p.groups = 1;
    choose_block(job, &p);
    rp_gpu_launch launch = rp_gpu_begin_product(
        job, &p, p.is_quantised ? &rp_gpu_quantised_depthwise_code : &rp_gpu_depthwise_code,
        2 * SMALL_GROUP);
    double span = (double)((pixels - 1) * p.window.stride[1] + p.window.size[1]);
    double inputs = span * (double)p.window.size[0], taps = (double)p.taps;
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + inputs * rp_gpu_fetch_operations(&launch, &p, 4) +
                      (double)pixels * (4 * taps + FINISH_OPERATIONS),
        .bytes =
            2 * (inputs * p.input_size + taps * p.weight_size) + 4 * p.input_size * (double)pixels,
        .waits = 1 + (inputs + taps) / 16,
        .registers = 4 * (span + (double)(p.window.size[1] + pixels)),
    };
    const int64_t *dims = job->node->output.shape.dims;
    int64_t items = dims[0] * dims[1] * RP_DIV_UP(dims[2], pixels) * RP_DIV_UP(dims[3], 4);
    rp_gpu_job_add(job, &launch, RP_DIV_UP(items, launch.variant.group_size), work);
    return true;
}

static bool suits_sliding(const rp_gpu_job *job, const rp_gpu_product *p)
{
    const rp_view *input = &job->node->inputs[RP_PRODUCT_INPUT];
    bool fills_slices = p->channels >= 4 * (int64_t)job->tile.slices &&
                        rp_gpu_alignment_of(input, p->channels) >= 4;
    return p->kind == WEIGHTS_PACKED && p->is_real && p->groups == 1 && p->taps > 1 &&
           p->window.dilation[1] == 1 && p->window.stride[1] <= p->window.size[1] &&
           (job->tile.slices == 1 ? p->channels <= 4 : fills_slices);
}

bool rp_gpu_lower_sliding(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    rp_gpu_tile *tile = &job->tile;
    uint32_t group_size = RP_MIN(2 * SMALL_GROUP, job->traits->group_size);
    int64_t span = (tile->own_rows - 1) * p.window.stride[1] + p.window.size[1];
    int64_t cells =
        RP_MAX(p.depth * tile->across, tile->slices > 1 ? (int64_t)tile->own_rows * group_size : 0);
    if (rp_gpu_has_few_registers(job->traits) || !suits_sliding(job, &p) || span > SLIDING_SPAN ||
        tile->across * tile->slices > group_size ||
        cells * RP_GPU_VEC4_BYTES > job->traits->shared_bytes ||
        p.depth * tile->across > SLIDING_FETCHES * (int64_t)group_size)
        return false;

    tile->down = group_size / tile->across / tile->slices;
    tile->own_depth = (uint32_t)p.channels;
    rp_gpu_launch launch = rp_gpu_begin_product(job, &p, &rp_gpu_sliding_code, group_size);
    int64_t own_vec4s = RP_DIV_UP(p.channels, 4 * (int64_t)tile->slices);
    double turns = (double)(p.window.size[0] * own_vec4s);
    double lanes = (double)RP_MIN(p.channels, 4), weights = lanes * (double)p.window.size[1];
    double results = ceil((double)tile->own_rows / tile->slices);
    double fetches = (double)(p.depth * tile->across) / group_size;
    rp_gpu_work work = {
        .operations = 2 * SETUP_OPERATIONS + results * FINISH_OPERATIONS +
                      fetches * FETCH_OPERATIONS +
                      turns * ((double)span * FETCH_OPERATIONS + weights * 4 * tile->own_rows),
        .bytes = turns * (double)span * lanes * p.input_size / tile->across +
                 (results + fetches) * RP_GPU_VEC4_BYTES,
        .shared_bytes = turns * weights * RP_GPU_VEC4_BYTES,
        .waits = turns + 2,
        .registers = 4.0 * tile->own_rows + lanes * (double)span,
        .loops = 2 * turns,
    };
    const int64_t *dims = job->node->output.shape.dims;
    int64_t runs = dims[0] * dims[1] * RP_DIV_UP(dims[2], tile->own_rows);
    int64_t panels = RP_DIV_UP(dims[3], 4 * (int64_t)tile->across);
    rp_gpu_job_add(job, &launch, RP_DIV_UP(runs, tile->down) * panels, work);
    return true;
}
