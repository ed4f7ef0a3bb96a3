/* "value_range" and "histogram". */
#ifndef QRT_OPS_STATISTICS_H
#define QRT_OPS_STATISTICS_H

#include "ops/op.h"

#include <qrt/statistics.h>

extern const qrt_op_class qrt_value_range_class, qrt_histogram_class;

/* The int64 words of each result before its channels or bins. */
#define QRT_RANGE_HEAD_WORDS ((int64_t)(sizeof(qrt_non_finite) / sizeof(int64_t)))
#define QRT_HISTOGRAM_HEAD_WORDS ((int64_t)(sizeof(qrt_histogram_head) / sizeof(int64_t)))

/* The reciprocal of the narrowest bin is a float, and two of the widest hold every float. */
#define QRT_MIN_BIN_EXPONENT (-126)
#define QRT_GREATEST_BIN_EXPONENT 128

typedef struct qrt_statistics_op {
    qrt_op base;
    int32_t axis;
    int32_t exponent, bins_below, bins_above; /* Histogram only. */
} qrt_statistics_op;

/* In a gapless tensor, element e has channel e / run % channels. */
typedef struct qrt_channel_layout {
    size_t channels, run;
} qrt_channel_layout;

/* For an input that the op has accepted. The run is at least 1. */
qrt_channel_layout qrt_statistics_layout(const qrt_op *op, const qrt_form *x);

/* Checks a "value_range" axis against the tensor, and counts its channels. */
qrt_status qrt_count_channels(const qrt_form *x, int32_t axis, int64_t *channels);

/* Widens `ranges`, the channels' least values and then their greatest, to take in `more`. */
void qrt_join_ranges(float *restrict ranges, const float *restrict more, size_t channels);

#endif
