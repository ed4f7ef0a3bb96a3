/* y[o, j, i] = x[o, indices[o, j, i], i], where the middle axis is the op's. */
#ifndef QRT_OPS_TAKE_ALONG_AXIS_H
#define QRT_OPS_TAKE_ALONG_AXIS_H

#include "ops/along_axis.h"

typedef struct qrt_take_op {
    qrt_op base;
    qrt_dtype dtype;
    int32_t axis;
} qrt_take_op;

#endif
