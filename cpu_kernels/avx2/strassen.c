/* Large int8 GEMM by one level of Strassen's method, which is exact modulo 2^32.
 *
 * It takes seven products of quarter matrices where the plain way takes eight. The rows (M) are
 * halved into upper and lower, the depth (K) into earlier and later words, and the columns (N) into
 * the two panels of a pair. The products run on inner_product.h. */
#include "cpu_kernels/avx2/inner_product.h"

#define PRODUCTS 7
#define SLICE_WORDS ((size_t)256)

enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, QUARTERS };

/* first + sign * second */
typedef struct term {
    int first, sign, second;
} term;

static const struct {
    term rows, weights;
} products[PRODUCTS] = {
    {{TOP_LEFT, 1, BOTTOM_RIGHT}, {TOP_LEFT, 1, BOTTOM_RIGHT}},
    {{BOTTOM_LEFT, 1, BOTTOM_RIGHT}, {TOP_LEFT, 0, 0}},
    {{TOP_LEFT, 0, 0}, {TOP_RIGHT, -1, BOTTOM_RIGHT}},
    {{BOTTOM_RIGHT, 0, 0}, {BOTTOM_LEFT, -1, TOP_LEFT}},
    {{TOP_LEFT, 1, TOP_RIGHT}, {BOTTOM_RIGHT, 0, 0}},
    {{BOTTOM_LEFT, -1, TOP_LEFT}, {TOP_LEFT, 1, TOP_RIGHT}},
    {{TOP_RIGHT, -1, BOTTOM_RIGHT}, {BOTTOM_LEFT, 1, BOTTOM_RIGHT}},
};

INLINE __m256i evaluate(__m256i first, int sign, __m256i second)
{
    return sign > 0 ? _mm256_add_epi16(first, second)
                    : (sign < 0 ? _mm256_sub_epi16(first, second) : first);
}

typedef struct strassen_split {
    size_t rows, chunks; /* M and K of a quarter. The rows fill whole row tiles. */
    __m256i *row_tiles;  /* [product][band] */
    __m256i *sums;       /* [row][product][PANEL] */
    int32_t *row_terms;  /* [product][row], negated. */
} strassen_split;

static strassen_split split_of(size_t rows, size_t words, void *room)
{
    strassen_split h = {ceil_div(rows, 2 * INNER_MR) * INNER_MR, words / CHUNK_WORDS / 2,
                        .row_tiles = room};
    h.sums = h.row_tiles + PRODUCTS * (h.rows * h.chunks + 2);
    h.row_terms = (int32_t *)(h.sums + PRODUCTS * h.rows * 2);
    return h;
}

size_t qrt_dense_split_bytes(size_t rows, size_t words)
{
    const size_t half = ceil_div(rows, 2 * INNER_MR) * INNER_MR;
    return round_up_to_cache_line(PRODUCTS * (half * (words / CHUNK_WORDS / 2 + 3) + 2) *
                                  VECTOR_BYTES);
}

/* The packed left operand of one product. A cache line of padding avoids set conflicts. */
INLINE __m256i *row_tiles_of(const strassen_split *h, size_t product_index)
{
    return h->row_tiles + product_index * (h->rows * h->chunks + 2);
}

void qrt_dense_split_rows(const char *tiles, size_t rows, size_t words, void *room)
{
    const strassen_split h = split_of(rows, words, room);
    const size_t later = h.chunks * TILE_ROWS, stride = (size_t)(row_tiles_of(&h, 1) - h.row_tiles);
    for (size_t r = 0; r < h.rows; r++) {
        /* The last row fills up the lower half. */
        const __m256i *top = (const __m256i *)(tiles + row_offset(r, words));
        const __m256i *bottom =
            (const __m256i *)(tiles + row_offset(min_size(h.rows + r, rows - 1), words));
        __m256i *to = h.row_tiles + r / INNER_MR * INNER_MR * h.chunks + r % INNER_MR;
        __m256i terms[PRODUCTS] = {0};
        for (size_t at = 0; at < later; at += TILE_ROWS, to += INNER_MR) {
            const __m256i x[QUARTERS] = {top[at], top[later + at], bottom[at], bottom[later + at]};
            UNROLL
            for (size_t i = 0; i < PRODUCTS; i++) {
                const term t = products[i].rows;
                const __m256i side = to[i * stride] = evaluate(x[t.first], t.sign, x[t.second]);
                terms[i] = subtract_row_term(terms[i], side);
            }
        }
        UNROLL
        for (size_t i = 0; i < PRODUCTS; i++)
            h.row_terms[i * h.rows + r] = sum_of_even_lanes(terms[i]);
    }
}

/* Also adds the columns' terms to `terms`. */
INLINE void combine_weights(__m256i *to, const char *first, int sign, const char *second,
                            size_t words, __m256i terms[2])
{
    __m256i sums[2] = {terms[0], terms[1]};
    for (size_t at = 0; at < 2 * words; at += 4) {
        __m256i w[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            to[at + i] = w[i] =
                evaluate(_mm256_cvtepi8_epi16(load_128(first + 16 * (at + i))), sign,
                         _mm256_cvtepi8_epi16(load_128(second + 16 * (at + i))));
        sums[0] = multiply_add(false, w[0], w[2], sums[0]);
        sums[1] = multiply_add(false, w[1], w[3], sums[1]);
    }
    terms[0] = sums[0];
    terms[1] = sums[1];
}

static void multiply_quarter(const strassen_split *h, size_t index, size_t chunk, size_t chunks,
                             const __m256i *weights, prefetcher *shared)
{
    prefetcher ahead = *shared;
    const size_t rows = h->rows, stride = h->chunks;
    const __m256i *x = row_tiles_of(h, index) + chunk * INNER_MR;
    const int32_t *terms = h->row_terms + index * rows;
    __m256i *out = h->sums + 2 * index;
    for (size_t r = 0; r < rows; r += INNER_MR, out += INNER_MR * 2 * PRODUCTS) {
        __m256i start[2 * INNER_MR];
        UNROLL
        for (size_t i = 0; i < 2 * INNER_MR; i++)
            start[i] = chunk ? out[i / 2 * 2 * PRODUCTS + i % 2] : broadcast_32(terms + r + i / 2);
        multiply_row_tile(start, x + r * stride, weights, chunks, out, 2 * PRODUCTS, &ahead);
    }
    *shared = ahead;
}

/* From the seven products, `m[0]`, `m[2]` and so on, to the four quarters. */
INLINE void join_products(const __m256i *m, __m256i c[QUARTERS])
{
    c[TOP_LEFT] = _mm256_add_epi32(_mm256_add_epi32(m[0], m[6]), _mm256_sub_epi32(m[12], m[8]));
    c[TOP_RIGHT] = _mm256_add_epi32(m[4], m[8]);
    c[BOTTOM_LEFT] = _mm256_add_epi32(m[2], m[6]);
    c[BOTTOM_RIGHT] = _mm256_add_epi32(_mm256_sub_epi32(m[0], m[2]), _mm256_add_epi32(m[4], m[10]));
}

static void multiply_pair(const strassen_split *h, const char *left, const char *right,
                          int32_t *sums, size_t stride)
{
    const size_t step = panel_step(INT8_WEIGHTS), words = h->chunks * CHUNK_WORDS, rows = h->rows;
    const char *const w[QUARTERS] = {left, right, left + words * step, right + words * step};
    __m256i combined[2 * SLICE_WORDS], column_terms[2 * PRODUCTS] = {0};
    /* Each product prefetches a part of the next pair of panels. */
    prefetcher ahead = {(uintptr_t)right + 2 * words * step,
                        ceil_div(QUARTERS * CHUNK_WORDS * step * INNER_MR, PRODUCTS * rows)};
    for (size_t i = 0; i < PRODUCTS; i++)
        for (size_t word = 0; word < words; word += SLICE_WORDS) {
            const term t = products[i].weights;
            const char *first = w[t.first] + word * step, *second = w[t.second] + word * step;
            const size_t count = min_size(SLICE_WORDS, words - word);
            if (t.sign > 0)
                combine_weights(combined, first, 1, second, count, column_terms + 2 * i);
            else if (t.sign < 0)
                combine_weights(combined, first, -1, second, count, column_terms + 2 * i);
            else
                combine_weights(combined, first, 0, second, count, column_terms + 2 * i);
            multiply_quarter(h, i, word / CHUNK_WORDS, count / CHUNK_WORDS, combined, &ahead);
        }
    for (size_t v = 0; v < 2; v++) {
        __m256i excess[QUARTERS], c[QUARTERS];
        const __m256i *m = h->sums + v;
        join_products(column_terms + v, excess);
        for (size_t r = 0; r < rows; r++, m += 2 * PRODUCTS) {
            join_products(m, c);
            UNROLL
            for (size_t q = 0; q < QUARTERS; q++)
                store_256(sums + (q / 2 * rows + r) * stride + q % 2 * PANEL + 8 * v,
                          _mm256_sub_epi32(c[q], excess[q]));
        }
    }
}

void qrt_dense_multiply_split(const product *p, void *room)
{
    const strassen_split h = split_of(p->rows, p->words, room);
    const size_t step = panel_step(INT8_WEIGHTS), done = 2 * h.chunks * CHUNK_WORDS;
    for (size_t panel = 0; panel < p->panels; panel += 2) {
        /* A last panel without a partner stands in for one. */
        const char *left = p->weights + panel * p->words * step;
        multiply_pair(&h, left, panel + 1 < p->panels ? left + p->words * step : left,
                      p->sums + panel * PANEL, p->sums_stride);
    }
    product rest = *p;
    rest.first_word = done;
    qrt_dense_multiply(&rest);
}
