/* Copies of a few batches, spread evenly over all that calibration has seen. */
#ifndef QRT_GRAPH_QUANTIZE_SAMPLE_H
#define QRT_GRAPH_QUANTIZE_SAMPLE_H

#include <qrt/stream.h>
#include <qrt/tensor.h>

#define QRT_MOST_SAMPLED_BATCHES 32

typedef struct qrt_batch {
    qrt_tensor **inputs;
    size_t bytes;
} qrt_batch;

/* Starts zeroed, but for the first two fields. */
typedef struct qrt_sample {
    size_t input_count, most_bytes;
    uint64_t seen;
    int thinnings; /* It holds every 2^thinnings-th batch. */
    size_t count, bytes;
    qrt_batch batches[QRT_MOST_SAMPLED_BATCHES + 1];
} qrt_sample;

/* On failure the sample is as it was. */
qrt_status qrt_sample_offer(qrt_stream *stream, qrt_sample *sample, qrt_tensor *const *inputs);

void qrt_sample_clear(qrt_sample *sample);

#endif
