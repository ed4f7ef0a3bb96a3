/* Reads the device's clock for a queue's commands, into its totals and its trace. */
#include "backends/opencl/opencl.h"

static bool read_clock(cl_event event, cl_profiling_info moment, cl_ulong *nanoseconds)
{
    return event && !clGetEventProfilingInfo(event, moment, sizeof *nanoseconds, nanoseconds, NULL);
}

/* The device has a clock of its own. The two agree on one moment: when the command was queued. */
static void trace_command(qrt_cl_queue *queue, qrt_cl_timed *command, cl_ulong start,
                          double seconds)
{
    cl_ulong queued = 0;
    if (!read_clock(command->since ? command->since : command->event, CL_PROFILING_COMMAND_QUEUED,
                    &queued))
        return;
    qrt_span *span = &command->span;
    double *track_end = &queue->traced_until[span->kind];
    span->start += start > queued ? (double)(start - queued) * 1e-9 : 0;
    span->start = QRT_MAX(span->start, *track_end);
    span->end = *track_end = span->start + seconds;
    qrt_trace_add(queue->base.tracer->trace, span);
}

void qrt_cl_collect_times(qrt_cl_queue *queue, bool finished)
{
    for (qrt_cl_timed *each = queue->timed; each < queue->timed + queue->timed_count; each++) {
        cl_event event = each->event, since = each->since;
        cl_ulong start = 0, end = 0;
        if (finished && read_clock(event, CL_PROFILING_COMMAND_END, &end) &&
            read_clock(since ? since : event,
                       since ? CL_PROFILING_COMMAND_END : CL_PROFILING_COMMAND_START, &start)) {
            const double seconds = end > start ? (double)(end - start) * 1e-9 : 0;
            if (each->total)
                *each->total += seconds;
            if (qrt_is_tracing(queue->base.tracer))
                trace_command(queue, each, start, seconds);
        }
        if (event)
            clReleaseEvent(event);
        if (since)
            clReleaseEvent(since);
    }
    queue->timed_count = 0;
}

cl_event *qrt_cl_time(qrt_cl_queue *queue, qrt_span_kind kind, const char *name, size_t bytes)
{
    qrt_timing *timing = queue->base.timing;
    const bool traced = qrt_is_tracing(queue->base.tracer);
    if (!timing && !traced)
        return NULL;
    if (queue->timed_count == QRT_CL_TIMED_EVENTS) {
        queue->has_lost_work |= qrt_cl_wait(queue, queue->handle) != QRT_OK;
        qrt_cl_collect_times(queue, !queue->has_lost_work);
    }
    qrt_cl_timed *command = &queue->timed[queue->timed_count++];
    *command = (qrt_cl_timed){0};
    if (timing) {
        const bool is_kernel = kind == QRT_SPAN_KERNEL;
        timing->launches += is_kernel;
        command->total = is_kernel ? &timing->kernel_seconds : &timing->transfer_seconds;
    }
    if (traced)
        command->span = qrt_span_of(queue->base.tracer, kind, name, queue->base.device, bytes);
    return &command->event;
}

qrt_status qrt_cl_time_kernels(qrt_queue *base, cl_event **last)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    *last = qrt_cl_time(queue, QRT_SPAN_KERNEL, "CLBlast", 0);
    if (!*last)
        return QRT_OK;
    cl_event *since = &queue->timed[queue->timed_count - 1].since;
    return qrt_cl_check(qrt_cl_device_of(base), "clEnqueueMarkerWithWaitList",
                        clEnqueueMarkerWithWaitList(queue->handle, 0, NULL, since));
}
