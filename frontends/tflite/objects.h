// What lies behind the handles of TFLite's C interface.
#ifndef RP_FRONTENDS_TFLITE_OBJECTS_H
#define RP_FRONTENDS_TFLITE_OBJECTS_H

#include "c_api.h"
#include "redpoll/redpoll.h"

// Where errors go. As in TFLite, that is the standard error stream unless the program has a
// callback.
typedef struct reporter {
    TfLiteReporter *callback;
    void *user_data;
} reporter;

// Returns kTfLiteError.
TfLiteStatus report(const reporter *to, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Reports the library's latest failure, if `status` is one.
TfLiteStatus report_status(const reporter *to, rp_status status);

// Reports that Redpoll lacks a function of the interface.
TfLiteStatus report_lacking(const reporter *to, const char *call);

// Returns zeroed memory, or reports that there is none.
void *allocate(const reporter *to, size_t count, size_t size);

// The first graph is the file's first subgraph. The others are its remaining signatures.
struct TfLiteModel {
    size_t graph_count;
    rp_model *graphs[];
};

struct TfLiteInterpreterOptions {
    int32_t threads, delegate_threads;
    bool may_cancel;
    reporter errors;
    const char
        *lacking; // A call that would have changed results, had Redpoll been able to obey it.
};

typedef struct graph graph;

typedef struct tensor {
    TfLiteTensor shown; // It comes first, so that a program's pointer is also one to this.
    graph *owner;
    const rp_model_tensor *declared;
    rp_tensor *storage; // Only an input or output has this, and only once it is allocated.

    // `shown` points to these.
    int dims[1 + RP_MAX_RANK], dims_signature[1 + RP_MAX_RANK];
    struct {
        int count;
        float first;
    } scales;
    int zero_points[2];
    struct {
        void *scales, *zero_points;
        int32_t axis;
    } affine;
} tensor;

void tensor_describe(tensor *t, graph *owner, const rp_model_tensor *declared);

// Gives the tensor a shape. If that differs from the last, it loses its storage.
TfLiteStatus tensor_reshape(tensor *t, size_t rank, const int64_t *shape);

// Gives the tensor storage, unless it has some. Its address holds until the shape changes.
TfLiteStatus tensor_allocate(tensor *t);

// Writes a variable tensor's first value.
TfLiteStatus tensor_reset(tensor *t);

// Indices into a graph's tensors.
typedef struct tensor_list {
    int *indices;
    int32_t count;
} tensor_list;

// One entry point of an interpreter. It has a session and tensors once it is opened.
struct graph {
    TfLiteInterpreter *interpreter;
    rp_model *model;
    rp_session *session;
    tensor *tensors;
    int tensor_count;
    tensor_list inputs, outputs, variables;
    bool is_allocated;
};

struct TfLiteInterpreter {
    TfLiteInterpreterOptions options;
    size_t graph_count;
    graph *graphs; // They are in the model's order.
};

// Opening a graph again does nothing. It shares its variables with the graphs that are open
// already.
TfLiteStatus graph_open(graph *g);
void graph_close(graph *g);

// Returns NULL if `position` is not in the list.
tensor *graph_tensor(const graph *g, const tensor_list *list, int32_t position);

TfLiteStatus graph_resize(tensor *input, const int *dims, int32_t rank);
TfLiteStatus graph_allocate(graph *g);
TfLiteStatus graph_reset_variables(graph *g);
TfLiteStatus graph_invoke(graph *g);
TfLiteStatus graph_cancel(const graph *g);

static inline const reporter *errors_of(const graph *g)
{
    return &g->interpreter->options.errors;
}

#endif
