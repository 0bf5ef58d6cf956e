#include "backend/gpu/compile/order.h"

#include <stdlib.h>

#include "base/numbers.h"

// Launches that run together must have their operands in memory together. So only short launches,
// which leave a GPU mostly idle, share a level, and none moves far ahead of its turn.
enum {
    SHORT_LAUNCHES = 10,
    MOST_LEVELS_BACK = 8,
};

// What the launches so far have done with a value or an extra.
typedef struct history {
    size_t written, used; // The last levels that write it and that use it, or 0.
    int64_t elements;     // How many of its elements the graph's nodes write.
    size_t writers;
} history;

static void count_writers(const rp_graph *graph, history *histories)
{
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        histories[node->output.value].elements += rp_view_count(&node->output);
        histories[node->output.value].writers++;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        histories[graph->inputs.ids[i]].writers = 0;
}

// Whether several nodes write the value, and between them write each element once. Narrow
// elements do not count: neighbours then share a word, which both writers update with atomics, and
// Vulkan's validation reports that as a hazard unless a barrier separates them.
static bool is_joined(const rp_graph *graph, const history *histories, rp_value_id id)
{
    return histories[id].writers > 1 && histories[id].elements == graph->values[id].count &&
           rp_dtype_size(graph->values[id].dtype) >= sizeof(uint32_t);
}

static int written_binding(const rp_graph *graph, const rp_gpu_launch *launch)
{
    return launch->variant.custom_code ? (int)graph->nodes[launch->node].origin->input_count
                                       : BINDING_OUTPUT;
}

// Puts the launch on the first level after `after` that its operands allow.
static void place_launch(const rp_graph *graph, history *histories, rp_gpu_launch *launch,
                         size_t after)
{
    int output = written_binding(graph, launch);
    rp_value_id target = launch->bindings[output].value;
    if (is_joined(graph, histories, target))
        launch->team = target;
    for (int i = 0; i < MOST_BINDINGS; i++) {
        const history *operand = &histories[launch->bindings[i].value];
        if (launch->bindings[i].value && (i != output || !launch->team))
            after = RP_MAX(after, i == output ? operand->used : operand->written);
    }
    launch->level = after + 1;

    for (int i = 0; i < MOST_BINDINGS; i++) {
        history *operand = &histories[launch->bindings[i].value];
        operand->used = RP_MAX(operand->used, launch->level);
    }
    histories[target].written = RP_MAX(histories[target].written, launch->level);
}

static int earlier_first(const void *left, const void *right)
{
    const rp_gpu_launch *a = left, *b = right;
    if (a->level != b->level)
        return a->level > b->level ? 1 : -1;
    return (a->node > b->node) - (a->node < b->node);
}

rp_status rp_gpu_order_launches(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_gpu_schedule *schedule)
{
    history *histories = rp_alloc(graph->value_count + schedule->extra_count, sizeof *histories);
    if (!histories)
        return RP_ERROR_MEMORY;
    count_writers(graph, histories);

    size_t highest = 0, closed = 0;
    for (size_t i = 0; i < schedule->launch_count; i++) {
        rp_gpu_launch *launch = &schedule->launches[i];
        bool is_long = launch->seconds > SHORT_LAUNCHES * traits->speeds.launch_seconds;
        size_t after = is_long ? highest : closed;
        if (i > 0 && launch[-1].node == launch->node)
            after = RP_MAX(after, launch[-1].level);
        place_launch(graph, histories, launch, after);
        highest = RP_MAX(highest, launch->level);
        if (is_long)
            closed = highest;
        else if (highest > closed + MOST_LEVELS_BACK)
            closed = highest - MOST_LEVELS_BACK;
    }
    rp_free(histories);
    if (schedule->launch_count > 1)
        qsort(schedule->launches, schedule->launch_count, sizeof(rp_gpu_launch), earlier_first);
    return RP_OK;
}

void rp_gpu_time_blocks(const rp_graph *graph, const rp_gpu_schedule *schedule, rp_block *blocks)
{
    for (size_t id = 0; id < graph->value_count + schedule->extra_count; id++)
        blocks[id].first = blocks[id].last = 0;
    size_t level = 0;
    for (size_t i = 0; i < schedule->launch_count; i++) {
        const rp_gpu_launch *launch = &schedule->launches[i];
        level = launch->level;
        for (int binding = 0; binding < MOST_BINDINGS; binding++) {
            rp_block *block = &blocks[launch->bindings[binding].value];
            block->first = block->first ? block->first : level;
            block->last = level;
        }
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        blocks[graph->inputs.ids[i]].first = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        blocks[graph->outputs.ids[i]].last = level + 1;
}
