/* The launch of a pad or an upsampling as plain numbers, for every backend. */
#ifndef QRT_BACKENDS_RESIZES_H
#define QRT_BACKENDS_RESIZES_H

#include "backends/backend.h"
#include "cpu_kernels/pointwise.h"
#include "ops/resize.h"

static inline bool qrt_axis_is_kept(const qrt_resized_axis *axis)
{
    return axis->from == axis->to && !axis->before;
}

/* The axes come in the order of memory. Kept ones are merged, and the last of them into the run. */
static inline qrt_resize_args qrt_resize_args_of(const qrt_launch *launch)
{
    const qrt_resize_op *op = (const qrt_resize_op *)launch->op;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const bool channels_last = qrt_form_has_channels_last(x);
    qrt_resize_args args = {x->data, y->data, .run_bytes = qrt_dtype_bytes(op->dtype),
                            .fill = op->fill};
    qrt_resized_axis *next = args.axes;
    for (int i = 0; i < x->rank; i++) {
        const int axis = !channels_last || !i ? i : i % (x->rank - 1) + 1;
        *next = (qrt_resized_axis){x->shape[axis], y->shape[axis],
                                   op->amount_storage[x->rank - 1 - axis][0], 0};
        if (op->base.type == &qrt_upsample_nearest2d_class && axis >= 2)
            next->scale = qrt_upsample_scale(op, axis - 2, next->from, next->to);
        if (i && qrt_axis_is_kept(next) && qrt_axis_is_kept(next - 1))
            next[-1].from = next[-1].to = next[-1].to * next->to;
        else
            next++;
    }
    if (next > args.axes && qrt_axis_is_kept(next - 1))
        args.run_bytes *= (size_t)(--next)->to;
    if (next == args.axes)
        *next++ = (qrt_resized_axis){.from = 1, .to = 1};
    args.rank = (int)(next - args.axes);
    return args;
}

#endif
