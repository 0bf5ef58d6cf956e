# For the test_rigged_* programs: stands between the library and the allocator and the drivers.
add_library(rigging OBJECT arithmetic.c drivers.c host.c)
target_include_directories(rigging SYSTEM PRIVATE "${VULKAN_INCLUDE_DIR}" "${OPENCL_INCLUDE_DIR}")
target_link_libraries(rigging PRIVATE test_support)
foreach(function calloc realloc posix_memalign free pthread_create dlsym)
    target_link_options(rigging INTERFACE "LINKER:--wrap=${function}")
endforeach()
