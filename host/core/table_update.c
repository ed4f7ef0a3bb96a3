#include "core/table_update.h"

#include "core/sourced_table.h"
#include "core/table_digest.h"
#include "core/tensor.h"

qrt_status qrt_check_rows_suit(const qrt_table *table, const qrt_table *rows)
{
    const qrt_table_info *a = &table->info, *b = &rows->info;
    QRT_TRY(qrt_require_rows_in_memory(rows, "take new rows from a table"));
    if (a->dim != b->dim)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the new rows have dim %" PRId64 "; the table's is %" PRId64, b->dim,
                        a->dim);
    if (a->dtype != b->dtype)
        return qrt_fail(QRT_ERR_ARGUMENT, "the new rows are %s; the table's are %s",
                        qrt_dtype_name(b->dtype), qrt_dtype_name(a->dtype));
    if (a->scale_dtype != b->scale_dtype)
        return qrt_fail(QRT_ERR_ARGUMENT, "the new rows have %s scales; the table's are %s",
                        qrt_dtype_name(b->scale_dtype), qrt_dtype_name(a->scale_dtype));
    return QRT_OK;
}

/* One update in progress. */
typedef struct updater {
    const qrt_table *from;
    const qrt_table_change *change;
    size_t id_count;
    qrt_row_change *changes;
    size_t change_count;
    qrt_table parts; /* The new version, which owns its rows, mapping and keys. */
} updater;

static void take_row(updater *u, int64_t target, const qrt_table *source, size_t row)
{
    u->changes[u->change_count++] =
        (qrt_row_change){(size_t)target, qrt_row_at(&source->rows->map, row)};
}

static qrt_status keep_default_row(updater *u)
{
    const qrt_table *from = u->from;
    if (from->info.default_row < 0)
        return QRT_OK;
    const int64_t key = qrt_key_of_row(&from->keys, (size_t)from->info.default_row);
    u->parts.info.default_row = qrt_find_key(&u->parts.keys.index, key);
    if (u->parts.info.default_row < 0)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "key %" PRId64 " is that of the default row, and cannot be removed", key);
    return QRT_OK;
}

static qrt_status place_by_key(updater *u)
{
    const qrt_table_change *change = u->change;
    qrt_key_edit edit = {.removed = change->removed,
                         .removed_count = change->removed_count,
                         .wanted = change->ids,
                         .wanted_count = u->id_count,
                         .must_be_new = change->must_be_new,
                         .moves = qrt_malloc(change->removed_count, sizeof *edit.moves),
                         .rows = qrt_malloc(u->id_count, sizeof *edit.rows)};
    qrt_status status = edit.moves && edit.rows
                            ? qrt_keys_update(&u->from->keys, &edit, &u->parts.keys)
                            : QRT_ERR_MEMORY;
    if (status == QRT_OK) {
        for (size_t i = 0; i < edit.move_count; i++)
            take_row(u, (int64_t)edit.moves[i].to, u->from, edit.moves[i].from);
        for (size_t i = 0; i < u->id_count; i++)
            take_row(u, edit.rows[i], change->rows, i);
        u->parts.info.rows = u->parts.keys.by_row->count;
        status = keep_default_row(u);
    }
    free(edit.moves);
    free(edit.rows);
    return status;
}

/* Appended rows get the next indices. */
static qrt_status extend_mapping(updater *u)
{
    const qrt_table_info *info = &u->from->info;
    const int64_t added = u->parts.info.rows - info->rows;
    if (!added || !info->mapping) {
        u->parts.mapping = qrt_rows_retain(u->from->mapping);
        return QRT_OK;
    }
    QRT_TRY(qrt_check_within("the mapping's length", info->index_count + added, 0, QRT_MAX_ROWS));
    QRT_TRY(qrt_rows_create(info->index_count + added, 0, sizeof(int32_t), 0, &u->parts.mapping));
    int32_t *to = (void *)u->parts.mapping->data;
    memcpy(to, info->mapping, (size_t)info->index_count * sizeof *to);
    for (int64_t i = 0; i < added; i++)
        to[info->index_count + i] = (int32_t)(info->rows + i);
    return QRT_OK;
}

static qrt_status place_by_number(updater *u)
{
    if (u->change->removed_count)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table has no keys to remove");
    int64_t *count = &u->parts.info.rows;
    for (size_t i = 0; i < u->id_count; i++) {
        const int64_t row = u->change->ids[i];
        if (row < 0 || row > *count)
            return qrt_fail(QRT_ERR_INDEX,
                            "ids[%zu] is %" PRId64 ", out of range: the table has %" PRId64 " rows",
                            i, row, *count);
        *count += row == *count;
        take_row(u, row, u->change->rows, i);
    }
    QRT_TRY(qrt_check_table_size(*count, u->parts.info.dim));
    return extend_mapping(u);
}

static qrt_status update(updater *u, qrt_table **out)
{
    const qrt_table *from = u->from, *new_rows = u->change->rows;
    QRT_TRY(from->info.has_keys ? place_by_key(u) : place_by_number(u));
    QRT_TRY(qrt_rows_update(from->rows, u->parts.info.rows, u->changes, u->change_count,
                            &u->parts.rows));
    qrt_rows *rows = u->parts.rows;
    if (new_rows) {
        rows->min_param = QRT_MIN(rows->min_param, new_rows->rows->min_param);
        rows->max_param = QRT_MAX(rows->max_param, new_rows->rows->max_param);
    }
    QRT_TRY(qrt_table_assemble(&u->parts, out));
    qrt_inherit_row_hashes(from, *out);
    return QRT_OK;
}

qrt_status qrt_table_update(const qrt_table *table, const qrt_table_change *change, qrt_table **out)
{
    QRT_TRY(qrt_require_rows_in_memory(table, "update a table"));
    if (change->rows)
        QRT_TRY(qrt_check_rows_suit(table, change->rows));
    updater u = {
        .from = table,
        .change = change,
        .id_count = change->rows ? (size_t)change->rows->info.rows : 0,
        .parts = {.info = table->info, .misses = table->misses, .updates = table->updates + 1}};
    u.changes = qrt_malloc(u.id_count + change->removed_count, sizeof *u.changes);
    const qrt_status status = u.changes ? update(&u, out) : QRT_ERR_MEMORY;
    free(u.changes);
    qrt_rows_release(u.parts.rows);
    qrt_rows_release(u.parts.mapping);
    qrt_keys_release(&u.parts.keys);
    return status;
}

/* Gives a copy of a host vector, for the caller to free. `rows` may be NULL, for any length. */
static qrt_status read_ids(const char *what, const qrt_tensor *ids, const qrt_table *rows,
                           int64_t **out)
{
    qrt_tensor *array;
    QRT_TRY(qrt_tensor_host_array(what, ids, 1, QRT_INDEX_DTYPES, &array));
    const qrt_tensor_info *from = &array->info;
    qrt_status status = QRT_OK;
    if (rows && from->count != rows->info.rows)
        status = qrt_fail(QRT_ERR_ARGUMENT, "%s has %" PRId64 " entries, for %" PRId64 " new rows",
                          what, from->count, rows->info.rows);
    else if (!(*out = qrt_malloc((size_t)from->count, sizeof **out)))
        status = QRT_ERR_MEMORY;
    for (int64_t i = 0; status == QRT_OK && i < from->count; i++)
        (*out)[i] = qrt_integer_at(from->data, from->dtype, i);
    qrt_tensor_release(array);
    return status;
}

static qrt_status indices_to_rows(const qrt_table *table, int64_t *ids, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = qrt_table_row_of(table, ids[i]);
        if (row < 0 && qrt_table_knows(table, ids[i]))
            return qrt_fail(QRT_ERR_INDEX, "ids[%" PRId64 "] is %" PRId64 ", whose row was pruned",
                            i, ids[i]);
        if (row < 0)
            return qrt_fail(
                QRT_ERR_INDEX,
                "ids[%" PRId64 "] is %" PRId64 ", out of range: the table has %" PRId64 " %s", i,
                ids[i], table->info.index_count, table->mapping ? "mapped indices" : "rows");
        ids[i] = row;
    }
    return QRT_OK;
}

qrt_status qrt_table_with_packed_rows(const qrt_table *table, const qrt_tensor *ids,
                                      const qrt_table *rows, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    QRT_REQUIRE(rows);
    int64_t *list;
    QRT_TRY(read_ids("the array of ids", ids, rows, &list));
    qrt_status status =
        table->info.has_keys ? QRT_OK : indices_to_rows(table, list, rows->info.rows);
    if (status == QRT_OK)
        status = qrt_table_update(table, &(qrt_table_change){.ids = list, .rows = rows}, out);
    free(list);
    return status;
}

qrt_status qrt_table_append_packed(const qrt_table *table, const qrt_table *rows,
                                   const qrt_tensor *keys, qrt_table **out)
{
    if (!keys == table->info.has_keys)
        return qrt_fail(QRT_ERR_ARGUMENT, keys ? "keys are given, but the table has none"
                                               : "the table has keys, so each new row needs one");
    int64_t *list;
    if (keys)
        QRT_TRY(read_ids("the array of keys", keys, rows, &list));
    else if (!(list = qrt_malloc((size_t)rows->info.rows, sizeof *list)))
        return QRT_ERR_MEMORY;
    for (int64_t i = 0; !keys && i < rows->info.rows; i++)
        list[i] = table->info.rows + i;
    const qrt_status status = qrt_table_update(
        table, &(qrt_table_change){.ids = list, .rows = rows, .must_be_new = true}, out);
    free(list);
    return status;
}

qrt_status qrt_table_without_keys(const qrt_table *table, const qrt_tensor *keys, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    if (!table->info.has_keys)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table has no keys to remove");
    int64_t *list;
    QRT_TRY(read_ids("the array of keys", keys, NULL, &list));
    const qrt_status status = qrt_table_update(
        table, &(qrt_table_change){.removed = list, .removed_count = (size_t)keys->info.count},
        out);
    free(list);
    return status;
}

qrt_status qrt_table_compact(const qrt_table *table, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    if (table->rows->source)
        return qrt_copy_from_source(table, out);
    qrt_table parts = qrt_table_parts(table);
    QRT_TRY(qrt_rows_compact(table->rows, &parts.rows));
    const qrt_status status = qrt_table_assemble(&parts, out);
    qrt_rows_release(parts.rows);
    return status;
}
