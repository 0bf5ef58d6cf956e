// Creating kernels: the dialect, plain GLSL and OpenCL C, the checks, and the cache.
#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "device/kernel_cache.h"
#include "device/spirv/spirv.h"
#include "device/vulkan/vulkan.h"
#include "support/devices.h"

static const struct {
    int32_t repeats;
    float scale;
} dialect_constants = {3, -0.3F};

static rp_kernel_options dialect_options(uint32_t group_size)
{
    return (rp_kernel_options){sizeof(rp_kernel_options), {group_size}, &dialect_constants, 2};
}

static void check_dialect(rig *r, const rp_kernel_code *code)
{
    enum {
        VECTORS = 25,
        GROUP = 11,
        GROUPS = 3
    };
    float values[VECTORS * 4];
    double expected[GROUPS] = {0};
    random_source random = {4};
    for (int i = 0; i < VECTORS * 4; i++) {
        values[i] = random_float(&random);
        expected[i / 4 / GROUP] +=
            values[i] * 2 * dialect_constants.repeats * dialect_constants.scale;
    }
    rp_tensor *input;
    assert_ok(rp_device_create_tensor(r->device, RP_MEMORY_DEVICE, RP_FLOAT32, 2,
                                      (int64_t[]){VECTORS, 4}, values, &input));
    rp_tensor *sums = make_words(r, RP_MEMORY_READBACK, GROUPS, NULL);
    rp_tensor *visits = make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){0});

    rp_kernel *kernel;
    rp_kernel_options options = dialect_options(GROUP);
    assert_ok(rp_kernel_create(r->device, code, &options, &kernel));
    struct {
        int32_t count;
        float offsets[2];
    } parameters = {VECTORS, {100, 2.5F}};
    rp_dispatch dispatch = {sizeof dispatch,
                            kernel,
                            (rp_range[]){{input}, {sums}, {visits}},
                            3,
                            &parameters,
                            sizeof parameters,
                            .groups = {GROUPS}};
    assert_ok(rp_sequence_dispatch(r->sequence, &dispatch));
    assert_ok(rp_sequence_run(r->sequence));
    assert_int_equal(rp_kernel_get_info(kernel)->access[0], RP_ACCESS_READ);
    assert_int_equal(first_word(visits), VECTORS * 3);
    const float *seen = rp_tensor_data(sums);
    for (int i = 0; i < GROUPS; i++)
        assert_true(fabs(seen[i] - (expected[i] + 2.5 + fabsf(values[0]))) < 1e-5);

    rp_sequence_clear(r->sequence);
    rp_kernel_release(kernel);
    rp_tensor_release(input);
    rp_tensor_release(sums);
    rp_tensor_release(visits);
}

static void precise_arithmetic_rounds_as_written(void **state)
{
    rig *r = *state;
    const float x = 1.7F, given[] = {x, 0x3p22F, x * x}, expected[] = {2, 2, 0};
    rp_tensor *values;
    assert_ok(rp_device_create_tensor(r->device, RP_MEMORY_READBACK, RP_FLOAT32, 1, (int64_t[]){3},
                                      given, &values));
    rp_kernel *kernel;
    rp_kernel_options options = {sizeof options, {1}};
    assert_ok(rp_kernel_create(r->device, &precise_kernel, &options, &kernel));
    rp_dispatch dispatch = {sizeof dispatch, kernel, (rp_range[]){{values}}, 1, .groups = {1}};
    assert_ok(rp_sequence_dispatch(r->sequence, &dispatch));
    assert_ok(rp_sequence_run(r->sequence));
    assert_memory_equal(rp_tensor_data(values), expected, sizeof expected);

    rp_sequence_clear(r->sequence);
    rp_kernel_release(kernel);
    rp_tensor_release(values);
}

static void the_dialect_means_the_same_on_both(void **state)
{
    check_dialect(*state, &dialect_kernel);
    if (!is_vulkan(*state))
        check_dialect(
            *state, &(rp_kernel_code){sizeof(rp_kernel_code), .portable = dialect_kernel.portable});
}

static void plain_code_runs_as_it_is(void **state)
{
    rig *r = *state;
    rp_tensor *source = make_words(r, RP_MEMORY_DEVICE, 8, (uint32_t[]){1, 2, 3, 4, 5, 6, 7, 8});
    rp_tensor *target = make_words(r, RP_MEMORY_READBACK, 8, NULL);
    rp_kernel_code code = is_vulkan(r) ? plain_glsl : plain_opencl;
    rp_kernel *kernel;
    assert_fails(
        rp_kernel_create(r->device, is_vulkan(r) ? &plain_opencl : &plain_glsl, NULL, &kernel),
        RP_ERROR_UNSUPPORTED, "the code has");
    if (!is_vulkan(r)) {
        assert_fails(rp_kernel_create(r->device, &code, NULL, &kernel), RP_ERROR_ARGUMENT,
                     "name one");
        code.entry = "reverse";
    }
    rp_kernel_options options = {sizeof options, {8}};
    assert_fails(rp_kernel_create(r->device, &code, &options, &kernel), RP_ERROR_ARGUMENT,
                 "fixed at 4x1x1, not 8x1x1");
    assert_ok(rp_kernel_create(r->device, &code, NULL, &kernel));

    const rp_kernel_info *declared = rp_kernel_get_info(kernel);
    static const uint8_t glsl_types[16] = {RP_UINT32, [4] = RP_FLOAT32};
    static const uint8_t opencl_types[16] = {
        RP_UINT16, [4] = RP_INT8, [8] = RP_INT32, [12] = RP_UINT32};
    assert_memory_equal(declared->parameter_types, is_vulkan(r) ? glsl_types : opencl_types, 16);
    assert_int_equal(declared->binding_types[0], RP_UINT32);

    const struct {
        uint16_t factor;
        struct {
            uint8_t small;
            uint32_t add;
        } more;
        uint32_t local_bytes;
    } arguments = {7, {40, 60}, 16};
    rp_dispatch dispatch = {sizeof dispatch, kernel,          (rp_range[]){{source}, {target}}, 2,
                            &arguments,      sizeof arguments};
    rp_dispatch glsl = {sizeof glsl,          kernel, (rp_range[]){{source}, {NULL}, {target}}, 3,
                        (uint32_t[]){100, 0}, 8};
    assert_ok(rp_sequence_dispatch(r->sequence, is_vulkan(r) ? &glsl : &dispatch));
    assert_ok(rp_sequence_run(r->sequence));
    assert_memory_equal(rp_tensor_data(target),
                        ((uint32_t[]){128, 121, 114, 107, 156, 149, 142, 135}), 32);

    rp_kernel_release(kernel);
    code.entry = "absent";
    assert_fails(rp_kernel_create(r->device, &code, NULL, &kernel), RP_ERROR_FORMAT,
                 "named absent");
    rp_tensor_release(source);
    rp_tensor_release(target);
}

static void what_the_device_lacks_is_named(void **state)
{
    rig *r = *state;
    rp_kernel *kernel;
    rp_status status = rp_kernel_create(r->device, &doubles_kernel, NULL, &kernel);
    if (info_of(r)->features & RP_FEATURE_FLOAT64)
        assert_ok(status);
    else
        assert_fails(status, RP_ERROR_UNSUPPORTED, "it needs Float64");
    rp_kernel_release(kernel);

    rp_kernel_options options = dialect_options(info_of(r)->limits.group_invocations);
    options.group_size[1] = 2;
    assert_fails(rp_kernel_create(r->device, &dialect_kernel, &options, &kernel), RP_ERROR_LIMIT,
                 "x2x1, but the device allows");
    assert_fails(rp_kernel_create(r->device, &dialect_kernel, NULL, &kernel), RP_ERROR_ARGUMENT,
                 "constant");
    if (!is_vulkan(r))
        return;
    uint32_t rows = info_of(r)->limits.shared_bytes / 16 + 1;
    options = (rp_kernel_options){sizeof options, .constants = &rows, .constant_count = 1};
    assert_fails(rp_kernel_create(r->device, &plain_glsl, &options, &kernel), RP_ERROR_LIMIT,
                 "bytes of shared memory");
}

static void a_group_has_no_more_subgroups_than_the_device_allows(void **state)
{
    const rig *r = *state;
    const rp_device_info *info = info_of(r);
    rp_kernel_options options = {sizeof options,
                                 .subgroup_size = RP_MAX(info->min_subgroup_size, 1)};
    rp_kernel *kernel;
    if (!(info->features & RP_FEATURE_SUBGROUP_SIZE_CONTROL)) {
        assert_fails(rp_kernel_create(r->device, &mix_kernel, &options, &kernel),
                     RP_ERROR_UNSUPPORTED, "size of subgroups");
        return;
    }
    ((rp_vulkan_device *)r->device)->features.most_subgroups = 2;
    options.group_size[0] = 3 * options.subgroup_size;
    assert_fails(rp_kernel_create(r->device, &mix_kernel, &options, &kernel), RP_ERROR_LIMIT,
                 "it has 3 subgroups");
    options.group_size[0] = 2 * options.subgroup_size;
    assert_ok(rp_kernel_create(r->device, &mix_kernel, &options, &kernel));
    rp_kernel_release(kernel);
}

static void bad_code_is_refused(void **state)
{
    rig *r = *state;
    rp_kernel *kernel;
    const char *text = "__kernel void f(__global int *x)\n{ x[0] = misspelt; }";
    uint32_t words[16];
    memcpy(words, text, strlen(text) + 1);
    rp_kernel_code code = {sizeof code, "broken", words, strlen(text), .opencl = text};
    assert_fails(rp_kernel_create(r->device, &code, NULL, &kernel), RP_ERROR_FORMAT,
                 is_vulkan(r) ? "still source code" : "misspelt");
    if (!is_vulkan(r)) {
        // NVIDIA's compiler counts the lines that the library puts first.
        assert_true(strstr(rp_last_error(), ":2:") || strstr(info_of(r)->name, "NVIDIA"));
        return;
    }
    code = plain_glsl;
    for (code.spirv_size = 0; code.spirv_size < plain_glsl.spirv_size; code.spirv_size++)
        assert_fails(rp_kernel_create(r->device, &code, NULL, &kernel), RP_ERROR_FORMAT, "");
}

// The reader must stay within a module, whatever is in it. The sanitizers are the judge of that.
static void damaged_spirv_is_read_safely(void **state)
{
    size_t count = dialect_kernel.spirv_size / sizeof(uint32_t);
    uint32_t *words = malloc(dialect_kernel.spirv_size);
    rp_spirv *spirv = malloc(sizeof *spirv);
    rp_kernel_code code = {sizeof code, .spirv = words, .spirv_size = dialect_kernel.spirv_size};
    random_source random = {5};
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        memcpy(words, dialect_kernel.spirv, dialect_kernel.spirv_size);
        for (int i = 0; i < 4; i++)
            words[random_integer(&random, 4, (int64_t)count - 1)] ^=
                1U << random_integer(&random, 0, round % 2 ? 7 : 31);
        rp_kernel kernel = {.device = ((rig *)*state)->device};
        memset(spirv, 0, sizeof *spirv);
        refused +=
            rp_spirv_read(&(rp_compilation){&code, dialect_options(8)}, &kernel, spirv) != RP_OK;
        assert_in_range(kernel.info.binding_count, 0, RP_MAX_BINDINGS);
    }
    assert_in_range(refused, 100, 2900);
    free(words);
    free(spirv);
}

static void *create_variant(void *device)
{
    rp_kernel *kernel;
    rp_kernel_create(device, &mix_kernel, &(rp_kernel_options){sizeof(rp_kernel_options), {5}},
                     &kernel);
    return kernel;
}

static void threads_create_and_share_kernels(void **state)
{
    rig *r = *state;
    pthread_t threads[3];
    void *kernels[3];
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, create_variant, r->device), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], &kernels[i]);

    uint64_t compiled = rp_device_get_counter(r->device, RP_COUNTER_KERNELS_COMPILED);
    rp_kernel *again = create_variant(r->device);
    assert_int_equal(rp_device_get_counter(r->device, RP_COUNTER_KERNELS_COMPILED), compiled);
    assert_ptr_not_equal(again, r->mix);
    rp_kernel_release(again);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(rp_kernel_get_info(kernels[i])->group_size[0], 5);
        rp_kernel_release(kernels[i]);
    }
}

// Runs the kernel, and says whether it came from the cache.
static bool runs_from_cache(rig *r)
{
    uint64_t before = rp_device_get_counter(r->device, RP_COUNTER_KERNELS_LOADED);
    check_dialect(r, &dialect_kernel);
    return rp_device_get_counter(r->device, RP_COUNTER_KERNELS_LOADED) > before;
}

typedef struct cache {
    char folder[16];
    char path[512]; // Of the kernel's file.
} cache;

static size_t count_files(cache *c)
{
    size_t count = 0;
    DIR *listing = opendir(c->folder);
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.' && count++ == 0 && !*c->path)
            snprintf(c->path, sizeof c->path, "%s/%s", c->folder, entry->d_name);
    }
    closedir(listing);
    return count;
}

static cache fill_cache(rig *r)
{
    cache c = {"cache-XXXXXX"};
    assert_non_null(mkdtemp(c.folder));
    assert_ok(rp_device_set_cache_folder(r->device, c.folder));
    assert_false(runs_from_cache(r));
    assert_int_equal(count_files(&c), 1);
    return c;
}

static void remove_cache(rig *r, const cache *c)
{
    assert_ok(rp_device_set_cache_folder(r->device, NULL));
    assert_int_equal(unlink(c->path) | rmdir(c->folder), 0);
}

static void the_cache_is_used_unless_damaged(void **state)
{
    rig *r = *state;
    cache c = fill_cache(r);
    assert_true(runs_from_cache(r));
    assert_int_equal(truncate(c.path, 40), 0);
    assert_false(runs_from_cache(r));
    assert_true(runs_from_cache(r));

    FILE *file = fopen(c.path, "r+be");
    assert_int_equal(fseek(file, -1, SEEK_END), 0);
    int last = fgetc(file);
    assert_int_equal(fseek(file, -1, SEEK_END), 0);
    fputc(last ^ 1, file);
    assert_int_equal(fclose(file), 0);
    assert_false(runs_from_cache(r));

    // Not even root can write below a file.
    assert_ok(rp_device_set_cache_folder(r->device, c.path));
    assert_false(runs_from_cache(r));
    remove_cache(r, &c);
}

static void another_drivers_kernels_are_not_loaded(void **state)
{
    rig *r = *state;
    cache c = fill_cache(r);
    char *version = (char *)rp_device_get_info(r->device)->driver;
    assert_int_equal(rename(c.path, "stale-kernel"), 0);
    *version ^= 1;
    assert_false(runs_from_cache(r));

    // Nor if one has the new kernel's name.
    *c.path = '\0';
    assert_int_equal(count_files(&c), 1);
    assert_int_equal(rename("stale-kernel", c.path), 0);
    assert_false(runs_from_cache(r));
    *version ^= 1;
    remove_cache(r, &c);
}

static void make_old_file(const char *path, off_t size, time_t age)
{
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct timespec then = {.tv_sec = time(NULL) - age};
    assert_int_equal(size ? ftruncate(file, size) : 0, 0);
    assert_int_equal(futimens(file, (struct timespec[]){then, then}), 0);
    assert_int_equal(close(file), 0);
}

static void a_full_cache_loses_what_was_used_least_lately(void **state)
{
    enum {
        WEEK = 7 * 24 * 60 * 60
    };

    rig *r = *state;
    cache c = fill_cache(r);
    struct stat info;
    make_old_file(c.path, 0, WEEK);
    assert_true(runs_from_cache(r));
    assert_int_equal(stat(c.path, &info), 0);
    assert_true(time(NULL) - info.st_mtime < WEEK / 7);

    // Its shelf has room for one of these, and the oldest is not a kernel.
    static const char *const endings[] = {"vulkan", "opencl", "vulkan.1-1.tmp", "txt"};
    char paths[4][512];
    for (int i = 0; i < 4; i++) {
        snprintf(paths[i], sizeof paths[i], "%s/%c%031d.%s", c.folder, c.path[strlen(c.folder) + 1],
                 i, endings[i]);
        make_old_file(paths[i], RP_KERNEL_CACHE_BYTES / 24, (time_t)(i + 1) * WEEK);
    }
    assert_int_equal(unlink(c.path), 0);
    assert_false(runs_from_cache(r));
    assert_int_equal(count_files(&c), 3);
    assert_int_equal(unlink(paths[0]) | unlink(paths[3]), 0);
    remove_cache(r, &c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dialect_means_the_same_on_both),
        cmocka_unit_test(precise_arithmetic_rounds_as_written),
        cmocka_unit_test(plain_code_runs_as_it_is),
        cmocka_unit_test(what_the_device_lacks_is_named),
        cmocka_unit_test(a_group_has_no_more_subgroups_than_the_device_allows),
        cmocka_unit_test(bad_code_is_refused),
        cmocka_unit_test(damaged_spirv_is_read_safely),
        cmocka_unit_test(threads_create_and_share_kernels),
        cmocka_unit_test(the_cache_is_used_unless_damaged),
        cmocka_unit_test(another_drivers_kernels_are_not_loaded),
        cmocka_unit_test(a_full_cache_loses_what_was_used_least_lately),
    };
    const struct CMUnitTest on_a_board[] = {cmocka_unit_test(what_the_device_lacks_is_named)};
    return run_device_tests(tests, NULL) + run_device_tests(on_a_board, "rpi4");
}
