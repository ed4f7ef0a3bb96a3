/* How close one model's outputs are to another's. See docs/quantization.md. */
#ifndef QRT_COMPARE_H
#define QRT_COMPARE_H

#include <qrt/model.h>
#include <qrt/stream.h>

QRT_BEGIN_DECLS

/* The comparison of one output. A row runs along its last axis, or along the channels of an image.
 * If it has one score for each sample, cosines and ranks take each batch as a row. */
typedef struct qrt_comparison {
    double snr_db;               /* The measure that the quantizer's floor uses. */
    double cosine, worst_cosine; /* Cosine similarity: the mean and the minimum over rows. */
    double top_1;                /* The share of rows whose greatest value is at the same place. */
    double top_k; /* The share of the reference's k best that stay among the k best. */
    /* The sample that has the row with the largest relative error, and that row's SNR. */
    size_t worst_batch, worst_sample;
    double worst_snr_db;
} qrt_comparison;

/* Runs both models on `batches`, which holds the inputs for each batch in turn, and fills one
 * entry of `out` for each output. A `top_k` of 0 means 10, and a NULL stream a new one on "auto".
 */
QRT_API qrt_status qrt_compare(const qrt_model *reference, const qrt_model *model,
                               qrt_stream *stream, qrt_tensor *const *batches, size_t batch_count,
                               size_t top_k, qrt_comparison *out);

QRT_END_DECLS

#endif
