// Allocators, and descriptions of memory. A program's tensors are all on the host, whichever device
// computes.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

enum {
    ALIGNMENT = 64,
    ALLOCATOR_VERSION = 18, // The first that has `Reserve`. The later members are left out.
};

static const char host_name[] = "Cpu";
const OrtMemoryInfo ort_host_memory = {OrtDeviceAllocator, OrtMemTypeDefault};

static void *allocate(OrtAllocator *self, size_t size)
{
    (void)self;
    void *memory;
    return posix_memalign(&memory, ALIGNMENT, size ? size : 1) == 0 ? memory : NULL;
}

static void deallocate(OrtAllocator *self, void *memory)
{
    (void)self;
    free(memory);
}

static const OrtMemoryInfo *describe(const OrtAllocator *self)
{
    (void)self;
    return &ort_host_memory;
}

static OrtAllocator host_allocator = {ALLOCATOR_VERSION, allocate, deallocate, describe, allocate};

OrtStatus *ort_GetAllocatorWithDefaultOptions(OrtAllocator **out)
{
    *out = &host_allocator;
    return NULL;
}

OrtStatus *ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info,
                               OrtAllocator **out)
{
    (void)session, (void)info;
    return ort_GetAllocatorWithDefaultOptions(out);
}

OrtStatus *ort_AllocatorAlloc(OrtAllocator *allocator, size_t size, void **out)
{
    *out = allocator->Alloc(allocator, size);
    return *out || !size ? NULL : ort_fail_memory();
}

OrtStatus *ort_AllocatorFree(OrtAllocator *allocator, void *memory)
{
    allocator->Free(allocator, memory);
    return NULL;
}

OrtStatus *ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out)
{
    *out = allocator->Info(allocator);
    return NULL;
}

OrtStatus *ort_copy_text(OrtAllocator *allocator, const char *text, size_t size, char **out)
{
    if (!(*out = allocator->Alloc(allocator, size + 1)))
        return ort_fail_memory();
    memcpy(*out, text, size);
    (*out)[size] = '\0';
    return NULL;
}

OrtStatus *ort_set_text(char **place, const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return ort_fail_memory();
    free(*place);
    *place = copy;
    return NULL;
}

static OrtStatus *refuse_memory(const char *name)
{
    return ort_fail(ORT_NOT_IMPLEMENTED, "Redpoll takes tensors only in '%s' memory, not in '%s'",
                    host_name, name ? name : "");
}

OrtStatus *ort_CreateMemoryInfo(const char *name, OrtAllocatorType type, int id,
                                OrtMemType memory_type, OrtMemoryInfo **out)
{
    if (!name || strcmp(name, host_name) != 0)
        return refuse_memory(name);
    if (!(*out = malloc(sizeof **out)))
        return ort_fail_memory();
    **out = (OrtMemoryInfo){type, memory_type, id};
    return NULL;
}

OrtStatus *ort_CreateCpuMemoryInfo(OrtAllocatorType type, OrtMemType memory_type,
                                   OrtMemoryInfo **out)
{
    return ort_CreateMemoryInfo(host_name, type, 0, memory_type, out);
}

OrtStatus *ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device,
                                   uint32_t vendor, int32_t id, OrtDeviceMemoryType memory_type,
                                   size_t alignment, OrtAllocatorType type, OrtMemoryInfo **out)
{
    (void)vendor, (void)memory_type, (void)alignment;
    return device == OrtMemoryInfoDeviceType_CPU
               ? ort_CreateMemoryInfo(host_name, type, id, OrtMemTypeDefault, out)
               : refuse_memory(name);
}

void ort_ReleaseMemoryInfo(OrtMemoryInfo *info)
{
    free(info);
}

OrtStatus *ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out)
{
    bool are_equal = a->allocator_type == b->allocator_type && a->memory_type == b->memory_type &&
                     a->id == b->id;
    *out = are_equal ? 0 : -1;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out)
{
    (void)info;
    *out = host_name;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out)
{
    *out = info->id;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out)
{
    *out = info->memory_type;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out)
{
    *out = info->allocator_type;
    return NULL;
}

void ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out)
{
    (void)info;
    *out = OrtMemoryInfoDeviceType_CPU;
}

// An arena's settings and a container of packed weights change no result, so neither holds
// anything. A program needs only a pointer that is not NULL.

OrtStatus *ort_CreateArenaCfg(size_t most_bytes, int strategy, int first_bytes, int dead_bytes,
                              OrtArenaCfg **out)
{
    (void)most_bytes, (void)strategy, (void)first_bytes, (void)dead_bytes;
    *out = (OrtArenaCfg *)&host_allocator;
    return NULL;
}

OrtStatus *ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                OrtArenaCfg **out)
{
    (void)keys, (void)values, (void)count;
    return ort_CreateArenaCfg(0, 0, 0, 0, out);
}

OrtStatus *ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out)
{
    *out = (OrtPrepackedWeightsContainer *)&host_allocator;
    return NULL;
}
