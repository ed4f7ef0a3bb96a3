/* Signal-to-noise ratios. */
#ifndef QRT_GRAPH_QUANTIZE_NOISE_H
#define QRT_GRAPH_QUANTIZE_NOISE_H

#include <math.h>

typedef struct qrt_noise {
    double signal, noise, count;
} qrt_noise;

/* Values that the float model does not have finite are left out. */
static inline void qrt_noise_add(qrt_noise *total, double exact, double got)
{
    if (!isfinite(exact))
        return;
    total->signal += exact * exact;
    total->noise += isfinite(got) ? (got - exact) * (got - exact) : INFINITY;
    total->count++;
}

/* Infinite without noise, and NaN without values. */
static inline double qrt_snr_db(const qrt_noise *total)
{
    if (total->noise == 0)
        return total->count > 0 ? INFINITY : NAN;
    return 10 * log10(total->signal / total->noise);
}

#endif
