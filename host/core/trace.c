#include "core/trace.h"

#include "core/device.h"

#include <string.h>

#define DEFAULT_EVENTS 500000

qrt_status qrt_trace_create(const qrt_trace_params *params, qrt_trace **out)
{
    QRT_CLEAR_OUT(out);
    qrt_trace_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_within("max_events", p.max_events, 0, QRT_MAX_TRACE_EVENTS));
    qrt_trace *trace = qrt_calloc(1, sizeof *trace);
    if (!trace)
        return QRT_ERR_MEMORY;
    trace->capacity = p.max_events ? p.max_events : DEFAULT_EVENTS;
    /* The system gives these pages only as they are written. */
    trace->slots = qrt_calloc((size_t)trace->capacity, sizeof *trace->slots);
    if (!trace->slots) {
        free(trace);
        return QRT_ERR_MEMORY;
    }
    atomic_init(&trace->refs, 1);
    trace->origin = qrt_seconds();
    *out = trace;
    return QRT_OK;
}

qrt_trace *qrt_trace_retain(qrt_trace *trace)
{
    if (trace)
        qrt_refs_add(&trace->refs);
    return trace;
}

void qrt_trace_release(qrt_trace *trace)
{
    if (!trace || !qrt_refs_drop(&trace->refs))
        return;
    free(trace->slots);
    free(trace);
}

int64_t qrt_trace_dropped(const qrt_trace *trace)
{
    return trace ? QRT_MAX(trace->offered - trace->capacity, 0) : 0;
}

qrt_span qrt_span_of(const qrt_tracer *tracer, qrt_span_kind kind, const char *name,
                     const qrt_device *device, size_t bytes)
{
    qrt_span span = {.kind = kind, .stream = tracer->stream, .name = name, .bytes = bytes};
    if (device) {
        span.device_index = (uint32_t)device->index;
        memcpy(span.device, device->info.name, strnlen(device->info.name, sizeof span.device - 1));
    }
    memcpy(span.label, tracer->label, sizeof span.label);
    span.start = span.end = qrt_seconds();
    return span;
}

void qrt_trace_add(qrt_trace *trace, const qrt_span *span)
{
    const int64_t at = atomic_fetch_add_explicit(&trace->offered, 1, memory_order_relaxed);
    if (at >= trace->capacity)
        return;
    trace->slots[at].span = *span;
    atomic_store_explicit(&trace->slots[at].filled, true, memory_order_release);
}
