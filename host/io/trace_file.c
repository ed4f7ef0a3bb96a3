/* Writes a trace in Chrome's Trace Event Format. A stream is a process there, and a track a thread.
 */
#include "core/text.h"
#include "core/trace.h"
#include "io/json.h"
#include "io/sink.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BUFFER_BYTES ((size_t)1 << 18)

static const struct {
    const char *category, *track;
} kinds[QRT_SPAN_KINDS] = {
    [QRT_SPAN_OP] = {"op", NULL},
    [QRT_SPAN_WAIT] = {"wait", NULL},
    [QRT_SPAN_SETUP] = {"setup", NULL},
    [QRT_SPAN_HOST_KERNEL] = {"kernel", NULL},
    [QRT_SPAN_HOST_COPY] = {"transfer", NULL},
    [QRT_SPAN_KERNEL] = {"kernel", "kernels"},
    [QRT_SPAN_UPLOAD] = {"transfer", "uploads"},
    [QRT_SPAN_DOWNLOAD] = {"transfer", "downloads"},
};

typedef struct writer {
    qrt_sink sink;
    char *buffer;
    size_t buffered;
    uint64_t written;
    bool has_events;
    json_t *named; /* The set of streams and tracks whose names have been written. */
} writer;

static qrt_status flush(writer *w)
{
    QRT_TRY(qrt_sink_reserve(&w->sink, w->written + w->buffered));
    QRT_TRY(qrt_sink_write(&w->sink, w->written, w->buffer, w->buffered));
    w->written += w->buffered;
    w->buffered = 0;
    return QRT_OK;
}

static qrt_status put(writer *w, const char *text, size_t bytes)
{
    if (w->buffered + bytes > BUFFER_BYTES)
        QRT_TRY(flush(w));
    memcpy(w->buffer + w->buffered, text, bytes);
    w->buffered += bytes;
    return QRT_OK;
}

/* Takes over `event`, which is NULL if memory ran out. */
static qrt_status put_event(writer *w, json_t *event)
{
    char text[32 * QRT_MAX_LABEL_BYTES];
    const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15);
    const size_t bytes = event ? json_dumpb(event, text, sizeof text, flags) : 0;
    json_decref(event);
    if (!bytes || bytes > sizeof text)
        return qrt_fail_memory();
    if (w->has_events)
        QRT_TRY(put(w, ",\n", 2));
    w->has_events = true;
    return put(w, text, bytes);
}

static int track_of(const qrt_span *span)
{
    return kinds[span->kind].track ? (int)(span->device_index * QRT_SPAN_KINDS + span->kind) : 1;
}

/* Track 0 stands for the stream itself. */
static qrt_status name_once(writer *w, const qrt_span *span, int track)
{
    char key[32], name[64];
    (void)snprintf(key, sizeof key, "%" PRIu32 " %d", span->stream, track);
    if (json_object_get(w->named, key))
        return QRT_OK;
    if (json_object_set_new(w->named, key, json_null()) != 0)
        return qrt_fail_memory();
    if (!track)
        (void)snprintf(name, sizeof name, "stream %" PRIu32, span->stream);
    else if (kinds[span->kind].track)
        (void)snprintf(name, sizeof name, "%s %s", span->device, kinds[span->kind].track);
    else
        (void)snprintf(name, sizeof name, "host");
    return put_event(w, json_pack("{ss ss sI si s{ss}}", "ph", "M", "name",
                                  track ? "thread_name" : "process_name", "pid",
                                  (json_int_t)span->stream, "tid", track, "args", "name", name));
}

/* JSON cannot hold a label that is not UTF-8, so that has its high bytes spelled out. */
static json_t *label_json(const char *label)
{
    json_t *string = json_string(label);
    if (string)
        return string;
    char spelled[4 * QRT_MAX_LABEL_BYTES + 1];
    qrt_text text = qrt_text_over(spelled, sizeof spelled);
    for (const unsigned char *byte = (const unsigned char *)label; *byte; byte++)
        qrt_text_add(&text, *byte < 0x80 ? "%c" : "\\x%02x", *byte);
    return json_string(spelled);
}

static json_t *arguments_of(const qrt_span *span)
{
    json_t *args = json_object();
    int failed = !args;
    if (span->kind == QRT_SPAN_OP)
        failed |= json_object_set_new(args, "op", json_string(span->name));
    if (*span->device)
        failed |= json_object_set_new(args, "device", json_string(span->device));
    if (*span->label)
        failed |= json_object_set_new(args, "label", label_json(span->label));
    if (span->bytes)
        failed |= json_object_set_new(args, "bytes", json_integer((json_int_t)span->bytes));
    return qrt_json_unless(failed, args);
}

static qrt_status put_span(writer *w, const qrt_span *span, double origin)
{
    QRT_TRY(name_once(w, span, 0));
    QRT_TRY(name_once(w, span, track_of(span)));
    /* Whole nanoseconds, so that nested or adjacent spans stay so after rounding. */
    const double start = rint((span->start - origin) * 1e9), end = rint((span->end - origin) * 1e9);
    const bool labelled = span->kind == QRT_SPAN_OP && *span->label;
    return put_event(w, json_pack("{ss so ss sf sf sI si so}", "ph", "X", "name",
                                  labelled ? label_json(span->label) : json_string(span->name),
                                  "cat", kinds[span->kind].category, "ts", start / 1e3, "dur",
                                  (end - start) / 1e3, "pid", (json_int_t)span->stream, "tid",
                                  track_of(span), "args", arguments_of(span)));
}

static qrt_status write_trace(writer *w, const qrt_trace *trace, const char *path)
{
    QRT_TRY(qrt_sink_open(&w->sink, path));
    if (!w->buffer || !w->named)
        return qrt_fail_memory();
    static const char head[] = "{\"traceEvents\":[\n";
    QRT_TRY(put(w, head, sizeof head - 1));
    const int64_t offered = trace->offered;
    for (int64_t i = 0; i < QRT_MIN(offered, trace->capacity); i++)
        if (trace->slots[i].filled)
            QRT_TRY(put_span(w, &trace->slots[i].span, trace->origin));
    char tail[128];
    (void)snprintf(tail, sizeof tail,
                   "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"dropped_events\":%" PRId64
                   "}}\n",
                   qrt_trace_dropped(trace));
    QRT_TRY(put(w, tail, strlen(tail)));
    QRT_TRY(flush(w));
    return qrt_sink_commit(&w->sink);
}

qrt_status qrt_trace_save(const qrt_trace *trace, const char *path)
{
    QRT_REQUIRE(trace);
    QRT_REQUIRE(path);
    writer w = {.buffer = qrt_malloc(BUFFER_BYTES, 1), .named = json_object()};
    const qrt_status status = write_trace(&w, trace, path);
    qrt_sink_close(&w.sink);
    json_decref(w.named);
    free(w.buffer);
    return qrt_blame(status, path);
}
