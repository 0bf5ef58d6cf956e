// The table of algorithms, and the choice among its rows.
#ifndef RP_BACKEND_GPU_ALGORITHMS_ALGORITHMS_H
#define RP_BACKEND_GPU_ALGORITHMS_ALGORITHMS_H

#include "backend/gpu/algorithms/job.h"

typedef struct rp_gpu_algorithm {
    const char *name;
    unsigned primitives;            // Bit N is set if it is for primitive N.
    bool (*lower)(rp_gpu_job *job); // False if it does not apply, and then it has added nothing.
    rp_gpu_tile tile;
    const char *split_name; // With more than one part. NULL if it cannot split.
} rp_gpu_algorithm;

extern const rp_gpu_algorithm rp_gpu_algorithms[];
extern const size_t rp_gpu_algorithm_count;

enum {
    RP_GPU_MAX_PARTS = 64,
    RP_GPU_NAME_SIZE = 64,
};

// A zeroed struct is no choice.
typedef struct rp_gpu_choice {
    const rp_gpu_algorithm *algorithm;
    int parts;
} rp_gpu_choice;

// Steps to the next choice for a primitive. False after the last.
bool rp_gpu_choice_next(rp_gpu_choice *choice, rp_primitive primitive);

const char *rp_gpu_choice_name(rp_gpu_choice choice);

// With the fewest parts that go by that name. No choice if none does.
rp_gpu_choice rp_gpu_choice_named(const char *name);

// Lowers the job's node. False if the choice does not apply to it or passes a limit.
bool rp_gpu_choice_lower(rp_gpu_choice choice, rp_gpu_job *job);

// A preference is a choice's name, or a family's with its underscore: "tiled_". This takes a user's
// text, in which a family has none. The error lists all the names.
rp_status rp_gpu_parse_preference(const char *text, char out_preference[RP_GPU_NAME_SIZE]);

// `preferred` may be NULL.
bool rp_gpu_choice_is_preferred(rp_gpu_choice choice, const char *preferred);

// The cheapest choice for a trial job, among those that are `preferred` if any applies. With no
// choice, `out_refusal` says why.
rp_gpu_choice rp_gpu_choose(const rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal);

// cut.c

// Makes the node compute only part of one axis of its output. False if it cannot.
bool rp_gpu_slice_node(rp_node *node, int axis, int64_t start, int64_t count);

// The rows of a resample's data that its taps reach.
rp_view rp_gpu_resampled_rows(const rp_graph *graph, const rp_node *node);

// lower_walk.c
bool rp_gpu_lower_map(rp_gpu_job *job);
bool rp_gpu_lower_copy(rp_gpu_job *job);
bool rp_gpu_lower_transpose(rp_gpu_job *job);
bool rp_gpu_lower_gather(rp_gpu_job *job);
bool rp_gpu_lower_scatter(rp_gpu_job *job);
bool rp_gpu_lower_resample(rp_gpu_job *job);
void rp_gpu_add_copy(rp_gpu_job *job, const rp_view *from, const rp_view *to);

// Reports an overflow if an element is NaN, or is larger in magnitude than `limit`.
void rp_gpu_add_overflow_check(rp_gpu_job *job, const rp_view *view, float limit);

// lower_lines.c
bool rp_gpu_lower_reduce(rp_gpu_job *job);
bool rp_gpu_lower_scan(rp_gpu_job *job);
bool rp_gpu_lower_sort(rp_gpu_job *job);
bool rp_gpu_lower_normalise(rp_gpu_job *job);
uint32_t rp_gpu_combine_kind(rp_reduction reduction);

// The type that holds a partial result for elements of another.
rp_dtype rp_gpu_partial_dtype(rp_dtype dtype);

// lower_custom.c
bool rp_gpu_lower_custom(rp_gpu_job *job);

// lower_window.c
bool rp_gpu_lower_pool(rp_gpu_job *job);

// The largest of 8, 4 and 1 that divides `channels` and the place of each pixel of a view.
uint32_t rp_gpu_alignment_of(const rp_view *image, int64_t channels);

// Sets all that window.kernel declares, for a window over `in` in `groups` groups of channels.
void rp_gpu_set_window(rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *in,
                       const rp_window *window, int64_t groups);

// Sets a product's addend and program, for groups of `columns` channels.
void rp_gpu_set_epilogue(rp_gpu_job *job, rp_gpu_launch *launch, int64_t columns);

// lower_transform.c
bool rp_gpu_lower_winograd(rp_gpu_job *job);
bool rp_gpu_lower_fft(rp_gpu_job *job);

// lower_attention.c
bool rp_gpu_lower_attention_tiled(rp_gpu_job *job);
bool rp_gpu_lower_attention_matrix(rp_gpu_job *job);
bool rp_gpu_lower_attention_fragments(rp_gpu_job *job);

// lower_fragments.c
bool rp_gpu_lower_streamed(rp_gpu_job *job);
bool rp_gpu_lower_staged(rp_gpu_job *job);

// lower_excite.c
bool rp_gpu_lower_excite(rp_gpu_job *job);

// lower_sliding.c
bool rp_gpu_lower_sliding(rp_gpu_job *job);
bool rp_gpu_lower_depthwise(rp_gpu_job *job);

// lower_product.c
bool rp_gpu_lower_direct(rp_gpu_job *job);
bool rp_gpu_lower_tiled(rp_gpu_job *job);
bool rp_gpu_lower_matrix(rp_gpu_job *job);
bool rp_gpu_lower_integer(rp_gpu_job *job);

#endif
