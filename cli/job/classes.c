#include "job/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

enum {
    DEFAULT_TOP = 5
};

label_file read_labels(const char *path, const char *encoding)
{
    declare_input_file(path);
    label_file file;
    const char *problem = parse_labels(read_file(path), encoding, &file);
    if (problem)
        fail("expected one label on each line of '%s', but %s", path, problem);
    return file;
}

// Returns the number of classes if the scores are a vector or a batch of vectors, with any number
// of axes of size 1. Otherwise returns 0.
static size_t class_count(const rp_tensor *scores)
{
    size_t classes = 1, long_axes = 0;
    for (size_t axis = 0; axis < rp_tensor_rank(scores); axis++) {
        size_t length = (size_t)rp_tensor_shape(scores)[axis];
        long_axes += length != 1 && axis > 0;
        classes = length != 1 ? length : classes;
    }
    return long_axes <= 1 && rp_tensor_element_count(scores) ? classes : 0;
}

static bool is_background(const char *label)
{
    static const char *const names[] = {"background", "dummy", "unlabeled", "???"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasestr(label, names[i]))
            return true;
    }
    return false;
}

// Returns each class's name by its number in the file, or NULL if the numbers cannot be the
// classes.
static const char **place_by_number(const numbered_labels *list, size_t classes, bool warns)
{
    if (!list->names.count || list->highest > classes ||
        (list->may_be_names && list->names.count == classes))
        return NULL;
    const char **names = scratch_alloc(classes + 1, sizeof *names);
    for (size_t i = 0; i < list->names.count; i++) {
        if (names[list->numbers[i]])
            return NULL;
        names[list->numbers[i]] = list->names.words[i];
    }
    if (list->highest == classes) // The numbers count from 1.
        return !names[0] || is_background(names[0]) ? names + 1 : NULL;
    if (warns && list->highest + 1 < classes)
        warning("the labels' numbers end at %zu, so the last %zu of %zu classes have none",
                list->highest, classes - list->highest - 1, classes);
    return names;
}

// Either the file or the model may have a background class in front that the other lacks.
static const char **match_labels(const label_file *file, size_t classes, bool warns)
{
    const word_list *labels = &file->labels;
    const char **names = place_by_number(&file->numbered, classes, warns);
    if (names)
        return names;
    if (labels->count == classes)
        return labels->words;
    if (file->lines.count == classes)
        return file->lines.words;
    if (labels->count == classes + 1) {
        if (warns && !is_background(labels->words[0]))
            warning("%zu labels for %zu classes: the first, '%s', is taken for a heading",
                    labels->count, classes, labels->words[0]);
        return labels->words + 1;
    }
    if (labels->count + 1 != classes || is_background(labels->words[0]))
        return NULL;
    if (warns)
        warning("%zu labels for %zu classes: class 0 is taken for the background", labels->count,
                classes);
    names = scratch_alloc(classes, sizeof *names);
    names[0] = "background";
    memcpy(names + 1, labels->words, labels->count * sizeof *names);
    return names;
}

typedef struct candidate {
    double score;
    size_t index;
} candidate;

// A score that is not a number comes first, where it is seen.
static int best_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    double x = isnan(a->score) ? INFINITY : a->score, y = isnan(b->score) ? INFINITY : b->score;
    return x != y ? (x < y) - (x > y) : (a->index > b->index) - (a->index < b->index);
}

static table rank(const rp_port *port, rp_tensor *scores, size_t classes, const char **names,
                  size_t top)
{
    table best = {0};
    rp_tensor *reals = dequantise(scores, port), *doubles = as_doubles(reals);
    rp_tensor_release(reals);
    const double *values = rp_tensor_data(doubles);
    size_t items = rp_tensor_element_count(scores) / classes;
    candidate *order = scratch_alloc(classes, sizeof *order);
    for (size_t item = 0; item < items; item++) {
        for (size_t i = 0; i < classes; i++)
            order[i] = (candidate){values[item * classes + i], i};
        qsort(order, classes, sizeof *order, best_first);
        for (size_t place = 0; place < top && place < classes; place++) {
            size_t index = order[place].index;
            cell item_cell = {items > 1 ? format("item %zu", item) : "", count_cell(item).json};
            cell class_cell = {format("class %zu", index), count_cell(index).json};
            // Without a label, the class takes its place in the text.
            cell label =
                names && names[index] ? text_cell(names[index]) : (cell){class_cell.text, "null"};
            table_add(&best, (column[]){
                                 {"item", "Item", item_cell},
                                 {"label", "Label", label},
                                 {"score", "Score", real_cell(order[place].score)},
                                 {"class", names ? "Class" : NULL, class_cell},
                                 {0},
                             });
        }
    }
    rp_tensor_release(doubles);
    return best;
}

// Ranks the first output that the model's own labels suit. The table is empty if there is none.
static table rank_by_packed_labels(const job *work, const rp_session *session, size_t top,
                                   bool warns)
{
    for (size_t i = 0; i < work->info->output_count; i++) {
        const rp_port *port = rp_model_get_output(work->model, i);
        rp_tensor *scores = rp_session_get_output(session, i);
        size_t classes = class_count(scores);
        label_file file;
        if (!port->labels || port->has_class_numbers || !classes ||
            parse_labels((bytes){(const uint8_t *)port->labels->data, port->labels->size}, NULL,
                         &file))
            continue;
        const char **names = match_labels(&file, classes, warns);
        if (names)
            return rank(port, scores, classes, names, top);
    }
    return (table){0};
}

table rank_classes(classifier *state, const job *work, const rp_session *session)
{
    const word_list *labels = &state->file.labels;
    bool warns = !state->has_warned;
    state->has_warned = true;
    size_t top = work->args->top ? work->args->top : DEFAULT_TOP;
    if (!work->args->labels) {
        table best = rank_by_packed_labels(work, session, top, warns);
        if (best.row_count || !work->args->top)
            return best;
    }

    word_list shapes = {0};
    size_t chosen = 0, classes = 0;
    for (size_t i = 0; i < work->info->output_count; i++) {
        const rp_tensor *scores = rp_session_get_output(session, i);
        size_t count = class_count(scores);
        // Numbers with gaps fit any output that is long enough, so the shortest is taken.
        bool is_better = !classes || (state->file.numbered.names.count && count < classes);
        if (count && is_better && (!labels->words || match_labels(&state->file, count, false))) {
            chosen = i;
            classes = count;
        }
        add_word(&shapes, format("'%s' is %s", rp_model_get_output(work->model, i)->name,
                                 tensor_shape_text(scores)));
    }
    if (classes)
        return rank(rp_model_get_output(work->model, chosen),
                    rp_session_get_output(session, chosen), classes,
                    labels->words ? match_labels(&state->file, classes, warns) : NULL, top);
    fail("expected an output with a score for each %s, but %s",
         labels->count ? format("of the %zu labels in '%s'", labels->count, work->args->labels)
                       : "class",
         shapes.count ? enumerate(&shapes) : "the model has none");
}
