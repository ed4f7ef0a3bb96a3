/* Scores table rows against queries, for search and for products with a table. A few queries are
 * multiplied as the rows stream through registers (GEMV). For more, a block of rows is transposed
 * once, and tiles of queries pass over it (GEMM). scan_queries.h defines a query's planes. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_SCAN_H
#define QRT_CPU_KERNELS_MICROKERNELS_SCAN_H

#include "cpu_kernels/microkernels/scan_rows.h"

/* A tile has this many lines of sums, each for one plane of one query. */
#define SCAN_LINES QRT_SCAN_QUERIES
#define SCAN_VECTORS ((size_t)SIMD_REGISTERS / 8)
#define SCAN_BLOCK (SCAN_VECTORS * SIMD_LANES)
/* Prefetch distances in bytes: the usual one, and the least for stream_rows(). */
#define SCAN_PREFETCH_BYTES 4096
#define SCAN_MIN_STREAM_LEAD 12288

/* What a specialised body knows at compile time. */
typedef struct scan_mode {
    qrt_elem type;
    bool searches;
} scan_mode;

/* What is kept of a block of rows until its scores are done with. */
typedef struct scan_block {
    size_t first;
    simd_float scales[SCAN_VECTORS], centres[SCAN_VECTORS];
    /* NaN where the scale is negative. The bound does not hold there, so those rows all pass. */
    simd_float bound_centres[SCAN_VECTORS];
    simd_float float_scores[SCAN_LINES][SCAN_VECTORS];
} scan_block;

typedef struct query_layout {
    size_t query_bytes, plane_bytes, run_bytes;
} query_layout;

INLINE query_layout layout_of(const qrt_scan_args *args, qrt_elem type)
{
    const size_t plane_bytes = qrt_scan_plane_bytes(args);
    return (query_layout){qrt_scan_query_bytes(args), plane_bytes, plane_bytes / places_of(type)};
}

INLINE size_t planes_of(scan_mode mode)
{
    return holds_codes(mode.type) && !mode.searches ? 2 : 1;
}

INLINE plane plane_of_line(scan_mode mode, size_t line)
{
    return planes_of(mode) == 1 ? ROUGH_PLANE : line % 2 ? LOW_PLANE : HIGH_PLANE;
}

INLINE simd_int multiply_line(simd_int sums, simd_int expanded, const int8_t *word, scan_mode mode,
                              size_t line)
{
    uint32_t bits;
    memcpy(&bits, word, sizeof bits);
    return multiply_plane(sums, expanded, simd_splat(bits), mode.type, plane_of_line(mode, line));
}

INLINE const int8_t *line_of(const coded_query *first, query_layout layout, scan_mode mode,
                             size_t line)
{
    return first->planes + line / planes_of(mode) * layout.query_bytes +
           plane_of_line(mode, line) * layout.plane_bytes;
}

INLINE simd_int start_of_line(const coded_query *first, query_layout layout, scan_mode mode,
                              size_t line)
{
    const coded_query *q =
        (const coded_query *)((const char *)first + line / planes_of(mode) * layout.query_bytes);
    if (!holds_codes(mode.type) || plane_of_line(mode, line) == HIGH_PLANE)
        return simd_splat(0);
    return simd_splat(mode.searches ? q->rough_start : q->exact_start);
}

INLINE void keep_params(const qrt_scan_args *args, scan_mode mode, const uint8_t *rows,
                        scan_block *block, size_t v)
{
    if (!holds_codes(mode.type))
        return;
    load_params(args, mode.type, rows, &block->scales[v], &block->centres[v]);
    block->bound_centres[v] =
        (simd_float)((simd_int)block->centres[v] | -((simd_int)block->scales[v] >> 31));
}

/* One bit for each of the vector's rows that the query may want. */
INLINE uint64_t find_candidates(scan_mode mode, const coded_query *q, scan_block *block,
                                size_t line, size_t v, simd_int sums)
{
    simd_float bounds = (simd_float)sums;
    if (holds_codes(mode.type))
        bounds = simd_fma(block->scales[v],
                          simd_to_float(multiplies_pairs(mode.type) ? sums + sums : sums),
                          block->bound_centres[v] * q->sum);
    else
        block->float_scores[line][v] = bounds;
    return (uint64_t)simd_not_at_most(bounds, simd_splat_float(q->floor)) << v * SIMD_LANES;
}

INLINE void offer_rows(const qrt_scan_args *args, qrt_elem type, const scan_block *block,
                       size_t query, uint64_t candidates)
{
    coded_query *q = coded_query_at(args, qrt_scan_query_bytes(args), query);
    for (; candidates; candidates &= candidates - 1) {
        const size_t i = (size_t)__builtin_ctzll(candidates), row = block->first + i;
        const size_t v = i / SIMD_LANES, lane = i % SIMD_LANES;
        if (row >= args->row_count)
            return;
        float score, worst;
        if (holds_codes(type)) {
            const float sum = (float)sum_one_row(args, type, q, args->rows + row * args->stride);
            score = fmaf(block->scales[v][lane], sum * q->unit, block->centres[v][lane] * q->sum);
        } else {
            score = block->float_scores[query % SCAN_LINES][v][lane];
        }
        if (!(score <= q->floor) &&
            args->offer(args->taker, query, row, score * q->step + 0, &worst))
            raise_floor(q, worst);
    }
}

/* Out of line, since it is rare and would otherwise crowd the registers of the loops. */
static __attribute__((noinline)) void offer_candidates(const qrt_scan_args *args,
                                                       const scan_block *block, size_t query,
                                                       uint64_t candidates)
{
    if (args->type == QRT_U8)
        offer_rows(args, QRT_U8, block, query, candidates);
    else if (args->type == QRT_U4)
        offer_rows(args, QRT_U4, block, query, candidates);
    else if (args->type == QRT_U2)
        offer_rows(args, QRT_U2, block, query, candidates);
    else
        offer_rows(args, QRT_F32, block, query, candidates);
}

static __attribute__((noinline)) void store_last_scores(const qrt_scan_args *args, float *to,
                                                        size_t row, simd_float scores)
{
    for (size_t lane = 0; row + lane < args->row_count; lane++)
        to[lane] = scores[lane] + (args->bias ? args->bias[row + lane] : 0);
}

INLINE void store_scores(const qrt_scan_args *args, scan_mode mode, const coded_query *q,
                         const scan_block *block, size_t query, size_t v, simd_int high,
                         simd_int low)
{
    simd_float scores = (simd_float)high;
    if (holds_codes(mode.type)) {
        const simd_float sums = simd_to_float(join_planes(high, low, mode.type)) * q->unit;
        scores = simd_fma(block->scales[v], sums, block->centres[v] * q->sum) * q->step;
    }
    const size_t row = block->first + v * SIMD_LANES;
    float *to = args->scores + query * args->scores_stride + min_size(row, args->row_count);
    if (__builtin_expect(row + SIMD_LANES > args->row_count, 0)) {
        store_last_scores(args, to, row, scores);
        return;
    }
    const simd_int bias = args->bias ? simd_load(args->bias + row) : simd_splat(0);
    simd_store(to, (simd_int)(scores + (simd_float)bias));
}

/* Turns a tile's sums, [lines][vectors], into scores. */
INLINE void finish_tile(const qrt_scan_args *args, scan_mode mode, query_layout layout,
                        scan_block *block, size_t first_query, const simd_int *sums, size_t lines,
                        size_t vectors)
{
    const size_t planes = planes_of(mode);
    uint64_t candidates[SCAN_LINES] = {0}, any = 0;
    UNROLL
    for (size_t i = 0; i < lines / planes; i++) {
        const coded_query *q = coded_query_at(args, layout.query_bytes, first_query + i);
        const simd_int *high = sums + i * planes * vectors, *low = high + (planes - 1) * vectors;
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            if (mode.searches)
                candidates[i] |= find_candidates(mode, q, block, i, v, high[v]);
            else if (first_query + i < args->query_count)
                store_scores(args, mode, q, block, first_query + i, v, high[v], low[v]);
        any |= candidates[i];
    }
    if (__builtin_expect(!any, 1))
        return;
    UNROLL
    for (size_t i = 0; i < lines; i++)
        if (candidates[i] && first_query + i < args->query_count)
            offer_candidates(args, block, first_query + i, candidates[i]);
}

/* The address of what the scan reads `bytes` after the start of this run. */
INLINE uintptr_t address_ahead(const qrt_scan_args *args, size_t bytes)
{
    const size_t run = args->row_count * args->stride;
    return bytes < run ? (uintptr_t)args->rows + bytes : args->next_rows + (bytes - run);
}

/* The next rows are prefetched evenly during the work on these, `step` bytes at a time. */
typedef struct prefetcher {
    uintptr_t at;
    size_t step;
} prefetcher;

INLINE void prefetch_next(prefetcher *ahead)
{
    PREFETCH_TO_L1(ahead->at, 0);
    ahead->at += ahead->step;
}

/* Prefetches as many cache lines as load_words() reads. */
INLINE void prefetch_quads(prefetcher *ahead)
{
    UNROLL
    for (size_t line = 0; line < SIMD_LANES * QUAD_BYTES / 64; line++)
        prefetch_next(ahead);
}

INLINE size_t prefetches_of_quads(const qrt_scan_args *args, qrt_elem type, size_t rows)
{
    return (ceil_div(args->code_bytes, QUAD_BYTES) + holds_codes(type)) * rows * QUAD_BYTES / 64;
}

INLINE void stream_rows(const qrt_scan_args *args, scan_mode mode, size_t lines)
{
    const qrt_elem type = mode.type;
    const query_layout layout = layout_of(args, type);
    const coded_query *first = args->memory;
    /* Integer sums may be split to hide the latency of a product. Float sums have a fixed order. */
    const size_t chains = holds_codes(type) ? SCAN_LINES / lines : 1;
    const size_t distance =
        max_size(SCAN_PREFETCH_BYTES + SIMD_LANES * args->stride, SCAN_MIN_STREAM_LEAD);
    const size_t step =
        ceil_div(SIMD_LANES * args->stride, prefetches_of_quads(args, type, SIMD_LANES));
    scan_block block;
    for (size_t row = 0; row < args->row_count; row += SIMD_LANES) {
        const uint8_t *rows = args->rows + row * args->stride;
        prefetcher ahead = {address_ahead(args, row * args->stride + distance), step};
        simd_int sums[SCAN_LINES];
        UNROLL
        for (size_t i = 0; i < lines * chains; i++)
            sums[i] = i < lines ? start_of_line(first, layout, mode, i) : simd_splat(0);
        for (size_t byte = 0; byte < args->code_bytes; byte += QUAD_BYTES) {
            simd_int words[4];
            prefetch_quads(&ahead);
            load_words(args, type, rows, byte, words);
            UNROLL
            for (size_t i = 0; i < 4 * places_of(type); i++) {
                const size_t word = i / places_of(type), place = i % places_of(type);
                const size_t at = holds_codes(type) ? place * layout.run_bytes + byte + 4 * word
                                                    : byte * places_of(type) + 4 * i;
                const simd_int expanded = expand(words[word], type, place);
                UNROLL
                for (size_t line = 0; line < lines; line++) {
                    simd_int *sum = &sums[i % chains * lines + line];
                    *sum = multiply_line(*sum, expanded, line_of(first, layout, mode, line) + at,
                                         mode, line);
                }
            }
        }
        UNROLL
        for (size_t i = lines; i < lines * chains; i++)
            sums[i % lines] += sums[i];
        if (holds_codes(type))
            prefetch_quads(&ahead);
        block.first = row;
        keep_params(args, mode, rows, &block, 0);
        finish_tile(args, mode, layout, &block, 0, sums, lines, 1);
    }
}

/* Lays the block out as [word of a query's plane][SCAN_VECTORS]. */
INLINE void transpose_block(const qrt_scan_args *args, scan_mode mode, query_layout layout,
                            scan_block *block, simd_int *transposed, prefetcher *ahead)
{
    const qrt_elem type = mode.type;
    for (size_t v = 0; v < SCAN_VECTORS; v++) {
        const uint8_t *rows = args->rows + (block->first + v * SIMD_LANES) * args->stride;
        for (size_t byte = 0; byte < args->code_bytes; byte += QUAD_BYTES) {
            simd_int words[4];
            prefetch_quads(ahead);
            load_words(args, type, rows, byte, words);
            UNROLL
            for (size_t i = 0; i < 4 * places_of(type); i++) {
                const size_t word = i / places_of(type), place = i % places_of(type);
                const size_t at = holds_codes(type) ? (place * layout.run_bytes + byte) / 4 + word
                                                    : byte / 4 * places_of(type) + i;
                transposed[at * SCAN_VECTORS + v] = expand(words[word], type, place);
            }
        }
        if (holds_codes(type))
            prefetch_quads(ahead);
        keep_params(args, mode, rows, block, v);
    }
}

INLINE void multiply_block(const qrt_scan_args *args, scan_mode mode, query_layout layout,
                           scan_block *block, const simd_int *transposed, size_t query,
                           prefetcher *ahead)
{
    const coded_query *first = coded_query_at(args, layout.query_bytes, query);
    const size_t runs = holds_codes(mode.type) ? places_of(mode.type) : 1;
    const size_t words = holds_codes(mode.type) ? ceil_div(args->code_bytes, 4) : args->dim;
    simd_int sums[SCAN_LINES * SCAN_VECTORS];
    UNROLL
    for (size_t i = 0; i < SCAN_LINES * SCAN_VECTORS; i++)
        sums[i] = start_of_line(first, layout, mode, i / SCAN_VECTORS);
    size_t run = 0;
    do {
        size_t at = run * layout.run_bytes;
        const size_t end = at + 4 * words;
        const simd_int *rows = transposed + at / 4 * SCAN_VECTORS;
        do {
            UNROLL
            for (size_t i = 0; i < SCAN_LINES * SCAN_VECTORS; i++) {
                const size_t line = i / SCAN_VECTORS;
                sums[i] = multiply_line(sums[i], rows[i % SCAN_VECTORS],
                                        line_of(first, layout, mode, line) + at, mode, line);
            }
            prefetch_next(ahead);
            rows += SCAN_VECTORS;
            at += 4;
        } while (at != end);
    } while (++run < runs);
    UNROLL
    for (size_t i = 0; i < SCAN_LINES * SCAN_VECTORS; i++)
        SIMD_OPAQUE(sums[i]); /* Otherwise GCC copies the sums in every iteration. */
    finish_tile(args, mode, layout, block, query, sums, SCAN_LINES, SCAN_VECTORS);
}

INLINE void scan_blocks(const qrt_scan_args *args, scan_mode mode)
{
    const query_layout layout = layout_of(args, mode.type);
    const size_t tile_queries = SCAN_LINES / planes_of(mode);
    simd_int *transposed =
        (simd_int *)coded_query_at(args, layout.query_bytes, args->query_count + QRT_SCAN_QUERIES);
    const size_t turns = holds_codes(mode.type) ? ceil_div(args->dim, 4) : args->dim;
    const size_t prefetches = prefetches_of_quads(args, mode.type, SCAN_BLOCK) +
                              ceil_div(args->query_count, tile_queries) * turns;
    const size_t step = ceil_div(SCAN_BLOCK * args->stride, prefetches);
    scan_block block;
    for (size_t row = 0; row < args->row_count; row += SCAN_BLOCK) {
        prefetcher ahead = {
            address_ahead(args, (row + SCAN_BLOCK) * args->stride + SCAN_PREFETCH_BYTES), step};
        block.first = row;
        transpose_block(args, mode, layout, &block, transposed, &ahead);
        for (size_t query = 0; query < args->query_count; query += tile_queries)
            multiply_block(args, mode, layout, &block, transposed, query, &ahead);
    }
}

INLINE void scan_in_mode(const qrt_scan_args *args, scan_mode mode)
{
    if (args->query_count == 1)
        stream_rows(args, mode, planes_of(mode));
    else if (args->query_count * planes_of(mode) <= SCAN_LINES)
        stream_rows(args, mode, SCAN_LINES);
    else
        scan_blocks(args, mode);
}

#define DEFINE_SCAN(name, type)                                                                    \
    static void name(const qrt_scan_args *args)                                                    \
    {                                                                                              \
        if (args->scores)                                                                          \
            scan_in_mode(args, (scan_mode){type, false});                                          \
        else                                                                                       \
            scan_in_mode(args, (scan_mode){type, true});                                           \
    }

DEFINE_SCAN(scan_u8, QRT_U8)
DEFINE_SCAN(scan_u4, QRT_U4)
DEFINE_SCAN(scan_u2, QRT_U2)
DEFINE_SCAN(scan_f32, QRT_F32)
DEFINE_SCAN(scan_f16, QRT_F16)
DEFINE_SCAN(scan_bf16, QRT_BF16)

static void run_scan(const qrt_scan_args *args)
{
    static void (*const by_type[])(const qrt_scan_args *) = {
        [QRT_U8] = scan_u8,   [QRT_U4] = scan_u4,   [QRT_U2] = scan_u2,
        [QRT_F32] = scan_f32, [QRT_F16] = scan_f16, [QRT_BF16] = scan_bf16};
    by_type[args->type](args);
}

#endif
