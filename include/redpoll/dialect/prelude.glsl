#version 450
// The portable kernel dialect, as GLSL. prelude.cl defines the same names as OpenCL C, and
// docs/compute.md describes them. A kernel needs only those extensions that it goes on to use.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : enable
#extension GL_EXT_shader_8bit_storage : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_GOOGLE_cpp_style_line_directive : require

#define RP_GLSL 1

// Declarations, in the order in which a kernel makes them.

#define RP_CONSTANT(id, name) layout(constant_id = id) const int name = 1;
#define RP_FLOAT_CONSTANT(id, name) layout(constant_id = id) const float name = 1.0;

#define RP_PARAMETERS(fields) layout(push_constant, std430) uniform rp_parameters { fields } p;

#define RP_KERNEL
#define RP_KERNEL_WITHOUT_PARAMETERS

#define RP_BUFFER(index, access, type, name) \
    layout(binding = index, std430) access buffer rp_block_##name { type name[]; };
#define RP_INPUT(index, type, name) RP_BUFFER(index, readonly, type, name)
#define RP_OUTPUT(index, type, name) RP_BUFFER(index, writeonly, type, name)
#define RP_INOUT(index, type, name) RP_BUFFER(index, , type, name)

#define RP_INPUT_VIEW(index, type, name) RP_INPUT(index, type, name##_##type)
#define RP_OUTPUT_VIEW(index, type, name) RP_OUTPUT(index, type, name##_##type)
#define RP_INOUT_VIEW(index, type, name) RP_INOUT(index, type, name##_##type)
#define RP_VIEW(type, name) name##_##type

#define RP_INPUT_IMAGE(index, format, name) layout(binding = index, format) uniform readonly image2D name;
#define RP_OUTPUT_IMAGE(index, format, name) layout(binding = index, format) uniform writeonly image2D name;

#define RP_BEGIN void main() {
#define RP_BEGIN_SHARED(arrays) arrays void main() {
#define RP_SHARED(type, name, count) shared type name[count];
#define RP_END }

#define RP_FUNCTION
#define RP_STRUCT(name) struct name
#define RP_UNROLL [[unroll]]
#define RP_PRECISE precise

// Where an invocation is. All are ints.

layout(local_size_x_id = 1000, local_size_y_id = 1001, local_size_z_id = 1002) in;
layout(constant_id = 1003) const int RP_GROUP_SIZE_X = 1;
layout(constant_id = 1004) const int RP_GROUP_SIZE_Y = 1;
layout(constant_id = 1005) const int RP_GROUP_SIZE_Z = 1;

#define global_id(axis) int(gl_GlobalInvocationID[axis])
#define local_id(axis) int(gl_LocalInvocationID[axis])
#define group_id(axis) int(gl_WorkGroupID[axis])
#define group_count(axis) int(gl_NumWorkGroups[axis])
#define group_barrier() barrier()

// Types, under OpenCL's names.

#define float2 vec2
#define float4 vec4
#define int2 ivec2
#define int4 ivec4
#define uint2 uvec2
#define uint4 uvec4
#define half float16_t
#define half2 f16vec2
#define half4 f16vec4
#define char int8_t
#define uchar uint8_t
#define short int16_t
#define ushort uint16_t
#define long int64_t
#define ulong uint64_t

#define make_float2 vec2
#define make_float4 vec4
#define make_int2 ivec2
#define make_int4 ivec4
#define make_uint2 uvec2
#define make_uint4 uvec4

#define cast(type, x) type(x)
#define to_float float
#define to_int int
#define to_uint uint
#define to_float4 vec4
#define to_int4 ivec4
#define to_uint4 uvec4

float as_float(uint bits) { return uintBitsToFloat(bits); }
float as_float(int bits) { return intBitsToFloat(bits); }
uint as_uint(float x) { return floatBitsToUint(x); }
uint as_uint(int x) { return uint(x); }
int as_int(float x) { return floatBitsToInt(x); }
int as_int(uint x) { return int(x); }
#define as_float4 uintBitsToFloat
#define as_uint4 floatBitsToUint

// Halves in memory, floats in registers. The vector forms need a view of type half4.

// Keeps a literal from being folded into a half constant, which would need float16 arithmetic.
float rp_unfolded(float x) { return x; }
vec4 rp_unfolded(vec4 x) { return x; }

#define load_half(name, i) float(name[i])
#define store_half(name, i, x) name[i] = float16_t(rp_unfolded(x))
#define load_half4(name, i) vec4(name##_half4[i])
#define store_half4(name, i, x) name##_half4[i] = f16vec4(rp_unfolded(x))
#define pack_half2 packHalf2x16
#define unpack_half2 unpackHalf2x16

#define load_pixel(image, x, y) imageLoad(image, ivec2(x, y))
#define store_pixel(image, x, y, value) imageStore(image, ivec2(x, y), value)
#define image_width(image) imageSize(image).x
#define image_height(image) imageSize(image).y

// Functions that the two languages name differently.

#define fabs abs
#define fmin min
#define fmax max
#define rint roundEven
#define rsqrt inversesqrt
#define atan2 atan
#define mad(a, b, c) ((a) * (b) + (c))
#define popcount bitCount
#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

uint mul_hi(uint a, uint b)
{
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}

#define atomic_add_to atomicAdd
#define atomic_min_to atomicMin
#define atomic_max_to atomicMax
#define atomic_or_to atomicOr
#define atomic_and_to atomicAnd
#define atomic_compare_swap atomicCompSwap
