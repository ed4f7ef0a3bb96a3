/* Convolution, with the inputs and fusions that qrt/linear.h describes. */
#ifndef QRT_CONV_H
#define QRT_CONV_H

#include <qrt/linear.h>

QRT_BEGIN_DECLS

/* The greatest stride, padding and dilation. */
#define QRT_MAX_CONV_STEP 65535

/* Each pair is height, width. */
typedef struct qrt_conv2d_params {
    size_t size;
    int32_t stride[2];   /* 0 means 1. */
    int32_t padding[2];  /* On both sides, with the value zero. */
    int32_t dilation[2]; /* 0 means 1. */
} qrt_conv2d_params;

/* "conv2d": x [N, C, H, W] gives [N, outputs, H', W']. A new output has its channels last in
 * memory. x and the output may be slices of the channels of such a tensor; other layouts cost a
 * copy. Codes take int8 weights, and float32 takes float32. Both params may be NULL. */
QRT_API qrt_status qrt_conv2d_create(const qrt_weights *weights, const qrt_conv2d_params *window,
                                     const qrt_dense_params *params, qrt_op **out);

QRT_END_DECLS

#endif
