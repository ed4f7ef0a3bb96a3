/* Ops that change the lengths of axes. They move elements of float32, uint8, int8, int32, int64 or
 * bool, which is their registry dtype. Codes keep their per-tensor qparams. A new output has
 * channels last if the input has, and is row-major otherwise. */
#ifndef QRT_RESIZE_H
#define QRT_RESIZE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_pad_params {
    size_t size;
    /* As in PyTorch: (before, after) for the last axis, then for the one before it, and so on. A
     * negative amount crops. Copied. */
    const int64_t *amounts;
    size_t amount_count;
    double value; /* Quantized for codes with qparams. Other integers must hold it exactly. */
} qrt_pad_params;

/* "pad" with a constant. `input` may be NULL. */
QRT_API qrt_status qrt_pad_create(qrt_dtype dtype, const qrt_qparams *input,
                                  const qrt_pad_params *params, qrt_op **out);
QRT_API qrt_status qrt_pad(qrt_stream *stream, const qrt_tensor *x, const qrt_pad_params *params,
                           qrt_tensor **output);

/* Pairs are (height, width). Set one of the two. */
typedef struct qrt_upsample_params {
    size_t size;
    int32_t output_size[2];
    double scale_factor[2]; /* A side becomes floor(side * factor). */
} qrt_upsample_params;

/* "upsample_nearest2d" of [N, C, H, W], which picks the positions that PyTorch's "nearest" does. It
 * may also shrink. `input` may be NULL. */
QRT_API qrt_status qrt_upsample_nearest2d_create(qrt_dtype dtype, const qrt_qparams *input,
                                                 const qrt_upsample_params *params, qrt_op **out);
QRT_API qrt_status qrt_upsample_nearest2d(qrt_stream *stream, const qrt_tensor *x,
                                          const qrt_upsample_params *params, qrt_tensor **output);

QRT_END_DECLS

#endif
