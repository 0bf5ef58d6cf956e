#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

typedef struct dtype_info {
    const char *name;
    size_t size;
    bool is_float;
    int64_t min, max;
} dtype_info;

typedef union element {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
} element;

static const dtype_info dtypes[] = {
    [RP_DTYPE_UNKNOWN] = {"unknown", 0, false, 0, 0},
    [RP_FLOAT32] = {"float32", 4, true, 0, 0},
    [RP_FLOAT16] = {"float16", 2, true, 0, 0},
    [RP_BFLOAT16] = {"bfloat16", 2, true, 0, 0},
    [RP_FLOAT64] = {"float64", 8, true, 0, 0},
    [RP_BOOL] = {"bool", 1, false, 0, 1},
    [RP_INT8] = {"int8", 1, false, INT8_MIN, INT8_MAX},
    [RP_UINT8] = {"uint8", 1, false, 0, UINT8_MAX},
    [RP_INT16] = {"int16", 2, false, INT16_MIN, INT16_MAX},
    [RP_UINT16] = {"uint16", 2, false, 0, UINT16_MAX},
    [RP_INT32] = {"int32", 4, false, INT32_MIN, INT32_MAX},
    [RP_UINT32] = {"uint32", 4, false, 0, UINT32_MAX},
    [RP_INT64] = {"int64", 8, false, INT64_MIN, INT64_MAX},
    [RP_UINT64] = {"uint64", 8, false, 0, INT64_MAX},
};

static const dtype_info *describe(rp_dtype dtype)
{
    bool known = (size_t)dtype < RP_COUNT_OF(dtypes) && dtypes[dtype].name;
    return &dtypes[known ? dtype : RP_DTYPE_UNKNOWN];
}

size_t rp_dtype_size(rp_dtype dtype)
{
    return describe(dtype)->size;
}

const char *rp_dtype_name(rp_dtype dtype)
{
    return describe(dtype)->name;
}

bool rp_dtype_is_float(rp_dtype dtype)
{
    return describe(dtype)->is_float;
}

int64_t rp_dtype_min(rp_dtype dtype)
{
    return describe(dtype)->min;
}

int64_t rp_dtype_max(rp_dtype dtype)
{
    return describe(dtype)->max;
}

float rp_half_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    element result = {.u32 = magnitude << 13};
    if (magnitude >= 0x7c00)
        result.u32 |= 0x7f800000;
    else if (magnitude >= 0x0400)
        result.u32 += (127U - 15U) << 23;
    else
        result.f32 = (float)magnitude * 0x1p-24F;
    result.u32 |= (uint32_t)(half & 0x8000U) << 16;
    return result.f32;
}

uint16_t rp_float_to_half(float value)
{
    element bits = {.f32 = fabsf(value)};
    uint32_t half;
    if (isnan(value)) {
        half = 0x7e00;
    } else if (bits.f32 >= 65520.0F) {
        half = 0x7c00;
    } else if (bits.f32 < 0x1p-14F) {
        half = (uint32_t)rintf(bits.f32 * 0x1p24F);
    } else {
        uint32_t rebased = bits.u32 - ((127U - 15U) << 23);
        half = (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
    }
    return (uint16_t)(half | (signbit(value) ? 0x8000 : 0));
}

static float bfloat_to_float(uint16_t bfloat)
{
    return (element){.u32 = (uint32_t)bfloat << 16}.f32;
}

static uint16_t float_to_bfloat(float value)
{
    uint32_t bits = (element){.f32 = value}.u32;
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static element load(rp_dtype dtype, const void *data, int64_t index)
{
    element loaded = {.u64 = 0};
    switch (dtypes[dtype].size) {
    case 1: memcpy(&loaded, (const uint8_t *)data + index, 1); break;
    case 2: memcpy(&loaded, (const uint8_t *)data + index * 2, 2); break;
    case 4: memcpy(&loaded, (const uint8_t *)data + index * 4, 4); break;
    default: memcpy(&loaded, (const uint8_t *)data + index * 8, 8); break;
    }
    return loaded;
}

static void store(rp_dtype dtype, void *data, int64_t index, element stored)
{
    switch (dtypes[dtype].size) {
    case 1: memcpy((uint8_t *)data + index, &stored, 1); break;
    case 2: memcpy((uint8_t *)data + index * 2, &stored, 2); break;
    case 4: memcpy((uint8_t *)data + index * 4, &stored, 4); break;
    default: memcpy((uint8_t *)data + index * 8, &stored, 8); break;
    }
}

static int64_t saturate(double value, rp_dtype dtype)
{
    if (isnan(value))
        return 0;
    if (value <= (double)dtypes[dtype].min)
        return dtypes[dtype].min;
    return value >= (double)dtypes[dtype].max ? dtypes[dtype].max : (int64_t)value;
}

double rp_load_real(rp_dtype dtype, const void *data, int64_t index)
{
    element loaded = load(dtype, data, index);
    switch (dtype) {
    case RP_FLOAT32: return loaded.f32;
    case RP_FLOAT16: return rp_half_to_float(loaded.u16);
    case RP_BFLOAT16: return bfloat_to_float(loaded.u16);
    case RP_FLOAT64: return loaded.f64;
    case RP_UINT64: return (double)loaded.u64;
    default: return (double)rp_load_integer(dtype, data, index);
    }
}

int64_t rp_load_integer(rp_dtype dtype, const void *data, int64_t index)
{
    element loaded = load(dtype, data, index);
    switch (dtype) {
    case RP_BOOL: return loaded.u8 != 0;
    case RP_INT8: return loaded.i8;
    case RP_UINT8: return loaded.u8;
    case RP_INT16: return loaded.i16;
    case RP_UINT16: return loaded.u16;
    case RP_INT32: return loaded.i32;
    case RP_UINT32: return loaded.u32;
    case RP_FLOAT32: return saturate(loaded.f32, RP_INT64);
    case RP_FLOAT16: return saturate(rp_half_to_float(loaded.u16), RP_INT64);
    case RP_BFLOAT16: return saturate(bfloat_to_float(loaded.u16), RP_INT64);
    case RP_FLOAT64: return saturate(loaded.f64, RP_INT64);
    default: return loaded.i64;
    }
}

static element encode_real(rp_dtype dtype, double value)
{
    switch (dtype) {
    case RP_FLOAT16: return (element){.u16 = rp_float_to_half((float)value)};
    case RP_BFLOAT16: return (element){.u16 = float_to_bfloat((float)value)};
    case RP_FLOAT64: return (element){.f64 = value};
    default: return (element){.f32 = (float)value};
    }
}

static element encode_integer(rp_dtype dtype, int64_t value)
{
    switch (dtypes[dtype].size) {
    case 1: return (element){.u8 = dtype == RP_BOOL ? value != 0 : (uint8_t)value};
    case 2: return (element){.u16 = (uint16_t)value};
    case 4: return (element){.u32 = (uint32_t)value};
    default: return (element){.i64 = value};
    }
}

void rp_store_real(rp_dtype dtype, void *data, int64_t index, double value)
{
    element stored;
    if (dtypes[dtype].is_float)
        stored = encode_real(dtype, value);
    else if (dtype == RP_UINT64 && value >= 0x1p63)
        stored.u64 = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    else
        stored = encode_integer(dtype, dtype == RP_BOOL ? value != 0 : saturate(value, dtype));
    store(dtype, data, index, stored);
}

void rp_store_integer(rp_dtype dtype, void *data, int64_t index, int64_t value)
{
    store(dtype, data, index,
          dtypes[dtype].is_float ? encode_real(dtype, (double)value)
                                 : encode_integer(dtype, value));
}
