/* The histogram for calibration. Vectors find the bins of the values, and scalar increments count
 * them. An increment waits for the last one of the same counter, so each bin has several, which
 * neighbours take in turn. */
#include "cpu_kernels/vector/reductions/bounds.h"

#define STEP ((size_t)8 * GROUP)
/* A slot is a counter's index. Slots wait for this many values in a ring before they are
 * counted. */
#define LAG (2 * STEP)
#define RING (4 * STEP)
/* A bin's counters add up in 32 bits. Counters of 16 bits took half as long again on Zen 3. */
#define BATCH ((size_t)1 << 31)

_Static_assert(QRT_COUNTERS_PER_BIN == 4 && QRT_ZERO_COUNTERS == STEP,
               "see slots_of() and flush()");

typedef struct binner {
    __m256 inverse_width, last;
    __m256i first, counter;
    bounds seen;
    int64_t non_finite[QRT_NON_FINITE_KINDS];
} binner;

/* Half of a ReLU's output is zero, so zeros have a counter for each place in a step. */
INLINE __m256i slots_of(const binner *b, __m256 x, int vector)
{
    const __m256 zero = _mm256_setzero_ps();
    const __m256 widths = _mm256_min_ps(times(x, b->inverse_width), b->last);
    __m256i bin = _mm256_cvttps_epi32(_mm256_floor_ps(widths));
    /* A negative value whose product underflows to zero still belongs in bin -1. */
    const __m256i negative = _mm256_castps_si256(_mm256_cmp_ps(x, zero, _CMP_LT_OQ));
    bin = _mm256_max_epi32(_mm256_min_epi32(bin, _mm256_or_si256(bin, negative)), b->first);
    return _mm256_blendv_epi8(_mm256_add_epi32(_mm256_slli_epi32(bin, 2), b->counter),
                              _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32(8 * vector)),
                              _mm256_castps_si256(_mm256_cmp_ps(x, zero, _CMP_EQ_OQ)));
}

INLINE void find_slots(qrt_elem type, binner *b, const char *at, uint32_t *slots)
{
    __m256 x[GROUP];
    UNROLL
    for (int v = 0; v < GROUP; v++) {
        x[v] = load_floats(at + (size_t)v * qrt_elem_bits(type), type);
        store_bytes(slots + (size_t)8 * v, slots_of(b, x[v], v), 32);
    }
    b->seen = join(b->seen, bounds_of(x, GROUP, ALL_LANES, b->non_finite));
}

INLINE void count_slots(uint32_t *counters, const uint32_t *slots)
{
    UNROLL
    for (size_t i = 0; i < STEP; i += 2) {
        uint64_t pair;
        memcpy(&pair, slots + i, sizeof pair);
        counters[(uint32_t)pair]++;
        counters[pair >> 32]++;
    }
}

static void flush(const qrt_histogram_args *a, size_t bins)
{
    const uint32_t *counters = a->counters;
    for (size_t i = 0; i < QRT_ZERO_COUNTERS; i++)
        a->counts[0] += *counters++;
    int64_t *counts = a->counts + 1;
    size_t bin = 0;
    for (; bin + 4 <= bins; bin += 4) {
        const __m256i a_b = load_256(counters + 4 * bin), c_d = load_256(counters + 4 * bin + 8);
        const __m256i two =
            _mm256_add_epi32(_mm256_unpacklo_epi64(a_b, c_d), _mm256_unpackhi_epi64(a_b, c_d));
        const __m256i one =
            _mm256_srli_epi64(_mm256_add_epi64(two, _mm256_slli_epi64(two, 32)), 32);
        const __m256i in_order = _mm256_permute4x64_epi64(one, _MM_SHUFFLE(3, 1, 2, 0));
        store_bytes(counts + bin, _mm256_add_epi64(load_256(counts + bin), in_order), 32);
    }
    for (size_t i = 4 * bin; i < 4 * bins; i++)
        counts[i / 4] += counters[i];
}

/* `count` is a multiple of STEP. The increments of a step overlap the vector work of a later one.
 */
INLINE void count_batch(qrt_elem type, binner *b, const char *x, size_t count, uint32_t *counters)
{
    const size_t size = qrt_elem_bits(type) / 8;
    _Alignas(32) uint32_t slots[RING];
    for (size_t i = 0; i < count + LAG; i += STEP) {
        if (i < count) {
            UNROLL
            for (size_t line = 0; line < STEP * size; line += 64)
                prefetch_ahead(x + i * size + line);
            find_slots(type, b, x + i * size, slots + i % RING);
        }
        if (i >= LAG)
            count_slots(counters, slots + (i - LAG) % RING);
    }
}

INLINE void count_all(qrt_elem type, const qrt_histogram_args *a, size_t i, size_t end)
{
    const size_t size = qrt_elem_bits(type) / 8;
    const size_t bins = (size_t)a->bins_below + (size_t)a->bins_above;
    const size_t tail = (end - i) % STEP;
    const char *x = a->range.x;
    binner b = {_mm256_set1_ps(ldexpf(1, -a->exponent)),
                _mm256_set1_ps((float)(a->bins_above - 1)),
                _mm256_set1_epi32(-a->bins_below),
                _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                                 _mm256_set1_epi32(QRT_ZERO_COUNTERS + 4 * a->bins_below)),
                no_bounds(),
                {0}};
    for (; i < end - tail; i += BATCH) {
        memset(a->counters, 0, qrt_histogram_counters(bins) * sizeof *a->counters);
        count_batch(type, &b, x + i * size, min_size(BATCH, end - tail - i), a->counters);
        flush(a, bins);
    }
    fold_lanes(b.seen, a->range.least, a->range.greatest);
    for (int kind = 0; kind < QRT_NON_FINITE_KINDS; kind++)
        a->range.non_finite[kind] += b.non_finite[kind];
    if (!tail)
        return;

    double padded[STEP] = {0};
    uint32_t slots[STEP];
    memcpy(padded, x + (end - tail) * size, tail * size);
    find_slots(type, &b, (const char *)padded, slots);
    for (size_t j = 0; j < tail; j++)
        a->counts[slots[j] < QRT_ZERO_COUNTERS ? 0 : 1 + (slots[j] - QRT_ZERO_COUNTERS) / 4]++;
    qrt_value_range_vector(&a->range, end - tail, end);
}

void qrt_histogram_vector(const void *histogram_args, size_t begin, size_t end)
{
    const qrt_histogram_args *a = histogram_args;
    FOR_FLOAT_TYPE(a->range.type, count_all, a, begin, end);
}
