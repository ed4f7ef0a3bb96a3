/* pad and upsample_nearest2d on the host. */
#include "backends/cpu_launch/launch.h"
#include "backends/resizes.h"
#include "core/reshape.h"
#include "ops/layouts.h"

#include <string.h>

/* Padding goes row by row, unless rows or planes are too small to repay starting each. */
#define SHORT_ROW_BYTES 32
#define SMALL_PLANE_BYTES 512

static qrt_tensor slice_of(qrt_tensor whole, int axis, int64_t begin, int64_t length)
{
    const int64_t offset = qrt_form_slice(&whole.info, axis, begin, length, 1);
    whole.info.data = (char *)whole.info.data + offset * (int64_t)qrt_dtype_bytes(whole.info.dtype);
    return whole;
}

static void fill(qrt_queue *queue, const qrt_resize_op *op, qrt_tensor y)
{
    qrt_tensor value = y;
    value.info.data = (void *)&op->fill;
    memset(value.info.strides, 0, sizeof value.info.strides);
    if (y.info.count)
        qrt_host_copy(queue, &value, &y);
}

/* Fills the margins, or all the output if they lie too close together, and copies the input. */
static void fill_and_copy(qrt_queue *queue, const qrt_launch *launch, bool fills_all)
{
    const qrt_resize_op *op = (const qrt_resize_op *)launch->op;
    qrt_tensor x = {.info = launch->inputs[0]->info}, y = {.info = launch->output->info};
    if (fills_all)
        fill(queue, op, y);
    for (int axis = 0; axis < x.info.rank; axis++) {
        const int64_t before = op->amount_storage[x.info.rank - 1 - axis][0];
        const int64_t length = y.info.shape[axis], first = QRT_MIN(QRT_MAX(before, 0), length);
        const int64_t end = QRT_MAX(QRT_MIN(x.info.shape[axis] + before, length), first);
        if (!fills_all) {
            fill(queue, op, slice_of(y, axis, 0, first));
            fill(queue, op, slice_of(y, axis, end, length - end));
        }
        if (first == end)
            return;
        x = slice_of(x, axis, first - before, end - first);
        y = slice_of(y, axis, first, end - first);
    }
    qrt_host_copy(queue, &x, &y);
}

static bool pads_by_copies(const qrt_device *device, const qrt_op *op, const qrt_form *input)
{
    return op->type == &qrt_pad_class && input->count &&
           ((const qrt_host_device *)device)->kernels.prepare_map;
}

static qrt_status run_resize(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_resize_args args = qrt_resize_args_of(launch);
    const size_t row_bytes = (size_t)args.axes[args.rank - 1].to * args.run_bytes;
    const bool is_small =
        args.rank > 1 && (row_bytes < SHORT_ROW_BYTES ||
                          row_bytes * (size_t)args.axes[args.rank - 2].to < SMALL_PLANE_BYTES);
    const size_t rows = qrt_form_bytes(y) / row_bytes;
    const bool idles_threads =
        rows < qrt_host_task_count(queue, &launch->work, qrt_host_threads(queue));
    if (pads_by_copies(queue->device, launch->op, x) &&
        (is_small || idles_threads || !qrt_op_reads(launch->op, 0, x, y)))
        fill_and_copy(queue, launch, row_bytes < SMALL_PLANE_BYTES);
    else
        qrt_host_run_range(queue, &launch->work, qrt_host_of(queue)->kernels.resize, &args, rows,
                           1);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_resize_entry = {.run = run_resize, .also_reads = pads_by_copies};
