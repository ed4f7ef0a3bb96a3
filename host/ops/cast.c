#include "ops/operands.h"

#include <qrt/quantize.h>

extern const qrt_op_class qrt_cast_class;

typedef struct cast_op {
    qrt_op base;
    qrt_dtype to;
} cast_op;

qrt_status qrt_cast_create(qrt_dtype to, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_TRY(qrt_check_dtype("the dtype to cast to", to,
                            QRT_FLOATS | QRT_INDEX_DTYPES | QRT_SET(QRT_BOOL)));
    cast_op *op = qrt_op_alloc(&qrt_cast_class, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->to = to;
    if (to == QRT_FLOAT64) /* The device needs that dtype, whatever the input's is. */
        op->base.dtypes = QRT_SET(to);
    *out = &op->base;
    return QRT_OK;
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_dtype to = ((const cast_op *)op)->to;
    const qrt_tensor_info *x = &inputs[0]->info;
    const qrt_dtype_set sources = to == QRT_FLOAT32                     ? QRT_TENSOR_DTYPES
                                  : qrt_dtype_in(to, QRT_STORED_FLOATS) ? QRT_FLOAT32_ONLY
                                                                        : QRT_MOVED_DTYPES;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, sources));
    if (qrt_qparams_present(&x->qparams))
        return qrt_fail(QRT_ERR_TYPE,
                        "the input is quantized %s; dequantize it, or cast its bare codes",
                        qrt_dtype_name(x->dtype));
    return qrt_form_gapless_like(x, to, output);
}

const qrt_op_class qrt_cast_class = {
    .name = "cast",
    .dtypes = QRT_TENSOR_DTYPES,
    .attributes =
        (const qrt_attribute[]){{"to", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(cast_op, to)}, {0}},
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .independent_axis = qrt_every_axis,
    .infer = infer,
    .work = qrt_elementwise_work,
};
