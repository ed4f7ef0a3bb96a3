/* The kernels of take_along_axis. */
#ifndef QRT_CPU_KERNELS_TAKE_ALONG_AXIS_H
#define QRT_CPU_KERNELS_TAKE_ALONG_AXIS_H

#include "cpu_kernels/kernels.h"

/* x is [outer][length][inner]. The indices and y are [outer][count][inner]. */
typedef struct qrt_take_args {
    const void *x, *indices;
    void *y;
    size_t element_bytes;
    bool wide_indices;           /* int64, not int32. */
    size_t length, count, inner; /* None is zero. */
    atomic_bool *met_bad_index;  /* If it is set, y is unspecified. */
} qrt_take_args;

/* These kernels write the elements [begin, end) of y. */
void qrt_take_along_axis_scalar(const void *take_args, size_t begin, size_t end);
void qrt_take_along_axis_vector(const void *take_args, size_t begin, size_t end);

#endif
