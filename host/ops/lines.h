/* The ops that work along lines of a tensor: reductions, cumsum, softmax and layer_norm. */
#ifndef QRT_OPS_LINES_H
#define QRT_OPS_LINES_H

#include "ops/operands.h"

extern const qrt_op_class qrt_mean_class, qrt_amax_class, qrt_amin_class, qrt_norm_class;
extern const qrt_op_class qrt_cumsum_class, qrt_softmax_class, qrt_layer_norm_class;

typedef struct qrt_lines_op {
    qrt_op base;
    qrt_dtype dtype;
    qrt_axis_list axes; /* The axes that a line runs along. None means all. */
    bool reduces, keepdim;
    int32_t p;
    float eps;
} qrt_lines_op;

/* A bit for each axis that a line runs along, in an input that `infer` has accepted. */
unsigned qrt_line_axes(const qrt_op *op, int rank);

/* The input as [outer][length][inner], adjacent along `inner`, or along `length` if that is 1. */
typedef struct qrt_lines {
    size_t outer, length, inner;
    int64_t outer_stride, step; /* In elements. */
} qrt_lines;

/* False if the strides of `x` allow no such view. Then `lines` describes a copy of it in the form
 * `gathered`, which the backend must make. */
bool qrt_plan_lines(const qrt_op *op, const qrt_form *x, qrt_lines *lines, qrt_form *gathered);

#endif
