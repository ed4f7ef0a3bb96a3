/* A trial builds one quantized model and measures it against a baseline, on some batches. */
#ifndef QRT_GRAPH_QUANTIZE_TRIAL_H
#define QRT_GRAPH_QUANTIZE_TRIAL_H

#include "graph/quantize/accuracy.h"
#include "graph/quantize/choices.h"

/* An excerpt of each float value, for each batch. */
typedef struct qrt_baseline {
    qrt_quantizer *quantizer;
    const qrt_sample *sample;
    qrt_excerpt *excerpts; /* By value, then by batch. */
} qrt_baseline;

/* Records the float model, or the model of `options` unless that is NULL. The baseline starts
 * zeroed or holds an earlier one. Clear it also on failure. */
qrt_status qrt_baseline_record(qrt_quantizer *quantizer, const qrt_options *options,
                               qrt_baseline *baseline);
void qrt_baseline_clear(qrt_baseline *baseline);

typedef struct qrt_trial {
    qrt_model *model;       /* NULL unless the trial is `final`. Its nodes have their `snr_db`. */
    double snr_db;          /* The SNR of the worst output. Infinite if there is none to measure. */
    size_t refused_batches; /* Left out, as the model refuses them for their range. */
} qrt_trial;

/* Measures on the first `batch_count` batches: the outputs, and if `final` every other value too.
 * On failure there is no model. */
qrt_status qrt_try(const qrt_baseline *baseline, const qrt_options *options, size_t batch_count,
                   bool final, qrt_trial *out);

/* Fills `options->precisions`, which is all zeros, so that the outputs reach the floor. `snr_db` is
 * what they reach without that. */
qrt_status qrt_meet_floor(const qrt_baseline *baseline, double floor_db, double snr_db,
                          const qrt_options *options);

/* The last step of a conversion, since it changes the subjects' balances for good. Replaces `best`
 * by a model whose query, key and value layers are one, unless that loses much or crosses the
 * floor. */
qrt_status qrt_merge_projections(const qrt_baseline *baseline, const qrt_options *options,
                                 double floor_db, qrt_trial *best);

#endif
