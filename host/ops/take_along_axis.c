#include "ops/take_along_axis.h"

#include "core/text.h"
#include "ops/shaping.h"

static qrt_status init(qrt_op *op, const qrt_op_setup *setup)
{
    const qrt_dtype dtype = ((qrt_take_op *)op)->dtype = setup->dtypes[0];
    op->record_count = 1;
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, op->type->dtypes));
    return qrt_take_qparams("the input", dtype, setup->qparams, false, &op->out_qparams);
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_take_op *op = (const qrt_take_op *)base;
    const qrt_tensor_info *x = &inputs[0]->info, *indices = &inputs[1]->info;
    int axis;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &base->out_qparams));
    QRT_TRY(qrt_resolve_axis(op->axis, x->rank, &axis));
    QRT_TRY(qrt_check_dtype("the indices' dtype", indices->dtype, QRT_INDEX_DTYPES));
    bool fits = indices->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = i == axis || indices->shape[i] == x->shape[i];
    if (!fits)
        return qrt_fail(
            QRT_ERR_ARGUMENT,
            "the indices have shape %s, and the input has %s; they must differ only along axis %d",
            qrt_format_shape(indices->rank, indices->shape).data,
            qrt_format_shape(x->rank, x->shape).data, axis);
    qrt_form_init(output, op->dtype, indices->rank, indices->shape);
    return qrt_form_row_major(output);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    const int axis = qrt_axis_from_first(((const qrt_take_op *)s->op)->axis, s->example->rank);
    qrt_keep_shape(s, out);
    out[axis] = qrt_operand_shape(s, 1)->lengths[axis];
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    return query->input == 1 ? query->axis
                             : qrt_axis_unless(query, ((const qrt_take_op *)op)->axis);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_moving_work(op, inputs, output);
    total.bytes += (double)qrt_form_bytes(&inputs[1]->info);
    total.values *= 12; /* Each element takes a scalar load. */
    return total;
}

static qrt_status diagnose(const qrt_op *op, qrt_tensor *const *inputs)
{
    const qrt_tensor_info *indices = &inputs[1]->info;
    const size_t length = qrt_view_along(&inputs[0]->info, ((const qrt_take_op *)op)->axis).length;
    for (int64_t i = 0; i < indices->count; i++) {
        const int64_t index = qrt_integer_at(indices->data, indices->dtype, i);
        if ((uint64_t)index >= length)
            return qrt_fail(QRT_ERR_INDEX,
                            "element %" PRId64 " of indices is %" PRId64
                            "; the axis has length %zu",
                            i, index, length);
    }
    return QRT_OK;
}

static const qrt_attribute attributes[] = {
    {"axis", QRT_ATTRIBUTE_INTEGER, offsetof(qrt_take_op, axis), QRT_OPTIONAL, .fallback = -1},
    {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_take_op, dtype)},
    {0},
};

const qrt_op_class qrt_take_along_axis_class = {
    .name = "take_along_axis",
    .doc = "The values that `indices` names along one axis, as torch.gather() takes them.\n\n"
           "On the other axes, `indices` has the lengths of `x`.",
    .dtypes = QRT_MOVED_DTYPES,
    .attributes = attributes,
    .input_names = {"x", "indices"},
    .required_inputs = 2,
    .index_inputs = 1u << 1,
    .keeps_float64 = true,
    .size = sizeof(qrt_take_op),
    .role = QRT_ROLE_MOVER,
    .moves_values = true,
    .init = init,
    .shape = shape,
    .independent_axis = independent_axis,
    .infer = infer,
    .work = work,
    .diagnose = diagnose,
};
