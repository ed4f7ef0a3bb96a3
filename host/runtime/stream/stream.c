#include "runtime/stream/stream.h"

#include "runtime/health.h"

#include <stdio.h>
#include <string.h>

/* More than one op and all its copies can hold. */
#define HELD_PER_OP 64

qrt_status qrt_stream_create(qrt_context *context, const char *device, qrt_stream **out)
{
    QRT_CLEAR_OUT(out);
    qrt_stream *stream = qrt_calloc(1, sizeof *stream);
    if (!stream)
        return QRT_ERR_MEMORY;
    atomic_init(&stream->refs, 1);
    stream->context = qrt_context_retain(context);
    qrt_status status = context ? QRT_OK : qrt_context_create(NULL, &stream->context);
    if (status == QRT_OK)
        status = qrt_stream_set_device(stream, device);
    if (status == QRT_OK)
        *out = stream;
    else
        qrt_stream_release(stream);
    return status;
}

qrt_status qrt_stream_create_serial(qrt_stream **out)
{
    qrt_context *context;
    QRT_TRY(qrt_context_create_serial(&context));
    const qrt_status status = qrt_stream_create(context, "cpu", out);
    qrt_context_release(context);
    return status;
}

qrt_stream *qrt_stream_retain(qrt_stream *stream)
{
    if (stream)
        qrt_refs_add(&stream->refs);
    return stream;
}

/* NOLINTNEXTLINE(misc-no-recursion): lanes have no lanes. */
void qrt_stream_release(qrt_stream *stream)
{
    if (!stream || !qrt_refs_drop(&stream->refs))
        return;
    qrt_stream_drain(stream);
    for (size_t i = 0; i < QRT_MAX_DEVICES; i++)
        qrt_stream_release(stream->lanes[i]);
    qrt_buffer_pool_clear(&stream->spares);
    for (qrt_queue *queue = stream->queues, *next; queue; queue = next) {
        qrt_device *device = queue->device;
        next = queue->next;
        free(queue->records);
        device->ops->close_queue(queue);
        qrt_device_release(device);
    }
    qrt_trace_release(stream->tracer.trace);
    qrt_context_release(stream->context);
    free(stream);
}

/* NOLINTNEXTLINE(misc-no-recursion): lanes have no lanes. */
void qrt_stream_review_memory(qrt_stream *stream, qrt_review review)
{
    qrt_buffer_pool_review(&stream->spares, review);
    for (qrt_queue *queue = stream->queues; queue; queue = queue->next)
        queue->device->ops->review_memory(queue, review);
    for (size_t i = 0; stream->has_lanes && i < QRT_MAX_DEVICES; i++)
        if (stream->lanes[i])
            qrt_stream_review_memory(stream->lanes[i], review);
    stream->has_worked = stream->has_warmed_up = false;
}

void qrt_stream_unclaim(qrt_stream *const *claimed)
{
    qrt_stream *stream = *claimed;
    if (stream->guard.depth == 1 && stream->has_worked && !stream->busy && !stream->is_lane)
        qrt_stream_review_memory(stream,
                                 stream->has_warmed_up ? QRT_AFTER_WARM_UP : QRT_AFTER_REQUEST);
    qrt_guard_leave(&stream->guard);
}

qrt_status qrt_stream_set_device(qrt_stream *stream, const char *device)
{
    QRT_CLAIM_STREAM(stream);
    if (device && strcmp(device, "auto") != 0)
        return qrt_context_device(stream->context, device, &stream->device);
    stream->device = NULL;
    return QRT_OK;
}

qrt_status qrt_stream_allow_inexact(qrt_stream *stream, bool allow)
{
    QRT_CLAIM_STREAM(stream);
    stream->allows_inexact = allow;
    return QRT_OK;
}

qrt_status qrt_stream_set_threads(qrt_stream *stream, int threads)
{
    QRT_CLAIM_STREAM(stream);
    QRT_TRY(qrt_check_threads(threads));
    stream->threading.threads = threads;
    return QRT_OK;
}

int qrt_stream_threads(const qrt_stream *stream)
{
    if (!stream)
        return 0;
    const int own = stream->threading.threads;
    return own ? own : qrt_context_threads(stream->context);
}

qrt_status qrt_stream_set_executor(qrt_stream *stream, qrt_executor executor, void *user)
{
    QRT_CLAIM_STREAM(stream);
    stream->threading.executor = executor;
    stream->threading.executor_user = user;
    return QRT_OK;
}

qrt_status qrt_stream_time(qrt_stream *stream, qrt_timing *totals, size_t timed_devices)
{
    QRT_CLAIM_STREAM(stream);
    const qrt_status status = qrt_stream_finish(stream);
    stream->timing = totals;
    stream->timed_devices = timed_devices;
    for (qrt_queue *queue = stream->queues; queue; queue = queue->next)
        queue->timing = qrt_stream_timing(stream, queue->device->index);
    return status;
}

qrt_status qrt_stream_set_timing(qrt_stream *stream, qrt_timing *totals)
{
    QRT_REQUIRE(stream);
    return qrt_stream_time(stream, totals, 0);
}

qrt_status qrt_stream_time_devices(qrt_stream *stream, qrt_timing *totals, size_t count)
{
    QRT_REQUIRE(stream);
    return qrt_stream_time(stream, count ? totals : NULL, count);
}

qrt_status qrt_stream_placement(const qrt_stream *stream, qrt_placement *out)
{
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(out);
    if (stream->decision.reason == QRT_REASON_NONE)
        return qrt_fail(QRT_ERR_ARGUMENT, "the stream has not run an op yet");
    qrt_explain_decision(&stream->decision, out);
    return QRT_OK;
}

qrt_status qrt_stream_queue(qrt_stream *stream, qrt_device *device, qrt_queue **out)
{
    if (!qrt_device_is_host(device))
        QRT_TRY(device->ops->check(device));
    qrt_queue *queue = stream->queues;
    while (queue && queue->device != device)
        queue = queue->next;
    if (!queue) {
        QRT_TRY(device->ops->open_queue(device, &queue));
        queue->device = qrt_device_retain(device);
        queue->stream = stream;
        queue->timing = qrt_stream_timing(stream, device->index);
        queue->tracer = &stream->tracer;
        queue->threading = &stream->threading;
        queue->next = stream->queues;
        stream->queues = queue;
    }
    queue->deadline_seconds = stream->context->deadline_seconds;
    *out = queue;
    return QRT_OK;
}

qrt_status qrt_stream_use(qrt_stream *stream, qrt_device *device, qrt_queue **out)
{
    QRT_TRY(qrt_stream_queue(stream, device, out));
    stream->has_worked = true;
    if (stream->busy != *out)
        QRT_TRY(qrt_stream_drain(stream));
    if (!qrt_device_is_host(device))
        stream->busy = *out;
    return QRT_OK;
}

qrt_status qrt_stream_use_host(qrt_stream *stream, qrt_queue **out)
{
    qrt_device *named = stream->device ? stream->device : stream->context->forced;
    qrt_device *cpu = stream->context->devices[QRT_CPU_INDEX];
    return qrt_stream_use(stream, named && qrt_device_is_host(named) ? named : cpu, out);
}

qrt_status qrt_stream_reserve_records(qrt_stream *stream, qrt_queue *queue, size_t count)
{
    if (queue->records_used + count <= queue->record_capacity)
        return QRT_OK;
    QRT_TRY(qrt_stream_drain(stream));
    return qrt_queue_grow_records(queue, count);
}

/* Reads an op's row-major input back from the idle `queue`, if it is not on the host. */
static qrt_status fetch(qrt_queue *queue, const qrt_tensor *input, qrt_tensor **out)
{
    /* `diagnose` reads only the shape of an input that may be strided. */
    if (!input || !input->buffer->device || !qrt_form_is_gapless(&input->info)) {
        *out = qrt_tensor_retain(input);
        return QRT_OK;
    }
    const qrt_device_ops *ops = queue->device->ops;
    const size_t bytes = qrt_form_bytes(&input->info);
    QRT_TRY(qrt_tensor_alloc(NULL, &input->info, out));
    if (!bytes)
        return QRT_OK;
    void *pinned;
    QRT_TRY(ops->pin(queue, bytes, &pinned));
    const qrt_status started =
        ops->download(queue, input->buffer, (size_t)input->offset, pinned, bytes);
    const qrt_status finished = ops->finish(queue);
    if (started == QRT_OK && finished == QRT_OK)
        memcpy((*out)->info.data, pinned, bytes);
    ops->unpin(queue);
    return finished == QRT_OK ? started : finished;
}

qrt_status qrt_find_bad_data(qrt_queue *queue, const qrt_op *op, qrt_tensor *const *staged)
{
    qrt_tensor *inputs[QRT_MAX_INPUTS] = {0};
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < QRT_MAX_INPUTS && status == QRT_OK; i++)
        status = fetch(queue, staged[i], &inputs[i]);
    if (status == QRT_OK)
        status = op->type->diagnose(op, inputs);
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        qrt_tensor_release(inputs[i]);
    return status;
}

static qrt_status diagnose(qrt_queue *queue, const qrt_pending *done)
{
    QRT_TRY(qrt_find_bad_data(queue, done->op, done->inputs));
    return qrt_fail(QRT_ERR_ARGUMENT, "%s met bad data in inputs that have since changed",
                    done->op->type->name);
}

void qrt_stream_settle(qrt_stream *stream, qrt_queue *queue, const qrt_pending *done)
{
    const qrt_op *op = done->op;
    if (!op->record_count)
        return;
    uint32_t *records = queue->records + done->first_record;
    if (!done->abandoned && !records[0] && op->type->collect) {
        op->type->collect(op, records);
    } else if (!done->abandoned && records[0] && stream->deferred == QRT_OK) {
        stream->deferred = diagnose(queue, done);
        snprintf(stream->deferred_message, sizeof stream->deferred_message, "%s", qrt_last_error());
    }
    memset(records, 0, op->record_count * sizeof *records);
}

/* Hands over and settles what the idle queue has finished. */
static void accept_work(qrt_stream *stream, qrt_queue *queue)
{
    for (size_t i = 0; i < stream->delivery_count; i++) {
        const qrt_delivery *delivery = &stream->deliveries[i];
        delivery->receive(stream, delivery->arg, delivery->data);
    }
    for (size_t i = 0; i < stream->pending_count; i++)
        qrt_stream_settle(stream, queue, &stream->pending[i]);
    for (size_t i = 0; i < stream->counts_pending; i++) {
        uint32_t *words = queue->records + stream->counts[i].first_record;
        *stream->counts[i].sum += (uint64_t)words[1] << 32 | words[0];
        words[0] = words[1] = 0;
    }
}

static void forget_work(qrt_stream *stream, qrt_queue *queue)
{
    queue->device->ops->unpin(queue);
    for (size_t i = 0; i < stream->pending_count; i++)
        qrt_op_release(stream->pending[i].op);
    for (size_t i = 0; i < stream->held_count; i++)
        qrt_tensor_release(stream->held[i]);
    stream->busy = NULL;
    stream->pending_count = stream->held_count = stream->delivery_count = stream->counts_pending =
        0;
}

static qrt_status finish_queue(qrt_stream *stream, qrt_queue *queue)
{
    const double begun = qrt_span_begin(&stream->tracer);
    const qrt_status status = queue->device->ops->finish(queue);
    qrt_span_end(&stream->tracer, begun, QRT_SPAN_WAIT, "wait", queue->device, 0);
    return status;
}

/* Drops the work of a queue that has been finished, and has the CPU do it again if it can. */
static qrt_status recover(qrt_stream *stream, qrt_queue *queue, qrt_status failure)
{
    qrt_device *device = queue->device;
    for (size_t i = 0; i < queue->records_used; i++)
        queue->records[i] = 0;
    queue->records_used = 0;
    forget_work(stream, queue);
    bool lost = stream->journal.first || stream->journal.has_gaps;
    if (qrt_journal_can_replay(stream)) {
        qrt_report_fallback(stream->context, device, failure);
        const qrt_status replayed = qrt_journal_replay(stream);
        lost = replayed != QRT_OK;
        failure = lost ? replayed : failure;
        stream->replays += !lost;
        if (stream->decision.device == device && stream->decision.reason == QRT_REASON_COMPARED)
            qrt_decide_on_fallback(stream->context, &stream->decision);
    } else if (stream->journal.first && failure == QRT_ERR_DEVICE) {
        stream->context->failed[device->index] = true;
    }
    stream->lost_work |= lost;
    stream->may_retry = !lost;
    qrt_journal_clear(&stream->journal);
    return failure;
}

qrt_status qrt_stream_drain(qrt_stream *stream)
{
    qrt_queue *queue = stream->busy;
    if (!queue)
        return QRT_OK;
    const qrt_status status = finish_queue(stream, queue);
    if (status != QRT_OK)
        return recover(stream, queue, status);
    queue->records_used = 0;
    accept_work(stream, queue);
    forget_work(stream, queue);
    qrt_journal_clear(&stream->journal);
    return QRT_OK;
}

qrt_status qrt_stream_give_up(qrt_stream *stream, qrt_status failure)
{
    if (!stream->busy || !qrt_journal_can_replay(stream))
        return failure;
    finish_queue(stream, stream->busy);
    return recover(stream, stream->busy, failure);
}

qrt_status qrt_stream_finish(qrt_stream *stream)
{
    const size_t replays = stream->replays;
    const qrt_status status = qrt_stream_drain(stream);
    return stream->replays == replays ? status : QRT_OK;
}

qrt_status qrt_stream_wait(qrt_stream *stream)
{
    QRT_CLAIM_STREAM(stream);
    const qrt_status status = qrt_stream_finish(stream), deferred = stream->deferred;
    stream->deferred = QRT_OK;
    return deferred == QRT_OK ? status : qrt_fail(deferred, "%s", stream->deferred_message);
}

qrt_status qrt_stream_conclude(qrt_stream *stream, qrt_status status, qrt_tensor **made)
{
    if (status != QRT_OK && stream->busy) {
        /* Earlier work must not be left to write into the caller's memory later. */
        char message[QRT_MESSAGE_BYTES];
        snprintf(message, sizeof message, "%s", qrt_last_error());
        qrt_stream_drain(stream);
        qrt_set_error("%s", message);
    }
    /* A data error came first, and must not be left for a later call. */
    if (status == QRT_OK || stream->deferred != QRT_OK)
        status = qrt_stream_wait(stream);
    if (status != QRT_OK && made) {
        qrt_tensor_release(*made);
        *made = NULL;
    }
    return status;
}

void qrt_stream_disown(qrt_stream *stream)
{
    for (size_t i = 0; i < stream->pending_count; i++)
        stream->pending[i].abandoned = true;
    stream->deferred = QRT_OK;
}

qrt_status qrt_stream_reserve(qrt_stream *stream)
{
    const bool full =
        stream->pending_count == QRT_MAX_PENDING || stream->held_count + HELD_PER_OP > QRT_MAX_HELD;
    return full ? qrt_stream_drain(stream) : QRT_OK;
}

void qrt_stream_hold(qrt_stream *stream, const qrt_tensor *tensor)
{
    if (tensor)
        stream->held[stream->held_count++] = qrt_tensor_retain(tensor);
}

qrt_status qrt_stream_tensor(qrt_stream *stream, qrt_device *device, const qrt_form *form,
                             qrt_tensor **out)
{
    qrt_buffer *buffer;
    QRT_TRY(qrt_buffer_pool_get(&stream->spares, device, qrt_form_bytes(form), &buffer));
    return qrt_tensor_over(buffer, 0, form, out);
}
