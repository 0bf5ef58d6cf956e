// Errors, logging and the library's version.
//
// The library never aborts, exits or prints. A call that can fail returns an rp_status and leaves a
// message for rp_last_error(). When it fails, its `out_` handles are NULL.
#ifndef REDPOLL_STATUS_H
#define REDPOLL_STATUS_H

#if defined(__GNUC__)
#define RP_API __attribute__((visibility("default")))
#else
#define RP_API
#endif

#if defined(__ARM_SIZEOF_MINIMAL_ENUM) && __ARM_SIZEOF_MINIMAL_ENUM < 4
#error "Redpoll's enums have the size of an int: compile without -fshort-enums"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define RP_VERSION_MAJOR 1
#define RP_VERSION_MINOR 0
#define RP_VERSION_PATCH 0

typedef enum rp_status {
    RP_OK = 0,
    RP_ERROR_ARGUMENT = 1,    // The call was wrong: fix the program or its input.
    RP_ERROR_IO = 2,          // A file could not be read or written.
    RP_ERROR_FORMAT = 3,      // A model, kernel or other file is damaged or of another kind.
    RP_ERROR_UNSUPPORTED = 4, // Valid, but not on this device or in this version.
    RP_ERROR_MEMORY = 5,      // Host or device memory ran out.
    RP_ERROR_NO_DEVICE = 6,   // The device that was named is absent or cannot be opened.
    RP_ERROR_DEVICE = 7,      // The driver failed a call. The device may still work.
    RP_ERROR_DEVICE_LOST = 8, // The device is gone: release its objects and open it again.
    RP_ERROR_TIMEOUT = 9,     // The time ran out first.
    RP_ERROR_CANCELLED = 10,  // The caller stopped the work.
    RP_ERROR_LIMIT = 11,      // The input exceeds a stated limit.
    RP_ERROR_INTERNAL = 12,   // A fault in Redpoll: please report it.
} rp_status;

// The message of this thread's latest failure. It is valid until the thread's next call.
RP_API const char *rp_last_error(void);

// A short static name, such as "unsupported".
RP_API const char *rp_status_name(rp_status status);

// The version of the library that is loaded, as a static "major.minor.patch".
RP_API const char *rp_version(void);

// Finds what a misspelt name may have meant, as the library's own messages do. Call it for each
// valid name, with `best` NULL at first and then the last result. It returns `candidate` if that is
// like `typed` and more so than `best`, and otherwise `best`. Thread-safe.
RP_API const char *rp_suggest(const char *typed, const char *best, const char *candidate);

typedef enum rp_log_level {
    RP_LOG_ERROR = 1,
    RP_LOG_WARNING = 2,
    RP_LOG_INFO = 3,
    RP_LOG_DEBUG = 4,
} rp_log_level;

// The callback may be called from any thread, one call at a time. It may call into the library, but
// not on the object whose call is logging.
typedef void (*rp_log_callback)(void *user_data, rp_log_level level, const char *message);

// Sends messages up to `level` to `callback`; NULL, the default, drops them. Thread-safe.
RP_API void rp_log_set_callback(rp_log_callback callback, void *user_data, rp_log_level level);

#ifdef __cplusplus
}
#endif

#endif
