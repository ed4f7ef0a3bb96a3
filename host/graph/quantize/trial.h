/* A trial builds one quantized model and measures it against the float model, on the sample. */
#ifndef QRT_GRAPH_QUANTIZE_TRIAL_H
#define QRT_GRAPH_QUANTIZE_TRIAL_H

#include "graph/quantize/plan.h"

/* Some elements of each float value, for each batch of the sample. */
typedef struct qrt_baseline {
    qrt_quantizer *quantizer;
    size_t *starts; /* By value, and one more: where its elements lie among a batch's. */
    float *elements;
} qrt_baseline;

/* Clear it also on failure. */
qrt_status qrt_baseline_record(qrt_quantizer *quantizer, qrt_baseline *baseline);
void qrt_baseline_clear(qrt_baseline *baseline);

typedef struct qrt_trial {
    qrt_options options; /* Without the precisions. */
    qrt_model *model;    /* Its nodes have their `snr_db`. */
    double snr_db;       /* Of the worst float output. Infinite if there is none to measure. */
} qrt_trial;

/* Measures on the first `batch_count` batches. On failure there is no model. */
qrt_status qrt_try(const qrt_baseline *baseline, const qrt_options *options, size_t batch_count,
                   qrt_trial *out);

/* Replaces a trial that is below the quantizer's floor by one that is not. */
qrt_status qrt_meet_floor(const qrt_baseline *baseline, qrt_trial *trial);

#endif
