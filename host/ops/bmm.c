#include "core/text.h"
#include "ops/shaping.h"

#include <qrt/bmm.h>

extern const qrt_op_class qrt_bmm_class;

qrt_status qrt_bmm_create(qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    *out = qrt_op_alloc(&qrt_bmm_class, sizeof **out);
    return *out ? QRT_OK : QRT_ERR_MEMORY;
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    (void)op;
    const qrt_form *a = &inputs[0]->info, *b = &inputs[1]->info;
    QRT_TRY(qrt_check_dtype("the dtype of a", a->dtype, QRT_SET(QRT_FLOAT32)));
    QRT_TRY(qrt_check_dtype("the dtype of b", b->dtype, QRT_SET(QRT_FLOAT32)));
    if (a->rank != 3 || b->rank != 3 || a->shape[0] != b->shape[0] || a->shape[2] != b->shape[1])
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "a has shape %s and b has shape %s; they must be [B, M, K] and [B, K, N]",
                        qrt_format_shape(a->rank, a->shape).data,
                        qrt_format_shape(b->rank, b->shape).data);
    qrt_form_init(output, QRT_FLOAT32, 3, (int64_t[]){a->shape[0], a->shape[1], b->shape[2]});
    return qrt_form_row_major(output);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    qrt_keep_shape(s, out);
    out[2] = qrt_operand_shape(s, 1)->lengths[2];
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    (void)op;
    const qrt_form *a = &inputs[0]->info, *b = &inputs[1]->info;
    /* A bare multiply-add costs about half a value. */
    return (qrt_work){.bytes =
                          (double)(qrt_form_bytes(a) + qrt_form_bytes(b) + qrt_form_bytes(output)),
                      .values = (double)output->count * (double)a->shape[2] / 2};
}

const qrt_op_class qrt_bmm_class = {
    .name = "bmm",
    .doc = "Multiplies [B, M, K] by [B, K, N] in float32, with the same bits on every device.\n\n"
           "Transposed views are read in place. Other float dtypes are first cast to float32.",
    .dtypes = QRT_SET(QRT_FLOAT32),
    .input_names = {"a", "b"},
    .required_inputs = 2,
    .operands = QRT_STRIDED_INPUTS,
    .size = sizeof(qrt_op),
    .shape = shape,
    .independent_axis = qrt_first_axis,
    .infer = infer,
    .work = work,
};
