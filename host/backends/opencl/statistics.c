/* Launches the kernels of statistics.cl. */
#include "ops/statistics.h"

#include "backends/opencl/opencl.h"

#include <stdio.h>

/* 16 kB: half of the least local memory that OpenCL promises. */
#define LOCAL_BINS 4096
#define MAX_LANES 64
/* A work-item reads enough values to be worth its atomics, and few enough to count in 32 bits even
 * when a work-group's are added up. */
#define MIN_VALUES_PER_ITEM 32
#define MAX_VALUES_PER_ITEM ((size_t)1 << 20)

static qrt_status launch_kernel(qrt_queue *queue, const qrt_launch *launch, const char *kernel,
                                const qrt_cl_arg *args, size_t arg_count, size_t items)
{
    qrt_cl_variant variant = {NULL, qrt_cl_source_statistics, kernel, ""};
    snprintf(variant.options, sizeof variant.options, "-DTYPE=%d -DLOCAL_BINS=%d",
             (int)launch->inputs[0]->info.dtype, LOCAL_BINS);
    return items ? qrt_cl_launch(queue, &variant, args, arg_count, items) : QRT_OK;
}

static size_t items_for(const qrt_queue *queue, size_t count)
{
    const size_t full = (size_t)QRT_MAX(queue->device->info.compute_units, 1) *
                        (size_t)qrt_tuned(&queue->device->tuning, QRT_TUNE_STATISTICS_ITEMS);
    return QRT_MAX(QRT_MIN(full, qrt_ceil_div(count, MIN_VALUES_PER_ITEM)),
                   qrt_ceil_div(count, MAX_VALUES_PER_ITEM));
}

static qrt_status find_ranges(qrt_queue *queue, const qrt_launch *launch, qrt_channel_layout layout)
{
    const qrt_tensor *x = launch->inputs[0];
    const size_t count = (size_t)x->info.count, rows = count / (layout.channels * layout.run);
    size_t lanes = QRT_MIN(MAX_LANES, qrt_cl_device_of(queue)->group_size);
    while (lanes > layout.run)
        lanes /= 2;
    const size_t parts = qrt_ceil_div(items_for(queue, count), layout.channels * lanes);
    const size_t row_parts = QRT_MIN(parts, rows), run_parts = qrt_ceil_div(parts, row_parts);
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(launch->output, 4),
        QRT_CL_ARG(cl_ulong, rows),
        QRT_CL_ARG(cl_ulong, layout.channels),
        QRT_CL_ARG(cl_ulong, layout.run),
        QRT_CL_ARG(cl_uint, lanes),
        QRT_CL_ARG(cl_ulong, row_parts),
        QRT_CL_ARG(cl_ulong, run_parts),
    };
    return launch_kernel(queue, launch, "find_ranges", args, QRT_COUNTOF(args),
                         row_parts * run_parts * layout.channels * lanes);
}

static qrt_status count_bins(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_statistics_op *op = (const qrt_statistics_op *)launch->op;
    const qrt_tensor *x = launch->inputs[0];
    /* If the bins do not all fit, those around zero are the busiest. */
    const int32_t window =
        QRT_MAX(-op->bins_below, QRT_MIN(-LOCAL_BINS / 2, op->bins_above - LOCAL_BINS));
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(launch->output, 4),
        QRT_CL_ARG(cl_ulong, x->info.count),
        QRT_CL_ARG(cl_int, op->exponent),
        QRT_CL_ARG(cl_int, -op->bins_below),
        QRT_CL_ARG(cl_int, op->bins_above - 1),
        QRT_CL_ARG(cl_int, window),
    };
    return launch_kernel(queue, launch, "count_bins", args, QRT_COUNTOF(args),
                         items_for(queue, (size_t)x->info.count));
}

static qrt_status run_statistics(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *result = launch->output;
    const qrt_channel_layout layout = qrt_statistics_layout(launch->op, &x->info);
    const size_t words = 2 * (size_t)result->info.count;
    const qrt_cl_arg clear_args[] = {QRT_CL_TENSOR(result, 4), QRT_CL_ARG(cl_ulong, words),
                                     QRT_CL_ARG(cl_ulong, layout.channels)};
    QRT_TRY(
        launch_kernel(queue, launch, "clear_result", clear_args, QRT_COUNTOF(clear_args), words));
    if (x->info.count)
        QRT_TRY(find_ranges(queue, launch, layout));
    if (launch->op->type == &qrt_histogram_class)
        QRT_TRY(count_bins(queue, launch));
    const qrt_cl_arg args[] = {QRT_CL_TENSOR(result, 4), QRT_CL_ARG(cl_ulong, layout.channels)};
    return launch_kernel(queue, launch, "keys_to_floats", args, QRT_COUNTOF(args),
                         2 * layout.channels);
}

const qrt_kernel_entry qrt_cl_statistics_entry = {.run = run_statistics, .emulates_float64 = true};
