// The files by which a loader finds its drivers, and the variables that can hide them.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/os/environment.h"
#include "doctor/doctor.h"

#define OPENCL_FOLDER "/etc/OpenCL/vendors"
#define VULKAN_DATA_FOLDERS "/usr/local/share:/usr/share"

static const struct {
    rp_api api; // 0 stands for both APIs.
    const char *name;
    const char *effect;
} filters[] = {
    {RP_API_VULKAN, "VK_LOADER_DRIVERS_SELECT", "hides the drivers that it does not match"},
    {RP_API_VULKAN, "VK_LOADER_DRIVERS_DISABLE", "hides the drivers that it matches"},
    {RP_API_VULKAN, "VK_INSTANCE_LAYERS", "puts layers between Redpoll and the driver"},
    {RP_API_VULKAN, "MESA_VK_DEVICE_SELECT", "reorders devices, and with a ! hides the others"},
    {RP_API_VULKAN, "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "hides all devices but one"},
    {RP_API_OPENCL, "CUDA_VISIBLE_DEVICES", "hides the NVIDIA GPUs that it does not list"},
    {RP_API_OPENCL, "ROCR_VISIBLE_DEVICES", "hides the AMD GPUs that it does not list"},
    {RP_API_OPENCL, "GPU_DEVICE_ORDINAL", "hides the AMD GPUs that it does not list"},
    {RP_API_OPENCL, "POCL_DEVICES", "hides the devices of PoCL that it does not list"},
    {0, "REDPOLL_DEVICE_PROFILE", "cuts devices down to a board's limits"},
};

static void report_variable(rp_diagnosis *d, rp_check_outcome outcome, const char *code,
                            const char *name, const char *effect)
{
    rp_doctor_add(d, outcome, code, name,
                  rp_doctor_format(d, "it is \"%s\", %s", rp_environment(name), effect),
                  rp_doctor_format(d, "If that is not meant: unset %s", name));
}

void rp_doctor_check_variables(rp_diagnosis *d, rp_api api)
{
    for (size_t i = 0; i < RP_COUNT_OF(filters); i++) {
        if ((!filters[i].api || filters[i].api == api) && rp_environment(filters[i].name))
            report_variable(d, RP_CHECK_WARNING, "variable-filters", filters[i].name,
                            rp_doctor_format(d, "and %s", filters[i].effect));
    }
}

static bool is_listed(const rp_text_list *list, const char *path)
{
    struct stat wanted, each;
    bool exists = stat(path, &wanted) == 0;
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], path) == 0)
            return true;
        if (exists && stat(list->items[i], &each) == 0 && each.st_dev == wanted.st_dev &&
            each.st_ino == wanted.st_ino)
            return true;
    }
    return false;
}

// Adds a manifest, or those of a folder. Returns false if there is none.
static bool add_place(rp_diagnosis *d, rp_text_list *list, const char *place, rp_api api)
{
    struct stat found;
    if (stat(place, &found) != 0)
        return false;
    rp_text_list files = {&place, 1};
    if (S_ISDIR(found.st_mode))
        files = rp_doctor_glob(
            d, rp_doctor_format(d, "%s/*.%s", place, api == RP_API_VULKAN ? "json" : "icd"));
    for (size_t i = 0; i < files.count; i++) {
        if (!is_listed(list, files.items[i]))
            rp_doctor_append(d, list, files.items[i]);
    }
    return files.count > 0;
}

static void add_variable(rp_diagnosis *d, rp_text_list *list, const char *name, rp_api api)
{
    rp_text_list places = rp_doctor_split(d, rp_environment(name), api == RP_API_VULKAN ? ":" : "");
    for (size_t i = 0; i < places.count; i++) {
        const char *place = places.items[i];
        // ocl-icd also takes the name of a manifest in the usual folder.
        if (api == RP_API_OPENCL && !strchr(place, '/') &&
            add_place(d, list, rp_doctor_format(d, OPENCL_FOLDER "/%s", place), api))
            continue;
        if (!add_place(d, list, place, api))
            report_variable(d, RP_CHECK_FAILED, "variable-points-nowhere", name,
                            rp_doctor_format(d, "but there is no driver's manifest at %s", place));
    }
}

static void report_hidden(rp_diagnosis *d, const char *name, const rp_text_list *usual,
                          const rp_text_list *used)
{
    const char *hidden = NULL;
    for (size_t i = 0; i < usual->count; i++) {
        if (!is_listed(used, usual->items[i]))
            hidden = rp_doctor_join(d, hidden, usual->items[i]);
    }
    if (hidden)
        report_variable(d, RP_CHECK_WARNING, "variable-hides-drivers", name,
                        rp_doctor_format(d, "and hides %s", hidden));
}

static const char *setting_or(const char *name, const char *otherwise)
{
    const char *value = rp_doctor_variable(name);
    return value ? value : otherwise;
}

static rp_text_list search_vulkan_folders(rp_diagnosis *d, const char *data_folders)
{
    const char *home = setting_or("HOME", "/nonexistent");
    const char *all = rp_doctor_format(
        d, "%s:%s:/etc:%s:%s",
        setting_or("XDG_CONFIG_HOME", rp_doctor_format(d, "%s/.config", home)),
        setting_or("XDG_CONFIG_DIRS", "/etc/xdg"),
        setting_or("XDG_DATA_HOME", rp_doctor_format(d, "%s/.local/share", home)), data_folders);
    rp_text_list folders = rp_doctor_split(d, all, ":"), manifests = {0};
    for (size_t i = 0; i < folders.count; i++)
        add_place(d, &manifests, rp_doctor_format(d, "%s/vulkan/icd.d", folders.items[i]),
                  RP_API_VULKAN);
    return manifests;
}

static const char *first_set(const char *name, const char *older_name)
{
    if (rp_doctor_variable(name))
        return name;
    return rp_doctor_variable(older_name) ? older_name : NULL;
}

rp_text_list rp_doctor_find_manifests(rp_diagnosis *d, rp_api api)
{
    rp_text_list usual = {0}, used = {0};
    if (api == RP_API_VULKAN)
        usual = search_vulkan_folders(d, VULKAN_DATA_FOLDERS);
    else
        add_place(d, &usual, OPENCL_FOLDER, api);

    const char *override = api == RP_API_VULKAN
                               ? first_set("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
                               : first_set("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH");
    if (override) {
        add_variable(d, &used, override, api);
        report_hidden(d, override, &usual, &used);
    } else if (api == RP_API_VULKAN) {
        used = search_vulkan_folders(d, setting_or("XDG_DATA_DIRS", VULKAN_DATA_FOLDERS));
        add_variable(d, &used, "VK_ADD_DRIVER_FILES", api);
        report_hidden(d, "XDG_DATA_DIRS", &usual, &used);
    }
    return override || api == RP_API_VULKAN ? used : usual;
}

// The value of "library_path", which is all that is needed of the JSON.
static const char *find_library_path(rp_diagnosis *d, const char *json)
{
    const char *key = "\"library_path\"", *at = strstr(json, key);
    if (!at || !strrchr(at, '}'))
        return NULL;
    at += strlen(key);
    at += strspn(at, " \t\r\n:");
    if (*at++ != '"')
        return NULL;
    char path[PATH_MAX];
    size_t length = 0;
    for (; *at && *at != '"' && length < sizeof path; at++)
        path[length++] = *(at += *at == '\\' && at[1]);
    return *at == '"' ? rp_doctor_format(d, "%.*s", (int)length, path) : NULL;
}

const char *rp_doctor_parse_manifest(rp_diagnosis *d, rp_api api, const char *path,
                                     const char *text)
{
    if (api == RP_API_OPENCL) {
        rp_text_list lines = rp_doctor_split(d, text, "\r\n");
        if (strncmp(text, "\177ELF", 4) == 0) // ocl-icd also takes a driver for its manifest.
            return path;
        return lines.count ? lines.items[0] : NULL;
    }
    const char *library = find_library_path(d, text);
    if (!library || !*library)
        return NULL;
    bool is_relative = *library != '/' && strchr(library, '/');
    return is_relative ? rp_doctor_format(d, "%.*s%s", (int)(basename(path) - path), path, library)
                       : library;
}

const char *rp_doctor_read_manifest(rp_diagnosis *d, rp_api api, const char *path)
{
    const char *text = rp_doctor_read(d, path);
    if (!text) {
        rp_doctor_add(d, RP_CHECK_FAILED, "manifest-unreadable", path,
                      rp_doctor_format(d, "it cannot be read: %s", strerror(errno)),
                      rp_doctor_format(d, "Install the driver again, or: sudo chmod a+r %s", path));
        return NULL;
    }
    const char *library = rp_doctor_parse_manifest(d, api, path, text);
    if (!library)
        rp_doctor_add(d, RP_CHECK_FAILED, "manifest-damaged", path, "it names no library",
                      "Install the driver again, or remove the file");
    return library;
}
