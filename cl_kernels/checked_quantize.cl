/* Quantization that checks for saturation, in two launches. A value's excess is how many
 * quantization steps it lies outside the codes' range. `range` is (lowest code - zero point,
 * highest code - zero point, zero point, the excess at which a sample is refused). */

/* The excess of a value that has been divided by the scale. NaN gives the limit, range.w. */
INLINE uint excess_of(float value, int4 range)
{
    const float bounded = limit(value, (float)(range.x - range.w), (float)(range.y + range.w));
    const int steps = as_int(bounded + ROUNDER) - ROUNDER_BITS;
    return (uint)max(max(range.x - steps, steps - range.y), 0);
}

INLINE uchar quantize_one(float value, int4 range, uint *excesses)
{
    *excesses |= excess_of(value, range);
    return (uchar)narrow_code(zero_if_nan(value), range.z, range.x + range.z, range.y + range.z);
}

/* Each work-item quantizes four values. The op's second record notes that any was clipped. */
KERNEL quantize_and_flag(__global const float *restrict x, ulong x_at, __global uchar *restrict y,
                         ulong y_at, __global uint *restrict records, ulong first_record,
                         float inverse_scale, int4 range, ulong count)
{
    const ulong first = get_global_id(0) * 4;
    uint excesses = 0;
    if (first + 4 <= count) {
        const float4 v = *(__global const float4 *)(x + x_at + first) * inverse_scale;
        *(__global uchar4 *)(y + y_at + first) =
            (uchar4)(quantize_one(v.x, range, &excesses), quantize_one(v.y, range, &excesses),
                     quantize_one(v.z, range, &excesses), quantize_one(v.w, range, &excesses));
    } else {
        for (ulong i = first; i < count; i++)
            y[y_at + i] = quantize_one(x[x_at + i] * inverse_scale, range, &excesses);
    }
    if (excesses)
        atomic_or(records + first_record + 1, 1);
}

/* Each work-group sums the squared excesses of one sample, laid out as in qrt_sample_check. */
KERNEL check_samples(__global const float *restrict x, ulong x_at, __global uint *restrict records,
                     ulong first_record, float inverse_scale, int4 range, ulong samples, ulong run,
                     ulong length, ulong most_squares)
{
    __local ulong sums[GROUP_SIZE];
    if (!records[first_record + 1])
        return;
    ulong squares = 0;
    bool refuses = false;
    for (ulong i = get_local_id(0); i < length; i += GROUP_SIZE) {
        const ulong at = i + (quotient(i, run) * (samples - 1) + get_group_id(0)) * run;
        const uint excess = excess_of(x[x_at + at] * inverse_scale, range);
        refuses |= excess == (uint)range.w;
        squares += excess * excess;
    }
    sums[get_local_id(0)] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        for (uint i = 1; i < GROUP_SIZE; i++)
            squares += sums[i];
    if (refuses || squares > most_squares)
        atomic_or(records + first_record, 1);
}
