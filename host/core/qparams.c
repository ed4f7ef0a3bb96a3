#include "core/qparams.h"

#include "core/dtype.h"
#include "core/float_mode.h"
#include "core/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct qrt_qparam_block {
    qrt_refs refs;
    float scales[]; /* The zero points follow. */
};

static bool is_valid(qrt_dtype dtype, float scale, int32_t zero_point)
{
    return isfinite(scale) && scale > 0 && zero_point >= qrt_dtypes[dtype].lowest &&
           zero_point <= qrt_dtypes[dtype].highest;
}

qrt_status qrt_check_scale(const char *what, qrt_dtype dtype, float scale, int32_t zero_point)
{
    if (is_valid(dtype, scale, zero_point))
        return QRT_OK;
    if (!is_valid(dtype, scale, 0))
        return qrt_fail(QRT_ERR_ARGUMENT, "%s scale is %g; it must be positive and finite", what,
                        scale);
    const qrt_dtype_traits *codes = &qrt_dtypes[dtype];
    return qrt_fail(QRT_ERR_ARGUMENT, "%s zero point is %d; %s allows %d to %d", what, zero_point,
                    codes->name, codes->lowest, codes->highest);
}

static qrt_status check_channels(const qrt_qparams *qparams, qrt_dtype dtype)
{
    if (qparams->channels < 0 || qparams->channels > INT32_MAX)
        return qrt_fail(QRT_ERR_ARGUMENT, "qparams have %" PRId64 " channels; 1 to %d are allowed",
                        qparams->channels, INT32_MAX);
    QRT_REQUIRE(qparams->scales);
    for (int64_t c = 0; c < qparams->channels; c++) {
        const int32_t zero_point = qparams->zero_points ? qparams->zero_points[c] : 0;
        if (!is_valid(dtype, qparams->scales[c], zero_point)) {
            char what[48];
            snprintf(what, sizeof what, "channel %" PRId64 "'s", c);
            return qrt_check_scale(what, dtype, qparams->scales[c], zero_point);
        }
    }
    return QRT_OK;
}

qrt_status qrt_qparams_copy(const qrt_qparams *from, qrt_dtype dtype, qrt_qparams *to,
                            qrt_qparam_block **block)
{
    QRT_DEFAULT_FLOAT_MODE;
    *block = NULL;
    QRT_TRY(qrt_check_dtype("the dtype of the codes", dtype, QRT_TENSOR_CODES));
    if (!from->channels) {
        *to = (qrt_qparams){.scale = from->scale, .zero_point = from->zero_point};
        return qrt_check_scale("the", dtype, from->scale, from->zero_point);
    }
    QRT_TRY(check_channels(from, dtype));
    const size_t bytes = (size_t)from->channels * sizeof(float);
    qrt_qparam_block *arrays = qrt_calloc(1, sizeof *arrays + 2 * bytes);
    if (!arrays)
        return QRT_ERR_MEMORY;
    atomic_init(&arrays->refs, 1);
    void *zero_points = arrays->scales + from->channels;
    memcpy(arrays->scales, from->scales, bytes);
    if (from->zero_points)
        memcpy(zero_points, from->zero_points, bytes);
    *to = (qrt_qparams){.channels = from->channels,
                        .axis = from->axis,
                        .scales = arrays->scales,
                        .zero_points = zero_points};
    *block = arrays;
    return QRT_OK;
}

qrt_status qrt_qparams_fit(const qrt_qparams *qparams, int rank, const int64_t *shape)
{
    if (!qparams->channels)
        return QRT_OK;
    if (qparams->axis < 0 || qparams->axis >= rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the channel axis is %d; the tensor has rank %d",
                        qparams->axis, rank);
    if (shape[qparams->axis] != qparams->channels)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "there are scales for %" PRId64
                        " channels; axis %d of shape %s has %" PRId64,
                        qparams->channels, qparams->axis, qrt_format_shape(rank, shape).data,
                        shape[qparams->axis]);
    return QRT_OK;
}

bool qrt_qparams_equal(const qrt_qparams *a, const qrt_qparams *b)
{
    if (!a->channels || a->channels != b->channels)
        return a->channels == b->channels && a->scale == b->scale && a->zero_point == b->zero_point;
    const size_t bytes = (size_t)a->channels * sizeof(float);
    return a->axis == b->axis && memcmp(a->scales, b->scales, bytes) == 0 &&
           memcmp(a->zero_points, b->zero_points, bytes) == 0;
}

qrt_qparam_block *qrt_qparam_block_retain(qrt_qparam_block *block)
{
    if (block)
        qrt_refs_add(&block->refs);
    return block;
}

void qrt_qparam_block_release(qrt_qparam_block *block)
{
    if (block && qrt_refs_drop(&block->refs))
        free(block);
}
