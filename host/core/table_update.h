/* The one update behind with_rows, append, without_keys and deltas. */
#ifndef QRT_CORE_TABLE_UPDATE_H
#define QRT_CORE_TABLE_UPDATE_H

#include "core/table.h"

#include <qrt/update.h>

typedef struct qrt_table_change {
    const int64_t *removed; /* Keys to remove, before anything else. */
    size_t removed_count;
    /* Then each id gets its row of `rows`, which may be NULL. The ids are keys, or else stored
     * rows, of which each is in the table or is the next to append. */
    const int64_t *ids;
    const qrt_table *rows;
    bool must_be_new; /* Refuse a key that the table already has. */
} qrt_table_change;

qrt_status qrt_table_update(const qrt_table *table, const qrt_table_change *change,
                            qrt_table **out);

/* Fails unless `rows` has the table's dim and dtypes. */
qrt_status qrt_check_rows_suit(const qrt_table *table, const qrt_table *rows);

qrt_status qrt_table_append_packed(const qrt_table *table, const qrt_table *rows,
                                   const qrt_tensor *keys, qrt_table **out);

#endif
