/* Attention on int16 codes. The keys and values of a part's heads are rounded once, as its blocks
 * of queries come to need them. Scores have a lane for each query, and results one for each
 * column, since integer sums may be taken in any order. */
#ifndef QRT_CPU_KERNELS_VECTOR_ATTENTION_INT16_H
#define QRT_CPU_KERNELS_VECTOR_ATTENTION_INT16_H

#include "cpu_kernels/vector/attention/blocks.h"
#include "cpu_kernels/vector/attention/int16_rows.h"

#define PREFETCHED_ROWS 4

/* The rounded keys and values of one group of heads. */
typedef struct rounded_group {
    float *keys, *values, *key_units, *value_units;
} rounded_group;

typedef struct rounded_part {
    const qrt_attention_args *args;
    qrt_int16_layout layout;
    int bits;          /* Of queries and keys. */
    bool is_whole;     /* Every row is whole vectors without gaps. */
    size_t first_head; /* The first of the first group, which may come before the part. */
    float *groups, *spare;
    qrt_key_range done; /* The pairs of keys that have been rounded. */
    float query_units[BLOCK_QUERIES], factors[BLOCK_QUERIES];
} rounded_part;

INLINE rounded_group group_of(const rounded_part *p, size_t number)
{
    const qrt_int16_layout *l = &p->layout;
    rounded_group g = {.keys = p->groups + number * l->group};
    g.values = g.keys + 2 * l->pairs * l->key_pitch;
    g.key_units = g.values + l->pairs * l->value_pitch;
    g.value_units = g.key_units + 2 * l->pairs;
    return g;
}

/* One head's rows lie too far apart for the hardware to foresee. */
INLINE void prefetch_row(const qrt_attention_operand *of, size_t head, size_t position,
                         size_t columns)
{
    const uintptr_t ahead = (uintptr_t)row_in(of, head, position) +
                            (uintptr_t)of->position * sizeof(float) * PREFETCHED_ROWS;
    for (size_t at = 0; at < columns * sizeof(float); at += 64)
        PREFETCH_TO_L1(ahead + at, 0);
}

/* The last key stands in for one that is missing from its pair. */
INLINE void round_pairs_as(const rounded_part *p, size_t first, size_t end, bool is_whole)
{
    const qrt_attention_args a = *p->args;
    const qrt_int16_layout layout = p->layout;
    const size_t first_group = p->first_head / a.kv_group_size;
    const size_t groups = ceil_div(a.end_head - p->first_head, a.kv_group_size);
    for (size_t pair = first; pair < end; pair++)
        for (size_t number = 0; number < groups; number++) {
            const rounded_group g = group_of(p, number);
            float_row values[2];
            UNROLL
            for (size_t i = 0; i < 2; i++) {
                const size_t slot = 2 * pair + i, key = min_size(slot, a.mask.keys - 1);
                prefetch_row(&a.key, first_group + number, key, a.depth);
                prefetch_row(&a.value, first_group + number, key, a.value_depth);
                round_along(row_of(row_in(&a.key, first_group + number, key), a.key.column, a.depth,
                                   is_whole, p->spare + a.value_depth),
                            p->bits, g.keys + slot * layout.key_pitch, g.key_units + slot);
                values[i] = row_of(row_in(&a.value, first_group + number, key), a.value.column,
                                   a.value_depth, is_whole, p->spare + i * a.value_depth);
            }
            round_across(values[0], values[1], pair, layout.pairs, BLOCK_QUERIES, g.values,
                         g.value_units + 2 * pair);
            /* A value that is not finite must spoil the queries that see its key, and no others. */
            for (size_t slot = 2 * pair; slot < 2 * pair + 2; slot++)
                if (isnan(g.value_units[slot])) {
                    g.key_units[slot] = NAN;
                    g.value_units[slot] = 0;
                }
        }
}

static void round_pairs(const rounded_part *p, size_t first, size_t end)
{
    if (p->is_whole)
        round_pairs_as(p, first, end, true);
    else
        round_pairs_as(p, first, end, false);
}

static void round_seen_keys(rounded_part *p, qrt_key_range keys)
{
    const size_t first = keys.first / 2, end = ceil_div(keys.end, 2);
    if (p->done.first == p->done.end)
        p->done = (qrt_key_range){first, first};
    round_pairs(p, first, p->done.first);
    round_pairs(p, p->done.end, end);
    p->done = (qrt_key_range){min_size(p->done.first, first), max_size(p->done.end, end)};
}

INLINE void round_queries(rounded_part *p, const block *b, size_t head, bool is_whole)
{
    const qrt_attention_args *a = b->args;
    const size_t pitch = p->layout.key_pitch;
    for (size_t i = 0; i < b->count; i++) {
        prefetch_row(&a->query, head, b->first + i, a->depth);
        round_along(row_of(row_in(&a->query, head, b->first + i), a->query.column, a->depth,
                           is_whole, p->spare),
                    p->bits, b->sums + i * pitch, p->query_units + i);
    }
    transpose(b->count, ceil_div(a->depth, 2), b->queries, (ptrdiff_t)b->pitch, b->sums,
              (ptrdiff_t)pitch, 1);
}

INLINE void score_codes(const rounded_part *p, block *b, const rounded_group *g, size_t first,
                        size_t rows, size_t vectors)
{
    const size_t left = b->keys.end - first, pitch = p->layout.key_pitch;
    wide sums[TILE_ROWS][BLOCK_VECTORS];
    multiply(sums, g->keys + first * pitch, (ptrdiff_t)pitch, 1, left, b->queries,
             ceil_div(b->args->depth, 2), rows, vectors, true);
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        const wide unit = wide_broadcast(g->key_units + first + min_size(r, left - 1));
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = WIDE(mul_ps)(wide_from_integers(sums[r][v]), unit);
    }
    store_scores(b, sums, first, rows, vectors, true);
}

TILE_FUNCTION void score_tile_of_codes(const rounded_part *p, block *b, const rounded_group *g,
                                       size_t first, size_t rows)
{
    WITH_TILE(rows, b->pitch / WIDE_LANES, score_codes, p, b, g, first);
}

/* Replaces the scores by running sums of the weights, each times its value's unit. Gives each
 * query's step, and stores the factor of its results. */
INLINE void accumulate(rounded_part *p, const block *b, const float *units, wide *steps,
                       size_t vectors)
{
    wide greatest[BLOCK_VECTORS], totals[BLOCK_VECTORS], running[BLOCK_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        greatest[v] = b->greatest[v];
        totals[v] = running[v] = steps[v] = splat(0);
    }
    float *at = b->weights + b->keys.first * vectors * WIDE_LANES;
    for (size_t key = b->keys.first, end = b->keys.end; key < end; key++) {
        const wide unit = wide_broadcast(units + key);
        UNROLL
        for (size_t v = 0; v < vectors; v++, at += WIDE_LANES) {
            const wide below = WIDE(sub_ps)(wide_load(at), greatest[v]);
            const wide weight = wide_zero_where_less(below, splat(-QRT_LEAST_WEIGHT_LOG),
                                                     exponential_plus(split_exponent(below), 0));
            const wide scaled = WIDE(mul_ps)(weight, unit);
            totals[v] = WIDE(add_ps)(totals[v], weight);
            steps[v] = WIDE(max_ps)(steps[v], scaled);
            running[v] = WIDE(add_ps)(running[v], scaled);
            wide_store(at, running[v]);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        steps[v] = WIDE(max_ps)(
            WIDE(max_ps)(WIDE(mul_ps)(steps[v], splat(QRT_STEP_OF_GREATEST)), splat(FLT_MIN)),
            WIDE(mul_ps)(running[v], splat(QRT_STEP_OF_SUM)));
        const wide nan_unless_finite = WIDE(fmadd_ps)(steps[v], splat(0), steps[v]);
        wide_store(p->factors + v * WIDE_LANES,
                   WIDE(div_ps)(nan_unless_finite, WIDE(max_ps)(splat(1), totals[v])));
    }
}

/* Replaces the running sums by words of two weights, from the first row of `weights` on. */
INLINE void round_weights(const block *b, const wide *steps, size_t vectors)
{
    const size_t pitch = vectors * WIDE_LANES, first = b->keys.first, end = b->keys.end;
    float *to = b->weights;
    if (first % 2)
        memset(to + (first - 1) * pitch, 0, pitch * sizeof *to);
    wide inverses[BLOCK_VECTORS], before[BLOCK_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        inverses[v] = WIDE(div_ps)(splat(1), steps[v]);
        before[v] = splat(ROUNDER);
    }
    const float *const sums = b->weights;
    for (size_t key = first / 2 * 2; key < end; key += 2, to += pitch) {
        const float *even = sums + key * pitch, *odd = key + 1 < end ? even + pitch : even;
        UNROLL
        for (size_t v = 0, at = 0; v < vectors; v++, at += WIDE_LANES) {
            const wide middle = WIDE(fmadd_ps)(wide_load(even + at), inverses[v], splat(ROUNDER));
            const wide after = WIDE(fmadd_ps)(wide_load(odd + at), inverses[v], splat(ROUNDER));
            wide_store(to + at,
                       WIDE_BITS(add_epi32, WIDE_BITS(sub_epi32, middle, before[v]),
                                 wide_shift_left(WIDE_BITS(sub_epi32, after, middle), 16)));
            before[v] = after;
        }
    }
}

INLINE void weigh_keys(rounded_part *p, const block *b, const rounded_group *g, size_t vectors)
{
    wide steps[BLOCK_VECTORS];
    accumulate(p, b, g->value_units, steps, vectors);
    round_weights(b, steps, vectors);
}

/* `y` and `values` are those of a strip that has `columns` or more before the end of its row. */
INLINE void sum_codes(const rounded_part *p, const block *b, const float *values, float *y,
                      size_t columns, size_t first, size_t rows, size_t vectors)
{
    const size_t first_pair = b->keys.first / 2, left = b->count - first;
    const size_t y_pitch = b->args->heads * b->args->value_depth;
    wide sums[TILE_ROWS][BLOCK_VECTORS];
    multiply(sums, b->weights + first, 1, (ptrdiff_t)b->pitch, left,
             values + first_pair * vectors * WIDE_LANES, ceil_div(b->keys.end, 2) - first_pair,
             rows, vectors, true);
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        if (r >= left)
            break;
        const wide factor = wide_broadcast(p->factors + first + r);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            wide_store_first(y + (first + r) * y_pitch + v * WIDE_LANES,
                             WIDE(mul_ps)(wide_from_integers(sums[r][v]), factor),
                             v + 1 < vectors ? WIDE_LANES : columns - v * WIDE_LANES);
    }
}

TILE_FUNCTION void sum_tile_of_codes(const rounded_part *p, const block *b, const float *values,
                                     float *y, size_t columns, size_t first, size_t rows)
{
    WITH_TILE(rows, ceil_div(columns, WIDE_LANES), sum_codes, p, b, values, y, columns, first);
}

static void attend_head_on_codes(rounded_part *p, block *b, size_t head)
{
    const qrt_attention_args *a = b->args;
    const rounded_group g = group_of(p, (head - p->first_head) / a->kv_group_size);
    if (p->is_whole)
        round_queries(p, b, head, true);
    else
        round_queries(p, b, head, false);
    for (size_t v = 0; v < BLOCK_VECTORS; v++) {
        b->scales[v] = WIDE(mul_ps)(wide_load(p->query_units + v * WIDE_LANES), splat(a->scale));
        b->greatest[v] = splat(-FLT_MAX);
    }
    for (size_t key = b->keys.first, rows; key < b->keys.end; key += rows)
        score_tile_of_codes(p, b, &g, key, rows = tile_rows(b->keys.end - key));
    WITH_VECTORS(b->pitch / WIDE_LANES, weigh_keys, p, b, &g);
    float *y = a->y + (b->first * a->heads + head) * a->value_depth;
    for (size_t first = 0; first < a->value_depth; first += BLOCK_QUERIES)
        for (size_t query = 0, rows; query < b->count; query += rows)
            sum_tile_of_codes(p, b, g.values + first * p->layout.pairs, y + first,
                              a->value_depth - first, query, rows = tile_rows(b->count - query));
}

INLINE void attend_on_codes(const qrt_attention_args *a)
{
    block b = start_blocks(a);
    rounded_part p = {.args = a,
                      .layout = qrt_int16_layout_of(a),
                      .bits = qrt_score_bits(a->depth),
                      .is_whole = a->depth % (2 * WIDE_LANES) == 0 &&
                                  a->value_depth % WIDE_LANES == 0 && a->query.column == 1 &&
                                  a->key.column == 1 && a->value.column == 1,
                      .first_head = a->first_head / a->kv_group_size * a->kv_group_size,
                      .spare = a->scratch + qrt_attention_block_scratch(a)};
    p.groups = p.spare + p.layout.spare;
    while (next_block(&b)) {
        memset(p.query_units, 0, sizeof p.query_units);
        for (size_t head = a->first_head; head < a->end_head; head++) {
            if (read_masks(&b, head))
                round_seen_keys(&p, b.keys);
            attend_head_on_codes(&p, &b, head);
        }
    }
}

#endif
