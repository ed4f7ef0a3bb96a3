/* linear, dynamic_linear and conv2d: one kind of op. docs/dense.md has the formulas. */
#ifndef QRT_OPS_DENSE_H
#define QRT_OPS_DENSE_H

#include "ops/op.h"
#include "ops/weights.h"

#include <qrt/conv.h>

extern const qrt_op_class qrt_linear_class, qrt_dynamic_linear_class, qrt_conv2d_class;

#define QRT_DENSE_DTYPES (QRT_SET(QRT_FLOAT32) | QRT_SET(QRT_UINT8) | QRT_SET(QRT_INT8))

/* A vector load may run this far past the end of an op's arrays of floats, and finds zeros. */
#define QRT_DENSE_SLACK 32

typedef struct qrt_dense_op {
    qrt_op base;
    qrt_weights *weights;
    qrt_dtype in_dtype, out_dtype;
    qrt_qparams in_qparams, residual_qparams; /* All zero for floats. */
    bool relu, sums_in_lanes;
    int64_t stride[2], padding[2], dilation[2]; /* A linear layer has 1, 0 and 1. */
    qrt_array stride_list, padding_list, dilation_list;
    const float *alpha, *beta; /* [outputs] */
    bool bounded; /* The input is codes, and no result can pass 2^30 before it is rounded. */
    float gamma;  /* The residual's factor. */
    qrt_array input_scale, input_shift; /* float [inputs], or empty and NULL. */
} qrt_dense_op;

/* Whether a linear layer is faster with its sums in lanes, at any batch size. */
static inline bool qrt_weights_suit_lanes(const qrt_weights_info *w)
{
    return w->dtype == QRT_FLOAT32 && w->outputs <= 12 && w->inputs >= 32 * QRT_MAX(w->outputs, 2);
}

/* Channels come last on both sides. A linear layer has one image, one pixel high and with a pixel
 * for each row. */
typedef struct qrt_dense_extents {
    int64_t images, in[2], out[2];
    int64_t pixels;                /* Output pixels, over all images. */
    int64_t in_stride, out_stride; /* In elements, between pixels. The residual has no gaps. */
} qrt_dense_extents;

qrt_dense_extents qrt_dense_extents_of(const qrt_dense_op *op, const qrt_form *x,
                                       const qrt_form *output);

#endif
