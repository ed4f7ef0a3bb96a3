#include "ops/resize.h"

#include "core/float_mode.h"
#include "core/text.h"

#include <math.h>
#include <string.h>

/* Positions are then exact in float32. */
#define MAX_SIDE (1 << 24)
/* Sums of lengths and amounts then cannot overflow. */
#define MAX_AMOUNT ((int64_t)1 << 56)

static qrt_status create(const qrt_op_class *type, qrt_dtype dtype, const qrt_qparams *input,
                         qrt_resize_op **out)
{
    qrt_qparams qparams;
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, QRT_MOVED_DTYPES));
    QRT_TRY(qrt_take_qparams("the input", dtype, input, false, &qparams));
    *out = qrt_op_alloc(type, sizeof **out);
    if (!*out)
        return QRT_ERR_MEMORY;
    (*out)->base.out_qparams = qparams;
    (*out)->dtype = dtype;
    return QRT_OK;
}

/* The bits of the element that holds the op's value. */
static qrt_status encode_value(const qrt_resize_op *op, uint64_t *bits)
{
    const qrt_qparams *qparams = &op->base.out_qparams;
    const bool wide = op->dtype == QRT_INT64;
    const double least = wide ? -0x1p63 : qrt_dtypes[op->dtype].lowest;
    const double most = wide ? nextafter(0x1p63, 0) : qrt_dtypes[op->dtype].highest;
    const float narrow = (float)op->value;
    double value = op->value;
    if (op->dtype == QRT_FLOAT32) {
        uint32_t word;
        memcpy(&word, &narrow, sizeof word);
        *bits = word;
        return QRT_OK;
    }
    if (op->dtype == QRT_FLOAT64) {
        memcpy(bits, &value, sizeof value);
        return QRT_OK;
    }
    if (qrt_qparams_present(qparams)) {
        float inverse;
        QRT_TRY(qrt_invert_scale(qparams->scale, &inverse));
        const double steps = isnan(narrow) ? 0 : rintf(narrow * inverse);
        value = fmin(fmax(steps + qparams->zero_point, least), most);
    }
    if (!(value >= least && value <= most && value == rint(value)))
        return qrt_fail(QRT_ERR_ARGUMENT, "the value is %g, which %s cannot hold", value,
                        qrt_dtype_name(op->dtype));
    *bits = (uint64_t)(int64_t)value & UINT64_MAX >> (64 - qrt_dtype_bits(op->dtype));
    return QRT_OK;
}

static qrt_status take_padding(qrt_resize_op *op, const qrt_pad_params *p)
{
    if (p->amount_count % 2 || p->amount_count / 2 > QRT_MAX_RANK)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "there are %zu amounts of padding; give two for each of up to %d axes",
                        p->amount_count, QRT_MAX_RANK);
    for (size_t i = 0; i < p->amount_count; i++) {
        QRT_REQUIRE(p->amounts);
        QRT_TRY(qrt_check_within("an amount of padding", p->amounts[i], -MAX_AMOUNT, MAX_AMOUNT));
        op->amount_storage[i / 2][i % 2] = p->amounts[i];
    }
    op->amounts = (qrt_array){op->amount_storage, p->amount_count};
    op->value = p->value;
    QRT_TRY(encode_value(op, &op->fill));
    for (int bits = qrt_dtype_bits(op->dtype); bits < 64; bits *= 2)
        op->fill |= op->fill << bits;
    return QRT_OK;
}

qrt_status qrt_pad_create(qrt_dtype dtype, const qrt_qparams *input, const qrt_pad_params *params,
                          qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    qrt_pad_params p;
    qrt_resize_op *op;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(create(&qrt_pad_class, dtype, input, &op));
    return qrt_op_complete(take_padding(op, &p), &op->base, out);
}

qrt_status qrt_upsample_nearest2d_create(qrt_dtype dtype, const qrt_qparams *input,
                                         const qrt_upsample_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    qrt_upsample_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    const bool sized = p.output_size[0] || p.output_size[1];
    if (sized == (p.scale_factor[0] != 0 || p.scale_factor[1] != 0))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "upsample_nearest2d takes either an output size or scale factors");
    for (int i = 0; i < 2; i++)
        if (sized)
            QRT_TRY(qrt_check_within("the output size", p.output_size[i], 1, MAX_SIDE));
        else if (!(p.scale_factor[i] > 0 && p.scale_factor[i] <= MAX_SIDE))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "a scale factor is %g; it must be positive, and at most %d",
                            p.scale_factor[i], MAX_SIDE);
    qrt_resize_op *op;
    QRT_TRY(create(&qrt_upsample_nearest2d_class, dtype, input, &op));
    op->upsample = p;
    *out = &op->base;
    return QRT_OK;
}

float qrt_upsample_scale(const qrt_resize_op *op, int side, int64_t from, int64_t to)
{
    const double factor = op->upsample.scale_factor[side];
    return factor == 0 || to == from || to == 2 * from ? (float)from / (float)to
                                                       : (float)(1 / factor);
}

static qrt_status pad_shape(const qrt_resize_op *op, qrt_form *output)
{
    const int count = (int)op->amounts.count / 2;
    if (count > output->rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the padding is for %d axes; the input has rank %d",
                        count, output->rank);
    for (int i = 0; i < count; i++) {
        const int64_t *amounts = op->amount_storage[i];
        int64_t *length = &output->shape[output->rank - 1 - i];
        if (*length + amounts[0] + amounts[1] < 0)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the padding of axis %d is (%" PRId64 ", %" PRId64
                            "), which crops more than its length of %" PRId64,
                            output->rank - 1 - i, amounts[0], amounts[1], *length);
        *length += amounts[0] + amounts[1];
    }
    return QRT_OK;
}

static qrt_status upsample_shape(const qrt_upsample_params *p, qrt_form *output)
{
    if (output->rank != 4)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the input has shape %s; upsample_nearest2d takes [N, C, H, W]",
                        qrt_format_shape(output->rank, output->shape).data);
    for (int i = 0; i < 2; i++) {
        int64_t *side = &output->shape[2 + i];
        QRT_TRY(
            qrt_check_within(i ? "the input's width" : "the input's height", *side, 1, MAX_SIDE));
        *side =
            p->output_size[i] ? p->output_size[i] : (int64_t)((double)*side * p->scale_factor[i]);
        QRT_TRY(
            qrt_check_within(i ? "the output's width" : "the output's height", *side, 1, MAX_SIDE));
    }
    return QRT_OK;
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_resize_op *op = (const qrt_resize_op *)base;
    const qrt_tensor_info *x = &inputs[0]->info;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &base->out_qparams));
    qrt_form_init(output, op->dtype, x->rank, x->shape);
    QRT_TRY(base->type == &qrt_pad_class ? pad_shape(op, output)
                                         : upsample_shape(&op->upsample, output));
    return qrt_form_has_channels_last(x) ? qrt_form_channels_last(output)
                                         : qrt_form_row_major(output);
}

#define FIELD(name) .offset = offsetof(qrt_resize_op, name)

static const qrt_attribute pad_attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)},
    {"amounts", QRT_ATTRIBUTE_INTEGERS, FIELD(amounts)},
    {"value", QRT_ATTRIBUTE_DOUBLE, FIELD(value)},
    {"qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(base.out_qparams)},
    {0},
};

static const qrt_attribute upsample_attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)},
    {"output_size", QRT_ATTRIBUTE_PAIR, FIELD(upsample.output_size)},
    {"height_factor", QRT_ATTRIBUTE_DOUBLE, FIELD(upsample.scale_factor[0])},
    {"width_factor", QRT_ATTRIBUTE_DOUBLE, FIELD(upsample.scale_factor[1])},
    {"qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(base.out_qparams)},
    {0},
};

static int unpadded_axis(const qrt_op *op, const qrt_axis_query *query)
{
    const int64_t *amounts =
        ((const qrt_resize_op *)op)->amount_storage[query->rank - 1 - query->axis];
    return amounts[0] || amounts[1] ? QRT_NO_AXIS : query->axis;
}

#define CLASS(op_name, op_attributes, axis_rule)                                                   \
    {                                                                                              \
        .name = (op_name), .attributes = (op_attributes), .input_names = {"x"},                    \
        .required_inputs = 1, .operands = QRT_EITHER_LAYOUT, .infer = infer,                       \
        .work = qrt_moving_work, .dtypes = QRT_MOVED_DTYPES, .role = QRT_ROLE_MOVER,               \
        .moves_values = true, .independent_axis = (axis_rule)                                      \
    }

const qrt_op_class qrt_pad_class = CLASS("pad", pad_attributes, unpadded_axis);
const qrt_op_class qrt_upsample_nearest2d_class =
    CLASS("upsample_nearest2d", upsample_attributes, qrt_first_axis);
