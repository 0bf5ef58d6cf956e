// An interpreter's options. REDPOLL_DEVICE chooses the device, so a delegate has no say in that.
#include <stdlib.h>

#include "objects.h"

// Every delegate, whichever library made it, begins with a pointer for its maker's use.
struct TfLiteDelegate {
    const void *maker;
    int32_t threads;
};

static const char this_library;

TfLiteInterpreterOptions *TfLiteInterpreterOptionsCreate(void)
{
    return allocate(NULL, 1, sizeof(TfLiteInterpreterOptions));
}

TfLiteInterpreterOptions *TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions *options)
{
    TfLiteInterpreterOptions *copy = TfLiteInterpreterOptionsCreate();
    if (copy)
        *copy = *options;
    return copy;
}

void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions *options)
{
    free(options);
}

void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions *options, int32_t count)
{
    options->threads = count;
}

void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions *options,
                                              TfLiteReporter *callback, void *user_data)
{
    options->errors = (reporter){callback, user_data};
}

TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions *options,
                                                        bool enable)
{
    options->may_cancel = enable;
    return kTfLiteOk;
}

void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions *options,
                                         TfLiteDelegate *delegate)
{
    if (delegate && delegate->maker == &this_library)
        options->delegate_threads = delegate->threads;
}

void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions *options, bool enable)
{
    (void)options, (void)enable;
}

void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions *options,
                                                       bool enable)
{
    (void)options, (void)enable;
}

TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter *interpreter,
                                                      TfLiteDelegate *delegate)
{
    (void)interpreter, (void)delegate;
    return kTfLiteOk;
}

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void)
{
    return (TfLiteXNNPackDelegateOptions){0};
}

TfLiteDelegate *TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions *options)
{
    TfLiteDelegate *delegate = allocate(NULL, 1, sizeof *delegate);
    if (delegate)
        *delegate = (TfLiteDelegate){&this_library, options ? options->num_threads : 0};
    return delegate;
}

void TfLiteXNNPackDelegateDelete(TfLiteDelegate *delegate)
{
    free(delegate);
}
