#include "backend/gpu/kernels/library.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/budget.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/threads.h"
#include "device/driver.h"

typedef struct rp_gpu_library_entry {
    rp_gpu_variant variant;
    rp_kernel *kernel;
    uint32_t group_limit;
} entry;

static bool have_same_constants(const rp_gpu_variant *a, const rp_gpu_variant *b)
{
    const rp_gpu_constants *x = &a->constants, *y = &b->constants;
    return memcmp(&x->common, &y->common, sizeof x->common) == 0 &&
           memcmp(x->bytes, y->bytes, sizeof x->bytes) == 0;
}

static const entry *find_entry(const rp_gpu_library *library, const rp_gpu_variant *variant)
{
    for (size_t i = 0; i < library->count; i++) {
        const rp_gpu_variant *known = &library->entries[i].variant;
        if (known->code == variant->code && known->custom_code == variant->custom_code &&
            known->group_size == variant->group_size &&
            known->subgroup_size == variant->subgroup_size && have_same_constants(known, variant))
            return &library->entries[i];
    }
    return NULL;
}

rp_kernel *rp_gpu_library_find(const rp_gpu_library *library, const rp_gpu_variant *variant)
{
    const entry *found = find_entry(library, variant);
    return found ? found->kernel : NULL;
}

bool rp_gpu_library_has(const rp_gpu_library *library, const rp_gpu_variant *variant)
{
    return find_entry(library, variant) != NULL;
}

rp_status rp_gpu_library_request(rp_gpu_library *library, const rp_gpu_variant *variant)
{
    if (find_entry(library, variant))
        return RP_OK;
    if (!rp_reserve(&library->entries, &library->capacity, library->count + 1, sizeof(entry)))
        return RP_ERROR_MEMORY;
    library->entries[library->count++] = (entry){*variant, NULL};
    return RP_OK;
}

static rp_status compile_entry(rp_device *device, entry *wanted)
{
    const rp_gpu_variant *variant = &wanted->variant;
    if (variant->custom_code)
        return rp_kernel_create_or_limit(device, variant->custom_code, NULL, &wanted->kernel,
                                         &wanted->group_limit);

    rp_kernel_options options = {
        .size = sizeof options,
        .group_size = {variant->group_size, 1, 1},
        .constants = &variant->constants,
        .constant_count = sizeof(rp_gpu_constants) / sizeof(uint32_t),
        .subgroup_size = variant->subgroup_size,
    };
    rp_memory_pool pool = {0};
    rp_kernel_code code;
    rp_status status = rp_gpu_code_unpack(variant->code, &pool, &code);
    if (status == RP_OK) {
        char name[64];
        if (variant->algorithm) {
            snprintf(name, sizeof name, "%s for %s", code.name, variant->algorithm);
            code.name = name;
        }
        status = rp_kernel_create_or_limit(device, &code, &options, &wanted->kernel,
                                           &wanted->group_limit);
    }
    rp_pool_free(&pool);
    return status;
}

// Each thread has its own error message, so this struct carries the first failure's message back to
// the calling thread.
typedef struct compilation {
    rp_device *device;
    entry *entries;
    atomic_flag has_failed;
    atomic_bool is_stopped; // The caller's budget has run out.
    rp_status status;
    char message[RP_MESSAGE_CAPACITY];
} compilation;

static void compile_entries(void *context, size_t first, size_t end, uint32_t thread)
{
    compilation *work = context;
    for (entry *next = work->entries + first; next < work->entries + end; next++) {
        if (thread == 0 && rp_budget_check() != RP_OK)
            work->is_stopped = true;
        if (work->is_stopped)
            return;
        rp_status status = compile_entry(work->device, next);
        if (status != RP_OK && !atomic_flag_test_and_set(&work->has_failed)) {
            work->status = status;
            snprintf(work->message, sizeof work->message, "%s", rp_last_error());
        }
    }
}

rp_status rp_gpu_library_compile(rp_gpu_library *library, rp_device *device)
{
    size_t requested = library->count;
    if (library->compiled == requested)
        return RP_OK;
    compilation work = {device, library->entries + library->compiled, ATOMIC_FLAG_INIT};
    rp_threads *threads;
    RP_TRY(rp_threads_create(0, &threads));
    rp_threads_run(threads, compile_entries, &work, requested - library->compiled, 1);
    rp_threads_destroy(threads);

    for (size_t i = library->compiled; i < requested; i++) {
        uint32_t limit = library->entries[i].group_limit;
        if (limit && (!library->group_limit || limit < library->group_limit))
            library->group_limit = limit;
        if (library->entries[i].kernel)
            library->entries[library->compiled++] = library->entries[i];
    }
    library->count = library->compiled;
    if (work.is_stopped)
        return rp_budget_check();
    return work.status == RP_OK ? RP_OK : rp_fail(work.status, "%s", work.message);
}

void rp_gpu_library_free(rp_gpu_library *library)
{
    for (size_t i = 0; i < library->count; i++)
        rp_kernel_release(library->entries[i].kernel);
    rp_free(library->entries);
    *library = (rp_gpu_library){0};
}
