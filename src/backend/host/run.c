// Running a host back end's executable, one step after another.
#include "backend/host/executable.h"
#include "backend/host/shared_bytes.h"
#include "base/budget.h"
#include "base/os/clock.h"
#include "base/tensor.h"

// Writes a step's pointer only if it has changed, since a write would evict the step from the other
// cores' caches.
static void update(const void **place, const void *address)
{
    if (*place != address)
        *place = address;
}

static void bind_operands(rp_host_executable *self, rp_host_step *step, uint8_t *arena)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        update(&step->inputs[i], self->addresses[step->node->inputs[i].value]);
    update((const void **)&step->output, self->addresses[step->node->output.value]);
    update((const void **)&step->scratch, arena + step->scratch_offset);
    update((const void **)&step->private_scratch, arena + step->private_offset);
}

bool rp_host_has_weights(const rp_host_step *step)
{
    for (int i = RP_PRODUCT_WEIGHTS; i <= RP_PRODUCT_SCALE; i++) {
        const rp_view *operand = &step->node->inputs[i];
        if (rp_view_is_constant(step->graph, operand) &&
            !rp_graph_value(step->graph, operand)->data) {
            step->host->lacks_weights = true;
            return false;
        }
    }
    return true;
}

// Keeps a product's weights and scale in memory for as long as the executable lives.
static rp_status fetch_weights(rp_host_executable *self, const rp_host_step *step)
{
    for (int i = RP_PRODUCT_WEIGHTS; rp_node_is_product(step->node) && i <= RP_PRODUCT_SCALE; i++) {
        rp_value_id id = step->node->inputs[i].value;
        rp_value *value = &self->graph->values[id];
        if (!id || !value->source || value->data)
            continue;
        if (!self->copies[id])
            RP_TRY(rp_host_share_constant(step->host, value, &self->copies[id]));
        value->data = self->copies[id];
    }
    return RP_OK;
}

static rp_status run_step(rp_host_executable *self, const rp_host_step *step)
{
    rp_status status = step->algorithm->run(step);
    if (!atomic_load_explicit(&step->host->lacks_weights, memory_order_relaxed))
        return status;
    step->host->lacks_weights = false;
    RP_TRY(status);
    RP_TRY(fetch_weights(self, step));
    for (size_t i = 0; i < step->member_count; i++)
        RP_TRY(fetch_weights(self, &step->members[i]));
    return step->algorithm->run(step);
}

// Records a step's time. A group's time is divided between its members in proportion to their
// arithmetic.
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
    rp_host_executable *self = (rp_host_executable *)executable;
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

    for (size_t n = 0; n < graph->node_count; n += rp_host_nodes_at(self, n)) {
        rp_host_step *step = self->groups[n].member_count ? &self->groups[n] : &self->steps[n];
        bind_operands(self, step, arena);
        for (size_t i = 0; i < step->member_count; i++)
            bind_operands(self, &step->members[i], arena);

        double start = seconds ? rp_clock_seconds() : 0;
        rp_status status = run_step(self, step);
        if (status == RP_OK)
            status = rp_budget_check();
        if (status != RP_OK)
            return rp_fail_at(status, step->node->origin);
        if (seconds)
            note_time(step, rp_clock_seconds() - start, seconds + n);
    }
    return RP_OK;
}
