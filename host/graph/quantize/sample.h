/* Copies of a few batches, spread evenly over all that were offered. */
#ifndef QRT_GRAPH_QUANTIZE_SAMPLE_H
#define QRT_GRAPH_QUANTIZE_SAMPLE_H

#include "core/memory.h"

#include <qrt/stream.h>
#include <qrt/tensor.h>

#define QRT_MAX_SAMPLED_BATCHES 32

/* Samples share their batches. */
typedef struct qrt_batch {
    size_t *users;
    qrt_tensor **inputs; /* NULL if they were not wanted. */
    size_t input_count, bytes;
    bool is_empty; /* No input has an element. */
} qrt_batch;

/* Release the batch also on failure. */
qrt_status qrt_batch_copy(qrt_stream *stream, qrt_tensor *const *inputs, size_t input_count,
                          bool wanted, qrt_batch *out);
void qrt_batch_release(qrt_batch *batch);

/* Starts zeroed, except for the first field. */
typedef struct qrt_sample {
    size_t most_bytes;
    uint64_t seen;
    int thinnings; /* It holds every 2^thinnings-th batch. */
    size_t count, bytes;
    qrt_batch batches[QRT_MAX_SAMPLED_BATCHES + 1];
} qrt_sample;

/* Whether it would keep the next batch. */
static inline bool qrt_sample_wants(const qrt_sample *sample)
{
    return sample->seen % ((uint64_t)1 << sample->thinnings) == 0;
}

void qrt_sample_offer(qrt_sample *sample, const qrt_batch *batch);
void qrt_sample_clear(qrt_sample *sample);

#endif
