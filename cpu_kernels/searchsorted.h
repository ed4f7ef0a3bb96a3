/* The kernels that find where values belong in sorted sequences. See docs/reductions.md. */
#ifndef QRT_CPU_KERNELS_SEARCHSORTED_H
#define QRT_CPU_KERNELS_SEARCHSORTED_H

#include "cpu_kernels/kernels.h"

/* `sorted` is [rows][length]. The values and y are [rows][count]. */
typedef struct qrt_searchsorted_args {
    const void *sorted, *values;
    int64_t *y;
    qrt_elem type;
    size_t length, count; /* Neither is zero, and `length` fits in int32. */
    bool right;
} qrt_searchsorted_args;

/* These kernels write the elements [begin, end) of y. */
void qrt_searchsorted_scalar(const void *searchsorted_args, size_t begin, size_t end);
void qrt_searchsorted_vector(const void *searchsorted_args, size_t begin, size_t end);

#endif
