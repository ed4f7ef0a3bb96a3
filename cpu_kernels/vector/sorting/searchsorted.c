/* Every search takes the same steps, so many go side by side, and no branch depends on the values.
 */
#include "cpu_kernels/searchsorted.h"

#include "cpu_kernels/vector/sorting/keys.h"

/* Enough searches to cover the latency of a step. */
#define VECTORS ((size_t)4)
#define WIDE_LANES ((size_t)8)
/* A sequence this short is looked up in two registers. */
#define MOST_HELD 16

typedef struct sequence {
    __m256i low, high; /* The keys of a short one. */
    const int32_t *words;
    size_t length;
    bool right;
} sequence;

INLINE __m256i keys_of(bool floats, __m256i words)
{
    return floats ? keys_of_floats(words, _mm256_set1_epi32(INT32_MAX)) : words;
}

INLINE __m256i keys_at(const sequence *s, bool floats, bool is_held, __m256i places)
{
    if (!is_held)
        return keys_of(floats, _mm256_i32gather_epi32(s->words, places, 4));
    return _mm256_blendv_epi8(_mm256_permutevar8x32_epi32(s->low, places),
                              _mm256_permutevar8x32_epi32(s->high, places),
                              _mm256_cmpgt_epi32(places, _mm256_set1_epi32(7)));
}

INLINE void store_positions(int64_t *y, __m256i positions, size_t count)
{
    store_bytes(y, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(positions)),
                8 * min_size(count, 4));
    if (count > 4)
        store_bytes(y + 4, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(positions, 1)),
                    8 * (count - 4));
}

/* Each of the vectors holds `lanes` values. */
INLINE void search_block(const sequence *s, bool floats, bool is_held, size_t vectors, size_t lanes,
                         const int32_t *values, int64_t *y)
{
    /* Complementing both sides turns "less" into "greater", and the result then into "not greater".
     */
    const __m256i turn = _mm256_set1_epi32(s->right ? -1 : 0);
    __m256i keys[VECTORS], positions[VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        keys[v] = _mm256_xor_si256(keys_of(floats, load_words(values + 8 * v, lanes)), turn);
        positions[v] = _mm256_setzero_si256();
    }
    for (size_t left = s->length, step; left; left -= step) {
        step = max_size(left / 2, 1);
        const __m256i steps = _mm256_set1_epi32((int)step), last = _mm256_set1_epi32((int)step - 1);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const __m256i other = keys_at(s, floats, is_held, _mm256_add_epi32(positions[v], last));
            const __m256i before =
                _mm256_xor_si256(_mm256_cmpgt_epi32(keys[v], _mm256_xor_si256(other, turn)), turn);
            positions[v] = _mm256_add_epi32(positions[v], _mm256_and_si256(before, steps));
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_positions(y + 8 * v, positions[v], lanes);
}

INLINE void search_words(const qrt_searchsorted_args *a, bool floats, bool is_held, size_t row,
                         size_t i, size_t end)
{
    sequence s = {.words = (const int32_t *)a->sorted + row * a->length,
                  .length = a->length,
                  .right = a->right};
    if (is_held) {
        const size_t first = min_size(s.length, 8);
        s.low = keys_of(floats, load_words(s.words, first));
        s.high = keys_of(floats, load_words(s.words + first, s.length - first));
    }
    const int32_t *values = a->values;
    for (; i + 8 * VECTORS <= end; i += 8 * VECTORS)
        search_block(&s, floats, is_held, VECTORS, 8, values + i, a->y + i);
    for (; i < end; i += 8)
        search_block(&s, floats, is_held, 1, min_size(end - i, 8), values + i, a->y + i);
}

/* Gathers of 64 bits have half the lanes, and lose to scalar loads. */
INLINE void search_wide_block(const qrt_searchsorted_args *a, bool floats, size_t lanes,
                              const int64_t *sorted, size_t i)
{
    const int64_t turn = a->right ? -1 : 0;
    int64_t keys[WIDE_LANES];
    size_t positions[WIDE_LANES] = {0};
    UNROLL
    for (size_t lane = 0; lane < lanes; lane++)
        keys[lane] = wide_key(((const int64_t *)a->values)[i + lane], floats) ^ turn;
    for (size_t left = a->length, step; left; left -= step) {
        step = max_size(left / 2, 1);
        UNROLL
        for (size_t lane = 0; lane < lanes; lane++) {
            const int64_t other = wide_key(sorted[positions[lane] + step - 1], floats) ^ turn;
            positions[lane] += step & (size_t)(-(int64_t)(other < keys[lane]) ^ turn);
        }
    }
    UNROLL
    for (size_t lane = 0; lane < lanes; lane++)
        a->y[i + lane] = (int64_t)positions[lane];
}

INLINE void search_wide(const qrt_searchsorted_args *a, bool floats, size_t row, size_t i,
                        size_t end)
{
    const int64_t *sorted = (const int64_t *)a->sorted + row * a->length;
    for (; i + WIDE_LANES <= end; i += WIDE_LANES)
        search_wide_block(a, floats, WIDE_LANES, sorted, i);
    for (; i < end; i++)
        search_wide_block(a, floats, 1, sorted, i);
}

INLINE void search_row(const qrt_searchsorted_args *a, bool floats, size_t row, size_t begin,
                       size_t end)
{
    if (qrt_elem_bits(a->type) == 64)
        search_wide(a, floats, row, begin, end);
    else if (a->length <= MOST_HELD)
        search_words(a, floats, true, row, begin, end);
    else
        search_words(a, floats, false, row, begin, end);
}

void qrt_searchsorted_vector(const void *searchsorted_args, size_t begin, size_t end)
{
    const qrt_searchsorted_args *a = searchsorted_args;
    for (size_t row = begin / a->count; begin < end; row++) {
        const size_t stop = min_size((row + 1) * a->count, end);
        if (a->type == QRT_F32 || a->type == QRT_F64)
            search_row(a, true, row, begin, stop);
        else
            search_row(a, false, row, begin, stop);
        begin = stop;
    }
}
