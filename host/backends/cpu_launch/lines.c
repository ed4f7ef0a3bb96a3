/* Shares the lines of a reduction, cumsum, softmax or layer norm among tasks. */
#include "cpu_kernels/lines.h"

#include "backends/cpu_launch/launch.h"
#include "backends/totals.h"

static qrt_range_kernel kernel_for(const qrt_kernels *kernels, const qrt_op_class *type)
{
    if (type == &qrt_softmax_class)
        return kernels->softmax;
    if (type == &qrt_layer_norm_class)
        return kernels->layer_norm;
    return type == &qrt_cumsum_class ? kernels->cumsum : kernels->reduce;
}

typedef struct token_job {
    qrt_range_kernel kernel;
    const qrt_lines_args *args;
    const qrt_needed_rows *needed;
} token_job;

static void run_samples(const void *arg, size_t begin, size_t end)
{
    const token_job *job = arg;
    const size_t lines = job->args->outer / (job->needed->samples * job->needed->length);
    for (size_t sample = begin; sample < end; sample++) {
        const qrt_token_range range = job->needed->ranges[sample];
        const size_t first = (sample * job->needed->length + range.first) * lines;
        qrt_lines_args part = *job->args;
        part.x = (const float *)part.x + (ptrdiff_t)first * part.outer_stride;
        part.y = (float *)part.y + first * part.length;
        part.outer = (range.end - range.first) * lines;
        if (part.outer)
            job->kernel(&part, 0, qrt_line_groups(&part));
    }
}

static qrt_status run_lines(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_lines_op *op = (const qrt_lines_op *)launch->op;
    const qrt_tensor *weight = launch->inputs[1], *bias = launch->inputs[2];
    const qrt_tensor_info *x = &launch->inputs[0]->info;
    if (op->reduces && x->count && qrt_host_of(queue)->kernels.join_blocks)
        return qrt_host_reduce(queue, launch);
    qrt_lines lines;
    qrt_form gathered;
    const bool gathers = !qrt_plan_lines(launch->op, x, &lines, &gathered);
    if (op->base.type != &qrt_layer_norm_class && lines.length == 1 && lines.outer_stride == 1 &&
        lines.inner == 1) /* Columns fill the lanes. */
        lines = (qrt_lines){.outer = 1, .length = 1, .inner = lines.outer};
    if (gathers) {
        gathered.data = qrt_host_scratch(queue, qrt_form_bytes(&gathered));
        if (gathered.count && !gathered.data)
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
    const qrt_range_kernel kernel = kernel_for(&qrt_host_of(queue)->kernels, op->base.type);
    const qrt_needed_rows *needed = launch->needed;
    if (needed && !op->reduces && args.inner == 1 &&
        args.outer % (needed->samples * needed->length) == 0)
        qrt_host_run_range(queue, &launch->work, run_samples, &(token_job){kernel, &args, needed},
                           needed->samples, 1);
    else
        qrt_host_run_range(queue, &launch->work, kernel, &args, qrt_line_groups(&args), 1);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_lines_entry = {.run = run_lines};
