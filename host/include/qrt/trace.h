/* A timeline of ops, kernels and transfers, for Perfetto or chrome://tracing. */
#ifndef QRT_TRACE_H
#define QRT_TRACE_H

#include <qrt/status.h>

QRT_BEGIN_DECLS

/* Any number of streams and threads can record into one trace, and save it meanwhile. */
typedef struct qrt_trace qrt_trace;

#define QRT_MAX_TRACE_EVENTS 100000000

typedef struct qrt_trace_params {
    size_t size;
    /* Later events are counted and dropped. 0 means 500,000. Each takes about 200 bytes. */
    int64_t max_events;
} qrt_trace_params;

/* `params` may be NULL. The trace's clock starts now. */
QRT_API qrt_status qrt_trace_create(const qrt_trace_params *params, qrt_trace **out);

QRT_API qrt_trace *qrt_trace_retain(qrt_trace *trace);
QRT_API void qrt_trace_release(qrt_trace *trace);

/* Records every stream of the context, from its next op on. Any thread may call it at any time.
 * The trace is retained; NULL stops recording. */
QRT_API qrt_status qrt_context_set_trace(qrt_context *context, qrt_trace *trace);

/* Records this stream in `trace` instead of the context's trace, after finishing its pending work.
 * NULL returns it to the context's trace, if there is one. */
QRT_API qrt_status qrt_stream_set_trace(qrt_stream *stream, qrt_trace *trace);

#define QRT_MAX_LABEL_BYTES 127

/* Names the following ops in traces. The text is copied, and truncated to QRT_MAX_LABEL_BYTES. NULL
 * or "" ends the label. Cheap enough to call before each op, with or without a trace. */
QRT_API qrt_status qrt_stream_set_label(qrt_stream *stream, const char *label);

/* Writes the events so far as Chrome's trace JSON. A device's events arrive when their stream is
 * waited for. */
QRT_API qrt_status qrt_trace_save(const qrt_trace *trace, const char *path);

/* How many events did not fit. */
QRT_API int64_t qrt_trace_dropped(const qrt_trace *trace);

QRT_END_DECLS

#endif
