/* From a range, or a histogram, to qparams. docs/calibration.md has the formulas. */
#include "core/float_mode.h"
#include "core/half.h"
#include "quant/density.h"
#include "quant/observer.h"

#include <float.h>
#include <math.h>

/* Leaves room for the roundings between a range and the value of its last code. */
#define LARGEST_VALUE (FLT_MAX * (1 - 0x1p-20f))
/* Adding this rounds a small float to an integer. */
#define ROUNDER 0x1.8p23f

typedef struct code_range {
    int32_t lowest, steps;
    int32_t dtype_lowest, dtype_highest;
    bool symmetric;
} code_range;

static code_range codes_of(const qrt_observer *observer)
{
    const qrt_dtype_traits *dtype = &qrt_dtypes[observer->params.dtype];
    return (code_range){observer->lowest_code, observer->highest_code - observer->lowest_code,
                        dtype->lowest, dtype->highest,
                        observer->params.scheme == QRT_SCHEME_SYMMETRIC};
}

/* Floats compare as their bits do unless both are negative. Compilers make no branch of this, so
 * the loop over channels is vectorized. */
static inline float greater(float a, float b)
{
    const int32_t a_bits = (int32_t)qrt_float_bits(a), b_bits = (int32_t)qrt_float_bits(b);
    return qrt_float_from_bits((uint32_t)QRT_MAX(a_bits, b_bits));
}

/* Keeps the value of every code of the dtype finite. */
static inline float limit_scale(const code_range *codes, float scale, int32_t zero_point)
{
    const int32_t reach =
        QRT_MAX(zero_point - codes->dtype_lowest, codes->dtype_highest - zero_point);
    const float limit = LARGEST_VALUE / (float)reach;
    return QRT_MIN(scale, limit);
}

static inline qrt_qparams qparams_from_range(const code_range *codes, float least, float greatest)
{
    float down = greater(-least, 0), up = greater(greatest, 0);
    if (codes->symmetric)
        down = up = greater(down, up);
    /* (up + down) / steps, halved on the way so that it cannot overflow. */
    const float span = (up / 2 + down / 2) / ((float)codes->steps / 2);
    const float step = greater(greater(span, FLT_MIN), (float)(up + down == 0));
    const int32_t below =
        codes->symmetric ? (codes->steps + 1) / 2 : (int32_t)((down / step + ROUNDER) - ROUNDER);
    const int32_t zero_point = codes->lowest + below;
    return (qrt_qparams){.scale = limit_scale(codes, step, zero_point), .zero_point = zero_point};
}

/* A table multiplies the scale by a code before it adds the bias, so that must be finite too. */
static void float_qparams_from_ranges(const code_range *codes, const float *ranges, size_t channels,
                                      float *restrict scales, float *restrict zero_points)
{
    const float limit = LARGEST_VALUE / 2, lowest = (float)codes->lowest,
                steps = (float)codes->steps;
    const float per_dtype_step = 1 / ((float)codes->dtype_highest - lowest);
    /* GCC vectorizes these loops, but not one that does it all. */
    float *lows = zero_points, *highs = scales;
    for (size_t c = 0; c < channels; c++) {
        const float low = QRT_MIN(QRT_MAX(ranges[c], -limit), limit);
        lows[c] = ranges[c] == INFINITY ? 0 : low;
    }
    for (size_t c = 0; c < channels; c++)
        highs[c] = QRT_MIN(ranges[channels + c], limit);
    for (size_t c = 0; c < channels; c++) {
        const float step = (highs[c] - lows[c]) / steps, room = (limit - lows[c]) * per_dtype_step;
        const float kept = QRT_MIN(step, room), normal = QRT_MAX(kept, FLT_MIN);
        scales[c] = highs[c] > lows[c] ? normal : 1;
    }
    for (size_t c = 0; c < channels; c++)
        zero_points[c] = lowest - lows[c] / scales[c];
}

static qrt_status fit_histogram(const qrt_observer *observer, qrt_qparams *qparams)
{
    const code_range codes = codes_of(observer);
    const qrt_bins *bins = &observer->bins;
    const double percentile = observer->params.percentile, width = ldexp(1, bins->grid.exponent);
    qrt_density density;
    QRT_TRY(qrt_density_init(&density, bins, observer->ranges[0], observer->ranges[1]));
    const double nonzero = density.below.count + density.above.count;
    if (percentile != 0) {
        const double clipped = (nonzero + (double)bins->zeros) * (100 - percentile) / 100;
        const float low = (float)(-width * qrt_density_cut(&density.below, clipped));
        const float high = (float)(width * qrt_density_cut(&density.above, clipped));
        /* Equal ends mean that nearly all values are zero. The min/max range then stays. */
        if (low != high)
            *qparams = qparams_from_range(&codes, low, high);
    } else if (nonzero > 0) {
        qrt_levels levels = {qparams->scale / width, qparams->zero_point - codes.lowest};
        qrt_density_search(&density, codes.steps, codes.symmetric, &levels);
        const float step = (float)(levels.step * width);
        const int32_t zero_point = codes.lowest + levels.below;
        /* The min/max qparams stay if the searched scale is subnormal, or so large that a code
         * would dequantize to infinity. */
        if (step >= FLT_MIN && limit_scale(&codes, step, zero_point) == step)
            *qparams = (qrt_qparams){.scale = step, .zero_point = zero_point};
    }
    qrt_density_free(&density);
    return QRT_OK;
}

qrt_status qrt_observer_qparams(qrt_observer *observer, qrt_qparams *out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(observer);
    QRT_REQUIRE(out);
    if (observer->params.kind == QRT_OBSERVER_PER_CHANNEL)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the observer is per channel; use qrt_observer_channel_qparams()");
    QRT_LOCK_OBSERVER(observer);
    const code_range codes = codes_of(observer);
    qrt_qparams qparams = qparams_from_range(&codes, observer->ranges[0], observer->ranges[1]);
    if (observer->params.kind == QRT_OBSERVER_HISTOGRAM)
        QRT_TRY(fit_histogram(observer, &qparams));
    *out = qparams;
    return QRT_OK;
}

static void per_channel_qparams(const qrt_observer *observer, float *scales, void *zero_points)
{
    const code_range codes = codes_of(observer);
    const size_t channels = observer->channels;
    const float *ranges = observer->ranges;
    if (observer->params.scheme == QRT_SCHEME_FLOAT_ZERO_POINT) {
        float_qparams_from_ranges(&codes, ranges, channels, scales, zero_points);
        return;
    }
    for (size_t c = 0; c < channels; c++) {
        const qrt_qparams one = qparams_from_range(&codes, ranges[c], ranges[channels + c]);
        scales[c] = one.scale;
        ((int32_t *)zero_points)[c] = one.zero_point;
    }
}

qrt_status qrt_observer_channel_qparams(qrt_observer *observer, qrt_tensor **scales,
                                        qrt_tensor **zero_points)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(scales);
    QRT_CLEAR_OUT(zero_points);
    QRT_REQUIRE(observer);
    if (observer->params.kind != QRT_OBSERVER_PER_CHANNEL)
        return qrt_fail(QRT_ERR_ARGUMENT, "the observer is per tensor; use qrt_observer_qparams()");
    QRT_LOCK_OBSERVER(observer);
    const qrt_dtype dtype =
        observer->params.scheme == QRT_SCHEME_FLOAT_ZERO_POINT ? QRT_FLOAT32 : QRT_INT32;
    QRT_TRY(qrt_vector_pair(QRT_FLOAT32, observer->channels, scales, dtype, observer->channels,
                            zero_points));
    per_channel_qparams(observer, (*scales)->info.data, (*zero_points)->info.data);
    return QRT_OK;
}
