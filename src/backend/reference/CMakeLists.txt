redpoll_add_part(redpoll_reference along_axis.c attention.c elementwise.c product.c recurrent.c
    reference.c sample.c scalar.c)
