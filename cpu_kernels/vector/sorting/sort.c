/* argsort and top-k along one line. For a small k it first filters candidates in two passes: the
 * line is split into interleaved groups, and no wanted key is worse than the k-th best of the
 * groups' best keys. */
#include "cpu_kernels/sort.h"

#include "cpu_kernels/vector/sorting/keys.h"

/* Values are 32-bit words here, and the least is the best once `flip` is applied. */
typedef struct line {
    const int32_t *words;
    size_t length;
    int32_t flip;
    bool is_exact; /* Equal words are equal values. They are not if wider ones have lost bits. */
} line;

typedef struct arrays {
    int32_t *words, *keys;
    uint32_t *positions, *order;
    uint64_t *spare;
} arrays;

INLINE __m256i flipped(const line *l, __m256i words)
{
    return _mm256_xor_si256(words, _mm256_set1_epi32(l->flip));
}

INLINE __m256i keys_of(const line *l, bool floats, __m256i flipped_words)
{
    return floats
               ? keys_of_floats(flipped_words, _mm256_set1_epi32(l->flip ? INT32_MIN : INT32_MAX))
               : flipped_words;
}

INLINE __m256i keys_at(const line *l, bool floats, size_t i)
{
    return keys_of(l, floats, flipped(l, load_words(l->words + i, l->length - i)));
}

/* The minimum of flipped words. It ignores a NaN in `words`. */
INLINE __m256i least_of(bool floats, __m256i words, __m256i least)
{
    return floats ? _mm256_castps_si256(
                        _mm256_min_ps(_mm256_castsi256_ps(words), _mm256_castsi256_ps(least)))
                  : _mm256_min_epi32(words, least);
}

/* All ones where a flipped word is greater. That is never so for NaN. */
INLINE __m256i exceeds(bool floats, __m256i words, __m256i bound)
{
    return floats ? _mm256_castps_si256(_mm256_cmp_ps(_mm256_castsi256_ps(words),
                                                      _mm256_castsi256_ps(bound), _CMP_GT_OQ))
                  : _mm256_cmpgt_epi32(words, bound);
}

/* Lowers each group's least word by `rows` rows of words, from `first` on. */
INLINE void deal_rows(const line *l, bool floats, size_t first, size_t rows, size_t groups,
                      int32_t *least)
{
    for (size_t g = 0; g < groups; g += 8) {
        __m256i own = load_256(least + g);
        UNROLL
        for (size_t row = 0; row < rows; row++)
            own = least_of(floats, flipped(l, load_256(l->words + first + row * groups + g)), own);
        store_bytes(least + g, own, 32);
    }
}

/* Gives a key that at least `kept` of the line's do not exceed. */
INLINE int32_t find_bound(const line *l, bool floats, size_t kept, size_t groups, const arrays *s)
{
    const int32_t worst = floats ? INFINITY_BITS : INT32_MAX;
    for (size_t g = 0; g < groups; g += 8)
        store_bytes(s->keys + g, _mm256_set1_epi32(worst), 32);
    size_t i = 0;
    for (; i + 4 * groups <= l->length; i += 4 * groups)
        deal_rows(l, floats, i, 4, groups, s->keys);
    for (; i + groups <= l->length; i += groups)
        deal_rows(l, floats, i, 1, groups, s->keys);
    for (size_t g = 0; g < groups; g += 8)
        store_bytes(s->keys + g, keys_of(l, floats, load_256(s->keys + g)), 32);
    qrt_order_keys(s->keys, groups, s->order, s->spare);
    const int32_t bound = s->keys[s->order[kept - 1]];
    /* A group that is still at infinity may hold nothing but NaN, which is worse unless flipped. */
    return bound == worst && !l->flip ? INT32_MAX : bound;
}

/* A bit for each of the next 32 words, or fewer at the end, that may not exceed the bound. */
INLINE uint32_t likely_words(const line *l, bool floats, size_t i, __m256i bound)
{
    __m256i over[4];
    const size_t left = l->length - i;
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const __m256i words = left >= 32 ? load_256(l->words + i + 8 * v)
                                         : load_words(l->words + i + min_size(8 * v, left),
                                                      left - min_size(8 * v, left));
        over[v] = exceeds(floats, flipped(l, words), bound);
    }
    const uint32_t likely = ~(uint32_t)_mm256_movemask_epi8(narrow_to_bytes(over, QRT_I8));
    return left >= 32 ? likely : likely & ((1u << left) - 1);
}

INLINE int32_t key_of(const line *l, bool floats, size_t i)
{
    const int32_t word = l->words[i] ^ l->flip, size = word & INT32_MAX;
    if (!floats)
        return word;
    return size > INFINITY_BITS ? (l->flip ? INT32_MIN : INT32_MAX) : word < 0 ? -size : size;
}

/* The flipped word that has this key. The keys of NaN give NaN, which nothing exceeds. */
INLINE __m256i word_of(bool floats, int32_t key)
{
    return _mm256_set1_epi32(floats && key < 0 ? (int32_t)(0x80000000u - (uint32_t)key) : key);
}

/* Stores the keys within the bound and their positions, and returns how many they are. */
INLINE size_t collect(const line *l, bool floats, size_t kept, int32_t bound, const arrays *s)
{
    __m256i limit = word_of(floats, bound);
    size_t count = 0;
    bool wants_ties = true;
    for (size_t i = 0; i < l->length; i += 32) {
        uint32_t likely = likely_words(l, floats, i, limit);
        if (!likely)
            continue;
        for (; likely; likely &= likely - 1) {
            const size_t position = i + (size_t)__builtin_ctz(likely);
            s->positions[count] = (uint32_t)position;
            s->keys[count] = key_of(l, floats, position);
            count += s->keys[count] <= bound;
        }
        /* From here on, a key that equals the bound would lose to all of these. */
        if (wants_ties && count >= kept && l->is_exact && bound > INT32_MIN) {
            wants_ties = false;
            limit = word_of(floats, --bound);
        }
    }
    return count;
}

/* Stores the candidates' keys, and returns how many they are. Unless that is the whole line, it
 * also stores their positions. */
INLINE size_t find_candidates(const line *l, bool floats, size_t kept, const arrays *s)
{
    /* With twice as many groups as wanted values, about 1.4 times that many are candidates. */
    const size_t groups = 8 * ceil_div(max_size(2 * kept, min_size(l->length / 64, 32)), 8);
    if (3 * groups <= l->length)
        return collect(l, floats, kept, find_bound(l, floats, kept, groups, s), s);
    for (size_t i = 0; i < l->length; i += 8)
        store_bytes(s->keys + i, keys_at(l, floats, i), 32);
    return l->length;
}

/* The 64-bit key of element `i`. It is unsigned, and the least is the best. */
static uint64_t wide_key_at(const qrt_sort_args *a, const int64_t *x, size_t i)
{
    const uint64_t key = (uint64_t)wide_key(x[i * a->inner], a->type == QRT_F64) ^ 1ull << 63;
    return a->descending ? ~key : key;
}

/* Keeps the top 32 bits of each key's distance from the least, which are often all that it has. */
static line narrow_line(const qrt_sort_args *a, const int64_t *x, int32_t *words)
{
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t i = 0; i < a->length; i++) {
        const uint64_t key = wide_key_at(a, x, i);
        least = key < least ? key : least;
        greatest = key > greatest ? key : greatest;
    }
    const int shift = 32 - __builtin_clzll((greatest - least) | UINT32_MAX);
    for (size_t i = 0; i < a->length; i++)
        words[i] = (int32_t)((wide_key_at(a, x, i) - least) >> shift);
    return (line){words, a->length, INT32_MIN, !shift};
}

/* Sorts the candidates by the low halves of their keys, and then by the high ones. */
static void order_wide(const qrt_sort_args *a, const int64_t *x, size_t count, const arrays *s)
{
    for (size_t i = 0; count == a->length && i < count; i++)
        s->positions[i] = (uint32_t)i;
    uint32_t *by_low = (uint32_t *)s->words;
    for (size_t i = 0; i < count; i++)
        s->keys[i] = (int32_t)wide_key_at(a, x, s->positions[i]) ^ INT32_MIN;
    qrt_order_keys(s->keys, count, s->order, s->spare);
    for (size_t i = 0; i < count; i++) {
        by_low[i] = s->positions[s->order[i]];
        s->keys[i] = (int32_t)(wide_key_at(a, x, by_low[i]) >> 32) ^ INT32_MIN;
    }
    qrt_order_keys(s->keys, count, s->order, s->spare);
}

static line gather_line(const qrt_sort_args *a, const int32_t *x, int32_t *words)
{
    for (size_t i = 0; a->inner > 1 && i < a->length; i++)
        words[i] = x[i * a->inner];
    const int32_t flip = a->type == QRT_F32 ? INT32_MIN : -1;
    return (line){a->inner > 1 ? words : x, a->length, a->descending ? flip : 0, true};
}

static void sort_line(const qrt_sort_args *a, size_t first, int64_t *y, const arrays *s)
{
    const bool wide = qrt_elem_bits(a->type) == 64;
    const line l = wide ? narrow_line(a, (const int64_t *)a->x + first, s->words)
                        : gather_line(a, (const int32_t *)a->x + first, s->words);
    const size_t kept = a->kept, inner = a->inner;
    const size_t count = a->type == QRT_F32 ? find_candidates(&l, true, kept, s)
                                            : find_candidates(&l, false, kept, s);
    const uint32_t *positions = s->positions;
    const bool has_positions = count < l.length || !l.is_exact;
    if (l.is_exact) {
        qrt_order_keys(s->keys, count, s->order, s->spare);
    } else {
        order_wide(a, (const int64_t *)a->x + first, count, s);
        positions = (const uint32_t *)s->words;
    }
    for (size_t i = 0; i < kept; i++)
        y[i * inner] = has_positions ? positions[s->order[i]] : s->order[i];
}

void qrt_sort_vector(const qrt_sort_args *a, size_t begin, size_t end, void *scratch)
{
    const size_t room = qrt_sort_room(a->length);
    uint32_t *words = scratch;
    const arrays s = {scratch, (int32_t *)words + room, words + 2 * room, words + 3 * room,
                      (uint64_t *)scratch + 2 * room};
    size_t outer = begin / a->inner, column = begin % a->inner;
    for (size_t i = begin; i < end; i++) {
        sort_line(a, outer * a->length * a->inner + column,
                  a->y + outer * a->kept * a->inner + column, &s);
        if (++column == a->inner) {
            column = 0;
            outer++;
        }
    }
}
