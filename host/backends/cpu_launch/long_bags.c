/* Shares one bag among threads. Its blocks are always summed separately, and then added in order,
 * so the bits are those of one thread. */
#include "backends/cpu_launch/bags.h"
#include "ops/channel_map.h"

#define MIN_ROWS ((int64_t)8 * QRT_BLOCK_ROWS)
#define MAX_BYTES ((size_t)64 << 20)
#define TASKS_PER_THREAD 4
#define CONSTANTS (1 + QRT_CHANNEL_WRAP)

typedef struct long_bag {
    const qrt_bag_job *job;
    int64_t bag;
    qrt_bag_table table;
    qrt_bag_batch blocks; /* Block b is its bag b + 1, since a bag 0 must start at 0. */
    size_t block_count, task_count;
    float *sums; /* [block][dim] */
    _Atomic int64_t counted;
} long_bag;

static size_t block_count(int64_t length)
{
    return qrt_ceil_div((size_t)length, QRT_BLOCK_ROWS);
}

/* The last bag that starts no later, if the offsets are right. */
static int64_t bag_at(const qrt_bag_job *job, int64_t position)
{
    int64_t low = 0;
    for (int64_t left = job->bag_count; left > 1; left -= left / 2)
        low += qrt_bag_start(&job->batch, low + left / 2) <= position ? left / 2 : 0;
    return low;
}

size_t qrt_find_long_bags(qrt_bag_job *job, size_t threads, int64_t list[QRT_MAX_LONG_BAGS])
{
    const int64_t positions = job->batch.index_count;
    const int64_t probes =
        QRT_MIN((int64_t)QRT_MIN(threads, QRT_MAX_LONG_BAGS), positions / MIN_ROWS);
    size_t most_bytes = 0;
    job->long_bags = list;
    for (int64_t i = 0; i < probes && threads > 1 && job->batch.pool != QRT_MAXIMUM; i++) {
        const int64_t bag = bag_at(job, (2 * i + 1) * positions / (2 * probes));
        const int64_t begin = qrt_bag_start(&job->batch, bag);
        const int64_t end = qrt_bag_start(&job->batch, bag + 1);
        if (begin < 0 || begin > end || end > positions || (bag == 0 && begin != 0) ||
            end - begin < MIN_ROWS || end - begin <= positions / (int64_t)threads ||
            (job->long_count && list[job->long_count - 1] >= bag))
            continue;
        const qrt_table *table = qrt_group_table(job->group, (size_t)(bag / job->bags_per_feature));
        const uint64_t bytes = (block_count(end - begin) + 2) *
                               (sizeof(int32_t) + (uint64_t)table->info.dim * sizeof(float));
        if (bytes > MAX_BYTES)
            continue;
        list[job->long_count++] = bag;
        most_bytes = QRT_MAX(most_bytes, (size_t)bytes);
    }
    return most_bytes;
}

static int64_t count_for_mean(const long_bag *b, int64_t begin, int64_t end)
{
    const qrt_dtype dtype = b->blocks.wide_indices ? QRT_INT64 : QRT_INT32;
    const qrt_table *table =
        qrt_group_table(b->job->group, (size_t)(b->bag / b->job->bags_per_feature));
    int64_t counted = 0;
    for (int64_t position = begin; position < end; position++) {
        const int64_t index = qrt_integer_at(b->blocks.indices, dtype, position);
        counted += (index < 0 || index != b->table.padding) &&
                   (b->table.default_row >= 0 || qrt_table_knows(table, index));
    }
    return counted;
}

static void sum_blocks(void *arg, size_t task)
{
    long_bag *b = arg;
    const size_t first = b->block_count * task / b->task_count;
    const size_t end = b->block_count * (task + 1) / b->task_count;
    const qrt_bag_args args = {.table = &b->table,
                               .batch = &b->blocks,
                               .first_bag = (int64_t)first + 1,
                               .bag_count = (int64_t)(end - first),
                               .out = b->sums + first * b->table.dim,
                               .out_stride = b->table.dim * sizeof(float)};
    if (qrt_pool_and_record(b->job, b->bag, &args) && b->job->batch.pool == QRT_MEAN)
        b->counted += count_for_mean(b, qrt_bag_start(&b->blocks, args.first_bag),
                                     qrt_bag_start(&b->blocks, (int64_t)end + 1));
}

static void store(const qrt_bag_job *job, const float *values, size_t count, void *out)
{
    const qrt_bag_batch *batch = &job->batch;
    if (batch->out_type != QRT_U8) {
        job->kernels->cast(&(qrt_cast_args){values, out, QRT_F32, batch->out_type}, 0, count);
        return;
    }
    float factors[CONSTANTS];
    int32_t zero_points[CONSTANTS];
    for (size_t i = 0; i < CONSTANTS; i++) {
        factors[i] = batch->out_inverse_scale;
        zero_points[i] = batch->out_zero_point;
    }
    const qrt_channel_args args = {.x = values,
                                   .y = out,
                                   .codes = QRT_U8,
                                   .channels = 1,
                                   .run = count,
                                   .factors = factors,
                                   .terms = zero_points};
    job->kernels->quantize(&args, 0, count);
}

static void pool_long_bag(qrt_queue *queue, const qrt_bag_job *job, int64_t bag, void *memory)
{
    long_bag b = {.job = job, .bag = bag, .blocks = job->batch};
    void *out = qrt_describe_bags(job, bag, 1, &b.table).out;
    const int64_t begin = qrt_bag_start(&job->batch, bag), length = qrt_bag_length(job, bag);
    b.block_count = block_count(length);
    b.task_count = QRT_MIN(b.block_count, TASKS_PER_THREAD * qrt_host_threads(queue));
    int32_t *starts = memory;
    starts[0] = 0;
    for (size_t i = 0; i <= b.block_count; i++)
        starts[i + 1] = (int32_t)(begin + QRT_MIN((int64_t)i * QRT_BLOCK_ROWS, length));
    b.sums = (float *)(starts + b.block_count + 2);
    b.blocks.offsets = starts;
    b.blocks.wide_offsets = false;
    b.blocks.offset_count = (int64_t)b.block_count + 2;
    b.blocks.pool = QRT_SUM;
    b.blocks.out_type = QRT_F32;
    qrt_host_run_tasks(queue, sum_blocks, &b, b.task_count);
    if (job->records[0])
        return;

    const size_t dim = b.table.dim;
    for (size_t block = 1; block < b.block_count; block++)
        for (size_t j = 0; j < dim; j++)
            b.sums[j] += b.sums[block * dim + j];
    const float share = b.counted ? 1 / (float)b.counted : 1;
    for (size_t j = 0; j < dim; j++)
        b.sums[j] *= share;
    store(job, b.sums, dim, out);
}

void qrt_pool_long_bags(qrt_queue *queue, const qrt_bag_job *job, void *memory)
{
    for (size_t i = 0; i < job->long_count && !job->records[0]; i++)
        pool_long_bag(queue, job, job->long_bags[i], memory);
}
