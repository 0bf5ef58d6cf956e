// Operators that a user registers, as a CPU function or as a kernel.
#include <string.h>

#include "redpoll/redpoll.h"
#include "support/testing.h"

extern const rp_kernel_code axpy_kernel;

enum {
    COUNT = 301
};

static const float factor = 2.5F;

// Just enough of a protobuf writer.
typedef struct message {
    uint8_t bytes[1024];
    size_t size;
} message;

static void put_varint(message *m, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        m->bytes[m->size++] = (uint8_t)(value | 0x80);
    m->bytes[m->size++] = (uint8_t)value;
}

static void put_number(message *m, size_t field, size_t value)
{
    put_varint(m, field << 3);
    put_varint(m, value);
}

static void put_bytes(message *m, size_t field, const void *data, size_t size)
{
    put_varint(m, field << 3 | 2);
    put_varint(m, size);
    memcpy(m->bytes + m->size, data, size);
    m->size += size;
}

static void put_text(message *m, size_t field, const char *text)
{
    put_bytes(m, field, text, strlen(text));
}

static void put_message(message *m, size_t field, const message *inner)
{
    put_bytes(m, field, inner->bytes, inner->size);
}

// Each letter of `inputs` and `outputs` names a tensor.
static void put_node(message *graph, const char *domain, const char *op, const char *inputs,
                     const char *outputs)
{
    message node = {0}, attribute = {0};
    for (; *inputs; inputs++)
        put_bytes(&node, 1, inputs, 1);
    for (; *outputs; outputs++)
        put_bytes(&node, 2, outputs, 1);
    put_text(&node, 4, op);
    put_text(&node, 7, domain);
    put_text(&attribute, 1, "factor");
    put_bytes(&attribute, 2, &factor, sizeof factor);
    if (*domain)
        put_message(&node, 5, &attribute);
    put_message(graph, 1, &node);
}

// With the float32 input "x". Each letter of `outputs` names one.
static rp_model *load(message *graph, const char *outputs)
{
    message tensor = {0}, type = {0}, input = {0}, opset = {0}, model = {0};
    put_number(&tensor, 1, RP_FLOAT32);
    put_message(&type, 1, &tensor);
    put_text(&input, 1, "x");
    put_message(&input, 2, &type);
    put_message(graph, 11, &input);
    for (; *outputs; outputs++) {
        message output = {0};
        put_bytes(&output, 1, outputs, 1);
        put_message(graph, 12, &output);
    }
    put_number(&opset, 2, 17);
    put_number(&model, 1, 8);
    put_message(&model, 7, graph);
    put_message(&model, 8, &opset);
    rp_model *loaded;
    assert_ok(rp_model_load_memory(model.bytes, model.size, NULL, &loaded));
    return loaded;
}

static float input_at(size_t i)
{
    return (float)i * 0.25F - 30;
}

static rp_status run(rp_model *model, const char *device, rp_session **out_session)
{
    rp_session_options options = {sizeof options, device, RP_PRECISION_FP16};
    rp_tensor *x;
    assert_ok(rp_session_create(model, &options, out_session));
    assert_ok(rp_tensor_create(RP_FLOAT32, 1, (const int64_t[]){COUNT}, &x));
    for (size_t i = 0; i < COUNT; i++)
        ((float *)rp_tensor_data(x))[i] = input_at(i);
    assert_ok(rp_session_set_input(*out_session, "x", x));
    rp_tensor_release(x);
    rp_model_release(model);
    return rp_session_run(*out_session);
}

static rp_status compute_axpy(const rp_operator_call *call, const rp_operator_tensor *output)
{
    const float *x = call->inputs[0].data, *y = call->inputs[1].data;
    float given = rp_operator_get_attribute(call, "factor").floats[0];
    for (size_t i = 0; i < output->element_count; i++)
        ((float *)output->data)[i] = given * x[i] + y[i];
    return RP_OK;
}

static rp_status launch_axpy(const rp_operator_call *call, const rp_operator_tensor *output,
                             rp_operator_launch *launch)
{
    (void)output;
    memcpy(&launch->parameters[1], rp_operator_get_attribute(call, "factor").floats, sizeof(float));
    return RP_OK;
}

// The operator's result is concatenated, so a pass might try to have it written in place.
static rp_model *axpy_model(const char *op)
{
    message graph = {0}, concat = {0}, axis = {0};
    put_node(&graph, "", "Abs", "x", "a");
    put_node(&graph, "tests", op, "xa", "b");
    put_text(&concat, 1, "x");
    put_text(&concat, 1, "b");
    put_text(&concat, 2, "y");
    put_text(&concat, 4, "Concat");
    put_text(&axis, 1, "axis");
    put_number(&axis, 3, 0);
    put_message(&concat, 5, &axis);
    put_message(&graph, 1, &concat);
    return load(&graph, "y");
}

static void check_axpy(const char *op, const char *devices, const char *expected_device)
{
    rp_session *session;
    assert_ok(run(axpy_model(op), devices, &session));
    const float *y = rp_tensor_data(rp_session_get_output(session, 0));
    for (size_t i = 0; i < COUNT; i++) {
        float x = input_at(i);
        assert_float_equal(y[i], x, 0);
        assert_float_equal(y[COUNT + i], factor * x + (x < 0 ? -x : x), 0);
    }
    size_t index = 0;
    while (strcmp(rp_session_get_layer(session, index)->primitive, "custom") != 0)
        index++;
    assert_non_null(strstr(rp_session_get_layer(session, index)->device, expected_device));
    rp_session_release(session);
}

static void test_each_device_runs_the_form_that_it_can(void **state)
{
    (void)state;
    rp_operator both = {sizeof both,  "tests",    "Both", .compute = compute_axpy,
                        &axpy_kernel, launch_axpy};
    rp_operator host = {sizeof host, "tests", "Host", .compute = compute_axpy};
    rp_operator gpu = {sizeof gpu, "tests", "Gpu", .kernel = &axpy_kernel, launch_axpy};
    assert_ok(rp_operator_register(&both));
    assert_ok(rp_operator_register(&host));
    assert_ok(rp_operator_register(&gpu));

    check_axpy("Both", "reference", "reference");
    check_axpy("Both", "cpu", "cpu");
    check_axpy("Both", "vulkan", "vulkan");
    check_axpy("Both", "opencl", "opencl");
    check_axpy("Host", "vulkan,cpu", "cpu");
    check_axpy("Gpu", "cpu,vulkan", "vulkan");

    rp_session *session;
    assert_fails(run(axpy_model("Host"), "vulkan", &session), RP_ERROR_UNSUPPORTED,
                 "no GPU kernel");
    rp_session_release(session);
    assert_fails(run(axpy_model("Gpu"), "cpu", &session), RP_ERROR_UNSUPPORTED,
                 "only a GPU kernel");
    rp_session_release(session);
}

// Output 0 is the input's last element, and output 1 its length. There is no output 2.
static rp_status describe_summary(const rp_operator_call *call, rp_operator_tensor *output)
{
    output->dtype = call->output_index ? RP_INT64 : RP_FLOAT32;
    output->rank = 0;
    return call->output_index < 2 ? RP_OK : RP_ERROR_ARGUMENT;
}

static rp_status compute_summary(const rp_operator_call *call, const rp_operator_tensor *output)
{
    const rp_operator_tensor *x = &call->inputs[0];
    if (call->output_index)
        *(int64_t *)output->data = x->shape[0];
    else
        *(float *)output->data = ((const float *)x->data)[x->element_count - 1];
    ++*(int *)call->user_data;
    return rp_operator_get_attribute(call, "absent").count ? RP_ERROR_INTERNAL : RP_OK;
}

static rp_model *summary_model(const char *outputs)
{
    message graph = {0};
    put_node(&graph, "tests", "Summary", "x", outputs);
    return load(&graph, outputs);
}

static void test_outputs_have_their_own_types_and_shapes(void **state)
{
    (void)state;
    static int calls;
    rp_operator summary = {sizeof summary, "tests",          "Summary",
                           &calls,         describe_summary, compute_summary};
    assert_ok(rp_operator_register(&summary));

    rp_session *session;
    assert_ok(run(summary_model("ab"), "cpu", &session));
    assert_float_equal(*(float *)rp_tensor_data(rp_session_get_output(session, 0)),
                       input_at(COUNT - 1), 0);
    assert_int_equal(rp_tensor_dtype(rp_session_get_output(session, 1)), RP_INT64);
    assert_int_equal(*(int64_t *)rp_tensor_data(rp_session_get_output(session, 1)), COUNT);
    assert_int_equal(calls, 2);
    rp_session_release(session);

    assert_fails(run(summary_model("abc"), "cpu", &session), RP_ERROR_ARGUMENT,
                 "(tests.Summary): its function 'describe' failed");
    rp_session_release(session);
}

static void test_a_bad_registration_is_refused(void **state)
{
    (void)state;
    rp_operator custom = {sizeof custom, NULL, "Relu"};
    assert_fails(rp_operator_register(NULL), RP_ERROR_ARGUMENT, "needs a name");
    assert_fails(rp_operator_register(&custom), RP_ERROR_ARGUMENT, "a function or a kernel");
    custom.compute = compute_axpy;
    assert_fails(rp_operator_register(&custom), RP_ERROR_ARGUMENT,
                 "already an operator named 'Relu'");
    custom.domain = "tests";
    assert_ok(rp_operator_register(&custom));
    assert_fails(rp_operator_register(&custom), RP_ERROR_ARGUMENT, "'tests.Relu'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_device_runs_the_form_that_it_can),
        cmocka_unit_test(test_outputs_have_their_own_types_and_shapes),
        cmocka_unit_test(test_a_bad_registration_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
