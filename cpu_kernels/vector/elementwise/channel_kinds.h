/* The types of a channel map: an elementwise op with constants for each channel, such as quantize,
 * dequantize or batch_norm. A step is four vectors of elements. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_KINDS_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_KINDS_H

#include "cpu_kernels/simd/wide.h"

#define STEP (4 * WIDE_LANES)

/* RECTIFY is a NORMALIZE of floats or 8-bit codes that goes no lower than zero. */
typedef enum map_kind { QUANTIZE, DEQUANTIZE, SCALE, NORMALIZE, RECTIFY } map_kind;

/* Terms are kept as bits: beta, a divisor or a zero point. */
typedef struct constants {
    wide factors[4], terms[4];
} constants;

INLINE size_t in_size(map_kind kind, qrt_elem codes)
{
    return kind == QUANTIZE ? 4 : qrt_elem_bits(codes) / 8;
}

INLINE size_t out_size(map_kind kind, qrt_elem codes)
{
    return kind == DEQUANTIZE ? 4 : qrt_elem_bits(codes) / 8;
}

INLINE void float_step(map_kind kind, const char *x, char *y, const constants *c)
{
    UNROLL
    for (size_t line = 0; line < sizeof(float) * STEP; line += 64) {
        prefetch_ahead(x + line);
        prefetch_ahead(y + line);
    }
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const wide value = wide_load(x + sizeof(wide) * v);
        const wide result = kind == SCALE
                                ? WIDE(div_ps)(WIDE(mul_ps)(value, c->factors[v]), c->terms[v])
                                : WIDE(fmadd_ps)(c->factors[v], value, c->terms[v]);
        /* The order of the maximum's operands keeps NaN and -0. */
        const wide kept = kind == RECTIFY ? WIDE(max_ps)(WIDE(setzero_ps)(), result) : result;
        memcpy(y + sizeof(wide) * v, &kept, sizeof kept);
    }
}

#endif
