/* Watches the float model run. */
#include "core/float_mode.h"
#include "graph/quantize/choices.h"
#include "graph/quantize/strata.h"
#include "quant/observer.h"

#include <math.h>

/* One batch in this many, the last, is held out. */
#define BATCHES_FOR_ONE_HELD_OUT 4
/* The rows kept of each dynamic layer's input share this many values, within the limits below. */
#define RESERVOIR_VALUES ((size_t)1 << 25)
#define MIN_RESERVOIR_ROWS 64
#define MAX_RESERVOIR_ROWS 2048

static qrt_status place_observer(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    QRT_TRY(qrt_observer_create(&subject->observer_params, &subject->observer));
    const qrt_node_info *node = &subject->node->info;
    if (!node->constant)
        return QRT_OK;
    const qrt_status status =
        qrt_observer_observe(quantizer->host, subject->observer, node->constant);
    const qrt_tally *tally = &subject->observer->tally;
    subject->non_finite = tally->negative_infinities || tally->positive_infinities;
    return qrt_in_node(node, status);
}

static void place_reservoirs(qrt_quantizer *quantizer)
{
    size_t columns = 1;
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *layer = &quantizer->subjects[v];
        if (!qrt_can_be_dynamic(layer) || layer->precision == QRT_PRECISION_FLOAT ||
            layer->precision == QRT_PRECISION_INT8)
            continue;
        qrt_subject *x = &quantizer->subjects[layer->node->operands[0]];
        if (x->reservoir.columns || x->role == QRT_ROLE_CONSTANT)
            continue;
        x->reservoir.axis = qrt_channel_axis(layer->node);
        x->reservoir.columns = (size_t)x->node->info.form->shape[x->reservoir.axis];
        columns += x->reservoir.columns;
    }
    for (qrt_value v = 1; v <= quantizer->last; v++)
        quantizer->subjects[v].reservoir.most_rows =
            QRT_MIN(QRT_MAX(RESERVOIR_VALUES / columns, MIN_RESERVOIR_ROWS), MAX_RESERVOIR_ROWS);
}

static qrt_status find_asked_ranges(qrt_quantizer *quantizer)
{
    qrt_choice *plan;
    QRT_TRY(qrt_choose_precisions(quantizer, &(qrt_options){.only_as_asked = true}, &plan));
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        subject->asked_range = subject->has_own_observer || qrt_has_codes(&plan[v]);
    }
    free(plan);
    return QRT_OK;
}

qrt_status qrt_place_observers(qrt_quantizer *quantizer)
{
    QRT_TRY(find_asked_ranges(quantizer));
    place_reservoirs(quantizer);
    qrt_choice *plan;
    qrt_status status = qrt_choose_precisions(quantizer, &(qrt_options){0}, &plan);
    for (qrt_value v = 1; v <= quantizer->last && status == QRT_OK; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (qrt_has_codes(&plan[v]) || subject->asked_range)
            status = qrt_is_float(subject->node) ? place_observer(quantizer, subject) : QRT_OK;
        subject->is_static = subject->role == QRT_ROLE_LAYER && plan[v].takes_codes;
        if (status != QRT_OK || !subject->is_static)
            continue;
        qrt_subject *x = &quantizer->subjects[subject->node->operands[0]];
        if (!x->channels && x->role != QRT_ROLE_CONSTANT)
            status = qrt_channels_create(x->node->info.form, qrt_channel_axis(subject->node),
                                         &x->channels);
    }
    free(plan);
    return status == QRT_OK ? qrt_find_families(quantizer) : status;
}

bool qrt_quantizer_observes(const qrt_quantizer *quantizer, qrt_value value)
{
    return quantizer && value <= quantizer->last && quantizer->subjects[value].observer &&
           quantizer->subjects[value].role != QRT_ROLE_CONSTANT;
}

typedef struct batch_run {
    qrt_quantizer *quantizer;
    bool held_out;
    double products;
    size_t samples;      /* The samples that are useful for measuring error. */
    qrt_value first_nan; /* The first observed value that held a NaN. */
} batch_run;

/* A value that holds NaN stays float, which is right if the model discards it. A NaN that reaches
 * an output is a fault in the data, and must not quietly cost the model its codes. */
static qrt_status refuse_kept_nan(const batch_run *run, const qrt_tensor *output)
{
    qrt_matrix matrix;
    qrt_status status = qrt_matrix_open(run->quantizer->stream, output, -1, &matrix);
    float value = 0;
    for (size_t i = 0; status == QRT_OK && i < matrix.rows && !isnan(value); i++)
        qrt_matrix_read(&matrix, i, 1, &value);
    qrt_matrix_close(&matrix);
    if (!isnan(value))
        return status;
    return qrt_in_node(&run->quantizer->graph->nodes[run->first_nan]->info,
                       qrt_fail(QRT_ERR_ARGUMENT, "it holds NaN, which reaches an output; static "
                                                  "codes need calibration data without NaN"));
}

/* Samples whose result is NaN, or repeats the one before, show nothing of a model's error. */
static qrt_status count_telling_samples(batch_run *run, const qrt_tensor *result)
{
    enum { LOOKED_AT = 16 };
    qrt_matrix matrix;
    const qrt_status status = qrt_matrix_open(run->quantizer->stream, result, -1, &matrix);
    const size_t samples = result->info.rank ? (size_t)result->info.shape[0] : 1;
    double before = 0;
    for (size_t s = 0; status == QRT_OK && matrix.rows && s < samples; s++) {
        const size_t length = matrix.rows / samples, count = QRT_MIN(length, LOOKED_AT);
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            float value;
            qrt_matrix_read(&matrix, s * length + qrt_spread_position(i, count, length), 1, &value);
            sum += isfinite(value) ? value : 0;
        }
        run->samples += sum != before;
        before = sum;
    }
    qrt_matrix_close(&matrix);
    return status;
}

static qrt_status observe(batch_run *run, qrt_value value, const qrt_tensor *tensor)
{
    const qrt_quantizer *quantizer = run->quantizer;
    qrt_subject *subject = &quantizer->subjects[value];
    if (subject->role == QRT_ROLE_LAYER) {
        const qrt_form *weight =
            qrt_node_input(quantizer->graph, subject->node, QRT_DENSE_WEIGHT)->info.form;
        run->products +=
            (double)tensor->info.count * (double)weight->count / (double)weight->shape[0];
    }
    if (subject->reservoir.columns)
        QRT_TRY(
            qrt_reservoir_observe(quantizer->stream, &subject->reservoir, tensor, run->held_out));
    if (subject->channels || qrt_quantizer_observes(quantizer, value))
        QRT_TRY(qrt_strata_observe(quantizer, subject, tensor, run->held_out));
    if (!run->first_nan && subject->pending_non_finite.nans)
        run->first_nan = value;
    return QRT_OK;
}

static qrt_status watch(void *user, qrt_value value, const qrt_tensor *tensor)
{
    batch_run *run = user;
    const qrt_graph *graph = run->quantizer->graph;
    QRT_TRY(qrt_in_node(&graph->nodes[value]->info, observe(run, value, tensor)));
    if (run->held_out && !run->samples && run->quantizer->subjects[value].is_judged)
        QRT_TRY(count_telling_samples(run, tensor));
    if (!run->quantizer->subjects[value].is_output)
        return QRT_OK;
    return run->first_nan ? refuse_kept_nan(run, tensor) : QRT_OK;
}

qrt_status qrt_quantizer_calibrate(qrt_quantizer *quantizer, qrt_tensor *const *inputs,
                                   size_t input_count)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(quantizer);
    const bool offered = (quantizer->sample.seen + 1) % BATCHES_FOR_ONE_HELD_OUT == 0;
    batch_run run = {quantizer, .held_out = offered && qrt_sample_wants(&quantizer->held_out)};
    qrt_batch batch = {0};
    qrt_status status = qrt_watch_run(quantizer->session, inputs, input_count, watch, &run);
    if (status == QRT_OK)
        status = qrt_batch_copy(quantizer->stream, inputs, input_count,
                                run.held_out || qrt_sample_wants(&quantizer->sample), &batch);
    if (status == QRT_OK)
        status = qrt_note_variation(quantizer, inputs);
    if (status == QRT_OK && !batch.is_empty) {
        if (offered)
            qrt_sample_offer(&quantizer->held_out, &batch);
        qrt_sample_offer(&quantizer->sample, &batch);
        quantizer->held_out_samples += run.held_out ? run.samples : 0;
        quantizer->batch_products = fmax(quantizer->batch_products, run.products);
    }
    qrt_batch_release(&batch);
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        qrt_reservoir_settle(&subject->reservoir, status == QRT_OK);
        const qrt_status settled = qrt_strata_settle(quantizer, subject, status == QRT_OK);
        status = status == QRT_OK ? settled : status;
    }
    return status;
}

qrt_status qrt_watch_run(qrt_session *session, qrt_tensor *const *inputs, size_t input_count,
                         qrt_watcher watcher, void *user)
{
    const size_t count = qrt_session_model(session)->graph->info.output_count;
    qrt_tensor **outputs = qrt_calloc(count + 1, sizeof(qrt_tensor *));
    if (!outputs)
        return QRT_ERR_MEMORY;
    qrt_session_watch(session, watcher, user);
    const qrt_status status = qrt_session_call(session, inputs, input_count, outputs, count);
    qrt_session_watch(session, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        qrt_tensor_release(outputs[i]);
    free(outputs);
    return status;
}
