/* Launches the kernels of convert.cl. */
#include "backends/opencl/opencl.h"
#include "backends/resizes.h"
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

static qrt_status run_cast(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *y = launch->output;
    const qrt_dtype_set dtypes = QRT_SET(x->info.dtype) | QRT_SET(y->info.dtype);
    const bool floats = !(dtypes & ~QRT_STORED_FLOATS);
    const qrt_cl_variant variant =
        qrt_cl_typed_variant(qrt_cl_source_convert, floats ? "cast_floats" : "cast_elements",
                             qrt_dtype_in(QRT_FLOAT64, dtypes));
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_ulong, x->info.count),
        QRT_CL_ARG(cl_uint, x->info.dtype),
        QRT_CL_ARG(cl_uint, y->info.dtype),
    };
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                         qrt_ceil_div((size_t)x->info.count, floats ? 4 : 1));
}

static qrt_status run_resize(qrt_queue *queue, const qrt_launch *launch)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_convert, "resize", ""};
    const qrt_tensor *x = launch->inputs[0], *y = launch->output;
    const qrt_resize_args a = qrt_resize_args_of(launch);
    cl_long8 from = {{0}}, to = {{0}}, before = {{0}};
    cl_float8 scale = {{0}};
    for (int i = 0; i < a.rank; i++) {
        const qrt_resized_axis *axis = &a.axes[a.rank - 1 - i];
        from.s[i] = axis->from;
        to.s[i] = axis->to;
        before.s[i] = axis->before;
        scale.s[i] = axis->scale;
    }
    const size_t multiples = a.run_bytes | (size_t)x->offset | (size_t)y->offset;
    const size_t size = multiples % 16 ? qrt_dtype_bytes(y->info.dtype) : 16;
    const size_t pieces = qrt_form_bytes(&y->info) / size;
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),          QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_ulong, pieces), QRT_CL_ARG(cl_ulong, a.run_bytes / size),
        QRT_CL_ARG(cl_uint, size),    QRT_CL_ARG(cl_uint, a.rank),
        QRT_CL_STRUCT(from),          QRT_CL_STRUCT(to),
        QRT_CL_STRUCT(before),        QRT_CL_STRUCT(scale),
        QRT_CL_ARG(cl_ulong, a.fill),
    };
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), pieces);
}

const qrt_kernel_entry qrt_cl_resize_entry = {.run = run_resize};

const qrt_kernel_entry qrt_cl_cast_entry = {.run = run_cast};
