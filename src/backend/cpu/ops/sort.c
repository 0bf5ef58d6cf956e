// Sorting float32, or finding the first few in order.
//
// Each element becomes one integer key, with its order in the high bits and its index in the low
// bits, so that all keys differ and ties keep their order. A heap holds the best keys so far.
#include <math.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/lines.h"

static uint64_t key_of(float x, size_t index, bool descending)
{
    uint32_t bits = 0; // +0 and -0 get the same key.
    if (x != 0)
        memcpy(&bits, &x, sizeof bits);
    uint32_t rank = isnan(x) ? UINT32_MAX : bits >> 31 ? ~bits : bits | 1U << 31;
    return (uint64_t)(descending ? ~rank : rank) << 32 | index;
}

// Puts `key` at or below `place`, in a heap whose root is the largest.
static void sift_down(uint64_t *heap, size_t size, size_t place, uint64_t key)
{
    for (size_t child; (child = 2 * place + 1) < size; place = child) {
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[child] < key)
            break;
        heap[place] = heap[child];
    }
    heap[place] = key;
}

static void sort_line(const rp_host_step *step, const float *in, ptrdiff_t stride, uint64_t *heap,
                      int64_t *out)
{
    const rp_lines *lines = step->state;
    bool descending = step->node->descending;
    size_t count = (size_t)lines->out.shape.dims[1];
    for (size_t i = count; i-- > 0;)
        sift_down(heap, count, i, key_of(in[(ptrdiff_t)i * stride], i, descending));
    for (size_t i = count; i < lines->length; i++) {
        uint64_t key = key_of(in[(ptrdiff_t)i * stride], i, descending);
        if (key < heap[0])
            sift_down(heap, count, 0, key);
    }
    while (count-- > 0) {
        out[(ptrdiff_t)count * lines->out.strides[1]] = (uint32_t)heap[0];
        sift_down(heap, count, 0, heap[count]);
    }
}

static void sort_strips(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_lines *lines = step->state;
    for (size_t index = first; index < end; index++) {
        rp_strip strip = rp_strip_at(step, index);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)strip.lines; i++)
            sort_line(step, (const float *)strip.in + i * strip.in_strides[0], strip.in_strides[1],
                      rp_scratch_at(step, lines->scratch, thread),
                      (int64_t *)step->output + strip.output_offset + i * lines->out.strides[2]);
    }
}

static bool applies(const rp_host_step *step)
{
    const rp_view *in = &step->node->inputs[0];
    return rp_step_dtype(step, in) == RP_FLOAT32 && in->shape.dims[1] <= UINT32_MAX;
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_lines_prepare(step, false));
    rp_lines *lines = step->state;
    lines->scratch = rp_scratch_private(step, (size_t)lines->out.shape.dims[1] * sizeof(uint64_t));
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    rp_lines_share(step, sort_strips, 10);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_sort = {
    .name = "sort",
    .primitive = RP_PRIMITIVE_SORT,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
