/* Waits that end at a deadline, and devices that have missed one.
 *
 * Such a device is stalled until it finishes. Drivers wait for it when they release its objects,
 * so those are parked until then, forever if need be. */
#include "backends/opencl/opencl.h"

#include <sched.h>
#include <time.h>

/* OpenCL has no timed wait, so this polls: at first without sleeping, as GPU drivers do. */
#define GPU_SPIN_SECONDS 1e-3
#define CPU_SPIN_SECONDS 100e-6
#define NAP_SHARE (1.0 / 32)
#define LONGEST_NAP_SECONDS 1e-3

typedef struct parked {
    struct parked *next;
    cl_context context;
    void (*release)(void *object);
    void *object;
} parked;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(qrt_cl_queue *) stalled_queues;
static parked *parked_objects;

/* CL_COMPLETE, an error, or a positive value while the command is still to end. */
static cl_int state_of(cl_event event)
{
    cl_int state;
    const cl_int result =
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return result == CL_SUCCESS ? state : result;
}

static cl_int await(const qrt_cl_queue *queue, cl_event event, double seconds)
{
    const bool is_gpu = queue->base.device->info.kind == QRT_DEVICE_GPU;
    for (const double start = qrt_seconds();;) {
        /* In this order, a process that was stopped for a while does not blame the device. */
        const double waited = qrt_seconds() - start;
        const cl_int state = state_of(event);
        if (state <= CL_COMPLETE || waited > seconds)
            return state;
        const double nap = QRT_MIN(waited * NAP_SHARE, LONGEST_NAP_SECONDS);
        if (waited < (is_gpu ? GPU_SPIN_SECONDS : CPU_SPIN_SECONDS))
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
    }
}

static void stall(qrt_cl_queue *queue, cl_command_queue handle, cl_event marker)
{
    /* The stall lasts until both of the queue's handles are idle. */
    cl_command_queue other = handle == queue->side ? queue->handle : queue->side;
    cl_event both;
    if (clEnqueueMarkerWithWaitList(other, 1, &marker, &both) == CL_SUCCESS) {
        clFlush(other);
        clReleaseEvent(marker);
        marker = both;
    }
    queue->base.device->missed_deadlines++;
    pthread_mutex_lock(&lock);
    queue->overdue = marker;
    queue->next_stalled = stalled_queues;
    stalled_queues = queue;
    pthread_mutex_unlock(&lock);
}

/* Enqueues a marker, and gives its state after at most `seconds`. The caller releases it. */
static cl_int mark_and_await(const qrt_cl_queue *queue, cl_command_queue handle, double seconds,
                             cl_event *marker)
{
    cl_int result = clEnqueueMarkerWithWaitList(handle, 0, NULL, marker);
    if (result == CL_SUCCESS)
        result = clFlush(handle);
    return result == CL_SUCCESS ? await(queue, *marker, seconds) : result;
}

void qrt_cl_drain(const qrt_cl_queue *queue, double seconds)
{
    cl_event marker = NULL;
    mark_and_await(queue, queue->handle, seconds, &marker);
    if (marker)
        clReleaseEvent(marker);
}

static qrt_status wait_in_driver(qrt_cl_queue *queue, cl_command_queue handle)
{
    const qrt_cl_device *device = qrt_cl_device_of(&queue->base);
    cl_event marker = NULL;
    cl_int result = CL_QUEUED;
    if (!queue->overdue) {
        result = mark_and_await(queue, handle, queue->base.deadline_seconds, &marker);
        if (result > CL_COMPLETE)
            stall(queue, handle, marker);
    }
    if (result > CL_COMPLETE)
        return qrt_fail(QRT_ERR_DEVICE, "%s missed its deadline of %g s", device->name,
                        queue->base.deadline_seconds);
    /* A poll does not make memory current, and some drivers tell of a failed kernel only in
     * clFinish. After a failed poll, that is also the one way left to know that the device has let
     * go of our memory. But it would wait for whatever the app has enqueued since the marker. */
    const bool by_event = result == CL_SUCCESS && queue->is_shared && handle == queue->handle;
    const cl_int finished = by_event ? clWaitForEvents(1, &marker) : clFinish(handle);
    if (marker)
        clReleaseEvent(marker);
    QRT_TRY(qrt_cl_check_wait(device, "waiting for the queue", result));
    return qrt_cl_check_wait(device, by_event ? "clWaitForEvents" : "clFinish", finished);
}

qrt_status qrt_cl_wait(qrt_cl_queue *queue, cl_command_queue handle)
{
    QRT_TRY(qrt_cl_enter_driver());
    const qrt_status status = wait_in_driver(queue, handle);
    qrt_cl_leave_driver();
    return status;
}

/* The caller holds the lock. */
static bool is_stalled(cl_context context)
{
    for (const qrt_cl_queue *queue = stalled_queues; queue; queue = queue->next_stalled)
        if (qrt_cl_device_of(&queue->base)->context == context)
            return true;
    return false;
}

/* Forgets the queues that have finished, and returns the objects that only they held back. */
static parked *take_freed(void)
{
    qrt_cl_queue *queue = stalled_queues, *still = NULL;
    for (qrt_cl_queue *next; queue; queue = next) {
        next = queue->next_stalled;
        if (state_of(queue->overdue) > CL_COMPLETE) {
            queue->next_stalled = still;
            still = queue;
        } else {
            clReleaseEvent(atomic_exchange(&queue->overdue, NULL));
        }
    }
    stalled_queues = still;
    parked *freed = NULL;
    for (parked **link = &parked_objects, *p; (p = *link);) {
        if (is_stalled(p->context)) {
            link = &p->next;
            continue;
        }
        *link = p->next;
        p->next = freed;
        freed = p;
    }
    return freed;
}

qrt_status qrt_cl_check_device(qrt_device *base)
{
    QRT_TRY(qrt_opencl_check_process());
    if (!stalled_queues)
        return QRT_OK;
    pthread_mutex_lock(&lock);
    parked *freed = take_freed();
    bool stalled = false;
    for (const qrt_cl_queue *queue = stalled_queues; queue; queue = queue->next_stalled)
        stalled |= queue->base.device == base;
    pthread_mutex_unlock(&lock);
    for (parked *next; freed; freed = next) {
        next = freed->next;
        freed->release(freed->object);
        free(freed);
    }
    if (stalled)
        return qrt_fail(QRT_ERR_DEVICE, "%s has not finished the work that missed its deadline",
                        base->info.name);
    return QRT_OK;
}

bool qrt_cl_any_stalled(void)
{
    return stalled_queues;
}

bool qrt_cl_park(cl_context context, void (*release)(void *object), void *object)
{
    if (!stalled_queues)
        return false;
    pthread_mutex_lock(&lock);
    const bool stalled = is_stalled(context);
    /* Without memory for the note, the object is lost. That is better than a hang. */
    parked *p = stalled ? qrt_malloc(1, sizeof *p) : NULL;
    if (p) {
        *p = (parked){parked_objects, context, release, object};
        parked_objects = p;
    }
    pthread_mutex_unlock(&lock);
    return stalled;
}
