/* Cuts bmm into parts: runs of matrices, or blocks of each when there are few. */
#include "backends/cpu_launch/launch.h"

#include <string.h>

/* Narrower or shorter parts would spend their time on packing. */
#define MIN_PART_COLUMNS 96
#define MIN_PART_ROWS 48

typedef struct bmm_job {
    void (*kernel)(const qrt_bmm_args *args);
    qrt_bmm_args whole;
    size_t batch, rows, columns; /* The size of one part. */
    qrt_task_scratch scratch;
    atomic_size_t next_part;
} bmm_job;

/* Each task loops over parts, so one scratch area per thread is enough. */
static void run_parts(void *arg, size_t task)
{
    bmm_job *job = arg;
    const qrt_bmm_args *whole = &job->whole;
    const size_t across = qrt_ceil_div(whole->columns, job->columns);
    const size_t down = qrt_ceil_div(whole->rows, job->rows);
    for (;;) {
        const size_t number = atomic_fetch_add_explicit(&job->next_part, 1, memory_order_relaxed);
        const size_t i = number / across / down * job->batch;
        const size_t m = number / across % down * job->rows, n = number % across * job->columns;
        if (i >= whole->batch)
            return;
        qrt_bmm_args part = *whole;
        part.a.data += (ptrdiff_t)i * part.a.batch + (ptrdiff_t)m * part.a.outer;
        part.b.data += (ptrdiff_t)i * part.b.batch + (ptrdiff_t)n * part.b.outer;
        part.y += i * part.y_batch + m * part.y_row + n;
        part.batch = QRT_MIN(job->batch, whole->batch - i);
        part.rows = QRT_MIN(job->rows, whole->rows - m);
        part.columns = QRT_MIN(job->columns, whole->columns - n);
        part.scratch = qrt_scratch_of_task(job->scratch, task);
        job->kernel(&part);
    }
}

/* The length of each of at most `pieces` pieces. */
static size_t piece(size_t length, size_t pieces, size_t least)
{
    pieces = QRT_MAX(QRT_MIN(pieces, length / least), 1);
    return qrt_round_up(qrt_ceil_div(length, pieces), QRT_BMM_PANEL);
}

static qrt_bmm_args whole_product(const qrt_launch *launch)
{
    const qrt_tensor_info *a = &launch->inputs[0]->info, *b = &launch->inputs[1]->info;
    const size_t rows = (size_t)a->shape[1], columns = (size_t)b->shape[2];
    const qrt_bmm_operand left = {a->data, a->strides[0], a->strides[1], a->strides[2]};
    const qrt_bmm_operand right = {b->data, b->strides[0], b->strides[2], b->strides[1]};
    /* A one-column result is computed transposed, so that it fills a vector's lanes. */
    const bool turns = columns == 1;
    return (qrt_bmm_args){.a = turns ? right : left,
                          .b = turns ? left : right,
                          .y = launch->output->info.data,
                          .y_batch = rows * columns,
                          .y_row = turns ? rows : columns,
                          .batch = (size_t)a->shape[0],
                          .rows = turns ? 1 : rows,
                          .columns = turns ? rows : columns,
                          .depth = (size_t)a->shape[2]};
}

static qrt_status run_bmm(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *y = &launch->output->info;
    bmm_job job = {.kernel = qrt_host_of(queue)->kernels.bmm, .whole = whole_product(launch)};
    job.whole.microkernels = qrt_host_of(queue)->kernels.microkernels;
    const size_t batch = job.whole.batch, rows = job.whole.rows, columns = job.whole.columns;
    if (!job.whole.depth) {
        memset(y->data, 0, qrt_form_bytes(y));
        return QRT_OK;
    }
    const size_t parts = qrt_host_task_count(queue, &launch->work, (size_t)y->count);
    const size_t pieces = qrt_ceil_div(parts, batch);
    job.batch = qrt_ceil_div(batch, parts);
    job.columns = piece(columns, pieces, MIN_PART_COLUMNS);
    job.rows = piece(rows, pieces / qrt_ceil_div(columns, job.columns), MIN_PART_ROWS);

    const size_t tasks = QRT_MIN(parts, qrt_host_threads(queue));
    const size_t bytes = qrt_bmm_scratch(columns, job.whole.depth) * sizeof(float);
    QRT_TRY(qrt_host_task_scratch(queue, tasks, bytes, &job.scratch));
    qrt_host_run_tasks(queue, run_parts, &job, tasks);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_bmm_entry = {.run = run_bmm};
