/* Recording into a trace. It takes no lock and allocates nothing. */
#ifndef QRT_CORE_TRACE_H
#define QRT_CORE_TRACE_H

#include "core/memory.h"
#include "core/process.h"

#include <qrt/trace.h>

typedef enum qrt_span_kind {
    /* These take the time of the stream's thread. */
    QRT_SPAN_OP,
    QRT_SPAN_WAIT,
    QRT_SPAN_SETUP,
    QRT_SPAN_HOST_KERNEL,
    QRT_SPAN_HOST_COPY,
    /* Each of these has a track of its own for each device. */
    QRT_SPAN_KERNEL,
    QRT_SPAN_UPLOAD,
    QRT_SPAN_DOWNLOAD,
    QRT_SPAN_KINDS
} qrt_span_kind;

typedef struct qrt_span {
    qrt_span_kind kind;
    uint32_t stream, device_index;
    const char *name;  /* A literal. */
    double start, end; /* By qrt_seconds(). */
    uint64_t bytes;    /* The size of a copy. */
    char device[16];   /* Empty for none. */
    char label[QRT_MAX_LABEL_BYTES + 1];
} qrt_span;

typedef struct qrt_trace_slot {
    atomic_bool filled;
    qrt_span span;
} qrt_trace_slot;

struct qrt_trace {
    qrt_refs refs;
    double origin;
    _Atomic int64_t offered; /* Spans offered so far. The first `capacity` have slots. */
    int64_t capacity;
    qrt_trace_slot *slots;
};

/* A stream's end of a trace. `trace` changes only while the stream is idle. */
typedef struct qrt_tracer {
    qrt_trace *trace; /* NULL when nothing records. */
    bool is_own;      /* If false, the stream follows the context's trace. */
    uint32_t stream;
    char label[QRT_MAX_LABEL_BYTES + 1];
} qrt_tracer;

struct qrt_device;

static inline bool qrt_is_tracing(const qrt_tracer *tracer)
{
    return tracer && tracer->trace;
}

/* A span that starts now, under the current label. `device` may be NULL. */
qrt_span qrt_span_of(const qrt_tracer *tracer, qrt_span_kind kind, const char *name,
                     const struct qrt_device *device, size_t bytes);

void qrt_trace_add(qrt_trace *trace, const qrt_span *span);

/* Call these two around work on the calling thread, and do nothing unless it is traced. */
static inline double qrt_span_begin(const qrt_tracer *tracer)
{
    return qrt_is_tracing(tracer) ? qrt_seconds() : 0;
}

static inline void qrt_span_end(const qrt_tracer *tracer, double begun, qrt_span_kind kind,
                                const char *name, const struct qrt_device *device, size_t bytes)
{
    if (!qrt_is_tracing(tracer))
        return;
    qrt_span span = qrt_span_of(tracer, kind, name, device, bytes);
    span.start = begun;
    qrt_trace_add(tracer->trace, &span);
}

#endif
