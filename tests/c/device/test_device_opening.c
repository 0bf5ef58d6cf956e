// Listing, opening, sharing and adopting devices.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/opencl.h"
#include "device/vulkan/vulkan.h"
#include "support/devices.h"

static const char *api_name(const rig *r)
{
    return is_vulkan(r) ? "vulkan" : "opencl";
}

static void each_listed_device_opens_by_its_spec_and_is_shared(void **state)
{
    rp_device_list *list;
    assert_ok(rp_device_list_create(&list));
    assert_null(rp_device_list_get_problem(list, info_of(*state)->api));
    rp_device *best;
    assert_ok(rp_device_open(api_name(*state), NULL, &best));
    assert_ptr_not_equal(best, ((rig *)*state)->device);

    int found = 0;
    bool has_hardware = false;
    const rp_device_info *info;
    for (size_t i = 0; (info = rp_device_list_get(list, i)); i++) {
        has_hardware |= info->kind != RP_DEVICE_SOFTWARE;
        if (strcmp(info->spec, rp_device_get_info(best)->spec) != 0)
            continue;
        rp_device *same;
        assert_ok(rp_device_open(info->spec, NULL, &same));
        assert_ptr_equal(same, best);
        assert_string_equal(info->name, rp_device_get_info(same)->name);
        assert_true(info->memory_bytes && info->limits.group_invocations && info->driver[0]);
        rp_device_release(same);
        found++;
    }
    assert_int_equal(found, 1);
    rp_device_release(best);
    rp_device_list_release(list);

    assert_fails(rp_device_open("auto", NULL, &best), has_hardware ? RP_OK : RP_ERROR_NO_DEVICE,
                 "emulated in software");
    rp_device_release(best);
}

static void a_wrong_choice_says_why(void **state)
{
    rp_device *device;
    char spec[32];
    snprintf(spec, sizeof spec, "%s:99", api_name(*state));
    assert_fails(rp_device_open(spec, NULL, &device), RP_ERROR_NO_DEVICE, "no device 99");
    static const char *const malformed[] = {
        "", "cpu", "vulkan:", "vulkan:-1", "opencl:1x", "vulkanic"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        assert_fails(rp_device_open(malformed[i], NULL, &device), RP_ERROR_ARGUMENT,
                     "names no GPU");

    rp_device_options options = {sizeof options, .opencl_library = "./absent.so"};
    assert_fails(rp_device_open("opencl", &options, &device), RP_ERROR_NO_DEVICE, "./absent.so");
    options.opencl_library = "libm.so.6";
    assert_fails(rp_device_open("opencl", &options, &device), RP_ERROR_NO_DEVICE, "lacks cl");
    options.vulkan_extensions = (const char *[]){"VK_absent"};
    options.vulkan_extension_count = 1;
    assert_fails(rp_device_open("vulkan", &options, &device), RP_ERROR_UNSUPPORTED, "VK_absent");
    options.vulkan_queue_families = 1U << 31;
    assert_fails(rp_device_open("vulkan", &options, &device), RP_ERROR_UNSUPPORTED, "queue family");
    assert_null(device);
}

static void a_denied_device_says_why_and_can_be_forced(void **state)
{
    char list[300];
    snprintf(list, sizeof list, "no such device,, %.100s ", info_of(*state)->name + 1);
    setenv("REDPOLL_DENY", list, 1);
    rp_device_list *devices;
    assert_ok(rp_device_list_create(&devices));
    const rp_device_info *info;
    for (size_t i = 0; (info = rp_device_list_get(devices, i)) && !info->denial[0];)
        i++;
    assert_non_null(info);

    rp_device *device;
    assert_fails(rp_device_open(info->spec, NULL, &device), RP_ERROR_NO_DEVICE,
                 "denied: REDPOLL_DENY lists");
    rp_device_options options = {sizeof options, .allow_denied = true};
    for (int by_variable = 0; by_variable < 2; by_variable++) {
        setenv("REDPOLL_ALLOW_DENIED", by_variable ? "1" : "0", 1);
        assert_ok(rp_device_open(info->spec, by_variable ? NULL : &options, &device));
        assert_true(was_logged("though it is denied"));
        rp_device *again;
        unsetenv("REDPOLL_ALLOW_DENIED");
        assert_fails(rp_device_open(info->spec, NULL, &again), RP_ERROR_NO_DEVICE, "is denied");
        rp_device_release(device);
    }
    rp_device_list_release(devices);
    unsetenv("REDPOLL_DENY");
}

static rp_device_info with_quirks(rp_device_info info)
{
    assert_ok(rp_quirks_apply(&info, &(uint32_t){0}));
    return info;
}

static uint32_t quirks_of(rp_device_info info)
{
    uint32_t quirks = 0;
    assert_ok(rp_quirks_apply(&info, &quirks));
    return quirks;
}

static bool keeps_matrices(uint32_t vendor, uint32_t signs)
{
    rp_device_info info = {.api = RP_API_VULKAN, 1, 3, .vendor_id = vendor};
    info.features = RP_FEATURE_COOPERATIVE_MATRIX;
    assert_ok(rp_quirks_apply(&info, &signs));
    return info.features;
}

static void matrices_are_off_where_they_are_emulated(void **state)
{
    (void)state;
    assert_false(keeps_matrices(RP_VENDOR_AMD, RP_QUIRK_SLOW_MIXED_DOT));
    assert_true(keeps_matrices(RP_VENDOR_AMD, 0));
    assert_false(keeps_matrices(RP_VENDOR_INTEL, RP_QUIRK_NARROW_SUBGROUPS));
    assert_true(keeps_matrices(RP_VENDOR_INTEL, RP_QUIRK_SLOW_MIXED_DOT));
    assert_true(keeps_matrices(RP_VENDOR_NVIDIA, RP_QUIRK_SLOW_MIXED_DOT));

    rp_device_info without = {.api = RP_API_VULKAN, 1, 3, .vendor_id = RP_VENDOR_AMD};
    assert_ok(rp_quirks_apply(&without, &(uint32_t){RP_QUIRK_SLOW_MIXED_DOT}));
    assert_string_equal(without.known_faults, "");
}

static void quirks_go_by_name_version_and_features(void **state)
{
    (void)state;
    rp_device_info intel = {.api = RP_API_OPENCL, 1, 2, .driver = "OpenCL 1.2 beignet 1.3"};
    intel = with_quirks(intel);
    assert_fails(rp_check_denial(&intel, false), RP_ERROR_NO_DEVICE, "Beignet is abandoned");
    rp_device_info old = with_quirks((rp_device_info){.api = RP_API_OPENCL, 1, 1});
    assert_fails(rp_check_denial(&old, false), RP_ERROR_NO_DEVICE, "older than 1.2");

    rp_device_info adreno = {.api = RP_API_VULKAN, 1, 1, 86, .vendor_id = 0x5143};
    adreno.features = RP_FEATURE_IMAGES | RP_FEATURE_FLOAT16;
    assert_int_equal(with_quirks(adreno).features, 0);
    assert_int_equal(quirks_of(adreno), 0);
    adreno.api_patch++;
    adreno.features |= RP_FEATURE_STORAGE_16BIT;
    assert_int_equal(with_quirks(adreno).features, adreno.features);
    adreno.api_minor = adreno.api_patch = 0;
    assert_int_equal(quirks_of(adreno), RP_QUIRK_NO_KERNEL_CACHE);

    rp_device_info mali = {.api = RP_API_VULKAN, 1, 0, 81, .vendor_id = 0x13b5};
    mali.features = RP_FEATURE_STORAGE_16BIT;
    assert_int_equal(with_quirks(mali).features, 0);
    mali.api_patch++;
    assert_int_equal(with_quirks(mali).features, mali.features);

    rp_device_info nvidia = {.api = RP_API_OPENCL, 3, .vendor_id = 0x10de};
    assert_true(quirks_of(nvidia) & RP_QUIRK_NO_SUB_BUFFERS);
}

// The application's own command: it fills a tensor with sevens.
static void fill_natively(void *user_data, void *target)
{
    rp_tensor *tensor = user_data;
    rp_device *device = rp_tensor_device(tensor);
    uint64_t handle = rp_tensor_handle(tensor);
    uint32_t seven = 7;
    if (rp_device_get_vulkan(device)) {
        VkBuffer buffer;
        memcpy(&buffer, &handle, sizeof handle);
        ((rp_vulkan_device *)device)->vk->vkCmdFillBuffer(target, buffer, 0, sizeof seven, seven);
    } else {
        cl_mem memory;
        memcpy(&memory, &handle, sizeof(cl_mem));
        ((rp_opencl_device *)device)
            ->cl->clEnqueueFillBuffer(target, memory, &seven, sizeof seven, 0, sizeof seven, 0,
                                      NULL, NULL);
    }
}

static void an_opencl_devices_handles_name_its_library(void **state)
{
    (void)state;
    char library[] = "libOpenCL.so.1";
    rp_device_options options = {sizeof options, .opencl_library = library};
    rp_device *device;
    assert_ok(rp_device_open("opencl", &options, &device));
    library[0] = '\0';
    assert_non_null(rp_device_get_opencl(device)->library);
    assert_string_equal(rp_device_get_opencl(device)->library, "libOpenCL.so.1");
    rp_device_release(device);
}

// The rig's device plays the application's, and is still in use when the adopted one has gone.
static void an_adopted_device_runs_native_commands(void **state)
{
    rig *owner = *state;
    rig guest = {0};
    if (is_vulkan(owner)) {
        rp_vulkan_handles handles = *rp_device_get_vulkan(owner->device);
        handles.features = 0;
        assert_ok(rp_device_adopt_vulkan(&handles, &guest.device));
        assert_fails(rp_kernel_create(guest.device, &doubles_kernel, NULL, &guest.mix),
                     RP_ERROR_UNSUPPORTED, "Float64");
    } else {
        assert_ok(rp_device_adopt_opencl(rp_device_get_opencl(owner->device), &guest.device));
    }
    rp_device *by_spec;
    assert_ok(rp_device_open(info_of(&guest)->spec, NULL, &by_spec));
    assert_ptr_equal(by_spec, guest.device);
    rp_device_release(by_spec);

    assert_ok(rp_kernel_create(guest.device, &mix_kernel, NULL, &guest.mix));
    assert_ok(rp_sequence_create(guest.device, 0, &guest.sequence));
    rp_range sevens = {make_words(&guest, RP_MEMORY_DEVICE, 1, NULL)};
    rp_range result = {make_words(&guest, RP_MEMORY_READBACK, 1, (uint32_t[]){100})};
    rp_native_command command = {sizeof command, fill_natively, sevens.tensor, .writes = &sevens,
                                 .write_count = 1};
    assert_ok(rp_sequence_native(guest.sequence, &command));
    record_mix(&guest, guest.sequence, sevens, result, (mix_parameters){1, 1, 0});
    assert_ok(rp_sequence_run(guest.sequence));
    assert_int_equal(first_word(result.tensor), 121);
    assert_fails(rp_sequence_fill(owner->sequence, result, 0), RP_ERROR_ARGUMENT,
                 "but the sequence is on");

    rp_tensor_release(sevens.tensor);
    rp_tensor_release(result.tensor);
    rp_sequence_release(guest.sequence);
    rp_kernel_release(guest.mix);
    rp_device_release(guest.device);
    assert_ok(rp_sequence_run(owner->sequence));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_listed_device_opens_by_its_spec_and_is_shared),
        cmocka_unit_test(a_wrong_choice_says_why),
        cmocka_unit_test(a_denied_device_says_why_and_can_be_forced),
        cmocka_unit_test(quirks_go_by_name_version_and_features),
        cmocka_unit_test(matrices_are_off_where_they_are_emulated),
        cmocka_unit_test(an_opencl_devices_handles_name_its_library),
        cmocka_unit_test(an_adopted_device_runs_native_commands),
    };
    return run_device_tests(tests, NULL);
}
