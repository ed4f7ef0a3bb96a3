/* What the AVX2 GEMM methods share. AVX2 has no 8-bit dot product that cannot saturate.
 *
 * The depth (K) is counted in words of four bytes: one float, or two int16 that vpmaddwd multiplies
 * and adds exactly. Packing widens 8-bit inputs to int16, less their zero point. A chunk is eight
 * words, or one vector. */
#ifndef QRT_CPU_KERNELS_AVX2_PARTS_H
#define QRT_CPU_KERNELS_AVX2_PARTS_H

#include "cpu_kernels/vector/dense/parts.h"

/* The input's zero point, once int8 codes are flipped to uint8. */
INLINE int32_t unsigned_zero_point(const qrt_dense_args *a)
{
    return a->in_zero_point + (a->in_type == QRT_I8 ? 128 : 0);
}

/* Gathered rows lie in tiles of [chunk][TILE_ROWS][CHUNK_WORDS]. A step of the microkernel then
 * loads from three cache lines; from six separate rows it runs 8% slower. */
#define TILE_ROWS QRT_TILE_ROWS
#define CHUNK_WORDS ((size_t)8)
#define CHUNK_BYTES (TILE_ROWS * VECTOR_BYTES)

typedef enum weight_format {
    FLOAT_WEIGHTS,
    INT16_WEIGHTS,
    INT8_WEIGHTS /* Widened as they are loaded. */
} weight_format;

/* Bytes that a panel of weights takes for one word of depth. */
INLINE size_t panel_step(weight_format format)
{
    return format == INT8_WEIGHTS ? 2 * PANEL : 4 * PANEL;
}

INLINE size_t tile_bytes(size_t words)
{
    return ceil_div(words, CHUNK_WORDS) * CHUNK_BYTES;
}

/* Where a row's first chunk lies among the tiles. */
INLINE size_t row_offset(size_t row, size_t words)
{
    return row / TILE_ROWS * tile_bytes(words) + row % TILE_ROWS * VECTOR_BYTES;
}

INLINE __m256i broadcast_16(const void *at)
{
    int16_t pair;
    memcpy(&pair, at, sizeof pair);
    return _mm256_set1_epi16(pair);
}

INLINE int32_t sum_of_even_lanes(__m256i lanes)
{
    const __m128i half =
        _mm_add_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_unpackhi_epi64(half, half)));
}

/* 16 codes as int16, less their zero point. */
INLINE __m256i load_centered_codes(const void *at, qrt_elem type, __m256i zero_point)
{
    const __m128i codes = load_128(at);
    return _mm256_sub_epi16(
        type == QRT_I8 ? _mm256_cvtepi8_epi16(codes) : _mm256_cvtepu8_epi16(codes), zero_point);
}

INLINE __m256i multiply_add(bool floats, __m256i x, __m256i weights, __m256i sum)
{
    if (floats)
        return _mm256_castps_si256(_mm256_fmadd_ps(
            _mm256_castsi256_ps(x), _mm256_castsi256_ps(weights), _mm256_castsi256_ps(sum)));
    return _mm256_add_epi32(sum, _mm256_madd_epi16(x, weights));
}

/* These two are in assembly, because compilers reorder a kernel's instructions and then spill. */
INLINE __m256i multiply_bytes(__m256i unsigned_bytes, const void *signed_bytes)
{
    __m256i pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0"
                     : "=x"(pairs)
                     : "x"(unsigned_bytes), "m"(*(const __m256i_u *)signed_bytes));
    return pairs;
}

INLINE __m256i add_in_order(__m256i sum, __m256i term)
{
    __asm__ volatile("vpaddw %1, %0, %0" : "+x"(sum) : "x"(term));
    return sum;
}

/* One GEMM: sums[row][column] = packed rows * panels of weights. Integers wrap on overflow. */
typedef struct product {
    weight_format format;
    const char *tiles, *weights;
    size_t rows, words, panels;
    size_t first_word; /* Starts a chunk. The sums already cover the words before it. */
    int32_t *sums;
    size_t sums_stride; /* In words. */
    bool ends_in_half;  /* The sums of the last panel's second half are not wanted. */
} product;

void qrt_dense_multiply(const product *p);

/* Strassen's method, for many rows and int8 weights. The packed rows are split once into `room`,
 * for any number of products. `sums` must have room for a multiple of 8 rows and of 2 panels. */
size_t qrt_dense_split_bytes(size_t rows, size_t words);
void qrt_dense_split_rows(const char *tiles, size_t rows, size_t words, void *room);
void qrt_dense_multiply_split(const product *p, void *room);

/* im2col: packs the windows of one group's output pixels into tiles. `spare` has room for TILE_ROWS
 * windows, each 64 bytes longer than its whole cache lines, and at least MIN_SPARE_BYTES. */
#define MIN_SPARE_BYTES ((size_t)6144)
void qrt_dense_gather(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows,
                      char *tiles, char *spare);

/* Bundled rows, for small activations and int8 weights. Gathering sorts the rows into the block's
 * tiles, or returns false if the activations are too large to gain. It needs the spare memory of
 * qrt_dense_gather(). The product has at most four panels, and sums with room for four. A word
 * after each panel must be readable. `totals` are the weight sums, and the zero point is that of
 * uint8. */
size_t qrt_dense_bundled_row_bytes(size_t words);
bool qrt_dense_gather_bundled_rows(const qrt_dense_args *a, const row_block *b);
void qrt_dense_multiply_bundled_rows(const product *p, const int32_t *totals, int32_t zero_point);

extern const blocked_method qrt_dense_direct, qrt_dense_bundles;

bool qrt_dense_suits_bundles(const qrt_dense_args *a);
bool qrt_dense_suits_bundled_rows(const qrt_dense_args *a); /* By its shape alone. */
/* NULL if neither F(2x2) nor F(4x4) suits the layer. */
const blocked_method *qrt_dense_winograd_for(const qrt_dense_args *a);

/* A method's cost is its time for two multiply-adds of the plain formula in each of 16 lanes. The
 * unit is one instruction of the bundled kernels, where a pair takes two and a bundle two more. */
#define DIRECT_COST 3.5
double qrt_dense_bundles_cost(const qrt_dense_args *a);
double qrt_dense_bundled_rows_cost(const qrt_dense_args *a); /* From a sample of the input. */
double qrt_dense_winograd_cost(const qrt_dense_args *a);

#endif
