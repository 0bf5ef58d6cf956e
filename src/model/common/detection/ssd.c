// The outputs have room for a fixed number of detections, so the greedy search is unrolled, one
// round for each. It then needs no stop in the plan, and runs on any device.
#include "model/common/detection/ssd.h"

#include <math.h>

#include "base/numbers.h"
#include "model/common/tensors.h"

enum {
    MOST_DETECTIONS = 1000
};

typedef struct detector {
    rp_builder *b;
    const rp_detection_options *options;
    rp_view low, high; // The boxes' corners, as [2, boxes]: y, then x.
    rp_view areas;
    // [groups, boxes]: the scores of the boxes that may still be picked, and -inf for the others.
    rp_view left;
    rp_view taken; // [groups, 1]: how many each group has given.
} detector;

static int64_t checked_count(rp_builder *b, double count, int64_t most, const char *what)
{
    bool is_valid = count >= 1 && count <= (double)most;
    return rp_require(b, is_valid, "its number of %s is %g", what, count) ? (int64_t)count : 1;
}

// Two of the columns of [boxes, 4], as rows.
static rp_view pair(rp_builder *b, rp_view boxes, int64_t first)
{
    return rp_move_axis(b, rp_slice(b, boxes, 1, first, 2, 1), 1, 0);
}

static rp_view scaled_pair(detector *d, rp_view codes, int64_t first)
{
    return rp_div(d->b, pair(d->b, codes, first),
                  rp_build_constant(d->b, RP_FLOAT32, RP_SHAPE(2, 1), d->options->scales + first));
}

static rp_view product_of_pair(rp_builder *b, rp_view x)
{
    return rp_mul(b, rp_pick(b, x, 0, 0), rp_pick(b, x, 0, 1));
}

// Codes and anchors are both a centre and a size.
static void decode_boxes(detector *d, rp_view codes, rp_view anchors)
{
    rp_builder *b = d->b;
    rp_view sizes = pair(b, anchors, 2);
    rp_view centres = rp_mul_add(b, scaled_pair(d, codes, 0), sizes, pair(b, anchors, 0));
    rp_view halves = rp_mul(b, rp_exp(b, scaled_pair(d, codes, 2)), rp_times(b, sizes, 0.5));
    d->low = rp_sub(b, centres, halves);
    d->high = rp_add(b, centres, halves);
    d->areas = product_of_pair(b, rp_sub(b, d->high, d->low));
}

// Returns the intersection over union of each box with `box`. It is NaN, and so no overlap, if both
// are empty.
static rp_view overlaps(const detector *d, rp_view box)
{
    rp_builder *b = d->b;
    rp_view low = rp_max(b, d->low, rp_build_take(b, d->low, 1, box));
    rp_view high = rp_min(b, d->high, rp_build_take(b, d->high, 1, box));
    rp_view shared = product_of_pair(b, rp_at_least(b, rp_sub(b, high, low), 0));
    rp_view both = rp_add(b, d->areas, rp_build_take(b, d->areas, 0, box));
    return rp_div(b, shared, rp_sub(b, both, shared));
}

// Each tensor has one element for each round. A round that found nothing has a score of -inf.
typedef struct picks {
    rp_view groups, boxes, scores;
} picks;

// Picks the best box that is left, and rules out both it and the boxes of its group that it
// overlaps.
static picks pick_best(detector *d, double most_in_group)
{
    rp_builder *b = d->b;
    rp_view best_boxes = rp_reduce_axis(b, RP_REDUCE_ARG_MAX, d->left, 1);
    rp_view best_scores = rp_pick(b, rp_build_gather(b, d->left, 1, best_boxes), 1, 0);
    picks pick = {.groups = rp_reduce_axis(b, RP_REDUCE_ARG_MAX, best_scores, 0)};
    pick.boxes = rp_build_take(b, rp_pick(b, best_boxes, 1, 0), 0, pick.groups);
    pick.scores = rp_build_take(b, best_scores, 0, pick.groups);

    rp_view groups = rp_along(b, rp_build_iota(b, RP_FLOAT32, rp_dim(d->left, 0)), 0, 2);
    rp_view is_group = rp_equal(b, groups, pick.groups);
    rp_view is_box = rp_equal(b, rp_build_iota(b, RP_FLOAT32, rp_dim(d->left, 1)), pick.boxes);
    rp_view is_near = rp_above(b, overlaps(d, pick.boxes), d->options->overlap_threshold);
    d->taken = rp_add(b, d->taken, is_group);
    rp_view goes = rp_and(b, is_group, rp_or(b, is_box, is_near));
    d->left = rp_replace(b, d->left, rp_or(b, goes, rp_is(b, d->taken, most_in_group)), -INFINITY);
    return pick;
}

static picks pick_all(detector *d, rp_view scores, int64_t count, double most_in_group)
{
    rp_builder *b = d->b;
    rp_view threshold = rp_like(b, scores, d->options->score_threshold);
    d->left =
        rp_select(b, rp_less_equal(b, threshold, scores), scores, rp_like(b, scores, -INFINITY));
    d->taken = rp_filled(b, RP_FLOAT32, RP_SHAPE(rp_dim(scores, 0), 1), 0);

    rp_view *rounds = rp_build_alloc(b, (size_t)count, 3 * sizeof *rounds);
    picks all = {0};
    if (rounds) {
        for (int64_t i = 0; i < count && rp_build_take_steps(b, 16); i++) {
            picks pick = pick_best(d, most_in_group);
            rounds[i] = pick.groups;
            rounds[count + i] = pick.boxes;
            rounds[2 * count + i] = pick.scores;
        }
        all.groups = rp_build_concat(b, rounds, (size_t)count, 0);
        all.boxes = rp_build_concat(b, rounds + count, (size_t)count, 0);
        all.scores = rp_build_concat(b, rounds + 2 * count, (size_t)count, 0);
    }
    rp_free(rounds);
    return all;
}

// `classes` and `scores` are [detections, classes for each].
static void give_results(const detector *d, const picks *found, rp_view classes, rp_view scores,
                         rp_view *out_results)
{
    rp_builder *b = d->b;
    rp_view is_found = rp_above(b, found->scores, -INFINITY);
    rp_view corners = rp_build_take(b, rp_join(b, d->low, d->high, 0), 1, found->boxes);
    corners =
        rp_repeat(b, rp_unsqueeze(b, rp_move_axis(b, corners, 0, 1), 1), 1, rp_dim(classes, 1));

    const rp_view results[] = {corners, rp_as_float(b, classes), scores};
    for (size_t i = 0; i < RP_COUNT_OF(results); i++) {
        rp_view kept = rp_select(b, rp_along(b, is_found, 0, results[i].shape.rank), results[i],
                                 rp_like(b, scores, 0));
        out_results[i] = rp_unsqueeze(b, rp_merge_axes(b, kept, 0, 2), 0);
    }
    out_results[RP_DETECTED_COUNT] = rp_reduce_axis(b, RP_REDUCE_SUM, rp_as_float(b, is_found), 0);
}

static rp_view only_batch(rp_builder *b, rp_view x, int input)
{
    rp_require(b, x.shape.rank == 3 && x.shape.dims[0] == 1,
               "input %d: expected a batch of 1, got the shape %s", input,
               rp_shape_text(&x.shape).text);
    return rp_pick(b, x, 0, 0);
}

void rp_detect(rp_builder *b, const rp_detection_options *options, rp_view codes, rp_view scores,
               rp_view anchors, rp_view out_results[RP_DETECTION_RESULTS])
{
    detector d = {b, options};
    decode_boxes(&d, only_batch(b, codes, 0), anchors);

    // A first column of scores, for the background, is optional.
    scores = only_batch(b, scores, 1);
    int64_t class_count = checked_count(b, options->class_count, rp_dim(scores, 1), "classes");
    scores = rp_slice(b, scores, 1, rp_dim(scores, 1) - class_count, class_count, 1);
    int64_t count = checked_count(b, options->most_detections, MOST_DETECTIONS, "detections");
    int64_t classes_each =
        checked_count(b, options->classes_each, class_count, "classes for each detection");

    if (options->is_regular) {
        rp_require(b, classes_each == 1, "regular suppression gives one class for each detection");
        picks found = pick_all(&d, rp_move_axis(b, scores, 1, 0), count, options->most_in_class);
        give_results(&d, &found, rp_unsqueeze(b, found.groups, 1), rp_unsqueeze(b, found.scores, 1),
                     out_results);
    } else {
        rp_view best = rp_move_axis(b, rp_reduce_axis(b, RP_REDUCE_MAX, scores, 1), 1, 0);
        picks found = pick_all(&d, best, count, (double)count);
        scores = rp_build_take(b, scores, 0, found.boxes);
        rp_view classes = rp_build_sort(b, scores, 1, classes_each, true);
        give_results(&d, &found, classes, rp_build_gather(b, scores, 1, classes), out_results);
    }
}
