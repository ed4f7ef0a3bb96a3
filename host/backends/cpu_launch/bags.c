/* Shares a table group's bags among tasks, by the number of rows in them. */
#include "backends/cpu_launch/bags.h"

/* What a bag costs beyond its rows, in rows. */
#define BAG_WEIGHT 2

typedef qrt_bag_job job;

/* A run copies one patched row back to its home for this many rows that it pools, which slows it a
 * little. */
#define ROWS_PER_SETTLED 16

static qrt_bag_table describe_table(const qrt_group_op *group, size_t feature, size_t settled)
{
    const qrt_table *table = qrt_group_table(group, feature);
    const qrt_table_info *info = &table->info;
    qrt_key_index keys = table->keys.index;
    if (info->has_keys)
        keys.buckets = qrt_rows_settle(table->keys.buckets, settled);
    return (qrt_bag_table){.rows = qrt_rows_settle(table->rows, settled),
                           .zero_row = qrt_row_of_zeros(table->rows),
                           .row_count = (size_t)info->rows,
                           .stride = info->row_bytes,
                           .dim = (size_t)info->dim,
                           .type = (qrt_elem)info->dtype,
                           .params_at = table->rows->code_bytes,
                           .half_params = info->scale_dtype == QRT_FLOAT16,
                           .min_param = table->rows->min_param,
                           .max_param = table->rows->max_param,
                           .index_count = info->index_count,
                           .mapping = info->mapping,
                           .keys = keys,
                           .default_row = info->default_row,
                           .padding = qrt_group_padding(group, feature),
                           .skip_bad_indices = info->skip_bad_indices};
}

qrt_bag_args qrt_describe_bags(const job *j, int64_t bag, int64_t count, qrt_bag_table *table)
{
    const size_t feature = (size_t)(bag / j->bags_per_feature);
    const int64_t sample = bag % j->bags_per_feature;
    count = QRT_MIN(j->bags_per_feature - sample, count);
    const int64_t rows = count * j->batch.index_count / j->bag_count; /* On average. */
    *table = describe_table(j->group, feature, 1 + (size_t)rows / ROWS_PER_SETTLED);
    return (qrt_bag_args){
        .table = table,
        .batch = &j->batch,
        .first_bag = bag,
        .bag_count = count,
        .out = j->out + (size_t)sample * j->out_stride +
               (size_t)j->group->columns[feature] * j->out_size,
        .out_stride = j->out_stride,
    };
}

bool qrt_pool_and_record(const job *j, int64_t bag, const qrt_bag_args *args)
{
    const qrt_bag_outcome outcome = j->kernels->bags(args);
    if (outcome.bad_data)
        __atomic_store_n(&j->records[0], 1, __ATOMIC_RELAXED);
    else if (outcome.skipped)
        __atomic_fetch_add(&j->records[1 + bag / j->bags_per_feature], outcome.skipped,
                           __ATOMIC_RELAXED);
    return !outcome.bad_data;
}

static int64_t work_before(const job *j, int64_t bag)
{
    int64_t rows = QRT_MIN(QRT_MAX(qrt_bag_start(&j->batch, bag), 0), j->batch.index_count);
    for (size_t i = 0; i < j->long_count && j->long_bags[i] < bag; i++)
        rows -= qrt_bag_length(j, j->long_bags[i]);
    return QRT_MAX(rows, 0) + BAG_WEIGHT * bag;
}

/* Bisection never falls as its target grows, so tasks tile the bags even if offsets are bad. */
static int64_t first_bag(const job *j, size_t task)
{
    if (task == 0 || task == j->task_count)
        return task ? j->bag_count : 0;
    const int64_t target = work_before(j, j->bag_count) * (int64_t)task / (int64_t)j->task_count;
    int64_t low = 0, high = j->bag_count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (work_before(j, middle) < target)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool pool_range(const job *j, int64_t bag, int64_t end)
{
    while (bag < end) {
        qrt_bag_table table;
        const qrt_bag_args args = qrt_describe_bags(j, bag, end - bag, &table);
        if (!qrt_pool_and_record(j, bag, &args))
            return false;
        bag += args.bag_count;
    }
    return true;
}

/* Leaves out the long bags. */
static void run_task(void *arg, size_t task)
{
    const job *j = arg;
    const int64_t end = first_bag(j, task + 1);
    int64_t bag = first_bag(j, task);
    for (size_t i = 0; i < j->long_count && j->long_bags[i] < end; i++) {
        if (!pool_range(j, bag, j->long_bags[i]))
            return;
        bag = QRT_MAX(bag, j->long_bags[i] + 1);
    }
    pool_range(j, bag, end);
}

/* Returns false if a length is negative, or they do not add up to the number of indices. */
static bool add_up(const qrt_tensor_info *lengths, int64_t index_count, int32_t *offsets)
{
    int64_t start = 0;
    for (int64_t i = 0; i < lengths->count; i++) {
        const int64_t length = qrt_integer_at(lengths->data, lengths->dtype, i);
        if (length < 0 || length > index_count - start)
            return false;
        offsets[i] = (int32_t)start;
        start += length;
    }
    return start == index_count;
}

/* Gives `spare` bytes of the queue's scratch. Any lengths become offsets in the rest. */
static qrt_status lay_out_scratch(qrt_queue *queue, job *j, const qrt_tensor *bounds, size_t spare,
                                  void **out)
{
    const size_t offsets =
        bounds && j->group->bounds == QRT_BOUNDS_LENGTHS ? (size_t)j->bag_count : 0;
    if (!offsets && !spare)
        return QRT_OK;
    int32_t *scratch = qrt_host_scratch(queue, offsets * sizeof *scratch + spare);
    if (!scratch)
        return QRT_ERR_MEMORY;
    *out = scratch + offsets;
    if (offsets) {
        j->records[0] = !add_up(&bounds->info, j->batch.index_count, scratch);
        j->batch.offsets = scratch;
        j->batch.wide_offsets = false;
    }
    return QRT_OK;
}

qrt_status qrt_host_pool_bags(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_group_op *group = (const qrt_group_op *)launch->op;
    const qrt_tensor_info *indices = &launch->inputs[QRT_INPUT_INDICES]->info;
    const qrt_tensor *bounds = launch->inputs[QRT_INPUT_BOUNDS];
    const qrt_tensor *weights = launch->inputs[QRT_INPUT_WEIGHTS];
    const qrt_bag_shape shape = qrt_group_shape(group, launch->inputs);
    const size_t out_size = qrt_dtype_bytes(group->out_dtype);
    job j = {
        .group = group,
        .kernels = &qrt_host_of(queue)->kernels,
        .batch = {.indices = indices->data,
                  .offsets = bounds ? bounds->info.data : NULL,
                  .weights = weights ? weights->info.data : NULL,
                  .wide_indices = indices->dtype == QRT_INT64,
                  .wide_offsets = bounds && bounds->info.dtype == QRT_INT64,
                  .index_count = indices->count,
                  .offset_count = bounds ? bounds->info.count : 0,
                  .fixed_length = shape.fixed_length,
                  .pool = (qrt_pool)group->pooling,
                  .out_type = (qrt_elem)group->out_dtype,
                  .out_inverse_scale = group->out_inverse_scale,
                  .out_zero_point = group->base.out_qparams.zero_point},
        .bags_per_feature = shape.batch,
        .bag_count = shape.batch * (int64_t)group->tables.count,
        .out = launch->output->info.data,
        .out_stride = (size_t)qrt_group_output_stride(group, launch->output) * out_size,
        .out_size = out_size,
        .records = queue->records + launch->first_record,
    };
    void *memory = NULL;
    QRT_TRY(lay_out_scratch(queue, &j, bounds, 0, &memory));
    if (j.records[0])
        return QRT_OK;
    int64_t long_bags[QRT_MAX_LONG_BAGS];
    if (indices->count > QRT_BLOCK_ROWS) {
        const size_t bytes = qrt_find_long_bags(&j, qrt_host_threads(queue), long_bags);
        if (bytes)
            QRT_TRY(lay_out_scratch(queue, &j, bounds, bytes, &memory));
    }
    j.task_count = qrt_host_task_count(queue, &launch->work, (size_t)j.bag_count);
    qrt_host_run_tasks(queue, run_task, &j, j.task_count);
    if (j.long_count)
        qrt_pool_long_bags(queue, &j, memory);
    return QRT_OK;
}

static qrt_status run_bags(qrt_queue *queue, const qrt_launch *launch)
{
    return qrt_op_has_row_sources(launch->op) ? qrt_host_run_sourced_bags(queue, launch)
                                              : qrt_host_pool_bags(queue, launch);
}

const qrt_kernel_entry qrt_host_bags_entry = {.run = run_bags};
