/* An in-order queue: transfers, launches, and the records that kernels write. */
#include "backends/opencl/opencl.h"

#include <string.h>

qrt_status qrt_cl_open_queue(qrt_device *base, qrt_queue **out)
{
    qrt_cl_device *device = (qrt_cl_device *)base;
    cl_context context;
    QRT_TRY(qrt_cl_context(device, &context));
    qrt_cl_queue *queue = qrt_calloc(1, sizeof *queue);
    if (!queue)
        return QRT_ERR_MEMORY;
    cl_int result;
    queue->handle = clCreateCommandQueue(context, device->id, CL_QUEUE_PROFILING_ENABLE, &result);
    if (result == CL_SUCCESS)
        *out = &queue->base;
    else
        free(queue);
    return qrt_cl_check(device, "clCreateCommandQueue", result);
}

void qrt_cl_close_queue(qrt_queue *base)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    qrt_cl_release_kernels(queue);
    qrt_cl_free(queue->records);
    qrt_cl_free(queue->scratch);
    if (qrt_cl_usable())
        clReleaseCommandQueue(queue->handle);
    free(queue);
}

static qrt_status check(const qrt_cl_queue *queue, const char *call, cl_int result)
{
    return qrt_cl_check(qrt_cl_device_of(&queue->base), call, result);
}

qrt_status qrt_cl_upload(qrt_queue *base, const void *from, const qrt_buffer *to, size_t offset,
                         size_t bytes)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    return check(queue, "clEnqueueWriteBuffer",
                 clEnqueueWriteBuffer(queue->handle, to->memory, CL_FALSE, offset, bytes, from, 0,
                                      NULL, qrt_cl_time(queue, QRT_SPAN_UPLOAD, "upload", bytes)));
}

qrt_status qrt_cl_download(qrt_queue *base, const qrt_buffer *from, size_t offset, void *to,
                           size_t bytes)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    return check(queue, "clEnqueueReadBuffer",
                 clEnqueueReadBuffer(queue->handle, from->memory, CL_FALSE, offset, bytes, to, 0,
                                     NULL,
                                     qrt_cl_time(queue, QRT_SPAN_DOWNLOAD, "download", bytes)));
}

qrt_status qrt_cl_launch(qrt_queue *base, const qrt_cl_variant *variant, const qrt_cl_arg *args,
                         size_t arg_count, size_t items)
{
    return qrt_cl_launch_in_groups(base, variant, args, arg_count, items,
                                   qrt_cl_device_of(base)->group_size);
}

qrt_status qrt_cl_launch_in_groups(qrt_queue *base, const qrt_cl_variant *variant,
                                   const qrt_cl_arg *args, size_t arg_count, size_t items,
                                   size_t group)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    cl_kernel kernel;
    QRT_TRY(qrt_cl_kernel_for(queue, variant, &kernel));
    for (size_t i = 0; i < arg_count; i++)
        QRT_TRY(check(queue, "clSetKernelArg",
                      clSetKernelArg(kernel, (cl_uint)i, args[i].size, args[i].value)));
    const size_t global = qrt_round_up(items, group);
    return check(queue, "clEnqueueNDRangeKernel",
                 clEnqueueNDRangeKernel(queue->handle, kernel, 1, NULL, &global, &group, 0, NULL,
                                        qrt_cl_time(queue, QRT_SPAN_KERNEL, variant->kernel, 0)));
}

qrt_status qrt_cl_records(qrt_queue *base, cl_mem *out)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    if (queue->record_capacity != base->record_capacity) {
        cl_mem records; /* The host's side grows only while idle, so it is all zeros. */
        QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(base), base->record_capacity * sizeof(uint32_t),
                             base->records, &records));
        qrt_cl_free(queue->records);
        queue->records = records;
        queue->record_capacity = base->record_capacity;
    }
    *out = queue->records;
    return QRT_OK;
}

qrt_status qrt_cl_scratch(qrt_queue *base, size_t bytes, cl_mem *out)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    if (bytes > queue->scratch_bytes) {
        cl_mem scratch;
        QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(base), bytes, NULL, &scratch));
        qrt_cl_free(queue->scratch);
        queue->scratch = scratch;
        queue->scratch_bytes = bytes;
    }
    *out = queue->scratch;
    return QRT_OK;
}

/* Reads the used records, and leaves the device's side at zero. */
static qrt_status read_records(qrt_cl_queue *queue)
{
    const qrt_queue *base = &queue->base;
    const size_t bytes = base->records_used * sizeof(uint32_t);
    if (!bytes || queue->record_capacity != base->record_capacity)
        return QRT_OK;
    QRT_TRY(check(queue, "clEnqueueReadBuffer",
                  clEnqueueReadBuffer(queue->handle, queue->records, CL_TRUE, 0, bytes,
                                      base->records, 0, NULL, NULL)));
    const uint32_t zero = 0;
    for (size_t i = 0; i < base->records_used; i++)
        if (base->records[i])
            return check(queue, "clEnqueueFillBuffer",
                         clEnqueueFillBuffer(queue->handle, queue->records, &zero, sizeof zero, 0,
                                             bytes, 0, NULL, NULL));
    return QRT_OK;
}

qrt_status qrt_cl_finish(qrt_queue *base)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    QRT_TRY(qrt_opencl_check_process());
    qrt_status status = read_records(queue);
    const cl_int finished = clFinish(queue->handle);
    if (status == QRT_OK)
        status = check(queue, "clFinish", finished);
    qrt_cl_collect_times(queue);
    if (status != QRT_OK && base->records) { /* Neither side can be trusted, so both start anew. */
        memset(base->records, 0, base->record_capacity * sizeof(uint32_t));
        queue->record_capacity = 0;
    }
    return status;
}
