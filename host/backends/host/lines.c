/* Shares the lines of a reduction, cumsum, softmax or layer norm among tasks. */
#include "cpu_kernels/lines.h"

#include "backends/host/host.h"
#include "backends/totals.h"

static qrt_range_kernel kernel_for(const qrt_kernels *kernels, const qrt_op_class *type)
{
    if (type == &qrt_softmax_class)
        return kernels->softmax;
    if (type == &qrt_layer_norm_class)
        return kernels->layer_norm;
    return type == &qrt_cumsum_class ? kernels->cumsum : kernels->reduce;
}

qrt_status qrt_host_run_lines(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_lines_op *op = (const qrt_lines_op *)launch->op;
    const qrt_tensor *weight = launch->inputs[1], *bias = launch->inputs[2];
    const qrt_tensor_info *x = &launch->inputs[0]->info;
    qrt_lines lines;
    qrt_form gathered;
    if (!qrt_plan_lines(launch->op, x, &lines, &gathered)) {
        gathered.data = qrt_host_scratch(queue, qrt_form_bytes(&gathered));
        if (!gathered.data)
            return QRT_ERR_MEMORY;
        qrt_host_copy(queue, launch->inputs[0], &(qrt_tensor){.info = gathered});
        x = &gathered;
    }
    /* An empty input may have no address. It is never read. */
    const qrt_lines_args args = {.x = x->count ? x->data : launch->output->info.data,
                                 .y = launch->output->info.data,
                                 .type = (qrt_elem)op->dtype,
                                 .outer = lines.outer,
                                 .length = lines.length,
                                 .inner = lines.inner,
                                 .outer_stride = lines.outer_stride,
                                 .step = lines.step,
                                 .total = qrt_total_of(op),
                                 .weight = weight ? weight->info.data : NULL,
                                 .bias = bias ? bias->info.data : NULL,
                                 .eps = op->eps};
    qrt_host_run_range(queue, &launch->work,
                       kernel_for(&qrt_host_of(queue)->kernels, op->base.type), &args,
                       qrt_line_groups(&args), 1);
    return QRT_OK;
}
