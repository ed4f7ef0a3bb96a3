/* A pooling op's launch as plain numbers, for every backend. */
#ifndef QRT_BACKENDS_WINDOWS_H
#define QRT_BACKENDS_WINDOWS_H

#include "backends/backend.h"
#include "cpu_kernels/pointwise.h"
#include "ops/pool.h"

static inline qrt_pool_args qrt_pool_args_of(const qrt_launch *launch)
{
    const qrt_pool_op *op = (const qrt_pool_op *)launch->op;
    const qrt_pool2d_params *p = &op->params;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    qrt_windows sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = (qrt_windows){(int32_t)x->shape[2 + i],
                                 (int32_t)y->shape[2 + i],
                                 p->kernel[i],
                                 p->stride[i],
                                 p->padding[i],
                                 p->dilation[i]};
    return (qrt_pool_args){.x = x->data,
                           .y = y->data,
                           .type = (qrt_elem)op->dtype,
                           .images = (size_t)x->shape[0],
                           .channels = (size_t)x->shape[1],
                           .channels_last = qrt_form_has_channels_last(x),
                           .average = op->average,
                           .exclude_padding = p->exclude_padding,
                           .down = sides[0],
                           .across = sides[1],
                           .divisor = p->divisor,
                           .factor = op->factor,
                           .in_zero_point = op->in_qparams.zero_point,
                           .out_zero_point = op->base.out_qparams.zero_point};
}

#endif
