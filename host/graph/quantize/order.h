/* Order statistics, which a few outliers cannot move. */
#ifndef QRT_GRAPH_QUANTIZE_ORDER_H
#define QRT_GRAPH_QUANTIZE_ORDER_H

#include <stddef.h>

/* The value that sorting would put at `rank`, by quickselect. Reorders the values, which hold no
 * NaN, so that none before `rank` is greater and none after it is less. */
static inline double qrt_select(double *values, size_t count, size_t rank)
{
    const ptrdiff_t k = (ptrdiff_t)rank;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const double pivot = values[k];
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i <= j) {
                const double swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < k ? i : low;
        high = k < i ? j : high;
    }
    return values[rank];
}

/* Reorders the values. The median of none is 0. */
static inline double qrt_median(double *values, size_t count)
{
    if (!count)
        return 0;
    const double upper = qrt_select(values, count, count / 2);
    return count % 2 ? upper : (upper + qrt_select(values, count / 2, count / 2 - 1)) / 2;
}

#endif
