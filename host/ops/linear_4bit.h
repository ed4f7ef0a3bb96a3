#ifndef QRT_OPS_LINEAR_4BIT_H
#define QRT_OPS_LINEAR_4BIT_H

#include "ops/op.h"

#include <qrt/linear_4bit.h>

extern const qrt_op_class qrt_linear_4bit_class;

/* The bytes of a group's scale and offset. */
#define QRT_GROUP_PARAM_BYTES 8

typedef struct qrt_linear_4bit_op {
    qrt_op base;
    qrt_tensor *weights;
    int32_t outputs, inputs, groups, group_size;
    bool relu;
    /* Zeros follow each of these, for vector loads. The last two are NULL or [inputs]. */
    const float *bias, *input_scale, *input_shift;
} qrt_linear_4bit_op;

/* qrt_linear_4bit_create() for row-major host weights that never change, without a copy. */
qrt_status qrt_linear_4bit_share(const qrt_tensor *weights, const qrt_linear_4bit_params *params,
                                 qrt_op **out);

/* Kernels read the weights in strips of `width` outputs, as [strip][group][word][width]. A word has
 * four codes in its low nibbles and the next four in its high ones. The last two words of a group
 * are its scale and offset. The outputs that fill up the last strip are zeros. */
size_t qrt_4bit_strips_bytes(const qrt_linear_4bit_op *op, size_t width);
void qrt_pack_4bit_strips(const qrt_linear_4bit_op *op, size_t width, uint32_t *to);

#endif
