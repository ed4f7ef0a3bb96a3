/* Embedding bag sweeps at 512 bits. Each sums up to 192 columns of a run of bags in registers. A
 * permutation turns 4- and 2-bit codes into floats, since it reads only the low four bits of each
 * lane. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/vector/bags/sweep_variant.h"

static const simd_int lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE simd_int broadcast_pair(const void *at)
{
    int64_t pair;
    memcpy(&pair, at, sizeof pair);
    return (simd_int)_mm512_set1_epi64(pair);
}

INLINE wide look_up(simd_int indices, wide table)
{
    return _mm512_permutexvar_ps((__m512i)indices, table);
}

/* At 4 bits, lanes alternate between the vector's two words. */
INLINE wide load_values(const uint8_t *codes, size_t last_at, size_t v, variant k)
{
    const uint8_t *at = codes + (in_last_group(v, k) ? last_at : v * vector_bytes(k));
    switch (k.type) {
    case QRT_U8:
        return k.denormal ? (wide)simd_load_codes(at, false)
                          : (wide)simd_to_float(simd_load_codes(at, false));
    case QRT_U4:
        return look_up(broadcast_pair(at) >> (lane / 2 * 4), simd_to_float(lane));
    case QRT_U2:
        return look_up(simd_load_word(at) >> (lane * 2), simd_to_float(lane % 4));
    case QRT_F16:
        return _mm512_cvtph_ps(load_256(at));
    case QRT_BF16:
        return (wide)((simd_int)_mm512_cvtepu16_epi32(load_256(at)) << 16);
    default:
        return wide_load(at);
    }
}

INLINE wide load_row_params(const uint8_t *at, variant k)
{
    return k.source == FLOAT16_IN_ROW ? _mm512_cvtph_ps(broadcast_32(at))
                                      : (wide)broadcast_pair(at);
}

/* Below 2^24, an integer's bits read as a float are that integer times 2^-149. */
INLINE wide code_of_one(variant k)
{
    return simd_splat_float(k.denormal ? 0x1p-149f : 1);
}

INLINE wide add_last_bias(wide sum, wide bias, variant k)
{
    return k.denormal
               ? _mm512_fmadd_ps(sum, simd_splat_float(0x1p53f), bias * (1 / QRT_DENORMAL_GAIN))
               : _mm512_add_ps(sum, bias);
}

INLINE wide in_column_order(const wide *sums, size_t v, variant k)
{
    return k.type == QRT_U4 ? look_up(lane % 8 * 2 + lane / 8, sums[v]) : sums[v];
}

#include "cpu_kernels/vector/bags/sweep_loops.h"

#define FLOAT_SWEEPS(name, type)                                                                   \
    SWEEPS(ALL_WIDTHS, name##_staged, type, STAGED, false)                                         \
    SWEEPS(ALL_WIDTHS, name##_f32, type, FLOATS_IN_ROW, false)

#define CODED_SWEEPS(name, type)                                                                   \
    FLOAT_SWEEPS(name, type) SWEEPS(ALL_WIDTHS, name##_f16, type, FLOAT16_IN_ROW, false)

CODED_SWEEPS(sweep_u8, QRT_U8)
SWEEPS(ALL_WIDTHS, sweep_u8_staged_denormal, QRT_U8, STAGED, true)
SWEEPS(ALL_WIDTHS, sweep_u8_f32_denormal, QRT_U8, FLOATS_IN_ROW, true)
SWEEPS(ALL_WIDTHS, sweep_u8_f16_denormal, QRT_U8, FLOAT16_IN_ROW, true)
CODED_SWEEPS(sweep_u4, QRT_U4)
CODED_SWEEPS(sweep_u2, QRT_U2)
FLOAT_SWEEPS(sweep_f32, QRT_F32)
FLOAT_SWEEPS(sweep_f16, QRT_F16)
FLOAT_SWEEPS(sweep_bf16, QRT_BF16)

static qrt_sweep_kernel find_sweep(const qrt_bag_table *table, size_t vectors, bool staged,
                                   bool denormal)
{
    static const qrt_sweep_kernel *const by_type[][3] = {
        [QRT_F32] = {sweep_f32_staged, sweep_f32_f32},
        [QRT_F16] = {sweep_f16_staged, sweep_f16_f32},
        [QRT_BF16] = {sweep_bf16_staged, sweep_bf16_f32},
        [QRT_U8] = {sweep_u8_staged, sweep_u8_f32, sweep_u8_f16},
        [QRT_U4] = {sweep_u4_staged, sweep_u4_f32, sweep_u4_f16},
        [QRT_U2] = {sweep_u2_staged, sweep_u2_f32, sweep_u2_f16},
    };
    static const qrt_sweep_kernel *const denormal_u8[] = {
        sweep_u8_staged_denormal, sweep_u8_f32_denormal, sweep_u8_f16_denormal};
    const params_source in_row = table->half_params ? FLOAT16_IN_ROW : FLOATS_IN_ROW;
    return (denormal ? denormal_u8 : by_type[table->type])[staged ? STAGED : in_row][vectors];
}

/* A narrow row's time goes to finding it, and the 256-bit sweeps are as fast or faster. */
static bool is_narrow(const qrt_bag_table *table)
{
    return table->type == QRT_U8 ? table->dim < WIDE_LANES : table->dim <= 4 * WIDE_LANES;
}

static const qrt_sweep_set sweeps = {find_sweep, WIDE_LANES, .denormal_types = 0};
/* Narrower codes go through a permutation, which converts them for nothing. */
static const qrt_sweep_set sweeps_zen = {find_sweep, WIDE_LANES, .denormal_types = 1 << QRT_U8};

qrt_bag_outcome qrt_bags_avx512(const qrt_bag_args *args)
{
    return qrt_pool_bags(args, is_narrow(args->table) ? &qrt_sweeps_256 : &sweeps);
}

qrt_bag_outcome qrt_bags_avx512_zen(const qrt_bag_args *args)
{
    return qrt_pool_bags(args, is_narrow(args->table) ? &qrt_sweeps_256_zen : &sweeps_zen);
}
