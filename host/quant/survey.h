/* Checks weights, and decides from their row ranges whether float16 scales would harm the table. */
#ifndef QRT_QUANT_SURVEY_H
#define QRT_QUANT_SURVEY_H

#include "runtime/stream.h"

#include <qrt/table.h>

#define QRT_FLOAT_EXPONENTS 256

struct qrt_table_survey {
    qrt_table_params params;
    bool chooses_scale_dtype;
    qrt_op *row_range;
    int64_t rows;
    float worst_harm; /* The greatest error beyond a row's own step that float16 would add. */
    uint64_t steps[QRT_FLOAT_EXPONENTS]; /* Rows, by the exponent of their step. */
};

/* A run of rows, small enough to stay in the cache from one op to the next. */
typedef struct qrt_row_run {
    int64_t first, count;
    qrt_tensor *weights; /* float32 */
    qrt_tensor *ranges;
} qrt_row_run;

/* Surveys checked `weights` run by run, and calls `visit`, if given, with each run. */
qrt_status qrt_survey_walk(qrt_stream *stream, qrt_table_survey *survey, const qrt_tensor *weights,
                           qrt_status (*visit)(qrt_stream *, const qrt_row_run *, void *),
                           void *user);

#endif
