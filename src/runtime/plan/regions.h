// What runs the calls of regions: see rp_region. A region is a stage that many plans share. To the
// stage that calls it, it is a segment on one more back end on the host.
#ifndef RP_RUNTIME_PLAN_REGIONS_H
#define RP_RUNTIME_PLAN_REGIONS_H

#include "model/model.h"
#include "runtime/devices.h"

// The back end holds nothing that must be freed. Its `arena_bytes` are the host memory that all its
// regions hold.
void rp_region_backend_init(rp_backend *backend);

// Does the work of rp_lowering's `compile_region`, for the back end `devices->regions`.
rp_status rp_region_compile(const rp_backend_list *devices, rp_graph *graph,
                            rp_region **out_region);

#endif
