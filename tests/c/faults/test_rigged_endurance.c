// Long use: memory and driver handles level off, and sessions share what they can.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rigging/rigging.h"
#include "support/models.h"

enum {
    PLAN_LIMIT = 8,
    SHAPES = 12,
    SLACK_BYTES = 64 << 10,
    SLACK_RESIDENT_BYTES = 12 << 20,
};

typedef struct footprint {
    long blocks, bytes, handles, resident_bytes;
} footprint;

static footprint measure(void)
{
    // The allocator keeps 20 to 30 MB that a driver's threads have freed, which would hide a leak
    // or pass for one.
    malloc_trim(0);
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    const long page_bytes = 4096;
    return (footprint){rigged_host.live_blocks, rigged_host.live_bytes, rigged_drivers.live_handles,
                       strtol(strchr(line, ' '), NULL, 10) * page_bytes};
}

static void assert_flat(const char *what, footprint early, footprint late)
{
    print_message("%s: blocks %ld to %ld, handles %ld to %ld, resident MB %.1f to %.1f\n", what,
                  early.blocks, late.blocks, early.handles, late.handles,
                  (double)early.resident_bytes / 1e6, (double)late.resident_bytes / 1e6);
    assert_true(late.blocks <= early.blocks && late.handles <= early.handles);
    assert_true(late.bytes <= early.bytes + SLACK_BYTES);
#ifndef RP_SANITIZED // It holds freed memory back.
    assert_true(late.resident_bytes <= early.resident_bytes + SLACK_RESIDENT_BYTES);
#endif
}

static int repeats(int exhaustive, int usual)
{
    return getenv("REDPOLL_EXHAUSTIVE") ? exhaustive : usual;
}

static void runs_with_changing_shapes(void **state)
{
    rp_model *model = small_cnn(8);
    rp_session_options options = {sizeof options, *state, .plan_limit = PLAN_LIMIT};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_tensor *pictures[SHAPES], *expected[SHAPES];
    for (int i = 0; i < SHAPES; i++) {
        pictures[i] = random_picture(4 + i, 17 - i);
        expected[i] = reference_result(model, pictures[i]);
    }

    const int runs = repeats(100000, 600);
    random_source source = {1};
    footprint footprints[2];
    for (int part = 0; part < 2; part++) {
        // Each part ends with the same plans in the cache.
        for (int left = (part ? runs - runs / 10 : runs / 10) + SHAPES; left-- > 0;) {
            int64_t i = left < SHAPES ? left : random_integer(&source, 0, SHAPES - 1);
            assert_ok(run_with(session, pictures[i]));
            assert_true(is_close(rp_session_get_output(session, 0), expected[i]));
        }
        footprints[part] = measure();
    }
    assert_flat(*state, footprints[0], footprints[1]);

    for (int i = 0; i < SHAPES; i++) {
        rp_tensor_release(pictures[i]);
        rp_tensor_release(expected[i]);
    }
    rp_session_release(session);
    rp_model_release(model);
}

static void load_run_and_release(const char *device, int count)
{
    rp_tensor *picture = random_picture(9, 7);
    for (int i = 0; i < count; i++) {
        rp_model *model = small_cnn(8);
        rp_session *session = session_on(model, device);
        rp_model_release(model);
        assert_ok(run_with(session, picture));
        rp_session_release(session);
    }
    rp_tensor_release(picture);
}

// Each opens and closes the device too.
static void loads_and_releases(void **state)
{
    const int loads = repeats(1000, 10);
    load_run_and_release(*state, loads / 5);
    footprint early = measure();
    load_run_and_release(*state, loads - loads / 5);
    assert_flat(*state, early, measure());
}

static void open_models_share_the_device(void **state)
{
    enum {
        MODELS = 64,
        MOST_HANDLES_EACH = 12,
        MOST_BYTES_EACH = 256 << 10,
    };
    rp_tensor *picture = random_picture(9, 7);
    rp_session *sessions[MODELS];
    footprint first = {0};
    for (int i = 0; i < MODELS; i++) {
        rp_model *model = small_cnn(8);
        sessions[i] = session_on(model, *state);
        rp_model_release(model);
        assert_ok(run_with(sessions[i], picture));
        first = i ? first : measure();
    }
    footprint all = measure();
    print_message("%s: each further model takes %ld handles and %ld KB\n", (char *)*state,
                  (all.handles - first.handles) / (MODELS - 1),
                  (all.resident_bytes - first.resident_bytes) / (MODELS - 1) / 1000);
    assert_true(all.handles - first.handles <= (long)MODELS * MOST_HANDLES_EACH);
    assert_true(all.bytes - first.bytes <= (long)MODELS * MOST_BYTES_EACH);
    for (int i = 0; i < MODELS; i++)
        rp_session_release(sessions[i]);
    rp_tensor_release(picture);
}

static long bytes_in_use(const rp_device *device)
{
    return device ? (long)rp_device_get_counter(device, RP_COUNTER_TENSOR_BYTES)
                  : rigged_host.live_bytes;
}

static void sessions_of_one_model_share_its_weights(void **state)
{
    rp_device *device = NULL;
    if (strcmp(*state, "cpu") != 0)
        assert_ok(rp_device_open(*state, NULL, &device));
    rp_model *model = small_cnn(700);
    rp_tensor *picture = random_picture(4, 4), *expected = reference_result(model, picture);
    rp_session *first = session_on(model, *state), *second = session_on(model, *state);
    assert_ok(run_with(first, picture));
    long weights = (long)rp_session_get_info(first)->packed_weight_bytes,
         before = bytes_in_use(device);
    assert_ok(run_with(second, picture));
    assert_true(weights > 700L * 700 * 4 && bytes_in_use(device) - before < weights / 4);

    rp_session_release(first);
    assert_ok(rp_session_run(second));
    assert_true(is_close(rp_session_get_output(second, 0), expected));
    rp_session_release(second);
    rp_tensor_release(picture);
    rp_tensor_release(expected);
    rp_model_release(model);
    rp_device_release(device);
}

int main(void)
{
    setenv("REDPOLL_VALIDATE", "0", true); // The layer's own memory grows.
    setenv("REDPOLL_CACHE_DIR", "", true);
    const char *only = getenv("REDPOLL_TEST_DEVICE");
    int failures = 0;
    for (char **device = (char *[]){"cpu", "vulkan", "opencl", NULL}; *device; device++) {
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(runs_with_changing_shapes, *device),
            cmocka_unit_test_prestate(loads_and_releases, *device),
            cmocka_unit_test_prestate(open_models_share_the_device, *device),
            cmocka_unit_test_prestate(sessions_of_one_model_share_its_weights, *device),
        };
        if (!only || strcmp(only, *device) == 0)
            failures += cmocka_run_group_tests_name(*device, tests, NULL, NULL);
    }
    return failures;
}
