/* An OpenCL device's context and memory. */
#include "backends/opencl/opencl.h"

static qrt_status check(const qrt_cl_device *device, const char *call, cl_int result, bool memory)
{
    if (result == CL_SUCCESS)
        return QRT_OK;
    memory |= result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY;
    return qrt_fail(memory ? QRT_ERR_MEMORY : QRT_ERR_DEVICE,
                    "%s: %s failed with OpenCL error %d%s", device->name, call, result,
                    memory ? ", out of memory" : "");
}

/* Intel's GPU driver answers CL_OUT_OF_RESOURCES both when memory runs out and when the GPU hangs.
 * The first shows when work is submitted, and the second when it is waited for. */
qrt_status qrt_cl_check(const qrt_cl_device *device, const char *call, cl_int result)
{
    return check(device, call, result,
                 result == CL_OUT_OF_RESOURCES && device->vendor == QRT_CL_INTEL &&
                     device->base.info.kind == QRT_DEVICE_GPU);
}

qrt_status qrt_cl_check_wait(const qrt_cl_device *device, const char *call, cl_int result)
{
    return check(device, call, result, false);
}

qrt_status qrt_cl_context(qrt_cl_device *device, cl_context *out)
{
    QRT_TRY(qrt_cl_check_device(&device->base));
    if ((*out = device->context)) /* The lock may be held for as long as a build takes. */
        return QRT_OK;
    cl_int result = CL_SUCCESS;
    QRT_TRY(qrt_cl_enter_driver());
    pthread_mutex_lock(&device->lock);
    if (!device->context)
        device->context = clCreateContext(NULL, 1, &device->id, NULL, NULL, &result);
    *out = device->context;
    pthread_mutex_unlock(&device->lock);
    qrt_cl_leave_driver();
    return qrt_cl_check(device, "clCreateContext", result);
}

qrt_status qrt_cl_alloc(qrt_cl_device *device, size_t bytes, const void *initial, cl_mem *out)
{
    const uint64_t largest = device->base.info.max_buffer_bytes;
    if (bytes > largest)
        return qrt_fail(QRT_ERR_MEMORY,
                        "%s: a buffer of %zu bytes is needed; its largest is %" PRIu64,
                        device->name, bytes, largest);
    cl_context context;
    QRT_TRY(qrt_cl_context(device, &context));
    cl_int result;
    *out = clCreateBuffer(context, CL_MEM_READ_WRITE | (initial ? CL_MEM_COPY_HOST_PTR : 0),
                          QRT_MAX(bytes, 1), (void *)initial, &result);
    return qrt_cl_check(device, "clCreateBuffer", result);
}

static void free_parked(void *memory)
{
    qrt_cl_free(memory);
}

void qrt_cl_free(cl_mem memory)
{
    if (!memory || !qrt_cl_usable())
        return;
    cl_context context = NULL;
    if (qrt_cl_any_stalled())
        clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    if (!qrt_cl_park(context, free_parked, memory))
        clReleaseMemObject(memory);
}

static qrt_status alloc(qrt_device *device, size_t bytes, void **memory)
{
    cl_mem made;
    QRT_TRY(qrt_cl_alloc((qrt_cl_device *)device, bytes, NULL, &made));
    *memory = made;
    return QRT_OK;
}

static qrt_status adopt(qrt_device *base, void *memory, size_t *bytes)
{
    qrt_cl_device *device = (qrt_cl_device *)base;
    cl_context ours, theirs;
    QRT_TRY(qrt_cl_context(device, &ours));
    QRT_TRY(qrt_cl_check(
        device, "clGetMemObjectInfo",
        clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &theirs, NULL)));
    if (theirs != ours)
        return qrt_fail(QRT_ERR_ARGUMENT, "the cl_mem belongs to another context than that of %s",
                        device->name);
    QRT_TRY(qrt_cl_check(device, "clGetMemObjectInfo",
                         clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof *bytes, bytes, NULL)));
    return qrt_cl_check(device, "clRetainMemObject", clRetainMemObject(memory));
}

static void release_memory(qrt_device *device, void *memory)
{
    (void)device;
    qrt_cl_free(memory);
}

static void native_handles(qrt_queue *queue, void **context, void **native_queue)
{
    *context = qrt_cl_device_of(queue)->context;
    *native_queue = ((qrt_cl_queue *)queue)->handle;
    ((qrt_cl_queue *)queue)->is_shared = true;
}

static void destroy(qrt_device *base)
{
    qrt_cl_device *device = (qrt_cl_device *)base;
    qrt_cl_forget_device(device);
    if (device->used_clblast && qrt_cl_enter_driver() == QRT_OK) {
        qrt_cl_clear_clblast();
        qrt_cl_leave_driver();
    }
    qrt_cl_release_programs(device);
    if (device->context && qrt_cl_usable())
        clReleaseContext(device->context);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

const qrt_device_ops qrt_cl_device_ops = {
    .destroy = destroy,
    .open_queue = qrt_cl_open_queue,
    .close_queue = qrt_cl_close_queue,
    .review_memory = qrt_cl_review_memory,
    .check = qrt_cl_check_device,
    .measure_rates = qrt_cl_measure_rates,
    .alloc = alloc,
    .adopt = adopt,
    .free = release_memory,
    .pin = qrt_cl_pin,
    .unpin = qrt_cl_unpin,
    .upload = qrt_cl_upload,
    .download = qrt_cl_download,
    .copy = qrt_cl_copy,
    .count_ends = qrt_cl_count_ends,
    .finish = qrt_cl_finish,
    .native_handles = native_handles,
    .adopt_queue = qrt_cl_adopt_queue,
};
