/* Batched matrix products in float32. */
#ifndef QRT_BMM_H
#define QRT_BMM_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

/* "bmm": a [B, M, K] times b [B, K, N] gives [B, M, N]. Each result starts at zero and takes one
 * fma for each k in order, so every device gives the same bits. The inputs are read where they
 * lie, whatever their strides: pass a transposed view, not a copy. */
QRT_API qrt_status qrt_bmm_create(qrt_op **out);
QRT_API qrt_status qrt_bmm(qrt_stream *stream, const qrt_tensor *a, const qrt_tensor *b,
                           qrt_tensor **output);

QRT_END_DECLS

#endif
