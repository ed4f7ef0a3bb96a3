/* Copies between any two layouts of one shape. */
#ifndef QRT_CORE_STRIDED_COPY_H
#define QRT_CORE_STRIDED_COPY_H

#include "core/form.h"

/* A copy as nested loops, outermost first, in the order of the destination's memory. */
typedef struct qrt_copy_loops {
    int rank;
    int64_t shape[QRT_MAX_RANK], from[QRT_MAX_RANK], to[QRT_MAX_RANK];
} qrt_copy_loops;

/* Merges the axes that are adjacent on both sides. */
qrt_copy_loops qrt_plan_copy(const qrt_form *from, const qrt_form *to);

/* In host memory, at any alignment. The two must not overlap. */
void qrt_strided_copy(const qrt_tensor_info *from, const qrt_tensor_info *to);

#endif
