#include "model/common/loop.h"

#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "model/common/tensors.h"

enum {
    FEW_TRIPS = 4,
    // The second attempt to repeat a body comes after one unrolled trip, which often settles a
    // shape.
    MOST_ATTEMPTS = 2,
    // A loop that collects, and may end early, is first given this much room, and then more and
    // more.
    FIRST_ROOM_BYTES = 1 << 18,
    ROOM_GROWTH = 4,
};

typedef rp_view resolver(rp_lowering *lowering, rp_view x, const rp_view *live, size_t live_count);

typedef struct rp_open_body {
    struct rp_open_body *outer;
    resolver *outer_resolve;
    const rp_loop_draft *draft;
    bool has_failed_stage; // That error stands, since the plan cannot go on without the stage.
} rp_open_body;

// One lowering of a loop.
typedef struct looper {
    rp_lowering *lowering;
    rp_builder *b;
    rp_loop *loop;
    rp_loop_values *values;
    rp_view limit;
    int64_t done; // The trips so far.
    rp_loop_values trip;
    rp_view *arguments; // The carried tensors that the latest trip was given.
    bool *is_fixed;     // Whether a carried constant came out of a trip as it went in.
    rp_view *parts;     // For each stretch of trips, what it added to each collected tensor.
    size_t part_count, part_capacity;
} looper;

bool rp_varies_by_trip(rp_lowering *lowering, rp_view x)
{
    for (const rp_open_body *body = lowering->open_body; body; body = body->outer) {
        if (rp_build_is_in_body(&lowering->builder, body->draft, x))
            return true;
    }
    return false;
}

// A body that is to be repeated may ask only about what is the same in every trip.
static rp_view resolve_in_body(rp_lowering *lowering, rp_view x, const rp_view *live,
                               size_t live_count)
{
    rp_builder *b = &lowering->builder;
    if (!rp_build_ok(b) || rp_build_is_constant(b, x))
        return x;
    if (rp_varies_by_trip(lowering, x))
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "its trips differ");
    rp_open_body *body = lowering->open_body;
    while (body->outer)
        body = body->outer;
    x = body->outer_resolve(lowering, x, live, live_count);
    for (body = lowering->open_body; body; body = body->outer)
        body->has_failed_stage = !rp_build_ok(b);
    return x;
}

static int64_t known_integer(looper *l, rp_view *x)
{
    const rp_loop *loop = l->loop;
    if (!rp_build_is_constant(l->b, *x) && rp_build_ok(l->b))
        *x = loop->known ? loop->known(loop->context, *x, l->values)
                         : l->lowering->resolve(l->lowering, *x, l->values->carried,
                                                l->values->carried_count);
    return rp_integer_at(l->b, *x, 0);
}

static bool is_true(const looper *l, rp_view condition)
{
    return !condition.value ||
           (rp_build_is_constant(l->b, condition) && rp_integer_at(l->b, condition, 0));
}

static void check_condition(const looper *l, rp_view *condition)
{
    if (condition->value &&
        rp_require(l->b, rp_view_count(condition) == 1, "its condition is not one value"))
        *condition = rp_build_cast(l->b, *condition, RP_BOOL);
}

static void lower_trip(looper *l)
{
    memcpy(l->arguments, l->trip.carried, l->trip.carried_count * sizeof *l->arguments);
    l->trip.condition = RP_NO_VIEW;
    l->loop->lower_trip(l->loop->context, &l->trip);
    check_condition(l, &l->trip.condition);
}

static bool is_unchanged(const looper *l, size_t i)
{
    return l->arguments[i].value && rp_view_equal(&l->trip.carried[i], &l->arguments[i]);
}

// Returns whether any more carried constants are found to be fixed. A body that is given those as
// constants can pack them as weights, and use them as shapes.
static bool find_fixed(const looper *l)
{
    bool has_new = false;
    for (size_t i = 0; i < l->trip.carried_count; i++) {
        bool is_fixed = is_unchanged(l, i) && rp_build_is_constant(l->b, l->values->carried[i]);
        has_new = has_new || (is_fixed && !l->is_fixed[i]);
        l->is_fixed[i] = is_fixed;
    }
    return has_new;
}

// Whether the next trip could be the same as the one that was just lowered.
static bool keeps_form(const looper *l)
{
    for (size_t i = 0; i < l->trip.carried_count; i++) {
        rp_view before = l->arguments[i], after = l->trip.carried[i];
        if (l->is_fixed[i] ? !is_unchanged(l, i)
                           : rp_build_dtype(l->b, after) != rp_build_dtype(l->b, before) ||
                                 !rp_shape_equal(&after.shape, &before.shape))
            return false;
    }
    return true;
}

// Lowers a trip on arguments. Returns false if it cannot be repeated. An error in the body is then
// forgotten, since unrolling either avoids it or meets it again.
static bool lower_on_arguments(looper *l, rp_loop_draft *draft)
{
    rp_builder *b = l->b;
    rp_lowering *lowering = l->lowering;
    *draft = rp_build_begin_body(b, l->values, &l->trip);
    if (!rp_build_ok(b))
        return false;
    for (size_t i = 0; i < l->trip.carried_count; i++) {
        if (l->is_fixed[i])
            l->trip.carried[i] = l->values->carried[i];
    }

    rp_open_body body = {lowering->open_body, lowering->resolve, draft};
    lowering->open_body = &body;
    lowering->resolve = resolve_in_body;
    lower_trip(l);
    lowering->open_body = body.outer;
    lowering->resolve = body.outer_resolve;

    if (rp_build_ok(b))
        return keeps_form(l);
    bool is_about_model = b->status == RP_ERROR_UNSUPPORTED || b->status == RP_ERROR_ARGUMENT ||
                          b->status == RP_ERROR_FORMAT;
    if (is_about_model && !body.has_failed_stage) {
        b->status = RP_OK;
        b->has_named_node = false;
    }
    return false;
}

static bool try_body(looper *l, rp_loop_draft *draft)
{
    for (size_t i = 0; i < l->trip.carried_count; i++) {
        if (!l->values->carried[i].value)
            return false;
    }
    if (l->lowering->is_differentiated || !lower_on_arguments(l, draft) ||
        (find_fixed(l) && !lower_on_arguments(l, draft)))
        return false;
    for (size_t i = 0; i < l->trip.carried_count; i++) {
        if (is_unchanged(l, i))
            l->trip.carried[i] = RP_NO_VIEW;
    }
    if (is_true(l, l->trip.condition))
        l->trip.condition = RP_NO_VIEW;
    rp_build_end_body(l->b, draft, &l->trip);
    return rp_build_ok(l->b);
}

// Keeps the first `count` elements of each of `collected`.
static void keep_parts(looper *l, const rp_view *collected, int64_t count)
{
    size_t needed = l->part_count + l->trip.collected_count;
    if (needed > l->part_capacity &&
        !rp_reserve(&l->parts, &l->part_capacity, needed, sizeof *l->parts))
        rp_build_check(l->b, RP_ERROR_MEMORY);
    for (size_t i = 0; i < l->trip.collected_count && rp_build_ok(l->b); i++)
        l->parts[l->part_count++] = rp_slice(l->b, collected[i], 0, 0, count, 1);
    l->done += count;
}

static void repeat_until(looper *l, const rp_loop_draft *draft, rp_view end, int64_t capacity)
{
    l->values->index = rp_build_integer(l->b, RP_INT64, l->done);
    rp_build_loop(l->b, draft, &l->trip, end, capacity, l->values);
}

static int64_t first_room(const looper *l)
{
    uint64_t bytes = 1;
    for (size_t i = 0; i < l->trip.collected_count; i++) {
        rp_view x = l->trip.collected[i];
        bytes += (uint64_t)rp_view_count(&x) * rp_dtype_size(rp_build_dtype(l->b, x));
    }
    return (int64_t)RP_MAX(FIRST_ROOM_BYTES / bytes, FEW_TRIPS);
}

// A run counts the trips as it takes them. This fails now if the loop alone is sure to take too
// many.
static void check_trips(const looper *l)
{
    int64_t limit = rp_integer_at(l->b, l->limit, 0); // It is 0 unless it is a constant.
    if (l->trip.scanned_count == 0 && !l->lowering->open_body && limit > l->done &&
        (uint64_t)(limit - l->done) > l->b->step_limit)
        rp_build_check(l->b, rp_budget_take_trips((uint64_t)(limit - l->done)));
}

// Adds the remaining trips. If the length of what they collect depends on data, that is a question.
static void repeat(looper *l, const rp_loop_draft *draft)
{
    bool takes_all = !l->trip.condition.value && is_true(l, l->values->condition);
    if (l->trip.collected_count == 0) {
        if (takes_all)
            check_trips(l);
        repeat_until(l, draft, l->limit, 0);
        return;
    }
    int64_t limit = known_integer(l, &l->limit);
    if (takes_all)
        check_trips(l);
    for (int64_t room = takes_all ? INT64_MAX : first_room(l);
         l->done < limit && rp_build_ok(l->b);) {
        room = RP_MIN(room, limit - l->done);
        repeat_until(l, draft, rp_build_integer(l->b, RP_INT64, l->done + room), room);
        int64_t count = takes_all ? room : known_integer(l, &l->values->index) - l->done;
        keep_parts(l, l->values->collected, count);
        if (count < room)
            break;
        room = RP_MIN(room, INT64_MAX / ROOM_GROWTH) * ROOM_GROWTH;
    }
}

static void unroll_trip(looper *l)
{
    rp_loop_values *values = l->values, *trip = &l->trip;
    trip->index = rp_build_integer(l->b, RP_INT64, l->done);
    for (size_t i = 0; i < trip->carried_count; i++)
        trip->carried[i] = values->carried[i];
    for (size_t i = 0; i < trip->scanned_count; i++)
        trip->scanned[i] = rp_pick(l->b, values->scanned[i], 0, l->done);
    if (!rp_build_take_steps(l->b, 1))
        return;
    lower_trip(l);
    find_fixed(l);
    values->condition = trip->condition;
    for (size_t i = 0; i < trip->carried_count; i++)
        values->carried[i] = trip->carried[i];
    for (size_t i = 0; i < trip->collected_count; i++)
        values->collected[i] = rp_unsqueeze(l->b, trip->collected[i], 0);
    keep_parts(l, values->collected, 1);
}

// Fails now if unrolling `trips` more trips, like one that added `nodes` nodes, must pass a limit.
static void check_unrolling(const looper *l, uint64_t trips, uint64_t nodes)
{
    rp_builder *b = l->b;
    uint64_t steps, bytes;
    if (b->step_limit && (!rp_checked_mul(trips, 1 + l->loop->trip_steps, &steps) ||
                          steps > b->step_limit - b->steps))
        rp_build_take_steps(b, b->step_limit - b->steps + 1);
    if (rp_build_ok(b) && l->loop->has_equal_trips &&
        !rp_budget_admits(rp_checked_mul(trips, nodes * sizeof(rp_node), &bytes) ? bytes
                                                                                 : UINT64_MAX))
        rp_build_check(b, RP_ERROR_MEMORY);
}

// Whether the remaining trips are known to be so few that they are best unrolled.
static bool are_few_left(const looper *l)
{
    rp_view condition = l->values->condition;
    if (condition.value && !rp_build_is_constant(l->b, condition))
        return rp_build_is_constant(l->b, l->limit) && rp_integer_at(l->b, l->limit, 0) <= l->done;
    return !is_true(l, condition) || (rp_build_is_constant(l->b, l->limit) &&
                                      rp_integer_at(l->b, l->limit, 0) <= l->done + FEW_TRIPS);
}

static void take_trips(looper *l)
{
    rp_view *condition = &l->values->condition;
    size_t nodes = 0;
    for (int attempts = 0; rp_build_ok(l->b);) {
        rp_loop_draft draft;
        if (attempts < MOST_ATTEMPTS && !are_few_left(l) && (attempts++, try_body(l, &draft))) {
            repeat(l, &draft);
            return;
        }
        int64_t limit = known_integer(l, &l->limit);
        if (l->done >= limit || (condition->value && !known_integer(l, condition)))
            return;
        if (attempts == MOST_ATTEMPTS && !l->loop->may_end_early)
            check_unrolling(l, (uint64_t)(limit - l->done), nodes);
        nodes = l->b->graph->node_count;
        unroll_trip(l);
        nodes = l->b->graph->node_count - nodes;
    }
}

static void join_parts(const looper *l)
{
    size_t tensors = l->trip.collected_count, count = tensors ? l->part_count / tensors : 0;
    rp_view *column = rp_build_alloc(l->b, count, sizeof *column);
    for (size_t i = 0; column && i < tensors; i++) {
        for (size_t j = 0; j < count; j++)
            column[j] = l->parts[j * tensors + i];
        l->values->collected[i] = count ? rp_build_concat(l->b, column, count, 0) : RP_NO_VIEW;
    }
    rp_free(column);
}

// The caller ends the looper even if this leaves an error.
static looper begin(rp_lowering *lowering, rp_loop *loop)
{
    rp_builder *b = &lowering->builder;
    const rp_loop_values *v = &loop->values;
    looper l = {lowering, b, loop, &loop->values, loop->limit, .trip = *v};
    l.arguments = rp_build_alloc(b, 2 * v->carried_count + v->scanned_count + v->collected_count,
                                 sizeof *l.arguments);
    l.is_fixed = rp_build_alloc(b, v->carried_count, sizeof *l.is_fixed);
    if (!l.is_fixed)
        return l;
    l.trip.carried = l.arguments + v->carried_count;
    l.trip.scanned = l.trip.carried + v->carried_count;
    l.trip.collected = l.trip.scanned + v->scanned_count;
    if (!l.limit.value)
        l.limit =
            rp_build_integer(b, RP_INT64, v->scanned_count ? rp_dim(v->scanned[0], 0) : INT64_MAX);
    check_condition(&l, &l.values->condition);
    return l;
}

static void end(looper *l)
{
    rp_free(l->arguments);
    rp_free(l->is_fixed);
    rp_free(l->parts);
}

void rp_loop_lower(rp_lowering *lowering, rp_loop *loop)
{
    looper l = begin(lowering, loop);
    take_trips(&l);
    join_parts(&l);
    end(&l);
}

bool rp_loop_try_branch(rp_lowering *lowering, rp_loop *loop)
{
    looper l = begin(lowering, loop);
    rp_loop_draft draft;
    bool fits = rp_build_ok(l.b) && try_body(&l, &draft);
    if (fits)
        repeat_until(&l, &draft, rp_build_integer(l.b, RP_INT64, 1), 1);
    end(&l);
    return fits && rp_build_ok(l.b);
}
