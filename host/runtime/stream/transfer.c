/* Copies between any layouts on any devices. */
#include "backends/cpu_launch/launch.h"
#include "core/strided_copy.h"
#include "core/text.h"
#include "runtime/stream/stream.h"

/* Copies to or from pinned memory. The time counts as part of the transfer. */
static void copy_pinned(const qrt_stream *stream, const qrt_tensor_info *from,
                        const qrt_tensor_info *to)
{
    qrt_timing *timing = qrt_stream_timing(stream, QRT_CPU_INDEX);
    const double begun = timing ? qrt_seconds() : qrt_span_begin(&stream->tracer);
    qrt_strided_copy(from, to);
    if (timing)
        timing->transfer_seconds += qrt_seconds() - begun;
    qrt_span_end(&stream->tracer, begun, QRT_SPAN_HOST_COPY, "stage", NULL, qrt_form_bytes(to));
}

static qrt_status copy_on_host(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    qrt_queue *queue;
    QRT_TRY(qrt_stream_use_host(stream, &queue));
    const double begun = qrt_span_begin(&stream->tracer);
    qrt_host_copy(queue, from, to);
    qrt_span_end(&stream->tracer, begun, QRT_SPAN_HOST_COPY, "copy", NULL,
                 qrt_form_bytes(&to->info));
    return QRT_OK;
}

static bool is_awaited(const qrt_stream *stream, const qrt_tensor *tensor)
{
    for (size_t i = 0; i < stream->delivery_count; i++)
        if (stream->deliveries[i].to && qrt_tensors_overlap(stream->deliveries[i].to, tensor))
            return true;
    return false;
}

/* True if there are kernels to overlap with, and none of the pending work knows the buffer. */
static bool may_go_ahead(const qrt_stream *stream, const qrt_buffer *buffer)
{
    for (size_t i = 0; i < stream->held_count; i++)
        if (stream->held[i]->buffer->memory == buffer->memory)
            return false;
    /* The app's own buffers may be views of one another. */
    return stream->pending_count && qrt_buffer_pool_holds(&stream->spares, buffer);
}

/* The device never sees the caller's memory, so one that hangs cannot touch it later. */
static qrt_status upload(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    if (is_awaited(stream, from))
        QRT_TRY(qrt_stream_drain(stream));
    qrt_queue *queue;
    QRT_TRY(qrt_stream_use(stream, to->buffer->device, &queue));
    const qrt_device_ops *ops = queue->device->ops;
    const size_t bytes = qrt_form_bytes(&to->info);
    qrt_tensor_info pinned = to->info;
    QRT_TRY(ops->pin(queue, bytes, &pinned.data));
    copy_pinned(stream, &from->info, &pinned);
    const bool ahead = may_go_ahead(stream, to->buffer);
    qrt_stream_hold(stream, to);
    return ops->upload(queue, pinned.data, to->buffer, (size_t)to->offset, bytes, ahead);
}

static qrt_status start_download(qrt_stream *stream, const qrt_tensor *from, void **pinned)
{
    qrt_queue *queue;
    QRT_TRY(qrt_stream_use(stream, from->buffer->device, &queue));
    const qrt_device_ops *ops = queue->device->ops;
    const size_t bytes = qrt_form_bytes(&from->info);
    QRT_TRY(ops->pin(queue, bytes, pinned));
    qrt_stream_hold(stream, from);
    return ops->download(queue, from->buffer, (size_t)from->offset, *pinned, bytes);
}

qrt_status qrt_stream_download(qrt_stream *stream, const qrt_tensor *from, qrt_receiver receive,
                               const void *arg)
{
    void *pinned;
    const qrt_status status = start_download(stream, from, &pinned);
    if (status != QRT_OK) {
        const bool is_busy = stream->busy && stream->busy->device == from->buffer->device;
        return is_busy ? qrt_stream_give_up(stream, status) : status;
    }
    stream->deliveries[stream->delivery_count++] = (qrt_delivery){receive, arg, pinned, NULL};
    return QRT_OK;
}

static void receive_tensor(const qrt_stream *stream, const void *arg, const void *data)
{
    const qrt_tensor_info *to = &((const qrt_tensor *)arg)->info;
    qrt_tensor_info pinned;
    qrt_form_gapless_like(to, to->dtype, &pinned);
    pinned.data = (void *)data;
    copy_pinned(stream, &pinned, to);
}

/* One step that a device or the host can take alone. */
static qrt_status direct_copy(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    qrt_device *source = from->buffer->device, *target = to->buffer->device;
    if (!source && !target)
        return copy_on_host(stream, from, to);
    if (!source)
        return upload(stream, from, to);
    if (!target) {
        QRT_TRY(qrt_stream_download(stream, from, receive_tensor, to));
        qrt_stream_hold(stream, to);
        stream->deliveries[stream->delivery_count - 1].to = to;
        return QRT_OK;
    }
    qrt_queue *queue;
    QRT_TRY(qrt_stream_use(stream, source, &queue));
    qrt_stream_hold(stream, from);
    qrt_stream_hold(stream, to);
    return queue->device->ops->copy(queue, from, to);
}

/* Finds the next tensor on the way, or returns false if a direct copy ends it. Between the host
 * and a device the bytes travel gapless, and already in the destination's order. */
static bool next_stop(const qrt_tensor *from, const qrt_tensor *to, const qrt_form *travelling,
                      qrt_device **device)
{
    qrt_device *source = from->buffer->device, *target = to->buffer->device;
    *device = source;
    if (source == target)
        return qrt_tensors_overlap(from, to);
    if (source && !qrt_form_same_strides(&from->info, travelling))
        return true;
    *device = source ? NULL : target;
    return target && (source || !qrt_form_same_strides(&to->info, travelling));
}

qrt_status qrt_stream_transfer_operand(qrt_stream *stream, const qrt_tensor *from,
                                       const qrt_tensor *to)
{
    if (!to->info.count)
        return QRT_OK;
    qrt_form travelling;
    QRT_TRY(qrt_form_gapless_like(&to->info, to->info.dtype, &travelling));
    qrt_tensor *at = qrt_tensor_retain(from);
    qrt_status status = QRT_OK;
    for (qrt_device *device; status == QRT_OK && next_stop(at, to, &travelling, &device);) {
        qrt_tensor *stop = NULL;
        status = qrt_stream_tensor(stream, device, &travelling, &stop);
        if (status == QRT_OK)
            status = direct_copy(stream, at, stop);
        qrt_tensor_release(at);
        at = stop;
    }
    if (status == QRT_OK)
        status = direct_copy(stream, at, to);
    qrt_tensor_release(at);
    return status;
}

qrt_status qrt_stream_transfer(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    QRT_TRY(qrt_stream_transfer_operand(stream, from, to));
    stream->journal.has_gaps |= stream->busy != NULL;
    return QRT_OK;
}

qrt_status qrt_stream_stage(qrt_stream *stream, const qrt_tensor *from, qrt_device *device,
                            const qrt_form *form, qrt_tensor **out)
{
    QRT_TRY(qrt_stream_tensor(stream, device, form, out));
    return qrt_stream_transfer_operand(stream, from, *out);
}

qrt_status qrt_check_output(const qrt_tensor *output, const qrt_form *form)
{
    const qrt_tensor_info *info = &output->info;
    QRT_TRY(qrt_check_dtype("the output's dtype", info->dtype, QRT_SET(form->dtype)));
    if (!qrt_form_same_shape(info, form))
        return qrt_fail(QRT_ERR_ARGUMENT, "the output has shape %s; the result has shape %s",
                        qrt_format_shape(info->rank, info->shape).data,
                        qrt_format_shape(form->rank, form->shape).data);
    if (info->read_only)
        return qrt_fail(QRT_ERR_ARGUMENT, "the output is read-only");
    if (!qrt_form_is_distinct(info))
        return qrt_fail(QRT_ERR_ARGUMENT, "the output's strides %s make its elements overlap",
                        qrt_format_shape(info->rank, info->strides).data);
    return QRT_OK;
}

static qrt_status transfer_and_drain(qrt_stream *stream, const qrt_tensor *from,
                                     const qrt_tensor *to)
{
    QRT_TRY(qrt_stream_reserve(stream));
    QRT_TRY(qrt_stream_transfer_operand(stream, from, to));
    return qrt_stream_drain(stream);
}

qrt_status qrt_tensor_copy(qrt_stream *stream, const qrt_tensor *from, qrt_tensor *to)
{
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(from);
    QRT_REQUIRE(to);
    QRT_TRY(qrt_check_output(to, &from->info));
    QRT_TRY(qrt_stream_follow_trace(stream));
    const size_t replays = stream->replays;
    qrt_status status = transfer_and_drain(stream, from, to);
    if (stream->replays != replays) /* The replay did not include this copy. */
        status = transfer_and_drain(stream, from, to);
    QRT_TRY(qrt_stream_conclude(stream, status, NULL));
    qrt_tensor_set_qparams(to, &from->info.qparams, from->qparam_block);
    return QRT_OK;
}

qrt_status qrt_tensor_to(qrt_stream *stream, const qrt_tensor *tensor, const char *device,
                         qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(tensor);
    QRT_REQUIRE(device);
    qrt_device *target;
    qrt_form form;
    QRT_TRY(qrt_context_device(stream->context, device, &target));
    QRT_TRY(qrt_form_gapless_like(&tensor->info, tensor->info.dtype, &form));
    QRT_TRY(qrt_stream_tensor(stream, qrt_device_memory(target), &form, out));
    return qrt_stream_conclude(stream, qrt_tensor_copy(stream, tensor, *out), out);
}

qrt_status qrt_tensor_read(qrt_stream *stream, const qrt_tensor *tensor, void *to, size_t bytes)
{
    QRT_REQUIRE(tensor);
    const qrt_tensor_info *info = &tensor->info;
    if (bytes != qrt_form_bytes(info))
        return qrt_fail(QRT_ERR_ARGUMENT, "the destination has %zu bytes; %s%s takes %zu", bytes,
                        qrt_dtype_name(info->dtype), qrt_format_shape(info->rank, info->shape).data,
                        qrt_form_bytes(info));
    qrt_tensor *view;
    QRT_TRY(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = info->dtype, .rank = info->rank,
                                       .shape = info->shape),
                            to, &view));
    const qrt_status status = qrt_tensor_copy(stream, tensor, view);
    qrt_tensor_release(view);
    return status;
}
