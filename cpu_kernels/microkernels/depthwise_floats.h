/* Depthwise convolution of floats. Channels fill the lanes, and each lane is one chain of fma over
 * the taps. A tile of neighbouring outputs shares each load of an input or a weight. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_FLOATS_H
#define QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_FLOATS_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

#define MAX_UNROLLED_KERNEL 7
/* One vector of channels alone would wait for its own sums, if there are registers for two. */
#define TILE_VECTORS ((size_t)SIMD_REGISTERS / 16)

/* What a tile computes. All but `lanes`, those of its last vector, are constants. A `kernel` of 1
 * stands for any kernel, whose taps are then added one at a time. */
typedef struct float_tile {
    size_t kernel, stride, vectors, lanes;
} float_tile;

typedef simd_float float_sums[QRT_WINDOW_TILE][TILE_VECTORS];

/* Adds `kernel` neighbouring taps to a tile. Each input is loaded once, for all its outputs. */
INLINE void add_float_taps(float_tile tile, const char *const *pixels, size_t channel,
                           const float *weights, size_t taps, float_sums sums)
{
    simd_float held[TILE_VECTORS][MAX_UNROLLED_KERNEL];
    UNROLL
    for (size_t i = 0; i < tile.vectors * tile.kernel; i++) {
        const size_t v = i / tile.kernel, k = i % tile.kernel;
        held[v][k] = (simd_float)simd_load(weights + (v * taps + k) * SIMD_LANES);
    }
    const size_t step = tile.kernel == 1 ? 1 : tile.stride,
                 gap = tile.kernel == 1 ? tile.stride : 1;
    UNROLL
    for (size_t i = 0; i < (QRT_WINDOW_TILE - 1) * step + tile.kernel; i++) {
        UNROLL
        for (size_t v = 0; v < tile.vectors; v++) {
            const float *at = (const float *)pixels[i * gap] + channel + v * SIMD_LANES;
            simd_float x = v + 1 < tile.vectors || tile.lanes == SIMD_LANES
                               ? (simd_float)simd_load(at)
                               : simd_load_first(at, tile.lanes);
            if (tile.kernel > 1)
                SIMD_OPAQUE(x); /* Otherwise it is loaded again for each output. */
            UNROLL
            for (size_t k = 0; k < tile.kernel; k++)
                if (i >= k && (i - k) % step == 0 && (i - k) / step < QRT_WINDOW_TILE)
                    sums[(i - k) / step][v] = simd_fma(x, held[v][k], sums[(i - k) / step][v]);
        }
    }
}

INLINE void store_float_tile(const qrt_float_line *line, float_tile tile, size_t x, size_t channel,
                             float_sums sums)
{
    UNROLL
    for (size_t v = 0; v < tile.vectors; v++)
        if (line->alpha) {
            const simd_float alpha = (simd_float)simd_load(line->alpha + channel + v * SIMD_LANES);
            const simd_float beta = (simd_float)simd_load(line->beta + channel + v * SIMD_LANES);
            const simd_float floor = simd_splat_float(line->floor);
            UNROLL
            for (size_t t = 0; t < QRT_WINDOW_TILE; t++)
                sums[t][v] = simd_max_float(floor, simd_fma(sums[t][v], alpha, beta));
        }
    const size_t step = line->out_stride, count = line->outputs - x;
    float *out = line->out + x * step + (channel - line->first);
    UNROLL
    for (size_t t = 0; t < QRT_WINDOW_TILE; t++) {
        if (t == count)
            return;
        out += t ? step : 0;
        OPAQUE(out); /* Otherwise each output gets its own pointer. */
        UNROLL
        for (size_t v = 0; v < tile.vectors; v++)
            simd_store_first(out + v * SIMD_LANES, (simd_int)sums[t][v],
                             (v + 1 < tile.vectors ? SIMD_LANES : tile.lanes) * sizeof(float));
    }
}

INLINE void convolve_float_tile(const qrt_float_line *line, float_tile tile, size_t x,
                                size_t channel)
{
    const char *const *pixels = line->pixels + x * tile.stride;
    const size_t taps = line->height * line->width, width = tile.kernel == 1 ? line->width : 1;
    const float *weights = line->weights + channel * taps;
    float_sums sums = {0};
    OPAQUE(pixels); /* Otherwise the pointers are loaded once for all channels, and spilled. */
    size_t ky = 0;
    do {
        for (size_t kx = 0; kx < width; kx++, weights += tile.kernel * SIMD_LANES)
            add_float_taps(tile, pixels + ky * line->row_step + kx * line->dilation, channel,
                           weights, taps, sums);
    } while (++ky < line->height);
    store_float_tile(line, tile, x, channel, sums);
}

INLINE void convolve_float_tiles(const qrt_float_line *line, size_t kernel, size_t stride)
{
    const size_t most = TILE_VECTORS * SIMD_LANES;
    for (size_t x = 0; x < line->outputs; x += QRT_WINDOW_TILE)
        for (size_t channel = line->first; channel < line->end; channel += most) {
            const size_t left = line->end - channel;
            if (left >= most)
                convolve_float_tile(line, (float_tile){kernel, stride, TILE_VECTORS, SIMD_LANES}, x,
                                    channel);
            else if (left > SIMD_LANES)
                convolve_float_tile(line,
                                    (float_tile){kernel, stride, TILE_VECTORS, left % SIMD_LANES},
                                    x, channel);
            else
                convolve_float_tile(line, (float_tile){kernel, stride, 1, left}, x, channel);
        }
}

static void convolve_floats(const qrt_float_line *line)
{
    const size_t kernel = line->dilation == 1 ? line->width : 0;
    if (kernel == 3 && line->stride == 1)
        convolve_float_tiles(line, 3, 1);
    else if (kernel == 3 && line->stride == 2)
        convolve_float_tiles(line, 3, 2);
    else if (kernel == 5 && line->stride == 1)
        convolve_float_tiles(line, 5, 1);
    else if (kernel == 5 && line->stride == 2)
        convolve_float_tiles(line, 5, 2);
    else if (kernel == 7 && line->stride == 1)
        convolve_float_tiles(line, 7, 1);
    else
        convolve_float_tiles(line, 1, line->stride);
}

#endif
