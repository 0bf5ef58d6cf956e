// The names of APIs, kinds of device and features, as users read and write them.
#include "redpoll/device.h"

const char *rp_api_name(rp_api api)
{
    switch (api) {
    case RP_API_VULKAN: return "vulkan";
    case RP_API_OPENCL: return "opencl";
    }
    return NULL;
}

const char *rp_device_kind_name(rp_device_kind kind)
{
    switch (kind) {
    case RP_DEVICE_DISCRETE: return "discrete";
    case RP_DEVICE_INTEGRATED: return "integrated";
    case RP_DEVICE_SOFTWARE: return "software";
    default: return "other";
    }
}

const char *rp_feature_name(rp_feature feature)
{
    switch (feature) {
    case RP_FEATURE_FLOAT16: return "float16";
    case RP_FEATURE_FLOAT64: return "float64";
    case RP_FEATURE_INT8: return "int8";
    case RP_FEATURE_INT16: return "int16";
    case RP_FEATURE_INT64: return "int64";
    case RP_FEATURE_STORAGE_8BIT: return "storage-8bit";
    case RP_FEATURE_STORAGE_16BIT: return "storage-16bit";
    case RP_FEATURE_SUBGROUP_BASIC: return "subgroup-basic";
    case RP_FEATURE_SUBGROUP_ARITHMETIC: return "subgroup-arithmetic";
    case RP_FEATURE_SUBGROUP_SHUFFLE: return "subgroup-shuffle";
    case RP_FEATURE_SUBGROUP_SIZE_CONTROL: return "subgroup-size-control";
    case RP_FEATURE_COOPERATIVE_MATRIX: return "cooperative-matrix";
    case RP_FEATURE_DOT_PRODUCT: return "dot-product";
    case RP_FEATURE_IMAGES: return "images";
    case RP_FEATURE_TIMESTAMPS: return "timestamps";
    case RP_FEATURE_UNIFIED_MEMORY: return "unified-memory";
    }
    return NULL;
}
