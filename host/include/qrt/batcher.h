/* A batcher answers many requests with few runs of a session. It joins requests only where the
 * graph proves that this changes no bit, and runs the others one by one. docs/serving.md says
 * what it can prove. Like its session, it is for one thread at a time. */
#ifndef QRT_BATCHER_H
#define QRT_BATCHER_H

#include <qrt/session.h>

QRT_BEGIN_DECLS

typedef struct qrt_batcher qrt_batcher;

#define QRT_DEFAULT_MAX_BATCH 256

typedef struct qrt_batcher_params {
    size_t size;
    /* The most samples that are joined. A larger request runs alone. 0 means the default. */
    int64_t max_batch;
    /* If the stream names an OpenCL device and that fails, the CPU takes over as under "auto". */
    bool cpu_takes_over;
} qrt_batcher_params;

/* Borrows the session, which must outlive it and may follow a live model. `params` may be NULL. */
QRT_API qrt_status qrt_batcher_create(qrt_session *session, const qrt_batcher_params *params,
                                      qrt_batcher **out);
QRT_API void qrt_batcher_release(qrt_batcher *batcher);

/* NULL if requests can be joined, or else why not. Valid until the batcher's next call. */
QRT_API const char *qrt_batcher_obstacle(const qrt_batcher *batcher);

/* As qrt_session_warm_up() with no input bound, and then doubles the batch until it exceeds
 * `max_batch` or a warm-up takes a quarter of a second. */
QRT_API qrt_status qrt_batcher_warm_up(qrt_batcher *batcher);

/* The answer to one request. Its pointers are valid only during the callback. Retain an output to
 * keep it. */
typedef struct qrt_reply {
    size_t request;
    qrt_status status;          /* What qrt_session_call() gives for this request alone. */
    const char *message;        /* Empty for QRT_OK. */
    qrt_tensor *const *outputs; /* Row-major, on the host. NULL on failure. */
    size_t joined;              /* How many requests shared the run. Their replies are adjacent. */
    size_t position;            /* This request's index among those that shared the run. */
} qrt_reply;

/* The handler must not use the batcher, its session or that session's stream. */
typedef void (*qrt_reply_handler)(void *user, const qrt_reply *reply);

/* Runs `request_count` requests. `inputs` holds the first request's inputs, in the graph's order,
 * then the second request's, and so on. Each request gets one reply as soon as its run ends, not
 * always in order. If the call itself fails, no request has had one. */
QRT_API qrt_status qrt_batcher_run(qrt_batcher *batcher, qrt_tensor *const *inputs,
                                   size_t request_count, qrt_reply_handler handler, void *user);

/* For a server that declares its inputs and outputs: the shape of one of the graph's values, with
 * -1 for each length that may differ between runs. */
QRT_API qrt_status qrt_model_fixed_shape(const qrt_model *model, qrt_value value,
                                         int64_t shape[QRT_MAX_RANK]);

QRT_END_DECLS

#endif
