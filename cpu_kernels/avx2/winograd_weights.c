/* The transform of the weights for Winograd's convolution. */
#include "cpu_kernels/avx2/winograd.h"

/* The matrices G, scaled to integers. The last row for F(4x4) is halved to fit int16, and
 * transform_sums() doubles it again. */
static const int16_t small_rows[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
static const int16_t large_rows[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                         {1, 2, 4}, {1, -2, 4},   {0, 0, 12}};

static void pack_position(const qrt_dense_args *a, const int8_t *kernel, const int16_t *down,
                          const int16_t *across, int16_t *to)
{
    const __m256i zero = _mm256_setzero_si256();
    for (size_t c = 0; c < a->inputs; c += 16) {
        __m256i sum = zero;
        for (size_t tap = 0; tap < 9; tap++) {
            char spare[16];
            const char *run = (const char *)kernel + tap * a->inputs;
            const __m256i weights =
                load_centered_codes(readable(run + c, 16, run + a->inputs, spare), QRT_I8, zero);
            const __m256i factor = _mm256_set1_epi16((short)(down[tap / 3] * across[tap % 3]));
            sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(weights, factor));
        }
        int32_t words[8];
        store_256(words, sum);
        for (size_t i = 0; i < 8 && c + 2 * i < a->inputs; i++)
            memcpy(to + (c + 2 * i) * PANEL, words + i, sizeof *words);
    }
}

static void append_column_terms(__m256i *weights, size_t words)
{
    __m256i *terms = weights + 2 * words;
    for (; weights < terms; weights += 4)
        for (size_t v = 0; v < 2; v++)
            terms[v] = multiply_add(false, weights[v], weights[v + 2], terms[v]);
}

size_t qrt_dense_winograd_bytes(const qrt_dense_args *a)
{
    return panel_offset(a, a->groups, 0, output_tile_side(a));
}

void qrt_dense_winograd_pack(const qrt_dense_args *a, void *zeroed)
{
    const size_t side = output_tile_side(a);
    const int16_t(*rows)[3] = side == 2 ? small_rows : large_rows;
    const int8_t *kernel = a->weights;
    for (size_t group = 0; group < a->groups; group++)
        for (size_t column = 0; column < a->outputs; column++, kernel += 9 * a->inputs) {
            int16_t *to =
                (int16_t *)zeroed + panel_offset(a, group, column, side) / 2 + column % PANEL * 2;
            for (size_t p = 0; p < positions(side); p++, to += weight_bytes(a, side) / 2)
                pack_position(a, kernel, rows[p / (side + 2)], rows[p % (side + 2)], to);
        }
    for (size_t at = 0; side == 2 && at < qrt_dense_winograd_bytes(a); at += weight_bytes(a, side))
        append_column_terms((__m256i *)zeroed + at / VECTOR_BYTES, chunks_of(a) * CHUNK_WORDS);
}
