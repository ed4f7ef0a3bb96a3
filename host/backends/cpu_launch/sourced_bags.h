/* One run of a table group that has row sources, up to the point where its rows are all in memory.
 * It turns each index into a slot of a cache. If any is missing, gather_rows.c takes over. */
#ifndef QRT_BACKENDS_CPU_LAUNCH_SOURCED_BAGS_H
#define QRT_BACKENDS_CPU_LAUNCH_SOURCED_BAGS_H

#include "backends/cpu_launch/bags.h"
#include "core/sourced_table.h"

/* Where a request finds one source's rows. Rows count from 1, and have the same trailing padding as
 * a table's. */
typedef struct qrt_found_rows {
    uint8_t *data;
    int64_t count;
} qrt_found_rows;

typedef struct qrt_sourced_run {
    const qrt_group_op *group;
    int64_t *starts;          /* The start of each feature's indices, then the end of the last. */
    int32_t *slots;           /* For each index of a feature with a source: see row_slots.h. */
    qrt_source_visit *visits; /* These two have an element for each of the group's sources. */
    qrt_found_rows *rows;
    void *distinct, *gathered; /* What qrt_gather_hits() allocates. */
    size_t gathered_bytes;
} qrt_sourced_run;

/* Gives the request its own memory for the distinct rows that it reads, and points the slots there.
 * It copies the hits, and lists the misses in the visits. */
qrt_status qrt_gather_hits(qrt_sourced_run *run);
void qrt_free_gathered(qrt_sourced_run *run);

#endif
