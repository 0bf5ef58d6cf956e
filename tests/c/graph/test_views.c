// Views, against brute force.
#include "graph/view.h"
#include "support/testing.h"

static rp_shape random_factors(random_source *source, int64_t count)
{
    rp_shape shape = {.rank = (int)random_integer(source, 1, 5)};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = axis + 1 < shape.rank ? random_integer(source, 1, 6) : count;
        shape.dims[axis] = count % size ? 1 : size;
        count /= shape.dims[axis];
    }
    return shape;
}

static int64_t nth_position(const rp_view *view, int64_t n)
{
    int64_t at[RP_MAX_RANK] = {0};
    while (n-- > 0)
        rp_index_next(&view->shape, at);
    return rp_view_locate(view, at);
}

// The only strides that could give the view's elements this shape.
static rp_view candidate_reshape(const rp_view *view, const rp_shape *shape)
{
    rp_view candidate = rp_view_dense(view->value, shape);
    candidate.offset = view->offset;
    for (int axis = 0; axis < shape->rank; axis++)
        candidate.strides[axis] = nth_position(view, candidate.strides[axis]) - view->offset;
    return candidate;
}

static void a_reshape_is_a_view_exactly_when_strides_allow(void **state)
{
    (void)state;
    enum {
        TRIALS = 2000,
        COUNT = 72
    };
    random_source source = {1};
    int views = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        rp_shape shape = random_factors(&source, COUNT);
        rp_view view = rp_view_dense(1, &shape);
        int axis = (int)random_integer(&source, 0, shape.rank - 1);
        view = rp_view_move_axis(&view, axis, (int)random_integer(&source, 0, shape.rank - 1));
        view.strides[axis] *= random_integer(&source, -1, 2);

        rp_shape target = random_factors(&source, COUNT);
        rp_view candidate = candidate_reshape(&view, &target);
        bool is_possible = true;
        for (int64_t n = 0; n < COUNT; n++)
            is_possible = is_possible && nth_position(&view, n) == nth_position(&candidate, n);

        rp_view reshaped;
        assert_int_equal(rp_view_reshape(&view, &target, &reshaped), is_possible);
        assert_true(!is_possible || rp_view_equal(&reshaped, &candidate));
        views += is_possible;
    }
    assert_in_range(views, TRIALS / 10, TRIALS * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reshape_is_a_view_exactly_when_strides_allow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
