// The interface between the device layer and its drivers, for Vulkan and OpenCL. The layer checks
// every argument first and does all the ordering, so a driver only translates. A driver's own
// structs start with the ones here.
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
    rp_event_list ready; // Submissions that wait for nothing but their turn.
    // Submissions that the driver has, in the order in which they will finish.
    rp_event_list issued;
    bool issuing;  // A thread is handing a submission to the driver.
    bool watching; // A thread is waiting for the first issued submission to finish.
    // How many unfinished submissions have no caller waiting for them. The worker sees to those.
    size_t unattended;
    // When a wait timed out, if nothing has finished since. Otherwise it is 0.
    double abandoned_at;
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
    rp_kernel *kernels; // The kernels that are alive. The list holds no references.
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

// The application's memory behind an imported tensor.
typedef struct rp_imported {
    rp_import memory;     // Its `kind` is 0 if the tensor is not imported.
    bool owns_descriptor; // The descriptor in `memory` is the library's duplicate.
    void *mapping;        // The whole of the descriptor's memory, if the library has mapped it.
    size_t size;          // The tensor's bytes.
    // Where the tensor starts, if the driver cannot use the memory. It then has storage of its own,
    // and the bytes are copied around each submission.
    uint8_t *copied;
    const char *copy_reason;
} rp_imported;

// The storage of a tensor or an image.
typedef struct rp_buffer {
    rp_device *device;
    rp_memory memory;
    size_t size;
    rp_image_options image; // Its width is 0 for a tensor.
    rp_imported imported;

    // The driver sets these.
    uint64_t handle;
    void *mapped;
    bool mirrored; // `mapped` is a mirror: a copy that the driver syncs around each submission.

    // The unfinished work that uses the buffer. The event lock guards these.
    rp_event *writer;
    struct rp_claim *readers; // Those that came after the writer.
} rp_buffer;

struct rp_kernel {
    rp_refcount refs;
    rp_device *device;
    rp_kernel *next;
    rp_hash key;
    char name[64];

    // The driver sets these.
    rp_kernel_info info;
    // A C struct of the parameters is padded to a multiple of this.
    uint32_t parameter_alignment;
    // The format that each image binding needs, or zeros if any will do.
    rp_pixel_format formats[RP_MAX_BINDINGS];
};

// One compilation of a kernel. `cached` is what an earlier compilation of the same kernel left in
// `result`.
typedef struct rp_compilation {
    const rp_kernel_code *code;
    rp_kernel_options options;
    const void *cached;
    size_t cached_size;
    bool used_cached;
    bool wants_result;
    void *result; // The driver allocates it with rp_alloc(), or leaves it NULL.
    size_t result_size;
    // If the driver refuses the kernel for its workgroup, how many invocations it would allow it.
    uint32_t group_limit;
} rp_compilation;

// As rp_kernel_create(), and gives that `group_limit`, or 0.
rp_status rp_kernel_create_or_limit(rp_device *device, const rp_kernel_code *code,
                                    const rp_kernel_options *options, rp_kernel **out_kernel,
                                    uint32_t *out_group_limit);

// A batch is a recording in the driver's form. It serves one submission at a time, and is reused.
typedef struct rp_batch {
    struct rp_batch *next;
    const rp_recording *recording;
    uint32_t queue;
    uint64_t parameter_version; // The version of the parameters that it was last issued with.
    double *seconds;            // The time of each timestamp.
} rp_batch;

// Where to look for an API's library.
typedef struct rp_library_search {
    const char *variable;     // An environment variable. If it is set, it names the only candidate.
    const char *const *names; // The candidates, in order of preference. The list ends in NULL.
    bool prefers_linked;      // Functions that the process already has come before those names.
    // Returns the name of a function that a candidate lacks, or NULL if it has them all.
    const char *(*find_missing)(void *library);
} rp_library_search;

// Receives one value of the list that is called `key`, such as one of the "extensions".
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

    // Loads the API and lists its devices. If there are none, it fails with RP_ERROR_NO_DEVICE and
    // the reason.
    rp_status (*discover)(const rp_device_options *options, rp_platform **out_platform);
    void (*forget)(rp_platform *platform);

    // Tells the doctor what is known of a device beyond its rp_device_info.
    rp_status (*list_details)(const rp_platform *platform, size_t index, rp_detail_sink add);

    // Opens a device, and takes over `platform` whatever the outcome. `options->queue_count` is at
    // least 1.
    rp_status (*open)(rp_platform *platform, size_t index, const rp_device_options *options,
                      rp_device **out_device);
    void (*close)(rp_device *device);

    rp_status (*create_buffer)(rp_buffer *buffer);
    void (*destroy_buffer)(rp_buffer *buffer);

    // Optional: takes the place of `create_buffer` for imported memory. If the driver cannot use
    // the memory, this returns a static phrase that says why, and leaves the buffer as it was.
    const char *(*import_buffer)(rp_buffer *buffer);

    rp_status (*create_kernel)(rp_kernel *kernel, rp_compilation *compilation);
    void (*destroy_kernel)(rp_kernel *kernel);

    rp_status (*create_batch)(rp_batch *batch);
    void (*destroy_batch)(rp_batch *batch);

    // Starts the batch after all the work that its queue was given before. `changed` says that
    // `parameters` differ from those of the batch's last issue. One thread at a time issues on a
    // queue. After a failure, none of the batch is running.
    rp_status (*issue)(rp_batch *batch, const uint8_t *parameters, bool changed);

    // Blocks until the batch is done, the host can see what it wrote, and `seconds` is filled.
    rp_status (*wait)(rp_batch *batch);
};

extern const rp_driver rp_vulkan_driver;
extern const rp_driver rp_opencl_driver;
extern const rp_driver rp_preview_driver;

// These open a device, as rp_driver.open does, from an application's handles.
rp_status rp_vulkan_adopt(const rp_vulkan_handles *handles, rp_device **out_device);
rp_status rp_opencl_adopt(const rp_opencl_handles *handles, rp_device **out_device);

// What the layer offers the drivers.

// Opens `path` or, if that is NULL, the first candidate that serves. If none does, the message has
// each reason. The handle is for rp_dynlib_find().
rp_status rp_library_open(const rp_library_search *search, const char *path, void **out_library);

// Fails with a message that the API's loader found no driver. `variables` lists the environment
// variables that tell the loader where to look, and ends in NULL. The message names those that are
// set.
rp_status rp_library_fail_no_driver(const char *api, const char *const *variables);

// Gives the workgroup size that `options` asks for, or the default if it asks for none.
void rp_kernel_choose_group(const rp_device *device, const rp_kernel_options *options,
                            uint32_t group_size[3]);

// Whether `options` asks for a workgroup size at all.
bool rp_kernel_asks_for_group(const rp_kernel_options *options);

// Replaces `group_size` with the size that the code declares, and fails if `options` asks for
// another.
rp_status rp_kernel_fix_group(const rp_kernel_options *options, const uint32_t declared[3],
                              uint32_t group_size[3]);

// Gives the 32 bits of specialisation constant `id`, for code that declares its type as `declared`.
// Returns false if the value does not fit that type.
bool rp_kernel_convert_constant(const rp_kernel_options *options, size_t id, rp_dtype declared,
                                uint32_t *out_word);

// Fails if the kernel that `info` describes passes one of the device's limits.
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
