// Operators that draw random numbers. They have LiteRT's distributions, but not its sequences.
#include "model/common/random.h"

#include "model/tflite/operators.h"

// Two seeds of 0 stand for none. Nodes with the same seeds draw the same numbers.
static rp_draw_site site_of(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    int64_t seeds[2];
    for (int i = 0; i < 2; i++)
        seeds[i] = rp_flat_integer(call->options, i, RP_INT64, 0);
    rp_draw_site site = {seeds[0] || seeds[1], (uint32_t)seeds[0] * 65537U + (uint32_t)seeds[1]};
    for (; call; call = call->caller) {
        bool is_repeated = call->caller && call->caller->trip.value;
        int64_t node = site.has_seed ? 0 : call->node->described - call->model->nodes;
        const rp_view words[] = {is_repeated ? call->caller->trip
                                             : rp_build_integer(b, RP_INT64, 0),
                                 rp_build_integer(b, RP_INT64, node)};
        rp_view place = rp_stack(b, words, 2, 0);
        site.places = site.places.value ? rp_join(b, site.places, place, 0) : place;
    }
    return site;
}

static void uniform(const rp_tflite_call *call)
{
    rp_shape shape = rp_tflite_shape_input(call, 0);
    rp_tflite_set_real(call, 0, rp_draw_uniform(call->lowering, shape, site_of(call)));
}

static void normal(const rp_tflite_call *call)
{
    rp_shape shape = rp_tflite_shape_input(call, 0);
    rp_tflite_set_real(call, 0, rp_draw_normal(call->lowering, shape, site_of(call)));
}

static void multinomial(const rp_tflite_call *call)
{
    int64_t count = rp_tflite_integer_input(call, 1);
    rp_view logits = rp_tflite_real(call, 0);
    rp_tflite_set_integers(call, 0, rp_draw_classes(call->lowering, logits, count, site_of(call)));
}

const rp_tflite_operator rp_tflite_random[] = {
    {"MULTINOMIAL", multinomial},
    {"RANDOM_STANDARD_NORMAL", normal},
    {"RANDOM_UNIFORM", uniform},
    {0},
};
