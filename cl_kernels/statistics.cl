/* value_range and histogram of elements of type TYPE. Both work on the bits of floats with integer
 * arithmetic, so they are exact on devices that flush denormals or lack float64. */

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
/* In 32-bit words of the result. */
#define RANGES_AT 6
#define ZEROS_AT 8

/* Rounds to nearest, ties to even. */
INLINE uint narrow_double(ulong bits)
{
    const uint sign = (uint)(bits >> 32) & SIGN;
    const ulong size = bits & LONG_MAX;
    const int exponent = (int)(size >> 52) - (1023 - 127);
    if (exponent >= 255)
        return sign | INFINITE | (size > 0x7FF0000000000000);
    const int dropped = min(29 + max(1 - exponent, 0), 60);
    const ulong digits = (size & 0xFFFFFFFFFFFFF) | 0x10000000000000;
    const ulong rounded =
        (digits + ((ulong)1 << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
    return sign | (((uint)max(exponent - 1, 0) << 23) + (uint)rounded);
}

INLINE uint load_bits(__global const uchar *x, ulong i)
{
    if (TYPE == F64)
        return narrow_double(((__global const ulong *)x)[i]);
    if (TYPE == F32)
        return ((__global const uint *)x)[i];
    const uint narrow = ((__global const ushort *)x)[i];
    return TYPE == F16 ? as_uint(from_half(narrow)) : narrow << 16;
}

/* Keys compare as their floats do, and both zeros have the key 0. */
INLINE int key_of(uint bits)
{
    return bits & SIGN ? -(int)(bits & ~SIGN) : (int)bits;
}

/* Adds to a 64-bit count with 32-bit atomics. */
INLINE void add_count(__global uint *count, uint amount)
{
    if (amount && atomic_add(count, amount) > UINT_MAX - amount)
        atomic_inc(count + 1);
}

/* Zeros the counts, and gives each channel the keys of +inf and -inf. */
KERNEL clear_result(__global int *result, ulong result_at, ulong words, ulong channels)
{
    const ulong i = get_global_id(0), place = i - RANGES_AT;
    if (i < words)
        result[result_at + i] = place < channels       ? (int)INFINITE
                                : place < 2 * channels ? -(int)INFINITE
                                                       : 0;
}

KERNEL keys_to_floats(__global int *result, ulong result_at, ulong channels)
{
    if (get_global_id(0) >= 2 * channels)
        return;
    __global int *key = result + result_at + RANGES_AT + get_global_id(0);
    *key = *key < 0 ? as_int((uint) - *key | SIGN) : *key;
}

/* The input is [rows, channels, run]. `lanes` neighbouring work-items, a power of two, share a
 * channel. `row_parts` times `run_parts` such teams take turns along the other two axes. */
KERNEL find_ranges(__global const uchar *restrict x, ulong x_at, __global int *result,
                   ulong result_at, ulong rows, ulong channels, ulong run, uint lanes,
                   ulong row_parts, ulong run_parts)
{
    __local int2 parts[GROUP_SIZE]; /* The least key, and the greatest negated. */
    const uint me = (uint)get_local_id(0), lane = me % lanes;
    const ulong team = get_global_id(0) / lanes, channel = team % channels, part = team / channels;
    const bool idle = part >= row_parts * run_parts;
    int2 least = (int2)(INFINITE);
    uint nans = 0, negative_infinities = 0, positive_infinities = 0;
    for (ulong row = idle ? rows : part / run_parts; row < rows; row += row_parts)
        for (ulong i = part % run_parts * lanes + lane; i < run; i += run_parts * lanes) {
            const int key = key_of(load_bits(x + x_at, (row * channels + channel) * run + i));
            if (abs(key) < INFINITE)
                least = min(least, (int2)(key, -key));
            nans += abs(key) > INFINITE;
            negative_infinities += key == -(int)INFINITE;
            positive_infinities += key == (int)INFINITE;
        }
    result += result_at;
    add_count((__global uint *)result, nans);
    add_count((__global uint *)result + 2, negative_infinities);
    add_count((__global uint *)result + 4, positive_infinities);
    parts[me] = least;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane || idle)
        return;
    for (uint i = 1; i < lanes; i++)
        least = min(least, parts[me + i]);
    atomic_min(result + RANGES_AT + channel, least.x);
    atomic_max(result + RANGES_AT + channels + channel, -least.y);
}

/* floor(value / 2^exponent), kept within [first, last], for a value that is not zero. */
INLINE int bin_of(uint bits, int exponent, int first, int last)
{
    const uint size = bits & ~SIGN;
    const int stored = (int)(size >> 23);
    if (size >= INFINITE)
        return bits == (SIGN | INFINITE) ? first : last;
    const int digits = (int)((size & 0x7FFFFF) | (stored ? 0x800000 : 0));
    /* Only a normal value can need a shift to the left, and it is then past every bin anyway. */
    const int shift = clamp(exponent + 150 - max(stored, 1), 0, 31);
    return clamp((bits & SIGN ? -digits : digits) >> shift, first, last);
}

/* Each work-group counts the LOCAL_BINS bins from `window` in local memory, and others directly. */
KERNEL count_bins(__global const uchar *restrict x, ulong x_at, __global uint *result,
                  ulong result_at, ulong count, int exponent, int first, int last, int window)
{
    __local uint counts[LOCAL_BINS + 1]; /* The last is for zeros. */
    const uint me = (uint)get_local_id(0);
    __global uint *zeros = result + result_at + ZEROS_AT, *bins = zeros + 2;
    for (uint i = me; i <= LOCAL_BINS; i += GROUP_SIZE)
        counts[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint my_zeros = 0;
    for (ulong i = get_global_id(0); i < count; i += get_global_size(0)) {
        const uint bits = load_bits(x + x_at, i);
        const int bin = bin_of(bits, exponent, first, last);
        if (!(bits & ~SIGN))
            my_zeros++;
        else if ((uint)(bin - window) < LOCAL_BINS)
            atomic_inc(counts + (bin - window));
        else
            add_count(bins + 2 * (bin - first), 1);
    }
    atomic_add(counts + LOCAL_BINS, my_zeros);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = me; i <= LOCAL_BINS; i += GROUP_SIZE)
        add_count(i == LOCAL_BINS ? zeros : bins + 2 * (window + (int)i - first), counts[i]);
}
