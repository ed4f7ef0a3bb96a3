/* Branchless binary search. Every search takes the same number of steps, so many run side by
 * side. */
#include "cpu_kernels/searchsorted.h"

#include "cpu_kernels/vector/sorting/keys.h"

/* Enough searches to cover the latency of a step. */
#define VECTORS ((size_t)4)
#define WIDE_LANES ((size_t)8)
/* A sequence this short is looked up in two registers. */
#define MAX_HELD 16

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

/* Each of the vectors holds `lanes` values. `starts` has the place of each one's sequence. */
INLINE void search_block(const sequence *s, bool floats, bool is_held, size_t vectors, size_t lanes,
                         const int32_t *starts, const int32_t *values, int64_t *y)
{
    /* Complementing both sides turns "less" into "greater", and the result then into "not greater".
     */
    const __m256i turn = _mm256_set1_epi32(s->right ? -1 : 0);
    __m256i keys[VECTORS], positions[VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        keys[v] = _mm256_xor_si256(keys_of(floats, load_words(values + 8 * v, lanes)), turn);
        positions[v] = load_256(starts + 8 * v);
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
        store_positions(y + 8 * v, _mm256_sub_epi32(positions[v], load_256(starts + 8 * v)), lanes);
}

/* Where a run of values is within its row, and where that row's sequence starts. */
typedef struct cursor {
    size_t column, start;
} cursor;

static const int32_t same_sequence[8 * VECTORS];

/* Gives the places of the next values' sequences, from that of the first, and moves past them. */
INLINE const int32_t *advance(const qrt_searchsorted_args *a, cursor *c, size_t count,
                              int32_t *starts)
{
    if (c->column + count < a->count) {
        c->column += count;
        return same_sequence;
    }
    const size_t first = c->start;
    memset(starts, 0, sizeof same_sequence);
    for (size_t i = 0; i < count; i++) {
        starts[i] = (int32_t)(c->start - first);
        if (++c->column == a->count)
            *c = (cursor){0, c->start + a->length};
    }
    return starts;
}

/* If the sequence is held, all the values are in one row. */
INLINE void search_words(const qrt_searchsorted_args *a, bool floats, bool is_held, cursor c,
                         size_t i, size_t end)
{
    sequence s = {
        .words = (const int32_t *)a->sorted + c.start, .length = a->length, .right = a->right};
    if (is_held) {
        const size_t first = min_size(s.length, 8);
        s.low = keys_of(floats, load_words(s.words, first));
        s.high = keys_of(floats, load_words(s.words + first, s.length - first));
    }
    const int32_t *values = a->values;
    int32_t room[8 * VECTORS];
    for (size_t count; i < end; i += count) {
        count = end - i >= 8 * VECTORS ? 8 * VECTORS : min_size(end - i, 8);
        s.words = (const int32_t *)a->sorted + c.start;
        const int32_t *starts = is_held ? same_sequence : advance(a, &c, count, room);
        if (count > 8)
            search_block(&s, floats, is_held, VECTORS, 8, starts, values + i, a->y + i);
        else
            search_block(&s, floats, is_held, 1, count, starts, values + i, a->y + i);
    }
}

/* Gathers of 64 bits have half the lanes, and lose to scalar loads. */
INLINE void search_wide_block(const qrt_searchsorted_args *a, bool floats, size_t lanes, cursor *c,
                              size_t i)
{
    int32_t room[8 * VECTORS];
    const int64_t *sorted = (const int64_t *)a->sorted + c->start;
    const int32_t *starts = advance(a, c, lanes, room);
    const int64_t turn = a->right ? -1 : 0;
    int64_t keys[WIDE_LANES];
    size_t positions[WIDE_LANES];
    UNROLL
    for (size_t lane = 0; lane < lanes; lane++) {
        keys[lane] = wide_key(((const int64_t *)a->values)[i + lane], floats) ^ turn;
        positions[lane] = (size_t)starts[lane];
    }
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
        a->y[i + lane] = (int64_t)positions[lane] - starts[lane];
}

INLINE void search(const qrt_searchsorted_args *a, bool floats, bool is_held, cursor c, size_t i,
                   size_t end)
{
    if (is_held) {
        search_words(a, floats, true, c, i, end);
    } else if (qrt_elem_bits(a->type) == 32) {
        search_words(a, floats, false, c, i, end);
    } else {
        for (; i + WIDE_LANES <= end; i += WIDE_LANES)
            search_wide_block(a, floats, WIDE_LANES, &c, i);
        for (; i < end; i++)
            search_wide_block(a, floats, 1, &c, i);
    }
}

void qrt_searchsorted_vector(const void *searchsorted_args, size_t begin, size_t end)
{
    const qrt_searchsorted_args *a = searchsorted_args;
    const bool is_held = qrt_elem_bits(a->type) == 32 && a->length <= MAX_HELD && a->count >= 8;
    /* Otherwise a block goes across rows, so that one value in each still fills the lanes. */
    const bool by_rows = is_held || a->length > INT32_MAX / (8 * VECTORS);
    cursor c = {begin % a->count, begin / a->count * a->length};
    for (size_t stop; begin < end; begin = stop, c = (cursor){0, c.start + a->length}) {
        stop = by_rows ? min_size(begin - c.column + a->count, end) : end;
        if (a->type == QRT_F32 || a->type == QRT_F64)
            search(a, true, is_held, c, begin, stop);
        else
            search(a, false, is_held, c, begin, stop);
    }
}
