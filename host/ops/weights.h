/* Weights keep their plain values, and whatever each device has packed from them. */
#ifndef QRT_OPS_WEIGHTS_H
#define QRT_OPS_WEIGHTS_H

#include "core/device_cache.h"

#include <qrt/weights.h>

/* Vector loads may run this far past the last total. */
#define QRT_TOTALS_SLACK 64

struct qrt_weights {
    qrt_refs refs;
    qrt_weights_info info;
    qrt_tensor *values;
    /* Sums of the magnitudes of int8 weights: the largest sum of one sign for any one output, and
     * the total. */
    int64_t greatest_sum, total;
    int32_t *totals; /* The sum of each output's int8 weights, then QRT_TOTALS_SLACK zeros. */
    /* A backend finds or adds the device's entry, so that ops share what is packed. */
    qrt_device_cache packed;
    float constants[]; /* The scales, the bias, and the memory of `totals`. */
};

/* qrt_weights_create() for aligned values that never change: it copies only another layout. */
qrt_status qrt_weights_share(const qrt_tensor *values, const qrt_weights_params *params,
                             qrt_weights **out);

#endif
