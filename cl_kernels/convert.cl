/* Copies, casts, padding and upsampling. */
#include "elements.cl"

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

/* To or from integers, bools and float64, one element per work-item. */
KERNEL cast_elements(__global const uchar *x, ulong x_at, __global uchar *y, ulong y_at,
                     ulong count, uint from, uint to)
{
    const ulong i = get_global_id(0);
    if (i >= count)
        return;
    long whole = load_element(x + x_at + i * bytes_of(from), from);
#ifdef FLOAT64
    const double value = from == F64   ? as_double(whole)
                         : from == F32 ? (double)as_float((int)whole)
                                       : convert_double_rte(whole);
    const long most = to == I32 ? INT_MAX : LONG_MAX;
    const long beyond = isnan(value) ? 0 : value < 0 ? -most - 1 : most;
    store_element(y + y_at + i * bytes_of(to), to,
                  to == F64   ? as_ulong(value)
                  : to == F32 ? as_uint(convert_float_rte(value))
                  : to == B8  ? value != 0
                              : (ulong)(fabs(value) < (double)most ? (long)value : beyond));
#else
    if (from == F32) {
        const float value = as_float((int)whole);
        const long most = to == I32 ? INT_MAX : LONG_MAX;
        const long beyond = isnan(value) ? 0 : value < 0.0f ? -most - 1 : most;
        whole = to == B8 ? value != 0.0f : fabs(value) < (float)most ? (long)value : beyond;
    }
    store_element(y + y_at + i * bytes_of(to), to,
                  to == F32  ? as_uint(convert_float_rte(whole))
                  : to == B8 ? whole != 0
                             : (ulong)whole);
#endif
}

/* A work-item makes `size` bytes of a run. Axis 0 is the innermost. See qrt_resize_args. */
KERNEL resize(__global const uchar *x, ulong x_at, __global uchar *y, ulong y_at, ulong pieces,
              ulong pieces_per_run, uint size, uint rank, long8 from, long8 to, long8 before,
              float8 scale, ulong fill)
{
    const ulong piece = get_global_id(0);
    if (piece >= pieces)
        return;
    ulong rest = quotient(piece, pieces_per_run), source = piece - rest * pieces_per_run;
    bool inside = true;
    for (ulong i = 0, stride = pieces_per_run; i < rank; i++) {
        const ulong outer = quotient(rest, (ulong)to.s0);
        long position = (long)(rest - outer * (ulong)to.s0) - before.s0;
        if (scale.s0 > 0.0f)
            position = min((long)((float)position * scale.s0), from.s0 - 1);
        inside &= position >= 0 && position < from.s0;
        source += (ulong)position * stride;
        stride *= (ulong)from.s0;
        rest = outer;
        from = from.s12345670;
        to = to.s12345670;
        before = before.s12345670;
        scale = scale.s12345670;
    }
    x += x_at + (inside ? source * size : 0);
    y += y_at + piece * size;
    const uint type = size == 8 ? I64 : size == 4 ? I32 : U8;
    if (size == 16)
        *(__global ulong2 *)y = inside ? *(__global const ulong2 *)x : (ulong2)fill;
    else
        store_element(y, type, inside ? (ulong)load_element(x, type) : fill);
}
