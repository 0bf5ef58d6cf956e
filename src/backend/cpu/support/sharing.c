#include "backend/cpu/support/sharing.h"

#include "base/budget.h"

enum {
    PIECES_PER_THREAD = 16,   // Enough to even out cores of unequal speed.
    SLICE_CYCLES = 200000000, // Each thread's work between two checks of the run's budget.
};

// Work that is too little to give two threads a worthwhile piece each stays on the calling thread.
static void share_evenly(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                         double cycles)
{
    size_t worthwhile = (size_t)(cpu->least_share / RP_MAX(cycles, 1.0)) + 1;
    size_t even = count / ((size_t)cpu->host.base.threads * PIECES_PER_THREAD);
    size_t grain = count < 2 * worthwhile - 1 ? count : RP_MAX(worthwhile, even);
    rp_threads_run(cpu->threads, task, context, count, grain);
}

typedef struct slice {
    rp_task task;
    void *context;
    size_t start;
} slice;

static void do_in_slice(void *context, size_t first, size_t end, uint32_t thread)
{
    const slice *part = context;
    part->task(part->context, part->start + first, part->start + end, thread);
}

void rp_cpu_share(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                  double cycles)
{
    size_t threads = cpu->host.base.threads;
    if ((double)count * cycles <= (double)threads * SLICE_CYCLES) {
        share_evenly(cpu, task, context, count, cycles);
        return;
    }
    size_t length = threads * (size_t)RP_CLAMP(SLICE_CYCLES / cycles, 1, SLICE_CYCLES);
    for (slice part = {task, context}; part.start < count && rp_budget_check() == RP_OK;
         part.start += length)
        share_evenly(cpu, do_in_slice, &part, RP_MIN(length, count - part.start), cycles);
}

void rp_step_share(const rp_host_step *step, rp_task task, size_t count, double cycles)
{
    rp_cpu_share(rp_cpu_of(step), task, (void *)step, count, cycles);
}
