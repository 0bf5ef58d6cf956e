# Compiles kernels at build time and embeds them in a target.
include_guard(GLOBAL)
if(POLICY CMP0116) # From CMake 3.20, every generator follows a kernel's includes.
    cmake_policy(SET CMP0116 NEW)
endif()

find_program(REDPOLL_GLSLANG NAMES glslang glslangValidator DOC "The GLSL compiler")

# An installed copy of this file is told where the preludes are.
if(NOT REDPOLL_DIALECT_DIR)
    set(REDPOLL_DIALECT_DIR "${CMAKE_CURRENT_LIST_DIR}/../include/redpoll/dialect")
endif()
set_property(GLOBAL PROPERTY REDPOLL_PRELUDE "${REDPOLL_DIALECT_DIR}/prelude.glsl")

# redpoll_add_kernel(<target> <symbol> <source> [DEFINES NAME[=VALUE]...] [GLSL_ONLY]
#                    [TARGET_ENV vulkan1.N])
#
# Defines `const rp_kernel_code <symbol>` in <target>, which must be of the current directory. A
# .comp source is plain GLSL, a .cl source plain OpenCL C, and any other is in the portable dialect.
# `#include "file"` is relative to the including file. GLSL_ONLY leaves out a portable kernel's
# OpenCL form. TARGET_ENV defaults to vulkan1.0. BUILT_IN is for the library's own kernels.
function(redpoll_add_kernel target symbol source)
    cmake_parse_arguments(PARSE_ARGV 3 kernel "GLSL_ONLY;BUILT_IN" "TARGET_ENV" "DEFINES")
    if(kernel_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "redpoll_add_kernel: unknown arguments ${kernel_UNPARSED_ARGUMENTS}")
    endif()
    if(NOT REDPOLL_GLSLANG AND NOT source MATCHES "\\.cl$")
        message(FATAL_ERROR "${source} needs glslang: install glslang-tools or set REDPOLL_GLSLANG")
    endif()
    if(NOT kernel_TARGET_ENV)
        set(kernel_TARGET_ENV vulkan1.0)
    endif()

    get_filename_component(source "${source}" ABSOLUTE)
    get_property(prelude GLOBAL PROPERTY REDPOLL_PRELUDE)
    set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RedpollEmbedKernel.cmake")
    set(stem "${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels/${symbol}")
    if(kernel_BUILT_IN)
        set(built_in_scripts "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RedpollBuiltInKernel.cmake"
                             "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RedpollPackKernel.cmake")
    endif()
    string(REPLACE ";" "|" defines "${kernel_DEFINES}")
    if(POLICY CMP0116)
        set(depfile DEPFILE "${stem}.d")
    endif()
    add_custom_command(
        OUTPUT "${stem}.c"
        COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DSYMBOL=${symbol}" "-DSTEM=${stem}"
                "-DDEFINES=${defines}" "-DGLSL_ONLY=${kernel_GLSL_ONLY}" "-DPRELUDE=${prelude}"
                "-DTARGET_ENV=${kernel_TARGET_ENV}" "-DGLSLANG=${REDPOLL_GLSLANG}"
                "-DBUILT_IN=${kernel_BUILT_IN}" -P "${script}"
        DEPENDS "${source}" "${prelude}" "${script}" ${built_in_scripts}
        ${depfile}
        COMMENT "Compiling kernel ${symbol}"
        VERBATIM)
    target_sources(${target} PRIVATE "${stem}.c")
endfunction()

# Sets <variable> to whether glslang knows a GLSL extension, such as GL_KHR_cooperative_matrix.
function(redpoll_glslang_supports extension variable)
    set(probe "${CMAKE_CURRENT_BINARY_DIR}/${extension}.comp")
    file(WRITE "${probe}" "#version 450\n#extension ${extension} : require\nvoid main() {}\n")
    execute_process(COMMAND "${REDPOLL_GLSLANG}" --target-env vulkan1.1 -o "${probe}.spv" "${probe}"
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    string(COMPARE EQUAL "${failed}" 0 supported)
    set(${variable} ${supported} PARENT_SCOPE)
endfunction()
