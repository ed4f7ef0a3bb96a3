#include "io/safetensors.h"

#include "core/memory.h"
#include "io/manifest.h"
#include "io/page_checksums.h"

#include <string.h>

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 64 };

static const char *const type_words[] = {
    [QRT_FLOAT32] = "F32", [QRT_FLOAT16] = "F16", [QRT_BFLOAT16] = "BF16",
    [QRT_FLOAT64] = "F64", [QRT_UINT8] = "U8",    [QRT_INT8] = "I8",
    [QRT_INT32] = "I32",   [QRT_INT64] = "I64",   [QRT_BOOL] = "BOOL",
};

static qrt_dtype dtype_of(const char *word)
{
    for (size_t dtype = QRT_DTYPE_DEFAULT + 1; dtype < QRT_COUNTOF(type_words); dtype++)
        if (type_words[dtype] && strcmp(word, type_words[dtype]) == 0)
            return (qrt_dtype)dtype;
    return QRT_DTYPE_DEFAULT;
}

static qrt_status parse_tensor(qrt_catalog *catalog, const char *name, const json_t *record,
                               qrt_entry **out)
{
    const char *word = json_string_value(json_object_get(record, "dtype"));
    const json_t *axes = json_object_get(record, "shape");
    const size_t rank = json_array_size(axes);
    int64_t shape[QRT_MAX_FILE_RANK], range[2];
    if (rank > QRT_MAX_FILE_RANK)
        return qrt_fail(QRT_ERR_FORMAT, "tensor \"%.200s\" has %zu axes; the limit is %d", name,
                        rank, QRT_MAX_FILE_RANK);
    if (!word || !qrt_json_read_sizes(axes, rank, shape) ||
        !qrt_json_read_sizes(json_object_get(record, "data_offsets"), 2, range) ||
        range[0] > range[1])
        return qrt_fail(QRT_ERR_FORMAT,
                        "tensor \"%.200s\" lacks a valid dtype, shape or data_offsets", name);

    QRT_TRY(qrt_catalog_add_tensor(catalog, name, dtype_of(word), shape, (int)rank, out));
    qrt_file_tensor *tensor = &(*out)->tensor;
    (*out)->offset = (uint64_t)range[0];
    const uint64_t bytes = (uint64_t)(range[1] - range[0]);
    if (tensor->dtype == QRT_DTYPE_DEFAULT) {
        tensor->bytes = bytes;
        tensor->type = qrt_catalog_keep(catalog, word);
        return tensor->type ? QRT_OK : QRT_ERR_MEMORY;
    }
    if (tensor->bytes != bytes)
        return qrt_fail(QRT_ERR_FORMAT,
                        "tensor \"%.200s\" has %" PRIu64 " bytes, but its shape needs %" PRIu64,
                        name, bytes, tensor->bytes);
    return QRT_OK;
}

static int by_offset(const void *a, const void *b)
{
    const qrt_entry *x = *(const qrt_entry *const *)a, *y = *(const qrt_entry *const *)b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return (x->tensor.bytes > y->tensor.bytes) - (x->tensor.bytes < y->tensor.bytes);
}

/* The tensors must cover the data exactly, so that they never add up to more than the file. */
static qrt_status check_coverage(const qrt_named_list *tensors, const qrt_source *source,
                                 uint64_t data_start)
{
    const qrt_entry **sorted = (const qrt_entry **)qrt_calloc(tensors->count + 1, sizeof(void *));
    if (!sorted)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < tensors->count; i++)
        sorted[i] = tensors->items[i];
    qsort((void *)sorted, tensors->count, sizeof(void *), by_offset);
    uint64_t end = 0;
    size_t fitting = 0;
    while (sorted[fitting] && sorted[fitting]->offset == end)
        end += sorted[fitting++]->tensor.bytes;
    const qrt_entry *misfit = sorted[fitting];
    free((void *)sorted);

    if (misfit)
        return qrt_fail(QRT_ERR_FORMAT,
                        "tensor \"%.200s\" starts at %" PRIu64 ", but the data before it ends at "
                        "%" PRIu64,
                        misfit->tensor.name, misfit->offset, end);
    QRT_TRY(qrt_source_check_range(source, data_start, end, "data"));
    if (data_start + end < source->bytes)
        return qrt_fail(QRT_ERR_FORMAT, "the file has %" PRIu64 " bytes after its last tensor",
                        source->bytes - data_start - end);
    return QRT_OK;
}

static qrt_status parse_header(json_t *header, const qrt_source *source, uint64_t data_start,
                               qrt_catalog *catalog)
{
    json_t *metadata = json_object_get(header, QRT_SAFETENSORS_METADATA), *value = NULL;
    const char *key = NULL;
    QRT_TRY(qrt_manifest_version(metadata, &catalog->version));
    json_object_foreach (metadata, key, value)
        if (json_is_string(value) && !qrt_manifest_owns_key(key))
            QRT_TRY(qrt_catalog_add_metadata(catalog, key, json_string_value(value)));

    json_object_foreach (header, key, value) {
        if (strcmp(key, QRT_SAFETENSORS_METADATA) == 0)
            continue;
        qrt_entry *entry = NULL;
        QRT_TRY(parse_tensor(catalog, key, value, &entry));
        entry->source = source;
        entry->tensor.path = source->path;
        entry->data_start = data_start;
    }
    QRT_TRY(check_coverage(&catalog->tensors, source, data_start));
    return catalog->version ? qrt_manifest_parse(metadata, catalog) : QRT_OK;
}

qrt_status qrt_safetensors_parse(const qrt_source *source, qrt_catalog *catalog)
{
    uint64_t length = 0;
    QRT_TRY(qrt_source_read(source, 0, &length, LENGTH_BYTES));
    char *text = NULL;
    json_t *header = NULL;
    qrt_status status =
        qrt_source_read_header(source, LENGTH_BYTES, length, QRT_MAX_JSON_BYTES, &text);
    /* Some writers pad with zeros. Ours never does, so there a zero is damage. */
    const size_t text_bytes = status == QRT_OK ? strlen(text) : 0;
    if (status == QRT_OK)
        status = qrt_json_parse(text, text_bytes, "header", &header);
    free(text);
    if (status == QRT_OK)
        status = parse_header(header, source, LENGTH_BYTES + length, catalog);
    json_decref(header);
    if (status == QRT_OK && catalog->version && text_bytes != length)
        return qrt_fail(QRT_ERR_FORMAT, "the header is damaged at its byte %zu", text_bytes);
    return status;
}

qrt_status qrt_safetensors_lay_out(qrt_catalog *catalog, uint64_t *data_bytes)
{
    /* Padding is not allowed, so the widest elements go first. */
    *data_bytes = 0;
    for (int bits = 64; bits >= 8; bits /= 2)
        for (size_t i = 0; i < catalog->tensors.count; i++) {
            qrt_entry *entry = catalog->tensors.items[i];
            if (qrt_dtype_bits(entry->tensor.dtype) != bits)
                continue;
            entry->offset = *data_bytes;
            *data_bytes += entry->tensor.bytes;
            if (*data_bytes > INT64_MAX)
                return qrt_fail(QRT_ERR_ARGUMENT, "the tensors have over 2^63 bytes");
        }
    return QRT_OK;
}

static json_t *describe(const qrt_catalog *catalog)
{
    json_t *header = json_pack("{s:o}", QRT_SAFETENSORS_METADATA, qrt_manifest_metadata(catalog));
    int failed = 0;
    for (size_t i = 0; i < catalog->tensors.count; i++) {
        const qrt_entry *entry = catalog->tensors.items[i];
        const qrt_file_tensor *tensor = &entry->tensor;
        const int64_t range[2] = {(int64_t)entry->offset, (int64_t)(entry->offset + tensor->bytes)};
        json_t *record = json_pack("{s:s, s:o, s:o}", "dtype", type_words[tensor->dtype], "shape",
                                   qrt_json_from_sizes(tensor->shape, (size_t)tensor->rank),
                                   "data_offsets", qrt_json_from_sizes(range, 2));
        failed |= json_object_set_new(header, tensor->name, record);
    }
    return qrt_json_unless(failed, header);
}

static size_t data_alignment(const qrt_catalog *catalog)
{
    for (size_t i = 0; i < catalog->tensors.count; i++)
        if (((const qrt_entry *)catalog->tensors.items[i])->page_checksums)
            return QRT_PAGE_BYTES;
    return DATA_ALIGNMENT;
}

qrt_status qrt_safetensors_header(const qrt_catalog *catalog, char **out, size_t *bytes)
{
    size_t text_bytes = 0;
    char *text = qrt_json_print(describe(catalog), &text_bytes);
    *bytes = qrt_round_up(LENGTH_BYTES + text_bytes, data_alignment(catalog));
    const uint64_t length = *bytes - LENGTH_BYTES;
    *out = text ? qrt_malloc(*bytes, 1) : NULL;
    if (*out) {
        memcpy(*out, &length, LENGTH_BYTES);
        memset(*out + LENGTH_BYTES, ' ', length);
        memcpy(*out + LENGTH_BYTES, text, text_bytes);
    }
    free(text);
    /* Never write what could not be read. */
    return *out ? qrt_json_check_size(*out + LENGTH_BYTES, length, "header") : qrt_fail_memory();
}
