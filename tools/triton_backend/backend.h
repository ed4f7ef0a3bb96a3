/* The state of a served model and of its instances. docs/triton.md describes the backend. */
#ifndef QRT_TRITON_BACKEND_H
#define QRT_TRITON_BACKEND_H

#include "errors.h"

#include <qrt/qrt.h>

#include <jansson.h>
#include <pthread.h>
#include <time.h>

/* The most requests that are answered together, and that wait for that outside Triton's queue. */
#define MAX_REQUESTS 128

/* What config.pbtxt says. The texts belong to the model's `config`. */
typedef struct settings {
    const char *file, *device, *deltas, *store;
    int64_t threads, memory_limit, max_batch, cache_bytes;
    double deadline_seconds;
    bool triton_batches; /* The configuration has a max_batch_size. */
    uint64_t delay_ns;   /* How long a request waits for others. */
} settings;

/* Requests that wait for an instance. */
typedef struct request_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_room;
    triton_request *requests[MAX_REQUESTS];
    size_t count, workers;
    uint64_t oldest_ns;
} request_queue;

typedef struct metric_families metric_families;
typedef struct model_metrics model_metrics;
typedef struct instance_metrics instance_metrics;
typedef struct delta_watcher delta_watcher;

/* One version of one model. Its instances share all of this. */
typedef struct served_model {
    triton_model *triton;
    const metric_families *families;
    const char *name;
    char version[24];
    char *directory; /* Of this version. */
    json_t *config;
    settings settings;
    qrt_context *context;
    size_t device_count; /* Of the context's first devices, those that may do its work. */
    qrt_live_model *live;
    request_queue queue;
    model_metrics *metrics;
    delta_watcher *watcher;
} served_model;

typedef struct instance {
    triton_instance *triton;
    served_model *model;
    qrt_session *session;
    qrt_batcher *batcher;
    qrt_stream *host;    /* Dequantizes outputs that are codes. */
    qrt_tensor **inputs; /* Room for those of MAX_REQUESTS requests. */
    instance_metrics *metrics;
    pthread_t worker;
    bool has_worker;
    /* Under the lock of the model's queue. */
    bool is_busy, is_stopping;
    uint64_t returned_ns; /* When Triton's thread last finished a run. */
} instance;

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Waits for a signal, or until that time of now_ns(). */
static inline void wait_until(pthread_cond_t *signal, pthread_mutex_t *lock, uint64_t ns)
{
    const struct timespec end = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    pthread_cond_clockwait(signal, lock, CLOCK_MONOTONIC, &end);
}

/* settings.c */
triton_error *read_settings(const json_t *config, settings *out);

/* ports.c */
triton_dtype triton_dtype_of(qrt_dtype dtype);
qrt_dtype qrt_dtype_of(triton_dtype dtype);
bool has_codes(const qrt_tensor_info *form);
/* Checks the inputs and outputs that the configuration lists, and adds the others. */
triton_error *complete_config(const served_model *served, const qrt_model *model);

/* requests.c: answers and releases up to MAX_REQUESTS requests. */
void answer_requests(instance *self, triton_request *const *requests, size_t count);

/* queue.c */
triton_error *start_worker(instance *self);
void stop_worker(instance *self);
void accept_requests(instance *self, triton_request *const *requests, size_t count);

/* metrics.c. Each release takes NULL, and what a failed call has left. */
triton_error *create_families(metric_families **out);
void release_families(metric_families *all);
triton_error *create_model_metrics(served_model *served, const qrt_model *model);
void release_model_metrics(model_metrics *metrics);
triton_error *create_instance_metrics(instance *self);
void release_instance_metrics(instance_metrics *metrics);
/* Passes on what the instance's runs have counted since the last call. */
void report_runs(instance *self);
void report_delta(const served_model *served, bool was_applied);

/* deltas.c: applies the deltas that are there to `*model`, and later ones to the live model. */
triton_error *apply_first_deltas(served_model *served, qrt_model **model);
triton_error *start_watcher(served_model *served);
void release_watcher(delta_watcher *watcher);

#endif
