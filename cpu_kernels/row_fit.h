/* The constants of row packing, shared by C and OpenCL C. docs/numerics.md gives the method. */
#ifndef QRT_CPU_KERNELS_ROW_FIT_H
#define QRT_CPU_KERNELS_ROW_FIT_H

#define QRT_FIT_HALF_LIMIT 65504.0f
#define QRT_FIT_WEIGHT_LIMIT 0x1p126f

/* PyTorch adds this to a row's range. Below the least range it would move codes by whole steps. */
#define QRT_FIT_EPSILON 1e-8f
#define QRT_FIT_EPSILON_MIN_RANGE 0x1p-16f

/* The search refines eight candidates side by side. The first gives way to min/max at the end. */
#define QRT_FIT_LANES 8
#define QRT_FIT_ROUNDS 5
#define QRT_FIT_MIN_RANGE 0x1p-100f

/* Each start moves the row's ends this share of the way to the best range for normal data, */
#define QRT_FIT_BLENDS 0.0f, 0.0f, 0.1f, 0.1f, 0.35f, 0.65f, 1.0f, 1.0f
/* then inwards by these fractions of a step. */
#define QRT_FIT_LOW_SHIFTS 0.0f, 0.1f, 0.4f, -0.1f, 0.25f, 0.0f, 0.1f, -0.15f
#define QRT_FIT_HIGH_SHIFTS 0.0f, 0.1f, -0.1f, 0.4f, 0.25f, 0.0f, -0.15f, 0.1f

/* That range, in standard deviations each side of the mean. */
#define QRT_FIT_SPREAD(bits) ((bits) == 8 ? 3.9f : (bits) == 4 ? 2.5f : 1.5f)

/* A candidate must beat min/max by more than the rounding of their error sums. */
#define QRT_FIT_MARGIN(dim) (1.0f - ((dim) + 8.0f) * 0x1p-23f)

#endif
