/* The order of values, for the oracles that sort or search. */
#ifndef QRT_CPU_KERNELS_REFERENCE_ORDER_H
#define QRT_CPU_KERNELS_REFERENCE_ORDER_H

#include "cpu_kernels/kernels.h"

#include <math.h>

/* Whether a[i] is less than b[j]. NaN is greater than any number, and equal to any NaN. */
static inline bool qrt_is_less(qrt_elem type, const void *a, size_t i, const void *b, size_t j)
{
    if (type == QRT_I32)
        return ((const int32_t *)a)[i] < ((const int32_t *)b)[j];
    if (type == QRT_I64)
        return ((const int64_t *)a)[i] < ((const int64_t *)b)[j];
    const double first = type == QRT_F32 ? ((const float *)a)[i] : ((const double *)a)[i];
    const double second = type == QRT_F32 ? ((const float *)b)[j] : ((const double *)b)[j];
    return isnan(second) ? !isnan(first) : first < second;
}

#endif
