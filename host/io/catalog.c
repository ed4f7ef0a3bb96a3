#include "io/catalog.h"

#include "core/memory.h"
#include "core/table.h"

#include <string.h>

struct qrt_catalog_block {
    struct qrt_catalog_block *next;
    max_align_t data[];
};

void qrt_catalog_clear(qrt_catalog *catalog)
{
    qrt_named_list_clear(&catalog->tensors);
    qrt_named_list_clear(&catalog->tables);
    qrt_named_list_clear(&catalog->metadata);
    json_decref(catalog->graph);
    json_decref(catalog->delta);
    while (catalog->blocks) {
        struct qrt_catalog_block *block = catalog->blocks;
        catalog->blocks = block->next;
        free(block);
    }
}

void *qrt_catalog_alloc(qrt_catalog *catalog, size_t bytes)
{
    struct qrt_catalog_block *block = qrt_calloc(1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->next = catalog->blocks;
    catalog->blocks = block;
    return block->data;
}

static void *keep_bytes(qrt_catalog *catalog, const void *data, size_t bytes)
{
    void *copy = qrt_catalog_alloc(catalog, bytes);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

char *qrt_catalog_keep(qrt_catalog *catalog, const char *text)
{
    return keep_bytes(catalog, text, strlen(text) + 1);
}

/* An axis of length 0 does not excuse the others: readers multiply any of them. */
qrt_status qrt_count_stored_bytes(qrt_file_tensor *tensor)
{
    int64_t bytes = qrt_dtype_bits(tensor->dtype) / 8;
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        empty |= tensor->shape[axis] == 0;
        if (__builtin_mul_overflow(bytes, QRT_MAX(tensor->shape[axis], 1), &bytes))
            return qrt_fail(QRT_ERR_ARGUMENT, "tensor \"%.200s\" has a shape of over 2^63 bytes",
                            tensor->name);
    }
    tensor->bytes = empty ? 0 : (uint64_t)bytes;
    return QRT_OK;
}

qrt_status qrt_catalog_add_tensor(qrt_catalog *catalog, const char *name, qrt_dtype dtype,
                                  const int64_t *shape, int rank, qrt_entry **out)
{
    qrt_entry *entry = *out = qrt_catalog_alloc(catalog, sizeof *entry);
    if (!entry)
        return QRT_ERR_MEMORY;
    entry->tensor = (qrt_file_tensor){
        .name = qrt_catalog_keep(catalog, name),
        .dtype = dtype,
        .type = qrt_dtype_name(dtype),
        .rank = rank,
        .shape = keep_bytes(catalog, shape, (size_t)rank * sizeof *shape),
    };
    if (!entry->tensor.name || !entry->tensor.shape)
        return QRT_ERR_MEMORY;
    QRT_TRY(qrt_count_stored_bytes(&entry->tensor));
    return qrt_named_list_add(&catalog->tensors, entry, "tensor");
}

qrt_status qrt_catalog_add_table(qrt_catalog *catalog, const qrt_file_table *table)
{
    qrt_file_table *copy = keep_bytes(catalog, table, sizeof *table);
    if (!copy)
        return QRT_ERR_MEMORY;
    copy->name = qrt_catalog_keep(catalog, table->name);
    return copy->name ? qrt_named_list_add(&catalog->tables, copy, "table") : QRT_ERR_MEMORY;
}

qrt_status qrt_catalog_add_metadata(qrt_catalog *catalog, const char *key, const char *value)
{
    qrt_file_metadata *pair = qrt_catalog_alloc(catalog, sizeof *pair);
    if (!pair)
        return QRT_ERR_MEMORY;
    *pair = (qrt_file_metadata){qrt_catalog_keep(catalog, key), qrt_catalog_keep(catalog, value)};
    if (!pair->key || !pair->value)
        return QRT_ERR_MEMORY;
    return qrt_named_list_add(&catalog->metadata, pair, "key");
}

qrt_status qrt_table_stored_form(qrt_file_table *table, int64_t rows, qrt_dtype *dtype,
                                 int64_t *columns)
{
    QRT_TRY(qrt_check_table_size(rows, table->dim));
    QRT_TRY(qrt_settle_table_dtypes(&table->dtype, &table->scale_dtype));
    const bool floats = table->scale_dtype == QRT_DTYPE_DEFAULT;
    *dtype = floats ? table->dtype : QRT_UINT8;
    *columns =
        floats ? table->dim : (int64_t)qrt_row_bytes(table->dtype, table->scale_dtype, table->dim);
    return QRT_OK;
}
