/* Launches the kernels of pool.cl. */
#include "backends/opencl/opencl.h"
#include "backends/windows.h"

static cl_int8 side_of(const qrt_windows *w)
{
    return (cl_int8){{w->side, w->count, w->kernel, w->stride, w->padding, w->dilation}};
}

static qrt_status run_pool(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *y = launch->output;
    const qrt_pool_args a = qrt_pool_args_of(launch);
    const size_t inner = a.channels_last ? a.channels : 1,
                 vector = 4 * qrt_dtype_bytes(x->info.dtype);
    const bool by_fours =
        inner % 4 == 0 && qrt_tensor_is_aligned(x, vector) && qrt_tensor_is_aligned(y, vector);
    const size_t lanes = by_fours ? 4 : 1, items = (size_t)y->info.count / lanes;
    const int32_t shift = a.type == QRT_I8 ? 128 : 0;
    const cl_int8 down = side_of(&a.down), across = side_of(&a.across);
    const cl_int4 options = {{a.average, a.exclude_padding, a.divisor, (cl_int)lanes}};
    const cl_int4 points = {{a.in_zero_point + shift, a.out_zero_point + shift, shift, 0}};
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_ulong, items),
        QRT_CL_ARG(cl_ulong, inner / lanes),
        QRT_CL_STRUCT(down),
        QRT_CL_STRUCT(across),
        QRT_CL_STRUCT(options),
        QRT_CL_STRUCT(points),
        QRT_CL_ARG(cl_float, a.factor),
    };
    const qrt_cl_variant variant = {NULL, qrt_cl_source_pool,
                                    a.type == QRT_F32 ? "pool_floats" : "pool_bytes", ""};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), items);
}

const qrt_kernel_entry qrt_cl_pool_entry = {.run = run_pool};
