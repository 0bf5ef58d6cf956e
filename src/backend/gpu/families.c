#include "backend/gpu/families.h"

#include <string.h>

#include "base/numbers.h"
#include "device/quirks/profile.h"

// Only the rates of `discrete` were measured: they are fitted to the tuner's times on a Hopper GPU.
// The others come from published figures. Shared memory is no faster than the cache on most
// integrated GPUs, and on Mali and V3D it is ordinary memory. A software driver reads memory one
// lane at a time, and gains nothing from more groups.
//
// The budgets, on the second lines, are the most with which Mesa's compilers spill nothing: see
// scripts/boards/.
// clang-format off
static const rp_gpu_family
    //             units  hertz  oper- matrix cache shared regis-  wait launch   head-
    //                           ations                    ters                  room
    discrete   = {{16,    1.7e9,  96,  680,   21,   512,   65536,  400, 2.7e-6}, 16},
    integrated = {{ 4,    0.8e9,  16,   64,   32,    32,   32768,  200,  20e-6}, 64},
    software   = {{ 1,     30e9,   8,    1,    4,     2,   65536,    0,   5e-6}, 64},
    v3d_4      = {{ 2,    0.5e9,  16,   16,   16,     4,    8192,  200,  20e-6},  1,
                  {44, 30, 2, .has_free_halves = true}},
    v3d_7      = {{ 3,   0.96e9,  16,   16,   16,     4,    8192,  200,  20e-6},  1,
                  {44, 30, 2, .has_free_halves = true}},
    bifrost    = {{ 2,    0.8e9,  24,   24,   32,     8,   24576,  200,  20e-6}, 16,
                  {48, 44, 2, .loads_late = true}},
    valhall    = {{ 4,    1.0e9,  64,   64,   64,    16,   65536,  200,  20e-6}, 16,
                  {48, 44, 2, .loads_late = true}},
    adreno     = {{ 2,    0.8e9, 128,  128,   64,    64,   65536,  200,  20e-6}, 16,
                  {84, 80, 4}};

// The first entry whose text is in a GPU's name gives its family. Vendor numbers would not do, as
// OpenCL's differ from Vulkan's.
static const struct {
    const char *text;
    const rp_gpu_family *family;
} names[] = {
    {"V3D 4", &v3d_4},       {"VideoCore IV", &v3d_4}, {"V3D", &v3d_7},
    {"Mali-G310", &valhall}, {"Mali-G510", &valhall},  {"Mali-G710", &valhall},
    {"Mali-G715", &valhall}, {"Mali-G720", &valhall},  {"Mali-G725", &valhall},
    {"Mali-G31", &bifrost},  {"Mali-G51", &bifrost},   {"Mali-G52", &bifrost},
    {"Mali-G71", &bifrost},  {"Mali-G72", &bifrost},   {"Mali-G76", &bifrost},
    {"Mali-T", &bifrost},    {"Mali", &valhall},       {"Immortalis", &valhall},
    {"Adreno", &adreno},     {"FD6", &adreno},         {"FD7", &adreno},
};
// clang-format on

rp_gpu_family rp_gpu_family_of(const rp_device_info *device)
{
    const rp_profile *profile = NULL;
    if (device->profile[0] && rp_profile_find(device->profile, &profile) == RP_OK)
        device = &profile->board;
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        if (strstr(device->name, names[i].text))
            return *names[i].family;
    }
    if (profile || device->kind != RP_DEVICE_DISCRETE)
        return !profile && device->kind == RP_DEVICE_SOFTWARE ? software : integrated;
    rp_gpu_family family = discrete;
    if (device->compute_units)
        family.speeds.units = device->compute_units;
    return family;
}
