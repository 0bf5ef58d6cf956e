// The shapes of tensors: checking them, counting their elements, and printing them.
#ifndef RP_BASE_SHAPE_H
#define RP_BASE_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

#include "redpoll/tensor.h"

typedef struct rp_shape {
    int rank;
    int64_t dims[RP_MAX_RANK];
} rp_shape;

// A shape from its dimensions: RP_SHAPE(1, 3, 224, 224).
#define RP_SHAPE(...) \
    ((rp_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

// Fails for a negative dimension, or if the others multiply to more than memory could hold.
rp_status rp_shape_check(const rp_shape *shape);

// The product of the dimensions from `first` up to `end`, in a shape that has been checked.
static inline int64_t rp_shape_product(const rp_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= shape->dims[axis];
    return product;
}

static inline int64_t rp_shape_count(const rp_shape *shape)
{
    return rp_shape_product(shape, 0, shape->rank);
}

bool rp_shape_equal(const rp_shape *a, const rp_shape *b);

// The text is returned by value, so that `rp_shape_text(&shape).text` can be an argument of printf.
typedef struct rp_shape_string {
    char text[RP_MAX_RANK * 21 + 1];
} rp_shape_string;

// "1x3x224x224", or "scalar".
rp_shape_string rp_shape_text(const rp_shape *shape);

#endif
