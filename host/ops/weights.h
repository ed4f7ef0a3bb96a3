/* Weights keep their plain values, and whatever each device has packed from them. */
#ifndef QRT_OPS_WEIGHTS_H
#define QRT_OPS_WEIGHTS_H

#include "core/device_cache.h"

#include <qrt/weights.h>

struct qrt_weights {
    qrt_refs refs;
    qrt_weights_info info;
    qrt_tensor *values;
    int64_t greatest_sum; /* Of the magnitudes of one output's int8 weights. */
    /* An op's `prepare` finds or adds the device's entry, so that ops share one packed copy. */
    qrt_device_cache packed;
    float constants[]; /* The scales, then the bias. */
};

/* qrt_weights_create() for aligned values that never change: it copies only another layout. */
qrt_status qrt_weights_share(const qrt_tensor *values, const qrt_weights_params *params,
                             qrt_weights **out);

#endif
