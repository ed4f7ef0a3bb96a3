/* Finds the delta between two tables, and applies one. */
#include "core/delta.h"

#include "core/sourced_table.h"
#include "core/table_digest.h"
#include "core/table_update.h"

qrt_status qrt_delta_alloc(const qrt_delta_info *info, qrt_delta **out)
{
    const size_t name_bytes = strlen(info->name) + 1, rows = (size_t)info->rows->info.rows;
    qrt_delta *delta = qrt_malloc(1, sizeof *delta + name_bytes);
    int64_t *ids = qrt_malloc(rows + (size_t)info->removed_count, sizeof *ids);
    if (!delta || !ids) {
        free(delta);
        free(ids);
        return QRT_ERR_MEMORY;
    }
    *delta = (qrt_delta){.refs = 1,
                         .info = *info,
                         .ids = ids,
                         .removed = ids + rows,
                         .rows = qrt_table_retain(info->rows)};
    delta->info.name = memcpy(delta->name, info->name, name_bytes);
    delta->info.ids = delta->ids;
    delta->info.removed = delta->removed;
    *out = delta;
    return QRT_OK;
}

/* Counts what differs, and also writes it if there is a delta. */
typedef struct differ {
    const qrt_table *base, *result;
    qrt_delta *delta;
    int64_t rows, removed;
} differ;

static void compare_new_row(differ *d, size_t row)
{
    const qrt_table *result = d->result;
    const int64_t id = result->info.has_keys ? qrt_key_of_row(&result->keys, row) : (int64_t)row;
    const void *old =
        qrt_table_row(d->base, result->info.has_keys ? qrt_table_row_of(d->base, id) : id);
    const void *bytes = qrt_row_at(&result->rows->map, row);
    const size_t size = result->info.row_bytes;
    if (old && memcmp(old, bytes, size) == 0)
        return;
    if (d->delta) {
        d->delta->ids[d->rows] = id;
        memcpy(d->delta->rows->rows->data + (size_t)d->rows * size, bytes, size);
    }
    d->rows++;
}

static void compare_old_key(differ *d, size_t row)
{
    if (!d->base->info.has_keys)
        return;
    const int64_t key = qrt_key_of_row(&d->base->keys, row);
    if (qrt_table_knows(d->result, key))
        return;
    if (d->delta)
        d->delta->removed[d->removed] = key;
    d->removed++;
}

static void compare(differ *d)
{
    const size_t end = (size_t)QRT_MIN(d->base->info.rows, d->result->info.rows);
    size_t next_key = 0;
    for (size_t row = 0; (row = qrt_next_unshared_row(d->base, d->result, row, &next_key)) < end;
         row++) {
        compare_new_row(d, row);
        compare_old_key(d, row);
    }
    for (size_t row = end; row < (size_t)d->result->info.rows; row++)
        compare_new_row(d, row);
    for (size_t row = end; row < (size_t)d->base->info.rows; row++)
        compare_old_key(d, row);
}

/* Whether the mapping of `b` is that of `a`, with the next index for each appended row. */
static bool mapping_continues(const qrt_table_info *a, const qrt_table_info *b)
{
    if (!a->mapping || !b->mapping)
        return a->mapping == b->mapping;
    bool continues = b->index_count - a->index_count == b->rows - a->rows &&
                     memcmp(a->mapping, b->mapping, (size_t)a->index_count * sizeof(int32_t)) == 0;
    for (int64_t i = 0; continues && i < b->rows - a->rows; i++)
        continues = b->mapping[a->index_count + i] == a->rows + i;
    return continues;
}

static qrt_status check_pair(const qrt_table *base, const qrt_table *result)
{
    const qrt_table_info *a = &base->info, *b = &result->info;
    QRT_TRY(qrt_require_rows_in_memory(base, "make a delta from a table"));
    QRT_TRY(qrt_check_rows_suit(base, result));
    if (a->has_keys != b->has_keys)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "only the %s table has keys; a delta needs both to or neither",
                        a->has_keys ? "old" : "new");
    if (!a->has_keys && b->rows < a->rows)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the new table has %" PRId64 " rows, and the old one %" PRId64
                        "; only a table with keys can lose rows",
                        b->rows, a->rows);
    if (!mapping_continues(a, b))
        return qrt_fail(QRT_ERR_ARGUMENT, "the tables' mappings differ; a delta carries only rows");
    return QRT_OK;
}

qrt_status qrt_delta_between(const qrt_table *base, const qrt_table *result, const char *name,
                             qrt_delta **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(base);
    QRT_REQUIRE(result);
    QRT_TRY(check_pair(base, result));
    differ counted = {.base = base, .result = result};
    compare(&counted);
    const qrt_table_info *form = &result->info;
    qrt_table *rows;
    QRT_TRY(qrt_table_alloc(counted.rows, form->dim, form->dtype, form->scale_dtype, &rows));
    const bool is_numbered = result->updates > base->updates;
    const qrt_delta_info info = {
        .name = name ? name : "table",
        .base = {is_numbered ? base->updates : 0, qrt_table_digest(base)},
        .result = {is_numbered ? result->updates : 0, qrt_table_digest(result)},
        .is_numbered = is_numbered,
        .has_keys = form->has_keys,
        .result_rows = form->rows,
        .removed_count = counted.removed,
        .rows = rows};
    const qrt_status status = qrt_delta_alloc(&info, out);
    if (status == QRT_OK) {
        compare(&(differ){.base = base, .result = result, .delta = *out});
        qrt_table_measure(rows, 0, counted.rows);
    }
    qrt_table_release(rows);
    return status;
}

static const char *explain_mismatch(const qrt_delta_info *delta, const qrt_table_version *version)
{
    if (!delta->is_numbered)
        return version->digest == delta->result.digest
                   ? "it has been applied already"
                   : "it is for another table or version, or an earlier delta is missing";
    if (version->updates == delta->result.updates && version->digest == delta->result.digest)
        return "it has been applied already";
    if (version->updates == delta->base.updates)
        return "it is for another table";
    return version->updates < delta->base.updates ? "an earlier delta is missing"
                                                  : "it is older than the table";
}

qrt_status qrt_delta_check(const qrt_delta *delta, const qrt_table_version *version,
                           qrt_table_version *next)
{
    QRT_REQUIRE(delta);
    QRT_REQUIRE(version);
    QRT_REQUIRE(next);
    const qrt_delta_info *info = &delta->info;
    const uint64_t updates = info->is_numbered ? info->base.updates : version->updates;
    if (version->digest != info->base.digest || version->updates != updates)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the delta applies to version %" PRIu64 "-%016" PRIx64
                        ", and the table is at %" PRIu64 "-%016" PRIx64 ": %s",
                        updates, info->base.digest, version->updates, version->digest,
                        explain_mismatch(info, version));
    *next = (qrt_table_version){info->is_numbered ? info->result.updates : updates + 1,
                                info->result.digest};
    return QRT_OK;
}

qrt_status qrt_table_apply(const qrt_table *table, const qrt_delta *delta, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    qrt_table_version version, next;
    QRT_TRY(qrt_table_get_version(table, &version));
    QRT_TRY(qrt_delta_check(delta, &version, &next));
    const qrt_table_change change = {.removed = delta->removed,
                                     .removed_count = (size_t)delta->info.removed_count,
                                     .ids = delta->ids,
                                     .rows = delta->rows};
    QRT_TRY(qrt_table_update(table, &change, out));
    (*out)->updates = next.updates;
    if (qrt_table_digest(*out) == next.digest)
        return QRT_OK;
    qrt_table_release(*out);
    *out = NULL;
    return qrt_fail(QRT_ERR_FORMAT, "the delta is damaged: it does not give the version it names");
}

const qrt_delta_info *qrt_delta_describe(const qrt_delta *delta)
{
    return delta ? &delta->info : NULL;
}

qrt_delta *qrt_delta_retain(const qrt_delta *delta)
{
    if (delta)
        qrt_refs_add(&delta->refs);
    return (qrt_delta *)delta;
}

void qrt_delta_release(qrt_delta *delta)
{
    if (!delta || !qrt_refs_drop(&delta->refs))
        return;
    qrt_table_release(delta->rows);
    free(delta->ids);
    free(delta);
}
