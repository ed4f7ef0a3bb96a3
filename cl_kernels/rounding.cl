/* DIVIDE and ROOT, correctly rounded, as the host's are.
 *
 * OpenCL allows an error of a few ulp unless the device promises better. Those that do not promise
 * it compute in integers. Going through double would not do: compilers narrow that back to float.
 */
#ifdef EXACT_DIVIDE
#define DIVIDE(a, b) ((a) / (b))
#define ROOT(a) sqrt(a)
#else
#define DIVIDE(a, b) divide_in_integers(a, b)
#define ROOT(a) root_in_integers(a)

INLINE bool is_finite_and_not_zero(float x)
{
    return (as_uint(x) & 0x7FFFFFFF) - 1 < 0x7F7FFFFF;
}

/* When the other operand is zero, infinite or NaN, only x's sign matters, and every device is
 * exact. */
INLINE float one_if_ordinary(float x)
{
    return is_finite_and_not_zero(x) ? copysign(1.0f, x) : x;
}

/* The significand, in [2^23, 2^24), and the biased exponent, which is below 1 for a denormal. */
INLINE int2 split_float(float x)
{
    const int magnitude = as_int(x) & 0x7FFFFFFF, shift = max(clz(magnitude) - 8, 0);
    return (int2)((magnitude << shift & 0x7FFFFF) | 0x800000, max(magnitude >> 23, 1) - shift);
}

/* Rounds to nearest even. `bits` is a significand with two more places, in [2^25, 2^26). */
INLINE float join_float(uint bits, bool has_remainder, int exponent)
{
    const uint dropped = min(2 + max(1 - exponent, 0), 27), kept = bits >> dropped;
    const uint rest = (bits | has_remainder) - (kept << dropped);
    const uint rounded = kept + (rest + (kept & 1) > 1u << (dropped - 1));
    return exponent > 254 ? INFINITY : as_float(((uint)max(exponent - 1, 0) << 23) + rounded);
}

float divide_in_integers(float a, float b)
{
    if (!is_finite_and_not_zero(a) || !is_finite_and_not_zero(b))
        return one_if_ordinary(a) / one_if_ordinary(b);
    const int2 top = split_float(a), bottom = split_float(b);
    const int borrow = top.x < bottom.x;
    uint rest = top.x << borrow, bits = 0;
    LOOP for (int place = 0; place < 26; place++)
    { /* Long division, in base 2. */
        const bool fits = rest >= (uint)bottom.x;
        bits = 2 * bits + fits;
        rest = 2 * (fits ? rest - bottom.x : rest);
    }
    const float magnitude = join_float(bits, rest != 0, top.y - bottom.y + 127 - borrow);
    return as_float(as_uint(magnitude) | ((as_uint(a) ^ as_uint(b)) & 0x80000000));
}

float root_in_integers(float a)
{
    if (!is_finite_and_not_zero(a) || signbit(a))
        return sqrt(one_if_ordinary(a));
    const int2 parts = split_float(a);
    const int doubled_exponent = parts.y + 127;
    const ulong square = (ulong)parts.x << (27 + (doubled_exponent & 1));
    ulong bits = (uint)sqrt((float)square); /* Within a few steps of the integer root. */
    while (bits * bits > square)
        bits--;
    while ((bits + 1) * (bits + 1) <= square)
        bits++;
    return join_float((uint)bits, bits * bits != square, doubled_exponent / 2);
}
#endif
