// The algorithms for a matmul by coded weights that use no slabs: see
// kernels/matmul/gemm_coded.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/numbers.h"

enum {
    UNPACKING_OPERATIONS = 3 // A shift, a mask and a subtraction for each weight.
};

// Counts the registers for the sums, for a block's scales and zero points, for a word with one of
// its quads and that quad's weights, and for the inputs of a bite.
static double registers_of(const rp_gpu_tile *tile, uint32_t bite)
{
    return 4.0 * (RP_MAX(tile->own_rows, 2) + 2 + 6 + tile->own_rows * bite);
}

bool rp_gpu_lower_coded(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    rp_gpu_tile *tile = &job->tile;
    const rp_gpu_traits *traits = job->traits;
    if (p.kind != WEIGHTS_CODED)
        return false;
    if (tile->slices == 1) {
        uint32_t size = RP_MIN(SMALL_GROUP, traits->group_size);
        tile->across = RP_MIN(tile->across, size);
        tile->down = size / tile->across;
    }
    tile->own_depth = (uint32_t)RP_MIN(p.coded.block_depth, RP_NARROW_RUN) / 4;
    int64_t turn = 4 * (int64_t)tile->own_depth;
    // Each load of a ragged or unaligned row has branches, and SwiftShader needs minutes for a loop
    // with many of those.
    bool is_whole = p.depth % turn == 0 && rp_gpu_alignment_of(&p.input, p.channels) > 1;
    uint32_t bite = tile->own_rows > 1 ? 2 : tile->own_depth;
    if (rp_gpu_has_few_registers(traits) || !is_whole)
        bite = 1;
    uint32_t group_size = tile->across * tile->down * tile->slices;
    int64_t all_turns = rp_gpu_slabs_per_part(job, p.depth, turn);
    double registers = registers_of(tile, bite);
    if (all_turns == 0 || group_size > traits->group_size ||
        group_size * tile->own_rows * RP_GPU_VEC4_BYTES > traits->shared_bytes ||
        (rp_gpu_has_few_registers(traits) && registers > traits->budget.registers))
        return false;

    rp_gpu_launch launch = rp_gpu_begin_product(job, &p, &rp_gpu_gemm_coded_code, group_size);
    launch.variant.constants.product.bite = bite;
    launch.variant.constants.product.shortcuts = is_whole ? WHOLE_SLABS : 0;

    double turns = ceil((double)all_turns / tile->slices), depth = turns * (double)turn;
    double bites = depth / 4 / bite;
    double rows = tile->own_rows, input_loads = rows * depth / 4;
    double adding = tile->slices > 1 ? rows * (8 + tile->slices / 8.0) : 0;
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + rows * (ROW_OPERATIONS + FINISH_OPERATIONS) + 5 * adding +
                      (turns + bites) * FETCH_OPERATIONS +
                      4 * depth * (UNPACKING_OPERATIONS + (rows > 1) + rows) +
                      input_loads * rp_gpu_fetch_operations(&launch, &p, 4) / 4,
        // Neighbouring invocations load the same elements, which then come from the nearest cache.
        .bytes = 4 * depth * p.weight_size / tile->down +
                 RP_GPU_VEC4_BYTES * (input_loads + rows) / (4 * tile->across),
        .shared_bytes = RP_GPU_VEC4_BYTES * (adding > 0 ? 2 * rows : 0),
        .waits = depth / 4 + 2, // On an H100, the loads of a bite's quads do not overlap.
        .registers = registers,
        .loops = turns + bites,
    };
    rp_gpu_add_tiles(job, &p, &launch, (int64_t)tile->down * tile->own_rows,
                     4 * (int64_t)tile->across, work);
    return true;
}
