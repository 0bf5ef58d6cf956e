#include "model/onnx/lower/regions.h"

#include "model/onnx/lower/repeats.h"

enum {
    // A region with fewer nodes than this saves less planning than its call costs.
    FEWEST_NODES = 16,
    // What passes in and out of a region lies outside the arena, and is held by each plan. Where
    // that is large, the run is long beside the planning anyway.
    MOST_PASSED_BYTES = 1 << 20,
    MOST_PORTS = 64, // This bounds the slots that a region reads, and those that it leaves.
    MOST_MISSES = 8, // A region is dropped once it has failed to fit this many lowerings in a row.
};

// A slot that a region reads from the nodes before it, or leaves for those after it.
typedef struct port {
    uint32_t slot;
    rp_onnx_value value; // Its view is of the region's graph.
} port;

typedef struct port_list {
    port *at;
    size_t count, capacity;
} port_list;

typedef struct region {
    size_t first, end; // These are positions.
    port_list reads, results;
    rp_hash key;
    rp_graph graph;      // It keeps only its values once it has been compiled.
    rp_region *compiled; // NULL if the nodes cannot be a region, or are not worth one.
    int misses;
} region;

typedef struct slot_notes {
    uint64_t digest;
    bool has_changed; // Whether the slot's latest digest differed from the one before.
    bool is_wanted;   // Whether it is one of the session's outputs.
} slot_notes;

typedef struct node_notes {
    bool is_steady; // Whether none of its inputs and outputs had changed when it was last lowered.
    region *region; // The region that starts at the node, or NULL.
} node_notes;

typedef struct rp_onnx_history {
    rp_history base;
    slot_notes *slots;
    node_notes *nodes; // For each position.
    size_t node_count;
} history;

static rp_builder *builder_of(const rp_onnx_regions *s)
{
    return &s->frame->run->lowering->builder;
}

static void free_region(region *r)
{
    if (!r)
        return;
    if (r->compiled)
        r->compiled->release(r->compiled);
    rp_graph_free(&r->graph);
    rp_free(r->reads.at);
    rp_free(r->results.at);
    rp_free(r);
}

static void destroy_history(rp_history *base)
{
    history *h = (history *)base;
    for (size_t position = 1; h->nodes && position <= h->node_count; position++)
        free_region(h->nodes[position].region);
    rp_free(h->slots);
    rp_free(h->nodes);
    rp_free(h);
}

static history *create_history(const rp_onnx_graph *graph, const rp_lowering *lowering)
{
    history *h = rp_alloc(1, sizeof *h);
    if (!h)
        return NULL;
    *h = (history){{destroy_history},
                   rp_alloc(graph->slot_count, sizeof *h->slots),
                   rp_alloc(graph->node_count + 1, sizeof *h->nodes),
                   graph->node_count};
    if (!h->slots || !h->nodes) {
        destroy_history(&h->base);
        return NULL;
    }
    for (size_t i = 0; i < lowering->output_count; i++)
        h->slots[rp_onnx_find_slot(graph, lowering->output_names[i])].is_wanted = true;
    return h;
}

// Constants

// Gives the bytes that a view of a small or computed constant spans, and makes its offset relative
// to them. One dimension of a shape may stay the same while the rest of the shape changes.
static rp_value narrow(const rp_value *constant, rp_view *view)
{
    if (constant->source)
        return *constant;
    int64_t first, end;
    rp_view_span(view, &first, &end);
    view->offset -= first;
    const char *data = constant->data;
    return (rp_value){constant->dtype, end - first,
                      data + first * (int64_t)rp_dtype_size(constant->dtype),
                      constant->is_persistent};
}

// Returns the same view of a constant of `from`, in the builder's graph.
static rp_view copy_constant(rp_builder *b, const rp_graph *from, rp_view view)
{
    rp_value value = narrow(rp_graph_value(from, &view), &view);
    if (!value.source && !value.is_persistent) {
        view.value = rp_build_constant(b, value.dtype, RP_SHAPE(value.count), value.data).value;
        return rp_build_ok(b) ? view : RP_NO_VIEW;
    }
    value.data = value.is_persistent ? value.data : NULL;
    return rp_build_check(b, rp_graph_add_value(b->graph, value, &view.value)) ? view : RP_NO_VIEW;
}

// Notes

static uint64_t digest_of(const rp_graph *graph, rp_view view)
{
    rp_value value = *rp_graph_value(graph, &view);
    rp_hash content = {0};
    if (rp_value_is_constant(&value)) {
        value = narrow(&value, &view);
        rp_value_hash(&value, &content);
    }
    uint64_t digest = rp_digest(content.low + (uint64_t)value.count, (uint64_t)view.offset);
    for (int axis = 0; axis < view.shape.rank; axis++)
        digest = rp_digest(digest, (uint64_t)view.shape.dims[axis]);
    return digest;
}

// Returns whether the slot's value has changed.
static bool note_slot(const rp_onnx_regions *s, uint32_t slot)
{
    const rp_view *view = &s->frame->values[slot].view;
    uint64_t digest = view->value ? digest_of(builder_of(s)->graph, *view) : 0;
    slot_notes *notes = &s->history->slots[slot];
    notes->has_changed = digest != notes->digest;
    notes->digest = digest;
    return notes->has_changed;
}

static void note_node(const rp_onnx_regions *s, size_t position)
{
    const rp_onnx_node *node = rp_onnx_node_at(s->frame, position);
    bool has_changed = false;
    for (size_t i = 0; i < node->read_count; i++)
        has_changed |= s->history->slots[node->reads[i]].has_changed;
    for (size_t i = 0; i < node->about.output_count; i++)
        has_changed |= note_slot(s, node->outputs[i]);
    s->history->nodes[position].is_steady = !has_changed;
}

// A region's ports

static bool add_port(rp_builder *b, port_list *list, uint32_t slot)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->at[i].slot == slot)
            return true;
    }
    if (list->count == MOST_PORTS)
        return false;
    if (!rp_reserve(&list->at, &list->capacity, list->count + 1, sizeof *list->at))
        return rp_build_check(b, RP_ERROR_MEMORY);
    list->at[list->count++].slot = slot;
    return true;
}

// Returns false if there are too many.
static bool list_ports(const rp_onnx_regions *s, region *r)
{
    const rp_onnx_graph *graph = s->frame->graph;
    for (size_t position = r->first; position < r->end; position++) {
        const rp_onnx_node *node = rp_onnx_node_at(s->frame, position);
        for (size_t i = 0; s->is_needed[position] && i < node->read_count; i++) {
            const rp_onnx_slot *slot = &graph->slots[node->reads[i]];
            if (node->reads[i] && slot->producer < r->first && !rp_onnx_is_literal(slot) &&
                !add_port(builder_of(s), &r->reads, node->reads[i]))
                return false;
        }
        for (size_t i = 0; s->is_needed[position] && i < node->about.output_count; i++) {
            uint32_t slot = node->outputs[i];
            if (slot &&
                (graph->slots[slot].last_use >= r->end || s->history->slots[slot].is_wanted) &&
                !add_port(builder_of(s), &r->results, slot))
                return false;
        }
    }
    return true;
}

// Returns the first of the region's reads that views the same value of the main graph as read `i`.
static size_t first_alias(const rp_onnx_regions *s, const region *r, size_t i)
{
    const rp_onnx_value *values = s->frame->values;
    size_t first = 0;
    while (values[r->reads.at[first].slot].view.value != values[r->reads.at[i].slot].view.value)
        first++;
    return first;
}

// Hashes all that the region's nodes could learn of what they read. The key is zero if any of that
// is not a plain tensor.
static rp_hash key_of(const rp_onnx_regions *s, const region *r)
{
    rp_hash key = {.low = 1};
    for (size_t i = 0; i < r->reads.count; i++) {
        const rp_onnx_value *read = &s->frame->values[r->reads.at[i].slot];
        if (!rp_onnx_is_plain(read))
            return (rp_hash){0};
        rp_view view = read->view;
        rp_value value = *rp_graph_value(builder_of(s)->graph, &view);
        if (rp_value_is_constant(&value)) {
            value = narrow(&value, &view);
            rp_value_hash(&value, &key);
        } else {
            rp_hash_number(&key, value.count << 8 | value.dtype);
            rp_hash_number(&key, (int64_t)first_alias(s, r, i));
        }
        rp_hash_number(&key, (intptr_t)read->type);
        rp_view_hash(&view, &key);
    }
    return key;
}

// Making a region

// Gives each read its value in the region's graph, which the builder now has. Returns the bytes
// that other nodes compute for the region.
static uint64_t import_reads(const rp_onnx_regions *s, region *r, const rp_graph *whole)
{
    rp_builder *b = builder_of(s);
    uint64_t bytes = 0;
    for (size_t i = 0; i < r->reads.count; i++) {
        port *read = &r->reads.at[i];
        read->value = s->frame->values[read->slot];
        rp_view *view = &read->value.view;
        const rp_value *value = rp_graph_value(whole, view);
        size_t alias = first_alias(s, r, i);
        if (rp_value_is_constant(value)) {
            *view = copy_constant(b, whole, *view);
        } else if (alias < i) {
            view->value = r->reads.at[alias].value.view.value;
        } else {
            bytes +=
                rp_value_list_find(&whole->inputs, view->value) < 0 ? rp_value_byte_size(value) : 0;
            view->value = rp_build_input(b, value->dtype, RP_SHAPE(value->count)).value;
        }
        s->spare_values[read->slot] = read->value;
    }
    return bytes;
}

// Lists the outputs of the region's graph. Returns their bytes, or too many if a result is not a
// plain tensor.
static uint64_t export_results(const rp_onnx_regions *s, region *r)
{
    rp_graph *graph = &r->graph;
    uint64_t bytes = 0;
    for (port *result = r->results.at; result < r->results.at + r->results.count; result++) {
        result->value = s->spare_values[result->slot];
        rp_value_id id = result->value.view.value;
        if (!rp_onnx_is_plain(&result->value))
            return MOST_PASSED_BYTES + 1;
        if (rp_value_is_constant(&graph->values[id]) ||
            rp_value_list_find(&graph->inputs, id) >= 0 ||
            rp_value_list_find(&graph->outputs, id) >= 0)
            continue;
        rp_build_check(builder_of(s), rp_value_list_add(&graph->outputs, id));
        bytes += rp_value_byte_size(&graph->values[id]);
    }
    return bytes;
}

// Lowers the region's nodes into its graph. Returns whether that is worth compiling.
static bool lower_apart(const rp_onnx_regions *s, region *r)
{
    rp_builder *b = builder_of(s);
    rp_graph *whole = b->graph;
    uint64_t steps = b->steps;
    rp_onnx_recent recent = {0};
    rp_onnx_frame frame = {s->frame->run, s->frame->graph, s->spare_values, .recent = &recent};
    frame.run->lowering->has_regions = true;
    b->graph = &r->graph;
    uint64_t bytes = import_reads(s, r, whole);
    for (frame.position = r->first; frame.position < r->end && rp_build_ok(b); frame.position++) {
        if (s->is_needed[frame.position])
            s->lower_node(&frame);
    }
    bytes += rp_build_ok(b) ? export_results(s, r) : 0;
    b->graph = whole;
    b->steps = steps;
    return rp_build_ok(b) && bytes <= MOST_PASSED_BYTES && r->graph.outputs.count > 0 &&
           r->graph.node_count >= FEWEST_NODES;
}

static void clear_spare_values(const rp_onnx_regions *s, const region *r)
{
    const rp_onnx_graph *graph = s->frame->graph;
    for (size_t position = r->first; position < r->end; position++) {
        const rp_onnx_node *node = rp_onnx_node_at(s->frame, position);
        for (size_t i = 0; i < node->read_count; i++) {
            s->spare_values[node->reads[i]] = (rp_onnx_value){0};
            s->spare_values[graph->slots[node->reads[i]].first_equal] = (rp_onnx_value){0};
        }
    }
}

static void compile(rp_onnx_regions *s, region *r)
{
    rp_lowering *lowering = s->frame->run->lowering;
    rp_builder *b = &lowering->builder;
    if (!s->spare_values)
        s->spare_values = rp_build_alloc(b, s->frame->graph->slot_count, sizeof(rp_onnx_value));
    if (!s->spare_values)
        return;
    if (lower_apart(s, r))
        rp_build_check(b, lowering->compile_region(lowering, &r->graph, &r->compiled));
    clear_spare_values(s, r);

    if (r->compiled && r->graph.inputs.count > RP_NODE_MAX_INPUTS) {
        r->compiled->release(r->compiled);
        r->compiled = NULL;
    }
    rp_free(r->graph.nodes);
    r->graph.nodes = NULL;
    r->graph.node_count = r->graph.node_capacity = 0;
    if (!r->compiled)
        rp_graph_free(&r->graph);
}

// Returns a new region of the steady nodes from the frame's position on, or NULL.
static region *try_region(rp_onnx_regions *s)
{
    const history *h = s->history;
    size_t first = s->frame->position, end = first, count = 0;
    for (; end <= h->node_count && !h->nodes[end].region; end++) {
        if (s->is_needed[end] && !h->nodes[end].is_steady)
            break;
        count += s->is_needed[end];
    }
    s->tried_until = end;
    region *r = count >= FEWEST_NODES ? rp_build_alloc(builder_of(s), 1, sizeof *r) : NULL;
    if (!r)
        return NULL;
    *r = (region){first, end};
    bool is_steady = list_ports(s, r);
    for (size_t i = 0; is_steady && i < r->reads.count; i++)
        is_steady = !h->slots[r->reads.at[i].slot].has_changed;
    r->key = is_steady ? key_of(s, r) : (rp_hash){0};
    if (r->key.low)
        compile(s, r);
    if (r->key.low && rp_build_ok(builder_of(s)))
        return r;
    free_region(r);
    return NULL;
}

// Calling a region

// Returns the value of the main graph that stands for an input of the region's, or 0 if `id` is
// none.
static rp_value_id outer_input(const rp_onnx_regions *s, const region *r, rp_value_id id)
{
    for (const port *read = r->reads.at; read < r->reads.at + r->reads.count; read++) {
        if (read->value.view.value == id)
            return s->frame->values[read->slot].view.value;
    }
    return 0;
}

static void call(const rp_onnx_regions *s, const region *r)
{
    rp_builder *b = builder_of(s);
    const rp_graph *graph = &r->graph;
    rp_view inputs[RP_NODE_MAX_INPUTS];
    for (size_t i = 0; i < graph->inputs.count; i++) {
        rp_value_id id = graph->inputs.ids[i];
        inputs[i] = rp_view_dense(outer_input(s, r, id), &RP_SHAPE(graph->values[id].count));
    }
    rp_value_id outputs[MOST_PORTS];
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const rp_value *value = &graph->values[graph->outputs.ids[i]];
        outputs[i] =
            rp_build_custom(b, (rp_custom_params){r->compiled->ops, r->compiled, i}, inputs,
                            graph->inputs.count, value->dtype, RP_SHAPE(value->count))
                .value;
    }

    for (const port *result = r->results.at; result < r->results.at + r->results.count; result++) {
        rp_onnx_value *value = &s->frame->values[result->slot];
        *value = result->value;
        ptrdiff_t output = rp_value_list_find(&graph->outputs, value->view.value);
        if (rp_view_is_constant(graph, &value->view))
            value->view = copy_constant(b, graph, value->view);
        else
            value->view.value =
                output >= 0 ? outputs[output] : outer_input(s, r, value->view.value);
        note_slot(s, result->slot);
    }
    s->frame->run->lowering->has_regions = true;
    s->frame->position = r->end - 1;
}

// Returns the compiled region that starts at the frame's position and fits this lowering, or NULL.
static const region *find_region(rp_onnx_regions *s)
{
    node_notes *notes = &s->history->nodes[s->frame->position];
    region *r = notes->region;
    if (!r && notes->is_steady && s->frame->position >= s->tried_until)
        r = notes->region = try_region(s);
    if (!r)
        return NULL;
    s->tried_until = r->end;
    r->misses = rp_hash_equal(key_of(s, r), r->key) ? 0 : r->misses + 1;
    if (r->misses < MOST_MISSES)
        return r->misses == 0 && r->compiled ? r : NULL;
    free_region(r);
    notes->region = NULL;
    return NULL;
}

void rp_onnx_regions_step(rp_onnx_regions *s)
{
    bool may_have_regions = s->history && !s->frame->run->lowering->forbids_regions;
    const region *r = may_have_regions ? find_region(s) : NULL;
    if (r) {
        call(s, r);
        return;
    }
    if (rp_build_ok(builder_of(s)))
        s->lower_node(s->frame);
    if (may_have_regions && rp_build_ok(builder_of(s)))
        note_node(s, s->frame->position);
}

void rp_onnx_regions_begin(rp_onnx_regions *s)
{
    rp_lowering *lowering = s->frame->run->lowering;
    const rp_onnx_graph *graph = s->frame->graph;
    if (!lowering->history || graph->node_count < FEWEST_NODES)
        return;
    if (!*lowering->history)
        *lowering->history = (rp_history *)create_history(graph, lowering);
    s->history = (history *)*lowering->history;
    if (!rp_build_check(&lowering->builder, s->history ? RP_OK : RP_ERROR_MEMORY))
        return;
    for (size_t i = 0; i < graph->input_count; i++)
        note_slot(s, graph->inputs[i]);
}

void rp_onnx_regions_end(rp_onnx_regions *s)
{
    rp_free(s->spare_values);
}
