#include "backend/gpu/kernels/packed_kernel.h"

#include "base/xz.h"

// A zero follows the bytes, to end a text.
static rp_status unpack(const rp_packed_bytes *packed, rp_memory_pool *pool, void **out_bytes)
{
    *out_bytes = rp_pool_alloc(pool, packed->unpacked_size + 1, 1);
    if (!*out_bytes)
        return RP_ERROR_MEMORY;
    if (!rp_xz_unpack(packed->data, packed->size, *out_bytes, packed->unpacked_size))
        return rp_fail(RP_ERROR_INTERNAL, "a kernel in the library is damaged");
    return RP_OK;
}

rp_status rp_packed_kernel_unpack(const rp_packed_kernel *packed, rp_api api, rp_memory_pool *pool,
                                  rp_kernel_code *out_code)
{
    void *spirv, *portable = NULL;
    RP_TRY(unpack(&packed->spirv, pool, &spirv));
    if (api == RP_API_OPENCL && packed->portable.data)
        RP_TRY(unpack(&packed->portable, pool, &portable));
    *out_code = (rp_kernel_code){sizeof *out_code, packed->name, spirv, packed->spirv.unpacked_size,
                                 portable};
    return RP_OK;
}
