// The probes that load an API's library or one driver, and list the devices.
#include <dlfcn.h>
#include <string.h>

#include "device/opening.h"
#include "doctor/probe.h"

// A driver exports at least one of these functions, for its loader to call.
static const char *const driver_entries[][2] = {
    [RP_API_VULKAN] = {"vk_icdGetInstanceProcAddr", "vkGetInstanceProcAddr"},
    [RP_API_OPENCL] = {"clIcdGetPlatformIDsKHR", "clGetExtensionFunctionAddress"},
};

static const struct {
    const char *title;
    const char *function;
    const char *loader; // The start of its file's name.
    const char *package;
} apis[] = {
    [RP_API_VULKAN] = {"Vulkan", "vkGetInstanceProcAddr", "libvulkan.so", "libvulkan1"},
    [RP_API_OPENCL] = {"OpenCL", "clGetPlatformIDs", "libOpenCL.so", "ocl-icd-libopencl1"},
};

// `is_explained` is set if a failure was reported.
static void *load(rp_diagnosis *d, const char *name, bool *is_explained)
{
    rp_probe_step(rp_doctor_format(d, "loading %s", name));
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        *is_explained |= rp_doctor_explain_library(d, name, rp_doctor_format(d, "%s", dlerror()));
    return library;
}

static void report_lack(rp_diagnosis *d, rp_api api, const char *name, const char *function)
{
    const char *title = apis[api].title;
    rp_doctor_add(d, RP_CHECK_FAILED, "library-lacks-api", name,
                  rp_doctor_format(d,
                                   "it loads, but has no %s: it was built without %s, or for "
                                   "too old a version",
                                   function, title),
                  rp_doctor_format(d,
                                   "Install a build of the driver that includes %s. Makers of "
                                   "boards often ship one with OpenGL ES alone",
                                   title));
}

static const char *accept_library(rp_diagnosis *d, rp_api api, void *library, const char *name)
{
    Dl_info place;
    void *function = dlsym(library, apis[api].function);
    const char *path = function && dladdr(function, &place) ? place.dli_fname : name;
    bool is_loader = strstr(path, apis[api].loader) && !dlsym(library, driver_entries[api][0]);
    rp_doctor_pass(d, "library", path,
                   is_loader ? "it loads, and finds drivers by their manifests"
                             : "it loads, and is used without a loader");
    return is_loader ? RP_PROBE_LOADER : path;
}

// Loads the API's library. The answer is empty if no candidate loads.
static const char *probe_library(rp_diagnosis *d, const rp_driver *driver)
{
    const rp_library_search *search = driver->library;
    const char *named[] = {rp_doctor_variable(search->variable), NULL};
    if (!named[0] && search->prefers_linked && !search->find_missing(RTLD_DEFAULT))
        return accept_library(d, driver->api, RTLD_DEFAULT, "the program");

    const char *const *names = named[0] ? named : search->names;
    bool is_explained = false;
    for (const char *const *name = names; *name; name++) {
        void *library = load(d, *name, &is_explained);
        const char *missing = library ? search->find_missing(library) : NULL;
        if (library && !missing)
            return accept_library(d, driver->api, library, *name);
        if (library)
            report_lack(d, driver->api, *name, missing);
        is_explained |= library != NULL;
    }
    if (!is_explained && named[0])
        rp_doctor_report_absence(
            d, names, search->variable,
            rp_doctor_format(d, "Correct the variable, or: unset %s", search->variable));
    else if (!is_explained)
        rp_doctor_report_absence(
            d, names, NULL,
            rp_doctor_format(d,
                             "Name the driver's library in %s, or install the %s loader and a "
                             "driver. On Debian the loader is: sudo apt install %s",
                             search->variable, apis[driver->api].title, apis[driver->api].package));
    return "";
}

static bool load_driver(rp_diagnosis *d, rp_api api, const char *manifest)
{
    const char *names[] = {rp_doctor_read_manifest(d, api, manifest), NULL};
    bool is_explained = !names[0];
    void *library = names[0] ? load(d, names[0], &is_explained) : NULL;
    if (!library && !is_explained)
        rp_doctor_report_absence(d, names, manifest,
                                 "Install that driver again, or remove its manifest");
    if (!library)
        return false;
    if (dlsym(library, driver_entries[api][0]) || dlsym(library, driver_entries[api][1]))
        return true;
    report_lack(d, api, names[0], driver_entries[api][0]);
    return false;
}

static void send_detail(const char *key, const char *value)
{
    rp_probe_send(RP_RECORD_DETAIL, (const char *[]){key, value}, 2);
}

// The answer is empty, or says why there is no device.
static const char *probe_listing(rp_diagnosis *d, const rp_driver *driver)
{
    rp_probe_step("listing the devices");
    rp_platform *platform;
    rp_status status = driver->discover(&(rp_device_options){0}, &platform);
    if (status != RP_OK && !rp_is_drivers_failure(status)) {
        rp_doctor_add(d, RP_CHECK_FAILED, "setting-invalid", driver->name, rp_last_error(),
                      "Correct that setting, or remove it");
        return "";
    }
    if (status != RP_OK)
        return rp_last_error();
    for (size_t i = 0; i < platform->device_count; i++) {
        rp_probe_send_device(&platform->devices[i]);
        driver->list_details(platform, i, send_detail);
    }
    driver->forget(platform);
    return "";
}

// The answer says what the driver offers, and is empty if it cannot be loaded.
static const char *probe_driver(rp_diagnosis *d, const rp_driver *driver, const char *manifest)
{
    if (!load_driver(d, driver->api, manifest))
        return "";
    rp_probe_step("listing its devices");
    rp_platform *platform;
    if (driver->discover(&(rp_device_options){0}, &platform) != RP_OK)
        return RP_PROBE_NO_DEVICE;
    const char *names = NULL;
    for (size_t i = 0; i < platform->device_count; i++)
        names = rp_doctor_join(d, names, platform->devices[i].name);
    const char *answer = rp_doctor_format(d, "it offers %s", names);
    driver->forget(platform);
    return answer;
}

const char *rp_probe_drivers(rp_diagnosis *d, const rp_probe *probe)
{
    const rp_driver *driver = probe->api == RP_API_VULKAN ? &rp_vulkan_driver : &rp_opencl_driver;
    switch (probe->kind) {
    case RP_PROBE_LIBRARY: return probe_library(d, driver);
    case RP_PROBE_DRIVER: return probe_driver(d, driver, probe->argument);
    default: return probe_listing(d, driver);
    }
}
