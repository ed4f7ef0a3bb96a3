/* Cuts attention into parts: a block of one sample's queries, for some of its heads. */
#include "backends/cpu_launch/attention.h"

#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/attention.h"
#include "ops/attention.h"

#include <string.h>

/* The rounded keys and values of a part should stay in L2. */
#define PART_WORDS ((size_t)64 << 10)
/* So many parts for each task keep all tasks busy to the end. */
#define PARTS_FOR_A_TASK 4

typedef struct attention_job {
    void (*kernel)(const qrt_attention_args *args);
    const qrt_launch *launch;
    size_t samples, queries, block_queries, blocks, head_parts;
    qrt_task_scratch scratch;
    atomic_size_t next_part;
} attention_job;

static qrt_attention_operand operand_of(qrt_tensor *const *inputs, size_t input, size_t sample)
{
    if (!inputs[input] || !inputs[input]->info.count)
        return (qrt_attention_operand){0};
    const qrt_form *form = &inputs[input]->info;
    int64_t strides[4];
    qrt_attention_strides(input, form, strides);
    const int64_t first = (int64_t)sample * strides[0] * (int64_t)qrt_dtype_bytes(form->dtype);
    return (qrt_attention_operand){(const char *)form->data + first, strides[1], strides[2],
                                   strides[3]};
}

static qrt_attention_mask mask_of(const qrt_op *op, qrt_tensor *const *inputs, size_t sample)
{
    const qrt_attention_op *attention = (const qrt_attention_op *)op;
    return (qrt_attention_mask){operand_of(inputs, QRT_INPUT_MASK, sample),
                                operand_of(inputs, QRT_INPUT_BIAS, sample),
                                (size_t)inputs[QRT_INPUT_KEY]->info.shape[1], attention->causal,
                                attention->weights == QRT_WEIGH_BY_SILU};
}

static qrt_attention_args args_of(const qrt_launch *launch, size_t sample)
{
    const qrt_form *y = &launch->output->info, *key = &launch->inputs[QRT_INPUT_KEY]->info;
    qrt_attention_args args = {.query = operand_of(launch->inputs, QRT_INPUT_QUERY, sample),
                               .key = operand_of(launch->inputs, QRT_INPUT_KEY, sample),
                               .value = operand_of(launch->inputs, QRT_INPUT_VALUE, sample),
                               .mask = mask_of(launch->op, launch->inputs, sample),
                               .y = (float *)y->data + sample * (size_t)(y->count / y->shape[0]),
                               .heads = (size_t)y->shape[2],
                               .kv_group_size = (size_t)(y->shape[2] / key->shape[2]),
                               .depth = (size_t)key->shape[3],
                               .value_depth = (size_t)y->shape[3],
                               .scale = qrt_attention_scale(launch->op, key->shape[3]),
                               .int16 = ((const qrt_attention_op *)launch->op)->int16};
    /* With no depth, queries and keys are never read, but their addresses are computed. */
    if (!args.depth)
        args.query.data = args.key.data = args.y;
    return args;
}

/* Each task loops over parts, so one scratch area per thread is enough. */
static void run_parts(void *arg, size_t task)
{
    attention_job *job = arg;
    const qrt_needed_rows *needed = job->launch->needed;
    for (;;) {
        const size_t part = atomic_fetch_add_explicit(&job->next_part, 1, memory_order_relaxed);
        const size_t sample = part / job->head_parts / job->blocks, heads = part % job->head_parts;
        if (sample >= job->samples)
            return;
        const qrt_token_range range =
            needed ? needed->ranges[sample] : (qrt_token_range){0, job->queries};
        const size_t first =
            range.first + part / job->head_parts % job->blocks * job->block_queries;
        if (first >= range.end)
            continue;
        qrt_attention_args args = args_of(job->launch, sample);
        args.first_query = first;
        args.end_query = QRT_MIN(first + job->block_queries, range.end);
        args.first_head = args.heads * heads / job->head_parts;
        args.end_head = args.heads * (heads + 1) / job->head_parts;
        args.scratch = qrt_scratch_of_task(job->scratch, task);
        job->kernel(&args);
    }
}

static size_t most_heads_in_part(const qrt_attention_args *args)
{
    const size_t fitting = args->int16 ? PART_WORDS / qrt_int16_layout_of(args).group : SIZE_MAX;
    return QRT_MIN(QRT_MAX(fitting, 1), args->heads);
}

/* A part's heads share the reading of a mask, and with int16 its queries share the rounding of the
 * keys, so each is cut only as far as the parts are wanted. */
static void cut_parts(attention_job *job, const qrt_attention_args *args, size_t wanted)
{
    const size_t cuts = qrt_ceil_div(wanted, job->samples * args->heads);
    job->block_queries = QRT_ATTENTION_BLOCK;
    if (args->int16)
        job->block_queries = qrt_round_up(qrt_ceil_div(job->queries, cuts), QRT_ATTENTION_BLOCK);
    job->blocks = qrt_ceil_div(job->queries, job->block_queries);
    job->head_parts =
        QRT_MAX(QRT_MIN(qrt_ceil_div(wanted, job->samples * job->blocks), args->heads),
                qrt_ceil_div(args->heads, most_heads_in_part(args)));
}

static qrt_status run_attention(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_form *y = &launch->output->info, *key = &launch->inputs[QRT_INPUT_KEY]->info;
    if (!key->shape[1]) {
        memset(y->data, 0, qrt_form_bytes(y));
        return QRT_OK;
    }
    attention_job job = {.kernel = QRT_WIDEST_KERNEL(queue, attention),
                         .launch = launch,
                         .samples = (size_t)y->shape[0],
                         .queries = (size_t)y->shape[1]};
    const qrt_attention_args args = args_of(launch, 0);
    const size_t most_parts =
        job.samples * args.heads * qrt_ceil_div(job.queries, QRT_ATTENTION_BLOCK);
    const size_t tasks =
        qrt_host_task_count(queue, &launch->work, QRT_MIN(qrt_host_threads(queue), most_parts));
    cut_parts(&job, &args, tasks == 1 ? 1 : PARTS_FOR_A_TASK * tasks);
    /* One sample needs no more than a batch, whatever its parts, so a warm-up covers it. */
    const size_t floats = qrt_attention_scratch(&args, most_heads_in_part(&args));
    QRT_TRY(qrt_host_task_scratch(queue, tasks, floats * sizeof(float), &job.scratch));
    qrt_host_run_tasks(queue, run_parts, &job, tasks);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_attention_entry = {.run = run_attention};

bool qrt_widen_to_seen_keys(const qrt_op *op, qrt_tensor *const *inputs, size_t sample,
                            qrt_token_range *range, float *scratch)
{
    const qrt_attention_mask mask = mask_of(op, inputs, sample);
    const size_t heads =
        mask.allowed.head || mask.bias.head ? (size_t)inputs[QRT_INPUT_QUERY]->info.shape[2] : 1;
    const qrt_token_range queries = *range;
    for (size_t head = 0; head < heads; head++)
        for (size_t query = queries.end; query-- > queries.first;) {
            if (!range->first && (mask.causal || range->end == mask.keys))
                break;
            if (query + 1 < queries.end &&
                qrt_attention_rows_are_equal(&mask, head, query, query + 1))
                continue;
            const qrt_key_range seen = qrt_attention_biases(&mask, head, query, scratch);
            if (seen.first < seen.end)
                *range = (qrt_token_range){QRT_MIN(range->first, seen.first),
                                           QRT_MAX(range->end, seen.end)};
        }
    return range->first != queries.first || range->end != queries.end;
}
