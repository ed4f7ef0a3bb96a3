/* The kernels that put the positions of a line's values in order. See docs/reductions.md. */
#ifndef QRT_CPU_KERNELS_SORT_H
#define QRT_CPU_KERNELS_SORT_H

#include "cpu_kernels/kernels.h"

/* x is [outer][length][inner], and y is [outer][kept][inner]. */
typedef struct qrt_sort_args {
    const void *x;
    int64_t *y;
    qrt_elem type;
    size_t length, kept, inner; /* None is zero, and `length` fits in int32. */
    bool descending;
} qrt_sort_args;

/* The scratch is this many arrays of 32-bit words, each of qrt_sort_room() items. */
#define QRT_SORT_ARRAYS 8

static inline size_t qrt_sort_room(size_t length)
{
    return (length + 31) / 16 * 16;
}

/* These kernels sort the lines [begin, end), of `outer` * `inner`. The scratch is aligned to a
 * cache line. */
void qrt_sort_scalar(const qrt_sort_args *args, size_t begin, size_t end, void *scratch);
void qrt_sort_vector(const qrt_sort_args *args, size_t begin, size_t end, void *scratch);

#endif
