#include "backend/host/shared_bytes.h"

#include "base/budget.h"

// Finds the bytes that the weight cache has under the claim's key, or allocates new ones and makes
// the claim. The caller fills new bytes, and then calls rp_host_settle_claim().
static rp_status find_or_claim(rp_host_backend *host, rp_host_claim claim)
{
    RP_TRY(rp_weight_cache_acquire(host->base.weights, claim.key, claim.place));
    if (*claim.place)
        return RP_OK;

    *claim.place = rp_weight_cache_alloc(host->base.weights, claim.size, claim.is_lasting);
    if (!*claim.place) {
        rp_weight_cache_abandon(host->base.weights, claim.key);
        return RP_ERROR_MEMORY;
    }
    host->claim = claim;
    return RP_OK;
}

rp_status rp_host_settle_claim(rp_host_backend *host, rp_status status)
{
    rp_loan_end(&host->claim.loan);
    rp_host_claim claim = host->claim;
    host->claim.place = NULL;
    if (status == RP_OK)
        status = rp_budget_check(); // The packing may have been cut short.
    if (!claim.place)
        return status;
    if (status == RP_OK)
        status = rp_weight_cache_publish(host->base.weights, claim.key, *claim.place, claim.size,
                                         claim.is_lasting);
    if (status != RP_OK) {
        rp_weight_cache_free(host->base.weights, *claim.place);
        *claim.place = NULL;
        rp_weight_cache_abandon(host->base.weights, claim.key);
    }
    return status;
}

void rp_host_release_shared(rp_host_backend *host, void *bytes)
{
    if (bytes)
        rp_weight_cache_release(host->base.weights, bytes);
}

rp_status rp_host_share_constant(rp_host_backend *host, const rp_value *constant, void **out_bytes)
{
    rp_hash key = {0};
    rp_value_hash(constant, &key);
    RP_TRY(find_or_claim(host, (rp_host_claim){out_bytes, key, rp_value_byte_size(constant),
                                               rp_constant_is_lasting(constant)}));
    return host->claim.place ? rp_host_settle_claim(host, rp_constant_read(constant, *out_bytes))
                             : RP_OK;
}

rp_status rp_host_share_packed(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new)
{
    rp_host_backend *host = step->host;
    bool is_recurrent = step->node->primitive == RP_PRIMITIVE_RECURRENT;
    rp_node product = is_recurrent ? rp_recurrent_as_product(step->node) : *step->node;
    bool is_product = rp_node_is_product(&product);
    *out_is_new = false;
    RP_TRY(
        find_or_claim(host, (rp_host_claim){&step->packed, key, size, .is_lasting = is_product}));
    if (host->claim.place && is_product)
        RP_TRY(rp_weights_borrow(step->graph, &product, &host->claim.loan));
    *out_is_new = host->claim.place;
    return RP_OK;
}
