/* The part of Triton's C API that this backend uses. The names and numbers are Triton's.
 *
 * A function gives NULL for success, or an error that the caller must delete or pass on. What it
 * gives through a pointer is borrowed, unless a comment says otherwise. */
#ifndef QRT_TRITON_API_H
#define QRT_TRITON_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The backend API that this was tested with. A later minor version only adds to it. */
enum { TRITON_API_MAJOR = 1, TRITON_API_MINOR = 19 };

typedef struct triton_error triton_error;
typedef struct triton_message triton_message;
typedef struct triton_label triton_label;
typedef struct triton_metric_family triton_metric_family;
typedef struct triton_metric triton_metric;
typedef struct triton_backend triton_backend;
typedef struct triton_attributes triton_attributes;
typedef struct triton_model triton_model;
typedef struct triton_instance triton_instance;
typedef struct triton_request triton_request;
typedef struct triton_input triton_input;
typedef struct triton_response triton_response;
typedef struct triton_output triton_output;

typedef enum triton_code {
    TRITON_INTERNAL = 1,
    TRITON_INVALID_ARGUMENT = 3,
    TRITON_UNAVAILABLE = 4,
    TRITON_UNSUPPORTED = 5
} triton_code;

typedef enum triton_dtype {
    TRITON_NO_DTYPE = 0,
    TRITON_BOOL = 1,
    TRITON_UINT8 = 2,
    TRITON_INT8 = 6,
    TRITON_INT32 = 8,
    TRITON_INT64 = 9,
    TRITON_FP16 = 10,
    TRITON_FP32 = 11,
    TRITON_FP64 = 12,
    TRITON_BF16 = 14
} triton_dtype;

typedef enum triton_memory { TRITON_HOST, TRITON_PINNED_HOST, TRITON_CUDA } triton_memory;
typedef enum triton_log_level { TRITON_INFO, TRITON_WARNING, TRITON_ERROR } triton_log_level;

enum {
    TRITON_COUNTER = 0,      /* A kind of metric. */
    TRITON_STRING_LABEL = 0, /* A type of parameter. */
    TRITON_CPU_INSTANCES = 1,
    TRITON_CONFIG_FORMAT = 1, /* The JSON of a model's configuration. */
    TRITON_LAST_RESPONSE = 1,
    TRITON_RELEASE_ALL = 1
};

triton_error *TRITONSERVER_ErrorNew(triton_code code, const char *message);
const char *TRITONSERVER_ErrorMessage(triton_error *error);
void TRITONSERVER_ErrorDelete(triton_error *error);
triton_error *TRITONSERVER_LogMessage(triton_log_level level, const char *file, int line,
                                      const char *message);

triton_error *TRITONSERVER_MessageNewFromSerializedJson(triton_message **owned, const char *json,
                                                        size_t bytes);
triton_error *TRITONSERVER_MessageSerializeToJson(triton_message *message, const char **json,
                                                  size_t *bytes);
triton_error *TRITONSERVER_MessageDelete(triton_message *message);

/* Metrics of one family with equal labels are one series. A family must outlive its metrics. */
triton_label *TRITONSERVER_ParameterNew(const char *name, int type, const void *value);
void TRITONSERVER_ParameterDelete(triton_label *label);
triton_error *TRITONSERVER_MetricFamilyNew(triton_metric_family **owned, int kind, const char *name,
                                           const char *description);
triton_error *TRITONSERVER_MetricFamilyDelete(triton_metric_family *family);
triton_error *TRITONSERVER_MetricNew(triton_metric **owned, triton_metric_family *family,
                                     triton_label *const *labels, uint64_t count);
triton_error *TRITONSERVER_MetricIncrement(triton_metric *metric, double amount);
triton_error *TRITONSERVER_MetricDelete(triton_metric *metric);

triton_error *TRITONBACKEND_ApiVersion(uint32_t *major, uint32_t *minor);
triton_error *TRITONBACKEND_BackendState(triton_backend *backend, void **state);
triton_error *TRITONBACKEND_BackendSetState(triton_backend *backend, void *state);
triton_error *TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(triton_attributes *attributes,
                                                                      int kind, uint64_t count,
                                                                      const uint64_t *devices,
                                                                      uint64_t device_count);

triton_error *TRITONBACKEND_ModelBackend(triton_model *model, triton_backend **backend);
triton_error *TRITONBACKEND_ModelName(triton_model *model, const char **name);
triton_error *TRITONBACKEND_ModelVersion(triton_model *model, uint64_t *version);
triton_error *TRITONBACKEND_ModelRepository(triton_model *model, int *kind, const char **directory);
triton_error *TRITONBACKEND_ModelAutoCompleteConfig(triton_model *model, bool *is_allowed);
triton_error *TRITONBACKEND_ModelConfig(triton_model *model, uint32_t format,
                                        triton_message **owned);
/* Takes only the inputs, the outputs, the batch size and the scheduler from the message. */
triton_error *TRITONBACKEND_ModelSetConfig(triton_model *model, uint32_t format,
                                           triton_message *config);
triton_error *TRITONBACKEND_ModelState(triton_model *model, void **state);
triton_error *TRITONBACKEND_ModelSetState(triton_model *model, void *state);

triton_error *TRITONBACKEND_ModelInstanceModel(triton_instance *instance, triton_model **model);
triton_error *TRITONBACKEND_ModelInstanceState(triton_instance *instance, void **state);
triton_error *TRITONBACKEND_ModelInstanceSetState(triton_instance *instance, void *state);
/* The times are nanoseconds of the monotonic clock. */
triton_error *TRITONBACKEND_ModelInstanceReportStatistics(triton_instance *instance,
                                                          triton_request *request, bool succeeded,
                                                          uint64_t began, uint64_t compute_began,
                                                          uint64_t compute_ended, uint64_t ended);
triton_error *TRITONBACKEND_ModelInstanceReportBatchStatistics(triton_instance *instance,
                                                               uint64_t batch, uint64_t began,
                                                               uint64_t compute_began,
                                                               uint64_t compute_ended,
                                                               uint64_t ended);

triton_error *TRITONBACKEND_RequestInput(triton_request *request, const char *name,
                                         triton_input **input);
triton_error *TRITONBACKEND_RequestOutputCount(triton_request *request, uint32_t *count);
triton_error *TRITONBACKEND_RequestOutputName(triton_request *request, uint32_t index,
                                              const char **name);
/* A request keeps its model loaded until this call, which any thread may make. */
triton_error *TRITONBACKEND_RequestRelease(triton_request *request, uint32_t flags);

/* `bytes` is what the client sent, which need not fit the shape. It may lie in several pieces. */
triton_error *TRITONBACKEND_InputProperties(triton_input *input, const char **name,
                                            triton_dtype *dtype, const int64_t **shape,
                                            uint32_t *rank, uint64_t *bytes, uint32_t *pieces);
/* `memory` and `device` say what is wanted, and then what was given. */
triton_error *TRITONBACKEND_InputBuffer(triton_input *input, uint32_t piece, const void **data,
                                        uint64_t *bytes, triton_memory *memory, int64_t *device);

triton_error *TRITONBACKEND_ResponseNew(triton_response **owned, triton_request *request);
triton_error *TRITONBACKEND_ResponseOutput(triton_response *response, triton_output **output,
                                           const char *name, triton_dtype dtype,
                                           const int64_t *shape, uint32_t rank);
triton_error *TRITONBACKEND_OutputBuffer(triton_output *output, void **data, uint64_t bytes,
                                         triton_memory *memory, int64_t *device);
/* Takes over the response, but not `failure`. */
triton_error *TRITONBACKEND_ResponseSend(triton_response *response, uint32_t flags,
                                         triton_error *failure);

/* What Triton calls. It finalizes a model or an instance even if that failed to initialize. */
#pragma GCC visibility push(default)
triton_error *TRITONBACKEND_Initialize(triton_backend *backend);
triton_error *TRITONBACKEND_Finalize(triton_backend *backend);
triton_error *TRITONBACKEND_GetBackendAttribute(triton_backend *backend,
                                                triton_attributes *attributes);
triton_error *TRITONBACKEND_ModelInitialize(triton_model *model);
triton_error *TRITONBACKEND_ModelFinalize(triton_model *model);
triton_error *TRITONBACKEND_ModelInstanceInitialize(triton_instance *triton);
triton_error *TRITONBACKEND_ModelInstanceFinalize(triton_instance *triton);
/* Success passes the requests to the backend, which may answer them later. */
triton_error *TRITONBACKEND_ModelInstanceExecute(triton_instance *triton, triton_request **requests,
                                                 uint32_t count);
#pragma GCC visibility pop

#endif
