include(GNUInstallDirs)

# Builds lib<name>.so, which stands in for another runtime's library. It is installed in a folder of
# its own, lib/redpoll/<this folder's name>, so that it hides the real one only where a user asks.
function(redpoll_add_stand_in name)
    get_filename_component(folder "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
    add_library(${name} SHARED ${ARGN})
    find_package(Threads REQUIRED)
    target_link_libraries(${name} PRIVATE redpoll Threads::Threads)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                                             INSTALL_RPATH "$ORIGIN/../..")
    install(TARGETS ${name} DESTINATION "${CMAKE_INSTALL_LIBDIR}/redpoll/${folder}")
endfunction()

add_subdirectory(tflite)
if(NOT SKBUILD)
    add_subdirectory(onnxruntime)
endif()

if(NOT REDPOLL_TOOL)
    return()
endif()

add_subdirectory(armnn)

add_executable(redpoll_tool main.c)
target_link_libraries(redpoll_tool PRIVATE redpoll_armnn redpoll_cli)
set_target_properties(redpoll_tool PROPERTIES OUTPUT_NAME redpoll
                                              RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(REDPOLL_TOOL_STATIC)
    target_link_options(redpoll_tool PRIVATE -static)
endif()
# To Ninja, "redpoll" means this file before the library's target, so let it build both.
add_dependencies(redpoll_tool redpoll)
