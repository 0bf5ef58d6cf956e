// The calls for a program's own kernels, delegates and buffers, which Redpoll lacks. Each fails by
// name. They are declared with only the parameters that they read, since in C a caller may pass
// more.
#include "objects.h"

// These return nothing, so it is the interpreter's creation that fails.
#define LACKING_OPTION(name)                             \
    RP_API void name(TfLiteInterpreterOptions *options); \
    void name(TfLiteInterpreterOptions *options)         \
    {                                                    \
        options->lacking = #name;                        \
    }

#define LACKING_METHOD(name)                                        \
    RP_API TfLiteStatus name(const TfLiteInterpreter *interpreter); \
    TfLiteStatus name(const TfLiteInterpreter *interpreter)         \
    {                                                               \
        return report_lacking(&interpreter->options.errors, #name); \
    }

#define LACKING_CONSTRUCTOR(name)    \
    RP_API void *name(void);         \
    void *name(void)                 \
    {                                \
        report_lacking(NULL, #name); \
        return NULL;                 \
    }

TfLiteStatus report_lacking(const reporter *to, const char *call)
{
    return report(to, "Redpoll's libtensorflowlite_c lacks %s", call);
}

LACKING_OPTION(TfLiteInterpreterOptionsAddBuiltinOp)
LACKING_OPTION(TfLiteInterpreterOptionsAddCustomOp)
LACKING_OPTION(TfLiteInterpreterOptionsAddOperator)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolver)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolverExternal)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolverExternalWithFallback)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolverV1)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolverV2)
LACKING_OPTION(TfLiteInterpreterOptionsSetOpResolverV3)
LACKING_OPTION(TfLiteInterpreterOptionsSetTelemetryProfiler)

LACKING_METHOD(TfLiteInterpreterEnsureTensorDataIsReadable)
LACKING_METHOD(TfLiteInterpreterGetBufferHandle)
LACKING_METHOD(TfLiteInterpreterSetBufferHandle)
LACKING_METHOD(TfLiteInterpreterSetCustomAllocationForTensor)

LACKING_CONSTRUCTOR(TfLiteInterpreterCreateWithSelectedOps)
LACKING_CONSTRUCTOR(TfLiteOpaqueDelegateCreate)
LACKING_CONSTRUCTOR(TfLiteOperatorCreate)
