// The calls of the table that this front end serves. Each has the name and the type of its slot.
#ifndef FRONTENDS_ONNXRUNTIME_CALLS_H
#define FRONTENDS_ONNXRUNTIME_CALLS_H

#include "abi.h"

// status.c
OrtStatus *ort_CreateStatus(OrtErrorCode code, const char *message);
OrtErrorCode ort_GetErrorCode(const OrtStatus *status);
const char *ort_GetErrorMessage(const OrtStatus *status);
void ort_ReleaseStatus(OrtStatus *status);

// memory.c
OrtStatus *ort_GetAllocatorWithDefaultOptions(OrtAllocator **out);
OrtStatus *ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info,
                               OrtAllocator **out);
OrtStatus *ort_AllocatorAlloc(OrtAllocator *allocator, size_t size, void **out);
OrtStatus *ort_AllocatorFree(OrtAllocator *allocator, void *memory);
OrtStatus *ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out);
OrtStatus *ort_CreateMemoryInfo(const char *name, OrtAllocatorType type, int id,
                                OrtMemType memory_type, OrtMemoryInfo **out);
OrtStatus *ort_CreateCpuMemoryInfo(OrtAllocatorType type, OrtMemType memory_type,
                                   OrtMemoryInfo **out);
OrtStatus *ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device,
                                   uint32_t vendor, int32_t id, OrtDeviceMemoryType memory_type,
                                   size_t alignment, OrtAllocatorType type, OrtMemoryInfo **out);
void ort_ReleaseMemoryInfo(OrtMemoryInfo *info);
OrtStatus *ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out);
OrtStatus *ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out);
OrtStatus *ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out);
OrtStatus *ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out);
OrtStatus *ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out);
void ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out);
OrtStatus *ort_CreateArenaCfg(size_t most_bytes, int strategy, int first_bytes, int dead_bytes,
                              OrtArenaCfg **out);
OrtStatus *ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                OrtArenaCfg **out);
OrtStatus *ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out);

// values.c
void ort_ReleaseValue(OrtValue *value);
OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *info, void *data, size_t size,
                                              const int64_t *shape, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue **out);
OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                        size_t size, const int64_t *shape,
                                                        size_t rank, ONNXTensorElementDataType type,
                                                        OrtValue **out);
OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out);
OrtStatus *ort_IsTensor(const OrtValue *value, int *out);
OrtStatus *ort_HasValue(const OrtValue *value, int *out);
OrtStatus *ort_IsSparseTensor(const OrtValue *value, int *out);
OrtStatus *ort_GetValueType(const OrtValue *value, ONNXType *out);
OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out);
OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out);
OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out);
OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out);
OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                         ONNXTensorElementDataType *out_type,
                                                         const int64_t **out_shape,
                                                         size_t *out_rank);
OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **out);

// types.c
OrtStatus *ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out);
OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out);
void ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info);
OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out);
void ort_ReleaseTypeInfo(OrtTypeInfo *type);
OrtStatus *ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *type, ONNXType *out);
OrtStatus *ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *type,
                                        const OrtTensorTypeAndShapeInfo **out);
OrtStatus *ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *type, const OrtMapTypeInfo **out);
OrtStatus *ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *type,
                                              const OrtSequenceTypeInfo **out);
OrtStatus *ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *type,
                                              const OrtOptionalTypeInfo **out);
OrtStatus *ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType type);
OrtStatus *ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *shape, size_t rank);
OrtStatus *ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char *names[],
                                     size_t count);
OrtStatus *ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType *out);
bool ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info);
OrtStatus *ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out);
OrtStatus *ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *out, size_t room);
OrtStatus *ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char *out[],
                                     size_t room);
OrtStatus *ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out);

// environment.c
OrtStatus *ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level);
OrtStatus *ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(
    OrtLoggingFunction logger, void *logger_data, OrtLoggingLevel level, const char *log_id,
    const OrtThreadingOptions *threading, OrtEnv **out);
OrtStatus *ort_CreateEnvWithCustomLogger(OrtLoggingFunction logger, void *logger_data,
                                         OrtLoggingLevel level, const char *log_id, OrtEnv **out);
OrtStatus *ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *log_id,
                                              const OrtThreadingOptions *threading, OrtEnv **out);
OrtStatus *ort_CreateEnv(OrtLoggingLevel level, const char *log_id, OrtEnv **out);
void ort_ReleaseEnv(OrtEnv *env);
OrtStatus *ort_CreateThreadingOptions(OrtThreadingOptions **out);
OrtStatus *ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int count);
void ort_ReleaseThreadingOptions(OrtThreadingOptions *threading);
OrtStatus *ort_GetAvailableProviders(char ***out, int *out_count);
OrtStatus *ort_GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **out, size_t *out_count);

// options.c
OrtStatus *ort_CreateSessionOptions(OrtSessionOptions **out);
OrtStatus *ort_CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out);
void ort_ReleaseSessionOptions(OrtSessionOptions *options);
OrtStatus *ort_SetIntraOpNumThreads(OrtSessionOptions *options, int count);
OrtStatus *ort_DisablePerSessionThreads(OrtSessionOptions *options);
OrtStatus *ort_SetDeterministicCompute(OrtSessionOptions *options, bool is_deterministic);
OrtStatus *ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path);
OrtStatus *ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                              int64_t size);
OrtStatus *ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *text);
OrtStatus *ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out);
OrtStatus *ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *out,
                                     size_t *size);
OrtStatus *ort_CreateRunOptions(OrtRunOptions **out);
void ort_ReleaseRunOptions(OrtRunOptions *options);
OrtStatus *ort_RunOptionsSetTerminate(OrtRunOptions *options);
OrtStatus *ort_RunOptionsUnsetTerminate(OrtRunOptions *options);
OrtStatus *ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level);
OrtStatus *ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out);
OrtStatus *ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level);
OrtStatus *ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out);
OrtStatus *ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag);
OrtStatus *ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out);
OrtStatus *ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *text);
const char *ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key);

// session.c
OrtStatus *ort_CreateSession(const OrtEnv *env, const char *path, const OrtSessionOptions *options,
                             OrtSession **out);
OrtStatus *ort_CreateSessionFromArray(const OrtEnv *env, const void *data, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out);
OrtStatus *ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const char *path,
                                                          const OrtSessionOptions *options,
                                                          OrtPrepackedWeightsContainer *container,
                                                          OrtSession **out);
OrtStatus *ort_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *data, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **out);
void ort_ReleaseSession(OrtSession *session);
OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out_path);
OrtStatus *ort_SessionGetInputCount(const OrtSession *session, size_t *out);
OrtStatus *ort_SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                   char **out);
OrtStatus *ort_SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out);
OrtStatus *ort_SessionGetOutputCount(const OrtSession *session, size_t *out);
OrtStatus *ort_SessionGetOutputName(const OrtSession *session, size_t index,
                                    OrtAllocator *allocator, char **out);
OrtStatus *ort_SessionGetOutputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out);
OrtStatus *ort_SessionGetOverridableInitializerCount(const OrtSession *session, size_t *out);
OrtStatus *ort_SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                    OrtAllocator *allocator, char **out);
OrtStatus *ort_SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                        OrtTypeInfo **out);
OrtStatus *ort_SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                             size_t count);
OrtStatus *ort_SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                              size_t count);

// metadata.c
OrtStatus *ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out);
void ort_ReleaseModelMetadata(OrtModelMetadata *metadata);
OrtStatus *ort_ModelMetadataGetProducerName(const OrtModelMetadata *metadata,
                                            OrtAllocator *allocator, char **out);
OrtStatus *ort_ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                         char **out);
OrtStatus *ort_ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, char **out);
OrtStatus *ort_ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                      char **out);
OrtStatus *ort_ModelMetadataGetDescription(const OrtModelMetadata *metadata,
                                           OrtAllocator *allocator, char **out);
OrtStatus *ort_ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out);
OrtStatus *ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                    OrtAllocator *allocator, const char *key,
                                                    char **out);
OrtStatus *ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                     OrtAllocator *allocator, char ***out,
                                                     int64_t *out_count);

// run.c
OrtStatus *ort_Run(OrtSession *session, const OrtRunOptions *options,
                   const char *const *input_names, const OrtValue *const *inputs,
                   size_t input_count, const char *const *output_names, size_t output_count,
                   OrtValue **outputs);
OrtStatus *ort_RunAsync(OrtSession *session, const OrtRunOptions *options,
                        const char *const *input_names, const OrtValue *const *inputs,
                        size_t input_count, const char *const *output_names, size_t output_count,
                        OrtValue **outputs, RunAsyncCallbackFn callback, void *user_data);

// binding.c
OrtStatus *ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out);
void ort_ClearBoundInputs(OrtIoBinding *binding);
void ort_ClearBoundOutputs(OrtIoBinding *binding);
void ort_ReleaseIoBinding(OrtIoBinding *binding);
OrtStatus *ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value);
OrtStatus *ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value);
OrtStatus *ort_BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                  const OrtMemoryInfo *info);
OrtStatus *ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                              const OrtIoBinding *binding);
OrtStatus *ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator, char **out,
                                   size_t **out_lengths, size_t *out_count);
OrtStatus *ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                    OrtValue ***out, size_t *out_count);

// api.c
const char *ort_GetBuildInfoString(void);

#endif
