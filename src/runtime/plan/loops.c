#include "runtime/plan/loops.h"

#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "base/tensor.h"
#include "graph/constants/reading.h"
#include "graph/loop_block.h"
#include "redpoll/buffer.h"
#include "runtime/plan/placement.h"

// A block is long enough to hide the cost of a submission, and short enough to compile quickly.
enum {
    MOST_BLOCK_TRIPS = 64,
    MOST_BLOCK_NODES = 512,
    MOST_BLOCK_BYTES = 1 << 24, // Of what it scans and collects.
};

typedef struct port {
    rp_loop_role role;
    bool is_read, is_written; // By the body.
    size_t size;              // The bytes of one trip's argument or result.
    ptrdiff_t input, output;  // The node's operands among those of the segment, or -1.
    size_t output_size;
    void *constant; // The node's input, if that is a constant.
    // The body reads one and writes the other. A carried value that stays on a GPU has one tensor
    // in both, and any other's two tensors change places after each trip.
    rp_slot argument, result;
    rp_backend *home; // That GPU, or NULL.

    // These are for the present run. `target` is NULL if nothing reads the node's output.
    const char *source;
    char *target;
} port;

// The body, compiled for some number of trips at once.
typedef struct block {
    rp_stage *stage;
    int64_t trips;
    size_t first_layer;
    uint64_t runs; // In the present run of the loop.
} block;

typedef struct loop {
    rp_executable base;
    const rp_model_node *origin;
    port *ports;
    size_t port_count;
    block blocks[2]; // The longer comes first, and the last can finish the loop.
    size_t block_count;
    uint64_t device_bytes;
    bool scans; // If so, its data bounds its trips, and they do not count against the limit.
} loop;

static bool advances(const loop *l, const port *p)
{
    return p->role != RP_LOOP_CARRIED || p == &l->ports[RP_LOOP_INDEX];
}

static int64_t integer_at(const void *bytes)
{
    int64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static rp_status describe_port(const rp_graph *graph, const rp_node *node, loop *l, port *p)
{
    const rp_loop_body *body = node->loop.body;
    const rp_loop_port *given = &body->ports[node->loop.port];
    rp_value_id inner = given->argument ? given->argument : given->result;
    *p = (port){
        .role = given->role,
        .is_read = given->argument,
        .is_written = given->result,
        .size = inner ? rp_value_byte_size(&body->graph.values[inner]) : 0,
        .input = rp_value_list_find(&graph->inputs, node->inputs[0].value),
        .output = rp_value_list_find(&graph->outputs, node->output.value),
        .output_size = rp_value_byte_size(rp_graph_value(graph, &node->output)),
    };
    if (!rp_view_is_constant(graph, &node->inputs[0]))
        return RP_OK;
    const rp_value *value = rp_graph_value(graph, &node->inputs[0]);
    l->base.host_bytes += rp_value_byte_size(value);
    p->constant = rp_alloc_aligned(rp_value_byte_size(value));
    return p->constant ? rp_constant_read(value, p->constant) : RP_ERROR_MEMORY;
}

static rp_status compile_block(const rp_backend_list *devices, loop *l, const rp_graph *graph,
                               const rp_loop_port *ports, int64_t trips)
{
    rp_slot **slots = rp_alloc(graph->value_count + 1, sizeof(rp_slot *));
    rp_value_list targets = {0};
    rp_status status = slots ? RP_OK : RP_ERROR_MEMORY;
    for (size_t i = 0; i < l->port_count && status == RP_OK; i++) {
        if (ports[i].argument)
            slots[ports[i].argument] = &l->ports[i].argument;
        if (ports[i].result) {
            slots[ports[i].result] = &l->ports[i].result;
            status = rp_value_list_add(&targets, ports[i].result);
        }
    }
    block *b = &l->blocks[l->block_count++];
    *b = (block){.trips = trips, .first_layer = l->base.body_layer_count};
    if (status == RP_OK)
        status =
            rp_stage_create(devices, graph, &targets, &(rp_value_list){0}, false, slots, &b->stage);
    if (status == RP_OK)
        l->base.body_layer_count += b->stage->profile.count;
    rp_free(targets.ids);
    rp_free(slots);
    return status;
}

static rp_status compile_long_block(const rp_backend_list *devices, loop *l,
                                    const rp_loop_body *body, int64_t trips)
{
    rp_graph graph = {0};
    rp_loop_port *ports = rp_alloc(l->port_count, sizeof *ports);
    rp_status status = ports ? rp_loop_form_block(body, trips, &graph, ports) : RP_ERROR_MEMORY;
    if (status == RP_OK)
        status = compile_block(devices, l, &graph, ports, trips);
    rp_graph_free(&graph);
    rp_free(ports);
    return status;
}

static int64_t trips_per_block(const rp_backend_list *devices, const loop *l,
                               const rp_loop_body *body)
{
    if (devices->backends[0]->kind != RP_BACKEND_GPU || !rp_loop_can_form_blocks(body) ||
        rp_is_host_work(&body->graph))
        return 1;
    uint64_t bytes = 1;
    for (const port *p = l->ports; p < l->ports + l->port_count; p++)
        bytes += advances(l, p) ? p->size : 0;
    uint64_t trips = RP_MIN(MOST_BLOCK_NODES / body->graph.node_count, MOST_BLOCK_BYTES / bytes);
    return (int64_t)RP_CLAMP(trips, 1, MOST_BLOCK_TRIPS);
}

static rp_status compile_blocks(const rp_backend_list *devices, loop *l, const rp_loop_body *body)
{
    const void *first = l->ports[RP_LOOP_INDEX].constant, *end = l->ports[RP_LOOP_END].constant;
    int64_t known = first && end ? integer_at(end) - integer_at(first) : INT64_MAX;
    int64_t trips = RP_MIN(trips_per_block(devices, l, body), known);
    if (trips > 1)
        RP_TRY(compile_long_block(devices, l, body, trips));
    return trips > 1 && trips == known ? RP_OK
                                       : compile_block(devices, l, &body->graph, body->ports, 1);
}

// Returns the GPU on which a carried value can stay, or NULL. One that changes is updated in place,
// which is safe only if each block reads all its inputs first.
static rp_backend *home_of(const loop *l, const port *p)
{
    rp_backend *home = NULL;
    bool has_user = false;
    for (const block *b = l->blocks; b < l->blocks + l->block_count; b++) {
        if (p->is_written && !rp_stage_reads_first(b->stage))
            return NULL;
        for (size_t s = 0; s < b->stage->segment_count; s++) {
            const rp_segment *segment = &b->stage->segments[s];
            if (rp_segment_uses(segment, &p->argument) || rp_segment_uses(segment, &p->result)) {
                home = rp_home_with_user(home, has_user, segment->backend);
                has_user = true;
            }
        }
    }
    return home;
}

static rp_status fill_slot(loop *l, rp_backend *home, uint64_t size, rp_slot *slot)
{
    if (home)
        l->device_bytes += size;
    else
        l->base.host_bytes += (size_t)size;
    return size ? rp_backend_allocate(home, size, &slot->tensor) : RP_OK;
}

static rp_status allocate_port(loop *l, port *p)
{
    if (advances(l, p))
        return fill_slot(l, NULL, p->size * (uint64_t)l->blocks[0].trips,
                         p->is_read ? &p->argument : &p->result);
    p->home = p == &l->ports[RP_LOOP_CONDITION] ? NULL : home_of(l, p);
    if (!p->home && !p->is_written)
        return RP_OK; // See borrows().
    RP_TRY(fill_slot(l, p->home, p->size, &p->argument));
    if (!p->home)
        return fill_slot(l, NULL, p->size, &p->result);
    p->result.tensor = rp_tensor_retain(p->argument.tensor);
    return RP_OK;
}

// A layer's work is that of all its trips.
static void describe_layers(loop *l)
{
    for (const block *b = l->blocks; b < l->blocks + l->block_count; b++) {
        for (size_t n = 0; n < b->stage->profile.count; n++) {
            rp_layer *layer = &l->base.body_layers[b->first_layer + n];
            *layer = b->stage->profile.layers[n];
            layer->flops *= b->runs;
            layer->bytes *= b->runs;
        }
    }
}

static rp_status build(const rp_backend_list *devices, const rp_graph *graph, loop *l)
{
    l->origin = graph->nodes->origin;
    l->ports = rp_alloc(graph->node_count, sizeof *l->ports);
    if (!l->ports)
        return RP_ERROR_MEMORY;
    l->port_count = graph->node_count;
    for (size_t i = 0; i < l->port_count; i++) {
        RP_TRY(describe_port(graph, &graph->nodes[i], l, &l->ports[i]));
        l->scans = l->scans || (l->ports[i].role == RP_LOOP_SCANNED && l->ports[i].is_read);
    }
    RP_TRY(compile_blocks(devices, l, graph->nodes->loop.body));
    for (size_t i = 0; i < l->port_count; i++)
        RP_TRY(allocate_port(l, &l->ports[i]));
    l->base.body_layers = rp_alloc(l->base.body_layer_count, sizeof(rp_layer));
    if (!l->base.body_layers)
        return RP_ERROR_MEMORY;
    describe_layers(l);
    return RP_OK;
}

static void discard(rp_backend *backend, rp_executable *executable)
{
    (void)backend;
    loop *l = (loop *)executable;
    for (size_t i = 0; i < l->block_count; i++)
        rp_stage_destroy(l->blocks[i].stage);
    for (size_t i = 0; i < l->port_count; i++) {
        rp_tensor_release(l->ports[i].argument.tensor);
        rp_tensor_release(l->ports[i].result.tensor);
        rp_free(l->ports[i].constant);
    }
    rp_free(l->base.body_layers);
    rp_free(l->ports);
    rp_free(l);
}

static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    *out_executable = NULL;
    loop *l = rp_alloc(1, sizeof *l);
    if (!l)
        return RP_ERROR_MEMORY;
    rp_status status = build(&((rp_loop_backend *)backend)->devices, graph, l);
    if (status == RP_OK)
        *out_executable = &l->base;
    else
        discard(backend, &l->base);
    return status;
}

// Whether the body reads the segment's own input, which the port then holds only during a run.
static bool borrows(const loop *l, const port *p)
{
    return p->is_read && !advances(l, p) && !p->result.tensor;
}

static rp_status note_copy(const port *p, rp_status status)
{
    return p->home ? rp_backend_note(p->home, status) : status;
}

static rp_status start_port(const loop *l, port *p, rp_tensor *const *inputs,
                            rp_tensor *const *outputs)
{
    p->source = p->input < 0 ? p->constant : inputs[p->input]->data;
    p->target = p->output < 0 ? NULL : outputs[p->output]->data;
    if (!borrows(l, p))
        return !advances(l, p) && p->argument.tensor
                   ? note_copy(p, rp_tensor_write(p->argument.tensor, 0, p->source, p->size))
                   : RP_OK;
    if (p->input >= 0) {
        p->argument.tensor = rp_tensor_retain(inputs[p->input]);
        return RP_OK;
    }
    return rp_tensor_wrap(RP_UINT8, 1, &(int64_t){(int64_t)p->size}, p->constant, p->size,
                          &p->argument.tensor);
}

static void feed_block(const loop *l, int64_t trip, int64_t count)
{
    for (const port *p = l->ports; p < l->ports + l->port_count; p++) {
        if (p->role == RP_LOOP_SCANNED && p->is_read)
            memcpy(p->argument.tensor->data, p->source + (size_t)trip * p->size,
                   (size_t)count * p->size);
    }
    for (int64_t i = 0; l->ports[RP_LOOP_INDEX].is_read && i < count; i++)
        ((int64_t *)l->ports[RP_LOOP_INDEX].argument.tensor->data)[i] = trip + i;
}

// `done` is how many trips came before the block's.
static void take_results(loop *l, int64_t done, int64_t count)
{
    for (port *p = l->ports; p < l->ports + l->port_count; p++) {
        if (p->role == RP_LOOP_COLLECTED && p->target) {
            memcpy(p->target + (size_t)done * p->size, p->result.tensor->data,
                   (size_t)count * p->size);
        } else if (p->role == RP_LOOP_CARRIED && p->is_written) {
            rp_tensor *next = p->result.tensor;
            p->result.tensor = p->argument.tensor;
            p->argument.tensor = next;
        }
    }
}

static rp_status run_block(block *b, double *seconds)
{
    RP_TRY(rp_stage_run(b->stage, seconds));
    b->runs++;
    for (size_t n = 0; seconds && n < b->stage->profile.count; n++)
        seconds[b->first_layer + n] += b->stage->profile.seconds[n];
    return RP_OK;
}

static bool goes_on(const loop *l)
{
    const port *p = &l->ports[RP_LOOP_CONDITION];
    return *(p->is_written ? (const char *)p->argument.tensor->data : p->source);
}

// Takes the trips from `first` on, and counts them in `done`. A loop that cannot end early asks for
// them all at once, so that too many are refused before the work.
static rp_status take_trips(loop *l, int64_t first, int64_t *done, double *seconds)
{
    int64_t end = integer_at(l->ports[RP_LOOP_END].source);
    bool may_end_early = l->ports[RP_LOOP_CONDITION].is_written;
    for (int64_t trip = first; trip < end && goes_on(l); trip = first + *done) {
        rp_status status = rp_budget_check();
        if (status == RP_OK && !l->scans && (may_end_early || trip == first))
            status = rp_budget_take_trips(may_end_early ? 1 : (uint64_t)(end - first));
        if (status != RP_OK)
            return rp_fail_at(status, l->origin);

        block *b = &l->blocks[l->blocks[0].trips > end - trip];
        feed_block(l, trip, b->trips);
        RP_TRY(run_block(b, seconds));
        take_results(l, *done, b->trips);
        *done += b->trips;
    }
    return RP_OK;
}

static rp_status finish_port(const loop *l, const port *p, int64_t first, int64_t done)
{
    size_t filled = (size_t)done * p->size;
    if (p == &l->ports[RP_LOOP_INDEX])
        memcpy(p->target, &(int64_t){first + done}, sizeof(int64_t));
    else if (p->role == RP_LOOP_COLLECTED)
        memset(p->target + filled, 0, p->output_size - filled);
    else
        return note_copy(p, rp_tensor_read(p->argument.tensor, 0, p->target, p->size));
    return RP_OK;
}

static rp_status run_ports(loop *l, rp_tensor *const *inputs, rp_tensor *const *outputs,
                           double *seconds)
{
    for (port *p = l->ports; p < l->ports + l->port_count; p++)
        RP_TRY(start_port(l, p, inputs, outputs));
    int64_t first = integer_at(l->ports[RP_LOOP_INDEX].source), done = 0;
    RP_TRY(take_trips(l, first, &done, seconds));
    for (port *p = l->ports; p < l->ports + l->port_count; p++) {
        if (p->target)
            RP_TRY(finish_port(l, p, first, done));
    }
    return RP_OK;
}

static rp_status run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    (void)backend;
    loop *l = (loop *)executable;
    l->blocks[0].runs = l->blocks[1].runs = 0;
    if (seconds)
        memset(seconds, 0, l->base.body_layer_count * sizeof *seconds);
    rp_status status = run_ports(l, inputs, outputs, seconds);
    for (port *p = l->ports; p < l->ports + l->port_count; p++) {
        if (borrows(l, p)) {
            rp_tensor_release(p->argument.tensor);
            p->argument.tensor = NULL;
        }
    }
    describe_layers(l);
    return status;
}

static const char *refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    (void)backend, (void)graph;
    return node->primitive == RP_PRIMITIVE_LOOP ? NULL : "it is not a loop";
}

void rp_loop_backend_init(rp_loop_backend *loops, const rp_backend_list *devices)
{
    static const rp_backend_ops ops = {
        .refusal = refusal, .compile = compile, .run = run, .discard = discard};
    loops->base = (rp_backend){&ops, RP_BACKEND_REFERENCE};
    loops->devices = *devices;
    loops->devices.loops = &loops->base;
}

rp_loop_holdings rp_loop_holdings_of(const rp_executable *executable)
{
    const loop *l = (const loop *)executable;
    return (rp_loop_holdings){{l->blocks[0].stage, l->blocks[1].stage}, l->device_bytes};
}
