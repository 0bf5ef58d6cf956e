// What the device layer asks of Vulkan and OpenCL. It checks every argument first and does all the
// ordering, so a driver only translates. A driver's own structs start with the ones here.
#ifndef RP_DEVICE_DRIVER_H
#define RP_DEVICE_DRIVER_H

#include "base/containers/hash.h"
#include "base/os/lock.h"
#include "base/refcount.h"
#include "base/tensor.h"
#include "device/quirks/quirks.h"
#include "redpoll/compute.h"

enum {
    RP_MAX_QUEUES = 16,
    // The dialect's GLSL prelude keeps the specialisation constants from here on for itself.
    RP_FIRST_RESERVED_CONSTANT = 1000,
    // Storage is padded to this, so that a kernel can take the last bytes as a word.
    RP_WORD_BYTES = 4,
};

typedef struct rp_driver rp_driver;
typedef struct rp_recording rp_recording;

// An API's library, loaded, and the devices that it offers.
typedef struct rp_platform {
    rp_device_info *devices;
    size_t device_count;
} rp_platform;

// A list of events, linked through the events themselves.
typedef struct rp_event_list {
    rp_event *first;
    rp_event *last;
    size_t count;
} rp_event_list;

// The event lock guards all of a queue.
typedef struct rp_queue {
    rp_event_list ready;  // Submissions that wait for nothing but their turn.
    rp_event_list issued; // Those that the driver has, in the order in which they will finish.
    bool issuing;         // A thread is handing one to the driver.
    bool watching;        // A thread is waiting for the first that was issued.
    size_t unattended;    // How many unfinished ones have no caller waiting to drive them.
    double abandoned_at;  // When a wait ran out, if nothing has finished since. Otherwise 0.
    struct rp_worker *worker;
} rp_queue;

struct rp_device {
    rp_refcount refs;
    const rp_driver *driver;
    rp_device_info info;
    uint32_t quirks; // Bits of rp_quirk.
    atomic_uint_least64_t counters[RP_COUNTER_KERNELS_LOADED + 1];
    atomic_bool lost;
    const char *why_lost; // NULL unless a fork was the cause.

    // The registry's lock guards these.
    rp_device *next_open;
    bool best_of_api;
    bool best_of_all;

    // `lock` guards these, and what the driver shares between buffers.
    rp_mutex lock;
    rp_kernel *kernels; // Holds no references.
    char *cache_folder;
    bool is_cache_folder_chosen;

    // The event lock guards these.
    rp_queue queues[RP_MAX_QUEUES];
    rp_event_list spare_events;
    size_t unfinished;
    uint64_t finished;
    rp_device *next_unused;
};

typedef struct rp_pixel_format {
    rp_dtype dtype;
    uint32_t channels;
    bool normalized;
} rp_pixel_format;

// The storage of a tensor or an image.
typedef struct rp_buffer {
    rp_device *device;
    rp_memory memory;
    size_t size;
    rp_image_options image; // Its width is 0 for a tensor.

    // The driver sets these.
    uint64_t handle;
    void *mapped;
    bool mirrored; // `mapped` is a copy, which the driver syncs around each submission.

    // The unfinished work that uses it. The event lock guards these.
    rp_event *writer;
    struct rp_claim *readers; // Since the writer.
} rp_buffer;

struct rp_kernel {
    rp_refcount refs;
    rp_device *device;
    rp_kernel *next;
    rp_hash key;
    char name[64];

    // The driver sets these.
    rp_kernel_info info;
    uint32_t parameter_alignment;             // To which a C struct of the parameters is padded.
    rp_pixel_format formats[RP_MAX_BINDINGS]; // Of each image binding. Zero if any will do.
};

// One compilation. `cached` is what an earlier one of the same kernel left in `result`.
typedef struct rp_compilation {
    const rp_kernel_code *code;
    rp_kernel_options options;
    const void *cached;
    size_t cached_size;
    bool used_cached;
    bool wants_result;
    void *result; // From rp_alloc(). The driver may leave it NULL.
    size_t result_size;
} rp_compilation;

// A recording in the driver's form. It is in flight once at a time, and then reused.
typedef struct rp_batch {
    struct rp_batch *next;
    const rp_recording *recording;
    uint32_t queue;
    uint64_t parameter_version; // Of its latest issue.
    double *seconds;            // For each timestamp.
} rp_batch;

// Where an API's library is.
typedef struct rp_library_search {
    const char *variable;     // Of the environment. If it is set, it names the only candidate.
    const char *const *names; // In order of preference. The list ends in NULL.
    bool prefers_linked;      // Functions that the process already has come before those names.
    // The name of a function that a candidate lacks, or NULL if it serves.
    const char *(*find_missing)(void *library);
} rp_library_search;

// Takes one value of the list `key`, such as one of the "extensions".
typedef void (*rp_detail_sink)(const char *key, const char *value);

// The layer allocates and zeroes kernels, buffers and batches at the sizes given here. It calls the
// destroy function after a create function that failed, too.
struct rp_driver {
    rp_api api;
    const char *name;
    size_t buffer_size;
    size_t kernel_size;
    size_t batch_size;
    const rp_library_search *library; // NULL if there is none to load.

    // Fails with RP_ERROR_NO_DEVICE and the reason if there are no devices.
    rp_status (*discover)(const rp_device_options *options, rp_platform **out_platform);
    void (*forget)(rp_platform *platform);

    // For a report: what is known of a device beyond its rp_device_info.
    rp_status (*list_details)(const rp_platform *platform, size_t index, rp_detail_sink add);

    // Takes over `platform`, whatever the outcome. `options->queue_count` is at least 1.
    rp_status (*open)(rp_platform *platform, size_t index, const rp_device_options *options,
                      rp_device **out_device);
    void (*close)(rp_device *device);

    rp_status (*create_buffer)(rp_buffer *buffer);
    void (*destroy_buffer)(rp_buffer *buffer);

    rp_status (*create_kernel)(rp_kernel *kernel, rp_compilation *compilation);
    void (*destroy_kernel)(rp_kernel *kernel);

    rp_status (*create_batch)(rp_batch *batch);
    void (*destroy_batch)(rp_batch *batch);

    // Starts the batch after all that its queue was given before. `parameters` are new to the batch
    // if `changed`. One thread at a time issues on a queue. After a failure nothing is running.
    rp_status (*issue)(rp_batch *batch, const uint8_t *parameters, bool changed);

    // Blocks until the batch is done, the host can see what it wrote, and `seconds` is filled.
    rp_status (*wait)(rp_batch *batch);
};

extern const rp_driver rp_vulkan_driver;
extern const rp_driver rp_opencl_driver;
extern const rp_driver rp_preview_driver;

// As rp_driver.open does, for an application's handles.
rp_status rp_vulkan_adopt(const rp_vulkan_handles *handles, rp_device **out_device);
rp_status rp_opencl_adopt(const rp_opencl_handles *handles, rp_device **out_device);

// What the layer offers the drivers.

// Opens `path` or, if that is NULL, the first candidate that serves. If none does, the message has
// each reason. The handle is for rp_dynlib_find().
rp_status rp_library_open(const rp_library_search *search, const char *path, void **out_library);

// Fails with the news that the loader has no driver, and names any of `variables`, a list that ends
// in NULL, that tells it where to look.
rp_status rp_library_fail_no_driver(const char *api, const char *const *variables);

// The group that `options` asks for, or the default where it asks for none.
void rp_kernel_choose_group(const rp_device *device, const rp_kernel_options *options,
                            uint32_t group_size[3]);

// Whether `options` asks for a group at all.
bool rp_kernel_asks_for_group(const rp_kernel_options *options);

// Replaces that choice with the size that the code declares, unless `options` asks for another.
rp_status rp_kernel_fix_group(const rp_kernel_options *options, const uint32_t declared[3],
                              uint32_t group_size[3]);

// The word of constant `id`, for code that declares it as `declared`. False if the value does not
// fit that type.
bool rp_kernel_convert_constant(const rp_kernel_options *options, size_t id, rp_dtype declared,
                                uint32_t *out_word);

// Holds `info` against the device's limits.
rp_status rp_kernel_check_limits(const rp_device *device, const rp_kernel_info *info);

static inline bool rp_buffer_is_image(const rp_buffer *buffer)
{
    return buffer->image.width != 0;
}

static inline void rp_device_count(rp_device *device, rp_counter counter, int64_t change)
{
    atomic_fetch_add_explicit(&device->counters[counter], (uint64_t)change, memory_order_relaxed);
}

#endif
