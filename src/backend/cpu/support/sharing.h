// Sharing a step's work between the back end's threads.
#ifndef RP_BACKEND_CPU_SUPPORT_SHARING_H
#define RP_BACKEND_CPU_SUPPORT_SHARING_H

#include "backend/cpu/support/step.h"

// Runs `task` on `count` items that take about `cycles` each. Long work is left unfinished if the
// run is cancelled or out of time.
void rp_cpu_share(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                  double cycles);

// Calls rp_cpu_share() with the step as the task's context.
void rp_step_share(const rp_host_step *step, rp_task task, size_t count, double cycles);

// Where part `index` starts, when `total` is cut at multiples of `unit` into nearly equal parts.
static inline size_t rp_part_start(size_t total, size_t unit, size_t parts, size_t index)
{
    size_t start = (size_t)((uint64_t)RP_DIV_UP(total, unit) * index / parts) * unit;
    return RP_MIN(start, total);
}

// The greatest length that such a part can have.
static inline size_t rp_part_limit(size_t total, size_t unit, size_t parts)
{
    return parts > 1 ? RP_DIV_UP(RP_DIV_UP(total, unit), parts) * unit : RP_ROUND_UP(total, unit);
}

#endif
