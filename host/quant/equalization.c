#include "core/float_mode.h"
#include "core/text.h"
#include "quant/observer.h"

#include <qrt/equalization.h>
#include <qrt/quantize.h>

#include <math.h>

/* A scale and its reciprocal are both normal floats. */
#define MIN_SCALE 0x1p-126
#define GREATEST_SCALE 0x1p126

static qrt_status count_columns(const char *name, const qrt_tensor *tensor, int64_t *columns)
{
    const qrt_form *form = &tensor->info;
    if (!qrt_dtype_in(form->dtype, QRT_FLOATS))
        return qrt_fail(QRT_ERR_TYPE, "%s has dtype %s; it must hold floats", name,
                        qrt_dtype_name(form->dtype));
    if (form->rank < 1 || form->shape[form->rank - 1] < 1)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s has shape %s; it must have at least one column", name,
                        qrt_format_shape(form->rank, form->shape).data);
    *columns = form->shape[form->rank - 1];
    return QRT_OK;
}

static qrt_status check_weights(const qrt_tensor *w, int64_t x_columns)
{
    int64_t columns;
    QRT_TRY(count_columns("w", w, &columns));
    if (w->info.rank != 2 || columns != x_columns)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "w has shape %s; it must be [N, %" PRId64 "], with as many columns as x",
                        qrt_format_shape(w->info.rank, w->info.shape).data, x_columns);
    return QRT_OK;
}

static qrt_status column_ranges(qrt_stream *stream, const qrt_tensor *tensor, const char *name,
                                qrt_tensor **out)
{
    qrt_op *op;
    QRT_TRY(qrt_value_range_create(-1, &op));
    const qrt_status status = qrt_run_statistic(stream, op, tensor, name, out);
    qrt_op_release(op);
    return status;
}

/* Float64 holds every ratio of two floats. A column with no finite value has the size -inf. */
static void balance(const float *x, const float *w, size_t columns, float *scales)
{
    for (size_t j = 0; j < columns; j++) {
        const double x_size = QRT_MAX(-x[j], x[columns + j]),
                     w_size = QRT_MAX(-w[j], w[columns + j]);
        const double scale = x_size > 0 && w_size > 0 ? sqrt(w_size / x_size) : 1;
        scales[j] = (float)QRT_MIN(QRT_MAX(scale, MIN_SCALE), GREATEST_SCALE);
    }
}

static qrt_status scale_from_ranges(qrt_stream *stream, const float *x_ranges, const qrt_tensor *w,
                                    qrt_tensor **output)
{
    QRT_DEFAULT_FLOAT_MODE;
    const size_t columns = (size_t)w->info.shape[1];
    qrt_tensor *w_ranges, *scale = NULL;
    QRT_TRY(column_ranges(stream, w, "w", &w_ranges));
    qrt_status status = qrt_host_vector(QRT_FLOAT32, columns, &scale);
    if (status == QRT_OK) {
        balance(x_ranges, qrt_ranges_in(w_ranges), columns, scale->info.data);
        if (*output)
            status = qrt_tensor_copy(stream, scale, *output);
        else
            *output = qrt_tensor_retain(scale);
    }
    qrt_tensor_release(scale);
    qrt_tensor_release(w_ranges);
    return status;
}

qrt_status qrt_equalization_scale(qrt_stream *stream, const qrt_tensor *x, const qrt_tensor *w,
                                  qrt_tensor **output)
{
    QRT_REQUIRE(x);
    QRT_REQUIRE(w);
    QRT_REQUIRE(output);
    int64_t columns;
    qrt_tensor *x_ranges;
    QRT_TRY(count_columns("x", x, &columns));
    QRT_TRY(check_weights(w, columns));
    QRT_TRY(column_ranges(stream, x, "x", &x_ranges));
    const qrt_status status = scale_from_ranges(stream, qrt_ranges_in(x_ranges), w, output);
    qrt_tensor_release(x_ranges);
    return status;
}

qrt_status qrt_equalization_scale_observed(qrt_stream *stream, qrt_observer *x, const qrt_tensor *w,
                                           qrt_tensor **output)
{
    QRT_REQUIRE(x);
    QRT_REQUIRE(w);
    QRT_REQUIRE(output);
    if (x->params.kind != QRT_OBSERVER_PER_CHANNEL)
        return qrt_fail(QRT_ERR_TYPE, "the observer of x is per tensor; it must be per channel");
    QRT_LOCK_OBSERVER(x);
    if (!x->channels)
        return qrt_fail(QRT_ERR_ARGUMENT, "the observer of x has not seen a batch");
    QRT_TRY(check_weights(w, (int64_t)x->channels));
    return scale_from_ranges(stream, x->ranges, w, output);
}

static qrt_status create_scaling(qrt_stream *stream, const qrt_tensor *x, const qrt_tensor *scale,
                                 bool divide, qrt_op **out)
{
    const char *name = divide ? "w" : "x";
    int64_t columns;
    QRT_TRY(count_columns(name, x, &columns));
    QRT_TRY(qrt_check_dtype("the scale's dtype", scale->info.dtype, QRT_SET(QRT_FLOAT32)));
    if (scale->info.rank != 1 || scale->info.count != columns)
        return qrt_fail(QRT_ERR_ARGUMENT, "the scale has shape %s; %s has %" PRId64 " columns",
                        qrt_format_shape(scale->info.rank, scale->info.shape).data, name, columns);
    qrt_tensor *copy;
    QRT_TRY(qrt_tensor_to(stream, scale, "cpu", &copy));
    const float *scales = copy->info.data;
    const qrt_status status = qrt_scale_channels_create(
        x->info.rank - 1, columns, divide ? NULL : scales, divide ? scales : NULL, out);
    qrt_tensor_release(copy);
    return status;
}

static qrt_status scale_columns(qrt_stream *stream, const qrt_tensor *x, const qrt_tensor *scale,
                                bool divide, qrt_tensor **output)
{
    qrt_op *op;
    qrt_tensor *cast = NULL;
    QRT_TRY(create_scaling(stream, x, scale, divide, &op));
    qrt_status status =
        x->info.dtype == QRT_FLOAT32 ? QRT_OK : qrt_cast(stream, x, QRT_FLOAT32, &cast);
    if (status == QRT_OK)
        status = qrt_op_run(stream, op, (qrt_tensor *[]){cast ? cast : (qrt_tensor *)x}, 1, output);
    qrt_tensor_release(cast);
    qrt_op_release(op);
    return status;
}

qrt_status qrt_equalize_input(qrt_stream *stream, const qrt_tensor *x, const qrt_tensor *scale,
                              qrt_tensor **output)
{
    QRT_REQUIRE(x);
    QRT_REQUIRE(scale);
    return scale_columns(stream, x, scale, false, output);
}

qrt_status qrt_equalize_weights(qrt_stream *stream, const qrt_tensor *w, const qrt_tensor *scale,
                                qrt_tensor **output)
{
    QRT_REQUIRE(w);
    QRT_REQUIRE(scale);
    return scale_columns(stream, w, scale, true, output);
}
