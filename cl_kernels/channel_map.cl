/* quantize, dequantize, batch_norm and scale_channels, as QUANTIZE, DEQUANTIZE, NORMALIZE or SCALE
 * says, on codes of type CODES. Work-items stride over vectors of LANES elements. */

#if CODES == U8
#define CODE uchar
#elif CODES == I8
#define CODE char
#elif CODES == F32
#define CODE float
#else
#define CODE int
#endif

#ifdef QUANTIZE
#define IN float
#else
#define IN CODE
#endif
#ifdef DEQUANTIZE
#define OUT float
#else
#define OUT CODE
#endif

#define LOWEST (CODES == U8 ? 0 : CODES == I8 ? -128 : INT_MIN)
#define HIGHEST (CODES == U8 ? 255 : CODES == I8 ? 127 : INT_MAX)

INLINE float centered_codes(int code, int zero_point)
{
    if (CODES == I32)
        return convert_float_rte((long)code - zero_point);
    return as_float(code + (ROUNDER_BITS - zero_point)) - ROUNDER;
}

INLINE int code_of(float value, int zero_point, int lowest)
{
    if (CODES != I32)
        return narrow_code(value, zero_point, lowest, HIGHEST);
    const long code = convert_long_rte(limit(value, -0x1p33f, 0x1p33f)) + zero_point;
    return (int)clamp(code, (long)lowest, (long)HIGHEST);
}

/* `term` holds a zero point, or the bits of beta or a divisor. `points` is (the input's zero point,
 * the output's, the lowest code). */
INLINE OUT map_one(IN x, float factor, int term, int4 points)
{
#if defined(QUANTIZE)
    return (OUT)code_of(zero_if_nan(x * factor), term, LOWEST);
#elif defined(SCALE)
    return DIVIDE(x * factor, as_float(term));
#elif defined(DEQUANTIZE)
    return centered_codes(x, term) * factor;
#elif CODES == F32
    const float y = fma(factor, x, as_float(term));
    return points.z == 0 && y < 0.0f ? 0.0f : y;
#else
    return (OUT)code_of(fma(factor, centered_codes(x, points.x), as_float(term)), points.y,
                        points.z);
#endif
}

INLINE void map_vector(__global const IN *x, __global OUT *y, ulong left, const float *factors,
                       const int *terms, int4 points)
{
    if (left < LANES) {
        UNROLL for (uint j = 0; j < LANES; j++)
        {
            if (j < left)
                y[j] = map_one(x[j], factors[j], terms[j], points);
        }
        return;
    }
#if LANES == 16
    /* Bytes travel as whole words, so that a vector is one load and one store. */
    uint in[4], out[4] = {0, 0, 0, 0};
    vstore4(*(__global const uint4 *)x, 0, in);
    UNROLL for (int j = 0; j < LANES; j++) out[j / 4] |=
        (uint)(uchar)map_one((IN)(in[j / 4] >> j % 4 * 8), factors[j], terms[j], points)
        << j % 4 * 8;
    *(__global uint4 *)y = (uint4)(out[0], out[1], out[2], out[3]);
#else
    const JOIN(IN, 4) in = *(__global const JOIN(IN, 4) *)x;
    *(__global JOIN(OUT, 4) *)y = (JOIN(OUT, 4))(
        map_one(in.x, factors[0], terms[0], points), map_one(in.y, factors[1], terms[1], points),
        map_one(in.z, factors[2], terms[2], points), map_one(in.w, factors[3], terms[3], points));
#endif
}

/* Element e has channel e / run % channels. `constants` holds the factors, then from `terms_at` the
 * terms, each wrapping around past the last channel. `y` may be `x`. */
KERNEL map_channels(__global const uchar *x_buffer, ulong x_at, __global uchar *y_buffer,
                    ulong y_at, ulong count, ulong run, uint channels, ulong items,
                    __global const int *restrict constants, ulong terms_at, int4 points,
                    ulong stride_in_run, uint stride_channels)
{
    if (get_global_id(0) >= items)
        return;
    __global const IN *x = (__global const IN *)(x_buffer + x_at);
    __global OUT *y = (__global OUT *)(y_buffer + y_at);
    const ulong stride = items * LANES;
    ulong e = get_global_id(0) * LANES, in_run = e % run;
    uint channel = (uint)(e / run % channels);
    float factors[LANES];
    int terms[LANES];

    /* With short runs the host makes the stride a whole number of periods, so the constants stay
     * in registers. */
    if (run < LANES) {
        UNROLL for (uint j = 0; j < LANES; j++)
        {
            const uint c = channel + ((uint)in_run + j) / (uint)run;
            factors[j] = as_float(constants[c]);
            terms[j] = constants[terms_at + c];
        }
        for (; e < count; e += stride)
            map_vector(x + e, y + e, count - e, factors, terms, points);
        return;
    }
    for (; e < count; e += stride) {
        const uint own = (uint)min(run - in_run, (ulong)LANES);
        const int2 factor = (int2)(constants[channel], constants[channel + 1]);
        const int2 term = (int2)(constants[terms_at + channel], constants[terms_at + channel + 1]);
        UNROLL for (uint j = 0; j < LANES; j++)
        {
            factors[j] = as_float(j < own ? factor.x : factor.y);
            terms[j] = j < own ? term.x : term.y;
        }
        map_vector(x + e, y + e, count - e, factors, terms, points);
        in_run += stride_in_run;
        channel += stride_channels + (in_run >= run);
        in_run -= in_run >= run ? run : 0;
        channel -= channel >= channels ? channels : 0;
    }
}
