/* The oracle of quantize, dequantize, batch_norm, scale_channels and casts. */
#include "cpu_kernels/reference/scalar.h"

#include <math.h>

static size_t channel_of(const qrt_channel_args *a, size_t element)
{
    return element / a->run % a->channels;
}

void qrt_quantize_scalar(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    for (size_t i = begin; i < end; i++) {
        const size_t c = channel_of(a, i);
        const float value = ((const float *)a->x)[i] * a->factors[c];
        const int32_t zero_point = ((const int32_t *)a->terms)[c];
        qrt_scalar_store_code(a->y, a->codes, i, value, zero_point, INT32_MIN);
        if (a->clipped &&
            (float)(qrt_scalar_load_code(a->y, a->codes, i) - zero_point) != rintf(value))
            *a->clipped = true;
    }
}

qrt_excess qrt_excess_scalar(const qrt_excess_args *a, const float *x, size_t count)
{
    qrt_excess total = {0};
    for (size_t i = 0; i < count; i++) {
        const double steps = rintf(x[i] * a->inverse_scale);
        double excess = steps < a->least ? a->least - steps : steps > a->most ? steps - a->most : 0;
        if (isnan(steps) || excess >= a->limit) {
            excess = a->limit;
            total.reaches_limit = true;
        }
        total.squares += (uint64_t)(excess * excess);
    }
    return total;
}

void qrt_dequantize_scalar(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    for (size_t i = begin; i < end; i++) {
        const size_t c = channel_of(a, i);
        const int64_t steps =
            qrt_scalar_load_code(a->x, a->codes, i) - ((const int32_t *)a->terms)[c];
        ((float *)a->y)[i] = (float)steps * a->factors[c];
    }
}

void qrt_batch_norm_scalar(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    for (size_t i = begin; i < end; i++) {
        const size_t c = channel_of(a, i);
        if (a->codes == QRT_F32) {
            const float y =
                fmaf(a->factors[c], ((const float *)a->x)[i], ((const float *)a->terms)[c]);
            ((float *)a->y)[i] = a->lowest == 0 && y < 0 ? 0 : y;
            continue;
        }
        const int64_t steps = qrt_scalar_load_code(a->x, a->codes, i) - a->in_zero_point;
        const float value = fmaf(a->factors[c], (float)steps, ((const float *)a->terms)[c]);
        qrt_scalar_store_code(a->y, a->codes, i, value, a->out_zero_point, a->lowest);
    }
}

void qrt_scale_channels_scalar(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    for (size_t i = begin; i < end; i++) {
        const size_t c = channel_of(a, i);
        const float product = ((const float *)a->x)[i] * a->factors[c];
        ((float *)a->y)[i] = product / ((const float *)a->terms)[c];
    }
}

static int64_t cut_to_integer(double value, qrt_elem type)
{
    const int64_t most = type == QRT_I32 ? INT32_MAX : INT64_MAX;
    if (type == QRT_B8)
        return value != 0;
    if (isnan(value))
        return 0;
    return fabs(value) < (double)most ? (int64_t)value : value < 0 ? -most - 1 : most;
}

void qrt_cast_scalar(const void *cast_args, size_t begin, size_t end)
{
    const qrt_cast_args *a = cast_args;
    const bool from_floats = a->from <= QRT_F64, to_floats = a->to <= QRT_F64;
    for (size_t i = begin; i < end; i++) {
        const int64_t whole = from_floats ? 0 : qrt_scalar_load_code(a->x, a->from, i);
        const double value = from_floats ? qrt_scalar_load_double(a->x, a->from, i) : (double)whole;
        if (a->to == QRT_F64)
            ((double *)a->y)[i] = value;
        else if (to_floats) /* By way of `value`, an int64 would be rounded twice. */
            qrt_scalar_store(a->y, a->to, i,
                             from_floats ? qrt_scalar_load(a->x, a->from, i) : (float)whole);
        else
            qrt_scalar_store_integer(a->y, a->to, i,
                                     from_floats ? cut_to_integer(value, a->to) : whole);
    }
}
