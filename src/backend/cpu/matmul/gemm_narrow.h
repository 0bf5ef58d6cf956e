// Which matmuls keep their weights narrow.
#ifndef RP_BACKEND_CPU_MATMUL_GEMM_NARROW_H
#define RP_BACKEND_CPU_MATMUL_GEMM_NARROW_H

#include "backend/cpu/support/step.h"

// No other algorithm applies to such a matmul. One that did would be chosen for some number of
// rows, and would then keep a second, wider copy of the weights.
bool rp_step_has_narrow_weights(const rp_host_step *step);

#endif
