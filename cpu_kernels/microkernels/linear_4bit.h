/* GEMM with 4-bit weights, and the quantization of its input: the kernels of qrt_4bit_kernel. A
 * strip is STRIP_WIDTH outputs, whose weights are read once for each tile of rows. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_LINEAR_4BIT_H
#define QRT_CPU_KERNELS_MICROKERNELS_LINEAR_4BIT_H

#include "cpu_kernels/linear_4bit.h"
#include "cpu_kernels/simd/simd.h"

#include <math.h>

#define STRIP_VECTORS ((size_t)SIMD_REGISTERS / 8)
#define STRIP_WIDTH (STRIP_VECTORS * SIMD_LANES)
#define STRIP_TILE_ROWS ((size_t)4)
#define STRIP_PREFETCH_BYTES 4096

/* The row's values from `at` on, with zeros from `end` on. */
INLINE simd_float load_group_values(const qrt_4bit_args *a, const float *x, size_t at, size_t end)
{
    if (__builtin_expect(at + SIMD_LANES <= end, 1)) {
        const simd_float values = (simd_float)simd_load(x + at);
        return a->input_scale ? simd_fma(values, (simd_float)simd_load(a->input_scale + at),
                                         (simd_float)simd_load(a->input_shift + at))
                              : values;
    }
    if (at >= end)
        return simd_splat_float(0);
    const simd_float values = simd_load_first(x + at, end - at);
    return a->input_scale ? simd_fma(values, (simd_float)simd_load(a->input_scale + at),
                                     simd_load_first(a->input_shift + at, end - at))
                          : values;
}

INLINE void quantize_group(const qrt_4bit_args *a, const float *x, size_t first, char *to)
{
    const size_t end = min_size(first + a->group_size, a->inputs);
    /* Magnitudes are compared as bits, so that a NaN cannot be lost. The least is 2^-100. */
    simd_int most = simd_splat(27 << 23), totals = simd_splat(0);
    for (size_t at = first; at < end; at += SIMD_LANES)
        most = simd_max_signed(most, (simd_int)load_group_values(a, x, at, end) & INT32_MAX);
    UNROLL
    for (size_t lanes = SIMD_LANES; lanes > 1; lanes /= 2)
        most = simd_max_neighbours(most, most);
    const float largest = isfinite(((simd_float)most)[0]) ? ((simd_float)most)[0] : NAN;
    const float inverse = 127 / largest;
    for (size_t j = 0; j < a->group_size; j += SIMD_BYTES) {
        simd_int codes[4];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            codes[i] =
                simd_round(load_group_values(a, x, first + j + i * SIMD_LANES, end) * inverse);
            totals += codes[i];
        }
        simd_store(to + j, simd_narrow(codes, 128) ^ 0x80808080);
    }
    uint32_t total = 0;
    for (size_t lane = 0; lane < SIMD_LANES; lane++)
        total += totals[lane];
    const float step = largest / 127, params[] = {step, (float)(int32_t)total * step};
    memcpy(to + a->group_size, params, sizeof params);
}

static void quantize_4bit_rows(const void *args, size_t begin, size_t end)
{
    const qrt_4bit_args a = *(const qrt_4bit_args *)args;
    for (size_t row = begin; row < end; row++)
        for (size_t group = 0; group < a.groups; group++)
            quantize_group(&a, a.x + row * a.inputs, group * a.group_size,
                           a.coded + row * qrt_4bit_coded_pitch(&a) + group * (a.group_size + 8));
}

INLINE simd_int multiply_nibbles(simd_int sums, simd_int nibbles, const char *codes)
{
    uint32_t word;
    memcpy(&word, codes, sizeof word);
#if SIMD_HAS_BYTE_DOTS
    return simd_dot_bytes(sums, nibbles, simd_splat(word));
#else
    return simd_dot_small_bytes(sums, nibbles, simd_splat(word));
#endif
}

INLINE void store_strip_row(const qrt_4bit_args *a, size_t row, size_t first, const simd_float *y)
{
    for (size_t v = 0; v < STRIP_VECTORS && first + v * SIMD_LANES < a->outputs; v++) {
        const size_t at = row * a->outputs + first + v * SIMD_LANES;
        const size_t count = min_size(a->outputs - first - v * SIMD_LANES, SIMD_LANES);
        simd_float values = y[v];
        if (a->residual)
            values += simd_load_first(a->residual + at, count);
        if (a->relu)
            values = simd_max_float(simd_splat_float(0), values);
        simd_store_first(a->y + at, (simd_int)values, count * sizeof(float));
    }
}

/* With few rows, the low and the high nibbles have sums of their own. That hides the latency of
 * the products, and the high ones can be multiplied where they lie, sixteen times too large. */
INLINE void multiply_strip(const qrt_4bit_args *a, size_t first_row, size_t rows, size_t strip,
                           bool prefetches)
{
    const size_t pitch = qrt_4bit_coded_pitch(a), words = a->group_size / 8;
    const size_t halves = rows <= 2 ? 2 : 1, count = rows * STRIP_VECTORS;
    const bool skips_shift = halves == 2 && SIMD_HAS_BYTE_DOTS && !SIMD_SIGNED_CODES;
    const simd_int *w =
        (const simd_int *)a->weights + strip * a->groups * (words + 2) * STRIP_VECTORS;
    const char *x = a->coded + first_row * pitch;
    simd_float y[STRIP_TILE_ROWS * STRIP_VECTORS];
    UNROLL
    for (size_t i = 0; i < count; i++)
        y[i] =
            (simd_float)simd_load(a->bias + strip * STRIP_WIDTH + i % STRIP_VECTORS * SIMD_LANES);
    for (size_t group = 0; group < a->groups; group++, x += 8, w += 2 * STRIP_VECTORS) {
        simd_int sums[STRIP_TILE_ROWS * STRIP_VECTORS];
        UNROLL
        for (size_t i = 0; i < halves * count; i++)
            sums[i] = simd_splat(0);
        const char *const end = x + a->group_size;
        do {
            UNROLL
            for (size_t line = 0; prefetches && line < STRIP_VECTORS * SIMD_BYTES; line += 64)
                PREFETCH_TO_L1((uintptr_t)w + line, STRIP_PREFETCH_BYTES);
            UNROLL
            for (size_t i = 0; i < 2 * count; i++) {
                const size_t high = i / count, row = i % count / STRIP_VECTORS;
                const simd_int word = w[i % STRIP_VECTORS];
                const simd_int nibbles = !high         ? word & 0x0F0F0F0F
                                         : skips_shift ? word & 0xF0F0F0F0
                                                       : word >> 4 & 0x0F0F0F0F;
                simd_int *sum = &sums[i % (halves * count)];
                *sum = multiply_nibbles(*sum, nibbles, x + row * pitch + 4 * high);
            }
            x += 8;
            w += STRIP_VECTORS;
        } while (x != end);
        UNROLL
        for (size_t line = 0; prefetches && line < 2 * STRIP_VECTORS * SIMD_BYTES; line += 64)
            PREFETCH_TO_L1((uintptr_t)w + line, STRIP_PREFETCH_BYTES);
        UNROLL
        for (size_t i = 0; i < count; i++) {
            float params[2];
            memcpy(params, x + i / STRIP_VECTORS * pitch, sizeof params);
            SIMD_OPAQUE(sums[i]); /* Otherwise GCC copies the sums in every iteration. */
            if (halves == 2)
                sums[i] += skips_shift ? simd_shift_signed(sums[count + i], 4) : sums[count + i];
            const simd_float scales = (simd_float)w[i % STRIP_VECTORS] * params[0];
            y[i] = simd_fma(simd_to_float(sums[i]), scales, y[i]);
            y[i] = simd_fma((simd_float)w[STRIP_VECTORS + i % STRIP_VECTORS],
                            simd_splat_float(params[1]), y[i]);
        }
    }
    for (size_t row = 0; row < rows; row++)
        store_strip_row(a, first_row + row, strip * STRIP_WIDTH, y + row * STRIP_VECTORS);
}

static void multiply_4bit(const void *args, size_t begin, size_t end)
{
    const qrt_4bit_args a = *(const qrt_4bit_args *)args;
    const size_t strips = ceil_div(a.outputs, STRIP_WIDTH);
    for (size_t unit = begin; unit < end; unit++) {
        const size_t strip = unit % strips, first = unit / strips * QRT_4BIT_BLOCK_ROWS;
        const size_t last = min_size(first + QRT_4BIT_BLOCK_ROWS, a.rows);
        /* The first tile brings the strip into the cache for the others. */
        for (size_t row = first; row < last; row += STRIP_TILE_ROWS)
            if (last - row == 1)
                multiply_strip(&a, row, 1, strip, true);
            else if (last - row == 2)
                multiply_strip(&a, row, 2, strip, true);
            else if (last - row == 3)
                multiply_strip(&a, row, 3, strip, true);
            else
                multiply_strip(&a, row, STRIP_TILE_ROWS, strip, row == first);
    }
}

#endif
