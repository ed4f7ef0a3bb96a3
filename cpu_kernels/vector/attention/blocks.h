/* What attention on floats and on codes share, at any vector width: blocks of queries with a lane
 * for each, their masks and their products. The file that includes this has defined BLOCK_VECTORS.
 */
#ifndef QRT_CPU_KERNELS_VECTOR_ATTENTION_BLOCKS_H
#define QRT_CPU_KERNELS_VECTOR_ATTENTION_BLOCKS_H

#include "cpu_kernels/attention.h"
#include "cpu_kernels/vector/elementwise/activations.h"
#include "cpu_kernels/vector/layout/planes.h"

#include <float.h>
#include <math.h>

#define BLOCK_QUERIES (BLOCK_VECTORS * WIDE_LANES)
#define TILE_ROWS ((size_t)6)

/* Calls an inline function with a constant count of vectors, at most BLOCK_VECTORS, as its last
 * argument. */
#define WITH_VECTORS(count, function, ...)                                                         \
    ((count) == 1                        ? function(__VA_ARGS__, 1)                                \
     : (count) == 2                      ? function(__VA_ARGS__, 2)                                \
     : (count) == 3 && BLOCK_VECTORS > 3 ? function(__VA_ARGS__, BLOCK_VECTORS - 1)                \
                                         : function(__VA_ARGS__, BLOCK_VECTORS))

/* A block of queries. Its arrays have a row of `pitch` lanes for each key or column. */
typedef struct block {
    wide scales[BLOCK_VECTORS], greatest[BLOCK_VECTORS]; /* Of each query's scores. */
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

INLINE block start_blocks(const qrt_attention_args *a)
{
    assert(is_aligned(a->scratch, 64));
    assert(a->mask.keys > 0 && a->kv_group_size > 0 && a->end_head <= a->heads);
    block b = {.args = a, .first = a->first_query, .queries = a->scratch};
    b.sums = b.queries + a->depth * BLOCK_QUERIES;
    b.weights = b.sums + qrt_attention_widest_row(a) * BLOCK_QUERIES;
    b.biases = b.weights + a->mask.keys * BLOCK_QUERIES;
    b.bias_rows = b.biases + a->mask.keys * BLOCK_QUERIES;
    return b;
}

/* Returns false after the last. The last two blocks share their vectors evenly, since a block of
 * one is slow. */
INLINE bool next_block(block *b)
{
    b->first += b->count;
    const size_t left = b->args->end_query - b->first, vectors = ceil_div(left, WIDE_LANES);
    b->pitch = WIDE_LANES * (vectors == BLOCK_VECTORS + 1 ? (vectors + 1) / 2
                                                          : min_size(vectors, BLOCK_VECTORS));
    b->count = min_size(left, b->pitch);
    if (b->count < b->pitch)
        memset(b->queries, 0, b->args->depth * b->pitch * sizeof(float));
    return b->count;
}

/* Returns false if the masks of the head before still hold. */
static bool read_masks(block *b, size_t head)
{
    const qrt_attention_mask *mask = &b->args->mask;
    if (head > b->args->first_head && !mask->allowed.head && !mask->bias.head)
        return false;
    size_t alike = 1;
    while (alike < b->count && qrt_attention_rows_are_equal(mask, head, b->first, b->first + alike))
        alike++;
    b->bias_pitch = alike == b->count ? 0 : b->pitch;
    if (!b->bias_pitch) {
        b->keys = qrt_attention_biases(mask, head, b->first, b->biases);
        return true;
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
    return true;
}

/* sums[row] = the chain over `steps` of x[row][step] * lanes[step]. The last row stands in for any
 * that are missing. With `of_pairs`, each operand is two int16 and each sum an int32. */
INLINE void multiply(wide sums[][BLOCK_VECTORS], const float *x, ptrdiff_t row_stride,
                     ptrdiff_t step_stride, size_t rows_left, const float *lanes, size_t steps,
                     size_t rows, size_t vectors, bool of_pairs)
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
                sums[r][v] = of_pairs ? wide_dot_pairs(sums[r][v], value, held[v])
                                      : WIDE(fmadd_ps)(value, held[v], sums[r][v]);
        }
    }
}

/* The rows of the next tile. One of fewer than four would wait for its own sums, so the last ones
 * take four. */
INLINE size_t tile_rows(size_t left)
{
    return left > 4 && left != 7 && left != 8 ? TILE_ROWS : 4;
}

/* As WITH_VECTORS, with a constant count of rows before that of vectors. */
#define WITH_TILE(rows, vectors, ...)                                                              \
    ((rows) == TILE_ROWS ? WITH_VECTORS(vectors, __VA_ARGS__, TILE_ROWS)                           \
                         : WITH_VECTORS(vectors, __VA_ARGS__, 4))

/* A tile needs every register, and a loop round it would keep its constants in some. */
#define TILE_FUNCTION static __attribute__((noinline))

INLINE const float *row_in(const qrt_attention_operand *of, size_t head, size_t position)
{
    return (const float *)of->data + (ptrdiff_t)head * of->head +
           (ptrdiff_t)position * of->position;
}

/* Scales the products of the keys from `first` on, adds their biases, and keeps each query's
 * greatest score. With `hides_all`, a hidden key scores minus infinity even if its product is not
 * finite. */
INLINE void store_scores(block *b, wide sums[][BLOCK_VECTORS], size_t first, size_t rows,
                         size_t vectors, bool hides_all)
{
    const size_t left = b->keys.end - first, bias_pitch = b->bias_pitch;
    const float *biases = b->biases;
    float *scores = b->weights + first * vectors * WIDE_LANES;
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        const wide scale = b->scales[v];
        wide greatest = b->greatest[v];
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            if (r >= left)
                break;
            const wide bias = bias_pitch
                                  ? wide_load(biases + (first + r) * bias_pitch + v * WIDE_LANES)
                                  : wide_broadcast(biases + first + r);
            wide score = WIDE(fmadd_ps)(sums[r][v], scale, bias);
            if (hides_all)
                score = wide_where_less(bias, splat(-FLT_MAX), bias, score);
            greatest = WIDE(max_ps)(score, greatest);
            wide_store(scores + (r * vectors + v) * WIDE_LANES, score);
        }
        b->greatest[v] = greatest;
    }
}

#endif
