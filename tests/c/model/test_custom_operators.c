// Operators that a user registers, as a CPU function or as a kernel.
#include <string.h>

#include "model/onnx/write/writer.h"
#include "redpoll/redpoll.h"
#include "support/testing.h"

extern const rp_kernel_code axpy_kernel;

enum {
    COUNT = 301
};

static const float factor = 2.5F;

// Each letter of `inputs` and `outputs` names a tensor. Nodes of our domain get the attribute
// "factor", and a Concat gets "axis".
static void write_node(rp_proto_writer *graph, const char *domain, const char *op,
                       const char *inputs, const char *outputs)
{
    size_t node = rp_proto_open(graph, GRAPH_NODE);
    for (; *inputs; inputs++)
        rp_proto_write_bytes(graph, NODE_INPUT, inputs, 1);
    for (; *outputs; outputs++)
        rp_proto_write_bytes(graph, NODE_OUTPUT, outputs, 1);
    rp_proto_write_text(graph, NODE_OP, op);
    rp_proto_write_text(graph, NODE_DOMAIN, domain);
    if (*domain || strcmp(op, "Concat") == 0) {
        size_t attribute = rp_proto_open(graph, NODE_ATTRIBUTE);
        rp_proto_write_text(graph, ATTRIBUTE_NAME, *domain ? "factor" : "axis");
        if (*domain)
            rp_proto_write_float(graph, ATTRIBUTE_FLOAT, factor);
        else
            rp_proto_write_integer(graph, ATTRIBUTE_INT, 0);
        rp_proto_close(graph, attribute);
    }
    rp_proto_close(graph, node);
}

// With the float32 input "x". Each letter of `outputs` names one. Frees the graph.
static rp_model *load(rp_proto_writer *graph, const char *outputs)
{
    rp_onnx_write_port(graph, GRAPH_INPUT, "x", RP_FLOAT32, 1, (int64_t[]){COUNT});
    for (; *outputs; outputs++) {
        size_t output = rp_proto_open(graph, GRAPH_OUTPUT);
        rp_proto_write_bytes(graph, VALUE_NAME, outputs, 1);
        rp_proto_close(graph, output);
    }
    rp_proto_writer file = {0};
    rp_proto_write_bytes(&file, MODEL_GRAPH, graph->bytes, graph->size);
    size_t opset = rp_proto_open(&file, MODEL_OPSET);
    rp_proto_write_integer(&file, OPSET_VERSION, 17);
    rp_proto_close(&file, opset);

    rp_model *model;
    assert_ok(rp_model_load_memory(file.bytes, file.size, NULL, &model));
    rp_free(file.bytes);
    rp_free(graph->bytes);
    return model;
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
    rp_proto_writer graph = {0};
    write_node(&graph, "", "Abs", "x", "a");
    write_node(&graph, "tests", op, "xa", "b");
    write_node(&graph, "", "Concat", "xb", "y");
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
    skip_unless_built_for("vulkan");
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

static rp_session *bystander;

static rp_status release_and_launch(const rp_operator_call *call, const rp_operator_tensor *output,
                                    rp_operator_launch *launch)
{
    rp_session_release(bystander);
    bystander = NULL;
    return launch_axpy(call, output, launch);
}

static void test_a_callback_may_release_another_session_of_its_model(void **state)
{
    (void)state;
    skip_unless_built_for("vulkan");
    rp_operator op = {sizeof op, "tests", "Releases", .kernel = &axpy_kernel, release_and_launch};
    assert_ok(rp_operator_register(&op));
    rp_model *model = axpy_model("Releases");
    rp_session *first, *second;
    assert_ok(run(rp_model_retain(model), "vulkan", &first));
    bystander = first;
    assert_ok(run(model, "vulkan", &second));
    assert_null(bystander);
    rp_session_release(second);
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
    rp_proto_writer graph = {0};
    write_node(&graph, "tests", "Summary", "x", outputs);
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
        cmocka_unit_test(test_a_callback_may_release_another_session_of_its_model),
        cmocka_unit_test(test_outputs_have_their_own_types_and_shapes),
        cmocka_unit_test(test_a_bad_registration_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
