add_library(test_kernels STATIC)
target_link_libraries(test_kernels PRIVATE redpoll_internal)
redpoll_add_kernel(test_kernels dialect_kernel dialect.kernel DEFINES STEP=3)
