add_library(redpoll_armnn STATIC backends.c details.c execute.c flags.c network.c text_files.c)
target_include_directories(redpoll_armnn PUBLIC "${PROJECT_SOURCE_DIR}/frontends")
target_link_libraries(redpoll_armnn PUBLIC redpoll_cli)
