/* The one-line calls: create the op, run it, release it. */
#include "core/table.h"
#include "runtime/stream.h"

#include <qrt/qrt.h>

static qrt_status run_once(qrt_stream *stream, qrt_op *op, const qrt_tensor *first,
                           const qrt_tensor *second, const qrt_tensor *third, qrt_tensor **output)
{
    qrt_tensor *const inputs[] = {(qrt_tensor *)first, (qrt_tensor *)second, (qrt_tensor *)third};
    const qrt_status status = qrt_op_run(stream, op, inputs, QRT_COUNTOF(inputs), output);
    qrt_op_release(op);
    return status;
}

static qrt_status require_qparams(const qrt_tensor *x)
{
    QRT_REQUIRE(x);
    QRT_TRY(qrt_check_dtype("the input's dtype", x->info.dtype, QRT_TENSOR_CODES));
    if (!qrt_qparams_present(&x->info.qparams))
        return qrt_fail(QRT_ERR_ARGUMENT, "the input has no scale and zero point");
    return QRT_OK;
}

qrt_status qrt_embedding_bag(qrt_stream *stream, const qrt_table *table,
                             const qrt_bag_params *params, const qrt_tensor *indices,
                             const qrt_tensor *bounds, const qrt_tensor *weights,
                             qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_table_group_create((qrt_table *[]){(qrt_table *)table}, 1, params, &op));
    return run_once(stream, op, indices, bounds, weights, output);
}

qrt_status qrt_embedding(qrt_stream *stream, const qrt_table *table, const qrt_tensor *indices,
                         qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_embedding_create(table, NULL, &op));
    return run_once(stream, op, indices, NULL, NULL, output);
}

qrt_status qrt_table_dequantize(qrt_stream *stream, const qrt_table *table, qrt_tensor **output)
{
    QRT_REQUIRE(table);
    qrt_tensor *indices;
    QRT_TRY(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 1, .shape = &table->info.rows),
        &indices));
    int32_t *every_row = indices->info.data;
    for (int32_t i = 0; i < table->info.rows; i++)
        every_row[i] = i;
    qrt_table *unmapped = NULL;
    qrt_status status = qrt_table_unmapped(table, &unmapped);
    if (status == QRT_OK)
        status = qrt_embedding(stream, unmapped, indices, output);
    qrt_table_release(unmapped);
    qrt_tensor_release(indices);
    return status;
}

qrt_status qrt_quantize(qrt_stream *stream, const qrt_tensor *x, qrt_dtype dtype,
                        const qrt_qparams *qparams, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_quantize_create(dtype, qparams, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_dequantize(qrt_stream *stream, const qrt_tensor *x, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(require_qparams(x));
    QRT_TRY(qrt_dequantize_create(x->info.dtype, &x->info.qparams, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_bmm(qrt_stream *stream, const qrt_tensor *a, const qrt_tensor *b,
                   qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_bmm_create(&op));
    return run_once(stream, op, a, b, NULL, output);
}

qrt_status qrt_cast(qrt_stream *stream, const qrt_tensor *x, qrt_dtype to, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_cast_create(to, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_batch_norm(qrt_stream *stream, const qrt_tensor *x,
                          const qrt_batch_norm_params *params, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(require_qparams(x));
    QRT_TRY(qrt_batch_norm_create(x->info.dtype, &x->info.qparams, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}
