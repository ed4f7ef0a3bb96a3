#include "ops/search.h"

#include "core/sourced_table.h"
#include "core/text.h"
#include "ops/shaping.h"

/* A product of two bytes costs about an eighth of a value, and a float product half of one. */
#define BYTE_PRODUCT_COST 0.125
#define FLOAT_PRODUCT_COST 0.5

const char *const qrt_hit_part_names[] = {"scores", "ids", NULL};

static qrt_status create(const qrt_op_class *type, const qrt_table *table, int64_t k,
                         qrt_hit_part part, qrt_op **out)
{
    QRT_REQUIRE(table);
    QRT_TRY(qrt_require_rows_in_memory(table, "search or multiply by a table"));
    const qrt_table_info *info = &table->info;
    if (info->dim > QRT_MAX_SEARCH_DIM)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table's dim is %" PRId64 "; the limit is %d",
                        info->dim, QRT_MAX_SEARCH_DIM);
    if (k < 0 || k > info->index_count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "k is %" PRId64 "; it must be from 0 to the table's %" PRId64 " rows", k,
                        info->index_count);
    if ((size_t)part > QRT_HIT_IDS)
        return qrt_fail(QRT_ERR_ARGUMENT, "part is %d; it must be a qrt_hit_part", (int)part);
    qrt_scan_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->table = qrt_table_retain(table);
    op->tables = (qrt_array){&op->table, 1};
    op->k = (int32_t)k;
    op->part = part;
    if (type != &qrt_read_hits_class)
        op->base.dtypes = QRT_SET(info->dtype);
    *out = &op->base;
    return QRT_OK;
}

qrt_status qrt_table_product_create(const qrt_table *table, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_table_product_class, table, 0, QRT_HIT_SCORES, out);
}

qrt_status qrt_search_create(const qrt_table *table, int64_t k, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_search_class, table, k, QRT_HIT_SCORES, out);
}

qrt_status qrt_read_hits_create(const qrt_table *table, qrt_hit_part part, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_read_hits_class, table, 0, part, out);
}

static void destroy(qrt_op *op)
{
    qrt_table_release(((qrt_scan_op *)op)->table);
}

/* Checks the queries, and gives their shape with another last length. */
static qrt_status infer_scan(const qrt_scan_op *op, const qrt_form *queries, qrt_dtype dtype,
                             int64_t length, qrt_form *output)
{
    QRT_TRY(qrt_check_dtype("the dtype of queries", queries->dtype, QRT_SET(QRT_FLOAT32)));
    if (!queries->rank || queries->shape[queries->rank - 1] != op->table->info.dim)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "queries has shape %s; its last length must be the table's dim, %" PRId64,
                        qrt_format_shape(queries->rank, queries->shape).data, op->table->info.dim);
    qrt_form_init(output, dtype, queries->rank, queries->shape);
    output->shape[output->rank - 1] = length;
    return qrt_form_row_major(output);
}

static qrt_status infer_product(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_scan_op *op = (const qrt_scan_op *)base;
    const int64_t rows = op->table->info.index_count;
    if (inputs[QRT_SCAN_INPUT_BIAS]) {
        const qrt_form *bias = &inputs[QRT_SCAN_INPUT_BIAS]->info;
        QRT_TRY(qrt_check_dtype("the dtype of the bias", bias->dtype, QRT_SET(QRT_FLOAT32)));
        if (bias->rank != 1 || bias->count != rows)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the bias has shape %s; the table has %" PRId64 " rows",
                            qrt_format_shape(bias->rank, bias->shape).data, rows);
    }
    return infer_scan(op, &inputs[QRT_SCAN_INPUT_QUERIES]->info, QRT_FLOAT32, rows, output);
}

/* `own_axes` of the list's axes follow those that it shares with the queries. */
static qrt_status check_per_query(const char *name, const char *dtype_name, const qrt_form *list,
                                  int own_axes, const qrt_form *queries)
{
    QRT_TRY(qrt_check_dtype(dtype_name, list->dtype, QRT_INDEX_DTYPES));
    const int shared = queries->rank - 1;
    if (list->rank != shared + own_axes ||
        memcmp(list->shape, queries->shape, (size_t)shared * sizeof *list->shape) != 0)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%s has shape %s and queries has shape %s; it needs one %s for each query",
                        name, qrt_format_shape(list->rank, list->shape).data,
                        qrt_format_shape(queries->rank, queries->shape).data,
                        own_axes ? "list" : "number");
    return QRT_OK;
}

static qrt_status infer_search(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_scan_op *op = (const qrt_scan_op *)base;
    const qrt_form *queries = &inputs[QRT_SCAN_INPUT_QUERIES]->info;
    const qrt_tensor *exclude = inputs[QRT_SCAN_INPUT_EXCLUDE];
    const qrt_tensor *lengths = inputs[QRT_SCAN_INPUT_LENGTHS];
    QRT_TRY(infer_scan(op, queries, QRT_INT64, op->k, output));
    if (lengths && !exclude)
        return qrt_fail(QRT_ERR_ARGUMENT, "exclude_lengths is given without exclude");
    if (exclude)
        QRT_TRY(check_per_query("exclude", "the dtype of exclude", &exclude->info, 1, queries));
    if (lengths)
        QRT_TRY(check_per_query("exclude_lengths", "the dtype of exclude_lengths", &lengths->info,
                                0, queries));
    if (qrt_exclusion_width(inputs) > QRT_MAX_ROWS)
        return qrt_fail(QRT_ERR_ARGUMENT, "exclude has %zu ids for each query; the limit is %d",
                        qrt_exclusion_width(inputs), QRT_MAX_ROWS);
    return QRT_OK;
}

static qrt_status infer_hits(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_form *hits = &inputs[0]->info;
    QRT_TRY(qrt_check_dtype("the dtype of hits", hits->dtype, QRT_SET(QRT_INT64)));
    const bool gives_ids = ((const qrt_scan_op *)base)->part == QRT_HIT_IDS;
    qrt_form_init(output, gives_ids ? QRT_INT64 : QRT_FLOAT32, hits->rank, hits->shape);
    return qrt_form_row_major(output);
}

/* The table is read once for many queries. A product takes two passes over a query's digits. */
static qrt_work scan_work(const qrt_op *base, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_scan_op *op = (const qrt_scan_op *)base;
    const qrt_table_info *table = &op->table->info;
    const double rows = (double)table->index_count, queries = (double)qrt_query_count(op, inputs);
    const double passes = base->type == &qrt_search_class ? 1 : 2;
    const double cost =
        qrt_dtype_in(table->dtype, QRT_ROW_CODES) ? passes * BYTE_PRODUCT_COST : FLOAT_PRODUCT_COST;
    return (qrt_work){.bytes = rows * (double)table->row_bytes +
                               (double)(qrt_form_bytes(&inputs[0]->info) + qrt_form_bytes(output)),
                      .values = queries * rows * ((double)table->dim * cost + 1)};
}

static int axis_of_queries(const qrt_op *op, const qrt_axis_query *query)
{
    return query->input == QRT_SCAN_INPUT_BIAS ? QRT_NO_AXIS : qrt_leading_axes(op, query);
}

static const qrt_attribute search_attributes[] = {
    {"k", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_scan_op, k)},
    {"tables", QRT_ATTRIBUTE_TABLES, .offset = offsetof(qrt_scan_op, tables)},
    {0},
};

static const qrt_attribute hit_attributes[] = {
    {"part", QRT_ATTRIBUTE_ENUM, offsetof(qrt_scan_op, part), .names = qrt_hit_part_names},
    {0},
};

const qrt_op_class qrt_table_product_class = {
    .name = "table_product",
    .dtypes = QRT_TABLE_DTYPES,
    .shape = qrt_fix_last_axis,
    .attributes = search_attributes + 1,
    .input_names = {"queries", "bias"},
    .required_inputs = 1,
    .independent_axis = axis_of_queries,
    .infer = infer_product,
    .work = scan_work,
    .destroy = destroy,
};

const qrt_op_class qrt_search_class = {
    .name = "search",
    .dtypes = QRT_TABLE_DTYPES,
    .shape = qrt_fix_last_axis,
    .attributes = search_attributes,
    .input_names = {"queries", "exclude", "exclude_lengths"},
    .required_inputs = 1,
    .independent_axis = qrt_leading_axes,
    .infer = infer_search,
    .work = scan_work,
    .destroy = destroy,
};

const qrt_op_class qrt_read_hits_class = {
    .name = "read_hits",
    .dtypes = QRT_SET(QRT_INT64),
    .shape = qrt_keep_shape,
    .attributes = hit_attributes,
    .input_names = {"hits"},
    .required_inputs = 1,
    .independent_axis = qrt_every_axis,
    .infer = infer_hits,
    .work = qrt_moving_work,
    .destroy = destroy,
};
