#include "injection.h"

#include <CL/cl.h>
#include <unistd.h>

driver_state driver;

/* What each held kernel waits for, and where. */
static struct {
    cl_event gate;
    cl_context context;
    cl_command_queue queue;
} held[16];
static bool holds_kernels;
static cl_command_queue has_lost_a_kernel;
static cl_event latest_upload;

static cl_int error(void)
{
    return faults.breaks_device ? CL_OUT_OF_RESOURCES : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

/* Real drivers wait for a context's kernels in more calls than PoCL does. */
static void note_wait(cl_context context)
{
    for (int i = 0; i < driver.held_kernels; i++)
        driver.calls_that_would_hang += held[i].context == context;
}

#define WRAP_RELEASE(name, type, read_context)                                                     \
    WRAP(cl_int, name, type object)                                                                \
    {                                                                                              \
        cl_context context = NULL;                                                                 \
        read_context;                                                                              \
        note_wait(context);                                                                        \
        faults.live--;                                                                             \
        return real_##name(object);                                                                \
    }
#define CONTEXT_BY(query, property) query(object, property, sizeof(cl_context), &context, NULL)
WRAP_RELEASE(clReleaseMemObject, cl_mem, CONTEXT_BY(clGetMemObjectInfo, CL_MEM_CONTEXT))
WRAP_RELEASE(clReleaseCommandQueue, cl_command_queue,
             CONTEXT_BY(clGetCommandQueueInfo, CL_QUEUE_CONTEXT))
WRAP_RELEASE(clReleaseKernel, cl_kernel, CONTEXT_BY(clGetKernelInfo, CL_KERNEL_CONTEXT))
WRAP_RELEASE(clReleaseProgram, cl_program, CONTEXT_BY(clGetProgramInfo, CL_PROGRAM_CONTEXT))
WRAP_RELEASE(clReleaseContext, cl_context, context = object)
WRAP_RELEASE(clReleaseEvent, cl_event, (void)object)

WRAP(cl_int, clRetainMemObject, cl_mem memory)
{
    faults.live++;
    return real_clRetainMemObject(memory);
}

/* The body of a function whose last parameter is `result`. */
#define CREATE(name, ...)                                                                          \
    if (is_due(#name)) {                                                                           \
        *result = error();                                                                         \
        return NULL;                                                                               \
    }                                                                                              \
    void *made = real_##name(__VA_ARGS__, result);                                                 \
    faults.live += made != NULL;                                                                   \
    return made

typedef void(CL_CALLBACK *context_notify)(const char *, const void *, size_t, void *);
WRAP(cl_context, clCreateContext, const cl_context_properties *properties, cl_uint count,
     const cl_device_id *devices, context_notify notify, void *user, cl_int *result)
{
    CREATE(clCreateContext, properties, count, devices, notify, user);
}

WRAP(cl_mem, clCreateBuffer, cl_context context, cl_mem_flags flags, size_t bytes, void *initial,
     cl_int *result)
{
    CREATE(clCreateBuffer, context, flags, bytes, initial);
}

WRAP(cl_command_queue, clCreateCommandQueue, cl_context context, cl_device_id device,
     cl_command_queue_properties properties, cl_int *result)
{
    CREATE(clCreateCommandQueue, context, device, properties);
}

WRAP(cl_program, clCreateProgramWithSource, cl_context context, cl_uint count, const char **sources,
     const size_t *lengths, cl_int *result)
{
    CREATE(clCreateProgramWithSource, context, count, sources, lengths);
}

WRAP(cl_program, clCreateProgramWithBinary, cl_context context, cl_uint count,
     const cl_device_id *devices, const size_t *lengths, const unsigned char **binaries,
     cl_int *statuses, cl_int *result)
{
    CREATE(clCreateProgramWithBinary, context, count, devices, lengths, binaries, statuses);
}

WRAP(cl_kernel, clCreateKernel, cl_program program, const char *name, cl_int *result)
{
    CREATE(clCreateKernel, program, name);
}

typedef void(CL_CALLBACK *build_notify)(cl_program, void *);
WRAP(cl_int, clBuildProgram, cl_program program, cl_uint count, const cl_device_id *devices,
     const char *options, build_notify notify, void *user)
{
    if (is_due("clBuildProgram"))
        return faults.breaks_device ? CL_BUILD_PROGRAM_FAILURE : error();
    return real_clBuildProgram(program, count, devices, options, notify, user);
}

/* One argument stands for all, which share a loop. */
WRAP(cl_int, clSetKernelArg, cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    return index == 1 && is_due("clSetKernelArg") ? error()
                                                  : real_clSetKernelArg(kernel, index, size, value);
}

#define EVENTS cl_uint waits, const cl_event *list, cl_event *event

static cl_int enqueued(cl_int result, const cl_event *event)
{
    faults.live += result == CL_SUCCESS && event;
    return result;
}

/* GPU drivers allocate a buffer when it is first used, so any of these may find the device full. */
#define ENQUEUE(name, ...)                                                                         \
    (is_due(#name) ? error() : enqueued(real_##name(__VA_ARGS__, waits, list, event), event))

WRAP(cl_int, clEnqueueWriteBuffer, cl_command_queue queue, cl_mem memory, cl_bool blocks,
     size_t offset, size_t bytes, const void *data, EVENTS)
{
    const cl_int result = ENQUEUE(clEnqueueWriteBuffer, queue, memory, blocks, offset, bytes, data);
    if (holds_kernels) {
        if (latest_upload)
            real_clReleaseEvent(latest_upload);
        latest_upload = NULL;
        if (event && result == CL_SUCCESS)
            clRetainEvent(latest_upload = *event);
    }
    return result;
}

WRAP(cl_int, clEnqueueReadBuffer, cl_command_queue queue, cl_mem memory, cl_bool blocks,
     size_t offset, size_t bytes, void *data, EVENTS)
{
    return ENQUEUE(clEnqueueReadBuffer, queue, memory, blocks, offset, bytes, data);
}

WRAP(cl_int, clEnqueueFillBuffer, cl_command_queue queue, cl_mem memory, const void *pattern,
     size_t size, size_t offset, size_t bytes, EVENTS)
{
    return ENQUEUE(clEnqueueFillBuffer, queue, memory, pattern, size, offset, bytes);
}

WRAP(cl_int, clEnqueueMarkerWithWaitList, cl_command_queue queue, EVENTS)
{
    return ENQUEUE(clEnqueueMarkerWithWaitList, queue);
}

WRAP(cl_int, clEnqueueBarrierWithWaitList, cl_command_queue queue, EVENTS)
{
    return ENQUEUE(clEnqueueBarrierWithWaitList, queue);
}

WRAP(void *, clEnqueueMapBuffer, cl_command_queue queue, cl_mem memory, cl_bool blocks,
     cl_map_flags flags, size_t offset, size_t bytes, EVENTS, cl_int *result)
{
    if (!is_due("clEnqueueMapBuffer"))
        return real_clEnqueueMapBuffer(queue, memory, blocks, flags, offset, bytes, waits, list,
                                       event, result);
    *result = error();
    return NULL;
}

WRAP(cl_int, clEnqueueNDRangeKernel, cl_command_queue queue, cl_kernel kernel, cl_uint rank,
     const size_t *offset, const size_t *global, const size_t *local, EVENTS)
{
    if (faults.loses_kernels) {
        has_lost_a_kernel = queue;
        return ENQUEUE(clEnqueueMarkerWithWaitList, queue);
    }
    if (holds_kernels) {
        const int i = driver.held_kernels++;
        clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &held[i].context, NULL);
        clRetainCommandQueue(held[i].queue = queue);
        held[i].gate = clCreateUserEvent(held[i].context, NULL);
        waits = 1;
        list = &held[i].gate;
    }
    return ENQUEUE(clEnqueueNDRangeKernel, queue, kernel, rank, offset, global, local);
}

WRAP(cl_int, clFlush, cl_command_queue queue)
{
    return is_due("clFlush") ? error() : real_clFlush(queue);
}

/* Only the poll that would end a wait counts, so that the sweeps do not depend on timing. */
WRAP(cl_int, clGetEventInfo, cl_event event, cl_event_info property, size_t size, void *value,
     size_t *actual)
{
    const cl_int result = real_clGetEventInfo(event, property, size, value, actual);
    if (*(cl_int *)value == CL_COMPLETE && is_due("clGetEventInfo"))
        *(cl_int *)value = error();
    return result;
}

WRAP(cl_int, clFinish, cl_command_queue queue)
{
    for (int i = 0; i < driver.held_kernels; i++)
        if (held[i].queue == queue) {
            driver.calls_that_would_hang++;
            return CL_OUT_OF_RESOURCES;
        }
    const cl_int result = real_clFinish(queue);
    const bool lost = queue == has_lost_a_kernel;
    if (lost)
        has_lost_a_kernel = NULL;
    return is_due("clFinish") || lost ? error() : result;
}

void hold_kernels(void)
{
    holds_kernels = true;
    driver = (driver_state){0};
}

void free_kernels(void)
{
    holds_kernels = false;
    for (int i = 0; i < driver.held_kernels; i++)
        clSetUserEventStatus(held[i].gate, CL_COMPLETE);
    for (int i = 0; i < driver.held_kernels; i++) {
        real_clFinish(held[i].queue);
        real_clReleaseEvent(held[i].gate);
        real_clReleaseCommandQueue(held[i].queue);
    }
    driver.held_kernels = 0;
    if (latest_upload)
        real_clReleaseEvent(latest_upload);
    latest_upload = NULL;
}

bool latest_upload_ends(void)
{
    cl_int state = CL_QUEUED;
    for (int tries = 0; latest_upload && state != CL_COMPLETE && tries < 10000; tries++) {
        usleep(1000);
        real_clGetEventInfo(latest_upload, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                            NULL);
    }
    return state == CL_COMPLETE;
}
