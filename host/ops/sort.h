/* The ops that give the positions of a line's values in order. docs/reductions.md has the order. */
#ifndef QRT_OPS_SORT_H
#define QRT_OPS_SORT_H

#include "ops/along_axis.h"

/* The output's length along the axis says how many positions are wanted. */
typedef struct qrt_sort_op {
    qrt_op base;
    int32_t k; /* Used only by "topk". */
    int32_t axis;
    bool descending;
} qrt_sort_op;

extern const qrt_op_class qrt_topk_class;

#endif
