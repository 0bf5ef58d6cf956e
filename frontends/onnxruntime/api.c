// The library's entry points, and its table of calls.
#include "objects.h"

#define EXPORTED __attribute__((visibility("default")))

// This is the release that the library gives as its own. Programs for a few later ones work too,
// since their tables are known to fit in ours.
#define RELEASE "1.29.0"

enum {
    LATEST_API_VERSION = 32
};

EXPORTED const OrtApiBase *OrtGetApiBase(void);
EXPORTED OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                 int uses_arena);

// The calls that are not served take no notice of their arguments. In every calling convention of
// Linux, such a function can stand for one that has any parameters.

static OrtStatus *give_null(void)
{
    return NULL;
}

#define SERVED(name)
#define IGNORED(name)
#define EMPTY(name)
#define LACKED(name)                                                             \
    static OrtStatus *lack_##name(void)                                          \
    {                                                                            \
        return ort_fail(ORT_NOT_IMPLEMENTED, "Redpoll lacks OrtApi::%s", #name); \
    }
#include "slots.h"

typedef void (*slot)(void);

#define SERVED(name) (slot) ort_##name,
#define IGNORED(name) (slot) give_null,
#define EMPTY(name) (slot) give_null,
#define LACKED(name) (slot) lack_##name,
static const slot table[] = {
#include "slots.h"
};

// The table only grows at its end, so one serves every version.
static const OrtApi *get_api(uint32_t version)
{
    return version >= 1 && version <= LATEST_API_VERSION ? (const OrtApi *)table : NULL;
}

static const char *get_release(void)
{
    return RELEASE;
}

const OrtApiBase *OrtGetApiBase(void)
{
    static const OrtApiBase base = {get_api, get_release};
    return &base;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options, int uses_arena)
{
    (void)options, (void)uses_arena;
    return NULL;
}

const char *ort_GetBuildInfoString(void)
{
    return "Redpoll, with the interface of ONNX Runtime " RELEASE;
}
