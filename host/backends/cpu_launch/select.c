/* index_select on the host: checks the indices, and turns them into offsets for the kernel. */
#include "backends/cpu_launch/launch.h"
#include "core/reshape.h"
#include "cpu_kernels/pointwise.h"
#include "ops/rearrange.h"

#include <stdlib.h>
#include <string.h>

/* Offsets that are used only once are found this many at a time, by the task that needs them. */
#define PIECE 1024
/* Starting a copy costs about as much as moving this many elements. */
#define COPY_START_ELEMENTS 256

typedef struct select_job {
    qrt_range_kernel kernel;
    qrt_select_args args;
    const qrt_tensor_info *indices;
    size_t length;
    ptrdiff_t step; /* Bytes from one run of x to the next. */
    atomic_bool met_bad_index;
} select_job;

static inline bool find_offsets_of(const select_job *job, qrt_dtype dtype, size_t first,
                                   size_t count, ptrdiff_t *offsets)
{
    const void *indices = job->indices->data;
    const size_t length = job->length;
    const ptrdiff_t step = job->step;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++)
    {
        const int64_t index = qrt_integer_at(indices, dtype, (int64_t)(first + i));
        if ((size_t)index >= length)
            return false;
        offsets[i] = index * step;
    }
    return true;
}

/* False if an index is out of range. */
static bool find_offsets(const select_job *job, size_t first, size_t count, ptrdiff_t *offsets)
{
    return job->indices->dtype == QRT_INT64
               ? find_offsets_of(job, QRT_INT64, first, count, offsets)
               : find_offsets_of(job, QRT_INT32, first, count, offsets);
}

/* A run of one word is copied as its index is checked, since an offset would cost as much again. */
static inline bool select_words(const select_job *job, size_t size, size_t begin, size_t end)
{
    const int64_t *indices = job->indices->data;
    const char *x = job->args.x;
    char *y = job->args.y;
    const size_t length = job->length;
    const ptrdiff_t step = job->step;
    _Pragma("GCC unroll 4") for (size_t i = begin; i < end; i++)
    {
        if ((size_t)indices[i] >= length)
            return false;
        memcpy(y + i * size, x + indices[i] * step, size);
    }
    return true;
}

static void select_in_pieces(const void *arg, size_t begin, size_t end)
{
    select_job *job = (select_job *)arg;
    const size_t bytes = job->args.run_bytes;
    if (job->indices->dtype == QRT_INT64 && (bytes == 4 || bytes == 8)) {
        if (!(bytes == 4 ? select_words(job, 4, begin, end) : select_words(job, 8, begin, end)))
            job->met_bad_index = true;
        return;
    }
    ptrdiff_t offsets[PIECE];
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

/* Copies a few slices of a strided input. False if an index is out of range. */
static bool copy_slices(qrt_queue *queue, const qrt_launch *launch, int axis)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const int64_t size = (int64_t)qrt_dtype_bytes(x->dtype);
    qrt_tensor from = {.info = *x}, to = {.info = *y};
    qrt_form_slice(&from.info, axis, 0, 1, 1);
    qrt_form_slice(&to.info, axis, 0, 1, 1);
    const qrt_tensor_info *indices = &launch->inputs[1]->info;
    for (int64_t i = 0; i < indices->count; i++) {
        const int64_t index = qrt_integer_at(indices->data, indices->dtype, i);
        if (index < 0 || index >= x->shape[axis])
            return false;
        from.info.data = (char *)x->data + index * x->strides[axis] * size;
        to.info.data = (char *)y->data + i * y->strides[axis] * size;
        qrt_host_copy(queue, &from, &to);
    }
    return true;
}

/* Views x as [outer][length][run]. False unless its strides allow that, with no gaps in a run. */
static bool view_as_runs(const qrt_form *x, qrt_selection selection, qrt_form *runs)
{
    const int64_t run = (int64_t)(selection.run_bytes / qrt_dtype_bytes(x->dtype));
    qrt_form_init(runs, x->dtype, 3,
                  (int64_t[]){(int64_t)selection.outer, (int64_t)selection.length, run});
    runs->count = x->count;
    runs->data = x->data;
    return !x->count || (qrt_form_restride(x, runs) && (run == 1 || runs->strides[2] == 1));
}

/* `offsets` has room for every index, unless `outer` is 1. False if an index is out of range. */
static bool select_runs(qrt_queue *queue, const qrt_launch *launch, const qrt_form *runs,
                        ptrdiff_t *offsets)
{
    const qrt_tensor_info *indices = &launch->inputs[1]->info;
    const size_t count = (size_t)indices->count, outer = (size_t)runs->shape[0];
    const int64_t size = (int64_t)qrt_dtype_bytes(runs->dtype);
    select_job job = {.kernel = qrt_host_of(queue)->kernels.select,
                      .args = {runs->data, launch->output->info.data, offsets,
                               runs->strides[0] * size, count, (size_t)(runs->shape[2] * size)},
                      .indices = indices,
                      .length = (size_t)runs->shape[1],
                      .step = runs->strides[1] * size};
    if (outer == 1) {
        qrt_host_run_range(queue, &launch->work, select_in_pieces, &job, count, 1);
        return !job.met_bad_index;
    }
    if (!find_offsets(&job, 0, count, offsets))
        return false;
    qrt_host_run_range(queue, &launch->work, job.kernel, &job.args, outer * count, 1);
    return true;
}

static qrt_status run_index_select(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0];
    const qrt_selection selection = qrt_selection_of(launch->op, &x->info);
    const int64_t count = launch->inputs[1]->info.count;
    qrt_form runs;
    /* Rows that are nearer to each other than their runs are would take a cache line for each. */
    const bool in_place = view_as_runs(&x->info, selection, &runs) &&
                          (selection.outer == 1 || selection.length == 1 ||
                           llabs(runs.strides[0]) >= llabs(runs.strides[1]));
    bool is_good;
    if (!in_place && (x->info.count - launch->output->info.count) / COPY_START_ELEMENTS > count) {
        is_good = copy_slices(queue, launch, selection.axis);
    } else {
        const size_t offset_bytes = selection.outer == 1 ? 0 : (size_t)count * sizeof(ptrdiff_t);
        const size_t bytes = offset_bytes + (in_place ? 0 : qrt_form_bytes(&x->info));
        void *scratch = qrt_host_scratch(queue, bytes);
        if (bytes && !scratch)
            return QRT_ERR_MEMORY;
        if (!in_place) {
            qrt_tensor gathered = {.info = x->info};
            QRT_TRY(qrt_form_row_major(&gathered.info));
            gathered.info.data = (char *)scratch + offset_bytes;
            qrt_host_copy(queue, x, &gathered);
            view_as_runs(&gathered.info, selection, &runs);
        }
        is_good = select_runs(queue, launch, &runs, scratch);
    }
    if (!is_good)
        queue->records[launch->first_record] = 1;
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_index_select_entry = {.run = run_index_select};
