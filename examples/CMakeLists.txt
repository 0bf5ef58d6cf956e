# These examples build as a part of Redpoll, or alone against an installed copy of it.
cmake_minimum_required(VERSION 3.18)
project(redpoll_examples LANGUAGES C)
if(NOT TARGET redpoll::redpoll)
    find_package(redpoll REQUIRED)
endif()

foreach(example run_model enlarge_frames detect_frames detect_speech)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE redpoll::redpoll)
endforeach()
target_link_libraries(detect_frames PRIVATE m)

if(REDPOLL_GLSLANG)
    add_subdirectory(compute)
else()
    message(STATUS "Leaving out the compute examples, whose kernels need glslang")
endif()
add_subdirectory(training)
