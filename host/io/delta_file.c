/* Delta files: three tensors, and a "delta" member in the manifest. See docs/file-formats.md. */
#include "core/delta.h"
#include "io/checksum.h"
#include "io/entry_read.h"
#include "io/file.h"
#include "io/file_writer.h"

static json_t *delta_record(const qrt_delta_info *info)
{
    const qrt_table_info *form = &info->rows->info;
    json_t *record =
        json_pack("{s:s, s:s, s:s*, s:I, s:b, s:I, s:s, s:s}", "table", info->name, "dtype",
                  qrt_dtype_name(form->dtype), "scale_dtype",
                  form->scale_dtype ? qrt_dtype_name(form->scale_dtype) : NULL, "dim",
                  (json_int_t)form->dim, "has_keys", info->has_keys, "result_rows",
                  (json_int_t)info->result_rows, "base", qrt_checksum_of(info->base.digest).digits,
                  "result", qrt_checksum_of(info->result.digest).digits);
    if (!info->is_numbered)
        return record;
    json_t *updates =
        json_pack("[I, I]", (json_int_t)info->base.updates, (json_int_t)info->result.updates);
    return qrt_json_unless(json_object_set_new(record, "updates", updates), record);
}

static qrt_status write_delta(qrt_file_writer *writer, const qrt_delta_info *info)
{
    const qrt_table_info *rows = &info->rows->info;
    const int64_t shape[] = {rows->rows, (int64_t)rows->row_bytes};
    QRT_TRY(qrt_json_check_utf8("the table's name", info->name));
    QRT_TRY(
        qrt_file_writer_tensor(writer, &(const char *){"rows"}, QRT_UINT8, 2, shape, rows->data));
    QRT_TRY(qrt_file_writer_tensor(writer, &(const char *){"ids"}, QRT_INT64, 1, shape, info->ids));
    QRT_TRY(qrt_file_writer_tensor(writer, &(const char *){"removed"}, QRT_INT64, 1,
                                   &info->removed_count, info->removed));
    json_t *record = delta_record(info);
    if (!record)
        return qrt_fail_memory();
    qrt_file_writer_delta(writer, record);
    json_decref(record);
    return QRT_OK;
}

qrt_status qrt_delta_save(const qrt_delta *delta, const char *path)
{
    QRT_REQUIRE(delta);
    qrt_file_writer *writer;
    QRT_TRY(qrt_file_writer_create(path, &writer));
    qrt_status status = qrt_blame(write_delta(writer, &delta->info), path);
    if (status == QRT_OK)
        status = qrt_file_writer_commit(writer);
    qrt_file_writer_release(writer);
    return status;
}

static qrt_status parse_digest(const char *text, uint64_t *out)
{
    *out = strtoull(text, NULL, 16);
    if (strcmp(text, qrt_checksum_of(*out).digits) != 0)
        return qrt_fail(QRT_ERR_FORMAT, "a digest is \"%.40s\"; it must be %d hexadecimal digits",
                        text, QRT_CHECKSUM_DIGITS);
    return QRT_OK;
}

static qrt_status parse_record(json_t *record, qrt_delta_info *info, qrt_file_table *form)
{
    const char *dtype, *scale_dtype = NULL, *base, *result;
    json_int_t dim, result_rows;
    json_t *updates = NULL;
    int has_keys;
    json_error_t error = {0};
    if (json_unpack_ex(record, &error, JSON_STRICT, "{s:s, s:s, s?s, s:I, s:b, s:I, s:s, s:s, s?o}",
                       "table", &info->name, "dtype", &dtype, "scale_dtype", &scale_dtype, "dim",
                       &dim, "has_keys", &has_keys, "result_rows", &result_rows, "base", &base,
                       "result", &result, "updates", &updates) != 0)
        return qrt_fail_unpacking(&error, "the delta of the manifest");
    int64_t counts[2] = {0};
    if (updates && !(qrt_json_read_sizes(updates, 2, counts) && counts[0] < counts[1]))
        return qrt_fail(QRT_ERR_FORMAT, "the delta's updates must be two rising counts");
    info->is_numbered = updates != NULL;
    info->base.updates = (uint64_t)counts[0];
    info->result.updates = (uint64_t)counts[1];
    info->has_keys = has_keys;
    info->result_rows = result_rows;
    form->dim = dim;
    QRT_TRY(qrt_check_table_size(result_rows, dim));
    QRT_TRY(parse_digest(base, &info->base.digest));
    QRT_TRY(parse_digest(result, &info->result.digest));
    QRT_TRY(qrt_dtype_from_name(dtype, &form->dtype));
    if (scale_dtype)
        QRT_TRY(qrt_dtype_from_name(scale_dtype, &form->scale_dtype));
    return qrt_settle_table_dtypes(&form->dtype, &form->scale_dtype);
}

static qrt_status find_tensor(const qrt_catalog *catalog, const char *name, qrt_dtype dtype,
                              int rank, const qrt_file_tensor **out)
{
    *out = qrt_named_list_get(&catalog->tensors, name);
    if (!*out || (*out)->dtype != dtype || (*out)->rank != rank)
        return qrt_fail(QRT_ERR_FORMAT, "a delta's \"%s\" must be a tensor of %s and rank %d", name,
                        qrt_dtype_name(dtype), rank);
    return QRT_OK;
}

/* Checks the ids on loading, since callers that apply a delta outside qrt have no digest to reveal
 * wrong ones. */
static qrt_status check_row_numbers(const qrt_delta_info *info)
{
    if (info->removed_count)
        return qrt_fail(QRT_ERR_FORMAT, "the delta removes keys from a table without any");
    for (int64_t i = 0; i < info->rows->info.rows; i++)
        if (info->ids[i] < (i ? info->ids[i - 1] + 1 : 0) || info->ids[i] >= info->result_rows)
            return qrt_fail(QRT_ERR_FORMAT,
                            "ids[%" PRId64 "] is %" PRId64
                            "; they must rise, and stay below %" PRId64,
                            i, info->ids[i], info->result_rows);
    return QRT_OK;
}

static qrt_status read_delta(const qrt_catalog *catalog, qrt_delta **out)
{
    if (!catalog->delta)
        return qrt_fail(QRT_ERR_FORMAT, "this is not a delta; make one with \"qrt diff\"");
    qrt_delta_info info = {0};
    qrt_file_table form = {0};
    const qrt_file_tensor *ids, *removed;
    QRT_TRY(parse_record(catalog->delta, &info, &form));
    QRT_TRY(find_tensor(catalog, "rows", QRT_UINT8, 2, &form.rows));
    QRT_TRY(find_tensor(catalog, "ids", QRT_INT64, 1, &ids));
    QRT_TRY(find_tensor(catalog, "removed", QRT_INT64, 1, &removed));
    const size_t row_bytes = qrt_row_bytes(form.dtype, form.scale_dtype, form.dim);
    if (form.rows->shape[0] != ids->shape[0] || form.rows->shape[1] != (int64_t)row_bytes)
        return qrt_fail(QRT_ERR_FORMAT, "a delta needs a row of %zu bytes for each id", row_bytes);
    qrt_table *rows;
    QRT_TRY(qrt_read_stored_rows(&form, &rows));
    info.rows = rows;
    info.removed_count = removed->shape[0];
    const qrt_status status = qrt_delta_alloc(&info, out);
    qrt_table_release(rows);
    QRT_TRY(status);
    QRT_TRY(qrt_entry_read(qrt_entry_of(ids), 0, (*out)->ids, ids->bytes));
    QRT_TRY(qrt_entry_read(qrt_entry_of(removed), 0, (*out)->removed, removed->bytes));
    return info.has_keys ? QRT_OK : check_row_numbers(&(*out)->info);
}

qrt_status qrt_file_read_delta(const qrt_file *file, qrt_delta **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(file);
    const qrt_status status = qrt_as_file_error(read_delta(qrt_file_catalog(file), out));
    if (status != QRT_OK) {
        qrt_delta_release(*out);
        *out = NULL;
    }
    return qrt_blame(status, qrt_file_path(file));
}

qrt_status qrt_delta_load(const char *path, qrt_delta **out)
{
    QRT_CLEAR_OUT(out);
    qrt_file *file;
    QRT_TRY(qrt_file_open(path, &file));
    const qrt_status status = qrt_file_read_delta(file, out);
    qrt_file_release(file);
    return status;
}
