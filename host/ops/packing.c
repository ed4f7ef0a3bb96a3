#include "ops/packing.h"

#include "core/table.h"
#include "core/text.h"

static const char *const rounding_names[] = {"default", "minmax", "mse"};

qrt_status qrt_settle_table_params(const qrt_table_params *params, qrt_table_params *settled)
{
    QRT_TRY(qrt_read_params(params, settled, sizeof *settled));
    if ((size_t)settled->rounding >= QRT_COUNTOF(rounding_names))
        return qrt_fail(QRT_ERR_ARGUMENT, "rounding is %d; it must be a qrt_rounding",
                        (int)settled->rounding);
    if (settled->rounding == QRT_ROUNDING_DEFAULT)
        settled->rounding = QRT_ROUNDING_MSE;
    return qrt_settle_table_dtypes(&settled->dtype, &settled->scale_dtype);
}

qrt_status qrt_check_weights(const qrt_form *weights, qrt_dtype_set dtypes)
{
    QRT_TRY(qrt_check_dtype("the dtype of the weights", weights->dtype, dtypes));
    if (weights->rank != 2 || weights->shape[1] < 1 || weights->shape[1] > QRT_MAX_DIM)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the weights have shape %s; they must be [rows, dim], with dim 1 to %d",
                        qrt_format_shape(weights->rank, weights->shape).data, QRT_MAX_DIM);
    return QRT_OK;
}

qrt_status qrt_row_range_create(qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    *out = qrt_op_alloc(&qrt_row_range_class, sizeof **out);
    return *out ? QRT_OK : QRT_ERR_MEMORY;
}

qrt_status qrt_pack_rows_create(const qrt_table_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    qrt_table_params p;
    QRT_TRY(qrt_settle_table_params(params, &p));
    QRT_TRY(qrt_check_dtype("the dtype of the codes", p.dtype, QRT_ROW_CODES));
    qrt_pack_op *op = qrt_op_alloc(&qrt_pack_rows_class, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->base.dtypes = QRT_SET(p.dtype);
    op->dtype = p.dtype;
    op->scale_dtype = p.scale_dtype;
    op->rounding = p.rounding;
    *out = &op->base;
    return QRT_OK;
}

static qrt_status infer_ranges(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    (void)op;
    QRT_TRY(qrt_check_weights(&inputs[0]->info, QRT_SET(QRT_FLOAT32)));
    qrt_form_init(output, QRT_FLOAT32, 2, (const int64_t[]){inputs[0]->info.shape[0], 2});
    return qrt_form_row_major(output);
}

static qrt_status infer_rows(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_pack_op *pack = (const qrt_pack_op *)op;
    QRT_TRY(infer_ranges(op, inputs, output));
    output->dtype = QRT_UINT8;
    output->shape[1] =
        (int64_t)qrt_row_bytes(pack->dtype, pack->scale_dtype, inputs[0]->info.shape[1]);
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_form *weights = &inputs[0]->info;
    const bool searches =
        op->type == &qrt_pack_rows_class && ((const qrt_pack_op *)op)->rounding == QRT_ROUNDING_MSE;
    const double values = (double)weights->count + 32 * (double)weights->shape[0];
    return (qrt_work){.bytes = (double)(qrt_form_bytes(weights) + qrt_form_bytes(output)),
                      .values = values * (searches ? 80 : 2)};
}

const qrt_op_class qrt_row_range_class = {
    .name = "row_range",
    .dtypes = QRT_SET(QRT_FLOAT32),
    .input_names = {"weights"},
    .required_inputs = 1,
    .infer = infer_ranges,
    .work = work,
};

const qrt_op_class qrt_pack_rows_class = {
    .name = "pack_rows",
    .dtypes = QRT_ROW_CODES,
    .attributes =
        (const qrt_attribute[]){
            {"dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_pack_op, dtype)},
            {"scale_dtype", QRT_ATTRIBUTE_DTYPE, .offset = offsetof(qrt_pack_op, scale_dtype)},
            {"rounding", QRT_ATTRIBUTE_ENUM, .offset = offsetof(qrt_pack_op, rounding),
             .names = rounding_names},
            {0},
        },
    .input_names = {"weights"},
    .required_inputs = 1,
    .infer = infer_rows,
    .work = work,
};
