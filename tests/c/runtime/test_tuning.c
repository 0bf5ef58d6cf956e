// The GPU tuner's benchmark, with candidates that misbehave, and the file of tuning results.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/slice.h"
#include "backend/gpu/compile/storage.h"
#include "backend/gpu/compile/tuned.h"
#include "backend/gpu/tune/benchmark.h"
#include "backend/reference/reference.h"
#include "base/file.h"
#include "base/numbers.h"
#include "graph/build/builder.h"
#include "graph/passes/passes.h"
#include "support/gpu_backend.h"
#include "support/random_graph.h"

enum {
    ROWS = 1200,
    WRITERS = 4,
    WRITES = 12,
};

typedef struct fixture {
    rp_gpu_backend *gpu;
    rp_graph graph;
    rp_dtype storage[16];
    char folder[16], path[32];
} fixture;

static char warnings[4096];

static void keep_warning(void *user_data, rp_log_level level, const char *message)
{
    (void)user_data, (void)level;
    size_t used = strlen(warnings);
    snprintf(warnings + used, sizeof warnings - used, "%s\n", message);
}

static void assert_warned(const char *text)
{
    if (!strstr(warnings, text))
        fail_msg("expected a warning with '%s', got '%s'", text, warnings);
}

static rp_view add_weights(rp_builder *b, rp_shape shape)
{
    void *data;
    rp_view weights = rp_build_table(b, RP_FLOAT32, shape, &data);
    assert_ok(b->status);
    random_fill(&(random_source){1}, RP_FLOAT32, data, rp_shape_count(&shape), 0);
    return weights;
}

// A matmul, a conv and a pool, each on its own input.
static int set_up(void **state)
{
    static fixture f;
    f = (fixture){open_gpu_backend("vulkan", RP_PRECISION_FP32), .folder = "tuning-XXXXXX"};
    assert_non_null(mkdtemp(f.folder));
    snprintf(f.path, sizeof f.path, "%s/tuning.txt", f.folder);
    rp_builder b = {&f.graph, rp_reference_fold};
    rp_view x = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(ROWS, 32));
    rp_build_output(&b, rp_build_matmul(&b, x, add_weights(&b, RP_SHAPE(32, 32))));
    x = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(1, 20, 20, 8));
    rp_window window = {{3, 3}, {1, 1}, {1, 1}};
    rp_view filters = add_weights(&b, RP_SHAPE(16, 3, 3, 8));
    rp_build_output(&b, rp_build_conv(&b, (rp_conv_params){window, 1}, x, filters, RP_NO_VIEW));
    rp_build_output(&b, rp_build_pool(&b, (rp_pool_params){window, RP_POOL_MAX}, x, false));
    assert_ok(b.status);
    assert_ok(rp_graph_optimise(&f.graph, NULL));
    assert_int_equal(f.graph.node_count, 3);
    assert_true(f.graph.value_count <= RP_COUNT_OF(f.storage));
    assert_ok(rp_gpu_choose_storage(&f.gpu->traits, &f.graph, f.storage));
    rp_log_set_callback(keep_warning, NULL, RP_LOG_WARNING);
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    close_gpu_backend(f->gpu);
    rp_graph_free(&f->graph);
    return rmdir(f->folder);
}

static int start_afresh(void **state)
{
    unlink(((fixture *)*state)->path);
    *warnings = '\0';
    return 0;
}

// This function and the next leave out some rows of the output, and claim to be the fastest on any
// device.
static bool lower_all_but_the_middle(rp_gpu_job *job)
{
    const rp_node *whole = job->node;
    for (int64_t start = 0; start < ROWS; start += ROWS - ROWS / 8) {
        rp_node end = *whole;
        rp_gpu_slice_node(&end, 2, start, ROWS / 8);
        job->node = &end;
        rp_gpu_lower_direct(job);
    }
    job->node = whole;
    job->seconds /= 4;
    return true;
}

static bool lower_all_but_one_row(rp_gpu_job *job)
{
    const rp_node *whole = job->node;
    for (int64_t i = 0; i < 2; i++) {
        rp_node half = *whole;
        rp_gpu_slice_node(&half, 2, i * (ROWS / 2 + 1), ROWS / 2 - i);
        job->node = &half;
        rp_gpu_lower_direct(job);
    }
    job->node = whole;
    job->seconds /= 4;
    return true;
}

static rp_gpu_launch *lower_and_give_launch(rp_gpu_job *job)
{
    rp_gpu_lower_direct(job);
    job->seconds *= 0.9;
    return job->schedule ? job->schedule->launches : NULL;
}

static bool lower_to_a_kernel_that_does_not_build(rp_gpu_job *job)
{
    rp_gpu_launch *launch = lower_and_give_launch(job);
    if (launch) {
        launch->variant.group_size = 1 << 20;
        assert_ok(rp_gpu_library_request(job->library, &launch->variant));
    }
    return true;
}

static bool lower_to_a_launch_that_does_not_run(rp_gpu_job *job)
{
    rp_gpu_launch *launch = lower_and_give_launch(job);
    if (launch)
        launch->bindings[BINDING_WEIGHTS].size *= 2;
    return true;
}

// Benchmarks algorithms that have the given `lowers` against the first `honest` of two real ones,
// and returns the name of the one that is chosen.
static const char *choice_among(fixture *f, bool (*const *lowers)(rp_gpu_job *), size_t count,
                                size_t honest)
{
    static const char *const names[] = {"first", "second"};
    rp_gpu_choice choices[4] = {rp_gpu_choice_named("direct_4x4"),
                                rp_gpu_choice_named("tiled_16x16x32")};
    rp_gpu_algorithm algorithms[2];
    for (size_t i = 0; i < count; i++) {
        algorithms[i] = (rp_gpu_algorithm){names[i], .lower = lowers[i], {8, 0, 1, 1, 4, 1}};
        choices[honest + i] = (rp_gpu_choice){&algorithms[i], 1};
    }
    rp_gpu_job trial = {&f->gpu->traits, &f->graph, f->storage, f->graph.nodes,
                        .library = &f->gpu->library};
    rp_gpu_choice chosen;
    assert_ok(rp_gpu_benchmark(f->gpu, &trial, choices, honest + count, &chosen));
    return chosen.algorithm ? chosen.algorithm->name : "none";
}

static void assert_honest(const char *name)
{
    assert_true(strcmp(name, "direct_4x4") == 0 || strcmp(name, "tiled_16x16x32") == 0);
}

static void test_a_candidate_that_miscomputes_cannot_win(void **state)
{
    bool (*const lowers[])(rp_gpu_job *) = {lower_all_but_the_middle, lower_all_but_one_row};
    assert_honest(choice_among(*state, lowers, 2, 2));
    assert_warned("passes over first: its result differs");
    assert_warned("passes over second: its result differs");

    assert_string_equal(choice_among(*state, lowers, 1, 1), "none");
    assert_warned("no two algorithms gave one result");
}

static void test_the_benchmark_survives_a_candidate_that_fails(void **state)
{
    bool (*const lowers[])(rp_gpu_job *) = {lower_to_a_kernel_that_does_not_build,
                                            lower_to_a_launch_that_does_not_run};
    assert_honest(choice_among(*state, lowers, 2, 2));
    assert_warned("passes over first: ");
    assert_warned("passes over second: ");
    assert_null(strstr(warnings, "differs"));
}

// When a benchmark grows the arena, the earlier plans are recorded again, with their own kernels.
static void test_tuning_a_larger_plan_passes_over_nothing(void **state)
{
    rp_backend_options options = {.tuning = {((fixture *)*state)->path, 600}};
    rp_backend *backend;
    assert_ok(rp_gpu_backend_create("vulkan", &options, &backend));
    rp_graph graphs[2] = {0};
    rp_executable *plans[2];
    for (int i = 0; i < 2; i++) {
        rp_builder b = {&graphs[i], rp_reference_fold};
        rp_view x = rp_build_input(&b, RP_FLOAT32, RP_SHAPE(40, i ? 90 : 9));
        rp_build_output(&b, i ? rp_view_move_axis(&x, 0, 1) : rp_build_unary(&b, RP_OP_ABS, x));
        assert_ok(b.status);
        assert_ok(backend->ops->compile(backend, &graphs[i], &plans[i]));

        rp_tensor *tensor;
        assert_ok(rp_tensor_create(RP_FLOAT32, 2, x.shape.dims, &tensor));
        assert_ok(backend->ops->run(backend, plans[i], &tensor, &tensor, NULL));
        rp_tensor_release(tensor);
    }
    assert_string_equal(warnings, "");
    for (int i = 0; i < 2; i++) {
        backend->ops->discard(backend, plans[i]);
        rp_graph_free(&graphs[i]);
    }
    backend->ops->destroy(backend);
}

// If this fails, the keys have changed, and every user's file has lost its results.
static void test_a_file_of_version_1_is_read(void **state)
{
    static const rp_device_info board = {
        .name = "V3D 7.1.7", .driver = "Mesa 24.2", .api = RP_API_VULKAN};
    static const char *const expected[] = {"direct_1x4_split", "winograd_2", "pool"};

    fixture *f = *state;
    const char *path = RP_SOURCE_FOLDER "/tests/data/version_1.tuning";
    for (rp_precision precision = RP_PRECISION_FP32; precision <= RP_PRECISION_FP16; precision++) {
        rp_tuning_results results;
        assert_ok(rp_gpu_open_tuning_results(&results, &board, precision, path));
        for (size_t i = 0; i < RP_COUNT_OF(expected); i++) {
            rp_gpu_job trial = {&f->gpu->traits, &f->graph, .node = &f->graph.nodes[i]};
            rp_gpu_choice choice = rp_gpu_tuned_choice(&results, &trial);
            assert_int_equal(choice.parts, precision == RP_PRECISION_FP16 ? 0 : i == 0 ? 4 : 1);
            if (choice.algorithm)
                assert_string_equal(rp_gpu_choice_name(choice), expected[i]);
        }
        rp_tuning_results_free(&results);
    }
    assert_string_equal(warnings, "");
}

static void write_text(const char *path, const char *text)
{
    assert_ok(rp_file_replace(path, text, strlen(text)));
}

static void assert_text(const char *path, const char *text)
{
    rp_file_contents file;
    assert_ok(rp_file_read(path, &file));
    assert_int_equal(file.size, strlen(text));
    assert_memory_equal(file.data, text, file.size);
    rp_file_free(&file);
}

static rp_status add_result(const char *path, uint64_t key, const char *name)
{
    rp_tuning_results results;
    rp_status status = rp_tuning_results_open(&results, (rp_hash){0}, path);
    if (status == RP_OK)
        status = rp_tuning_results_add(&results, (rp_hash){key}, NULL, name, 1);
    rp_tuning_results_free(&results);
    return status;
}

#define HEADING "redpoll tuning 1\n"
#define NEW_LINE "0000000000000000 0000000000000003 new 1\n"

static void test_lines_that_cannot_be_read_are_kept(void **state)
{
    const char *path = ((fixture *)*state)->path;
    write_text(path, HEADING "0 1 old 1\n# a note\n0 3 old 1\n0 1 later 2 more\r\n0 2 cut 1");
    rp_tuning_results results;
    assert_ok(rp_tuning_results_open(&results, (rp_hash){0}, path));
    assert_int_equal(results.count, 2);
    assert_string_equal(rp_tuning_results_find(&results, (rp_hash){1})->name, "later");
    rp_tuning_results_free(&results);

    assert_ok(add_result(path, 3, "new"));
    assert_text(path, HEADING "0 1 old 1\n# a note\n0 1 later 2 more\r\n0 2 cut 1\n" NEW_LINE);
}

static void test_a_file_of_another_kind_or_a_later_version_is_never_overwritten(void **state)
{
    const char *path = ((fixture *)*state)->path;
    write_text(path, "redpoll tuning 2\n0 1 old 1\n");
    assert_fails(add_result(path, 3, "new"), RP_ERROR_UNSUPPORTED, "is of version 2");
    assert_text(path, "redpoll tuning 2\n0 1 old 1\n");
    write_text(path, "a model");
    assert_fails(add_result(path, 3, "new"), RP_ERROR_FORMAT, "expected a tuning file");
    assert_text(path, "a model");
}

static void test_the_file_in_the_cache_costs_only_time(void **state)
{
    fixture *f = *state;
    setenv("REDPOLL_CACHE_DIR", f->folder, 1);
    write_text(f->path, "redpoll tuning 2\n");
    assert_ok(add_result(NULL, 3, "new"));
    assert_text(f->path, "redpoll tuning 2\n");
    write_text(f->path, "damaged");
    assert_ok(add_result(NULL, 3, "new"));
    assert_text(f->path, HEADING NEW_LINE);

    *warnings = '\0';
    setenv("REDPOLL_CACHE_DIR", f->path, 1); // Not even root can write below a file.
    assert_ok(add_result(NULL, 3, "new"));
    assert_warned("will not be kept");
    setenv("REDPOLL_CACHE_DIR", "", 1);
}

typedef struct writer {
    pthread_t thread;
    const char *path;
    uint64_t first_key;
} writer;

static void *write_results(void *context)
{
    const writer *w = context;
    for (uint64_t i = 0; i < WRITES; i++)
        add_result(w->path, w->first_key + i, "new");
    return NULL;
}

static void test_concurrent_writers_lose_nothing(void **state)
{
    const char *path = ((fixture *)*state)->path;
    writer writers[WRITERS];
    for (uint64_t i = 0; i < WRITERS; i++) {
        writers[i] = (writer){.path = path, i * WRITES};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_results, &writers[i]), 0);
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i].thread, NULL);
    rp_tuning_results results;
    assert_ok(rp_tuning_results_open(&results, (rp_hash){0}, path));
    assert_int_equal(results.count, WRITERS * WRITES);
    rp_tuning_results_free(&results);
}

#define TEST(function) cmocka_unit_test_teardown(function, start_afresh)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_candidate_that_miscomputes_cannot_win),
        TEST(test_the_benchmark_survives_a_candidate_that_fails),
        TEST(test_tuning_a_larger_plan_passes_over_nothing),
        TEST(test_a_file_of_version_1_is_read),
        TEST(test_lines_that_cannot_be_read_are_kept),
        TEST(test_a_file_of_another_kind_or_a_later_version_is_never_overwritten),
        TEST(test_the_file_in_the_cache_costs_only_time),
        TEST(test_concurrent_writers_lose_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
