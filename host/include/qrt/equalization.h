/* Equalization moves range between a linear layer's input X [..., K] and its weights W [N, K].
 * X's columns are multiplied by S and W's divided by it, so X * W^T is unchanged.
 *
 * X and W have any float dtype, strides and device. `output` is as in qrt_op_run(), and float32. */
#ifndef QRT_EQUALIZATION_H
#define QRT_EQUALIZATION_H

#include <qrt/observer.h>

QRT_BEGIN_DECLS

/* Gives S [K]: S[j] = sqrt(max|W[:, j]| / max|X[:, j]|) kept within [2^-126, 2^126], or 1 where
 * either maximum is 0. Infinities are left out of the maxima, and NaN is an error. A new S is on
 * the host. */
QRT_API qrt_status qrt_equalization_scale(qrt_stream *stream, const qrt_tensor *x,
                                          const qrt_tensor *w, qrt_tensor **output);

/* The streaming form: `x` is a per-channel observer that has seen the batches' columns. */
QRT_API qrt_status qrt_equalization_scale_observed(qrt_stream *stream, qrt_observer *x,
                                                   const qrt_tensor *w, qrt_tensor **output);

/* X * S and W / S, for a float32 [K] `scale`. The output may be a float32 input. */
QRT_API qrt_status qrt_equalize_input(qrt_stream *stream, const qrt_tensor *x,
                                      const qrt_tensor *scale, qrt_tensor **output);
QRT_API qrt_status qrt_equalize_weights(qrt_stream *stream, const qrt_tensor *w,
                                        const qrt_tensor *scale, qrt_tensor **output);

/* "scale_channels", the op behind qrt_equalize_input() and qrt_equalize_weights(): float32 y = (x *
 * multipliers[c]) / divisors[c], where c is the position along `axis`. The constants are positive
 * and finite, and NULL means ones. */
QRT_API qrt_status qrt_scale_channels_create(int32_t axis, int64_t channels,
                                             const float *multipliers, const float *divisors,
                                             qrt_op **out);

QRT_END_DECLS

#endif
