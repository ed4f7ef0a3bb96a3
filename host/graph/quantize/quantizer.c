/* Preparing and releasing a quantizer. */
#include "core/float_mode.h"
#include "graph/quantize/strata.h"
#include "quant/observer.h"
#include "runtime/stream/stream.h"

#include <math.h>

#define DEFAULT_SAMPLE_BYTES ((size_t)16 << 20)

static qrt_status prepare(qrt_quantizer *quantizer, qrt_stream *stream)
{
    qrt_quantizer_params *params = &quantizer->params;
    if (!(params->min_snr_db >= 0 && params->min_snr_db < INFINITY))
        return qrt_fail(QRT_ERR_ARGUMENT, "min_snr_db is %g; it must be finite and not negative",
                        params->min_snr_db);
    params->table_bits = params->table_bits ? params->table_bits : QRT_DEFAULT_TABLE_BITS;
    quantizer->graph = quantizer->model->graph;
    quantizer->last = (qrt_value)quantizer->graph->info.node_count;
    quantizer->sample.most_bytes = quantizer->held_out.most_bytes =
        params->sample_bytes ? params->sample_bytes : DEFAULT_SAMPLE_BYTES;
    quantizer->subjects = qrt_calloc(quantizer->last + 1, sizeof(qrt_subject));
    if (!quantizer->subjects)
        return QRT_ERR_MEMORY;
    QRT_TRY(qrt_assign_roles(quantizer));
    QRT_TRY(qrt_apply_rules(quantizer, params));
    params->rules = NULL; /* The rules belong to the caller, and are not kept. */
    QRT_TRY(qrt_session_create(quantizer->model, stream, &quantizer->session));
    quantizer->stream = qrt_session_stream(quantizer->session);
    QRT_TRY(qrt_stream_create(quantizer->stream->context, "cpu", &quantizer->host));
    QRT_TRY(qrt_stream_set_threads(quantizer->host, 1));
    return qrt_place_observers(quantizer);
}

qrt_status qrt_quantizer_create(const qrt_model *model, qrt_stream *stream,
                                const qrt_quantizer_params *params, qrt_quantizer **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    qrt_quantizer *quantizer = qrt_calloc(1, sizeof *quantizer);
    if (!quantizer)
        return QRT_ERR_MEMORY;
    quantizer->model = qrt_model_retain(model);
    qrt_status status = qrt_read_params(params, &quantizer->params, sizeof quantizer->params);
    if (status == QRT_OK)
        status = prepare(quantizer, stream);
    if (status == QRT_OK)
        *out = quantizer;
    else
        qrt_quantizer_release(quantizer);
    return status;
}

qrt_status qrt_report_progress(const qrt_quantizer *quantizer, const char *stage, size_t done,
                               size_t total)
{
    const qrt_quantizer_params *params = &quantizer->params;
    if (!params->progress || params->progress(params->user, stage, done, total))
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "the progress callback stopped the quantizer");
}

void qrt_quantizer_release(qrt_quantizer *quantizer)
{
    if (!quantizer)
        return;
    for (qrt_value v = 1; quantizer->subjects && v <= quantizer->last; v++) {
        qrt_observer_release(quantizer->subjects[v].observer);
        qrt_table_release(quantizer->subjects[v].table);
        free(quantizer->subjects[v].channels);
        qrt_strata_free(quantizer->subjects[v].strata);
        qrt_reservoir_clear(&quantizer->subjects[v].reservoir);
    }
    free(quantizer->subjects);
    qrt_sample_clear(&quantizer->sample);
    qrt_sample_clear(&quantizer->held_out);
    qrt_stream_release(quantizer->host);
    qrt_session_release(quantizer->session);
    qrt_model_release(quantizer->model);
    free(quantizer);
}

qrt_status qrt_quantize_model(const qrt_model *model, qrt_stream *stream,
                              const qrt_quantizer_params *params, qrt_tensor *const *batches,
                              size_t batch_count, qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    if (batch_count)
        QRT_REQUIRE(batches);
    qrt_quantizer *quantizer;
    QRT_TRY(qrt_quantizer_create(model, stream, params, &quantizer));
    const size_t inputs = model->graph->info.input_count;
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < batch_count && status == QRT_OK; i++) {
        status = qrt_quantizer_calibrate(quantizer, batches + i * inputs, inputs);
        if (status == QRT_OK)
            status = qrt_report_progress(quantizer, "calibrating", i + 1, batch_count);
    }
    if (status == QRT_OK)
        status = qrt_quantizer_convert(quantizer, out);
    qrt_quantizer_release(quantizer);
    return status;
}
