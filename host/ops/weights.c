#include "ops/weights.h"

#include "core/strided_copy.h"
#include "core/tensor.h"
#include "core/text.h"

#include <math.h>
#include <string.h>

static qrt_status read_shape(const qrt_tensor *values, int64_t groups, qrt_weights_info *info)
{
    const qrt_form *form = &values->info;
    QRT_TRY(qrt_check_dtype("the weights' dtype", form->dtype,
                            QRT_SET(QRT_FLOAT32) | QRT_SET(QRT_INT8)));
    if (values->buffer->device)
        return qrt_fail(QRT_ERR_ARGUMENT, "the weights are on %s; they must be on the host",
                        form->device);
    const bool convolves = form->rank == 4;
    if ((form->rank != 2 && !convolves) || !form->count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the weights have shape %s; it must be [outputs, inputs] or [outputs, "
                        "inputs / groups, height, width], and not empty",
                        qrt_format_shape(form->rank, form->shape).data);
    *info = (qrt_weights_info){
        .dtype = form->dtype,
        .rank = form->rank,
        .outputs = form->shape[0],
        .groups = groups ? groups : 1,
        .inputs = form->shape[1],
        .kernel = {convolves ? form->shape[2] : 1, convolves ? form->shape[3] : 1},
        .depth = form->count / form->shape[0]};
    QRT_TRY(qrt_check_within("the number of outputs", info->outputs, 1, INT32_MAX));
    QRT_TRY(qrt_check_within("groups", info->groups, 1, convolves ? info->outputs : 1));
    if (info->outputs % info->groups)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "groups is %" PRId64 "; it must divide the %" PRId64 " outputs", groups,
                        info->outputs);
    if (info->dtype == QRT_INT8 && info->depth > QRT_MAX_DEPTH)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "each output has %" PRId64
                        " weights; the int32 accumulator allows at most %d",
                        info->depth, QRT_MAX_DEPTH);
    return qrt_check_within("the number of weights of an output", info->depth, 1, INT32_MAX);
}

static qrt_status read_scales(const qrt_tensor_info *values, float *scales)
{
    const qrt_qparams *q =
        values->dtype == QRT_INT8 ? &values->qparams : &(qrt_qparams){.scale = 1};
    if (!qrt_qparams_present(q))
        return qrt_fail(QRT_ERR_ARGUMENT, "the weights are int8 but have no scales");
    if (q->channels && q->axis != 0)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the weights have scales on axis %d; they must be on axis 0", q->axis);
    for (int64_t c = 0; c < values->shape[0]; c++) {
        const int32_t zero_point = q->channels ? q->zero_points[c] : q->zero_point;
        if (zero_point)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the weights of output %" PRId64 " have zero point %d; it must be 0", c,
                            zero_point);
        scales[c] = q->channels ? q->scales[c] : q->scale;
    }
    return QRT_OK;
}

static qrt_status check_finite(const char *what, const float *values, int64_t outputs,
                               int64_t depth)
{
    for (int64_t i = 0; i < outputs * depth; i++)
        if (!isfinite(values[i]))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s of output %" PRId64 " is %s; it must be finite",
                            what, i / depth, isnan(values[i]) ? "NaN" : "infinite");
    return QRT_OK;
}

static qrt_status read_bias(const qrt_tensor *given, int64_t outputs, float *bias)
{
    qrt_tensor *array;
    QRT_TRY(qrt_tensor_host_array("the bias", given, 1, QRT_SET(QRT_FLOAT32), &array));
    const int64_t count = array->info.count;
    if (count == outputs)
        memcpy(bias, array->info.data, (size_t)count * sizeof *bias);
    qrt_tensor_release(array);
    if (count != outputs)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the bias has %" PRId64 " values; the weights have %" PRId64 " outputs",
                        count, outputs);
    return check_finite("the bias", bias, outputs, 1);
}

static void sum_magnitudes(qrt_weights *weights)
{
    const qrt_weights_info *info = &weights->info;
    const int8_t *codes = info->values;
    for (int64_t c = 0; c < info->outputs; c++, codes += info->depth) {
        int32_t magnitudes = 0, sum = 0;
        for (int64_t k = 0; k < info->depth; k++) {
            magnitudes += abs(codes[k]);
            sum += codes[k];
        }
        weights->greatest_sum = QRT_MAX(weights->greatest_sum, (magnitudes + abs(sum)) / 2);
        weights->total += magnitudes;
        weights->totals[c] = sum;
    }
}

static qrt_status take_values(qrt_weights *weights, const qrt_tensor *values, bool may_share)
{
    qrt_form form;
    qrt_form_init(&form, values->info.dtype, values->info.rank, values->info.shape);
    QRT_TRY(qrt_form_channels_last(&form));
    if (may_share && qrt_form_same_strides(&values->info, &form)) {
        weights->values = qrt_tensor_retain(values);
        return QRT_OK;
    }
    QRT_TRY(qrt_tensor_alloc(NULL, &form, &weights->values));
    qrt_strided_copy(&values->info, &weights->values->info);
    return QRT_OK;
}

static qrt_status fill(qrt_weights *weights, const qrt_tensor *values, const qrt_tensor *bias,
                       bool may_share)
{
    qrt_weights_info *info = &weights->info;
    info->scales = weights->constants;
    info->bias = weights->constants + info->outputs;
    weights->totals = (int32_t *)(weights->constants + 2 * info->outputs);
    QRT_TRY(read_scales(&values->info, weights->constants));
    if (bias)
        QRT_TRY(read_bias(bias, info->outputs, weights->constants + info->outputs));
    QRT_TRY(take_values(weights, values, may_share));
    info->values = weights->values->info.data;
    if (info->dtype == QRT_FLOAT32)
        return check_finite("a weight", info->values, info->outputs, info->depth);
    sum_magnitudes(weights);
    return QRT_OK;
}

static qrt_status create(const qrt_tensor *values, const qrt_weights_params *params, bool may_share,
                         qrt_weights **out)
{
    qrt_weights_params p;
    qrt_weights_info info;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(read_shape(values, p.groups, &info));
    qrt_weights *weights = qrt_calloc(
        1, sizeof *weights + (3 * (size_t)info.outputs + QRT_TOTALS_SLACK) * sizeof(float));
    if (!weights)
        return QRT_ERR_MEMORY;
    atomic_init(&weights->refs, 1);
    weights->info = info;
    const qrt_status status = fill(weights, values, p.bias, may_share);
    if (status == QRT_OK)
        *out = weights;
    else
        qrt_weights_release(weights);
    return status;
}

qrt_status qrt_weights_create(const qrt_tensor *values, const qrt_weights_params *params,
                              qrt_weights **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(values);
    return create(values, params, false, out);
}

qrt_status qrt_weights_share(const qrt_tensor *values, const qrt_weights_params *params,
                             qrt_weights **out)
{
    return create(values, params, true, out);
}

const qrt_weights_info *qrt_weights_describe(const qrt_weights *weights)
{
    return weights ? &weights->info : NULL;
}

qrt_weights *qrt_weights_retain(const qrt_weights *weights)
{
    if (weights)
        qrt_refs_add(&weights->refs);
    return (qrt_weights *)weights;
}

void qrt_weights_release(qrt_weights *weights)
{
    if (!weights || !qrt_refs_drop(&weights->refs))
        return;
    qrt_cache_clear(&weights->packed);
    qrt_tensor_release(weights->values);
    free(weights);
}
