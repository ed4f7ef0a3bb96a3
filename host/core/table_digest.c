#include "core/table_digest.h"

#include <xxhash.h>

static uint64_t hash_row(const qrt_table *table, size_t row)
{
    const uint64_t words[] = {
        table->info.has_keys ? (uint64_t)qrt_key_of_row(&table->keys, row) : row,
        XXH3_64bits(qrt_row_at(&table->rows->map, row), table->info.row_bytes)};
    return XXH3_64bits(words, sizeof words);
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
    uint64_t sum = atomic_load(&((qrt_table *)from)->row_hashes);
    if (sum) {
        const size_t end = (size_t)QRT_MIN(from->info.rows, to->info.rows);
        size_t next_key = 0;
        for (size_t row = 0; (row = qrt_next_unshared_row(from, to, row, &next_key)) < end; row++)
            sum += hash_row(to, row) - hash_row(from, row);
        sum += hash_rows_from(to, end) - hash_rows_from(from, end);
    }
    to->row_hashes = sum;
}

uint64_t qrt_table_digest(const qrt_table *table)
{
    _Atomic uint64_t *known = &((qrt_table *)table)->row_hashes;
    uint64_t sum = *known;
    if (!sum)
        *known = sum = hash_rows_from(table, 0);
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

qrt_status qrt_table_get_version(const qrt_table *table, qrt_table_version *out)
{
    QRT_REQUIRE(table);
    QRT_REQUIRE(out);
    *out = (qrt_table_version){table->updates, qrt_table_digest(table)};
    return QRT_OK;
}
