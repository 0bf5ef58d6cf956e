// What the host and all of the kernels agree on.
//
// A kernel writes binding 0 and reads bindings 1 to 3, since every GPU allows four. Its other
// parameters are two structs, which it may share with related kernels, as a *family*:
//
//     rp_gpu_FAMILY_push       Push constants: whatever changes with the size of an input, such as
//                              extents and strides. The members are int, float, arrays of those, or
//                              other _push structs. The kernel reads a member as `p.name`.
//     rp_gpu_FAMILY_constants  Specialisation constants: whatever stays the same when an input
//                              changes size. Each new value costs another pipeline. The members are
//                              uint32_t, arrays of it, or other _constants structs. The kernel sees
//                              each number as an int constant, under its own name in capitals.
//
// A kernel includes its family's header, and then declares both structs with PARAMETERS(FAMILY).
// These headers are read as C and as kernel code, so they hold only such structs, enums with no
// name, and macros. cmake/RedpollBuiltInKernel.cmake translates them for the kernels.
#ifndef RP_BACKEND_GPU_KERNELS_INCLUDE_INTERFACE_H
#define RP_BACKEND_GPU_KERNELS_INCLUDE_INTERFACE_H

#define BINDING_OUTPUT 0
#define BINDING_INPUT 1
#define BINDING_COUNT 4
#define MOST_BINDINGS 5 // Masked attention and squeeze-excite need five, which some GPUs lack.

#define PUSH_BYTES 128 // Every GPU allows this many bytes of push constants.
#define LARGEST_HALF 65504.0f

// Every kernel takes these two structs, before those of its family.
typedef struct rp_gpu_common_push {
    int first_group; // A launch may be cut into several dispatches. This one starts here.
} rp_gpu_common_push;

typedef struct rp_gpu_common_constants {
    uint32_t formats;        // A byte for each of the first four bindings, which is its FORMAT_*.
    uint32_t fifth_format;   // The format of binding 4.
    uint32_t marks_overflow; // Whether a float16 output is NaN where it overflows: see overflow.h.
    uint32_t rounds_halves;  // Whether the kernel rounds to float16 itself: see traits.h.
    uint32_t prefetches;     // Whether it may load data long before it needs it: see traits.h.
} rp_gpu_common_constants;

// The format of a binding's elements. The low bits are the logarithm of an element's size.
#define FORMAT_NONE 0
#define FORMAT_SIZE_MASK 3
#define FORMAT_UNSIGNED 4
#define FORMAT_SIGNED 8
#define FORMAT_BOOL 16
#define FORMAT_IS_FLOAT 32
#define FORMAT_FLOAT16 33
#define FORMAT_FLOAT32 34
#define FORMAT_BFLOAT16 97

// The rest of this file has the parts that several families are made of.

// Where a view lies in its binding, in elements. The strides are those of its first three axes. A
// fourth axis is contiguous.
typedef struct rp_gpu_view_push {
    int offset;
    int outer_stride, middle_stride, inner_stride;
} rp_gpu_view_push;

// How a group's invocations, or subgroups, share its work. A group has across * down * slices of
// them, and the other three members size the share of each. Each kernel gives the units.
typedef struct rp_gpu_tile_constants {
    uint32_t across, down, slices;
    uint32_t own_columns, own_rows, own_depth;
} rp_gpu_tile_constants;

// The shape of a product of cooperative matrices.
typedef struct rp_gpu_matrix_constants {
    uint32_t matrix_rows, matrix_columns, matrix_depth;
} rp_gpu_matrix_constants;

#define PROGRAM_STEPS 16
#define PROGRAM_SCALARS 8

// An elementwise program. Its scalars are push constants, so that a new value needs no pipeline.
typedef struct rp_gpu_program_constants {
    // A step has its OP_* in the low byte, and then four bits each for the target and the operands.
    // A step of 0 does nothing.
    uint32_t step[PROGRAM_STEPS];
    uint32_t operations; // Bit `op % 31` is set if a step has the operation `op`.
} rp_gpu_program_constants;

enum {
    OP_MOVE = 1,
    OP_NEG,
    OP_ABS,
    OP_SIGN,
    OP_NOT,
    OP_FLOOR,
    OP_CEIL,
    OP_TRUNC,
    OP_ROUND,
    OP_ROUND_HALF,
    OP_SQRT,
    OP_EXP,
    OP_LOG,
    OP_SIGMOID,
    OP_TANH,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_ATAN,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_EXPM1,
    OP_REM,
    OP_POW,
    OP_MIN,
    OP_MAX,
    OP_PRELU,
    OP_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_BIT_AND,
    OP_BIT_OR,
    OP_BIT_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_MUL_ADD,
    OP_CLAMP,
    OP_SELECT,
    OP_RESCALE,
};

// The ways in which reduce, scan and scatter combine two elements.
enum {
    COMBINE_SUM,
    COMBINE_MEAN,
    COMBINE_PRODUCT,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_ARG_MIN,
    COMBINE_ARG_MAX,
    COMBINE_LAST,
};

// Packed weights lie in panels of this many columns: see WEIGHTS_PACKED in product.h.
#define PANEL_COLUMNS 16

#endif
