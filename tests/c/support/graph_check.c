#include "support/graph_check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/tensor.h"
#include "support/random_graph.h"

enum {
    MOST_TENSORS = 16,
    GUARD_SIZE = 256,
    GUARD_BYTE = 0xff, // As floats, the guards are NaN.
};

typedef struct tensor_set {
    rp_tensor *inputs[MOST_TENSORS];
    rp_tensor *outputs[MOST_TENSORS];
} tensor_set;

static void check_and_free_guarded(rp_tensor *tensor)
{
    uint8_t *before = (uint8_t *)tensor->data - GUARD_SIZE;
    uint8_t *after = (uint8_t *)tensor->data + tensor->byte_size;
    for (int i = 0; i < GUARD_SIZE; i++)
        assert_true(before[i] == GUARD_BYTE && after[i] == GUARD_BYTE);
    rp_free(before);
}

static rp_tensor *create_guarded(const rp_value *value)
{
    size_t size = rp_value_byte_size(value);
    uint8_t *block = rp_alloc_aligned(size + 2 * (size_t)GUARD_SIZE);
    assert_non_null(block);
    memset(block, GUARD_BYTE, size + 2 * (size_t)GUARD_SIZE);
    rp_tensor *tensor;
    assert_ok(rp_tensor_wrap(value->dtype, 1, &value->count, block + GUARD_SIZE, size, &tensor));
    tensor->free_storage = check_and_free_guarded;
    return tensor;
}

// The size of the axis that a value indexes, or 0 if it holds no indices.
static int64_t extent_indexed_by(const rp_graph *graph, rp_value_id id)
{
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if ((node->primitive == RP_PRIMITIVE_GATHER || node->primitive == RP_PRIMITIVE_SCATTER) &&
            node->inputs[1].value == id)
            return node->index.extent;
    }
    return 0;
}

static tensor_set create_tensors(random_source source, const rp_graph *graph)
{
    assert_true(graph->inputs.count <= MOST_TENSORS && graph->outputs.count <= MOST_TENSORS);
    tensor_set set = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const rp_value *value = &graph->values[graph->inputs.ids[i]];
        set.inputs[i] = create_guarded(value);
        random_fill(&source, value->dtype, set.inputs[i]->data, value->count,
                    extent_indexed_by(graph, graph->inputs.ids[i]));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        ptrdiff_t input = rp_value_list_find(&graph->inputs, graph->outputs.ids[i]);
        set.outputs[i] = input >= 0 ? rp_tensor_retain(set.inputs[input])
                                    : create_guarded(&graph->values[graph->outputs.ids[i]]);
    }
    return set;
}

static void release_tensors(tensor_set *set)
{
    for (size_t i = 0; i < MOST_TENSORS; i++) {
        rp_tensor_release(set->inputs[i]);
        rp_tensor_release(set->outputs[i]);
    }
}

// The first of the two runs has other inputs, so that anything stale from it shows in the second.
static tensor_set run_graph(random_source source, rp_backend *backend, const rp_graph *graph,
                            int runs, const char **out_kernel)
{
    rp_executable *executable;
    assert_ok(backend->ops->compile(backend, graph, &executable));
    *out_kernel = graph->node_count ? executable->kernel_names[graph->node_count - 1] : "";

    tensor_set set = {0};
    while (runs-- > 0) {
        release_tensors(&set);
        set = create_tensors((random_source){source.state + (uint64_t)runs}, graph);
        assert_ok(backend->ops->run(backend, executable, set.inputs, set.outputs, NULL));
    }
    backend->ops->discard(backend, executable);
    return set;
}

static bool tensors_match(const rp_tensor *actual, const rp_tensor *expected, double tolerance)
{
    rp_dtype dtype = expected->dtype;
    int64_t count = rp_shape_count(&expected->shape);
    double largest = 1;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(rp_load_real(dtype, expected->data, i));
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    double one_half_step = dtype == RP_FLOAT16 ? 0x1p-10 : 0;

    for (int64_t i = 0; i < count; i++) {
        double a = rp_load_real(dtype, actual->data, i);
        double e = rp_load_real(dtype, expected->data, i);
        bool matches = rp_dtype_is_float(dtype)
                           ? a == e || (isnan(a) && isnan(e)) ||
                                 fabs(a - e) <= tolerance * largest + one_half_step * fabs(e)
                           : rp_load_integer(dtype, actual->data, i) ==
                                 rp_load_integer(dtype, expected->data, i);
        if (!matches) {
            print_error("element %" PRId64 " of %" PRId64 " is %.9g, not %.9g\n", i, count, a, e);
            return false;
        }
    }
    return true;
}

static void print_view(const rp_graph *graph, const char *role, const rp_view *view)
{
    if (!view->value)
        return;
    const rp_value *value = rp_graph_value(graph, view);
    print_error("  %s #%u %s%s %s at %" PRId64 " by", role, view->value,
                value->data ? "constant " : "", rp_dtype_name(value->dtype),
                rp_shape_text(&view->shape).text, view->offset);
    for (int axis = 0; axis < view->shape.rank; axis++)
        print_error(" %" PRId64, view->strides[axis]);
    print_error("\n");
}

static void print_graph(const rp_graph *graph)
{
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        print_error("%s", rp_primitive_name(node->primitive));
        for (int s = 0; s < node->program.step_count; s++)
            print_error(" %s", rp_op_name(node->program.steps[s].op));
        print_error("\n");
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            print_view(graph, "reads", &node->inputs[i]);
        print_view(graph, "writes", &node->output);
    }
}

const char *assert_same_results(random_source *source, rp_backend *backend, const rp_graph *graph,
                                const rp_graph *original, double tolerance)
{
    random_source seed = {(uint64_t)random_integer(source, 0, INT32_MAX)};
    rp_backend *reference;
    assert_ok(rp_reference_backend_create(&(rp_backend_options){0}, &reference));
    const char *kernel;
    tensor_set expected = run_graph(seed, reference, original, 1, &kernel);
    tensor_set actual = run_graph(seed, backend, graph, 2, &kernel);
    reference->ops->destroy(reference);

    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (!tensors_match(actual.outputs[i], expected.outputs[i], tolerance)) {
            print_graph(graph);
            fail_msg("output %zu of %s on %s differs from the reference", i, kernel,
                     backend->device);
        }
    }
    release_tensors(&expected);
    release_tensors(&actual);
    return kernel;
}
