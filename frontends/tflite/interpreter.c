// Interpreters. Their own calls are about the file's first subgraph.
#include <stdlib.h>

#include "objects.h"

TfLiteInterpreter *TfLiteInterpreterCreate(const TfLiteModel *model,
                                           const TfLiteInterpreterOptions *options)
{
    TfLiteInterpreterOptions chosen = options ? *options : (TfLiteInterpreterOptions){0};
    if (chosen.lacking)
        report_lacking(&chosen.errors, chosen.lacking);
    if (!model || chosen.lacking)
        return NULL;
    TfLiteInterpreter *interpreter = allocate(&chosen.errors, 1, sizeof *interpreter);
    if (!interpreter)
        return NULL;
    interpreter->options = chosen;
    interpreter->graphs = allocate(&chosen.errors, model->graph_count, sizeof(graph));
    if (!interpreter->graphs) {
        free(interpreter);
        return NULL;
    }
    for (size_t i = 0; i < model->graph_count; i++)
        interpreter->graphs[i] = (graph){interpreter, rp_model_retain(model->graphs[i])};
    interpreter->graph_count = model->graph_count;
    if (graph_open(interpreter->graphs) == kTfLiteOk)
        return interpreter;
    TfLiteInterpreterDelete(interpreter);
    return NULL;
}

void TfLiteInterpreterDelete(TfLiteInterpreter *interpreter)
{
    if (!interpreter)
        return;
    for (size_t i = 0; i < interpreter->graph_count; i++) {
        graph_close(&interpreter->graphs[i]);
        rp_model_release(interpreter->graphs[i].model);
    }
    free(interpreter->graphs);
    free(interpreter);
}

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter *interpreter)
{
    return interpreter->graphs->inputs.count;
}

int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter *interpreter)
{
    return interpreter->graphs->outputs.count;
}

int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter *interpreter)
{
    return interpreter->graphs->variables.count;
}

const int *TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter *interpreter)
{
    return interpreter->graphs->inputs.indices;
}

const int *TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter *interpreter)
{
    return interpreter->graphs->outputs.indices;
}

static int32_t index_at(const tensor_list *list, int32_t position)
{
    return position >= 0 && position < list->count ? list->indices[position] : -1;
}

int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter *interpreter, int32_t input)
{
    return index_at(&interpreter->graphs->inputs, input);
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter *interpreter, int32_t output)
{
    return index_at(&interpreter->graphs->outputs, output);
}

TfLiteTensor *TfLiteInterpreterGetTensor(const TfLiteInterpreter *interpreter, int index)
{
    const graph *g = interpreter->graphs;
    return index >= 0 && index < g->tensor_count ? &g->tensors[index].shown : NULL;
}

TfLiteTensor *TfLiteInterpreterGetInputTensor(const TfLiteInterpreter *interpreter, int32_t input)
{
    return TfLiteInterpreterGetTensor(interpreter, index_at(&interpreter->graphs->inputs, input));
}

const TfLiteTensor *TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter *interpreter,
                                                     int32_t output)
{
    return TfLiteInterpreterGetTensor(interpreter, index_at(&interpreter->graphs->outputs, output));
}

TfLiteTensor *TfLiteInterpreterGetVariableTensor(const TfLiteInterpreter *interpreter,
                                                 int32_t variable)
{
    return TfLiteInterpreterGetTensor(interpreter,
                                      index_at(&interpreter->graphs->variables, variable));
}

TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter *interpreter, int32_t input,
                                                const int *dims, int32_t rank)
{
    const graph *g = interpreter->graphs;
    tensor *t = graph_tensor(g, &g->inputs, input);
    return t ? graph_resize(t, dims, rank)
             : report(errors_of(g), "the model has no input %d", input);
}

TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter *interpreter)
{
    return graph_allocate(interpreter->graphs);
}

TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter *interpreter)
{
    return graph_invoke(interpreter->graphs);
}

TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter *interpreter)
{
    return graph_cancel(interpreter->graphs);
}

TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter *interpreter)
{
    return graph_reset_variables(interpreter->graphs);
}
