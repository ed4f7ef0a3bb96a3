/* The op "recurrent". docs/recurrent.md has the formulas. */
#ifndef QRT_OPS_RECURRENT_H
#define QRT_OPS_RECURRENT_H

#include "ops/dense.h"

#include <qrt/recurrent.h>

enum { QRT_RECURRENT_STATE = 1, QRT_RECURRENT_LENGTHS };

/* The work of one gate of one unit, in the values of qrt_work. */
#define QRT_GATE_VALUES 10

/* By qrt_cell. Ends with NULL. */
extern const char *const qrt_cell_names[];

typedef struct qrt_recurrent_op {
    qrt_op base;
    qrt_cell cell;
    bool reverse, batch_first;
    int64_t hidden, gates, states;
    qrt_op *product;      /* The linear layer of each step. */
    qrt_weights *weights; /* The weights of `product`. */
} qrt_recurrent_op;

/* The strides of a row-major x, state or result, in floats. */
typedef struct qrt_step_strides {
    int64_t step, sample;
} qrt_step_strides;

static inline qrt_step_strides qrt_step_strides_of(const qrt_recurrent_op *op, const qrt_form *form)
{
    const int64_t inner = form->shape[2], outer = form->shape[1] * inner;
    return op->batch_first ? (qrt_step_strides){inner, outer} : (qrt_step_strides){outer, inner};
}

#endif
