#include "io/manifest.h"

#include "io/page_checksums.h"

#define VERSION_KEY "qrt.version"
#define MANIFEST_KEY "qrt.manifest"
#define CHECKSUM_KEY "qrt.checksum"

bool qrt_manifest_owns_key(const char *key)
{
    return !strcmp(key, VERSION_KEY) || !strcmp(key, MANIFEST_KEY) || !strcmp(key, CHECKSUM_KEY);
}

qrt_status qrt_manifest_version(const json_t *metadata, int *version)
{
    *version = 0;
    const json_t *value = json_object_get(metadata, VERSION_KEY);
    if (!value && !json_object_get(metadata, MANIFEST_KEY))
        return QRT_OK;
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    const long number = strtol(text, NULL, 10);
    if (number < 1 || text[strspn(text, "0123456789")])
        return qrt_fail(QRT_ERR_FORMAT, "the file is damaged: " VERSION_KEY " is \"%.40s\"", text);
    if (number > QRT_FILE_VERSION)
        return qrt_fail(QRT_ERR_FORMAT,
                        "the format version is %.40s, and this qrt reads up to %d; upgrade qrt",
                        text, QRT_FILE_VERSION);
    *version = (int)number;
    return QRT_OK;
}

/* The seed puts the version under the checksum too. */
static qrt_checksum manifest_checksum(const char *text, size_t bytes, int version)
{
    return qrt_checksum_of(XXH3_64bits_withSeed(text, bytes, (XXH64_hash_t)version));
}

static qrt_status parse_pages(const qrt_catalog *catalog, qrt_entry *entry, const json_t *record)
{
    const char *name = json_string_value(json_object_get(record, "page_checksums"));
    if (!name)
        return QRT_OK;
    const qrt_entry *stored = qrt_named_list_get(&catalog->tensors, name);
    const size_t lead = (size_t)json_integer_value(json_object_get(record, "page_lead"));
    if (!stored || lead >= QRT_PAGE_BYTES ||
        stored->tensor.bytes != qrt_stored_page_count(entry->tensor.bytes) * sizeof(uint32_t))
        return qrt_fail(QRT_ERR_FORMAT, "tensor \"%.200s\" needs a checksum for each of its pages",
                        entry->tensor.name);
    entry->page_checksums = stored;
    entry->page_lead = lead;
    return QRT_OK;
}

static qrt_status parse_tensor(qrt_catalog *catalog, qrt_entry *entry, const json_t *record)
{
    const qrt_file_tensor *tensor = &entry->tensor;
    const char *dtype = json_string_value(json_object_get(record, "dtype"));
    const char *checksums = json_string_value(json_object_get(record, "xxh3"));
    const size_t rank = (size_t)tensor->rank;
    int64_t shape[QRT_MAX_FILE_RANK];
    const bool agree = dtype && strcmp(dtype, qrt_dtype_name(tensor->dtype)) == 0 &&
                       qrt_json_read_sizes(json_object_get(record, "shape"), rank, shape) &&
                       memcmp(shape, tensor->shape, rank * sizeof *shape) == 0 && checksums &&
                       strlen(checksums) == qrt_checksums_length(tensor->bytes);
    if (!agree)
        return qrt_fail(QRT_ERR_FORMAT,
                        "the file is damaged: tensor \"%.200s\" does not match the manifest",
                        entry->tensor.name);
    entry->checksums = qrt_catalog_keep(catalog, checksums);
    return entry->checksums ? parse_pages(catalog, entry, record) : QRT_ERR_MEMORY;
}

static qrt_status check_tensors_of(qrt_file_table *table, bool pruned, bool keyed)
{
    const qrt_file_tensor *rows = table->rows, *mapping = table->mapping;
    if (!rows || rows->rank != 2)
        return qrt_fail(QRT_ERR_FORMAT, "its rows must be a tensor of rank 2");
    qrt_dtype dtype = QRT_DTYPE_DEFAULT;
    int64_t columns = 0;
    const qrt_dtype stated_scale_dtype = table->scale_dtype;
    QRT_TRY(qrt_table_stored_form(table, rows->shape[0], &dtype, &columns));
    if (table->scale_dtype != stated_scale_dtype)
        return qrt_fail(QRT_ERR_FORMAT, "scale_dtype does not suit %s",
                        qrt_dtype_name(table->dtype));
    if (rows->dtype != dtype || rows->shape[1] != columns)
        return qrt_fail(QRT_ERR_FORMAT, "its rows must be a %s tensor of %" PRId64 " columns",
                        qrt_dtype_name(dtype), columns);
    if (pruned && (!mapping || mapping->dtype != QRT_INT32 || mapping->rank != 1))
        return qrt_fail(QRT_ERR_FORMAT, "its mapping must be an int32 tensor of rank 1");
    if (keyed && (!table->keys || table->keys->dtype != QRT_INT64 || table->keys->rank != 1))
        return qrt_fail(QRT_ERR_FORMAT, "its keys must be an int64 tensor of rank 1");
    return QRT_OK;
}

static qrt_status parse_table(qrt_catalog *catalog, json_t *record)
{
    qrt_file_table table = {0};
    const char *dtype = NULL, *scale_dtype = NULL, *rows = NULL, *mapping = NULL, *keys = NULL;
    json_int_t dim = 0, default_row = -1, updates = 0;
    int skip = 0;
    json_error_t error = {0};
    /* Strict: a member that we do not know could change what the rows mean. */
    if (json_unpack_ex(record, &error, JSON_STRICT,
                       "{s:s, s:s, s?s, s:I, s:s, s?s, s?b, s?s, s?I, s?I}", "name", &table.name,
                       "dtype", &dtype, "scale_dtype", &scale_dtype, "dim", &dim, "rows", &rows,
                       "mapping", &mapping, "skip_bad_indices", &skip, "keys", &keys, "default_row",
                       &default_row, "updates", &updates) != 0)
        return qrt_fail_unpacking(&error, "a table of the manifest");
    table.dim = dim;
    table.skip_bad_indices = skip;
    table.default_row = default_row;
    table.updates = (uint64_t)updates;
    table.keys = keys ? qrt_named_list_get(&catalog->tensors, keys) : NULL;
    table.rows = qrt_named_list_get(&catalog->tensors, rows);
    table.mapping = mapping ? qrt_named_list_get(&catalog->tensors, mapping) : NULL;

    qrt_status status = qrt_dtype_from_name(dtype, &table.dtype);
    if (status == QRT_OK && scale_dtype)
        status = qrt_dtype_from_name(scale_dtype, &table.scale_dtype);
    if (status == QRT_OK)
        status = check_tensors_of(&table, mapping != NULL, keys != NULL);
    QRT_TRY(qrt_blame(status, table.name));
    return qrt_catalog_add_table(catalog, &table);
}

/* The graph's metadata is listed with the header's, and takes precedence. */
static qrt_status keep_graph(json_t *graph, qrt_catalog *catalog)
{
    if (!json_is_object(graph))
        return qrt_fail(QRT_ERR_FORMAT, "the manifest lacks its graph");
    catalog->graph = json_incref(graph);
    json_t *metadata = json_object_get(graph, "metadata"), *value = NULL;
    const char *key = NULL;
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value))
            return qrt_fail(QRT_ERR_FORMAT, "metadata \"%.200s\" is not text", key);
        qrt_file_metadata *listed = qrt_named_list_get(&catalog->metadata, key);
        if (listed)
            listed->value = json_string_value(value);
        else
            QRT_TRY(qrt_catalog_add_metadata(catalog, key, json_string_value(value)));
    }
    return QRT_OK;
}

/* Other members are left to the readers that know them. */
static qrt_status parse_members(const json_t *manifest, qrt_catalog *catalog)
{
    const json_t *tensors = json_object_get(manifest, "tensors");
    const json_t *tables = json_object_get(manifest, "tables");
    if (!json_is_object(tensors) || !json_is_array(tables))
        return qrt_fail(QRT_ERR_FORMAT, "the manifest lacks its tensors or its tables");
    if (json_object_size(tensors) != catalog->tensors.count)
        return qrt_fail(QRT_ERR_FORMAT, "the file has %zu tensors, but its manifest lists %zu",
                        catalog->tensors.count, json_object_size(tensors));
    for (size_t i = 0; i < catalog->tensors.count; i++) {
        qrt_entry *entry = catalog->tensors.items[i];
        QRT_TRY(parse_tensor(catalog, entry, json_object_get(tensors, entry->tensor.name)));
    }
    for (size_t i = 0; i < json_array_size(tables); i++)
        QRT_TRY(parse_table(catalog, json_array_get(tables, i)));
    json_t *graph = json_object_get(manifest, "graph");
    if (catalog->version < QRT_UPDATES_VERSION)
        return catalog->version == QRT_MODEL_VERSION ? keep_graph(graph, catalog) : QRT_OK;
    catalog->delta = json_incref(json_object_get(manifest, "delta"));
    return graph ? keep_graph(graph, catalog) : QRT_OK;
}

qrt_status qrt_manifest_parse(const json_t *metadata, qrt_catalog *catalog)
{
    const json_t *value = json_object_get(metadata, MANIFEST_KEY);
    const char *text = json_string_value(value);
    const size_t bytes = json_string_length(value);
    const char *stated = json_string_value(json_object_get(metadata, CHECKSUM_KEY));
    if (!text || !stated ||
        strcmp(stated, manifest_checksum(text, bytes, catalog->version).digits) != 0)
        return qrt_fail(QRT_ERR_FORMAT, "the file is damaged: its manifest fails the checksum");
    json_t *manifest = NULL;
    QRT_TRY(qrt_json_parse(text, bytes, "manifest", &manifest));
    const qrt_status status = parse_members(manifest, catalog);
    json_decref(manifest);
    return status;
}

static json_t *tensor_record(const qrt_entry *entry)
{
    const qrt_file_tensor *tensor = &entry->tensor;
    json_t *record = json_pack("{s:s, s:o, s:s}", "dtype", qrt_dtype_name(tensor->dtype), "shape",
                               qrt_json_from_sizes(tensor->shape, (size_t)tensor->rank), "xxh3",
                               entry->checksums);
    if (!entry->page_checksums)
        return record;
    int failed = json_object_set_new(record, "page_checksums",
                                     json_string(entry->page_checksums->tensor.name));
    failed |= json_object_set_new(record, "page_lead", json_integer((json_int_t)entry->page_lead));
    return qrt_json_unless(failed, record);
}

static json_t *table_record(const qrt_file_table *table)
{
    json_t *record = json_pack("{s:s, s:s, s:I, s:s}", "name", table->name, "dtype",
                               qrt_dtype_name(table->dtype), "dim", (json_int_t)table->dim, "rows",
                               table->rows->name);
    int failed = 0;
    if (table->scale_dtype != QRT_DTYPE_DEFAULT)
        failed |= json_object_set_new(record, "scale_dtype",
                                      json_string(qrt_dtype_name(table->scale_dtype)));
    if (table->mapping)
        failed |= json_object_set_new(record, "mapping", json_string(table->mapping->name));
    if (table->skip_bad_indices)
        failed |= json_object_set_new(record, "skip_bad_indices", json_true());
    if (table->keys)
        failed |= json_object_set_new(record, "keys", json_string(table->keys->name));
    if (table->default_row >= 0)
        failed |= json_object_set_new(record, "default_row", json_integer(table->default_row));
    if (table->updates)
        failed |= json_object_set_new(record, "updates", json_integer((json_int_t)table->updates));
    return qrt_json_unless(failed, record);
}

json_t *qrt_manifest_metadata(const qrt_catalog *catalog)
{
    json_t *tables = json_array(), *tensors = json_object();
    int failed = 0;
    for (size_t i = 0; i < catalog->tables.count; i++)
        failed |= json_array_append_new(tables, table_record(catalog->tables.items[i]));
    for (size_t i = 0; i < catalog->tensors.count; i++) {
        const qrt_entry *entry = catalog->tensors.items[i];
        failed |= json_object_set_new(tensors, entry->tensor.name, tensor_record(entry));
    }
    json_t *manifest = json_pack("{s:o, s:o, s:O*, s:O*}", "tables", tables, "tensors", tensors,
                                 "graph", catalog->graph, "delta", catalog->delta);
    size_t bytes = 0;
    char *text = qrt_json_print(qrt_json_unless(failed, manifest), &bytes);
    if (!text)
        return NULL;
    json_t *metadata = json_pack(
        "{s:o, s:s, s:s%}", VERSION_KEY, json_sprintf("%d", catalog->version), CHECKSUM_KEY,
        manifest_checksum(text, bytes, catalog->version).digits, MANIFEST_KEY, text, bytes);
    free(text);
    return metadata;
}
