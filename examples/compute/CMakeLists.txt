# This folder also builds alone, against an installed Redpoll.
cmake_minimum_required(VERSION 3.18)
project(redpoll_compute_examples LANGUAGES C)
if(NOT TARGET redpoll::redpoll)
    find_package(redpoll REQUIRED)
endif()
link_libraries(redpoll::redpoll m)

add_executable(multiply multiply.c)
redpoll_add_kernel(multiply multiply_kernel multiply.kernel)

add_executable(logistic_regression logistic_regression.c)
redpoll_add_kernel(logistic_regression gradient_kernel gradient.kernel)
redpoll_add_kernel(logistic_regression descend_kernel descend.kernel)

add_executable(quantum quantum.c)
redpoll_add_kernel(quantum gate_kernel gate.kernel)

find_package(PNG)
if(PNG_FOUND)
    link_libraries(PNG::PNG)

    add_executable(edges edges.c)
    redpoll_add_kernel(edges sobel_kernel sobel.kernel)

    add_executable(feed_model feed_model.c)
    redpoll_add_kernel(feed_model to_planes_kernel planes.kernel)
    redpoll_add_kernel(feed_model to_picture_kernel planes.kernel DEFINES TO_PICTURE)
endif()
