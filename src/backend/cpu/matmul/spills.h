// Making weights *small*, so that x86's product of bytes is exact without VNNI.
//
// That product adds four of a channel's terms in an int16: those at depths 0, 1, 4 and 5 of each
// eight, or at 2, 3, 6 and 7. An input is at most 255, so the sum fits if the positive weights add
// up to at most 128, and the negative ones to at least -128. Trained weights seldom break that
// rule. One that would is packed as zero and *spills* to a list, and its terms are added one by
// one.
#ifndef RP_BACKEND_CPU_MATMUL_SPILLS_H
#define RP_BACKEND_CPU_MATMUL_SPILLS_H

#include "backend/cpu/support/step.h"

// A spill has the weight in its low byte, and its depth above that.
typedef uint32_t rp_spill;

enum {
    RP_MOST_SPILL_DEPTH = 1 << 24
};

// Where one channel's spills lie in the product's list.
typedef struct rp_spill_range {
    uint32_t first, count;
} rp_spill_range;

// The list of a product that is being packed. It has room for all the spills.
typedef struct rp_spill_list {
    rp_spill *spills;
    atomic_uint used;
} rp_spill_list;

// Counts the spills of a product whose weights are int8 about 0, or uint8 about 128.
uint64_t rp_spills_count(const rp_host_step *step);

// Moves the spills among one channel's centred weights to the list. Any thread may call this.
rp_spill_range rp_spills_take(int16_t *weights, size_t depth, rp_spill_list *list);

// Adds the spills' terms to the sums of a panel. `ranges` has an element for each of its columns.
void rp_spills_add(const rp_spill *spills, const rp_spill_range *ranges,
                   const rp_integer_gemm *gemm);

#endif
