/* Which trace a stream records into, and under what label. */
#include "core/handover.h"
#include "runtime/stream/stream.h"

#include <string.h>

/* Keeps a context's trace alive between a stream's reading it and retaining it. */
static qrt_handover handover;
static _Atomic uint32_t traced_streams;

qrt_status qrt_context_set_trace(qrt_context *context, qrt_trace *trace)
{
    QRT_REQUIRE(context);
    qrt_handover_lock(&handover);
    qrt_trace *old = atomic_exchange(&context->trace, qrt_trace_retain(trace));
    qrt_handover_unlock(&handover);
    qrt_trace_release(old);
    return QRT_OK;
}

qrt_status qrt_stream_set_trace(qrt_stream *stream, qrt_trace *trace)
{
    QRT_CLAIM_STREAM(stream);
    const qrt_status status = qrt_stream_finish(stream);
    qrt_tracer *tracer = &stream->tracer;
    qrt_trace *old = tracer->trace;
    qrt_handover_lock(&handover);
    tracer->trace = qrt_trace_retain(trace ? trace : stream->context->trace);
    qrt_handover_unlock(&handover);
    qrt_trace_release(old);
    tracer->is_own = trace != NULL;
    if (!tracer->stream)
        tracer->stream = ++traced_streams;
    return status;
}

qrt_status qrt_stream_set_label(qrt_stream *stream, const char *label)
{
    QRT_CLAIM_STREAM(stream);
    size_t bytes = 0;
    if (label) {
        bytes = strnlen(label, QRT_MAX_LABEL_BYTES);
        /* A cut leaves no part of a UTF-8 character. */
        for (int back = 0; back < 3 && (label[bytes] & 0xc0) == 0x80; back++)
            bytes--;
        memcpy(stream->tracer.label, label, bytes);
    }
    stream->tracer.label[bytes] = '\0';
    return QRT_OK;
}
