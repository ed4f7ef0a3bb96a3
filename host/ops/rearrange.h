/* cat, stack and index_select. */
#ifndef QRT_OPS_REARRANGE_H
#define QRT_OPS_REARRANGE_H

#include "core/loops.h"
#include "ops/elementwise.h"

extern const qrt_op_class qrt_cat_class, qrt_stack_class, qrt_index_select_class;

typedef struct qrt_cat_op {
    qrt_op base;
    qrt_dtype dtype;
    int32_t axis;
    qrt_array in_scales, in_zero_points; /* float and int64_t; empty without qparams. */
} qrt_cat_op;

/* Elementwise ops, cat and stack run as map steps: one, or one for each input. */
typedef struct qrt_map_step {
    qrt_map map;
    qrt_loops plan;
    /* These two are indexed as the plan's strides. The first input stands in for absent ones. */
    int64_t element_bytes[QRT_LOOP_OPERANDS];
    const qrt_tensor *tensors[QRT_LOOP_OPERANDS];
    int64_t to_offset; /* In bytes, from the output's first element. */
    int64_t count;     /* The number of elements that the loops cover. It may be 0. */
} qrt_map_step;

static inline size_t qrt_map_step_count(const qrt_op *op)
{
    return QRT_MAX(op->list_length, 1);
}

/* Call it for each step in turn, with `*position` first at 0. */
void qrt_plan_map_step(const qrt_op *op, qrt_tensor *const *inputs, const qrt_tensor *output,
                       size_t index, int64_t *position, qrt_map_step *step);

/* True if a cat or stack only copies, and each row of its output is one run of every input. Then
 * the inputs are those runs without gaps, and this gives the number of rows. */
bool qrt_cat_is_plain(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output,
                      size_t *rows);

typedef struct qrt_index_select_op {
    qrt_op base;
    qrt_dtype dtype;
    int32_t axis;
} qrt_index_select_op;

/* A row-major input as [outer][length] runs of adjacent bytes. */
typedef struct qrt_selection {
    int axis;
    size_t outer, length, run_bytes;
} qrt_selection;

qrt_selection qrt_selection_of(const qrt_op *op, const qrt_form *x);

/* For an output of this rank, which `infer` has accepted. */
static inline int qrt_cat_axis(const qrt_op *op, int rank)
{
    const int32_t axis = ((const qrt_cat_op *)op)->axis;
    return axis < 0 ? axis + rank : axis;
}

#endif
