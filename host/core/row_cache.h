/* If all its tables fit in a row cache, each has slots of its own. Otherwise the cache divides its
 * budget among their row sizes, in proportion to their bytes, and tables with rows of one size
 * compete for one set of slots. */
#ifndef QRT_CORE_ROW_CACHE_H
#define QRT_CORE_ROW_CACHE_H

#include "core/row_slots.h"

#include <qrt/row_source.h>

/* One table's place in a cache. It retains the cache. */
typedef struct qrt_cache_member qrt_cache_member;

qrt_status qrt_row_cache_join(qrt_row_cache *cache, size_t row_bytes, int64_t rows,
                              qrt_cache_member **out);
void qrt_row_cache_part(qrt_cache_member *member);

/* Gives a reference to the slots that hold the member's rows now, and the key of its row 0. When
 * other tables join, empty slots may replace them. */
qrt_status qrt_row_cache_slots(qrt_cache_member *member, qrt_row_slots **out, uint64_t *first_key);

/* Later callers of qrt_row_cache_slots() find none of the member's rows. */
void qrt_row_cache_forget(qrt_cache_member *member);

#endif
