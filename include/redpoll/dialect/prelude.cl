// The portable kernel dialect, as OpenCL C. prelude.glsl defines the same names as GLSL, and
// docs/compute.md describes them. The library defines the group size and the constants' values.
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define RP_OPENCL 1

// Declarations, in the order in which a kernel makes them.

#define RP_CONSTANT(id, name) enum { name = RP_CONSTANT_##id };
#define RP_FLOAT_CONSTANT(id, name) __constant float name = RP_FLOAT_CONSTANT_##id;

#define RP_PARAMETERS(fields) typedef struct { fields } rp_parameters;

#define RP_KERNEL_TAKING(first)                                                              \
    __kernel __attribute__((reqd_work_group_size(RP_GROUP_SIZE_X, RP_GROUP_SIZE_Y, RP_GROUP_SIZE_Z))) \
    void rp_main(first
#define RP_KERNEL RP_KERNEL_TAKING(const rp_parameters p)
#define RP_KERNEL_WITHOUT_PARAMETERS RP_KERNEL_TAKING(const int rp_unused)

#define RP_INPUT(index, type, name) , __global const type *name
#define RP_OUTPUT(index, type, name) , __global type *name
#define RP_INOUT(index, type, name) , __global type *name

#define RP_INPUT_VIEW(index, type, name)
#define RP_OUTPUT_VIEW(index, type, name)
#define RP_INOUT_VIEW(index, type, name)
#define RP_VIEW(type, name) ((__global type *)name)

#define RP_INPUT_IMAGE(index, format, name) , __read_only image2d_t name
#define RP_OUTPUT_IMAGE(index, format, name) , __write_only image2d_t name

#define RP_BEGIN ) {
#define RP_BEGIN_SHARED(arrays) ) { arrays
#define RP_SHARED(type, name, count) __local type name[count];
#define RP_END }

#define RP_FUNCTION static inline __attribute__((always_inline))
#define RP_STRUCT(name) typedef struct name name; struct name
#define RP_UNROLL _Pragma("unroll")
#define RP_PRECISE // The library turns FP_CONTRACT off for a kernel that has this word.

// Where an invocation is. All are ints.

#define global_id(axis) ((int)get_global_id(axis))
#define local_id(axis) ((int)get_local_id(axis))
#define group_id(axis) ((int)get_group_id(axis))
#define group_count(axis) ((int)get_num_groups(axis))
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE)

// Constructors and conversions.

#define make_float2(...) ((float2)(__VA_ARGS__))
#define make_float4(...) ((float4)(__VA_ARGS__))
#define make_int2(...) ((int2)(__VA_ARGS__))
#define make_int4(...) ((int4)(__VA_ARGS__))
#define make_uint2(...) ((uint2)(__VA_ARGS__))
#define make_uint4(...) ((uint4)(__VA_ARGS__))

#define cast(type, x) ((type)(x))
#define to_float(x) ((float)(x))
#define to_int(x) ((int)(x))
#define to_uint(x) ((uint)(x))
#define to_float4 convert_float4
#define to_int4 convert_int4
#define to_uint4 convert_uint4

// Halves in memory, floats in registers.

#define load_half(name, i) vload_half(i, name)
#define store_half(name, i, x) vstore_half(x, i, name)
#define load_half4(name, i) vloada_half4(i, name)
#define store_half4(name, i, x) vstorea_half4(x, i, name)

static inline uint pack_half2(float2 x)
{
    uint bits;
    vstore_half2(x, 0, (half *)&bits);
    return bits;
}

static inline float2 unpack_half2(uint bits)
{
    return vload_half2(0, (const half *)&bits);
}

#define load_pixel(image, x, y) read_imagef(image, (int2)(x, y))
#define store_pixel(image, x, y, value) write_imagef(image, (int2)(x, y), value)
#define image_width get_image_width
#define image_height get_image_height

// Atomics on 32-bit integers. Each takes the element itself and yields its old value.

#define atomic_add_to(element, x) atomic_add(&(element), x)
#define atomic_min_to(element, x) atomic_min(&(element), x)
#define atomic_max_to(element, x) atomic_max(&(element), x)
#define atomic_or_to(element, x) atomic_or(&(element), x)
#define atomic_and_to(element, x) atomic_and(&(element), x)
#define atomic_compare_swap(element, expected, x) atomic_cmpxchg(&(element), expected, x)
