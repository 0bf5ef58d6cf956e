redpoll_add_part(redpoll_training
    checkpoint.c crc32.c derived.c differentiate.c export.c parameters.c step.c trainer.c)
