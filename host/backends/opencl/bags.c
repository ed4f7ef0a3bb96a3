/* Sorts a table group into one launch of bags.cl per table type. */
#include "backends/opencl/mirror.h"
#include "ops/embedding.h"

#include <stdio.h>

/* The kernel counts work-items in 32 bits. */
#define MAX_ITEMS ((uint32_t)1 << 30)

/* Features of one table type whose buffers fit in a launch's arguments. */
typedef struct pass {
    qrt_dtype dtype, scale_dtype;
    bool has_keys;
    uint32_t first_feature, features, slices;
    qrt_cl_binding binding;
    qrt_cl_variant variant;
    size_t group_size;
} pass;

typedef struct prepared_group {
    qrt_cached base;
    cl_mem features;
    pass *passes;
    size_t pass_count;
} prepared_group;

static void destroy(qrt_cached *cached)
{
    prepared_group *prepared = (prepared_group *)cached;
    qrt_cl_free(prepared->features);
    free(prepared->passes);
    free(prepared);
}

/* Returns false, with the pass as it was, if the feature does not fit in it. */
static bool join(pass *p, const qrt_device *device, const qrt_group_op *group, size_t position,
                 qrt_cl_feature *feature)
{
    const qrt_table *table = qrt_group_table(group, position);
    const qrt_table_info *info = &table->info;
    const qrt_cl_mirror *mirror = qrt_cl_mirror_of(table->rows, device);
    const size_t bits = (size_t)qrt_dtype_bits(info->dtype);
    *feature = (qrt_cl_feature){
        .column = (uint64_t)group->columns[position],
        .first_slice = p->slices,
        .slices = (uint32_t)qrt_ceil_div(table->rows->code_bytes, QRT_SLICE_BYTES(bits)),
        .dim = (uint32_t)info->dim,
        .stride = (uint32_t)mirror->stride,
        .params_at = (uint32_t)mirror->params_at,
        .index_count = (uint32_t)info->index_count,
        .padding = info->has_keys ? UINT32_MAX : (uint32_t)qrt_group_padding(group, position),
        .padding_key = (uint64_t)qrt_group_padding(group, position),
        .seed = table->keys.index.seed,
        .bucket_count = table->keys.index.bucket_count,
        .default_row = (uint32_t)info->default_row,
        .is_mapped = table->mapping != NULL,
        .skip_record = qrt_table_counts_misses(info) ? 1 + (uint32_t)position : 0,
        .position = (uint32_t)position,
    };
    const qrt_rows *index = qrt_index_of(table);
    pass joined = *p;
    if (info->dtype != p->dtype || info->scale_dtype != p->scale_dtype ||
        feature->slices > MAX_ITEMS - p->slices ||
        !qrt_cl_bind_rows(&joined.binding, table->rows, device, &feature->rows) ||
        (index && !qrt_cl_bind_rows(&joined.binding, index, device, &feature->index)))
        return false;
    joined.binding.is_indirect |= index != NULL;
    joined.has_keys |= info->has_keys;
    joined.features++;
    joined.slices += feature->slices;
    *p = joined;
    return true;
}

static qrt_status open_pass(prepared_group *prepared, const qrt_table_info *table, size_t first)
{
    pass *passes = qrt_malloc(prepared->pass_count + 1, sizeof *passes);
    if (!passes)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < prepared->pass_count; i++)
        passes[i] = prepared->passes[i];
    free(prepared->passes);
    prepared->passes = passes;
    passes[prepared->pass_count++] = (pass){
        .dtype = table->dtype, .scale_dtype = table->scale_dtype, .first_feature = (uint32_t)first};
    return QRT_OK;
}

static void choose_variant(pass *p, const qrt_device *device, const qrt_group_op *group)
{
    const int bits = qrt_dtype_bits(p->dtype);
    const qrt_tuning_id rows_in_flight = bits == 2   ? QRT_TUNE_BAG_ROWS_2
                                         : bits == 4 ? QRT_TUNE_BAG_ROWS_4
                                                     : QRT_TUNE_BAG_ROWS_8;
    p->group_size = (size_t)qrt_tuned(&device->tuning, QRT_TUNE_BAG_GROUP_SIZE);
    while (p->group_size > ((const qrt_cl_device *)device)->largest_group)
        p->group_size /= 2;
    /* Calibration times direct tables. For indirect ones, 8 rows spill registers on Intel GPUs.
     */
    const int tuned_rows = qrt_tuned(&device->tuning, rows_in_flight);
    /* Keys and patched rows share one variant, so that there are fewer to compile. */
    const bool searches = p->has_keys || p->binding.is_patched;
    const int rows = searches                 ? QRT_MIN(tuned_rows, 2)
                     : p->binding.is_indirect ? QRT_MIN(tuned_rows, 4)
                                              : tuned_rows;
    p->variant = (qrt_cl_variant){qrt_cl_source_bag_layout, qrt_cl_source_bags, "pool_bags", ""};
    snprintf(p->variant.options, sizeof p->variant.options,
             "-DTYPE=%d -DBITS=%d -DHALF_PARAMS=%d -DMAXIMUM=%d -DINDIRECT=%d -DIN_FLIGHT=%d "
             "-DBAG_GROUP=%zu -DPATCHED=%d -DKEYED=%d",
             (int)p->dtype, bits, p->scale_dtype == QRT_FLOAT16, group->pooling == QRT_POOL_MAX,
             searches || p->binding.is_indirect, rows, p->group_size, searches, searches);
}

static qrt_status plan(prepared_group *prepared, const qrt_device *device,
                       const qrt_group_op *group, qrt_cl_feature *features)
{
    size_t planned = 0;
    for (int type = 0; type < 2 * QRT_DTYPE_COUNT; type++)
        for (size_t i = 0; i < group->tables.count; i++) {
            const qrt_table_info *table = &qrt_group_table(group, i)->info;
            if (2 * (int)table->dtype + (table->scale_dtype == QRT_FLOAT16) != type)
                continue;
            while (!prepared->pass_count || !join(&prepared->passes[prepared->pass_count - 1],
                                                  device, group, i, &features[planned]))
                QRT_TRY(open_pass(prepared, table, planned));
            planned++;
        }
    for (size_t i = 0; i < prepared->pass_count; i++)
        choose_variant(&prepared->passes[i], device, group);
    return QRT_OK;
}

static qrt_status supports_bags(const qrt_device *device, const qrt_op *op)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    return qrt_cl_check_table_room(device, group->tables.items, group->tables.count);
}

static qrt_status prepare_bags(qrt_queue *queue, const qrt_op *op, qrt_cached **out)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    QRT_TRY(qrt_cl_mirror_tables(queue, group->tables.items, group->tables.count));
    prepared_group *prepared = qrt_calloc(1, sizeof *prepared);
    if (!prepared)
        return QRT_ERR_MEMORY;
    prepared->base.destroy = destroy;
    qrt_cl_feature *features = qrt_malloc(group->tables.count, sizeof *features);
    qrt_status status = features ? plan(prepared, queue->device, group, features) : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        status = qrt_cl_alloc(qrt_cl_device_of(queue), group->tables.count * sizeof *features,
                              features, &prepared->features);
    free(features);
    if (status == QRT_OK)
        *out = &prepared->base;
    else
        destroy(&prepared->base);
    return status;
}

/* The buffers of one call. An input that is absent is NULL. */
typedef struct operands {
    cl_mem features, indices, offsets, weights, out, records;
} operands;

/* Replaces the lengths in `call` and `buffers` by offsets in the queue's scratch. */
static qrt_status scan_lengths(qrt_queue *queue, qrt_cl_bag_call *call, operands *buffers)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_lengths, "scan_lengths", ""};
    const size_t group_size = qrt_cl_device_of(queue)->group_size;
    const size_t span = qrt_ceil_div(call->offset_count, group_size * group_size);
    const size_t sums_bytes = group_size * sizeof(cl_ulong);
    cl_mem scratch;
    QRT_TRY(qrt_cl_scratch(queue, sums_bytes + call->offset_count * sizeof(cl_uint), &scratch));
    for (cl_uint fills_offsets = 0; fills_offsets < 2; fills_offsets++) {
        const qrt_cl_arg args[] = {
            QRT_CL_ARG(cl_mem, buffers->offsets),
            QRT_CL_STRUCT(call->offsets_at),
            QRT_CL_STRUCT(call->wide_offsets),
            QRT_CL_STRUCT(call->offset_count),
            QRT_CL_ARG(cl_uint, span),
            QRT_CL_ARG(cl_mem, scratch),
            QRT_CL_STRUCT(fills_offsets),
            QRT_CL_STRUCT(call->index_count),
            QRT_CL_ARG(cl_mem, buffers->records),
            QRT_CL_STRUCT(call->first_record),
        };
        QRT_TRY(qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                              qrt_ceil_div(call->offset_count, span)));
    }
    buffers->offsets = scratch;
    call->offsets_at = sums_bytes;
    call->wide_offsets = false;
    return QRT_OK;
}

static qrt_status run_pass(qrt_queue *queue, const pass *p, qrt_cl_bag_call call,
                           const operands *buffers)
{
    enum { OTHER_ARGS = 7 };
    qrt_cl_arg args[OTHER_ARGS + QRT_BAG_BUFFERS] = {
        QRT_CL_STRUCT(call),
        QRT_CL_ARG(cl_mem, buffers->features),
        QRT_CL_ARG(cl_mem, buffers->indices),
        QRT_CL_ARG(cl_mem, buffers->offsets),
        QRT_CL_ARG(cl_mem, buffers->weights),
        QRT_CL_ARG(cl_mem, buffers->out),
        QRT_CL_ARG(cl_mem, buffers->records),
    };
    for (size_t i = 0; i < QRT_BAG_BUFFERS; i++)
        args[OTHER_ARGS + i] = (qrt_cl_arg){sizeof(cl_mem), &p->binding.buffers[i]};
    call.first_feature = p->first_feature;
    call.features = p->features;
    call.slices = p->slices;
    for (; call.first_sample < call.batch; call.first_sample += call.samples) {
        call.samples = QRT_MIN(call.batch - call.first_sample, MAX_ITEMS / p->slices);
        QRT_TRY(qrt_cl_launch_in_groups(queue, &p->variant, args, QRT_COUNTOF(args),
                                        (size_t)call.samples * p->slices, p->group_size));
    }
    return QRT_OK;
}

static qrt_status run_bags(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_group_op *group = (const qrt_group_op *)launch->op;
    const prepared_group *prepared = (const prepared_group *)launch->prepared;
    const qrt_tensor *indices = launch->inputs[QRT_INPUT_INDICES];
    const qrt_tensor *bounds = launch->inputs[QRT_INPUT_BOUNDS];
    const qrt_tensor *weights = launch->inputs[QRT_INPUT_WEIGHTS];
    const qrt_bag_shape shape = qrt_group_shape(group, launch->inputs);
    qrt_cl_bag_call call = {
        .indices_at = (uint64_t)indices->offset,
        .offsets_at = bounds ? (uint64_t)bounds->offset : 0,
        .weights_at = weights ? (uint64_t)weights->offset : 0,
        .out_at = (uint64_t)launch->output->offset,
        .out_stride = (uint64_t)qrt_group_output_stride(group, launch->output),
        .index_count = (uint32_t)indices->info.count,
        .offset_count = bounds ? (uint32_t)bounds->info.count : 0,
        .fixed_length = (uint32_t)shape.fixed_length,
        .wide_indices = indices->info.dtype == QRT_INT64,
        .wide_offsets = bounds && bounds->info.dtype == QRT_INT64,
        .is_weighted = weights != NULL,
        .is_mean = group->pooling == QRT_POOL_MEAN,
        .batch = (uint32_t)shape.batch,
        .first_record = (uint32_t)launch->first_record,
        .out_type = group->out_dtype,
        .out_inverse_scale = group->out_inverse_scale,
        .out_zero_point = (uint32_t)group->base.out_qparams.zero_point,
    };
    operands buffers = {.features = prepared->features,
                        .indices = indices->buffer->memory,
                        .offsets = bounds ? bounds->buffer->memory : NULL,
                        .weights = weights ? weights->buffer->memory : NULL,
                        .out = launch->output->buffer->memory};
    QRT_TRY(qrt_cl_records(queue, &buffers.records));
    if (call.offset_count && group->bounds == QRT_BOUNDS_LENGTHS)
        QRT_TRY(scan_lengths(queue, &call, &buffers));
    for (size_t i = 0; i < prepared->pass_count; i++)
        QRT_TRY(run_pass(queue, &prepared->passes[i], call, &buffers));
    return QRT_OK;
}

const qrt_kernel_entry qrt_cl_bags_entry = {supports_bags, prepare_bags, .run = run_bags};
