// Addressing the pixels of [N, H, W, C] operands, and tables of pointers to them.
#ifndef RP_BACKEND_CPU_SUPPORT_IMAGE_H
#define RP_BACKEND_CPU_SUPPORT_IMAGE_H

#include "backend/cpu/support/step.h"

typedef struct rp_image {
    char *data; // NULL if the operand is absent.
    ptrdiff_t height, width;
    ptrdiff_t strides[3]; // In bytes.
    ptrdiff_t ring;       // If this is not 0, the image is a ring buffer of this many rows.
} rp_image;

// `value` points to element 0 of the view's value.
static inline rp_image rp_image_of(const rp_host_step *step, const rp_view *view, const void *value)
{
    if (!view->value)
        return (rp_image){0};
    ptrdiff_t unit = (ptrdiff_t)rp_dtype_size(rp_step_dtype(step, view));
    size_t ring = view->value == step->node->inputs[0].value ? step->input_ring
                  : view->value == step->node->output.value  ? step->output_ring
                                                             : 0;
    // A ring buffer's rows are dense. The view's row stride cannot be used, since it is arbitrary
    // for a height of 1.
    const int64_t *dims = view->shape.dims, *strides = view->strides;
    int64_t row_stride = ring ? dims[2] * dims[3] : strides[1];
    return (rp_image){
        .data = (char *)value + view->offset * unit,
        .height = dims[1],
        .width = dims[2],
        .strides = {strides[0] * unit, row_stride * unit, strides[2] * unit},
        .ring = (ptrdiff_t)ring,
    };
}

static inline rp_image rp_input_image(const rp_host_step *step, int input)
{
    return rp_image_of(step, &step->node->inputs[input], step->inputs[input]);
}

static inline rp_image rp_output_image(const rp_host_step *step)
{
    return rp_image_of(step, &step->node->output, step->output);
}

// NULL if the operand is absent.
static inline void *rp_image_at(const rp_image *image, ptrdiff_t n, ptrdiff_t y, ptrdiff_t x)
{
    if (!image->data)
        return NULL;
    if (image->ring) {
        y = (ptrdiff_t)((uint32_t)(n * image->height + y) % (uint32_t)image->ring);
        n = 0;
    }
    return image->data + n * image->strides[0] + y * image->strides[1] + x * image->strides[2];
}

// The image's stride along one axis, counted in floats.
static inline ptrdiff_t rp_image_float_stride(const rp_image *image, int axis)
{
    return image->strides[axis] / (ptrdiff_t)sizeof(float);
}

// Points `table` to `count` pixels of one row, from `x` on in steps of `step`, and to `padding` for
// those outside the image.
static inline void rp_image_point(const rp_image *image, ptrdiff_t n, ptrdiff_t y, ptrdiff_t x,
                                  ptrdiff_t step, const void *padding, const void **table,
                                  size_t count)
{
    const void **end = table + count;
    bool is_inside = y >= 0 && y < image->height;
    while (end > table && (!is_inside || x + (end - table - 1) * step >= image->width))
        *--end = padding;
    for (; table < end && x < 0; x += step)
        *table++ = padding;
    if (table == end)
        return;
    const char *pixel = rp_image_at(image, n, y, x);
    ptrdiff_t stride = step * image->strides[2];
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < end - table; i++)
        table[i] = pixel + i * stride;
}

#endif
