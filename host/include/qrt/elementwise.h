/* Elementwise ops on float32, uint8 or int8, which is their registry dtype. docs/pointwise.md has
 * the formulas.
 *
 *     "add", "sub", "mul"          two inputs of one dtype, broadcast as in NumPy
 *     "add_scalar", "mul_scalar"   x + scalar, x * scalar
 *     "sub_scalar", "rsub_scalar"  x - scalar, scalar - x; float32 only
 *     "relu", "relu6", "sigmoid"
 *     "copy"                       to another layout or other qparams; also int32 and int64
 *
 * No strides cost a copy. The output may be an input. A new output has the layout of the first
 * input with its shape, except that a new "copy" is row-major. */
#ifndef QRT_ELEMENTWISE_H
#define QRT_ELEMENTWISE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_elementwise_params {
    size_t size;
    float scalar;
    /* For codes. All zero keeps the input's for "relu", "relu6" and "copy", and gives "sigmoid" a
     * scale of 1 / 256 from the lowest code. The other ops need them. */
    float out_scale;
    int32_t out_zero_point;
    bool relu; /* Applied to the result. */
} qrt_elementwise_params;

/* `inputs` holds the per-tensor qparams of each input; NULL means none. An input that has qparams
 * must have the op's. */
QRT_API qrt_status qrt_elementwise_create(const char *name, qrt_dtype dtype,
                                          const qrt_qparams *inputs,
                                          const qrt_elementwise_params *params, qrt_op **out);

/* Takes the dtype and the qparams from the inputs. `b` is NULL for an op with one. */
QRT_API qrt_status qrt_elementwise(qrt_stream *stream, const char *name, const qrt_tensor *a,
                                   const qrt_tensor *b, const qrt_elementwise_params *params,
                                   qrt_tensor **output);

QRT_END_DECLS

#endif
