#include "model/part.h"

#include "base/tensor.h"

static rp_status mark(const rp_model *model, const char *const *names, rp_tensor *const *values,
                      size_t count, rp_tensor_finder *find, rp_part_use how, rp_part_use *uses)
{
    for (size_t i = 0; i < count; i++) {
        if (!names || !values || !names[i] || !values[i] || !values[i]->data)
            return rp_fail(RP_ERROR_ARGUMENT, "each tensor of a part needs a name and host values");
        ptrdiff_t index = find(model, names[i]);
        if (index < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no tensor named '%s'", names[i]);
        if (uses[index] != RP_PART_UNUSED)
            return rp_fail(RP_ERROR_ARGUMENT, "the part names '%s' twice", names[i]);
        uses[index] = how;
    }
    return RP_OK;
}

rp_status rp_part_mark(const rp_model *model, const rp_model_part *part, rp_tensor_finder *find,
                       rp_part_use *uses)
{
    if (part->output_count == 0)
        return rp_fail(RP_ERROR_ARGUMENT, "a part needs at least one output");
    RP_TRY(mark(model, part->inputs, part->input_values, part->input_count, find, RP_PART_GIVEN,
                uses));
    return mark(model, part->outputs, part->output_values, part->output_count, find, RP_PART_NEEDED,
                uses);
}

rp_status rp_part_check_use(const char *name, rp_part_use use, bool is_stored, bool is_computed)
{
    if (use == RP_PART_NEEDED && !is_stored && !is_computed)
        return rp_fail(RP_ERROR_ARGUMENT, "the part also needs '%s' as an input", name);
    if (use == RP_PART_GIVEN && is_computed)
        return rp_fail(RP_ERROR_ARGUMENT, "the part computes its own input '%s'", name);
    return RP_OK;
}
