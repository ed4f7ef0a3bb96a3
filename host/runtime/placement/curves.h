/* Measured times of ops on one device, and the times between them. */
#ifndef QRT_RUNTIME_PLACEMENT_CURVES_H
#define QRT_RUNTIME_PLACEMENT_CURVES_H

#include "ops/op.h"

#include <qrt/profile.h>

#define QRT_MAX_CURVES 1024

typedef struct qrt_curve_key {
    const qrt_op_class *type;
    qrt_dtype dtype;
    int threads; /* 1 except on "cpu". */
} qrt_curve_key;

/* A size is the time that the device's default rates give to the work: one number for bytes, rows
 * and values, so that shapes which were not measured find their place. */
typedef struct qrt_curve_point {
    double size, seconds;
} qrt_curve_point;

typedef struct qrt_curve {
    qrt_curve_key key;
    bool is_saved; /* It came from a file, so new measurements replace it. */
    size_t count;
    qrt_curve_point points[QRT_MAX_PROFILE_SIZES]; /* By size. */
} qrt_curve;

typedef struct qrt_curves {
    size_t count;
    qrt_curve items[QRT_MAX_CURVES]; /* By type, dtype and threads. */
} qrt_curves;

qrt_status qrt_curve_add(qrt_curve *curve, qrt_curve_point point);

/* Interpolates linearly between the points, and scales in proportion beyond the last. Below the
 * first it falls to `least`. */
double qrt_curve_seconds(const qrt_curve *curve, double size, double least);

qrt_status qrt_curves_add(qrt_curves *curves, qrt_curve_key key, qrt_curve_point point,
                          bool is_saved);

/* False if the op was not measured on such a dtype. If `*threads` lies outside the counts that
 * were, it becomes the nearest. */
bool qrt_curves_predict(const qrt_curves *curves, const qrt_op_class *type, qrt_dtype dtype,
                        double size, double least, int *threads, double *seconds);

#endif
