redpoll_add_part(redpoll_gpu
    backend.c families.c gpu.c traits.c
    algorithms/algorithms.c algorithms/gemm_algorithms.c algorithms/lower_attention.c
    algorithms/lower_custom.c algorithms/lower_elementwise.c algorithms/lower_fragments.c
    algorithms/lower_indexing.c algorithms/lower_lines.c algorithms/lower_pool.c
    algorithms/lower_product.c algorithms/lower_sliding.c algorithms/lower_squeeze_excite.c
    algorithms/lower_coded.c algorithms/lower_recurrent.c algorithms/lower_sample.c
    algorithms/lower_transform.c
    algorithms/support/choice.c algorithms/support/job.c algorithms/support/packing.c
    algorithms/support/product.c algorithms/support/slice.c algorithms/support/transform.c
    algorithms/support/transform_weights.c algorithms/support/walk.c algorithms/support/window.c
    compile/constants.c compile/cut.c compile/order.c compile/overflow.c compile/rewrite.c
    compile/schedule.c compile/settled.c compile/storage.c compile/tuned.c
    kernels/code.c kernels/fragments.c kernels/library.c
    run/executable.c run/faults.c run/recording.c run/replay.c
    tune/benchmark.c tune/tuner.c)

redpoll_glslang_supports(GL_KHR_cooperative_matrix has_matrices)
set(REDPOLL_HAS_MATRIX_KERNELS ${has_matrices} CACHE INTERNAL "")
if(NOT has_matrices)
    message(WARNING "${REDPOLL_GLSLANG} cannot compile cooperative matrices, so fp16 will not use "
                    "a GPU's matrix units. Set REDPOLL_GLSLANG to glslang 13 or later.")
endif()

# Builds each kernel that kernels/registry.h lists.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/registry.h)
file(READ kernels/registry.h registry)
string(REGEX MATCHALL "\nRP_GPU_(MATRIX_)?KERNEL\\([^)]*" entries "${registry}")
set(absent "")
foreach(entry ${entries})
    string(REGEX MATCHALL "[^\n (,\"]+" defines "${entry}")
    list(POP_FRONT defines macro symbol source)
    if(macro STREQUAL "RP_GPU_KERNEL")
        redpoll_add_kernel(redpoll_gpu ${symbol} kernels/${source} BUILT_IN DEFINES ${defines})
    elseif(has_matrices)
        redpoll_add_kernel(redpoll_gpu ${symbol} kernels/${source} BUILT_IN DEFINES ${defines}
                           GLSL_ONLY TARGET_ENV vulkan1.1)
    else()
        string(APPEND absent "const rp_gpu_code ${symbol} = {0};\n")
    endif()
endforeach()
file(CONFIGURE OUTPUT absent_kernels.c CONTENT "#include \"backend/gpu/kernels/code.h\"\n\n${absent}")
target_sources(redpoll_gpu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/absent_kernels.c")
