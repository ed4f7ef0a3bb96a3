/* int8 GEMM on vpmaddubsw for rows of mostly small activations, as after a ReLU, and any weights.
 *
 * This is bundled_weights.h with the roles swapped. A pair is two neighbouring uint8 activations.
 * If some pairs add up to at most 256, the sum of their products with any weights fits int16. So as
 * a row is packed, its pairs are sorted by their sums into bundles of four, two or one. Pairs of
 * zeros are skipped. */
#include "cpu_kernels/avx2/bundle_sums.h"

#define PANELS ((size_t)4)
/* Pairs in a slice of the depth. A slice's weights stay in L1 while the rows pass over them. */
#define PAIRS ((size_t)128)
#define MAX_LINES_AHEAD ((size_t)6)
#define SAMPLES ((size_t)16)
#define MAX_SAMPLED_FLOATS ((size_t)1024)

/* Outside these limits, activations are seldom small, or sorting costs more than it saves. */
#define MAX_ZERO_POINT 64
#define MIN_OUTPUTS 64
#define MIN_DEPTH 64

/* Kinds of bundle: four pairs of at most 64 each, two of at most 128, or one of at most 256. A
 * larger pair is HALVED into two bundles, one for each code. */
enum { FOURS, TWOS, ONES, HALVED, KINDS };

typedef struct row_slice {
    _Alignas(64) uint8_t bundles[KINDS]; /* The number of bundles of each kind. */
    uint8_t order[PAIRS + 12];           /* The numbers of the pairs, kind by kind. */
    uint8_t codes[2 * PAIRS + 2];        /* A pair of zeros follows, to fill up bundles. */
} row_slice;

INLINE size_t size_of(size_t kind)
{
    return kind == FOURS ? 4 : kind == TWOS ? 2 : 1;
}

/* For each value of a byte, the positions of its set bits, one to a byte. */
#define PLACE(m, i) ((uint64_t)((m) >> (i)&1) * (i) << 8 * __builtin_popcount((m) % (1 << (i))))
#define PLACES(m)                                                                                  \
    (PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) |           \
     PLACE(m, 7))
#define PLACES_4(m) PLACES(m), PLACES((m) + 1), PLACES((m) + 2), PLACES((m) + 3)
#define PLACES_16(m) PLACES_4(m), PLACES_4((m) + 4), PLACES_4((m) + 8), PLACES_4((m) + 12)
#define PLACES_64(m) PLACES_16(m), PLACES_16((m) + 16), PLACES_16((m) + 32), PLACES_16((m) + 48)
static const uint64_t places[] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

/* Copies 32 pairs as uint8, and sets bit i of masks[kind] if pair i is of that kind. */
INLINE void classify(const char *from, __m256i flip, uint8_t *codes, uint32_t masks[KINDS])
{
    __m256i quarters[2];
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        const __m256i pairs = _mm256_xor_si256(load_256(from + VECTOR_BYTES * i), flip);
        store_256(codes + VECTOR_BYTES * i, pairs);
        const __m256i sums = _mm256_maddubs_epi16(pairs, _mm256_set1_epi8(1));
        quarters[i] = _mm256_srli_epi16(_mm256_add_epi16(sums, _mm256_set1_epi16(63)), 6);
    }
    const __m256i all =
        _mm256_permute4x64_epi64(_mm256_packs_epi16(quarters[0], quarters[1]), 0xD8);
    uint32_t larger = 0;
    UNROLL
    for (size_t kind = KINDS; kind--;) {
        const __m256i limit = _mm256_set1_epi8((char)(kind ? 4 / size_of(kind - 1) : 0));
        const uint32_t over = (uint32_t)_mm256_movemask_epi8(_mm256_cmpgt_epi8(all, limit));
        masks[kind] = over & ~larger;
        larger = over;
    }
}

INLINE size_t instructions_in_bundle(size_t kind)
{
    return 2 * (size_of(kind) + 1) << (kind == HALVED);
}

INLINE __m256i flip_of(const qrt_dense_args *a)
{
    return _mm256_set1_epi8(a->in_type == QRT_I8 ? INT8_MIN : 0);
}

bool qrt_dense_suits_bundled_rows(const qrt_dense_args *a)
{
    return a->weight_type == QRT_I8 && unsigned_zero_point(a) <= MAX_ZERO_POINT && a->pixels > 1 &&
           a->outputs >= MIN_OUTPUTS && depth_of(a) >= MIN_DEPTH;
}

/* The cost of one pair, in the unit of DIRECT_COST. The terms are fitted to timings: the
 * microkernel, its loops, loading the weights, and sorting. */
static double cost_of_pair(const qrt_dense_args *a, size_t rows, double instructions)
{
    return 0.85 * instructions + 0.3 + 2 / (double)rows + 30 / (double)a->outputs;
}

/* Estimates the microkernel's mean instructions for one pair, from a sample of the input. */
static double sample_instructions(const qrt_dense_args *a)
{
    const size_t pixels =
        ceil_div((size_t)((const char *)a->x_end - (const char *)a->x), a->in_stride);
    const size_t runs = max_size(a->groups * a->inputs / 64, 1);
    size_t instructions = 0; /* Times four. */
    for (size_t i = 0; i < SAMPLES; i++) {
        /* A hashed position, since a regular stride would hit the same place in every image. */
        const size_t pixel = (i * 2654435761u + 40503) % pixels;
        const char *at = (const char *)a->x + pixel * a->in_stride + i * runs / SAMPLES * 64;
        char spare[64];
        uint8_t codes[64];
        uint32_t masks[KINDS];
        classify(readable(at, sizeof spare, a->x_end, spare), flip_of(a), codes, masks);
        UNROLL
        for (size_t kind = 0; kind < KINDS; kind++)
            instructions += (size_t)__builtin_popcount(masks[kind]) * 4 *
                            instructions_in_bundle(kind) / size_of(kind);
    }
    return (double)instructions / (4 * 32 * SAMPLES);
}

/* A dynamic layer has no codes yet, so the start of one row is quantized here. */
static double sample_float_instructions(const qrt_dense_args *a)
{
    _Alignas(64) char memory[MAX_SAMPLED_FLOATS + 256];
    qrt_dense_args layer = *a;
    layer.inputs = min_size(a->inputs, MAX_SAMPLED_FLOATS) / 64 * 64;
    const qrt_coded_rows row = {&layer, a->pixels / 2, 1, memory};
    a->microkernels->quantize_rows(&row, 0, 1);
    layer = qrt_dense_over_codes(&row);
    layer.x_end = memory + layer.inputs;
    return sample_instructions(&layer);
}

double qrt_dense_bundled_rows_cost(const qrt_dense_args *a)
{
    return cost_of_pair(a, a->pixels,
                        qrt_dense_quantizes_rows(a) ? sample_float_instructions(a)
                                                    : sample_instructions(a));
}

/* Appends the numbers of a run's pairs whose bits are set. It may write 8 bytes more. */
INLINE uint8_t *list_pairs(uint8_t *to, uint32_t mask, size_t run)
{
    const uint64_t each_byte = 0x0101010101010101;
    UNROLL
    for (size_t byte = 0; byte < 4; byte++) {
        const unsigned bits = mask >> 8 * byte & 255;
        memcpy(to, &(uint64_t){places[bits] + (32 * run + 8 * byte) * each_byte}, 8);
        to += __builtin_popcount(bits);
    }
    return to;
}

/* Sorts one slice of a row into bundles. Returns the microkernel's instructions for each panel, or
 * SIZE_MAX if so many bundles would overflow an accumulator. */
INLINE size_t sort_slice(const char *from, size_t pairs, __m256i flip, row_slice *s)
{
    const size_t runs = ceil_div(pairs, 32);
    uint32_t later[KINDS][PAIRS / 32];
    uint8_t *to = s->order;
    const uint8_t *first = to;
    for (size_t i = 0; i < runs; i++) {
        const uint32_t inside = ~0u >> (i + 1 < runs ? 0 : -pairs % 32);
        uint32_t masks[KINDS];
        classify(from + 64 * i, flip, s->codes + 64 * i, masks);
        to = list_pairs(to, masks[FOURS] & inside, i);
        UNROLL
        for (size_t kind = TWOS; kind < KINDS; kind++)
            later[kind][i] = masks[kind] & inside;
    }
    memset(s->codes + 2 * pairs, 0, 2);
    size_t cost = 0, bundles = 0;
    UNROLL
    for (size_t kind = 0; kind < KINDS; kind++, first = to) {
        for (size_t i = 0; kind != FOURS && i < runs; i++)
            if (kind != HALVED || later[kind][i])
                to = list_pairs(to, later[kind][i], i);
        memset(to, (int)pairs, 4);
        const size_t count = ceil_div((size_t)(to - first), size_of(kind));
        s->bundles[kind] = (uint8_t)count;
        to += -(size_t)(to - first) % size_of(kind);
        bundles += count << (kind == HALVED);
        cost += count * instructions_in_bundle(kind);
    }
    return bundles <= SPAN_BUNDLES ? cost : SIZE_MAX;
}

size_t qrt_dense_bundled_row_bytes(size_t words)
{
    return ceil_div(words, PAIRS) * sizeof(row_slice);
}

/* Pairs in each slice, such that the slices are about equally long. */
INLINE size_t slice_pairs(size_t words)
{
    return ceil_div(words, ceil_div(words, PAIRS) * 16) * 16;
}

/* The sorted rows lie as [slice][row]. */
bool qrt_dense_gather_bundled_rows(const qrt_dense_args *a, const row_block *b)
{
    if (a->codings && a->codings[b->first].zero_point > MAX_ZERO_POINT)
        return false;
    const size_t words = ceil_div(depth_of(a), 2), slice = slice_pairs(words);
    const size_t pitch = round_up_to_cache_line(depth_of(a)) + 64;
    const __m256i flip = flip_of(a);
    const size_t in_bytes = (size_t)((const char *)a->x_end - (const char *)a->x);
    char *const spare = b->spare;
    double instructions = 0;
    for (size_t first = 0; first < b->rows; first += TILE_ROWS) {
        const size_t rows = min_size(TILE_ROWS, b->rows - first);
        /* Sorting reads up to 64 bytes past a row. */
        const size_t at = (b->first + first) * a->in_stride + b->group * a->inputs;
        const bool in_place = is_pointwise(a) && at + rows * a->in_stride + 64 <= in_bytes;
        const char *const from = in_place ? (const char *)a->x + at : spare;
        const size_t step = in_place ? a->in_stride : pitch;
        if (!in_place)
            qrt_dense_gather_plain(a, b->group, b->first + first, rows, spare, pitch);
        for (size_t r = 0; r < rows; r++) {
            row_slice *s = (row_slice *)b->tiles + first + r;
            for (size_t word = 0; word < words; word += slice, s += b->rows)
                instructions += (double)sort_slice(from + r * step + 2 * word,
                                                   min_size(slice, words - word), flip, s);
        }
        if (cost_of_pair(a, b->rows, instructions / (double)((first + rows) * words)) > DIRECT_COST)
            return false;
    }
    return true;
}

INLINE void multiply_bundle(const row_slice *s, const uint8_t *order, const char *const *panels,
                            __m256i *halves, size_t size, int kept_bits)
{
    __m256i sums[PANELS];
    UNROLL
    for (size_t i = 0; i < size; i++) {
        size_t at = order[i];
        __m256i codes = broadcast_16(s->codes + 2 * at);
        if (kept_bits != 0xFFFF)
            codes = _mm256_and_si256(codes, _mm256_set1_epi16((short)kept_bits));
        at *= panel_step(INT8_WEIGHTS);
        OPAQUE(at);
        const void *const weights[PANELS] = {panels[0] + at, panels[1] + at, panels[2] + at,
                                             panels[3] + at};
        add_products(codes, weights, sums, PANELS, i == 0);
    }
    carry_bundle(sums, halves, PANELS);
}

/* sums = before + one slice of one row. Inlined, it loses registers to constants. */
static __attribute__((noinline)) void multiply_row(const row_slice *s, const char *const *panels,
                                                   const __m256i *before, __m256i *sums)
{
    __m256i halves[2 * PANELS];
    clear_halves(halves, PANELS);
    const uint8_t *order = s->order;
    UNROLL
    for (size_t kind = 0; kind < KINDS; kind++)
        for (size_t left = s->bundles[kind]; left; left--, order += size_of(kind)) {
            multiply_bundle(s, order, panels, halves, size_of(kind),
                            kind == HALVED ? 0x00FF : 0xFFFF);
            if (kind == HALVED)
                multiply_bundle(s, order, panels, halves, 1, 0xFF00);
        }
    UNROLL
    for (size_t i = 0; i < 2 * PANELS; i += 2) {
        __m256i early, late;
        widen_halves(halves + i, &early, &late);
        sums[i] = _mm256_add_epi32(before[i],
                                   _mm256_inserti128_si256(early, _mm256_castsi256_si128(late), 1));
        sums[i + 1] = _mm256_add_epi32(before[i + 1], _mm256_permute2x128_si256(early, late, 0x31));
    }
}

void qrt_dense_multiply_bundled_rows(const product *p, const int32_t *totals, int32_t zero_point)
{
    const size_t step = panel_step(INT8_WEIGHTS), panel_bytes = p->words * step;
    const size_t rows = p->rows, stride = p->sums_stride / 8, slice = slice_pairs(p->words);
    const size_t lines = min_size(ceil_div(slice * step / 64, rows), MAX_LINES_AHEAD);
    __m256i corrections[2 * PANELS] = {0};
    for (size_t i = 0; i < 2 * p->panels; i++)
        corrections[i] =
            _mm256_mullo_epi32(load_256(totals + 8 * i), _mm256_set1_epi32(-zero_point));
    const row_slice *s = (const row_slice *)p->tiles;
    for (size_t word = 0; word < p->words; word += slice) {
        /* The last panel stands in for any that are missing. */
        const char *panels[PANELS];
        UNROLL
        for (size_t i = 0; i < PANELS; i++)
            panels[i] = p->weights + min_size(i, p->panels - 1) * panel_bytes + word * step;
        /* Each row prefetches a part of the next slice, or of the next panels' first slice. */
        size_t ahead = word + slice < p->words ? slice * step : PANELS * panel_bytes - word * step;
        __m256i *sums = (__m256i *)p->sums;
        for (size_t r = 0; r < rows; r++, s++, sums += stride) {
            _Pragma("GCC unroll 1") for (size_t line = 0; line < lines; line++, ahead += 64)
            {
                UNROLL
                for (size_t i = 0; i < PANELS; i++)
                    __asm__("prefetcht1 (%0,%1)" : : "r"(panels[i]), "r"(ahead));
            }
            multiply_row(s, panels, word ? sums : corrections, sums);
        }
    }
}
