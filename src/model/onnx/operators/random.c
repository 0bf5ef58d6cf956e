// Operators that draw random numbers.
#include "model/common/random.h"

#include <math.h>

#include "model/onnx/operators.h"

// `seed` is NULL if the node has none. Nodes with one seed draw the same numbers, as they do in
// other runtimes.
static rp_draw_site site_of(const rp_onnx_call *c, const uint32_t *seed)
{
    rp_builder *b = c->b;
    rp_draw_site site = {seed != NULL, seed ? *seed : 0};
    for (; c; c = c->frame->caller) {
        const rp_onnx_frame *frame = c->frame;
        const int64_t words[] = {frame->trip, seed ? 0 : (int64_t)frame->position};
        rp_view place = rp_build_constant(b, RP_INT64, RP_SHAPE(2), words);
        if (frame->caller && frame->caller->trip.value)
            place = rp_add(b, place,
                           rp_pad_axis(b, rp_unsqueeze(b, frame->caller->trip, 0), 0, 0, 1, 0));
        site.places = site.places.value ? rp_join(b, site.places, place, 0) : place;
    }
    return site;
}

// Reads the seed of an operator that has it as a float.
static rp_draw_site read_site(rp_onnx_call *c)
{
    double seed = rp_onnx_float(c, "seed", NAN);
    return site_of(c, isfinite(seed) ? &(uint32_t){(uint32_t)fmod(fabs(seed), 0x1p32)} : NULL);
}

static rp_lowering *lowering_of(const rp_onnx_call *c)
{
    return c->frame->run->lowering;
}

static rp_view give_as(rp_onnx_call *c, rp_view x, const rp_onnx_type *fallback)
{
    const rp_onnx_type *type = rp_onnx_type_attribute(c, "dtype", fallback);
    return rp_onnx_set_typed(c, 0, rp_build_cast(c->b, x, type->working), type);
}

enum distribution {
    UNIFORM,
    NORMAL,
};

static rp_view lower_random(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    bool is_like = c->input_count > 0;
    if (!is_like)
        rp_onnx_required(c, "shape", RP_ATTRIBUTE_INTS);
    rp_shape shape =
        is_like ? rp_onnx_elements(c, 0).shape : rp_onnx_list_shape(c, rp_onnx_ints(c, "shape"));
    bool is_normal = c->variant == NORMAL;
    double offset = rp_onnx_float(c, is_normal ? "mean" : "low", 0);
    double scale = is_normal ? rp_onnx_float(c, "scale", 1) : rp_onnx_float(c, "high", 1) - offset;
    rp_view x = (is_normal ? rp_draw_normal : rp_draw_uniform)(lowering_of(c), shape, read_site(c));
    return give_as(c, rp_plus(b, rp_times(b, x, scale), offset),
                   is_like ? rp_onnx_operand(c, 0)->type : rp_onnx_type_of(RP_FLOAT32));
}

static rp_view lower_bernoulli(rp_onnx_call *c)
{
    rp_view chances = rp_onnx_input(c, 0);
    rp_view hits =
        rp_less(c->b, rp_draw_uniform(lowering_of(c), chances.shape, read_site(c)), chances);
    return give_as(c, hits, rp_onnx_operand(c, 0)->type);
}

static rp_view lower_multinomial(rp_onnx_call *c)
{
    rp_view logits = rp_onnx_input(c, 0);
    int64_t count = rp_onnx_int(c, "sample_size", 1);
    return give_as(c, rp_draw_classes(lowering_of(c), logits, count, read_site(c)),
                   rp_onnx_type_of(RP_INT32));
}

static rp_view lower_dropout(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    // Runtimes have always run the old forms as in inference, whatever their attributes say.
    rp_onnx_int(c, "is_test", 0);
    rp_onnx_float(c, "ratio", 0.5F);
    const rp_onnx_attribute *given = rp_onnx_attribute_of(c, "seed", RP_ATTRIBUTE_INT);
    double ratio = rp_onnx_input_int(c, 2, 0) ? rp_onnx_input_real(c, 1, 0.5) : 0;
    rp_require(b, ratio >= 0 && ratio < 1, "its ratio is %g", ratio);
    rp_view x = rp_onnx_input(c, 0);
    if (ratio == 0) {
        rp_onnx_set(c, 1, rp_filled(b, c->opset < 10 ? rp_build_dtype(b, x) : RP_BOOL, x.shape, 1));
        return x;
    }
    rp_draw_site site = site_of(c, given ? &(uint32_t){(uint32_t)given->integers[0]} : NULL);
    rp_view is_dropped = rp_below(b, rp_draw_uniform(lowering_of(c), x.shape, site), ratio);
    rp_onnx_set(c, 1, rp_not(b, is_dropped));
    return rp_replace(b, rp_times(b, x, 1 / (1 - ratio)), is_dropped, 0);
}

const rp_onnx_operator rp_onnx_random[] = {
    {"Bernoulli", lower_bernoulli, .since_opset = 15, .inputs = 1},
    {"Dropout", lower_dropout, .since_opset = 1, .inputs = 1, .optional_inputs = 2,
     .note = "Random only with `training_mode`"},
    {"Multinomial", lower_multinomial, .since_opset = 7, .inputs = 1},
    {"RandomNormal", lower_random, NORMAL, .since_opset = 1},
    {"RandomNormalLike", lower_random, NORMAL, .since_opset = 1, .inputs = 1},
    {"RandomUniform", lower_random, UNIFORM, .since_opset = 1},
    {"RandomUniformLike", lower_random, UNIFORM, .since_opset = 1, .inputs = 1},
    {0},
};
