/* The one-line calls: create the op, run it, release it. */
#include "core/reshape.h"
#include "core/table.h"
#include "runtime/stream/stream.h"

#include <qrt/qrt.h>

static qrt_status run_once(qrt_stream *stream, qrt_op *op, const qrt_tensor *first,
                           const qrt_tensor *second, const qrt_tensor *third, qrt_tensor **output)
{
    qrt_tensor *const inputs[] = {(qrt_tensor *)first, (qrt_tensor *)second, (qrt_tensor *)third};
    const qrt_status status = qrt_op_run(stream, op, inputs, QRT_COUNTOF(inputs), output);
    qrt_op_release(op);
    return status;
}

qrt_status qrt_op_call(qrt_stream *stream, const qrt_op_params *params, qrt_tensor **output)
{
    qrt_op_params p;
    qrt_op *op;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_op_create(&p, &op));
    const qrt_status status = qrt_op_run(stream, op, p.inputs, p.input_count, output);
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

qrt_status qrt_table_product(qrt_stream *stream, const qrt_table *table, const qrt_tensor *queries,
                             qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_table_product_create(table, &op));
    return run_once(stream, op, queries, NULL, NULL, output);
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
    QRT_REQUIRE(x);
    if (x->info.dtype != QRT_FLOAT32)
        QRT_TRY(require_qparams(x));
    QRT_TRY(qrt_batch_norm_create(x->info.dtype, &x->info.qparams, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_elementwise(qrt_stream *stream, const char *name, const qrt_tensor *a,
                           const qrt_tensor *b, const qrt_elementwise_params *params,
                           qrt_tensor **output)
{
    QRT_REQUIRE(a);
    if (b)
        QRT_TRY(qrt_check_dtype("input b's dtype", b->info.dtype, QRT_SET(a->info.dtype)));
    const qrt_qparams qparams[] = {a->info.qparams, (b ? b : a)->info.qparams};
    qrt_op *op;
    QRT_TRY(qrt_elementwise_create(name, a->info.dtype, qparams, params, &op));
    return run_once(stream, op, a, b, NULL, output);
}

qrt_status qrt_where(qrt_stream *stream, const qrt_tensor *condition, const qrt_tensor *a,
                     const qrt_tensor *b, qrt_tensor **output)
{
    QRT_REQUIRE(a);
    qrt_op *op;
    QRT_TRY(qrt_elementwise_create("where", a->info.dtype, NULL, NULL, &op));
    return run_once(stream, op, condition, a, b, output);
}

qrt_status qrt_reduce(qrt_stream *stream, const char *name, const qrt_tensor *x,
                      const qrt_reduce_params *params, qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_reduce_create(name, x->info.dtype, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_cumsum(qrt_stream *stream, const qrt_tensor *x, int32_t axis, qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_cumsum_create(x->info.dtype, axis, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_softmax(qrt_stream *stream, const qrt_tensor *x, int32_t axis, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_softmax_create(axis, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_layer_norm(qrt_stream *stream, const qrt_tensor *x, int32_t axis_count,
                          const qrt_tensor *weight, const qrt_tensor *bias, float eps,
                          qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_layer_norm_create(axis_count, eps, &op));
    return run_once(stream, op, x, weight, bias, output);
}

qrt_status qrt_pad(qrt_stream *stream, const qrt_tensor *x, const qrt_pad_params *params,
                   qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_pad_create(x->info.dtype, &x->info.qparams, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_upsample_nearest2d(qrt_stream *stream, const qrt_tensor *x,
                                  const qrt_upsample_params *params, qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_upsample_nearest2d_create(x->info.dtype, &x->info.qparams, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_pool2d(qrt_stream *stream, const char *name, const qrt_tensor *x,
                      const qrt_pool2d_params *params, qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_pool2d_create(name, x->info.dtype, &x->info.qparams, params, &op));
    return run_once(stream, op, x, NULL, NULL, output);
}

qrt_status qrt_cat(qrt_stream *stream, qrt_tensor *const *inputs, size_t count,
                   const qrt_cat_params *params, qrt_tensor **output)
{
    QRT_TRY(qrt_check_within("the number of inputs", (int64_t)count, 1, QRT_MAX_OPERANDS));
    QRT_REQUIRE(inputs);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i])
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is NULL", i);
        if (inputs[i]->info.dtype != inputs[0]->info.dtype)
            return qrt_fail(QRT_ERR_TYPE, "input %zu is %s, and input 0 is %s", i,
                            qrt_dtype_name(inputs[i]->info.dtype),
                            qrt_dtype_name(inputs[0]->info.dtype));
    }
    qrt_qparams *qparams = qrt_malloc(count, sizeof *qparams);
    if (!qparams)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        qparams[i] = inputs[i]->info.qparams;
    qrt_op *op;
    qrt_status status = qrt_cat_create(inputs[0]->info.dtype, qparams, count, params, &op);
    free(qparams);
    if (status == QRT_OK)
        status = qrt_op_run(stream, op, inputs, count, output);
    qrt_op_release(op);
    return status;
}

qrt_status qrt_index_select(qrt_stream *stream, const qrt_tensor *x, int32_t axis,
                            const qrt_tensor *indices, qrt_tensor **output)
{
    QRT_REQUIRE(x);
    qrt_op *op;
    QRT_TRY(qrt_index_select_create(x->info.dtype, &x->info.qparams, axis, &op));
    return run_once(stream, op, x, indices, NULL, output);
}

qrt_status qrt_reshape(qrt_stream *stream, const qrt_tensor *x, int rank, const int64_t *shape,
                       qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(x);
    qrt_form form;
    QRT_TRY(qrt_form_reshaped(&x->info, rank, shape, &form));
    if (qrt_form_restride(&x->info, &form))
        return qrt_tensor_reshape(x, rank, shape, out);
    qrt_tensor *copy = NULL;
    QRT_TRY(qrt_elementwise(stream, "copy", x, NULL, NULL, &copy));
    const qrt_status status = qrt_tensor_reshape(copy, rank, shape, out);
    qrt_tensor_release(copy);
    return status;
}
