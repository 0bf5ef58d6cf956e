redpoll_add_part(redpoll_onnx
    attributes.c call.c describe.c external.c importer.c lower.c operators.c order.c parse_graph.c
    parse_node.c parse_tensor.c protobuf.c types.c operators/arithmetic.c operators/control.c
    operators/convolutions.c operators/functions.c operators/indexing.c operators/normalisations.c
    operators/pools.c operators/products.c operators/recurrent.c operators/reductions.c
    operators/resizing.c operators/sequences.c operators/shapes.c operators/sources.c
    operators/windows.c)
