/* Checks weights, and decides from their row ranges whether float16 scales would harm the table. */
#ifndef QRT_QUANT_SURVEY_H
#define QRT_QUANT_SURVEY_H

#include "quant/row_runs.h"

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

/* Adds the run, whose first row has the number `survey->rows`. */
qrt_status qrt_survey_run(qrt_stream *stream, const qrt_row_run *run, void *survey);

#endif
