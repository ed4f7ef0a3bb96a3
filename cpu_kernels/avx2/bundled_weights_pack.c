/* Weight packing for bundled_weights.h: bin-packs each output's pairs of weights into bundles. A
 * pair's load is the sum of its two magnitudes. */
#include "cpu_kernels/avx2/bundled_weights.h"

#define KEY_VECTORS (SLICE_PAIRS / 16)
/* A sort key is load << NUMBER_BITS | the pair's index. */
#define NUMBER_BITS 6
#define NUMBER_MASK ((1 << NUMBER_BITS) - 1)
#define TAKEN 0x7FFF

typedef struct slice_pairs {
    __m256i keys[KEY_VECTORS];
    int8_t weights[2 * SLICE_PAIRS];
    size_t count, load; /* The number of nonzero pairs, and their total load. */
} slice_pairs;

typedef struct record {
    size_t size, bundles;
    uint8_t bytes[SLICE_PAIRS * 3 * MAX_SIZE];
} record;

/* Pairs of zeros are left out. */
INLINE void read_slice(const int8_t *weights, size_t count, slice_pairs *s)
{
    const char *from =
        readable((const char *)weights, sizeof s->weights, weights + count, (char *)s->weights);
    __m256i numbers = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m256i totals = _mm256_setzero_si256();
    s->count = SLICE_PAIRS;
    UNROLL
    for (size_t v = 0; v < KEY_VECTORS; v++) {
        const __m256i pairs = load_256(from + VECTOR_BYTES * v);
        store_256(s->weights + VECTOR_BYTES * v, pairs);
        const __m256i loads = _mm256_maddubs_epi16(_mm256_abs_epi8(pairs), _mm256_set1_epi8(1));
        const __m256i empty = _mm256_cmpeq_epi16(loads, _mm256_setzero_si256());
        s->keys[v] = _mm256_or_si256(_mm256_slli_epi16(loads, NUMBER_BITS),
                                     _mm256_or_si256(numbers, _mm256_srli_epi16(empty, 1)));
        numbers = _mm256_add_epi16(numbers, _mm256_set1_epi16(16));
        totals = _mm256_add_epi64(totals,
                                  _mm256_sad_epu8(_mm256_abs_epi8(pairs), _mm256_setzero_si256()));
        s->count -= (size_t)__builtin_popcount((unsigned)_mm256_movemask_epi8(empty)) / 2;
    }
    s->load = (size_t)sum_of_even_lanes(totals);
}

/* Removes the pair with the smallest or the largest load that is at most `room`. Returns its key,
 * or -1. */
INLINE int take_pair(__m256i keys[KEY_VECTORS], int room, bool largest)
{
    const int limit = room << NUMBER_BITS | NUMBER_MASK;
    __m256i least = _mm256_set1_epi16(-1);
    UNROLL
    for (size_t v = 0; v < KEY_VECTORS; v++)
        least = _mm256_min_epu16(
            least, largest ? _mm256_sub_epi16(_mm256_set1_epi16((short)limit), keys[v]) : keys[v]);
    const __m128i half =
        _mm_min_epu16(_mm256_castsi256_si128(least), _mm256_extracti128_si256(least, 1));
    const int found = _mm_extract_epi16(_mm_minpos_epu16(half), 0);
    if (found > limit)
        return -1;
    const int key = largest ? limit - found : found;
    UNROLL
    for (size_t v = 0; v < KEY_VECTORS; v++) {
        const __m256i same = _mm256_cmpeq_epi16(keys[v], _mm256_set1_epi16((short)key));
        keys[v] = _mm256_or_si256(keys[v], _mm256_srli_epi16(same, 1));
    }
    return key;
}

INLINE void put_pair(const int8_t *weights, int key, uint8_t *bundle, size_t place, size_t size)
{
    const size_t pair = (size_t)key & NUMBER_MASK;
    const int8_t first = weights[2 * pair], second = weights[2 * pair + 1];
    bundle[2 * place] = (uint8_t)(first < 0 ? -first : first);
    bundle[2 * place + 1] = (uint8_t)(second < 0 ? -second : second);
    bundle[2 * size + place] =
        (uint8_t)(SIGN_FORMS * pair + (first < 0) + 2 * (size_t)(second < 0));
}

/* For each vector, a bundle takes the kernel 2 * (size + 1) instructions, full or not. */
INLINE size_t cheapest_size(const slice_pairs *s)
{
    const size_t for_load = ceil_div(s->load, USUAL_LOAD);
    size_t best = MAX_SIZE, least = SIZE_MAX;
    UNROLL
    for (size_t size = MAX_SIZE; size >= MIN_SIZE; size--) {
        const size_t cost = max_size(ceil_div(s->count, size), for_load) * (size + 1);
        best = cost < least ? size : best;
        least = min_size(cost, least);
    }
    return best;
}

/* Bundles one output's slice greedily. A bundle takes the largest pair left, then the smallest
 * ones, and last the best fit. A record always has at least one bundle. */
static void make_record(const int8_t *weights, size_t count, record *r)
{
    slice_pairs s;
    read_slice(weights, count, &s);
    __m256i keys[KEY_VECTORS];
    memcpy(keys, s.keys, sizeof keys);
    const size_t size = cheapest_size(&s);
    uint8_t *bundle = r->bytes;
    do {
        memset(bundle, 0, 3 * MAX_SIZE);
        int key = take_pair(keys, BUNDLE_LOAD, true), room = BUNDLE_LOAD;
        for (size_t place = 0; key >= 0; s.count--) {
            put_pair(s.weights, key, bundle, place++, size);
            room -= key >> NUMBER_BITS;
            key = place == size       ? -1
                  : place + 1 == size ? take_pair(keys, room, true)
                                      : take_pair(keys, room, false);
        }
        bundle += 3 * size;
    } while (s.count);
    r->size = size;
    r->bundles = (size_t)(bundle - r->bytes) / (3 * size);
}

INLINE bool comes_before(const record *a, const record *b)
{
    return a->size != b->size ? a->size > b->size : a->bundles < b->bundles;
}

static void put_records(const record *records, size_t count, uint8_t *slice)
{
    uint8_t order[BATCH], *to = slice + SIZES;
    for (size_t i = 0; i < count; i++) {
        size_t at = i;
        for (; at && comes_before(&records[i], &records[order[at - 1]]); at--)
            order[at] = order[at - 1];
        order[at] = (uint8_t)i;
    }
    for (size_t i = 0; i < count; i++) {
        const record *r = &records[order[i]];
        slice[MAX_SIZE - r->size]++;
        *to++ = order[i];
        *to++ = (uint8_t)r->bundles;
        memcpy(to, r->bytes, 3 * r->size * r->bundles);
        to += 3 * r->size * r->bundles;
    }
}

static void sum_negative_weights(const qrt_dense_args *a, char *packed)
{
    const size_t depth = depth_of(a);
    const int8_t *weights = a->weights;
    for (size_t group = 0; group < a->groups; group++)
        for (size_t column = 0; column < a->outputs; column++, weights += depth) {
            int32_t negative = 0;
            for (size_t k = 0; k < depth; k++)
                negative -= weights[k] < 0 ? weights[k] : 0;
            batch_sums *sums =
                (batch_sums *)(packed + batch_sums_at(group * batches_of(a) + column / BATCH));
            sums->negative_magnitudes[column % BATCH] = negative;
        }
}

/* Returns the bytes that the packed weights take, and writes them unless `packed` is NULL. */
static size_t lay_out(const qrt_dense_args *a, char *packed)
{
    const size_t depth = depth_of(a), slices = slices_of(a), batches = batches_of(a);
    const size_t count = a->groups * slices * batches;
    size_t at = offsets_at(a) + count * sizeof(size_t), most = 1;
    for (size_t i = 0; i < count; i++) {
        const size_t column = i % batches * BATCH, outputs = min_size(BATCH, a->outputs - column);
        const size_t first = i / batches % slices * 2 * SLICE_PAIRS, start = at;
        const int8_t *weights =
            (const int8_t *)a->weights + (i / batches / slices * a->outputs + column) * depth;
        record records[BATCH];
        at += SIZES;
        for (record *r = records; r < records + outputs; r++, weights += depth) {
            make_record(weights + first, depth - first, r);
            most = max_size(most, r->bundles);
            at += 2 + 3 * r->size * r->bundles;
        }
        if (packed) {
            ((size_t *)(packed + offsets_at(a)))[i] = start;
            put_records(records, outputs, (uint8_t *)packed + start);
        }
    }
    if (packed)
        ((bundle_header *)packed)->span_slices = SPAN_BUNDLES / most;
    return at;
}

size_t qrt_dense_bundle_bytes(const qrt_dense_args *a)
{
    return lay_out(a, NULL);
}

void qrt_dense_bundle_pack(const qrt_dense_args *a, void *zeroed)
{
    sum_negative_weights(a, zeroed);
    lay_out(a, zeroed);
}
