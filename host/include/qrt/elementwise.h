/* Elementwise ops, by name. Their registry dtype is that of their inputs, which broadcast as in
 * NumPy. docs/pointwise.md has the names, dtypes and formulas, and docs/graph-ops.md the inputs and
 * attributes.
 *
 * Strided inputs are read without a copy, except in "remainder" and "floor_divide". The output may
 * be an input. A new output has the layout of the first input with its shape, except that a new
 * "copy" is row-major. */
#ifndef QRT_ELEMENTWISE_H
#define QRT_ELEMENTWISE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_elementwise_params {
    size_t size;
    float scalar;
    /* The qparams of a quantized output. All zero keeps the input's for "relu", "relu6", "clamp"
     * and "copy". It gives "sigmoid" and "hardsigmoid" a scale of 1 / 256 from the lowest code, and
     * "tanh" 1 / 128 around the middle code. The other ops need them. */
    float out_scale;
    int32_t out_zero_point;
    bool relu; /* Applied to a result of float32 or codes. */
    /* "clamp" only. Each bound counts if its flag is set. Where they cross, `max` wins. */
    float min, max;
    bool has_min, has_max;
} qrt_elementwise_params;

/* `inputs` holds the per-tensor qparams of each input; NULL means none. An input that has qparams
 * must have the op's. */
QRT_API qrt_status qrt_elementwise_create(const char *name, qrt_dtype dtype,
                                          const qrt_qparams *inputs,
                                          const qrt_elementwise_params *params, qrt_op **out);

/* Takes the dtype and the qparams from the inputs. `b` is NULL for a unary op. */
QRT_API qrt_status qrt_elementwise(qrt_stream *stream, const char *name, const qrt_tensor *a,
                                   const qrt_tensor *b, const qrt_elementwise_params *params,
                                   qrt_tensor **output);

/* "where": a where the condition holds, and b elsewhere. */
QRT_API qrt_status qrt_where(qrt_stream *stream, const qrt_tensor *condition, const qrt_tensor *a,
                             const qrt_tensor *b, qrt_tensor **output);

QRT_END_DECLS

#endif
