/* Shares the lines of a reduction, cumsum, softmax or layer norm among tasks. */
#include "cpu_kernels/lines.h"

#include "backends/cpu_launch/launch.h"
#include "backends/totals.h"

/* Two groups of blocks. */
#define MIN_SHARED_LENGTH ((size_t)2 * QRT_GROUP_LINES * QRT_TOTAL_BLOCK)

static qrt_range_kernel kernel_for(const qrt_kernels *kernels, const qrt_op_class *type)
{
    if (type == &qrt_softmax_class)
        return kernels->softmax;
    if (type == &qrt_layer_norm_class)
        return kernels->layer_norm;
    return type == &qrt_cumsum_class ? kernels->cumsum : kernels->reduce;
}

static qrt_work work_of_one(const qrt_work *work, size_t outer)
{
    return (qrt_work){.bytes = work->bytes / (double)outer, .values = work->values / (double)outer};
}

/* True if there are too few lines to occupy the threads, but they can share each one's blocks. */
static bool shares_blocks(const qrt_queue *queue, const qrt_launch *launch, const qrt_lines *lines)
{
    const qrt_lines_op *op = (const qrt_lines_op *)launch->op;
    if (lines->length < MIN_SHARED_LENGTH || !op->reduces || op->dtype != QRT_FLOAT32 ||
        !qrt_host_of(queue)->kernels.join_blocks)
        return false;
    const qrt_work each = work_of_one(&launch->work, lines->outer);
    return qrt_line_groups(&(qrt_lines_args){.outer = lines->outer, .inner = lines->inner}) <
           qrt_host_task_count(queue, &each, qrt_host_threads(queue));
}

/* Each whole block is reduced as a line of its own, and then what is left. */
static void reduce_by_blocks(qrt_queue *queue, const qrt_work *work, const qrt_lines_args *args,
                             float *totals)
{
    const qrt_kernels *kernels = &qrt_host_of(queue)->kernels;
    const qrt_work each = work_of_one(work, args->outer);
    qrt_lines_args blocks = *args;
    blocks.is_partial = true;
    blocks.y = totals;
    blocks.outer = args->length / QRT_TOTAL_BLOCK;
    blocks.length = QRT_TOTAL_BLOCK;
    blocks.outer_stride = QRT_TOTAL_BLOCK * args->step;
    qrt_lines_args rest = blocks, joined = *args;
    rest.y = totals + blocks.outer * args->inner;
    rest.outer = 1;
    rest.length = args->length % QRT_TOTAL_BLOCK;
    joined.x = totals;
    for (size_t i = 0; i < args->outer; i++) {
        blocks.x = (const float *)args->x + (ptrdiff_t)i * args->outer_stride;
        qrt_host_run_range(queue, &each, kernels->reduce, &blocks, qrt_line_groups(&blocks), 1);
        if (rest.length) {
            rest.x = (const float *)blocks.x + (ptrdiff_t)blocks.outer * blocks.outer_stride;
            kernels->reduce(&rest, 0, qrt_line_groups(&rest));
        }
        joined.y = (float *)args->y + i * args->inner;
        kernels->join_blocks(&joined);
    }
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
    qrt_lines lines;
    qrt_form gathered;
    const bool gathers = !qrt_plan_lines(launch->op, x, &lines, &gathered);
    if (op->reduces && lines.length == 1 && lines.inner == 1 && lines.outer_stride == 1)
        lines = (qrt_lines){.outer = 1, .length = 1, .inner = lines.outer}; /* Fills the lanes. */
    const size_t totals = shares_blocks(queue, launch, &lines)
                              ? qrt_ceil_div(lines.length, QRT_TOTAL_BLOCK) * lines.inner
                              : 0;
    const size_t totals_bytes = qrt_round_up(totals * sizeof(float), QRT_CACHE_LINE);
    const size_t bytes = totals_bytes + (gathers ? qrt_form_bytes(&gathered) : 0);
    void *scratch = qrt_host_scratch(queue, bytes);
    if (bytes && !scratch)
        return QRT_ERR_MEMORY;
    if (gathers) {
        gathered.data = (char *)scratch + totals_bytes;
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
    if (totals)
        reduce_by_blocks(queue, &launch->work, &args, scratch);
    else if (needed && !op->reduces && args.inner == 1 &&
             args.outer % (needed->samples * needed->length) == 0)
        qrt_host_run_range(queue, &launch->work, run_samples, &(token_job){kernel, &args, needed},
                           needed->samples, 1);
    else
        qrt_host_run_range(queue, &launch->work, kernel, &args, qrt_line_groups(&args), 1);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_lines_entry = {.run = run_lines};
