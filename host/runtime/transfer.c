/* Copies between any layouts on any devices. */
#include "core/strided_copy.h"
#include "core/text.h"
#include "runtime/stream.h"

/* One step that a device or the host can take alone. */
static qrt_status direct_copy(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    qrt_device *source = from->buffer->device, *target = to->buffer->device;
    if (!source && !target) {
        QRT_TRY(qrt_stream_drain(stream));
        const double begun = qrt_span_begin(&stream->tracer);
        qrt_strided_copy(&from->info, &to->info);
        qrt_span_end(&stream->tracer, begun, QRT_SPAN_HOST_COPY, "copy", NULL,
                     qrt_form_bytes(&to->info));
        return QRT_OK;
    }
    qrt_queue *queue;
    QRT_TRY(qrt_stream_use(stream, source ? source : target, &queue));
    qrt_stream_hold(stream, from);
    qrt_stream_hold(stream, to);
    const qrt_device_ops *ops = queue->device->ops;
    const size_t bytes = qrt_form_bytes(&to->info);
    if (!source)
        return ops->upload(queue, from->info.data, to->buffer, (size_t)to->offset, bytes);
    if (!target)
        return ops->download(queue, from->buffer, (size_t)from->offset, to->info.data, bytes);
    return ops->copy(queue, from, to);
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
    if (!qrt_form_same_strides(&from->info, travelling))
        return true;
    *device = source ? NULL : target;
    return (source && target) || !qrt_form_same_strides(&to->info, travelling);
}

qrt_status qrt_stream_transfer(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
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

qrt_status qrt_stream_stage(qrt_stream *stream, const qrt_tensor *from, qrt_device *device,
                            const qrt_form *form, qrt_tensor **out)
{
    QRT_TRY(qrt_stream_tensor(stream, device, form, out));
    return qrt_stream_transfer(stream, from, *out);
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

qrt_status qrt_tensor_copy(qrt_stream *stream, const qrt_tensor *from, qrt_tensor *to)
{
    QRT_REQUIRE(stream);
    QRT_REQUIRE(from);
    QRT_REQUIRE(to);
    QRT_TRY(qrt_check_output(to, &from->info));
    QRT_TRY(qrt_stream_follow_trace(stream));
    QRT_TRY(qrt_stream_reserve(stream));
    QRT_TRY(qrt_stream_conclude(stream, qrt_stream_transfer(stream, from, to), NULL));
    qrt_tensor_set_qparams(to, &from->info.qparams, from->qparam_block);
    return QRT_OK;
}

qrt_status qrt_tensor_to(qrt_stream *stream, const qrt_tensor *tensor, const char *device,
                         qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(stream);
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
