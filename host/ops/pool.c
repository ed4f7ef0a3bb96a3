#include "ops/pool.h"

#include "core/float_mode.h"
#include "core/text.h"

#include <string.h>

/* Positions, with padding and dilation, then fit in int32. */
#define MAX_SIDE (1 << 28)
/* A window's codes then sum exactly in int32. */
#define MAX_WINDOW (1 << 23)

static qrt_status refuse_unused(int kind, const qrt_pool2d_params *p)
{
    const bool adaptive = kind >= QRT_ADAPTIVE_MAX_POOL;
    const struct {
        const char *name;
        bool set, used;
    } fields[] = {
        {"kernel", p->kernel[0] || p->kernel[1], !adaptive},
        {"stride", p->stride[0] || p->stride[1], !adaptive},
        {"padding", p->padding[0] || p->padding[1], !adaptive},
        {"ceil_mode", p->ceil_mode, !adaptive},
        {"dilation", p->dilation[0] || p->dilation[1], kind == QRT_MAX_POOL},
        {"output_size", p->output_size[0] || p->output_size[1], adaptive},
        {"exclude_padding", p->exclude_padding, kind == QRT_AVG_POOL},
        {"divisor", p->divisor != 0, kind == QRT_AVG_POOL},
        {"output scale", p->out_scale != 0 || p->out_zero_point,
         kind == QRT_AVG_POOL || kind == QRT_ADAPTIVE_AVG_POOL},
    };
    for (size_t i = 0; i < QRT_COUNTOF(fields); i++)
        if (fields[i].set && !fields[i].used)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no %s", qrt_pool_classes[kind].name,
                            fields[i].name);
    return QRT_OK;
}

static qrt_status complete_axis(int kind, qrt_pool2d_params *p, int i)
{
    p->dilation[i] = p->dilation[i] ? p->dilation[i] : 1;
    if (kind >= QRT_ADAPTIVE_MAX_POOL)
        return qrt_check_within("output_size", p->output_size[i], 0, MAX_SIDE);
    p->stride[i] = p->stride[i] ? p->stride[i] : p->kernel[i];
    QRT_TRY(qrt_check_within("the kernel's size", p->kernel[i], 1, MAX_SIDE));
    QRT_TRY(qrt_check_within("the stride", p->stride[i], 1, MAX_SIDE));
    QRT_TRY(qrt_check_within("the dilation", p->dilation[i], 1, MAX_SIDE / p->kernel[i]));
    return qrt_check_within("the padding", p->padding[i], 0, p->kernel[i] / 2);
}

qrt_status qrt_pool2d_create(const char *name, qrt_dtype dtype, const qrt_qparams *input,
                             const qrt_pool2d_params *params, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    int kind = 0;
    while (strcmp(name, qrt_pool_classes[kind].name) != 0)
        if (++kind == QRT_POOL_KINDS)
            return qrt_fail(QRT_ERR_ARGUMENT, "there is no pooling op named \"%.64s\"", name);
    qrt_pool2d_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, QRT_COMPUTED_DTYPES));
    QRT_TRY(refuse_unused(kind, &p));
    QRT_TRY(complete_axis(kind, &p, 0));
    QRT_TRY(complete_axis(kind, &p, 1));
    QRT_TRY(qrt_check_within("the divisor", p.divisor, 0, INT32_MAX));

    const bool average = kind == QRT_AVG_POOL || kind == QRT_ADAPTIVE_AVG_POOL;
    qrt_qparams from, to;
    QRT_TRY(qrt_take_qparams("the input", dtype, input, average, &from));
    QRT_TRY(qrt_take_out_qparams(dtype, &from, p.out_scale, p.out_zero_point, &from, &to));
    const float factor = qrt_qparams_present(&from) ? from.scale / to.scale : 1;
    QRT_TRY(qrt_check_folded(factor));

    qrt_pool_op *op = qrt_op_alloc(&qrt_pool_classes[kind], sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->base.out_qparams = to;
    op->dtype = dtype;
    op->in_qparams = from;
    op->params = p;
    op->average = average;
    op->factor = factor;
    *out = &op->base;
    return QRT_OK;
}

static qrt_status count_windows(const qrt_pool2d_params *p, int i, int64_t side, int64_t *count)
{
    QRT_TRY(qrt_check_within(i ? "the input's width" : "the input's height", side, 1, MAX_SIDE));
    if (!p->kernel[i]) {
        *count = p->output_size[i] ? p->output_size[i] : side;
        return QRT_OK;
    }
    const int64_t span = (p->kernel[i] - 1) * p->dilation[i] + 1, padded = side + 2 * p->padding[i];
    const int64_t room = padded - span + (p->ceil_mode ? p->stride[i] - 1 : 0);
    if (room < 0)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the window's %s is %" PRId64 "; the padded input's is only %" PRId64,
                        i ? "width" : "height", span, padded);
    *count = room / p->stride[i] + 1;
    *count -= (*count - 1) * p->stride[i] >= side + p->padding[i];
    return QRT_OK;
}

/* The most elements in a window. */
static int64_t window_size(const qrt_pool2d_params *p, const qrt_form *x, const qrt_form *y)
{
    int64_t size = 1;
    for (int i = 0; i < 2; i++) {
        const int64_t side = x->shape[2 + i];
        size *= p->kernel[i] ? p->kernel[i] : QRT_MIN(side / y->shape[2 + i] + 2, side);
    }
    return size;
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_pool_op *op = (const qrt_pool_op *)base;
    const qrt_tensor_info *x = &inputs[0]->info;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &op->in_qparams));
    if (x->rank != 4)
        return qrt_fail(QRT_ERR_ARGUMENT, "the input has shape %s; %s takes [N, C, H, W]",
                        qrt_format_shape(x->rank, x->shape).data, base->type->name);
    qrt_form_init(output, op->dtype, x->rank, x->shape);
    for (int i = 0; i < 2; i++)
        QRT_TRY(count_windows(&op->params, i, x->shape[2 + i], &output->shape[2 + i]));
    if (op->average)
        QRT_TRY(qrt_check_within("the size of a window", window_size(&op->params, x, output), 1,
                                 op->dtype == QRT_FLOAT32 ? INT32_MAX : MAX_WINDOW));
    return qrt_form_has_channels_last(x) ? qrt_form_channels_last(output)
                                         : qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    const int64_t window =
        window_size(&((const qrt_pool_op *)op)->params, &inputs[0]->info, output);
    total.values = (double)output->count * (double)window / 2;
    return total;
}

#define FIELD(name) offsetof(qrt_pool_op, name), NULL

static const qrt_attribute attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)},
    {"kernel", QRT_ATTRIBUTE_PAIR, FIELD(params.kernel)},
    {"stride", QRT_ATTRIBUTE_PAIR, FIELD(params.stride)},
    {"padding", QRT_ATTRIBUTE_PAIR, FIELD(params.padding)},
    {"dilation", QRT_ATTRIBUTE_PAIR, FIELD(params.dilation)},
    {"ceil_mode", QRT_ATTRIBUTE_BOOL, FIELD(params.ceil_mode)},
    {"exclude_padding", QRT_ATTRIBUTE_BOOL, FIELD(params.exclude_padding)},
    {"divisor", QRT_ATTRIBUTE_INTEGER, FIELD(params.divisor)},
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams)},
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(base.out_qparams)},
    {0},
};

static const qrt_attribute adaptive_attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)},
    {"output_size", QRT_ATTRIBUTE_PAIR, FIELD(params.output_size)},
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams)},
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(base.out_qparams)},
    {0},
};

#define CLASS(op_name, op_attributes)                                                              \
    {                                                                                              \
        .name = (op_name), .attributes = (op_attributes), .input_names = {"x"},                    \
        .required_inputs = 1, .operands = QRT_EITHER_LAYOUT, .infer = infer, .work = work          \
    }

const qrt_op_class qrt_pool_classes[] = {
    [QRT_MAX_POOL] = CLASS("max_pool2d", attributes),
    [QRT_AVG_POOL] = CLASS("avg_pool2d", attributes),
    [QRT_ADAPTIVE_MAX_POOL] = CLASS("adaptive_max_pool2d", adaptive_attributes),
    [QRT_ADAPTIVE_AVG_POOL] = CLASS("adaptive_avg_pool2d", adaptive_attributes),
};
