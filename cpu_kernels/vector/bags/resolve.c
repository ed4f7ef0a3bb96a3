/* Turns untrusted offsets and indices into tile positions and row addresses. */
#include "cpu_kernels/vector/bags/parts.h"

#include <float.h>

/* The buckets of keys are prefetched this many positions ahead. */
#define KEYS_AHEAD 48

INLINE int64_t integer_at(const void *integers, bool wide, size_t i)
{
    return wide ? ((const int64_t *)integers)[i] : ((const int32_t *)integers)[i];
}

INLINE int64_t index_at(const qrt_bag_batch *batch, int64_t position)
{
    return integer_at(batch->indices, batch->wide_indices, (size_t)position);
}

INLINE __m256i load_indices(const char *at, bool wide, int count)
{
    if (count >= 4)
        return wide ? load_256(at) : _mm256_cvtepi32_epi64(load_128(at));
    const __m128i mask = _mm256_castsi256_si128(first_lanes(count));
    return wide ? _mm256_maskload_epi64((const long long *)at, _mm256_cvtepi32_epi64(mask))
                : _mm256_cvtepi32_epi64(_mm_maskload_epi32((const int *)at, mask));
}

/* Four bags at a time, for as long as all four fit. */
INLINE void take_quads(const qrt_bag_batch *batch, bool wide, int64_t bag, size_t most,
                       int64_t begin, size_t room, uint32_t *ends, qrt_span *s)
{
    const size_t size = wide ? 8 : 4;
    const char *offsets = (const char *)batch->offsets + (size_t)(bag + 1) * size;
    const __m256i origin = _mm256_set1_epi64x(begin), limit = _mm256_set1_epi64x((long long)room);
    __m256i last = _mm256_setzero_si256(), unlike_one = last;
    size_t taken = 0;
    for (; taken + 4 <= most; taken += 4) {
        const __m256i end = _mm256_sub_epi64(load_indices(offsets + taken * size, wide, 4), origin);
        const __m256i rotated = _mm256_permute4x64_epi64(end, 0x93);
        const __m256i length = _mm256_sub_epi64(end, _mm256_blend_epi32(rotated, last, 0x03));
        if (_mm256_movemask_pd(_mm256_castsi256_pd(
                _mm256_or_si256(_mm256_or_si256(end, length), _mm256_sub_epi64(limit, end)))))
            break;
        unlike_one = _mm256_or_si256(unlike_one, _mm256_xor_si256(length, _mm256_set1_epi64x(1)));
        store_bytes(ends + taken,
                    _mm256_permutevar8x32_epi32(end, _mm256_slli_epi32(lane_numbers(), 1)), 16);
        last = rotated;
    }
    *s = (qrt_span){taken, begin + (taken ? ends[taken - 1] : 0),
                    _mm256_testz_si256(unlike_one, unlike_one)};
}

qrt_span qrt_take_bags(const qrt_bag_batch *batch, int64_t bag, size_t most, int64_t begin,
                       uint32_t *ends)
{
    const size_t room = min_size((size_t)(batch->index_count - begin), QRT_BLOCK_ROWS);
    if (!batch->offsets) {
        const uint32_t length = (uint32_t)batch->fixed_length;
        const uint32_t bags = (uint32_t)min_size(most, length ? (uint32_t)room / length : most);
        for (uint32_t i = 0; i < bags; i++)
            ends[i] = (i + 1) * length;
        return (qrt_span){bags, begin + (bags ? bags * length : length), length == 1};
    }
    qrt_span s;
    const size_t listed = min_size(most, (size_t)(batch->offset_count - bag - 1));
    if (batch->wide_offsets)
        take_quads(batch, true, bag, listed, begin, room, ends, &s);
    else
        take_quads(batch, false, bag, listed, begin, room, ends, &s);
    for (; s.bags < most; s.bags++) {
        const int64_t end = qrt_bag_start(batch, bag + (int64_t)s.bags + 1);
        if (end < s.end || end > begin + (int64_t)room) {
            s.end = s.bags ? s.end : end;
            break;
        }
        ends[s.bags] = (uint32_t)(end - begin);
        s.singles &= end == s.end + 1;
        s.end = end;
    }
    return s;
}

typedef struct plain_rows {
    __m256i base, stride, last, padding;
} plain_rows;

/* Stores four rows' addresses. A lane of the result is negative if its index is not plain. */
INLINE __m256i resolve_four(const plain_rows *t, __m256i index, const uint8_t **rows)
{
    store_bytes(rows, _mm256_add_epi64(t->base, _mm256_mul_epu32(index, t->stride)), 32);
    return _mm256_or_si256(_mm256_or_si256(_mm256_cmpeq_epi64(index, t->padding), index),
                           _mm256_sub_epi64(t->last, index));
}

/* Returns false if any index is out of range or is the padding. The addresses are then fit only
 * for prefetching. */
INLINE bool resolve_plain(const qrt_bag_table *table, const void *indices, bool wide, int64_t first,
                          size_t count, const uint8_t **rows)
{
    const size_t size = wide ? 8 : 4;
    const char *at = (const char *)indices + (size_t)first * size;
    const plain_rows t = {_mm256_set1_epi64x((long long)(uintptr_t)table->rows.home),
                          _mm256_set1_epi64x((long long)table->stride),
                          _mm256_set1_epi64x(table->index_count - 1),
                          _mm256_set1_epi64x(table->padding)};
    __m256i signs = _mm256_setzero_si256();
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        prefetch_ahead(at + i * size);
        __m256i both = _mm256_or_si256(
            resolve_four(&t, load_indices(at + i * size, wide, 4), rows + i),
            resolve_four(&t, load_indices(at + (i + 4) * size, wide, 4), rows + i + 4));
        OPAQUE_VECTOR(both); /* Otherwise all six terms join one chain of latencies. */
        signs = _mm256_or_si256(signs, both);
    }
    for (; i < count; i += 4)
        signs = _mm256_or_si256(
            signs, resolve_four(&t, load_indices(at + i * size, wide, (int)(count - i)), rows + i));
    return !_mm256_movemask_pd(_mm256_castsi256_pd(signs));
}

/* Appends the positions of a mask's bits, from `first` on. */
INLINE size_t list_bits(uint64_t mask, size_t first, uint16_t *list, size_t listed)
{
    for (; mask; mask &= mask - 1)
        list[listed++] = (uint16_t)(first + (size_t)__builtin_ctzll(mask));
    return listed;
}

/* Points the positions whose rows are patched at the log. Each step is a loop of its own that
 * prefetches for the next, so that the cache misses overlap. The indices are in range. */
INLINE void follow_patches(const qrt_row_map *shared_map, const void *indices, bool wide,
                           size_t count, const uint8_t **rows)
{
    const qrt_row_map map = *shared_map;
    uint64_t masks[QRT_BLOCK_ROWS / 64];
    for (size_t first = 0; first < count; first += 64) {
        uint64_t mask = 0;
        _Pragma("GCC unroll 4") for (size_t i = min_size(first + 64, count); i-- > first;)
        {
            const size_t group = (size_t)integer_at(indices, wide, i) >> map.filter_shift;
            mask = 2 * mask + (map.filter[group / 64] >> group % 64 & 1);
        }
        masks[first / 64] = mask;
    }
    uint16_t hits[QRT_BLOCK_ROWS];
    size_t candidates = 0, hit_count = 0;
    for (size_t first = 0; first < count; first += 64)
        candidates = list_bits(masks[first / 64], first, hits, candidates);
    for (size_t i = 0; i < candidates; i++) {
        const size_t word = (size_t)integer_at(indices, wide, hits[i]) / 64;
        __builtin_prefetch(map.patched + word);
        __builtin_prefetch(map.ranks + word);
    }
    const uint32_t *slots[QRT_BLOCK_ROWS];
    for (size_t i = 0; i < candidates; i++) {
        const size_t row = (size_t)integer_at(indices, wide, hits[i]);
        if (!qrt_is_patched(&map, row))
            continue;
        __builtin_prefetch(slots[hit_count] = qrt_slot_of(&map, row));
        hits[hit_count++] = hits[i];
    }
    for (size_t i = 0; i < hit_count; i++)
        rows[hits[i]] = map.log + *slots[i] * map.stride;
}

INLINE bool try_plain_as(const qrt_bag_table *table, const void *indices, bool wide, int64_t first,
                         size_t count, const uint8_t **rows)
{
    if (!resolve_plain(table, indices, wide, first, count, rows))
        return false;
    if (table->rows.patched)
        follow_patches(&table->rows, (const char *)indices + first * (wide ? 8 : 4), wide, count,
                       rows);
    return true;
}

static bool try_plain(const qrt_bag_table *table, const void *indices, bool wide, int64_t first,
                      size_t count, const uint8_t **rows)
{
    return wide ? try_plain_as(table, indices, true, first, count, rows)
                : try_plain_as(table, indices, false, first, count, rows);
}

/* Returns how many indices are out of range. */
static uint32_t resolve_with_gaps(const qrt_bag_table *table, const qrt_bag_batch *batch,
                                  int64_t first, size_t count, const uint8_t **rows,
                                  bool *uncounted)
{
    const qrt_bag_table t = *table;
    uint32_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t index = index_at(batch, first + (int64_t)i);
        const bool inside = (uint64_t)index < (uint64_t)t.index_count;
        const bool counts = inside & (index != t.padding);
        /* The entry after a mapping's last is readable, and -1 is past every row as unsigned. */
        size_t row = counts ? (size_t)index : (size_t)t.index_count;
        if (t.mapping)
            row = (uint32_t)t.mapping[row];
        rows[i] = counts && row < t.row_count ? qrt_row_at(&t.rows, row) : t.zero_row;
        uncounted[i] = !counts;
        outside += !inside;
    }
    return outside;
}

/* 1 more than the key's row, or 0 if the bucket lacks it. */
INLINE uint32_t match_key(const qrt_key_bucket *bucket, uint64_t key)
{
    const __m256i equal =
        _mm256_cmpeq_epi64(load_256(bucket->keys), _mm256_set1_epi64x((long long)key));
    /* A free place may still hold a removed key, so a miss here proves nothing. */
    const unsigned places = (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(equal)) | 16;
    const int place = __builtin_ctz(places);
    return bucket->rows[place] & -(uint32_t)(bucket->keys[place] == key);
}

/* Gives each key's row, or -1. First buckets are prefetched well ahead. The few keys that need
 * another look wait until the end, and their next buckets are fetched meanwhile. */
static void find_keys(const qrt_key_index *shared_index, const qrt_bag_batch *batch, int64_t first,
                      size_t count, int32_t *found)
{
    const qrt_key_index index = *shared_index;
    const void *keys = (const char *)batch->indices + first * (batch->wide_indices ? 8 : 4);
    const bool wide = batch->wide_indices;
    const uint8_t *buckets[QRT_BLOCK_ROWS];
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = (uint64_t)integer_at(keys, wide, i);
        found[i] = (int32_t)qrt_first_bucket(key, index.seed, index.bucket_count);
        buckets[i] = index.buckets.home + (size_t)found[i] * sizeof(qrt_key_bucket);
        if (i < KEYS_AHEAD)
            __builtin_prefetch(buckets[i]);
    }
    if (index.buckets.patched)
        follow_patches(&index.buckets, found, false, count, buckets);
    uint16_t again[QRT_BLOCK_ROWS];
    size_t again_count = 0;
    for (size_t begin = 0; begin < count; begin += 64) {
        uint64_t missed = 0;
        for (size_t i = begin; i < min_size(begin + 64, count); i++) {
            __builtin_prefetch(buckets[min_size(i + KEYS_AHEAD, count - 1)]);
            const uint32_t match =
                match_key((const void *)buckets[i], (uint64_t)integer_at(keys, wide, i));
            found[i] = (int32_t)match - 1;
            missed |= (uint64_t)!match << i % 64;
        }
        size_t i = again_count;
        for (again_count = list_bits(missed, begin, again, again_count); i < again_count; i++) {
            __builtin_prefetch(buckets[again[i]] + sizeof(qrt_key_bucket));
            __builtin_prefetch(buckets[again[i]] + 2 * sizeof(qrt_key_bucket));
        }
    }
    for (size_t i = 0; i < again_count; i++)
        found[again[i]] = (int32_t)qrt_find_key(&index, integer_at(keys, wide, again[i]));
}

/* Returns whether any position may add nothing. `*unknown` counts the unknown keys. */
static bool resolve_keys(const qrt_bag_table *table, const qrt_bag_batch *batch, int64_t first,
                         size_t count, const uint8_t **rows, bool *uncounted, uint32_t *unknown)
{
    int32_t found[QRT_BLOCK_ROWS];
    find_keys(&table->keys, batch, first, count, found);
    qrt_bag_table direct = *table;
    direct.padding = -1;
    if (table->padding < 0 && try_plain(&direct, found, false, 0, count, rows))
        return false;
    for (size_t i = 0; i < count; i++) {
        const bool pads =
            table->padding >= 0 && index_at(batch, first + (int64_t)i) == table->padding;
        *unknown += !pads & (found[i] < 0);
        found[i] = pads ? -1 : found[i] < 0 ? (int32_t)table->default_row : found[i];
    }
    if (try_plain(&direct, found, false, 0, count, rows))
        return false;
    resolve_with_gaps(&direct, &(qrt_bag_batch){.indices = found}, 0, count, rows, uncounted);
    return true;
}

/* Returns whether any position may add nothing, and only then fills in `uncounted`. */
static bool resolve_rows(const qrt_bag_table *table, const qrt_bag_batch *batch, int64_t first,
                         size_t count, const uint8_t **rows, bool *uncounted, uint32_t *outside)
{
    if (table->keys.bucket_count)
        return resolve_keys(table, batch, first, count, rows, uncounted, outside);
    if (!table->mapping &&
        try_plain(table, batch->indices, batch->wide_indices, first, count, rows))
        return false;
    *outside = resolve_with_gaps(table, batch, first, count, rows, uncounted);
    return true;
}

INLINE uint32_t reduce_lanes(__m256i lanes, bool greatest)
{
    __m128i v = _mm256_castsi256_si128(lanes), other = _mm256_extracti128_si256(lanes, 1);
    UNROLL
    for (int step = 0; step < 3; step++) {
        v = greatest ? _mm_max_epu32(v, other) : _mm_min_epu32(v, other);
        other = step ? _mm_srli_epi64(v, 32) : _mm_unpackhi_epi64(v, v);
    }
    return (uint32_t)_mm_cvtsi128_si32(v);
}

/* Copies the weights into the tile, which they may already be in, and measures them. */
static void take_weights(const float *weights, size_t count, qrt_tile *tile)
{
    const __m256i ones = _mm256_set1_epi32(-1);
    __m256i least_less_one = ones, greatest = _mm256_setzero_si256();
    for (size_t i = 0; i < count; i += 8) {
        const __m256 w = _mm256_maskload_ps(weights + i, first_lanes((int)(count - i)));
        const __m256i size = _mm256_and_si256(_mm256_castps_si256(w), _mm256_srli_epi32(ones, 1));
        least_less_one = _mm256_min_epu32(least_less_one, _mm256_add_epi32(size, ones));
        greatest = _mm256_max_epu32(greatest, size);
        _mm256_storeu_ps(tile->weights + i, w);
    }
    const uint32_t bits[] = {reduce_lanes(least_less_one, false) + 1, reduce_lanes(greatest, true)};
    memcpy(&tile->least_weight, &bits[0], sizeof(float));
    memcpy(&tile->greatest_weight, &bits[1], sizeof(float));
}

/* Returns false if a weight that is used is not finite. */
static bool resolve_weights(const qrt_bag_table *table, const float *weights, size_t count,
                            qrt_tile *tile)
{
    take_weights(weights, count, tile);
    if (tile->greatest_weight <= FLT_MAX)
        return true;
    for (size_t i = 0; i < count; i++)
        if (tile->rows[i] == qrt_zero_row(table))
            tile->weights[i] = 0;
    take_weights(tile->weights, count, tile);
    return tile->greatest_weight <= FLT_MAX;
}

qrt_bag_outcome qrt_resolve_tile(const qrt_bag_table *table, const qrt_bag_batch *batch,
                                 int64_t first, size_t count, size_t ahead, qrt_tile *tile)
{
    assert(count <= QRT_BLOCK_ROWS && ahead <= RESOLVED_AHEAD);
    qrt_bag_outcome outcome = {0};
    tile->has_gaps =
        resolve_rows(table, batch, first, count, tile->rows, tile->uncounted, &outcome.skipped);
    outcome.bad_data = outcome.skipped && !table->skip_bad_indices && table->default_row < 0;
    const __m256i filler = _mm256_set1_epi64x((long long)(uintptr_t)table->rows.home);
    for (size_t i = 0; ahead < RESOLVED_AHEAD && i < RESOLVED_AHEAD; i += 4)
        store_bytes(tile->rows + count + i, filler, 32);
    bool unused[RESOLVED_AHEAD];
    if (ahead)
        resolve_rows(table, batch, first + (int64_t)count, ahead, tile->rows + count, unused,
                     &(uint32_t){0});

    tile->least_weight = tile->greatest_weight = 1;
    if (batch->weights)
        outcome.bad_data |= !resolve_weights(table, batch->weights + first, count, tile);
    return outcome;
}
