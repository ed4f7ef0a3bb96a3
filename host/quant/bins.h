/* A histogram whose bins are a power of two wide and anchored at zero. Each bin then lies within
 * one bin of any wider grid, so growing and merging lose nothing and can come in any order. */
#ifndef QRT_QUANT_BINS_H
#define QRT_QUANT_BINS_H

#include <stdint.h>

/* Bin i covers [i, i + 1) * 2^exponent, for i from -below to above - 1. */
typedef struct qrt_grid {
    int32_t exponent, below, above;
} qrt_grid;

typedef struct qrt_bins {
    int32_t capacity;
    qrt_grid grid;
    int64_t zeros;           /* The number of zeros, which are in no bin. */
    int64_t *counts, *spare; /* [capacity] each. counts[0] is the lowest bin. */
} qrt_bins;

/* The finest grid of at most `capacity` bins that holds zero and the range, which may be empty. */
qrt_grid qrt_grid_for(float least, float greatest, int32_t capacity);

/* The bin of a finite value. */
int32_t qrt_grid_bin(const qrt_grid *grid, float value);

/* Moves the counts to a grid that covers the present one. */
void qrt_bins_grow(qrt_bins *bins, qrt_grid grid);

/* Adds the counts of a grid that this one covers. */
void qrt_bins_add(qrt_bins *bins, const int64_t *counts, qrt_grid theirs);

#endif
