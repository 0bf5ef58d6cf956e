redpoll_add_part(redpoll_model_common
    arithmetic.c einsum.c fourier.c functions.c indexing.c layers.c movement.c random.c
    recurrent.c resize.c suppression.c windows.c)
