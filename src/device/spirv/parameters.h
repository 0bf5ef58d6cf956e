// The scalars in a module's push constants.
#ifndef RP_DEVICE_SPIRV_PARAMETERS_H
#define RP_DEVICE_SPIRV_PARAMETERS_H

#include "device/spirv/module.h"

// Fills rp_kernel_info.parameter_types from the type of the block, in an evaluated module.
void rp_spirv_list_parameters(const rp_spirv_module *module, const rp_spirv_id *block,
                              uint8_t types[RP_MAX_PARAMETER_BYTES]);

#endif
