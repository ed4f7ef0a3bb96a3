/* Sweeps of 256 bits. Each sums up to 96 columns of a run of bags in registers.
 *
 * Codes are masked where they lie and never shifted, so each lane's sum is the true sum times a
 * power of two, which rounds the same way. That factor and the lane order are undone once a bag. */
#include "cpu_kernels/vector/bags/sweep_variant.h"

/* A code of 1 in each lane. */
INLINE __m256i unit_bits(qrt_elem type)
{
    if (type == QRT_U4)
        return _mm256_setr_epi32(1, 1, 1 << 4, 1 << 4, 1 << 16, 1 << 16, 1 << 20, 1 << 20);
    if (type == QRT_U2)
        return _mm256_setr_epi32(1, 1 << 2, 1 << 4, 1 << 6, 1 << 8, 1 << 10, 1 << 12, 1 << 14);
    return _mm256_set1_epi32(1);
}

INLINE __m256 unit_values(qrt_elem type)
{
    int32_t bits[8];
    _mm256_storeu_si256((__m256i_u *)bits, unit_bits(type));
    return _mm256_setr_ps(bits[0], bits[1], bits[2], bits[3], bits[4], bits[5], bits[6], bits[7]);
}

/* Below 2^24, an integer's bits read as a float are that integer times 2^-149. */
INLINE __m256 as_floats(__m256i codes, bool denormal)
{
    return denormal ? _mm256_castsi256_ps(codes) : _mm256_cvtepi32_ps(codes);
}

/* Two vectors of bytes share a load, where registers are left for the two shuffles. */
INLINE __m256i load_bytes(const uint8_t *codes, size_t v)
{
    const __m256i picks =
        _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32((int)(0x80808000 + v % 2 * 8)));
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(codes + v / 2 * 16)), picks);
}

/* Vector `v` of the sweep. At 4 bits, lanes alternate between the two words of a group. */
INLINE __m256 load_values(const uint8_t *codes, size_t last_at, size_t v, variant k)
{
    const size_t bits = qrt_elem_bits(k.type), half = v % vectors_in_group(k);
    const uint8_t *group = in_last_group(v, k) ? codes + last_at : codes + (v - half) * bits;
    if (!is_quantized_table(k.type))
        return load_floats(group + half * bits, k.type);
    if (k.type == QRT_U8)
        return as_floats(in_last_group(v | 1, k) || k.vectors > MAX_VECTORS - 2
                             ? _mm256_cvtepu8_epi32(_mm_loadu_si64(group))
                             : load_bytes(codes, v),
                         k.denormal);
    const __m256i unit = unit_bits(k.type);
    const __m256i mask = _mm256_sub_epi32(_mm256_slli_epi32(unit, (int)bits), unit);
    const __m256i words =
        k.type == QRT_U4 ? broadcast_64(group + half) : broadcast_32(group + 2 * half);
    return as_floats(_mm256_and_si256(words, mask), k.denormal);
}

INLINE __m256 load_row_params(const uint8_t *at, variant k)
{
    return load_params(at, k.source == FLOAT16_IN_ROW);
}

INLINE __m256 code_of_one(variant k)
{
    return as_floats(unit_bits(k.type), k.denormal);
}

/* Adds the bias, and undoes each lane's power of two, whose inverse has the mirrored exponent. */
INLINE __m256 add_last_bias(__m256 sum, __m256 bias, variant k)
{
    const __m256i mirror = _mm256_set1_epi32((int)((2 * 127u + (k.denormal ? 53 : 0)) << 23));
    const __m256 undo =
        _mm256_castsi256_ps(_mm256_sub_epi32(mirror, _mm256_castps_si256(unit_values(k.type))));
    return _mm256_fmadd_ps(sum, undo,
                           times(bias, _mm256_set1_ps(k.denormal ? 1 / QRT_DENORMAL_GAIN : 1)));
}

INLINE __m256 in_column_order(const __m256 *sums, size_t v, variant k)
{
    if (k.type != QRT_U4)
        return sums[v];
    return v % 2 ? _mm256_shuffle_ps(sums[v - 1], sums[v], 0xDD)
                 : _mm256_shuffle_ps(sums[v], sums[v + 1], 0x88);
}

#include "cpu_kernels/vector/bags/sweep_loops.h"

#define FLOAT_SWEEPS(name, type)                                                                   \
    SWEEPS(EVEN_WIDTHS, name##_staged, type, STAGED, false)                                        \
    SWEEPS(EVEN_WIDTHS, name##_f32, type, FLOATS_IN_ROW, false)                                    \
    static const qrt_sweep_kernel *const name[][2] = {{name##_staged}, {name##_f32}};

#define CODED_SWEEPS(widths, name, type)                                                           \
    SWEEPS(widths, name##_staged, type, STAGED, false)                                             \
    SWEEPS(widths, name##_staged_denormal, type, STAGED, true)                                     \
    SWEEPS(widths, name##_f32, type, FLOATS_IN_ROW, false)                                         \
    SWEEPS(widths, name##_f32_denormal, type, FLOATS_IN_ROW, true)                                 \
    SWEEPS(widths, name##_f16, type, FLOAT16_IN_ROW, false)                                        \
    SWEEPS(widths, name##_f16_denormal, type, FLOAT16_IN_ROW, true)                                \
    static const qrt_sweep_kernel *const name[][2] = {{name##_staged, name##_staged_denormal},     \
                                                      {name##_f32, name##_f32_denormal},           \
                                                      {name##_f16, name##_f16_denormal}};

CODED_SWEEPS(ALL_WIDTHS, sweep_u8, QRT_U8)
CODED_SWEEPS(EVEN_WIDTHS, sweep_u4, QRT_U4)
CODED_SWEEPS(EVEN_WIDTHS, sweep_u2, QRT_U2)
FLOAT_SWEEPS(sweep_f32, QRT_F32)
FLOAT_SWEEPS(sweep_f16, QRT_F16)
FLOAT_SWEEPS(sweep_bf16, QRT_BF16)

static qrt_sweep_kernel find_sweep(const qrt_bag_table *table, size_t vectors, bool staged,
                                   bool denormal)
{
    static const qrt_sweep_kernel *const(*const sweeps[])[2] = {
        [QRT_F32] = sweep_f32, [QRT_F16] = sweep_f16, [QRT_BF16] = sweep_bf16,
        [QRT_U8] = sweep_u8,   [QRT_U4] = sweep_u4,   [QRT_U2] = sweep_u2,
    };
    const params_source in_row = table->half_params ? FLOAT16_IN_ROW : FLOATS_IN_ROW;
    return sweeps[table->type][staged ? STAGED : in_row][denormal][vectors];
}

const qrt_sweep_set qrt_sweeps_256 = {find_sweep, WIDE_LANES, .denormal_types = 0};
const qrt_sweep_set qrt_sweeps_256_zen = {
    find_sweep, WIDE_LANES, .denormal_types = 1 << QRT_U8 | 1 << QRT_U4 | 1 << QRT_U2};
