// Matmul, squeeze-excite, and the primitives that slide a window: conv and pool.
#include <math.h>
#include <string.h>

#include "backend/reference/primitives.h"
#include "base/budget.h"
#include "base/dtype.h"
#include "base/fixed_point.h"

// Evenly spaced elements of an operand.
typedef struct run {
    const rp_operand *operand;
    int64_t start, stride;
} run;

static run run_from(const rp_operand *operand, const int64_t *at, int axis)
{
    return (run){operand, rp_view_locate(operand->view, at), operand->view->strides[axis]};
}

static double real_in(run r, int64_t i)
{
    // Nearly all of a model's time is spent here, so float32 skips the general load.
    int64_t position = r.start + i * r.stride;
    if (r.operand->dtype != RP_FLOAT32)
        return rp_load_real(r.operand->dtype, r.operand->data, position);
    float x;
    memcpy(&x, (const char *)r.operand->data + position * (int64_t)sizeof x, sizeof x);
    return x;
}

static uint64_t integer_in(run r, int64_t i)
{
    return (uint64_t)rp_load_integer(r.operand->dtype, r.operand->data, r.start + i * r.stride);
}

static double channel_number(const rp_reference_call *call, int operand, int64_t channel,
                             double if_absent)
{
    const rp_operand *row = &call->inputs[operand];
    return row->data ? rp_reference_get(row, &channel, RP_DOMAIN_FLOAT64).real : if_absent;
}

static void add_products(const rp_reference_call *call, run x, run w, int64_t count,
                         int64_t channel, rp_scalar *sum)
{
    if (rp_dtype_is_float(x.operand->dtype)) {
        double real = sum->real;
        for (int64_t i = 0; i < count; i++)
            real += real_in(x, i) * real_in(w, i);
        sum->real = real;
        return;
    }
    uint64_t x_zero = (uint64_t)call->node->quantised.input_zero;
    uint64_t w_zero = (uint64_t)(int64_t)channel_number(call, RP_PRODUCT_WEIGHT_ZERO, channel, 0);
    uint64_t integer = (uint64_t)sum->integer;
    for (int64_t i = 0; i < count; i++)
        integer += (integer_in(x, i) - x_zero) * (integer_in(w, i) - w_zero);
    sum->integer = (int64_t)integer;
}

static int64_t requantise(const rp_quantised_params *params, int32_t sum, double scale)
{
    double scaled = rintf((float)sum * (float)scale);
    if (params->rounding == RP_ROUNDING_FIXED_POINT)
        scaled = rp_rescale(sum, rp_fixed_point_of(scale));
    if (params->rounding == RP_ROUNDING_FIXED_POINT_ONCE)
        scaled = rp_rescale_once(sum, rp_fixed_point_of(scale));
    return (int64_t)RP_CLAMP(scaled + params->output_zero, params->output_min, params->output_max);
}

static void store_result(const rp_reference_call *call, const int64_t *at, rp_scalar sum)
{
    const rp_operand *out = &call->output;
    double scale = channel_number(call, RP_PRODUCT_SCALE, at[3], 1);
    double bias = channel_number(call, RP_PRODUCT_BIAS, at[3], 0);
    rp_domain domain = rp_reference_domain(out->dtype);
    if (domain == RP_DOMAIN_INTEGER) {
        sum.integer = (int64_t)((uint64_t)sum.integer + (uint64_t)(int64_t)bias);
        if (rp_dtype_size(out->dtype) == 1)
            sum.integer = requantise(&call->node->quantised, (int32_t)sum.integer, scale);
    } else {
        rp_scalar inputs[RP_PROGRAM_MAX_INPUTS] = {{.real = sum.real * scale + bias}};
        if (call->inputs[RP_PRODUCT_ADDEND].data)
            inputs[1] = rp_reference_get(&call->inputs[RP_PRODUCT_ADDEND], at, domain);
        sum = rp_reference_run_program(&call->node->program, inputs);
    }
    rp_reference_set(out, at, domain, sum);
}

rp_status rp_reference_matmul(const rp_reference_call *call)
{
    const rp_operand *input = &call->inputs[RP_PRODUCT_INPUT];
    const rp_operand *weights = &call->inputs[RP_PRODUCT_WEIGHTS];
    int64_t at[4] = {0};
    do {
        rp_scalar sum = {0};
        add_products(call, run_from(input, (int64_t[]){at[0], at[1], at[2], 0}, 3),
                     run_from(weights, (int64_t[]){at[0], at[1], 0, at[3]}, 2),
                     input->view->shape.dims[3], at[3], &sum);
        store_result(call, at, sum);
    } while (rp_reference_next(call, at));
    return RP_OK;
}

// Returns the step between a dynamic matmul's codes, which is NaN if any of the input is.
static float find_step(const rp_operand *input, float *out_low)
{
    float low = 0, high = 0;
    int64_t at[4] = {0};
    do {
        float x = (float)rp_reference_get(input, at, RP_DOMAIN_FLOAT32).real;
        low = x < low || isnan(x) ? x : low;
        high = x > high ? x : high;
    } while (rp_index_next(&input->view->shape, at));
    *out_low = low;
    return high == low ? 1 : (high - low) / 255;
}

static int32_t to_uint8(float x)
{
    return x > 0 ? (int32_t)RP_MIN(x, 255) : 0;
}

rp_status rp_reference_dynamic_matmul(const rp_reference_call *call)
{
    const rp_operand *input = &call->inputs[RP_PRODUCT_INPUT];
    float low, step = find_step(input, &low);
    int32_t zero = to_uint8(rintf(-low / step));
    int64_t at[4] = {0};
    do {
        run x = run_from(input, (int64_t[]){at[0], at[1], at[2], 0}, 3);
        run w = run_from(&call->inputs[RP_PRODUCT_WEIGHTS], (int64_t[]){at[0], at[1], 0, at[3]}, 2);
        uint32_t w_zero = (uint32_t)(int32_t)channel_number(call, RP_PRODUCT_WEIGHT_ZERO, at[3], 0);
        uint32_t sum = 0;
        for (int64_t k = 0; k < input->view->shape.dims[3]; k++) {
            int32_t code = to_uint8(rintf((float)real_in(x, k) / step) + (float)zero);
            sum += (uint32_t)(code - zero) * ((uint32_t)integer_in(w, k) - w_zero);
        }
        store_result(call, at, (rp_scalar){.real = (double)(int32_t)sum * step});
    } while (rp_reference_next(call, at));
    return RP_OK;
}

static double gate_of(const rp_reference_call *call, int64_t image, int64_t channel)
{
    const rp_operand *summary = &call->inputs[RP_SQUEEZE_EXCITE_SUMMARY];
    const rp_operand *first = &call->inputs[RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS];
    run second =
        run_from(&call->inputs[RP_SQUEEZE_EXCITE_GATE_WEIGHTS], (int64_t[]){0, channel}, 0);
    double gate = channel_number(call, RP_SQUEEZE_EXCITE_GATE_BIAS, channel, 0);
    for (int64_t h = 0; h < first->view->shape.dims[1]; h++) {
        rp_scalar sums[RP_PROGRAM_MAX_INPUTS] = {
            {.real = channel_number(call, RP_SQUEEZE_EXCITE_HIDDEN_BIAS, h, 0)}};
        add_products(call, run_from(summary, (int64_t[]){image, 0}, 1),
                     run_from(first, (int64_t[]){0, h}, 0), first->view->shape.dims[0], 0, sums);
        gate +=
            rp_reference_run_program(&call->node->hidden_program, sums).real * real_in(second, h);
    }
    return gate;
}

rp_status rp_reference_squeeze_excite(const rp_reference_call *call)
{
    const int64_t *dims = call->output.view->shape.dims;
    for (int64_t i = 0; i < dims[0] * dims[2]; i++) {
        int64_t at[3] = {i / dims[2], 0, i % dims[2]};
        rp_scalar inputs[RP_PROGRAM_MAX_INPUTS] = {{.real = gate_of(call, at[0], at[2])}};
        for (; at[1] < dims[1]; at[1]++) {
            inputs[1] =
                rp_reference_get(&call->inputs[RP_SQUEEZE_EXCITE_IMAGE], at, RP_DOMAIN_FLOAT64);
            rp_reference_set(&call->output, at, RP_DOMAIN_FLOAT64,
                             rp_reference_run_program(&call->node->program, inputs));
        }
    }
    return RP_OK;
}

// Sets the row and column of `pixel` to where `tap` of the window for output `at` falls. Returns
// true if that is inside the image.
static bool find_pixel(const rp_window *window, const rp_shape *image, const int64_t *at,
                       const int64_t *tap, int64_t *pixel)
{
    bool is_inside = true;
    for (int i = 0; i < 2; i++) {
        pixel[1 + i] =
            at[1 + i] * window->stride[i] + tap[i] * window->dilation[i] - window->pad_before[i];
        is_inside = is_inside && pixel[1 + i] >= 0 && pixel[1 + i] < image->dims[1 + i];
    }
    return is_inside;
}

// Advances to the window's next tap. Padding lets a tiny model have a window of any size, so the
// budget is checked even within one output.
static bool next_tap(const rp_shape *taps, int64_t *tap)
{
    enum {
        TAPS_BETWEEN_CHECKS = 1 << 16
    };
    return rp_index_next(taps, tap) &&
           ((tap[0] * taps->dims[1] + tap[1]) % TAPS_BETWEEN_CHECKS || rp_budget_check() == RP_OK);
}

rp_status rp_reference_conv(const rp_reference_call *call)
{
    const rp_operand *input = &call->inputs[RP_PRODUCT_INPUT];
    const rp_operand *weights = &call->inputs[RP_PRODUCT_WEIGHTS];
    const rp_window *window = &call->node->conv.window;
    rp_shape taps = RP_SHAPE(window->size[0], window->size[1]);
    int64_t group_inputs = weights->view->shape.dims[3];
    int64_t group_outputs = weights->view->shape.dims[0] / call->node->conv.groups;

    int64_t at[4] = {0};
    do {
        rp_scalar sum = {0};
        int64_t pixel[4] = {at[0], 0, 0, at[3] / group_outputs * group_inputs};
        int64_t tap[2] = {0};
        do {
            if (find_pixel(window, &input->view->shape, at, tap, pixel))
                add_products(call, run_from(input, pixel, 3),
                             run_from(weights, (int64_t[]){at[3], tap[0], tap[1], 0}, 3),
                             group_inputs, at[3], &sum);
        } while (next_tap(&taps, tap));
        store_result(call, at, sum);
    } while (rp_reference_next(call, at));
    return RP_OK;
}

static double pool_one(const rp_reference_call *call, const int64_t *at)
{
    const rp_pool_params *params = &call->node->pool;
    const rp_shape *image = &call->inputs[0].view->shape;
    const int64_t *pad_after = params->window.pad_after;
    rp_shape taps = RP_SHAPE(params->window.size[0], params->window.size[1]);
    rp_reduction reduction = params->kind == RP_POOL_MAX ? RP_REDUCE_MAX : RP_REDUCE_SUM;

    rp_scalar result = {.real = params->kind == RP_POOL_MAX ? -INFINITY : 0};
    int64_t counted = 0;
    int64_t pixel[4] = {at[0], 0, 0, at[3]};
    int64_t tap[2] = {0};
    do {
        bool is_inside = find_pixel(&params->window, image, at, tap, pixel);
        if (is_inside)
            result =
                rp_reference_combine(reduction, RP_FLOAT64, result,
                                     rp_reference_get(&call->inputs[0], pixel, RP_DOMAIN_FLOAT64));
        counted += is_inside || (params->kind == RP_POOL_AVERAGE_PADDED &&
                                 pixel[1] < image->dims[1] + pad_after[0] &&
                                 pixel[2] < image->dims[2] + pad_after[1]);
    } while (next_tap(&taps, tap));
    return params->kind == RP_POOL_MAX ? result.real : result.real / (double)RP_MAX(counted, 1);
}

rp_status rp_reference_pool(const rp_reference_call *call)
{
    int64_t at[4] = {0};
    do {
        rp_reference_set(&call->output, at, RP_DOMAIN_FLOAT64, (rp_scalar){pool_one(call, at)});
    } while (rp_reference_next(call, at));
    return RP_OK;
}
