// Asking for an inner tensor keeps it from being fused away, which can hide the very fault that is
// sought. So there are two searches. A survey takes many tensors at once, and sees each node alone.
// Then, if an output differs, a bisection takes one node at a time, with all before it still fused.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "commands/dataflow.h"
#include "commands/job.h"
#include "support/console.h"
#include "support/report.h"
#include "support/tensors.h"

#define FP32_TOLERANCE 5e-4
#define FP16_TOLERANCE 2e-2

enum {
    SURVEY_NODES = 128 // At once, which bounds the memory.
};

typedef struct difference {
    const char *tensor;
    const char *shapes;   // Both, if they differ.
    double relative;      // The L2 norm of the difference over that of the trusted tensor.
    double largest;       // Of any element.
    size_t largest_index; // That element, and its two values.
    double values[2];
    bool too_large;
} difference;

typedef struct comparison {
    const job *work;
    rp_session_options sides[2]; // The one in doubt, and the trusted one.
    dataflow flow;
    bool has_halves; // Whether fp16 was asked for, or has turned up in the model.
} comparison;

typedef struct parting {
    const flow_node *node; // NULL if there is none.
    difference found;
} parting;

static double tolerance(const comparison *state)
{
    const number_list *given = &state->work->args->tolerance;
    return given->count ? given->values[0] : state->has_halves ? FP16_TOLERANCE : FP32_TOLERANCE;
}

static void measure_values(const double *doubted, const double *trusted, size_t count,
                           difference *result)
{
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        bool same = doubted[i] == trusted[i] || (isnan(doubted[i]) && isnan(trusted[i]));
        double gap = same ? 0 : fabs(doubted[i] - trusted[i]);
        gap = isnan(gap) ? INFINITY : gap;
        error += gap * gap;
        norm += isfinite(trusted[i]) ? trusted[i] * trusted[i] : 0;
        if (gap > result->largest) {
            result->largest = gap;
            result->largest_index = i;
            result->values[0] = doubted[i];
            result->values[1] = trusted[i];
        }
    }
    result->relative = error == 0 ? 0 : sqrt(error / norm);
}

static difference measure(comparison *state, const char *name, const rp_tensor *doubted,
                          const rp_tensor *trusted)
{
    const char *shapes[] = {tensor_shape_text(doubted), tensor_shape_text(trusted)};
    if (strcmp(shapes[0], shapes[1]) != 0)
        return (difference){name, format("%s against %s", shapes[0], shapes[1]), INFINITY, INFINITY,
                            .too_large = true};

    difference result = {name};
    rp_tensor *a = as_doubles(doubted), *b = as_doubles(trusted);
    measure_values(rp_tensor_data(a), rp_tensor_data(b), rp_tensor_element_count(a), &result);
    rp_tensor_release(a);
    rp_tensor_release(b);

    rp_dtype dtype = rp_tensor_dtype(trusted);
    state->has_halves |= dtype == RP_FLOAT16 || dtype == RP_BFLOAT16;
    bool quantised = dtype == RP_INT8 || dtype == RP_UINT8;
    bool by_norm = is_float(dtype) || state->work->args->tolerance.count;
    result.too_large =
        by_norm ? !(result.relative <= tolerance(state)) : result.largest > (quantised ? 1 : 0);
    return result;
}

// Computes the named tensors on both sides, or the model's outputs if there are no names.
static rp_status run_sides(const comparison *state, const char **names, size_t count,
                           rp_session *sessions[2])
{
    sessions[0] = sessions[1] = NULL;
    rp_status status = RP_OK;
    for (int side = 0; side < 2 && status == RP_OK; side++) {
        rp_session_options options = state->sides[side];
        options.outputs = names;
        options.output_count = count;
        if ((status = job_create_session(state->work, &options, &sessions[side])) == RP_OK &&
            (status = job_bind_inputs(state->work, sessions[side])) == RP_OK)
            status = rp_session_run(sessions[side]);
    }
    return status;
}

static bool is_worse(const difference *a, const difference *b)
{
    return !b->tensor || (a->too_large != b->too_large ? a->too_large : a->relative > b->relative);
}

// Gives each node's worst result. It names no tensor if the node has none that can be compared.
static void compare_nodes(comparison *state, const flow_node *nodes, size_t count,
                          difference *results)
{
    const char **names = NULL;
    size_t name_count = 0;
    for (const flow_node *node = nodes; node < nodes + count; node++) {
        for (size_t i = 0; i < node->output_count; i++) {
            if (!node->outputs[i].varies || !node->outputs[i].used)
                continue;
            names = scratch_extend(names, name_count, sizeof *names);
            names[name_count++] = node->outputs[i].name;
        }
    }
    if (!name_count)
        return;

    rp_session *sessions[2];
    rp_status status = run_sides(state, names, name_count, sessions);
    if (status != RP_OK && count == 1)
        warning("cannot compare node '%s': %s", nodes->source->name, rp_last_error());
    for (size_t i = 0; status == RP_OK && i < name_count; i++) {
        difference found = measure(state, names[i], rp_session_get_output(sessions[0], i),
                                   rp_session_get_output(sessions[1], i));
        difference *kept = &results[find_tensor(&state->flow, names[i])->producer - nodes];
        if (is_worse(&found, kept))
            *kept = found;
    }
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
    if (status != RP_OK && count > 1) { // One may be no tensor, or all may not fit in memory.
        compare_nodes(state, nodes, count / 2, results);
        compare_nodes(state, nodes + count / 2, count - count / 2, results + count / 2);
    }
}

static parting survey(comparison *state, difference *results)
{
    const dataflow *flow = &state->flow;
    parting first = {0};
    for (size_t i = 0; i < flow->node_count && (!first.node || state->work->args->layers); i++) {
        size_t rest = flow->node_count - i;
        if (i % SURVEY_NODES == 0)
            compare_nodes(state, &flow->nodes[i], rest < SURVEY_NODES ? rest : SURVEY_NODES,
                          &results[i]);
        if (!first.node && results[i].too_large)
            first = (parting){&flow->nodes[i], results[i]};
    }
    return first;
}

typedef enum verdict {
    UNTESTED,
    FEEDS_ONE_THAT_AGREES, // So it probably agrees too, but a Shape node, say, would not tell.
    AGREES,
} verdict;

static bool *find_ancestors(const dataflow *flow, const flow_node *descendant)
{
    bool *marks = scratch_alloc(flow->node_count, sizeof *marks);
    for (size_t index = (size_t)(descendant - flow->nodes) + 1; index--;) {
        const flow_node *node = &flow->nodes[index];
        for (size_t i = 0; (marks[index] || node == descendant) && i < node->input_count; i++) {
            if (node->inputs[i]->producer && node->inputs[i]->varies)
                marks[node->inputs[i]->producer - flow->nodes] = true;
        }
    }
    return marks;
}

// The middle one of a node's untested ancestors, or else an input that is only thought to agree.
static const flow_node *next_suspect(const dataflow *flow, const flow_node *node,
                                     const verdict *verdicts)
{
    const bool *ancestors = find_ancestors(flow, node);
    size_t untested = 0;
    for (size_t i = 0; i < flow->node_count; i++)
        untested += ancestors[i] && verdicts[i] == UNTESTED;
    for (size_t i = 0, seen = 0; i < flow->node_count; i++) {
        if (ancestors[i] && verdicts[i] == UNTESTED && seen++ == untested / 2)
            return &flow->nodes[i];
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const flow_node *producer = node->inputs[i]->producer;
        if (producer && verdicts[producer - flow->nodes] == FEEDS_ONE_THAT_AGREES)
            return producer;
    }
    return NULL;
}

// From a node that differs, finds one that differs although all its inputs agree.
static parting bisect(comparison *state, parting earliest)
{
    const dataflow *flow = &state->flow;
    verdict *verdicts = scratch_alloc(flow->node_count, sizeof *verdicts);
    for (const flow_node *suspect; (suspect = next_suspect(flow, earliest.node, verdicts));) {
        difference found = {0};
        compare_nodes(state, suspect, 1, &found);
        if (found.too_large) {
            earliest = (parting){suspect, found};
            continue;
        }
        const bool *ancestors = find_ancestors(flow, suspect);
        for (size_t i = 0; i < flow->node_count; i++) {
            if (ancestors[i] && verdicts[i] == UNTESTED)
                verdicts[i] = FEEDS_ONE_THAT_AGREES;
        }
        verdicts[suspect - flow->nodes] = AGREES;
    }
    return earliest;
}

static const column difference_columns[] = {
    {"node", "Node"},
    {"op", "Operator"},
    {"tensor", "Tensor"},
    {"relative_l2", "Relative L2"},
    {"max_abs", "Largest gap"},
    {"agrees", "Verdict"},
    {0},
};

static void add_difference(table *rows, const flow_node *node, const difference *found)
{
    table_add(rows, (cell[]){text_cell(node ? node->source->name : NULL),
                             text_cell(node ? node->source->op : NULL), text_cell(found->tensor),
                             real_cell(found->relative), real_cell(found->largest),
                             flag_cell(!found->too_large, "agrees", "DIFFERS")});
}

static void report_parting(const parting *first, bool only_fused)
{
    const difference *found = &first->found;
    report_field("first_node", NULL, text_cell(first->node->source->name));
    report_field("first_op", NULL, text_cell(first->node->source->op));
    report_field("first_tensor", NULL, text_cell(found->tensor));
    report_field("first_relative_l2", NULL, real_cell(found->relative));
    report_field("first_max_abs", NULL, real_cell(found->largest));
    report_field("only_when_fused", NULL, flag_cell(only_fused, "", ""));
    report_sentence("They first part at node '%s' (%s)%s.", first->node->source->name,
                    first->node->source->op,
                    only_fused ? ", and only when it is fused with the nodes before it" : "");
    if (found->shapes)
        report_sentence("The shape of '%s' is %s.", found->tensor, found->shapes);
    else
        report_sentence("'%s' has a relative L2 error of %.3g. Element %zu is %.9g against %.9g.",
                        found->tensor, found->relative, found->largest_index, found->values[0],
                        found->values[1]);
}

static void report_side(const char *key, const char *title, const rp_session *session,
                        rp_precision precision)
{
    report_field(key, NULL, text_cell(rp_session_get_info(session)->device));
    report_field(format("%s_precision", key), NULL, text_cell(precision_name(precision)));
    report_field(NULL, title,
                 text_cell(format("%s, %s", describe_device(session), precision_name(precision))));
}

// Tabulates the outputs, and gives the earliest that differs.
static bool compare_outputs(comparison *state, rp_session *sessions[2], table *rows, parting *first)
{
    bool agree = true;
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_output(state->work->model, i)); i++) {
        difference found = measure(state, port->name, rp_session_get_output(sessions[0], i),
                                   rp_session_get_output(sessions[1], i));
        const flow_tensor *tensor = find_tensor(&state->flow, port->name);
        const flow_node *node = tensor ? tensor->producer : NULL;
        add_difference(rows, node, &found);
        agree &= !found.too_large;
        if (found.too_large && node && (!first->node || node < first->node))
            *first = (parting){node, found};
    }
    return agree;
}

static bool compare_and_report(comparison *state, rp_session *sessions[2])
{
    const arguments *args = state->work->args;
    const dataflow *flow = &state->flow;
    table outputs = {difference_columns}, layers = {difference_columns};
    difference *results = scratch_alloc(flow->node_count, sizeof *results);
    parting alone = survey(state, results), fused = {0};
    bool agree = compare_outputs(state, sessions, &outputs, &fused) && !alone.node;
    if (fused.node)
        fused = bisect(state, fused);
    bool only_fused = fused.node && (!alone.node || fused.node < alone.node);
    for (size_t i = 0; i < flow->node_count; i++) {
        if (results[i].tensor)
            add_difference(&layers, &flow->nodes[i], &results[i]);
    }

    report_begin(args->json);
    report_side("device", "Device", sessions[0], args->precision);
    report_side("against", "Against", sessions[1], args->against_precision);
    report_field("tolerance", "Tolerance", real_cell(tolerance(state)));
    if (args->layers)
        report_table("layers", "Layers", &layers);
    report_table("outputs", "Outputs", &outputs);
    report_field("agree", NULL, flag_cell(agree, "", ""));
    if (alone.node || fused.node)
        report_parting(only_fused ? &fused : &alone, only_fused);
    else if (agree)
        report_sentence("They agree at all %zu nodes that depend on an input.", layers.row_count);
    report_end();
    return agree;
}

int compare_command(const arguments *args)
{
    job work = job_open(args);
    comparison state = {
        .work = &work,
        .sides = {job_session_options(&work), job_session_options(&work)},
        .flow = trace_dataflow(work.model),
        .has_halves =
            args->precision != RP_PRECISION_FP32 || args->against_precision != RP_PRECISION_FP32,
    };
    state.sides[1].device = args->against ? args->against : "reference";
    state.sides[1].precision = args->against_precision;
    const char *problem = job_read_or_invent_inputs(&work);
    if (problem)
        fail("%s", problem);

    rp_session *sessions[2];
    check(run_sides(&state, NULL, 0, sessions));
    bool agree = compare_and_report(&state, sessions);
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
    job_close(&work);
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
