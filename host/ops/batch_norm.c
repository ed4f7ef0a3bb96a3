#include "core/float_mode.h"
#include "core/text.h"
#include "ops/channel_map.h"

#include <qrt/batch_norm.h>

#include <float.h>
#include <math.h>
#include <string.h>

/* Says why channel `c` did not fold to finite constants, or returns QRT_OK if it did. */
static qrt_status explain(const qrt_batch_norm_params *p, size_t c, float alpha, float beta)
{
    const struct {
        const char *name;
        const float *values;
    } arrays[] = {{"weight", p->weight}, {"bias", p->bias}, {"mean", p->mean}, {"var", p->var}};
    for (size_t i = 0; i < QRT_COUNTOF(arrays); i++)
        if (arrays[i].values && !isfinite(arrays[i].values[c]))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s[%zu] is %s; it must be finite", arrays[i].name, c,
                            isnan(arrays[i].values[c]) ? "NaN" : "infinite");
    if (p->var[c] + p->eps <= 0)
        return qrt_fail(QRT_ERR_ARGUMENT, "var[%zu] + eps is %g; it must be positive", c,
                        p->var[c] + p->eps);
    if (!isfinite(alpha) || !isfinite(beta))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "channel %zu folds to a factor of %g and a term of %g; both must be finite "
                        "in float32",
                        c, alpha, beta);
    return QRT_OK;
}

/* Replaces weights by alpha and biases by beta. Free of branches, so that it vectorises. Returns
 * whether all is finite, and small enough that no 8-bit input leaves the range of int32. */
static bool fold_channels(const qrt_batch_norm_params *p, float in_scale, float out_scale,
                          float *restrict alpha, float *restrict beta)
{
    const float eps = p->eps;
    int usual = 1;
    for (int64_t c = 0; c < p->channels; c++) {
        const float gain = alpha[c] / sqrtf(p->var[c] + eps);
        alpha[c] = gain * in_scale / out_scale;
        beta[c] = (beta[c] - p->mean[c] * gain) / out_scale;
        usual &=
            (fabsf(alpha[c]) <= 0x1p22f) & (fabsf(beta[c]) <= 0x1p30f) & (p->var[c] <= FLT_MAX);
    }
    return usual;
}

static qrt_status fold(qrt_channel_op *op, const qrt_batch_norm_params *p)
{
    const size_t channels = op->factors.count;
    float *alpha = op->factors.items, *beta = op->terms.items;
    if (p->weight)
        memcpy(alpha, p->weight, channels * sizeof *alpha);
    for (size_t c = 0; !p->weight && c < channels; c++)
        alpha[c] = 1;
    if (p->bias)
        memcpy(beta, p->bias, channels * sizeof *beta);
    const bool floats = op->dtype == QRT_FLOAT32;
    op->fits_int32 =
        fold_channels(p, floats ? 1 : op->in_qparams.scale, floats ? 1 : p->out_scale, alpha, beta);
    for (size_t c = 0; !op->fits_int32 && c < channels; c++)
        QRT_TRY(explain(p, c, alpha[c], beta[c]));
    qrt_channel_op_wrap(op);
    return QRT_OK;
}

static qrt_status check_scales(qrt_dtype dtype, const qrt_qparams *input,
                               const qrt_batch_norm_params *p)
{
    if (dtype == QRT_FLOAT32) {
        if (qrt_qparams_present(input) || p->out_scale != 0 || p->out_zero_point)
            return qrt_fail(
                QRT_ERR_TYPE,
                "the input's dtype is float32; only codes take a scale and a zero point");
        return QRT_OK;
    }
    QRT_REQUIRE(input);
    if (input->channels)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input is quantized per channel; batch_norm takes one scale");
    QRT_TRY(qrt_check_scale("the input", dtype, input->scale, input->zero_point));
    return qrt_check_scale("the output", dtype, p->out_scale, p->out_zero_point);
}

qrt_status qrt_batch_norm_create(qrt_dtype dtype, const qrt_qparams *input,
                                 const qrt_batch_norm_params *params, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(params);
    qrt_batch_norm_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, QRT_NORMALIZED_DTYPES));
    QRT_TRY(check_scales(dtype, input, &p));
    if (p.channels < 0 || p.channels > INT32_MAX)
        return qrt_fail(QRT_ERR_ARGUMENT, "channels is %" PRId64 "; 0 to %d are allowed",
                        p.channels, INT32_MAX);
    if (p.channels && (!p.mean || !p.var))
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is NULL", p.mean ? "var" : "mean");
    if (!isfinite(p.eps))
        return qrt_fail(QRT_ERR_ARGUMENT, "eps is %g; it must be finite", p.eps);

    qrt_channel_op *op = qrt_channel_op_alloc(&qrt_batch_norm_class, dtype, (size_t)p.channels);
    if (!op)
        return QRT_ERR_MEMORY;
    if (input)
        op->in_qparams = (qrt_qparams){.scale = input->scale, .zero_point = input->zero_point};
    op->base.out_qparams = (qrt_qparams){.scale = p.out_scale, .zero_point = p.out_zero_point};
    op->relu = p.relu;
    op->axis = 1;
    return qrt_op_complete(fold(op, &p), &op->base, out);
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    const qrt_form *x = &inputs[0]->info;
    QRT_TRY(qrt_channel_op_check_codes(map, x));
    if (x->rank < 2 || x->rank > 5)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input has shape %s; batch_norm takes [N, C, ...] of rank 2 to 5",
                        qrt_format_shape(x->rank, x->shape).data);
    if ((size_t)x->shape[1] != map->factors.count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input of shape %s has %" PRId64 " channels; the statistics have %zu",
                        qrt_format_shape(x->rank, x->shape).data, x->shape[1], map->factors.count);
    return qrt_form_gapless_like(x, map->dtype, output);
}

static const qrt_attribute attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_channel_op, dtype)},
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_channel_op, in_qparams)},
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)},
    {"relu", QRT_ATTRIBUTE_BOOL, .offset = offsetof(qrt_channel_op, relu)},
    {"alpha", QRT_ATTRIBUTE_FLOATS, .offset = offsetof(qrt_channel_op, factors)},
    {"beta", QRT_ATTRIBUTE_FLOATS, .offset = offsetof(qrt_channel_op, terms)},
    {0},
};

const qrt_op_class qrt_batch_norm_class = {
    .name = "batch_norm",
    .dtypes = QRT_NORMALIZED_DTYPES,
    .role = QRT_ROLE_NORM,
    .fuses_relu = true,
    .channels_second = true,
    .independent_axis = qrt_first_axis,
    .attributes = attributes,
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_ELEMENTWISE,
    .infer = infer,
    .work = qrt_elementwise_work,
};
