// Signature runners. As in TFLite, a runner lists its inputs and outputs in the order of their
// names.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

typedef struct named_tensor {
    const char *name;
    tensor *tensor;
} named_tensor;

typedef struct port_list {
    named_tensor *ports;
    size_t count;
} port_list;

struct TfLiteSignatureRunner {
    graph *graph;
    port_list inputs, outputs;
    named_tensor ports[];
};

int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter *interpreter)
{
    int32_t count = 0;
    while (TfLiteInterpreterGetSignatureKey(interpreter, count))
        count++;
    return count;
}

const char *TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter *interpreter, int32_t index)
{
    return rp_model_get_signature(interpreter->graphs->model, (size_t)index);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const named_tensor *)left)->name, ((const named_tensor *)right)->name);
}

static port_list list_ports(const graph *g, const tensor_list *list,
                            const rp_port *(*get)(const rp_model *, size_t), named_tensor *room)
{
    port_list result = {room};
    for (int32_t i = 0; i < list->count; i++) {
        const char *name = get(g->model, (size_t)i)->signature_name;
        if (name)
            room[result.count++] = (named_tensor){name, graph_tensor(g, list, i)};
    }
    qsort(room, result.count, sizeof *room, by_name);
    return result;
}

static graph *find_graph(const TfLiteInterpreter *interpreter, const char *key)
{
    for (size_t i = 0; key && i < interpreter->graph_count; i++) {
        const char *signature = rp_model_get_info(interpreter->graphs[i].model)->signature;
        if (signature && strcmp(signature, key) == 0)
            return &interpreter->graphs[i];
    }
    return NULL;
}

TfLiteSignatureRunner *TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter *interpreter,
                                                           const char *key)
{
    graph *g = find_graph(interpreter, key);
    if (!g || graph_open(g) != kTfLiteOk)
        return NULL;
    size_t count = (size_t)g->inputs.count + (size_t)g->outputs.count;
    TfLiteSignatureRunner *runner =
        allocate(errors_of(g), 1, sizeof *runner + count * sizeof(named_tensor));
    if (runner) {
        runner->graph = g;
        runner->inputs = list_ports(g, &g->inputs, rp_model_get_input, runner->ports);
        runner->outputs =
            list_ports(g, &g->outputs, rp_model_get_output, runner->ports + g->inputs.count);
    }
    return runner;
}

void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner *runner)
{
    free(runner);
}

size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner *runner)
{
    return runner->inputs.count;
}

size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner *runner)
{
    return runner->outputs.count;
}

const char *TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner *runner, int32_t input)
{
    return (size_t)input < runner->inputs.count ? runner->inputs.ports[input].name : NULL;
}

const char *TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner *runner, int32_t output)
{
    return (size_t)output < runner->outputs.count ? runner->outputs.ports[output].name : NULL;
}

static tensor *find_port(const TfLiteSignatureRunner *runner, const port_list *list,
                         const char *name)
{
    const named_tensor *found =
        bsearch(&(named_tensor){name}, list->ports, list->count, sizeof *found, by_name);
    if (!found)
        report(errors_of(runner->graph), "the signature has no %s '%s'",
               list == &runner->inputs ? "input" : "output", name);
    return found ? found->tensor : NULL;
}

TfLiteTensor *TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner *runner, const char *name)
{
    return (TfLiteTensor *)find_port(runner, &runner->inputs, name);
}

const TfLiteTensor *TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner *runner,
                                                         const char *name)
{
    return (const TfLiteTensor *)find_port(runner, &runner->outputs, name);
}

// Unlike an interpreter, a runner may change only the dimensions that are open.
TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner *runner, const char *name,
                                                    const int *dims, int32_t rank)
{
    tensor *t = find_port(runner, &runner->inputs, name);
    if (!t)
        return kTfLiteError;
    bool fits = rank == t->dims[0];
    for (int32_t axis = 0; fits && axis < rank; axis++)
        fits = t->declared->open_axes >> axis & 1 || dims[axis] == t->dims[1 + axis];
    return fits ? graph_resize(t, dims, rank)
                : report(errors_of(runner->graph),
                         "input '%s': only its open dimensions may change", name);
}

TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner *runner)
{
    return graph_allocate(runner->graph);
}

TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner *runner)
{
    return graph_invoke(runner->graph);
}

TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner *runner)
{
    return graph_cancel(runner->graph);
}
