// Gradients, where a test needs more than Python offers, such as an output that is filled
// beforehand.
#include <math.h>

#include "redpoll/redpoll.h"
#include "support/testing.h"

enum {
    SIZE = 32,
    WINDOWS = 10
};

static rp_tensor *filled(int64_t size, float value)
{
    rp_tensor *tensor;
    assert_ok(rp_tensor_create(RP_FLOAT32, 4, (int64_t[]){1, 1, size, size}, &tensor));
    for (int64_t i = 0; i < size * size; i++)
        ((float *)rp_tensor_data(tensor))[i] = value;
    return tensor;
}

// Builds the gradient of a 5x5 conv of ones, with stride 3 and padding 1.
static rp_model *build_gradient(void)
{
    rp_network *network;
    assert_ok(rp_network_create(RP_LAYOUT_NCHW, &network));
    rp_term x = rp_network_input(network, "x", RP_FLOAT32, 4, (int64_t[]){1, 1, SIZE, SIZE});
    rp_tensor *ones = filled(5, 1);
    rp_term weights = rp_network_weight(network, "w", ones);
    rp_window_options window = {sizeof window, .stride = {3, 3}, .pad_before = {1, 1},
                                .pad_after = {1, 1}};
    rp_network_output(network, "y", rp_network_conv(network, x, weights, 0, &window));
    rp_model *model, *gradient;
    assert_ok(rp_network_build(network, &model));
    assert_ok(rp_model_differentiate(model, (const char *[]){"y"}, 1, (const char *[]){"x"}, 1,
                                     &gradient));
    rp_model_release(model);
    rp_tensor_release(ones);
    rp_network_release(network);
    return gradient;
}

static int windows_over(int position)
{
    int count = 0;
    for (int start = -1; start < 3 * WINDOWS - 1; start += 3)
        count += position >= start && position < start + 5;
    return count;
}

static void a_gradient_overwrites_the_rows_that_no_window_reaches(void **state)
{
    skip_unless_built_for(*state);
    assert_int_equal(windows_over(SIZE - 1), 0);
    rp_model *model = build_gradient();
    rp_session *session;
    rp_session_options options = {sizeof options, *state};
    assert_ok(rp_session_create(model, &options, &session));
    rp_tensor *x = filled(SIZE, 1), *seed = filled(WINDOWS, 1), *result = filled(SIZE, NAN);
    assert_ok(rp_session_set_input(session, "x", x));
    assert_ok(rp_session_set_input(session, "y.grad", seed));
    assert_ok(rp_session_set_output(session, 0, result));
    assert_ok(rp_session_run(session));
    const float *values = rp_tensor_data(result);
    for (int i = 0; i < SIZE * SIZE; i++)
        assert_true(values[i] == (float)(windows_over(i / SIZE) * windows_over(i % SIZE)));
    rp_tensor_release(x);
    rp_tensor_release(seed);
    rp_tensor_release(result);
    rp_session_release(session);
    rp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_gradient_overwrites_the_rows_that_no_window_reaches,
                                  "reference"),
        cmocka_unit_test_prestate(a_gradient_overwrites_the_rows_that_no_window_reaches, "cpu"),
        cmocka_unit_test_prestate(a_gradient_overwrites_the_rows_that_no_window_reaches, "vulkan"),
        cmocka_unit_test_prestate(a_gradient_overwrites_the_rows_that_no_window_reaches, "opencl"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
