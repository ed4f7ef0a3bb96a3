/* The choice between Winograd's F(2x2, 3x3) and F(4x4, 3x3), and the layout of the transformed
 * weights. `side` is that of an output tile: 2 or 4. winograd.c has the method. */
#ifndef QRT_CPU_KERNELS_AVX2_WINOGRAD_H
#define QRT_CPU_KERNELS_AVX2_WINOGRAD_H

#include "cpu_kernels/avx2/inner_product.h"

/* With more input channels than the first, F(4x4) needs as many output tiles as the second to
 * amortize reading its larger weights. */
#define MAX_SHALLOW_INPUTS 128
#define MIN_DEEP_OUTPUT_TILES 16

/* Whether `factor` times any true sum fits int32. The sums of F(2x2) are 4 times the true ones.
 * Those of F(4x4) are 576 times, modulo 2^32, and 64 times once multiplied by the inverse of 9. */
INLINE bool has_headroom(const qrt_dense_args *a, int64_t factor)
{
    return factor * 255 * a->greatest_sum <= INT32_MAX;
}

INLINE size_t output_tile_count(const qrt_dense_args *a, size_t side)
{
    const size_t height = (size_t)a->height.out, width = (size_t)a->width.out;
    return a->pixels / (height * width) * ceil_div(height, side) * ceil_div(width, side);
}

INLINE size_t output_tile_side(const qrt_dense_args *a)
{
    const bool repaid =
        a->inputs <= MAX_SHALLOW_INPUTS || output_tile_count(a, 4) >= MIN_DEEP_OUTPUT_TILES;
    return repaid && has_headroom(a, 64) ? 4 : 2;
}

/* Elements of a transformed patch. Each has its own GEMM. */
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

/* Rows in a packed tile: the MR of the microkernel that this side uses. */
INLINE size_t grain_of(size_t side)
{
    return side == 2 ? INNER_MR : TILE_ROWS;
}

/* Bytes of one panel's weights at one position. For F(2x2) the depth is padded to whole chunks, and
 * the column terms of inner_product.h follow. */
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
