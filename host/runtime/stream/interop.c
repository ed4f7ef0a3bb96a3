/* Hands OpenCL objects to the app, and takes the app's. */
#include "runtime/stream/stream.h"

#include <qrt/opencl.h>

static qrt_status opencl_queue(qrt_stream *stream, const char *device, qrt_queue **out)
{
    qrt_device *found;
    QRT_TRY(qrt_context_opencl_device(stream->context, device, &found));
    return qrt_stream_queue(stream, found, out);
}

qrt_status qrt_opencl_handles(qrt_stream *stream, const char *device, void **cl_context,
                              void **cl_queue)
{
    QRT_CLEAR_OUT(cl_context);
    QRT_CLEAR_OUT(cl_queue);
    QRT_CLAIM_STREAM(stream);
    qrt_queue *queue;
    QRT_TRY(opencl_queue(stream, device, &queue));
    queue->device->ops->native_handles(queue, cl_context, cl_queue);
    return QRT_OK;
}

qrt_status qrt_opencl_set_queue(qrt_stream *stream, const char *device, void *cl_queue)
{
    QRT_REQUIRE(cl_queue);
    QRT_CLAIM_STREAM(stream);
    qrt_queue *queue;
    QRT_TRY(opencl_queue(stream, device, &queue));
    QRT_TRY(qrt_stream_finish(stream));
    return queue->device->ops->adopt_queue(queue, cl_queue);
}

qrt_status qrt_opencl_wrap(qrt_stream *stream, const char *device, const qrt_tensor_params *params,
                           void *cl_mem, size_t byte_offset, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(params);
    QRT_CLAIM_STREAM(stream);
    qrt_queue *queue;
    QRT_TRY(opencl_queue(stream, device, &queue));
    return qrt_tensor_wrap_on(queue->device, params, cl_mem, byte_offset, out);
}

qrt_status qrt_opencl_memory(const qrt_tensor *tensor, void **cl_mem, size_t *byte_offset)
{
    QRT_CLEAR_OUT(cl_mem);
    QRT_REQUIRE(tensor);
    QRT_REQUIRE(byte_offset);
    if (!tensor->buffer->device)
        return qrt_fail(QRT_ERR_ARGUMENT, "the tensor is on the host, not on an OpenCL device");
    *cl_mem = tensor->buffer->memory;
    *byte_offset = (size_t)tensor->offset;
    return QRT_OK;
}
