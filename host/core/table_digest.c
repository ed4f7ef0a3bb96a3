#include "core/table_digest.h"

#include "core/sourced_table.h"

#include <xxhash.h>

static uint64_t hash_bytes(const qrt_table *table, size_t row, const void *bytes)
{
    const uint64_t words[] = {table->info.has_keys ? (uint64_t)qrt_key_of_row(&table->keys, row)
                                                   : row,
                              XXH3_64bits(bytes, table->info.row_bytes)};
    return XXH3_64bits(words, sizeof words);
}

static uint64_t hash_row(const qrt_table *table, size_t row)
{
    return hash_bytes(table, row, qrt_row_at(&table->rows->map, row));
}

static uint64_t hash_rows_from(const qrt_table *table, size_t first)
{
    uint64_t sum = 0;
    for (size_t row = first; row < (size_t)table->info.rows; row++)
        sum += hash_row(table, row);
    return sum;
}

size_t qrt_next_unshared_row(const qrt_table *a, const qrt_table *b, size_t row, size_t *next_key)
{
    if (a->info.has_keys && *next_key <= row)
        *next_key = qrt_rows_next_unshared(a->keys.by_row, b->keys.by_row, row, SIZE_MAX);
    return qrt_rows_next_unshared(a->rows, b->rows, row, a->info.has_keys ? *next_key : SIZE_MAX);
}

void qrt_inherit_row_hashes(const qrt_table *from, qrt_table *to)
{
    uint64_t sum = atomic_load(&((qrt_table *)from)->row_hash_sum);
    if (sum) {
        const size_t end = (size_t)QRT_MIN(from->info.rows, to->info.rows);
        size_t next_key = 0;
        for (size_t row = 0; (row = qrt_next_unshared_row(from, to, row, &next_key)) < end; row++)
            sum += hash_row(to, row) - hash_row(from, row);
        sum += hash_rows_from(to, end) - hash_rows_from(from, end);
    }
    to->row_hash_sum = sum;
}

static uint64_t digest_of(const qrt_table *table, uint64_t sum)
{
    const qrt_table_info *info = &table->info;
    const uint64_t words[] = {
        sum,
        (uint64_t)info->rows,
        (uint64_t)info->dim,
        (uint64_t)info->dtype,
        (uint64_t)info->scale_dtype,
        info->has_keys,
        info->mapping ? XXH3_64bits(info->mapping, (size_t)info->index_count * sizeof(int32_t)) : 0,
    };
    return XXH3_64bits(words, sizeof words);
}

uint64_t qrt_table_digest(const qrt_table *table)
{
    _Atomic uint64_t *known = &((qrt_table *)table)->row_hash_sum;
    uint64_t sum = *known;
    if (!sum)
        *known = sum = hash_rows_from(table, 0);
    return digest_of(table, sum);
}

/* The rows of a source may change, so their sum is not kept. */
typedef struct source_sum {
    const qrt_table *table;
    uint64_t sum;
} source_sum;

static qrt_status add_run(void *user, size_t first, size_t count, const uint8_t *data)
{
    source_sum *s = user;
    for (size_t i = 0; i < count; i++)
        s->sum += hash_bytes(s->table, first + i, data + i * s->table->info.row_bytes);
    return QRT_OK;
}

qrt_status qrt_table_get_version(const qrt_table *table, qrt_table_version *out)
{
    QRT_REQUIRE(table);
    QRT_REQUIRE(out);
    source_sum s = {table, 0};
    if (table->rows->source)
        QRT_TRY(qrt_read_source(table->rows, add_run, &s));
    *out = (qrt_table_version){table->updates, table->rows->source ? digest_of(table, s.sum)
                                                                   : qrt_table_digest(table)};
    return QRT_OK;
}
