/* A sweep sums up to 96 columns of a run of bags in registers. One body serves every table.
 *
 * Codes are masked where they lie and never shifted, so each lane's sum is the true sum times a
 * power of two, which rounds the same way. That factor and the lane order are undone once a bag. */
#include "cpu_kernels/vector/bags/parts.h"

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

/* Where a sweep finds a row's scale and bias. */
typedef enum params_source { STAGED, FLOATS_IN_ROW, HALVES_IN_ROW } params_source;

/* Constant in each kernel. */
typedef struct variant {
    qrt_elem type;
    params_source source;
    bool denormal;
    size_t vectors;
} variant;

INLINE bool in_last_group(size_t v, variant k)
{
    return v + group_vectors(k.type) >= k.vectors;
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
    const size_t bits = qrt_elem_bits(k.type), half = v % group_vectors(k.type);
    const uint8_t *group = in_last_group(v, k) ? codes + last_at : codes + (v - half) * bits;
    if (!is_coded(k.type))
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

/* `params_at` counts from `codes`. */
INLINE void prefetch_row(const uint8_t *codes, size_t params_at, variant k)
{
    const size_t param_bytes = !is_coded(k.type) ? 0 : k.source == HALVES_IN_ROW ? 4 : 8;
    UNROLL
    for (size_t at = 0; at + 1 < k.vectors * qrt_elem_bits(k.type) + param_bytes; at += 64)
        __builtin_prefetch(codes + (at ? min_size(at, params_at - 1) : 0));
    __builtin_prefetch(codes + params_at + param_bytes - 1);
}

/* What a sweep needs for each row and bag. */
typedef struct row_walk {
    const uint8_t *const *rows, *const *coming, *const *probes;
    const float *factors;
    size_t codes_at, last_at, params_at;
    float *out;
    size_t out_stride, last_column;
} row_walk;

/* Adds rows [i, end) to the sums. Unless the run is staged, it returns the sum of their biases. */
INLINE __m256 add_rows(row_walk *w, size_t i, size_t end, __m256 *sums, variant k)
{
    const size_t probe_count = k.source == STAGED ? probes_per_step(k.type, k.vectors) : 0;
    __m256 params = _mm256_setzero_ps();
    for (; i < end; i++) {
        const uint8_t *codes = w->rows[i] + w->codes_at;
        OPAQUE(codes);
        __m256 scale = _mm256_broadcast_ss(w->factors + i);
        if (k.source != STAGED)
            prefetch_row(w->coming[i] + w->codes_at, w->params_at, k);
        UNROLL
        for (size_t n = 0; n < probe_count; n++)
            __builtin_prefetch(*w->probes++);
        if (k.source != STAGED && is_coded(k.type)) {
            const __m256 weighted =
                times(scale, load_params(codes + w->params_at, k.source == HALVES_IN_ROW));
            params = plus(params, weighted);
            OPAQUE_VECTOR(params);
            scale = _mm256_moveldup_ps(weighted);
        }
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = _mm256_fmadd_ps(scale, load_values(codes, w->last_at, v, k), sums[v]);
    }
    return _mm256_movehdup_ps(params);
}

INLINE void add_bias(__m256 *sums, __m256 bias, variant k)
{
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = _mm256_fmadd_ps(bias, as_floats(unit_bits(k.type), k.denormal), sums[v]);
}

/* Undoes the powers of two as it adds the last biases. `share` may be NULL. */
INLINE void store_bag(row_walk *w, __m256 *sums, __m256 bias, const float *share, variant k)
{
    float *out = w->out;
    w->out += w->out_stride;
    prefetch_output(out, w->out_stride, 8 * k.vectors);
    /* The inverse of a power of two has the mirrored exponent. */
    const __m256i mirror = _mm256_set1_epi32((int)((2 * 127u + (k.denormal ? 53 : 0)) << 23));
    const __m256 undo =
        _mm256_castsi256_ps(_mm256_sub_epi32(mirror, _mm256_castps_si256(unit_values(k.type))));
    bias = times(bias, _mm256_set1_ps(k.denormal ? 1 / QRT_DENORMAL_GAIN : 1));
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = _mm256_fmadd_ps(sums[v], undo, bias);
    if (share) {
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = times(sums[v], _mm256_broadcast_ss(share));
    }
    UNROLL
    for (size_t v = 0; v < k.vectors; v++) {
        const size_t half = v % group_vectors(k.type);
        __m256 columns = sums[v];
        if (k.type == QRT_U4 && half)
            columns = _mm256_shuffle_ps(sums[v - 1], sums[v], 0xDD);
        else if (k.type == QRT_U4)
            columns = _mm256_shuffle_ps(sums[v], sums[v + 1], 0x88);
        _mm256_storeu_ps(in_last_group(v, k) ? out + w->last_column + 8 * half : out + 8 * v,
                         columns);
    }
}

INLINE void clear_sums(__m256 *sums, variant k)
{
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = _mm256_setzero_ps();
}

/* Rows [i, end) are at most a chunk. */
INLINE void pool_short_bag(row_walk *w, size_t i, size_t end, const float *share, variant k)
{
    __m256 sums[MAX_VECTORS];
    clear_sums(sums, k);
    store_bag(w, sums, add_rows(w, i, end, sums, k), share, k);
}

INLINE void pool_any_bag(row_walk *w, size_t i, size_t end, const float *share, variant k)
{
    __m256 sums[MAX_VECTORS], bias;
    clear_sums(sums, k);
    for (;; i += QRT_CHUNK_ROWS) {
        bias = add_rows(w, i, min_size(i + QRT_CHUNK_ROWS, end), sums, k);
        if (i + QRT_CHUNK_ROWS >= end)
            break;
        add_bias(sums, bias, k);
    }
    store_bag(w, sums, bias, share, k);
}

/* Short bags are mostly overhead, so they get loops that hold nothing else. */
INLINE void pool_direct(row_walk *w, const qrt_bag_run *run, variant k)
{
    size_t i = run->begin;
    if (!run->ends) {
        for (const size_t end = i + run->bag_count; i < end; i++)
            pool_short_bag(w, i, i + 1, NULL, k);
        return;
    }
    const uint32_t *ends = run->ends, *const last = ends + run->bag_count;
    for (; !run->shares && ends < last && *ends <= i + QRT_CHUNK_ROWS; i = *ends++)
        pool_short_bag(w, i, *ends, NULL, k);
    for (; ends < last; i = *ends++)
        pool_any_bag(w, i, *ends, run->shares ? run->shares + (ends - run->ends) : NULL, k);
}

INLINE void pool_staged(row_walk *w, const qrt_bag_run *run, float *carry, variant k)
{
    for (size_t bag = 0, i = run->begin; bag < run->bag_count; i = run->ends[bag++]) {
        __m256 sums[MAX_VECTORS];
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = run->resumes ? _mm256_loadu_ps(carry + 8 * v) : _mm256_setzero_ps();
        add_rows(w, i, run->ends[bag], sums, k);
        const __m256 bias = _mm256_broadcast_ss(run->biases + bag);
        if (run->finishes) {
            store_bag(w, sums, bias, run->shares ? run->shares + bag : NULL, k);
            continue;
        }
        add_bias(sums, bias, k);
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            _mm256_storeu_ps(carry + 8 * v, sums[v]);
    }
}

INLINE void run_sweep(qrt_bag_run *restrict run, const qrt_bag_sweep *sweep, variant k)
{
    /* A sweep of one group has no other to overlap. */
    const size_t last_column = k.vectors > group_vectors(k.type) ? sweep->last_column : 0;
    row_walk w = {.rows = run->rows,
                  .coming = run->rows + run->ahead,
                  .probes = run->probes,
                  .factors = run->factors,
                  .codes_at = sweep->codes_at,
                  .last_at = last_column * qrt_elem_bits(k.type) / 8,
                  .params_at = run->params_at - sweep->codes_at,
                  .out = run->out + sweep->column,
                  .out_stride = run->out_stride,
                  .last_column = last_column};
    if (k.source == STAGED)
        pool_staged(&w, run, run->carry + sweep->column, k);
    else
        pool_direct(&w, run, k);
    run->probes = w.probes;
}

#define DEFINE(vectors, name, type, source, denormal)                                              \
    static void name##_##vectors(qrt_bag_run *run, const qrt_bag_sweep *sweep)                     \
    {                                                                                              \
        run_sweep(run, sweep, (variant){type, source, denormal, vectors});                         \
    }
#define LIST(vectors, name, type, source, denormal) [vectors] = name##_##vectors,

#define EVEN_WIDTHS(X, ...)                                                                        \
    X(2, __VA_ARGS__)                                                                              \
    X(4, __VA_ARGS__) X(6, __VA_ARGS__) X(8, __VA_ARGS__) X(10, __VA_ARGS__) X(12, __VA_ARGS__)
#define ALL_WIDTHS(X, ...)                                                                         \
    EVEN_WIDTHS(X, __VA_ARGS__)                                                                    \
    X(1, __VA_ARGS__)                                                                              \
    X(3, __VA_ARGS__) X(5, __VA_ARGS__) X(7, __VA_ARGS__) X(9, __VA_ARGS__) X(11, __VA_ARGS__)

#define SWEEPS(widths, name, type, source, denormal)                                               \
    widths(DEFINE, name, type, source,                                                             \
           denormal) static const qrt_sweep_kernel name[MAX_VECTORS + 1] = {                       \
        widths(LIST, name, type, source, denormal)};

#define FLOAT_SWEEPS(name, type)                                                                   \
    SWEEPS(EVEN_WIDTHS, name##_staged, type, STAGED, false)                                        \
    SWEEPS(EVEN_WIDTHS, name##_f32, type, FLOATS_IN_ROW, false)                                    \
    static const qrt_sweep_kernel *const name[][2] = {{name##_staged}, {name##_f32}};

#define CODED_SWEEPS(widths, name, type)                                                           \
    SWEEPS(widths, name##_staged, type, STAGED, false)                                             \
    SWEEPS(widths, name##_staged_denormal, type, STAGED, true)                                     \
    SWEEPS(widths, name##_f32, type, FLOATS_IN_ROW, false)                                         \
    SWEEPS(widths, name##_f32_denormal, type, FLOATS_IN_ROW, true)                                 \
    SWEEPS(widths, name##_f16, type, HALVES_IN_ROW, false)                                         \
    SWEEPS(widths, name##_f16_denormal, type, HALVES_IN_ROW, true)                                 \
    static const qrt_sweep_kernel *const name[][2] = {{name##_staged, name##_staged_denormal},     \
                                                      {name##_f32, name##_f32_denormal},           \
                                                      {name##_f16, name##_f16_denormal}};

CODED_SWEEPS(ALL_WIDTHS, sweep_u8, QRT_U8)
CODED_SWEEPS(EVEN_WIDTHS, sweep_u4, QRT_U4)
CODED_SWEEPS(EVEN_WIDTHS, sweep_u2, QRT_U2)
FLOAT_SWEEPS(sweep_f32, QRT_F32)
FLOAT_SWEEPS(sweep_f16, QRT_F16)
FLOAT_SWEEPS(sweep_bf16, QRT_BF16)

qrt_sweep_kernel qrt_find_sweep(const qrt_bag_table *table, size_t vectors, bool staged,
                                bool denormal)
{
    static const qrt_sweep_kernel *const(*const sweeps[])[2] = {
        [QRT_F32] = sweep_f32, [QRT_F16] = sweep_f16, [QRT_BF16] = sweep_bf16,
        [QRT_U8] = sweep_u8,   [QRT_U4] = sweep_u4,   [QRT_U2] = sweep_u2,
    };
    const params_source in_row = table->half_params ? HALVES_IN_ROW : FLOATS_IN_ROW;
    return sweeps[table->type][staged ? STAGED : in_row][denormal][vectors];
}
