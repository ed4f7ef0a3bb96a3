/* The elementwise ops on 8-bit codes. */
#include "cpu_kernels/vector/elementwise/float_math.h"

typedef struct constants {
    __m256 factors[2], raised_zero_points[2];
    __m256i zero_points[2], out_zero_point; /* As int16. */
    __m256i lowest, highest;
    const uint8_t *table;
} constants;

/* 32 results before they are rounded, or in the first vector their codes. */
typedef struct partial {
    __m256 values[4];
} partial;

#include "cpu_kernels/vector/elementwise/map_walk.h"

/* A shuffle gives zero for a negative index. So each half of the table is kept as differences of
 * its rows of 16, and a byte collects those up to its own row. */
INLINE __m256i look_up(const uint8_t *differences, __m256i bytes)
{
    __m256i index = _mm256_and_si256(bytes, _mm256_set1_epi8(INT8_MAX));
    __m256i halves[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    UNROLL
    for (size_t row = 0; row < 8; row++) {
        UNROLL
        for (size_t h = 0; h < 2; h++)
            halves[h] = _mm256_xor_si256(
                halves[h], _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(
                                                   load_128(differences + 128 * h + 16 * row)),
                                               index));
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        /* Otherwise the sums are reordered and the loads come early, and both spill. */
        __asm__(""
                : VECTOR_OPERAND(halves[0]), VECTOR_OPERAND(halves[1]), VECTOR_OPERAND(index),
                  "+r"(differences));
    }
    return _mm256_blendv_epi8(halves[0], halves[1], bytes);
}

/* The product of two codes, each less its zero point, is exact in int32 and in float32. */
INLINE partial multiply_codes(const constants *k, __m256i a, __m256i b)
{
    const __m256i zero = _mm256_setzero_si256();
    partial result;
    UNROLL
    for (size_t h = 0; h < 2; h++) {
        const __m256i p = _mm256_sub_epi16(
            h ? _mm256_unpackhi_epi8(a, zero) : _mm256_unpacklo_epi8(a, zero), k->zero_points[0]);
        const __m256i q = _mm256_sub_epi16(
            h ? _mm256_unpackhi_epi8(b, zero) : _mm256_unpacklo_epi8(b, zero), k->zero_points[1]);
        const __m256i low = _mm256_mullo_epi16(p, q), high = _mm256_mulhi_epi16(p, q);
        result.values[2 * h] =
            times(_mm256_cvtepi32_ps(_mm256_unpacklo_epi16(low, high)), k->factors[0]);
        result.values[2 * h + 1] =
            times(_mm256_cvtepi32_ps(_mm256_unpackhi_epi16(low, high)), k->factors[0]);
    }
    return result;
}

INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i a, __m256i b,
                          const char *condition)
{
    (void)condition;
    if (kind == TABLE)
        return (partial){{FLOATS(look_up(k->table, a))}};
    if (kind == CLAMP)
        return (partial){{FLOATS(at_most(at_least(a, k->lowest, type), k->highest, type))}};
    if (kind == PRODUCT)
        return multiply_codes(k, flip_if_signed(a, type), flip_if_signed(b, type));
    partial result;
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256 first =
            minus(raise_bytes(flip_if_signed(a, type), v), k->raised_zero_points[0]);
        const __m256 second =
            minus(raise_bytes(flip_if_signed(b, type), v), k->raised_zero_points[1]);
        if (kind == SUM)
            result.values[v] = _mm256_fmadd_ps(first, k->factors[0], times(second, k->factors[1]));
        else
            result.values[v] = times(times(first, k->factors[0]), k->factors[1]);
    }
    return result;
}

INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun)
{
    if (kind == TABLE || kind == CLAMP)
        return BITS(begun.values[0]);
    __m256i steps[4];
    UNROLL
    for (size_t v = 0; v < 4; v++)
        steps[v] = _mm256_cvtps_epi32(begun.values[v]);
    const __m256i low =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[0], steps[1]), k->out_zero_point);
    const __m256i high =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[2], steps[3]), k->out_zero_point);
    return at_least(saturate_bytes(low, high, type), k->lowest, type);
}

INLINE void map_as(map_method method, qrt_elem type, const qrt_map_args *m,
                   const qrt_planes *planes)
{
    const int32_t to_unsigned = type == QRT_I8 ? 128 : 0;
    const int32_t lowest = m->relu ? m->out_zero_point : -to_unsigned;
    const constants k = {
        .factors = {splat(m->factors[0]), splat(m->factors[1])},
        .raised_zero_points = {splat(0x1p23f + (float)(m->zero_points[0] + to_unsigned)),
                               splat(0x1p23f + (float)(m->zero_points[1] + to_unsigned))},
        .zero_points = {_mm256_set1_epi16((short)(m->zero_points[0] + to_unsigned)),
                        _mm256_set1_epi16((short)(m->zero_points[1] + to_unsigned))},
        .out_zero_point = _mm256_set1_epi16((short)m->out_zero_point),
        .lowest = _mm256_set1_epi8((char)(method == CLAMP ? m->table[to_unsigned] : lowest)),
        .highest = _mm256_set1_epi8((char)(method == CLAMP ? m->table[255 - to_unsigned] : 0)),
        .table = m->table,
    };
    walk(method, type, type, method == SUM || method == PRODUCT ? 2 : 1, &k, planes);
}

INLINE void map_either(map_method method, const qrt_map_args *m, const qrt_planes *planes)
{
    if (m->type == QRT_I8)
        map_as(method, QRT_I8, m, planes);
    else
        map_as(method, QRT_U8, m, planes);
}

void qrt_map_codes_vector(const qrt_map_args *m, const qrt_planes *planes)
{
    if (m->method == SUM)
        map_either(SUM, m, planes);
    else if (m->method == PRODUCT)
        map_either(PRODUCT, m, planes);
    else if (m->method == RESCALE)
        map_either(RESCALE, m, planes);
    else if (m->method == CLAMP)
        map_either(CLAMP, m, planes);
    else
        map_as(TABLE, QRT_U8, m, planes);
}

/* Runs the float op on the value of every code, and gives the results by their input's byte. */
static void tabulate(qrt_map_args *m)
{
    _Alignas(32) float values[256];
    const int32_t signed_from = m->type == QRT_I8 ? 128 : 256;
    for (int32_t i = 0; i < 256; i += 8) {
        const int32_t first = (i < signed_from ? i : i - 256) - m->zero_points[0];
        const __m256i steps = _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32(first));
        _mm256_store_ps(values + i, times(_mm256_cvtepi32_ps(steps), splat(m->factors[0])));
    }
    const qrt_plane run = {(char *)values, 0, 1};
    qrt_map_args on_floats = *m;
    on_floats.type = QRT_F32;
    qrt_prepare_map_vector(&on_floats);
    qrt_map_vector(&on_floats, &(qrt_planes){1, 256, run, run, run, run});
    for (size_t i = 0; i < 256; i += 32) {
        __m256i codes[4];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            codes[v] = _mm256_add_epi32(
                round_steps(times(_mm256_load_ps(values + i + 8 * v), splat(m->factors[1]))),
                _mm256_set1_epi32(m->out_zero_point));
        store_bytes(m->table + i, narrow_to_bytes(codes, m->type), 32);
    }
}

static bool is_clamp(const uint8_t *table, qrt_elem type)
{
    const size_t least = type == QRT_I8 ? 128 : 0;
    const __m256i lowest = _mm256_set1_epi8((char)table[least]);
    const __m256i highest = _mm256_set1_epi8((char)table[255 - least]);
    __m256i bytes = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110,
                                       0x1F1E1D1C1B1A1918);
    __m256i differences = _mm256_setzero_si256();
    for (size_t i = 0; i < 256; i += 32, bytes = _mm256_add_epi8(bytes, _mm256_set1_epi8(32)))
        differences = _mm256_or_si256(
            differences, _mm256_xor_si256(load_256(table + i),
                                          at_most(at_least(bytes, lowest, type), highest, type)));
    return _mm256_testz_si256(differences, differences);
}

void qrt_prepare_codes_vector(qrt_map_args *m)
{
    /* Larger factors could take a result past int32. */
    const float first = fabsf(m->factors[0]), second = fabsf(m->factors[1]);
    const bool fits = first <= 0x1p14f && (m->inputs == 2 ? second : first * second) <= 0x1p14f;
    if (m->inputs == 2) {
        m->method = !fits ? ORACLE : m->function == QRT_FN_MUL ? PRODUCT : SUM;
    } else if (m->function == QRT_FN_COPY && fits) {
        m->method = RESCALE;
    } else {
        tabulate(m);
        m->method = is_clamp(m->table, m->type) ? CLAMP : TABLE;
        for (size_t row = 15; m->method == TABLE && row; row--) {
            uint8_t *at = m->table + 16 * row;
            if (row != 8)
                _mm_storeu_si128((__m128i_u *)at, load_128(at) ^ load_128(at - 16));
        }
    }
}
