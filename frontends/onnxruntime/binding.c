// I/O bindings: the arguments of a run, kept from one run to the next.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

struct OrtIoBinding {
    const OrtSession *session;
    ort_entry *inputs;
    ort_entry *outputs; // One with no value gets a new value in each run.
    ort_entry *results; // The outputs of the latest run.
};

OrtStatus *ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out)
{
    if (!(*out = malloc(sizeof **out)))
        return ort_fail_memory();
    **out = (OrtIoBinding){session};
    return NULL;
}

void ort_ClearBoundInputs(OrtIoBinding *binding)
{
    ort_entries_free(&binding->inputs);
}

void ort_ClearBoundOutputs(OrtIoBinding *binding)
{
    ort_entries_free(&binding->outputs);
    ort_entries_free(&binding->results);
}

void ort_ReleaseIoBinding(OrtIoBinding *binding)
{
    if (!binding)
        return;
    ort_ClearBoundInputs(binding);
    ort_ClearBoundOutputs(binding);
    free(binding);
}

OrtStatus *ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value)
{
    return ort_entry_set(&binding->inputs, name, NULL, 0, (OrtValue *)value);
}

OrtStatus *ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value)
{
    size_t index;
    ORT_TRY(ort_find_output(binding->session, name, &index));
    return ort_entry_set(&binding->outputs, name, NULL, 0, (OrtValue *)value);
}

OrtStatus *ort_BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                  const OrtMemoryInfo *info)
{
    (void)info;
    return ort_BindOutput(binding, name, NULL);
}

static size_t spread(const ort_entry *list, const char **names, OrtValue **values)
{
    size_t count = 0;
    for (; list; list = list->next, count++) {
        names[count] = list->name;
        values[count] = list->value;
    }
    return count;
}

// `names` and `values` have room for all the inputs and outputs.
static OrtStatus *run(OrtSession *session, const OrtRunOptions *options, OrtIoBinding *binding,
                      const char **names, OrtValue **values)
{
    size_t inputs = spread(binding->inputs, names, values);
    size_t outputs = spread(binding->outputs, names + inputs, values + inputs);
    ort_entries_free(&binding->results); // The session can then use their memory again.
    ORT_TRY(ort_Run(session, options, names, (const OrtValue *const *)values, inputs,
                    names + inputs, outputs, values + inputs));

    OrtStatus *status = NULL;
    OrtValue **value = values + inputs;
    for (const ort_entry *output = binding->outputs; output; output = output->next, value++) {
        if (!status)
            status = ort_entry_set(&binding->results, output->name, NULL, 0, *value);
        if (!output->value)
            ort_ReleaseValue(*value);
    }
    return status;
}

OrtStatus *ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                              const OrtIoBinding *binding)
{
    size_t room = ort_entry_count(binding->inputs) + ort_entry_count(binding->outputs) + 1;
    const char **names = calloc(room, sizeof *names);
    OrtValue **values = calloc(room, sizeof(OrtValue *));
    OrtStatus *status = names && values
                            ? run(session, options, (OrtIoBinding *)binding, names, values)
                            : ort_fail_memory();
    free(names);
    free(values);
    return status;
}

// The names lie one after another, with no zeros between them.
OrtStatus *ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator, char **out,
                                   size_t **out_lengths, size_t *out_count)
{
    *out = NULL;
    *out_lengths = NULL;
    if (!(*out_count = ort_entry_count(binding->outputs)))
        return NULL;
    size_t total = 0;
    for (const ort_entry *output = binding->outputs; output; output = output->next)
        total += strlen(output->name);
    char *text = allocator->Alloc(allocator, total);
    size_t *length = text ? allocator->Alloc(allocator, *out_count * sizeof *length) : NULL;
    if (!length) {
        if (text)
            allocator->Free(allocator, text);
        return ort_fail_memory();
    }

    *out = text;
    *out_lengths = length;
    for (const ort_entry *output = binding->outputs; output; output = output->next) {
        *length = strlen(output->name);
        text = mempcpy(text, output->name, *length++);
    }
    return NULL;
}

static OrtValue *value_of(const OrtIoBinding *binding, const ort_entry *output)
{
    const ort_entry *result =
        output->value ? output : ort_entry_find(binding->results, output->name);
    return result ? result->value : NULL;
}

OrtStatus *ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                    OrtValue ***out, size_t *out_count)
{
    for (const ort_entry *output = binding->outputs; output; output = output->next) {
        if (!value_of(binding, output))
            return ort_fail(ORT_FAIL, "output '%s' has no value until a run has succeeded",
                            output->name);
    }
    *out = NULL;
    if (!(*out_count = ort_entry_count(binding->outputs)))
        return NULL;
    OrtValue **value = *out = allocator->Alloc(allocator, *out_count * sizeof(OrtValue *));
    if (!value)
        return ort_fail_memory();
    for (const ort_entry *output = binding->outputs; output; output = output->next)
        *value++ = ort_value_retain(value_of(binding, output));
    return NULL;
}
