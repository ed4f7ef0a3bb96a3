/* A pass sums up to 96 columns of a run of bags in registers. One body serves every table.
 *
 * Codes are masked where they lie and never shifted, so each lane's sum is the true sum times a
 * power of two, which rounds the same way. That factor and the lane order are undone once a bag. */
#include "cpu_kernels/avx2/bag_parts.h"

/* A code of 1 in each lane. */
INLINE __m256i unit_bits(qrt_elem type)
{
    if (type == QRT_U4)
        return _mm256_setr_epi32(1, 1, 1 << 4, 1 << 4, 1 << 16, 1 << 16, 1 << 20, 1 << 20);
    if (type == QRT_U2)
        return _mm256_setr_epi32(1, 1 << 2, 1 << 4, 1 << 6, 1 << 8, 1 << 10, 1 << 12, 1 << 14);
    return _mm256_set1_epi32(1);
}

/* Below 2^24, an integer's bits read as a float are that integer times 2^-149. */
INLINE __m256 as_floats(__m256i codes, bool denormal)
{
    return denormal ? _mm256_castsi256_ps(codes) : _mm256_cvtepi32_ps(codes);
}

/* Vector `v` of a row. At 4 bits, lanes alternate between the two words of a group of 16. */
INLINE __m256 load_values(const uint8_t *codes, size_t v, qrt_elem type, bool denormal)
{
    if (!is_coded(type))
        return load_floats(codes + v * qrt_elem_bits(type), type);
    if (type == QRT_U8)
        return as_floats(_mm256_cvtepu8_epi32(_mm_loadu_si64(codes + 8 * v)), denormal);
    const __m256i unit = unit_bits(type);
    const __m256i mask = _mm256_sub_epi32(_mm256_slli_epi32(unit, (int)qrt_elem_bits(type)), unit);
    const __m256i words =
        type == QRT_U4 ? broadcast_64(codes + v / 2 * 8 + v % 2) : broadcast_32(codes + 2 * v);
    return as_floats(_mm256_and_si256(words, mask), denormal);
}

INLINE void store_group(float *out, __m256 first, __m256 second, qrt_elem type, size_t columns)
{
    const __m256 low = type == QRT_U4 ? _mm256_shuffle_ps(first, second, 0x88) : first;
    const __m256 high = type == QRT_U4 ? _mm256_shuffle_ps(first, second, 0xDD) : second;
    if (columns >= 8) {
        _mm256_storeu_ps(out, low);
        store_floats(out + 8, high, QRT_F32, columns - 8);
    } else {
        store_floats(out, low, QRT_F32, columns);
    }
}

INLINE void run_pass(const qrt_bag_run *shared_run, const qrt_pass *shared_pass, qrt_elem type,
                     bool half, bool denormal, size_t groups)
{
    const qrt_bag_run run = *shared_run;
    const qrt_pass pass = *shared_pass;
    const size_t vectors = 2 * groups, bytes = vectors * qrt_elem_bits(type);
    const __m256 unit = as_floats(unit_bits(type), denormal);
    const __m256 undo =
        _mm256_div_ps(_mm256_set1_ps(denormal ? 0x1p53f : 1), _mm256_cvtepi32_ps(unit_bits(type)));
    const uint8_t *const *rows = run.rows;
    const float *weight = run.weights;
    float *carry = run.carry + pass.column;

    for (size_t bag = 0; bag < run.bag_count; bag++) {
        __m256 sums[2 * MAX_GROUPS], params = _mm256_setzero_ps();
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = run.resumes ? _mm256_loadu_ps(carry + 8 * v) : _mm256_setzero_ps();

        for (const uint8_t *const *end = rows + run.lengths[bag]; rows < end; rows++) {
            const uint8_t *coming = rows[run.ahead], *codes = *rows + pass.codes_at;
            UNROLL
            for (size_t at = 0; at < bytes; at += 64)
                __builtin_prefetch(coming + pass.codes_at + at);
            __builtin_prefetch(coming + pass.extra_probe);
            __m256 scale = _mm256_set1_ps(*weight);
            weight += run.weight_step;
            if (is_coded(type)) {
                const __m256 weighted =
                    _mm256_mul_ps(scale, load_params(*rows + run.params_at, half));
                params = _mm256_add_ps(params, weighted);
                scale = _mm256_moveldup_ps(weighted);
            }
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[v] = _mm256_fmadd_ps(scale, load_values(codes, v, type, denormal), sums[v]);
        }

        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = _mm256_fmadd_ps(_mm256_movehdup_ps(params), unit, sums[v]);
        if (!run.finishes) {
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                _mm256_storeu_ps(carry + 8 * v, sums[v]);
            continue;
        }
        const __m256 factor = _mm256_mul_ps(undo, _mm256_set1_ps(run.shares[bag]));
        float *out = run.out + bag * run.out_stride + pass.column;
        UNROLL
        for (size_t g = 0; g < groups; g++)
            store_group(out + GROUP_COLUMNS * g, _mm256_mul_ps(sums[2 * g], factor),
                        _mm256_mul_ps(sums[2 * g + 1], factor), type,
                        g + 1 < groups ? GROUP_COLUMNS : pass.last_columns);
    }
}

#define PASS(name, type, half, denormal, groups)                                                   \
    static void name##_##groups(const qrt_bag_run *run, const qrt_pass *pass)                      \
    {                                                                                              \
        run_pass(run, pass, type, half, denormal, groups);                                         \
    }

#define PASSES(name, type, half, denormal)                                                         \
    PASS(name, type, half, denormal, 1)                                                            \
    PASS(name, type, half, denormal, 2)                                                            \
    PASS(name, type, half, denormal, 3)                                                            \
    PASS(name, type, half, denormal, 4)                                                            \
    PASS(name, type, half, denormal, 5)                                                            \
    PASS(name, type, half, denormal, 6)                                                            \
    static const qrt_pass_kernel name[MAX_GROUPS] = {name##_1, name##_2, name##_3,                 \
                                                     name##_4, name##_5, name##_6};

#define CODED_PASSES(name, type)                                                                   \
    PASSES(name##_f32, type, false, false)                                                         \
    PASSES(name##_f32_denormal, type, false, true)                                                 \
    PASSES(name##_f16, type, true, false)                                                          \
    PASSES(name##_f16_denormal, type, true, true)

CODED_PASSES(pass_u8, QRT_U8)
CODED_PASSES(pass_u4, QRT_U4)
CODED_PASSES(pass_u2, QRT_U2)
PASSES(pass_f32, QRT_F32, false, false)
PASSES(pass_f16, QRT_F16, false, false)
PASSES(pass_bf16, QRT_BF16, false, false)

qrt_pass_kernel qrt_find_pass(const qrt_bag_table *table, size_t groups, bool denormal)
{
    static const qrt_pass_kernel *const passes[][4] = {
        [QRT_F32] = {pass_f32},
        [QRT_F16] = {pass_f16},
        [QRT_BF16] = {pass_bf16},
        [QRT_U8] = {pass_u8_f32, pass_u8_f32_denormal, pass_u8_f16, pass_u8_f16_denormal},
        [QRT_U4] = {pass_u4_f32, pass_u4_f32_denormal, pass_u4_f16, pass_u4_f16_denormal},
        [QRT_U2] = {pass_u2_f32, pass_u2_f32_denormal, pass_u2_f16, pass_u2_f16_denormal},
    };
    return passes[table->type][2 * table->half_params + denormal][groups - 1];
}
