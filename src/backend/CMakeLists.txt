redpoll_add_part(redpoll_backend
    memory_plan.c preview.c
    host/arena.c host/compile.c host/host.c host/reference_backend.c host/run.c host/shared_bytes.c
    tuning/tuning.c tuning/results.c
    weights/narrow.c weights/weight_cache.c weights/weights.c)

add_subdirectory(reference)
add_subdirectory(cpu)
if(REDPOLL_GPU)
    add_subdirectory(gpu)
else()
    target_sources(redpoll_backend PRIVATE no_gpu.c)
    set(REDPOLL_HAS_MATRIX_KERNELS 0 CACHE INTERNAL "")
endif()
