#include "quant/row_runs.h"

#include "core/float_mode.h"

#include <qrt/quantize.h>

#define RUN_BYTES_PER_THREAD ((int64_t)1 << 20)
#define MIN_RUN_ROWS_PER_THREAD 2

/* Some OpenCL devices lack float64, so such weights are narrowed on the host on their way there. */
static qrt_status cast_to_float32(qrt_stream *stream, const qrt_tensor *from, qrt_tensor **to)
{
    qrt_device *named = stream->device;
    const qrt_device *chosen = named ? named : stream->context->forced;
    if (from->info.dtype == QRT_FLOAT64 && chosen && !qrt_device_is_host(chosen))
        stream->device = stream->context->devices[QRT_CPU_INDEX];
    const qrt_status status = qrt_cast(stream, from, QRT_FLOAT32, to);
    stream->device = named;
    return status;
}

/* Gives the run's weights as row-major float32, so that later ops copy nothing. */
static qrt_status read_run(qrt_stream *stream, const qrt_tensor *weights, qrt_row_run *run)
{
    qrt_tensor *rows;
    QRT_TRY(qrt_tensor_slice(weights, 0, run->first, run->first + run->count, &rows));
    qrt_form form = rows->info;
    const bool floats = form.dtype == QRT_FLOAT32;
    if (floats && qrt_form_is_row_major(&form)) {
        run->weights = rows;
        return QRT_OK;
    }
    form.dtype = QRT_FLOAT32;
    qrt_status status = qrt_form_row_major(&form);
    if (status == QRT_OK)
        status = qrt_stream_tensor(stream, rows->buffer->device, &form, &run->weights);
    if (status == QRT_OK)
        status = floats ? qrt_tensor_copy(stream, rows, run->weights)
                        : cast_to_float32(stream, rows, &run->weights);
    qrt_tensor_release(rows);
    return status;
}

qrt_status qrt_walk_runs(qrt_stream *stream, const qrt_tensor *weights,
                         qrt_status (*visit)(qrt_stream *, const qrt_row_run *, void *), void *user)
{
    QRT_DEFAULT_FLOAT_MODE;
    const int64_t rows = weights->info.shape[0];
    const int64_t fitting =
        RUN_BYTES_PER_THREAD / (weights->info.shape[1] * (int64_t)sizeof(float));
    const int64_t step = QRT_MAX(fitting, MIN_RUN_ROWS_PER_THREAD) * qrt_stream_threads(stream);
    qrt_status status = QRT_OK;
    for (int64_t first = 0; first < rows && status == QRT_OK; first += step) {
        qrt_row_run run = {.first = first, .count = QRT_MIN(step, rows - first)};
        status = read_run(stream, weights, &run);
        if (status == QRT_OK)
            status = visit(stream, &run, user);
        qrt_tensor_release(run.weights);
    }
    return status;
}
