/* Single elements of any type, as their bits or as integers. */

INLINE uint bytes_of(uint type)
{
    return type == I64 || type == F64 ? 8 : type == F32 || type == I32 ? 4 : 1;
}

/* A float gives its bits, and a bool 0 or 1. */
INLINE long load_element(__global const uchar *at, uint type)
{
    if (bytes_of(type) == 1)
        return type == I8 ? (char)*at : type == B8 ? *at != 0 : *at;
    return bytes_of(type) == 8 ? *(__global const long *)at : *(__global const int *)at;
}

/* Keeps the low bits. */
INLINE void store_element(__global uchar *at, uint type, ulong value)
{
    if (bytes_of(type) == 8)
        *(__global ulong *)at = value;
    else if (bytes_of(type) == 4)
        *(__global uint *)at = (uint)value;
    else
        *at = (uchar)value;
}
