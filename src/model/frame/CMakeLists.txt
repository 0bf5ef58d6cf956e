redpoll_add_part(redpoll_frame buffer.c levels.c model.c)
target_compile_options(redpoll_frame PRIVATE $<$<CONFIG:Release>:-Os>)
