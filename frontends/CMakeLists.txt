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
