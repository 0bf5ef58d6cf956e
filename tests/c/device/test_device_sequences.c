// Tensors, images and sequences.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/opencl/opencl.h"
#include "device/sequence.h"
#include "device/vulkan/vulkan.h"
#include "support/devices.h"

static const mix_parameters increment = {.count = 1, .keep = 1, .add = 1};

static void every_placement_feeds_every_other(void **state)
{
    rig *r = *state;
    enum {
        COUNT = 333
    };
    uint32_t values[COUNT];
    random_source random = {1};
    for (int i = 0; i < COUNT; i++)
        values[i] = (uint32_t)random_integer(&random, 1, 1 << 30);

    for (rp_memory from = 0; from <= RP_MEMORY_READBACK; from++) {
        for (rp_memory to = 0; to <= RP_MEMORY_READBACK; to++) {
            rp_tensor *source = make_words(r, from, COUNT, values);
            rp_tensor *target = make_words(r, to, COUNT, values);
            assert_int_equal(rp_tensor_data(target) == NULL, to == RP_MEMORY_DEVICE);
            assert_int_equal(rp_tensor_memory(target), to);
            assert_ptr_equal(rp_tensor_device(target), r->device);
            rp_sequence_clear(r->sequence);
            record_mix(r, r->sequence, (rp_range){source}, (rp_range){target},
                       (mix_parameters){COUNT, 2, 9});
            assert_ok(rp_sequence_run(r->sequence));

            uint32_t copy[COUNT];
            assert_ok(rp_tensor_read(target, 0, copy, sizeof copy));
            const uint32_t *seen = to == RP_MEMORY_DEVICE ? copy : rp_tensor_data(target);
            for (int i = 0; i < COUNT; i++)
                assert_int_equal(seen[i], (uint32_t)(values[i] * 5 + 9));
            rp_tensor_release(source);
            rp_tensor_release(target);
        }
    }
}

static void transfers_take_any_bytes_and_any_size(void **state)
{
    rig *r = *state;
    int64_t size = (16 << 20) + 1001; // More than one piece.
    uint8_t *bytes = malloc((size_t)size);
    uint8_t *back = malloc((size_t)size);
    for (int64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(i % 251);
    rp_tensor *tensor;
    assert_ok(
        rp_device_create_tensor(r->device, RP_MEMORY_DEVICE, RP_UINT8, 1, &size, bytes, &tensor));
    assert_ok(rp_tensor_write(tensor, 7, "abc", 3));
    memcpy(bytes + 7, (uint8_t[]){'a', 'b', 'c'}, 3);
    assert_ok(rp_tensor_read(tensor, 1, back, (size_t)size - 1));
    assert_true(memcmp(back, bytes + 1, (size_t)size - 1) == 0);
    assert_fails(rp_tensor_read(tensor, 2, back, (size_t)size - 1), RP_ERROR_ARGUMENT,
                 "pass the end");
    rp_tensor_release(tensor);
    free(bytes);
    free(back);
}

static void small_tensors_share_blocks_without_overlap(void **state)
{
    rig *r = *state;
    enum {
        COUNT = 600
    };
    rp_tensor *tensors[COUNT] = {0};
    random_source random = {2};
    uint64_t before = rp_device_get_counter(r->device, RP_COUNTER_ALLOCATIONS);
    for (int round = 0; round < 3 * COUNT; round++) {
        int64_t i = round < COUNT ? round : random_integer(&random, 0, COUNT - 1);
        rp_tensor_release(tensors[i]);
        tensors[i] = make_words(r, RP_MEMORY_UPLOAD, random_integer(&random, 1, 2000), NULL);
        memset(rp_tensor_data(tensors[i]), (int)i, rp_tensor_byte_size(tensors[i]));
    }
    if (is_vulkan(r))
        assert_in_range(rp_device_get_counter(r->device, RP_COUNTER_ALLOCATIONS) - before, 0, 8);
    for (int i = 0; i < COUNT; i++) {
        const uint8_t *bytes = rp_tensor_data(tensors[i]);
        assert_int_equal(bytes[0], (uint8_t)i);
        assert_true(memcmp(bytes, bytes + 1, rp_tensor_byte_size(tensors[i]) - 1) == 0);
        rp_tensor_release(tensors[i]);
    }
}

static void a_replay_sees_new_input_and_allocates_nothing(void **state)
{
    rig *r = *state;
    rp_tensor *zero = make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){0});
    rp_tensor *in = make_words(r, RP_MEMORY_UPLOAD, 1, NULL);
    rp_tensor *counter = make_words(r, RP_MEMORY_DEVICE, 1, NULL);
    rp_tensor *out = make_words(r, RP_MEMORY_READBACK, 1, NULL);
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){in}, (rp_range){counter}));
    for (int i = 0; i < 50; i++)
        record_mix(r, r->sequence, (rp_range){zero}, (rp_range){counter}, increment);
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){counter}, (rp_range){out}));
    assert_int_equal(rp_sequence_get_info(r->sequence)->barrier_count, 51);

    size_t allocations = 0;
    for (uint32_t run = 0; run < 1000; run++) {
        *(uint32_t *)rp_tensor_data(in) = run;
        mix_parameters last = {1, 1, run / 2};
        assert_ok(rp_sequence_set_parameters(r->sequence, 49, &last, sizeof last));
        assert_ok(rp_sequence_run(r->sequence));
        assert_int_equal(*(uint32_t *)rp_tensor_data(out), run + 49 + run / 2);
        allocations = run <= 64 ? rp_allocation_count() : allocations;
    }
    assert_int_equal(rp_allocation_count(), allocations);
    rp_tensor_release(zero);
    rp_tensor_release(in);
    rp_tensor_release(counter);
    rp_tensor_release(out);
}

static void only_dependent_bytes_get_a_barrier(void **state)
{
    rig *r = *state;
    size_t step = info_of(r)->limits.binding_alignment;
    rp_tensor *arena = make_words(r, RP_MEMORY_DEVICE, (int64_t)step, NULL);
    rp_range parts[4];
    for (size_t i = 0; i < 4; i++)
        parts[i] = (rp_range){arena, i * step, step};
    const rp_sequence_info *info;

    // Two chains, recorded one after the other, advance side by side.
    for (int chain = 0; chain < 2; chain++) {
        assert_ok(rp_sequence_fill(r->sequence, parts[2 * chain], 5 + chain));
        for (int i = 0; i < 3; i++)
            record_mix(r, r->sequence, parts[2 * chain], parts[2 * chain + 1],
                       (mix_parameters){1, i > 0, 0});
    }
    info = rp_sequence_get_info(r->sequence);
    assert_int_equal(info->command_count, 8);
    assert_int_equal(info->barrier_count, 3);
    assert_ok(rp_sequence_run(r->sequence));

    // A sequence that has run can grow. This overwrites what the last dispatch reads.
    assert_ok(rp_sequence_copy(r->sequence, parts[0], parts[2]));
    assert_int_equal(rp_sequence_get_info(r->sequence)->barrier_count, 4);
    assert_ok(rp_sequence_run(r->sequence));
    for (size_t i = 0; i < 4; i++) {
        uint32_t word;
        assert_ok(rp_tensor_read(arena, i * step, &word, sizeof word));
        assert_int_equal(word, ((uint32_t[]){5, 45, 5, 54})[i]);
    }
    rp_tensor_release(arena);
}

static VkPipelineStageFlags barrier_sources[8];
static size_t barrier_count;
static PFN_vkCmdPipelineBarrier real_barrier;

static void note_barrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                         VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                         const VkMemoryBarrier *barriers, uint32_t buffer_count,
                         const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                         const VkImageMemoryBarrier *images)
{
    barrier_sources[barrier_count++] = from;
    real_barrier(commands, from, to, flags, count, barriers, buffer_count, buffers, image_count,
                 images);
}

// The last dispatch reads what the second wrote, across a copy.
static void check_that_no_barrier_leans_on_another(rig *r, rp_range a, rp_range b)
{
    enum {
        COMPUTE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        BOTH = COMPUTE | VK_PIPELINE_STAGE_TRANSFER_BIT,
    };
    record_mix(r, r->sequence, a, b, increment);
    assert_ok(rp_sequence_copy(r->sequence, b, a));
    record_mix(r, r->sequence, b, a, increment);
    rp_vulkan_api *vk = &((rp_vulkan_device *)r->device)->platform->vk;
    real_barrier = vk->vkCmdPipelineBarrier;
    vk->vkCmdPipelineBarrier = note_barrier;
    barrier_count = 0;
    assert_ok(rp_sequence_run(r->sequence));
    vk->vkCmdPipelineBarrier = real_barrier;
    const VkPipelineStageFlags expected[] = {BOTH, COMPUTE, BOTH, BOTH};
    assert_memory_equal(barrier_sources, expected, sizeof expected);
}

static void check_that_no_part_is_bound_as_the_whole(rig *r)
{
    assert_ok(rp_sequence_run(r->sequence));
    const rp_opencl_batch *batch = (rp_opencl_batch *)r->sequence->recording->idle_batches;
    for (int i = 0; i < 2; i++)
        assert_int_equal(!batch->sub_buffers[i], !!(r->device->quirks & RP_QUIRK_NO_SUB_BUFFERS));
}

// Software drivers forgive both faults, so this looks at the calls.
static void parts_of_a_tensor_are_used_as_strict_drivers_need(void **state)
{
    rig *r = *state;
    size_t step = info_of(r)->limits.binding_alignment;
    rp_tensor *arena = make_words(r, RP_MEMORY_DEVICE, (int64_t)step, NULL);
    rp_range a = {arena, 0, step}, b = {arena, step, step};
    record_mix(r, r->sequence, b, a, increment);
    if (is_vulkan(r))
        check_that_no_barrier_leans_on_another(r, a, b);
    else
        check_that_no_part_is_bound_as_the_whole(r);
    rp_tensor_release(arena);
}

// Shows that the other tests' silence means something.
static void validation_reports_a_dropped_barrier(void **state)
{
    rig *r = *state;
    rp_tensor *tensors[3];
    for (int i = 0; i < 3; i++)
        tensors[i] = make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){1});
    record_mix(r, r->sequence, (rp_range){tensors[0]}, (rp_range){tensors[1]}, increment);
    record_mix(r, r->sequence, (rp_range){tensors[1]}, (rp_range){tensors[2]}, increment);
    assert_int_equal(r->sequence->recording->commands[1].level, 1);
    r->sequence->recording->commands[1].level = 0;
    assert_ok(rp_sequence_run(r->sequence));
    for (int i = 0; i < 3; i++)
        rp_tensor_release(tensors[i]);
    bool has_layer = is_vulkan(r) && ((rp_vulkan_device *)r->device)->platform->layer_version;
    assert_int_equal(was_logged("READ-AFTER-WRITE"), has_layer);
    const char *setting = getenv("REDPOLL_VALIDATE");
    assert_int_equal(has_layer, is_vulkan(r) && setting && strcmp(setting, "1") == 0);
}

static void timestamps_bracket_the_work(void **state)
{
    rig *r = *state;
    if (info_of(r)->profile[0]) { // The least device has no clock.
        assert_fails(rp_sequence_timestamp(r->sequence), RP_ERROR_UNSUPPORTED, "timestamps");
        return;
    }
    enum {
        COUNT = 1 << 18
    };
    rp_tensor *a = make_words(r, RP_MEMORY_DEVICE, COUNT, NULL);
    rp_tensor *b = make_words(r, RP_MEMORY_DEVICE, COUNT, NULL);
    assert_ok(rp_sequence_timestamp(r->sequence));
    assert_ok(rp_sequence_fill(r->sequence, (rp_range){a}, 1));
    assert_ok(rp_sequence_timestamp(r->sequence));
    record_mix(r, r->sequence, (rp_range){a}, (rp_range){b}, (mix_parameters){COUNT, 0, 0});
    assert_ok(rp_sequence_timestamp(r->sequence));

    double seconds[4];
    assert_fails(rp_sequence_read_timestamps(r->sequence, seconds, 3), RP_ERROR_ARGUMENT, "no run");
    assert_ok(rp_sequence_run(r->sequence));
    assert_fails(rp_sequence_read_timestamps(r->sequence, seconds, 4), RP_ERROR_ARGUMENT, "has 3");
    assert_ok(rp_sequence_read_timestamps(r->sequence, seconds, 3));
    assert_true(seconds[0] == 0 && seconds[1] >= 0 && seconds[2] > seconds[1] && seconds[2] < 60);
    rp_tensor_release(a);
    rp_tensor_release(b);
}

static void images_are_bound_and_copied(void **state)
{
    rig *r = *state;
    enum {
        WIDTH = 13,
        HEIGHT = 7
    };
    uint8_t pixels[HEIGHT][WIDTH][4];
    random_source random = {3};
    for (size_t i = 0; i < sizeof pixels; i++)
        ((uint8_t *)pixels)[i] = (uint8_t)random_integer(&random, 0, 255);
    rp_image_options bytes = {sizeof bytes, WIDTH, HEIGHT, 4, RP_UINT8, .normalized = true};
    rp_image_options floats = {sizeof floats, WIDTH, HEIGHT, 4, RP_FLOAT32};
    rp_tensor *picture, *result, *copy;
    assert_ok(rp_device_create_image(r->device, &bytes, pixels, &picture));
    assert_ok(rp_device_create_image(r->device, &floats, NULL, &result));
    assert_ok(rp_device_create_image(r->device, &floats, NULL, &copy));
    assert_true(rp_tensor_is_image(picture));

    rp_kernel *kernel;
    rp_kernel_options options = {.size = sizeof options, .group_size = {4, 3}};
    assert_ok(rp_kernel_create(r->device, &invert_kernel, &options, &kernel));
    rp_range bindings[] = {{picture}, {result}};
    rp_dispatch dispatch = {sizeof dispatch, kernel, bindings, 2};
    assert_ok(rp_sequence_dispatch(r->sequence, &dispatch));
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){result}, (rp_range){copy}));
    assert_ok(rp_sequence_run(r->sequence));
    float seen[HEIGHT][WIDTH][4];
    assert_ok(rp_tensor_read(copy, 0, seen, sizeof seen));
    for (int i = 0; i < HEIGHT * WIDTH * 4; i++) {
        int y = i / 4 / WIDTH, x = i / 4 % WIDTH, c = i % 4;
        assert_true(fabsf(seen[y][WIDTH - 1 - x][c] - (1 - pixels[y][x][c] / 255.0F)) < 1e-6F);
    }

    assert_fails(rp_tensor_read(copy, 16, seen, 16), RP_ERROR_ARGUMENT, "only whole");
    assert_fails(rp_sequence_fill(r->sequence, (rp_range){copy}, 0), RP_ERROR_ARGUMENT, "image");
    bindings[0].tensor = copy;
    assert_fails(rp_sequence_dispatch(r->sequence, &dispatch), RP_ERROR_ARGUMENT,
                 "binding 0: expected pixels of 4 x normalized uint8, but got 4 x float32");
    rp_tensor *none;
    floats.channels = 3;
    assert_fails(rp_device_create_image(r->device, &floats, NULL, &none), RP_ERROR_ARGUMENT,
                 "not 3");
    rp_kernel_release(kernel);
    rp_tensor_release(picture);
    rp_tensor_release(result);
    rp_tensor_release(copy);
}

static void wrong_commands_are_refused_by_name(void **state)
{
    rig *r = *state;
    rp_sequence *s = r->sequence;
    rp_tensor *a = make_words(r, RP_MEMORY_DEVICE, 1024, NULL);
    rp_tensor *host;
    assert_ok(rp_tensor_create(RP_UINT32, 0, NULL, &host));
    rp_range bindings[] = {{a}, {a}};
    const rp_dispatch good = {sizeof good, r->mix, bindings, 2, &increment, sizeof increment};

    rp_dispatch bad = good;
    bad.binding_count = 1;
    assert_fails(rp_sequence_dispatch(s, &bad), RP_ERROR_ARGUMENT,
                 "mix_kernel: expected 2 bindings, but got 1");
    bad = good;
    bad.parameter_size = 8;
    assert_fails(rp_sequence_dispatch(s, &bad), RP_ERROR_ARGUMENT,
                 "expected 12 bytes of parameters, but got 8");
    bad = good;
    bad.groups[1] = UINT32_MAX;
    if (info_of(r)->limits.group_count[1] < UINT32_MAX)
        assert_fails(rp_sequence_dispatch(s, &bad), RP_ERROR_LIMIT, "groups on axis 1");
    bindings[1] = (rp_range){a, 2};
    assert_fails(rp_sequence_dispatch(s, &good), RP_ERROR_ARGUMENT, "binding 1: the offset is 2");
    bindings[1] = (rp_range){a, 0, 4097};
    assert_fails(rp_sequence_dispatch(s, &good), RP_ERROR_ARGUMENT, "pass the end");
    bindings[1] = (rp_range){host};
    assert_fails(rp_sequence_dispatch(s, &good), RP_ERROR_ARGUMENT, "host memory");

    assert_fails(rp_sequence_copy(s, (rp_range){a, 0, 8}, (rp_range){a, 7, 8}), RP_ERROR_ARGUMENT,
                 "overlap");
    assert_fails(rp_sequence_copy(s, (rp_range){a, 0, 8}, (rp_range){a, 8, 9}), RP_ERROR_ARGUMENT,
                 "has 8 bytes");
    assert_fails(rp_sequence_fill(s, (rp_range){a, 2, 4}, 0), RP_ERROR_ARGUMENT, "whole words");
    assert_fails(rp_sequence_set_parameters(s, 0, &increment, 12), RP_ERROR_ARGUMENT,
                 "no dispatch 0");
    assert_int_equal(rp_sequence_get_info(s)->command_count, 0);
    assert_ok(rp_sequence_run(s));
    assert_fails(rp_sequence_create(r->device, 3, &s), RP_ERROR_ARGUMENT, "no queue 3");
    rp_tensor_release(a);
    rp_tensor_release(host);
}

static void an_empty_tensor_is_no_work(void **state)
{
    rig *r = *state;
    rp_tensor *empty = make_words(r, RP_MEMORY_DEVICE, 0, NULL);
    rp_tensor *target = make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){4});
    rp_dispatch dispatch = {sizeof dispatch, r->mix,          (rp_range[]){{empty}, {target}}, 2,
                            &increment,      sizeof increment};
    assert_ok(rp_sequence_dispatch(r->sequence, &dispatch));
    assert_ok(rp_sequence_fill(r->sequence, (rp_range){empty}, 1));
    assert_ok(rp_sequence_run(r->sequence));
    assert_int_equal(first_word(target), 4);
    rp_tensor_release(empty);
    rp_tensor_release(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_placement_feeds_every_other),
        cmocka_unit_test(transfers_take_any_bytes_and_any_size),
        cmocka_unit_test(small_tensors_share_blocks_without_overlap),
        cmocka_unit_test(a_replay_sees_new_input_and_allocates_nothing),
        cmocka_unit_test(only_dependent_bytes_get_a_barrier),
        cmocka_unit_test(parts_of_a_tensor_are_used_as_strict_drivers_need),
        cmocka_unit_test(validation_reports_a_dropped_barrier),
        cmocka_unit_test(timestamps_bracket_the_work),
        cmocka_unit_test(images_are_bound_and_copied),
        cmocka_unit_test(wrong_commands_are_refused_by_name),
        cmocka_unit_test(an_empty_tensor_is_no_work),
    };
    // The second takes the ways of a discrete GPU and of memory that is not coherent.
    return run_device_tests(tests, NULL) + run_device_tests(tests, "minimum");
}
