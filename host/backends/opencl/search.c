/* Launches the kernels of scan.cl.
 *
 * A search streams the table once, and keeps only the best score of each block of rows. The k best
 * rows lie in the k best blocks, or with n exclusions in the k + n best, so it then scores just
 * those blocks again, row by row. No step depends on the order or the spread of the scores. */
#include "ops/search.h"

#include "backends/opencl/best_hits.h"
#include "backends/opencl/layers.h"
#include "backends/opencl/mirror.h"
#include "cl_kernels/scan_layout.h"

#include <stdio.h>

extern const unsigned char qrt_cl_source_scan[];

/* A work-item scores its row for this many queries, unless there is only one. */
#define TILE_QUERIES 8
/* Queries that need more scratch than this are processed in chunks. */
#define MAX_SCRATCH_BYTES ((size_t)128 << 20)

typedef struct prepared_scan {
    qrt_cached base;
    qrt_cl_binding binding;
    qrt_cl_rows rows, ids;
    qrt_cl_product_kind product;
    qrt_cl_scan_call call; /* The fields that depend only on the table. */
} prepared_scan;

/* Where lookups need the row of each key, a scan needs the key of each row. The device is given
 * those in the place of a mapping. */
static qrt_table what_a_scan_reads(const qrt_op *op)
{
    qrt_table table = qrt_table_parts(((const qrt_scan_op *)op)->table);
    if (table.info.has_keys)
        table.mapping = table.keys.by_row;
    return table;
}

static qrt_status supports_scan(const qrt_device *device, const qrt_op *op)
{
    qrt_table table = what_a_scan_reads(op);
    return qrt_cl_check_table_room(device, (qrt_table *[]){&table}, 1);
}

static qrt_cl_scan_call describe_table(const qrt_table *table, const qrt_cl_mirror *mirror)
{
    const qrt_table_info *info = &table->info;
    const size_t bits = (size_t)qrt_dtype_bits(info->dtype);
    const size_t padded_dim = qrt_round_up(table->rows->code_bytes, 16) * 8 / bits;
    uint32_t fineness = 256;
    while (bits <= 8 && (uint64_t)info->dim * 127 * fineness << (bits - 1) > INT32_MAX)
        fineness /= 2;
    return (qrt_cl_scan_call){.coded_words = (uint32_t)(QRT_QUERY_HEADER_WORDS +
                                                        (bits <= 8 ? padded_dim / 2 : padded_dim)),
                              .dim = (uint32_t)info->dim,
                              .code_bytes = (uint32_t)table->rows->code_bytes,
                              .stride = (uint32_t)mirror->stride,
                              .params_at = (uint32_t)mirror->params_at,
                              .index_count = (uint32_t)info->index_count,
                              .half_params = info->scale_dtype == QRT_FLOAT16,
                              .is_mapped = info->mapping != NULL,
                              .is_keyed = info->has_keys,
                              .fineness = fineness};
}

static void destroy(qrt_cached *cached)
{
    free(cached);
}

static qrt_status prepare_scan(qrt_queue *queue, const qrt_op *op, qrt_cached **out)
{
    qrt_table table = what_a_scan_reads(op);
    const qrt_device *device = queue->device;
    QRT_TRY(qrt_cl_mirror_tables(queue, (qrt_table *[]){&table}, 1));
    QRT_TRY(qrt_cl_try_assembly(queue));
    prepared_scan p = {.base.destroy = destroy,
                       .product = qrt_cl_device_of(queue)->has_product[QRT_CL_DP4A]
                                      ? QRT_CL_DP4A
                                      : QRT_CL_PORTABLE,
                       .call = describe_table(&table, qrt_cl_mirror_of(table.rows, device))};
    if (!qrt_cl_bind_rows(&p.binding, table.rows, device, &p.rows) ||
        (table.mapping && !qrt_cl_bind_rows(&p.binding, table.mapping, device, &p.ids)))
        return qrt_fail(QRT_ERR_MEMORY, "the table spans more than %d buffers of %s",
                        QRT_BAG_BUFFERS, device->info.name);
    prepared_scan *kept = qrt_malloc(1, sizeof *kept);
    if (!kept)
        return QRT_ERR_MEMORY;
    *kept = p;
    *out = &kept->base;
    return QRT_OK;
}

typedef struct scan_run {
    qrt_queue *queue;
    const qrt_launch *launch;
    qrt_cl_scan_call call; /* Arguments for the current chunk of queries. */
    cl_mem scratch;
} scan_run;

static cl_mem memory_of(const qrt_tensor *tensor)
{
    return tensor ? tensor->buffer->memory : NULL;
}

/* Every kernel takes the call, then its own arguments, and some then take the table. */
static qrt_status launch_kernel(const scan_run *run, const char *kernel, size_t tile_queries,
                                const qrt_cl_arg *own, size_t own_count, bool takes_table,
                                size_t items)
{
    enum { MAX_OWN = 4 };
    const prepared_scan *p = (const prepared_scan *)run->launch->prepared;
    const qrt_table_info *info = &((const qrt_scan_op *)run->launch->op)->table->info;
    /* One variant serves both kinds of scattered rows, so that there are fewer to compile. */
    const bool is_scattered = takes_table && (p->binding.is_indirect || p->binding.is_patched);
    qrt_cl_variant variant = {qrt_cl_source_bag_layout, qrt_cl_source_scan, kernel, ""};
    snprintf(variant.options, sizeof variant.options,
             "-DTYPE=%d -DBITS=%d -DINDIRECT=%d -DPATCHED=%d -DQUERIES=%zu %s", (int)info->dtype,
             qrt_dtype_bits(info->dtype), is_scattered, is_scattered, tile_queries,
             qrt_cl_product_option(p->product));
    qrt_cl_arg args[3 + MAX_OWN + QRT_BAG_BUFFERS] = {QRT_CL_STRUCT(run->call)};
    size_t count = 1;
    for (size_t i = 0; i < own_count; i++)
        args[count++] = own[i];
    if (takes_table) {
        args[count++] = QRT_CL_STRUCT(p->rows);
        args[count++] = QRT_CL_STRUCT(p->ids);
        for (size_t i = 0; i < QRT_BAG_BUFFERS; i++)
            args[count++] = (qrt_cl_arg){sizeof(cl_mem), &p->binding.buffers[i]};
    }
    return qrt_cl_launch(run->queue, &variant, args, count, items);
}

static qrt_status code_queries(const scan_run *run)
{
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, memory_of(run->launch->inputs[QRT_SCAN_INPUT_QUERIES])),
        QRT_CL_ARG(cl_mem, run->scratch)};
    return launch_kernel(run, "code_queries", 1, args, QRT_COUNTOF(args), false,
                         run->call.query_count * qrt_cl_device_of(run->queue)->group_size);
}

static qrt_status scan_rows(scan_run *run, uint32_t mode, size_t blocks, cl_mem out, size_t out_at)
{
    const size_t tile = mode == QRT_SCAN_ROW_HITS || run->call.query_count == 1 ? 1 : TILE_QUERIES;
    const size_t extra = mode == QRT_SCAN_SCORES ? QRT_SCAN_INPUT_BIAS : QRT_SCAN_INPUT_LENGTHS;
    run->call.mode = mode;
    run->call.blocks = (uint32_t)blocks;
    run->call.out_at = out_at;
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_mem, run->scratch),
                               QRT_CL_ARG(cl_mem, memory_of(run->launch->inputs[extra])),
                               QRT_CL_ARG(cl_mem, out)};
    return launch_kernel(run, "scan_rows", tile, args, QRT_COUNTOF(args), true,
                         qrt_ceil_div(run->call.query_count, tile) * blocks *
                             qrt_cl_device_of(run->queue)->group_size);
}

/* What a search keeps for each query, in hits. */
typedef struct search_sizes {
    size_t k, exclusions, blocks, best_blocks, rescored_rows;
    size_t unsorted, working;
} search_sizes;

static search_sizes size_search(const scan_run *run, size_t blocks)
{
    const qrt_queue *queue = run->queue;
    search_sizes s = {.k = (size_t)((const qrt_scan_op *)run->launch->op)->k,
                      .exclusions = qrt_exclusion_width(run->launch->inputs),
                      .blocks = blocks};
    s.best_blocks = QRT_MIN(s.k + s.exclusions, blocks);
    s.rescored_rows = s.best_blocks * qrt_cl_device_of(queue)->group_size;
    s.unsorted = QRT_MAX(QRT_MAX(blocks, s.rescored_rows), s.exclusions);
    s.working = QRT_MAX(qrt_cl_selection_room(queue, blocks, s.best_blocks),
                        qrt_cl_selection_room(queue, s.rescored_rows, s.k));
    s.working = QRT_MAX(s.working, qrt_cl_selection_room(queue, s.exclusions, s.exclusions));
    return s;
}

static qrt_status sort_exclusions(scan_run *run, qrt_cl_selection selection, size_t first_query)
{
    const qrt_tensor *exclude = run->launch->inputs[QRT_SCAN_INPUT_EXCLUDE];
    const qrt_tensor *lengths = run->launch->inputs[QRT_SCAN_INPUT_LENGTHS];
    qrt_cl_scan_call *call = &run->call;
    call->wide_exclude = exclude->info.dtype == QRT_INT64;
    call->exclude_at = (size_t)exclude->offset +
                       first_query * call->exclusion_width * qrt_dtype_bytes(exclude->info.dtype);
    if (lengths) {
        call->has_lengths = true;
        call->wide_lengths = lengths->info.dtype == QRT_INT64;
        call->lengths_at =
            (size_t)lengths->offset + first_query * qrt_dtype_bytes(lengths->info.dtype);
    }
    call->out_at = selection.from_at;
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_mem, memory_of(exclude)),
                               QRT_CL_ARG(cl_mem, memory_of(lengths)),
                               QRT_CL_ARG(cl_mem, run->scratch)};
    QRT_TRY(launch_kernel(run, "list_exclusions", 1, args, QRT_COUNTOF(args), false,
                          selection.queries * call->exclusion_width));
    selection.count = selection.kept = call->exclusion_width;
    selection.to_at = call->excluded_at;
    return qrt_cl_select_hits(run->queue, &selection);
}

static qrt_status search_turn(scan_run *run, const search_sizes *s, size_t first_query)
{
    qrt_cl_scan_call *call = &run->call;
    const qrt_tensor *output = run->launch->output;
    const size_t queries = call->query_count, bytes_for_all = queries * sizeof(cl_ulong);
    qrt_cl_selection selection = {.queries = queries,
                                  .scratch = run->scratch,
                                  .to = run->scratch,
                                  .from_at = queries * call->coded_words * sizeof(cl_uint)};
    selection.working_at = selection.from_at + s->unsorted * bytes_for_all;
    call->blocks_at = selection.working_at + s->working * bytes_for_all;
    call->excluded_at = call->blocks_at + s->best_blocks * bytes_for_all;
    call->exclusion_width = (uint32_t)s->exclusions;
    call->blocks_are_listed = false;
    if (s->exclusions)
        QRT_TRY(sort_exclusions(run, selection, first_query));
    if (s->best_blocks < s->blocks) {
        QRT_TRY(scan_rows(run, QRT_SCAN_BLOCK_HIT, s->blocks, run->scratch, selection.from_at));
        selection.count = s->blocks;
        selection.kept = s->best_blocks;
        selection.to_at = call->blocks_at;
        QRT_TRY(qrt_cl_select_hits(run->queue, &selection));
        call->blocks_are_listed = true;
    }
    QRT_TRY(scan_rows(run, QRT_SCAN_ROW_HITS, s->best_blocks, run->scratch, selection.from_at));
    selection.count = s->rescored_rows;
    selection.kept = s->k;
    selection.to = memory_of(output);
    selection.to_at = (size_t)output->offset + first_query * s->k * sizeof(cl_ulong);
    return qrt_cl_select_hits(run->queue, &selection);
}

static qrt_status product_turn(scan_run *run, size_t blocks, size_t first_query)
{
    const qrt_tensor *bias = run->launch->inputs[QRT_SCAN_INPUT_BIAS],
                     *output = run->launch->output;
    run->call.has_bias = bias != NULL;
    run->call.bias_at = bias ? (uint64_t)bias->offset : 0;
    return scan_rows(run, QRT_SCAN_SCORES, blocks, memory_of(output),
                     (size_t)output->offset + first_query * run->call.index_count * sizeof(float));
}

static qrt_status run_scan(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_scan_op *op = (const qrt_scan_op *)launch->op;
    scan_run run = {queue, launch, ((const prepared_scan *)launch->prepared)->call, NULL};
    const size_t blocks = qrt_ceil_div(run.call.index_count, qrt_cl_device_of(queue)->group_size);
    const search_sizes s = op->k ? size_search(&run, blocks) : (search_sizes){0};
    const size_t query_bytes =
        run.call.coded_words * sizeof(cl_uint) +
        (s.unsorted + s.working + s.best_blocks + s.exclusions) * sizeof(cl_ulong);
    const size_t room = QRT_MIN(MAX_SCRATCH_BYTES, queue->device->info.max_buffer_bytes);
    const size_t queries = qrt_query_count(op, launch->inputs);
    const size_t turn = QRT_MIN(queries, QRT_MAX(room / query_bytes, 1));
    QRT_TRY(qrt_cl_scratch(queue, turn * query_bytes, &run.scratch));
    for (size_t first = 0; first < queries; first += turn) {
        run.call.query_count = (uint32_t)QRT_MIN(turn, queries - first);
        run.call.input_at = (size_t)launch->inputs[QRT_SCAN_INPUT_QUERIES]->offset +
                            first * run.call.dim * sizeof(float);
        QRT_TRY(code_queries(&run));
        QRT_TRY(op->k ? search_turn(&run, &s, first) : product_turn(&run, blocks, first));
    }
    return QRT_OK;
}

static qrt_status run_read_hits(qrt_queue *queue, const qrt_launch *launch)
{
    scan_run run = {queue, launch, ((const prepared_scan *)launch->prepared)->call, NULL};
    run.call.input_at = (uint64_t)launch->inputs[0]->offset;
    run.call.out_at = (uint64_t)launch->output->offset;
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_ulong, launch->output->info.count),
        QRT_CL_ARG(cl_uint, ((const qrt_scan_op *)launch->op)->part == QRT_HIT_IDS),
        QRT_CL_ARG(cl_mem, memory_of(launch->inputs[0])),
        QRT_CL_ARG(cl_mem, memory_of(launch->output))};
    return launch_kernel(&run, "read_hits", 1, args, QRT_COUNTOF(args), true,
                         (size_t)launch->output->info.count);
}

const qrt_kernel_entry qrt_cl_scan_entry = {supports_scan, prepare_scan, .run = run_scan};
const qrt_kernel_entry qrt_cl_read_hits_entry = {supports_scan, prepare_scan, .run = run_read_hits};
