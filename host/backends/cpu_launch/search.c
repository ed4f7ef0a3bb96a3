/* Cuts a scan into parts, each a block of queries against a slice of the table, and feeds the
 * kernel with runs of rows that lie one after another. */
#include "ops/search.h"

#include "backends/cpu_launch/best_hits.h"
#include "backends/cpu_launch/launch.h"
#include "cl_kernels/hits.h"
#include "cpu_kernels/microkernels.h"

/* A block's coded queries should stay in L2, and its hits and exclusions within bounds. */
#define MAX_BLOCK_QUERIES 256
#define MAX_BLOCK_BYTES ((size_t)4 << 20)

typedef struct scan_job {
    const qrt_launch *launch;
    const qrt_table *table;
    qrt_scan_kernel kernel;
    qrt_scan_args form; /* Kernel arguments, with the query count of a whole block. */
    size_t k;           /* 0 in a product. */
    size_t exclusion_width, exclusion_slots;
    size_t query_count, first_query; /* `first_query` is where the current round of tasks starts. */
    size_t slices, slice_rows;
    qrt_task_scratch scratch;
    /* Offsets in a task's scratch, after the kernel's memory. */
    size_t gathered_at, heaps_at, slots_at;
} scan_job;

typedef struct scan_part {
    const scan_job *job;
    char *scratch;
    size_t first_query;
    qrt_scan_args args;
    size_t first_index;      /* The index of the current run's first row. */
    const uint32_t *indices; /* The index of each row of the run, if they are not consecutive. */
} scan_part;

static scan_part part_of_task(const scan_job *job, size_t task)
{
    scan_part part = {.job = job,
                      .scratch = qrt_scratch_of_task(job->scratch, task),
                      .first_query = job->first_query + task / job->slices * job->form.query_count,
                      .args = job->form};
    part.args.memory = part.scratch;
    part.args.queries += part.first_query * part.args.dim;
    part.args.query_count = QRT_MIN(part.args.query_count, job->query_count - part.first_query);
    return part;
}

static uint64_t *heap_of(const scan_part *part, size_t query)
{
    return (uint64_t *)(part->scratch + part->job->heaps_at) + query * (part->job->k + 1);
}

static qrt_id_set exclusions_of(const scan_part *part, size_t query)
{
    const scan_job *job = part->job;
    const qrt_tensor_info *lists = &job->launch->inputs[QRT_SCAN_INPUT_EXCLUDE]->info;
    const bool is_wide = lists->dtype == QRT_INT64;
    const size_t first = (part->first_query + query) * job->exclusion_width;
    return (qrt_id_set){(const char *)lists->data + first * (is_wide ? 8 : 4), is_wide,
                        (uint32_t *)(part->scratch + job->slots_at) + query * job->exclusion_slots,
                        job->exclusion_slots};
}

static void start_search(const scan_part *part)
{
    const scan_job *job = part->job;
    const qrt_tensor *lengths = job->launch->inputs[QRT_SCAN_INPUT_LENGTHS];
    for (size_t query = 0; query < part->args.query_count; query++) {
        qrt_clear_hits(heap_of(part, query), job->k);
        if (!job->exclusion_width)
            continue;
        const int64_t length = lengths
                                   ? qrt_id_at(lengths->info.data, lengths->info.dtype == QRT_INT64,
                                               part->first_query + query)
                                   : INT64_MAX;
        const qrt_id_set set = exclusions_of(part, query);
        qrt_fill_id_set(&set, QRT_MIN((size_t)QRT_MAX(length, 0), job->exclusion_width));
    }
}

static int64_t id_of_index(const qrt_table *table, size_t index)
{
    return table->info.has_keys ? qrt_key_of_row(&table->keys, index) : (int64_t)index;
}

static bool is_excluded(const scan_part *part, size_t query, size_t index)
{
    if (!part->job->exclusion_width)
        return false;
    const qrt_id_set set = exclusions_of(part, query);
    return *qrt_slot_of_id(&set, id_of_index(part->job->table, index));
}

static bool offer(void *taker, size_t query, size_t row, float score, float *worst)
{
    const scan_part *part = taker;
    const size_t index = part->indices ? part->indices[row] : part->first_index + row;
    uint64_t *heap = heap_of(part, query);
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    const uint64_t hit = qrt_make_hit(bits, (uint32_t)index);
    if (hit > heap[0] && !is_excluded(part, query, index))
        qrt_replace_worst_hit(heap, part->job->k, hit);
    bits = qrt_score_bits_of_hit(heap[0]);
    memcpy(worst, &bits, sizeof bits);
    return heap[0];
}

static void scan_run(scan_part *part, size_t first_index, const uint8_t *rows, size_t count)
{
    const qrt_launch *launch = part->job->launch;
    qrt_scan_args *args = &part->args;
    part->first_index = first_index;
    args->rows = rows;
    args->row_count = count;
    if (!part->job->k) {
        const qrt_tensor *bias = launch->inputs[QRT_SCAN_INPUT_BIAS];
        args->bias = bias ? (const float *)bias->info.data + first_index : NULL;
        args->scores = (float *)launch->output->info.data +
                       part->first_query * args->scores_stride + first_index;
    }
    part->job->kernel.run(args);
}

/* Rows are read where they lie, except for blocks that hold a patched row or end the table. */
static void scan_rows(scan_part *part, size_t row, size_t end)
{
    const qrt_rows *rows = part->job->table->rows;
    uint8_t *gathered = (uint8_t *)part->scratch + part->job->gathered_at;
    for (size_t count; row < end; row += count) {
        count = (qrt_next_patched(&rows->map, row, end) - row) / QRT_SCAN_ROWS * QRT_SCAN_ROWS;
        const uint8_t *run = rows->map.home + row * rows->row_bytes;
        if (!count) {
            count = QRT_MIN(QRT_SCAN_ROWS, end - row);
            qrt_rows_read(rows, row, count, gathered);
            run = gathered;
        }
        part->args.next_rows = (uintptr_t)rows->map.home + (row + count) * rows->row_bytes;
        scan_run(part, row, run, count);
    }
}

/* A search skips removed rows, and a product reads them as zeros. */
static void scan_mapped_rows(scan_part *part, size_t index, size_t end)
{
    const qrt_table *table = part->job->table;
    const size_t stride = part->args.stride;
    uint8_t *gathered = (uint8_t *)part->scratch + part->job->gathered_at;
    uint32_t indices[QRT_SCAN_ROWS];
    part->indices = indices;
    while (index < end) {
        const size_t first = index;
        size_t count = 0;
        const uint8_t *last = gathered;
        for (; index < end && count < QRT_SCAN_ROWS; index++) {
            const int32_t row = table->info.mapping[index];
            if (row < 0 && part->job->k)
                continue;
            if (row >= 0)
                last = qrt_row_at(&table->rows->map, (size_t)row);
            memcpy(gathered + count * stride, row < 0 ? qrt_row_of_zeros(table->rows) : last,
                   stride);
            indices[count++] = (uint32_t)index;
        }
        part->args.next_rows = (uintptr_t)last + stride;
        scan_run(part, first, gathered, count);
    }
    part->indices = NULL;
}

static void run_part(void *arg, size_t task)
{
    const scan_job *job = arg;
    scan_part part = part_of_task(job, task);
    part.args.taker = &part;
    const size_t first = task % job->slices * job->slice_rows;
    const size_t end = QRT_MIN(first + job->slice_rows, (size_t)job->table->info.index_count);
    memset(part.scratch + job->gathered_at, 0, job->heaps_at - job->gathered_at);
    if (job->k)
        start_search(&part);
    if (job->kernel.start)
        job->kernel.start(&part.args);
    (job->table->mapping ? scan_mapped_rows : scan_rows)(&part, first, end);
}

/* The tasks of a block share its queries, and join what every slice has found for each. */
static void finish_part(void *arg, size_t task)
{
    const scan_job *job = arg;
    const size_t slice = task % job->slices, k = job->k;
    const scan_part first = part_of_task(job, task - slice);
    uint64_t *output = job->launch->output->info.data;
    for (size_t query = slice; query < first.args.query_count; query += job->slices) {
        uint64_t *heap = heap_of(&first, query);
        for (size_t other = 1; other < job->slices; other++) {
            const scan_part part = part_of_task(job, task - slice + other);
            const uint64_t *found = heap_of(&part, query);
            for (size_t i = 0; i < k; i++)
                if (found[i] > heap[0])
                    qrt_replace_worst_hit(heap, k, found[i]);
        }
        qrt_sort_hits(heap, k, output + (first.first_query + query) * k);
    }
}

static scan_job describe_job(const qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_scan_op *op = (const qrt_scan_op *)launch->op;
    const qrt_table_info *info = &op->table->info;
    const qrt_microkernels *fast = qrt_host_of(queue)->kernels.microkernels;
    scan_job job = {.launch = launch,
                    .table = op->table,
                    .kernel = fast ? fast->scan : (qrt_scan_kernel){.run = qrt_scan_scalar},
                    .form = {.type = (qrt_elem)info->dtype,
                             .half_params = info->scale_dtype == QRT_FLOAT16,
                             .dim = (size_t)info->dim,
                             .code_bytes = op->table->rows->code_bytes,
                             .stride = info->row_bytes,
                             .queries = launch->inputs[QRT_SCAN_INPUT_QUERIES]->info.data,
                             .scores_stride = (size_t)info->index_count,
                             .offer = offer},
                    .k = (size_t)op->k,
                    .exclusion_width = op->k ? qrt_exclusion_width(launch->inputs) : 0,
                    .query_count = qrt_query_count(op, launch->inputs)};
    job.exclusion_slots = qrt_id_set_slots(job.exclusion_width);
    return job;
}

static qrt_status run_scan(qrt_queue *queue, const qrt_launch *launch)
{
    scan_job job = describe_job(queue, launch);
    const size_t heap_bytes = (job.k + 1) * sizeof(uint64_t);
    const size_t slot_bytes = job.exclusion_slots * sizeof(uint32_t);
    const size_t query_bytes = qrt_scan_query_bytes(&job.form) + heap_bytes + slot_bytes;
    const size_t most = QRT_MIN(MAX_BLOCK_BYTES / query_bytes + 1, MAX_BLOCK_QUERIES);
    const size_t block = qrt_ceil_div(job.query_count, qrt_ceil_div(job.query_count, most));
    job.form.query_count = block;
    job.gathered_at = qrt_scan_bytes(&job.form);
    job.heaps_at = job.gathered_at + QRT_SCAN_ROWS * job.form.stride + QRT_SCAN_SLACK;
    job.slots_at = job.heaps_at + block * heap_bytes;

    /* Each slice has to find its own best rows, so there are no more tasks than threads. */
    const size_t tasks = qrt_host_task_count(queue, &launch->work, qrt_host_threads(queue));
    const size_t rows = (size_t)job.table->info.index_count;
    QRT_TRY(qrt_host_task_scratch(queue, tasks, job.slots_at + block * slot_bytes, &job.scratch));
    while (job.first_query < job.query_count) {
        const size_t left = qrt_ceil_div(job.query_count - job.first_query, block);
        const size_t blocks = left >= tasks ? tasks : 1;
        job.slice_rows = qrt_round_up(qrt_ceil_div(rows, tasks / blocks), QRT_SCAN_ROWS);
        job.slices = qrt_ceil_div(rows, job.slice_rows);
        qrt_host_run_tasks(queue, run_part, &job, blocks * job.slices);
        if (job.k)
            qrt_host_run_tasks(queue, finish_part, &job, blocks * job.slices);
        job.first_query += blocks * block;
    }
    return QRT_OK;
}

static void read_hits(const void *arg, size_t begin, size_t end)
{
    const qrt_launch *launch = arg;
    const qrt_scan_op *op = (const qrt_scan_op *)launch->op;
    const uint64_t *hits = launch->inputs[0]->info.data;
    void *output = launch->output->info.data;
    for (size_t i = begin; i < end; i++) {
        const uint32_t bits = qrt_score_bits_of_hit(hits[i]), index = qrt_index_of_hit(hits[i]);
        if (op->part == QRT_HIT_SCORES)
            memcpy((float *)output + i, &bits, sizeof bits);
        else
            ((int64_t *)output)[i] =
                index < op->table->info.index_count ? id_of_index(op->table, index) : -1;
    }
}

static qrt_status run_read_hits(qrt_queue *queue, const qrt_launch *launch)
{
    qrt_host_run_range(queue, &launch->work, read_hits, launch, (size_t)launch->output->info.count,
                       QRT_CACHE_LINE);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_scan_entry = {.run = run_scan};
const qrt_kernel_entry qrt_host_read_hits_entry = {.run = run_read_hits};
