// Which weights a trainer changes, and where each lies in its state.
#include <fnmatch.h>
#include <string.h>

#include "base/containers/table.h"
#include "base/numbers.h"
#include "training/trainer.h"

typedef enum role {
    UNUSED,
    LEARNED,
    STATISTIC, // The running mean or variance of a batch norm that trains.
    SETTING,   // A float that configures an operator, as a stride does, and is not learned.
} role;

enum {
    BATCH_NORM_SCALE = 1,
    BATCH_NORM_MEAN = 3,
    BATCH_NORM_VARIANCE = 4
};

// The operators whose inputs are settings from some position on.
static const struct {
    const char *op;
    size_t first;
} settings[] = {
    {"BatchNormalization", BATCH_NORM_MEAN},
    {"Clip", 1},
    {"DequantizeLinear", 1},
    {"Dropout", 1},
    {"NonMaxSuppression", 0},
    {"OneHot", 0},
    {"Pad", 1},
    {"Pow", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Resize", 1},
    {"Upsample", 1},
};

static bool is_setting(const rp_model_node *node, size_t input)
{
    for (size_t i = 0; i < RP_COUNT_OF(settings); i++) {
        if (input >= settings[i].first && strcmp(node->op, settings[i].op) == 0)
            return true;
    }
    return false;
}

// The float32 weights, by name. Exporters put an Identity node after a weight that is shared, so
// one weight may have several names.
typedef struct weight_index {
    const rp_model *model;
    size_t count; // It has only so many of the model's first weights.
    rp_table ports;
} weight_index;

static rp_hash key_of(const char *name)
{
    rp_hash key = {0};
    rp_hash_text(&key, name);
    return key;
}

// Returns the index of the weight that is the node's input `input`, or -1.
static ptrdiff_t weight_at(const weight_index *index, const rp_model_node *node, size_t input)
{
    const rp_port *port = input < node->input_count
                              ? rp_table_find(&index->ports, key_of(node->inputs[input]))
                              : NULL;
    return port ? port - index->model->weights : -1;
}

static rp_status add_name(weight_index *index, const char *name, size_t weight)
{
    rp_hash key = key_of(name);
    return rp_table_find(&index->ports, key)
               ? RP_OK
               : rp_table_add(&index->ports, key, &index->model->weights[weight]);
}

static rp_status find_uses(weight_index *index, role *roles)
{
    const rp_model *model = index->model;
    for (size_t i = 0; i < index->count; i++) {
        if (model->weights[i].dtype == RP_FLOAT32 && model->weights[i].rank > 0)
            RP_TRY(add_name(index, model->weights[i].name, i));
    }
    for (const rp_model_node *node = model->nodes; node < model->nodes + model->info.node_count;
         node++) {
        for (size_t i = 0; i < node->input_count; i++) {
            ptrdiff_t at = weight_at(index, node, i);
            if (at >= 0 && roles[at] != SETTING)
                roles[at] = is_setting(node, i) ? SETTING : LEARNED;
            if (at >= 0 && node->output_count == 1 && strcmp(node->op, "Identity") == 0)
                RP_TRY(add_name(index, node->outputs[0], (size_t)at));
        }
    }
    return RP_OK;
}

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(patterns[i], name) == 0 || fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

// Returns the first weight that a pattern matches, or else the number of weights.
static size_t first_match(const rp_model *model, const char *pattern)
{
    size_t at = 0;
    while (at < model->info.weight_count && !matches_any(model->weights[at].name, &pattern, 1))
        at++;
    return at;
}

static rp_status check_patterns(const rp_model *model, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!patterns || !patterns[i])
            return rp_fail(RP_ERROR_ARGUMENT, "a pattern for weights is NULL");
        if (first_match(model, patterns[i]) == model->info.weight_count)
            return rp_fail(RP_ERROR_ARGUMENT, "no weight of the model matches '%s'", patterns[i]);
    }
    return RP_OK;
}

// Some exporters keep every weight in a Constant node. Others keep there only what must not change,
// such as anchors and masks. So those nodes can train if the model has no other weights, or if a
// pattern asks for them alone.
static size_t count_candidates(const rp_model *model, const rp_trainer_options *options)
{
    size_t initializers = model->info.weight_count - model->node_weight_count;
    bool takes_nodes = true;
    for (size_t i = 0; i < initializers; i++)
        takes_nodes &= model->weights[i].rank == 0;
    for (size_t i = 0; i < options->trained_count; i++)
        takes_nodes |= first_match(model, options->trained[i]) >= initializers;
    return takes_nodes ? model->info.weight_count : initializers;
}

static bool is_trained(const rp_trainer_options *options, const char *name)
{
    return (!options->trained_count ||
            matches_any(name, options->trained, options->trained_count)) &&
           !matches_any(name, options->frozen, options->frozen_count);
}

static bool is_batch_norm(const rp_model_node *node)
{
    return strcmp(node->op, "BatchNormalization") == 0;
}

// Returns a node that uses a statistic of `norm` as something else, or NULL. A layer that is called
// twice may share its statistics with itself, and any batch norms may share frozen ones.
static const rp_model_node *find_other_user(const weight_index *index, const rp_model_node *norm,
                                            size_t statistic, bool is_frozen)
{
    const rp_model *model = index->model;
    ptrdiff_t weight = weight_at(index, norm, statistic);
    ptrdiff_t scale = weight_at(index, norm, BATCH_NORM_SCALE);
    for (const rp_model_node *node = model->nodes;
         weight >= 0 && node < model->nodes + model->info.node_count; node++) {
        for (size_t i = 0; i < node->input_count && strcmp(node->op, "Identity") != 0; i++) {
            if (weight_at(index, node, i) != weight)
                continue;
            bool is_alike = is_batch_norm(node) && i == statistic &&
                            (is_frozen || weight_at(index, node, BATCH_NORM_SCALE) == scale);
            if (!is_alike)
                return node;
        }
    }
    return NULL;
}

// Exporters merge weights that are equal, as a new batch norm's scale and variance are. Then
// neither could change without the other.
static rp_status check_statistics(const weight_index *index, const role *roles, bool is_frozen)
{
    const rp_model *model = index->model;
    for (const rp_model_node *norm = model->nodes; norm < model->nodes + model->info.node_count;
         norm++) {
        ptrdiff_t scale = is_batch_norm(norm) ? weight_at(index, norm, BATCH_NORM_SCALE) : -1;
        if (scale < 0 || roles[scale] == UNUSED)
            continue;
        for (size_t i = BATCH_NORM_MEAN; i <= BATCH_NORM_VARIANCE; i++) {
            const rp_model_node *other = find_other_user(index, norm, i, is_frozen);
            if (other)
                return rp_fail(
                    RP_ERROR_UNSUPPORTED,
                    "node '%s' cannot train, since its statistic '%s' is also another "
                    "input of node '%s'. Freeze '%s', or export with no merging of equal "
                    "weights: keep_initializers_as_inputs=True in PyTorch",
                    norm->name, model->weights[weight_at(index, norm, i)].name, other->name,
                    model->weights[scale].name);
        }
    }
    return RP_OK;
}

static void find_statistics(const weight_index *index, role *roles)
{
    const rp_model *model = index->model;
    for (const rp_model_node *node = model->nodes; node < model->nodes + model->info.node_count;
         node++) {
        if (!is_batch_norm(node))
            continue;
        ptrdiff_t scale = weight_at(index, node, BATCH_NORM_SCALE);
        ptrdiff_t mean = weight_at(index, node, BATCH_NORM_MEAN);
        ptrdiff_t variance = weight_at(index, node, BATCH_NORM_VARIANCE);
        if (scale >= 0 && roles[scale] == LEARNED && mean >= 0 && variance >= 0)
            roles[mean] = roles[variance] = STATISTIC;
    }
}

// Gives each parameter its offset in the state. Those whose size is a multiple of a cache line go
// first, so that they all start on one.
static void lay_out(rp_training *training, const role *roles)
{
    const rp_model *model = training->derivation.base;
    for (int wants_even = 1; wants_even >= 0; wants_even--) {
        for (size_t i = 0; i < model->info.weight_count; i++) {
            rp_shape shape = rp_port_shape(&model->weights[i]);
            int64_t count = rp_shape_count(&shape);
            bool is_even = count * sizeof(float) % RP_ALIGNMENT == 0;
            if ((roles[i] != LEARNED && roles[i] != STATISTIC) || is_even != wants_even ||
                count == 0)
                continue;
            rp_state_kind kind = roles[i] == LEARNED ? RP_STATE_WEIGHTS : RP_STATE_STATISTICS;
            training->parameters[training->parameter_count++] =
                (rp_parameter){i, kind, training->state_sizes[kind], count};
            training->state_sizes[kind] += count;
        }
    }
}

rp_status rp_training_choose_parameters(rp_training *training, const rp_trainer_options *options,
                                        rp_memory_pool *pool)
{
    const rp_model *model = training->derivation.base;
    RP_TRY(check_patterns(model, options->trained, options->trained_count));
    RP_TRY(check_patterns(model, options->frozen, options->frozen_count));
    role *roles = rp_pool_alloc(pool, model->info.weight_count, sizeof *roles);
    training->parameters = rp_pool_alloc(pool, model->info.weight_count, sizeof(rp_parameter));
    if (!roles || !training->parameters)
        return RP_ERROR_MEMORY;

    weight_index index = {model, count_candidates(model, options)};
    rp_status status = find_uses(&index, roles);
    for (size_t i = 0; i < model->info.weight_count; i++) {
        if (!is_trained(options, model->weights[i].name))
            roles[i] = UNUSED;
    }
    if (status == RP_OK)
        status = check_statistics(&index, roles, options->freeze_statistics);
    if (!options->freeze_statistics)
        find_statistics(&index, roles);
    rp_table_free(&index.ports);
    RP_TRY(status);
    lay_out(training, roles);

    int64_t size = training->state_sizes[RP_STATE_WEIGHTS];
    if (size == 0)
        return rp_fail(RP_ERROR_ARGUMENT, "no float32 weight of the model is left to train");
    training->state_sizes[RP_STATE_VELOCITY] = training->options.momentum > 0 ? size : 0;
    training->state_sizes[RP_STATE_ENERGY] = options->optimizer == RP_OPTIMIZER_ADAMW ? size : 0;
    return RP_OK;
}
