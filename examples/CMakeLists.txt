add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE redpoll)

add_subdirectory(compute)
add_subdirectory(training)
