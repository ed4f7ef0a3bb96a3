/* How far new data is expected to pass the range that calibration saw. */
#ifndef QRT_GRAPH_QUANTIZE_HEADROOM_H
#define QRT_GRAPH_QUANTIZE_HEADROOM_H

#include <math.h>

/* The share by which to widen the range of `count` values. One in `count` of later values passes
 * each end, by about 1 / (2 ln count) of it if the tail is normal. This share minimises that error
 * and the rounding error of 8 bits together. It is 0 from about 20,000 values on. */
static inline float qrt_headroom(double count)
{
    const double log_count = log(fmax(count, 2));
    const double share = log(3 * 255 * 255 / (fmax(count, 2) * log_count)) / (2 * log_count);
    return (float)fmin(fmax(share, 0), 1);
}

#endif
