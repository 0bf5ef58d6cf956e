// Checks what one API needs, link by link from its library to each device's self-test, until a link
// fails.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/os/dynlib.h"
#include "base/os/environment.h"
#include "doctor/probe.h"

// The least that a device must offer to run the plainest kernel of every primitive.
enum {
    LEAST_BINDINGS = 4,
    LEAST_PARAMETER_BYTES = 128,
};

// A 64-bit system with 32-bit programs has each manifest twice, as radeon_icd.i686.json.
static bool is_for_other_programs(rp_diagnosis *d, rp_api api, const rp_text_list *manifests,
                                  size_t index)
{
    const char *path = manifests->items[index], *name = basename(path);
    bool has_twin = false;
    for (size_t i = 0; i < manifests->count; i++)
        has_twin |=
            i != index && strncmp(basename(manifests->items[i]), name, strcspn(name, ".") + 1) == 0;
    const char *text = has_twin ? rp_doctor_read(d, path) : NULL;
    const char *library = text ? rp_doctor_parse_manifest(d, api, path, text) : NULL;
    return library && rp_doctor_is_foreign(library);
}

// The states are ordered by how much each says about the API as a whole.
typedef enum driver_state {
    NOT_LOADED,
    LOADED,
    FATAL, // It crashes or hangs.
} driver_state;

// The loader is shown this driver alone, and no layer.
static driver_state check_driver(rp_diagnosis *d, rp_api api, const char *manifest)
{
    const char *text = rp_doctor_read(d, manifest);
    const char *library = text ? rp_doctor_parse_manifest(d, api, manifest, text) : NULL;
    const char *settings[] = {
        rp_doctor_format(d, "%s=%s", api == RP_API_VULKAN ? "VK_DRIVER_FILES" : "OCL_ICD_VENDORS",
                         manifest),
        // For older Vulkan loaders, and for Khronos's OpenCL loader.
        api == RP_API_VULKAN ? rp_doctor_format(d, "VK_ICD_FILENAMES=%s", manifest)
                             : rp_doctor_format(d, "OCL_ICD_FILENAMES=%s", library ? library : ""),
        "VK_LOADER_LAYERS_DISABLE=~implicit~", "VK_INSTANCE_LAYERS", "VK_LOADER_DRIVERS_SELECT",
        "VK_LOADER_DRIVERS_DISABLE", "REDPOLL_DEVICE_PROFILE", "REDPOLL_VALIDATE",
        "REDPOLL_QUIRKS=", NULL};
    rp_probe probe = {RP_PROBE_DRIVER,
                      api,
                      manifest,
                      settings,
                      manifest,
                      rp_doctor_format(d,
                                       "It does so in every program that uses the API. Update "
                                       "that driver, or set it aside: sudo mv %s %s.off",
                                       manifest, manifest)};
    const char *printed, *answer = rp_probe_run(d, &probe, &printed);
    if (!answer || !*answer)
        return answer ? NOT_LOADED : FATAL;
    rp_doctor_pass(d, "driver", manifest,
                   rp_doctor_format(d, "%s%s", answer,
                                    strcmp(answer, RP_PROBE_NO_DEVICE) == 0 ? printed : ""));
    return LOADED;
}

static driver_state check_drivers(rp_diagnosis *d, rp_api api, const rp_text_list *manifests)
{
    driver_state all = NOT_LOADED;
    for (size_t i = 0; i < manifests->count; i++) {
        driver_state state = NOT_LOADED;
        if (is_for_other_programs(d, api, manifests, i))
            rp_doctor_pass(d, "driver", manifests->items[i],
                           "it is for programs of another architecture");
        else
            state = check_driver(d, api, manifests->items[i]);
        all = RP_MAX(all, state);
    }
    return all;
}

static void report_no_manifest(rp_diagnosis *d, const rp_driver *driver)
{
    const char *remedy = rp_doctor_advise(d, driver->api);
    for (const char *const *name = driver->library->names; *name; name++) {
        bool is_vendors = driver->api == RP_API_OPENCL && !strstr(*name, "libOpenCL");
        const char *path = is_vendors ? rp_doctor_find_library(d, *name) : NULL;
        if (path)
            remedy = rp_doctor_format(d,
                                      "The loader does not know of the driver %s. Use it "
                                      "directly: export %s=%s",
                                      path, driver->library->variable, path);
    }
    rp_doctor_add(d, RP_CHECK_FAILED, "manifest-missing",
                  driver->api == RP_API_VULKAN ? "/usr/share/vulkan/icd.d" : "/etc/OpenCL/vendors",
                  "the loader finds no driver's manifest, here or in its other folders", remedy);
}

static void check_limits(rp_diagnosis *d, const rp_device_info *info)
{
    const rp_device_limits *limits = &info->limits;
    if (limits->bindings < LEAST_BINDINGS || limits->parameter_bytes < LEAST_PARAMETER_BYTES)
        rp_doctor_add(d, RP_CHECK_WARNING, "limits-low", info->spec,
                      rp_doctor_format(d,
                                       "a kernel may have %u bindings and %u bytes of parameters, "
                                       "but Redpoll's need %d and %d",
                                       limits->bindings, limits->parameter_bytes, LEAST_BINDINGS,
                                       LEAST_PARAMETER_BYTES),
                      "Update the driver: the API's specification promises that much");
    else
        rp_doctor_pass(
            d, "limits", info->spec,
            rp_doctor_format(d, "groups of %u, %u bindings, tensors of up to %" PRIu64 " MiB",
                             limits->group_invocations, limits->bindings,
                             limits->tensor_bytes >> 20));
}

static bool passes_self_test(rp_diagnosis *d, const char *device, const char *remedy)
{
    // The test runs with no cache, so that the driver's compiler is tested and no file is left.
    const char *settings[] = {
        "REDPOLL_CACHE_DIR=", d->options.allow_denied ? "REDPOLL_ALLOW_DENIED=1" : NULL, NULL};
    rp_probe probe = {RP_PROBE_SELF_TEST, 0, device, settings, device, remedy};
    size_t first = d->check_count;
    const char *printed, *answer = rp_probe_run(d, &probe, &printed);
    if (!answer || !rp_doctor_has_failed(d, first))
        return answer != NULL;
    rp_check *last = &d->checks[d->check_count - 1];
    last->message = rp_doctor_format(d, "%s%s", last->message, printed);
    return false;
}

static void check_device(rp_diagnosis *d, rp_examined_device *device)
{
    const rp_device_info *info = device->info;
    rp_doctor_pass(d, "device", info->spec,
                   rp_doctor_format(d, "%s, %s (%s)", info->name, rp_device_kind_name(info->kind),
                                    info->driver));
    device->is_tested = !info->denial[0] || rp_denial_is_overridden(d->options.allow_denied);
    if (info->denial[0])
        rp_doctor_add(
            d, RP_CHECK_WARNING, "device-denied", info->spec,
            rp_doctor_format(d, "it is on the deny list: %s", info->denial),
            device->is_tested
                ? "The denial is overridden. Check your model's results with 'redpoll compare'"
                : "To use it all the same, pass --allow-denied, set the option "
                  "allow_denied, or: export REDPOLL_ALLOW_DENIED=1");
    if (!device->is_tested)
        return;
    check_limits(d, info);
    device->works = passes_self_test(
        d, info->spec,
        "No program can recover from that. See whether the GPU was reset (sudo dmesg | tail), "
        "update the driver and the kernel, and until then use -d cpu");
}

void rp_doctor_walk(rp_diagnosis *d, const rp_driver *driver)
{
    rp_api api = driver->api;
    d->part = driver->name;
    if (!driver->library) {
        rp_doctor_add(d, RP_CHECK_FAILED, "not-built", driver->name,
                      "this build of Redpoll has no GPU support, as no fully static one can",
                      "For a GPU, use a build with REDPOLL_GPU on. It needs only the C library");
        return;
    }
    if (rp_program_is_static()) {
        rp_doctor_add(d, RP_CHECK_FAILED, "program-static", driver->name,
                      "this program is linked with -static, so it cannot load a GPU's driver",
                      "Link it with the shared C library. It may still use libredpoll.a");
        return;
    }
    rp_probe probe = {RP_PROBE_LIBRARY, api, .subject = driver->name,
                      .remedy = "Update that driver, or install it again"};
    const char *printed, *library = rp_probe_run(d, &probe, &printed);
    if (!library || !*library)
        return;

    size_t first_check = d->check_count, first_device = d->device_count;
    bool has_loader = strcmp(library, RP_PROBE_LOADER) == 0;
    rp_doctor_check_variables(d, api);
    rp_text_list manifests = has_loader ? rp_doctor_find_manifests(d, api) : (rp_text_list){0};
    driver_state drivers = check_drivers(d, api, &manifests);
    if (drivers == FATAL)
        return;

    // The devices are listed even if no manifest was found, since a loader may have been built to
    // look elsewhere.
    probe.kind = RP_PROBE_LISTING;
    if (api == RP_API_VULKAN && drivers == LOADED)
        probe.remedy = "Each driver works alone, so suspect a layer. To turn those off: export "
                       "VK_LOADER_LAYERS_DISABLE='~implicit~'";
    const char *problem = rp_probe_run(d, &probe, &printed);
    bool has_hardware = false;
    for (size_t i = first_device; i < d->device_count; i++) {
        has_hardware |= d->devices[i].base.info->kind != RP_DEVICE_SOFTWARE;
        if (problem)
            check_device(d, &d->devices[i].base);
    }
    if (!problem || has_hardware)
        return;
    if (d->device_count > first_device)
        rp_doctor_add(d, RP_CHECK_WARNING, "device-emulated", driver->name,
                      "its only devices are emulated on the CPU, so \"auto\" passes over them",
                      rp_doctor_advise(d, api));
    else if (!*problem || (drivers == NOT_LOADED && rp_doctor_has_failed(d, first_check)))
        return; // The cause has been given.
    else if (has_loader && !manifests.count)
        report_no_manifest(d, driver);
    else
        rp_doctor_add(d, RP_CHECK_FAILED, "device-missing", driver->name,
                      rp_doctor_format(d, "%s%s", problem, printed), rp_doctor_advise(d, api));
}

void rp_doctor_check_cpu(rp_diagnosis *d)
{
    d->part = "cpu";
    passes_self_test(
        d, "cpu",
        "Please report this. Until then, REDPOLL_CPU_LEVEL can name a plainer instruction set");
}
