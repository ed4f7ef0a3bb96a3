/* quantize, dequantize, batch_norm and scale_channels: maps with two constants per channel. */
#ifndef QRT_OPS_CHANNEL_MAP_H
#define QRT_OPS_CHANNEL_MAP_H

#include "ops/op.h"

extern const qrt_op_class qrt_quantize_class, qrt_dequantize_class, qrt_batch_norm_class,
    qrt_scale_channels_class;

#define QRT_NORMALIZED_DTYPES (QRT_TENSOR_CODES | QRT_SET(QRT_FLOAT32))

/* The constants go on this far past the last channel, starting over, so that a vector can span
 * pixels. */
#define QRT_CHANNEL_WRAP 64

typedef struct qrt_channel_op {
    qrt_op base;
    qrt_dtype dtype; /* The dtype of the codes, or float32 if there are none. */
    qrt_qparams in_qparams;
    bool relu;
    bool checked;      /* See checked_quantize.h. */
    bool fits_int32;   /* No 8-bit input takes a batch norm past that range. */
    int axis;          /* The channel axis, when there are several channels. */
    qrt_array factors; /* float: 1 / scale, scale, alpha or multipliers. */
    qrt_array terms;   /* int32_t zero points; float beta or divisors. After the wrapped factors. */
} qrt_channel_op;

/* Allocates room for the constants. NULL means QRT_ERR_MEMORY. */
qrt_channel_op *qrt_channel_op_alloc(const qrt_op_class *type, qrt_dtype dtype, size_t channels);

/* Fills the wrap once the constants are written. */
void qrt_channel_op_wrap(qrt_channel_op *op);

/* Checks the dtype of the codes, and their qparams if they have any. */
qrt_status qrt_channel_op_check_codes(const qrt_channel_op *op, const qrt_tensor_info *codes);

int qrt_channel_op_independent_axis(const qrt_op *op, const qrt_axis_query *query);

/* In a gapless tensor, element e has channel e / run % channels. This is that run. */
static inline int64_t qrt_channel_run(const qrt_channel_op *op, const qrt_form *form)
{
    return op->factors.count > 1 ? form->strides[op->axis] : form->count;
}

/* The lower clamp of a batch norm's output. For floats it is 0 or none. */
static inline int32_t qrt_channel_op_lowest(const qrt_channel_op *op)
{
    if (op->dtype == QRT_FLOAT32)
        return op->relu ? 0 : INT32_MIN;
    return op->relu ? op->base.out_qparams.zero_point : qrt_dtypes[op->dtype].lowest;
}

#endif
