// What a new shape costs, counted in allocations, bytes and driver objects.
#include "base/memory.h"
#include "rigging/rigging.h"
#include "runtime/session.h"
#include "support/models.h"

enum {
    WIDTH = 8
};

static void set_rows(rp_session *session, const char *name, int64_t rows)
{
    rp_tensor *tensor = random_tensor((uint64_t)rows, 2, (int64_t[]){rows, WIDTH});
    assert_ok(rp_session_set_input(session, name, tensor));
    rp_tensor_release(tensor);
}

static rp_term add_layers(rp_network *network, rp_term x, int count)
{
    rp_term weights = random_weight(network, "w", 2, (int64_t[]){WIDTH, WIDTH});
    for (int i = 0; i < count; i++)
        x = rp_network_apply(network, "Tanh", rp_network_matmul(network, x, weights), 0);
    return x;
}

static rp_session *open_once(rp_model *model, const char *device)
{
    rp_session *session = session_on(model, device);
    rp_model_release(model);
    return session;
}

static void memory_is_flat_over_ten_thousand_shapes(void **state)
{
    (void)state;
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 3, &x);
    rp_session *session = open_once(finish_network(network, add_layers(network, x, 1)), "cpu");
    long early = 0;
    // The largest shapes come first, so nothing has a reason to grow.
    for (int64_t left = 10000; left-- > 0;) {
        rp_tensor *input;
        assert_ok(rp_tensor_create(RP_FLOAT32, 3,
                                   (int64_t[]){left / 100 + 1, left % 100 + 1, WIDTH}, &input));
        assert_ok(run_with(session, input));
        rp_tensor_release(input);
        if (left == 9500)
            early = rigged_host.live_bytes;
        assert_true(!early || rigged_host.live_bytes < early + (512 << 10));
    }
    rp_session_release(session);
}

static void plans_share_their_outputs(void **state)
{
    (void)state;
    const int64_t rows = 30000, output_bytes = rows * WIDTH * (int64_t)sizeof(float);
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_session *session = open_once(finish_network(network, add_layers(network, x, 1)), "cpu");
    long first = 0;
    for (int i = 0; i < 8; i++) {
        set_rows(session, "x", rows - i);
        assert_ok(rp_session_run(session));
        first = i ? first : rigged_host.live_bytes;
    }
    assert_int_equal(session->plans.plan_count, 8);
    assert_true(rigged_host.live_bytes - first < output_bytes / 2);
    rp_session_release(session);
}

static void a_new_shape_creates_no_vulkan_object(void **state)
{
    (void)state;
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_model *model =
        finish_network(network, rp_network_softmax(network, add_layers(network, x, 3), 1));
    rp_session *session = session_on(model, "vulkan");
    long made = 0;
    for (int64_t rows = 128; rows > 64; rows--) {
        if (rows == 104)
            made = rigged_drivers.made_handles;
        rp_tensor *input = random_tensor(1, 2, (int64_t[]){rows, WIDTH});
        rp_tensor *expected = reference_result(model, input);
        assert_ok(run_with(session, input));
        assert_true(is_close(rp_session_get_output(session, 0), expected));
        rp_tensor_release(expected);
        rp_tensor_release(input);
    }
    assert_true(made > 0);
    assert_int_equal(rigged_drivers.made_handles, made);
    rp_session_release(session);
    rp_model_release(model);
}

static void run_rows(rp_session *session, int64_t rows)
{
    set_rows(session, "x", rows);
    assert_ok(rp_session_run(session));
}

// Each plan holds about 3 MiB, in a value that passes from its first stage to its second.
static rp_session *open_with_large_plans(void)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    x = rp_network_apply(network, "Exp", x, 0);
    rp_network_output(network, "negated", rp_network_apply(network, "Neg", x, 0));
    rp_term sum = rp_network_reduce(network, "Sum", x, (int64_t[]){0}, 1);
    return open_once(finish_network(network, rp_network_apply(network, "NonZero", sum, 0)), "cpu");
}

static void large_plans_stay_only_if_their_shapes_are_expected_again(void **state)
{
    (void)state;
    const int64_t rows = 100000;
    rp_session *session = open_with_large_plans();
    set_rows(session, "x", rows - 1);
    assert_ok(rp_session_prepare(session, NULL, 0));
    for (int i = 0; i < 5; i++)
        run_rows(session, rows + i);
    assert_int_equal(session->plans.plan_count, 1 + 2);
    for (int i = 0; i < 5; i++)
        run_rows(session, rows + i);
    assert_int_equal(session->plans.plan_count, 1 + 5);
    rp_session_release(session);
}

// The layers work on "x", whose shape stays the same, and the result is joined to a growing past.
static size_t allocations_for_a_token(int layer_count)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_term parts[] = {rp_network_input(network, "past", RP_FLOAT32, 2, (int64_t[]){-1, WIDTH}),
                       add_layers(network, x, layer_count)};
    rp_session *session =
        open_once(finish_network(network, rp_network_concat(network, parts, 2, 0)), "cpu");
    set_rows(session, "x", 1);
    size_t before = 0;
    for (int64_t rows = 1; rows <= 6; rows++) {
        set_rows(session, "past", rows);
        before = rp_allocation_count();
        assert_ok(rp_session_run(session));
    }
    size_t count = rp_allocation_count() - before;
    assert_true(rp_session_get_info(session)->layer_count > (size_t)layer_count);
    rp_session_release(session);
    return count;
}

static void layers_whose_shapes_stay_the_same_are_not_planned_again(void **state)
{
    (void)state;
    assert_true(allocations_for_a_token(200) <= allocations_for_a_token(20) + 4);
}

static void equal_stages_are_compiled_once(void **state)
{
    (void)state;
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_term other = rp_network_input(network, "other", RP_FLOAT32, 2, (int64_t[]){-1, WIDTH});
    rp_network_output(network, "negated", rp_network_apply(network, "Neg", other, 0));
    rp_term places = rp_network_apply(network, "NonZero", add_layers(network, x, 2), 0);
    rp_session *session = open_once(finish_network(network, places), "cpu");
    set_rows(session, "x", 3);
    for (int64_t rows = 1; rows <= 5; rows++) {
        set_rows(session, "other", rows);
        assert_ok(rp_session_run(session));
    }
    const rp_stage *first = session->latest_plan->parent->stage;
    assert_non_null(first);
    assert_int_equal(first->segments[0].compiled->users, 5);
    rp_session_release(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_flat_over_ten_thousand_shapes),
        cmocka_unit_test(plans_share_their_outputs),
        cmocka_unit_test(large_plans_stay_only_if_their_shapes_are_expected_again),
        cmocka_unit_test(a_new_shape_creates_no_vulkan_object),
        cmocka_unit_test(layers_whose_shapes_stay_the_same_are_not_planned_again),
        cmocka_unit_test(equal_stages_are_compiled_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
