// Asking for an inner tensor keeps it from being fused away, which can hide the very fault that is
// sought. So there are two searches. A survey takes many tensors at once, and sees each node alone.
// Then, if an output differs, a bisection takes one node at a time, with all before it still fused.
#include <stdlib.h>

#include "commands/commands.h"
#include "job/excerpt.h"
#include "support/console.h"

enum {
    SURVEY_NODES = 128 // The survey takes this many nodes at once, which bounds its memory.
};

typedef struct comparison {
    const job *work;
    rp_session_options sides[2]; // The first side is in doubt, and the second is trusted.
    dataflow flow;
    yardstick rule;
} comparison;

typedef struct divergence {
    const flow_node *node; // It is NULL if no node differs.
    difference found;
} divergence;

static bool is_worse(const difference *a, const difference *b)
{
    return !b->tensor || (a->too_large != b->too_large ? a->too_large : a->relative > b->relative);
}

// Gives each node's worst difference, which names no tensor if none of the node's outputs can be
// compared.
static void compare_nodes(comparison *state, const flow_node *nodes, size_t count,
                          difference *results)
{
    word_list names = list_results(nodes, count);
    if (!names.count)
        return;

    rp_session *sessions[2];
    rp_status status = job_compute_on_both(state->work, state->sides, &names, sessions);
    if (status != RP_OK && count == 1)
        warning("cannot compare node '%s': %s", nodes->source->name, rp_last_error());
    for (size_t i = 0; status == RP_OK && i < names.count; i++) {
        difference found =
            measure_difference(&state->rule, names.words[i], rp_session_get_output(sessions[0], i),
                               rp_session_get_output(sessions[1], i));
        difference *kept = &results[find_tensor(&state->flow, names.words[i])->producer - nodes];
        if (is_worse(&found, kept))
            *kept = found;
    }
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
    // A result may not be a tensor, or all of them may not fit in memory.
    if (status != RP_OK && count > 1) {
        compare_nodes(state, nodes, count / 2, results);
        compare_nodes(state, nodes + count / 2, count - count / 2, results + count / 2);
    }
}

static divergence survey(comparison *state, difference *results)
{
    const dataflow *flow = &state->flow;
    divergence first = {0};
    for (size_t i = 0; i < flow->node_count && (!first.node || state->work->args->layers); i++) {
        size_t rest = flow->node_count - i;
        if (i % SURVEY_NODES == 0)
            compare_nodes(state, &flow->nodes[i], rest < SURVEY_NODES ? rest : SURVEY_NODES,
                          &results[i]);
        if (!first.node && results[i].too_large)
            first = (divergence){&flow->nodes[i], results[i]};
    }
    return first;
}

typedef enum finding {
    UNTESTED,
    // The node probably agrees too, but a reader such as Shape would hide an error.
    FEEDS_ONE_THAT_AGREES,
    AGREES,
} finding;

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

// Returns the middle one of a node's untested ancestors, or else an input that is only thought to
// agree.
static const flow_node *next_suspect(const dataflow *flow, const flow_node *node,
                                     const finding *findings)
{
    const bool *ancestors = find_ancestors(flow, node);
    size_t untested = 0;
    for (size_t i = 0; i < flow->node_count; i++)
        untested += ancestors[i] && findings[i] == UNTESTED;
    for (size_t i = 0, seen = 0; i < flow->node_count; i++) {
        if (ancestors[i] && findings[i] == UNTESTED && seen++ == untested / 2)
            return &flow->nodes[i];
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const flow_node *producer = node->inputs[i]->producer;
        if (producer && findings[producer - flow->nodes] == FEEDS_ONE_THAT_AGREES)
            return producer;
    }
    return NULL;
}

// From a node that differs, finds one that differs although all its inputs agree.
static divergence bisect(comparison *state, divergence earliest)
{
    const dataflow *flow = &state->flow;
    finding *findings = scratch_alloc(flow->node_count, sizeof *findings);
    for (const flow_node *suspect; (suspect = next_suspect(flow, earliest.node, findings));) {
        difference found = {0};
        compare_nodes(state, suspect, 1, &found);
        if (found.too_large) {
            earliest = (divergence){suspect, found};
            continue;
        }
        const bool *ancestors = find_ancestors(flow, suspect);
        for (size_t i = 0; i < flow->node_count; i++) {
            if (ancestors[i] && findings[i] == UNTESTED)
                findings[i] = FEEDS_ONE_THAT_AGREES;
        }
        findings[suspect - flow->nodes] = AGREES;
    }
    return earliest;
}

static void add_node(table *rows, const flow_node *node, const difference *found)
{
    table_add(rows, (column[]){
                        {"node", "Node", text_cell(node ? node->source->name : NULL)},
                        {"op", "Operator", text_cell(node ? node->source->op : NULL)},
                        {0},
                    });
    add_difference(rows, found);
}

static void report_divergence(const divergence *first, bool only_fused)
{
    if (!first->node) {
        report_field("first_difference", NULL, null_cell());
        return;
    }
    table row = {0};
    add_node(&row, first->node, &first->found);
    table_extend(&row, (column[]){{"only_when_fused", NULL, flag_cell(only_fused, "", "")}, {0}});
    report_field("first_difference", NULL, object_cell(row.rows[0]));
    report_sentence("They first differ at node '%s' (%s)%s.", first->node->source->name,
                    first->node->source->op,
                    only_fused ? ", and only when it is fused with the nodes before it" : "");
    report_sentence("%s", describe_difference(&first->found));
}

// `path` is NULL if nothing was saved.
static void report_excerpt(const char *path, bool reproduces)
{
    const column saved[] = {
        {"file", NULL, text_cell(path)}, {"agrees", NULL, flag_cell(!reproduces, "", "")}, {0}};
    report_field("saved", NULL, path ? object_cell(saved) : null_cell());
    if (path)
        report_sentence(reproduces ? "'%s' has that node and its inputs, and they differ on it too."
                                   : "'%s' has that node and its inputs, but they agree on it: the "
                                     "error builds up over the nodes before it.",
                        path);
}

static void report_sides(const comparison *state, rp_session *sessions[2])
{
    const char *precision = precision_name(state->sides[1].precision);
    report_session(state->work, sessions[0], true);
    report_field("against", NULL, text_cell(rp_session_get_info(sessions[1])->device));
    report_field("against_precision", NULL, text_cell(precision));
    report_field(NULL, "Against",
                 text_cell(format("%s, %s", describe_device(sessions[1]), precision)));
    report_field("tolerance", "Tolerance", real_cell(tolerance(&state->rule)));
}

// Tabulates the outputs, and gives the earliest that differs.
static bool compare_outputs(comparison *state, rp_session *sessions[2], table *rows,
                            divergence *first)
{
    bool agree = true;
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_output(state->work->model, i)); i++) {
        difference found =
            measure_difference(&state->rule, port->name, rp_session_get_output(sessions[0], i),
                               rp_session_get_output(sessions[1], i));
        const flow_tensor *tensor = find_tensor(&state->flow, port->name);
        const flow_node *node = tensor ? tensor->producer : NULL;
        add_node(rows, node, &found);
        agree &= !found.too_large;
        if (found.too_large && node && (!first->node || node < first->node))
            *first = (divergence){node, found};
    }
    return agree;
}

static bool compare_and_report(comparison *state, rp_session *sessions[2])
{
    const arguments *args = state->work->args;
    const dataflow *flow = &state->flow;
    table outputs = {0}, layers = {0};
    difference *results = scratch_alloc(flow->node_count, sizeof *results);
    divergence alone = survey(state, results), fused = {0};
    bool agree = compare_outputs(state, sessions, &outputs, &fused) && !alone.node;
    if (fused.node)
        fused = bisect(state, fused);
    bool only_fused = fused.node && (!alone.node || fused.node < alone.node);
    for (size_t i = 0; i < flow->node_count; i++) {
        if (results[i].tensor)
            add_node(&layers, &flow->nodes[i], &results[i]);
    }
    const divergence *first = only_fused ? &fused : &alone;
    bool reproduces = args->save && first->node &&
                      save_excerpt(state->work, state->sides, &state->rule, flow,
                                   first->found.tensor, args->save);

    report_begin(args->json);
    report_field("model", NULL, text_cell(args->model));
    report_sides(state, sessions);
    if (args->layers)
        report_table("layers", "Layers", &layers);
    report_table("outputs", "Outputs", &outputs);
    report_field("agrees", NULL, flag_cell(agree, "", ""));
    report_divergence(first, only_fused);
    if (agree)
        report_sentence("They agree at all %zu nodes that depend on an input.", layers.row_count);
    report_excerpt(first->node ? args->save : NULL, reproduces);
    report_end();
    if (args->save && !first->node)
        note("no node differs, so '%s' was not written", args->save);
    return agree;
}

int compare_command(const arguments *args)
{
    job work = job_open(args);
    comparison state = {
        .work = &work,
        .sides = {job_session_options(&work), job_session_options(&work)},
        .flow = trace_dataflow(work.model),
        .rule = {&args->tolerance, args->precision != RP_PRECISION_FP32 ||
                                       args->against_precision != RP_PRECISION_FP32},
    };
    state.sides[1].device = args->against ? args->against : "reference";
    state.sides[1].precision = args->against_precision;
    check_problem(job_read_or_invent_inputs(&work));
    if (args->save)
        declare_excerpt(&work, args->save);

    rp_session *sessions[2];
    check(job_compute_on_both(&work, state.sides, &(word_list){0}, sessions));
    bool agree = compare_and_report(&state, sessions);
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
    job_close(&work);
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
