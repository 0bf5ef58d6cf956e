redpoll_add_part(redpoll_graph
    graph.c program.c subgraph.c view.c
    build/axis.c build/custom.c build/index.c build/map.c
    build/matmul.c build/movement.c build/quantised.c build/requantise.c
    build/window.c build/builder.c build/emit.c build/fold_padding.c
    gradient/backward.c gradient/backward_axis.c gradient/backward_map.c
    gradient/backward_product.c gradient/gradient.c
    passes/constants.c passes/exact_sums.c passes/fold_affine.c passes/fuse.c
    passes/fuse_attention.c passes/fuse_squeeze_excite.c passes/fuse_normalise.c passes/passes.c
    passes/sparse_filters.c passes/write_in_place.c)
