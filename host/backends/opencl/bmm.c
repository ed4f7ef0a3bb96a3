/* Launches the kernel of bmm.cl. */
#include "backends/opencl/tiles.h"

extern const unsigned char qrt_cl_source_bmm[];

static cl_long4 form_of(const qrt_tensor *matrices, int outer_axis, int depth_axis)
{
    const int64_t *strides = matrices->info.strides;
    return (cl_long4){{matrices->offset / (int64_t)sizeof(float), strides[0], strides[outer_axis],
                       strides[depth_axis]}};
}

static qrt_status run_bmm(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *a = launch->inputs[0], *b = launch->inputs[1], *y = launch->output;
    const cl_long4 a_form = form_of(a, 1, 2), b_form = form_of(b, 2, 1);
    const cl_ulong4 shape = {{(cl_ulong)y->info.shape[0], (cl_ulong)y->info.shape[1],
                              (cl_ulong)y->info.shape[2], (cl_ulong)a->info.shape[2]}};
    qrt_cl_variant variant = {NULL, qrt_cl_source_bmm, "multiply_batches", ""};
    const size_t items = qrt_cl_apply_tiles(
        qrt_cl_choose_tiles(queue, QRT_TUNE_BMM_TILE_ROWS, shape.s[0], shape.s[1], shape.s[2]),
        &variant);
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, a->buffer->memory), QRT_CL_STRUCT(a_form),
        QRT_CL_ARG(cl_mem, b->buffer->memory), QRT_CL_STRUCT(b_form),
        QRT_CL_TENSOR(y, sizeof(float)),       QRT_CL_STRUCT(shape),
    };
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), items);
}

const qrt_kernel_entry qrt_cl_bmm_entry = {.run = run_bmm};
