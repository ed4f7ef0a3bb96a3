/* The oracle's conversions, written for clarity. */
#ifndef QRT_CPU_KERNELS_REFERENCE_SCALAR_H
#define QRT_CPU_KERNELS_REFERENCE_SCALAR_H

#include "cpu_kernels/kernels.h"

float qrt_scalar_load(const void *array, qrt_elem type, size_t i);

/* Rounds to nearest, ties to even. `type` is float32, float16 or bfloat16. */
double qrt_scalar_load_double(const void *array, qrt_elem type, size_t i);
void qrt_scalar_store(void *array, qrt_elem type, size_t i, float value);

int64_t qrt_scalar_load_code(const void *array, qrt_elem type, size_t i);

/* As int32, which wraps, as int64, or as bool. */
void qrt_scalar_store_integer(void *array, qrt_elem type, size_t i, int64_t value);

/* Stores clamp(rint(value) + zero_point), no lower than `lowest`. NaN counts as zero. */
void qrt_scalar_store_code(void *array, qrt_elem type, size_t i, float value, int32_t zero_point,
                           int32_t lowest);

#endif
