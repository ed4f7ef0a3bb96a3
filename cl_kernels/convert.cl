/* Copies and casts. */

/* One element of `size` bytes per work-item. Loop 0 is the innermost, and strides are in bytes. */
KERNEL copy_strided(__global const uchar *from, long from_at, __global uchar *to, long to_at,
                    ulong count, uint size, uint rank, long8 shape, long8 from_strides,
                    long8 to_strides)
{
    ulong rest = get_global_id(0);
    if (rest >= count)
        return;
    for (uint i = 0; i < rank; i++) {
        const ulong outer = rest / (ulong)shape.s0;
        const long position = (long)(rest - outer * (ulong)shape.s0);
        from_at += position * from_strides.s0;
        to_at += position * to_strides.s0;
        rest = outer;
        shape = shape.s12345670;
        from_strides = from_strides.s12345670;
        to_strides = to_strides.s12345670;
    }
    if (size == 1)
        to[to_at] = from[from_at];
    else if (size == 2)
        *(__global ushort *)(to + to_at) = *(__global const ushort *)(from + from_at);
    else if (size == 4)
        *(__global uint *)(to + to_at) = *(__global const uint *)(from + from_at);
    else
        *(__global ulong *)(to + to_at) = *(__global const ulong *)(from + from_at);
}

INLINE uint cast_bits(uint bits, uint from, uint to)
{
    if (from == F16 && (bits & 0x7FFF) > 0x7C00)
        return (bits & 0x8000) << 16 | 0x7FC00000 | (bits & 0x3FF) << 13;
    if (from != F32)
        return from == F16 ? as_uint(from_half(bits)) : bits << 16;
    return to == F16 ? to_half(as_float(bits)) : to == BF16 ? to_bfloat(as_float(bits)) : bits;
}

/* Four elements per work-item. */
KERNEL cast_floats(__global const uchar *x, ulong x_at, __global uchar *y, ulong y_at, ulong count,
                   uint from, uint to)
{
    const ulong i = get_global_id(0);
    x += x_at;
    y += y_at;
    if (4 * i + 4 <= count) {
        const uint4 in = from == F32 ? ((__global const uint4 *)x)[i]
                                     : convert_uint4(((__global const ushort4 *)x)[i]);
        const uint4 out = (uint4)(cast_bits(in.x, from, to), cast_bits(in.y, from, to),
                                  cast_bits(in.z, from, to), cast_bits(in.w, from, to));
        if (to == F32)
            ((__global uint4 *)y)[i] = out;
        else
            ((__global ushort4 *)y)[i] = convert_ushort4(out);
        return;
    }
    for (ulong e = 4 * i; e < count; e++) {
        const uint out =
            cast_bits(from == F32 ? ((__global const uint *)x)[e] : ((__global const ushort *)x)[e],
                      from, to);
        if (to == F32)
            ((__global uint *)y)[e] = out;
        else
            ((__global ushort *)y)[e] = (ushort)out;
    }
}
