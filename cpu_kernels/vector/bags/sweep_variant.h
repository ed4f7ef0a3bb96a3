/* The constants that specialise a sweep's one body for each kind of table. */
#ifndef QRT_CPU_KERNELS_VECTOR_BAGS_SWEEP_VARIANT_H
#define QRT_CPU_KERNELS_VECTOR_BAGS_SWEEP_VARIANT_H

#include "cpu_kernels/simd/wide.h"
#include "cpu_kernels/vector/bags/parts.h"

/* Where a sweep finds a row's scale and bias. */
typedef enum params_source { STAGED, FLOATS_IN_ROW, FLOAT16_IN_ROW } params_source;

/* Constant in each kernel. */
typedef struct variant {
    qrt_elem type;
    params_source source;
    bool denormal;
    size_t vectors;
} variant;

/* What one vector reads of a row. */
INLINE size_t vector_bytes(variant k)
{
    return WIDE_LANES * qrt_elem_bits(k.type) / 8;
}

INLINE size_t vectors_in_group(variant k)
{
    return group_columns(k.type, WIDE_LANES) / WIDE_LANES;
}

INLINE bool in_last_group(size_t v, variant k)
{
    return v + vectors_in_group(k) >= k.vectors;
}

#endif
