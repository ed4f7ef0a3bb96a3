#include "ops/dense.h"

#include "core/float_mode.h"
#include "core/text.h"

#include <math.h>
#include <string.h>

/* Settles an operand's dtype, and gives its qparams if it is made of codes. */
static qrt_status read_operand(const char *what, qrt_dtype *dtype, float scale, int32_t zero_point,
                               qrt_qparams *qparams)
{
    *dtype = *dtype ? *dtype : QRT_FLOAT32;
    QRT_TRY(qrt_check_dtype(what, *dtype, QRT_DENSE_DTYPES));
    if (*dtype == QRT_FLOAT32)
        return QRT_OK;
    *qparams = (qrt_qparams){.scale = scale, .zero_point = zero_point};
    return qrt_check_scale(what, *dtype, scale, zero_point);
}

static qrt_status read_operands(qrt_dense_op *op, const qrt_dense_params *p)
{
    op->in_dtype = p->in_dtype;
    op->out_dtype = p->out_dtype;
    op->relu = p->relu;
    QRT_TRY(
        read_operand("the input", &op->in_dtype, p->in_scale, p->in_zero_point, &op->in_qparams));
    QRT_TRY(read_operand("the output", &op->out_dtype, p->out_scale, p->out_zero_point,
                         &op->base.out_qparams));
    if (p->residual_scale != 0 || p->residual_zero_point)
        QRT_TRY(read_operand("the residual", &op->out_dtype, p->residual_scale,
                             p->residual_zero_point, &op->residual_qparams));
    op->base.dtypes = QRT_SET(op->in_dtype);
    const qrt_dtype weights = op->weights->info.dtype;
    if ((op->in_dtype == QRT_FLOAT32) == (weights == QRT_FLOAT32))
        return QRT_OK;
    if (weights == QRT_FLOAT32 || op->base.type == &qrt_conv2d_class)
        return qrt_fail(QRT_ERR_TYPE, "the input is %s; %s with %s weights takes %s",
                        qrt_dtype_name(op->in_dtype), op->base.type->name, qrt_dtype_name(weights),
                        weights == QRT_FLOAT32 ? "float32" : "uint8 or int8");
    op->base.type = &qrt_dynamic_linear_class;
    return QRT_OK;
}

static qrt_status read_sum_order(qrt_dense_op *op, qrt_sum_order order)
{
    const qrt_weights_info *w = &op->weights->info;
    const bool convolves = op->base.type == &qrt_conv2d_class;
    QRT_TRY(qrt_check_within("sum_order", order, QRT_SUM_ORDER_AUTO,
                             convolves ? QRT_SUM_ORDER_CHAIN : QRT_SUM_ORDER_LANES));
    op->sums_in_lanes = order == QRT_SUM_ORDER_AUTO
                            ? !convolves && qrt_weights_suit_lanes(w)
                            : order == QRT_SUM_ORDER_LANES && w->dtype == QRT_FLOAT32;
    return QRT_OK;
}

static qrt_status read_window(qrt_dense_op *op, const qrt_conv2d_params *window)
{
    qrt_conv2d_params w;
    QRT_TRY(qrt_read_params(window, &w, sizeof w));
    for (int i = 0; i < 2; i++) {
        op->stride[i] = w.stride[i] ? w.stride[i] : 1;
        op->padding[i] = w.padding[i];
        op->dilation[i] = w.dilation[i] ? w.dilation[i] : 1;
        QRT_TRY(qrt_check_within("the stride", op->stride[i], 1, QRT_MAX_CONV_STEP));
        QRT_TRY(qrt_check_within("the padding", op->padding[i], 0, QRT_MAX_CONV_STEP));
        QRT_TRY(qrt_check_within("the dilation", op->dilation[i], 1, QRT_MAX_CONV_STEP));
    }
    op->stride_list = (qrt_array){op->stride, 2};
    op->padding_list = (qrt_array){op->padding, 2};
    op->dilation_list = (qrt_array){op->dilation, 2};
    return QRT_OK;
}

static float scale_or_one(const qrt_qparams *qparams)
{
    return qrt_qparams_present(qparams) ? qparams->scale : 1;
}

static bool is_bounded(const qrt_dense_op *op)
{
    const double greatest_sum = 255 * (double)op->weights->greatest_sum;
    bool bounded = op->in_dtype != QRT_FLOAT32;
    for (int64_t c = 0; bounded && c < op->weights->info.outputs; c++)
        bounded = op->alpha[c] * greatest_sum + fabsf(op->beta[c]) + 255.0 * op->gamma < 0x1p30;
    return bounded;
}

static qrt_status fold(qrt_dense_op *op, float *alpha, float *beta)
{
    const qrt_weights_info *w = &op->weights->info;
    const float in_scale = scale_or_one(&op->in_qparams);
    const float out_scale = scale_or_one(&op->base.out_qparams);
    op->alpha = alpha;
    op->beta = beta;
    for (int64_t c = 0; c < w->outputs; c++) {
        alpha[c] = w->scales[c] * in_scale / out_scale;
        beta[c] = w->bias[c] / out_scale;
        if (!isfinite(alpha[c]) || !isfinite(beta[c]))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "output %" PRId64 " folds to a factor of %g and a term of %g; both "
                            "must be finite in float32",
                            c, alpha[c], beta[c]);
    }
    op->gamma = op->out_dtype == QRT_FLOAT32 ? 1 : op->residual_qparams.scale / out_scale;
    if (!isfinite(op->gamma))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the residual scale is %g and the output scale %g; their ratio must be "
                        "finite in float32",
                        op->residual_qparams.scale, out_scale);
    op->bounded = is_bounded(op);
    return QRT_OK;
}

static qrt_status copy_finite(const char *what, const float *from, size_t count, float *to,
                              qrt_array *out)
{
    for (size_t k = 0; k < count; k++)
        if (!isfinite(from[k]))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s[%zu] is %g; it must be finite", what, k, from[k]);
    *out = (qrt_array){memcpy(to, from, count * sizeof *to), count};
    return QRT_OK;
}

static qrt_status read_input_map(qrt_dense_op *op, const qrt_dense_params *p, float *scale,
                                 float *shift)
{
    if (!p->input_scale && !p->input_shift)
        return QRT_OK;
    if (!p->input_scale || !p->input_shift)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%s is missing; give both input_scale and input_shift, or neither",
                        p->input_scale ? "input_shift" : "input_scale");
    if (op->base.type != &qrt_dynamic_linear_class)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "input_scale is given to %s of %s with %s weights; only linear of float32 "
                        "with int8 weights takes it",
                        op->base.type->name, qrt_dtype_name(op->in_dtype),
                        qrt_dtype_name(op->weights->info.dtype));
    const size_t inputs = (size_t)op->weights->info.inputs;
    QRT_TRY(copy_finite("input_scale", p->input_scale, inputs, scale, &op->input_scale));
    return copy_finite("input_shift", p->input_shift, inputs, shift, &op->input_shift);
}

static size_t with_slack(int64_t count)
{
    return qrt_round_up((size_t)count, QRT_DENSE_SLACK) + QRT_DENSE_SLACK;
}

static qrt_status create(const qrt_op_class *type, const qrt_weights *weights,
                         const qrt_conv2d_params *window, const qrt_dense_params *params,
                         qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    qrt_dense_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    const int rank = type == &qrt_conv2d_class ? 4 : 2;
    if (weights->info.rank != rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the weights have rank %d; %s takes rank %d",
                        weights->info.rank, type->name, rank);
    const size_t outputs = with_slack(weights->info.outputs);
    const size_t inputs = p.input_scale ? with_slack(weights->info.inputs) : 0;
    qrt_dense_op *op =
        qrt_op_alloc(type, sizeof *op + QRT_CACHE_LINE + 2 * (outputs + inputs) * sizeof(float));
    if (!op)
        return QRT_ERR_MEMORY;
    op->weights = qrt_weights_retain(weights);
    float *constants = qrt_align_to_line(op + 1);
    qrt_status status = read_operands(op, &p);
    if (status == QRT_OK)
        status = read_sum_order(op, p.sum_order);
    if (status == QRT_OK)
        status = read_window(op, window);
    if (status == QRT_OK)
        status = fold(op, constants, constants + outputs);
    if (status == QRT_OK)
        status = read_input_map(op, &p, constants + 2 * outputs, constants + 2 * outputs + inputs);
    return qrt_op_complete(status, &op->base, out);
}

qrt_status qrt_linear_create(const qrt_weights *weights, const qrt_dense_params *params,
                             qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(weights);
    return create(&qrt_linear_class, weights, NULL, params, out);
}

qrt_status qrt_conv2d_create(const qrt_weights *weights, const qrt_conv2d_params *window,
                             const qrt_dense_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(weights);
    return create(&qrt_conv2d_class, weights, window, params, out);
}

static qrt_status check_qparams(const char *what, const qrt_qparams *theirs,
                                const qrt_qparams *ours)
{
    if (!qrt_qparams_present(theirs) || qrt_qparams_equal(theirs, ours))
        return QRT_OK;
    if (theirs->channels)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is quantized per channel; it must have one scale",
                        what);
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "%s has scale %g and zero point %d; the op was made for %g and %d", what,
                    theirs->scale, theirs->zero_point, ours->scale, ours->zero_point);
}

static qrt_status check_residual(const qrt_dense_op *op, const qrt_tensor_info *residual,
                                 const qrt_form *output)
{
    QRT_TRY(qrt_check_dtype("the residual's dtype", residual->dtype, QRT_SET(op->out_dtype)));
    if (!qrt_form_same_shape(residual, output))
        return qrt_fail(QRT_ERR_ARGUMENT, "the residual has shape %s; the output has %s",
                        qrt_format_shape(residual->rank, residual->shape).data,
                        qrt_format_shape(output->rank, output->shape).data);
    if (op->out_dtype != QRT_FLOAT32 && !qrt_qparams_present(&op->residual_qparams))
        return qrt_fail(QRT_ERR_ARGUMENT, "a residual is given; the op has no residual_scale");
    return check_qparams("the residual", &residual->qparams, &op->residual_qparams);
}

static qrt_status shape_linear(const qrt_dense_op *op, const qrt_form *x, qrt_form *output)
{
    const qrt_weights_info *w = &op->weights->info;
    if (x->rank < 1 || x->shape[x->rank - 1] != w->inputs)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input has shape %s; the weights take [..., %" PRId64 "]",
                        qrt_format_shape(x->rank, x->shape).data, w->inputs);
    output->shape[x->rank - 1] = w->outputs;
    return qrt_form_row_major(output);
}

static qrt_status shape_conv2d(const qrt_dense_op *op, const qrt_form *x, qrt_form *output)
{
    const qrt_weights_info *w = &op->weights->info;
    if (x->rank != 4 || x->shape[1] != w->inputs * w->groups || !x->shape[2] || !x->shape[3])
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input has shape %s; the weights take [N, %" PRId64
                        ", H, W] with H and W at least 1",
                        qrt_format_shape(x->rank, x->shape).data, w->inputs * w->groups);
    output->shape[1] = w->outputs;
    for (int i = 0; i < 2; i++) {
        const int64_t padded = x->shape[2 + i] + 2 * op->padding[i];
        const int64_t span = (w->kernel[i] - 1) * op->dilation[i] + 1;
        if (padded < span)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the input's %s is %" PRId64 " with its padding; the kernel spans "
                            "%" PRId64,
                            i ? "width" : "height", padded, span);
        output->shape[2 + i] = (padded - span) / op->stride[i] + 1;
    }
    return qrt_form_channels_last(output);
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_dense_op *op = (const qrt_dense_op *)base;
    const qrt_tensor_info *x = &inputs[0]->info;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, QRT_SET(op->in_dtype)));
    QRT_TRY(check_qparams("the input", &x->qparams, &op->in_qparams));
    qrt_form_init(output, op->out_dtype, x->rank, x->shape);
    QRT_TRY((base->type == &qrt_conv2d_class ? shape_conv2d : shape_linear)(op, x, output));
    return inputs[1] ? check_residual(op, &inputs[1]->info, output) : QRT_OK;
}

static qrt_work work(const qrt_op *base, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_weights *weights = ((const qrt_dense_op *)base)->weights;
    /* Products that take as long as one value of an elementwise op. */
    const double per_value = weights->info.dtype == QRT_INT8 ? 4 : 2;
    const size_t operands =
        qrt_form_bytes(&inputs[0]->info) + qrt_form_bytes(&weights->values->info);
    return (qrt_work){.bytes = (double)operands + (inputs[1] ? 2.0 : 1.0) * qrt_form_bytes(output),
                      .values = (double)output->count * (2 + weights->info.depth / per_value)};
}

qrt_dense_extents qrt_dense_extents_of(const qrt_dense_op *op, const qrt_form *x,
                                       const qrt_form *output)
{
    const int64_t pixels = output->count / op->weights->info.outputs;
    if (op->base.type == &qrt_conv2d_class)
        return (qrt_dense_extents){
            x->shape[0], {x->shape[2], x->shape[3]}, {output->shape[2], output->shape[3]},
            pixels,      qrt_form_pitch(x, 1),       qrt_form_pitch(output, 1)};
    const int last = x->rank - 1;
    return (qrt_dense_extents){
        1, {1, pixels}, {1, pixels}, pixels, qrt_form_pitch(x, last), qrt_form_pitch(output, last)};
}

static void destroy(qrt_op *op)
{
    qrt_weights_release(((qrt_dense_op *)op)->weights);
}

#define ATTRIBUTE(name, type, field)                                                               \
    {                                                                                              \
        (name), QRT_ATTRIBUTE_##type, .offset = offsetof(qrt_dense_op, field)                      \
    }
#define COMMON_ATTRIBUTES                                                                          \
    ATTRIBUTE("weights", WEIGHTS, weights), ATTRIBUTE("in_dtype", DTYPE, in_dtype),                \
        ATTRIBUTE("in_qparams", QPARAMS, in_qparams), ATTRIBUTE("out_dtype", DTYPE, out_dtype),    \
        ATTRIBUTE("out_qparams", QPARAMS, base.out_qparams),                                       \
        ATTRIBUTE("residual_qparams", QPARAMS, residual_qparams), ATTRIBUTE("relu", BOOL, relu)

static const qrt_attribute linear_attributes[] = {
    COMMON_ATTRIBUTES, ATTRIBUTE("sums_in_lanes", BOOL, sums_in_lanes), {0}};

static const qrt_attribute dynamic_linear_attributes[] = {
    COMMON_ATTRIBUTES,
    ATTRIBUTE("input_scale", FLOATS, input_scale),
    ATTRIBUTE("input_shift", FLOATS, input_shift),
    {0},
};

static const qrt_attribute conv2d_attributes[] = {
    ATTRIBUTE("stride", INTEGERS, stride_list),
    ATTRIBUTE("padding", INTEGERS, padding_list),
    ATTRIBUTE("dilation", INTEGERS, dilation_list),
    COMMON_ATTRIBUTES,
    {0},
};

#define DENSE_CLASS(title, list, rule, ...)                                                        \
    {                                                                                              \
        .name = (title), .attributes = (list), .input_names = {"x", "residual"},                   \
        .required_inputs = 1, .operands = (rule), .infer = infer, .work = work,                    \
        .destroy = destroy, .role = QRT_ROLE_LAYER, .fuses_relu = true, __VA_ARGS__                \
    }

const qrt_op_class qrt_linear_class =
    DENSE_CLASS("linear", linear_attributes, QRT_PITCHED_ROWS, .dtypes = QRT_DENSE_DTYPES,
                .independent_axis = qrt_leading_axes);
const qrt_op_class qrt_dynamic_linear_class =
    DENSE_CLASS("dynamic_linear", dynamic_linear_attributes, QRT_PITCHED_ROWS,
                .dtypes = QRT_SET(QRT_FLOAT32), .independent_axis = qrt_leading_axes);
const qrt_op_class qrt_conv2d_class =
    DENSE_CLASS("conv2d", conv2d_attributes, QRT_CHANNELS_LAST, .dtypes = QRT_DENSE_DTYPES,
                .channels_second = true, .independent_axis = qrt_first_axis);
