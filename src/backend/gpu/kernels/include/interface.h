// What the host and the kernels agree on. It is read as C and as the kernel dialect.
//
// Every kernel has one shape, the largest that all GPUs allow: it writes binding 0, reads bindings
// 1 to 3, and takes 32 words. What stays the same when an input changes size is a constant, and
// makes another pipeline. Extents, strides and scalars are words.
#ifndef RP_BACKEND_GPU_KERNELS_INCLUDE_INTERFACE_H
#define RP_BACKEND_GPU_KERNELS_INCLUDE_INTERFACE_H

#define BINDING_COUNT 4
#define MOST_BINDINGS 5 // Attention and excite have more, and run where the device allows it.
#define BINDING_OUTPUT 0
#define BINDING_INPUT 1
#define BINDING_WEIGHTS 2 // Products.
#define BINDING_ADDEND 3
#define BINDING_INDICES 2     // Gather and scatter.
#define BINDING_TAP_INDICES 2 // Resample.
#define BINDING_TAP_WEIGHTS 3
#define BINDING_SCALE 2 // Normalise.
#define BINDING_BIAS 3
#define BINDING_ORDER 2   // Sort: what the pass before left, as a dense [lines][length].
#define BINDING_QUERIES 1 // Attention.
#define BINDING_KEYS 2
#define BINDING_VALUES 3
#define BINDING_MASK 4
#define BINDING_HIDDEN_WEIGHTS 2 // Excite.
#define BINDING_SUMMARY 3
#define BINDING_GATE_WEIGHTS 4

// How many loads an invocation has in flight at once.
#define REDUCE_BATCH 8
#define POOL_BATCH 9
#define PARTS_BATCH 8
#define NORMALISE_HELD 3
#define EXCITE_LOADS 16
#define EXCITE_PIXELS 4
#define BALANCE_BATCH 9

// The most loads that an invocation of check_balance spends on windows before it reports a fault.
#define BALANCE_SEARCH_LOADS 8192

#define LARGEST_HALF 65504.0f

// Constants, by id. Those from 0 to 15 are the steps of a program.
#define ID_OPERATIONS 16 // Bit `op % 31` is set if a step has that operation.
#define ID_FORMATS 17    // One byte for each binding.
#define ID_KIND 18
#define ID_WALK_START 19
#define ID_WALK_OPERANDS 20
#define ID_WINDOW_Y 21
#define ID_WINDOW_X 22
#define ID_STRIDE_Y 23
#define ID_STRIDE_X 24
#define ID_DILATION_Y 25
#define ID_DILATION_X 26
#define ID_PADDED 27    // Whether a window may reach outside the input.
#define ID_ALIGNMENT 28 // What the channels and the input's offset and strides are multiples of.
#define ID_ACROSS 29    // This and the next five are the members of rp_gpu_tile.
#define ID_DOWN 30
#define ID_SLICES 31
#define ID_OWN_COLUMNS 32
#define ID_OWN_ROWS 33
#define ID_OWN_DEPTH 34
#define ID_MATRIX_ROWS 35 // The shape of a cooperative matrix product.
#define ID_MATRIX_COLUMNS 36
#define ID_MATRIX_DEPTH 37
#define ID_WHOLE_QUADS 38 // Whether the output and the addend are all in aligned quads.
#define ID_BAND 39        // The rows of a subgroup's matrices that are finished together.
#define ID_SHORTCUTS 40
#define ID_FRAGMENT_RUN 41
#define ID_MARKS_OVERFLOW 42 // Whether a float16 output is NaN where it overflows: see overflow.h.
#define ID_COUNT 43

// Attention has these in place of a window's. Its kind is whether it gives zeros for NaN.
#define ID_KEY_SIZE 21
#define ID_VALUE_SIZE 22
#define ID_FIFTH_FORMAT 23 // For which ID_FORMATS has no room.
#define ID_MASK_STEP 24
#define ID_SUM_ORDER 25     // As in rp_gpu_fragments.
#define ID_HIDDEN_PANELS 21 // Excite.

// Bits of ID_SHORTCUTS: what a product on cooperative matrices may take for granted.
#define FLAT_INPUT 1   // Its pixels are evenly spaced.
#define FLAT_RESULTS 2 // So are those of the output and the addend.
#define ONE_PRODUCT 4  // There is one batch and one part.
#define WHOLE_SLABS 8  // No subgroup's share of a slab is ragged.

// Formats. The low bits are the logarithm of the size.
#define FORMAT_NONE 0
#define FORMAT_SIZE_MASK 3
#define FORMAT_UNSIGNED 4
#define FORMAT_SIGNED 8
#define FORMAT_BOOL 16
#define FORMAT_IS_FLOAT 32
#define FORMAT_FLOAT16 33
#define FORMAT_FLOAT32 34
#define FORMAT_BFLOAT16 97

// A step of a program is an operation in the low byte, then four bits each for the target and the
// operands. A step of 0 does nothing.
#define OP_MOVE 1
#define OP_NEG 2
#define OP_ABS 3
#define OP_SIGN 4
#define OP_NOT 5
#define OP_FLOOR 6
#define OP_CEIL 7
#define OP_TRUNC 8
#define OP_ROUND 9
#define OP_ROUND_HALF 10
#define OP_SQRT 11
#define OP_EXP 12
#define OP_LOG 13
#define OP_SIGMOID 14
#define OP_TANH 15
#define OP_ERF 16
#define OP_SIN 17
#define OP_COS 18
#define OP_ATAN 19
#define OP_ADD 20
#define OP_SUB 21
#define OP_MUL 22
#define OP_DIV 23
#define OP_EXPM1 24
#define OP_REM 25
#define OP_POW 26
#define OP_MIN 27
#define OP_MAX 28
#define OP_PRELU 29
#define OP_EQUAL 30
#define OP_LESS 31
#define OP_LESS_EQUAL 32
#define OP_BIT_AND 33
#define OP_BIT_OR 34
#define OP_BIT_XOR 35
#define OP_SHIFT_LEFT 36
#define OP_SHIFT_RIGHT 37
#define OP_MUL_ADD 38
#define OP_CLAMP 39
#define OP_SELECT 40
#define OP_RESCALE 41

// Kinds of reduce, scan and scatter.
#define COMBINE_SUM 0
#define COMBINE_MEAN 1
#define COMBINE_PRODUCT 2
#define COMBINE_MIN 3
#define COMBINE_MAX 4
#define COMBINE_ARG_MIN 5
#define COMBINE_ARG_MAX 6
#define COMBINE_LAST 7

#define ROUNDING_FLOAT 0
#define ROUNDING_FIXED_POINT 1
#define ROUNDING_FIXED_POINT_ONCE 2

#define POOL_MAX 0
#define POOL_AVERAGE 1
#define POOL_AVERAGE_PADDED 2

#define NORMALISE_SOFTMAX 0
#define NORMALISE_LOG_SOFTMAX 1
#define NORMALISE_STANDARD 2
#define NORMALISE_RMS 3

// Kinds of product, by where the weights are.
#define WEIGHTS_PACKED 0  // For each group, a header and then panels of [depth][PANEL_COLUMNS].
#define WEIGHTS_FILTERS 1 // A dense [columns][depth] for each group.
#define WEIGHTS_STRIDED 2 // A matrix with any strides for each batch.
#define PANEL_COLUMNS 16

// The rows of that header, each with a word for each column. A float product has only the first.
#define HEADER_BIAS 0
#define HEADER_SCALE 1 // A float, or a fixed-point multiplier.
#define HEADER_SHIFT 2
#define QUANTISED_HEADER_ROWS 3

// Kinds of pass of a transform. Winograd's has the first two, and Fourier's does those across.
#define TRANSFORM_INPUT 0
#define TRANSFORM_OUTPUT 1
#define TRANSFORM_DOWN 2
#define TRANSFORM_INVERSE_DOWN 3
#define FFT_HELD 8 // The numbers that an invocation transforms.

// The finite nodes of Winograd's transforms. Square roots of 2 round less than the usual integers.
#define WINOGRAD_LOW_NODE 0.70710678f
#define WINOGRAD_HIGH_NODE 1.41421356f
#define WINOGRAD_2_NODES 0.0f, 1.0f, -1.0f, 0.0f, 0.0f
#define WINOGRAD_4_NODES \
    0.0f, WINOGRAD_LOW_NODE, -WINOGRAD_LOW_NODE, WINOGRAD_HIGH_NODE, -WINOGRAD_HIGH_NODE

// Words of every kernel.
#define WORD_COUNT 32
#define WORD_FIRST_GROUP 0 // A launch may be cut into several dispatches.
#define WORD_SCALARS 1     // A program's constants: one word for a float, two for an integer.

// Words of gather, scatter and check_indices, before their walk.
#define WORD_EXTENT 1
#define WORD_INDEX_STRIDE 2
#define WORD_SERIAL_COUNT 3
#define WORD_SERIAL_STRIDES 4 // Of the updates, then of the indices.
#define WORD_FAULT 6
#define WORD_WINDOW_START 7 // A launch takes only these indices, whose part of the table is bound.
#define WORD_WINDOW_LENGTH 8
#define INDEX_WALK_START 9

// Words of check_overflow, before its walk. It has WORD_FAULT too.
#define WORD_LIMIT 1
#define OVERFLOW_WALK_START 7

// Words of check_balance. It also has WORD_FAULT, and those of a product's window and input.
#define WORD_GROUPS 1
#define WORD_LEAST_SHARE 2  // Of its tile's energy, that a window must have.
#define WORD_LEAST_ENERGY 3 // Of a tile that is not all zeros.

// Words of resample, before its walk.
#define WORD_TAPS 1
#define WORD_TAP_STRIDE 2
#define WORD_TAP_WEIGHTS 3 // How far an entry's weight lies past its index.
#define RESAMPLE_WALK_START 4

// Words of transpose, before its walk. The input runs along the rows, the output along the columns.
#define WORD_PLANE_ROWS 1
#define WORD_PLANE_COLUMNS 2
#define WORD_PLANE_OUTPUT_STRIDE 3
#define WORD_PLANE_INPUT_STRIDE 4
#define TRANSPOSE_WALK_START 5
#define TRANSPOSE_SIDE 32

// Words of the kernels that work along lines: reduce, scan, sort and normalise.
#define WORD_LINES 1
#define WORD_LENGTH 2
#define WORD_INNER 3
#define WORD_LINE_INPUT 4 // The offset, then the outer, axis and inner strides, as for the next.
#define WORD_LINE_OUTPUT 8
#define WORD_LANES 12     // How many of a group's invocations share a line.
#define WORD_LANE_STEP 13 // How far apart they are in the group.
#define WORD_CHUNK 14     // Reduce: the elements that give one result.
#define WORD_DIVISOR 15
#define WORD_RUN 14 // Sort: the length of the runs that are in order already.
#define WORD_FAN 15 // How many runs become one.
#define WORD_KEPT 16
#define WORD_EPSILON 14 // Normalise.
#define WORD_SCALE 15
#define WORD_BIAS 16

// Words of excite.
#define WORD_GATES 9
#define WORD_HIDDEN 10
#define WORD_PIXELS 11
#define WORD_STRIPS 12 // Of an image's pixels, each for a group.
#define WORD_STRIP_PIXELS 13
#define WORD_SUMMARY_SIZE 14
#define WORD_SUMMARY 15 // The offset, then the strides, as for the next two.
#define WORD_IMAGE 17
#define WORD_GATED 21

// Words of attention.
#define WORD_HEADS 9 // The size of the inner batch axis.
#define WORD_QUERY_COUNT 10
#define WORD_KEY_COUNT 11
#define WORD_QUERIES 12 // The offset, then the two batch strides and the row's, as for the rest.
#define WORD_KEYS 16
#define WORD_VALUES 20
#define WORD_MASK 24
#define WORD_RESULTS 28

// Words of the products and of pool. A row is a pixel of the output, and a column is a channel.
#define WORD_INPUT_ZERO 1 // A quantised product has these five in place of scalars.
#define WORD_OUTPUT_ZERO 2
#define WORD_OUTPUT_MIN 3
#define WORD_OUTPUT_MAX 4
#define WORD_ROUNDING 5
#define WORD_ROWS 9
#define WORD_COLUMNS 10
#define WORD_CHANNELS 11   // Of the input, in one group.
#define WORD_PARTS 12      // Above 1, each part sums some of the depth and sum_parts finishes.
#define WORD_TILE_QUADS 12 // A transform has this in place of parts.
#define WORD_OUTPUT_SIZE 13
#define WORD_INPUT 15 // The offset, then the image, row and pixel strides, as for the next two.
#define WORD_OUTPUT 19
#define WORD_ADDEND 23
#define WORD_PADDED_END 23 // Pool has no addend.
#define WORD_WEIGHTS 27
#define WORD_INPUT_SIZE 28
#define WORD_PADDING 30
#define WORD_BIAS_STRIDE 30 // An inverse transform has no padding.
// WEIGHTS_STRIDED has no window. These are its strides: two for the batch, the depth, the column.
#define WORD_WEIGHT_STRIDES 28

#endif
