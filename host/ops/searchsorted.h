/* The ops that find where values belong in a sorted sequence. docs/reductions.md has the search. */
#ifndef QRT_OPS_SEARCHSORTED_H
#define QRT_OPS_SEARCHSORTED_H

#include "ops/operands.h"

typedef struct qrt_searchsorted_op {
    qrt_op base;
    bool right;
} qrt_searchsorted_op;

/* Each run of `count` values is looked for in one sequence of `length`. */
typedef struct qrt_sorted_operands {
    const qrt_tensor *sorted, *values;
    size_t length, count;
} qrt_sorted_operands;

qrt_sorted_operands qrt_sorted_operands_of(const qrt_op *op, qrt_tensor *const *inputs);

#endif
