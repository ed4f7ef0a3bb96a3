/* What the kernels of every backend call a reduction. */
#ifndef QRT_BACKENDS_TOTALS_H
#define QRT_BACKENDS_TOTALS_H

#include "cpu_kernels/functions.h"
#include "ops/lines.h"

static inline qrt_total qrt_total_of(const qrt_lines_op *op)
{
    const qrt_total totals[] = {[QRT_REDUCE_SUM] = QRT_TOTAL_SUM,
                                [QRT_REDUCE_MEAN] = QRT_TOTAL_MEAN,
                                [QRT_REDUCE_AMAX] = QRT_TOTAL_GREATEST,
                                [QRT_REDUCE_AMIN] = QRT_TOTAL_LEAST,
                                [QRT_REDUCE_NORM] =
                                    op->p == 1 ? QRT_TOTAL_NORM_1 : QRT_TOTAL_NORM_2};
    return totals[op->reduces ? op->base.type - qrt_reduce_classes : QRT_REDUCE_SUM];
}

#endif
