redpoll_add_part(redpoll_training
    checkpoint.c derived.c differentiate.c parameters.c step.c trainer.c)
