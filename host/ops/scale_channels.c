#include "core/float_mode.h"
#include "ops/channel_map.h"

#include <qrt/equalization.h>

#include <math.h>

static qrt_status copy_constants(const float *from, const qrt_array *to)
{
    float *constants = to->items;
    for (size_t c = 0; c < to->count; c++) {
        constants[c] = from ? from[c] : 1;
        if (!isfinite(constants[c]) || constants[c] <= 0)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "channel %zu's scale is %g; it must be positive and finite", c,
                            constants[c]);
    }
    return QRT_OK;
}

qrt_status qrt_scale_channels_create(int32_t axis, int64_t channels, const float *multipliers,
                                     const float *divisors, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_TRY(qrt_check_within("axis", axis, 0, QRT_MAX_RANK - 1));
    QRT_TRY(qrt_check_within("the number of channels", channels, 1, INT32_MAX));
    qrt_channel_op *op =
        qrt_channel_op_alloc(&qrt_scale_channels_class, QRT_FLOAT32, (size_t)channels);
    if (!op)
        return QRT_ERR_MEMORY;
    op->axis = axis;
    qrt_status status = copy_constants(multipliers, &op->factors);
    if (status == QRT_OK)
        status = copy_constants(divisors, &op->terms);
    qrt_channel_op_wrap(op);
    return qrt_op_complete(status, &op->base, out);
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    const qrt_form *x = &inputs[0]->info;
    const qrt_qparams layout = {.channels = (int64_t)map->factors.count, .axis = map->axis};
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, QRT_SET(QRT_FLOAT32)));
    QRT_TRY(qrt_qparams_fit(&layout, x->rank, x->shape));
    return qrt_form_gapless_like(x, QRT_FLOAT32, output);
}

const qrt_op_class qrt_scale_channels_class = {
    .name = "scale_channels",
    .dtypes = QRT_SET(QRT_FLOAT32),
    .attributes =
        (const qrt_attribute[]){
            {"axis", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_channel_op, axis)},
            {"multipliers", QRT_ATTRIBUTE_FLOATS, .offset = offsetof(qrt_channel_op, factors)},
            {"divisors", QRT_ATTRIBUTE_FLOATS, .offset = offsetof(qrt_channel_op, terms)},
            {0},
        },
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .independent_axis = qrt_channel_op_independent_axis,
    .infer = infer,
    .work = qrt_elementwise_work,
};
