/* The oracle's functions of floats. docs/pointwise.md has the formulas. */
#ifndef QRT_CPU_KERNELS_REFERENCE_FLOAT_MATH_H
#define QRT_CPU_KERNELS_REFERENCE_FLOAT_MATH_H

#include "cpu_kernels/functions.h"

/* exp(x), with x clamped to QRT_EXP_LIMIT in magnitude. */
float qrt_scalar_exponential(float x);

/* `ceiling` is the upper bound of a clamp, and `b` the lower. */
float qrt_scalar_apply(qrt_fn function, float a, float b, float ceiling);

#endif
