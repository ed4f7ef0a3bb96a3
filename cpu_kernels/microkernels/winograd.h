/* The transforms of Winograd's convolution on x86. avx2/winograd.c has the method. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_WINOGRAD_H
#define QRT_CPU_KERNELS_MICROKERNELS_WINOGRAD_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

#define MAX_SIDE 4
#define MAX_PATCH (MAX_SIDE + 2)
/* A chunk is 16 channels as int16. */
#define CHUNK_CHANNELS ((size_t)16)
#define VECTOR_CHUNKS (SIMD_BYTES / 2 / CHUNK_CHANNELS)

/* The sums of F(4x4) are 24 * 24 = 9 * 64 times the true ones. 9 has an inverse modulo 2^32. */
#define INVERSE_OF_9 0x38E38E39u

typedef uint16_t simd_short __attribute__((vector_size(SIMD_BYTES)));

/* The input transform along one axis: out = B^T d. */
INLINE void transform_inputs(const simd_short *d, simd_short *out, size_t side)
{
    if (side == 2) {
        out[0] = d[0] - d[2];
        out[1] = d[1] + d[2];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    const simd_short even = d[4] - d[2], odd = d[3] - d[1];
    const simd_short far_even = d[4] - (d[2] << 2), far_odd = d[3] - (d[1] << 2);
    out[0] = ((d[0] - d[2]) << 2) + even;
    out[1] = far_even + far_odd;
    out[2] = far_even - far_odd;
    out[3] = even + (odd + odd);
    out[4] = even - (odd + odd);
    out[5] = d[5] - d[3] - (odd << 2);
}

/* The output transform along one axis: out = A^T m. */
INLINE void transform_sums(const simd_int *m, size_t stride, simd_int *out, size_t side)
{
    const simd_int sum = m[stride] + m[2 * stride], gap = m[stride] - m[2 * stride];
    if (side == 2) {
        out[0] = m[0] + sum;
        out[1] = gap + m[3 * stride];
        return;
    }
    const simd_int far_sum = m[3 * stride] + m[4 * stride], far_gap = m[3 * stride] - m[4 * stride];
    const simd_int last = (far_gap << 2) + m[5 * stride];
    out[0] = m[0] + sum + far_sum;
    out[1] = gap + (far_gap + far_gap);
    out[2] = sum + (far_sum << 2);
    out[3] = gap + (last + last);
}

INLINE void transform_chunks(qrt_winograd_patch p, size_t first, size_t chunks, size_t side,
                             bool is_signed)
{
    const size_t patch = side + 2;
    simd_short half[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], done[MAX_PATCH];
    UNROLL
    for (size_t j = 0; j < patch; j++) {
        UNROLL
        for (size_t i = 0; i < patch; i++)
            line[i] = (simd_short)simd_load_shorts(p.pixels[i * patch + j] + first * CHUNK_CHANNELS,
                                                   chunks * CHUNK_CHANNELS, is_signed);
        transform_inputs(line, half[j], side);
        /* The transform of a constant is 2 or -6 times it, in the second place alone. */
        half[j][1] -= (uint16_t)((side == 2 ? 2 : -6) * p.zero_point);
    }
    char *to = p.to + first * p.chunk_step;
    UNROLL
    for (size_t i = 0; i < patch; i++) {
        UNROLL
        for (size_t j = 0; j < patch; j++)
            line[j] = half[j][i];
        transform_inputs(line, done, side);
        UNROLL
        for (size_t j = 0; j < patch; j++) {
            OPAQUE(to); /* Otherwise each position gets its own pointer. */
            UNROLL
            for (size_t c = 0; c < chunks; c++)
                simd_store_chunk(to + c * p.chunk_step, (simd_int)done[j], c);
            to += j + 1 < patch || i + 1 < patch ? p.position_step : 0;
        }
    }
}

INLINE void transform_patch_as(qrt_winograd_patch p, size_t side, bool is_signed)
{
    size_t chunk = 0;
    for (; chunk + VECTOR_CHUNKS <= p.chunks; chunk += VECTOR_CHUNKS)
        transform_chunks(p, chunk, VECTOR_CHUNKS, side, is_signed);
    if (chunk < p.chunks)
        transform_chunks(p, chunk, 1, side, is_signed);
}

static void transform_patch(const qrt_winograd_patch *p, size_t side)
{
    if (!SIMD_HAS_BYTE_DOTS && side == 2 && p->is_signed)
        transform_patch_as(*p, 2, true);
    else if (!SIMD_HAS_BYTE_DOTS && side == 2)
        transform_patch_as(*p, 2, false);
    else if (p->is_signed)
        transform_patch_as(*p, 4, true);
    else
        transform_patch_as(*p, 4, false);
}

INLINE void transform_tile_as(const simd_int *sums, size_t columns, simd_int *pixels, size_t side)
{
    const size_t patch = side + 2, step = QRT_WINOGRAD_STRIP / SIMD_LANES;
    for (size_t v = 0; v * SIMD_LANES < columns; v++) {
        simd_int half[MAX_PATCH * MAX_SIDE], line[MAX_SIDE];
        UNROLL
        for (size_t j = 0; j < patch; j++)
            transform_sums(sums + j * step + v, patch * step, half + j * side, side);
        UNROLL
        for (size_t i = 0; i < side; i++) {
            transform_sums(half + i, side, line, side);
            UNROLL
            for (size_t j = 0; j < side; j++)
                pixels[(i * side + j) * step + v] =
                    side == 2 ? simd_shift_signed(line[j], 2)
                              : simd_shift_signed(line[j] * INVERSE_OF_9, 6);
        }
    }
}

static void transform_tile(const void *sums, size_t columns, void *pixels, size_t side)
{
    assert(is_aligned(sums, SIMD_BYTES) && is_aligned(pixels, SIMD_BYTES));
    if (!SIMD_HAS_BYTE_DOTS && side == 2)
        transform_tile_as(sums, columns, pixels, 2);
    else
        transform_tile_as(sums, columns, pixels, 4);
}

#endif
