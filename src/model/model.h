// The inside of a model, and what an importer gives the runtime.
#ifndef RP_MODEL_MODEL_H
#define RP_MODEL_MODEL_H

#include "base/memory.h"
#include "base/refcount.h"
#include "graph/build/builder.h"
#include "redpoll/model.h"

// A view to use in place of one of the model's weights.
typedef struct rp_substitute {
    const char *name;
    rp_view view;
    // If a batch norm's mean and variance both have this, it uses the batch's own statistics, and
    // the importer sets `updated` to the running ones.
    bool is_running_statistic;
    rp_view updated;
} rp_substitute;

// State that a model declares, and that is none of its ports. Each session keeps a value for it.
typedef struct rp_variable rp_variable;
struct rp_variable {
    // Users know the variable by this name, so it must be unique. If the shape is open, the
    // variable has no value until a run gives it one.
    rp_port port;
    // Optional: writes the initial value over the zeros in `data`. Sessions may call it at once.
    void (*initialise)(const rp_variable *variable, void *data);
    const void *context;
};

// What decides the random numbers of one run.
typedef struct rp_draws {
    uint64_t run;     // Nodes with a seed use this count of the session's earlier runs.
    uint64_t entropy; // The other nodes use this number, which is new for each run.
} rp_draws;

// A *region* is a run of a model's nodes whose shapes stay the same while the inputs' shapes
// change, as most of a decoder's do while its cache grows. It is compiled once, and a plan only
// calls it. The call is a series of custom nodes with `ops`, one for each output, whose context is
// the region.
typedef struct rp_region {
    const rp_custom_ops *ops;
    void (*release)(struct rp_region *region);
} rp_region;

// What an importer keeps from one of a session's lowerings to the next, in order to find regions.
typedef struct rp_history {
    void (*destroy)(struct rp_history *history);
} rp_history;

// All that an importer needs in order to go on lowering from one of the model's nodes, in a graph
// that is as it was when the importer came to that node.
typedef struct rp_resumption {
    void (*destroy)(struct rp_resumption *resumption);
    size_t bytes;
} rp_resumption;

// A state that a lowering may lengthen in place: see common/attention/cache.h.
typedef struct rp_growth {
    rp_view state; // Its value as the run begins.
    rp_shape room; // The shape of the whole buffer, of which the state is a corner.
    // The importer sets the rest, for the first node that lengthens the state.
    rp_view grown;
    int axis;
    int64_t added; // How many positions along the axis that node writes.
} rp_growth;

// One lowering of a model to primitives. It must be repeatable: the same input shapes and the same
// results of `resolve` give the same graph.
typedef struct rp_lowering rp_lowering;
struct rp_lowering {
    rp_builder builder;
    // Each of the model's inputs has one, of the type that its port declares. The view has no value
    // if the input is optional, and is not fed. An overridable input that is fed is a substitute.
    const rp_view *inputs;

    // The tensors to compute: any of the main graph's. Nodes that they do not need are not lowered.
    const char *const *output_names;
    size_t output_count;
    rp_view *outputs; // The importer sets these, each of the type that the file gives the tensor.

    // For each of the model's variables, its value as the run begins. The view has no value if the
    // variable has none, and sessions keep a separate plan for that case.
    // This and the next are NULL in a lowering that keeps no state, and so starts as after a reset.
    const rp_view *variables;
    // The importer sets the value that a variable is to have after the run. It leaves the element
    // zeroed for a variable that the run does not change.
    rp_view *next_variables;

    // The states among `inputs`, which are values of `main_graph`.
    rp_growth *growths;
    size_t growth_count;
    const rp_graph *main_graph;

    // Optional: whether the first device runs a node that not every back end has.
    bool (*can_run)(rp_lowering *lowering, const rp_node *node);

    rp_substitute *substitutes;
    size_t substitute_count;

    // Gradients pass only through plain nodes, so with this every loop and layer is unrolled.
    bool is_differentiated;
    bool is_for_cpu;                // Whether the CPU is the first device, and so runs every node.
    struct rp_open_body *open_body; // The innermost loop body that is being lowered to be repeated.

    const rp_draws *draws; // These are the session's, which random nodes read when they run.

    // Returns a constant with the contents that `x` has in this run, for a shape or a branch that
    // depends on data. That ends a stage of the plan. `live` has every view that the importer may
    // still use; another that is used later is computed again. Errors go to the builder.
    rp_view (*resolve)(rp_lowering *lowering, rp_view x, const rp_view *live, size_t live_count);

    // These four spare the lowering for a new answer the nodes before its question. An importer
    // that `can_resume` keeps `position` at that of its current node, counted from 1. Before it
    // lowers the node at `pause_at`, it gives `pause` a resumption, which is destroyed if that
    // fails.
    size_t position, pause_at;
    rp_status (*pause)(rp_lowering *lowering, rp_resumption *resumption);
    const rp_resumption *resumption; // If this is set, the importer starts there, with no `inputs`.

    // The session's history, which the importer creates; or NULL if there may be no regions.
    rp_history **history;
    // Compiles a graph as a region, and takes the inputs that it does not read off the graph's
    // list.
    rp_status (*compile_region)(rp_lowering *lowering, rp_graph *graph, rp_region **out_region);
    bool has_regions, forbids_regions; // If both become true, the lowering must start again.
};

// Says that the model cannot have regions, because it asks a question, or looks at values that a
// region would hide. Returns false, with an error in the builder, if this lowering has one already.
static inline bool rp_lowering_forbid_regions(rp_lowering *lowering)
{
    lowering->forbids_regions = true;
    if (lowering->has_regions)
        rp_build_fail(&lowering->builder, RP_ERROR_CANCELLED, "the lowering must start again");
    return !lowering->has_regions;
}

// A session's pairs and outputs, and what an importer finds out about them: see `find_padding`.
typedef struct rp_padding_query {
    // The session's `output_count` outputs, and then those of the pairs.
    const char *const *output_names;
    size_t output_count;
    const size_t *pair_inputs;
    size_t pair_count;
    // The importer sets these.
    bool can_pad;
    size_t mask;     // The index of the input [batch, tokens] that says how long the caches become.
    bool *is_padded; // For each pair, whether it is such a cache: [batch, heads, tokens, size].
} rp_padding_query;

typedef struct rp_importer {
    // Whether the bytes begin as this format's do. They may still be damaged further on.
    bool (*recognises)(const uint8_t *bytes, size_t size);
    // Optional: if the file is of this format, marks its large tensors as skipped. The file's first
    // page is present, and this fetches whatever else it reads. `parse` must then not read those
    // tensors' elements in place.
    void (*skip_weights)(rp_weight_file *file);
    // Fills the model's public description and `parsed` from `bytes`.
    rp_status (*parse)(rp_model *model, const rp_model_options *options);
    // Builds the primitive graph. An error names its node.
    rp_status (*lower)(const rp_model *model, rp_lowering *lowering);
    bool finds_regions, can_resume;
    // Optional: finds whether a mask and some caches may all be padded with zeros to one count of
    // tokens, with no change to the results but that padding. All tokens can then share a plan.
    rp_status (*find_padding)(const rp_model *model, rp_padding_query *query);
    // Optional: does the work of rp_model_check_input().
    rp_status (*check_input)(const rp_model *model, size_t index, rp_dtype dtype,
                             const rp_shape *shape);
    // Frees what `parse` made outside the model's pool, even if it failed.
    void (*free_parsed)(rp_model *model);
    // Writes the file of a part of the model. The caller frees the bytes, even after a failure.
    rp_status (*extract)(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                         size_t *out_size);
    // Does the work of rp_model_save(). If it is NULL, the model's bytes are saved as they are.
    rp_status (*save)(const rp_model *model, const char *path);
} rp_importer;

// The limits of rp_model_options, with the defaults filled in.
typedef struct rp_model_limits {
    uint32_t nesting;
    uint64_t nodes;
    uint64_t host_memory;
    uint64_t device_memory; // 0 stands for all that the device has.
} rp_model_limits;

// A file of external data.
typedef struct rp_data_file {
    const char *location; // The path as the model spells it.
    const char *path;     // The path with its links resolved.
    rp_weight_file *file;
} rp_data_file;

struct rp_model {
    rp_refcount refs;
    const rp_importer *importer;
    const uint8_t *bytes;
    size_t size;      // Large tensors among the bytes may still be on the disk: see weight_file.h.
    const char *path; // The path of the file that has `bytes`, or NULL.
    rp_data_file *data_files;
    size_t data_file_count, data_file_capacity;
    rp_memory_pool pool;
    rp_model_limits limits;
    rp_constant_store
        *constants; // It is `own_constants`, unless the model is derived from another.
    rp_constant_store own_constants;
    uint64_t parsed_bytes; // The memory that loading left, apart from that of `constants`.

    rp_model_info info;
    rp_model_metadata metadata;
    rp_model_entry *properties, *packed_files;
    size_t property_count, packed_file_count;
    rp_port *inputs; // Those that `info` counts, and then the overridable ones.
    size_t overridable_count;
    rp_port *outputs;
    rp_port *weights;
    const void **weight_data;
    size_t node_weight_count; // So many of the last weights are in ONNX's Constant nodes.
    rp_model_tensor *tensors;
    size_t tensor_count;
    const rp_variable *variables;
    size_t variable_count;
    const char **signatures;
    size_t signature_count;
    rp_model_node *nodes;
    const char *unsupported; // Why the model cannot run, where no node is to blame, or NULL.
    void *parsed;            // The importer keeps its own form of the model here.
};

extern const rp_importer rp_onnx_importer;
extern const rp_importer rp_tflite_importer;
extern const rp_importer rp_armnn_importer;

// Loads a model that was made from `original`, under the same limits.
rp_status rp_model_load_like(const rp_model *original, const void *data, size_t size,
                             rp_model **out_model);

// Starts a model that lowers `base` and builds on it. It has the base's description, constants and
// inputs, room for `extra_inputs` more, and `parsed_size` zeroed bytes in `parsed`. The caller
// gives it outputs and an importer, and keeps the base alive as long as it lives.
rp_status rp_model_derive(const rp_model *base, size_t extra_inputs, size_t parsed_size,
                          rp_model **out_model);

// Fails if `depth` branches, bodies and functions inside each other are too many.
rp_status rp_model_check_nesting(const rp_model_limits *limits, size_t depth);
rp_status rp_model_check_node_count(const rp_model_limits *limits, size_t count);

// The first makes room to list `count` weights. The second lists one, if it is of a float type.
rp_status rp_model_reserve_weights(rp_model *model, size_t count);
void rp_model_list_weight(rp_model *model, const char *name, rp_dtype dtype, const rp_shape *shape,
                          const void *data);

// Returns how many inputs can be bound, with the overridable ones.
static inline size_t rp_model_bindable_count(const rp_model *model)
{
    return model->info.input_count + model->overridable_count;
}

// Finds an input by name, or by NULL if the model has only one. A failure lists the inputs.
rp_status rp_model_find_input(const rp_model *model, const char *name, size_t *out_index);

// Returns the index of the port with that name or, failing that, alias; or -1.
ptrdiff_t rp_port_find(const rp_port *ports, size_t count, const char *name);
// Returns the port's name that is most like a misspelt one, or NULL.
const char *rp_port_suggest(const rp_port *ports, size_t count, const char *name);
rp_shape rp_port_shape(const rp_port *port);
// Whether the port's rank and all its dimensions are known.
bool rp_port_is_fixed(const rp_port *port);
// Fails unless a tensor of that type and shape suits the port. The message calls it a `role`.
rp_status rp_port_check(const rp_port *port, const char *role, rp_dtype dtype,
                        const rp_shape *shape);

// Fails unless a tensor of that type and shape may be fed to one of the inputs.
rp_status rp_model_check_input(const rp_model *model, size_t index, rp_dtype dtype,
                               const rp_shape *shape);

// Fails with one message that lists every unsupported operator, unless all are in branches.
rp_status rp_model_check_support(const rp_model *model);

#endif
