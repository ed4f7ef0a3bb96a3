/* Maxima and averages over the windows of an image. */
#ifndef QRT_OPS_POOL_H
#define QRT_OPS_POOL_H

#include "ops/operands.h"

#include <qrt/pool.h>

typedef struct qrt_pool_op {
    qrt_op base;
    qrt_dtype dtype;
    qrt_qparams in_qparams;
    qrt_pool2d_params params; /* With stride and dilation filled in. An adaptive kernel is 0. */
    bool average;
    float factor; /* The input's scale over the output's. */
} qrt_pool_op;

#endif
