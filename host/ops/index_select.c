#include "core/text.h"
#include "ops/along_axis.h"
#include "ops/rearrange.h"
#include "ops/shaping.h"

#include <qrt/rearrange.h>

static qrt_status init(qrt_op *op, const qrt_op_setup *setup)
{
    const qrt_dtype dtype = ((qrt_index_select_op *)op)->dtype = setup->dtypes[0];
    op->record_count = 1;
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, op->type->dtypes));
    return qrt_take_qparams("the input", dtype, setup->qparams, false, &op->out_qparams);
}

qrt_status qrt_index_select_create(qrt_dtype dtype, const qrt_qparams *input, int32_t axis,
                                   qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    qrt_index_select_op *op = qrt_op_alloc(&qrt_index_select_class, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->axis = axis;
    return qrt_op_init(&op->base, &(qrt_op_setup){{dtype}, .qparams = {qrt_qparams_or_none(input)}},
                       out);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    const int32_t axis = ((const qrt_index_select_op *)s->op)->axis;
    qrt_keep_shape(s, out);
    out[axis < 0 ? axis + s->example->rank : axis] = qrt_operand_shape(s, 1)->lengths[0];
}

qrt_selection qrt_selection_of(const qrt_op *op, const qrt_form *x)
{
    const int32_t given = ((const qrt_index_select_op *)op)->axis;
    const int axis = given < 0 ? given + x->rank : given;
    qrt_selection selection = {axis, 1, (size_t)x->shape[axis], qrt_dtype_bytes(x->dtype)};
    for (int i = 0; i < x->rank; i++)
        if (i != axis)
            *(i < axis ? &selection.outer : &selection.run_bytes) *= (size_t)x->shape[i];
    return selection;
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_index_select_op *op = (const qrt_index_select_op *)base;
    const qrt_tensor_info *x = &inputs[0]->info, *indices = &inputs[1]->info;
    int axis;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &base->out_qparams));
    QRT_TRY(qrt_resolve_axis(op->axis, x->rank, &axis));
    QRT_TRY(qrt_check_dtype("the indices' dtype", indices->dtype, QRT_INDEX_DTYPES));
    if (indices->rank != 1)
        return qrt_fail(QRT_ERR_ARGUMENT, "the indices have shape %s; they must have rank 1",
                        qrt_format_shape(indices->rank, indices->shape).data);
    qrt_form_init(output, op->dtype, x->rank, x->shape);
    output->shape[axis] = indices->count;
    return qrt_form_row_major(output);
}

static qrt_status diagnose(const qrt_op *op, qrt_tensor *const *inputs)
{
    const qrt_tensor_info *indices = &inputs[1]->info;
    const size_t length = qrt_selection_of(op, &inputs[0]->info).length;
    for (int64_t i = 0; i < indices->count; i++) {
        const int64_t index = qrt_integer_at(indices->data, indices->dtype, i);
        if ((uint64_t)index >= length)
            return qrt_fail(QRT_ERR_INDEX,
                            "indices[%" PRId64 "] is %" PRId64 "; the axis has length %zu", i,
                            index, length);
    }
    return QRT_OK;
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    const int32_t given = ((const qrt_index_select_op *)op)->axis;
    return query->input == 1 ? qrt_axis_from_first(given, query->output_rank)
                             : qrt_axis_unless(query, given);
}

const qrt_op_class qrt_index_select_class = {
    .name = "index_select",
    .dtypes = QRT_MOVED_DTYPES,
    .attributes =
        (const qrt_attribute[]){
            {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_index_select_op, dtype)},
            {"axis", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_index_select_op, axis),
             .use = QRT_REQUIRED},
            {"qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)},
            {0},
        },
    .input_names = {"x", "indices"},
    .required_inputs = 2,
    .operands = QRT_STRIDED_FIRST,
    .size = sizeof(qrt_index_select_op),
    .init = init,
    .shape = shape,
    .index_inputs = 1u << 1,
    .role = QRT_ROLE_MOVER,
    .moves_values = true,
    .independent_axis = independent_axis,
    .infer = infer,
    .work = qrt_moving_work,
    .diagnose = diagnose,
};
