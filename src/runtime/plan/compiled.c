#include "runtime/plan/compiled.h"

static rp_status compile(rp_compiled *compiled, rp_table *shared, rp_subgraph *part)
{
    rp_backend *backend = compiled->backend;
    RP_TRY(rp_subgraph_detach(part));
    compiled->graph = part->graph;
    part->graph = (rp_graph){0};
    RP_TRY(rp_backend_note(
        backend, backend->ops->compile(backend, &compiled->graph, &compiled->executable)));
    if (shared)
        RP_TRY(rp_table_add(shared, compiled->key, compiled));
    compiled->shared = shared;
    return RP_OK;
}

rp_status rp_compiled_acquire(rp_backend *backend, rp_table *shared, rp_subgraph *part,
                              rp_compiled **out_compiled)
{
    rp_hash key = rp_table_key_of(backend);
    if (shared)
        rp_graph_hash(&part->graph, &key);
    rp_compiled *compiled = *out_compiled = shared ? rp_table_find(shared, key) : NULL;
    if (compiled) {
        compiled->users++;
        return RP_OK;
    }

    if (!(compiled = rp_alloc(1, sizeof *compiled)))
        return RP_ERROR_MEMORY;
    *compiled = (rp_compiled){backend, .users = 1, .key = key};
    rp_status status = compile(compiled, shared, part);
    if (status == RP_OK)
        *out_compiled = compiled;
    else
        rp_compiled_release(compiled);
    return status;
}

void rp_compiled_release(rp_compiled *compiled)
{
    if (!compiled || --compiled->users > 0)
        return;
    if (compiled->shared)
        rp_table_remove(compiled->shared, compiled->key);
    if (compiled->executable)
        compiled->backend->ops->discard(compiled->backend, compiled->executable);
    rp_graph_free(&compiled->graph);
    rp_free(compiled);
}
