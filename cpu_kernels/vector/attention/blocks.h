/* Attention at any vector width. Each lane is a query, so every sum runs down a lane in the order
 * of the formula, and keys and values are broadcast from where they lie. The file that includes
 * this has defined BLOCK_VECTORS. */
#ifndef QRT_CPU_KERNELS_VECTOR_ATTENTION_BLOCKS_H
#define QRT_CPU_KERNELS_VECTOR_ATTENTION_BLOCKS_H

#include "cpu_kernels/attention.h"
#include "cpu_kernels/vector/elementwise/activations.h"
#include "cpu_kernels/vector/layout/planes.h"

#include <float.h>
#include <math.h>

#define BLOCK_QUERIES (BLOCK_VECTORS * WIDE_LANES)
#define TILE_ROWS ((size_t)6)

/* A block of queries. Its arrays have a row of `pitch` lanes for each key or column. */
typedef struct block {
    const qrt_attention_args *args;
    size_t first, count, pitch; /* The queries, and their padded count. */
    qrt_key_range keys;         /* The keys that some query sees. */
    size_t bias_pitch;          /* 0 if `biases` has one value for each key, for all queries. */
    float *queries, *biases, *weights, *sums, *bias_rows;
} block;

static void transpose(size_t rows, size_t columns, float *to, ptrdiff_t to_row, const float *from,
                      ptrdiff_t from_row, ptrdiff_t from_column)
{
    qrt_copy_plane_vector(sizeof(float), columns, rows, (qrt_plane){(char *)to, to_row, 1},
                          (qrt_plane){(char *)from, from_column, from_row});
}

static void read_masks(block *b, size_t head)
{
    const qrt_attention_mask *mask = &b->args->mask;
    size_t alike = 1;
    while (alike < b->count && qrt_attention_rows_are_equal(mask, head, b->first, b->first + alike))
        alike++;
    b->bias_pitch = alike == b->count ? 0 : b->pitch;
    if (!b->bias_pitch) {
        b->keys = qrt_attention_biases(mask, head, b->first, b->biases);
        return;
    }
    b->keys = (qrt_key_range){mask->keys, 0};
    for (size_t first = 0; first < b->pitch; first += WIDE_LANES) {
        for (size_t i = 0; i < WIDE_LANES; i++) {
            const size_t query = b->first + min_size(first + i, b->count - 1);
            const qrt_key_range seen =
                qrt_attention_biases(mask, head, query, b->bias_rows + i * mask->keys);
            if (seen.first < seen.end)
                b->keys = (qrt_key_range){min_size(b->keys.first, seen.first),
                                          max_size(b->keys.end, seen.end)};
        }
        transpose(WIDE_LANES, mask->keys, b->biases + first, (ptrdiff_t)b->pitch, b->bias_rows,
                  (ptrdiff_t)mask->keys, 1);
    }
    b->keys.first = min_size(b->keys.first, b->keys.end);
}

/* sums[row] = the chain over `steps` of x[row][step] * lanes[step]. The last row stands in for any
 * that are missing. */
INLINE void multiply(wide sums[][BLOCK_VECTORS], const float *x, ptrdiff_t row_stride,
                     ptrdiff_t step_stride, size_t rows_left, const float *lanes, size_t steps,
                     size_t rows, size_t vectors)
{
    const float *starts[TILE_ROWS];
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        starts[r] = x + (ptrdiff_t)min_size(r, rows_left - 1) * row_stride;
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = splat(0);
    }
    for (ptrdiff_t at = 0; steps--; at += step_stride, lanes += vectors * WIDE_LANES) {
        wide held[BLOCK_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            held[v] = wide_load(lanes + v * WIDE_LANES);
            WIDE_OPAQUE(held[v]); /* Otherwise it is loaded again for each row. */
        }
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            const wide value = wide_broadcast(starts[r] + at);
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] = WIDE(fmadd_ps)(value, held[v], sums[r][v]);
        }
    }
}

INLINE const float *head_of(const qrt_attention_args *a, const qrt_attention_operand *of,
                            size_t head, size_t position)
{
    return (const float *)of->data + (ptrdiff_t)(head / a->kv_group_size) * of->head +
           (ptrdiff_t)position * of->position;
}

INLINE void score_keys(const block *b, const float *keys, size_t first, size_t rows, size_t vectors)
{
    const qrt_attention_args *a = b->args;
    wide sums[TILE_ROWS][BLOCK_VECTORS];
    multiply(sums, keys + (ptrdiff_t)first * a->key.position, a->key.position, a->key.column,
             b->keys.end - first, b->queries, a->depth, rows, vectors);
    const wide scale = splat(a->scale);
    const size_t left = b->keys.end - first, bias_pitch = b->bias_pitch;
    const float *biases = b->biases;
    float *scores = b->weights + first * vectors * WIDE_LANES;
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        if (r >= left)
            break;
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const wide bias = bias_pitch
                                  ? wide_load(biases + (first + r) * bias_pitch + v * WIDE_LANES)
                                  : wide_broadcast(biases + first + r);
            wide_store(scores + (r * vectors + v) * WIDE_LANES,
                       WIDE(fmadd_ps)(sums[r][v], scale, bias));
        }
    }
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
        greatest[v] = splat(-FLT_MAX);
        totals[v] = splat(0);
    }
    for (const float *row = first; row < end; row += pitch) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            greatest[v] = WIDE(max_ps)(wide_load(row + v * WIDE_LANES), greatest[v]);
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
             left, b->weights + b->keys.first * pitch, b->keys.end - b->keys.first, rows, vectors);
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

/* A tile of fewer than four rows would wait for its own sums, so the last ones take four. */
INLINE bool takes_whole_tile(size_t left)
{
    return left > 4 && left != 7 && left != 8;
}

/* Returns false if some result is not finite. */
INLINE bool attend_lanes(const block *b, size_t head, size_t vectors)
{
    const qrt_attention_args *a = b->args;
    const float *keys = head_of(a, &a->key, head, 0);
    size_t key = b->keys.first, column = 0;
    for (; key < b->keys.end && takes_whole_tile(b->keys.end - key); key += TILE_ROWS)
        score_keys(b, keys, key, TILE_ROWS, vectors);
    for (; key < b->keys.end; key += 4)
        score_keys(b, keys, key, 4, vectors);
    wide inverses[BLOCK_VECTORS], check = splat(0);
    if (a->mask.is_pointwise)
        activate(b, inverses, vectors);
    else
        exponentiate(b, inverses, vectors);
    const float *values = head_of(a, &a->value, head, b->keys.first);
    for (; column < a->value_depth && takes_whole_tile(a->value_depth - column);
         column += TILE_ROWS)
        sum_values(b, values, inverses, &check, column, TILE_ROWS, vectors);
    for (; column < a->value_depth; column += 4)
        sum_values(b, values, inverses, &check, column, 4, vectors);
    float lanes[WIDE_LANES], total = 0;
    wide_store(lanes, check);
    for (size_t i = 0; i < WIDE_LANES; i++)
        total += lanes[i];
    return total == 0;
}

static void attend_head(const block *b, size_t head)
{
    const qrt_attention_args *a = b->args;
    const float *queries = (const float *)a->query.data + (ptrdiff_t)head * a->query.head +
                           (ptrdiff_t)b->first * a->query.position;
    transpose(b->count, a->depth, b->queries, (ptrdiff_t)b->pitch, queries, a->query.position,
              a->query.column);
    const size_t vectors = b->pitch / WIDE_LANES;
    const bool is_finite = vectors == 1   ? attend_lanes(b, head, 1)
                           : vectors == 2 ? attend_lanes(b, head, 2)
                           : vectors == 3 && BLOCK_VECTORS > 3
                               ? attend_lanes(b, head, BLOCK_VECTORS - 1)
                               : attend_lanes(b, head, BLOCK_VECTORS);
    if (is_finite) {
        transpose(a->value_depth, b->count, a->y + (b->first * a->heads + head) * a->value_depth,
                  (ptrdiff_t)(a->heads * a->value_depth), b->sums, (ptrdiff_t)b->pitch, 1);
        return;
    }
    /* A hidden key has a weight of zero here, which does not hide an infinity or a NaN. */
    qrt_attention_args part = *a;
    part.first_query = b->first;
    part.end_query = b->first + b->count;
    part.first_head = head;
    part.end_head = head + 1;
    part.scratch = b->weights;
    qrt_attention_scalar(&part);
}

INLINE void attend(const qrt_attention_args *a)
{
    assert(is_aligned(a->scratch, 64));
    assert(a->mask.keys > 0 && a->kv_group_size > 0 && a->end_head <= a->heads);
    block b = {.args = a, .queries = a->scratch};
    b.sums = b.queries + a->depth * BLOCK_QUERIES;
    b.weights = b.sums + a->value_depth * BLOCK_QUERIES;
    b.biases = b.weights + a->mask.keys * BLOCK_QUERIES;
    b.bias_rows = b.biases + a->mask.keys * BLOCK_QUERIES;
    const bool heads_differ = a->mask.allowed.head || a->mask.bias.head;
    for (b.first = a->first_query; b.first < a->end_query; b.first += b.count) {
        /* The last two blocks share their vectors evenly, since a block of one is slow. */
        const size_t left = a->end_query - b.first, vectors = ceil_div(left, WIDE_LANES);
        b.pitch = WIDE_LANES * (vectors == BLOCK_VECTORS + 1 ? (vectors + 1) / 2
                                                             : min_size(vectors, BLOCK_VECTORS));
        b.count = min_size(left, b.pitch);
        if (b.count < b.pitch)
            memset(b.queries, 0, a->depth * b.pitch * sizeof(float));
        for (size_t head = a->first_head; head < a->end_head; head++) {
            if (head == a->first_head || heads_differ)
                read_masks(&b, head);
            attend_head(&b, head);
        }
    }
}

#endif
