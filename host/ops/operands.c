#include "ops/operands.h"

#include <math.h>

qrt_status qrt_take_qparams(const char *what, qrt_dtype dtype, const qrt_qparams *given,
                            bool needed, qrt_qparams *out)
{
    const bool codes = qrt_dtype_in(dtype, QRT_BYTE_CODES);
    *out = (qrt_qparams){0};
    if (!qrt_qparams_present(given))
        return codes && needed
                   ? qrt_fail(QRT_ERR_ARGUMENT, "%s is %s, so it needs a scale and a zero point",
                              what, qrt_dtype_name(dtype))
                   : QRT_OK;
    if (!codes)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is %s; only uint8 and int8 take a scale here", what,
                        qrt_dtype_name(dtype));
    if (given->channels)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is quantized per channel; this op takes one scale",
                        what);
    *out = (qrt_qparams){.scale = given->scale, .zero_point = given->zero_point};
    return qrt_check_scale(what, dtype, given->scale, given->zero_point);
}

qrt_status qrt_take_out_qparams(qrt_dtype dtype, const qrt_qparams *input, float scale,
                                int32_t zero_point, const qrt_qparams *fallback, qrt_qparams *out)
{
    const qrt_qparams given = {.scale = scale, .zero_point = zero_point};
    const bool quantized = qrt_qparams_present(input);
    if (!quantized && qrt_qparams_present(&given))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the output has scale %g and zero point %d, but the input is not quantized",
                        scale, zero_point);
    return qrt_take_qparams("the output", dtype,
                            quantized && !qrt_qparams_present(&given) ? fallback : &given,
                            quantized, out);
}

qrt_status qrt_check_operand(const char *what, const qrt_tensor_info *tensor, qrt_dtype dtype,
                             const qrt_qparams *qparams)
{
    if (tensor->dtype != dtype)
        return qrt_fail(QRT_ERR_TYPE, "%s's dtype is %s; it must be %s", what,
                        qrt_dtype_name(tensor->dtype), qrt_dtype_name(dtype));
    const qrt_qparams *theirs = &tensor->qparams;
    if (!qrt_qparams_present(theirs) || qrt_qparams_equal(theirs, qparams))
        return QRT_OK;
    if (theirs->channels || qparams->channels)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%s's per-channel qparams are not those that the op was made for", what);
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "%s has scale %g and zero point %d; the op was made for %g and %d", what,
                    theirs->scale, theirs->zero_point, qparams->scale, qparams->zero_point);
}

qrt_status qrt_check_folded(float factor)
{
    if (isfinite(factor))
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "the scales fold to a factor of %g; it must be finite in float32", factor);
}

qrt_status qrt_resolve_axis(int32_t axis, int rank, int *out)
{
    if (axis < -rank || axis >= rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the axis is %d; the tensor has rank %d", axis, rank);
    *out = axis < 0 ? axis + rank : axis;
    return QRT_OK;
}
