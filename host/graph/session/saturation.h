/* Counts the values that each node clips, so that a server can see its inputs drift. */
#ifndef QRT_GRAPH_SESSION_SATURATION_H
#define QRT_GRAPH_SESSION_SATURATION_H

#include "graph/graph.h"
#include "ops/intervals.h"

#include <qrt/stream.h>

/* One node's saturation counts. */
typedef struct qrt_saturation_counter {
    qrt_interval possible; /* Holds every value that the node can give. */
    qrt_interval needed;   /* Its readers cannot tell the values beyond this from its ends. */
    bool makes_codes;
    /* How many ends of the code range mean clipping. If there is one, `ends` holds it twice. */
    int end_count;
    int32_t ends[2];
    uint64_t in_this_run, values_in_this_run;
    _Atomic uint64_t saturated, total; /* Other threads may read them during a run. */
} qrt_saturation_counter;

struct qrt_plan;
struct qrt_step;

/* Sets up the counters of a new plan. */
void qrt_choose_counted_ends(struct qrt_plan *plan);

/* Call it once the step is enqueued, while its codes are in the cache. Only the
 * step's needed rows count, since the others hold stale memory. */
qrt_status qrt_count_saturation(qrt_stream *stream, struct qrt_step *step);

/* Adds a run that has succeeded to the totals. */
void qrt_commit_saturation(struct qrt_plan *plan);

#endif
