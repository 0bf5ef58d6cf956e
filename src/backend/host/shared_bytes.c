#include "backend/host/shared_bytes.h"

#include "base/budget.h"

rp_status rp_host_acquire_shared(rp_host_backend *host, rp_hash key, size_t size, void **out_bytes,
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
    host->claim = (rp_host_claim){out_bytes, key, size};
    *out_is_new = true;
    return RP_OK;
}

rp_status rp_host_settle_claim(rp_host_backend *host, rp_status status)
{
    rp_host_claim claim = host->claim;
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

void rp_host_release_shared(rp_host_backend *host, void *bytes)
{
    if (bytes && rp_weight_cache_release(host->base.weights, bytes))
        rp_weight_cache_free(host->base.weights, bytes);
}

rp_status rp_host_share_packed(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new)
{
    return rp_host_acquire_shared(step->host, key, size, &step->packed, out_is_new);
}
