/* x is [outer][length][inner]. A work-item writes one element of y, whose last two axes hold
 * `plane` elements. Offsets are in bytes, and so is an element's `size`. */
KERNEL take_along_axis(__global const uchar *restrict x, ulong x_at,
                       __global const uchar *restrict indices, ulong indices_at, uint wide,
                       __global uchar *restrict y, ulong y_at, uint size, ulong count, ulong plane,
                       ulong length, ulong inner, __global uint *restrict records, ulong record)
{
    const ulong at = get_global_id(0);
    if (at >= count)
        return;
    indices += indices_at;
    const ulong index = (ulong)(wide ? ((__global const long *)indices)[at]
                                     : (long)((__global const int *)indices)[at]);
    if (index >= length) {
        atomic_or(records + record, 1);
        return;
    }
    const ulong column = at - quotient(at, inner) * inner;
    x += x_at + ((quotient(at, plane) * length + index) * inner + column) * size;
    y += y_at + at * size;
    if (size == 8)
        *(__global ulong *)y = *(__global const ulong *)x;
    else if (size == 4)
        *(__global uint *)y = *(__global const uint *)x;
    else
        *y = *x;
}
