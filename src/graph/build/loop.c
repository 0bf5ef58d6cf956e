#include "graph/build/loop.h"

#include "graph/build/emit.h"
#include "graph/subgraph.h"

// The arguments are consecutive values: the index, the carried ones, and then the scanned ones. The
// ports are the fixed ones, then the carried, scanned and collected ones, and last the captured.
rp_loop_draft rp_build_begin_body(rp_builder *b, const rp_loop_values *loop, rp_loop_values *trip)
{
    trip->index = rp_emit_result(b, RP_INT64, (rp_shape){0}, NULL, RP_AT_RUN_TIME);
    for (size_t i = 0; i < loop->carried_count + loop->scanned_count && rp_build_ok(b); i++) {
        bool is_carried = i < loop->carried_count;
        rp_view like = is_carried ? loop->carried[i]
                                  : rp_view_select(&loop->scanned[i - loop->carried_count], 0, 0);
        *(is_carried ? &trip->carried[i] : &trip->scanned[i - loop->carried_count]) =
            rp_emit_result(b, rp_build_dtype(b, like), like.shape, NULL, RP_AT_RUN_TIME);
    }
    return (rp_loop_draft){b->graph->node_count, trip->index.value,
                           (rp_value_id)b->graph->value_count};
}

// Which of the values since the first argument belong in the body.
typedef struct membership {
    const rp_loop_draft *draft;
    bool *is_inside;
} membership;

static bool is_inside(const membership *m, rp_value_id id)
{
    return id >= m->draft->first_argument && m->is_inside[id - m->draft->first_argument];
}

// A node that can fail stays in the body, since the loop may take no trips.
static bool can_fail(const rp_node *node)
{
    return node->primitive == RP_PRIMITIVE_GATHER || node->primitive == RP_PRIMITIVE_SCATTER ||
           node->primitive == RP_PRIMITIVE_LOOP || node->primitive == RP_PRIMITIVE_CUSTOM;
}

// The caller frees `is_inside`, which is NULL after an error.
static membership find_members(rp_builder *b, const rp_loop_draft *draft)
{
    const rp_graph *graph = b->graph;
    rp_value_id first = draft->first_argument;
    membership m = {draft, rp_build_alloc(b, graph->value_count - first, sizeof(bool))};
    if (!m.is_inside)
        return m;
    for (rp_value_id id = first; id < draft->end_argument; id++)
        m.is_inside[id - first] = true;
    for (size_t n = draft->first_node; n < graph->node_count; n++) {
        const rp_node *node = &graph->nodes[n];
        bool belongs = can_fail(node);
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            belongs = belongs || is_inside(&m, node->inputs[i].value);
        m.is_inside[node->output.value - first] |= belongs;
    }
    return m;
}

bool rp_build_is_in_body(rp_builder *b, const rp_loop_draft *draft, rp_view x)
{
    membership m = find_members(b, draft);
    bool belongs = m.is_inside && is_inside(&m, x.value);
    rp_free(m.is_inside);
    return belongs;
}

static bool is_given_to_body(const void *context, rp_value_id id)
{
    const membership *m = context;
    return id < m->draft->end_argument || !is_inside(m, id);
}

// Copies a result to a value of its own, and returns that, or 0 if the result is absent or empty.
static rp_value_id add_result(rp_builder *b, rp_view x, rp_value_list *results)
{
    if (!x.value || rp_view_count(&x) == 0)
        return 0;
    rp_view result = rp_emit_result(b, rp_build_dtype(b, x), x.shape, NULL, RP_AT_RUN_TIME);
    rp_emit_copy(b, x, result);
    return rp_build_ok(b) && rp_build_check(b, rp_value_list_add(results, result.value))
               ? result.value
               : 0;
}

// Sets the ports that the caller knows of, with values of the whole graph.
static void set_ports(rp_builder *b, const rp_loop_draft *draft, const rp_loop_values *trip,
                      rp_loop_port *port, rp_value_list *results)
{
    rp_value_id argument = draft->first_argument;
    port[RP_LOOP_INDEX].argument = argument++;
    port[RP_LOOP_CONDITION].result = add_result(b, trip->condition, results);
    port += RP_LOOP_FIXED_PORTS;
    for (size_t i = 0; i < trip->carried_count; i++)
        *port++ =
            (rp_loop_port){RP_LOOP_CARRIED, argument++, add_result(b, trip->carried[i], results)};
    for (size_t i = 0; i < trip->scanned_count; i++)
        *port++ = (rp_loop_port){RP_LOOP_SCANNED, argument++};
    for (size_t i = 0; i < trip->collected_count; i++)
        *port++ = (rp_loop_port){RP_LOOP_COLLECTED, 0, add_result(b, trip->collected[i], results)};
}

static void cut_body(rp_builder *b, const rp_loop_draft *draft, const rp_value_list *results,
                     rp_subgraph *out_part)
{
    membership m = find_members(b, draft);
    for (size_t i = 0; m.is_inside && i < results->count; i++)
        m.is_inside[results->ids[i] - draft->first_argument] = true;
    rp_subgraph_goal goal = {results, is_given_to_body, &m};
    if (m.is_inside)
        rp_build_check(b, rp_subgraph_for_goal(b->graph, &goal, out_part));
    rp_free(m.is_inside);
}

static void *allocate_with_graph(rp_builder *b, size_t count, size_t size)
{
    void *memory = rp_build_ok(b) ? rp_pool_alloc(&b->graph->constants, count, size) : NULL;
    rp_build_check(b, memory ? RP_OK : RP_ERROR_MEMORY);
    return memory;
}

static rp_value_id id_in_part(const rp_value_list *whole_ids, const rp_value_list *ids,
                              rp_value_id whole_id)
{
    size_t at = (size_t)rp_value_list_find(whole_ids, whole_id);
    return at < ids->count ? ids->ids[at] : 0;
}

// Makes the body from `part`, whose graph it takes.
static void adopt_body(rp_builder *b, rp_loop_draft *draft, const rp_loop_port *ports, size_t count,
                       rp_subgraph *part)
{
    const rp_value_list *inputs = &part->whole_inputs;
    rp_loop_body *body = allocate_with_graph(b, 1, sizeof *body);
    rp_value_id *captured = allocate_with_graph(b, inputs->count, sizeof *captured);
    rp_loop_port *own = allocate_with_graph(b, count + inputs->count, sizeof *own);
    if (!own)
        return;
    for (size_t i = 0; i < count; i++)
        own[i] = (rp_loop_port){
            ports[i].role, id_in_part(inputs, &part->graph.inputs, ports[i].argument),
            id_in_part(&part->whole_outputs, &part->graph.outputs, ports[i].result)};
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->ids[i] >= draft->first_argument && inputs->ids[i] < draft->end_argument)
            continue;
        captured[draft->captured_count++] = inputs->ids[i];
        own[count++] = (rp_loop_port){RP_LOOP_CARRIED, part->graph.inputs.ids[i]};
    }
    *body = (rp_loop_body){b->graph->bodies, part->graph, own, count};
    part->graph = (rp_graph){0};
    draft->body = b->graph->bodies = body;
    draft->captured = captured;
}

void rp_build_end_body(rp_builder *b, rp_loop_draft *draft, const rp_loop_values *trip)
{
    size_t count =
        RP_LOOP_FIXED_PORTS + trip->carried_count + trip->scanned_count + trip->collected_count;
    rp_loop_port *ports = rp_build_alloc(b, count, sizeof *ports);
    if (!ports)
        return;
    rp_value_list results = {0};
    rp_subgraph part = {0};
    set_ports(b, draft, trip, ports, &results);
    cut_body(b, draft, &results, &part);
    adopt_body(b, draft, ports, count, &part);
    rp_subgraph_free(&part);
    rp_free(results.ids);
    rp_free(ports);
}

// Sets a node's input and output, from the loop's tensor for the port, which it updates.
static void carry(rp_builder *b, rp_node *node, rp_view *x, bool has_output)
{
    const rp_loop_port *port = &node->loop.body->ports[node->loop.port];
    if (port->argument || has_output || node->loop.port < RP_LOOP_FIXED_PORTS)
        node->inputs[0] = rp_build_dense(b, *x);
    if (has_output)
        *x = node->output =
            rp_emit_result(b, rp_build_dtype(b, *x), x->shape, NULL, RP_AT_RUN_TIME);
}

static rp_view add_collected(rp_builder *b, rp_view each, int64_t capacity)
{
    if (each.shape.rank == RP_MAX_RANK)
        return rp_build_fail(b, RP_ERROR_LIMIT, "a tensor would have more than %d dimensions",
                             RP_MAX_RANK);
    rp_shape shape = rp_view_insert_axis(&each, 0, capacity).shape;
    return rp_emit_result(b, rp_build_dtype(b, each), shape, NULL, RP_AT_RUN_TIME);
}

void rp_build_loop(rp_builder *b, const rp_loop_draft *draft, const rp_loop_values *trip,
                   rp_view end, int64_t capacity, rp_loop_values *loop)
{
    const rp_loop_body *body = draft->body;
    rp_node *nodes = rp_build_alloc(b, body ? body->port_count : 0, sizeof *nodes);
    if (!nodes || !body) {
        rp_free(nodes);
        return;
    }
    for (size_t i = 0; i < body->port_count; i++)
        nodes[i] = (rp_node){RP_PRIMITIVE_LOOP, .loop = {body, i}};

    if (!loop->condition.value)
        loop->condition = rp_build_integer(b, RP_BOOL, true);
    carry(b, &nodes[RP_LOOP_INDEX], &loop->index, true);
    carry(b, &nodes[RP_LOOP_END], &end, false);
    carry(b, &nodes[RP_LOOP_CONDITION], &loop->condition, body->ports[RP_LOOP_CONDITION].result);
    rp_node *node = nodes + RP_LOOP_FIXED_PORTS;
    for (size_t i = 0; i < loop->carried_count; i++, node++)
        carry(b, node, &loop->carried[i], body->ports[node->loop.port].result);
    for (size_t i = 0; i < loop->scanned_count; i++, node++)
        carry(b, node, &loop->scanned[i], false);
    for (size_t i = 0; i < loop->collected_count; i++, node++) {
        loop->collected[i] = add_collected(b, trip->collected[i], capacity);
        node->output = body->ports[node->loop.port].result ? loop->collected[i] : RP_NO_VIEW;
    }
    for (size_t i = 0; i < draft->captured_count; i++, node++)
        node->inputs[0] = rp_view_dense(draft->captured[i],
                                        &RP_SHAPE(b->graph->values[draft->captured[i]].count));

    // Every node must write something, so one with no result gets a byte that nothing reads.
    for (node = nodes; node < nodes + body->port_count; node++) {
        if (!node->output.value)
            node->output = rp_emit_result(b, RP_BOOL, (rp_shape){0}, NULL, RP_AT_RUN_TIME);
        rp_emit(b, node);
    }
    rp_free(nodes);
}
