/* The public writer. The header's size is known before its checksums, so it is written last. */
#include "io/file_writer.h"

#include "core/sourced_table.h"
#include "io/page_checksums.h"
#include "io/safetensors.h"
#include "io/sink.h"

/* The largest tensor whose checksums fit in a header. */
#define MAX_TENSOR_BYTES ((uint64_t)QRT_MAX_JSON_BYTES / QRT_CHECKSUM_DIGITS * QRT_BLOCK_BYTES)

/* A tensor on its way to the file. */
typedef struct pending {
    const char *name;
    qrt_entry *entry;
    uint64_t written;
    XXH3_state_t *block_hash;
    /* Both are NULL for rows that the caller will append. */
    const void *data; /* Borrowed. */
    qrt_rows *rows;   /* Retained. */
    /* For the rows of a large table. */
    qrt_page_hasher *page_hasher;
    struct pending *page_checksums;
} pending;

struct qrt_file_writer {
    const char *path;
    qrt_sink sink;
    qrt_catalog catalog;
    qrt_named_list tensors; /* pending */
    size_t data_start;      /* 0 until the first rows fix the layout. */
    bool finished;          /* Set by a commit or a failure. */
};

qrt_status qrt_file_writer_create(const char *path, qrt_file_writer **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(path);
    qrt_file_writer *writer = qrt_calloc(1, sizeof *writer);
    if (!writer)
        return QRT_ERR_MEMORY;
    writer->catalog.version = QRT_TABLES_VERSION;
    writer->path = qrt_catalog_keep(&writer->catalog, path);
    qrt_status status = qrt_blame(qrt_sink_open(&writer->sink, path), path);
    if (status == QRT_OK && !writer->path)
        status = QRT_ERR_MEMORY;
    if (status == QRT_OK)
        *out = writer;
    else
        qrt_file_writer_release(writer);
    return status;
}

void qrt_file_writer_release(qrt_file_writer *writer)
{
    if (!writer)
        return;
    qrt_sink_close(&writer->sink);
    for (size_t i = 0; i < writer->tensors.count; i++) {
        pending *tensor = writer->tensors.items[i];
        XXH3_freeState(tensor->block_hash);
        qrt_rows_release(tensor->rows);
    }
    qrt_named_list_clear(&writer->tensors);
    qrt_catalog_clear(&writer->catalog);
    free(writer);
}

/* Each public call begins with the first of these and ends with the second. */
static qrt_status begin_step(qrt_file_writer *writer)
{
    if (!writer)
        return qrt_fail(QRT_ERR_ARGUMENT, "writer is NULL");
    if (writer->finished)
        return qrt_fail(QRT_ERR_ARGUMENT, "the writer has committed or failed; release it");
    return QRT_OK;
}

static qrt_status end_step(qrt_file_writer *writer, qrt_status status)
{
    writer->finished |= status != QRT_OK;
    return qrt_blame(status, writer->path);
}

static qrt_status check_name(const char *name)
{
    if (!name || !name[0] || strlen(name) > QRT_MAX_STORED_NAME)
        return qrt_fail(QRT_ERR_ARGUMENT, "a table's name has %zu bytes; it must have 1 to %d",
                        name ? strlen(name) : 0, QRT_MAX_STORED_NAME);
    if (strcmp(name, QRT_SAFETENSORS_METADATA) == 0)
        return qrt_fail(QRT_ERR_ARGUMENT, "the name \"%s\" is reserved", name);
    return qrt_json_check_utf8("a table's name", name);
}

static qrt_status add_tensor(qrt_file_writer *writer, const char *name, qrt_dtype dtype,
                             const int64_t *shape, int rank, const qrt_rows *rows, const void *data,
                             const qrt_file_tensor **out)
{
    qrt_entry *entry = NULL;
    QRT_TRY(qrt_catalog_add_tensor(&writer->catalog, name, dtype, shape, rank, &entry));
    if (entry->tensor.bytes > MAX_TENSOR_BYTES)
        return qrt_fail(QRT_ERR_ARGUMENT, "\"%s\" has %" PRIu64 " bytes; the limit is %" PRIu64,
                        name, entry->tensor.bytes, MAX_TENSOR_BYTES);
    const size_t digits = qrt_checksums_length(entry->tensor.bytes);
    entry->checksums = qrt_catalog_alloc(&writer->catalog, digits + 1);
    pending *tensor = qrt_catalog_alloc(&writer->catalog, sizeof *tensor);
    if (!entry->checksums || !tensor)
        return QRT_ERR_MEMORY;
    memset(entry->checksums, '0', digits);
    *tensor = (pending){.name = entry->tensor.name, .entry = entry, .data = data};
    QRT_TRY(qrt_named_list_add(&writer->tensors, tensor, "tensor"));
    tensor->rows = qrt_rows_retain(rows);
    *out = &entry->tensor;
    return QRT_OK;
}

void qrt_file_writer_need_version(qrt_file_writer *writer, int version)
{
    writer->catalog.version = QRT_MAX(writer->catalog.version, version);
}

/* Adds a table's mapping or keys, as the tensor NAME.`part`. */
static qrt_status add_index(qrt_file_writer *writer, const char *name, const char *part,
                            qrt_dtype dtype, const qrt_rows *index, const qrt_file_tensor **out)
{
    char full_name[QRT_MAX_STORED_NAME + sizeof ".mapping"];
    (void)snprintf(full_name, sizeof full_name, "%s.%s", name, part);
    return add_tensor(writer, full_name, dtype, &index->count, 1, index, NULL, out);
}

/* `owner` is the whole table that `info` describes, or NULL for a planned one. */
static qrt_status add_table(qrt_file_writer *writer, const char *name, const qrt_table_info *info,
                            const qrt_table *owner)
{
    if (writer->data_start)
        return qrt_fail(QRT_ERR_ARGUMENT, "add or plan every table before appending rows");
    QRT_TRY(check_name(name));
    qrt_file_table table = {.name = name,
                            .dim = info->dim,
                            .dtype = info->dtype,
                            .scale_dtype = info->scale_dtype,
                            .skip_bad_indices = info->skip_bad_indices,
                            .default_row = owner ? info->default_row : -1,
                            .updates = owner ? owner->updates : 0};
    qrt_dtype dtype = QRT_DTYPE_DEFAULT;
    int64_t shape[2] = {info->rows, 0};
    QRT_TRY(qrt_table_stored_form(&table, info->rows, &dtype, &shape[1]));
    QRT_TRY(
        add_tensor(writer, name, dtype, shape, 2, owner ? owner->rows : NULL, NULL, &table.rows));
    if (owner && info->mapping)
        QRT_TRY(add_index(writer, name, "mapping", QRT_INT32, owner->mapping, &table.mapping));
    if (owner && info->has_keys)
        QRT_TRY(add_index(writer, name, "keys", QRT_INT64, owner->keys.by_row, &table.keys));
    if (table.keys || table.updates)
        qrt_file_writer_need_version(writer, QRT_UPDATES_VERSION);
    return qrt_catalog_add_table(&writer->catalog, &table);
}

qrt_status qrt_file_writer_table(qrt_file_writer *writer, const char *name, const qrt_table *table)
{
    return add_table(writer, name, qrt_table_describe(table), table);
}

qrt_status qrt_file_writer_alias(qrt_file_writer *writer, const char *name, const char *original)
{
    QRT_TRY(check_name(name));
    qrt_file_table table = *(qrt_file_table *)qrt_named_list_get(&writer->catalog.tables, original);
    table.name = name;
    return qrt_catalog_add_table(&writer->catalog, &table);
}

qrt_status qrt_file_writer_tensor(qrt_file_writer *writer, const char **name, qrt_dtype dtype,
                                  int rank, const int64_t *shape, const void *data)
{
    char numbered[QRT_MAX_STORED_NAME + 1];
    const bool usable = **name &&
                        strlen(*name) + sizeof "#18446744073709551615" <= sizeof numbered &&
                        strcmp(*name, QRT_SAFETENSORS_METADATA) != 0;
    const char *stem = usable ? *name : "constant", *chosen = stem;
    for (size_t n = writer->tensors.count; qrt_named_list_get(&writer->tensors, chosen); n++) {
        (void)snprintf(numbered, sizeof numbered, "%s#%zu", stem, n);
        chosen = numbered;
    }
    const qrt_file_tensor *stored = NULL;
    QRT_TRY(add_tensor(writer, chosen, dtype, shape, rank, NULL, data, &stored));
    *name = stored->name;
    return QRT_OK;
}

void qrt_file_writer_graph(qrt_file_writer *writer, json_t *graph)
{
    writer->catalog.graph = json_incref(graph);
    qrt_file_writer_need_version(writer, QRT_MODEL_VERSION);
}

void qrt_file_writer_delta(qrt_file_writer *writer, json_t *delta)
{
    writer->catalog.delta = json_incref(delta);
    qrt_file_writer_need_version(writer, QRT_UPDATES_VERSION);
}

qrt_status qrt_file_writer_add(qrt_file_writer *writer, const char *name, const qrt_table *table)
{
    QRT_TRY(begin_step(writer));
    return end_step(writer, table ? qrt_file_writer_table(writer, name, table)
                                  : qrt_fail(QRT_ERR_ARGUMENT, "table is NULL"));
}

qrt_status qrt_file_writer_plan(qrt_file_writer *writer, const char *name, int64_t rows,
                                int64_t dim, const qrt_table_params *params)
{
    QRT_TRY(begin_step(writer));
    qrt_table_params ours = {0};
    QRT_TRY(end_step(writer, qrt_read_params(params, &ours, sizeof ours)));
    const qrt_table_info info = {
        .rows = rows, .dim = dim, .dtype = ours.dtype, .scale_dtype = ours.scale_dtype};
    return end_step(writer, add_table(writer, name, &info, NULL));
}

/* These come last, so that every other tensor has had its choice of name. */
static qrt_status add_page_checksums(qrt_file_writer *writer, pending *rows)
{
    const uint64_t bytes = rows->entry->tensor.bytes;
    if (bytes <= QRT_BLOCK_BYTES || rows->page_hasher)
        return QRT_OK;
    char wish[QRT_MAX_STORED_NAME + sizeof ".checksums"];
    const char *name = wish;
    (void)snprintf(wish, sizeof wish, "%s.checksums", rows->name);
    const int64_t count = (int64_t)qrt_stored_page_count(bytes);
    QRT_TRY(qrt_file_writer_tensor(writer, &name, QRT_INT32, 1, &count, NULL));
    rows->page_checksums = qrt_named_list_get(&writer->tensors, name);
    rows->entry->page_checksums = rows->page_checksums->entry;
    rows->page_hasher = qrt_catalog_alloc(&writer->catalog, sizeof *rows->page_hasher);
    return rows->page_hasher ? QRT_OK : QRT_ERR_MEMORY;
}

static qrt_status fix_layout(qrt_file_writer *writer)
{
    if (writer->data_start)
        return QRT_OK;
    uint64_t data_bytes = 0;
    for (size_t i = 0; i < writer->catalog.tables.count; i++) {
        const qrt_file_table *table = writer->catalog.tables.items[i];
        QRT_TRY(
            add_page_checksums(writer, qrt_named_list_get(&writer->tensors, table->rows->name)));
    }
    QRT_TRY(qrt_safetensors_lay_out(&writer->catalog, &data_bytes));
    for (size_t i = 0; i < writer->tensors.count; i++) {
        const pending *tensor = writer->tensors.items[i];
        if (!tensor->page_hasher)
            continue;
        tensor->entry->page_lead = tensor->page_hasher->lead =
            tensor->entry->offset % QRT_PAGE_BYTES;
        tensor->page_hasher->tensor_bytes = tensor->entry->tensor.bytes;
    }
    char *header = NULL;
    const qrt_status status =
        qrt_safetensors_header(&writer->catalog, &header, &writer->data_start);
    free(header);
    QRT_TRY(status);
    return qrt_sink_reserve(&writer->sink, writer->data_start + data_bytes);
}

static qrt_status write_data(qrt_file_writer *writer, pending *tensor, const uint8_t *data,
                             size_t bytes)
{
    qrt_entry *entry = tensor->entry;
    if (!tensor->block_hash)
        tensor->block_hash = XXH3_createState();
    if (!tensor->block_hash)
        return qrt_fail_memory();
    for (size_t done = 0; done < bytes;) {
        const size_t in_block = tensor->written % QRT_BLOCK_BYTES;
        const size_t count = QRT_MIN(bytes - done, QRT_BLOCK_BYTES - in_block);
        if (in_block == 0)
            XXH3_64bits_reset(tensor->block_hash);
        XXH3_64bits_update(tensor->block_hash, data + done, count);
        memcpy(entry->checksums + qrt_checksum_position(tensor->written),
               qrt_checksum_of(XXH3_64bits_digest(tensor->block_hash)).digits, QRT_CHECKSUM_DIGITS);
        QRT_TRY(qrt_sink_write(&writer->sink, writer->data_start + entry->offset + tensor->written,
                               data + done, count));
        tensor->written += count;
        done += count;
    }
    return QRT_OK;
}

typedef struct row_output {
    qrt_file_writer *writer;
    pending *tensor;
    size_t row_bytes;
} row_output;

/* Writes the next rows, and the checksums of their pages. */
static qrt_status write_run(void *user, size_t first, size_t count, const uint8_t *data)
{
    (void)first;
    const row_output *out = user;
    const size_t bytes = count * out->row_bytes;
    uint32_t checksums[QRT_BLOCK_BYTES / QRT_PAGE_BYTES + 3];
    for (size_t done = 0; done < bytes; done += QRT_BLOCK_BYTES) {
        const size_t taken = QRT_MIN(bytes - done, QRT_BLOCK_BYTES);
        QRT_TRY(write_data(out->writer, out->tensor, data + done, taken));
        if (!out->tensor->page_hasher)
            continue;
        const size_t pages =
            qrt_hash_pages(out->tensor->page_hasher, data + done, taken, checksums);
        QRT_TRY(write_data(out->writer, out->tensor->page_checksums, (const uint8_t *)checksums,
                           pages * sizeof *checksums));
    }
    return QRT_OK;
}

/* Rows that updates have left in pieces are gathered first, so that each write is large. */
static qrt_status write_rows(qrt_file_writer *writer, pending *tensor, const qrt_rows *rows)
{
    const size_t count = (size_t)rows->count, step = QRT_BLOCK_BYTES / rows->row_bytes + 1;
    row_output out = {writer, tensor, rows->row_bytes};
    if (rows->source)
        return qrt_read_source(rows, write_run, &out);
    if (rows->data)
        return write_run(&out, 0, count, rows->data);
    uint8_t *gathered = qrt_malloc(QRT_MIN(step, count), rows->row_bytes);
    qrt_status status = gathered ? QRT_OK : QRT_ERR_MEMORY;
    for (size_t first = 0; first < count && status == QRT_OK; first += step) {
        const size_t taken = QRT_MIN(step, count - first);
        qrt_rows_read(rows, first, taken, gathered);
        status = write_run(&out, first, taken, gathered);
    }
    free(gathered);
    return status;
}

static qrt_status append(qrt_file_writer *writer, const char *name, const qrt_table *run)
{
    if (!name || !run)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is NULL", name ? "run" : "name");
    const qrt_file_table *table = qrt_named_list_get(&writer->catalog.tables, name);
    pending *rows = qrt_named_list_get(&writer->tensors, name);
    if (!table || rows->rows)
        return qrt_fail(QRT_ERR_ARGUMENT, "no table named \"%s\" was planned", name);
    const qrt_table_info *info = qrt_table_describe(run);
    if (info->dim != table->dim || info->dtype != table->dtype ||
        info->scale_dtype != table->scale_dtype)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the run has dim %" PRId64 " and %s rows of %zu bytes, but \"%s\" has dim "
                        "%" PRId64 " and %s rows of %" PRId64,
                        info->dim, qrt_dtype_name(info->dtype), info->row_bytes, name, table->dim,
                        qrt_dtype_name(table->dtype),
                        table->rows->shape[1] * qrt_dtype_bits(table->rows->dtype) / 8);
    if (info->mapping)
        return qrt_fail(QRT_ERR_ARGUMENT, "the run is pruned; add a pruned table whole");
    if (info->has_keys)
        return qrt_fail(QRT_ERR_ARGUMENT, "the run has keys; add a table with keys whole");
    const size_t bytes = (size_t)info->rows * info->row_bytes;
    const uint64_t room = table->rows->bytes - rows->written;
    if (bytes > room)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the run has %" PRId64 " rows; \"%s\" lacks only %" PRIu64, info->rows,
                        name, room / info->row_bytes);
    QRT_TRY(fix_layout(writer));
    return write_rows(writer, rows, run->rows);
}

qrt_status qrt_file_writer_append(qrt_file_writer *writer, const char *name, const qrt_table *run)
{
    QRT_TRY(begin_step(writer));
    return end_step(writer, append(writer, name, run));
}

static qrt_status commit(qrt_file_writer *writer)
{
    QRT_TRY(fix_layout(writer));
    for (size_t i = 0; i < writer->tensors.count; i++) {
        pending *tensor = writer->tensors.items[i];
        const qrt_file_tensor *stored = &tensor->entry->tensor;
        if (tensor->rows)
            QRT_TRY(write_rows(writer, tensor, tensor->rows));
        if (tensor->data)
            QRT_TRY(write_data(writer, tensor, tensor->data, stored->bytes));
        if (tensor->written != stored->bytes)
            return qrt_fail(
                QRT_ERR_ARGUMENT, "\"%s\" has %" PRIu64 " of its %" PRId64 " rows", stored->name,
                tensor->written / (stored->bytes / (uint64_t)stored->shape[0]), stored->shape[0]);
    }
    char *header = NULL;
    size_t header_bytes = 0;
    qrt_status status = qrt_safetensors_header(&writer->catalog, &header, &header_bytes);
    if (status == QRT_OK)
        status = qrt_sink_write(&writer->sink, 0, header, header_bytes);
    free(header);
    return status == QRT_OK ? qrt_sink_commit(&writer->sink) : status;
}

qrt_status qrt_file_writer_commit(qrt_file_writer *writer)
{
    QRT_TRY(begin_step(writer));
    writer->finished = true;
    return end_step(writer, commit(writer));
}

qrt_status qrt_table_save(const qrt_table *table, const char *path, const char *name)
{
    QRT_REQUIRE(table);
    QRT_REQUIRE(path);
    qrt_file_writer *writer = NULL;
    QRT_TRY(qrt_file_writer_create(path, &writer));
    qrt_status status = qrt_file_writer_add(writer, name ? name : "table", table);
    if (status == QRT_OK)
        status = qrt_file_writer_commit(writer);
    qrt_file_writer_release(writer);
    return status;
}
