/* index_select on the host: checks the indices, and turns them into offsets for the kernel. */
#include "backends/host/host.h"
#include "cpu_kernels/pointwise.h"
#include "ops/rearrange.h"

/* Offsets that are used only once are found this many at a time, by the task that needs them. */
#define PIECE 1024

typedef struct select_job {
    qrt_range_kernel kernel;
    qrt_select_args args;
    const qrt_tensor_info *indices;
    atomic_bool met_bad_index;
} select_job;

/* False if an index is out of range. */
static bool find_offsets(const select_job *job, size_t first, size_t count, size_t *offsets)
{
    const void *indices = job->indices->data;
    const qrt_dtype dtype = job->indices->dtype;
    const size_t length = job->args.length, run_bytes = job->args.run_bytes;
    for (size_t i = 0; i < count; i++) {
        const size_t index = (size_t)qrt_integer_at(indices, dtype, (int64_t)(first + i));
        if (index >= length)
            return false;
        offsets[i] = index * run_bytes;
    }
    return true;
}

static void select_in_pieces(const void *arg, size_t begin, size_t end)
{
    select_job *job = (select_job *)arg;
    size_t offsets[PIECE];
    qrt_select_args piece = job->args;
    piece.offsets = offsets;
    for (; begin < end; begin += PIECE) {
        piece.y = job->args.y + begin * piece.run_bytes;
        piece.count = QRT_MIN(end - begin, PIECE);
        if (!find_offsets(job, begin, piece.count, offsets)) {
            job->met_bad_index = true;
            return;
        }
        job->kernel(&piece, 0, piece.count);
    }
}

qrt_status qrt_host_run_index_select(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info, *indices = &launch->inputs[1]->info;
    const qrt_selection selection = qrt_selection_of(launch->op, x);
    const size_t count = (size_t)indices->count;
    select_job job = {.kernel = qrt_host_of(queue)->kernels.select,
                      .args = {x->data, launch->output->info.data, NULL, selection.length, count,
                               selection.run_bytes},
                      .indices = indices};
    if (selection.outer == 1) {
        qrt_host_run_range(queue, &launch->work, select_in_pieces, &job, count, 1);
    } else {
        size_t *offsets = qrt_host_scratch(queue, count * sizeof *offsets);
        if (!offsets)
            return QRT_ERR_MEMORY;
        job.args.offsets = offsets;
        if (find_offsets(&job, 0, count, offsets))
            qrt_host_run_range(queue, &launch->work, job.kernel, &job.args, selection.outer * count,
                               1);
        else
            job.met_bad_index = true;
    }
    if (job.met_bad_index)
        queue->records[launch->first_record] = 1;
    return QRT_OK;
}
