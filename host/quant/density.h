/* A histogram as a density: values are spread evenly over each bin, or over the part of it that the
 * range covers. Lengths are in bin widths, and zeros are left out: they are quantized exactly. */
#ifndef QRT_QUANT_DENSITY_H
#define QRT_QUANT_DENSITY_H

#include "quant/bins.h"

#include <qrt/status.h>

typedef struct qrt_density_cell {
    double low, high, count;
    double half_density;             /* 0 when all its values are equal. */
    double count_beyond, sum_beyond; /* Totals over the cells further from zero. */
} qrt_density_cell;

/* The magnitudes of the values of one sign. */
typedef struct qrt_density_side {
    qrt_density_cell *cells;
    int32_t cell_count;
    double count, sum_of_squares, greatest;
} qrt_density_side;

typedef struct qrt_density {
    qrt_density_side below, above;
} qrt_density;

qrt_status qrt_density_init(qrt_density *density, const qrt_bins *bins, float least,
                            float greatest);
void qrt_density_free(qrt_density *density);

/* The magnitude that `count` of the values exceed, or 0 if there are no more than that. */
double qrt_density_cut(const qrt_density_side *side, double count);

/* Levels at multiples of `step`, `below` of them below zero. */
typedef struct qrt_levels {
    double step;
    int32_t below;
} qrt_levels;

/* Replaces the levels of min/max, `steps` + 1 in all, with those that have the least squared error.
 * `below` stays as it is if `symmetric`. */
void qrt_density_search(const qrt_density *density, int32_t steps, bool symmetric,
                        qrt_levels *levels);

#endif
