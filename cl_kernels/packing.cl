/* Row-wise quantization of embedding tables: each row's range, its scale and bias, and its packed
 * codes. `lanes` neighbouring work-items, a power of two, share each row. */

typedef __global const float *restrict floats;

KERNEL row_range(floats weights, ulong weights_at, __global float *ranges, ulong ranges_at,
                 ulong rows, uint dim, uint lanes)
{
    __local float2 parts[GROUP_SIZE]; /* The least value, and the greatest negated. */
    const uint me = (uint)get_local_id(0), lane = me % lanes;
    const ulong row = get_global_id(0) / lanes;
    float2 least = (float2)(INFINITY);
    bool has_nan = false;
    for (uint i = lane; row < rows && i < dim; i += lanes) {
        const float x = weights[weights_at + row * dim + i];
        least = fmin(least, (float2)(x, -x));
        has_nan |= isnan(x);
    }
    parts[me] = has_nan ? (float2)(NAN) : least;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane || row >= rows)
        return;
    for (uint i = 1; i < lanes; i++) {
        least = fmin(least, parts[me + i]);
        has_nan |= isnan(parts[me + i].x);
    }
    const float quiet_nan = as_float(0x7FC00000);
    ranges[ranges_at + 2 * row] = has_nan ? quiet_nan : least.x + 0.0f;
    ranges[ranges_at + 2 * row + 1] = has_nan ? quiet_nan : 0.0f - least.y;
}

typedef struct row_view {
    __global const float *x;
    uint dim, half_params;
    float low, range, top, norm, mean;
} row_view;

INLINE float as_stored(float value, uint half_params)
{
    const float most = half_params ? QRT_FIT_HALF_LIMIT : QRT_FIT_WEIGHT_LIMIT;
    value = limit(value, -most, most);
    return half_params ? from_half(to_half(value)) : value;
}

/* Parameters travel as (scale, bias, the factor that turns x - bias into a code, error). */
INLINE float4 round_params(float scale, float bias, uint half_params)
{
    scale = as_stored(scale, half_params);
    const float inverse = DIVIDE(1.0f, scale);
    return (float4)(isinf(inverse) ? 1.0f : scale, as_stored(bias, half_params),
                    isinf(inverse) ? 1.0f : inverse, 0.0f);
}

INLINE float4 min_max(const row_view *r, float high)
{
    if (r->half_params)
        return round_params(DIVIDE(high - as_stored(r->low, 1), r->top), r->low, 1);
    const float padding = r->range >= QRT_FIT_EPSILON_MIN_RANGE ? QRT_FIT_EPSILON : -0.0f;
    const float inverse = DIVIDE(r->top, r->range + padding);
    return (float4)(DIVIDE(r->range, r->top), r->low, isinf(inverse) ? 0.0f : inverse, 0.0f);
}

INLINE float code_of(float x, float4 params, float top)
{
    return rint(limit((x - params.y) * params.z, 0.0f, top));
}

/* Sets the mean, and returns the standard deviation. */
INLINE float measure(row_view *r)
{
    float2 total = (float2)(0.0f);
    for (uint part = 0; part < 8; part++) {
        float2 sums = (float2)(0.0f);
        for (uint i = part; i < r->dim; i += 8) {
            const float v = (r->x[i] - r->low) * r->norm;
            sums = (float2)(sums.x + v, fma(v, v, sums.y));
        }
        total += sums;
    }
    r->mean = DIVIDE(total.x, (float)r->dim);
    return ROOT(limit(DIVIDE(total.y, (float)r->dim) - r->mean * r->mean, 0.0f, 1.0f));
}

__constant float blends[] = {QRT_FIT_BLENDS};
__constant float low_shifts[] = {QRT_FIT_LOW_SHIFTS}, high_shifts[] = {QRT_FIT_HIGH_SHIFTS};

/* A starting candidate for the search: the (step, start) of value = step * code + start. */
INLINE float2 first_line(const row_view *r, float reach, uint lane)
{
    const float2 sides = (float2)(r->mean, 1.0f - r->mean);
    const float2 cuts =
        blends[lane] * (sides - (float2)(limit(reach, 0.0f, sides.x), limit(reach, 0.0f, sides.y)));
    const float low = cuts.x - sides.x, high = sides.y - cuts.y, step = DIVIDE(high - low, r->top);
    const float start = low + low_shifts[lane] * step;
    return (float2)(DIVIDE(high - high_shifts[lane] * step - start, r->top), start);
}

INLINE float2 refit(const row_view *r, float2 old, bool overshoot)
{
    const float gain = DIVIDE(1.0f, old.x), shift = -old.y * gain;
    const float centre = rint(limit(shift, 0.0f, r->top));
    float4 moments = (float4)(0.0f); /* Of code, code^2 and code * u. */
    for (uint parity = 0; parity < 2; parity++) {
        float4 sums = (float4)(0.0f);
        for (uint i = parity; i < r->dim; i += 2) {
            const float u = (r->x[i] - r->low) * r->norm - r->mean;
            const float code = rint(limit(fma(u, gain, shift - centre), -centre, r->top - centre));
            sums = (float4)(sums.x + code, fma(code, code, sums.y), fma(code, u, sums.z), 0.0f);
        }
        moments += sums;
    }
    const float mean = DIVIDE(moments.x, (float)r->dim);
    const float step = DIVIDE(moments.z, moments.y - moments.x * mean);
    float2 fitted = (float2)(step, -step * (mean + centre));
    if (overshoot)
        fitted = 2.0f * fitted - old;
    return fitted.x > 0.0f && fitted.x < 2.0f ? fitted : old;
}

INLINE float squared_error(const row_view *r, float4 params)
{
    float total = 0.0f;
    for (uint parity = 0; parity < 2; parity++) {
        float sum = 0.0f;
        for (uint i = parity; i < r->dim; i += 2) {
            const float x = r->x[i];
            const float error = (params.x * code_of(x, params, r->top) + params.y - x) * r->norm;
            sum = fma(error, error, sum);
        }
        total += sum;
    }
    return total;
}

/* Lane 0 keeps min/max. */
INLINE float4 candidate(row_view *r, uint bits, uint lane, float4 params)
{
    r->norm = DIVIDE(1.0f, r->range);
    if (lane) {
        const float reach = QRT_FIT_SPREAD(bits) * measure(r);
        float2 line = first_line(r, reach, lane);
        for (int round = 1; round <= QRT_FIT_ROUNDS; round++)
            line = refit(r, line, round < QRT_FIT_ROUNDS);
        params =
            round_params(line.x * r->range, (line.y + r->mean) * r->range + r->low, r->half_params);
    }
    params.w = squared_error(r, params) * (lane ? 1.0f : QRT_FIT_MARGIN((float)r->dim));
    return params;
}

/* Chooses each row's scale and bias. With one lane they come from min/max, and with QRT_FIT_LANES
 * each lane tries a candidate. The rows' ranges lie after `fitted`. */
KERNEL fit_rows(floats weights, ulong weights_at, __global float4 *fitted, ulong rows, uint dim,
                uint bits, uint half_params, uint lanes)
{
    __local float4 candidates[GROUP_SIZE];
    const uint me = (uint)get_local_id(0), lane = me % lanes;
    const ulong row = get_global_id(0) / lanes;
    float4 best = (float4)(0.0f);
    if (row < rows) {
        const float2 range = ((__global const float2 *)(fitted + rows))[row];
        const float low = as_stored(range.x, 0), high = as_stored(range.y, 0);
        row_view r = {weights + weights_at + row * dim, dim,  half_params, low, high - low,
                      (float)((1 << bits) - 1),         0.0f, 0.0f};
        best = min_max(&r, high);
        if (lanes > 1 && r.range >= QRT_FIT_MIN_RANGE)
            best = candidate(&r, bits, lane, best);
    }
    candidates[me] = best;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane || row >= rows)
        return;
    for (uint i = 1; i < lanes; i++)
        best = candidates[me + i].w < best.w ? candidates[me + i] : best;
    fitted[row] = best;
}

/* One byte of a packed row per work-item. */
KERNEL pack_rows(floats weights, ulong weights_at, __global const float4 *restrict fitted,
                 __global uchar *packed, ulong packed_at, ulong rows, uint dim, uint bits,
                 uint stride)
{
    const ulong byte = get_global_id(0), row = byte / stride;
    if (row >= rows)
        return;
    const uint at = (uint)(byte - row * stride), per_byte = 8 / bits;
    const uint code_bytes = (dim * bits + 7) / 8, param_size = (stride - code_bytes) / 2;
    const float4 params = fitted[row];
    uint value = 0;
    if (at >= code_bytes) {
        const float param = at - code_bytes < param_size ? params.x : params.y;
        value = (param_size == 2 ? to_half(param) : as_uint(param)) >>
                8 * ((at - code_bytes) % param_size);
    }
    for (uint i = at * per_byte; i < min((at + 1) * per_byte, dim); i++)
        value |=
            (uint)code_of(weights[weights_at + row * dim + i], params, (float)((1 << bits) - 1))
            << i % per_byte * bits;
    packed[packed_at + byte] = (uchar)value;
}
