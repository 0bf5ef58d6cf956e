// The part of TFLite's C interface that libtensorflowlite_c.so has. Programs are built with
// TFLite's own headers, so the names and layouts here are fixed.
// tests/python/tflite/test_tflite_library.py checks them against TFLite's library.
#ifndef RP_FRONTENDS_TFLITE_C_API_H
#define RP_FRONTENDS_TFLITE_C_API_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/status.h"

typedef enum TfLiteStatus {
    kTfLiteOk = 0,
    kTfLiteError = 1,
    kTfLiteCancelled = 8,
} TfLiteStatus;

typedef int TfLiteType;

typedef struct TfLiteQuantizationParams {
    float scale;
    int32_t zero_point;
} TfLiteQuantizationParams;

// The headers declare a tensor as opaque in one place and in full in another, so programs also read
// its fields. A list is its length, followed by its elements.
typedef struct TfLiteTensor {
    TfLiteType type;
    void *data;
    int *dims;
    TfLiteQuantizationParams params;
    int allocation_type;
    size_t bytes;
    const void *allocation;
    const char *name;
    void *delegate;
    int buffer_handle;
    bool data_is_stale;
    bool is_variable;
    struct {
        int type;
        void *params;
    } quantization;
    void *sparsity;
    const int *dims_signature;
} TfLiteTensor;

// These options have grown from release to release. The library writes and reads only this much.
typedef struct TfLiteXNNPackDelegateOptions {
    int32_t num_threads;
    uint32_t others[5];
} TfLiteXNNPackDelegateOptions;

typedef struct TfLiteModel TfLiteModel;
typedef struct TfLiteInterpreterOptions TfLiteInterpreterOptions;
typedef struct TfLiteInterpreter TfLiteInterpreter;
typedef struct TfLiteSignatureRunner TfLiteSignatureRunner;
typedef struct TfLiteDelegate TfLiteDelegate;

typedef void TfLiteReporter(void *user_data, const char *format, va_list arguments);

RP_API const char *TfLiteVersion(void);
RP_API const char *TfLiteExtensionApisVersion(void);
RP_API int TfLiteSchemaVersion(void);

RP_API TfLiteModel *TfLiteModelCreate(const void *data, size_t size);
RP_API TfLiteModel *TfLiteModelCreateWithErrorReporter(const void *data, size_t size,
                                                       TfLiteReporter *callback, void *user_data);
RP_API TfLiteModel *TfLiteModelCreateFromFile(const char *path);
RP_API TfLiteModel *TfLiteModelCreateFromFileWithErrorReporter(const char *path,
                                                               TfLiteReporter *callback,
                                                               void *user_data);
RP_API void TfLiteModelDelete(TfLiteModel *model);

RP_API TfLiteInterpreterOptions *TfLiteInterpreterOptionsCreate(void);
RP_API TfLiteInterpreterOptions *
TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions *options);
RP_API void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions *options);
RP_API void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions *options, int32_t count);
RP_API void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions *options,
                                                     TfLiteReporter *callback, void *user_data);
RP_API TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions *options,
                                                               bool enable);
RP_API void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions *options,
                                                TfLiteDelegate *delegate);
RP_API void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions *options, bool enable);
RP_API void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions *options,
                                                              bool enable);

RP_API TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void);
RP_API TfLiteDelegate *TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions *options);
RP_API void TfLiteXNNPackDelegateDelete(TfLiteDelegate *delegate);

RP_API TfLiteInterpreter *TfLiteInterpreterCreate(const TfLiteModel *model,
                                                  const TfLiteInterpreterOptions *options);
RP_API void TfLiteInterpreterDelete(TfLiteInterpreter *interpreter);
RP_API TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter *interpreter,
                                                             TfLiteDelegate *delegate);
RP_API int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter *interpreter);
RP_API int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter *interpreter);
RP_API int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter *interpreter);
RP_API const int *TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter *interpreter);
RP_API const int *TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter *interpreter);
RP_API int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter *interpreter,
                                                    int32_t input);
RP_API int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter *interpreter,
                                                     int32_t output);
RP_API TfLiteTensor *TfLiteInterpreterGetTensor(const TfLiteInterpreter *interpreter, int index);
RP_API TfLiteTensor *TfLiteInterpreterGetInputTensor(const TfLiteInterpreter *interpreter,
                                                     int32_t input);
RP_API const TfLiteTensor *TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter *interpreter,
                                                            int32_t output);
RP_API TfLiteTensor *TfLiteInterpreterGetVariableTensor(const TfLiteInterpreter *interpreter,
                                                        int32_t variable);
RP_API TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter *interpreter,
                                                       int32_t input, const int *dims,
                                                       int32_t rank);
RP_API TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter *interpreter);
RP_API TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter *interpreter);
RP_API TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter *interpreter);
RP_API TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter *interpreter);

RP_API int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter *interpreter);
RP_API const char *TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter *interpreter,
                                                    int32_t index);
RP_API TfLiteSignatureRunner *
TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter *interpreter, const char *key);
RP_API void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner *runner);
RP_API size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner *runner);
RP_API size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner *runner);
RP_API const char *TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner *runner,
                                                     int32_t input);
RP_API const char *TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner *runner,
                                                      int32_t output);
RP_API TfLiteTensor *TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner *runner,
                                                         const char *name);
RP_API const TfLiteTensor *TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner *runner,
                                                                const char *name);
RP_API TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner *runner,
                                                           const char *name, const int *dims,
                                                           int32_t rank);
RP_API TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner *runner);
RP_API TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner *runner);
RP_API TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner *runner);

RP_API const char *TfLiteTypeGetName(TfLiteType type);
RP_API TfLiteType TfLiteTensorType(const TfLiteTensor *shown);
RP_API int32_t TfLiteTensorNumDims(const TfLiteTensor *shown);
RP_API int32_t TfLiteTensorDim(const TfLiteTensor *shown, int32_t axis);
RP_API size_t TfLiteTensorByteSize(const TfLiteTensor *shown);
RP_API void *TfLiteTensorData(const TfLiteTensor *shown);
RP_API const char *TfLiteTensorName(const TfLiteTensor *shown);
RP_API TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor *shown);
RP_API TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor *shown, const void *data, size_t size);
RP_API TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor *shown, void *data, size_t size);

#endif
