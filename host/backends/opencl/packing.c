/* Launches the kernels of packing.cl. */
#include "ops/packing.h"

#include "backends/opencl/opencl.h"
#include "cpu_kernels/row_fit.h"

#define MAX_RANGE_LANES 32

static qrt_status launch_kernel(qrt_queue *queue, const char *kernel, const qrt_cl_arg *args,
                                size_t arg_count, size_t items)
{
    const qrt_cl_variant variant = {qrt_cl_source_row_fit, qrt_cl_source_packing, kernel, ""};
    return qrt_cl_launch(queue, &variant, args, arg_count, items);
}

/* `ranges_at` counts floats. */
static qrt_status find_ranges(qrt_queue *queue, const qrt_tensor *weights, cl_mem ranges,
                              size_t ranges_at)
{
    const size_t rows = (size_t)weights->info.shape[0], dim = (size_t)weights->info.shape[1];
    size_t lanes = QRT_MIN(MAX_RANGE_LANES, qrt_cl_device_of(queue)->group_size);
    while (lanes > 1 && 4 * lanes > dim)
        lanes /= 2;
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(weights, 4),  QRT_CL_ARG(cl_mem, ranges), QRT_CL_ARG(cl_ulong, ranges_at),
        QRT_CL_ARG(cl_ulong, rows), QRT_CL_ARG(cl_uint, dim),   QRT_CL_ARG(cl_uint, lanes),
    };
    return launch_kernel(queue, "row_range", args, QRT_COUNTOF(args), rows * lanes);
}

static qrt_status run_row_range(qrt_queue *queue, const qrt_launch *launch)
{
    return find_ranges(queue, launch->inputs[0], launch->output->buffer->memory,
                       (size_t)launch->output->offset / sizeof(float));
}

static qrt_status run_pack_rows(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_pack_op *op = (const qrt_pack_op *)launch->op;
    const qrt_tensor *weights = launch->inputs[0], *packed = launch->output;
    const size_t rows = (size_t)weights->info.shape[0];
    const cl_uint dim = (cl_uint)weights->info.shape[1], bits = (cl_uint)qrt_dtype_bits(op->dtype);
    const cl_uint lanes = op->rounding == QRT_ROUNDING_MSE ? QRT_FIT_LANES : 1;
    cl_mem fitted; /* Four floats for each row, and then the ranges. */
    QRT_TRY(qrt_cl_scratch(queue, rows * 6 * sizeof(float), &fitted));
    QRT_TRY(find_ranges(queue, weights, fitted, 4 * rows));
    const qrt_cl_arg fit_args[] = {
        QRT_CL_TENSOR(weights, 4),  QRT_CL_ARG(cl_mem, fitted),
        QRT_CL_ARG(cl_ulong, rows), QRT_CL_STRUCT(dim),
        QRT_CL_STRUCT(bits),        QRT_CL_ARG(cl_uint, op->scale_dtype == QRT_FLOAT16),
        QRT_CL_STRUCT(lanes),
    };
    QRT_TRY(launch_kernel(queue, "fit_rows", fit_args, QRT_COUNTOF(fit_args), rows * lanes));
    const qrt_cl_arg pack_args[] = {
        QRT_CL_TENSOR(weights, 4),
        QRT_CL_ARG(cl_mem, fitted),
        QRT_CL_TENSOR(packed, 1),
        QRT_CL_ARG(cl_ulong, rows),
        QRT_CL_STRUCT(dim),
        QRT_CL_STRUCT(bits),
        QRT_CL_ARG(cl_uint, packed->info.shape[1]),
    };
    return launch_kernel(queue, "pack_rows", pack_args, QRT_COUNTOF(pack_args),
                         (size_t)packed->info.count);
}

const qrt_kernel_entry qrt_cl_row_range_entry = {.run = run_row_range};

const qrt_kernel_entry qrt_cl_pack_rows_entry = {.run = run_pack_rows};
