/* Watches the float model run. */
#include "core/float_mode.h"
#include "graph/quantize/plan.h"
#include "quant/observer.h"

static bool saw_infinity(const qrt_observer *observer)
{
    return observer->tally.negative_infinities || observer->tally.positive_infinities;
}

static qrt_status place_observer(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    QRT_TRY(qrt_observer_create(&subject->observer_params, &subject->observer));
    const qrt_node_info *node = &subject->node->info;
    if (!node->constant)
        return QRT_OK;
    const qrt_status status =
        qrt_observer_observe(quantizer->host, subject->observer, node->constant);
    subject->infinite = saw_infinity(subject->observer);
    return qrt_in_node(node, status);
}

qrt_status qrt_place_observers(qrt_quantizer *quantizer)
{
    qrt_choice *plan;
    qrt_status status = qrt_plan(quantizer, &(qrt_options){0}, &plan);
    for (qrt_value v = 1; v <= quantizer->last && status == QRT_OK; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (qrt_has_codes(&plan[v]))
            status = place_observer(quantizer, subject);
        if (status != QRT_OK || subject->role != QRT_ROLE_LAYER || !plan[v].takes_codes)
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

static bool is_averaged(const qrt_subject *subject)
{
    return subject->observer_params.kind == QRT_OBSERVER_MOVING_AVERAGE;
}

static qrt_status observe(const qrt_quantizer *quantizer, qrt_value value, const qrt_tensor *tensor)
{
    qrt_subject *subject = &quantizer->subjects[value];
    if (subject->channels)
        QRT_TRY(qrt_channels_observe(quantizer->stream, subject->channels, tensor));
    if (!qrt_quantizer_observes(quantizer, value))
        return QRT_OK;
    qrt_observer_release(subject->pending);
    QRT_TRY(qrt_observer_create(is_averaged(subject) ? NULL : &subject->observer_params,
                                &subject->pending));
    return qrt_observer_observe(quantizer->stream, subject->pending, tensor);
}

static qrt_status watch(void *user, qrt_value value, const qrt_tensor *tensor)
{
    const qrt_quantizer *quantizer = user;
    return qrt_in_node(&quantizer->graph->nodes[value]->info, observe(quantizer, value, tensor));
}

/* A moving average takes a batch's range as one step, which a merge would not. */
static qrt_status commit(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    subject->infinite |= saw_infinity(subject->pending);
    if (!is_averaged(subject))
        return qrt_observer_merge(subject->observer, subject->pending);
    qrt_tensor *range;
    QRT_TRY(qrt_tensor_wrap_vector(QRT_FLOAT32, subject->pending->ranges, 2, &range));
    const qrt_status status = qrt_observer_observe(quantizer->host, subject->observer, range);
    qrt_tensor_release(range);
    return status;
}

qrt_status qrt_quantizer_calibrate(qrt_quantizer *quantizer, qrt_tensor *const *inputs,
                                   size_t input_count)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(quantizer);
    qrt_status status = qrt_watch_run(quantizer->session, inputs, input_count, watch, quantizer);
    if (status == QRT_OK)
        status = qrt_sample_offer(quantizer->stream, &quantizer->sample, inputs);
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (status == QRT_OK && subject->channels)
            qrt_channels_commit(subject->channels);
        if (status == QRT_OK && subject->pending)
            status = commit(quantizer, subject);
        qrt_observer_release(subject->pending);
        subject->pending = NULL;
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
