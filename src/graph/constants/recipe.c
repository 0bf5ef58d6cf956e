#include "graph/constants/recipe.h"

#include <string.h>

#include "base/budget.h"
#include "graph/constants/reading.h"

enum {
    // An operand that takes more steps than this is computed now, and the recipe keeps a copy. A
    // loop over constants would otherwise recurse once for each trip, or repeat work without bound.
    DEAREST_OPERAND = 48
};

// Gives a step its own hold on an operand, since it may outlive the graph.
static rp_status take_operand(rp_graph *graph, rp_value_id id, rp_value *out_operand)
{
    const rp_value *value = &graph->values[id];
    bool is_dear = value->source && value->source->cost > DEAREST_OPERAND;
    if (is_dear && !rp_constant_elements(graph, id))
        return rp_budget_check();

    rp_value operand = *value;
    operand.source = is_dear ? NULL : value->source;
    if (!value->is_persistent) {
        void *copy = operand.source ? NULL : rp_alloc_aligned(rp_value_byte_size(value));
        if (!operand.source && !copy)
            return RP_ERROR_MEMORY;
        operand.data = copy ? memcpy(copy, value->data, rp_value_byte_size(value)) : NULL;
    }
    rp_source_retain(operand.source);
    *out_operand = operand;
    return RP_OK;
}

// Adds an empty step to the recipe of `result`. Returns NULL if memory runs out.
static rp_recipe_step *add_step(const rp_value *result)
{
    rp_source *recipe = result->source;
    rp_recipe_step *step = rp_alloc(1, sizeof *step);
    if (!step)
        return NULL;
    *(recipe->last_step ? &recipe->last_step->next : &recipe->first_step) = step;
    recipe->last_step = step;
    recipe->cost++;
    step->values[RP_RECIPE_RESULT] = (rp_value){result->dtype, result->count};
    return step;
}

// Turns the latest step's `operands` from views of the graph's values into views of its own.
static rp_status take_operands(rp_graph *graph, rp_source *recipe, rp_view *operands)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (!operands[i].value)
            continue;
        rp_value *own = &recipe->last_step->values[RP_RECIPE_FIRST_OPERAND + i];
        RP_TRY(take_operand(graph, operands[i].value, own));
        operands[i].value = (rp_value_id)(RP_RECIPE_FIRST_OPERAND + i);
        recipe->cost += own->source ? own->source->cost : 0;
    }
    return RP_OK;
}

rp_status rp_recipe_add_node(rp_graph *graph, const rp_node *node, rp_node_evaluator evaluate)
{
    const rp_value *result = rp_graph_value(graph, &node->output);
    rp_hash *identity = &result->source->identity;
    rp_hash_bytes(identity, (const void *)&evaluate,
                  sizeof evaluate); // Each rounds in its own way.
    rp_node_hash_operation(node, identity);
    rp_view_hash(&node->output, identity);
    rp_constant_views_hash(graph, node->inputs, RP_NODE_MAX_INPUTS, identity);

    rp_recipe_step *step = add_step(result);
    if (!step)
        return RP_ERROR_MEMORY;
    step->evaluate = evaluate;
    step->node = *node;
    step->node.output.value = RP_RECIPE_RESULT;
    return take_operands(graph, result->source, step->node.inputs);
}

static rp_status add_formula(rp_graph *graph, const rp_formula *formula, const rp_value *result)
{
    rp_recipe_step *step = result->source ? add_step(result) : NULL;
    if (!step)
        return RP_ERROR_MEMORY;
    rp_formula_hash(graph, formula, &result->source->identity);
    step->formula = *formula;
    return take_operands(graph, result->source, step->formula.operands);
}

static rp_status compute_now(rp_graph *graph, const rp_formula *formula, rp_value *result)
{
    void *data =
        rp_pool_alloc(&graph->constants, (size_t)result->count, rp_dtype_size(result->dtype));
    if (!data)
        return RP_ERROR_MEMORY;
    formula->compute(graph, formula, data);
    result->data = data;
    return RP_OK;
}

rp_status rp_constant_derive(rp_graph *graph, const rp_formula *formula, rp_dtype dtype,
                             rp_shape shape, rp_view *out_view)
{
    rp_constant_store *store = rp_formula_store(graph, formula);
    rp_value result = {dtype, rp_shape_count(&shape),
                       .source = store ? rp_source_create(store, NULL) : NULL};
    rp_value_id id = 0;
    rp_status status =
        store ? add_formula(graph, formula, &result) : compute_now(graph, formula, &result);
    if (status == RP_OK)
        status = rp_graph_add_value(graph, result, &id);
    rp_source_release(result.source);
    *out_view = status == RP_OK ? rp_view_dense(id, &shape) : (rp_view){0};
    return status;
}
