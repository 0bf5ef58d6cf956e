redpoll_add_stand_in(onnxruntime
    api.c binding.c entries.c environment.c memory.c metadata.c options.c run.c session.c status.c
    types.c values.c)

# Microsoft's own builds have the soname libonnxruntime.so.1, so most programs ask for that name.
file(CREATE_LINK libonnxruntime.so "${PROJECT_BINARY_DIR}/libonnxruntime.so.1" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/libonnxruntime.so.1"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/redpoll/onnxruntime")
