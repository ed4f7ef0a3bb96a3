/* Observers watch batches of floats and choose qparams for them. See docs/calibration.md.
 *
 * Any number of threads can share an observer; their calls take turns. A call that fails leaves
 * the observer as it was. */
#ifndef QRT_OBSERVER_H
#define QRT_OBSERVER_H

#include <qrt/statistics.h>

QRT_BEGIN_DECLS

typedef struct qrt_observer qrt_observer;

typedef enum qrt_observer_kind {
    QRT_OBSERVER_MIN_MAX,
    QRT_OBSERVER_MOVING_AVERAGE, /* Averages each batch's minimum and maximum. */
    QRT_OBSERVER_PER_CHANNEL,    /* Min/max for each position along an axis. */
    QRT_OBSERVER_HISTOGRAM       /* The range with the least squared error, or a percentile. */
} qrt_observer_kind;

typedef enum qrt_scheme {
    QRT_SCHEME_AFFINE,          /* The range includes zero, which gets a code of its own. */
    QRT_SCHEME_SYMMETRIC,       /* The zero point is the middle code. */
    QRT_SCHEME_FLOAT_ZERO_POINT /* Per channel only. The codes span [least, greatest] exactly. */
} qrt_scheme;

/* A field for one kind of observer must be zero for the others. */
typedef struct qrt_observer_params {
    size_t size;
    qrt_observer_kind kind;
    qrt_scheme scheme;
    qrt_dtype dtype; /* The quantized type: QRT_UINT8 (default), QRT_INT8, QRT_UINT4, QRT_UINT2. */
    int32_t bits;    /* How many of the dtype's bits to use: QRT_INT8 with 4 is -8 to 7. */
    bool reduce_range;        /* Use one bit fewer. At least 2 must remain. */
    int32_t axis;             /* Per channel. A negative one counts from the last. */
    int32_t bins;             /* Histogram: 2 to QRT_MAX_BINS. Default 2048. */
    float averaging_constant; /* Moving average: a new batch's weight, up to 1. Default 0.01. */
    /* Histogram: above 50 and up to 100. Clips 100 - percentile percent of the values at each end.
     * The default is to search for the least squared error. */
    double percentile;
} qrt_observer_params;

/* `params` may be NULL. */
QRT_API qrt_status qrt_observer_create(const qrt_observer_params *params, qrt_observer **out);
QRT_API qrt_observer *qrt_observer_retain(qrt_observer *observer);
QRT_API void qrt_observer_release(qrt_observer *observer);

/* Takes in a batch of any float dtype, shape, strides and device, and waits for the stream.
 * Infinities are counted and left out of the range. NaN is QRT_ERR_ARGUMENT. */
QRT_API qrt_status qrt_observer_observe(qrt_stream *stream, qrt_observer *observer,
                                        const qrt_tensor *x);

/* Adds what `other` has seen, as if `observer` had seen it too. Both have the same params. Moving
 * averages give their mean, weighted by the number of batches. */
QRT_API qrt_status qrt_observer_merge(qrt_observer *observer, qrt_observer *other);

/* For every kind but per channel. The qparams are always valid, and every code of the dtype
 * dequantizes to a finite value. With no nonzero value seen, the scale is 1. */
QRT_API qrt_status qrt_observer_qparams(qrt_observer *observer, qrt_qparams *out);

/* The calls below give new host tensors. */

/* For a per-channel observer: float32 [channels], and int32 [channels] or, for
 * QRT_SCHEME_FLOAT_ZERO_POINT, float32. */
QRT_API qrt_status qrt_observer_channel_qparams(qrt_observer *observer, qrt_tensor **scales,
                                                qrt_tensor **zero_points);

/* float32 [channels] twice: the finite extremes, or their moving averages. +inf and -inf for a
 * channel that has seen no finite value. */
QRT_API qrt_status qrt_observer_range(qrt_observer *observer, qrt_tensor **least,
                                      qrt_tensor **greatest);

/* int64 [bins] and float64 [bins + 1]: how many finite values lay in [edges[i], edges[i + 1]). */
QRT_API qrt_status qrt_observer_histogram(qrt_observer *observer, qrt_tensor **counts,
                                          qrt_tensor **edges);

/* uint8 [bytes]: the params and the whole state, the same on every machine. */
QRT_API qrt_status qrt_observer_save(qrt_observer *observer, qrt_tensor **out);

/* Bytes that are damaged, cut short or of a later version are QRT_ERR_FORMAT. */
QRT_API qrt_status qrt_observer_restore(const void *bytes, size_t size, qrt_observer **out);

typedef struct qrt_observer_info {
    const qrt_observer_params *params; /* With the defaults filled in. Lives with the observer. */
    int32_t lowest_code, highest_code;
    int64_t channels; /* 1, or for a per-channel observer 0 until its first batch. */
    int64_t count;    /* The number of values seen, including infinities. */
    int64_t negative_infinities, positive_infinities;
} qrt_observer_info;

QRT_API qrt_status qrt_observer_describe(qrt_observer *observer, qrt_observer_info *out);

QRT_END_DECLS

#endif
