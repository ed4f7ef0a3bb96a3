/* A table group in parts, one for each device of its plan. To the rest of the runtime it is an op
 * on "cpu": its operands are on the host, and it has finished when its kernel entry returns. */
#ifndef QRT_RUNTIME_SPREAD_SPREAD_H
#define QRT_RUNTIME_SPREAD_SPREAD_H

#include "ops/embedding.h"
#include "runtime/stream/stream.h"

#include <qrt/table_plan.h>

typedef struct qrt_group_part {
    size_t device_index;
    qrt_op *op;
    const size_t *features; /* For each feature of `op`, its number in the whole group. */
    double share_of_lookups, share_of_columns;
} qrt_group_part;

/* Immutable. A new plan makes a new one, while calls that hold the old one finish. */
typedef struct qrt_spread {
    qrt_refs refs;
    size_t part_count;
    qrt_group_part parts[QRT_MAX_DEVICES];
    size_t features[];
} qrt_spread;

/* `earlier`, which may be NULL, gives the parts that have not changed. */
qrt_status qrt_spread_create(const qrt_group_op *group, const double *lookups,
                             const qrt_table_plan *plan, size_t gpu_count,
                             const qrt_spread *earlier, qrt_spread **out);
void qrt_spread_release(qrt_spread *spread);

/* Predicts the slowest part, after the launches that the host makes one by one. */
double qrt_spread_seconds(qrt_context *context, const qrt_spread *spread, const qrt_call *call);

/* A part whose upload fails is left to the CPU, and the next plan takes note of why. */
void qrt_spread_upload(qrt_stream *stream, const qrt_spread *spread);

/* For whoever chooses devices ahead of the calls: true if this op is a table group that should be
 * left to "auto", because it is spread or no one GPU has room for it now. May start the drivers. */
bool qrt_context_spreads(qrt_context *context, const qrt_op *op);

static inline bool qrt_may_spread(const qrt_stream *stream, const qrt_op *op)
{
    return op->type == &qrt_embedding_bag_class && ((const qrt_group_op *)op)->tables.count > 1 &&
           !stream->device && !stream->context->forced;
}

/* Returns false to leave the call to qrt_place(). Otherwise it has made the stream's decision, and
 * may have set `stream->spread`. A warm-up waits for other threads, and spreads any batch. */
bool qrt_choose_spread(qrt_stream *stream, const qrt_call *call, bool is_warm_up);

void qrt_drop_spread(qrt_stream *stream);

/* The stream's own stream for one device, with its settings. */
qrt_status qrt_stream_lane(qrt_stream *stream, size_t device_index, qrt_stream **out);

/* True if the part's GPU has its tables, and has not failed. */
bool qrt_part_is_ready(const qrt_context *context, const qrt_group_part *part);

bool qrt_spread_has_a_ready_part(const qrt_context *context, const qrt_spread *spread);

/* Fills `starts` with where each bag starts, and then the last one's end. Returns false for bad
 * offsets or lengths. The bounds are row-major and aligned on the host. */
bool qrt_find_bag_starts(const qrt_group_op *group, qrt_tensor *const *inputs, int32_t *starts);

/* Runs `queue->stream->spread`. */
qrt_status qrt_run_spread(qrt_queue *queue, const qrt_launch *launch);

#endif
