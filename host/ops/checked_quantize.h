/* A quantize that refuses samples which its range cannot represent.
 *
 * A value's excess is the number of steps by which its unclamped code lies outside the code range.
 * It is an integer, so its sums are the same in any order, and every device decides alike. */
#ifndef QRT_OPS_CHECKED_QUANTIZE_H
#define QRT_OPS_CHECKED_QUANTIZE_H

#include "ops/channel_map.h"

/* A sample is refused if one excess reaches the first limit below, as NaN and infinity do, or if
 * the mean squared excess passes the second limit. */
#define QRT_REFUSED_EXCESS 4096
#define QRT_MAX_MEAN_SQUARED_EXCESS 16

/* Record 0 says that a sample is refused. A device may note in record 1 that anything clipped. */
#define QRT_CHECKED_QUANTIZE_RECORDS 2

/* For 8-bit codes with one scale. */
qrt_status qrt_checked_quantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out);

/* Where the samples lie in a gapless tensor that is not empty, and what codes can represent. */
typedef struct qrt_sample_check {
    /* Sample s is `runs` runs of `run` elements. Run r starts at (r * samples + s) * run. */
    size_t samples, runs, run;
    float inverse_scale;
    int32_t least_steps, most_steps; /* The ends of the code range, less the zero point. */
    uint64_t most_squares;           /* The greatest sum of squared excesses that passes. */
} qrt_sample_check;

qrt_sample_check qrt_sample_check_of(const qrt_op *op, const qrt_form *x);

qrt_status qrt_diagnose_quantize(const qrt_op *op, qrt_tensor *const *inputs);

#endif
