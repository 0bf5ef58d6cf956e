#include "backend/gpu/compile/overflow.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/algorithms/support/walk.h"
#include "base/dtype.h"

// What is certain about a register when one of the program's inputs is NaN.
typedef enum certainty {
    UNKNOWN,
    IS_NAN,
    IS_FALSE,
    IS_TRUE,
} certainty;

static certainty after_step(const rp_program *program, const rp_step *step, const certainty *slots)
{
    certainty a = slots[step->operands[0]];
    bool has_nan = false;
    for (int i = 0; i < rp_op_arity(step->op); i++)
        has_nan |= slots[step->operands[i]] == IS_NAN;

    switch (step->op) {
    case RP_OP_MOVE: return a;
    case RP_OP_NOT: return a == UNKNOWN ? UNKNOWN : a == IS_FALSE ? IS_TRUE : IS_FALSE;
    case RP_OP_EQUAL:
    case RP_OP_LESS:
    case RP_OP_LESS_EQUAL: return has_nan ? IS_FALSE : UNKNOWN;
    case RP_OP_SELECT: {
        certainty yes = slots[step->operands[1]], no = slots[step->operands[2]];
        return a == IS_FALSE ? no : a != UNKNOWN || yes == no ? yes : UNKNOWN;
    }
    case RP_OP_POW: { // NaN to the power of 0 is 1.
        int power = step->operands[1] - RP_PROGRAM_REGISTERS;
        return a == IS_NAN && power >= 0 && program->constants[power].real != 0 ? IS_NAN : UNKNOWN;
    }
    case RP_OP_MIN:
    case RP_OP_MAX:
    case RP_OP_CLAMP:
    case RP_OP_PRELU: return a == IS_NAN ? IS_NAN : UNKNOWN;
    default: return has_nan ? IS_NAN : UNKNOWN;
    }
}

static bool program_absorbs(const rp_program *program, int input)
{
    certainty slots[RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS] = {UNKNOWN};
    slots[input] = IS_NAN;
    for (const rp_step *step = program->steps; step < program->steps + program->step_count; step++)
        slots[step->target] = after_step(program, step, slots);
    return program->domain == RP_DOMAIN_INTEGER || slots[rp_program_result(program)] != IS_NAN;
}

// Whether the node may absorb a NaN in one of its inputs.
static bool absorbs(const rp_graph *graph, const rp_node *node, int input)
{
    const rp_program *program = &node->program;
    if (!rp_dtype_is_float(rp_graph_value(graph, &node->output)->dtype))
        return true;
    switch (node->primitive) {
    case RP_PRIMITIVE_MAP: return program_absorbs(program, input);
    case RP_PRIMITIVE_MATMUL:
    case RP_PRIMITIVE_CONV: return program_absorbs(program, input == RP_PRODUCT_ADDEND);
    case RP_PRIMITIVE_ATTENTION:
        return node->zeroes_nan || (input != RP_ATTENTION_VALUES &&
                                    program_absorbs(program, input == RP_ATTENTION_MASK));
    case RP_PRIMITIVE_SQUEEZE_EXCITE:
        return program_absorbs(program, input == RP_SQUEEZE_EXCITE_IMAGE) ||
               (input != RP_SQUEEZE_EXCITE_IMAGE && program_absorbs(&node->hidden_program, 0));
    // Checking the few rows that go into a cache costs less than checking the cache.
    case RP_PRIMITIVE_ROTATE: return node->inputs[RP_ROTATE_ROWS].value;
    // A scatter does pass a NaN on, but its output's view does not say where the NaN goes.
    case RP_PRIMITIVE_SCATTER:
    case RP_PRIMITIVE_CUSTOM: return true;
    default: return false;
    }
}

bool rp_gpu_absorbs_own_overflow(const rp_graph *graph, const rp_node *node)
{
    if (node->primitive == RP_PRIMITIVE_SQUEEZE_EXCITE)
        return absorbs(graph, node, RP_SQUEEZE_EXCITE_SUMMARY);
    return rp_node_is_product(node) && absorbs(graph, node, RP_PRODUCT_INPUT);
}

// Reports an overflow if an element is NaN, or is larger in magnitude than `limit`.
static void add_check(rp_gpu_job *job, const rp_view *view, float limit)
{
    rp_gpu_launch launch =
        rp_gpu_job_begin(job, &rp_gpu_check_overflow_code, RP_GPU_WALK_GROUP_SIZE);
    launch.push.check_overflow.fault = rp_gpu_job_bind_fault(job, &launch, job->graph->node_count);
    launch.push.check_overflow.limit = limit;
    rp_gpu_walk w = {RP_GPU_WALK_IN(launch, check_overflow), .width = 4};
    rp_gpu_walk_add_view(&w, view, rp_gpu_job_bind(job, &launch, BINDING_INPUT, view));
    rp_gpu_add_walk(job, &launch, w);
}

// A view that spans more than a binding is cut in two, and each piece is checked.
static void check_view(const rp_gpu_job *job, rp_view view, float limit, rp_status *status)
{
    rp_gpu_job trial = *job;
    trial.schedule = NULL;
    add_check(&trial, &view, limit);
    int widest = 0;
    for (int axis = 1; axis < view.shape.rank; axis++) {
        if (llabs(rp_gpu_stride(&view, axis)) > llabs(rp_gpu_stride(&view, widest)))
            widest = axis;
    }
    if (!trial.refusal || rp_view_count(&view) == 1) {
        rp_gpu_job check = *job;
        add_check(&check, &view, limit);
        *status = *status == RP_OK ? check.status : *status;
        return;
    }
    int64_t length = view.shape.dims[widest], half = length / 2;
    check_view(job, rp_view_slice(&view, widest, 0, half, 1), limit, status);
    check_view(job, rp_view_slice(&view, widest, half, length - half, 1), limit, status);
}

void rp_gpu_check_overflow(rp_gpu_job *job, bool *may_overflow)
{
    const rp_node *node = job->node;
    bool is_attention = node->primitive == RP_PRIMITIVE_ATTENTION;
    bool multiplies = is_attention || node->primitive == RP_PRIMITIVE_SQUEEZE_EXCITE ||
                      node->primitive == RP_PRIMITIVE_RECURRENT || rp_node_is_product(node);
    bool is_float = rp_dtype_is_float(rp_gpu_job_dtype(job, &node->output));
    bool writes_overflow = rp_gpu_job_dtype(job, &node->output) == RP_FLOAT16 ||
                           (multiplies && is_float && job->traits->uses_halves);

    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        const rp_view *input = &node->inputs[i];
        // Attention rounds its operands to halves as it reads them.
        bool is_rounded = is_attention && i != RP_ATTENTION_MASK;
        if (!input->value || !(is_rounded || may_overflow[input->value]))
            continue;
        if (absorbs(job->graph, node, i))
            check_view(job, rp_view_distinct(input), is_rounded ? LARGEST_HALF : INFINITY,
                       &job->status);
        else
            writes_overflow = true;
    }
    if (writes_overflow && rp_value_list_find(&job->graph->outputs, node->output.value) >= 0)
        check_view(job, node->output, INFINITY, &job->status);
    may_overflow[node->output.value] |= writes_overflow;
}
