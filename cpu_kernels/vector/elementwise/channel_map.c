/* The channel maps: one walk over any layout, feeding each step its constants. */
#include "cpu_kernels/vector/elementwise/channel_steps.h"

/* Short runs have their constants spelled out for this many elements at a time. */
#define PATTERN 2048
/* Weaving pays for channels last once the constants are used this many times. */
#define LEAST_REPEATS 16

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
            const __m256i own = _mm256_set1_epi32((int)(run_end - i - 1));
            UNROLL
            for (int v = 0; v < 4; v++) {
                const __m256i elements =
                    m->woven ? _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19),
                                                _mm256_set1_epi32(4 * v))
                             : _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32(8 * v));
                const __m256 later = _mm256_castsi256_ps(_mm256_sub_epi32(own, elements));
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
    const size_t advance = p.period && p.period < STEP ? STEP % p.period : STEP;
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
    for (size_t at = 0, advance = 8 % a->channels; a->run == 1 && at < count; at += 8) {
        _mm256_storeu_ps(factors + at, load_floats(a->factors + channel, QRT_F32));
        _mm256_storeu_ps(terms + at, load_floats((const char *)a->terms + 4 * channel, QRT_F32));
        channel += advance;
        channel -= channel >= a->channels ? a->channels : 0;
    }
    for (size_t at = 0; a->run > 1 && at < count; at += length, length = a->run) {
        const __m256 factor = channel_constant(a->factors, channel);
        const __m256 term = channel_constant(a->terms, channel);
        for (size_t j = 0; j < length; j += 8) {
            _mm256_storeu_ps(factors + at + j, factor);
            _mm256_storeu_ps(terms + at + j, term);
        }
        channel = channel + 1 == a->channels ? 0 : channel + 1;
    }
}

/* Puts each step of `count` constants in the order of unpacked bytes. */
static void weave(float *array, size_t count)
{
    for (float *step = array; step < array + count; step += STEP) {
        __m256 v[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            v[i] = _mm256_loadu2_m128(step + 16 + 4 * i, step + 4 * i);
        UNROLL
        for (size_t i = 0; i < 4; i++)
            _mm256_store_ps(step + 8 * i, v[i]);
    }
}

/* The shortest period that is a whole number of steps. */
static size_t period_in_steps(const qrt_channel_args *a)
{
    const size_t period = a->run * a->channels;
    return period * (STEP / min_size(period & -period, STEP));
}

/* Spells out as many constants as it can repeat, or else a piece at a time. */
INLINE void map_spelled_out(mapper *m, const qrt_channel_args *a, size_t i, size_t end)
{
    _Alignas(64) float factors[PATTERN + 2 * STEP], terms[PATTERN + 2 * STEP];
    const size_t period = period_in_steps(a);
    while (i < end) {
        const size_t count = min_size(min_size(period, PATTERN), end - i);
        const size_t stop = period > PATTERN ? i + count : end;
        spell_out(a, i, count, factors, terms);
        if (m->woven) {
            weave(factors, count);
            weave(terms, count);
        }
        map_pattern(m, (pattern){factors, (const char *)terms, count, 0}, i, stop);
        i = stop;
    }
}

/* Fewer elements than a step go through padded copies. */
INLINE void map_tail(mapper *m, const qrt_channel_args *a, size_t i, size_t count, float *y)
{
    float x[STEP] = {0}, factors[2 * STEP], terms[2 * STEP];
    qrt_channel_args near = *a;
    size_t first = i;
    if (a->run > STEP) { /* Shorten the runs, keeping the edge between them in place. */
        near.run = STEP;
        first = i / a->run * STEP + STEP - min_size(a->run - i % a->run, count);
    }
    spell_out(&near, first, STEP, factors, terms);
    memcpy(x, m->x + i * in_size(m), count * in_size(m));
    m->x = (const char *)x;
    m->y = (char *)y;
    map_pattern(m, (pattern){factors, (const char *)terms, STEP, 0}, 0, STEP);
}

INLINE void map(const qrt_channel_args *a, map_kind kind, qrt_elem codes, size_t begin, size_t end)
{
    const int32_t to_unsigned = codes == QRT_I8 ? 128 : 0;
    float last[STEP]; /* Also takes what the pipeline stores before it has filled. */
    mapper m = {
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
        .values_to = (char *)last,
        .bytes_to = (char *)last,
    };
    if (!a->channels || !a->run)
        __builtin_unreachable();
    const size_t tail = (end - begin) % STEP;
    const size_t period = a->run == 1 ? period_in_steps(a) : 0;
    const bool repeats =
        is_pipelined(&m) && period <= PATTERN && end - begin >= LEAST_REPEATS * period;
    if (a->run > 1 || repeats) {
        m.woven = is_pipelined(&m);
        if (a->run >= STEP)
            map_long_runs(&m, a, begin, end - tail);
        else
            map_spelled_out(&m, a, begin, end - tail);
        flush_pipeline(&m, (char *)last);
        m.woven = false;
    } else {
        map_pattern(&m, (pattern){a->factors, a->terms, a->channels, begin % a->channels}, begin,
                    end - tail);
    }
    if (tail)
        map_tail(&m, a, end - tail, tail, last);
    flush_pipeline(&m, NULL);
    memcpy((char *)a->y + (end - tail) * out_size(&m), last, tail * out_size(&m));
    if (kind == QUANTIZE && a->clipped && !_mm256_testz_si256(m.code_bits, _mm256_set1_epi16(-256)))
        *a->clipped = true;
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

void qrt_quantize_vector(const void *channel_args, size_t begin, size_t end)
{
    map_codes(channel_args, QUANTIZE, begin, end);
}

void qrt_dequantize_vector(const void *channel_args, size_t begin, size_t end)
{
    map_codes(channel_args, DEQUANTIZE, begin, end);
}

void qrt_batch_norm_vector(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (a->codes == QRT_F32 && a->lowest == 0)
        map(a, RECTIFY, QRT_F32, begin, end);
    else if (a->codes == QRT_F32)
        map(a, NORMALIZE, QRT_F32, begin, end);
    else if (a->codes != QRT_I32 && !a->fits_int32)
        qrt_batch_norm_scalar(a, begin, end);
    else if (a->codes == QRT_I32 || a->lowest != a->out_zero_point)
        map_codes(a, NORMALIZE, begin, end);
    else if (a->codes == QRT_U8)
        map(a, RECTIFY, QRT_U8, begin, end);
    else
        map(a, RECTIFY, QRT_I8, begin, end);
}

void qrt_scale_channels_vector(const void *channel_args, size_t begin, size_t end)
{
    map(channel_args, SCALE, QRT_F32, begin, end);
}
