#include "core/float_mode.h"
#include "core/text.h"
#include "ops/rearrange.h"

#include <qrt/rearrange.h>

#include <stdio.h>

/* Names the input in a message that a check has just set. */
static qrt_status in_input(size_t index, qrt_status status)
{
    if (status == QRT_OK)
        return status;
    char message[QRT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", qrt_last_error());
    return qrt_fail(status, "input %zu: %s", index, message);
}

static qrt_status take_qparams(qrt_cat_op *op, const qrt_qparams *inputs, const qrt_cat_params *p)
{
    const bool quantized = op->in_scales.count;
    qrt_map map = {.function = QRT_FUNCTION_COPY, .dtype = op->dtype};
    for (size_t i = 0; inputs && i < op->base.list_length; i++) {
        QRT_TRY(in_input(
            i, qrt_take_qparams("the tensor", op->dtype, &inputs[i], quantized, map.in_qparams)));
        if (!quantized && qrt_qparams_present(map.in_qparams))
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is quantized, and input 0 is not", i);
        ((float *)op->in_scales.items)[i] = map.in_qparams[0].scale;
        ((int64_t *)op->in_zero_points.items)[i] = map.in_qparams[0].zero_point;
    }
    QRT_TRY(qrt_take_out_qparams(op->dtype, inputs, p->out_scale, p->out_zero_point, inputs,
                                 &op->base.out_qparams));
    float inverse;
    return quantized ? qrt_invert_scale(op->base.out_qparams.scale, &inverse) : QRT_OK;
}

qrt_status qrt_cat_create(qrt_dtype dtype, const qrt_qparams *inputs, size_t count,
                          const qrt_cat_params *params, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    qrt_cat_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_within("the number of inputs", (int64_t)count, 1, QRT_MAX_OPERANDS));
    QRT_TRY(qrt_check_dtype("the inputs' dtype", dtype, QRT_MOVED_DTYPES));
    qrt_cat_op *op = qrt_op_alloc(p.stack ? &qrt_stack_class : &qrt_cat_class,
                                  sizeof *op + count * (sizeof(int64_t) + sizeof(float)));
    if (!op)
        return QRT_ERR_MEMORY;
    const size_t quantized = qrt_qparams_present(inputs) ? count : 0;
    op->base.list_length = count;
    op->dtype = dtype;
    op->axis = p.axis;
    op->in_zero_points = (qrt_array){op + 1, quantized};
    op->in_scales = (qrt_array){(int64_t *)(op + 1) + count, quantized};
    return qrt_op_complete(take_qparams(op, inputs, &p), &op->base, out);
}

/* `axis` is the one whose length may differ, or -1. */
static qrt_status check_input(const qrt_cat_op *op, qrt_tensor *const *inputs, size_t i, int axis)
{
    const qrt_tensor_info *first = &inputs[0]->info, *x = &inputs[i]->info;
    qrt_qparams qparams = {0};
    if (op->in_scales.count) {
        qparams.scale = ((const float *)op->in_scales.items)[i];
        qparams.zero_point = (int32_t)((const int64_t *)op->in_zero_points.items)[i];
    }
    QRT_TRY(in_input(i, qrt_check_operand("the tensor", x, op->dtype, &qparams)));
    bool fits = x->rank == first->rank;
    for (int other = 0; fits && other < x->rank; other++)
        fits = other == axis || x->shape[other] == first->shape[other];
    if (fits)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "input %zu has shape %s, and input 0 has %s; they must %s", i,
                    qrt_format_shape(x->rank, x->shape).data,
                    qrt_format_shape(first->rank, first->shape).data,
                    axis < 0 ? "be equal" : "differ only along the axis");
}

static qrt_status infer_cat(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_cat_op *op = (const qrt_cat_op *)base;
    const qrt_form *first = &inputs[0]->info;
    int axis;
    QRT_TRY(qrt_resolve_axis(op->axis, first->rank, &axis));
    qrt_form_init(output, op->dtype, first->rank, first->shape);
    output->shape[axis] = 0;
    bool channels_last = false;
    for (size_t i = 0; i < base->list_length; i++) {
        QRT_TRY(check_input(op, inputs, i, axis));
        const qrt_form *x = &inputs[i]->info;
        if (__builtin_add_overflow(output->shape[axis], x->shape[axis], &output->shape[axis]))
            output->shape[axis] = INT64_MAX;
        channels_last |= qrt_form_has_channels_last(x) && x->strides[1];
    }
    return channels_last ? qrt_form_channels_last(output) : qrt_form_row_major(output);
}

static qrt_status infer_stack(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_cat_op *op = (const qrt_cat_op *)base;
    const qrt_form *first = &inputs[0]->info;
    int axis;
    QRT_TRY(qrt_check_within("the rank of the inputs", first->rank, 0, QRT_MAX_RANK - 1));
    QRT_TRY(qrt_resolve_axis(op->axis, first->rank + 1, &axis));
    for (size_t i = 0; i < base->list_length; i++)
        QRT_TRY(check_input(op, inputs, i, -1));
    qrt_form_init(output, op->dtype, first->rank + 1, first->shape);
    output->shape[axis] = (int64_t)base->list_length;
    for (int i = axis; i < first->rank; i++)
        output->shape[i + 1] = first->shape[i];
    return qrt_form_row_major(output);
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    const int joined = qrt_cat_axis(op, query->output_rank);
    const int axis = query->axis + (query->output_rank > query->rank && query->axis >= joined);
    return axis == joined ? QRT_NO_AXIS : axis;
}

static const qrt_attribute attributes[] = {
    {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_cat_op, dtype)},
    {"axis", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_cat_op, axis)},
    {"in_scales", QRT_ATTRIBUTE_FLOATS, .offset = offsetof(qrt_cat_op, in_scales)},
    {"in_zero_points", QRT_ATTRIBUTE_INTEGERS, .offset = offsetof(qrt_cat_op, in_zero_points)},
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)},
    {0},
};

const qrt_op_class qrt_cat_class = {.name = "cat",
                                    .dtypes = QRT_MOVED_DTYPES,
                                    .role = QRT_ROLE_JOIN,
                                    .moves_values = true,
                                    .attributes = attributes,
                                    .operands = QRT_ANY_APART,
                                    .infer = infer_cat,
                                    .independent_axis = independent_axis,
                                    .work = qrt_moving_work};

const qrt_op_class qrt_stack_class = {.name = "stack",
                                      .dtypes = QRT_MOVED_DTYPES,
                                      .role = QRT_ROLE_JOIN,
                                      .moves_values = true,
                                      .attributes = attributes,
                                      .operands = QRT_ANY_APART,
                                      .infer = infer_stack,
                                      .independent_axis = independent_axis,
                                      .work = qrt_moving_work};
