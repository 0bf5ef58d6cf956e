// Choosing the device that a spec names, and opening it or sharing one that is open.
#include "device/opening.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "base/os/machine.h"
#include "base/spelling.h"
#include "device/quirks/profile.h"
#include "device/registry.h"
#include "device/sync/fork.h"

enum {
    BEST = -1,
    // Contexts that are not shared by default are numbered from here, past any real device.
    FIRST_PRIVATE_INDEX = 100,
};

// A request is a parsed spec. A request with no driver stands for "auto".
typedef struct request {
    const rp_driver *driver;
    long index;
    const rp_profile *profile;
    bool is_shared;
} request;

static unsigned private_count; // The registry's lock guards it.

static bool parse_for_driver(const char *spec, const rp_driver *driver, request *out_request)
{
    size_t length = strlen(driver->name);
    if (strncmp(spec, driver->name, length) != 0)
        return false;
    *out_request = (request){driver, BEST};
    if (!spec[length])
        return true;
    if (spec[length] != ':' || !isdigit((unsigned char)spec[length + 1]))
        return false;
    char *end;
    out_request->index = strtol(spec + length + 1, &end, 10);
    return !*end;
}

static rp_status parse_spec(const char *spec, request *out_request)
{
    *out_request = (request){NULL, BEST};
    if (!spec || strcmp(spec, "auto") == 0 ||
        parse_for_driver(spec, &rp_vulkan_driver, out_request) ||
        parse_for_driver(spec, &rp_opencl_driver, out_request))
        return RP_OK;
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(spec, ":"), spec);
    const char *best = rp_suggest(name, NULL, "auto");
    best = rp_suggest(name, rp_suggest(name, best, rp_vulkan_driver.name), rp_opencl_driver.name);
    return rp_fail(RP_ERROR_ARGUMENT,
                   "\"%s\" names no GPU%s: expected auto, vulkan or opencl, or one like vulkan:0",
                   spec, rp_did_you_mean(best).text);
}

static bool satisfies(const rp_device *device, request wanted)
{
    // A context with a spec of its own brings its profile with it.
    const char *profile = wanted.profile ? wanted.profile->board.profile : "";
    if (strcmp(profile, device->info.profile) != 0 &&
        (wanted.profile || wanted.index < FIRST_PRIVATE_INDEX))
        return false;
    if (!wanted.driver)
        return device->best_of_all;
    if (wanted.driver != device->driver)
        return false;
    if (wanted.index == BEST)
        return device->best_of_api;
    return wanted.index == strtol(strchr(device->info.spec, ':') + 1, NULL, 10);
}

// Returns a new reference to an open device that fits the request, or NULL. A lost device is passed
// over.
static rp_device *find_open(request wanted, bool may_be_denied)
{
    for (rp_device *device = rp_registry_first(); device; device = device->next_open) {
        bool is_allowed = may_be_denied || !device->info.denial[0];
        if (is_allowed && satisfies(device, wanted) && !device->lost &&
            rp_refcount_add_if_alive(&device->refs))
            return device;
    }
    return NULL;
}

static void enroll(rp_device *device, bool shared)
{
    rp_fork_note_use(device->driver->api);
    rp_refcount_init(&device->refs);
    rp_mutex_init(&device->lock);
    if (!shared)
        snprintf(device->info.spec, sizeof device->info.spec, "%s:%u", device->driver->name,
                 FIRST_PRIVATE_INDEX + private_count++);
    rp_registry_add(device);
    rp_log(RP_LOG_INFO, "%s is %s (%s)", device->info.spec, device->info.name, device->info.driver);
}

static rp_status lock_and_enroll(rp_device *device, bool shared)
{
    rp_log_postpone();
    rp_registry_lock();
    enroll(device, shared);
    rp_registry_unlock();
    rp_log_resume();
    return RP_OK;
}

// Ranks a device, where lower is better. A denied GPU comes before software, which must not stand
// in for it unnoticed.
static int rank(const rp_device_info *info)
{
    if (info->kind == RP_DEVICE_SOFTWARE)
        return RP_DEVICE_SOFTWARE + 1 + (info->denial[0] != '\0');
    return info->denial[0] ? RP_DEVICE_SOFTWARE : (int)info->kind;
}

static size_t best_index(const rp_platform *platform)
{
    size_t best = 0;
    for (size_t i = 1; i < platform->device_count; i++) {
        if (rank(&platform->devices[i]) < rank(&platform->devices[best]))
            best = i;
    }
    return best;
}

// A driver may fail a query, and no kernel can be sized by a limit of zero.
static rp_status check_limits(const rp_device_info *info)
{
    const rp_device_limits *limits = &info->limits;
    if (limits->group_invocations && limits->group_size[0] && limits->group_count[0] &&
        limits->bindings && limits->binding_alignment && limits->binding_bytes &&
        limits->tensor_bytes)
        return RP_OK;
    return rp_fail(RP_ERROR_NO_DEVICE, "the driver of %s (%s) does not give its limits", info->spec,
                   info->name);
}

static rp_status check_choice(const rp_platform *platform, size_t index, bool allow_software)
{
    const rp_device_info *last = &platform->devices[platform->device_count - 1];
    if (index >= platform->device_count)
        return rp_fail(RP_ERROR_NO_DEVICE, "there is no device %zu: the last is %s (%s)", index,
                       last->spec, last->name);
    const rp_device_info *info = &platform->devices[index];
    if (!allow_software && info->kind == RP_DEVICE_SOFTWARE)
        return rp_fail(RP_ERROR_NO_DEVICE, "%s (%s) is emulated in software: name it to use it",
                       info->spec, info->name);
    return check_limits(info);
}

static rp_status open_with_driver(request wanted, bool is_automatic,
                                  const rp_device_options *options, rp_device **out_device)
{
    const rp_driver *driver = wanted.driver;
    rp_platform *platform;
    RP_TRY(driver->discover(options, &platform));
    size_t best = best_index(platform);
    size_t index = wanted.index == BEST ? best : (size_t)wanted.index;

    rp_status status = check_choice(platform, index, !is_automatic);
    if (status == RP_OK) {
        status = rp_check_denial(&platform->devices[index], options->allow_denied);
        if (status != RP_OK && is_automatic)
            rp_log(RP_LOG_WARNING, "passing over %s: %s", platform->devices[index].spec,
                   rp_last_error());
    }
    if (status == RP_OK && wanted.is_shared)
        *out_device = find_open((request){driver, (long)index, wanted.profile}, true);
    if (status != RP_OK || *out_device) {
        driver->forget(platform);
        return status;
    }

    RP_TRY(driver->open(platform, index, options, out_device));
    (*out_device)->best_of_api = wanted.is_shared && index == best;
    enroll(*out_device, wanted.is_shared);
    return RP_OK;
}

// Vulkan goes first, and OpenCL is not even loaded if it serves.
static rp_status open_best(request wanted, const rp_device_options *options, rp_device **out_device)
{
    wanted.driver = &rp_vulkan_driver;
    rp_status status = open_with_driver(wanted, true, options, out_device);
    if (rp_is_drivers_failure(status)) {
        char first_reason[RP_MESSAGE_CAPACITY];
        snprintf(first_reason, sizeof first_reason, "%s", rp_last_error());
        wanted.driver = &rp_opencl_driver;
        status = open_with_driver(wanted, true, options, out_device);
        if (rp_is_drivers_failure(status))
            return rp_fail(RP_ERROR_NO_DEVICE, "no GPU was found. Vulkan: %s. OpenCL: %s",
                           first_reason, rp_last_error());
    }
    if (status == RP_OK)
        (*out_device)->best_of_all = wanted.is_shared;
    return status;
}

static rp_status open_any(const char *spec, const rp_device_options *options, bool is_shared,
                          rp_device **out_device)
{
    request wanted;
    RP_TRY(parse_spec(spec, &wanted));
    RP_TRY(rp_profile_find(options->device_profile, &wanted.profile));
    wanted.is_shared = is_shared;

    rp_status status = RP_OK;
    RP_TRY(rp_registry_lock_within_budget());
    rp_log_postpone();
    // Every caller needs its own permission to use a denied device, unless it names a private
    // context that was opened with permission.
    *out_device = is_shared ? find_open(wanted, wanted.index >= FIRST_PRIVATE_INDEX) : NULL;
    if (!*out_device)
        status = wanted.driver ? open_with_driver(wanted, false, options, out_device)
                               : open_best(wanted, options, out_device);
    rp_registry_unlock();
    rp_log_resume();

    if (status == RP_ERROR_NO_DEVICE || status == RP_ERROR_DEVICE || status == RP_ERROR_DEVICE_LOST)
        rp_error_set("%s" RP_DOCTOR_ADVICE, rp_last_error());
    return status != RP_OK && wanted.driver ? rp_fail_within(status, "%s", spec) : status;
}

static rp_status open_preview(const char *spec, const rp_device_options *options,
                              rp_device **out_device)
{
    request wanted;
    rp_platform *platform;
    RP_TRY(parse_spec(spec, &wanted));
    RP_TRY(rp_preview_driver.discover(options, &platform));
    const rp_device_info *board = platform->devices;
    rp_status status = rp_check_denial(board, options->allow_denied);
    if (wanted.driver && (wanted.driver->api != board->api || wanted.index > 0))
        status = rp_fail(RP_ERROR_NO_DEVICE, "%s: the only GPU of the profile %s is %s", spec,
                         board->profile, board->spec);
    if (status != RP_OK) {
        rp_preview_driver.forget(platform);
        return status;
    }
    RP_TRY(rp_preview_driver.open(platform, 0, options, out_device));
    // The device keeps its spec, but no request names its driver.
    return lock_and_enroll(*out_device, true);
}

rp_status rp_device_terms_check(const rp_device_terms *terms)
{
    const rp_profile *profile;
    RP_TRY(rp_profile_find(terms->device_profile, &profile));
    if (terms->preview && !profile)
        return rp_fail(RP_ERROR_ARGUMENT, "a preview needs a device profile, such as rpi4");
    return RP_OK;
}

bool rp_device_may_exist(void)
{
    // A driver that the user names may need no node that is known here.
    static const char *const variables[] = {
        "REDPOLL_VULKAN_LIBRARY", "VK_DRIVER_FILES",   "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES",
        "REDPOLL_OPENCL_LIBRARY", "OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"};
    for (size_t i = 0; i < RP_COUNT_OF(variables); i++) {
        if (rp_environment(variables[i]))
            return true;
    }
    return rp_machine_gpu_kinds() != 0;
}

rp_status rp_device_open_on_terms(const char *spec, const rp_device_terms *terms,
                                  rp_device **out_device)
{
    *out_device = NULL;
    RP_TRY(rp_device_terms_check(terms));
    rp_device_options options = {.size = sizeof options,
                                 .queue_count = 1,
                                 .allow_denied = terms->allow_denied,
                                 .device_profile = terms->device_profile};
    return terms->preview ? open_preview(spec, &options, out_device)
                          : open_any(spec, &options, true, out_device);
}

static rp_status check_queue_count(uint32_t *count)
{
    if (*count > RP_MAX_QUEUES)
        return rp_fail(RP_ERROR_LIMIT, "a device may have %d queues, not %u", RP_MAX_QUEUES,
                       *count);
    *count += !*count;
    return RP_OK;
}

static rp_status clear_result(rp_device **out_device)
{
    if (!out_device)
        return rp_fail(RP_ERROR_ARGUMENT, "out_device is NULL");
    *out_device = NULL;
    return RP_OK;
}

rp_status rp_device_open(const char *spec, const rp_device_options *options, rp_device **out_device)
{
    rp_device_options checked;
    RP_TRY(clear_result(out_device));
    RP_TRY(rp_options_read(options, &checked, sizeof checked, "rp_device_options"));
    RP_TRY(check_queue_count(&checked.queue_count));
    if (checked.vulkan_extension_count && !checked.vulkan_extensions)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_device_options.vulkan_extensions is NULL");
    return open_any(spec, &checked, !options, out_device);
}

rp_status rp_device_adopt_vulkan(const rp_vulkan_handles *handles, rp_device **out_device)
{
    rp_vulkan_handles checked;
    RP_TRY(clear_result(out_device));
    RP_TRY(rp_options_read(handles, &checked, sizeof checked, "rp_vulkan_handles"));
    RP_TRY(check_queue_count(&checked.queue_count));
    if (!checked.instance || !checked.physical_device || !checked.device)
        return rp_fail(RP_ERROR_ARGUMENT, "adopting needs an instance, physical device and device");
    RP_TRY(rp_vulkan_adopt(&checked, out_device));
    return lock_and_enroll(*out_device, false);
}

rp_status rp_device_adopt_opencl(const rp_opencl_handles *handles, rp_device **out_device)
{
    rp_opencl_handles checked;
    RP_TRY(clear_result(out_device));
    RP_TRY(rp_options_read(handles, &checked, sizeof checked, "rp_opencl_handles"));
    RP_TRY(check_queue_count(&checked.queue_count));
    if (!checked.context || !checked.device)
        return rp_fail(RP_ERROR_ARGUMENT, "adopting needs a context and a device");
    RP_TRY(rp_opencl_adopt(&checked, out_device));
    return lock_and_enroll(*out_device, false);
}
