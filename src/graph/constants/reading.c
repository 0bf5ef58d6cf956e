#include "graph/constants/reading.h"

#include <string.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "base/file.h"
#include "base/numbers.h"

enum {
    // A table up to this size is kept among the facts, where larger ones do not push it out.
    LARGEST_FACT = 256
};

// A range of a constant's elements.
typedef struct span {
    int64_t first, end;
    bool is_table; // Whether later plans may want other parts, so that all are worth remembering.
} span;

static rp_status run_step(const rp_recipe_step *step, void *out);

// Tests count these messages, to show that a second shape has none.
static void log_reading(const rp_value *constant)
{
    rp_log(RP_LOG_DEBUG, "reading a constant of %zu bytes", rp_value_byte_size(constant));
}

static rp_status fetch(const rp_value *constant, size_t offset, size_t size, uint8_t *out)
{
    const rp_source *source = constant->source;
    log_reading(constant);
    if (source->stored)
        return rp_store_copy(source->store, (const uint8_t *)source->stored + offset, size,
                             out + offset);
    for (const rp_recipe_step *step = source->first_step; step; step = step->next)
        RP_TRY(run_step(step, out));
    return RP_OK;
}

// `out` has room for the whole constant. At least the span is written, at its place there.
static rp_status read_span(const rp_value *constant, span wanted, uint8_t *out)
{
    const rp_source *source = constant->source;
    size_t unit = rp_dtype_size(constant->dtype), whole = rp_value_byte_size(constant);
    size_t offset = (size_t)wanted.first * unit, size = (size_t)(wanted.end - wanted.first) * unit;
    rp_memo *memo = whole <= LARGEST_FACT ? &source->store->facts : &source->store->tables;
    if (!wanted.is_table || !rp_memo_accepts(memo, whole))
        return fetch(constant, offset, size, out);

    rp_hash key = {0};
    rp_value_hash(constant, &key);
    if (rp_memo_recall(memo, key, offset, size, out + offset))
        return RP_OK;
    RP_TRY(fetch(constant, 0, whole, out));
    return rp_memo_add(memo, key, out, whole);
}

rp_status rp_constant_read(const rp_value *constant, void *out)
{
    if (constant->source)
        return read_span(constant, (span){0, constant->count}, out);
    memcpy(out, constant->data, rp_value_byte_size(constant));
    return RP_OK;
}

// Loans

static rp_status lend(rp_value *constant, span wanted, rp_loan *loan)
{
    if (!constant->source || (constant->data && !constant->is_persistent))
        return RP_OK;
    loan->values[loan->count++] = constant;
    if (constant->is_persistent) {
        if (!wanted.is_table)
            log_reading(constant);
        return RP_OK;
    }
    uint8_t *elements = rp_alloc_aligned(rp_value_byte_size(constant));
    constant->data = elements;
    return elements ? read_span(constant, wanted, elements) : RP_ERROR_MEMORY;
}

// Returns the range in which all the views of one value lie.
static span span_of(rp_value_id id, const rp_view *views, size_t count)
{
    span all = {INT64_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        if (views[i].value != id)
            continue;
        int64_t first, end;
        rp_view_span(&views[i], &first, &end);
        all = (span){RP_MIN(all.first, first), RP_MAX(all.end, end)};
    }
    return all;
}

rp_status rp_loan_begin(const rp_graph *graph, const rp_view *views, size_t count,
                        rp_loan *out_loan)
{
    out_loan->count = 0;
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        rp_value_id id = views[i].value;
        if (id)
            status = lend(&graph->values[id], span_of(id, views, count), out_loan);
    }
    if (status != RP_OK)
        rp_loan_end(out_loan);
    return status;
}

void rp_loan_end(rp_loan *loan)
{
    while (loan->count) {
        rp_value *constant = loan->values[--loan->count];
        if (constant->is_persistent) {
            rp_file_drop_pages(constant->data, rp_value_byte_size(constant));
        } else {
            rp_free((void *)constant->data);
            constant->data = NULL;
        }
    }
}

// Recipes and facts

// Makes values that are lent look like any that lie in memory, so that nothing is remembered about
// the pieces that a formula looks at one by one.
static void hide_sources(rp_value *values)
{
    for (int id = RP_RECIPE_FIRST_OPERAND; id < RP_RECIPE_VALUES; id++)
        values[id].source = NULL;
}

// Returns what a step needs of an operand. A model that takes a small part of a weight often takes
// another part for another shape, as it does with a table of positions.
static span needed_by(const rp_recipe_step *step, int operand)
{
    const rp_view *view = &(step->evaluate ? step->node.inputs : step->formula.operands)[operand];
    int64_t count = step->values[view->value].count;
    bool is_gathered = step->evaluate && step->node.primitive == RP_PRIMITIVE_GATHER && !operand;
    span needed = is_gathered ? (span){0, count} : span_of(view->value, view, 1);
    rp_view distinct = rp_view_distinct(view);
    needed.is_table = rp_view_count(&distinct) <= count / 2;
    return needed;
}

static rp_status compute_step(const rp_recipe_step *step, rp_value *values, void *out)
{
    hide_sources(values);
    rp_graph graph = {values, RP_RECIPE_VALUES};
    if (!step->evaluate) {
        memset(out, 0, rp_value_byte_size(&values[RP_RECIPE_RESULT]));
        step->formula.compute(&graph, &step->formula, out);
        return RP_OK;
    }
    const void *inputs[RP_NODE_MAX_INPUTS];
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        inputs[i] = values[RP_RECIPE_FIRST_OPERAND + i].data;
    rp_status status = step->evaluate(NULL, &graph, &step->node, inputs, out);
    return status == RP_OK ? RP_OK : rp_fail_at(status, step->node.origin);
}

static rp_status run_step(const rp_recipe_step *step, void *out)
{
    rp_value values[RP_RECIPE_VALUES];
    memcpy(values, step->values, sizeof values);
    rp_loan loan = {0};
    rp_status status = RP_OK;
    for (int i = 0; i < RP_NODE_MAX_INPUTS && status == RP_OK; i++) {
        if (values[RP_RECIPE_FIRST_OPERAND + i].source)
            status = lend(&values[RP_RECIPE_FIRST_OPERAND + i], needed_by(step, i), &loan);
    }
    if (status == RP_OK)
        status = compute_step(step, values, out);
    rp_loan_end(&loan);
    return status;
}

rp_constant_store *rp_formula_store(const rp_graph *graph, const rp_formula *formula)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        const rp_view *operand = &formula->operands[i];
        if (operand->value && rp_graph_value(graph, operand)->source)
            return rp_graph_value(graph, operand)->source->store;
    }
    return NULL;
}

void rp_formula_hash(const rp_graph *graph, const rp_formula *formula, rp_hash *hash)
{
    rp_hash_bytes(hash, (const void *)&formula->compute, sizeof formula->compute);
    rp_hash_bytes(hash, formula->parameters, sizeof formula->parameters);
    rp_constant_views_hash(graph, formula->operands, RP_NODE_MAX_INPUTS, hash);
}

static rp_status find_out(const rp_graph *graph, const rp_formula *formula, void *out)
{
    rp_value values[RP_RECIPE_VALUES] = {0};
    rp_graph operands = {values, RP_RECIPE_VALUES};
    rp_formula own = *formula;
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (own.operands[i].value) {
            values[RP_RECIPE_FIRST_OPERAND + i] = *rp_graph_value(graph, &own.operands[i]);
            own.operands[i].value = (rp_value_id)(RP_RECIPE_FIRST_OPERAND + i);
        }
    }
    rp_loan loan;
    RP_TRY(rp_loan_begin(&operands, own.operands, RP_NODE_MAX_INPUTS, &loan));
    hide_sources(values);
    own.compute(&operands, &own, out);
    rp_loan_end(&loan);
    return RP_OK;
}

void rp_constant_fact(const rp_graph *graph, const rp_formula *formula, void *out, size_t size)
{
    memset(out, 0, size);
    rp_constant_store *store = rp_formula_store(graph, formula);
    if (!store) {
        formula->compute(graph, formula, out);
        return;
    }
    rp_hash key = {0};
    rp_formula_hash(graph, formula, &key);
    if (rp_budget_has_failed() || rp_memo_recall(&store->facts, key, 0, size, out))
        return;
    rp_status status = find_out(graph, formula, out);
    if (status == RP_OK)
        status = rp_memo_add(&store->facts, key, out, size);
    if (status != RP_OK)
        rp_budget_fail(status);
}

const void *rp_constant_elements(rp_graph *graph, rp_value_id id)
{
    rp_value *constant = &graph->values[id];
    if (constant->data || rp_budget_has_failed())
        return constant->data;
    void *elements = rp_pool_alloc(&graph->constants, rp_value_byte_size(constant), 1);
    rp_status status = elements ? read_span(constant, (span){0, constant->count, true}, elements)
                                : RP_ERROR_MEMORY;
    if (status == RP_OK)
        constant->data = elements;
    else
        rp_budget_fail(status);
    return constant->data;
}

double rp_constant_real(rp_graph *graph, const rp_view *view, int64_t position)
{
    const void *elements = rp_constant_elements(graph, view->value);
    return elements ? rp_load_real(rp_graph_value(graph, view)->dtype, elements, position) : 0;
}

int64_t rp_constant_integer(rp_graph *graph, const rp_view *view, int64_t position)
{
    const void *elements = rp_constant_elements(graph, view->value);
    return elements ? rp_load_integer(rp_graph_value(graph, view)->dtype, elements, position) : 0;
}
