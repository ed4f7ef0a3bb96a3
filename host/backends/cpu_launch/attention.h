#ifndef QRT_BACKENDS_CPU_LAUNCH_ATTENTION_H
#define QRT_BACKENDS_CPU_LAUNCH_ATTENTION_H

#include "backends/backend.h"

/* Widens a range of one sample's queries to hold the keys that they see, and returns whether it has
 * grown. Only the masks are read. `scratch` has a float for each key. */
bool qrt_widen_to_seen_keys(const qrt_op *op, qrt_tensor *const *inputs, size_t sample,
                            qrt_token_range *range, float *scratch);

#endif
