/* A session's state, shared by its interface and its executor. */
#ifndef QRT_GRAPH_SESSION_SESSION_H
#define QRT_GRAPH_SESSION_SESSION_H

#include "graph/session/plan.h"

typedef struct qrt_pin {
    struct qrt_pin *next; /* A later one, which wins. */
    qrt_device *device;
    char pattern[];
} qrt_pin;

struct qrt_session {
    qrt_stream *stream;
    qrt_plan *plan;
    qrt_live_model *live;
    uint64_t swaps_seen;
    qrt_pin *pins;
    bool times_nodes;
    qrt_watcher watcher;
    void *watcher_user;
    qrt_tensor **bound;   /* For each input. */
    qrt_tensor **results; /* For each output: the last new tensor, to use again once it is free. */
    qrt_tensor **latest;  /* The outputs of qrt_session_run(). */
};

typedef struct qrt_request {
    qrt_tensor *const *inputs;
    qrt_tensor **outputs;
    qrt_conditions conditions;
    bool ignores_bad_data; /* The inputs are made up. */
} qrt_request;

qrt_status qrt_session_execute(qrt_session *session, const qrt_request *request);

#endif
