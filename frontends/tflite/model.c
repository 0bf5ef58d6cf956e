// Models. Every signature is loaded at once, since the file may be gone when a runner asks for it.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

// The release of TFLite whose interface this is.
const char *TfLiteVersion(void)
{
    return "2.17.1";
}

const char *TfLiteExtensionApisVersion(void)
{
    return TfLiteVersion();
}

int TfLiteSchemaVersion(void)
{
    return 3;
}

// It has either a path, or bytes that the program keeps for as long as it uses them.
typedef struct source {
    const char *path;
    const void *data;
    size_t size;
} source;

static TfLiteStatus load_graph(const source *from, const char *signature, const reporter *errors,
                               rp_model **out_graph)
{
    rp_model_options options = {sizeof options, .borrow_memory = true, .signature = signature,
                                .open_inputs = true};
    return report_status(
        errors, from->path ? rp_model_load(from->path, &options, out_graph)
                           : rp_model_load_memory(from->data, from->size, &options, out_graph));
}

static TfLiteModel *load(const source *from, const reporter *errors)
{
    rp_model *first;
    if (load_graph(from, "", errors, &first) != kTfLiteOk)
        return NULL;
    const rp_model_info *info = rp_model_get_info(first);
    size_t count = 0;
    while (rp_model_get_signature(first, count))
        count++;
    TfLiteModel *model = NULL;
    if (strcmp(info->format, "tflite") == 0)
        model = allocate(errors, 1, sizeof *model + (1 + count) * sizeof(rp_model *));
    else
        report(errors, "expected a TFLite model, but its format is %s", info->format);
    if (!model) {
        rp_model_release(first);
        return NULL;
    }

    model->graphs[model->graph_count++] = first;
    for (size_t i = 0; i < count; i++) {
        const char *key = rp_model_get_signature(first, i);
        if (info->signature && strcmp(key, info->signature) == 0)
            continue;
        if (load_graph(from, key, errors, &model->graphs[model->graph_count++]) != kTfLiteOk) {
            TfLiteModelDelete(model);
            return NULL;
        }
    }
    return model;
}

TfLiteModel *TfLiteModelCreateWithErrorReporter(const void *data, size_t size,
                                                TfLiteReporter *callback, void *user_data)
{
    return load(&(source){.data = data, .size = size}, &(reporter){callback, user_data});
}

TfLiteModel *TfLiteModelCreate(const void *data, size_t size)
{
    return TfLiteModelCreateWithErrorReporter(data, size, NULL, NULL);
}

TfLiteModel *TfLiteModelCreateFromFileWithErrorReporter(const char *path, TfLiteReporter *callback,
                                                        void *user_data)
{
    return load(&(source){.path = path}, &(reporter){callback, user_data});
}

TfLiteModel *TfLiteModelCreateFromFile(const char *path)
{
    return TfLiteModelCreateFromFileWithErrorReporter(path, NULL, NULL);
}

void TfLiteModelDelete(TfLiteModel *model)
{
    for (size_t i = 0; model && i < model->graph_count; i++)
        rp_model_release(model->graphs[i]);
    free(model);
}
