/* quantize, dequantize and batch_norm: one walk over any layout, 32 elements a step. */
#include "cpu_kernels/avx2/vectors.h"

#define STEP 32
/* Short runs have their constants spelled out for this many elements at a time. */
#define PATTERN 2048

typedef enum map_kind { QUANTIZE, DEQUANTIZE, NORMALIZE } map_kind;

/* `kind` and `codes` are constants in every caller. */
typedef struct mapper {
    map_kind kind;
    qrt_elem codes;
    const char *x;
    char *y;
    __m256i in_zero_point, out_zero_point, lowest;

    /* An 8-bit batch norm is one long chain of latencies, which would fill the scheduler. So each
     * step stores the bytes of the last step but one, and packs the values of the last. */
    __m256 values[4];
    __m256i bytes;
    char *values_to, *bytes_to;
} mapper;

/* Terms are kept as bits: beta, or a zero point. */
typedef struct constants {
    __m256 factors[4], terms[4];
} constants;

INLINE size_t in_size(const mapper *m)
{
    return m->kind == QUANTIZE ? 4 : qrt_elem_bits(m->codes) / 8;
}

INLINE size_t out_size(const mapper *m)
{
    return m->kind == DEQUANTIZE ? 4 : qrt_elem_bits(m->codes) / 8;
}

INLINE __m256d widen_half(__m256i values, int half)
{
    return _mm256_cvtepi32_pd(half ? _mm256_extracti128_si256(values, 1)
                                   : _mm256_castsi256_si128(values));
}

/* code - zero_point, exactly, then rounded to float. At 32 bits that needs doubles. */
INLINE __m256 load_steps(const char *at, qrt_elem codes, __m256i zero_point)
{
    if (codes != QRT_I32) {
        const __m128i bytes = _mm_loadu_si64(at);
        const __m256i wide =
            codes == QRT_U8 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepi8_epi32(bytes);
        return _mm256_cvtepi32_ps(_mm256_sub_epi32(wide, zero_point));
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

INLINE void store_wide(char *y, const __m256 values[4], const __m256i zero_points[4], __m256i lowest)
{
    UNROLL
    for (size_t v = 0; v < 4; v++)
        store_bytes(y + 32 * v, _mm256_max_epi32(wide_codes(values[v], zero_points[v]), lowest), 32);
}

/* rint of vectors `v` and `v + 1`, saturated to 16 bits. NaN and values past int32 give the lowest. */
INLINE __m256i round_pair(const __m256 values[4], size_t v)
{
    return _mm256_packs_epi32(_mm256_cvtps_epi32(values[v]), _mm256_cvtps_epi32(values[v + 1]));
}

INLINE void quantize_step(const mapper *m, const char *x, char *y, const constants *c)
{
    __m256 values[4];
    __m256i points[4];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        values[v] = _mm256_mul_ps(load_floats(x + 32 * v, QRT_F32), c->factors[v]);
        points[v] = _mm256_castps_si256(c->terms[v]);
    }
    if (m->codes == QRT_I32) {
        store_wide(y, values, points, _mm256_set1_epi32(INT32_MIN));
        return;
    }
    __m256i low = round_pair(values, 0), high = round_pair(values, 2);
    const __m256i doubtful = _mm256_cmpeq_epi16(_mm256_min_epi16(low, high), _mm256_set1_epi16(INT16_MIN));
    if (__builtin_expect(_mm256_movemask_epi8(doubtful), 0)) {
        low = _mm256_packs_epi32(round_steps(values[0]), round_steps(values[1]));
        high = _mm256_packs_epi32(round_steps(values[2]), round_steps(values[3]));
    }
    low = _mm256_adds_epi16(low, _mm256_packs_epi32(points[0], points[1]));
    high = _mm256_adds_epi16(high, _mm256_packs_epi32(points[2], points[3]));
    store_bytes(y, order_bytes(saturate_bytes(low, high, m->codes)), 32);
}

INLINE void dequantize_step(const mapper *m, const char *x, char *y, const constants *c)
{
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256 steps = load_steps(x + 8 * v * in_size(m), m->codes, _mm256_castps_si256(c->terms[v]));
        store_floats(y + 32 * v, _mm256_mul_ps(steps, c->factors[v]), QRT_F32, 8);
    }
}

INLINE bool is_pipelined(const mapper *m)
{
    return m->kind == NORMALIZE && m->codes != QRT_I32;
}

INLINE void advance_pipeline(mapper *m, char *y)
{
    const __m256i bytes = order_bytes(m->bytes);
    store_bytes(m->bytes_to,
                m->codes == QRT_U8 ? _mm256_max_epu8(bytes, m->lowest) : _mm256_max_epi8(bytes, m->lowest), 32);
    m->bytes = saturate_bytes(_mm256_adds_epi16(round_pair(m->values, 0), m->out_zero_point),
                              _mm256_adds_epi16(round_pair(m->values, 2), m->out_zero_point), m->codes);
    m->bytes_to = m->values_to;
    m->values_to = y;
}

INLINE void normalize_step(mapper *m, const char *x, char *y, const constants *c)
{
    if (is_pipelined(m))
        advance_pipeline(m, y);
    UNROLL
    for (size_t v = 0; v < 4; v++)
        m->values[v] = _mm256_fmadd_ps(
            c->factors[v], load_steps(x + 8 * v * in_size(m), m->codes, m->in_zero_point), c->terms[v]);
    const __m256i point = m->out_zero_point;
    if (!is_pipelined(m))
        store_wide(y, m->values, (const __m256i[]){point, point, point, point}, m->lowest);
}

INLINE void map_at(mapper *m, size_t i, const constants *c)
{
    const char *x = m->x + i * in_size(m);
    char *y = m->y + i * out_size(m);
    if (m->kind == QUANTIZE) {
        quantize_step(m, x, y, c);
    } else if (m->kind == DEQUANTIZE) {
        dequantize_step(m, x, y, c);
    } else {
        prefetch_ahead(x);
        prefetch_ahead(y);
        normalize_step(m, x, y, c);
    }
}

INLINE constants spread(__m256 factor, __m256 term)
{
    return (constants){{factor, factor, factor, factor}, {term, term, term, term}};
}

INLINE __m256 channel_constant(const void *array, size_t channel)
{
    return _mm256_castsi256_ps(broadcast_32((const char *)array + 4 * channel));
}

/* Runs are at least a step long, so a step meets at most two channels. */
INLINE void map_long_runs(mapper *m, const qrt_channel_args *a, size_t i, size_t end)
{
    const float *factors = a->factors;
    const void *terms = a->terms;
    const size_t run = a->run, channels = a->channels;
    size_t channel = i / run % channels, run_end = (i / run + 1) * run;
    while (i < end) {
        const __m256 factor = channel_constant(factors, channel),
                     term = channel_constant(terms, channel);
        constants c = spread(factor, term);
        for (const size_t stop = min_size(run_end, end); i + STEP <= stop; i += STEP)
            map_at(m, i, &c);
        if (i < run_end && i < end) {
            static const int32_t edge[2 * STEP] = {
                [STEP] = -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
                -1,          -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
            UNROLL
            for (size_t v = 0; v < 4; v++) {
                const __m256 later = load_floats(edge + STEP - (run_end - i) + 8 * v, QRT_F32);
                c.factors[v] =
                    _mm256_blendv_ps(factor, channel_constant(factors, channel + 1), later);
                c.terms[v] = _mm256_blendv_ps(term, channel_constant(terms, channel + 1), later);
            }
            map_at(m, i, &c);
            i += STEP;
        }
        run_end += run;
        channel = channel + 1 == channels ? 0 : channel + 1;
    }
}

/* The constants, one per element, repeat after `period` and go on for a step beyond it. */
typedef struct pattern {
    const float *factors;
    const char *terms;
    size_t period, phase;
} pattern;

INLINE void map_pattern(mapper *m, pattern p, size_t i, size_t end)
{
    const size_t advance = STEP % p.period;
    for (; i < end; i += STEP) {
        constants c;
        UNROLL
        for (size_t v = 0; v < 4; v++) {
            c.factors[v] = load_floats(p.factors + p.phase + 8 * v, QRT_F32);
            c.terms[v] = load_floats(p.terms + 4 * (p.phase + 8 * v), QRT_F32);
        }
        map_at(m, i, &c);
        p.phase += advance;
        p.phase -= p.phase >= p.period ? p.period : 0;
    }
}

/* Writes the constants of `count` elements from element `first`, and may overshoot by a step. */
static void spell_out(const qrt_channel_args *a, size_t first, size_t count, float *factors,
                      float *terms)
{
    size_t channel = first / a->run % a->channels, length = a->run - first % a->run;
    for (size_t at = 0; at < count; at += length, length = a->run) {
        const __m256 factor = channel_constant(a->factors, channel);
        const __m256 term = channel_constant(a->terms, channel);
        for (size_t j = 0; j < length; j += 8) {
            _mm256_storeu_ps(factors + at + j, factor);
            _mm256_storeu_ps(terms + at + j, term);
        }
        channel = channel + 1 == a->channels ? 0 : channel + 1;
    }
}

INLINE void map_short_runs(mapper *m, const qrt_channel_args *a, size_t i, size_t end)
{
    _Alignas(32) float factors[PATTERN + 2 * STEP], terms[PATTERN + 2 * STEP];
    const size_t period = a->run * a->channels;
    while (i < end) {
        pattern p = {a->factors, a->terms, period, i % period};
        size_t stop = end;
        if (a->run > 1) {
            p = (pattern){factors, (const char *)terms, min_size(period, PATTERN), 0};
            stop = period > PATTERN ? min_size(i + PATTERN, end) : end;
            spell_out(a, i, min_size(p.period + STEP, stop - i), factors, terms);
        }
        map_pattern(m, p, i, stop);
        i = stop;
    }
}

/* Fewer elements than a step go through padded copies. */
INLINE void map_tail(mapper *m, const qrt_channel_args *a, size_t i, size_t count, float *y)
{
    float x[STEP] = {0}, factors[2 * STEP] = {0}, terms[2 * STEP] = {0};
    qrt_channel_args near = *a;
    size_t first = i;
    if (a->run > STEP) { /* Shorten the runs, keeping the edge between them in place. */
        near.run = STEP;
        first = i / a->run * STEP + STEP - min_size(a->run - i % a->run, count);
    }
    spell_out(&near, first, count, factors, terms);
    memcpy(x, m->x + i * in_size(m), count * in_size(m));
    m->x = (const char *)x;
    m->y = (char *)y;
    map_pattern(m, (pattern){factors, (const char *)terms, STEP, 0}, 0, STEP);
}

INLINE void map(const qrt_channel_args *a, map_kind kind, qrt_elem codes, size_t begin, size_t end)
{
    const bool wide = codes == QRT_I32;
    float last[STEP]; /* Also takes what the pipeline stores before it has filled. */
    mapper m = {
        .kind = kind,
        .codes = codes,
        .x = a->x,
        .y = a->y,
        .in_zero_point = _mm256_set1_epi32(a->in_zero_point),
        .out_zero_point = wide ? _mm256_set1_epi32(a->out_zero_point) : _mm256_set1_epi16((short)a->out_zero_point),
        .lowest = wide ? _mm256_set1_epi32(a->lowest) : _mm256_set1_epi8((char)a->lowest),
        .values_to = (char *)last,
        .bytes_to = (char *)last,
    };
    const size_t tail = (end - begin) % STEP;
    if (a->run >= STEP)
        map_long_runs(&m, a, begin, end - tail);
    else
        map_short_runs(&m, a, begin, end - tail);
    if (tail)
        map_tail(&m, a, end - tail, tail, last);
    for (int stage = 0; is_pipelined(&m) && stage < 2; stage++)
        advance_pipeline(&m, NULL);
    memcpy((char *)a->y + (end - tail) * out_size(&m), last, tail * out_size(&m));
}

INLINE void map_codes(const qrt_channel_args *a, map_kind kind, size_t begin, size_t end)
{
    if (a->codes == QRT_U8)
        map(a, kind, QRT_U8, begin, end);
    else if (a->codes == QRT_I8)
        map(a, kind, QRT_I8, begin, end);
    else
        map(a, kind, QRT_I32, begin, end);
}

void qrt_quantize_avx2(const void *channel_args, size_t begin, size_t end)
{
    map_codes(channel_args, QUANTIZE, begin, end);
}

void qrt_dequantize_avx2(const void *channel_args, size_t begin, size_t end)
{
    map_codes(channel_args, DEQUANTIZE, begin, end);
}

void qrt_batch_norm_avx2(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (a->codes != QRT_I32 && !a->fits_int32)
        qrt_batch_norm_scalar(a, begin, end);
    else
        map_codes(a, NORMALIZE, begin, end);
}
