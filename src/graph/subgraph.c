#include "graph/subgraph.h"

#include <string.h>

#include "base/numbers.h"

// What is known of one of the whole graph's values.
typedef struct value_role {
    struct value_role *next;
    rp_value_id whole_id;
    rp_value_id id; // The value's id in the subgraph, or 0.
    bool is_needed; // Its writers go in the subgraph.
    bool is_written_inside;
    bool is_written_before;
    bool is_used_after;
} value_role;

enum {
    PAGE_ROLES = 128
};

// Only the values that the subgraph uses have roles, since the whole graph may be far larger. They
// lie in pages, by the value's id, and a page is allocated when one of its roles is first needed.
typedef struct cut {
    const rp_graph *whole;
    rp_subgraph *part;
    rp_memory_pool pool;
    value_role **pages;
    value_role *first_role, *last_role;
} cut;

static rp_status begin_cut(const rp_graph *whole, rp_subgraph *part, cut *out_cut)
{
    *part = (rp_subgraph){0};
    *out_cut = (cut){whole, part};
    size_t page_count = whole->value_count / PAGE_ROLES + 1;
    out_cut->pages = rp_pool_alloc(&out_cut->pool, page_count, sizeof(value_role *));
    return out_cut->pages ? RP_OK : RP_ERROR_MEMORY;
}

// Returns NULL if the value has no role.
static value_role *find_role(const cut *c, rp_value_id id)
{
    value_role *page = id ? c->pages[id / PAGE_ROLES] : NULL;
    return page && page[id % PAGE_ROLES].whole_id ? &page[id % PAGE_ROLES] : NULL;
}

// Returns NULL if memory runs out.
static value_role *ensure_role(cut *c, rp_value_id id)
{
    value_role **page = &c->pages[id / PAGE_ROLES];
    if (!*page && !(*page = rp_pool_alloc(&c->pool, PAGE_ROLES, sizeof(value_role))))
        return NULL;
    value_role *role = &(*page)[id % PAGE_ROLES];
    if (!role->whole_id) {
        role->whole_id = id;
        *(c->last_role ? &c->last_role->next : &c->first_role) = role;
        c->last_role = role;
    }
    return role;
}

static rp_status adopt_view(cut *c, rp_view *view, bool is_written)
{
    value_role *role = ensure_role(c, view->value);
    if (!role)
        return RP_ERROR_MEMORY;
    if (!role->id)
        RP_TRY(rp_graph_add_value(&c->part->graph, c->whole->values[view->value], &role->id));
    role->is_written_inside = role->is_written_inside || is_written;
    view->value = role->id;
    return RP_OK;
}

static rp_status adopt_node(cut *c, const rp_node *original)
{
    rp_graph *graph = &c->part->graph;
    rp_node *node = memcpy(&graph->nodes[graph->node_count], original, sizeof *node);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (node->inputs[i].value)
            RP_TRY(adopt_view(c, &node->inputs[i], false));
    }
    RP_TRY(adopt_view(c, &node->output, true));
    graph->node_count++;
    return RP_OK;
}

// Nodes are large, so no room is left to spare.
static rp_status reserve_nodes(rp_graph *graph, size_t count)
{
    bool is_reserved =
        rp_reserve_unzeroed(&graph->nodes, &graph->node_capacity, count, sizeof(rp_node));
    return is_reserved ? RP_OK : RP_ERROR_MEMORY;
}

static void note_use(const cut *c, rp_value_id id)
{
    value_role *role = find_role(c, id);
    if (role)
        role->is_used_after = true;
}

static void note_uses(const cut *c, const rp_value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        note_use(c, values->ids[i]);
}

static void note_outside_node(const cut *c, const rp_node *node)
{
    note_use(c, node->output.value);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        note_use(c, node->inputs[i].value);
}

static rp_status list_inputs_and_outputs(const cut *c)
{
    rp_subgraph *part = c->part;
    for (const value_role *role = c->first_role; role; role = role->next) {
        if (!role->id || rp_value_is_constant(&c->whole->values[role->whole_id]))
            continue;
        bool has_contents = role->is_written_before || c->whole->values[role->whole_id].is_cache;
        if (!role->is_written_inside || has_contents) {
            RP_TRY(rp_value_list_add(&part->graph.inputs, role->id));
            RP_TRY(rp_value_list_add(&part->whole_inputs, role->whole_id));
        }
        if (role->is_written_inside && (role->is_used_after || has_contents)) {
            RP_TRY(rp_value_list_add(&part->graph.outputs, role->id));
            RP_TRY(rp_value_list_add(&part->whole_outputs, role->whole_id));
        }
    }
    return RP_OK;
}

static rp_status finish_cut(cut *c, rp_status status)
{
    if (status == RP_OK)
        status = list_inputs_and_outputs(c);
    rp_pool_free(&c->pool);
    return status;
}

// Marks a value as needed, and moves `first` back to the earliest node that may write it.
static rp_status mark_needed(cut *c, rp_value_id id, size_t *first)
{
    value_role *role = ensure_role(c, id);
    if (!role)
        return RP_ERROR_MEMORY;
    role->is_needed = true;
    *first = RP_MIN(*first, c->whole->values[id].nodes_before);
    return RP_OK;
}

static bool is_needed(const cut *c, const rp_node *node)
{
    const value_role *role = find_role(c, node->output.value);
    return role && role->is_needed;
}

// A loop's nodes run as one, so if any of them is needed, all are. `last` is the last of them.
static rp_status keep_loop_whole(cut *c, const rp_node *last, size_t *first)
{
    bool is_any_needed = false;
    for (const rp_node *node = last - last->loop.port; node <= last; node++)
        is_any_needed = is_any_needed || is_needed(c, node);
    for (const rp_node *node = last - last->loop.port; is_any_needed && node <= last; node++)
        RP_TRY(mark_needed(c, node->output.value, first));
    return RP_OK;
}

// A cache is always available, but may yet lack what the graph's nodes add to it.
static bool is_at_hand(const cut *c, const rp_subgraph_goal *goal, rp_value_id id)
{
    const rp_value *value = &c->whole->values[id];
    return !id || rp_value_is_constant(value) ||
           (!value->is_cache && goal->is_available && goal->is_available(goal->context, id));
}

static rp_status cut_for_goal(cut *c, const rp_subgraph_goal *goal)
{
    const rp_graph *whole = c->whole;
    size_t first = whole->node_count, count = 0;
    for (size_t i = 0; i < goal->targets->count; i++)
        RP_TRY(mark_needed(c, goal->targets->ids[i], &first));
    for (size_t n = whole->node_count; n > first; n--) {
        const rp_node *node = &whole->nodes[n - 1];
        if (node->primitive == RP_PRIMITIVE_LOOP &&
            node->loop.port + 1 == node->loop.body->port_count)
            RP_TRY(keep_loop_whole(c, node, &first));
        if (!is_needed(c, node))
            continue;
        count++;
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
            if (!is_at_hand(c, goal, node->inputs[i].value))
                RP_TRY(mark_needed(c, node->inputs[i].value, &first));
        }
    }

    RP_TRY(reserve_nodes(&c->part->graph, count));
    for (size_t n = first; n < whole->node_count; n++) {
        if (is_needed(c, &whole->nodes[n]))
            RP_TRY(adopt_node(c, &whole->nodes[n]));
        else if (goal->live)
            note_outside_node(c, &whole->nodes[n]);
    }
    note_uses(c, goal->targets);
    if (goal->live)
        note_uses(c, goal->live);
    return RP_OK;
}

rp_status rp_subgraph_for_goal(const rp_graph *whole, const rp_subgraph_goal *goal,
                               rp_subgraph *out_subgraph)
{
    cut c;
    RP_TRY(begin_cut(whole, out_subgraph, &c));
    return finish_cut(&c, cut_for_goal(&c, goal));
}

void rp_graph_find_extents(const rp_graph *graph, rp_value_extent *out_extents)
{
    for (size_t position = 1; position <= graph->node_count; position++) {
        const rp_node *node = &graph->nodes[position - 1];
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            out_extents[node->inputs[i].value].last_use = position;
        rp_value_extent *written = &out_extents[node->output.value];
        *written =
            (rp_value_extent){written->first_write ? written->first_write : position, position};
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        out_extents[graph->outputs.ids[i]].last_use = graph->node_count + 1;
}

static rp_status cut_range(cut *c, const rp_value_extent *extents, size_t first, size_t end)
{
    RP_TRY(reserve_nodes(&c->part->graph, end - first));
    for (size_t n = first; n < end; n++)
        RP_TRY(adopt_node(c, &c->whole->nodes[n]));
    for (value_role *role = c->first_role; role; role = role->next) {
        const rp_value_extent *extent = &extents[role->whole_id];
        role->is_written_before = extent->first_write && extent->first_write <= first;
        role->is_used_after = extent->last_use > end;
    }
    return RP_OK;
}

rp_status rp_subgraph_of_range(const rp_graph *whole, const rp_value_extent *extents, size_t first,
                               size_t end, rp_subgraph *out_subgraph)
{
    cut c;
    RP_TRY(begin_cut(whole, out_subgraph, &c));
    return finish_cut(&c, cut_range(&c, extents, first, end));
}

rp_status rp_subgraph_detach(rp_subgraph *subgraph)
{
    rp_graph *graph = &subgraph->graph;
    for (size_t id = 1; id < graph->value_count; id++) {
        rp_value *value = &graph->values[id];
        if (value->source && !value->is_persistent)
            value->data = NULL;
        if (!value->data || value->is_persistent)
            continue;
        void *copy = rp_pool_alloc(&graph->constants, rp_value_byte_size(value), 1);
        if (!copy)
            return RP_ERROR_MEMORY;
        value->data = memcpy(copy, value->data, rp_value_byte_size(value));
    }
    return RP_OK;
}

void rp_subgraph_free(rp_subgraph *subgraph)
{
    rp_graph_free(&subgraph->graph);
    rp_free(subgraph->whole_inputs.ids);
    rp_free(subgraph->whole_outputs.ids);
    *subgraph = (rp_subgraph){0};
}
