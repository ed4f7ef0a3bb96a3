/* Launches the kernel of searchsorted.cl. */
#include "ops/searchsorted.h"

#include "backends/opencl/opencl.h"

extern const unsigned char qrt_cl_source_searchsorted[];

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_sorted_operands operands = qrt_sorted_operands_of(launch->op, launch->inputs);
    const size_t total = (size_t)launch->output->info.count;
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(operands.sorted, 1),
        QRT_CL_TENSOR(operands.values, 1),
        QRT_CL_TENSOR(launch->output, sizeof(int64_t)),
        QRT_CL_ARG(cl_uint, operands.values->info.dtype),
        QRT_CL_ARG(cl_uint, operands.length),
        QRT_CL_ARG(cl_ulong, operands.count),
        QRT_CL_ARG(cl_ulong, total),
        QRT_CL_ARG(cl_uint, ((const qrt_searchsorted_op *)launch->op)->right),
    };
    const qrt_cl_variant variant = {NULL, qrt_cl_source_searchsorted, "searchsorted", ""};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), total);
}

const qrt_kernel_entry qrt_cl_searchsorted_entry = {.run = run, .emulates_float64 = true};
