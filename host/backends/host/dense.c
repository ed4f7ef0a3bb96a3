/* linear, dynamic_linear and conv2d on the host. */
#include "cpu_kernels/dense.h"
#include "backends/host/host.h"
#include "ops/dense.h"

static qrt_dense_axis axis_of(const qrt_dense_op *op, const qrt_dense_extents *extents, int i)
{
    return (qrt_dense_axis){.in = extents->in[i],
                            .out = extents->out[i],
                            .kernel = op->weights->info.kernel[i],
                            .stride = op->stride[i],
                            .padding = op->padding[i],
                            .dilation = op->dilation[i]};
}

static qrt_dense_args args_of(const qrt_launch *launch)
{
    const qrt_dense_op *op = (const qrt_dense_op *)launch->op;
    const qrt_weights_info *weights = &op->weights->info;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_dense_extents extents = qrt_dense_extents_of(op, x, y);
    return (qrt_dense_args){.x = x->data,
                            .weights = weights->values,
                            .residual = launch->inputs[1] ? launch->inputs[1]->info.data : NULL,
                            .y = y->data,
                            .in_type = (qrt_elem)op->in_dtype,
                            .weight_type = (qrt_elem)weights->dtype,
                            .out_type = (qrt_elem)op->out_dtype,
                            .groups = (size_t)weights->groups,
                            .inputs = (size_t)weights->inputs,
                            .outputs = (size_t)(weights->outputs / weights->groups),
                            .height = axis_of(op, &extents, 0),
                            .width = axis_of(op, &extents, 1),
                            .pixels = (size_t)extents.pixels,
                            .out_stride = (size_t)extents.out_stride,
                            .alpha = op->alpha,
                            .beta = op->beta,
                            .gamma = op->gamma,
                            .in_zero_point = op->in_qparams.zero_point,
                            .residual_zero_point = op->residual_qparams.zero_point,
                            .out_zero_point = op->base.out_qparams.zero_point,
                            .relu = op->relu};
}

qrt_status qrt_host_run_dense(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_dense_args args = args_of(launch);
    qrt_host_run_range(queue, &launch->work, qrt_dense_scalar, &args, args.pixels, 1);
    return QRT_OK;
}
