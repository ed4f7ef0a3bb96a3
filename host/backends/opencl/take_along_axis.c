/* Launches the kernel of take_along_axis.cl. */
#include "ops/take_along_axis.h"

#include "backends/opencl/opencl.h"

extern const unsigned char qrt_cl_source_take_along_axis[];

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *indices = launch->inputs[1], *y = launch->output;
    const qrt_along_axis view = qrt_view_along(&x->info, ((const qrt_take_op *)launch->op)->axis);
    const size_t count = (size_t)y->info.count;
    cl_mem records;
    QRT_TRY(qrt_cl_records(queue, &records));
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(indices, 1),
        QRT_CL_ARG(cl_uint, indices->info.dtype == QRT_INT64),
        QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_uint, qrt_dtype_bytes(x->info.dtype)),
        QRT_CL_ARG(cl_ulong, count),
        QRT_CL_ARG(cl_ulong, count / view.outer),
        QRT_CL_ARG(cl_ulong, view.length),
        QRT_CL_ARG(cl_ulong, view.inner),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
    };
    const qrt_cl_variant variant = {NULL, qrt_cl_source_take_along_axis, "take_along_axis", ""};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), count);
}

const qrt_kernel_entry qrt_cl_take_along_axis_entry = {.run = run, .emulates_float64 = true};
