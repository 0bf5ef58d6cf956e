#include "runtime/plan/bookmark.h"

rp_status rp_bookmark_create(const rp_builder *builder, struct rp_slot *const *slots,
                             size_t questions, rp_resumption *resumption,
                             rp_bookmark **out_bookmark)
{
    rp_graph *graph = builder->graph;
    rp_value *values = rp_pool_alloc(&graph->constants, graph->value_count, sizeof *values);
    struct rp_slot **kept_slots =
        rp_pool_alloc(&graph->constants, graph->value_count, sizeof(struct rp_slot *));
    rp_bookmark *bookmark = values && kept_slots ? rp_alloc(1, sizeof *bookmark) : NULL;
    if (!(*out_bookmark = bookmark)) {
        resumption->destroy(resumption);
        return RP_ERROR_MEMORY;
    }
    for (size_t id = 0; id < graph->value_count; id++) {
        values[id] = graph->values[id];
        kept_slots[id] = slots[id];
    }
    *bookmark = (rp_bookmark){
        .resumption = resumption,
        .questions = questions,
        .steps = builder->steps,
        .node_count = graph->node_count,
        .value_count = graph->value_count,
        .input_count = graph->inputs.count,
        .output_count = graph->outputs.count,
        .bodies = graph->bodies,
        .constants = graph->constants,
        .values = values,
        .slots = kept_slots,
    };
    graph->constants = (rp_memory_pool){0};
    return RP_OK;
}

void rp_bookmark_lend(rp_bookmark *bookmark, rp_builder *builder)
{
    *builder->graph = bookmark->graph;
    builder->steps = bookmark->steps;
    bookmark->graph = (rp_graph){0};
}

void rp_bookmark_take_back(rp_bookmark *bookmark, rp_graph *graph)
{
    for (; graph->bodies != bookmark->bodies; graph->bodies = graph->bodies->next)
        rp_graph_free(&graph->bodies->graph);
    for (size_t id = bookmark->value_count; id < graph->value_count; id++)
        rp_source_release(graph->values[id].source);
    for (size_t id = 0; id < bookmark->value_count; id++)
        graph->values[id] = bookmark->values[id];
    rp_pool_free(&graph->constants);
    graph->node_count = bookmark->node_count;
    graph->value_count = bookmark->value_count;
    graph->inputs.count = bookmark->input_count;
    graph->outputs.count = bookmark->output_count;
    bookmark->graph = *graph;
    *graph = (rp_graph){0};
}

uint64_t rp_bookmark_bytes(const rp_bookmark *bookmark)
{
    if (!bookmark)
        return 0;
    const rp_graph *graph = &bookmark->graph;
    return bookmark->resumption->bytes + rp_pool_bytes(&bookmark->constants) +
           graph->node_capacity * sizeof *graph->nodes +
           graph->value_capacity * sizeof *graph->values;
}

void rp_bookmark_destroy(rp_bookmark *bookmark)
{
    if (!bookmark)
        return;
    bookmark->resumption->destroy(bookmark->resumption);
    rp_graph_free(&bookmark->graph);
    rp_pool_free(&bookmark->constants);
    rp_free(bookmark);
}
