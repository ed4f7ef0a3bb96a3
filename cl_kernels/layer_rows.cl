/* The kernels of linear and conv2d other than the tiled GEMM: int8 GEMV, direct convolution in int8
 * and float, im2col, dynamic quantization, and the epilogue of CLBlast's SGEMM. layers.cl defines
 * the terms. */
#include "layers.cl"

/* A work-group of gemv_int8 is FEW_QUADS quads of outputs by SLICES slices of the depth. */
#define FEW_QUADS (QRT_FEW_OUTPUTS / 4)
#define SLICES (GROUP_SIZE / FEW_QUADS)

/* Split-K GEMV, for so few pixels that reading the weights takes all the time. Each work-item sums
 * one slice of the depth, so that many loads are in flight, and the slices are then added in local
 * memory. The operands are those of gemm_int8. */
KERNEL gemv_int8(LAYER_PARAMETERS)
{
    __local int4 parts[SLICES][QRT_FEW_ROWS * FEW_QUADS];
    const uint quads = (result.outputs + 3) / 4, across = (quads + FEW_QUADS - 1) / FEW_QUADS;
    const uint down = (result.pixels + QRT_FEW_ROWS - 1) / QRT_FEW_ROWS;
    const uint block = get_group_id(0) / down, group = block / across, item = get_local_id(0);
    const uint first = get_group_id(0) % down * QRT_FEW_ROWS, slice = item / FEW_QUADS;
    const uint own_quad = block % across * FEW_QUADS + item % FEW_QUADS;
    __global const uint4 *w = (__global const uint4 *)weights + (ulong)group * (words + 1) * quads +
                              min(own_quad, quads - 1);

    window windows[QRT_FEW_ROWS];
    int4 sums[QRT_FEW_ROWS];
    UNROLL
    for (uint i = 0; i < QRT_FEW_ROWS; i++) {
        windows[i] = window_of(&source, min(first + i, result.pixels - 1));
        sums[i] = 0;
    }
    for (uint word = 4 * slice; word < words; word += 4 * SLICES) {
        const tap t = tap_of(&source, 4 * word);
        __global const uint4 *at = w + (ulong)word * quads;
        const uint4 w0 = at[0], w1 = at[quads], w2 = at[2 * quads], w3 = at[3 * quads];
        UNROLL
        for (uint i = 0; i < QRT_FEW_ROWS; i++) {
            const uint4 codes = fetch_chunk(x, &source, windows[i], t, group) ^ source.flip;
            sums[i] = add_codes(codes.y, w1, add_codes(codes.x, w0, sums[i]));
            sums[i] = add_codes(codes.w, w3, add_codes(codes.z, w2, sums[i]));
        }
    }
    UNROLL
    for (uint i = 0; i < QRT_FEW_ROWS; i++)
        parts[slice][i * FEW_QUADS + item % FEW_QUADS] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint rows = own_quad < quads ? min((uint)QRT_FEW_ROWS, result.pixels - first) : 0;
    for (uint i = slice; i < rows; i += SLICES) {
        int4 sum = 0;
        _Pragma("unroll 4") for (uint s = 0; s < SLICES; s++) sum +=
            parts[s][i * FEW_QUADS + item % FEW_QUADS];
        const output_quad q = quad_of(constants, &result, group * result.outputs + 4 * own_quad,
                                      result.outputs - 4 * own_quad);
        const int4 weight_sums = as_int4(w[(ulong)words * quads]);
        apply_epilogue(dequantize_sums(sum, weight_sums, x, &source, &result, first + i), &q,
                       first + i, residual, y, &result);
    }
}

/* Direct convolution, for depthwise layers and others with narrow groups. Four outputs read `words`
 * adjacent words of each input pixel, and have zero weights for the channels of other groups. The
 * weights are [taps * words + 1][channels, rounded up to 4]; the last row holds the weight sums. */
KERNEL direct_conv_int8(LAYER_PARAMETERS)
{
    const uint quads = (result.channels + 3) / 4;
    const ulong block = get_global_id(0) / quads;
    const uint channel = 4 * (uint)(get_global_id(0) - block * quads);
    if (block * QRT_DIRECT_PIXELS >= result.pixels)
        return;
    const uint first = block * QRT_DIRECT_PIXELS;
    const uint first_input = channel / result.outputs * source.inputs / 4 * 4;
    const uint in_channels = source.groups * source.inputs;
    const bool wide = !((source.at | source.pitch | in_channels) & 3);
    __global const uint4 *w = (__global const uint4 *)weights + channel / 4;

    window windows[QRT_DIRECT_PIXELS];
    int4 sums[QRT_DIRECT_PIXELS];
    UNROLL
    for (uint i = 0; i < QRT_DIRECT_PIXELS; i++) {
        windows[i] = window_of(&source, min(first + i, result.pixels - 1));
        sums[i] = 0;
    }
    tap t = {0, 0, 0};
    for (; t.y < source.height.kernel_size; w += quads) {
        const uint input = first_input + 4 * t.channel;
        const uint4 four = *w;
        uint codes[QRT_DIRECT_PIXELS];
        UNROLL
        for (uint i = 0; i < QRT_DIRECT_PIXELS; i++) {
            ulong at;
            codes[i] = source.zero;
            if (find_tap(&source, windows[i], t.y, t.x, &at) && input < in_channels) {
                at += source.at + input;
                codes[i] = wide ? ((__global const uint *)x)[at / 4]
                                : join_bytes(load_elements(x, at, in_channels - input, false));
            }
        }
        UNROLL
        for (uint i = 0; i < QRT_DIRECT_PIXELS; i++)
            sums[i] = add_codes(codes[i] ^ source.flip, four, sums[i]);
        t = next_tap(&source, t, words);
    }
    const output_quad q = quad_of(constants, &result, channel, result.channels - channel);
    const int4 weight_sums = as_int4(*w);
    UNROLL
    for (uint i = 0; i < QRT_DIRECT_PIXELS; i++)
        if (first + i < result.pixels)
            apply_epilogue(dequantize_sums(sums[i], weight_sums, x, &source, &result, 0), &q,
                           first + i, residual, y, &result);
}

/* Loads four elements of a window from position `*t` on, and advances `*t` past them. */
INLINE uint4 gather_four(__global const uchar *x, const qrt_cl_source *s, window w, ulong first,
                         tap *t, bool floats)
{
    uint4 elements = s->zero;
    ulong at;
    if (t->channel + 4 <= s->inputs) {
        if (find_tap(s, w, t->y, t->x, &at) && t->y < s->height.kernel_size)
            elements = load_elements(x, first + at + t->channel, 4, floats);
        *t = next_tap(s, (tap){t->y, t->x, t->channel + 3}, s->inputs);
        return elements;
    }
    UNROLL
    for (uint i = 0; i < 4; i++, *t = next_tap(s, *t, s->inputs)) {
        elements = (uint4)(elements.yzw, s->zero);
        if (find_tap(s, w, t->y, t->x, &at) && t->y < s->height.kernel_size)
            elements.w = load_elements(x, first + at + t->channel, 1, floats).x;
    }
    return elements;
}

/* im2col. Writes each pixel's window as a row of 16-byte chunks: [pixels][groups][chunks]. */
KERNEL im2col_rows(__global const uchar *restrict x, qrt_cl_source source, uint floats,
                   __global uint4 *restrict rows, ulong rows_at, uint pixels, uint chunks)
{
    const uint piece = get_global_id(0), row = piece / chunks, pixel = row / source.groups;
    if (pixel >= pixels)
        return;
    const window w = window_of(&source, pixel);
    const ulong first =
        source.at / (floats ? 4 : 1) + (row - pixel * source.groups) * source.inputs;
    tap t = tap_of(&source, (piece - row * chunks) * (floats ? QRT_CHUNK / 4 : QRT_CHUNK));
    uint4 chunk = 0;
    LOOP for (uint i = 0; i < (floats ? 1 : 4); i++)
    {
        const uint4 four = gather_four(x, &source, w, first, &t, floats);
        chunk = floats ? four : (uint4)(chunk.yzw, join_bytes(four));
    }
    rows[rows_at + piece] = chunk;
}

/* Four inputs of a dynamic layer from channel `k` on, with zeros past the row's end. If `mapped`,
 * `map` alternates four values of input_scale with four of input_shift. */
INLINE float4 load_row_values(__global const uchar *x, ulong at, int k, int count,
                              __global const float4 *map, uint mapped)
{
    const float4 values = as_float4(load_elements(x, at + k, count - k, true));
    return mapped && k < count ? fma(values, map[k / 2], map[k / 2 + 1]) : values;
}

/* Quantizes each row to uint8 over its own range. A row takes `lanes` work-items, a power of two.
 * Writes rows of `fours` words, and each row's scale and zero point. */
KERNEL quantize_rows_dynamic(__global const uchar *restrict x, qrt_cl_source source,
                             __global uchar *restrict rows, ulong row_qparams_at, uint pixels,
                             uint fours, uint lanes, __global const float4 *restrict constants,
                             uint map_at)
{
    __local float2 ranges[GROUP_SIZE];
    const uint item = get_local_id(0), lane = item & (lanes - 1);
    const uint pixel = get_group_id(0) * (GROUP_SIZE / lanes) + item / lanes;
    const ulong at = source.at / 4 + (source.first_pixel + pixel) * source.pitch;
    const int count = pixel < pixels ? source.inputs : 0;
    float4 least = 0, greatest = 0;
    for (int k = 4 * lane; k < count; k += 4 * lanes) {
        const float4 values = load_row_values(x, at, k, count, constants + map_at, map_at);
        least = fmin(least, values);
        greatest = fmax(greatest, select((float4)INFINITY, values, fabs(values) < INFINITY));
    }
    ranges[item] = (float2)(fmin(fmin(least.x, least.y), fmin(least.z, least.w)),
                            fmax(fmax(greatest.x, greatest.y), fmax(greatest.z, greatest.w)));
    for (uint apart = GROUP_SIZE / 2; apart; apart /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < apart && apart < lanes)
            ranges[item] = (float2)(fmin(ranges[item].x, ranges[item + apart].x),
                                    fmax(ranges[item].y, ranges[item + apart].y));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (pixel >= pixels)
        return;
    const float2 range = ranges[item - lane];
    const float step = 0x1.010102p-8f; /* 1 / 255 */
    const float scale = range.y < INFINITY ? fmax(range.y * step - range.x * step, 0x1p-126f) : NAN;
    const float inverse = DIVIDE(1.0f, scale);
    const int zero_point = narrow_code(zero_if_nan(-range.x * inverse), 0, 0, 255);
    if (!lane)
        ((__global uint2 *)(rows + row_qparams_at))[pixel] = (uint2)(as_uint(scale), zero_point);
    for (uint four = lane; four < fours; four += lanes) {
        const float4 values = load_row_values(x, at, 4 * four, count, constants + map_at, map_at);
        ((__global uint *)rows)[(ulong)pixel * fours + four] =
            join_bytes(narrow_codes(values * inverse, zero_point, 0));
    }
}

/* The work-item's pixel and first channel, or false if it has none. */
INLINE bool find_quad(const qrt_cl_result *r, uint *pixel, uint *channel)
{
    const uint quads = (r->channels + 3) / 4;
    const ulong row = get_global_id(0) / quads;
    *pixel = row;
    *channel = 4 * (uint)(get_global_id(0) - row * quads);
    return row < r->pixels;
}

/* The epilogue of a float layer. The source holds CLBlast's sums. */
KERNEL finish_floats(LAYER_PARAMETERS)
{
    uint pixel, channel;
    if (!find_quad(&result, &pixel, &channel))
        return;
    const output_quad q = quad_of(constants, &result, channel, result.channels - channel);
    const uint4 sums =
        load_elements(x, source.at / 4 + pixel * source.pitch + channel, q.count, true);
    apply_epilogue(as_float4(sums), &q, pixel, residual, y, &result);
}

/* A float linear layer whose sums are in 16 lanes. Eight work-items share four outputs of a pixel,
 * and each has two lanes. The weights are [inputs][channels, rounded up to 4]. */
KERNEL dot_rows_f32(LAYER_PARAMETERS)
{
    __local float4 parts[GROUP_SIZE];
    const uint item = get_local_id(0), lane = item % 8, quads = (result.channels + 3) / 4;
    const ulong pixel = get_global_id(0) / 8 / quads;
    const uint four = (uint)(get_global_id(0) / 8 - pixel * quads);
    const uint inputs = pixel < result.pixels ? source.inputs : 0;
    __global const float *in = (__global const float *)x + source.at / 4;
    __global const float4 *w = (__global const float4 *)weights + four;
    float4 sums[2] = {(float4)0, (float4)0};
    for (uint first = 0; first < inputs; first += 16) {
        UNROLL
        for (uint i = 0; i < 2; i++) {
            const uint k = first + 8 * i + lane;
            sums[i] = k < inputs
                          ? fma((float4)in[pixel * source.pitch + k], w[(ulong)k * quads], sums[i])
                          : sums[i] + 0.0f;
        }
    }
    parts[item] = sums[0] + sums[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane || !inputs)
        return;
    __local const float4 *s = parts + item;
    const output_quad q = quad_of(constants, &result, 4 * four, result.channels - 4 * four);
    apply_epilogue(((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7])), &q,
                   (uint)pixel, residual, y, &result);
}

/* Direct convolution, for float layers whose groups are too narrow for a GEMM each. The weights are
 * [depth][channels, rounded up to 4]. */
KERNEL direct_conv_f32(LAYER_PARAMETERS)
{
    uint pixel, channel;
    if (!find_quad(&result, &pixel, &channel))
        return;
    const output_quad q = quad_of(constants, &result, channel, result.channels - channel);
    const uint4 inputs = min(channel + (uint4)(0, 1, 2, 3), (uint4)(result.channels - 1)) /
                         result.outputs * source.inputs;
    const bool depthwise = source.inputs == 1 && result.outputs == 1;
    const window pixels = window_of(&source, pixel);
    __global const float4 *w = (__global const float4 *)weights + channel / 4;
    float4 sums = 0;
    tap t = {0, 0, 0};
    for (; t.y < source.height.kernel_size; w += (result.channels + 3) / 4) {
        float4 values = 0;
        ulong at;
        if (find_tap(&source, pixels, t.y, t.x, &at)) {
            at += source.at / 4 + t.channel;
            __global const float *in = (__global const float *)x + at;
            if (depthwise)
                values = as_float4(load_elements(x, at + channel, q.count, true));
            else if (inputs.x == inputs.w)
                values = in[inputs.x];
            else
                values = (float4)(in[inputs.x], in[inputs.y], in[inputs.z], in[inputs.w]);
        }
        sums = fma(values, *w, sums);
        t = next_tap(&source, t, source.inputs);
    }
    apply_epilogue(sums, &q, pixel, residual, y, &result);
}
