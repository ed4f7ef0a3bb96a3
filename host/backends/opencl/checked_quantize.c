/* Launches the kernels of checked_quantize.cl. */
#include "ops/checked_quantize.h"

#include "backends/opencl/opencl.h"

static qrt_status run_quantize(qrt_queue *queue, const qrt_launch *launch)
{
    if (!((const qrt_channel_op *)launch->op)->checked)
        return qrt_cl_run_channel_map(queue, launch);
    const qrt_tensor *x = launch->inputs[0];
    const size_t count = (size_t)x->info.count;
    const qrt_sample_check check = qrt_sample_check_of(launch->op, &x->info);
    const cl_int4 range = {{check.least_steps, check.most_steps, launch->op->out_qparams.zero_point,
                            QRT_REFUSED_EXCESS}};
    cl_mem records;
    QRT_TRY(qrt_cl_records(queue, &records));
    const qrt_cl_arg quantize_args[] = {
        QRT_CL_TENSOR(x, sizeof(float)),
        QRT_CL_TENSOR(launch->output, 1),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
        QRT_CL_ARG(cl_float, check.inverse_scale),
        QRT_CL_STRUCT(range),
        QRT_CL_ARG(cl_ulong, count),
    };
    qrt_cl_variant variant = {NULL, qrt_cl_source_checked_quantize, "quantize_and_flag", ""};
    QRT_TRY(qrt_cl_launch(queue, &variant, quantize_args, QRT_COUNTOF(quantize_args),
                          qrt_ceil_div(count, 4)));
    const qrt_cl_arg check_args[] = {
        QRT_CL_TENSOR(x, sizeof(float)),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
        QRT_CL_ARG(cl_float, check.inverse_scale),
        QRT_CL_STRUCT(range),
        QRT_CL_ARG(cl_ulong, check.samples),
        QRT_CL_ARG(cl_ulong, check.run),
        QRT_CL_ARG(cl_ulong, check.runs * check.run),
        QRT_CL_ARG(cl_ulong, check.most_squares),
    };
    variant.kernel = "check_samples";
    return qrt_cl_launch(queue, &variant, check_args, QRT_COUNTOF(check_args),
                         check.samples * qrt_cl_device_of(queue)->group_size);
}

const qrt_kernel_entry qrt_cl_quantize_entry = {.prepare = qrt_cl_prepare_channel_map,
                                                .run = run_quantize};
