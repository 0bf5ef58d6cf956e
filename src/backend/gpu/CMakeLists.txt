redpoll_add_part(redpoll_gpu
    backend.c traits.c
    algorithms/algorithms.c algorithms/cut.c algorithms/job.c algorithms/lower_attention.c
    algorithms/lower_custom.c algorithms/lower_excite.c algorithms/lower_fragments.c
    algorithms/lower_lines.c algorithms/lower_product.c algorithms/lower_sliding.c
    algorithms/lower_transform.c algorithms/lower_walk.c algorithms/lower_window.c
    algorithms/product.c algorithms/transform.c algorithms/transform_weights.c
    compile/constants.c compile/executable.c compile/order.c compile/overflow.c compile/rewrite.c
    compile/schedule.c compile/storage.c
    kernels/fragments.c kernels/kernels.c kernels/packed_kernel.c
    run/faults.c run/recording.c run/run.c
    tune/benchmark.c tune/tuner.c)

foreach(path attention/attention_tiled conv/check_balance conv/depthwise conv/fft conv/pool
             conv/sliding conv/winograd elementwise/check_overflow elementwise/map
             elementwise/map_integer elementwise/transpose indexing/check_indices indexing/gather
             indexing/resample indexing/scatter lines/normalise lines/reduce lines/scan lines/sort
             matmul/excite matmul/gemm_direct matmul/gemm_integer matmul/gemm_tiled
             matmul/sum_parts)
    get_filename_component(kernel ${path} NAME)
    redpoll_add_kernel(redpoll_gpu rp_gpu_${kernel}_code kernels/${path}.kernel PACKED)
endforeach()
foreach(path conv/depthwise matmul/gemm_direct)
    get_filename_component(kernel ${path} NAME)
    redpoll_add_kernel(redpoll_gpu rp_gpu_quantised_${kernel}_code kernels/${path}.kernel PACKED
                       DEFINES INTEGERS)
endforeach()

redpoll_glslang_supports(GL_KHR_cooperative_matrix has_matrices)
set(REDPOLL_HAS_MATRIX_KERNELS ${has_matrices} CACHE INTERNAL "")
if(has_matrices)
    set(form PACKED GLSL_ONLY TARGET_ENV vulkan1.1)
    foreach(path attention/attention_fragments attention/attention_matrix matmul/gemm_matrix
                 matmul/probe_fragments matmul/widen)
        get_filename_component(kernel ${path} NAME)
        redpoll_add_kernel(redpoll_gpu rp_gpu_${kernel}_code kernels/${path}.kernel ${form})
    endforeach()
    redpoll_add_kernel(redpoll_gpu rp_gpu_gemm_staged_code kernels/matmul/gemm_fragments.kernel ${form})
    redpoll_add_kernel(redpoll_gpu rp_gpu_gemm_streamed_code kernels/matmul/gemm_fragments.kernel ${form}
                       DEFINES STREAMED)
    target_compile_definitions(redpoll_gpu PRIVATE RP_HAS_MATRIX_KERNELS)
else()
    message(WARNING "${REDPOLL_GLSLANG} cannot compile cooperative matrices, so fp16 will not use "
                    "a GPU's matrix units. Set REDPOLL_GLSLANG to glslang 13 or later.")
endif()
