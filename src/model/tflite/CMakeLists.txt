redpoll_add_part(redpoll_tflite
    constants.c extract.c fingerprint.c importer.c logistic.c lower.c metadata.c operands.c
    operators.c parse_graphs.c parse_tensors.c quantisation.c sparsity.c
    operators/arithmetic.c operators/control.c operators/custom.c operators/detection.c
    operators/hashing.c operators/indexing.c operators/integer_lstm.c operators/landmarks.c
    operators/movement.c operators/products.c operators/random.c operators/recurrent.c
    operators/reductions.c operators/segments.c operators/signals.c operators/stablehlo.c
    operators/windows.c)
