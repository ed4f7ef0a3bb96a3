#include "graph/quantize/matrix.h"

#include "core/tensor.h"

#include <qrt/quantize.h>

#include <string.h>

qrt_status qrt_matrix_open(qrt_stream *stream, const qrt_tensor *tensor, int axis, qrt_matrix *out)
{
    const qrt_tensor_info *info = &tensor->info;
    const size_t columns = axis < 0 ? 1 : (size_t)info->shape[axis];
    *out = (qrt_matrix){
        .axis = axis, .rows = columns ? (size_t)info->count / columns : 0, .columns = columns};
    qrt_tensor *floats = NULL;
    if (info->dtype != QRT_FLOAT32 && info->dtype != QRT_UINT8)
        QRT_TRY(qrt_qparams_present(&info->qparams)
                    ? qrt_dequantize(stream, tensor, &floats)
                    : qrt_cast(stream, tensor, QRT_FLOAT32, &floats));
    const qrt_tensor *source = floats ? floats : tensor;
    const qrt_status status =
        source->buffer->device ? qrt_tensor_to(stream, source, "cpu", &out->tensor) : QRT_OK;
    if (!source->buffer->device)
        out->tensor = qrt_tensor_retain(source);
    qrt_tensor_release(floats);
    return status;
}

void qrt_matrix_close(qrt_matrix *matrix)
{
    qrt_tensor_release(matrix->tensor);
    matrix->tensor = NULL;
}

size_t qrt_spread_position(size_t index, size_t count, size_t total)
{
    if (count == total)
        return index;
    const uint64_t stretch = total / count, longer = total % count;
    const uint64_t scattered = (index + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    return index * stretch + QRT_MIN(index, longer) +
           (scattered * (stretch + (index < longer)) >> 32);
}

int64_t qrt_matrix_position(const qrt_matrix *matrix, size_t row, size_t column, int axis)
{
    const qrt_tensor_info *x = &matrix->tensor->info;
    if (axis == matrix->axis)
        return (int64_t)column;
    for (int i = x->rank - 1; i > axis; i--)
        row /= i == matrix->axis ? 1 : (size_t)x->shape[i];
    return (int64_t)row % x->shape[axis];
}

void qrt_matrix_read(const qrt_matrix *matrix, size_t row, size_t count, float *out)
{
    const qrt_tensor_info *x = &matrix->tensor->info;
    int64_t first = 0;
    for (int i = 0; i < x->rank; i++)
        first += qrt_matrix_position(matrix, row, 0, i) * x->strides[i];
    const int64_t stride = matrix->axis < 0 ? 0 : x->strides[matrix->axis];
    const float scale = qrt_qparams_present(&x->qparams) ? x->qparams.scale : 1;
    for (size_t i = 0; i < count; i++) {
        const int64_t at = first + stride * (int64_t)qrt_spread_position(i, count, matrix->columns);
        if (x->dtype == QRT_UINT8)
            out[i] = scale * (float)(((const uint8_t *)x->data)[at] - x->qparams.zero_point);
        else
            memcpy(&out[i], (const char *)x->data + at * (int64_t)sizeof *out, sizeof *out);
    }
}
