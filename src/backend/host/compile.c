// Making a host back end's executable: choosing each node's algorithm, grouping neighbours, and
// letting each algorithm prepare.
#include <string.h>

#include "backend/host/executable.h"
#include "backend/host/shared_bytes.h"
#include "backend/reference/reference.h"

static rp_status run_reference(const rp_host_step *step)
{
    return rp_reference_evaluate(step->graph, step->node, step->inputs, step->output);
}

static const rp_host_algorithm reference_algorithm = {.name = "reference", .run = run_reference};

static const rp_host_algorithm *choose_algorithm(rp_host_step *step)
{
    const rp_tuning_result *tuned =
        rp_tuning_results_find_layer(&step->host->tuning_results, step->graph, step->node);
    const rp_host_algorithm *best = &reference_algorithm;
    double best_cost = 0;
    for (size_t i = 0; i < step->host->algorithm_count; i++) {
        const rp_host_algorithm *algorithm = step->algorithm = step->host->algorithms[i];
        if (algorithm->primitive != step->node->primitive || !algorithm->applies(step))
            continue;
        if (tuned && strcmp(tuned->name, algorithm->name) == 0)
            return algorithm;
        double cost = algorithm->cost ? algorithm->cost(step) : 0;
        if (best == &reference_algorithm || cost < best_cost) {
            best = algorithm;
            best_cost = cost;
        }
    }
    return best;
}

// Gives an address to a constant that a step reads as it runs.
static rp_status place_constant(rp_host_backend *host, rp_host_executable *executable,
                                rp_value_id id, bool must_align)
{
    const rp_value *value = &executable->graph->values[id];
    uintptr_t address = (uintptr_t)executable->addresses[id];
    if (!id || !rp_value_is_constant(value) ||
        (address && (!must_align || address % rp_dtype_size(value->dtype) == 0)))
        return RP_OK;
    RP_TRY(rp_host_share_constant(host, value, &executable->copies[id]));
    executable->addresses[id] = executable->copies[id];
    return RP_OK;
}

// Makes a step for each node, and finds the values' lifetimes. The graph's inputs and outputs need
// no place in the arena.
static void list_steps(rp_host_backend *host, rp_host_executable *executable,
                       const rp_host_algorithm *forced)
{
    const rp_graph *graph = executable->graph;
    rp_block *blocks = executable->blocks;
    rp_blocks_of_graph(graph, blocks);
    for (size_t i = 0; i < graph->inputs.count; i++)
        blocks[graph->inputs.ids[i]].size = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        blocks[graph->outputs.ids[i]].size = 0;

    for (size_t n = 0; n < graph->node_count; n++) {
        const rp_node *node = &graph->nodes[n];
        const rp_block *block = &blocks[node->output.value];
        bool is_own = block->size && block->first == n &&
                      rp_view_covers(&node->output, rp_graph_value(graph, &node->output)->count);
        rp_host_step *step = &executable->steps[n];
        *step = (rp_host_step){host, graph, node, .reach = is_own ? block->last - n : SIZE_MAX};
        step->algorithm = forced ? forced : choose_algorithm(step);
        executable->base.kernel_names[n] = step->algorithm->name;
    }
}

// Forms the group that starts at step `n`, if there is one. Returns how many steps run as one.
static size_t form_group(rp_host_backend *host, rp_host_executable *executable, size_t n)
{
    const rp_graph *graph = executable->graph;
    for (size_t i = 0; i < host->grouping_count; i++) {
        const rp_host_algorithm *algorithm = &host->groupings[i]->algorithm;
        size_t count = host->groupings[i]->take(&executable->steps[n], graph->node_count - n);
        if (!count)
            continue;
        executable->groups[n] = (rp_host_step){
            host, graph, &graph->nodes[n + count - 1], algorithm, .members = &executable->steps[n],
            count};
        for (size_t member = n; member < n + count; member++) {
            executable->base.kernel_names[member] = algorithm->name;
            if (member + 1 < n + count)
                executable->blocks[graph->nodes[member].output.value].size = 0;
        }
        return count;
    }
    return 1;
}

static rp_status prepare_step(rp_host_backend *host, rp_host_executable *executable, size_t n)
{
    const rp_node *node = &executable->graph->nodes[n];
    rp_host_step *step = &executable->steps[n];
    RP_TRY(rp_host_settle_claim(host,
                                step->algorithm->prepare ? step->algorithm->prepare(step) : RP_OK));

    bool must_align =
        step->algorithm != &reference_algorithm || node->primitive == RP_PRIMITIVE_CUSTOM;
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (!(step->packed_inputs >> i & 1))
            RP_TRY(place_constant(host, executable, node->inputs[i].value, must_align));
    }
    return RP_OK;
}

static rp_status prepare_executable(rp_host_backend *host, rp_host_executable *executable,
                                    const rp_host_algorithm *forced)
{
    const rp_graph *graph = executable->graph;
    executable->base.kernel_names = rp_alloc(graph->node_count, sizeof(const char *));
    executable->steps = rp_alloc(graph->node_count, sizeof *executable->steps);
    executable->groups = rp_alloc(graph->node_count, sizeof *executable->groups);
    executable->blocks = rp_alloc(graph->value_count, sizeof(rp_block));
    executable->addresses = rp_alloc(graph->value_count, sizeof(void *));
    executable->copies = rp_alloc(graph->value_count, sizeof(void *));
    if (!executable->base.kernel_names || !executable->steps || !executable->groups ||
        !executable->blocks || !executable->addresses || !executable->copies)
        return RP_ERROR_MEMORY;

    executable->base.host_bytes = graph->node_count * 2 * sizeof(rp_host_step) +
                                  graph->value_count * (sizeof(rp_block) + 2 * sizeof(void *));
    for (size_t id = 0; id < graph->value_count; id++)
        executable->addresses[id] = (void *)graph->values[id].data;
    list_steps(host, executable, forced);
    for (size_t n = 0; n < graph->node_count;)
        n += form_group(host, executable, n);
    for (size_t n = 0; n < graph->node_count; n++) {
        rp_host_step *group = &executable->groups[n];
        rp_status status = prepare_step(host, executable, n);
        if (status == RP_OK && group->member_count)
            status = rp_host_settle_claim(host, group->algorithm->prepare(group));
        if (status != RP_OK)
            return rp_fail_at(status, graph->nodes[n].origin);
    }
    return rp_host_plan_arena(host, executable);
}

static void discard_step(rp_host_backend *host, rp_host_step *step)
{
    rp_free(step->state);
    rp_host_release_shared(host, step->packed);
}

void rp_host_discard(rp_backend *backend, rp_executable *executable)
{
    rp_host_backend *host = (rp_host_backend *)backend;
    rp_host_executable *self = (rp_host_executable *)executable;
    for (size_t n = 0; self->steps && self->groups && n < self->graph->node_count; n++) {
        discard_step(host, &self->steps[n]);
        discard_step(host, &self->groups[n]);
    }
    for (size_t id = 0; self->copies && id < self->graph->value_count; id++) {
        if (self->copies[id] && self->graph->values[id].data == self->copies[id])
            self->graph->values[id].data = NULL; // A run fetched these weights.
        rp_host_release_shared(host, self->copies[id]);
    }
    rp_free(self->base.kernel_names);
    rp_free(self->steps);
    rp_free(self->groups);
    rp_free(self->blocks);
    rp_free(self->addresses);
    rp_free(self->copies);
    rp_free(self);
}

rp_status rp_host_compile_with(rp_backend *backend, const rp_graph *graph,
                               const rp_host_algorithm *forced, rp_executable **out_executable)
{
    *out_executable = NULL;
    rp_host_executable *executable = rp_alloc(1, sizeof *executable);
    if (!executable)
        return RP_ERROR_MEMORY;
    executable->graph = graph;

    rp_status status = prepare_executable((rp_host_backend *)backend, executable, forced);
    if (status == RP_OK)
        *out_executable = &executable->base;
    else
        rp_host_discard(backend, &executable->base);
    return status;
}

rp_status rp_host_compile(rp_backend *backend, const rp_graph *graph,
                          rp_executable **out_executable)
{
    return rp_host_compile_with(backend, graph, NULL, out_executable);
}
