redpoll_add_part(redpoll_onnx
    attributes.c call.c custom.c describe.c external.c extract.c importer.c lower.c network.c
    operators.c order.c parse_graph.c parse_node.c parse_tensor.c protobuf.c qdq.c rewrite.c
    scaled.c types.c writer.c
    operators/arithmetic.c operators/atan2.c operators/attention.c operators/control.c
    operators/convolutions.c operators/functions.c operators/grams.c operators/indexing.c
    operators/microsoft.c operators/normalisations.c operators/packing.c operators/pools.c
    operators/products.c operators/quantised.c operators/random.c operators/recurrent.c
    operators/reductions.c operators/resizing.c operators/sampling.c operators/sequences.c
    operators/shapes.c operators/signals.c operators/sources.c operators/transformers.c
    operators/windows.c)
