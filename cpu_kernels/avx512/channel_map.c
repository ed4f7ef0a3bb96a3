/* quantize, dequantize and batch_norm at 512 bits, for floats and 8-bit codes. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/vector/elementwise/channel_kinds.h"

/* int8 results are made as uint8, and then have their top bit flipped. */
typedef struct mapper {
    map_kind kind;
    qrt_elem codes;
    const char *x;
    char *y;
    simd_int in_zero_point, lowest;
    int32_t out_zero_point;
    simd_int code_bits; /* The OR of a quantize's unclamped codes. */
    bool interleaved;   /* Never: a step keeps its elements in order. */
} mapper;

INLINE uint32_t to_unsigned(qrt_elem codes)
{
    return codes == QRT_I8 ? 128 : 0;
}

INLINE mapper make_mapper(const qrt_channel_args *a, map_kind kind, qrt_elem codes)
{
    const uint32_t out_zero_point = (uint32_t)a->out_zero_point + to_unsigned(codes);
    return (mapper){.kind = kind,
                    .codes = codes,
                    .x = a->x,
                    .y = a->y,
                    .in_zero_point = simd_splat((uint32_t)a->in_zero_point),
                    .lowest = simd_splat(out_zero_point * 0x01010101),
                    .out_zero_point = (int32_t)out_zero_point};
}

INLINE bool has_clipped(const mapper *m)
{
    return _mm512_test_epi32_mask((__m512i)m->code_bits, _mm512_set1_epi32(-256));
}

INLINE wide split_at(const mapper *m, int v, int count, wide before, wide after)
{
    (void)m;
    return _mm512_mask_blend_ps((__mmask16)(~(uint64_t)0 << count >> 16 * v), before, after);
}

INLINE void store_codes(const mapper *m, char *y, simd_int codes)
{
    simd_store(y, codes ^ to_unsigned(m->codes) * 0x01010101);
}

INLINE void quantize_step(mapper *m, const char *x, char *y, const constants *c)
{
    simd_int codes[4];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const wide value = wide_load(x + SIMD_BYTES * v) * c->factors[v];
        const simd_int zero_point = (simd_int)c->terms[v] + to_unsigned(m->codes);
        /* NaN becomes the bound, and so counts as clipped. Rounding saturates downwards. */
        const simd_int code =
            simd_round(simd_min_float(value, simd_splat_float(1024))) + zero_point;
        m->code_bits |= code;
        codes[v] = (simd_int)_mm512_mask_blend_ps(_mm512_cmp_ps_mask(value, value, _CMP_ORD_Q),
                                                  (wide)zero_point, (wide)code);
    }
    store_codes(m, y, simd_narrow(codes, 0));
}

INLINE wide load_centered_codes(const mapper *m, const char *x, size_t v, simd_int zero_point)
{
    return simd_to_float(simd_load_codes(x + SIMD_LANES * v, m->codes == QRT_I8) - zero_point);
}

INLINE void dequantize_step(const mapper *m, const char *x, char *y, const constants *c)
{
    UNROLL
    for (size_t v = 0; v < 4; v++)
        simd_store(y + SIMD_BYTES * v,
                   (simd_int)(load_centered_codes(m, x, v, (simd_int)c->terms[v]) * c->factors[v]));
}

INLINE void normalize_step(const mapper *m, const char *x, char *y, const constants *c)
{
    simd_int steps[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        steps[v] = simd_round(
            simd_fma(c->factors[v], load_centered_codes(m, x, v, m->in_zero_point), c->terms[v]));
    const simd_int codes = simd_narrow(steps, m->out_zero_point);
    store_codes(m, y, m->kind == RECTIFY ? simd_max_bytes(codes, m->lowest) : codes);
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
    else
        normalize_step(m, x, y, c);
}

/* These steps are short enough to need no software pipeline. */
#define start_mapper(args, kind, codes, spare) make_mapper(args, kind, codes)
#define is_pipelined(m) false
#define flush_pipeline(m, spare) (void)0
#define reorder_constants(m, array, count) (void)0

#include "cpu_kernels/vector/elementwise/channel_walk.h"

INLINE bool map_bytes(const qrt_channel_args *a, map_kind kind, size_t begin, size_t end)
{
    return a->codes == QRT_U8 ? map(a, kind, QRT_U8, begin, end) : map(a, kind, QRT_I8, begin, end);
}

/* Runs that fill a 256-bit step but not one of these would need their constants expanded. */
static bool gains_from_width(const qrt_channel_args *a)
{
    return a->codes != QRT_I32 && (a->run < STEP / 2 || a->run >= STEP);
}

void qrt_quantize_avx512(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (!gains_from_width(a))
        qrt_quantize_vector(a, begin, end);
    else if (map_bytes(a, QUANTIZE, begin, end) && a->clipped)
        *a->clipped = true;
}

void qrt_dequantize_avx512(const void *channel_args, size_t begin, size_t end)
{
    if (gains_from_width(channel_args))
        map_bytes(channel_args, DEQUANTIZE, begin, end);
    else
        qrt_dequantize_vector(channel_args, begin, end);
}

void qrt_batch_norm_avx512(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (!gains_from_width(a) || (a->codes != QRT_F32 && !a->fits_int32))
        qrt_batch_norm_vector(a, begin, end);
    else if (a->codes == QRT_F32 && a->lowest == 0)
        map(a, RECTIFY, QRT_F32, begin, end);
    else if (a->codes == QRT_F32)
        map(a, NORMALIZE, QRT_F32, begin, end);
    else if (a->lowest == a->out_zero_point)
        map_bytes(a, RECTIFY, begin, end);
    else
        map_bytes(a, NORMALIZE, begin, end);
}
