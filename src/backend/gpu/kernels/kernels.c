#include "backend/gpu/kernels/kernels.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "backend/gpu/kernels/packed_kernel.h"
#include "base/budget.h"
#include "base/memory.h"
#include "base/threads.h"

// The build makes these from the files in kernels/.
extern const rp_packed_kernel rp_gpu_attention_fragments_code, rp_gpu_attention_matrix_code,
    rp_gpu_attention_tiled_code, rp_gpu_check_balance_code, rp_gpu_check_indices_code,
    rp_gpu_check_overflow_code, rp_gpu_depthwise_code, rp_gpu_excite_code, rp_gpu_fft_code,
    rp_gpu_gather_code, rp_gpu_gemm_direct_code, rp_gpu_gemm_integer_code, rp_gpu_gemm_matrix_code,
    rp_gpu_gemm_staged_code, rp_gpu_gemm_streamed_code, rp_gpu_gemm_tiled_code, rp_gpu_map_code,
    rp_gpu_map_integer_code, rp_gpu_normalise_code, rp_gpu_pool_code, rp_gpu_probe_fragments_code,
    rp_gpu_quantised_depthwise_code, rp_gpu_quantised_gemm_direct_code, rp_gpu_reduce_code,
    rp_gpu_resample_code, rp_gpu_scan_code, rp_gpu_scatter_code, rp_gpu_sliding_code,
    rp_gpu_sort_code, rp_gpu_sum_parts_code, rp_gpu_transpose_code, rp_gpu_widen_code,
    rp_gpu_winograd_code;

static const rp_packed_kernel *const codes[RP_GPU_KERNEL_COUNT] = {
    [RP_GPU_MAP] = &rp_gpu_map_code,
    [RP_GPU_MAP_INTEGER] = &rp_gpu_map_integer_code,
    [RP_GPU_TRANSPOSE] = &rp_gpu_transpose_code,
    [RP_GPU_CHECK_BALANCE] = &rp_gpu_check_balance_code,
    [RP_GPU_CHECK_INDICES] = &rp_gpu_check_indices_code,
    [RP_GPU_CHECK_OVERFLOW] = &rp_gpu_check_overflow_code,
    [RP_GPU_GATHER] = &rp_gpu_gather_code,
    [RP_GPU_SCATTER] = &rp_gpu_scatter_code,
    [RP_GPU_RESAMPLE] = &rp_gpu_resample_code,
    [RP_GPU_REDUCE] = &rp_gpu_reduce_code,
    [RP_GPU_SCAN] = &rp_gpu_scan_code,
    [RP_GPU_SORT] = &rp_gpu_sort_code,
    [RP_GPU_NORMALISE] = &rp_gpu_normalise_code,
    [RP_GPU_POOL] = &rp_gpu_pool_code,
    [RP_GPU_DEPTHWISE] = &rp_gpu_depthwise_code,
    [RP_GPU_SLIDING] = &rp_gpu_sliding_code,
    [RP_GPU_WINOGRAD] = &rp_gpu_winograd_code,
    [RP_GPU_FFT] = &rp_gpu_fft_code,
    [RP_GPU_GEMM_DIRECT] = &rp_gpu_gemm_direct_code,
    [RP_GPU_GEMM_TILED] = &rp_gpu_gemm_tiled_code,
    [RP_GPU_GEMM_INTEGER] = &rp_gpu_gemm_integer_code,
    [RP_GPU_SUM_PARTS] = &rp_gpu_sum_parts_code,
    [RP_GPU_QUANTISED_DEPTHWISE] = &rp_gpu_quantised_depthwise_code,
    [RP_GPU_QUANTISED_GEMM] = &rp_gpu_quantised_gemm_direct_code,
    [RP_GPU_ATTENTION_TILED] = &rp_gpu_attention_tiled_code,
    [RP_GPU_EXCITE] = &rp_gpu_excite_code,
#ifdef RP_HAS_MATRIX_KERNELS
    [RP_GPU_WIDEN] = &rp_gpu_widen_code,
    [RP_GPU_GEMM_STREAMED] = &rp_gpu_gemm_streamed_code,
    [RP_GPU_GEMM_STAGED] = &rp_gpu_gemm_staged_code,
    [RP_GPU_PROBE_FRAGMENTS] = &rp_gpu_probe_fragments_code,
    [RP_GPU_ATTENTION_MATRIX] = &rp_gpu_attention_matrix_code,
    [RP_GPU_ATTENTION_FRAGMENTS] = &rp_gpu_attention_fragments_code,
    [RP_GPU_GEMM_MATRIX] = &rp_gpu_gemm_matrix_code,
#endif
};

typedef struct rp_gpu_library_entry {
    rp_gpu_variant variant;
    rp_kernel *kernel;
} entry;

bool rp_gpu_kernel_exists(rp_gpu_kernel kernel)
{
    return codes[kernel] != NULL;
}

size_t rp_gpu_kernel_bindings(rp_gpu_kernel kernel)
{
    bool is_attention = kernel == RP_GPU_ATTENTION_TILED || kernel == RP_GPU_ATTENTION_MATRIX ||
                        kernel == RP_GPU_ATTENTION_FRAGMENTS;
    return is_attention || kernel == RP_GPU_EXCITE ? MOST_BINDINGS : BINDING_COUNT;
}

static const entry *find_entry(const rp_gpu_library *library, const rp_gpu_variant *variant)
{
    for (size_t i = 0; i < library->count; i++) {
        const rp_gpu_variant *known = &library->entries[i].variant;
        size_t size = offsetof(rp_gpu_variant, constants) + sizeof variant->constants;
        if (known->custom == variant->custom && memcmp(known, variant, size) == 0)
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

// Messages belong to threads, so the first failure's is carried back in here.
typedef struct compilation {
    rp_device *device;
    entry *entries;
    atomic_flag has_failed;
    atomic_bool is_stopped; // The caller's budget has run out.
    rp_status status;
    char message[RP_MESSAGE_CAPACITY];
    rp_kernel_code codes[RP_GPU_KERNEL_COUNT]; // Those that the entries need.
} compilation;

static void compile_entries(void *context, size_t first, size_t end, uint32_t thread)
{
    compilation *work = context;
    for (entry *next = work->entries + first; next < work->entries + end; next++) {
        if (thread == 0 && rp_budget_check() != RP_OK)
            work->is_stopped = true;
        if (work->is_stopped)
            return;
        rp_kernel_options options = {
            .size = sizeof options,
            .group_size = {next->variant.group_size, 1, 1},
            .constants = next->variant.constants,
            .constant_count = ID_COUNT,
            .subgroup_size = next->variant.subgroup_size,
        };
        const rp_kernel_code *custom = next->variant.custom;
        rp_kernel_code code = work->codes[next->variant.kernel];
        char name[64];
        if (!custom && next->variant.algorithm) {
            snprintf(name, sizeof name, "%s for %s", code.name, next->variant.algorithm);
            code.name = name;
        }
        rp_status status = rp_kernel_create(work->device, custom ? custom : &code,
                                            custom ? NULL : &options, &next->kernel);
        if (status != RP_OK && !atomic_flag_test_and_set(&work->has_failed)) {
            work->status = status;
            snprintf(work->message, sizeof work->message, "%s", rp_last_error());
        }
    }
}

static rp_status unpack_codes(compilation *work, size_t count, rp_memory_pool *pool)
{
    rp_api api = rp_device_get_info(work->device)->api;
    for (const entry *next = work->entries; next < work->entries + count; next++) {
        rp_gpu_kernel kernel = next->variant.kernel;
        if (!next->variant.custom && !work->codes[kernel].spirv)
            RP_TRY(rp_packed_kernel_unpack(codes[kernel], api, pool, &work->codes[kernel]));
    }
    return RP_OK;
}

rp_status rp_gpu_library_compile(rp_gpu_library *library, rp_device *device)
{
    size_t requested = library->count;
    if (library->compiled == requested)
        return RP_OK;
    compilation work = {device, library->entries + library->compiled, ATOMIC_FLAG_INIT};
    rp_memory_pool pool = {0};
    rp_threads *threads;
    rp_status status = unpack_codes(&work, requested - library->compiled, &pool);
    if (status == RP_OK && (status = rp_threads_create(0, &threads)) == RP_OK) {
        rp_threads_run(threads, compile_entries, &work, requested - library->compiled, 1);
        rp_threads_destroy(threads);
    }
    rp_pool_free(&pool);
    RP_TRY(status);

    for (size_t i = library->compiled; i < requested; i++) {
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
