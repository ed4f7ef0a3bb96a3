/* A row cache divides its budget among the row sizes of its tables, in proportion to their bytes.
 * Tables with rows of one size compete for one set of slots. */
#ifndef QRT_CORE_ROW_CACHE_H
#define QRT_CORE_ROW_CACHE_H

#include "core/row_slots.h"

#include <qrt/row_source.h>

typedef struct qrt_cache_share qrt_cache_share;

/* Counts a table in, and retains the cache until it is counted out. */
qrt_status qrt_row_cache_join(qrt_row_cache *cache, size_t row_bytes, int64_t rows,
                              qrt_cache_share **out);
void qrt_row_cache_part(qrt_cache_share *share, int64_t rows);

/* The first of `count` keys that the cache has never given out. */
uint64_t qrt_row_cache_new_keys(qrt_row_cache *cache, int64_t count);

/* Gives a reference to the share's present slots. When tables join, empty ones may replace them. */
qrt_status qrt_row_cache_slots(qrt_cache_share *share, qrt_row_slots **out);

#endif
