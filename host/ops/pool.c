#include "ops/pool.h"

#include "core/text.h"
#include "ops/schema.h"
#include "ops/shaping.h"

/* Positions, with padding and dilation, then fit in int32. */
#define MAX_SIDE (1 << 28)
/* A window's codes then sum exactly in int32. */
#define MAX_WINDOW (1 << 23)

/* The public struct has the fields of every pool. */
static qrt_status refuse_unused(const qrt_op_class *type, const qrt_pool2d_params *p)
{
    const struct {
        const char *name;
        bool set;
    } fields[] = {
        {"kernel", p->kernel[0] || p->kernel[1]},
        {"stride", p->stride[0] || p->stride[1]},
        {"padding", p->padding[0] || p->padding[1]},
        {"ceil_mode", p->ceil_mode},
        {"dilation", p->dilation[0] || p->dilation[1]},
        {"output_size", p->output_size[0] || p->output_size[1]},
        {"exclude_padding", p->exclude_padding},
        {"divisor", p->divisor != 0},
        {"output scale", !type->requantizes && (p->out_scale != 0 || p->out_zero_point)},
    };
    for (size_t i = 0; i < QRT_COUNTOF(fields); i++)
        if (fields[i].set && !qrt_find_attribute(type, fields[i].name))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no %s", type->name, fields[i].name);
    return QRT_OK;
}

static qrt_status complete_axis(bool adaptive, qrt_pool2d_params *p, int i)
{
    p->dilation[i] = p->dilation[i] ? p->dilation[i] : 1;
    if (adaptive)
        return qrt_check_within("output_size", p->output_size[i], 0, MAX_SIDE);
    p->stride[i] = p->stride[i] ? p->stride[i] : p->kernel[i];
    QRT_TRY(qrt_check_within("the kernel's size", p->kernel[i], 1, MAX_SIDE));
    QRT_TRY(qrt_check_within("the stride", p->stride[i], 1, MAX_SIDE));
    QRT_TRY(qrt_check_within("the dilation", p->dilation[i], 1, MAX_SIDE / p->kernel[i]));
    return qrt_check_within("the padding", p->padding[i], 0, p->kernel[i] / 2);
}

static qrt_status init(qrt_op *base, const qrt_op_setup *setup)
{
    qrt_pool_op *op = (qrt_pool_op *)base;
    op->dtype = setup->dtypes[0];
    op->average = !base->type->takes_maximum;
    QRT_TRY(qrt_check_dtype("the input's dtype", op->dtype, base->type->dtypes));
    for (int i = 0; i < 2; i++)
        QRT_TRY(complete_axis(!qrt_find_attribute(base->type, "kernel"), &op->params, i));
    QRT_TRY(qrt_check_within("the divisor", op->params.divisor, 0, INT32_MAX));
    const qrt_qparams *from = &op->in_qparams, *to = op->average ? &setup->out_qparams : from;
    QRT_TRY(qrt_take_qparams("the input", op->dtype, setup->qparams, op->average, &op->in_qparams));
    QRT_TRY(
        qrt_take_out_qparams(op->dtype, from, to->scale, to->zero_point, from, &base->out_qparams));
    op->factor = qrt_qparams_present(from) ? from->scale / base->out_qparams.scale : 1;
    return qrt_check_folded(op->factor);
}

qrt_status qrt_pool2d_create(const char *name, qrt_dtype dtype, const qrt_qparams *input,
                             const qrt_pool2d_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    const qrt_op_class *type = qrt_find_op_class(name);
    if (!type || type->init != init)
        return qrt_fail(QRT_ERR_ARGUMENT, "there is no pooling op named \"%.64s\"", name);
    qrt_pool2d_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(refuse_unused(type, &p));
    qrt_pool_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->params = p;
    const qrt_op_setup setup = {
        {dtype},
        {qrt_qparams_or_none(input)},
        .out_qparams = {.scale = p.out_scale, .zero_point = p.out_zero_point}};
    return qrt_op_init(&op->base, &setup, out);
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

static qrt_length symbolic_output_length(qrt_lengths *l, const qrt_pool2d_params *p, int i,
                                         qrt_length side)
{
    if (!p->kernel[i])
        return p->output_size[i] ? qrt_length_number(l, p->output_size[i]) : side;
    const int64_t padding = p->padding[i], reach = (int64_t)(p->kernel[i] - 1) * p->dilation[i];
    /* In ceil mode a window may run past the end, but not start in the padding there. */
    const int64_t more_starts = 2 * padding - reach + (p->ceil_mode ? p->stride[i] - 1 : 0);
    return qrt_length_steps(l, qrt_length_plus(l, side, QRT_MIN(more_starts, padding)),
                            p->stride[i]);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    const qrt_pool_op *op = (const qrt_pool_op *)s->op;
    qrt_keep_shape(s, out);
    for (int i = 0; i < 2; i++)
        out[2 + i] = symbolic_output_length(s->lengths, &op->params, i, out[2 + i]);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    const int64_t window =
        window_size(&((const qrt_pool_op *)op)->params, &inputs[0]->info, output);
    total.values = (double)output->count * (double)window / 2;
    return total;
}

/* clang-format off */
#define FIELD(name, type, ...) {#name, QRT_ATTRIBUTE_##type, offsetof(qrt_pool_op, params.name), __VA_ARGS__}
#define WINDOW \
    FIELD(kernel, PAIR, QRT_REQUIRED, .is_positive = true, .python_name = "kernel_size"), \
    FIELD(stride, PAIR, QRT_OPTIONAL, .is_positive = true, .note = "the kernel"), \
    FIELD(padding, PAIR, .use = QRT_OPTIONAL)
#define DERIVED \
    {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_pool_op, dtype)}, \
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_pool_op, in_qparams)}, \
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)}
/* clang-format on */

static const qrt_attribute max_attributes[] = {
    WINDOW,
    FIELD(dilation, PAIR, QRT_OPTIONAL, 1, .is_positive = true),
    FIELD(ceil_mode, BOOL, .use = QRT_OPTIONAL),
    DERIVED,
    {0},
};

static const qrt_attribute average_attributes[] = {
    WINDOW,
    FIELD(ceil_mode, BOOL, .use = QRT_OPTIONAL),
    FIELD(exclude_padding, BOOL, QRT_OPTIONAL, .python_name = "count_include_pad",
          .is_negated = true),
    FIELD(divisor, INTEGER, QRT_OPTIONAL, .is_positive = true, .python_name = "divisor_override",
          .note = "the window's size"),
    DERIVED,
    {0},
};

static const qrt_attribute adaptive_attributes[] = {
    FIELD(output_size, PAIR, QRT_REQUIRED, .is_positive = true, .note = "0 keeps a length"),
    DERIVED,
    {0},
};

#define POOL(op_name, list, text)                                                                  \
    .name = (op_name), .attributes = (list), .dtypes = QRT_COMPUTED_DTYPES, .input_names = {"x"},  \
    .required_inputs = 1, .operands = QRT_EITHER_LAYOUT, .size = sizeof(qrt_pool_op),              \
    .init = init, .shape = shape, .infer = infer, .work = work, .moves_values = true,              \
    .pools_channels = true, .independent_axis = qrt_first_axis,                                    \
    .doc = text                                                                                    \
        " of [N, C, H, W], as in PyTorch.\n\n"                                                     \
        "`x` holds floats or is a QTensor. The result has its layout, and by default its qparams."
#define MAXIMUM .role = QRT_ROLE_MOVER, .takes_maximum = true
#define AVERAGE .role = QRT_ROLE_FUNCTION, .requantizes = true

const qrt_op_class qrt_max_pool2d_class = {
    POOL("max_pool2d", max_attributes, "The greatest value in each window"), MAXIMUM};
const qrt_op_class qrt_avg_pool2d_class = {
    POOL("avg_pool2d", average_attributes, "The mean of each window"), AVERAGE};
const qrt_op_class qrt_adaptive_max_pool2d_class = {
    POOL("adaptive_max_pool2d", adaptive_attributes,
         "The greatest value in each of `output_size` parts"),
    MAXIMUM};
const qrt_op_class qrt_adaptive_avg_pool2d_class = {
    POOL("adaptive_avg_pool2d", adaptive_attributes, "The mean of each of `output_size` parts"),
    AVERAGE};
