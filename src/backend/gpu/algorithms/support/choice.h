// What an algorithm is, and how the cost model chooses one from a table.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_CHOICE_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_CHOICE_H

#include "backend/gpu/algorithms/support/job.h"

#define RP_GPU_FOR(primitive) (1U << RP_PRIMITIVE_##primitive)
#define RP_GPU_FOR_PRODUCTS (RP_GPU_FOR(CONV) | RP_GPU_FOR(MATMUL))

// A table of algorithms ends with an entry that has no name.
typedef struct rp_gpu_algorithm {
    const char *name;
    unsigned primitives; // RP_GPU_FOR() of each primitive that the algorithm can run.
    // Adds the launches for the job's node. If the algorithm does not apply, this adds nothing and
    // returns false.
    bool (*lower)(rp_gpu_job *job);
    rp_gpu_tile tile;
    // The name when the work is split into several parts, or NULL if it cannot be split.
    const char *split_name;
    const struct rp_gpu_algorithm *continuation; // A table's last entry may name a further table.
} rp_gpu_algorithm;

// Gives the next algorithm of a table and its continuations, or NULL after the last.
const rp_gpu_algorithm *rp_gpu_algorithm_after(const rp_gpu_algorithm *algorithm);

enum {
    RP_GPU_MAX_PARTS = 64
};

// A choice is an algorithm with a number of parts. With no algorithm, it stands for no choice.
typedef struct rp_gpu_choice {
    const rp_gpu_algorithm *algorithm;
    int parts;
} rp_gpu_choice;

// Steps to the table's next choice for a primitive, or from no choice to the first. Returns false
// after the last.
bool rp_gpu_choice_next(const rp_gpu_algorithm *table, rp_gpu_choice *choice,
                        rp_primitive primitive);

const char *rp_gpu_choice_name(rp_gpu_choice choice);

// Lowers the job's node. Returns false if the choice does not apply to it, or exceeds a limit.
bool rp_gpu_choice_lower(rp_gpu_choice choice, rp_gpu_job *job);

// `preferred` is the name of a choice, or a prefix with its underscore, such as "tiled_", or NULL.
bool rp_gpu_choice_is_preferred(rp_gpu_choice choice, const char *preferred);

// Gives the table's cheapest choice for a trial job. If any preferred choice applies, only those
// count. If there is no choice, `out_refusal` says why.
rp_gpu_choice rp_gpu_choose_among(const rp_gpu_algorithm *table, const rp_gpu_job *trial,
                                  const char *preferred, const char **out_refusal);

#endif
