// Fails each allocation and each new thread in turn: the result is right or the error is clean, and
// nothing leaks.
//
// With arguments, DEVICE MODEL..., it does so through the loading and running of those files.
// With "extract" for the device, it does so through rp_model_extract().
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/error.h"
#include "redpoll/doctor.h"
#include "rigging/rigging.h"
#include "support/models.h"

enum {
    MOST_PORTS = 32,
    OPEN_DIMENSION = 5,
    MOST_IN_TURN = 2000, // Beyond that a loop repeats itself, and the time grows with the square.
};

// Some use of the library. It leaves its results in `outputs`, which end with NULL.
typedef struct scenario scenario;
struct scenario {
    rp_status (*play)(const scenario *, rp_tensor **outputs);
    const char *device;
    const char *path;
    rp_model *model;
};

static void release_all(rp_tensor **tensors)
{
    for (; *tensors; tensors++) {
        rp_tensor_release(*tensors);
        *tensors = NULL;
    }
}

static void fail_each_allocation(const scenario *s)
{
    rp_tensor *expected[MOST_PORTS + 1] = {0}, *outputs[MOST_PORTS + 1] = {0};
    // A file may be refused, or not like our inputs. That way out must be as clean as any other.
    rp_status usual = s->play(s, expected);
    assert_ok(s->path ? RP_OK : usual);
    long blocks = rigged_host.live_blocks, handles = rigged_drivers.live_handles;
    bool is_slow = strncmp(s->device, "cpu", 3) != 0 && strcmp(s->device, "reference") != 0;
    long step = is_slow && !getenv("REDPOLL_EXHAUSTIVE") ? 5 : 1, request = 0, refusals = 0;
    for (bool has_failed = true; has_failed;) {
        request += request < MOST_IN_TURN ? step : request / 8;
        rigged_host.requests_left = request;
        rp_status status = s->play(s, outputs);
        has_failed = atomic_exchange(&rigged_host.requests_left, 0) <= 0;
        refusals += has_failed;

        bool is_clean = status == usual || (status == RP_ERROR_MEMORY && has_failed &&
                                            (strstr(rp_last_error(), "out of host memory") ||
                                             strstr(rp_last_error(), "cannot start a thread")));
        for (size_t i = 0; status == RP_OK && expected[i]; i++)
            is_clean = is_clean && is_close(outputs[i], expected[i]);
        release_all(outputs);
        if (!is_clean || rigged_host.live_blocks != blocks ||
            rigged_drivers.live_handles != handles)
            fail_msg("%s, allocation %ld: %s (%s); %ld blocks and %ld handles leaked",
                     s->path ? s->path : s->device, request, rp_status_name(status),
                     rp_last_error(), rigged_host.live_blocks - blocks,
                     rigged_drivers.live_handles - handles);
    }
    print_message("%s: failed %ld allocations\n", s->path ? s->path : s->device, refusals);
    assert_true(refusals > 0);
    release_all(expected);
}

static rp_status make_input(const rp_port *port, rp_tensor **out_tensor)
{
    int64_t shape[RP_MAX_RANK];
    for (size_t axis = 0; axis < port->rank; axis++)
        shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : axis == 3 ? 3 : OPEN_DIMENSION;
    RP_TRY(rp_tensor_create(port->dtype, port->rank, shape, out_tensor));
    random_source source = {port->rank};
    for (int64_t i = 0; i < (int64_t)rp_tensor_element_count(*out_tensor); i++)
        rp_store_real(port->dtype, rp_tensor_data(*out_tensor), i, 1 + random_float(&source));
    return RP_OK;
}

static rp_status run_session(const rp_model *model, rp_session *session, rp_tensor **outputs)
{
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(model, i)); i++) {
        rp_tensor *input;
        RP_TRY(make_input(port, &input));
        rp_status status = rp_session_set_input(session, port->name, input);
        rp_tensor_release(input);
        RP_TRY(status);
    }
    // A session must be as good as new after a run that failed.
    rp_status first = rp_session_run(session);
    if (first != RP_ERROR_MEMORY)
        RP_TRY(first);
    RP_TRY(rp_session_profile(session));
    for (size_t i = 0; i < MOST_PORTS; i++)
        outputs[i] = rp_tensor_retain(rp_session_get_output(session, i));
    return RP_OK;
}

// The second run waits for the first one's event.
static rp_status submit_twice(const scenario *s, rp_tensor **outputs)
{
    rp_session_options options = {sizeof options, s->device, .threads = 2, .share_threads = true};
    rp_session *session;
    rp_tensor *input = NULL;
    rp_event *events[2] = {0};
    RP_TRY(rp_session_create(s->model, &options, &session));
    rp_status status = rp_tensor_create(RP_FLOAT32, 1, (int64_t[]){OPEN_DIMENSION}, &input);
    if (status == RP_OK)
        status = rp_session_set_input(session, NULL, input);
    for (size_t i = 0; i < 2 && status == RP_OK; i++) {
        status = rp_session_submit(session, events, i, &events[i]);
        status = status == RP_OK ? rp_event_wait(events[i], RP_FOREVER) : status;
    }
    if (status == RP_OK && (status = rp_event_get_output(events[1], 0, outputs)) == RP_OK)
        rp_tensor_retain(outputs[0]);
    rp_event_release(events[0]);
    rp_event_release(events[1]);
    rp_tensor_release(input);
    rp_session_release(session);
    return status;
}

static void through_submitted_runs(void **state)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    rp_model *model = finish_network(network, rp_network_apply(network, "Exp", x, 0));
    fail_each_allocation(&(scenario){submit_twice, *state, .model = model});
    rp_model_release(model);
}

static rp_status run_model(rp_model *model, const char *device, rp_tensor **outputs)
{
    rp_session_options options = {sizeof options, device, .threads = 2};
    rp_session *session;
    RP_TRY(rp_session_create(model, &options, &session));
    rp_status status = rp_session_set_timeout(session, 600);
    if (status == RP_OK)
        status = run_session(model, session, outputs);
    rp_session_release(session);
    return status;
}

static rp_status infer(const scenario *s, rp_tensor **outputs)
{
    return run_model(s->model, s->device, outputs);
}

static rp_status load_and_infer(const scenario *s, rp_tensor **outputs)
{
    rp_model *model;
    RP_TRY(rp_model_load(s->path, NULL, &model));
    rp_status status = run_model(model, s->device, outputs);
    rp_model_release(model);
    return status;
}

static rp_status differentiate(const scenario *s, rp_tensor **outputs)
{
    rp_model *model;
    RP_TRY(rp_model_differentiate(s->model, (const char *[]){"y"}, 1, (const char *[]){"x", "w"}, 2,
                                  &model));
    rp_status status = run_model(model, s->device, outputs);
    rp_model_release(model);
    return status;
}

static rp_status take_a_frame(const scenario *s, rp_tensor **outputs)
{
    rp_frame_options options = {sizeof options,
                                RP_FRAME_NV12,
                                9,
                                7,
                                .moving_crop = true,
                                .turn = 90,
                                .channel_axis = RP_CHANNEL_AXIS_LAST};
    rp_model *model;
    RP_TRY(rp_model_with_frame(s->model, &options, &model));
    rp_status status = run_model(model, s->device, outputs);
    rp_model_release(model);
    return status;
}

static rp_status build_and_infer(const scenario *s, rp_tensor **outputs)
{
    rp_network *n;
    RP_TRY(rp_network_create(RP_LAYOUT_NCHW, &n));
    rp_term x = rp_network_input(n, "x", RP_FLOAT32, 2, (int64_t[]){-1, -1});
    rp_network_output(n, "y", rp_network_softmax(n, rp_network_matmul(n, x, x), -1));
    rp_model *model;
    rp_status status = rp_network_build(n, &model);
    rp_network_release(n);
    if (status == RP_OK)
        status = run_model(model, s->device, outputs);
    rp_model_release(model);
    return status;
}

// Takes two steps from `picture`. A step that fails for want of memory is taken again, and must not
// count twice.
static rp_status stream_from(rp_session *session, rp_tensor *picture, rp_tensor **outputs)
{
    RP_TRY(rp_session_write_state(session, "x", picture));
    RP_TRY(rp_session_prepare(session, NULL, 0));
    for (int step = 0; step < 2; step++) {
        if (rp_session_run(session) != RP_OK)
            RP_TRY(rp_session_run(session));
    }
    return rp_session_read_state(session, "x", outputs);
}

// The model must keep the shape of its input.
static rp_status stream(const scenario *s, rp_tensor **outputs)
{
    rp_session_options options = {sizeof options, s->device, .threads = 1,
                                  .states = &(rp_state_pair){"x", "y"}, 1};
    rp_session *session = NULL;
    rp_tensor *picture;
    RP_TRY(make_input(rp_model_get_input(s->model, 0), &picture));
    rp_status status = rp_session_create(s->model, &options, &session);
    if (status == RP_OK)
        status = stream_from(session, picture, outputs);
    rp_session_release(session);
    rp_tensor_release(picture);
    return status;
}

static char checkpoint[] = "/tmp/redpoll-checkpoint-XXXXXX";

// The picture is its own target, so the model must keep its shape.
static rp_status step_and_resume(const scenario *s, rp_trainer *trainer, rp_tensor *picture,
                                 rp_tensor **outputs)
{
    RP_TRY(rp_trainer_set_input(trainer, NULL, picture));
    RP_TRY(rp_trainer_step(trainer, picture, NULL));
    RP_TRY(rp_trainer_save_checkpoint(trainer, checkpoint));
    RP_TRY(rp_trainer_load_checkpoint(trainer, checkpoint));
    rp_model *trained;
    RP_TRY(rp_trainer_build_model(trainer, &trained));
    rp_status status = run_model(trained, s->device, outputs);
    rp_model_release(trained);
    return status;
}

static rp_status train(const scenario *s, rp_tensor **outputs)
{
    rp_trainer_options options = {sizeof options, s->device, 1, RP_LOSS_MEAN_SQUARED_ERROR};
    rp_trainer *trainer = NULL;
    rp_tensor *picture;
    RP_TRY(make_input(rp_model_get_input(s->model, 0), &picture));
    rp_status status = rp_trainer_create(s->model, &options, &trainer);
    if (status == RP_OK)
        status = step_and_resume(s, trainer, picture, outputs);
    rp_trainer_release(trainer);
    rp_tensor_release(picture);
    return status;
}

// From the first input to the first output.
static rp_status extract(const scenario *s, rp_tensor **outputs)
{
    (void)outputs;
    const rp_port *input = rp_model_get_input(s->model, 0);
    const rp_port *output = rp_model_get_output(s->model, 0);
    rp_tensor *values[3] = {0};
    rp_model_part wanted = {sizeof wanted, &input->name, values, 1, &output->name, values + 1, 1};
    rp_model *part = NULL;
    rp_status status = make_input(input, &values[0]);
    if (status == RP_OK)
        status = make_input(output->dtype ? output : input, &values[1]);
    if (status == RP_OK)
        status = rp_model_extract(s->model, &wanted, &part);
    rp_model_release(part);
    release_all(values);
    return status;
}

static void through_extracting(void **state)
{
    (void)state;
    rp_model *model = small_cnn(24);
    fail_each_allocation(&(scenario){extract, "cpu", .model = model});
    rp_model_release(model);
}

static void through_building(void **state)
{
    (void)state;
    fail_each_allocation(&(scenario){build_and_infer, "cpu"});
}

static void through_gradients(void **state)
{
    (void)state;
    rp_network *n;
    assert_ok(rp_network_create(RP_LAYOUT_NCHW, &n));
    const int64_t shape[] = {OPEN_DIMENSION, OPEN_DIMENSION};
    rp_term x = rp_network_input(n, "x", RP_FLOAT32, 2, shape);
    x = rp_network_matmul(n, x, random_weight(n, "w", 2, shape));
    x = rp_network_reduce(n, "Sum", rp_network_apply(n, "Tanh", x, 0), (int64_t[]){0, 1}, 2);
    rp_model *model = finish_network(n, x);
    fail_each_allocation(&(scenario){differentiate, "cpu", .model = model});
    rp_model_release(model);
}

static void through_a_frame(void **state)
{
    (void)state;
    rp_model *model = small_cnn(4);
    fail_each_allocation(&(scenario){take_a_frame, "cpu", .model = model});
    rp_model_release(model);
}

static void through_training(void **state)
{
    (void)state;
    rp_term x;
    rp_network *n = begin_network(RP_LAYOUT_NHWC, 4, &x);
    rp_term filters = random_weight(n, "w", 4, (int64_t[]){3, 1, 1, 3});
    rp_model *model = finish_network(n, rp_network_conv(n, x, filters, 0, NULL));
    assert_int_equal(close(mkstemp(checkpoint)), 0);
    fail_each_allocation(&(scenario){train, "cpu", .model = model});
    unlink(checkpoint);
    rp_model_release(model);
}

static void through_a_stream(void **state)
{
    rp_term x;
    rp_network *n = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_model *model = finish_network(n, rp_network_apply(n, "Add", x, x));
    fail_each_allocation(&(scenario){stream, *state, .model = model});
    rp_model_release(model);
}

// Each run has one more element that is not zero. The second leaves a bookmark for the later ones.
static rp_status meet_new_answers(const scenario *s, rp_tensor **outputs)
{
    rp_session_options options = {sizeof options, s->device, .threads = 1};
    rp_session *session = NULL;
    rp_tensor *input;
    RP_TRY(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){1, OPEN_DIMENSION}, &input));
    rp_status status = rp_session_create(s->model, &options, &session);
    if (status == RP_OK)
        status = rp_session_set_input(session, "x", input);
    for (int i = 0; i < 4 && status == RP_OK; i++) {
        ((float *)rp_tensor_data(input))[i] = 1;
        if (rp_session_run(session) != RP_OK)
            status = rp_session_run(session);
    }
    if (status == RP_OK)
        outputs[0] = rp_tensor_retain(rp_session_get_output(session, 0));
    rp_session_release(session);
    rp_tensor_release(input);
    return status;
}

static void through_new_answers(void **state)
{
    (void)state;
    rp_term x;
    rp_network *n = begin_network(RP_LAYOUT_NCHW, 2, &x);
    rp_term places = rp_network_apply(n, "NonZero", rp_network_apply(n, "Neg", x, 0), 0);
    rp_model *model = finish_network(
        n, rp_network_apply(n, "Pow", rp_network_reduce(n, "Sum", x, (int64_t[]){1}, 1), places));
    fail_each_allocation(&(scenario){meet_new_answers, "cpu", .model = model});
    rp_model_release(model);
}

static void through_a_run(void **state)
{
    rp_model *model = small_cnn(24);
    fail_each_allocation(&(scenario){infer, *state, .model = model});
    rp_model_release(model);
}

static void through_files(void **state)
{
    char **arguments = *state;
    for (char **path = arguments + 1; *path; path++) {
        scenario s = {load_and_infer, arguments[0], *path};
        if (strcmp(s.device, "extract") == 0) {
            s = (scenario){extract, "cpu"};
            assert_ok(rp_model_load(*path, NULL, &s.model));
        }
        fail_each_allocation(&s);
        rp_model_release(s.model);
    }
}

static rp_status diagnose(const scenario *s, rp_tensor **outputs)
{
    (void)s, (void)outputs;
    rp_diagnosis *diagnosis;
    rp_status status = rp_diagnosis_create(NULL, &diagnosis);
    rp_diagnosis_release(diagnosis);
    return status;
}

// It hides the drivers, which are slow to test, so must come last.
static void through_the_doctor(void **state)
{
    (void)state;
    setenv("VK_DRIVER_FILES", "/nowhere", true);
    setenv("OCL_ICD_VENDORS", "/nowhere", true);
    fail_each_allocation(&(scenario){diagnose, "cpu"});
}

int main(int count, char **arguments)
{
    setenv("REDPOLL_CACHE_DIR", "", true);
    const struct CMUnitTest files[] = {cmocka_unit_test_prestate(through_files, arguments + 1)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(through_building),
        cmocka_unit_test(through_gradients),
        cmocka_unit_test(through_a_frame),
        cmocka_unit_test(through_training),
        cmocka_unit_test(through_extracting),
        cmocka_unit_test(through_new_answers),
        cmocka_unit_test_prestate(through_a_run, "reference"),
        cmocka_unit_test_prestate(through_a_run, "cpu"),
        cmocka_unit_test_prestate(through_a_run, "vulkan"),
        cmocka_unit_test_prestate(through_a_run, "opencl"),
        cmocka_unit_test_prestate(through_a_run, "vulkan,cpu"),
        cmocka_unit_test_prestate(through_a_stream, "cpu"),
        cmocka_unit_test_prestate(through_a_stream, "vulkan,cpu"),
        cmocka_unit_test_prestate(through_submitted_runs, "cpu"),
        cmocka_unit_test(through_the_doctor),
    };
    return count > 1 ? cmocka_run_group_tests(files, NULL, NULL)
                     : cmocka_run_group_tests(tests, NULL, NULL);
}
