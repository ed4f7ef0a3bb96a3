/* A session's state, shared by its interface and its executor. */
#ifndef QRT_GRAPH_SESSION_SESSION_H
#define QRT_GRAPH_SESSION_SESSION_H

#include "graph/session/plan.h"

typedef struct qrt_pin qrt_pin;

struct qrt_session {
    qrt_guard guard;
    qrt_stream *stream;
    qrt_plan *plan;
    qrt_live_model *live;
    uint64_t swaps_seen;
    qrt_pin *pins;
    bool times_nodes, counts_saturation;
    size_t memory_limit;
    qrt_watcher watcher;
    void *watcher_user;
    qrt_tensor **bound;   /* For each input. */
    qrt_tensor **results; /* For each output: the last new tensor, to use again once it is free. */
    qrt_demand *result_demands;
    qrt_tensor **latest; /* The outputs of qrt_session_run(). */
    qrt_tensor **staged; /* The outputs of a call that overwrites an input, until it ends. */
};

typedef struct qrt_request {
    qrt_tensor *const *inputs;
    qrt_tensor **outputs;
    qrt_conditions conditions;
    bool ignores_bad_data; /* The inputs are made up. */
    bool is_warm_up;
} qrt_request;

static inline void qrt_session_unclaim(qrt_session *const *session)
{
    qrt_guard_leave(&(*session)->guard);
}

/* As QRT_CLAIM_STREAM. A function that runs the session claims its stream too, since sessions may
 * share one. */
#define QRT_CLAIM_SESSION(session)                                                                 \
    QRT_REQUIRE(session);                                                                          \
    QRT_TRY(qrt_guard_enter(&((qrt_session *)(session))->guard, "session"));                       \
    __attribute__((cleanup(qrt_session_unclaim), unused)) qrt_session *const claimed_session =     \
        (qrt_session *)(session)

static inline const qrt_graph_info *qrt_session_ports(const qrt_session *session)
{
    return &session->plan->graph->info;
}

/* Takes up the live model, if there is one and it has been swapped. */
qrt_status qrt_session_catch_up(qrt_session *session);

/* Makes a request with the stream's current settings. */
qrt_request qrt_session_request(const qrt_session *session, qrt_tensor *const *inputs,
                                qrt_tensor **outputs);

qrt_status qrt_session_execute(qrt_session *session, const qrt_request *request);

/* Warms up with the `given` inputs, or if those are NULL with zeros at these sizes. */
qrt_status qrt_session_rehearse(qrt_session *session, qrt_tensor *const *given,
                                const int64_t *sizes);

/* Leaves in `results[output]` a row-major host tensor that nobody else holds. */
qrt_status qrt_session_ready_result(qrt_session *session, size_t output, const qrt_form *like);

/* Ends a run, and frees the arenas and results that core/demand.h says should go. */
void qrt_session_review_memory(qrt_session *session, qrt_review review);

/* Releases the tensors, and sets each entry to NULL. */
void qrt_release_tensors(qrt_tensor **tensors, size_t count);

void qrt_pins_apply(const qrt_pin *pins, qrt_plan *plan);
void qrt_pins_free(qrt_pin *pins);

#endif
