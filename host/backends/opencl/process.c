/* When the drivers may be called: not in the child of a fork, and not once they have been stopped
 * for the process's exit.
 *
 * exit() destroys the static objects of a driver's compiler while other threads may still use them.
 * So the calls that can compile are counted, and stopping waits for those. Some drivers compile on
 * a thread of their own when a kernel is first launched, so it also waits for launched kernels. */
#include "core/process.h"
#include "backends/opencl/opencl.h"

#include <time.h>

/* An exit must not hang on a driver that hangs. */
#define LONGEST_STOP_SECONDS 60.0

/* One more than the fork generation that started the drivers, or 0. */
static atomic_uint started_in;
static atomic_bool is_stopped;
static atomic_uint calls_in_progress;

static qrt_cl_queue *open_queues;
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;

bool qrt_cl_is_forked(void)
{
    return started_in && started_in != qrt_fork_generation() + 1;
}

bool qrt_cl_usable(void)
{
    return !is_stopped && !qrt_cl_is_forked();
}

qrt_status qrt_opencl_check_process(void)
{
    if (qrt_cl_usable())
        return QRT_OK;
    if (is_stopped)
        return qrt_fail(QRT_ERR_DEVICE, "OpenCL has been stopped for the process's exit; use cpu");
    return qrt_fail(QRT_ERR_DEVICE,
                    "OpenCL was started before a fork, and does not work in the child; use cpu");
}

qrt_status qrt_cl_enter_driver(void)
{
    calls_in_progress++; /* First, so that a stop either sees this call or is seen by it. */
    const qrt_status status = qrt_opencl_check_process();
    if (status != QRT_OK)
        calls_in_progress--;
    else if (!started_in)
        started_in = qrt_fork_generation() + 1;
    return status;
}

void qrt_cl_leave_driver(void)
{
    calls_in_progress--;
}

void qrt_cl_remember_queue(qrt_cl_queue *queue)
{
    pthread_mutex_lock(&queues_lock);
    queue->next_open = open_queues;
    open_queues = queue;
    pthread_mutex_unlock(&queues_lock);
}

void qrt_cl_forget_queue(const qrt_cl_queue *queue)
{
    if (qrt_cl_is_forked()) /* A thread that is gone may hold the lock. */
        return;
    pthread_mutex_lock(&queues_lock);
    qrt_cl_queue **link = &open_queues;
    while (*link != queue)
        link = &(*link)->next_open;
    *link = queue->next_open;
    pthread_mutex_unlock(&queues_lock);
}

void qrt_opencl_stop(void)
{
    if (qrt_cl_is_forked())
        return;
    const double end = qrt_seconds() + LONGEST_STOP_SECONDS;
    pthread_mutex_lock(&queues_lock);
    if (!atomic_exchange(&is_stopped, true)) {
        while (calls_in_progress && qrt_seconds() < end)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        for (const qrt_cl_queue *queue = open_queues; queue; queue = queue->next_open)
            if (queue->has_launched && !queue->overdue)
                qrt_cl_drain(queue, QRT_MIN(queue->base.deadline_seconds, end - qrt_seconds()));
        if (!calls_in_progress)
            qrt_cl_clear_clblast();
    }
    pthread_mutex_unlock(&queues_lock);
}
