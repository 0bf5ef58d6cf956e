#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

// This limit leaves room to turn a count into bytes, and to add a few of those, without overflow.
static const int64_t element_limit = RP_MIN((int64_t)1 << 48, (int64_t)(PTRDIFF_MAX / 8));

rp_status rp_shape_check(const rp_shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the shape %s has a negative dimension",
                           rp_shape_text(shape).text);
        if (!rp_checked_mul(count, RP_MAX(shape->dims[axis], 1), &count) || count > element_limit)
            return rp_fail(RP_ERROR_LIMIT, "a tensor of shape %s is too large",
                           rp_shape_text(shape).text);
    }
    return RP_OK;
}

bool rp_shape_equal(const rp_shape *a, const rp_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

rp_shape_string rp_shape_text(const rp_shape *shape)
{
    rp_shape_string result = {"scalar"};
    size_t length = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? "x" : "", shape->dims[axis]);
    return result;
}
