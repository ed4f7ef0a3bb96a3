#include "ops/embedding.h"

#include "core/float_mode.h"
#include "core/text.h"

/* Rows of a smaller table mostly come from a cache. */
#define CACHED_TABLE_BYTES (16 << 20)
#define MAX_FEATURES (1 << 20)
/* What starting and storing a bag costs, in rows. */
#define BAG_OVERHEAD_ROWS 2

const char *const qrt_pooling_names[] = {"sum", "mean", "max", NULL};
const char *const qrt_bounds_names[] = {"offsets", "offsets_with_end", "lengths", NULL};

static qrt_status read_options(qrt_group_op *group, const qrt_bag_params *p)
{
    if ((size_t)p->pooling > QRT_POOL_MAX)
        return qrt_fail(QRT_ERR_ARGUMENT, "pooling is %d; it must be a qrt_pooling",
                        (int)p->pooling);
    if ((size_t)p->bounds > QRT_BOUNDS_LENGTHS)
        return qrt_fail(QRT_ERR_ARGUMENT, "bounds is %d; it must be a qrt_bounds", (int)p->bounds);
    if (group->base.type == &qrt_embedding_bag_class) {
        group->pooling = p->pooling;
        group->bounds = p->bounds;
    }
    group->out_dtype = p->out_dtype ? p->out_dtype : QRT_FLOAT32;
    QRT_TRY(qrt_check_dtype("the output dtype", group->out_dtype,
                            QRT_STORED_FLOATS | QRT_SET(QRT_UINT8)));
    if (group->out_dtype != QRT_UINT8) {
        if (p->out_scale != 0 || p->out_zero_point)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "an output scale or zero point is set, but the output is %s, not uint8",
                            qrt_dtype_name(group->out_dtype));
        return QRT_OK;
    }
    QRT_TRY(qrt_check_scale("the output", QRT_UINT8, p->out_scale, p->out_zero_point));
    group->base.out_qparams = (qrt_qparams){.scale = p->out_scale, .zero_point = p->out_zero_point};
    return qrt_invert_scale(p->out_scale, &group->out_inverse_scale);
}

static qrt_status add_feature(qrt_group_op *group, qrt_table *table, int64_t padding, size_t count)
{
    const size_t feature = group->tables.count;
    if (!table)
        return qrt_fail(QRT_ERR_ARGUMENT, "table %zu is NULL", feature);
    const qrt_table_info *info = &table->info;
    if (padding != QRT_NO_PADDING && info->has_keys && padding < 0)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "padding_idx is %" PRId64 "; for a table with keys it is a key, 0 or more",
                        padding);
    if (padding != QRT_NO_PADDING && !info->has_keys &&
        (padding < -info->index_count || padding >= info->index_count))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "padding_idx is %" PRId64 "; the table has %" PRId64 " rows", padding,
                        info->index_count);
    if (padding < 0)
        padding = padding == QRT_NO_PADDING ? -1 : padding + info->index_count;

    ((qrt_table **)group->tables.items)[feature] = qrt_table_retain(table);
    ((int64_t *)group->padding.items)[feature] = padding;
    group->padding.count = ++group->tables.count;
    group->columns[feature + 1] = group->columns[feature] + info->dim;
    group->base.dtypes |= QRT_SET(info->dtype);
    if (qrt_table_counts_misses(info))
        group->base.record_count = 1 + count;
    const size_t bucket_bytes = info->has_keys ? sizeof(qrt_key_bucket) : 0;
    group->mean_row_bytes += (double)(info->row_bytes + bucket_bytes) / (double)count;
    if ((size_t)info->rows * info->row_bytes > CACHED_TABLE_BYTES)
        group->uncached_share += 1 / (double)count;
    return QRT_OK;
}

static qrt_status list_sources(qrt_group_op *group)
{
    qrt_group_sources *sources = &group->sources;
    const size_t count = group->tables.count;
    size_t in_memory = 0;
    while (in_memory < count && !qrt_group_table(group, in_memory)->rows->source)
        in_memory++;
    if (in_memory == count)
        return QRT_OK;
    if (!(sources->first_feature = qrt_malloc(3 * count, sizeof(size_t))))
        return QRT_ERR_MEMORY;
    sources->of_feature = sources->first_feature + count;
    sources->next_feature = sources->of_feature + count;
    for (size_t f = count; f-- > 0;) {
        const qrt_rows *rows = qrt_group_table(group, f)->rows;
        sources->of_feature[f] = sources->next_feature[f] = QRT_NO_SOURCE;
        if (!rows->source)
            continue;
        size_t s = 0;
        while (s < sources->count &&
               qrt_group_table(group, sources->first_feature[s])->rows != rows)
            s++;
        if (s < sources->count)
            sources->next_feature[f] = sources->first_feature[s];
        else
            sources->count++;
        sources->first_feature[s] = f;
        sources->of_feature[f] = s;
    }
    return QRT_OK;
}

qrt_status qrt_check_table_count(size_t count)
{
    if (count < 1 || count > MAX_FEATURES)
        return qrt_fail(QRT_ERR_ARGUMENT, "the group has %zu tables; 1 to %d are allowed", count,
                        MAX_FEATURES);
    return QRT_OK;
}

static qrt_status create(const qrt_op_class *type, qrt_table *const *tables, size_t count,
                         const qrt_bag_params *params, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    qrt_bag_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_table_count(count));
    QRT_REQUIRE(tables);
    qrt_group_op *group = qrt_op_alloc(type, sizeof *group + (2 * count + 1) * sizeof(int64_t) +
                                                 count * sizeof(qrt_table *));
    if (!group)
        return QRT_ERR_MEMORY;
    group->columns = (int64_t *)(group + 1);
    group->padding.items = group->columns + count + 1;
    group->tables.items = group->columns + 2 * count + 1;
    group->base.record_count = 1;
    qrt_status status = read_options(group, &p);
    for (size_t i = 0; i < count && status == QRT_OK; i++)
        status =
            add_feature(group, tables[i], p.padding_idx ? p.padding_idx[i] : QRT_NO_PADDING, count);
    return qrt_op_complete(status == QRT_OK ? list_sources(group) : status, &group->base, out);
}

qrt_status qrt_table_group_create(qrt_table *const *tables, size_t table_count,
                                  const qrt_bag_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_embedding_bag_class, tables, table_count, params, out);
}

qrt_status qrt_embedding_create(const qrt_table *table, const qrt_bag_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_embedding_class, (qrt_table *[]){(qrt_table *)table}, 1, params, out);
}

qrt_status qrt_group_subset(const qrt_group_op *group, const size_t *features, size_t count,
                            qrt_op **out)
{
    int64_t *padding = qrt_malloc(count, sizeof *padding + sizeof(qrt_table *));
    if (!padding)
        return QRT_ERR_MEMORY;
    qrt_table **tables = (qrt_table **)(padding + count);
    for (size_t i = 0; i < count; i++) {
        const int64_t index = qrt_group_padding(group, features[i]);
        padding[i] = index < 0 ? QRT_NO_PADDING : index;
        tables[i] = qrt_group_table(group, features[i]);
    }
    const qrt_qparams *qparams = &group->base.out_qparams;
    const qrt_status status =
        create(&qrt_embedding_bag_class, tables, count,
               QRT_PARAMS(qrt_bag_params, .pooling = group->pooling, .padding_idx = padding,
                          .out_dtype = group->out_dtype, .out_scale = qparams->scale,
                          .out_zero_point = qparams->zero_point),
               out);
    free(padding);
    return status;
}

static void destroy(qrt_op *op)
{
    const qrt_group_op *group = (qrt_group_op *)op;
    for (size_t i = 0; i < group->tables.count; i++)
        qrt_table_release(qrt_group_table(group, i));
    free(group->sources.first_feature);
}

static int64_t bag_count(const qrt_group_op *group, qrt_tensor *const *inputs)
{
    const qrt_tensor *bounds = inputs[QRT_INPUT_BOUNDS];
    if (bounds)
        return bounds->info.count - (group->bounds == QRT_BOUNDS_OFFSETS_WITH_END);
    const qrt_form *indices = &inputs[QRT_INPUT_INDICES]->info;
    return group->base.type == &qrt_embedding_class ? indices->count : indices->shape[0];
}

qrt_bag_shape qrt_group_shape(const qrt_group_op *group, qrt_tensor *const *inputs)
{
    const bool single = group->base.type == &qrt_embedding_class;
    return (qrt_bag_shape){bag_count(group, inputs) / (int64_t)group->tables.count,
                           single ? 1 : inputs[QRT_INPUT_INDICES]->info.shape[1]};
}

int64_t qrt_group_output_stride(const qrt_group_op *group, const qrt_tensor *output)
{
    const bool strided = output->info.rank == 2 && output->info.shape[0] > 1;
    return strided ? output->info.strides[0] : group->columns[group->tables.count];
}

static qrt_status check_indices(const qrt_form *indices)
{
    QRT_TRY(qrt_check_dtype("the dtype of indices", indices->dtype, QRT_INDEX_DTYPES));
    if (indices->count > QRT_MAX_INDICES)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "there are %" PRId64 " indices; one call takes at most %d", indices->count,
                        QRT_MAX_INDICES);
    return QRT_OK;
}

static qrt_status check_bounds(qrt_bounds kind, const qrt_form *indices, const qrt_tensor *bounds)
{
    if (indices->rank != (bounds ? 1 : 2))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "indices has shape %s and offsets are %s; give 1-D indices with offsets "
                        "or lengths, or 2-D indices without",
                        qrt_format_shape(indices->rank, indices->shape).data,
                        bounds ? "given" : "missing");
    if (!bounds)
        return QRT_OK;
    const bool lengths = kind == QRT_BOUNDS_LENGTHS;
    QRT_TRY(qrt_check_dtype(lengths ? "the dtype of lengths" : "the dtype of offsets",
                            bounds->info.dtype, QRT_INDEX_DTYPES));
    if (bounds->info.rank != 1)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s has shape %s; it must be 1-D",
                        lengths ? "lengths" : "offsets",
                        qrt_format_shape(bounds->info.rank, bounds->info.shape).data);
    if (kind == QRT_BOUNDS_OFFSETS_WITH_END && !bounds->info.count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "offsets is empty; with the last offset included it needs at least one");
    return QRT_OK;
}

static qrt_status check_weights(const qrt_form *indices, const qrt_form *weights)
{
    QRT_TRY(
        qrt_check_dtype("the dtype of per-sample weights", weights->dtype, QRT_SET(QRT_FLOAT32)));
    if (!qrt_form_same_shape(weights, indices))
        return qrt_fail(QRT_ERR_ARGUMENT, "per-sample weights have shape %s; indices has shape %s",
                        qrt_format_shape(weights->rank, weights->shape).data,
                        qrt_format_shape(indices->rank, indices->shape).data);
    return QRT_OK;
}

qrt_status qrt_check_bag_inputs(qrt_bounds kind, qrt_tensor *const *inputs)
{
    const qrt_form *indices = &inputs[QRT_INPUT_INDICES]->info;
    const qrt_tensor *weights = inputs[QRT_INPUT_WEIGHTS];
    QRT_TRY(check_indices(indices));
    QRT_TRY(check_bounds(kind, indices, inputs[QRT_INPUT_BOUNDS]));
    return weights ? check_weights(indices, &weights->info) : QRT_OK;
}

static qrt_status infer_bags(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    if (inputs[QRT_INPUT_WEIGHTS] && group->pooling == QRT_POOL_MAX)
        return qrt_fail(QRT_ERR_ARGUMENT, "max pooling takes no per-sample weights");
    QRT_TRY(qrt_check_bag_inputs(group->bounds, inputs));
    const int64_t bags = bag_count(group, inputs), features = (int64_t)group->tables.count;
    if (bags > QRT_MAX_INDICES)
        return qrt_fail(QRT_ERR_ARGUMENT, "there are %" PRId64 " bags; one call takes at most %d",
                        bags, QRT_MAX_INDICES);
    if (bags % features)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "there are %" PRId64 " bags; each of the %" PRId64
                        " tables needs the same number",
                        bags, features);
    qrt_form_init(output, group->out_dtype, 2,
                  (const int64_t[]){bags / features, group->columns[features]});
    return qrt_form_row_major(output);
}

static qrt_status infer_rows(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    const qrt_form *indices = &inputs[QRT_INPUT_INDICES]->info;
    QRT_TRY(check_indices(indices));
    if (indices->rank == QRT_MAX_RANK)
        return qrt_fail(QRT_ERR_ARGUMENT, "indices has rank %d; the limit is %d", indices->rank,
                        QRT_MAX_RANK - 1);
    qrt_form_init(output, group->out_dtype, indices->rank, indices->shape);
    output->shape[output->rank++] = group->columns[1];
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    const qrt_form *indices = &inputs[QRT_INPUT_INDICES]->info;
    const double lookups = (double)indices->count, features = (double)group->tables.count;
    const double mean_dim = (double)group->columns[group->tables.count] / features;
    /* Finding a row and its scale costs about as much as 32 of its values. */
    return (qrt_work){
        .bytes = lookups * group->uncached_share * group->mean_row_bytes +
                 (double)(qrt_form_bytes(indices) + qrt_form_bytes(output)),
        .rows = lookups * group->uncached_share,
        .values = lookups * (mean_dim + 32) + BAG_OVERHEAD_ROWS * (double)output->count,
    };
}

static void collect(const qrt_op *op, const uint32_t *records)
{
    for (size_t i = 1; i < op->record_count; i++)
        if (records[i])
            qrt_group_table((const qrt_group_op *)op, i - 1)->misses->count += records[i];
}

static const qrt_attribute attributes[] = {
    {"pooling", QRT_ATTRIBUTE_ENUM, .offset = offsetof(qrt_group_op, pooling),
     .names = qrt_pooling_names},
    {"bounds", QRT_ATTRIBUTE_ENUM, .offset = offsetof(qrt_group_op, bounds),
     .names = qrt_bounds_names},
    {"tables", QRT_ATTRIBUTE_TABLES, .offset = offsetof(qrt_group_op, tables)},
    {"padding_idx", QRT_ATTRIBUTE_INTEGERS, .offset = offsetof(qrt_group_op, padding)},
    {"out_dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_group_op, out_dtype)},
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)},
    {0},
};

const qrt_op_class qrt_embedding_bag_class = {
    .name = "embedding_bag",
    .dtypes = QRT_TABLE_DTYPES,
    .role = QRT_ROLE_LOOKUP,
    .attributes = attributes,
    .input_names = {"indices", "offsets", "per-sample weights"},
    .required_inputs = 1,
    .operands = QRT_STRIDED_OUTPUT,
    .infer = infer_bags,
    .work = work,
    .diagnose = qrt_group_diagnose,
    .collect = collect,
    .destroy = destroy,
};

const qrt_op_class qrt_embedding_class = {
    .name = "embedding",
    .dtypes = QRT_TABLE_DTYPES,
    .role = QRT_ROLE_LOOKUP,
    .attributes = attributes + 2, /* Without pooling and bounds. */
    .input_names = {"indices"},
    .required_inputs = 1,
    .operands = QRT_STRIDED_OUTPUT,
    .infer = infer_rows,
    .independent_axis = qrt_leading_axes,
    .work = work,
    .diagnose = qrt_group_diagnose,
    .collect = collect,
    .destroy = destroy,
};
