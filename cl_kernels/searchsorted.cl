/* A work-item finds where one value belongs. `sorted` is [rows][length], and the `total` values are
 * [rows][count]. */
#include "order.cl"

KERNEL searchsorted(__global const uchar *sorted, ulong sorted_at, __global const uchar *values,
                    ulong values_at, __global long *y, ulong y_at, uint dtype, uint length,
                    ulong count, ulong total, uint right)
{
    const ulong i = get_global_id(0);
    if (i >= total)
        return;
    const ulong first = quotient(i, count) * length;
    const long key = key_at(values + values_at, dtype, i);
    uint position = 0;
    for (uint left = length; left;) {
        const uint half_left = max(left / 2, 1u);
        const long other = key_at(sorted + sorted_at, dtype, first + position + half_left - 1);
        position += other < key || (right && other == key) ? half_left : 0;
        left -= half_left;
    }
    y[y_at + i] = position;
}
