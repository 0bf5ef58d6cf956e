#include "runtime/plan/stage.h"

#include "base/tensor.h"
#include "graph/passes/passes.h"
#include "redpoll/buffer.h"
#include "runtime/plan/bookmark.h"
#include "runtime/plan/placement.h"

// What is needed only while a stage is built.
typedef struct stage_draft {
    rp_stage *stage;
    rp_memory_pool pool;
    rp_subgraph part; // The stage's part of the whole graph.
    rp_slot **slots;  // For each value of that part, its slot or NULL.
    rp_value_extent *extents;
    rp_placement *placements;
    // Whether other stages may have equal segments. The only stage of a plan is for input shapes
    // that no other has, so it is not worth hashing.
    bool may_recur;
} stage_draft;

static bool has_slot(const void *slots, rp_value_id id)
{
    return ((rp_slot *const *)slots)[id] != NULL;
}

// Returns the slot of a value of the stage's graph. If the value has none yet, it gets one of the
// stage's own, which is filled once all its users in the stage are known.
static rp_slot *slot_for(stage_draft *draft, rp_value_id id)
{
    if (!draft->slots[id])
        draft->slots[id] = &draft->stage->own_slots[id];
    return draft->slots[id];
}

static rp_status fill_own_slots(stage_draft *draft)
{
    enum {
        // A value this small costs nothing to download with the segment's other work, and a later
        // stage may well read it on the host.
        MOST_HOST_BYTES = 512
    };

    for (size_t id = 1; id < draft->stage->own_slot_count; id++) {
        rp_slot *slot = &draft->stage->own_slots[id];
        size_t size = rp_value_byte_size(&draft->part.graph.values[id]);
        if (size <= MOST_HOST_BYTES)
            slot->home = NULL;
        if (draft->slots[id] == slot)
            RP_TRY(rp_backend_allocate(slot->home, size, &slot->tensor));
    }
    return RP_OK;
}

// Notes that `user` uses a slot, whose value has `size` bytes. If an earlier stage left that value
// on another device, it moves to the host for good.
static rp_status add_user(rp_slot *slot, rp_backend *user, size_t size)
{
    if (!slot->tensor) {
        slot->home = rp_home_with_user(slot->home, slot->has_user, user);
        slot->has_user = true;
    } else if (slot->home && slot->home != user) {
        rp_tensor *moved;
        RP_TRY(rp_backend_allocate(NULL, size, &moved));
        rp_status status =
            rp_backend_note(slot->home, rp_tensor_read(slot->tensor, 0, moved->data, size));
        rp_tensor_release(status == RP_OK ? slot->tensor : moved);
        RP_TRY(status);
        *slot = (rp_slot){moved};
    }
    return RP_OK;
}

static rp_status connect_part(stage_draft *draft, const rp_value_list *targets,
                              rp_slot **whole_slots)
{
    rp_stage *stage = draft->stage;
    const rp_subgraph *part = &draft->part;
    size_t value_count = part->graph.value_count;
    draft->slots = rp_pool_alloc(&draft->pool, value_count, sizeof(rp_slot *));
    stage->own_slots = rp_pool_alloc(&stage->pool, value_count, sizeof(rp_slot));
    stage->carried = rp_pool_alloc(&stage->pool, part->whole_outputs.count, sizeof(rp_carried));
    if (!draft->slots || !stage->own_slots || !stage->carried)
        return RP_ERROR_MEMORY;
    stage->own_slot_count = value_count;

    for (size_t i = 0; i < part->whole_inputs.count; i++)
        draft->slots[part->graph.inputs.ids[i]] = whole_slots[part->whole_inputs.ids[i]];
    for (size_t i = 0; i < part->whole_outputs.count; i++) {
        rp_value_id whole_id = part->whole_outputs.ids[i];
        draft->slots[part->graph.outputs.ids[i]] = whole_slots[whole_id];
        if (!whole_slots[whole_id]) {
            whole_slots[whole_id] = slot_for(draft, part->graph.outputs.ids[i]);
            // The host reads a target, so it counts as the first user.
            whole_slots[whole_id]->has_user = rp_value_list_find(targets, whole_id) >= 0;
        }
        stage->carried[stage->carried_count++] = (rp_carried){whole_id, whole_slots[whole_id]};
    }
    return RP_OK;
}

static rp_status connect_segment(stage_draft *draft, rp_segment *segment, const rp_subgraph *part)
{
    const rp_value_list *inputs = &part->whole_inputs;
    const rp_value_list *outputs = &part->whole_outputs;
    size_t count = inputs->count + outputs->count;
    segment->operands = rp_pool_alloc(&draft->stage->pool, count, sizeof(rp_segment_operand));
    segment->tensors = rp_pool_alloc(&draft->stage->pool, count, sizeof(rp_tensor *));
    if (!segment->operands || !segment->tensors)
        return RP_ERROR_MEMORY;
    segment->operand_count = count;
    for (size_t i = 0; i < count; i++) {
        rp_value_id id = i < inputs->count ? inputs->ids[i] : outputs->ids[i - inputs->count];
        rp_slot *slot = slot_for(draft, id);
        size_t size = rp_value_byte_size(&draft->part.graph.values[id]);
        segment->operands[i] = (rp_segment_operand){slot, size};
        if (slot->home || slot == &draft->stage->own_slots[id])
            RP_TRY(add_user(slot, segment->backend, size));
    }
    return RP_OK;
}

static rp_status add_segment(stage_draft *draft, size_t first, size_t end)
{
    rp_stage *stage = draft->stage;
    rp_segment *segment = &stage->segments[stage->segment_count++];
    rp_backend *backend = segment->backend = draft->placements[first].backend;
    bool is_device = backend != stage->devices.loops && backend != stage->devices.regions;
    rp_table *shared = draft->may_recur && is_device ? stage->devices.compiled : NULL;
    rp_subgraph part;
    rp_status status = rp_subgraph_of_range(&draft->part.graph, draft->extents, first, end, &part);
    if (status == RP_OK)
        status = connect_segment(draft, segment, &part);
    if (status == RP_OK)
        status = rp_compiled_acquire(backend, shared, &part, &segment->compiled);
    rp_subgraph_free(&part);
    return status;
}

static size_t layer_count(const rp_segment *segment)
{
    const rp_executable *executable = segment->compiled->executable;
    return executable->body_layers ? executable->body_layer_count
                                   : segment->compiled->graph.node_count;
}

static rp_status list_layers(rp_stage *stage, const rp_placement *placements)
{
    rp_stage_profile *profile = &stage->profile;
    size_t count = 0;
    for (size_t s = 0; s < stage->segment_count; s++)
        count += layer_count(&stage->segments[s]);
    RP_TRY(rp_stage_profile_init(profile, count, &stage->pool));

    for (size_t s = 0; s < stage->segment_count; s++) {
        const rp_segment *segment = &stage->segments[s];
        const rp_executable *executable = segment->compiled->executable;
        const rp_graph *graph = &segment->compiled->graph;
        for (size_t n = 0; n < layer_count(segment); n++) {
            if (executable->body_layers)
                profile->layers[profile->count++] = executable->body_layers[n];
            else
                rp_stage_profile_add(profile, graph, &graph->nodes[n], segment->backend->device,
                                     executable->kernel_names[n], placements[n].fallback);
        }
        placements += graph->node_count;
    }
    return RP_OK;
}

// Each loop is a segment of its own, and so is each call of a region.
static bool starts_segment(const stage_draft *draft, size_t n)
{
    const rp_node *node = &draft->part.graph.nodes[n];
    const rp_backend *backend = draft->placements[n].backend;
    return n == 0 || backend != draft->placements[n - 1].backend ||
           (backend == draft->stage->devices.regions &&
            node->custom.context != node[-1].custom.context) ||
           (node->primitive == RP_PRIMITIVE_LOOP && node->loop.port == 0);
}

static rp_status add_segments(stage_draft *draft, const rp_backend_list *list, bool is_last)
{
    rp_stage *stage = draft->stage;
    const rp_graph *graph = &draft->part.graph;
    size_t count = graph->node_count;
    rp_placement *placements = rp_pool_alloc(&draft->pool, count, sizeof *placements);
    draft->extents = rp_pool_alloc(&draft->pool, graph->value_count, sizeof *draft->extents);
    if (!placements || !draft->extents)
        return RP_ERROR_MEMORY;
    rp_graph_find_extents(graph, draft->extents);
    draft->placements = placements;
    stage->devices = *list;

    if (!is_last && rp_is_host_work(graph)) {
        for (size_t n = 0; n < count; n++)
            placements[n].backend =
                graph->nodes[n].primitive == RP_PRIMITIVE_LOOP ? list->loops : list->host;
    } else {
        RP_TRY(rp_place_nodes(list, graph, placements));
    }

    size_t segment_count = 0;
    for (size_t n = 0; n < count; n++)
        segment_count += starts_segment(draft, n);
    stage->segments = rp_pool_alloc(&stage->pool, segment_count, sizeof *stage->segments);
    if (!stage->segments)
        return RP_ERROR_MEMORY;

    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end == count || starts_segment(draft, end)) {
            RP_TRY(add_segment(draft, first, end));
            first = end;
        }
    }
    return list_layers(stage, placements);
}

rp_status rp_stage_create(const rp_backend_list *list, const rp_graph *whole,
                          const rp_value_list *targets, const rp_value_list *live, bool is_last,
                          rp_slot **slots, rp_stage **out_stage)
{
    stage_draft draft = {.stage = rp_alloc(1, sizeof(rp_stage))};
    draft.may_recur = !is_last || whole->outputs.count > targets->count;
    rp_fusion_judge judge = {list->backends[0]->ops->accepts_fusion, list->backends[0]};
    // The nodes that a last stage leaves out will never run, so their reading a value must not keep
    // it from being fused away.
    rp_subgraph_goal goal = {targets, has_slot, slots, is_last ? NULL : live};
    rp_status status = draft.stage ? RP_OK : RP_ERROR_MEMORY;
    if (status == RP_OK)
        status = rp_subgraph_for_goal(whole, &goal, &draft.part);
    if (status == RP_OK)
        status = rp_graph_optimise(&draft.part.graph, &judge);
    if (status == RP_OK)
        status = connect_part(&draft, targets, slots);
    if (status == RP_OK)
        status = add_segments(&draft, list, is_last);
    if (status == RP_OK)
        status = fill_own_slots(&draft);

    rp_subgraph_free(&draft.part);
    rp_pool_free(&draft.pool);
    if (status != RP_OK)
        rp_stage_destroy(draft.stage);
    *out_stage = status == RP_OK ? draft.stage : NULL;
    return status;
}

bool rp_stage_reads_first(const rp_stage *stage)
{
    return stage->segment_count == 1 && stage->segments[0].backend->gpu;
}

bool rp_segment_uses(const rp_segment *segment, const rp_slot *slot)
{
    for (size_t i = 0; i < segment->operand_count; i++) {
        if (segment->operands[i].slot == slot)
            return true;
    }
    return false;
}

static rp_status fetch_tensor(rp_segment *segment, size_t i)
{
    rp_tensor *tensor = segment->tensors[i] = segment->operands[i].slot->tensor;
    if (!tensor) {
        segment->operands[i].slot->was_missed = true;
        return rp_fail(RP_ERROR_ARGUMENT, "an input has a shape but no data");
    }
    rp_tensor *staged = segment->operands[i].slot->staged;
    if (staged && rp_tensor_device(staged) == segment->backend->gpu)
        segment->tensors[i] = staged;
    if (!tensor->buffer || segment->backend->gpu)
        return RP_OK;

    // A value that is both an input and an output has one host copy.
    size_t first = 0;
    while (segment->operands[first].slot != segment->operands[i].slot)
        first++;
    rp_tensor **host_copy = &segment->operands[first].host_copy;
    size_t size = segment->operands[i].size;
    if (!*host_copy)
        RP_TRY(rp_backend_allocate(NULL, size, host_copy));
    segment->tensors[i] = *host_copy;
    bool is_input = i < segment->compiled->graph.inputs.count;
    return is_input ? rp_tensor_read(tensor, 0, (*host_copy)->data, size) : RP_OK;
}

static rp_status run_segment(rp_segment *segment, double *seconds)
{
    size_t input_count = segment->compiled->graph.inputs.count;
    rp_tensor **tensors = segment->tensors;
    for (size_t i = 0; i < segment->operand_count; i++)
        RP_TRY(fetch_tensor(segment, i));
    rp_backend *backend = segment->backend;
    RP_TRY(rp_backend_note(backend, backend->ops->run(backend, segment->compiled->executable,
                                                      tensors, tensors + input_count, seconds)));
    for (size_t i = input_count; i < segment->operand_count && !backend->gpu; i++) {
        if (tensors[i] != segment->operands[i].slot->tensor)
            RP_TRY(rp_tensor_write(segment->operands[i].slot->tensor, 0, tensors[i]->data,
                                   tensors[i]->byte_size));
    }
    return RP_OK;
}

rp_status rp_stage_run(rp_stage *stage, bool is_timed)
{
    size_t done = 0;
    for (size_t s = 0; s < stage->segment_count; s++) {
        rp_segment *segment = &stage->segments[s];
        RP_TRY(run_segment(segment, is_timed ? stage->profile.seconds + done : NULL));
        // A GPU changes a layer's kernel if the data turns out not to suit it, and the work of a
        // loop's layers depends on its trips.
        const rp_executable *executable = segment->compiled->executable;
        for (size_t n = 0; n < layer_count(segment); n++, done++) {
            if (executable->body_layers)
                stage->profile.layers[done] = executable->body_layers[n];
            else
                stage->profile.layers[done].kernel = executable->kernel_names[n];
        }
    }
    rp_stage_profile_set_times(&stage->profile, is_timed);
    return RP_OK;
}

void rp_stage_destroy(rp_stage *stage)
{
    if (!stage)
        return;
    for (size_t s = 0; s < stage->segment_count; s++) {
        rp_segment *segment = &stage->segments[s];
        rp_compiled_release(segment->compiled);
        for (size_t i = 0; i < segment->operand_count; i++)
            rp_tensor_release(segment->operands[i].host_copy);
    }
    for (size_t i = 0; i < stage->own_slot_count; i++)
        rp_tensor_release(stage->own_slots[i].tensor);
    rp_bookmark_destroy(stage->bookmark);
    rp_free(stage->outputs);
    rp_pool_free(&stage->pool);
    rp_free(stage);
}
