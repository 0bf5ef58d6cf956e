redpoll_add_part(redpoll_import_common
    arithmetic.c einsum.c functions.c indexing.c movement.c recurrent.c resize.c windows.c)
