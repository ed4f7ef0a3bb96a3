/* A row-major tensor, seen from one of its axes. */
#ifndef QRT_OPS_ALONG_AXIS_H
#define QRT_OPS_ALONG_AXIS_H

#include "ops/operands.h"

/* It is [outer][length][inner]. */
typedef struct qrt_along_axis {
    size_t outer, length, inner;
} qrt_along_axis;

/* For an axis that qrt_resolve_axis() has accepted. */
static inline int qrt_axis_from_first(int32_t axis, int rank)
{
    return axis < 0 ? axis + rank : axis;
}

static inline qrt_along_axis qrt_view_along(const qrt_form *x, int32_t given)
{
    const int axis = qrt_axis_from_first(given, x->rank);
    qrt_along_axis view = {1, (size_t)x->shape[axis], 1};
    for (int i = 0; i < x->rank; i++)
        if (i != axis)
            *(i < axis ? &view.outer : &view.inner) *= (size_t)x->shape[i];
    return view;
}

#endif
