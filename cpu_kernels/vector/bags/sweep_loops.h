/* The inner loops of embedding bags, at any vector width. A sweep pools a run of bags over as many
 * columns as fit in registers: sum += weight * scale * code for each row. The rows' weighted biases
 * are summed separately, and added after each chunk of QRT_CHUNK_ROWS rows.
 *
 * The file that includes this has defined, for a `variant` (see sweep_variant.h):
 *
 * load_values       one vector of a row's columns, as floats
 * load_row_params   the row's (scale, bias) in each pair of lanes
 * code_of_one       what load_values() gives for a code of 1
 * add_last_bias     a sum plus its last bias, with any scaling of the lanes undone
 * in_column_order   one vector of finished sums, ready to store */
#ifndef QRT_CPU_KERNELS_VECTOR_BAGS_SWEEP_LOOPS_H
#define QRT_CPU_KERNELS_VECTOR_BAGS_SWEEP_LOOPS_H

#include "cpu_kernels/vector/bags/sweep_variant.h"

/* Prefetches a row's codes, scale and bias. `params_at` is the scale's byte offset from `codes`.
 * The last two prefetches may be a little over a line apart, which skips one only in odd dims. */
INLINE void prefetch_row(const uint8_t *codes, size_t params_at, variant k)
{
    const size_t param_bytes = !is_quantized_table(k.type) ? 0 : k.source == FLOAT16_IN_ROW ? 4 : 8;
    UNROLL
    for (size_t at = 0; at < vector_bytes(k) * k.vectors; at += 64)
        __builtin_prefetch(codes + at);
    __builtin_prefetch(codes + params_at + param_bytes - 1);
}

/* A sweep's state. The `_at` fields are byte offsets: `codes_at` of its first column within a row,
 * and from there `last_at` of its last group of vectors and `params_at` of the scale and bias. */
typedef struct row_walk {
    const uint8_t *const *rows, *const *prefetch_addresses;
    const float *factors;
    size_t codes_at, last_at, params_at;
    float *out;
    size_t out_stride, last_column;
} row_walk;

/* Adds rows [i, end) to the sums. Unless the run is staged, it returns the sum of their biases. */
INLINE wide add_rows(row_walk *w, size_t i, size_t end, wide *sums, variant k)
{
    const size_t prefetch_count =
        k.source == STAGED ? prefetches_per_row(k.type, WIDE_LANES * k.vectors) : 0;
    wide params = WIDE(setzero_ps)();
    for (; i < end; i++) {
        const uint8_t *codes = w->rows[i] + w->codes_at;
        OPAQUE(codes);
        wide scale = wide_broadcast(w->factors + i);
        if (k.source != STAGED)
            prefetch_row(w->rows[i + AHEAD] + w->codes_at, w->params_at, k);
        UNROLL
        for (size_t n = 0; n < prefetch_count; n++)
            __builtin_prefetch(*w->prefetch_addresses++);
        if (k.source != STAGED && is_quantized_table(k.type)) {
            const wide weighted = WIDE(mul_ps)(scale, load_row_params(codes + w->params_at, k));
            params = WIDE(add_ps)(params, weighted);
            WIDE_OPAQUE(params);
            scale = WIDE(moveldup_ps)(weighted);
        }
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = WIDE(fmadd_ps)(scale, load_values(codes, w->last_at, v, k), sums[v]);
    }
    return WIDE(movehdup_ps)(params);
}

INLINE void add_bias(wide *sums, wide bias, variant k)
{
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = WIDE(fmadd_ps)(bias, code_of_one(k), sums[v]);
}

/* Adds the last bias and stores one bag's sums. `mean_scale` points to 1 / count, or is NULL. */
INLINE void store_bag(row_walk *w, wide *sums, wide bias, const float *mean_scale, variant k)
{
    float *out = w->out;
    w->out += w->out_stride;
    if (w->out_stride > WIDE_LANES * k.vectors)
        prefetch_output(out, w->out_stride, WIDE_LANES * k.vectors);
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = add_last_bias(sums[v], bias, k);
    if (mean_scale) {
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = WIDE(mul_ps)(sums[v], wide_broadcast(mean_scale));
    }
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        WIDE(storeu_ps)
    (out + (in_last_group(v, k) ? w->last_column + v % vectors_in_group(k) * WIDE_LANES
                                : v * WIDE_LANES),
     in_column_order(sums, v, k));
}

INLINE void clear_sums(wide *sums, variant k)
{
    UNROLL
    for (size_t v = 0; v < k.vectors; v++)
        sums[v] = WIDE(setzero_ps)();
}

/* Pools a bag of at most QRT_CHUNK_ROWS rows, whose biases are added once. */
INLINE void pool_short_bag(row_walk *w, size_t i, size_t end, const float *mean_scale, variant k)
{
    wide sums[MAX_VECTORS];
    clear_sums(sums, k);
    store_bag(w, sums, add_rows(w, i, end, sums, k), mean_scale, k);
}

INLINE void pool_any_bag(row_walk *w, size_t i, size_t end, const float *mean_scale, variant k)
{
    wide sums[MAX_VECTORS], bias;
    clear_sums(sums, k);
    for (;; i += QRT_CHUNK_ROWS) {
        bias = add_rows(w, i, min_size(i + QRT_CHUNK_ROWS, end), sums, k);
        if (i + QRT_CHUNK_ROWS >= end)
            break;
        add_bias(sums, bias, k);
    }
    store_bag(w, sums, bias, mean_scale, k);
}

/* Pools bags, reading each scale and bias from its row. Short bags are mostly overhead, so they get
 * loops that hold nothing else. */
INLINE void pool_direct(row_walk *w, const qrt_bag_run *run, variant k)
{
    size_t i = run->begin;
    if (!run->ends) {
        for (const size_t end = i + run->bag_count; i < end; i++)
            pool_short_bag(w, i, i + 1, NULL, k);
        return;
    }
    const uint32_t *ends = run->ends, *const last = ends + run->bag_count;
    for (; !run->mean_scales && ends < last && *ends <= i + QRT_CHUNK_ROWS; i = *ends++)
        pool_short_bag(w, i, *ends, NULL, k);
    for (; ends < last; i = *ends++)
        pool_any_bag(w, i, *ends, run->mean_scales ? run->mean_scales + (ends - run->ends) : NULL,
                     k);
}

/* Pools bags whose scales and biases were read beforehand (staged). `carry` holds the sums of a bag
 * that is longer than a chunk. */
INLINE void pool_staged(row_walk *w, const qrt_bag_run *run, float *carry, variant k)
{
    for (size_t bag = 0, i = run->begin; bag < run->bag_count; i = run->ends[bag++]) {
        wide sums[MAX_VECTORS];
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            sums[v] = run->resumes ? WIDE(loadu_ps)(carry + WIDE_LANES * v) : WIDE(setzero_ps)();
        add_rows(w, i, run->ends[bag], sums, k);
        const wide bias = wide_broadcast(run->biases + bag);
        if (run->finishes) {
            store_bag(w, sums, bias, run->mean_scales ? run->mean_scales + bag : NULL, k);
            continue;
        }
        add_bias(sums, bias, k);
        UNROLL
        for (size_t v = 0; v < k.vectors; v++)
            WIDE(storeu_ps)(carry + WIDE_LANES * v, sums[v]);
    }
}

INLINE void run_sweep(qrt_bag_run *restrict run, const qrt_bag_sweep *sweep, variant k)
{
    /* A sweep of one group has no other to overlap. */
    const size_t last_column = k.vectors > vectors_in_group(k) ? sweep->last_column : 0;
    row_walk w = {.rows = run->rows,
                  .prefetch_addresses = run->prefetch_addresses,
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
    run->prefetch_addresses = w.prefetch_addresses;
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

#endif
