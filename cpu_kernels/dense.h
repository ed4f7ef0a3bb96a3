/* One run of a linear or convolution layer. See docs/dense.md. */
#ifndef QRT_CPU_KERNELS_DENSE_H
#define QRT_CPU_KERNELS_DENSE_H

#include "cpu_kernels/kernels.h"

typedef struct qrt_dense_axis {
    int64_t in, out, kernel, stride, padding, dilation;
} qrt_dense_axis;

/* Channels come last. A linear layer is one image, one pixel high, with a pixel for each row. */
typedef struct qrt_dense_args {
    const void *x;
    const void *weights;  /* [groups][outputs][height.kernel][width.kernel][inputs] */
    const void *residual; /* NULL, or of the output's type and without gaps. */
    void *y;
    qrt_elem in_type, weight_type, out_type; /* Floats with int8 weights are quantized by rows. */
    size_t groups, inputs, outputs;          /* Channels are those of one group. */
    qrt_dense_axis height, width;
    size_t pixels;             /* Of the output, over all images. */
    size_t out_stride;         /* In elements, between pixels. */
    const float *alpha, *beta; /* For every output, and 32 more that may be read. */
    float gamma;
    int32_t in_zero_point, residual_zero_point, out_zero_point;
    bool relu;
} qrt_dense_args;

/* Keeps the reciprocal of a row's scale finite. */
#define QRT_LEAST_ROW_SCALE 0x1p-126f

/* Computes output pixels [begin, end). */
void qrt_dense_scalar(const void *dense_args, size_t begin, size_t end);

#endif
