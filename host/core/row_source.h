/* A row source: the app's callbacks, a share of a cache, and counters. */
#ifndef QRT_CORE_ROW_SOURCE_H
#define QRT_CORE_ROW_SOURCE_H

#include "core/row_cache.h"

/* Retain and release both accept NULL. */
qrt_row_source *qrt_row_source_retain(qrt_row_source *source);
void qrt_row_source_release(qrt_row_source *source);

/* One request's use of one source. */
typedef struct qrt_source_visit {
    qrt_row_source *source;
    qrt_row_slots *slots;
    uint64_t first_key, version;
    uint64_t invalidations; /* If the source's count has grown since, fetched rows may be stale. */

    /* The request's distinct misses, how often it reads each, and room for their rows. */
    const int32_t *rows;
    const uint8_t *uses;
    size_t count;
    uint8_t *to;
} qrt_source_visit;

/* Ending a visit that is all zeros, or that failed to begin, does nothing. */
qrt_status qrt_visit_begin(qrt_row_source *source, qrt_source_visit *visit);
void qrt_visit_end(qrt_source_visit *visit);

/* Fetches the misses of all the visits together, and offers them to the caches. */
qrt_status qrt_fetch_misses(const qrt_source_visit *visits, size_t count);

/* Fetches one visit's rows without counting or caching them. */
qrt_status qrt_fetch_uncached(const qrt_source_visit *visit);

void qrt_count_lookups(qrt_row_source *source, const qrt_slot_counts *counts);

/* The range of magnitudes, as in qrt_rows, of every row that has been fetched. */
void qrt_source_magnitudes(const qrt_row_source *source, float *least, float *greatest);

/* Whether the table has the keys, mapping and default row that its source was made with. */
bool qrt_source_lookup_unchanged(const qrt_table *table);

#endif
