redpoll_add_part(redpoll_reference along_axis.c elementwise.c product.c recurrent.c
    reference.c scalar.c)
