// When lowering needs data to decide a shape or a branch, it asks a *question*, and a stage
// computes the answer. Lowering starts from the model's first node or from a bookmark, so its first
// questions may have been answered by cached stages that have just run. Each later one gets a new
// stage, which runs at once.
#include "runtime/plan/planner.h"

#include <inttypes.h>

#include "backend/reference/reference.h"
#include "base/budget.h"
#include "base/numbers.h"
#include "base/tensor.h"
#include "model/model.h"
#include "runtime/plan/bookmark.h"
#include "runtime/plan/folding.h"
#include "runtime/plan/regions.h"

enum {
    MOST_RESERVED_NODES = 2048
};

typedef struct planner {
    rp_lowering lowering; // This comes first, so that resolve() can find the planner from it.
    rp_session *session;
    const rp_backend_list *devices;
    bool is_timed;
    rp_graph whole;
    rp_folder folder;
    rp_memory_pool pool;
    rp_slot **slots; // For each value of `whole`, the slot that holds it, or NULL.
    size_t slot_capacity;
    rp_value_list targets, live;

    rp_stage **replayed; // The stages that ran before this lowering began, the latest first.
    size_t replay_count, replays_left;
    rp_plan_entry *reached;
    rp_bookmark *bookmark; // The one that `whole` is borrowed from, or NULL.
} planner;

rp_hash rp_session_key_after(rp_session *session, const rp_plan_entry *entry)
{
    rp_hash key = {0};
    if (entry->stage && entry->stage->answer) {
        const rp_tensor *answer = entry->stage->answer->tensor;
        rp_hash_bytes(&key, answer->data, answer->byte_size);
        return key;
    }
    if (session->has_shapes_key)
        return session->shapes_key;
    for (size_t i = 0; i < session->input_count; i++) {
        const rp_shape *shape = rp_session_planned_shape(session, i);
        rp_hash_bytes(&key, shape->dims, (size_t)shape->rank * sizeof(int64_t));
        const rp_input_room *room = &session->input_rooms[i];
        if (room->shape.rank) {
            rp_hash_number(&key, (int64_t)i << 1 | room->is_padded);
            rp_hash_bytes(&key, room->shape.dims, (size_t)room->shape.rank * sizeof(int64_t));
        }
    }
    session->has_shapes_key = true;
    return session->shapes_key = key;
}

static rp_status reserve_slots(planner *p)
{
    bool reserved =
        rp_reserve(&p->slots, &p->slot_capacity, p->whole.value_count + 1, sizeof(rp_slot *));
    return reserved ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status add_stage(planner *p, bool is_last)
{
    rp_session *session = p->session;
    rp_stage *stage;
    RP_TRY(rp_budget_check()); // Lowering may have gone on after a constant could not be read.
    RP_TRY(
        rp_stage_create(p->devices, &p->whole, &p->targets, &p->live, is_last, p->slots, &stage));
    rp_hash key = rp_session_key_after(session, p->reached);
    RP_TRY(rp_plan_cache_insert(&session->plans, p->reached, key, stage, &p->reached));
    p->targets.count = p->live.count = 0;
    return RP_OK;
}

static rp_status answer(planner *p, rp_value_id question, const rp_view *live, size_t live_count)
{
    RP_TRY(reserve_slots(p));
    if (p->replays_left) {
        const rp_stage *stage = p->replayed[--p->replays_left];
        for (size_t i = 0; i < stage->carried_count; i++)
            p->slots[stage->carried[i].value] = stage->carried[i].slot;
        return RP_OK;
    }

    RP_TRY(rp_value_list_add(&p->targets, question));
    for (size_t i = 0; i < live_count; i++)
        RP_TRY(rp_value_list_add(&p->live, live[i].value));
    RP_TRY(add_stage(p, false));
    p->reached->stage->answer = p->slots[question];
    p->reached->stage->position =
        p->session->model->importer->can_resume ? p->lowering.position : 0;
    return rp_stage_run(p->reached->stage, p->is_timed);
}

static rp_view resolve(rp_lowering *lowering, rp_view x, const rp_view *live, size_t live_count)
{
    planner *p = (planner *)lowering;
    rp_builder *b = &lowering->builder;
    if (b->status != RP_OK)
        return RP_NO_VIEW;
    if (rp_build_is_constant(b, x))
        return x;
    if (x.value && rp_view_count(&x) == 0)
        return rp_build_constant(b, rp_build_dtype(b, x), x.shape, NULL);

    // A later lowering must repeat this one up to the question, and regions come and go.
    if (!rp_lowering_forbid_regions(lowering))
        return RP_NO_VIEW;
    rp_view question = rp_build_output(b, x);
    if (!question.value || !rp_build_check(b, answer(p, question.value, live, live_count)))
        return RP_NO_VIEW;
    return rp_build_constant(b, rp_build_dtype(b, x), x.shape,
                             p->slots[question.value]->tensor->data);
}

static rp_status compile_region(rp_lowering *lowering, rp_graph *graph, rp_region **out_region)
{
    return rp_region_compile(((planner *)lowering)->devices, graph, out_region);
}

static bool can_run(rp_lowering *lowering, const rp_node *node)
{
    const rp_backend *first = ((planner *)lowering)->devices->backends[0];
    return !first->ops->refusal(first, lowering->builder.graph, node);
}

static rp_status list_replays(planner *p)
{
    for (const rp_plan_entry *entry = p->reached; entry->stage; entry = entry->parent)
        p->replay_count++;
    p->replays_left = p->replay_count;
    p->replayed = rp_pool_alloc(&p->pool, p->replay_count, sizeof(rp_stage *));
    if (!p->replayed)
        return RP_ERROR_MEMORY;
    rp_stage **next = p->replayed;
    for (const rp_plan_entry *entry = p->reached; entry->stage; entry = entry->parent)
        *next++ = entry->stage;
    return RP_OK;
}

static rp_status override_initializers(planner *p)
{
    const rp_model *model = p->session->model;
    rp_lowering *lowering = &p->lowering;
    lowering->substitutes =
        rp_pool_alloc(&p->pool, model->overridable_count, sizeof(rp_substitute));
    if (!lowering->substitutes)
        return RP_ERROR_MEMORY;
    for (size_t i = model->info.input_count; i < rp_model_bindable_count(model); i++) {
        if (lowering->inputs[i].value)
            lowering->substitutes[lowering->substitute_count++] =
                (rp_substitute){model->inputs[i].name, lowering->inputs[i]};
    }
    if (lowering->substitute_count)
        lowering->history = NULL; // A region has the initializers built in.
    return RP_OK;
}

// Returns a copy of a lowering's growths, which it changes as it goes; or NULL.
static rp_growth *copy_growths(const planner *p, const rp_growth *growths, rp_memory_pool *pool)
{
    size_t count = p->lowering.growth_count;
    rp_growth *copy = rp_pool_alloc(pool, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = growths[i];
    return copy;
}

static rp_status add_bookmark(rp_lowering *lowering, rp_resumption *resumption)
{
    planner *p = (planner *)lowering;
    const rp_growth *growths = copy_growths(p, lowering->growths, &p->whole.constants);
    if (!growths || reserve_slots(p) != RP_OK) {
        resumption->destroy(resumption);
        return RP_ERROR_MEMORY;
    }
    RP_TRY(rp_bookmark_create(&lowering->builder, p->slots, p->replay_count - p->replays_left,
                              resumption, &p->bookmark));
    p->bookmark->growths = growths;
    p->replayed[0]->bookmark = p->bookmark;
    return RP_OK;
}

// Starts the lowering for a new answer at the nearest bookmark, if that spares at least half of the
// nodes before the question. Otherwise the lowering leaves a bookmark there. A first answer leaves
// none, since most shapes never come again.
static rp_status find_bookmark(planner *p)
{
    size_t position = p->replayed[0]->position;
    for (size_t i = 0; i < p->replay_count && !p->bookmark; i++) {
        if (2 * p->replayed[i]->position >= position)
            p->bookmark = p->replayed[i]->bookmark;
    }
    if (!p->bookmark) {
        p->lowering.pause_at = position;
        return RP_OK;
    }
    rp_bookmark_lend(p->bookmark, &p->lowering.builder);
    p->lowering.resumption = p->bookmark->resumption;
    p->replays_left -= p->bookmark->questions;
    RP_TRY(reserve_slots(p));
    for (size_t id = 0; id < p->whole.value_count; id++)
        p->slots[id] = p->bookmark->slots[id];
    p->lowering.growths = copy_growths(p, p->bookmark->growths, &p->pool);
    return p->lowering.growths ? RP_OK : RP_ERROR_MEMORY;
}

// Nodes are large, and the graph for new shapes will have about as many as the last one had.
static rp_status reserve_nodes(planner *p)
{
    bool reserved = rp_reserve_unzeroed(&p->whole.nodes, &p->whole.node_capacity,
                                        RP_MIN(p->session->lowered_nodes, MOST_RESERVED_NODES),
                                        sizeof(rp_node));
    return reserved ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status add_input(planner *p, size_t index, rp_dtype dtype, rp_view *out_view)
{
    rp_session *session = p->session;
    const rp_input_room *room = &session->input_rooms[index];
    const rp_shape *shape = rp_session_planned_shape(session, index);
    *out_view =
        rp_build_input(&p->lowering.builder, dtype, room->shape.rank ? room->shape : *shape);
    RP_TRY(p->lowering.builder.status);
    out_view->shape = *shape;
    RP_TRY(reserve_slots(p));
    bool is_copy = room->is_padded && !session->inputs[index].is_state;
    p->slots[out_view->value] = is_copy ? &session->padded.slot : &session->inputs[index];
    return RP_OK;
}

static rp_status list_growths(planner *p)
{
    const rp_session *session = p->session;
    rp_lowering *lowering = &p->lowering;
    lowering->growths = rp_pool_alloc(&p->pool, lowering->growth_count, sizeof(rp_growth));
    for (size_t i = 0; lowering->growths && i < lowering->growth_count; i++) {
        size_t input = session->states[i].input;
        const rp_shape *room = &session->input_rooms[input].shape;
        const rp_view *state = &lowering->inputs[input];
        lowering->growths[i] = (rp_growth){*state, room->rank ? *room : state->shape};
    }
    return lowering->growths ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status add_inputs(planner *p)
{
    rp_session *session = p->session;
    const rp_model *model = session->model;
    size_t port_count = rp_model_bindable_count(model);
    rp_view *inputs = rp_pool_alloc(&p->pool, session->input_count, sizeof *inputs);
    if (!inputs)
        return RP_ERROR_MEMORY;
    p->lowering.inputs = inputs;
    p->lowering.variables = inputs + port_count;

    for (size_t i = 0; i < session->input_count; i++) {
        if (rp_session_lacks_value(session, i))
            continue;
        const rp_port *port =
            i < port_count ? &model->inputs[i] : &model->variables[i - port_count].port;
        RP_TRY(add_input(p, i, port->dtype, &inputs[i]));
    }
    RP_TRY(list_growths(p));
    return override_initializers(p);
}

static rp_status lower(planner *p)
{
    const rp_model *model = p->session->model;
    rp_builder *b = &p->lowering.builder;
    size_t output_count = p->lowering.output_count;
    rp_view *outputs =
        rp_pool_alloc(&p->pool, output_count + model->variable_count, sizeof *outputs);
    if (!outputs)
        return RP_ERROR_MEMORY;
    p->lowering.outputs = outputs;
    p->lowering.next_variables = outputs + output_count;
    if (!p->lowering.resumption)
        RP_TRY(add_inputs(p));

    uint64_t steps = b->steps;
    RP_TRY(model->importer->lower(model, &p->lowering));
    rp_log(RP_LOG_DEBUG, "lowered %" PRIu64 " nodes", b->steps - steps);
    return b->status;
}

// A pair's next value stays in place if it is the state itself, as it was or lengthened.
static void note_growth(const rp_growth *growth, const rp_view *next, rp_stage_output *output)
{
    bool has_grown = growth->grown.value && rp_view_equal(next, &growth->grown);
    output->is_in_place =
        next->value == growth->state.value && (has_grown || rp_view_equal(next, &growth->state));
    if (has_grown) {
        output->axis = growth->axis;
        output->added = growth->added;
    }
}

static rp_status add_output(planner *p, size_t index, rp_stage_output *output)
{
    const rp_lowering *lowering = &p->lowering;
    rp_builder *b = &p->lowering.builder;
    rp_view result = lowering->outputs[index];
    size_t named = lowering->output_count, first_pair = named - lowering->growth_count;
    if (index >= named && !result.value)
        return RP_OK;
    *output = (rp_stage_output){rp_build_dtype(b, result), result.shape};
    if (index >= first_pair && index < named && result.value)
        note_growth(&lowering->growths[index - first_pair], &result, output);
    if (output->is_in_place)
        return rp_graph_value(b->graph, &result)->is_cache
                   ? rp_value_list_add(&p->targets, result.value)
                   : RP_OK;

    result = rp_build_output(b, result);
    if (b->status != RP_OK)
        return rp_fail_within(b->status, "output '%s'",
                              index < named
                                  ? lowering->output_names[index]
                                  : p->session->model->variables[index - named].port.name);
    RP_TRY(reserve_slots(p));
    p->slots[result.value] = &p->session->outputs[index];
    return rp_value_list_add(&p->targets, result.value);
}

static rp_status add_last_stage(planner *p)
{
    size_t count = p->lowering.output_count + p->session->model->variable_count;
    p->lowering.builder.origin = NULL;
    // The outputs are allocated first, since nothing may fail once the stage is in the cache.
    rp_stage_output *outputs = rp_alloc(count, sizeof *outputs);
    rp_status status = outputs ? reserve_slots(p) : RP_ERROR_MEMORY;
    for (size_t i = 0; status == RP_OK && i < count; i++)
        status = add_output(p, i, &outputs[i]);
    if (status == RP_OK)
        status = add_stage(p, true);
    if (status != RP_OK) {
        rp_free(outputs);
        return status;
    }
    p->reached->stage->outputs = outputs;
    p->reached->stage->output_count = count;
    return RP_OK;
}

rp_status rp_session_plan(rp_session *session, const rp_backend_list *devices,
                          rp_plan_entry *reached, bool is_timed, rp_plan_entry **out_last)
{
    // On a GPU, each call of a region would cost a submission. Padded inputs need few plans.
    bool may_have_regions = session->model->importer->finds_regions && !session->forbids_regions &&
                            !session->padded.is_cache &&
                            devices->backends[0]->kind == RP_BACKEND_CPU;
    rp_backend_list list = *devices;
    list.regions = may_have_regions ? &session->regions : NULL;
    list.compiled = &session->compiled;
    rp_loop_backend_init(&session->loops, &list);
    planner p = {.session = session,
                 .devices = &session->loops.devices,
                 .is_timed = is_timed,
                 .reached = reached};
    // The reference is the oracle for the CPU's kernels, so its constants must not be computed by
    // them.
    bool is_reference = devices->backends[0]->kind == RP_BACKEND_REFERENCE;
    p.lowering = (rp_lowering){
        .builder = {.graph = &p.whole,
                    .evaluate = is_reference ? rp_reference_fold : rp_fold_node,
                    .evaluator_context = &p.folder,
                    .store = session->model->constants,
                    .step_limit = session->model->limits.nodes},
        .output_names = session->output_names,
        .output_count = session->info.output_count + session->options.state_count,
        .is_for_cpu = devices->backends[0]->kind == RP_BACKEND_CPU,
        .draws = &session->draws,
        .resolve = resolve,
        .pause = add_bookmark,
        .can_run = can_run,
        .main_graph = &p.whole,
        .growth_count = session->options.state_count,
        .history = may_have_regions ? &session->history : NULL,
        .compile_region = compile_region,
    };

    rp_log(RP_LOG_DEBUG, "planning for new %s", reached->stage ? "data" : "shapes");
    rp_folder_begin(&p.folder);
    p.folder.cpu = session->folding_cpu;
    rp_status status = list_replays(&p);
    if (status == RP_OK)
        status = p.replay_count ? find_bookmark(&p) : reserve_nodes(&p);
    if (status == RP_OK)
        status = lower(&p);
    session->forbids_regions |= p.lowering.forbids_regions;
    bool must_start_again = p.lowering.has_regions && p.lowering.forbids_regions;
    if (status == RP_OK && !must_start_again)
        status = add_last_stage(&p);
    *out_last = status == RP_OK ? p.reached : NULL;

    rp_free(p.slots);
    rp_free(p.targets.ids);
    rp_free(p.live.ids);
    rp_pool_free(&p.pool);
    session->folding_cpu = rp_folder_take_cpu(&p.folder);
    rp_folder_end(&p.folder);
    session->lowered_nodes = p.whole.node_count;
    if (p.bookmark)
        rp_bookmark_take_back(p.bookmark, &p.whole);
    rp_graph_free(&p.whole);
    return must_start_again ? rp_session_plan(session, devices, reached, is_timed, out_last)
                            : status;
}
