/* Shares the rows of a pooling op's output among tasks, each with its own working memory. */
#include "backends/windows.h"

#include "backends/cpu_launch/launch.h"

typedef struct pool_job {
    const qrt_kernels *kernels;
    qrt_pool_args args;
    size_t units, step, scratch_bytes;
    char *scratch;
} pool_job;

static void run_task(void *arg, size_t index)
{
    const pool_job *job = arg;
    job->kernels->pool(&job->args, index * job->step, QRT_MIN((index + 1) * job->step, job->units),
                       job->scratch + index * job->scratch_bytes);
}

static qrt_status run_pool(qrt_queue *queue, const qrt_launch *launch)
{
    pool_job job = {.kernels = &qrt_host_of(queue)->kernels, .args = qrt_pool_args_of(launch)};
    job.units = qrt_pool_groups(&job.args) * (size_t)job.args.down.count;
    if (job.kernels->pool_scratch)
        job.scratch_bytes = qrt_round_up(job.kernels->pool_scratch(&job.args), QRT_CACHE_LINE);
    /* Fewer tasks keep their working memory in the caches. */
    const size_t most = job.scratch_bytes ? 2 * qrt_host_threads(queue) : job.units;
    job.step = qrt_ceil_div(job.units,
                            qrt_host_task_count(queue, &launch->work, QRT_MIN(most, job.units)));
    const size_t tasks = qrt_ceil_div(job.units, job.step);
    size_t bytes;
    if (__builtin_mul_overflow(tasks, job.scratch_bytes + QRT_CACHE_LINE, &bytes))
        bytes = SIZE_MAX;
    void *scratch = qrt_host_scratch(queue, bytes);
    if (!scratch)
        return QRT_ERR_MEMORY;
    job.scratch = qrt_align_to_line(scratch);
    qrt_host_run_tasks(queue, run_task, &job, tasks);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_pool_entry = {.run = run_pool};
