set(preludes "")
foreach(language glsl cl)
    set(prelude "${PROJECT_SOURCE_DIR}/include/redpoll/dialect/prelude.${language}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${prelude}")
    file(READ "${prelude}" bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND preludes "const unsigned char rp_prelude_${language}[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT preludes.c CONTENT "${preludes}")

redpoll_add_part(redpoll_device
    buffer.c commands.c device.c imported.c kernel.c kernel_cache.c kernel_support.c list.c names.c
    opening.c recording.c registry.c sequence.c
    quirks/profile.c quirks/quirk_files.c quirks/quirks.c quirks/rule.c
    sync/callback.c sync/event.c sync/event_api.c sync/event_list.c sync/fork.c sync/lock.c
    sync/queue.c sync/worker.c
    "${CMAKE_CURRENT_BINARY_DIR}/preludes.c")
if(NOT REDPOLL_GPU)
    target_sources(redpoll_device PRIVATE absent.c)
    return()
endif()

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl_icd.h REQUIRED)
target_sources(redpoll_device PRIVATE
    library.c preview.c opencl/api.c opencl/batch.c opencl/device.c opencl/memory.c
    opencl/layout.c opencl/platform.c opencl/program.c opencl/signature.c opencl/source.c
    spirv/contraction.c spirv/control_flow.c spirv/module.c spirv/parameters.c spirv/specialise.c
    spirv/spirv.c spirv/values.c
    vulkan/api.c vulkan/batch.c vulkan/buffer.c vulkan/details.c
    vulkan/device.c vulkan/features.c vulkan/import.c vulkan/instance.c vulkan/kit.c
    vulkan/memory.c vulkan/pipeline.c)
target_include_directories(redpoll_device SYSTEM PRIVATE "${VULKAN_INCLUDE_DIR}"
                                                         "${OPENCL_INCLUDE_DIR}")
