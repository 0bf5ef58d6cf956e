#include "support/cpu_backend.h"

#include <stdlib.h>

#include "support/random_graph.h"

int cpu_case_count(void)
{
    const char *text = getenv("REDPOLL_TEST_CASES");
    return text ? (int)strtol(text, NULL, 10) : 30;
}

rp_cpu_backend *open_cpu_in(rp_precision precision, const rp_cpu_level *level, uint32_t threads)
{
    setenv("REDPOLL_CPU_LEVEL", level->name, 1);
    rp_backend *backend;
    assert_ok(rp_cpu_backend_create(
        &(rp_backend_options){.precision = precision, .threads = threads}, &backend));
    unsetenv("REDPOLL_CPU_LEVEL");
    assert_ptr_equal(((rp_cpu_backend *)backend)->integer, level->integer);
    return (rp_cpu_backend *)backend;
}

rp_cpu_backend *open_cpu(const rp_cpu_level *level, uint32_t threads)
{
    return open_cpu_in(RP_PRECISION_FP32, level, threads);
}

void close_cpu(rp_cpu_backend *cpu)
{
    cpu->host.base.ops->destroy(&cpu->host.base);
}

rp_window random_window(random_source *source, bool may_dilate)
{
    rp_window window;
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = random_integer(source, 0, 1) ? 3 : random_integer(source, 1, 2);
        window.stride[axis] = random_integer(source, 0, 2) ? 1 : random_integer(source, 2, 3);
        window.dilation[axis] = may_dilate && random_integer(source, 0, 3) == 0 ? 2 : 1;
        window.pad_before[axis] = random_integer(source, 0, window.size[axis] - 1);
        window.pad_after[axis] = (window.size[axis] - 1) * window.dilation[axis];
    }
    return window;
}

rp_view add_random_conv(random_source *source, rp_builder *b, rp_view x, rp_conv_params params,
                        int64_t outputs)
{
    const int64_t *size = params.window.size;
    rp_shape filters = RP_SHAPE(outputs, size[0], size[1], x.shape.dims[3] / params.groups);
    void *data;
    rp_view weights = rp_build_table(b, rp_build_dtype(b, x), filters, &data);
    assert_ok(b->status);
    random_fill(source, rp_build_dtype(b, x), data, rp_shape_count(&filters), 0);
    if (rp_build_dtype(b, x) == RP_FLOAT32)
        return rp_build_conv(b, params, x, weights, RP_NO_VIEW);
    rp_quantisation q = {.input_zero = rp_build_integer(b, RP_INT8, 3),
                         .output_dtype = RP_INT8,
                         .scale = rp_build_scalar(b, RP_FLOAT32, 0.004)};
    return rp_build_quantised_conv(b, params, x, weights, &q);
}
