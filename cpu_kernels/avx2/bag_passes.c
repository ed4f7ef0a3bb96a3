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

/* One half of a group of 16 columns. At 4 bits, lanes alternate between the group's two words. */
INLINE __m256 load_values(const uint8_t *group, size_t half, qrt_elem type, bool denormal)
{
    if (!is_coded(type))
        return load_floats(group + half * qrt_elem_bits(type), type);
    if (type == QRT_U8)
        return as_floats(_mm256_cvtepu8_epi32(_mm_loadu_si64(group + 8 * half)), denormal);
    const __m256i unit = unit_bits(type);
    const __m256i mask = _mm256_sub_epi32(_mm256_slli_epi32(unit, (int)qrt_elem_bits(type)), unit);
    const __m256i words =
        type == QRT_U4 ? broadcast_64(group + half) : broadcast_32(group + 2 * half);
    return as_floats(_mm256_and_si256(words, mask), denormal);
}

INLINE void store_group(float *out, __m256 first, __m256 second, qrt_elem type)
{
    _mm256_storeu_ps(out, type == QRT_U4 ? _mm256_shuffle_ps(first, second, 0x88) : first);
    _mm256_storeu_ps(out + 8, type == QRT_U4 ? _mm256_shuffle_ps(first, second, 0xDD) : second);
}

/* Where a pass finds a row's scale and bias. */
typedef enum params_source { STAGED, FLOATS_IN_ROW, HALVES_IN_ROW } params_source;

/* Constant in each kernel. */
typedef struct variant {
    qrt_elem type;
    params_source source;
    bool denormal;
    size_t groups;
} variant;

INLINE void prefetch_row(const uint8_t *row, size_t params_at, variant k)
{
    const size_t param_bytes = !is_coded(k.type) ? 0 : k.source == HALVES_IN_ROW ? 4 : 8;
    UNROLL
    for (size_t at = 0; at + 1 < 2 * k.groups * qrt_elem_bits(k.type) + param_bytes; at += 64)
        __builtin_prefetch(row + (at ? min_size(at, params_at - 1) : 0));
    __builtin_prefetch(row + params_at + param_bytes - 1);
}

INLINE void run_pass(qrt_bag_run *run, const qrt_pass *pass, variant k)
{
    const size_t vectors = 2 * k.groups, group_bytes = 2 * qrt_elem_bits(k.type);
    const __m256 unit = as_floats(unit_bits(k.type), k.denormal);
    const __m256 undo = _mm256_div_ps(_mm256_set1_ps(k.denormal ? 0x1p53f : 1),
                                      _mm256_cvtepi32_ps(unit_bits(k.type)));
    const size_t codes_at = k.source == STAGED ? pass->codes_at : 0, params_at = run->params_at;
    const size_t last_at = pass->last_column * qrt_elem_bits(k.type) / 8;
    const size_t probe_count = k.source == STAGED ? probes_per_step(k.type, k.groups) : 0;
    const uint8_t *const *rows = run->rows, *const *probes = run->probes;
    const float *factors = run->factors;
    float *out = run->out + pass->column;

    for (size_t bag = 0, i = 0; bag < run->bag_count; bag++, out += run->out_stride) {
        __m256 sums[2 * MAX_GROUPS], params = _mm256_setzero_ps();
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = run->resumes ? _mm256_loadu_ps(run->carry + pass->column + 8 * v) : params;

        for (const size_t end = i + run->lengths[bag]; i < end; i++) {
            const uint8_t *codes = rows[i] + codes_at;
            OPAQUE(codes);
            __m256 scale = _mm256_broadcast_ss(factors + i);
            if (k.source != STAGED)
                prefetch_row(rows[i + AHEAD], params_at, k);
            UNROLL
            for (size_t n = 0; n < probe_count; n++)
                __builtin_prefetch(*probes++);
            if (k.source != STAGED && is_coded(k.type)) {
                const __m256 weighted =
                    scale * load_params(codes + params_at, k.source == HALVES_IN_ROW);
                params += weighted;
                scale = _mm256_moveldup_ps(weighted);
            }
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const uint8_t *group =
                    v + 2 < vectors ? codes + v / 2 * group_bytes : codes + last_at;
                sums[v] =
                    _mm256_fmadd_ps(scale, load_values(group, v % 2, k.type, k.denormal), sums[v]);
            }
        }

        const __m256 bias = k.source == STAGED ? _mm256_broadcast_ss(run->biases + bag)
                                               : _mm256_movehdup_ps(params);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = _mm256_fmadd_ps(bias, unit, sums[v]);
        if (!run->finishes) {
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                _mm256_storeu_ps(run->carry + pass->column + 8 * v, sums[v]);
            continue;
        }
        const __m256 factor = undo * _mm256_broadcast_ss(run->shares + bag);
        UNROLL
        for (size_t g = 0; g < k.groups; g++)
            store_group(g + 1 < k.groups ? out + GROUP_COLUMNS * g : out + pass->last_column,
                        sums[2 * g] * factor, sums[2 * g + 1] * factor, k.type);
    }
    run->probes = probes;
}

#define PASS(name, type, source, denormal, groups)                                                 \
    static void name##_##groups(qrt_bag_run *run, const qrt_pass *pass)                            \
    {                                                                                              \
        run_pass(run, pass, (variant){type, source, denormal, groups});                            \
    }

#define PASSES(name, type, source, denormal)                                                       \
    PASS(name, type, source, denormal, 1)                                                          \
    PASS(name, type, source, denormal, 2)                                                          \
    PASS(name, type, source, denormal, 3)                                                          \
    PASS(name, type, source, denormal, 4)                                                          \
    PASS(name, type, source, denormal, 5)                                                          \
    PASS(name, type, source, denormal, 6)                                                          \
    static const qrt_pass_kernel name[MAX_GROUPS] = {name##_1, name##_2, name##_3,                 \
                                                     name##_4, name##_5, name##_6};

#define FLOAT_PASSES(name, type)                                                                   \
    PASSES(name##_staged, type, STAGED, false)                                                     \
    PASSES(name##_f32, type, FLOATS_IN_ROW, false)                                                 \
    static const qrt_pass_kernel *const name[][2] = {{name##_staged}, {name##_f32}};

#define CODED_PASSES(name, type)                                                                   \
    PASSES(name##_staged, type, STAGED, false)                                                     \
    PASSES(name##_staged_denormal, type, STAGED, true)                                             \
    PASSES(name##_f32, type, FLOATS_IN_ROW, false)                                                 \
    PASSES(name##_f32_denormal, type, FLOATS_IN_ROW, true)                                         \
    PASSES(name##_f16, type, HALVES_IN_ROW, false)                                                 \
    PASSES(name##_f16_denormal, type, HALVES_IN_ROW, true)                                         \
    static const qrt_pass_kernel *const name[][2] = {{name##_staged, name##_staged_denormal},      \
                                                     {name##_f32, name##_f32_denormal},            \
                                                     {name##_f16, name##_f16_denormal}};

CODED_PASSES(pass_u8, QRT_U8)
CODED_PASSES(pass_u4, QRT_U4)
CODED_PASSES(pass_u2, QRT_U2)
FLOAT_PASSES(pass_f32, QRT_F32)
FLOAT_PASSES(pass_f16, QRT_F16)
FLOAT_PASSES(pass_bf16, QRT_BF16)

qrt_pass_kernel qrt_find_pass(const qrt_bag_table *table, size_t groups, bool staged, bool denormal)
{
    static const qrt_pass_kernel *const(*const passes[])[2] = {
        [QRT_F32] = pass_f32, [QRT_F16] = pass_f16, [QRT_BF16] = pass_bf16,
        [QRT_U8] = pass_u8,   [QRT_U4] = pass_u4,   [QRT_U2] = pass_u2,
    };
    const params_source in_row = table->half_params ? HALVES_IN_ROW : FLOATS_IN_ROW;
    return passes[table->type][staged ? STAGED : in_row][denormal][groups - 1];
}
