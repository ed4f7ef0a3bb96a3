/* The key of element `i`: an integer that has the value's place in the order. Both zeros give 0,
 * and every NaN gives the greatest key. */
INLINE long key_at(__global const uchar *x, uint dtype, ulong i)
{
    const bool wide = dtype == I64 || dtype == F64;
    const long bits = wide ? ((__global const long *)x)[i] : (long)((__global const int *)x)[i];
    if (dtype == I32 || dtype == I64)
        return bits;
    const long size = bits & (wide ? LONG_MAX : (long)INT_MAX);
    if (size > (wide ? 0x7FF0000000000000L : 0x7F800000L))
        return LONG_MAX;
    return bits < 0 ? -size : size;
}
