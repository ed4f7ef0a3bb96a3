/* "batch_norm" for inference. Its registry dtype is the input's. */
#ifndef QRT_BATCH_NORM_H
#define QRT_BATCH_NORM_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_batch_norm_params {
    size_t size;
    int64_t channels;
    const float *mean;   /* [channels] */
    const float *var;    /* [channels] */
    const float *weight; /* [channels]; NULL means ones. */
    const float *bias;   /* [channels]; NULL means zeros. */
    float eps;
    float out_scale;
    int32_t out_zero_point;
    bool relu;
} qrt_batch_norm_params;

/* Folds the statistics for inputs of `dtype` (uint8, int8 or int32) with these per-tensor qparams,
 * or for float32, where `input` is NULL and the output's scale and zero point are zero.
 * The input is [N, C, ...] of rank 2 to 5. Its strides say whether channels come first or last,
 * and a new output has the same layout. The output may be the input. */
QRT_API qrt_status qrt_batch_norm_create(qrt_dtype dtype, const qrt_qparams *input,
                                         const qrt_batch_norm_params *params, qrt_op **out);

/* Takes the dtype and the input qparams from `x`. */
QRT_API qrt_status qrt_batch_norm(qrt_stream *stream, const qrt_tensor *x,
                                  const qrt_batch_norm_params *params, qrt_tensor **output);

QRT_END_DECLS

#endif
