/* The arguments of reductions, cumsum, softmax and layer_norm. A line is the values along the
 * reduced axis. See docs/reductions.md. */
#ifndef QRT_CPU_KERNELS_LINES_H
#define QRT_CPU_KERNELS_LINES_H

#include "cpu_kernels/functions.h"
#include "cpu_kernels/kernels.h"

/* x is [outer][length][inner], and adjacent along `inner`, or along `length` if `inner` is 1. The
 * output has no gaps: it is [outer][inner] for a reduction. The other kernels' x has none either.
 */
typedef struct qrt_lines_args {
    const void *x;
    void *y;
    qrt_elem type;
    size_t outer, length, inner;
    ptrdiff_t outer_stride, step; /* In elements. */
    /* If not 0, each row of a float32 sum comes in pieces of this length, so far apart. */
    size_t piece;
    ptrdiff_t piece_stride;
    qrt_total total;            /* Which reduction. */
    const float *weight, *bias; /* For layer_norm: [length], or NULL. */
    float eps;
    bool is_partial; /* The lines are blocks of longer ones: their totals are for `join_blocks`. */
} qrt_lines_args;

static inline bool qrt_ignores_order(qrt_total total, qrt_elem type)
{
    return total >= QRT_TOTAL_GREATEST || type == QRT_I32 || type == QRT_I64;
}

/* The kernels' units are groups of this many neighbouring lines, or fewer at an end. */
#define QRT_GROUP_LINES 8

static inline size_t qrt_line_groups(const qrt_lines_args *a)
{
    const size_t side = a->inner == 1 ? a->outer : a->inner;
    return (side + QRT_GROUP_LINES - 1) / QRT_GROUP_LINES * (a->inner == 1 ? 1 : a->outer);
}

void qrt_reduce_scalar(const void *lines_args, size_t begin, size_t end);
void qrt_cumsum_scalar(const void *lines_args, size_t begin, size_t end);
void qrt_softmax_scalar(const void *lines_args, size_t begin, size_t end);
void qrt_layer_norm_scalar(const void *lines_args, size_t begin, size_t end);

void qrt_reduce_vector(const void *lines_args, size_t begin, size_t end);
/* The parts of that and of softmax for rows of floats, which are 256 bits wide everywhere. */
void qrt_reduce_rows_vector(const qrt_lines_args *args, size_t begin, size_t end);
void qrt_softmax_rows_vector(const qrt_lines_args *args, size_t begin, size_t end);
/* Concludes `inner` sums of `length` floats. x is their blocks' totals: [block][inner]. */
void qrt_join_blocks_vector(const qrt_lines_args *args);
void qrt_cumsum_vector(const void *lines_args, size_t begin, size_t end);
void qrt_softmax_vector(const void *lines_args, size_t begin, size_t end);
void qrt_layer_norm_vector(const void *lines_args, size_t begin, size_t end);

#endif
