/* Attention on floats. Each lane is a query, so every sum runs down a lane in the order of the
 * formula, and keys and values are broadcast from where they lie. */
#ifndef QRT_CPU_KERNELS_VECTOR_ATTENTION_FLOATS_H
#define QRT_CPU_KERNELS_VECTOR_ATTENTION_FLOATS_H

#include "cpu_kernels/vector/attention/blocks.h"

INLINE void score_keys(block *b, const float *keys, size_t first, size_t rows, size_t vectors)
{
    const qrt_attention_args *a = b->args;
    wide sums[TILE_ROWS][BLOCK_VECTORS];
    multiply(sums, keys + (ptrdiff_t)first * a->key.position, a->key.position, a->key.column,
             b->keys.end - first, b->queries, a->depth, rows, vectors, false);
    store_scores(b, sums, first, rows, vectors, false);
}

TILE_FUNCTION void score_tile(block *b, const float *keys, size_t first, size_t rows)
{
    WITH_TILE(rows, b->pitch / WIDE_LANES, score_keys, b, keys, first);
}

/* Turns the scores into weights, and gives the reciprocal of each query's total. */
INLINE void exponentiate(const block *b, wide inverses[BLOCK_VECTORS], size_t vectors)
{
    const size_t pitch = vectors * WIDE_LANES;
    float *const first = b->weights + b->keys.first * pitch;
    float *const end = b->weights + b->keys.end * pitch;
    wide greatest[BLOCK_VECTORS], totals[BLOCK_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        greatest[v] = b->greatest[v];
        totals[v] = splat(0);
    }
    for (float *row = first; row < end; row += pitch) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const wide weight =
                softmax_weight(WIDE(sub_ps)(wide_load(row + v * WIDE_LANES), greatest[v]));
            totals[v] = WIDE(add_ps)(totals[v], weight);
            wide_store(row + v * WIDE_LANES, weight);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        inverses[v] = WIDE(div_ps)(splat(1), WIDE(max_ps)(splat(1), totals[v]));
}

/* As exponentiate(), for weights that are not normalized. */
INLINE void activate(const block *b, wide inverses[BLOCK_VECTORS], size_t vectors)
{
    const size_t pitch = vectors * WIDE_LANES;
    float *const end = b->weights + b->keys.end * pitch;
    for (float *at = b->weights + b->keys.first * pitch; at < end; at += WIDE_LANES)
        wide_store(at,
                   finish_activation(QRT_FN_SILU, begin_activation(QRT_FN_SILU, wide_load(at))));
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        inverses[v] = splat(1);
}

/* `check` stays zero only while every result is finite. */
INLINE void sum_values(const block *b, const float *values, const wide *inverses, wide *check,
                       size_t first, size_t rows, size_t vectors)
{
    const qrt_attention_args *a = b->args;
    const size_t left = a->value_depth - first, pitch = vectors * WIDE_LANES;
    wide sums[TILE_ROWS][BLOCK_VECTORS];
    multiply(sums, values + (ptrdiff_t)first * a->value.column, a->value.column, a->value.position,
             left, b->weights + b->keys.first * pitch, b->keys.end - b->keys.first, rows, vectors,
             false);
    float *out = b->sums + first * pitch;
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        if (r >= left)
            break;
        wide any = splat(0);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const wide result = WIDE(fmadd_ps)(sums[r][v], inverses[v], splat(0));
            wide_store(out + r * pitch + v * WIDE_LANES, result);
            any = WIDE(or_ps)(any, WIDE(sub_ps)(result, result));
        }
        *check = WIDE(or_ps)(*check, any);
    }
}

TILE_FUNCTION void sum_tile(const block *b, const float *values, const wide *inverses, wide *check,
                            size_t first, size_t rows)
{
    WITH_TILE(rows, b->pitch / WIDE_LANES, sum_values, b, values, inverses, check, first);
}

INLINE bool is_all_zeros(wide check)
{
    for (int distance = WIDE_LANES / 2; distance; distance /= 2)
        check = WIDE(or_ps)(check, wide_exchange(check, distance));
    return wide_first(check) == 0;
}

/* For results that are not finite. A hidden key has a weight of zero here, which
 * does not hide an infinity or a NaN. */
static void attend_by_oracle(const block *b, size_t head)
{
    qrt_attention_args part = *b->args;
    part.first_query = b->first;
    part.end_query = b->first + b->count;
    part.first_head = head;
    part.end_head = head + 1;
    part.scratch = b->weights;
    qrt_attention_scalar(&part);
}

/* Returns false if some result is not finite. */
static bool attend_lanes(block *b, size_t head)
{
    const qrt_attention_args *a = b->args;
    const size_t group = head / a->kv_group_size;
    for (size_t v = 0; v < BLOCK_VECTORS; v++) {
        b->scales[v] = splat(a->scale);
        b->greatest[v] = splat(-FLT_MAX);
    }
    for (size_t key = b->keys.first, rows; key < b->keys.end; key += rows)
        score_tile(b, row_in(&a->key, group, 0), key, rows = tile_rows(b->keys.end - key));
    wide inverses[BLOCK_VECTORS], check = splat(0);
    if (a->mask.is_pointwise)
        WITH_VECTORS(b->pitch / WIDE_LANES, activate, b, inverses);
    else
        WITH_VECTORS(b->pitch / WIDE_LANES, exponentiate, b, inverses);
    const float *values = row_in(&a->value, group, b->keys.first);
    for (size_t column = 0, rows; column < a->value_depth; column += rows)
        sum_tile(b, values, inverses, &check, column, rows = tile_rows(a->value_depth - column));
    return is_all_zeros(check);
}

static void attend_head(block *b, size_t head)
{
    const qrt_attention_args *a = b->args;
    transpose(b->count, a->depth, b->queries, (ptrdiff_t)b->pitch,
              row_in(&a->query, head, b->first), a->query.position, a->query.column);
    if (attend_lanes(b, head))
        transpose(a->value_depth, b->count, a->y + (b->first * a->heads + head) * a->value_depth,
                  (ptrdiff_t)(a->heads * a->value_depth), b->sums, (ptrdiff_t)b->pitch, 1);
    else
        attend_by_oracle(b, head);
}

INLINE void attend_on_floats(const qrt_attention_args *a)
{
    for (block b = start_blocks(a); next_block(&b);)
        for (size_t head = a->first_head; head < a->end_head; head++) {
            read_masks(&b, head);
            attend_head(&b, head);
        }
}

#endif
