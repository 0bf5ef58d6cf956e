# With the codecs linked in where the system has their archives, the tool is one file that needs
# only the C library, and can be copied to a board.
option(REDPOLL_TOOL_STATIC_CODECS "Prefer static libpng, libjpeg and zlib for the tool" ON)
option(REDPOLL_TOOL_STATIC "Link the C library into the tool too, which rules out GPUs" OFF)
if(REDPOLL_TOOL_STATIC AND REDPOLL_GPU)
    message(FATAL_ERROR "A static program cannot load a GPU's driver: add -DREDPOLL_GPU=OFF")
endif()
if(REDPOLL_TOOL_STATIC_CODECS OR REDPOLL_TOOL_STATIC)
    list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
endif()
find_package(PNG 1.6.31 REQUIRED)
find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)

add_library(redpoll_tool_files STATIC
    formats/bmp.c formats/decode.c formats/encoding.c formats/formats.c formats/image.c
    formats/jpeg.c formats/labels.c formats/npy.c formats/npz.c formats/numbers.c formats/picture.c
    formats/png.c formats/pnm.c formats/sheet.c formats/sound.c formats/wav.c
    support/console.c support/files.c support/report.c support/scratch.c support/tensors.c
    support/text.c)
target_include_directories(redpoll_tool_files PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}"
                                              PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(redpoll_tool_files PUBLIC redpoll_static m
                                         PRIVATE PNG::PNG JPEG::JPEG ZLIB::ZLIB)

# All of the tool but its main(), which is in frontends/.
add_library(redpoll_cli STATIC
    command_line.c manual.c options.c tool.c
    commands/bench.c commands/compare.c commands/decoder.c commands/devices.c commands/doctor.c
    commands/inspect.c commands/run.c commands/tune.c
    job/classes.c job/dataflow.c job/difference.c job/dot.c job/excerpt.c job/frames.c job/inputs.c
    job/job.c job/layers.c job/outputs.c job/ports.c job/rate.c job/series.c job/stream.c)
target_link_libraries(redpoll_cli PUBLIC redpoll_tool_files)
target_compile_definitions(redpoll_cli PRIVATE HAS_MATRIX_KERNELS=${REDPOLL_HAS_MATRIX_KERNELS})
