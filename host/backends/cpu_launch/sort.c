/* Shares the lines of a sort among tasks, each with scratch of its own. */
#include "cpu_kernels/sort.h"

#include "backends/cpu_launch/launch.h"
#include "ops/sort.h"

typedef struct sort_job {
    void (*kernel)(const qrt_sort_args *args, size_t begin, size_t end, void *scratch);
    qrt_sort_args args;
    size_t lines, step;
    qrt_task_scratch scratch;
    atomic_size_t next_line;
} sort_job;

static void run_parts(void *arg, size_t task)
{
    sort_job *job = arg;
    for (size_t begin; (begin = atomic_fetch_add(&job->next_line, job->step)) < job->lines;)
        job->kernel(&job->args, begin, QRT_MIN(begin + job->step, job->lines),
                    qrt_scratch_of_task(job->scratch, task));
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_sort_op *op = (const qrt_sort_op *)launch->op;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_along_axis view = qrt_view_along(x, op->axis);
    sort_job job = {.kernel = QRT_KERNEL(queue, sort),
                    .args = {x->data, y->data, (qrt_elem)x->dtype, view.length,
                             qrt_view_along(y, op->axis).length, view.inner, op->descending},
                    .lines = view.outer * view.inner};
    const size_t parts = qrt_host_task_count(queue, &launch->work, job.lines);
    const size_t tasks = QRT_MIN(parts, qrt_host_threads(queue));
    job.step = qrt_ceil_div(job.lines, parts);
    QRT_TRY(qrt_host_task_scratch(queue, tasks,
                                  QRT_SORT_ARRAYS * qrt_sort_room(view.length) * sizeof(uint32_t),
                                  &job.scratch));
    qrt_host_run_tasks(queue, run_parts, &job, tasks);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_sort_entry = {.run = run};
