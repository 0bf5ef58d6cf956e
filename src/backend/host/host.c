#include "backend/host/host.h"

rp_status rp_host_open(rp_host_backend *host, const rp_backend_options *options,
                       rp_backend **out_backend)
{
    rp_hash packer = {0};
    rp_hash_text(&packer, host->base.device_name);
    rp_status status = rp_weight_cache_open(options->model, packer, NULL, &host->base.weights);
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

const char *rp_host_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    (void)backend, (void)graph;
    bool lacks_function = node->primitive == RP_PRIMITIVE_CUSTOM && !node->custom.ops->run;
    return lacks_function ? "it has only a GPU kernel" : NULL;
}
