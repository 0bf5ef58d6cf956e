#include "runtime/plan/regions.h"

#include <string.h>

#include "runtime/plan/stage_memory.h"

typedef struct region {
    rp_region base;
    size_t users; // The importer's history, and each call.
    rp_backend *backend;
    rp_stage *stage;
    uint64_t host_bytes;
    // The stage's inputs, and then its outputs. A call lends them its tensors for each run.
    rp_slot *slots;
    rp_slot *inputs[RP_NODE_MAX_INPUTS], *outputs; // These are the slots that a call has.
    size_t output_count;
    size_t *output_sizes;
} region;

typedef struct call {
    rp_executable base;
    region *region;
    const rp_graph *graph;
    // For each of the region's outputs that the plan does not need, a tensor to write it to.
    rp_tensor *unwanted[];
} call;

static const rp_custom_ops region_ops = {0};

static void release(rp_region *base)
{
    region *r = (region *)base;
    if (--r->users > 0)
        return;
    r->backend->arena_bytes -= r->host_bytes;
    rp_stage_destroy(r->stage);
    rp_free(r->slots);
    rp_free(r->output_sizes);
    rp_free(r);
}

static bool is_read(const rp_stage *stage, const rp_slot *slot)
{
    for (size_t s = 0; s < stage->segment_count; s++) {
        if (rp_segment_uses(&stage->segments[s], slot))
            return true;
    }
    return false;
}

static rp_status compile_stage(const rp_backend_list *devices, rp_graph *graph, region *r,
                               rp_slot **slots)
{
    rp_value_list *inputs = &graph->inputs;
    r->output_count = graph->outputs.count;
    r->slots = rp_alloc(inputs->count + r->output_count, sizeof *r->slots);
    r->output_sizes = rp_alloc(r->output_count, sizeof *r->output_sizes);
    if (!slots || !r->slots || !r->output_sizes)
        return RP_ERROR_MEMORY;
    r->outputs = r->slots + inputs->count;
    for (size_t i = 0; i < inputs->count; i++)
        slots[inputs->ids[i]] = &r->slots[i];
    for (size_t i = 0; i < r->output_count; i++) {
        slots[graph->outputs.ids[i]] = &r->outputs[i];
        r->output_sizes[i] = rp_value_byte_size(&graph->values[graph->outputs.ids[i]]);
    }
    RP_TRY(rp_stage_create(devices, graph, &graph->outputs, NULL, true, slots, &r->stage));

    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        if (!is_read(r->stage, &r->slots[i]))
            continue;
        if (kept < RP_NODE_MAX_INPUTS)
            r->inputs[kept] = &r->slots[i];
        inputs->ids[kept++] = inputs->ids[i];
    }
    inputs->count = kept;
    r->host_bytes = rp_stage_footprint(r->stage).host;
    r->backend->arena_bytes += r->host_bytes;
    return RP_OK;
}

rp_status rp_region_compile(const rp_backend_list *devices, rp_graph *graph, rp_region **out_region)
{
    *out_region = NULL;
    region *r = rp_alloc(1, sizeof *r);
    if (!r)
        return RP_ERROR_MEMORY;
    *r = (region){{&region_ops, release}, .users = 1, devices->regions};
    rp_slot **slots = rp_alloc(graph->value_count, sizeof(rp_slot *));
    rp_status status = compile_stage(devices, graph, r, slots);
    rp_free(slots);
    if (status == RP_OK)
        *out_region = &r->base;
    else
        release(&r->base);
    return status;
}

static const char *refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    (void)backend, (void)graph;
    bool is_call = node->primitive == RP_PRIMITIVE_CUSTOM && node->custom.ops == &region_ops;
    return is_call ? NULL : "it is not the call of a region";
}

static void discard(rp_backend *backend, rp_executable *executable)
{
    (void)backend;
    call *c = (call *)executable;
    for (size_t i = 0; i < c->region->output_count; i++)
        rp_tensor_release(c->unwanted[i]);
    release(&c->region->base);
    rp_free(c);
}

// The graph has the nodes of one call, in the order of the region's outputs.
static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    region *r = (region *)graph->nodes[0].custom.context;
    call *c = rp_alloc(1, sizeof *c + r->output_count * sizeof(rp_tensor *));
    *out_executable = NULL;
    if (!c)
        return RP_ERROR_MEMORY;
    r->users++;
    c->region = r;
    c->graph = graph;
    c->base.body_layers = r->stage->profile.layers;
    c->base.body_layer_count = r->stage->profile.count;

    rp_status status = RP_OK;
    for (size_t i = 0, n = 0; i < r->output_count && status == RP_OK; i++) {
        bool has_node = n < graph->node_count && graph->nodes[n].custom.output == i;
        if (has_node && rp_value_list_find(&graph->outputs, graph->nodes[n++].output.value) >= 0)
            continue;
        status = rp_backend_allocate(NULL, r->output_sizes[i], &c->unwanted[i]);
        c->base.host_bytes += r->output_sizes[i];
    }
    if (status == RP_OK)
        *out_executable = &c->base;
    else
        discard(backend, &c->base);
    return status;
}

static rp_status run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    (void)backend;
    const call *c = (call *)executable;
    const rp_graph *graph = c->graph;
    region *r = c->region;
    for (int i = 0; i < RP_NODE_MAX_INPUTS && r->inputs[i]; i++)
        r->inputs[i]->tensor =
            inputs[rp_value_list_find(&graph->inputs, graph->nodes->inputs[i].value)];
    for (size_t i = 0; i < r->output_count; i++)
        r->outputs[i].tensor = c->unwanted[i];
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        ptrdiff_t place = rp_value_list_find(&graph->outputs, node->output.value);
        if (place >= 0)
            r->outputs[node->custom.output].tensor = outputs[place];
    }

    RP_TRY(rp_stage_run(r->stage, seconds != NULL));
    if (seconds)
        memcpy(seconds, r->stage->profile.seconds, r->stage->profile.count * sizeof *seconds);
    return RP_OK;
}

void rp_region_backend_init(rp_backend *backend)
{
    static const rp_backend_ops ops = {
        .refusal = refusal, .compile = compile, .run = run, .discard = discard};
    *backend = (rp_backend){&ops, RP_BACKEND_REFERENCE};
}
