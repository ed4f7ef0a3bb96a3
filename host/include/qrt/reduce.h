/* Ops along axes: reductions, running sums and normalisations. docs/reductions.md has the formulas.
 * A negative axis counts from the last. New outputs are row-major. */
#ifndef QRT_REDUCE_H
#define QRT_REDUCE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_reduce_params {
    size_t size;
    const int32_t *axes; /* Distinct, in any order. Copied. */
    size_t axis_count;   /* 0 means every axis. */
    bool keepdim;        /* The axes stay, with length 1. */
    int32_t p;           /* "norm" only: 1 or 2. 0 means 2. */
} qrt_reduce_params;

/* "sum", "mean", "amax", "amin" or "norm" of float32. "sum" also takes int32 and int64: it keeps
 * the dtype, and wraps. */
QRT_API qrt_status qrt_reduce_create(const char *name, qrt_dtype dtype,
                                     const qrt_reduce_params *params, qrt_op **out);
QRT_API qrt_status qrt_reduce(qrt_stream *stream, const char *name, const qrt_tensor *x,
                              const qrt_reduce_params *params, qrt_tensor **output);

/* "cumsum" of float32, int32 or int64. It keeps the dtype, and integers wrap. */
QRT_API qrt_status qrt_cumsum_create(qrt_dtype dtype, int32_t axis, qrt_op **out);
QRT_API qrt_status qrt_cumsum(qrt_stream *stream, const qrt_tensor *x, int32_t axis,
                              qrt_tensor **output);

/* "softmax" of float32. -inf gives 0, unless the whole line is -inf, which gives NaN. */
QRT_API qrt_status qrt_softmax_create(int32_t axis, qrt_op **out);
QRT_API qrt_status qrt_softmax(qrt_stream *stream, const qrt_tensor *x, int32_t axis,
                               qrt_tensor **output);

/* "layer_norm" of float32, over its last `axis_count` axes. The inputs are x, and optionally a
 * weight and a bias with the shape of those axes. `eps` is finite and not negative. */
QRT_API qrt_status qrt_layer_norm_create(int32_t axis_count, float eps, qrt_op **out);
QRT_API qrt_status qrt_layer_norm(qrt_stream *stream, const qrt_tensor *x, int32_t axis_count,
                                  const qrt_tensor *weight, const qrt_tensor *bias, float eps,
                                  qrt_tensor **output);

QRT_END_DECLS

#endif
