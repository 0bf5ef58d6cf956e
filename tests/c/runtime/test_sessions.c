// Networks and sessions, through the public API.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "support/models.h"

enum {
    CHANNELS = 3,
    FILTERS = 5
};

// Opens a session on the CPU, and releases the caller's reference to the model.
static rp_session *open_session(rp_model *model, uint32_t plan_limit)
{
    rp_session_options options = {sizeof options, "cpu", .threads = 2, .plan_limit = plan_limit};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_model_release(model);
    return session;
}

static const float *run(rp_session *session, rp_tensor *input)
{
    assert_ok(rp_session_set_input(session, "x", input));
    assert_ok(rp_session_run(session));
    return rp_tensor_data(rp_session_get_output(session, 0));
}

// A 1x1 conv of stride 2, and a ReLU.
static rp_model *conv_model(rp_layout layout)
{
    rp_term x;
    rp_network *network = begin_network(layout, 4, &x);
    const int64_t shapes[][4] = {{FILTERS, CHANNELS, 1, 1}, {FILTERS, 1, 1, CHANNELS}};
    rp_window_options options = {sizeof options, .stride = {2, 2}};
    x = rp_network_conv(network, x, random_weight(network, "w", 4, shapes[layout]), 0, &options);
    return finish_network(network, rp_network_apply(network, "Relu", x, 0));
}

static rp_tensor *image_of(rp_layout layout, int64_t side)
{
    const int64_t shapes[][4] = {{1, CHANNELS, side, side}, {1, side, side, CHANNELS}};
    return random_tensor((uint64_t)side, 4, shapes[layout]);
}

static void a_conv_follows_the_layout(void **state)
{
    (void)state;
    rp_tensor *weights = random_tensor(1, 2, (int64_t[]){FILTERS, CHANNELS});
    const float *w = rp_tensor_data(weights);
    for (int is_last = 0; is_last < 2; is_last++) {
        rp_session *session = open_session(conv_model(is_last), 0);
        rp_tensor *image = image_of(is_last, 3);
        const float *x = rp_tensor_data(image);
        const float *y = run(session, image);
        for (int i = 0; i < 4 * FILTERS; i++) {
            int filter = is_last ? i % FILTERS : i / 4;
            int corner = (int[]){0, 2, 6, 8}[is_last ? i / FILTERS : i % 4];
            float sum = 0;
            for (int c = 0; c < CHANNELS; c++)
                sum +=
                    w[filter * CHANNELS + c] * x[is_last ? corner * CHANNELS + c : c * 9 + corner];
            assert_true(fabsf(y[i] - fmaxf(sum, 0)) < 1e-5F);
        }
        rp_tensor_release(image);
        rp_session_release(session);
    }
    rp_tensor_release(weights);
}

static void an_fft_matches_the_definition(void **state)
{
    (void)state;
    enum {
        LENGTH = 12
    };
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 3, &x);
    rp_session *session =
        open_session(finish_network(network, rp_network_fft(network, x, 1, false)), 0);
    rp_tensor *signal = random_tensor(2, 3, (int64_t[]){1, LENGTH, 1});
    const float *spectrum = run(session, signal);
    for (int i = 0; i < 2 * LENGTH; i++) {
        int frequency = i / 2;
        double sum = 0;
        for (int t = 0; t < LENGTH; t++)
            sum += ((float *)rp_tensor_data(signal))[t] *
                   (i % 2 ? sin : cos)(-2 * M_PI * frequency * t / LENGTH);
        assert_true(fabs(spectrum[i] - sum) < 1e-5);
    }
    rp_tensor_release(signal);
    rp_session_release(session);
}

// A row of [a, b] goes through each of the other calls to 2 * (softmax(normalised) . [1, 0]).
static void the_other_operations_compose(void **state)
{
    (void)state;
    rp_term x;
    rp_network *n = begin_network(RP_LAYOUT_NHWC, 4, &x);
    rp_tensor *values;
    assert_ok(
        rp_tensor_wrap(RP_FLOAT32, 1, (int64_t[]){2}, (float[]){1, 0}, 2 * sizeof(float), &values));
    rp_term first = rp_network_weight(n, "first", values);
    rp_tensor_release(values);

    // Two copies of the pixel side by side, averaged.
    rp_term identity = rp_network_apply(
        n, "EyeLike",
        rp_network_reshape(n, rp_network_concat(n, (rp_term[]){first, first}, 2, 0), 2,
                           (int64_t[]){2, 2}),
        0);
    identity = rp_network_reshape(n, identity, 4, (int64_t[]){2, 1, 1, 2});
    x = rp_network_conv_transposed(
        n, x, rp_network_concat(n, (rp_term[]){identity, identity}, 2, 2), 0, NULL);
    x = rp_network_average_pool(n, x, 1, 2, NULL);
    x = rp_network_layer_norm(
        n, x, rp_network_apply(n, "Cos", rp_network_apply(n, "Sub", first, first), 0), 0, -1, 0);
    x = rp_network_matmul(n, rp_network_softmax(n, x, -1), first);
    x = rp_network_reduce(n, "Sum", rp_network_concat(n, (rp_term[]){x, x}, 2, 1),
                          (int64_t[]){1, 2}, 2);
    rp_session *session = open_session(finish_network(n, x), 0);

    assert_ok(rp_tensor_wrap(RP_FLOAT32, 4, (int64_t[]){1, 1, 1, 2}, (float[]){7, 3},
                             2 * sizeof(float), &values));
    assert_true(fabs(*run(session, values) - 2 / (1 + exp(-2))) < 1e-6);
    rp_tensor_release(values);
    rp_session_release(session);
}

static void a_network_keeps_its_first_error(void **state)
{
    (void)state;
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    assert_int_equal(rp_network_apply(network, "Add", x, x + 9), 0);
    assert_int_equal(rp_network_input(network, NULL, RP_FLOAT32, 0, NULL), 0);
    rp_model *model;
    assert_fails(rp_network_build(network, &model), RP_ERROR_ARGUMENT, "not a term");
    assert_null(model);
    rp_network_release(network);
}

static void known_shapes_allocate_nothing_and_share_weights(void **state)
{
    (void)state;
    rp_session *session = open_session(conv_model(RP_LAYOUT_NHWC), 2);
    rp_tensor *images[] = {image_of(RP_LAYOUT_NHWC, 20), image_of(RP_LAYOUT_NHWC, 21),
                           image_of(RP_LAYOUT_NHWC, 22)};
    run(session, images[0]);
    uint64_t weight_bytes = rp_session_get_info(session)->packed_weight_bytes;
    run(session, images[1]);
    assert_true(weight_bytes > 0 &&
                rp_session_get_info(session)->packed_weight_bytes == weight_bytes);

    size_t allocations = rp_allocation_count();
    for (int i = 1; i < 7; i++)
        run(session, images[i % 2]);
    assert_int_equal(rp_allocation_count(), allocations);

    // The third shape takes the place of the least recently used one.
    run(session, images[2]);
    allocations = rp_allocation_count();
    run(session, images[0]);
    assert_int_equal(rp_allocation_count(), allocations);
    run(session, images[1]);
    assert_true(rp_allocation_count() > allocations);

    for (int i = 0; i < 3; i++)
        rp_tensor_release(images[i]);
    rp_session_release(session);
}

static rp_session *open_transposer(void)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 2, &x);
    return open_session(
        finish_network(network, rp_network_transpose(network, x, 2, (int64_t[]){1, 0})), 0);
}

static void an_output_can_be_kept_or_fed_back(void **state)
{
    (void)state;
    rp_session *session = open_transposer();
    rp_tensor *start = random_tensor(3, 2, (int64_t[]){9, 9});
    const float *x = rp_tensor_data(start);
    run(session, start);
    rp_tensor *kept = rp_tensor_retain(rp_session_get_output(session, 0));
    for (int i = 0; i < 4; i++)
        assert_true(run(session, rp_session_get_output(session, 0))[1] == x[i % 2 ? 9 : 1]);
    assert_true(((float *)rp_tensor_data(kept))[1] == x[9]);

    assert_ok(rp_session_set_output(session, 0, kept));
    assert_memory_equal(run(session, kept), x, rp_tensor_byte_size(start));
    assert_ptr_equal(rp_session_get_output(session, 0), kept);

    rp_tensor *other = random_tensor(3, 2, (int64_t[]){9, 8});
    assert_ok(rp_session_set_input(session, NULL, other));
    assert_fails(rp_session_run(session), RP_ERROR_ARGUMENT, "float32 8x9, got float32 9x9");
    assert_null(rp_session_get_output(session, 0));
    rp_tensor_release(other);
    rp_tensor_release(kept);
    rp_tensor_release(start);
    rp_session_release(session);
}

static void saving_keeps_permissions_and_replaces_only_a_file(void **state)
{
    (void)state;
    const char *path = "test_sessions.onnx";
    rp_model *model = conv_model(RP_LAYOUT_NCHW);
    remove(path);
    assert_int_equal(mkfifo(path, S_IRUSR | S_IWUSR), 0);
    assert_fails(rp_model_save(model, path), RP_ERROR_IO, "is a pipe");
    remove(path);

    assert_ok(rp_model_save(model, path));
    assert_int_equal(chmod(path, S_IRWXU), 0);
    assert_ok(rp_model_save(model, path));
    struct stat saved;
    assert_int_equal(stat(path, &saved), 0);
    assert_int_equal(saved.st_mode, S_IFREG | S_IRWXU);
    remove(path);
    rp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_conv_follows_the_layout),
        cmocka_unit_test(an_fft_matches_the_definition),
        cmocka_unit_test(the_other_operations_compose),
        cmocka_unit_test(a_network_keeps_its_first_error),
        cmocka_unit_test(known_shapes_allocate_nothing_and_share_weights),
        cmocka_unit_test(an_output_can_be_kept_or_fed_back),
        cmocka_unit_test(saving_keeps_permissions_and_replaces_only_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
