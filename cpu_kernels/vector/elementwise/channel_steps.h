/* One step of a channel map, such as batch_norm: 32 elements, with their constants in hand. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_STEPS_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_STEPS_H

#include "cpu_kernels/vector/elementwise/channel_kinds.h"

/* `kind` and `codes` are constants in every caller. */
typedef struct mapper {
    map_kind kind;
    qrt_elem codes;
    const char *x;
    char *y;
    __m256i in_zero_point, out_zero_point, lowest;
    __m256 raised_zero_point; /* 2^23 + zero point, to match raise_bytes(). */
    /* The OR of a quantize's unclamped 16-bit codes, counted from the lowest code. A high byte is
     * not zero once anything has been clipped. */
    __m256i code_bits;

    /* Software pipelining: an 8-bit batch norm is one long dependency chain, which would fill the
     * scheduler. So step i stores the bytes of step i - 2, and packs the values of step i - 1. */
    __m256 values[4];
    __m256i bytes;
    char *values_to, *bytes_to;
    /* Unpacking bytes in their 128-bit halves gives vector v the elements 4v to 4v + 3 of each half
     * of a step. Constants interleaved the same way save two permutations a step. */
    bool interleaved;
} mapper;

INLINE mapper start_mapper(const qrt_channel_args *a, map_kind kind, qrt_elem codes, char *spare)
{
    const int32_t to_unsigned = codes == QRT_I8 ? 128 : 0;
    return (mapper){
        .kind = kind,
        .codes = codes,
        .x = a->x,
        .y = a->y,
        .in_zero_point = _mm256_set1_epi32(a->in_zero_point),
        .out_zero_point = codes == QRT_I32 ? _mm256_set1_epi32(a->out_zero_point)
                          : kind == RECTIFY
                              ? _mm256_set1_epi8((char)(a->out_zero_point + to_unsigned))
                              : _mm256_set1_epi16((short)a->out_zero_point),
        .lowest = _mm256_set1_epi32(a->lowest),
        .raised_zero_point = _mm256_set1_ps(0x1p23f + (float)(a->in_zero_point + to_unsigned)),
        .values_to = spare,
        .bytes_to = spare,
    };
}

INLINE bool has_clipped(const mapper *m)
{
    return !_mm256_testz_si256(m->code_bits, _mm256_set1_epi16(-256));
}

/* Vector `v` of a step whose first `count` elements have one constant, and the rest another. */
INLINE __m256 split_at(const mapper *m, int v, int count, __m256 before, __m256 after)
{
    const __m256i elements = m->interleaved
                                 ? _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19),
                                                    _mm256_set1_epi32(4 * v))
                                 : _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32(8 * v));
    return _mm256_blendv_ps(
        before, after,
        _mm256_castsi256_ps(_mm256_sub_epi32(_mm256_set1_epi32(count - 1), elements)));
}

/* Puts each step of `count` constants in the order of unpacked bytes. */
INLINE void reorder_constants(const mapper *m, float *array, size_t count)
{
    for (float *step = array; m->interleaved && step < array + count; step += STEP) {
        __m256 v[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            v[i] = _mm256_loadu2_m128(step + 16 + 4 * i, step + 4 * i);
        UNROLL
        for (size_t i = 0; i < 4; i++)
            _mm256_store_ps(step + 8 * i, v[i]);
    }
}

INLINE __m256d widen_half(__m256i values, int half)
{
    return _mm256_cvtepi32_pd(half ? _mm256_extracti128_si256(values, 1)
                                   : _mm256_castsi256_si128(values));
}

/* code - zero_point, exactly, then rounded to float. At 32 bits that needs doubles. */
INLINE __m256 load_centered_codes(const char *at, qrt_elem codes, __m256i zero_point)
{
    if (codes != QRT_I32) {
        const __m128i bytes = _mm_loadu_si64(at);
        const __m256i widened =
            codes == QRT_U8 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepi8_epi32(bytes);
        return _mm256_cvtepi32_ps(_mm256_sub_epi32(widened, zero_point));
    }
    __m128 halves[2];
    UNROLL
    for (int h = 0; h < 2; h++)
        halves[h] = _mm256_cvtpd_ps(_mm256_sub_pd(_mm256_cvtepi32_pd(load_128(at + (size_t)16 * h)),
                                                  widen_half(zero_point, h)));
    return _mm256_set_m128(halves[1], halves[0]);
}

/* clamp(rint(value) + zero_point) for int32 codes. */
INLINE __m256i wide_codes(__m256 value, __m256i zero_point)
{
    const __m256 steps = round_even(_mm256_and_ps(value, _mm256_cmp_ps(value, value, _CMP_ORD_Q)));
    __m128i halves[2];
    UNROLL
    for (int h = 0; h < 2; h++) {
        const __m128 part = h ? _mm256_extractf128_ps(steps, 1) : _mm256_castps256_ps128(steps);
        const __m256d code = _mm256_add_pd(_mm256_cvtps_pd(part), widen_half(zero_point, h));
        /* Anything too low converts to the lowest integer. */
        halves[h] = _mm256_cvtpd_epi32(_mm256_min_pd(code, _mm256_set1_pd(INT32_MAX)));
    }
    return _mm256_set_m128i(halves[1], halves[0]);
}

INLINE void store_wide(char *y, const __m256 values[4], const __m256i zero_points[4],
                       __m256i lowest)
{
    UNROLL
    for (size_t v = 0; v < 4; v++)
        store_bytes(y + 32 * v, _mm256_max_epi32(wide_codes(values[v], zero_points[v]), lowest),
                    32);
}

/* rint of vectors `v` and `v + 1`, saturated to 16 bits. NaN and values past int32 give the lowest.
 */
INLINE __m256i round_pair(const __m256 values[4], size_t v)
{
    return _mm256_packs_epi32(_mm256_cvtps_epi32(values[v]), _mm256_cvtps_epi32(values[v + 1]));
}

INLINE void quantize_step(mapper *m, const char *x, char *y, const constants *c)
{
    __m256 values[4];
    __m256i points[4];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        values[v] = times(load_floats(x + 32 * v, QRT_F32), c->factors[v]);
        points[v] = _mm256_castps_si256(c->terms[v]);
    }
    if (m->codes == QRT_I32) {
        store_wide(y, values, points, _mm256_set1_epi32(INT32_MIN));
        return;
    }
    __m256i low = round_pair(values, 0), high = round_pair(values, 2);
    const __m256i doubtful =
        _mm256_cmpeq_epi16(_mm256_min_epi16(low, high), _mm256_set1_epi16(INT16_MIN));
    if (__builtin_expect(_mm256_movemask_epi8(doubtful), 0)) {
        low = _mm256_packs_epi32(round_steps(values[0]), round_steps(values[1]));
        high = _mm256_packs_epi32(round_steps(values[2]), round_steps(values[3]));
        m->code_bits = _mm256_set1_epi8(-1);
    }
    low = _mm256_adds_epi16(low, _mm256_packs_epi32(points[0], points[1]));
    high = _mm256_adds_epi16(high, _mm256_packs_epi32(points[2], points[3]));
    const __m256i lowest = _mm256_set1_epi16(m->codes == QRT_I8 ? INT8_MIN : 0);
    m->code_bits = _mm256_or_si256(m->code_bits, _mm256_or_si256(_mm256_sub_epi16(low, lowest),
                                                                 _mm256_sub_epi16(high, lowest)));
    store_bytes(y, order_bytes(saturate_bytes(low, high, m->codes)), 32);
}

INLINE void dequantize_step(const mapper *m, const char *x, char *y, const constants *c)
{
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256 steps = load_centered_codes(x + 8 * v * in_size(m->kind, m->codes), m->codes,
                                                 _mm256_castps_si256(c->terms[v]));
        store_floats(y + 32 * v, times(steps, c->factors[v]), QRT_F32, 8);
    }
}

INLINE bool is_pipelined(const mapper *m)
{
    return m->kind >= NORMALIZE && (m->codes == QRT_U8 || m->codes == QRT_I8);
}

/* Saturating to unsigned bytes is the ReLU. `out_zero_point` then counts from the lowest code. */
INLINE __m256i finish_bytes(const mapper *m)
{
    const __m256i low = round_pair(m->values, 0), high = round_pair(m->values, 2);
    if (m->kind == NORMALIZE)
        return saturate_bytes(_mm256_adds_epi16(low, m->out_zero_point),
                              _mm256_adds_epi16(high, m->out_zero_point), m->codes);
    return flip_if_signed(_mm256_adds_epu8(saturate_bytes(low, high, QRT_U8), m->out_zero_point),
                          m->codes);
}

INLINE void advance_pipeline(mapper *m, char *y)
{
    store_bytes(m->bytes_to, m->interleaved ? m->bytes : order_bytes(m->bytes), 32);
    m->bytes = finish_bytes(m);
    m->bytes_to = m->values_to;
    m->values_to = y;
}

INLINE __m256 unpack_centered_codes(const mapper *m, const char *x, size_t v)
{
    return minus(raise_bytes(flip_if_signed(load_256(x), m->codes), v), m->raised_zero_point);
}

INLINE void normalize_bytes(mapper *m, const char *x, char *y, const constants *c)
{
    advance_pipeline(m, y);
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256 steps = m->interleaved
                                 ? unpack_centered_codes(m, x, v)
                                 : load_centered_codes(x + 8 * v, m->codes, m->in_zero_point);
        m->values[v] = _mm256_fmadd_ps(c->factors[v], steps, c->terms[v]);
    }
}

INLINE void normalize_wide(const mapper *m, const char *x, char *y, const constants *c)
{
    __m256 values[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        values[v] = _mm256_fmadd_ps(
            c->factors[v], load_centered_codes(x + 32 * v, QRT_I32, m->in_zero_point), c->terms[v]);
    const __m256i point = m->out_zero_point;
    store_wide(y, values, (const __m256i[]){point, point, point, point}, m->lowest);
}

INLINE void flush_pipeline(mapper *m, char *spare)
{
    for (int stage = 0; is_pipelined(m) && stage < 2; stage++)
        advance_pipeline(m, spare);
}

INLINE void map_at(mapper *m, size_t i, const constants *c)
{
    const char *x = m->x + i * in_size(m->kind, m->codes);
    char *y = m->y + i * out_size(m->kind, m->codes);
    if (m->kind == QUANTIZE)
        quantize_step(m, x, y, c);
    else if (m->kind == DEQUANTIZE)
        dequantize_step(m, x, y, c);
    else if (m->codes == QRT_F32)
        float_step(m->kind, x, y, c);
    else if (m->codes == QRT_I32)
        normalize_wide(m, x, y, c);
    else
        normalize_bytes(m, x, y, c);
}

#endif
