redpoll_add_part(redpoll_armnn_format
    call.c document.c extract.c importer.c layers.c lower.c parse.c parse_tensors.c
    layers/arithmetic.c layers/indexing.c layers/movement.c layers/normalisations.c
    layers/products.c layers/recurrent.c layers/windows.c)
