/* Products with a table's packed rows, and the search for the best rows. See docs/search.md.
 *
 * Queries are float32 [..., dim]. The registry dtype is the table's. */
#ifndef QRT_SEARCH_H
#define QRT_SEARCH_H

#include <qrt/op.h>
#include <qrt/table.h>

QRT_BEGIN_DECLS

/* The widest table that these ops take. */
#define QRT_MAX_SEARCH_DIM 65536

/* "table_product": queries, and an optional float32 bias [index_count], give the dot product of
 * each query with each row, as float32 [..., index_count]. A removed row counts as zeros. */
QRT_API qrt_status qrt_table_product_create(const qrt_table *table, qrt_op **out);
QRT_API qrt_status qrt_table_product(qrt_stream *stream, const qrt_table *table,
                                     const qrt_tensor *queries, qrt_tensor **output);

/* Finds the `k` rows with the greatest product for each query, best first. Ties go to the lower
 * row. `scores` is float32 [..., k] and `ids` is int64 [..., k]; both follow the rule for outputs
 * of qrt_op_run(). An id is what a lookup would take: a key if the table has keys, or else an
 * index. Removed rows are never given. Where fewer than `k` rows are left, the rest of the ids are
 * -1 and their scores are minus infinity.
 *
 * `exclude`, which may be NULL, is int32 or int64 [..., n], with ids that each query must not give.
 * Those that the table lacks are ignored. `exclude_lengths`, which may be NULL, is int32 or int64
 * [...], and says how many of its `n` ids count for each query. It is clamped to [0, n]. */
QRT_API qrt_status qrt_search(qrt_stream *stream, const qrt_table *table, const qrt_tensor *queries,
                              int64_t k, const qrt_tensor *exclude,
                              const qrt_tensor *exclude_lengths, qrt_tensor **scores,
                              qrt_tensor **ids);

/* The ops behind qrt_search(), for callers who enqueue. "search" takes queries, exclude and
 * exclude_lengths, and gives int64 [..., k] hits, each of which packs a score and a row.
 * "read_hits" takes those, and gives either part. */
typedef enum qrt_hit_part { QRT_HIT_SCORES, QRT_HIT_IDS } qrt_hit_part;
QRT_API qrt_status qrt_search_create(const qrt_table *table, int64_t k, qrt_op **out);
QRT_API qrt_status qrt_read_hits_create(const qrt_table *table, qrt_hit_part part, qrt_op **out);

QRT_END_DECLS

#endif
