/* The public reader. */
#include "io/file.h"

#include "core/memory.h"
#include "core/table.h"
#include "io/entry_read.h"
#include "io/file_source.h"
#include "io/identify.h"
#include "io/mapped_table.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/shard_index.h"
#include "io/widen.h"

struct qrt_file {
    qrt_refs refs;
    qrt_file_info info;
    qrt_source source;
    qrt_catalog catalog;
    qrt_named_list shards;
    bool maps_tables;
    qrt_file_params settings;
};

static qrt_status parse(qrt_file *file)
{
    qrt_container container = QRT_CONTAINER_SAFETENSORS;
    QRT_TRY(qrt_identify(&file->source, &container));
    if (container == QRT_CONTAINER_NPY) {
        file->info.container = "npy";
        return qrt_npy_parse(&file->source, &file->catalog);
    }
    if (container == QRT_CONTAINER_SHARD_INDEX) {
        file->info.container = "sharded safetensors";
        return qrt_shard_index_parse(&file->source, &file->catalog, &file->shards);
    }
    file->info.container = "safetensors";
    return qrt_safetensors_parse(&file->source, &file->catalog);
}

static qrt_status open_file(qrt_file *file, const char *path)
{
    const char *kept_path = qrt_catalog_keep(&file->catalog, path);
    if (!kept_path)
        return QRT_ERR_MEMORY;
    QRT_TRY(qrt_source_open(&file->source, kept_path));
    QRT_TRY(qrt_as_file_error(parse(file)));
    file->info.version = file->catalog.version;
    file->info.tensor_count = file->catalog.tensors.count;
    file->info.table_count = file->catalog.tables.count;
    file->info.metadata_count = file->catalog.metadata.count;
    file->info.bytes = file->source.bytes;
    file->info.is_model = file->catalog.graph != NULL;
    file->info.is_delta = file->catalog.delta != NULL;
    for (size_t i = 0; i < file->shards.count; i++)
        file->info.bytes += ((const qrt_shard *)file->shards.items[i])->source.bytes;
    return QRT_OK;
}

qrt_status qrt_file_open(const char *path, qrt_file **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(path);
    qrt_file *file = qrt_calloc(1, sizeof *file);
    if (!file)
        return QRT_ERR_MEMORY;
    atomic_init(&file->refs, 1);
    file->source.descriptor = -1;
    const qrt_status status = qrt_blame(open_file(file, path), path);
    if (status == QRT_OK)
        *out = file;
    else
        qrt_file_release(file);
    return status;
}

qrt_status qrt_file_open_mapped(const char *path, qrt_file **out)
{
    QRT_TRY(qrt_file_open(path, out));
    (*out)->maps_tables = true;
    return QRT_OK;
}

qrt_status qrt_file_open_with(const char *path, const qrt_file_params *params, qrt_file **out)
{
    QRT_CLEAR_OUT(out);
    qrt_file_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_file_open(path, out));
    (*out)->settings = p;
    qrt_row_cache_retain(p.cache);
    return QRT_OK;
}

const qrt_file_params *qrt_file_settings(const qrt_file *file)
{
    return &file->settings;
}

qrt_file *qrt_file_retain(const qrt_file *file)
{
    if (file)
        qrt_refs_add(&file->refs);
    return (qrt_file *)file;
}

void qrt_file_release(qrt_file *file)
{
    if (!file || !qrt_refs_drop(&file->refs))
        return;
    qrt_row_cache_release(file->settings.cache);
    qrt_shards_close(&file->shards);
    qrt_source_close(&file->source);
    qrt_catalog_clear(&file->catalog);
    free(file);
}

const qrt_file_info *qrt_file_describe(const qrt_file *file)
{
    return file ? &file->info : NULL;
}

const qrt_catalog *qrt_file_catalog(const qrt_file *file)
{
    return &file->catalog;
}

const char *qrt_file_path(const qrt_file *file)
{
    return file->source.path;
}

const qrt_file_tensor *qrt_file_tensor_at(const qrt_file *file, size_t index)
{
    return file ? qrt_named_list_at(&file->catalog.tensors, index) : NULL;
}

const qrt_file_table *qrt_file_table_at(const qrt_file *file, size_t index)
{
    return file ? qrt_named_list_at(&file->catalog.tables, index) : NULL;
}

const qrt_file_metadata *qrt_file_metadata_at(const qrt_file *file, size_t index)
{
    return file ? qrt_named_list_at(&file->catalog.metadata, index) : NULL;
}

static qrt_status choose_readable(const qrt_file *file, const char *name, bool widens,
                                  const qrt_entry **out)
{
    *out = qrt_named_list_choose(&file->catalog.tensors, name, "tensor");
    if (!*out)
        return QRT_ERR_ARGUMENT;
    const qrt_file_tensor *tensor = &(*out)->tensor;
    if (tensor->dtype == QRT_DTYPE_DEFAULT && !(widens && qrt_can_widen(tensor)))
        return qrt_fail(QRT_ERR_TYPE, "tensor \"%.200s\" has type %.40s, which qrt cannot read",
                        tensor->name, tensor->type);
    return QRT_OK;
}

qrt_status qrt_read_stored_tensor(const qrt_file_tensor *stored, qrt_tensor **out)
{
    QRT_TRY(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = stored->dtype,
                                         .rank = stored->rank, .shape = stored->shape),
                              out));
    const qrt_status status =
        qrt_entry_read(qrt_entry_of(stored), 0, qrt_tensor_describe(*out)->data, stored->bytes);
    if (status != QRT_OK) {
        qrt_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

qrt_status qrt_file_read_tensor(const qrt_file *file, const char *name, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(file);
    const qrt_entry *entry = NULL;
    QRT_TRY(qrt_blame(choose_readable(file, name, true, &entry), file->source.path));
    const qrt_file_tensor *stored = &entry->tensor;
    return qrt_blame(stored->dtype == QRT_DTYPE_DEFAULT ? qrt_read_widened(stored, out)
                                                        : qrt_read_stored_tensor(stored, out),
                     stored->path);
}

static qrt_status read_rows(const qrt_entry *entry, int64_t begin, int64_t end, void *to,
                            size_t bytes)
{
    const qrt_file_tensor *tensor = &entry->tensor;
    const int64_t rows = tensor->rank ? tensor->shape[0] : 1;
    if (begin < 0 || begin > end || end > rows)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "rows [%" PRId64 ", %" PRId64 ") are not among the %" PRId64
                        " of tensor \"%.200s\"",
                        begin, end, rows, tensor->name);
    const uint64_t row_bytes = rows ? tensor->bytes / (uint64_t)rows : 0;
    if (bytes != (uint64_t)(end - begin) * row_bytes)
        return qrt_fail(QRT_ERR_ARGUMENT, "bytes is %zu; %" PRId64 " rows take %" PRIu64, bytes,
                        end - begin, (uint64_t)(end - begin) * row_bytes);
    return qrt_entry_read(entry, (uint64_t)begin * row_bytes, to, bytes);
}

qrt_status qrt_file_read_rows(const qrt_file *file, const char *name, int64_t begin, int64_t end,
                              void *to, size_t bytes)
{
    QRT_REQUIRE(file);
    if (bytes)
        QRT_REQUIRE(to);
    const qrt_entry *entry = NULL;
    QRT_TRY(qrt_blame(choose_readable(file, name, false, &entry), file->source.path));
    return qrt_blame(read_rows(entry, begin, end, to, bytes), entry->tensor.path);
}

qrt_status qrt_file_verify(const qrt_file *file)
{
    QRT_REQUIRE(file);
    for (size_t i = 0; i < file->catalog.tensors.count; i++) {
        const qrt_entry *entry = file->catalog.tensors.items[i];
        QRT_TRY(qrt_blame(qrt_entry_verify(entry), entry->tensor.path));
    }
    return QRT_OK;
}

static qrt_status copy_rows(const qrt_file_table *stored, qrt_table **out)
{
    QRT_TRY(qrt_table_alloc(stored->rows->shape[0], stored->dim, stored->dtype, stored->scale_dtype,
                            out));
    return qrt_entry_read(qrt_entry_of(stored->rows), 0, (*out)->rows->data, stored->rows->bytes);
}

qrt_status qrt_read_stored_rows(const qrt_file_table *stored, qrt_table **out)
{
    *out = NULL;
    const qrt_status status = copy_rows(stored, out);
    if (status == QRT_OK)
        return qrt_table_seal(out);
    qrt_table_release(*out);
    *out = NULL;
    return status;
}

qrt_status qrt_read_stored_table(const qrt_file *file, const qrt_file_table *stored,
                                 qrt_table **out)
{
    qrt_table *table = NULL;
    qrt_tensor *mapping = NULL, *keys = NULL;
    qrt_row_cache *cache = file->settings.cache;
    qrt_status status = cache               ? qrt_source_rows(file, stored, cache, &table)
                        : file->maps_tables ? qrt_map_rows(stored, &table)
                                            : copy_rows(stored, &table);
    if (status == QRT_OK && !cache)
        status = qrt_table_seal(&table);
    if (status == QRT_OK && stored->mapping)
        status = qrt_read_stored_tensor(stored->mapping, &mapping);
    if (status == QRT_OK && stored->keys)
        status = qrt_read_stored_tensor(stored->keys, &keys);
    if (status == QRT_OK)
        status =
            qrt_table_with_lookup(table,
                                  QRT_PARAMS(qrt_lookup_params, .mapping = mapping,
                                             .skip_bad_indices = stored->skip_bad_indices,
                                             .keys = keys, .default_row = &stored->default_row),
                                  out);
    if (status == QRT_OK)
        (*out)->updates = stored->updates;
    qrt_tensor_release(keys);
    qrt_tensor_release(mapping);
    qrt_table_release(table);
    return qrt_as_file_error(status);
}

static qrt_status choose_and_read_table(const qrt_file *file, const char *name, qrt_table **out)
{
    if (file->info.is_delta)
        return qrt_fail(QRT_ERR_FORMAT, "this is a delta, not a table; load it with "
                                        "qrt_delta_load() or qrt.Delta.load(), and apply it");
    if (file->catalog.tables.count == 0 && file->info.is_model)
        return qrt_fail(QRT_ERR_FORMAT, "this is a model, and it has no table; load it with "
                                        "qrt_model_load() or qrt.load()");
    if (file->catalog.tables.count == 0)
        return qrt_fail(QRT_ERR_FORMAT,
                        "the file holds no qrt table; make one from it with \"qrt quantize\"");
    const qrt_file_table *stored = qrt_named_list_choose(&file->catalog.tables, name, "table");
    if (!stored && !name && file->info.is_model)
        return qrt_blame(QRT_ERR_ARGUMENT, "this is a model, for qrt_model_load() or qrt.load(); "
                                           "to take a table from it");
    return stored ? qrt_read_stored_table(file, stored, out) : QRT_ERR_ARGUMENT;
}

qrt_status qrt_file_read_table(const qrt_file *file, const char *name, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(file);
    return qrt_blame(choose_and_read_table(file, name, out), file->source.path);
}

qrt_status qrt_table_load(const char *path, const char *name, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(path);
    qrt_file *file = NULL;
    QRT_TRY(qrt_file_open(path, &file));
    const qrt_status status = qrt_file_read_table(file, name, out);
    qrt_file_release(file);
    return status;
}
