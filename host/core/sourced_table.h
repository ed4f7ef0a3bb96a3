/* What the rest of the library needs for tables whose rows are not in memory. */
#ifndef QRT_CORE_SOURCED_TABLE_H
#define QRT_CORE_SOURCED_TABLE_H

#include "core/row_source.h"
#include "core/table.h"

/* Fails if the table has a row source. `action` is such as "update a table". */
qrt_status qrt_require_rows_in_memory(const qrt_table *table, const char *action);

/* Passes all the rows to `take`, a few megabytes at a time, and leaves the cache alone. */
qrt_status qrt_read_source(const qrt_rows *rows,
                           qrt_status (*take)(void *user, size_t first, size_t count,
                                              const uint8_t *data),
                           void *user);

/* Gives a copy of the table with all its rows read into memory. */
qrt_status qrt_copy_from_source(const qrt_table *table, qrt_table **out);

/* A plain table over borrowed rows, for the host's kernels. It needs no release. */
typedef struct qrt_table_view {
    qrt_table table;
    qrt_rows rows;
    qrt_store home;
} qrt_table_view;

/* `form` gives the rows, dim, dtypes and `skip_bad_indices`. */
void qrt_table_view_over(const qrt_table_info *form, uint8_t *data, qrt_table_view *view);

#endif
