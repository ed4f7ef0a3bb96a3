/* What calibration has seen of one value, kept apart by the size of each sample and by whether its
 * batch is held out. A range can then leave out the few samples with spikes, in whatever order
 * they came. A value whose range a rule asks for has one stratum, which sees everything. */
#ifndef QRT_GRAPH_QUANTIZE_STRATA_H
#define QRT_GRAPH_QUANTIZE_STRATA_H

#include "graph/quantize/quantizer.h"

/* Adds a batch's value to the subject's pending strata. */
qrt_status qrt_strata_observe(const qrt_quantizer *quantizer, qrt_subject *subject,
                              const qrt_tensor *x, bool held_out);

/* Keeps what is pending, or drops it. */
qrt_status qrt_strata_settle(const qrt_quantizer *quantizer, qrt_subject *subject, bool keep);

/* Sets the subject's `observer` and `channels` from the strata that count. */
qrt_status qrt_strata_merge(const qrt_quantizer *quantizer, qrt_subject *subject);

void qrt_strata_free(qrt_stratum *strata);

#endif
