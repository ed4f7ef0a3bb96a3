/* Launches the kernels of convert.cl. */
#include "backends/opencl/opencl.h"
#include "core/loops.h"

qrt_status qrt_cl_copy(qrt_queue *queue, const qrt_tensor *from, const qrt_tensor *to)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_convert, "copy_strided", ""};
    qrt_loops plan;
    qrt_plan_loops(&to->info, &from->info, NULL, &plan);
    const int64_t size = (int64_t)qrt_dtype_bytes(to->info.dtype);
    cl_long8 shape = {{0}}, from_strides = {{0}}, to_strides = {{0}};
    for (int i = 0, loop = plan.rank - 1; loop >= 0; i++, loop--) {
        shape.s[i] = plan.loops[loop].length;
        from_strides.s[i] = plan.loops[loop].strides[QRT_FROM] * size;
        to_strides.s[i] = plan.loops[loop].strides[QRT_TO] * size;
    }
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(from, 1),
        QRT_CL_TENSOR(to, 1),
        QRT_CL_ARG(cl_ulong, to->info.count),
        QRT_CL_ARG(cl_uint, size),
        QRT_CL_ARG(cl_uint, plan.rank),
        QRT_CL_STRUCT(shape),
        QRT_CL_STRUCT(from_strides),
        QRT_CL_STRUCT(to_strides),
    };
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), (size_t)to->info.count);
}

qrt_status qrt_cl_run_cast(qrt_queue *queue, const qrt_launch *launch)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_convert, "cast_floats", ""};
    const qrt_tensor *x = launch->inputs[0], *y = launch->output;
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_ulong, x->info.count),
        QRT_CL_ARG(cl_uint, x->info.dtype),
        QRT_CL_ARG(cl_uint, y->info.dtype),
    };
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                         qrt_ceil_div((size_t)x->info.count, 4));
}
