redpoll_add_part(redpoll_graph
    graph.c loop_block.c program.c sample.c subgraph.c view.c
    build/attention.c
    build/axis.c build/builder.c build/custom.c build/emit.c build/fold_padding.c build/index.c
    build/loop.c build/map.c build/matmul.c build/movement.c build/operands.c build/pad.c
    build/coded.c build/quantised.c
    build/recurrent.c build/requantise.c build/sample.c build/sources.c build/window.c
    constants/numbers.c constants/reading.c constants/recipe.c constants/source.c
    constants/coded.c constants/store.c constants/weight_file.c
    gradient/backward.c gradient/backward_axis.c gradient/backward_map.c
    gradient/backward_product.c gradient/gradient.c
    passes/exact_sums.c passes/fold_affine.c passes/fuse.c
    passes/fuse_attention.c passes/fuse_normalise.c passes/fuse_squeeze_excite.c passes/passes.c
    passes/merge_products.c passes/rewrite.c passes/sparse_filters.c passes/write_in_place.c)
