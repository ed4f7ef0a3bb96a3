#include "ops/statistics.h"

#include "core/text.h"

/* Counting one value in its bin takes as long as this many multiply-adds. */
#define COUNTING_COST 10

static qrt_status create(const qrt_op_class *type, int32_t axis, qrt_op **out)
{
    qrt_statistics_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->axis = axis;
    *out = &op->base;
    return QRT_OK;
}

qrt_status qrt_value_range_create(int32_t axis, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    if (axis != QRT_WHOLE_TENSOR)
        QRT_TRY(qrt_check_within("axis", axis, -QRT_MAX_RANK, QRT_MAX_RANK - 1));
    return create(&qrt_value_range_class, axis, out);
}

qrt_status qrt_histogram_create(int32_t exponent, int32_t bins_below, int32_t bins_above,
                                qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_TRY(
        qrt_check_within("exponent", exponent, QRT_MIN_BIN_EXPONENT, QRT_GREATEST_BIN_EXPONENT));
    QRT_TRY(qrt_check_within("bins_below", bins_below, 0, QRT_MAX_BINS));
    QRT_TRY(qrt_check_within("bins_above", bins_above, 1, QRT_MAX_BINS));
    QRT_TRY(create(&qrt_histogram_class, QRT_WHOLE_TENSOR, out));
    qrt_statistics_op *op = (qrt_statistics_op *)*out;
    op->exponent = exponent;
    op->bins_below = bins_below;
    op->bins_above = bins_above;
    return QRT_OK;
}

static int from_first(int32_t axis, const qrt_form *x)
{
    return axis < 0 ? axis + x->rank : axis;
}

qrt_status qrt_count_channels(const qrt_form *x, int32_t axis, int64_t *channels)
{
    *channels = 1;
    if (axis == QRT_WHOLE_TENSOR)
        return QRT_OK;
    if (axis < -x->rank || axis >= x->rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the channel axis is %d; the tensor has shape %s", axis,
                        qrt_format_shape(x->rank, x->shape).data);
    *channels = x->shape[from_first(axis, x)];
    return qrt_check_within("the number of channels", *channels, 0, INT32_MAX);
}

qrt_channel_layout qrt_statistics_layout(const qrt_op *op, const qrt_form *x)
{
    const int32_t axis = ((const qrt_statistics_op *)op)->axis;
    const int64_t channels = axis == QRT_WHOLE_TENSOR ? 1 : x->shape[from_first(axis, x)];
    const int64_t run = channels > 1 && x->count ? x->strides[from_first(axis, x)] : x->count;
    return (qrt_channel_layout){(size_t)channels, (size_t)QRT_MAX(run, 1)};
}

void qrt_join_ranges(float *restrict ranges, const float *restrict more, size_t channels)
{
    for (size_t c = 0; c < channels; c++)
        ranges[c] = QRT_MIN(ranges[c], more[c]);
    for (size_t c = channels; c < 2 * channels; c++)
        ranges[c] = QRT_MAX(ranges[c], more[c]);
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_statistics_op *self = (const qrt_statistics_op *)op;
    int64_t channels;
    QRT_TRY(qrt_check_dtype("the input's dtype", inputs[0]->info.dtype, QRT_FLOATS));
    QRT_TRY(qrt_count_channels(&inputs[0]->info, self->axis, &channels));
    const int64_t words = op->type == &qrt_histogram_class
                              ? QRT_HISTOGRAM_HEAD_WORDS + self->bins_below + self->bins_above
                              : QRT_RANGE_HEAD_WORDS + channels;
    qrt_form_init(output, QRT_INT64, 1, &words);
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_form *x = &inputs[0]->info;
    return (qrt_work){.bytes = (double)(qrt_form_bytes(x) + qrt_form_bytes(output)),
                      .values = (double)x->count *
                                (op->type == &qrt_histogram_class ? COUNTING_COST : 1)};
}

#define INTEGER(field) #field, QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_statistics_op, field)

const qrt_op_class qrt_value_range_class = {
    .name = "value_range",
    .dtypes = QRT_FLOATS,
    .attributes = (const qrt_attribute[]){{INTEGER(axis)}, {0}},
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_GAPLESS_INPUT,
    .infer = infer,
    .work = work,
};

const qrt_op_class qrt_histogram_class = {
    .name = "histogram",
    .dtypes = QRT_FLOATS,
    .attributes =
        (const qrt_attribute[]){
            {INTEGER(exponent)}, {INTEGER(bins_below)}, {INTEGER(bins_above)}, {0}},
    .input_names = {"x"},
    .required_inputs = 1,
    .operands = QRT_GAPLESS_INPUT,
    .infer = infer,
    .work = work,
};
