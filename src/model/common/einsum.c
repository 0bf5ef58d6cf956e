#include "model/common/einsum.h"

#include <string.h>

#include "base/numbers.h"
#include "model/common/tensors.h"

// Labels are numbered in the order of an implicit output: the axes of the ellipsis, then letters.
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum {
    FIRST_LETTER = RP_MAX_RANK,
    LABEL_COUNT = FIRST_LETTER + sizeof letters - 1,
};

typedef uint64_t label_set;

// A tensor with a label for each axis.
typedef struct term {
    rp_view view;
    int rank;
    int labels[RP_MAX_RANK];
    // An operand has here the labels of the operands after it, and of the output.
    label_set needed_later;
} term;

static label_set only(int label)
{
    return (label_set)1 << label;
}

static label_set labels_of(const term *t)
{
    label_set set = 0;
    for (int axis = 0; axis < t->rank; axis++)
        set |= only(t->labels[axis]);
    return set;
}

static int axis_of(const term *t, int label)
{
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->labels[axis] == label)
            return axis;
    }
    return -1;
}

static void add_label(rp_builder *b, term *t, int label)
{
    if (rp_require(b, t->rank < RP_MAX_RANK, "a term has more than %d axes", RP_MAX_RANK))
        t->labels[t->rank++] = label;
}

static void drop_axis(rp_builder *b, term *t, int axis)
{
    t->view = rp_pick(b, t->view, axis, 0);
    t->rank--;
    memmove(t->labels + axis, t->labels + axis + 1, (size_t)(t->rank - axis) * sizeof *t->labels);
}

static int count_letters(const char *text, size_t length)
{
    int count = 0;
    for (size_t i = 0; i < length; i++)
        count += strchr(letters, text[i]) != NULL;
    return count;
}

static term parse_term(rp_builder *b, const char *text, size_t length, int ellipsis_rank)
{
    term t = {0};
    for (size_t i = 0; i < length && rp_build_ok(b); i++) {
        const char *letter = strchr(letters, text[i]);
        if (letter) {
            add_label(b, &t, FIRST_LETTER + (int)(letter - letters));
        } else if (strncmp(text + i, "...", 3) == 0) {
            for (; ellipsis_rank > 0; ellipsis_rank--)
                add_label(b, &t, FIRST_LETTER - ellipsis_rank);
            i += 2;
        } else {
            rp_require(b, text[i] == ' ', "its equation has a stray '%c'", text[i]);
        }
    }
    return t;
}

static void take_diagonals(rp_builder *b, term *t)
{
    for (int axis = t->rank; axis-- > 0 && rp_build_ok(b);) {
        int first = axis_of(t, t->labels[axis]);
        if (first == axis)
            continue;
        rp_require(b, rp_dim(t->view, first) == rp_dim(t->view, axis),
                   "a diagonal runs along axes of different sizes");
        t->view.strides[first] += t->view.strides[axis];
        t->view.shape.dims[axis] = 1;
        drop_axis(b, t, axis);
    }
}

static void sum_all_but(rp_builder *b, term *t, label_set kept)
{
    for (int axis = t->rank; axis-- > 0;) {
        if (kept & only(t->labels[axis]))
            continue;
        if (rp_dim(t->view, axis) != 1)
            t->view = rp_reduce_axis(b, RP_REDUCE_SUM, t->view, axis);
        drop_axis(b, t, axis);
    }
}

// Adds the labels of `t` that are in `set` to `order`, at their sizes after broadcasting.
static int64_t collect(rp_builder *b, const term *t, label_set set, const term *other, term *order)
{
    int first = order->rank;
    for (int axis = 0; axis < t->rank; axis++) {
        if (!(set & only(t->labels[axis])))
            continue;
        int twin = axis_of(other, t->labels[axis]);
        bool stretches = twin >= 0 && rp_dim(t->view, axis) == 1;
        add_label(b, order, t->labels[axis]);
        rp_append_dim(b, &order->view.shape,
                      stretches ? rp_dim(other->view, twin) : rp_dim(t->view, axis));
    }
    if (!rp_build_ok(b) || !rp_build_check(b, rp_shape_check(&order->view.shape)))
        return 0;
    return rp_shape_product(&order->view.shape, first, order->rank);
}

static rp_view transpose_to(rp_builder *b, const term *t, const term *order)
{
    if (!rp_require(b, t->rank == order->rank && labels_of(t) == labels_of(order),
                    "its output repeats a label, or has one that no input has"))
        return RP_NO_VIEW;
    int axes[RP_MAX_RANK] = {0};
    for (int i = 0; i < order->rank; i++)
        axes[i] = axis_of(t, order->labels[i]);
    return rp_view_permute(&t->view, axes);
}

static rp_view as_matrices(rp_builder *b, const term *t, const term *order, rp_shape shape)
{
    rp_view stretched = rp_build_broadcast(b, transpose_to(b, t, order), order->view.shape);
    return rp_build_reshape(b, stretched, shape);
}

static term contract(rp_builder *b, term x, term y, label_set kept)
{
    sum_all_but(b, &x, kept | labels_of(&y));
    sum_all_but(b, &y, kept | labels_of(&x));
    label_set shared = labels_of(&x) & labels_of(&y);

    term left = {0};
    int64_t batch = collect(b, &x, shared & kept, &y, &left);
    term right = left;
    int64_t rows = collect(b, &x, ~shared, &y, &left);
    term result = left;
    int64_t depth = collect(b, &x, shared & ~kept, &y, &left);
    collect(b, &x, shared & ~kept, &y, &right);
    int64_t columns = collect(b, &y, ~shared, &x, &right);
    collect(b, &y, ~shared, &x, &result);

    rp_view lefts = as_matrices(b, &x, &left, RP_SHAPE(batch, rows, depth));
    rp_view rights = as_matrices(b, &y, &right, RP_SHAPE(batch, depth, columns));
    rp_view product = depth == 1 ? rp_mul(b, lefts, rights) : rp_build_matmul(b, lefts, rights);
    result.view = rp_build_reshape(b, product, result.view.shape);
    return result;
}

// Fills `terms` and returns the output's.
static term parse_equation(rp_builder *b, const char *text, const rp_view *operands, size_t count,
                           term *terms)
{
    int uses[LABEL_COUNT] = {0};
    int widest = 0;
    for (size_t i = 0; i < count && rp_build_ok(b); i++) {
        size_t length = strcspn(text, ",-");
        int ellipsis_rank = operands[i].shape.rank - count_letters(text, length);
        terms[i] = parse_term(b, text, length, ellipsis_rank);
        terms[i].view = operands[i];
        rp_require(
            b, terms[i].rank == operands[i].shape.rank && (text[length] == ',') == (i + 1 < count),
            "its equation does not fit input %zu", i);
        for (int axis = 0; axis < terms[i].rank; axis++)
            uses[terms[i].labels[axis]]++;
        take_diagonals(b, &terms[i]);
        widest = RP_MAX(widest, ellipsis_rank);
        text += length + (text[length] == ',');
    }
    if (*text)
        return rp_require(b, strncmp(text, "->", 2) == 0, "its equation is malformed")
                   ? parse_term(b, text + 2, strlen(text + 2), widest)
                   : (term){0};
    term output = {0};
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (label < FIRST_LETTER ? uses[label] > 0 : uses[label] == 1)
            add_label(b, &output, label);
    }
    return output;
}

rp_view rp_einsum(rp_builder *b, const char *equation, const rp_view *operands, size_t count)
{
    term *terms = rp_build_alloc(b, count, sizeof *terms);
    if (!terms)
        return RP_NO_VIEW;
    term output = parse_equation(b, equation, operands, count, terms);
    term result = terms[0];
    label_set needed = labels_of(&output);
    for (size_t i = count; i-- > 0; needed |= labels_of(&terms[i]))
        terms[i].needed_later = needed;
    for (size_t i = 1; i < count && rp_build_take_steps(b, 1); i++)
        result = contract(b, result, terms[i], terms[i].needed_later);
    rp_free(terms);
    sum_all_but(b, &result, labels_of(&output));
    return transpose_to(b, &result, &output);
}
