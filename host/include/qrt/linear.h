/* Matrix products with bias, residual, ReLU and requantization fused in. See docs/dense.md.
 *
 * The inputs are "x" and an optional "residual", which has the output's dtype and shape and is
 * added before the ReLU. An input that has qparams must have the op's. The registry dtype is that
 * of x. Making an op is cheap: it retains the weights and folds two floats for each output. */
#ifndef QRT_LINEAR_H
#define QRT_LINEAR_H

#include <qrt/op.h>
#include <qrt/weights.h>

QRT_BEGIN_DECLS

/* The order in which a linear layer with float weights adds its products. Integer sums are exact.
 */
typedef enum qrt_sum_order {
    QRT_SUM_ORDER_AUTO, /* By the shape of the weights alone. */
    QRT_SUM_ORDER_CHAIN,
    QRT_SUM_ORDER_LANES /* Faster for many inputs and few outputs. Not for conv2d. */
} qrt_sum_order;

/* Scales and zero points apply only to quantized operands. */
typedef struct qrt_dense_params {
    size_t size;
    qrt_dtype in_dtype; /* uint8 or int8, for int8 weights. The default is float32. */
    float in_scale;
    int32_t in_zero_point;
    qrt_dtype out_dtype; /* uint8, int8, or by default float32. */
    float out_scale;
    int32_t out_zero_point;
    float residual_scale; /* 0 if the op will be given no residual codes. */
    int32_t residual_zero_point;
    bool relu;
    /* [inputs], finite, and copied. Both or neither, and only for dynamic_linear, which then
     * quantizes fma(x[k], input_scale[k], input_shift[k]) in place of x[k]. */
    const float *input_scale, *input_shift;
    qrt_sum_order sum_order;
} qrt_dense_params;

/* "linear": x [..., inputs] gives [..., outputs]. With int8 weights and a float32 input the op is
 * "dynamic_linear", which quantizes each row of x over that row's own range. NULL `params` give
 * float32 in and out. */
QRT_API qrt_status qrt_linear_create(const qrt_weights *weights, const qrt_dense_params *params,
                                     qrt_op **out);

QRT_END_DECLS

#endif
