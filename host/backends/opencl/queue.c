/* An in-order queue: transfers, launches, and the records that kernels write. */
#include "backends/opencl/opencl.h"

#include <stdio.h>
#include <string.h>

/* A smaller upload takes less time than synchronizing two queues. */
#define MIN_AHEAD_BYTES ((size_t)16 << 10)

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
        queue->side = clCreateCommandQueue(context, device->id, CL_QUEUE_PROFILING_ENABLE, &result);
    if (result == CL_SUCCESS) {
        qrt_cl_remember_queue(queue);
        *out = &queue->base;
        return QRT_OK;
    }
    if (queue->handle)
        clReleaseCommandQueue(queue->handle);
    free(queue);
    return qrt_cl_check(device, "clCreateCommandQueue", result);
}

static void close_parked(void *object)
{
    qrt_queue *queue = object;
    qrt_device *device = queue->device;
    qrt_cl_close_queue(queue);
    qrt_device_release(device);
}

/* A parked queue keeps its device, and so the programs and the context. */
static bool park(qrt_cl_queue *queue)
{
    qrt_device *device = qrt_device_retain(queue->base.device);
    if (qrt_cl_park(((qrt_cl_device *)device)->context, close_parked, queue))
        return true;
    qrt_device_release(device);
    return false;
}

void qrt_cl_close_queue(qrt_queue *base)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    const bool usable = qrt_cl_usable();
    if (usable && park(queue))
        return;
    qrt_cl_release_blocks(queue, queue->staging);
    queue->staging = NULL;
    /* The unmapping must not outlive the process. */
    if (usable && qrt_cl_wait(queue, queue->side) != QRT_OK && park(queue))
        return;
    qrt_cl_forget_queue(queue);
    qrt_cl_release_kernels(queue);
    qrt_cl_free(queue->records);
    qrt_cl_free(queue->scratch);
    if (qrt_cl_usable()) {
        clReleaseCommandQueue(queue->side);
        clReleaseCommandQueue(queue->handle);
    }
    free(queue);
}

static qrt_status check(const qrt_cl_queue *queue, const char *call, cl_int result)
{
    return qrt_cl_check(qrt_cl_device_of(&queue->base), call, result);
}

static qrt_status read_queue_info(const qrt_cl_queue *queue, cl_command_queue handle,
                                  cl_command_queue_info property, size_t size, void *value)
{
    return check(queue, "clGetCommandQueueInfo",
                 clGetCommandQueueInfo(handle, property, size, value, NULL));
}

qrt_status qrt_cl_adopt_queue(qrt_queue *base, void *native_queue)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    const qrt_cl_device *device = qrt_cl_device_of(base);
    cl_context context;
    cl_device_id id;
    cl_command_queue_properties properties;
    QRT_TRY(read_queue_info(queue, native_queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context));
    QRT_TRY(read_queue_info(queue, native_queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id));
    QRT_TRY(
        read_queue_info(queue, native_queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties));
    if (context != device->context || id != device->id)
        return qrt_fail(QRT_ERR_ARGUMENT, "the queue belongs to another %s than that of %s",
                        context != device->context ? "context" : "device", device->name);
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return qrt_fail(QRT_ERR_ARGUMENT, "the queue is out of order; it must be in order");
    QRT_TRY(qrt_cl_wait(queue, queue->handle));
    QRT_TRY(check(queue, "clRetainCommandQueue", clRetainCommandQueue(native_queue)));
    clReleaseCommandQueue(queue->handle);
    queue->handle = native_queue;
    queue->is_shared = true;
    return QRT_OK;
}

qrt_status qrt_cl_wait_for_side(qrt_cl_queue *queue)
{
    const qrt_status status = qrt_cl_wait(queue, queue->side);
    queue->has_lost_work |= status != QRT_OK && queue->side_has_inputs;
    return status;
}

/* Has the main queue's later commands wait for an upload on the side queue. */
static qrt_status join_side(qrt_cl_queue *queue, cl_event upload)
{
    queue->side_has_inputs = true;
    qrt_status status = check(queue, "clFlush", clFlush(queue->side));
    if (status == QRT_OK)
        status = check(queue, "clEnqueueBarrierWithWaitList",
                       clEnqueueBarrierWithWaitList(queue->handle, 1, &upload, NULL));
    queue->upload_barrier_failed |= status != QRT_OK;
    return status;
}

qrt_status qrt_cl_upload(qrt_queue *base, const void *from, const qrt_buffer *to, size_t offset,
                         size_t bytes, bool ahead)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    ahead = ahead && !queue->is_shared && bytes >= MIN_AHEAD_BYTES;
    cl_event own = NULL, *event = qrt_cl_time(queue, QRT_SPAN_UPLOAD, "upload", bytes);
    if (ahead) {
        QRT_TRY(check(queue, "clFlush", clFlush(queue->handle)));
        event = event ? event : &own;
    }
    qrt_status status = check(queue, "clEnqueueWriteBuffer",
                              clEnqueueWriteBuffer(ahead ? queue->side : queue->handle, to->memory,
                                                   CL_FALSE, offset, bytes, from, 0, NULL, event));
    if (status == QRT_OK && ahead)
        status = join_side(queue, *event);
    if (own)
        clReleaseEvent(own);
    return status;
}

qrt_status qrt_cl_download(qrt_queue *base, const qrt_buffer *from, size_t offset, void *to,
                           size_t bytes)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    QRT_TRY(
        check(queue, "clEnqueueReadBuffer",
              clEnqueueReadBuffer(queue->handle, from->memory, CL_FALSE, offset, bytes, to, 0, NULL,
                                  qrt_cl_time(queue, QRT_SPAN_DOWNLOAD, "download", bytes))));
    /* A request ends with a download, and should run while its caller does other things. */
    return check(queue, "clFlush", clFlush(queue->handle));
}

qrt_status qrt_cl_launch(qrt_queue *base, const qrt_cl_variant *variant, const qrt_cl_arg *args,
                         size_t arg_count, size_t items)
{
    return qrt_cl_launch_in_groups(base, variant, args, arg_count, items,
                                   qrt_cl_device_of(base)->group_size);
}

/* See LAUNCH_ITEMS in common.cl. It costs registers, so other launches do without. */
static qrt_status kernel_for_long_range(qrt_cl_queue *queue, qrt_cl_variant variant,
                                        size_t launch_items, cl_kernel *out)
{
    const size_t used = strlen(variant.options);
    snprintf(variant.options + used, sizeof variant.options - used, " -DLAUNCH_ITEMS=%zu",
             launch_items);
    return qrt_cl_kernel_for(queue, &variant, out);
}

qrt_status qrt_cl_launch_in_groups(qrt_queue *base, const qrt_cl_variant *variant,
                                   const qrt_cl_arg *args, size_t arg_count, size_t items,
                                   size_t group)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    const size_t most = qrt_cl_device_of(base)->launch_items;
    cl_kernel kernel;
    QRT_TRY(items > most ? kernel_for_long_range(queue, *variant, most, &kernel)
                         : qrt_cl_kernel_for(queue, variant, &kernel));
    for (size_t i = 0; i < arg_count; i++)
        QRT_TRY(check(queue, "clSetKernelArg",
                      clSetKernelArg(kernel, (cl_uint)i, args[i].size, args[i].value)));
    QRT_TRY(qrt_cl_enter_driver());
    queue->has_launched = true;
    cl_int result = CL_SUCCESS;
    for (size_t first = 0; first < items && result == CL_SUCCESS; first += most) {
        const size_t offset[] = {0, first / most}, local[] = {group, 1};
        const size_t global[] = {qrt_round_up(QRT_MIN(items - first, most), group), 1};
        result = clEnqueueNDRangeKernel(queue->handle, kernel, 2, offset, global, local, 0, NULL,
                                        qrt_cl_time(queue, QRT_SPAN_KERNEL, variant->kernel, 0));
    }
    qrt_cl_leave_driver();
    return check(queue, "clEnqueueNDRangeKernel", result);
}

qrt_status qrt_cl_records(qrt_queue *base, cl_mem *out)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    const size_t bytes = base->record_capacity * sizeof(uint32_t);
    if (queue->record_capacity != base->record_capacity) {
        cl_mem records; /* The host's side grows only while idle. */
        QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(base), bytes, NULL, &records));
        qrt_cl_free(queue->records);
        queue->records = records;
        queue->record_capacity = base->record_capacity;
        queue->records_are_stale = true;
    }
    if (queue->records_are_stale) {
        const uint32_t zero = 0;
        QRT_TRY(check(queue, "clEnqueueFillBuffer",
                      clEnqueueFillBuffer(queue->handle, queue->records, &zero, sizeof zero, 0,
                                          bytes, 0, NULL, NULL)));
        queue->records_are_stale = false;
    }
    *out = queue->records;
    return QRT_OK;
}

qrt_status qrt_cl_scratch(qrt_queue *base, size_t bytes, cl_mem *out)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    qrt_demand_note(&queue->scratch_demand, bytes);
    if (bytes > queue->scratch_bytes) {
        cl_mem scratch;
        bytes = QRT_MAX(bytes, queue->scratch_demand.reserved);
        QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(base), bytes, NULL, &scratch));
        qrt_cl_free(queue->scratch);
        queue->scratch = scratch;
        queue->scratch_bytes = bytes;
    }
    *out = queue->scratch;
    return QRT_OK;
}

void qrt_cl_review_memory(qrt_queue *base, qrt_review review)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    if (queue->overdue) /* The device may still be using the memory. */
        return;
    if (qrt_demand_review(&queue->scratch_demand, queue->scratch_bytes, review)) {
        qrt_cl_free(queue->scratch);
        queue->scratch = NULL;
        queue->scratch_bytes = 0;
    }
    if (qrt_demand_review(&queue->staging_demand, queue->staging ? queue->staging->bytes : 0,
                          review)) {
        qrt_cl_release_blocks(queue, queue->staging);
        queue->staging = NULL;
    }
}

/* Starts to read the used records into `*copy`, which stays NULL if there are none. */
static qrt_status request_records(qrt_cl_queue *queue, void **copy)
{
    qrt_queue *base = &queue->base;
    const size_t bytes = base->records_used * sizeof(uint32_t);
    if (!bytes || queue->record_capacity != base->record_capacity || queue->records_are_stale ||
        queue->overdue)
        return QRT_OK;
    QRT_TRY(qrt_cl_pin(base, bytes, copy));
    return check(queue, "clEnqueueReadBuffer",
                 clEnqueueReadBuffer(queue->handle, queue->records, CL_FALSE, 0, bytes, *copy, 0,
                                     NULL, NULL));
}

static void take_records(qrt_cl_queue *queue, const uint32_t *copy)
{
    qrt_queue *base = &queue->base;
    for (size_t i = 0; i < base->records_used; i++) {
        base->records[i] = copy[i];
        queue->records_are_stale |= copy[i] != 0;
    }
}

qrt_status qrt_cl_finish(qrt_queue *base)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    QRT_TRY(qrt_opencl_check_process());
    void *records = NULL;
    qrt_status status = request_records(queue, &records);
    if (queue->upload_barrier_failed)
        qrt_cl_wait_for_side(queue);
    const qrt_status waited = qrt_cl_wait(queue, queue->handle);
    if (waited != QRT_OK)
        status = waited;
    else if (status == QRT_OK && queue->has_lost_work)
        status = qrt_fail(QRT_ERR_DEVICE, "%s failed while it had work pending",
                          base->device->info.name);
    queue->side_has_inputs = queue->upload_barrier_failed = queue->has_lost_work = false;
    if (waited == QRT_OK)
        queue->has_launched = false;
    qrt_cl_collect_times(queue, status == QRT_OK);
    if (status != QRT_OK)
        queue->records_are_stale = true;
    else if (records)
        take_records(queue, records);
    return status;
}
