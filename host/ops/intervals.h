/* What can be said of an op's values without running it. */
#ifndef QRT_OPS_INTERVALS_H
#define QRT_OPS_INTERVALS_H

#include "ops/op.h"

#include <math.h>

#define QRT_EVERY_VALUE ((qrt_interval){-INFINITY, INFINITY})
#define QRT_NO_VALUES ((qrt_interval){INFINITY, -INFINITY})

/* The least interval that holds both. */
static inline qrt_interval qrt_interval_hull(qrt_interval a, qrt_interval b)
{
    return (qrt_interval){QRT_MIN(a.low, b.low), QRT_MAX(a.high, b.high)};
}

/* True for an op that only copies, picks or averages its inputs' values, such as cat or a pool. */
bool qrt_op_moves_values(const qrt_op *op);

/* Holds the op's results before they are rounded to codes, if `inputs` holds its inputs. */
qrt_interval qrt_op_output_interval(const qrt_op *op, qrt_interval inputs);

/* Outside this interval the op is flat, to well within one step of an 8-bit result. So clipping its
 * input there loses nothing. */
qrt_interval qrt_op_responsive_interval(const qrt_op *op);

#endif
