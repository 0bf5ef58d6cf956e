// The back end that previews a board on another machine. The GPU back end plans for the board's
// profile, on a device that runs nothing, and the CPU computes the results. So even a plan that
// depends on data is the one that the board would make.
#include "backend/backend.h"
#include "base/memory.h"

typedef struct preview {
    rp_backend base;
    rp_backend *planner;
    rp_backend *runner;
} preview;

typedef struct preview_executable {
    rp_executable base;
    rp_executable *planned;
    rp_executable *runnable;
} preview_executable;

static const char *refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    const preview *p = (const preview *)backend;
    const char *reason = p->planner->ops->refusal(p->planner, graph, node);
    return reason ? reason : p->runner->ops->refusal(p->runner, graph, node);
}

static bool accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion)
{
    const rp_backend *planner = ((const preview *)backend)->planner;
    return planner->ops->accepts_fusion && planner->ops->accepts_fusion(planner, graph, fusion);
}

static void discard(rp_backend *backend, rp_executable *base)
{
    preview *p = (preview *)backend;
    preview_executable *executable = (preview_executable *)base;
    if (executable->planned)
        p->planner->ops->discard(p->planner, executable->planned);
    if (executable->runnable)
        p->runner->ops->discard(p->runner, executable->runnable);
    rp_free(executable);
}

static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    preview *p = (preview *)backend;
    *out_executable = NULL;
    preview_executable *executable = rp_alloc(1, sizeof *executable);
    if (!executable)
        return RP_ERROR_MEMORY;
    rp_status status = p->planner->ops->compile(p->planner, graph, &executable->planned);
    if (status == RP_OK)
        status = p->runner->ops->compile(p->runner, graph, &executable->runnable);
    if (status != RP_OK) {
        discard(backend, &executable->base);
        return status;
    }
    p->base.arena_bytes = p->planner->arena_bytes;
    executable->base = *executable->planned;
    *out_executable = &executable->base;
    return RP_OK;
}

static rp_status run(rp_backend *backend, rp_executable *base, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    rp_backend *runner = ((preview *)backend)->runner;
    return runner->ops->run(runner, ((preview_executable *)base)->runnable, inputs, outputs,
                            seconds);
}

static void destroy(rp_backend *backend)
{
    preview *p = (preview *)backend;
    if (p->planner)
        p->planner->ops->destroy(p->planner);
    if (p->runner)
        p->runner->ops->destroy(p->runner);
    rp_free(p);
}

rp_status rp_preview_backend_create(const char *device, const rp_backend_options *options,
                                    rp_backend **out_backend)
{
    static const rp_backend_ops ops = {
        .refusal = refusal,
        .accepts_fusion = accepts_fusion,
        .compile = compile,
        .run = run,
        .discard = discard,
        .destroy = destroy,
    };

    *out_backend = NULL;
    preview *p = rp_alloc(1, sizeof *p);
    if (!p)
        return RP_ERROR_MEMORY;
    rp_backend_options own = *options;
    own.model = NULL; // The two back ends share weights with no other session.
    own.tuning.seconds = 0;
    rp_status status = rp_gpu_backend_create(device, &own, &p->planner);
    if (status == RP_OK)
        status = rp_cpu_backend_create(&own, &p->runner);
    if (status != RP_OK) {
        destroy(&p->base);
        return status;
    }
    p->base = *p->planner;
    p->base.ops = &ops;
    p->base.gpu = NULL;
    *out_backend = &p->base;
    return RP_OK;
}
