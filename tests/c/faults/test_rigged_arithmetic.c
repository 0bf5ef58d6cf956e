// Exact quotients, means and roots stay exact on a GPU whose own division and root are rough, and
// halves are rounded to nearest on one that would round toward zero.
#include <math.h>
#include <stdlib.h>

#include "rigging/rigging.h"
#include "support/models.h"

enum {
    SIDE = 1000,
    WINDOW = 41, // Its product with its rounded reciprocal is below 1.
};

static rp_tensor *floats(int64_t rows, int64_t columns)
{
    rp_tensor *tensor;
    assert_ok(rp_tensor_create(RP_FLOAT32, 4, (int64_t[]){1, 1, rows, columns}, &tensor));
    return tensor;
}

static float *data_of(const rp_tensor *tensor)
{
    return rp_tensor_data(tensor);
}

// Runs the network, checks its result, and releases all.
static void check(void **state, rp_precision precision, rp_network *network, rp_term y,
                  rp_tensor *x, rp_tensor *expected)
{
    rp_model *model = finish_network(network, y);
    rp_session *session;
    rp_session_options options = {sizeof options, *state, precision};
    assert_ok(rp_session_create(model, &options, &session));
    rp_tensor *actual = result_of(session, x);
    size_t count = rp_tensor_element_count(expected), wrong = 0;
    assert_int_equal(rp_tensor_element_count(actual), count);
    const float *found = data_of(actual), *wanted = data_of(expected);
    for (size_t i = 0; i < count; i++)
        wrong += found[i] != wanted[i];
    rp_tensor_release(actual);
    rp_tensor_release(expected);
    rp_tensor_release(x);
    rp_session_release(session);
    rp_model_release(model);
    if (wrong)
        fail_msg("%zu of %zu results are wrong", wrong, count);
}

static void check_quotients(void **state, int widest_exponent)
{
    random_source random = {7};
    rp_tensor *a = floats(SIDE, SIDE), *b = floats(SIDE, SIDE), *quotients = floats(SIDE, SIDE);
    float *dividends = data_of(a), *divisors = data_of(b), *expected = data_of(quotients);
    for (int i = 0; i < SIDE * SIDE; i++) {
        int row = i / SIDE + 1, column = i % SIDE + 1;
        int exponent = (int)random_integer(&random, -widest_exponent, widest_exponent);
        expected[i] = (float)(i % 3 ? row : -row) * (widest_exponent ? 0x1p-9F : 1);
        divisors[i] = ldexpf((float)column, exponent);
        dividends[i] = expected[i] * divisors[i];
    }
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 4, &x);
    rp_term y = rp_network_apply(network, "Div", x, rp_network_weight(network, "b", b));
    check(state, RP_PRECISION_FP32, network, y, a, quotients);
    rp_tensor_release(b);
}

static void a_million_whole_quotients_are_exact(void **state)
{
    check_quotients(state, 0);
}

static void quotients_of_huge_and_tiny_numbers_are_exact(void **state)
{
    check_quotients(state, 117);
}

// Row i of the input repeats (i + 1)^power, and that of the result is i + 1.
static void check_rows(void **state, rp_network *network, rp_term y, int power, int64_t columns)
{
    rp_tensor *x = floats(SIDE, WINDOW), *expected = floats(SIDE, columns);
    for (int row = 0; row < SIDE; row++) {
        for (int i = 0; i < WINDOW; i++)
            data_of(x)[row * WINDOW + i] = (float)pow(row + 1, power);
        for (int i = 0; i < columns; i++)
            data_of(expected)[row * columns + i] = (float)(row + 1);
    }
    check(state, RP_PRECISION_FP32, network, y, x, expected);
}

static void means_are_exact(void **state)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 4, &x);
    check_rows(state, network, rp_network_average_pool(network, x, 1, WINDOW, NULL), 1, 1);
    network = begin_network(RP_LAYOUT_NCHW, 4, &x);
    check_rows(state, network, rp_network_reduce(network, "Mean", x, (int64_t[]){3}, 1), 1, 1);
}

static void roots_are_exact(void **state)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 4, &x);
    check_rows(state, network, rp_network_apply(network, "Sqrt", x, 0), 2, WINDOW);
}

// The products of whole numbers are exact, and lie where halves are 8 apart. They are stored as
// halves, and then pass through the identity.
static void activations_are_rounded_to_the_nearest_half(void **state)
{
    enum {
        WIDTH = 8,
        ROWS = 40
    };
    rp_tensor *x = floats(ROWS, WIDTH), *expected = floats(ROWS, WIDTH);
    rp_tensor *scales = floats(WIDTH, WIDTH), *identity = floats(WIDTH, WIDTH);
    for (int i = 0; i < WIDTH * WIDTH; i++) {
        data_of(identity)[i] = i % (WIDTH + 1) == 0;
        data_of(scales)[i] = 11 * data_of(identity)[i];
    }
    for (int i = 0; i < ROWS * WIDTH; i++) {
        data_of(x)[i] = (float)(1000 + i);
        data_of(expected)[i] = 8 * rintf(11 * data_of(x)[i] / 8);
    }
    rp_term y;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 4, &y);
    y = rp_network_matmul(network, y, rp_network_weight(network, "scales", scales));
    y = rp_network_apply(network, "Abs", y, 0);
    y = rp_network_matmul(network, y, rp_network_weight(network, "identity", identity));
    check(state, RP_PRECISION_FP16, network, y, x, expected);
    rp_tensor_release(scales);
    rp_tensor_release(identity);
}

int main(void)
{
    setenv("REDPOLL_CACHE_DIR", "", 1); // A cached kernel would not be rewritten.
    rigged_drivers.computes_roughly = true;
    int failures = 0;
    for (int i = 0; i < 2; i++) {
        void *device = i == 0 ? "vulkan" : "opencl";
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(a_million_whole_quotients_are_exact, device),
            cmocka_unit_test_prestate(quotients_of_huge_and_tiny_numbers_are_exact, device),
            cmocka_unit_test_prestate(means_are_exact, device),
            cmocka_unit_test_prestate(roots_are_exact, device),
            cmocka_unit_test_prestate(activations_are_rounded_to_the_nearest_half, device),
        };
        failures += cmocka_run_group_tests_name(device, tests, NULL, NULL);
    }
    return failures;
}
