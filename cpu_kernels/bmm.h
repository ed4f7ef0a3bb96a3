/* The kernels of bmm. */
#ifndef QRT_CPU_KERNELS_BMM_H
#define QRT_CPU_KERNELS_BMM_H

#include <stddef.h>

/* Strides are in elements, of any sign. `outer` steps to the next row of a, or column of b. */
typedef struct qrt_bmm_operand {
    const float *data;
    ptrdiff_t batch, outer, depth;
} qrt_bmm_operand;

/* The whole of a product, or one block from each of a run of its matrices. */
typedef struct qrt_bmm_args {
    qrt_bmm_operand a, b;
    float *y;
    size_t y_batch, y_row;
    size_t batch, rows, columns, depth; /* None is zero. */
    float *scratch;                     /* Aligned to 32 bytes. */
    const struct qrt_microkernels *microkernels;
} qrt_bmm_args;

/* b is packed in blocks of this depth and width, which are made of panels. */
#define QRT_BMM_BLOCK_DEPTH 256
#define QRT_BMM_BLOCK_COLUMNS 192
#define QRT_BMM_PANEL 16

/* The floats of scratch that a kernel may use. */
static inline size_t qrt_bmm_scratch(size_t columns, size_t depth)
{
    const size_t width = columns < QRT_BMM_BLOCK_COLUMNS ? columns : QRT_BMM_BLOCK_COLUMNS;
    const size_t panels = (width + QRT_BMM_PANEL - 1) / QRT_BMM_PANEL;
    return (panels + 1) * QRT_BMM_PANEL *
           (depth < QRT_BMM_BLOCK_DEPTH ? depth : QRT_BMM_BLOCK_DEPTH);
}

void qrt_bmm_scalar(const qrt_bmm_args *args);
void qrt_bmm_vector(const qrt_bmm_args *args);

#endif
