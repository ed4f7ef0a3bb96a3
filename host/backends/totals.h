/* What the kernels of every backend call a reduction. */
#ifndef QRT_BACKENDS_TOTALS_H
#define QRT_BACKENDS_TOTALS_H

#include "cpu_kernels/functions.h"
#include "ops/lines.h"

static inline qrt_total qrt_total_of(const qrt_lines_op *op)
{
    const qrt_op_class *type = op->base.type;
    if (type == &qrt_norm_class)
        return op->p == 1 ? QRT_TOTAL_NORM_1 : QRT_TOTAL_NORM_2;
    if (type == &qrt_amax_class || type == &qrt_amin_class)
        return type == &qrt_amax_class ? QRT_TOTAL_GREATEST : QRT_TOTAL_LEAST;
    return type == &qrt_mean_class ? QRT_TOTAL_MEAN : QRT_TOTAL_SUM;
}

#endif
