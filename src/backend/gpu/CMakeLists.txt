redpoll_add_part(redpoll_gpu
    algorithms.c
    backend.c
    constants.c
    cut.c
    executable.c
    faults.c
    fragments.c
    job.c
    kernels.c
    lower_attention.c
    lower_custom.c
    lower_excite.c
    lower_fragments.c
    lower_lines.c
    lower_product.c
    lower_sliding.c
    lower_transform.c
    lower_walk.c
    lower_window.c
    order.c
    overflow.c
    packed_kernel.c
    product.c
    race.c
    recording.c
    rewrite.c
    run.c
    schedule.c
    storage.c
    traits.c
    transform.c
    transform_weights.c
    tuner.c)

foreach(kernel attention_tiled check_balance check_indices check_overflow depthwise excite fft
               gather gemm_direct gemm_integer gemm_tiled map map_integer normalise pool reduce
               resample scan scatter sliding sort sum_parts transpose winograd)
    redpoll_add_kernel(redpoll_gpu rp_gpu_${kernel}_code kernels/${kernel}.kernel PACKED)
endforeach()
foreach(kernel depthwise gemm_direct)
    redpoll_add_kernel(redpoll_gpu rp_gpu_quantised_${kernel}_code kernels/${kernel}.kernel PACKED
                       DEFINES INTEGERS)
endforeach()

redpoll_glslang_supports(GL_KHR_cooperative_matrix has_matrices)
set(REDPOLL_HAS_MATRIX_KERNELS ${has_matrices} CACHE INTERNAL "")
if(has_matrices)
    set(form PACKED GLSL_ONLY TARGET_ENV vulkan1.1)
    foreach(kernel attention_fragments attention_matrix gemm_matrix probe_fragments widen)
        redpoll_add_kernel(redpoll_gpu rp_gpu_${kernel}_code kernels/${kernel}.kernel ${form})
    endforeach()
    redpoll_add_kernel(redpoll_gpu rp_gpu_gemm_staged_code kernels/gemm_fragments.kernel ${form})
    redpoll_add_kernel(redpoll_gpu rp_gpu_gemm_streamed_code kernels/gemm_fragments.kernel ${form}
                       DEFINES STREAMED)
    target_compile_definitions(redpoll_gpu PRIVATE RP_HAS_MATRIX_KERNELS)
else()
    message(WARNING "${REDPOLL_GLSLANG} cannot compile cooperative matrices, so fp16 will not use "
                    "a GPU's matrix units. Set REDPOLL_GLSLANG to glslang 13 or later.")
endif()
