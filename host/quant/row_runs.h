/* Goes over float weights a run of rows at a time. */
#ifndef QRT_QUANT_ROW_RUNS_H
#define QRT_QUANT_ROW_RUNS_H

#include "runtime/stream/stream.h"

/* A run of rows, small enough to stay in the cache from one op to the next. */
typedef struct qrt_row_run {
    int64_t first, count;
    qrt_tensor *weights; /* Row-major float32. */
} qrt_row_run;

/* Calls `visit` with each run of checked `weights`. */
qrt_status qrt_walk_runs(qrt_stream *stream, const qrt_tensor *weights,
                         qrt_status (*visit)(qrt_stream *, const qrt_row_run *, void *),
                         void *user);

#endif
