/* pad and upsample_nearest2d: each position of the output copies one of the input, or is filled. */
#ifndef QRT_OPS_RESIZE_H
#define QRT_OPS_RESIZE_H

#include "ops/operands.h"

#include <qrt/resize.h>

extern const qrt_op_class qrt_pad_class, qrt_upsample_nearest2d_class;

typedef struct qrt_resize_op {
    qrt_op base;
    qrt_dtype dtype;
    qrt_array amounts;                       /* Those given, in `amount_storage`. */
    int64_t amount_storage[QRT_MAX_RANK][2]; /* Counted from the last axis. The rest are 0. */
    double value;
    uint64_t fill; /* The value as an element, repeated. */
    qrt_upsample_params upsample;
} qrt_resize_op;

/* What multiplies an output position along `side` (0 or 1) to give the input's. */
float qrt_upsample_scale(const qrt_resize_op *op, int side, int64_t from, int64_t to);

#endif
