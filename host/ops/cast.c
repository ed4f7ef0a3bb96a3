#include "ops/cast.h"

#include <qrt/quantize.h>

typedef struct cast_op {
    qrt_op base;
    qrt_dtype to;
} cast_op;

qrt_status qrt_cast_create(qrt_dtype to, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_TRY(qrt_check_dtype("the dtype to cast to", to, QRT_STORED_FLOATS));
    cast_op *op = qrt_op_alloc(&qrt_cast_class, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->to = to;
    *out = &op->base;
    return QRT_OK;
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_dtype to = ((const cast_op *)op)->to;
    QRT_TRY(qrt_check_dtype("the input's dtype", inputs[0]->info.dtype,
                            to == QRT_FLOAT32 ? QRT_FLOATS : QRT_SET(QRT_FLOAT32)));
    return qrt_form_gapless_like(&inputs[0]->info, to, output);
}

const qrt_op_class qrt_cast_class = {
    .name = "cast",
    .attributes =
        (const qrt_attribute[]){{"to", QRT_ATTRIBUTE_DTYPE, offsetof(cast_op, to), NULL}, {0}},
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .infer = infer,
    .work = qrt_elementwise_work,
};
