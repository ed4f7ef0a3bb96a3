#include "ops/checked_quantize.h"

#include "core/float_mode.h"

#include <qrt/quantize.h>

#include <math.h>

qrt_status qrt_checked_quantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out)
{
    QRT_TRY(qrt_check_dtype("the dtype of a checked quantize", dtype,
                            QRT_SET(QRT_UINT8) | QRT_SET(QRT_INT8)));
    if (qparams->channels)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the qparams have %" PRId64 " channels; a checked quantize has one scale",
                        qparams->channels);
    QRT_TRY(qrt_quantize_create(dtype, qparams, out));
    ((qrt_channel_op *)*out)->checked = true;
    (*out)->record_count = QRT_CHECKED_QUANTIZE_RECORDS;
    return QRT_OK;
}

qrt_sample_check qrt_sample_check_of(const qrt_op *op, const qrt_form *x)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    const size_t samples = x->rank < 2 ? 1 : (size_t)x->shape[0];
    const size_t length = (size_t)x->count / samples;
    const size_t run = samples == 1 ? length : (size_t)x->strides[0];
    return (qrt_sample_check){
        .samples = samples,
        .runs = length / run,
        .run = run,
        .inverse_scale = *(const float *)map->factors.items,
        .least_steps = qrt_dtypes[map->dtype].lowest - op->out_qparams.zero_point,
        .most_steps = qrt_dtypes[map->dtype].highest - op->out_qparams.zero_point,
        .most_squares = (uint64_t)length * QRT_MAX_MEAN_SQUARED_EXCESS,
    };
}

static qrt_status check_sample(const qrt_op *op, const qrt_sample_check *check, const float *x,
                               size_t sample)
{
    const double low = check->least_steps, high = check->most_steps, scale = op->out_qparams.scale;
    float least = INFINITY, greatest = -INFINITY;
    uint64_t squares = 0;
    bool has_outlier = false;
    for (size_t r = 0; r < check->runs; r++)
        for (size_t i = 0; i < check->run; i++) {
            const float value = x[(r * check->samples + sample) * check->run + i];
            if (!isfinite(value))
                return qrt_fail(QRT_ERR_RANGE,
                                "sample %zu holds %g, and the calibrated range is [%g, %g]; "
                                "replace such values, and normalize the input as in calibration",
                                sample, isnan(value) ? NAN : value, low * scale, high * scale);
            const double steps = rintf(value * check->inverse_scale);
            const double excess =
                fmin(fmax(fmax(low - steps, steps - high), 0), QRT_REFUSED_EXCESS);
            has_outlier |= excess == QRT_REFUSED_EXCESS;
            squares += (uint64_t)(excess * excess);
            least = fminf(least, value);
            greatest = fmaxf(greatest, value);
        }
    if (!has_outlier && squares <= check->most_squares)
        return QRT_OK;
    return qrt_fail(QRT_ERR_RANGE,
                    "sample %zu spans [%g, %g], far outside the calibrated range [%g, %g]; "
                    "normalize the input as in calibration, or calibrate on data like this",
                    sample, least, greatest, low * scale, high * scale);
}

qrt_status qrt_diagnose_quantize(const qrt_op *op, qrt_tensor *const *inputs)
{
    QRT_DEFAULT_FLOAT_MODE;
    const qrt_tensor_info *x = &inputs[0]->info;
    if (!x->count)
        return QRT_OK;
    const qrt_sample_check check = qrt_sample_check_of(op, x);
    for (size_t sample = 0; sample < check.samples; sample++)
        QRT_TRY(check_sample(op, &check, x->data, sample));
    return QRT_OK;
}
