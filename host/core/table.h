/* A table's storage, and how the rest of the library builds one. */
#ifndef QRT_CORE_TABLE_H
#define QRT_CORE_TABLE_H

#include "core/half.h"
#include "core/keys.h"
#include "core/rows.h"

#include <qrt/table.h>

/* How many indices or keys were outside a table. Its versions share one. */
typedef struct qrt_misses {
    qrt_refs refs;
    _Atomic uint64_t count;
} qrt_misses;

struct qrt_table {
    qrt_refs refs;
    qrt_table_info info;
    qrt_rows *rows;
    qrt_rows *mapping; /* int32, always in one piece. */
    qrt_keys keys;
    qrt_misses *misses;
    uint64_t updates;
    /* The sum of the rows' hashes, or 0 until it is needed: see table_digest.h. */
    _Atomic uint64_t row_hash_sum;
};

/* Whether an index out of range, or an unknown key, is counted and is no error. */
static inline bool qrt_table_counts_misses(const qrt_table_info *info)
{
    return info->skip_bad_indices || info->default_row >= 0;
}

/* The stored row of an index or a key. -1 if it is outside the table, or its row was pruned. */
static inline int64_t qrt_table_row_of(const qrt_table *table, int64_t id)
{
    if (table->info.has_keys)
        return qrt_find_key(&table->keys.index, id);
    if (id < 0 || id >= table->info.index_count)
        return -1;
    return table->mapping ? table->info.mapping[id] : id;
}

/* Whether an index is in range, or a key is known. */
static inline bool qrt_table_knows(const qrt_table *table, int64_t id)
{
    return table->info.has_keys ? qrt_find_key(&table->keys.index, id) >= 0
                                : id >= 0 && id < table->info.index_count;
}

/* A table with its own references to the rows, mapping, keys and misses of `parts`, whose info
 * gives the dim, the dtypes, `skip_bad_indices` and, with keys, the default row. NULL misses start
 * a new count. */
qrt_status qrt_table_assemble(const qrt_table *parts, qrt_table **out);

/* What qrt_table_assemble() needs to make the same table again. It holds no references. */
static inline qrt_table qrt_table_parts(const qrt_table *table)
{
    return (qrt_table){.info = table->info,
                       .rows = table->rows,
                       .mapping = table->mapping,
                       .keys = table->keys,
                       .misses = table->misses,
                       .updates = table->updates,
                       .row_hash_sum = atomic_load(&((qrt_table *)table)->row_hash_sum)};
}

/* float32 at 8 bits, float16 below, and QRT_DTYPE_DEFAULT for float tables. */
qrt_dtype qrt_default_scale_dtype(qrt_dtype dtype);

/* Checks that the dtypes make a table, and replaces QRT_DTYPE_DEFAULT in either. */
qrt_status qrt_settle_table_dtypes(qrt_dtype *dtype, qrt_dtype *scale_dtype);

qrt_status qrt_check_table_size(int64_t rows, int64_t dim);

size_t qrt_code_bytes(qrt_dtype dtype, int64_t dim);
size_t qrt_row_bytes(qrt_dtype dtype, qrt_dtype scale_dtype, int64_t dim);

/* Reads a row's scale and bias from where they are stored. */
static inline void qrt_load_row_params(const uint8_t *at, qrt_dtype scale_dtype, float params[2])
{
    if (scale_dtype == QRT_FLOAT32) {
        memcpy(params, at, 2 * sizeof(float));
        return;
    }
    uint16_t halves[2];
    memcpy(halves, at, sizeof halves);
    params[0] = qrt_half_to_float(halves[0]);
    params[1] = qrt_half_to_float(halves[1]);
}

/* Checks the arguments and allocates. The caller fills `(*out)->rows->data`, then seals. */
qrt_status qrt_table_alloc(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                           qrt_table **out);

/* As qrt_table_alloc(), for rows that lie at `data`, with their zeros after them. Takes over the
 * pages, also on failure. */
qrt_status qrt_table_over_pages(const qrt_table_info *form, qrt_pages pages, uint8_t *data,
                                qrt_table **out);

/* Widens the table's range of scales and biases to cover these rows. It replaces the seal for rows
 * known to be finite. */
void qrt_table_measure(qrt_table *table, int64_t first, int64_t count);

/* Refuses scales, biases or float values that are not finite. On failure it releases the table
 * and sets `*table` to NULL. */
qrt_status qrt_table_seal(qrt_table **table);

/* The rows of `table` under the mapping or keys, and the other lookup settings, of `model`, which
 * has as many rows. */
qrt_status qrt_table_with_lookup_of(const qrt_table *table, const qrt_table *model,
                                    qrt_table **out);

/* Gives a table of the same rows, without a mapping or keys. */
qrt_status qrt_table_unmapped(const qrt_table *table, qrt_table **out);

#endif
