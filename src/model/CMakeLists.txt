redpoll_add_part(redpoll_model foreign.c load.c model.c part.c save.c zip.c)
add_subdirectory(common)
add_subdirectory(flatbuffers)
add_subdirectory(frame)
add_subdirectory(onnx)
add_subdirectory(tflite)
add_subdirectory(armnn)

# Lowering passes views by value, and copying them inline makes it a third of the library.
foreach(part redpoll_model_common redpoll_onnx redpoll_tflite redpoll_armnn_format)
    target_compile_options(${part} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
