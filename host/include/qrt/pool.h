/* "max_pool2d", "avg_pool2d", "adaptive_max_pool2d" and "adaptive_avg_pool2d" on float32, uint8 or
 * int8, which is their registry dtype. docs/pointwise.md has the formulas.
 *
 * The input is [N, C, H, W]. Its strides say whether channels come first or last, and a new output
 * has the same layout. */
#ifndef QRT_POOL_H
#define QRT_POOL_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

/* Pairs are (height, width). A field that the op does not use must be zero. */
typedef struct qrt_pool2d_params {
    size_t size;
    int32_t kernel[2];
    int32_t stride[2];      /* 0 means the kernel's size. */
    int32_t padding[2];     /* At most half the kernel. */
    int32_t dilation[2];    /* "max_pool2d" only. 0 means 1. */
    int32_t output_size[2]; /* The adaptive ops, which use nothing above. 0 means the input's. */
    bool ceil_mode;         /* A last window may hang over the edge. */
    bool exclude_padding;   /* "avg_pool2d" only: padding does not count in the divisor. */
    int32_t divisor;        /* "avg_pool2d" only. 0 means the window's size. */
    /* The output qparams of a quantized average. All zero keeps the input's, as max pooling always
     * does. */
    float out_scale;
    int32_t out_zero_point;
} qrt_pool2d_params;

/* `input` is per tensor, and NULL for float32. */
QRT_API qrt_status qrt_pool2d_create(const char *name, qrt_dtype dtype, const qrt_qparams *input,
                                     const qrt_pool2d_params *params, qrt_op **out);

/* Takes the dtype and the qparams from `x`. */
QRT_API qrt_status qrt_pool2d(qrt_stream *stream, const char *name, const qrt_tensor *x,
                              const qrt_pool2d_params *params, qrt_tensor **output);

QRT_END_DECLS

#endif
