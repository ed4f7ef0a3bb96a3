/* Depthwise convolution of floats: each lane is one chain of fma over the taps. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_FLOATS_H
#define QRT_CPU_KERNELS_MICROKERNELS_DEPTHWISE_FLOATS_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

#define STEP_BYTES (QRT_STRIP_LANES * sizeof(float))
#define STEP_VECTORS (STEP_BYTES / SIMD_BYTES)
/* Steps that share each load of a weight. */
#define FLOAT_STEPS ((size_t)3)

INLINE void convolve_float_steps(const qrt_tap_line *line, size_t first, size_t steps)
{
    const char *weights = line->weights;
    simd_float sums[FLOAT_STEPS * STEP_VECTORS] = {0};
    for (size_t tap = 0; tap < line->tap_count; tap++, weights += STEP_BYTES) {
        const char *x = line->taps[tap] + first * STEP_BYTES;
        UNROLL
        for (size_t v = 0; v < STEP_VECTORS; v++) {
            simd_float weight = (simd_float)simd_load(weights + v * SIMD_BYTES);
            SIMD_OPAQUE(weight); /* Otherwise it is reloaded for each step. */
            UNROLL
            for (size_t i = v; i < steps * STEP_VECTORS; i += STEP_VECTORS)
                sums[i] = simd_fma((simd_float)simd_load(x + i * SIMD_BYTES), weight, sums[i]);
        }
    }
    int32_t *out = line->sums + first * QRT_STRIP_LANES;
    UNROLL
    for (size_t i = 0; i < steps * STEP_VECTORS; i++)
        simd_store(out + i * SIMD_LANES, (simd_int)sums[i]);
}

static void convolve_floats(const qrt_tap_line *line)
{
    size_t step = 0;
    for (; step + FLOAT_STEPS <= line->steps; step += FLOAT_STEPS)
        convolve_float_steps(line, step, FLOAT_STEPS);
    for (; step < line->steps; step++)
        convolve_float_steps(line, step, 1);
}

#endif
