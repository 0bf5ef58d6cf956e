#include "backend/host/host.h"

#include <string.h>

#include "backend/memory_plan.h"
#include "backend/reference/reference.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/os/clock.h"
#include "base/tensor.h"

typedef struct host_executable {
    rp_executable base;
    const rp_graph *graph;
    // One for each node. Then the groups, each in the place of its first member.
    rp_host_step *steps, *groups;
    // One for each value, one for each step's and group's scratch, and one for all private scratch.
    rp_block *blocks;
    void **addresses; // Of each value.
    void **realigned; // For each constant that kernels cannot read where it lies, a shared copy.
} host_executable;

static rp_status run_reference(const rp_host_step *step)
{
    return rp_reference_evaluate(step->graph, step->node, step->inputs, step->output);
}

static const rp_host_algorithm reference_algorithm = {.name = "reference", .run = run_reference};

// If the bytes are new, settle() must follow once they are filled.
static rp_status share(rp_host_backend *host, rp_hash key, size_t size, void **out_bytes,
                       bool *out_is_new)
{
    *out_is_new = false;
    RP_TRY(rp_weight_cache_acquire(host->base.weights, key, out_bytes));
    if (*out_bytes)
        return RP_OK;

    *out_bytes = rp_weight_cache_alloc(host->base.weights, size);
    if (!*out_bytes) {
        rp_weight_cache_abandon(host->base.weights, key);
        return RP_ERROR_MEMORY;
    }
    host->claim = (struct rp_host_claim){out_bytes, key, size};
    *out_is_new = true;
    return RP_OK;
}

// Lets other plans have the new bytes, if there are any and their filling ended with RP_OK.
static rp_status settle(rp_host_backend *host, rp_status status)
{
    struct rp_host_claim claim = host->claim;
    host->claim.place = NULL;
    if (status == RP_OK)
        status = rp_budget_check(); // The packing may have been cut short.
    if (!claim.place)
        return status;
    if (status == RP_OK)
        status = rp_weight_cache_publish(host->base.weights, claim.key, *claim.place, claim.size);
    if (status != RP_OK) {
        rp_weight_cache_free(host->base.weights, *claim.place);
        *claim.place = NULL;
        rp_weight_cache_abandon(host->base.weights, claim.key);
    }
    return status;
}

static void release_shared(rp_host_backend *host, void *bytes)
{
    if (bytes && rp_weight_cache_release(host->base.weights, bytes))
        rp_weight_cache_free(host->base.weights, bytes);
}

rp_status rp_host_share_packed(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new)
{
    return share(step->host, key, size, &step->packed, out_is_new);
}

const char *rp_host_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    (void)backend, (void)graph;
    bool lacks_function = node->primitive == RP_PRIMITIVE_CUSTOM && !node->custom.ops->run;
    return lacks_function ? "it has only a GPU kernel" : NULL;
}

static const rp_host_algorithm *choose_algorithm(rp_host_step *step)
{
    const rp_tuning_result *winner =
        rp_tuning_results_find_layer(&step->host->tuning_results, step->graph, step->node);
    const rp_host_algorithm *best = &reference_algorithm;
    double best_cost = 0;
    for (size_t i = 0; i < step->host->algorithm_count; i++) {
        const rp_host_algorithm *algorithm = step->algorithm = step->host->algorithms[i];
        if (algorithm->primitive != step->node->primitive || !algorithm->applies(step))
            continue;
        if (winner && strcmp(winner->name, algorithm->name) == 0)
            return algorithm;
        double cost = algorithm->cost ? algorithm->cost(step) : 0;
        if (best == &reference_algorithm || cost < best_cost) {
            best = algorithm;
            best_cost = cost;
        }
    }
    return best;
}

static rp_status align_constant(rp_host_backend *host, host_executable *executable, rp_value_id id)
{
    const rp_value *value = &executable->graph->values[id];
    if (!value->data || (uintptr_t)executable->addresses[id] % rp_dtype_size(value->dtype) == 0)
        return RP_OK;

    rp_hash key = {0};
    rp_value_hash(value, &key);
    bool is_new;
    RP_TRY(share(host, key, rp_value_byte_size(value), &executable->realigned[id], &is_new));
    if (is_new)
        memcpy(executable->realigned[id], value->data, rp_value_byte_size(value));
    executable->addresses[id] = executable->realigned[id];
    return settle(host, RP_OK);
}

// Finds the values' lifetimes. The graph's inputs and outputs need no place in the arena.
static void list_steps(rp_host_backend *host, host_executable *executable)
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
        step->algorithm = choose_algorithm(step);
        executable->base.kernel_names[n] = step->algorithm->name;
    }
}

// Forms the group that starts at step `n`, if there is one. Returns how many steps run as one.
static size_t form_group(rp_host_backend *host, host_executable *executable, size_t n)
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

static rp_status prepare_step(rp_host_backend *host, host_executable *executable, size_t n)
{
    const rp_node *node = &executable->graph->nodes[n];
    rp_host_step *step = &executable->steps[n];
    RP_TRY(settle(host, step->algorithm->prepare ? step->algorithm->prepare(step) : RP_OK));

    for (int i = 0; step->algorithm != &reference_algorithm && i < RP_NODE_MAX_INPUTS; i++) {
        const rp_value *value = rp_graph_value(step->graph, &node->inputs[i]);
        if (step->packed_inputs >> i & 1)
            rp_file_drop_pages(value->data, rp_value_byte_size(value));
        else
            RP_TRY(align_constant(host, executable, node->inputs[i].value));
    }
    return RP_OK;
}

// All that any member of a group uses lives for as long as the group runs.
static void stretch_blocks(rp_block *blocks, size_t count, size_t first, size_t last)
{
    for (rp_block *block = blocks; block < blocks + count; block++) {
        if (block->first <= last && block->last >= first) {
            block->first = RP_MIN(block->first, first);
            block->last = RP_MAX(block->last, last);
        }
    }
}

// Returns the bytes for all threads. A total that would overflow is one that no allocation meets.
static size_t plan_private_scratch(host_executable *executable, size_t threads)
{
    size_t nodes = executable->graph->node_count, stride = 0;
    size_t too_much = PTRDIFF_MAX / threads;
    for (size_t n = 0; n < nodes;) {
        const rp_host_step *group = &executable->groups[n];
        size_t used = RP_MIN(group->private_size, too_much);
        for (size_t end = n + RP_MAX(group->member_count, 1); n < end; n++) {
            executable->steps[n].private_offset = used;
            used = RP_MIN(used + executable->steps[n].private_size, too_much);
        }
        stride = RP_MAX(stride, used);
    }
    for (size_t i = 0; i < 2 * nodes; i++)
        executable->steps[i].private_stride = stride;
    return threads * stride;
}

static rp_status plan_memory(rp_host_backend *host, host_executable *executable)
{
    const rp_graph *graph = executable->graph;
    rp_block *blocks = executable->blocks;
    size_t nodes = graph->node_count, count = graph->value_count + 2 * nodes;
    for (size_t i = 0; i < 2 * nodes; i++) {
        size_t n = i < nodes ? i : i - nodes;
        blocks[graph->value_count + i] = (rp_block){executable->steps[i].scratch_size, n, n};
    }
    for (size_t n = 0; n < nodes; n++) {
        if (executable->groups[n].member_count > 1)
            stretch_blocks(blocks, count, n, n + executable->groups[n].member_count - 1);
    }
    blocks[count++] = (rp_block){plan_private_scratch(executable, host->base.threads), 0, nodes};

    RP_TRY(rp_blocks_place(blocks, count, RP_ALIGNMENT, UINT64_MAX));
    uint64_t size = rp_blocks_arena_size(blocks, count, 0);
    if (host->arena && size <= host->base.arena_bytes)
        return RP_OK;

    uint8_t *arena = rp_alloc_aligned((size_t)RP_MIN(size, SIZE_MAX));
    if (!arena)
        return RP_ERROR_MEMORY;
    rp_free(host->arena);
    host->arena = arena;
    host->base.arena_bytes = size;
    return RP_OK;
}

static rp_status prepare_executable(rp_host_backend *host, host_executable *executable)
{
    const rp_graph *graph = executable->graph;
    executable->base.kernel_names = rp_alloc(graph->node_count, sizeof(const char *));
    executable->steps = rp_alloc(2 * graph->node_count, sizeof *executable->steps);
    executable->blocks = rp_alloc(graph->value_count + 2 * graph->node_count + 1, sizeof(rp_block));
    executable->addresses = rp_alloc(graph->value_count, sizeof(void *));
    executable->realigned = rp_alloc(graph->value_count, sizeof(void *));
    if (!executable->base.kernel_names || !executable->steps || !executable->blocks ||
        !executable->addresses || !executable->realigned)
        return RP_ERROR_MEMORY;

    for (size_t id = 0; id < graph->value_count; id++)
        executable->addresses[id] = (void *)graph->values[id].data;
    executable->groups = executable->steps + graph->node_count;
    list_steps(host, executable);
    for (size_t n = 0; n < graph->node_count;)
        n += form_group(host, executable, n);
    for (size_t n = 0; n < graph->node_count; n++) {
        rp_host_step *group = &executable->groups[n];
        rp_status status = prepare_step(host, executable, n);
        if (status == RP_OK && group->algorithm)
            status = settle(host, group->algorithm->prepare(group));
        if (status != RP_OK)
            return rp_fail_at(status, graph->nodes[n].origin);
    }
    return plan_memory(host, executable);
}

rp_status rp_host_compile(rp_backend *backend, const rp_graph *graph,
                          rp_executable **out_executable)
{
    *out_executable = NULL;
    host_executable *executable = rp_alloc(1, sizeof *executable);
    if (!executable)
        return RP_ERROR_MEMORY;
    executable->graph = graph;

    rp_status status = prepare_executable((rp_host_backend *)backend, executable);
    if (status == RP_OK)
        *out_executable = &executable->base;
    else
        rp_host_discard(backend, &executable->base);
    return status;
}

// A needless write would take the step's lines from the other threads' caches.
static void update(const void **place, const void *address)
{
    if (*place != address)
        *place = address;
}

static void bind_operands(host_executable *self, rp_host_step *step, uint8_t *arena)
{
    size_t scratch = self->graph->value_count + (size_t)(step - self->steps);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        update(&step->inputs[i], self->addresses[step->node->inputs[i].value]);
    update((const void **)&step->output, self->addresses[step->node->output.value]);
    update((const void **)&step->scratch, arena + self->blocks[scratch].offset);
    const rp_block *private = &self->blocks[self->graph->value_count + 2 * self->graph->node_count];
    update((const void **)&step->private_scratch, arena + private->offset + step->private_offset);
}

// A group's members share its time by their arithmetic.
static void note_time(const rp_host_step *step, double seconds, double *out_seconds)
{
    double total = 0;
    for (size_t i = 0; i < step->member_count; i++)
        total += out_seconds[i] = (double)rp_node_flops(step->members[i].node) + 1;
    for (size_t i = 0; i < step->member_count; i++)
        out_seconds[i] *= seconds / total;
    if (!step->member_count)
        *out_seconds = seconds;
}

rp_status rp_host_run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                      rp_tensor *const *outputs, double *seconds)
{
    host_executable *self = (host_executable *)executable;
    const rp_graph *graph = self->graph;
    uint8_t *arena = ((rp_host_backend *)backend)->arena; // A later executable may have moved it.
    for (size_t id = 1; id < graph->value_count; id++) {
        if (self->blocks[id].size)
            self->addresses[id] = arena + self->blocks[id].offset;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        self->addresses[graph->inputs.ids[i]] = inputs[i]->data;
    for (size_t i = 0; i < graph->outputs.count; i++)
        self->addresses[graph->outputs.ids[i]] = outputs[i]->data;

    for (size_t n = 0; n < graph->node_count; n += RP_MAX(self->groups[n].member_count, 1)) {
        rp_host_step *step = self->groups[n].algorithm ? &self->groups[n] : &self->steps[n];
        bind_operands(self, step, arena);
        for (size_t i = 0; i < step->member_count; i++)
            bind_operands(self, &step->members[i], arena);

        double start = seconds ? rp_clock_seconds() : 0;
        rp_status status = step->algorithm->run(step);
        if (status == RP_OK)
            status = rp_budget_check();
        if (status != RP_OK)
            return rp_fail_at(status, step->node->origin);
        if (seconds)
            note_time(step, rp_clock_seconds() - start, seconds + n);
    }
    return RP_OK;
}

void rp_host_discard(rp_backend *backend, rp_executable *executable)
{
    rp_host_backend *host = (rp_host_backend *)backend;
    host_executable *self = (host_executable *)executable;
    for (size_t n = 0; self->steps && n < 2 * self->graph->node_count; n++) {
        rp_free(self->steps[n].state);
        release_shared(host, self->steps[n].packed);
    }
    for (size_t id = 0; self->realigned && id < self->graph->value_count; id++)
        release_shared(host, self->realigned[id]);
    rp_free(self->base.kernel_names);
    rp_free(self->steps);
    rp_free(self->blocks);
    rp_free(self->addresses);
    rp_free(self->realigned);
    rp_free(self);
}

rp_status rp_host_open(rp_host_backend *host, const rp_backend_options *options,
                       rp_backend **out_backend)
{
    rp_hash packer = {0};
    rp_hash_text(&packer, host->base.device_name);
    rp_status status = rp_weight_cache_open(options->model, packer, &host->base.weights);
    *out_backend = status == RP_OK ? &host->base : NULL;
    if (status != RP_OK)
        host->base.ops->destroy(&host->base);
    return status;
}

void rp_host_destroy(rp_backend *backend)
{
    rp_host_backend *host = (rp_host_backend *)backend;
    rp_weight_cache_close(backend->weights);
    rp_tuning_results_free(&host->tuning_results);
    rp_free(host->arena);
    rp_free(host);
}
