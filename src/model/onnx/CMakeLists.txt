redpoll_add_part(redpoll_onnx
    bind.c custom.c document.c equals.c importer.c operators.c padding.c protobuf.c shortcuts.c
    types.c lower/past.c
    lower/atan2.c lower/attributes.c lower/call.c lower/lower.c lower/operator.c lower/qdq.c
    lower/quantise.c lower/regions.c lower/repeats.c lower/resume.c lower/scaled.c lower/windows.c
    operators/arithmetic.c operators/attention.c operators/control.c operators/convolutions.c
    operators/functions.c operators/grams.c operators/indexing.c operators/normalisations.c
    operators/packing.c operators/pools.c operators/products.c operators/quantised.c
    operators/random.c operators/recurrent.c operators/reductions.c operators/resizing.c
    operators/sampling.c operators/sequences.c operators/shapes.c operators/signals.c
    operators/sources.c
    operators/microsoft/attention.c operators/microsoft/group_query.c
    operators/microsoft/extensions.c operators/microsoft/fused.c
    operators/microsoft/microsoft.c operators/microsoft/transformers.c
    parse/describe.c parse/external.c parse/graph.c parse/metadata.c parse/node.c parse/order.c
    parse/skim.c parse/tensor.c parse/text.c
    write/extract.c write/rewrite.c write/writer.c)
