redpoll_add_part(redpoll_model_common
    arithmetic.c custom.c einsum.c fourier.c functions.c indexing.c layers.c loop.c movement.c
    random.c resize.c windows.c
    attention/attend.c attention/cache.c
    detection/ssd.c detection/suppression.c recurrent/cells.c recurrent/fused.c
    recurrent/lstm.c)
