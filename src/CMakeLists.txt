find_package(Threads REQUIRED)

# What every part of the library, and a test of its insides, compiles and links with.
add_library(redpoll_internal INTERFACE)
target_include_directories(redpoll_internal INTERFACE "${PROJECT_SOURCE_DIR}/include"
                                                      "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(redpoll_internal INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

add_library(redpoll SHARED)
add_library(redpoll_static STATIC)
set_target_properties(redpoll redpoll_static PROPERTIES
    OUTPUT_NAME redpoll
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set_target_properties(redpoll PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library redpoll redpoll_static)
    add_library(redpoll::${library} ALIAS ${library})
    target_include_directories(${library} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
    target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()

# On x86-64, GCC copies and clears structs with `rep` instructions, which are slow to start and took
# a third of the time of planning. The option that makes it call libc instead is in a specs file,
# because clang-tidy stops at an option that it does not know.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" REDPOLL_X86_64)
if(REDPOLL_X86_64 AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(REDPOLL_STRING_CALLS "-specs=${PROJECT_SOURCE_DIR}/cmake/string_calls.specs")
endif()

# Compiles sources once, as the object library `name`, for both libraries.
function(redpoll_add_part name)
    add_library(${name} OBJECT ${ARGN})
    target_link_libraries(${name} PRIVATE redpoll_internal)
    target_compile_options(${name} PRIVATE ${REDPOLL_STRING_CALLS})
    target_sources(redpoll PRIVATE $<TARGET_OBJECTS:${name}>)
    target_sources(redpoll_static PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

add_subdirectory(base)
add_subdirectory(device)
add_subdirectory(graph)
add_subdirectory(backend)
add_subdirectory(model)
add_subdirectory(network)
add_subdirectory(runtime)
add_subdirectory(training)
add_subdirectory(doctor)
