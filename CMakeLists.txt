cmake_minimum_required(VERSION 3.18)
project(redpoll VERSION 0.1.0 LANGUAGES C)

option(REDPOLL_TOOL "Build the redpoll command (needs libpng and libjpeg)" ON)
option(REDPOLL_TESTS "Build the C tests (needs cmocka)" OFF)
option(REDPOLL_WERROR "Treat compiler warnings as errors" OFF)
set(REDPOLL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wno-missing-field-initializers)
if(REDPOLL_WERROR)
    add_compile_options(-Werror)
endif()
if(REDPOLL_SANITIZE)
    add_compile_options(-g -fsanitize=${REDPOLL_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${REDPOLL_SANITIZE})
endif()

include(RedpollKernels)
add_subdirectory(src)

if(REDPOLL_TOOL)
    add_subdirectory(cli)
endif()

if(SKBUILD)
    add_subdirectory(python)
endif()

if(REDPOLL_TESTS)
    enable_testing()
    add_subdirectory(tests/c)
endif()
