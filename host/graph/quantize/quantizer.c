/* Preparing and converting. */
#include "core/float_mode.h"
#include "graph/quantize/trial.h"
#include "quant/observer.h"
#include "runtime/stream.h"

#include <math.h>

#define DEFAULT_TABLE_BITS 8
#define DEFAULT_SAMPLE_BYTES ((size_t)4 << 20)
/* Depthwise layers stay float if the outputs are below the first, and gain the second by it. */
#define POOR_SNR_DB 20
#define DEPTHWISE_GAIN_DB 6

static qrt_status prepare(qrt_quantizer *quantizer, qrt_stream *stream)
{
    qrt_quantizer_params *params = &quantizer->params;
    if (!(params->min_snr_db >= 0 && params->min_snr_db < INFINITY))
        return qrt_fail(QRT_ERR_ARGUMENT, "min_snr_db is %g; it must be finite and not negative",
                        params->min_snr_db);
    params->table_bits = params->table_bits ? params->table_bits : DEFAULT_TABLE_BITS;
    quantizer->graph = quantizer->model->graph;
    quantizer->last = (qrt_value)quantizer->graph->info.node_count;
    quantizer->sample.input_count = quantizer->graph->info.input_count;
    quantizer->sample.most_bytes =
        params->sample_bytes ? params->sample_bytes : DEFAULT_SAMPLE_BYTES;
    quantizer->subjects = qrt_calloc(quantizer->last + 1, sizeof(qrt_subject));
    if (!quantizer->subjects)
        return QRT_ERR_MEMORY;
    qrt_assign_roles(quantizer);
    QRT_TRY(qrt_apply_rules(quantizer, params));
    params->rules = NULL; /* They are the caller's. */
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

static void forget_conversion(qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        qrt_tensor_release(subject->balance.scales);
        qrt_tensor_release(subject->spread.scales);
        qrt_tensor_release(subject->codes);
        subject->balance = subject->spread = (qrt_balance){0};
        subject->codes = NULL;
    }
}

void qrt_quantizer_release(qrt_quantizer *quantizer)
{
    if (!quantizer)
        return;
    for (qrt_value v = 1; quantizer->subjects && v <= quantizer->last; v++) {
        qrt_observer_release(quantizer->subjects[v].observer);
        qrt_table_release(quantizer->subjects[v].table);
        free(quantizer->subjects[v].channels);
    }
    free(quantizer->subjects);
    qrt_sample_clear(&quantizer->sample);
    qrt_stream_release(quantizer->host);
    qrt_session_release(quantizer->session);
    qrt_model_release(quantizer->model);
    free(quantizer);
}

static qrt_status check_calibrated(const qrt_quantizer *quantizer)
{
    if (quantizer->params.min_snr_db > 0 && !quantizer->sample.count)
        return qrt_fail(QRT_ERR_ARGUMENT, "no batch has been calibrated; a floor needs at least 1");
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        if (qrt_quantizer_observes(quantizer, v) && !subject->observer->tally.count &&
            subject->node->info.form->count)
            return qrt_in_node(&subject->node->info,
                               qrt_fail(QRT_ERR_ARGUMENT, "no batch has given it a value; "
                                                          "calibration needs at least 1"));
    }
    return QRT_OK;
}

/* Replaces the best trial by one with other options, if that gains more than `least_gain_db`. */
static qrt_status challenge(const qrt_baseline *baseline, qrt_options options, double least_gain_db,
                            qrt_trial *best)
{
    qrt_trial other;
    QRT_TRY(qrt_try(baseline, &options, baseline->quantizer->sample.count, &other));
    const bool wins = other.snr_db > best->snr_db + least_gain_db;
    qrt_model_release(wins ? best->model : other.model);
    *best = wins ? other : *best;
    return QRT_OK;
}

/* Equalization is chosen from predictions, so the outputs get the last word. Depthwise layers mix
 * no channels, so one that is small beside the rest stays lost, and they are cheap in float. */
static qrt_status find_best(const qrt_baseline *baseline, qrt_trial *best)
{
    const qrt_quantizer *quantizer = baseline->quantizer;
    bool equalizes = false, has_depthwise = false;
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        equalizes |= subject->spread.scales ||
                     (subject->balance.scales && subject->equalize == QRT_EQUALIZE_AUTO);
        has_depthwise |= qrt_is_auto_depthwise(quantizer, subject);
    }
    QRT_TRY(qrt_try(baseline, &(qrt_options){0}, quantizer->sample.count, best));
    if (equalizes)
        QRT_TRY(challenge(baseline, (qrt_options){.equalize = true}, 0, best));
    if (has_depthwise && best->snr_db < POOR_SNR_DB)
        QRT_TRY(challenge(
            baseline, (qrt_options){.equalize = best->options.equalize, .float_depthwise = true},
            DEPTHWISE_GAIN_DB, best));
    if (quantizer->params.min_snr_db == 0 || best->snr_db >= quantizer->params.min_snr_db)
        return QRT_OK;
    return qrt_meet_floor(baseline, best);
}

qrt_status qrt_quantizer_convert(qrt_quantizer *quantizer, qrt_model **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(quantizer);
    QRT_TRY(check_calibrated(quantizer));
    qrt_baseline baseline = {0};
    qrt_trial best = {0};
    qrt_status status = qrt_read_observers(quantizer);
    if (status == QRT_OK)
        status = qrt_choose_balances(quantizer);
    if (status == QRT_OK)
        status = qrt_spread_families(quantizer);
    if (status == QRT_OK)
        status = qrt_baseline_record(quantizer, &baseline);
    if (status == QRT_OK)
        status = find_best(&baseline, &best);
    if (status == QRT_OK)
        *out = best.model;
    else
        qrt_model_release(best.model);
    qrt_baseline_clear(&baseline);
    forget_conversion(quantizer);
    return status;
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
    for (size_t i = 0; i < batch_count && status == QRT_OK; i++)
        status = qrt_quantizer_calibrate(quantizer, batches + i * inputs, inputs);
    if (status == QRT_OK)
        status = qrt_quantizer_convert(quantizer, out);
    qrt_quantizer_release(quantizer);
    return status;
}
