/* The choice of Winograd's tile, and the layout of its weights. */
#ifndef QRT_CPU_KERNELS_AVX2_WINOGRAD_H
#define QRT_CPU_KERNELS_AVX2_WINOGRAD_H

#include "cpu_kernels/avx2/inner_product.h"

/* Past this depth, it takes so many squares to repay reading the large tile's weights. */
#define MOST_SHALLOW_INPUTS 128
#define LEAST_DEEP_SQUARES 16

/* The sums are a power of two times the true ones, modulo 2^32. */
INLINE bool has_headroom(const qrt_dense_args *a, int64_t factor)
{
    return factor * 255 * a->greatest_sum <= INT32_MAX;
}

INLINE size_t squares_of(const qrt_dense_args *a, size_t side)
{
    const size_t height = (size_t)a->height.out, width = (size_t)a->width.out;
    return a->pixels / (height * width) * ceil_div(height, side) * ceil_div(width, side);
}

INLINE size_t side_of(const qrt_dense_args *a)
{
    const bool repaid = a->inputs <= MOST_SHALLOW_INPUTS || squares_of(a, 4) >= LEAST_DEEP_SQUARES;
    return repaid && has_headroom(a, 64) ? 4 : 2;
}

INLINE size_t positions(size_t side)
{
    return (side + 2) * (side + 2);
}

INLINE size_t words_of(const qrt_dense_args *a)
{
    return ceil_div(a->inputs, 2);
}

INLINE size_t chunks_of(const qrt_dense_args *a)
{
    return ceil_div(a->inputs, 2 * CHUNK_WORDS);
}

/* Rows that lie together. */
INLINE size_t grain_of(size_t side)
{
    return side == 2 ? BAND_ROWS : TILE_ROWS;
}

/* Of one panel at one position. Bands take whole chunks, and the columns' terms follow them. */
INLINE size_t weight_bytes(const qrt_dense_args *a, size_t side)
{
    return (side == 2 ? chunks_of(a) * CHUNK_WORDS + 1 : words_of(a)) * panel_step(INT16_WEIGHTS);
}

/* The weights are [group][panel][position][word][PANEL]. */
INLINE size_t panel_offset(const qrt_dense_args *a, size_t group, size_t column, size_t side)
{
    const size_t panel = group * ceil_div(a->outputs, PANEL) + column / PANEL;
    return panel * positions(side) * weight_bytes(a, side);
}

size_t qrt_dense_winograd_bytes(const qrt_dense_args *a);
void qrt_dense_winograd_pack(const qrt_dense_args *a, void *zeroed);

#endif
