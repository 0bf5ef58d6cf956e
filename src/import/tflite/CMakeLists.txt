redpoll_add_part(redpoll_tflite
    arithmetic.c detection.c extract.c flat_writer.c flatbuffer.c importer.c indexing.c lower.c
    movement.c operators.c parse_tensors.c products.c quantisation.c recurrent.c reductions.c
    windows.c)
