/* What Triton calls: the lives of the backend, its models and their instances. */
#include "backend.h"
#include "common/stores.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

triton_error *TRITONBACKEND_Initialize(triton_backend *backend)
{
    uint32_t major, minor;
    TRY(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != TRITON_API_MAJOR || minor < TRITON_API_MINOR)
        return new_error(TRITON_UNSUPPORTED,
                         "this Triton has backend API %u.%u; qrt needs %d.%d or a later %d.x, as "
                         "in Triton 2.51",
                         major, minor, TRITON_API_MAJOR, TRITON_API_MINOR, TRITON_API_MAJOR);
    metric_families *families = NULL;
    triton_error *error = create_families(&families);
    if (!error)
        error = TRITONBACKEND_BackendSetState(backend, families);
    if (error)
        release_families(families);
    return error;
}

triton_error *TRITONBACKEND_Finalize(triton_backend *backend)
{
    void *families;
    TRY(TRITONBACKEND_BackendState(backend, &families));
    release_families(families);
    return NULL;
}

/* Otherwise Triton makes an instance for each CUDA device. qrt places its own work. */
triton_error *TRITONBACKEND_GetBackendAttribute(triton_backend *backend,
                                                triton_attributes *attributes)
{
    (void)backend;
    return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(attributes, TRITON_CPU_INSTANCES,
                                                                   0, NULL, 0);
}

static triton_error *read_config(served_model *served)
{
    triton_message *message;
    const char *text;
    size_t bytes;
    TRY(TRITONBACKEND_ModelConfig(served->triton, TRITON_CONFIG_FORMAT, &message));
    triton_error *error = TRITONSERVER_MessageSerializeToJson(message, &text, &bytes);
    json_error_t fault;
    if (!error && !(served->config = json_loadb(text, bytes, 0, &fault)))
        error = new_error(TRITON_INTERNAL, "cannot read the configuration: %s", fault.text);
    log_error(TRITONSERVER_MessageDelete(message));
    return error ? error : read_settings(served->config, &served->settings);
}

static triton_error *identify(served_model *served)
{
    triton_backend *backend;
    void *families;
    uint64_t version;
    const char *repository;
    TRY(TRITONBACKEND_ModelBackend(served->triton, &backend));
    TRY(TRITONBACKEND_BackendState(backend, &families));
    TRY(TRITONBACKEND_ModelName(served->triton, &served->name));
    TRY(TRITONBACKEND_ModelVersion(served->triton, &version));
    TRY(TRITONBACKEND_ModelRepository(served->triton, &(int){0}, &repository));
    served->families = families;
    (void)snprintf(served->version, sizeof served->version, "%" PRIu64, version);
    char *directory;
    if (asprintf(&directory, "%s/%s", repository, served->version) < 0)
        return out_of_memory();
    served->directory = directory;
    return NULL;
}

static void log_fault(void *served, const char *message)
{
    log_line(TRITON_WARNING, "%s: %s", ((const served_model *)served)->name, message);
}

static triton_error *create_context(served_model *served)
{
    const settings *s = &served->settings;
    TRY(error_of(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = (int)s->threads),
                                    &served->context)));
    TRY(error_of(qrt_context_set_log(served->context, log_fault, served)));
    /* Counting the devices starts the OpenCL drivers. "reference" and "cpu" come first. */
    const bool stays_on_host = strcmp(s->device, "cpu") == 0 || strcmp(s->device, "reference") == 0;
    served->device_count = stays_on_host ? 2 : qrt_device_count(served->context);
    return NULL;
}

static triton_error *load(served_model *served, qrt_model **model)
{
    TRY(identify(served));
    TRY(read_config(served));
    TRY(create_context(served));
    char *path;
    if (asprintf(&path, "%s/%s", served->directory, served->settings.file) < 0)
        return out_of_memory();
    const qrt_status status =
        load_model_from(path, served->settings.store, (size_t)served->settings.cache_bytes, model);
    free(path);
    TRY(error_of(status));
    TRY(complete_config(served, *model));
    TRY(create_model_metrics(served, *model));
    TRY(apply_first_deltas(served, model));
    TRY(error_of(qrt_live_model_create(*model, &served->live)));
    return start_watcher(served);
}

static void release_model(served_model *served)
{
    if (!served)
        return;
    release_watcher(served->watcher);
    release_model_metrics(served->metrics);
    qrt_live_model_release(served->live);
    qrt_context_release(served->context);
    json_decref(served->config);
    free(served->directory);
    free(served);
}

triton_error *TRITONBACKEND_ModelInitialize(triton_model *model)
{
    served_model *served = malloc(sizeof *served);
    if (!served)
        return out_of_memory();
    *served = (served_model){.triton = model,
                             .queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                       .has_work = PTHREAD_COND_INITIALIZER,
                                       .has_room = PTHREAD_COND_INITIALIZER}};
    qrt_model *loaded = NULL;
    triton_error *error = load(served, &loaded);
    qrt_model_release(loaded);
    if (!error)
        error = TRITONBACKEND_ModelSetState(model, served);
    if (error)
        release_model(served);
    return error;
}

triton_error *TRITONBACKEND_ModelFinalize(triton_model *model)
{
    void *served;
    TRY(TRITONBACKEND_ModelState(model, &served));
    release_model(served);
    return NULL;
}

static qrt_status open_session(instance *self)
{
    const served_model *served = self->model;
    qrt_stream *stream;
    qrt_status status = qrt_stream_create(served->context, served->settings.device, &stream);
    if (status == QRT_OK)
        status = qrt_session_follow(served->live, stream, &self->session);
    qrt_stream_release(stream);
    return status;
}

/* Compiling a kernel may take far longer than running it, so the deadline is for requests alone. */
static triton_error *warm_up(const instance *self)
{
    const served_model *served = self->model;
    const double deadline = served->settings.deadline_seconds;
    if (deadline < QRT_DEFAULT_DEADLINE_SECONDS)
        TRY(error_of(qrt_context_set_deadline(served->context, QRT_DEFAULT_DEADLINE_SECONDS)));
    const qrt_status status = qrt_batcher_warm_up(self->batcher);
    triton_error *error = error_of(status);
    log_error(error_of(qrt_context_set_deadline(served->context, deadline)));
    return error;
}

static triton_error *set_up(instance *self)
{
    triton_model *model;
    void *state;
    TRY(TRITONBACKEND_ModelInstanceModel(self->triton, &model));
    TRY(TRITONBACKEND_ModelState(model, &state));
    const served_model *served = self->model = state;
    const settings *s = &served->settings;
    TRY(error_of(open_session(self)));
    TRY(error_of(qrt_session_set_memory_limit(self->session, (size_t)s->memory_limit)));
    TRY(error_of(qrt_stream_create(served->context, "cpu", &self->host)));
    TRY(error_of(qrt_batcher_create(
        self->session,
        QRT_PARAMS(qrt_batcher_params, .max_batch = s->max_batch, .cpu_takes_over = true),
        &self->batcher)));
    const qrt_graph *graph = qrt_model_graph(qrt_session_model(self->session));
    const size_t inputs = qrt_graph_describe(graph)->input_count * MAX_REQUESTS;
    if (!(self->inputs = (qrt_tensor **)calloc(inputs + 1, sizeof(qrt_tensor *))))
        return out_of_memory();
    TRY(warm_up(self));
    TRY(create_instance_metrics(self));
    const char *obstacle = qrt_batcher_obstacle(self->batcher);
    if (obstacle)
        log_line(TRITON_WARNING, "%s: requests run one by one, since %s", served->name, obstacle);
    return obstacle || s->triton_batches ? NULL : start_worker(self);
}

static void release_instance(instance *self)
{
    if (!self)
        return;
    stop_worker(self);
    qrt_batcher_release(self->batcher);
    qrt_session_release(self->session);
    qrt_stream_release(self->host);
    release_instance_metrics(self->metrics);
    free((void *)self->inputs);
    free(self);
}

triton_error *TRITONBACKEND_ModelInstanceInitialize(triton_instance *triton)
{
    instance *self = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->triton = triton;
    triton_error *error = set_up(self);
    if (!error)
        error = TRITONBACKEND_ModelInstanceSetState(triton, self);
    if (error)
        release_instance(self);
    return error;
}

triton_error *TRITONBACKEND_ModelInstanceFinalize(triton_instance *triton)
{
    void *self;
    TRY(TRITONBACKEND_ModelInstanceState(triton, &self));
    release_instance(self);
    return NULL;
}

triton_error *TRITONBACKEND_ModelInstanceExecute(triton_instance *triton, triton_request **requests,
                                                 uint32_t count)
{
    void *self;
    TRY(TRITONBACKEND_ModelInstanceState(triton, &self));
    accept_requests(self, requests, count);
    return NULL;
}
