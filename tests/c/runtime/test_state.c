// State, and the other tensors that stay on a device, by counts of allocations and of bytes.
#include "base/memory.h"
#include "model/model.h"
#include "runtime/session.h"
#include "support/models.h"

enum {
    COUNT = 1001 // A tensor of this many floats ends in the middle of a vec4.
};

// The model has no file. It adds its input to the variable "total" and gives the sum, times the
// variable "factor". That has no value until a first run sets it to 2, and no later run changes it.
static rp_status lower_accumulator(const rp_model *model, rp_lowering *lowering)
{
    (void)model;
    rp_builder *b = &lowering->builder;
    rp_view factor = lowering->variables[1];
    if (!factor.value)
        factor = lowering->next_variables[1] = rp_build_scalar(b, RP_FLOAT32, 2);
    rp_view total = rp_build_binary(b, RP_OP_ADD, lowering->variables[0], lowering->inputs[0]);
    lowering->next_variables[0] = total;
    lowering->outputs[0] = rp_build_binary(b, RP_OP_MUL, total, factor);
    return b->status;
}

// A first stage computes twice the input, and the largest element of that. A second adds the input.
static rp_status lower_in_stages(const rp_model *model, rp_lowering *lowering)
{
    (void)model;
    rp_builder *b = &lowering->builder;
    rp_view twice = rp_build_binary(b, RP_OP_ADD, lowering->inputs[0], lowering->inputs[0]);
    lowering->resolve(lowering, rp_build_reduce(b, RP_REDUCE_MAX, twice, 1), &twice, 1);
    lowering->outputs[0] = rp_build_binary(b, RP_OP_ADD, twice, lowering->inputs[0]);
    return b->status;
}

static void start_at_ten(const rp_variable *variable, void *data)
{
    for (int64_t i = 0; i < variable->port.shape[0]; i++)
        ((float *)data)[i] = 10;
}

static void free_nothing(rp_model *model)
{
    (void)model;
}

static rp_session *open_made_up(const rp_importer *importer, size_t variable_count,
                                const char *device)
{
    static rp_port x = {"x", RP_FLOAT32, true, 1, {COUNT}}, y = {"y", RP_FLOAT32};
    static const rp_variable variables[] = {{{"total", RP_FLOAT32, true, 1, {COUNT}}, start_at_ten},
                                            {{"factor", RP_FLOAT32}}};
    skip_unless_built_for(device);
    rp_model *model = rp_alloc(1, sizeof *model);
    *model = (rp_model){.importer = importer,
                        .inputs = &x,
                        .outputs = &y,
                        .variables = variables,
                        .variable_count = variable_count};
    model->info.input_count = model->info.output_count = 1;
    model->constants = &model->own_constants;
    rp_store_init(model->constants);
    rp_refcount_init(&model->refs);
    rp_session *session = session_on(model, device);
    rp_model_release(model);

    rp_tensor *ones = random_tensor(1, 1, x.shape);
    for (int i = 0; i < COUNT; i++)
        ((float *)rp_tensor_data(ones))[i] = 1;
    assert_ok(rp_session_set_input(session, NULL, ones));
    rp_tensor_release(ones);
    return session;
}

static rp_session *open_accumulator(const char *device)
{
    static const rp_importer importer = {.lower = lower_accumulator, .free_parsed = free_nothing};
    return open_made_up(&importer, 2, device);
}

static float last_of_run(rp_session *session)
{
    assert_ok(rp_session_run(session));
    return ((float *)rp_tensor_data(rp_session_get_output(session, 0)))[COUNT - 1];
}

static bool is_on_first_device(const rp_session *session, const rp_tensor *tensor)
{
    return rp_tensor_device(tensor) == session->backends.backends[0]->gpu;
}

static void variables_last_and_stay_on_the_device(void **state)
{
    rp_session *session = open_accumulator(*state);
    for (int i = 1; i <= 3; i++)
        assert_true(last_of_run(session) == 2 * (10 + i));
    size_t allocations = rp_allocation_count();
    for (int i = 4; i <= 9; i++)
        assert_true(last_of_run(session) == 2 * (10 + i));
    assert_int_equal(rp_allocation_count(), allocations);
    assert_true(is_on_first_device(session, session->states[0].state->current.bytes));

    rp_tensor *three;
    assert_ok(rp_tensor_wrap(RP_FLOAT32, 0, NULL, &(float){3}, sizeof(float), &three));
    assert_ok(rp_session_write_state(session, "factor", three));
    assert_true(last_of_run(session) == 3 * 20);
    assert_true(last_of_run(session) == 3 * 21);
    assert_ok(rp_session_reset(session));
    assert_true(last_of_run(session) == 2 * 11);
    rp_tensor_release(three);
    rp_session_release(session);
}

static void a_frozen_session_does_not_advance(void **state)
{
    rp_session *session = open_accumulator(*state), *other = open_accumulator("cpu");
    assert_ok(rp_session_share_state(other, session));
    assert_true(last_of_run(other) == 22);
    assert_ok(rp_session_set_frozen(session, true));
    assert_true(last_of_run(session) == 24);
    assert_true(last_of_run(session) == 24);
    assert_ok(rp_session_set_frozen(session, false));
    assert_true(last_of_run(session) == 24);
    rp_session_release(session);
    assert_true(last_of_run(other) == 26);
    rp_session_release(other);
}

static void a_run_uses_the_prepared_plan(void **state)
{
    rp_session *session = open_accumulator(*state);
    assert_false(rp_session_get_output_port(session, 0)->has_shape);
    assert_ok(rp_session_prepare(session, &(rp_input_shape){"x", 1, (int64_t[]){COUNT}}, 1));
    assert_int_equal(rp_session_get_output_port(session, 0)->shape[0], COUNT);
    assert_null(rp_session_get_output_port(session, 1));
    assert_null(rp_session_get_output(session, 0));
    const rp_plan_entry *prepared = session->latest_plan;
    assert_true(last_of_run(session) == 22);
    assert_ptr_equal(session->latest_plan, prepared);
    rp_session_release(session);
}

static void values_between_stages_stay_on_the_device(void **state)
{
    static const rp_importer importer = {.lower = lower_in_stages, .free_parsed = free_nothing};
    rp_session *session = open_made_up(&importer, 0, *state);
    assert_true(last_of_run(session) == 3);
    assert_true(last_of_run(session) == 3);
    size_t allocations = rp_allocation_count();
    assert_true(last_of_run(session) == 3);
    assert_int_equal(rp_allocation_count(), allocations);
    const rp_stage *first = session->latest_plan->parent->stage;
    assert_int_equal(first->carried_count, 2);
    for (size_t i = 0; i < first->carried_count; i++) {
        const rp_slot *slot = first->carried[i].slot;
        assert_true(slot == first->answer ? !rp_tensor_device(slot->tensor)
                                          : is_on_first_device(session, slot->tensor));
    }
    rp_session_release(session);
}

// Recording allocates, so a count of allocations that stands still shows that nothing is recorded.
static void alternating_device_tensors_record_nothing(void **state)
{
    rp_session *session = open_accumulator(*state);
    rp_device *device = session->backends.backends[0]->gpu;
    rp_tensor *pair[2];
    for (int i = 0; i < 2; i++)
        assert_ok(rp_device_create_tensor(device, RP_MEMORY_DEVICE, RP_FLOAT32, 1,
                                          (int64_t[]){COUNT}, (float[COUNT]){0}, &pair[i]));
    size_t allocations = 0;
    float total = 10, value = 0, found;
    for (int i = 0; i < 9; i++) {
        if (i == 3)
            allocations = rp_allocation_count();
        assert_ok(rp_session_set_output(session, 0, pair[1 - i % 2]));
        assert_ok(run_with(session, pair[i % 2]));
        total += value;
        value = 2 * total;
    }
    assert_int_equal(rp_allocation_count(), allocations);
    assert_ok(rp_tensor_read(pair[1], (COUNT - 1) * sizeof found, &found, sizeof found));
    assert_true(found == value);
    rp_tensor_release(pair[0]);
    rp_tensor_release(pair[1]);
    rp_session_release(session);
}

#define ON_GPUS(test) \
    cmocka_unit_test_prestate(test, "vulkan"), cmocka_unit_test_prestate(test, "opencl")
#define ON_ALL(test) cmocka_unit_test_prestate(test, "cpu"), ON_GPUS(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_ALL(variables_last_and_stay_on_the_device),
        ON_ALL(a_frozen_session_does_not_advance),
        ON_ALL(a_run_uses_the_prepared_plan),
        ON_GPUS(values_between_stages_stay_on_the_device),
        ON_GPUS(alternating_device_tensors_record_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
