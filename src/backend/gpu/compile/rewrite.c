#include "backend/gpu/compile/rewrite.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/numbers.h"

enum {
    MAX_PIECES = 4096,
    MAX_DEPTH = 3,                 // Rewrites may be nested this deep.
    SCALAR = RP_PROGRAM_REGISTERS, // The operand that stands for a program's first constant.
};

typedef struct rewriter {
    rp_gpu_lower_function *lower;
    const void *context;
    rp_gpu_job *job;
    const rp_node *node;
    const char **name; // This receives the name of the first new node's algorithm.
    const char *refusal;
} rewriter;

static void emit(rewriter *r, rp_node node)
{
    if (r->refusal)
        return;
    rp_gpu_job job = *r->job;
    const char *name;
    node.origin = r->node->origin;
    job.node = &node;
    job.rewrites++;
    r->refusal = r->lower(r->context, &job, r->name ? r->name : &name);
    r->job->status = job.status;
    r->name = NULL;
}

static void emit_map(rewriter *r, rp_program program, rp_view out, const rp_view *inputs, int count)
{
    rp_node node = {RP_PRIMITIVE_MAP, .output = out, .program = program};
    for (int i = 0; i < count; i++)
        rp_view_broadcast(&inputs[i], &out.shape, &node.inputs[i]);
    emit(r, node);
}

static void emit_along(rewriter *r, rp_primitive primitive, rp_reduction reduction, rp_view out,
                       rp_view in)
{
    emit(r, (rp_node){primitive, .inputs = {in}, .output = out, .reduction = reduction});
}

// Makes the program `input 0 op other`, where `other` is input 1 or SCALAR.
static rp_program binary(rp_dtype dtype, rp_op op, uint8_t other, int64_t scalar)
{
    bool is_real = rp_dtype_is_float(dtype);
    rp_program program = {is_real ? RP_DOMAIN_FLOAT32 : RP_DOMAIN_INTEGER, 1, 1,
                          .steps = {{op, 0, {0, other}}}};
    program.constants[0] = is_real ? (rp_scalar){(double)scalar} : (rp_scalar){.integer = scalar};
    return program;
}

// Adds scratch whose lines are contiguous, so that a node which works along them can be cut between
// them.
static rp_view add_lines(rewriter *r, rp_dtype dtype, int64_t length)
{
    const int64_t *dims = r->node->output.shape.dims;
    rp_view lines = rp_gpu_job_add_scratch(r->job, dtype, RP_SHAPE(dims[0], dims[2], length));
    return rp_view_move_axis(&lines, 2, 1);
}

// Gives the length of the pieces into which to cut a view's axis, or 0 if pieces would not help.
static int64_t piece_length(const rewriter *r, const rp_view *view, int axis)
{
    const rp_gpu_traits *traits = r->job->traits;
    int64_t step = RP_MAX(llabs(view->strides[axis]), 1) *
                   (int64_t)rp_dtype_size(rp_gpu_job_dtype(r->job, view));
    int64_t most = RP_CLAMP((int64_t)traits->binding_bytes / 2 / step, 1,
                            (int64_t)traits->group_size * RP_GPU_MAX_LOOPS / 4);
    int64_t length = view->shape.dims[axis], pieces = RP_DIV_UP(length, most);
    return pieces > 1 && pieces <= MAX_PIECES ? RP_DIV_UP(length, pieces) : 0;
}

static rp_view piece_of(const rp_view *view, int axis, int64_t index, int64_t length)
{
    int64_t start = index * length;
    return rp_view_slice(view, axis, start, RP_MIN(length, view->shape.dims[axis] - start), 1);
}

// Reduces each piece of the node's input, and gives a view of the results.
static rp_view reduce_pieces(rewriter *r, rp_reduction reduction, rp_dtype dtype, int64_t length)
{
    const rp_view *in = &r->node->inputs[0];
    rp_view results = add_lines(r, dtype, RP_DIV_UP(in->shape.dims[1], length));
    for (int64_t i = 0; i < results.shape.dims[1]; i++)
        emit_along(r, RP_PRIMITIVE_REDUCE, reduction, piece_of(&results, 1, i, 1),
                   piece_of(in, 1, i, length));
    return results;
}

// An arg-min or arg-max finds the best piece, and then takes the index that was found within it.
static void rewrite_search(rewriter *r, int64_t length)
{
    const rp_node *node = r->node;
    rp_reduction extreme = node->reduction == RP_REDUCE_ARG_MIN ? RP_REDUCE_MIN : RP_REDUCE_MAX;
    rp_view within = reduce_pieces(r, node->reduction, RP_INT64, length);
    rp_view bests = reduce_pieces(r, extreme, rp_gpu_job_dtype(r->job, &node->inputs[0]), length);
    rp_view piece = add_lines(r, RP_INT64, 1), index = add_lines(r, RP_INT64, 1);
    emit_along(r, RP_PRIMITIVE_REDUCE, node->reduction, piece, bests);
    emit(r, (rp_node){RP_PRIMITIVE_GATHER, .inputs = {piece_of(&within, 1, 0, 1), piece},
                      .output = index, .index = {within.shape.dims[1], 1}});
    rp_program place = {
        RP_DOMAIN_INTEGER, 1, 1, {{RP_OP_MUL_ADD, 0, {0, SCALAR, 1}}}, {{.integer = length}}};
    emit_map(r, place, node->output, (rp_view[]){piece, index}, 2);
}

static void rewrite_reduce(rewriter *r, int64_t length)
{
    const rp_node *node = r->node;
    rp_dtype dtype = rp_gpu_partial_dtype(rp_gpu_job_dtype(r->job, &node->inputs[0]));
    bool is_mean = node->reduction == RP_REDUCE_MEAN;
    rp_reduction reduction = is_mean ? RP_REDUCE_SUM : node->reduction;
    rp_view partial = reduce_pieces(r, reduction, dtype, length);
    rp_view total = is_mean ? add_lines(r, dtype, 1) : node->output;
    emit_along(r, RP_PRIMITIVE_REDUCE, reduction, total, partial);
    if (is_mean)
        emit_map(r, binary(dtype, RP_OP_DIV, SCALAR, node->inputs[0].shape.dims[1]), node->output,
                 &total, 1);
}

// Each piece is scanned alone, and then combined with the last result of the piece before.
static void rewrite_scan(rewriter *r, int64_t length)
{
    const rp_node *node = r->node;
    const rp_view *in = &node->inputs[0], *out = &node->output;
    rp_dtype dtype = rp_gpu_partial_dtype(rp_gpu_job_dtype(r->job, in));
    rp_program join = binary(dtype, node->reduction == RP_REDUCE_SUM ? RP_OP_ADD : RP_OP_MUL, 1, 0);
    rp_view spare = add_lines(r, dtype, length);
    for (int64_t i = 0; i * length < in->shape.dims[1]; i++) {
        rp_view piece = piece_of(out, 1, i, length);
        rp_view alone = i == 0 ? piece : piece_of(&spare, 1, 0, piece.shape.dims[1]);
        emit_along(r, RP_PRIMITIVE_SCAN, node->reduction, alone, piece_of(in, 1, i, length));
        if (i > 0)
            emit_map(r, join, piece, (rp_view[]){alone, piece_of(out, 1, i * length - 1, 1)}, 2);
    }
}

// The mean is taken of the distances from the first element, so that it is exact for a constant
// line.
static void emit_centre(rewriter *r, rp_view centre, rp_view in, rp_view spare)
{
    rp_view origin = piece_of(&in, 1, 0, 1), distance = add_lines(r, RP_FLOAT32, 1);
    emit_map(r, binary(RP_FLOAT32, RP_OP_SUB, 1, 0), spare, (rp_view[]){in, origin}, 2);
    emit_along(r, RP_PRIMITIVE_REDUCE, RP_REDUCE_MEAN, distance, spare);
    emit_map(r, binary(RP_FLOAT32, RP_OP_ADD, 1, 0), centre, (rp_view[]){origin, distance}, 2);
}

// Rewrites a normalisation as reductions and maps. The maps' registers hold the input, the centre
// and the spread.
static void rewrite_normalise(rewriter *r)
{
    const rp_step centred = {RP_OP_SUB, 0, {0, 1}};
    const rp_program terms_of_softmax = {.step_count = 2, .steps = {centred, {RP_OP_EXP}}};
    const rp_program squares = {.step_count = 2, .steps = {centred, {RP_OP_MUL}}};
    const rp_program softmax = {.step_count = 3,
                                .steps = {centred, {RP_OP_EXP}, {RP_OP_DIV, 0, {0, 2}}}};
    const rp_program log_softmax = {
        .step_count = 3, .steps = {centred, {RP_OP_LOG, 2, {2}}, {RP_OP_SUB, 0, {0, 2}}}};
    const rp_program standard = {
        RP_DOMAIN_FLOAT32,
        4,
        1,
        {centred, {RP_OP_ADD, 2, {2, SCALAR}}, {RP_OP_SQRT, 2, {2}}, {RP_OP_DIV, 0, {0, 2}}},
        {{r->node->normalise.epsilon}}};
    const rp_program results[] = {
        [RP_NORMALISE_SOFTMAX] = softmax,
        [RP_NORMALISE_LOG_SOFTMAX] = log_softmax,
        [RP_NORMALISE_STANDARD] = standard,
        [RP_NORMALISE_RMS] = standard,
    };

    const rp_node *node = r->node;
    rp_normalisation kind = node->normalise.kind;
    bool is_softmax = kind == RP_NORMALISE_SOFTMAX || kind == RP_NORMALISE_LOG_SOFTMAX;
    rp_view in = node->inputs[0], terms = node->output;
    rp_view operands[] = {in, add_lines(r, RP_FLOAT32, 1), add_lines(r, RP_FLOAT32, 1)};
    if (node->inputs[1].value || rp_gpu_job_dtype(r->job, &terms) != RP_FLOAT32) {
        int order[RP_MAX_RANK];
        rp_view_memory_order(&in, order);
        rp_value_id value = rp_gpu_job_add_scratch(r->job, RP_FLOAT32, in.shape).value;
        terms = rp_view_ordered(value, &in.shape, order);
    }

    if (kind == RP_NORMALISE_RMS)
        emit_map(r, (rp_program){RP_DOMAIN_FLOAT32, 1, 1, {{RP_OP_MOVE, 0, {SCALAR}}}}, operands[1],
                 NULL, 0);
    else if (is_softmax)
        emit_along(r, RP_PRIMITIVE_REDUCE, RP_REDUCE_MAX, operands[1], in);
    else
        emit_centre(r, operands[1], in, terms);
    emit_map(r, is_softmax ? terms_of_softmax : squares, terms, operands, 2);
    emit_along(r, RP_PRIMITIVE_REDUCE, is_softmax ? RP_REDUCE_SUM : RP_REDUCE_MEAN, operands[2],
               terms);
    emit_map(r, results[kind], node->inputs[1].value ? terms : node->output, operands, 3);
    if (node->inputs[1].value)
        emit_map(r, (rp_program){.step_count = 1, .steps = {{RP_OP_MUL_ADD, 0, {0, 1, 2}}}},
                 node->output,
                 (rp_view[]){terms, rp_view_insert_axis(&node->inputs[1], 1, 1),
                             rp_view_insert_axis(&node->inputs[2], 1, 1)},
                 3);
}

// Each piece of the depth adds to the sums of those before it, and a last map runs the epilogue.
static void rewrite_matmul(rewriter *r, int64_t length)
{
    const rp_node *node = r->node;
    const rp_view *addend = &node->inputs[RP_PRODUCT_ADDEND];
    rp_view sums[2];
    for (int i = 0; i < 2; i++)
        sums[i] = rp_gpu_job_add_scratch(r->job, RP_FLOAT32, node->output.shape);
    int64_t count = RP_DIV_UP(node->inputs[RP_PRODUCT_INPUT].shape.dims[3], length);
    for (int64_t i = 0; i < count; i++) {
        rp_node piece = {RP_PRIMITIVE_MATMUL, .output = sums[i % 2]};
        piece.inputs[RP_PRODUCT_INPUT] = piece_of(&node->inputs[RP_PRODUCT_INPUT], 3, i, length);
        piece.inputs[RP_PRODUCT_WEIGHTS] =
            piece_of(&node->inputs[RP_PRODUCT_WEIGHTS], 2, i, length);
        if (i > 0) {
            piece.inputs[RP_PRODUCT_ADDEND] = sums[(i - 1) % 2];
            piece.program = binary(RP_FLOAT32, RP_OP_ADD, 1, 0);
        }
        emit(r, piece);
    }
    emit_map(r, node->program, node->output, (rp_view[]){sums[(count - 1) % 2], *addend},
             addend->value ? 2 : 1);
}

// Returns false if no rewriting helps the node.
static bool rewrite(rewriter *r)
{
    const rp_node *node = r->node;
    int64_t length = 0;
    switch (node->primitive) {
    case RP_PRIMITIVE_NORMALISE: rewrite_normalise(r); return true;
    case RP_PRIMITIVE_REDUCE:
        length = piece_length(r, &node->inputs[0], 1);
        if (length &&
            (node->reduction == RP_REDUCE_ARG_MIN || node->reduction == RP_REDUCE_ARG_MAX))
            rewrite_search(r, length);
        else if (length)
            rewrite_reduce(r, length);
        break;
    case RP_PRIMITIVE_SCAN:
        length = piece_length(r, &node->inputs[0], 1);
        length = length ? length : piece_length(r, &node->output, 1);
        if (length)
            rewrite_scan(r, length);
        break;
    case RP_PRIMITIVE_MATMUL:
        // A matmul with packed weights is not rewritten. Such weights bring a scale and a bias, and
        // their depth is never so long.
        if (!rp_node_has_shared_weights(r->job->graph, node) &&
            rp_graph_value(r->job->graph, &node->inputs[RP_PRODUCT_INPUT])->dtype == RP_FLOAT32)
            length = piece_length(r, &node->inputs[RP_PRODUCT_WEIGHTS], 2);
        if (length)
            rewrite_matmul(r, length);
        break;
    default: break;
    }
    return length > 0;
}

const char *rp_gpu_rewrite(rp_gpu_job *job, rp_gpu_lower_function *lower, const void *context,
                           const char *refusal, const char **out_name)
{
    rp_gpu_job own = *job;
    rewriter r = {lower, context, &own, job->node, out_name};
    if (job->rewrites == MAX_DEPTH || !rewrite(&r))
        return refusal;
    job->status = own.status;
    return r.refusal;
}
