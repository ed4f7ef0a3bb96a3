/* Each task reduces its part of the input to a result of its own, and those are then added up. */
#include "ops/statistics.h"

#include "backends/cpu_launch/launch.h"

#include <math.h>
#include <string.h>

_Static_assert(sizeof(qrt_non_finite) == QRT_NON_FINITE_KINDS * sizeof(int64_t),
               "the kernels count in the order of qrt_non_finite");

/* A task reads at least this many values for each word of its result. */
#define VALUES_PER_WORD 32
/* Keeps the results of two tasks out of one pair of cache lines. */
#define TASK_GAP ((size_t)128)

typedef struct reduction {
    const qrt_statistics_op *op;
    qrt_range_kernel kernel;
    const qrt_tensor_info *x;
    qrt_channel_layout layout;
    size_t bins; /* 0 for "value_range". */
    size_t step; /* The elements of a task. */
    /* Each channel is one run, which one task reads and writes to the output. */
    bool shares_output;
    int64_t *output;
    char *scratch; /* For each task, a result and then its counters. */
    size_t result_bytes, task_bytes;
} reduction;

static int64_t *result_of(const reduction *r, size_t task)
{
    return task ? (int64_t *)(r->scratch + task * r->task_bytes) : r->output;
}

static float *least_in(int64_t *result)
{
    return (float *)(result + QRT_RANGE_HEAD_WORDS);
}

/* The zeros, then the bins. */
static int64_t *counts_in(int64_t *result)
{
    return result + QRT_HISTOGRAM_HEAD_WORDS - 1;
}

static void run_task(void *arg, size_t task)
{
    const reduction *r = arg;
    const size_t begin = task * r->step, end = QRT_MIN(begin + r->step, (size_t)r->x->count);
    const size_t channels = r->layout.channels, run = r->layout.run;
    int64_t *result = result_of(r, task);
    float *least = least_in(r->shares_output ? r->output : result), *greatest = least + channels;
    const size_t first = r->shares_output ? begin / run : 0;
    const size_t last = r->shares_output ? end / run : channels;
    memset(result, 0, sizeof(qrt_non_finite));
    for (size_t c = first; c < last; c++) {
        least[c] = INFINITY;
        greatest[c] = -INFINITY;
    }
    qrt_histogram_args args = {
        .range = {r->x->data, (qrt_elem)r->x->dtype, channels, run, least, greatest, result},
        .exponent = r->op->exponent,
        .bins_below = r->op->bins_below,
        .bins_above = r->op->bins_above};
    if (r->bins) {
        args.counts = memset(counts_in(result), 0, (1 + r->bins) * sizeof(int64_t));
        args.counters = (uint32_t *)(r->scratch + task * r->task_bytes + r->result_bytes);
    }
    if (begin < end)
        r->kernel(&args, begin, end);
    for (size_t c = first; c < last; c++) { /* Turns -0 into +0. */
        least[c] += 0.0f;
        greatest[c] += 0.0f;
    }
}

static void add_result(const reduction *r, int64_t *part)
{
    for (size_t kind = 0; kind < QRT_NON_FINITE_KINDS; kind++)
        r->output[kind] += part[kind];
    if (!r->shares_output)
        qrt_join_ranges(least_in(r->output), least_in(part), r->layout.channels);
    for (size_t i = 0; r->bins && i <= r->bins; i++)
        counts_in(r->output)[i] += counts_in(part)[i];
}

static qrt_status run_statistics(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_kernels *kernels = &qrt_host_of(queue)->kernels;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *output = &launch->output->info;
    reduction r = {.op = (const qrt_statistics_op *)launch->op,
                   .x = x,
                   .layout = qrt_statistics_layout(launch->op, x),
                   .output = output->data};
    r.bins = (size_t)r.op->bins_below + (size_t)r.op->bins_above;
    r.kernel = r.bins ? kernels->histogram : kernels->value_range;

    const size_t count = (size_t)x->count, period = r.layout.channels * r.layout.run;
    const size_t apart =
        qrt_host_task_count(queue, &launch->work, count / VALUES_PER_WORD / (size_t)output->count);
    const size_t sharing = qrt_host_task_count(queue, &launch->work, r.layout.channels);
    r.shares_output = count && count == period && sharing >= apart;
    const size_t step = qrt_ceil_div(QRT_MAX(count, 1), r.shares_output ? sharing : apart);
    /* Tasks take whole rows if they can. */
    const size_t grain = r.shares_output ? r.layout.run : count && period < step ? period : 1;
    r.step = qrt_round_up(step, grain);
    const size_t tasks = qrt_ceil_div(QRT_MAX(count, 1), r.step);

    const bool heads_only = r.shares_output && !r.bins;
    r.result_bytes =
        qrt_round_up(heads_only ? sizeof(qrt_non_finite) : qrt_form_bytes(output), TASK_GAP);
    r.task_bytes = qrt_round_up(
        r.result_bytes + qrt_histogram_counters(r.bins) * sizeof(uint32_t) + TASK_GAP, TASK_GAP);
    if ((tasks > 1 || r.bins) && !(r.scratch = qrt_host_scratch(queue, tasks * r.task_bytes)))
        return QRT_ERR_MEMORY;
    qrt_host_run_tasks(queue, run_task, &r, tasks);
    for (size_t task = 1; task < tasks; task++)
        add_result(&r, result_of(&r, task));
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_statistics_entry = {.run = run_statistics};
