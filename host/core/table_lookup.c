/* The rules by which a table's indices or keys lead to its rows. */
#include "core/table.h"
#include "core/tensor.h"

static qrt_status copy_mapping(const qrt_tensor_info *from, int64_t row_count, qrt_rows **out)
{
    if (from->count > QRT_MAX_ROWS)
        return qrt_fail(QRT_ERR_ARGUMENT, "the mapping has %" PRId64 " entries; the limit is %d",
                        from->count, QRT_MAX_ROWS);
    QRT_TRY(qrt_rows_create(from->count, 0, sizeof(int32_t), 0, out));
    int32_t *to = (void *)(*out)->data;
    for (int64_t i = 0; i < from->count; i++) {
        const int64_t row = qrt_integer_at(from->data, from->dtype, i);
        if (row < -1 || row >= row_count)
            return qrt_fail(QRT_ERR_INDEX,
                            "mapping[%" PRId64 "] is %" PRId64 "; the table has %" PRId64
                            " rows, and -1 marks a removed one",
                            i, row, row_count);
        to[i] = (int32_t)row;
    }
    return QRT_OK;
}

/* Gives `parts` a mapping or keys of their own, for the caller to release even after a failure. */
static qrt_status replace_index(const qrt_lookup_params *p, qrt_table *parts)
{
    const int64_t rows = parts->info.rows;
    if (p->keys || parts->info.has_keys)
        parts->row_hash_sum = 0;
    parts->mapping = NULL;
    parts->keys = (qrt_keys){0};
    parts->info.default_row = -1;
    if (p->mapping && p->keys)
        return qrt_fail(QRT_ERR_ARGUMENT, "both a mapping and keys are given; a table has one");
    qrt_tensor *array;
    QRT_TRY(qrt_tensor_host_array(p->keys ? "the array of keys" : "the mapping",
                                  p->keys ? p->keys : p->mapping, 1, QRT_INDEX_DTYPES, &array));
    qrt_status status;
    if (p->mapping)
        status = copy_mapping(&array->info, rows, &parts->mapping);
    else if (array->info.count == rows)
        status = qrt_keys_create(&array->info, &parts->keys);
    else
        status = qrt_fail(QRT_ERR_ARGUMENT,
                          "there are %" PRId64 " keys for %" PRId64 " rows; each row needs one",
                          array->info.count, rows);
    qrt_tensor_release(array);
    return status;
}

static qrt_status set_default_row(int64_t row, qrt_table *parts)
{
    if (row != -1 && !parts->keys.buckets)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "default_row is %" PRId64 ", but only a table with keys has one", row);
    if (row < -1 || row >= parts->info.rows)
        return qrt_fail(QRT_ERR_INDEX, "default_row is %" PRId64 "; the table has %" PRId64 " rows",
                        row, parts->info.rows);
    parts->info.default_row = row;
    return QRT_OK;
}

qrt_status qrt_table_with_lookup(const qrt_table *table, const qrt_lookup_params *params,
                                 qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    qrt_lookup_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    qrt_table parts = qrt_table_parts(table);
    parts.misses = NULL;
    parts.info.skip_bad_indices = p.skip_bad_indices;
    const bool replaces = p.mapping || p.keys;
    qrt_status status = replaces ? replace_index(&p, &parts) : QRT_OK;
    if (status == QRT_OK && p.default_row)
        status = set_default_row(*p.default_row, &parts);
    if (status == QRT_OK)
        status = qrt_table_assemble(&parts, out);
    if (replaces) {
        qrt_rows_release(parts.mapping);
        qrt_keys_release(&parts.keys);
    }
    return status;
}

qrt_status qrt_table_with_lookup_of(const qrt_table *table, const qrt_table *model, qrt_table **out)
{
    qrt_table parts = {
        .info = table->info, .rows = table->rows, .mapping = model->mapping, .keys = model->keys};
    parts.info.skip_bad_indices = model->info.skip_bad_indices;
    parts.info.default_row = model->info.default_row;
    return qrt_table_assemble(&parts, out);
}

qrt_status qrt_table_unmapped(const qrt_table *table, qrt_table **out)
{
    return qrt_table_assemble(&(qrt_table){.info = table->info, .rows = table->rows}, out);
}

uint64_t qrt_table_skipped(const qrt_table *table)
{
    return table && table->info.default_row < 0 ? table->misses->count : 0;
}

uint64_t qrt_table_unknown_keys(const qrt_table *table)
{
    return table && table->info.has_keys ? table->misses->count : 0;
}

static qrt_status new_vector(int64_t count, qrt_tensor **out)
{
    return qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT64, .rank = 1, .shape = &count), out);
}

qrt_status qrt_table_keys(const qrt_table *table, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    if (!table->info.has_keys)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table has no keys");
    QRT_TRY(new_vector(table->info.rows, out));
    qrt_rows_read(table->keys.by_row, 0, (size_t)table->info.rows, (*out)->info.data);
    return QRT_OK;
}

qrt_status qrt_table_find_rows(const qrt_table *table, const qrt_tensor *ids, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    qrt_tensor *array;
    QRT_TRY(qrt_tensor_host_array("the array of ids", ids, 1, QRT_INDEX_DTYPES, &array));
    const qrt_status status = new_vector(array->info.count, out);
    for (int64_t i = 0; status == QRT_OK && i < array->info.count; i++)
        ((int64_t *)(*out)->info.data)[i] =
            qrt_table_row_of(table, qrt_integer_at(array->info.data, array->info.dtype, i));
    qrt_tensor_release(array);
    return status;
}
