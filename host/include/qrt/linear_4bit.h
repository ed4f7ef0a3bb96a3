/* Linear layers with 4-bit weights in groups. See docs/4-bit-layers.md. */
#ifndef QRT_LINEAR_4BIT_H
#define QRT_LINEAR_4BIT_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

#define QRT_MAX_GROUP_SIZE 65536

/* The arrays are finite, and are copied. */
typedef struct qrt_linear_4bit_params {
    size_t size;
    /* The number of input features, which may leave the last group partly unused. 0 means groups *
     * group_size. */
    int64_t inputs;
    const float *bias; /* [outputs], or NULL. */
    bool relu;
    /* [inputs]. Both or neither: x[k] is then replaced by fma(x[k], input_scale[k],
     * input_shift[k]). */
    const float *input_scale, *input_shift;
} qrt_linear_4bit_params;

/* "linear_4bit": float32 x [..., inputs] gives float32 [..., outputs]. An optional "residual" of
 * that shape is added before the ReLU.
 *
 * `weights` is a uint8 [outputs, groups, group_size / 2 + 8] host tensor, which is copied. Each
 * group is laid out as a row of a 4-bit table with float32 scales: its codes, low bits first, then
 * a scale and an offset, for weight = scale * code + offset. `group_size` is a multiple of 8.
 * `params` may be NULL. */
QRT_API qrt_status qrt_linear_4bit_create(const qrt_tensor *weights,
                                          const qrt_linear_4bit_params *params, qrt_op **out);

QRT_END_DECLS

#endif
