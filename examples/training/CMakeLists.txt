find_package(ZLIB REQUIRED)

add_executable(mnist mnist.c)
target_link_libraries(mnist PRIVATE redpoll ZLIB::ZLIB m)
