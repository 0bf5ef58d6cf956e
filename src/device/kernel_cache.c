#include "device/kernel_cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/environment.h"

enum {
    KEY_DIGITS = 32,
    // The files whose names start with the same digit form a shelf. Each shelf is trimmed
    // separately, so that a trim examines only a sixteenth of the files.
    SHELF_BYTES = RP_KERNEL_CACHE_BYTES / 16,
    // A file's time of modification records its last use, but only to within this many seconds, so
    // that most uses write nothing.
    FRESH_SECONDS = 24 * 60 * 60,
};

// A file is a checksum, then the driver's bytes. Drivers may crash on bytes that are damaged or
// from another version, so the checksum covers all that they depend on.
typedef struct cache_entry {
    char path[PATH_MAX];
    rp_hash key;
} cache_entry;

static rp_status choose_folder(rp_device *device, const char *folder, bool overrides)
{
    if (!device)
        return rp_fail(RP_ERROR_ARGUMENT, "the device is NULL");
    char *copy = folder ? rp_strdup(folder) : NULL;
    if (folder && !copy)
        return RP_ERROR_MEMORY;
    char *unwanted = copy;
    rp_mutex_lock(&device->lock);
    if (overrides || (folder && !device->is_cache_folder_chosen)) {
        unwanted = device->cache_folder;
        device->cache_folder = copy;
        device->is_cache_folder_chosen = true;
    }
    rp_mutex_unlock(&device->lock);
    rp_free(unwanted);
    return RP_OK;
}

rp_status rp_device_set_cache_folder(rp_device *device, const char *folder)
{
    if (folder && !*folder)
        return rp_fail(RP_ERROR_ARGUMENT, "the folder's name is empty: pass NULL for no cache");
    return choose_folder(device, folder, true);
}

rp_status rp_device_use_user_cache(rp_device *device)
{
    char folder[PATH_MAX];
    bool has_cache = rp_user_cache_path("kernels", folder, sizeof folder);
    return choose_folder(device, has_cache ? folder : NULL, false);
}

// Works out the key and path of a kernel's file. Returns false if the device keeps no cache.
static bool locate(const rp_kernel *kernel, cache_entry *entry)
{
    rp_device *device = kernel->device;
    const rp_device_info *info = &device->info;
    entry->key = kernel->key;
    rp_hash_text(&entry->key, rp_version());
    rp_hash_text(&entry->key, rp_kernel_prelude(info->api));
    rp_hash_text(&entry->key, info->name);
    rp_hash_text(&entry->key, info->driver);
    rp_hash_number(&entry->key, info->device_id);
    rp_hash_number(&entry->key, info->features);
    rp_hash_number(&entry->key, info->limits.group_invocations);
    rp_hash_number(&entry->key, sizeof(void *));
    rp_hash_number(&entry->key, sizeof(rp_kernel_info)); // OpenCL keeps one in the file.

    int length = 0;
    rp_mutex_lock(&device->lock);
    if (device->cache_folder && !(device->quirks & RP_QUIRK_NO_KERNEL_CACHE))
        length =
            snprintf(entry->path, sizeof entry->path, "%s/%016" PRIx64 "%016" PRIx64 ".%s",
                     device->cache_folder, entry->key.high, entry->key.low, device->driver->name);
    rp_mutex_unlock(&device->lock);
    return length > 0 && (size_t)length < sizeof entry->path;
}

static rp_hash checksum(const cache_entry *entry, const void *data, size_t size)
{
    rp_hash sum = entry->key;
    rp_hash_bytes(&sum, data, size);
    return sum;
}

static void offer(const cache_entry *entry, const rp_file_contents *file,
                  rp_compilation *compilation)
{
    rp_hash stored;
    if (file->size <= sizeof stored)
        return;
    memcpy(&stored, file->data, sizeof stored);
    const uint8_t *data = file->data + sizeof stored;
    size_t size = file->size - sizeof stored;
    if (rp_hash_equal(stored, checksum(entry, data, size))) {
        compilation->cached = data;
        compilation->cached_size = size;
    }
}

static void note_use(const cache_entry *entry)
{
    rp_file_info info;
    if (rp_path_describe(entry->path, &info) && rp_clock_date() - info.modified > FRESH_SECONDS)
        rp_path_touch(entry->path);
}

// Drafts that a killed process left count too. A user's own files in the folder do not.
static bool is_on_shelf(const char *name, const char *newest)
{
    return *name == *newest && strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           (strncmp(name + KEY_DIGITS, ".vulkan", 7) == 0 ||
            strncmp(name + KEY_DIGITS, ".opencl", 7) == 0);
}

// What one pass over the cache's folder learns about a shelf.
typedef struct shelf_survey {
    const char *folder;
    const char *newest; // The name of the file that was just stored, which is never removed.
    uint64_t bytes;
    char oldest[PATH_MAX]; // The path of the least recently used of the other files, or "".
    int64_t oldest_time;
} shelf_survey;

static void survey_file(void *context, const char *name)
{
    shelf_survey *survey = context;
    char path[PATH_MAX];
    rp_file_info info;
    if (!is_on_shelf(name, survey->newest) ||
        snprintf(path, sizeof path, "%s/%s", survey->folder, name) >= PATH_MAX ||
        !rp_path_describe(path, &info))
        return;
    survey->bytes += info.size;
    if (strcmp(name, survey->newest) != 0 &&
        (!*survey->oldest || info.modified < survey->oldest_time)) {
        memcpy(survey->oldest, path, sizeof path);
        survey->oldest_time = info.modified;
    }
}

// Removes the least recently used files of the entry's shelf, until the shelf is not too full.
static void trim_shelf(cache_entry *entry)
{
    char *slash = strrchr(entry->path, '/');
    *slash = '\0';
    shelf_survey survey;
    do {
        survey = (shelf_survey){.folder = entry->path, .newest = slash + 1};
        rp_folder_list(survey.folder, survey_file, &survey);
    } while (survey.bytes > SHELF_BYTES && rp_path_remove(survey.oldest));
    *slash = '/';
}

static void store(cache_entry *entry, const void *data, size_t size)
{
    rp_hash sum = checksum(entry, data, size);
    uint8_t *bytes = rp_alloc(sizeof sum + size, 1);
    if (!bytes)
        return;
    memcpy(bytes, &sum, sizeof sum);
    memcpy(bytes + sizeof sum, data, size);
    rp_file_make_folders(entry->path);
    if (rp_file_replace(entry->path, bytes, sizeof sum + size) != RP_OK)
        rp_log(RP_LOG_INFO, "a compiled kernel was not kept: %s", rp_last_error());
    rp_free(bytes);
    trim_shelf(entry);
}

rp_status rp_kernel_compile(rp_kernel *kernel, rp_compilation *compilation)
{
    cache_entry entry;
    rp_file_contents file = {0};
    compilation->wants_result = locate(kernel, &entry);
    if (compilation->wants_result && rp_file_read(entry.path, &file) == RP_OK)
        offer(&entry, &file, compilation);

    rp_status status = kernel->device->driver->create_kernel(kernel, compilation);
    rp_file_free(&file);
    if (status == RP_OK) {
        bool loaded = compilation->used_cached;
        rp_device_count(kernel->device,
                        loaded ? RP_COUNTER_KERNELS_LOADED : RP_COUNTER_KERNELS_COMPILED, 1);
        if (compilation->result)
            store(&entry, compilation->result, compilation->result_size);
        else if (loaded)
            note_use(&entry);
    }
    rp_free(compilation->result);
    return status;
}
