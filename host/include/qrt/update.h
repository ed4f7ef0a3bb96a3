/* New versions of a table. docs/table-updates.md gives their costs.
 *
 * Each call leaves `table` as it is, and gives a table that shares the unchanged rows, on the host
 * and on devices. It keeps the mapping or keys, the default row, `skip_bad_indices` and the counts.
 * Any thread may call these while others use the table. Ids and keys are int32 or int64 vectors on
 * the host. */
#ifndef QRT_UPDATE_H
#define QRT_UPDATE_H

#include <qrt/table.h>

QRT_BEGIN_DECLS

/* Gives each id the matching row of the float [count, dim] `weights`, quantized to the table's
 * dtypes. An id is what a lookup takes: a row, a mapped index or a key. An unknown key is added.
 * If an id is repeated, its last row wins. */
QRT_API qrt_status qrt_table_with_rows(qrt_stream *stream, const qrt_table *table,
                                       const qrt_tensor *ids, const qrt_tensor *weights,
                                       qrt_table **out);

/* As qrt_table_with_rows(), with the stored rows of a table that has the same dim and dtypes. */
QRT_API qrt_status qrt_table_with_packed_rows(const qrt_table *table, const qrt_tensor *ids,
                                              const qrt_table *rows, qrt_table **out);

/* Adds rows, which answer to the next indices. A table with keys needs a new key for each, and
 * for other tables `keys` is NULL. */
QRT_API qrt_status qrt_table_append(qrt_stream *stream, const qrt_table *table,
                                    const qrt_tensor *weights, const qrt_tensor *keys,
                                    qrt_table **out);

/* Removes keys and their rows, but never the default row. The last rows move into the gaps. */
QRT_API qrt_status qrt_table_without_keys(const qrt_table *table, const qrt_tensor *keys,
                                          qrt_table **out);

/* Gives the same version with its rows contiguous, at qrt_table_info.data. Copies them if need
 * be. */
QRT_API qrt_status qrt_table_compact(const qrt_table *table, qrt_table **out);

/* Names a version, in any process and after saving. */
typedef struct qrt_table_version {
    uint64_t updates; /* How many updates led to it. */
    /* A hash of its dim, dtypes, rows, and mapping or keys. The order of keyed rows, the default
     * row and `skip_bad_indices` are not part of it. */
    uint64_t digest;
} qrt_table_version;

/* The first call reads the whole table. Versions made after that hash only their changes. */
QRT_API qrt_status qrt_table_get_version(const qrt_table *table, qrt_table_version *out);

QRT_END_DECLS

#endif
