redpoll_add_part(redpoll_tflite
    extract.c importer.c lower.c operators.c parse_tensors.c quantisation.c
    operators/arithmetic.c operators/detection.c operators/indexing.c operators/movement.c
    operators/products.c operators/recurrent.c operators/reductions.c operators/windows.c)
