#include "core/float_mode.h"
#include "ops/checked_quantize.h"

#include <qrt/quantize.h>

static qrt_status fold(qrt_channel_op *op, const qrt_qparams *qparams, bool invert)
{
    float *factors = op->factors.items;
    int32_t *zero_points = op->terms.items;
    for (size_t c = 0; c < op->factors.count; c++) {
        factors[c] = qparams->channels ? qparams->scales[c] : qparams->scale;
        zero_points[c] = qparams->channels ? qparams->zero_points[c] : qparams->zero_point;
        if (invert)
            QRT_TRY(qrt_invert_scale(factors[c], &factors[c]));
    }
    op->axis = qparams->axis;
    qrt_channel_op_wrap(op);
    return QRT_OK;
}

static qrt_status create(const qrt_op_class *type, qrt_dtype dtype, const qrt_qparams *qparams,
                         qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    qrt_qparams copy;
    qrt_qparam_block *block;
    QRT_TRY(qrt_qparams_copy(qparams, dtype, &copy, &block));
    qrt_channel_op *op = qrt_channel_op_alloc(type, dtype, (size_t)QRT_MAX(copy.channels, 1));
    if (!op) {
        qrt_qparam_block_release(block);
        return QRT_ERR_MEMORY;
    }
    const bool quantizes = type == &qrt_quantize_class;
    *(quantizes ? &op->base.out_qparams : &op->in_qparams) = copy;
    op->base.qparam_block = block;
    return qrt_op_complete(fold(op, &copy, quantizes), &op->base, out);
}

qrt_status qrt_quantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(qparams);
    return create(&qrt_quantize_class, dtype, qparams, out);
}

qrt_status qrt_dequantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(qparams);
    return create(&qrt_dequantize_class, dtype, qparams, out);
}

static qrt_status infer_quantize(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_form *x = &inputs[0]->info;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, QRT_SET(QRT_FLOAT32)));
    QRT_TRY(qrt_qparams_fit(&op->out_qparams, x->rank, x->shape));
    return qrt_form_gapless_like(x, ((const qrt_channel_op *)op)->dtype, output);
}

static qrt_status infer_dequantize(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    const qrt_form *x = &inputs[0]->info;
    QRT_TRY(qrt_channel_op_check_codes(map, x));
    QRT_TRY(qrt_qparams_fit(&map->in_qparams, x->rank, x->shape));
    return qrt_form_gapless_like(x, QRT_FLOAT32, output);
}

const qrt_op_class qrt_quantize_class = {
    .name = "quantize",
    .dtypes = QRT_TENSOR_CODES,
    .attributes =
        (const qrt_attribute[]){
            {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_channel_op, dtype)},
            {"qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)},
            {0},
        },
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .independent_axis = qrt_channel_op_independent_axis,
    .infer = infer_quantize,
    .work = qrt_elementwise_work,
    .diagnose = qrt_diagnose_quantize,
};

const qrt_op_class qrt_dequantize_class = {
    .name = "dequantize",
    .dtypes = QRT_TENSOR_CODES,
    .attributes =
        (const qrt_attribute[]){
            {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_channel_op, dtype)},
            {"qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_channel_op, in_qparams)},
            {0},
        },
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .independent_axis = qrt_channel_op_independent_axis,
    .infer = infer_dequantize,
    .work = qrt_elementwise_work,
};
