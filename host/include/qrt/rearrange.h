/* Ops that move elements of float32, uint8, int8, int32, int64 or bool, which is their registry
 * dtype. 8-bit inputs may have per-tensor qparams. A negative axis counts from the last. */
#ifndef QRT_REARRANGE_H
#define QRT_REARRANGE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_cat_params {
    size_t size;
    int32_t axis; /* An axis of the output. */
    bool stack;   /* The axis is new, and the op is "stack". */
    /* The qparams of a quantized output. All zero keeps the first input's. Inputs with other
     * qparams are requantized. */
    float out_scale;
    int32_t out_zero_point;
} qrt_cat_params;

/* "cat" or "stack" of 1 to QRT_MAX_OPERANDS inputs. `inputs` holds the qparams of each; NULL means
 * none. A new "cat" output has channels last if an input has, and is row-major otherwise. */
QRT_API qrt_status qrt_cat_create(qrt_dtype dtype, const qrt_qparams *inputs, size_t count,
                                  const qrt_cat_params *params, qrt_op **out);
QRT_API qrt_status qrt_cat(qrt_stream *stream, qrt_tensor *const *inputs, size_t count,
                           const qrt_cat_params *params, qrt_tensor **output);

/* "index_select": the positions of one axis of x that its second input names, which is a vector of
 * int32 or int64. An index outside the axis is QRT_ERR_INDEX. The output keeps the qparams. */
QRT_API qrt_status qrt_index_select_create(qrt_dtype dtype, const qrt_qparams *input, int32_t axis,
                                           qrt_op **out);
QRT_API qrt_status qrt_index_select(qrt_stream *stream, const qrt_tensor *x, int32_t axis,
                                    const qrt_tensor *indices, qrt_tensor **output);

/* qrt_tensor_reshape(), of a row-major copy if the strides of `x` allow no view. */
QRT_API qrt_status qrt_reshape(qrt_stream *stream, const qrt_tensor *x, int rank,
                               const int64_t *shape, qrt_tensor **out);

QRT_END_DECLS

#endif
