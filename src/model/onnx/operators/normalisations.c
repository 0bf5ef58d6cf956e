// Softmax, the normalisation layers and the losses.
#include <math.h>

#include "base/numbers.h"
#include "graph/constants/numbers.h"
#include "model/common/indexing.h"
#include "model/common/layers.h"
#include "model/onnx/operators.h"

// A bit for each axis from `first` up to `end`.
static unsigned axes_from(int first, int end)
{
    return (1U << end) - (1U << first);
}

static rp_view mean(rp_builder *b, rp_view x, unsigned axes)
{
    return rp_build_reduce(b, RP_REDUCE_MEAN, x, axes);
}

// Takes a mean as the normalise primitive does, over the distances from the first element, so that
// the mean of equal numbers is exact.
static rp_view centre_of(rp_builder *b, rp_view x, unsigned axes)
{
    if (rp_view_count(&x) == 0)
        return mean(b, x, axes);
    rp_view origin = x;
    for (int axis = 0; axis < x.shape.rank; axis++)
        origin = axes >> axis & 1 ? rp_slice(b, origin, axis, 0, 1, 1) : origin;
    return rp_add(b, origin, mean(b, rp_sub(b, x, origin), axes));
}

static rp_view variance(rp_builder *b, rp_view x, rp_view centre, unsigned axes)
{
    return mean(b, rp_square(b, rp_sub(b, x, centre)), axes);
}

static float epsilon(rp_onnx_call *c)
{
    return (float)rp_onnx_float(c, "epsilon", 1e-5F);
}

// Before opset 13, these operators treat their axis and all those after it as one.
static int softmax_axes(rp_onnx_call *c, rp_view x, int *out_end)
{
    int axis = rp_onnx_axis(c, x, c->opset < 13 ? 1 : -1);
    *out_end = c->opset < 13 ? x.shape.rank : axis + 1;
    return axis;
}

static rp_view lower_softmax(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    int end;
    int first = softmax_axes(c, x, &end);
    if (c->variant == RP_NORMALISE_LOG_SOFTMAX)
        return rp_log_softmax(c->b, x, first, end);
    rp_normalise_params params = {RP_NORMALISE_SOFTMAX};
    return rp_build_normalise(c->b, params, x, first, end, RP_NO_VIEW, RP_NO_VIEW);
}

static rp_view lower_hardmax(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    int end;
    int axis = softmax_axes(c, x, &end);
    rp_view rows = rp_merge_axes(b, x, axis, end);
    rp_view winners = rp_pick(b, rp_reduce_axis(b, RP_REDUCE_ARG_MAX, rows, axis), axis, 0);
    rp_view marks = rp_one_hot(b, winners, axis, rp_dim(rows, axis));
    return rp_build_reshape(b, rp_build_cast(b, marks, rp_build_dtype(b, x)), x.shape);
}

// Returns an input that has a number for each channel of x, or for each element of a sample.
static rp_view channel_input(rp_onnx_call *c, size_t input, rp_view x)
{
    rp_view values = rp_build_cast(c->b, rp_onnx_input(c, input), rp_build_dtype(c->b, x));
    if (values.shape.rank > 1 || x.shape.rank < 2)
        return values;
    rp_require_shape(c->b, values, RP_SHAPE(rp_dim(x, 1)), "a per-channel input");
    return rp_along(c->b, values, 1, x.shape.rank);
}

static rp_view blend(rp_builder *b, rp_view old, rp_view latest, double momentum)
{
    rp_view kept = rp_times(b, old, momentum);
    return rp_add(b, kept, rp_times(b, rp_build_reshape(b, latest, kept.shape), 1 - momentum));
}

static void set_running(rp_onnx_call *c, size_t output, rp_view latest, double momentum)
{
    const rp_onnx_value *old = rp_onnx_operand(c, output + 2);
    rp_onnx_set_typed(c, output, blend(c->b, rp_onnx_working(c->b, old), latest, momentum),
                      old->type);
}

// Returns the running statistic that a trainer has put in place of an input, or NULL.
static rp_substitute *tracked_statistic(rp_onnx_call *c, size_t input)
{
    const rp_lowering *lowering = c->frame->run->lowering;
    for (size_t i = 0; i < lowering->substitute_count; i++) {
        rp_substitute *statistic = &lowering->substitutes[i];
        if (statistic->is_running_statistic &&
            rp_view_equal(&statistic->view, &rp_onnx_operand(c, input)->view))
            return statistic;
    }
    return NULL;
}

static void track(rp_builder *b, rp_substitute *statistic, rp_view latest, double momentum)
{
    rp_require(b, !statistic->updated.value, "it shares '%s' with another layer", statistic->name);
    statistic->updated = blend(b, statistic->view, latest, momentum);
}

// Whether a mean is so many deviations from zero that it must be subtracted before the input is
// scaled.
static bool may_cancel(const rp_builder *b, rp_view scaled_centre)
{
    const double far = 1024;
    return rp_build_is_constant(b, scaled_centre) && rp_view_count(&scaled_centre) > 0 &&
           rp_constant_exceeds(b->graph, &scaled_centre, far);
}

static rp_view lower_batch_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view centre = channel_input(c, 3, x);
    rp_view spread = channel_input(c, 4, x);
    double momentum = rp_onnx_float(c, "momentum", 0.9F);
    // These two attributes only repeat what the inputs' shapes and the number of outputs say.
    rp_onnx_int(c, "spatial", 1);
    rp_onnx_int(c, "is_test", 0);
    rp_substitute *running_mean = tracked_statistic(c, 3);
    rp_substitute *running_variance = tracked_statistic(c, 4);
    bool is_tracked = running_mean && running_variance;
    if (rp_onnx_int(c, "training_mode", 0) || is_tracked) {
        unsigned axes = axes_from(0, x.shape.rank) & ~2U;
        centre = mean(b, x, axes);
        spread = variance(b, x, centre, axes);
        set_running(c, 1, centre, momentum);
        set_running(c, 2, spread, momentum);
    }
    if (is_tracked) {
        // A trainer keeps the unbiased variance, as PyTorch does.
        double samples = (double)rp_view_count(&x) / (double)RP_MAX(rp_view_count(&centre), 1);
        track(b, running_mean, centre, momentum);
        track(b, running_variance, rp_times(b, spread, samples / fmax(samples - 1, 1)), momentum);
    }
    rp_view deviation = rp_sqrt(b, rp_plus(b, spread, epsilon(c)));
    rp_view gain = channel_input(c, 1, x), bias = channel_input(c, 2, x);
    rp_view scale = rp_div(b, gain, deviation);
    rp_view scaled_centre = rp_mul(b, centre, scale);
    if (rp_needs_true_division(b, deviation))
        return rp_mul_add(b, rp_div(b, rp_sub(b, x, centre), deviation), gain, bias);
    if (may_cancel(b, scaled_centre))
        return rp_mul_add(b, rp_sub(b, x, centre), scale, bias);
    return rp_add(b, rp_mul(b, x, scale), rp_sub(b, bias, scaled_centre));
}

static rp_view lower_image_scaler(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view y = rp_times(b, rp_onnx_input(c, 0), rp_onnx_float(c, "scale", 1));
    const rp_onnx_attribute *bias = rp_onnx_attribute_of(c, "bias", RP_ATTRIBUTE_FLOATS);
    if (!bias)
        return y;
    rp_view shifts = rp_build_weights(b, RP_FLOAT32, RP_SHAPE((int64_t)bias->count), bias->floats);
    return rp_add(b, y, rp_along(b, shifts, 1, y.shape.rank));
}

static rp_view standardise(rp_onnx_call *c, rp_view x, int first)
{
    rp_normalise_params params = {RP_NORMALISE_STANDARD, epsilon(c)};
    return rp_build_normalise(c->b, params, x, first, x.shape.rank, RP_NO_VIEW, RP_NO_VIEW);
}

static rp_view scale_and_shift(rp_onnx_call *c, rp_view x)
{
    return rp_add(c->b, rp_mul(c->b, x, channel_input(c, 1, x)), channel_input(c, 2, x));
}

static rp_view lower_instance_norm(rp_onnx_call *c)
{
    rp_view x = rp_onnx_input(c, 0);
    if (!rp_require_rank(c->b, x, 2, RP_MAX_RANK, "the input"))
        return RP_NO_VIEW;
    rp_view planes = x.shape.rank == 2 ? rp_unsqueeze(c->b, x, 2) : x;
    return scale_and_shift(c, rp_build_reshape(c->b, standardise(c, planes, 2), x.shape));
}

// Statistics are never narrower than float32, and 'stash_type' may ask for a wider type.
static rp_view stashed(rp_onnx_call *c, rp_view x, const rp_onnx_type **out_type)
{
    *out_type = rp_onnx_type_attribute(c, "stash_type", rp_onnx_type_of(RP_FLOAT32));
    return (*out_type)->working == RP_FLOAT64 ? rp_build_cast(c->b, x, RP_FLOAT64) : x;
}

static rp_view lower_group_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    const rp_onnx_type *stash;
    rp_view x = rp_onnx_input(c, 0);
    rp_view groups =
        rp_split_axis(b, stashed(c, x, &stash), 1, rp_onnx_required_int(c, "num_groups"));
    groups = rp_build_cast(b, standardise(c, groups, 2), rp_build_dtype(b, x));
    // Before opset 21, the scale and the bias have a number for each group.
    if (c->opset < 21)
        return rp_build_reshape(b, scale_and_shift(c, groups), x.shape);
    return scale_and_shift(c, rp_build_reshape(b, groups, x.shape));
}

static rp_view lower_layer_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    const rp_onnx_type *stash;
    rp_view x = stashed(c, rp_onnx_input(c, 0), &stash);
    rp_dtype dtype = rp_build_dtype(b, x);
    int axis = rp_onnx_axis(c, x, -1);
    rp_normalise_params params = {(rp_normalisation)c->variant, epsilon(c)};
    if (params.kind == RP_NORMALISE_STANDARD && c->output_count > 1) {
        unsigned axes = axes_from(axis, x.shape.rank);
        rp_view centre = centre_of(b, x, axes);
        rp_view deviation = rp_sqrt(b, rp_plus(b, variance(b, x, centre, axes), params.epsilon));
        rp_onnx_set_typed(c, 1, rp_build_cast(b, centre, stash->working), stash);
        rp_onnx_set_typed(c, 2, rp_build_cast(b, rp_reciprocal(b, deviation), stash->working),
                          stash);
    }
    if (params.kind == RP_NORMALISE_RMS && rp_onnx_wants(c, 1)) {
        rp_view square = mean(b, rp_square(b, x), axes_from(axis, x.shape.rank));
        rp_view factor = rp_reciprocal(b, rp_sqrt(b, rp_plus(b, square, params.epsilon)));
        rp_onnx_set_typed(c, 1, rp_build_cast(b, factor, stash->working), stash);
    }
    rp_view scale = rp_build_cast(b, rp_onnx_input(c, 1), dtype);
    rp_view bias = rp_onnx_has(c, 2) ? rp_build_cast(b, rp_onnx_input(c, 2), dtype) : RP_NO_VIEW;
    rp_view y = rp_build_normalise(b, params, x, axis, x.shape.rank, scale, bias);
    const rp_onnx_type *type = rp_onnx_operand(c, 1)->type;
    return rp_onnx_set_typed(c, 0, rp_build_cast(b, y, type->working), type);
}

static rp_view lower_mean_variance_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_onnx_list given = rp_onnx_ints(c, "axes");
    rp_onnx_list chosen = given.at ? given : (rp_onnx_list){3, (const int64_t[]){0, 2, 3}};
    unsigned axes = rp_onnx_axis_set(c, chosen, x.shape.rank);
    axes = axes ? axes : axes_from(0, x.shape.rank);
    rp_view centre = centre_of(b, x, axes);
    rp_view deviation = rp_sqrt(b, variance(b, x, centre, axes));
    return rp_div(b, rp_sub(b, x, centre),
                  rp_plus(b, deviation, rp_onnx_float(c, "epsilon", 1e-9F)));
}

static rp_view lower_lp_norm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    double p = (double)rp_onnx_int(c, "p", 2);
    rp_require(b, p == 1 || p == 2, "p must be 1 or 2");
    rp_view norm = rp_norm(b, x, p, 1U << rp_onnx_axis(c, x, -1));
    return rp_replace(b, rp_div(b, x, norm), rp_is(b, norm, 0), 0);
}

static rp_view lower_lrn(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_move_axis(b, rp_onnx_input(c, 0), 1, -1);
    int64_t size = rp_onnx_required_int(c, "size");
    if (!rp_require(b, size > 0 && size <= INT32_MAX, "its size is out of range"))
        return RP_NO_VIEW;
    rp_local_norm norm = {
        .before = (size - 1) / 2,
        .after = size / 2,
        .bias = rp_onnx_float(c, "bias", 1),
        .alpha = rp_onnx_float(c, "alpha", 1e-4F) / (double)size,
        .beta = rp_onnx_float(c, "beta", 0.75F),
    };
    return rp_move_axis(b, rp_normalise_locally(b, x, norm), -1, 1);
}

static rp_view total(rp_builder *b, rp_view x)
{
    return rp_build_reshape(b, rp_build_reduce(b, RP_REDUCE_SUM, x, axes_from(0, x.shape.rank)),
                            (rp_shape){0});
}

static rp_view likelihood_loss(rp_onnx_call *c, rp_view scores)
{
    enum {
        MEAN,
        SUM,
        NONE
    };
    rp_builder *b = c->b;
    rp_view labels = rp_build_cast(b, rp_onnx_input(c, 1), RP_INT64);
    const rp_onnx_attribute *ignored = rp_onnx_attribute_of(c, "ignore_index", RP_ATTRIBUTE_INT);
    rp_view is_ignored =
        ignored ? rp_equal(b, labels, rp_build_integer(b, RP_INT64, ignored->integers[0]))
                : rp_filled(b, RP_BOOL, labels.shape, false);
    labels = rp_replace(b, labels, is_ignored, 0);

    rp_view weights = rp_onnx_has(c, 2) ? rp_build_take(b, rp_onnx_input(c, 2), 0, labels)
                                        : rp_like(b, scores, 1);
    weights = rp_replace(b, weights, is_ignored, 0);
    rp_view picked = rp_pick(b, rp_build_gather(b, scores, 1, rp_unsqueeze(b, labels, 1)), 1, 0);
    rp_view losses = rp_replace(b, rp_neg(b, rp_mul(b, picked, weights)), is_ignored, 0);
    int reduction = rp_onnx_choice(c, "reduction", "mean sum none");
    if (reduction == NONE)
        return losses;
    return reduction == SUM ? total(b, losses) : rp_div(b, total(b, losses), total(b, weights));
}

static rp_view lower_likelihood_loss(rp_onnx_call *c)
{
    rp_view scores = rp_onnx_input(c, 0);
    rp_require_rank(c->b, scores, 2, RP_MAX_RANK, "the scores");
    return likelihood_loss(c, scores);
}

static rp_view lower_cross_entropy(rp_onnx_call *c)
{
    rp_view scores = rp_onnx_input(c, 0);
    rp_require_rank(c->b, scores, 2, RP_MAX_RANK, "the scores");
    scores = rp_log_softmax(c->b, scores, 1, 2);
    rp_onnx_set(c, 1, scores);
    return likelihood_loss(c, scores);
}

const rp_onnx_operator rp_onnx_normalisations[] = {
    {"BatchNormalization", lower_batch_norm, .since_opset = 1, .inputs = 5,
     .note = "Training mode from opset 14 on"},
    {"GroupNormalization", lower_group_norm, .since_opset = 18, .inputs = 3},
    {"Hardmax", lower_hardmax, .since_opset = 1, .inputs = 1},
    {"ImageScaler", lower_image_scaler, .since_opset = 1, .inputs = 1, .note = RP_NOTE_DROPPED},
    {"InstanceNormalization", lower_instance_norm, .since_opset = 1, .inputs = 3},
    {"LayerNormalization", lower_layer_norm, RP_NORMALISE_STANDARD, .since_opset = 1, .inputs = 2,
     .optional_inputs = 1},
    {"LogSoftmax", lower_softmax, RP_NORMALISE_LOG_SOFTMAX, .since_opset = 1, .inputs = 1},
    {"LpNormalization", lower_lp_norm, .since_opset = 1, .inputs = 1},
    {"LRN", lower_lrn, .since_opset = 1, .inputs = 1},
    {"MeanVarianceNormalization", lower_mean_variance_norm, .since_opset = 9, .inputs = 1},
    {"NegativeLogLikelihoodLoss", lower_likelihood_loss, .since_opset = 12, .inputs = 2,
     .optional_inputs = 1},
    {"RMSNormalization", lower_layer_norm, RP_NORMALISE_RMS, .since_opset = 23, .inputs = 2},
    {"SimplifiedLayerNormalization", lower_layer_norm, RP_NORMALISE_RMS, .since_opset = 1,
     .inputs = 2, .note = "ONNX Runtime's name for RMSNormalization"},
    {"Softmax", lower_softmax, RP_NORMALISE_SOFTMAX, .since_opset = 1, .inputs = 1},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, .since_opset = 12, .inputs = 2,
     .optional_inputs = 1},
    {0},
};
