#include "graph/quantize/strata.h"

#include "quant/observer.h"

#include <qrt/statistics.h>

#include <limits.h>
#include <math.h>

/* At most one sample in this many is taken for an outlier, and one more. Any more are a part of
 * the traffic, which the model must not refuse. */
#define SAMPLES_FOR_ONE_OUTLIER 64
#define MIN_SAMPLES 4
/* For samples of zeros, and for a value that is not kept by sample. */
#define NO_OCTAVE INT_MIN

struct qrt_stratum {
    qrt_stratum *next;
    int octave; /* Its samples' greatest magnitudes are at least 2^octave, and under twice that. */
    bool held_out;
    int64_t samples;
    qrt_observer *observer; /* NULL unless the value may become codes. */
    qrt_channels *channels; /* NULL unless the subject has them. */
};

void qrt_strata_free(qrt_stratum *strata)
{
    for (qrt_stratum *next; strata; strata = next) {
        next = strata->next;
        qrt_observer_release(strata->observer);
        free(strata->channels);
        free(strata);
    }
}

static qrt_status find_or_add(const qrt_subject *subject, const qrt_observer_params *params,
                              int octave, bool held_out, qrt_stratum **list, qrt_stratum **out)
{
    while (*list && ((*list)->octave != octave || (*list)->held_out != held_out))
        list = &(*list)->next;
    if (!*list) {
        qrt_stratum *added = qrt_calloc(1, sizeof *added);
        if (!added)
            return QRT_ERR_MEMORY;
        *added = (qrt_stratum){.octave = octave, .held_out = held_out};
        qrt_status status =
            subject->observer ? qrt_observer_create(params, &added->observer) : QRT_OK;
        if (status == QRT_OK && subject->channels)
            status = qrt_channels_create(subject->node->info.form, subject->channels->axis,
                                         &added->channels);
        if (status != QRT_OK) {
            qrt_strata_free(added);
            return status;
        }
        *list = added;
    }
    *out = *list;
    return QRT_OK;
}

static bool is_averaged(const qrt_subject *subject)
{
    return subject->observer_params.kind == QRT_OBSERVER_MOVING_AVERAGE;
}

static qrt_status observe_samples(qrt_stream *stream, qrt_subject *subject, const qrt_tensor *x,
                                  int64_t samples, int octave, bool held_out)
{
    qrt_stratum *s;
    QRT_TRY(find_or_add(subject, is_averaged(subject) ? NULL : &subject->observer_params, octave,
                        held_out, &subject->pending, &s));
    s->samples += samples;
    if (s->channels)
        QRT_TRY(qrt_channels_observe(stream, s->channels, x));
    return s->observer ? qrt_observer_observe(stream, s->observer, x) : QRT_OK;
}

static int octave_of(const float *ranges, int64_t samples, int64_t sample)
{
    const float size = fmaxf(-ranges[sample], ranges[samples + sample]);
    return size > 0 ? ilogbf(size) : NO_OCTAVE;
}

static qrt_status observe_by_octave(qrt_stream *stream, qrt_subject *subject, const qrt_tensor *x,
                                    const float *ranges, bool held_out)
{
    const int64_t samples = x->info.shape[0];
    for (int64_t begin = 0, end = 0; begin < samples; begin = end) {
        const int octave = octave_of(ranges, samples, begin);
        while (end < samples && octave_of(ranges, samples, end) == octave)
            end++;
        qrt_tensor *run;
        QRT_TRY(qrt_tensor_slice(x, 0, begin, end, &run));
        const qrt_status status =
            observe_samples(stream, subject, run, end - begin, octave, held_out);
        qrt_tensor_release(run);
        QRT_TRY(status);
    }
    return QRT_OK;
}

qrt_status qrt_strata_observe(const qrt_quantizer *quantizer, qrt_subject *subject,
                              const qrt_tensor *x, bool held_out)
{
    if (!x->info.count)
        return QRT_OK;
    const bool by_sample = !subject->asked_range && x->info.rank > 1;
    qrt_op *op;
    qrt_tensor *result = NULL, *on_host = NULL;
    QRT_TRY(qrt_value_range_create(by_sample ? 0 : QRT_WHOLE_TENSOR, &op));
    qrt_status status =
        qrt_op_run(quantizer->stream, op, (qrt_tensor *[]){(qrt_tensor *)x}, 1, &result);
    if (status == QRT_OK)
        status = qrt_tensor_to(quantizer->stream, result, "cpu", &on_host);
    if (status == QRT_OK) {
        subject->pending_non_finite = *(const qrt_non_finite *)on_host->info.data;
        if (!subject->pending_non_finite.nans)
            status = by_sample ? observe_by_octave(quantizer->stream, subject, x,
                                                   qrt_ranges_in(on_host), held_out)
                               : observe_samples(quantizer->stream, subject, x, 1, NO_OCTAVE,
                                                 held_out && !subject->asked_range);
    }
    qrt_tensor_release(on_host);
    qrt_tensor_release(result);
    qrt_op_release(op);
    return status;
}

/* A moving average takes a batch's range as one step, which a merge would not. */
static qrt_status add_to_observer(const qrt_quantizer *quantizer, const qrt_subject *subject,
                                  qrt_observer *observer, qrt_observer *batch)
{
    if (!is_averaged(subject))
        return qrt_observer_merge(observer, batch);
    qrt_tensor *range;
    QRT_TRY(qrt_tensor_wrap_vector(QRT_FLOAT32, batch->ranges, 2, &range));
    const qrt_status status = qrt_observer_observe(quantizer->host, observer, range);
    qrt_tensor_release(range);
    return status;
}

static qrt_status keep_pending(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    const qrt_non_finite *found = &subject->pending_non_finite;
    subject->non_finite |= found->nans || found->negative_infinities || found->positive_infinities;
    for (const qrt_stratum *from = subject->pending; from; from = from->next) {
        qrt_stratum *to;
        QRT_TRY(find_or_add(subject, &subject->observer_params, from->octave, from->held_out,
                            &subject->strata, &to));
        to->samples += from->samples;
        if (to->channels)
            qrt_channels_add(to->channels, from->channels);
        if (to->observer)
            QRT_TRY(add_to_observer(quantizer, subject, to->observer, from->observer));
    }
    return QRT_OK;
}

qrt_status qrt_strata_settle(const qrt_quantizer *quantizer, qrt_subject *subject, bool keep)
{
    const qrt_status status = keep ? keep_pending(quantizer, subject) : QRT_OK;
    qrt_strata_free(subject->pending);
    subject->pending = NULL;
    subject->pending_non_finite = (qrt_non_finite){0};
    return status;
}

static int64_t samples_above(const qrt_stratum *strata, int octave)
{
    int64_t count = 0;
    for (const qrt_stratum *s = strata; s; s = s->next)
        count += s->octave > octave ? s->samples : 0;
    return count;
}

/* Outliers are few, and an empty octave separates them from the rest, which a long tail does
 * not. */
static int highest_usual_octave(const qrt_stratum *strata)
{
    const int64_t samples = samples_above(strata, NO_OCTAVE);
    const int64_t most = samples < MIN_SAMPLES ? 0 : samples / SAMPLES_FOR_ONE_OUTLIER + 1;
    int highest = INT_MAX;
    for (const qrt_stratum *s = strata; s; s = s->next) {
        const int64_t above = samples_above(strata, s->octave);
        if (s->octave != NO_OCTAVE && above <= most &&
            above == samples_above(strata, s->octave + 1))
            highest = QRT_MIN(highest, s->octave);
    }
    return highest;
}

qrt_status qrt_strata_merge(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    if (subject->channels)
        qrt_channels_reset(subject->channels);
    if (subject->observer) {
        qrt_observer *empty;
        QRT_TRY(qrt_observer_create(&subject->observer_params, &empty));
        qrt_observer_release(subject->observer);
        subject->observer = empty;
    }
    const int highest = highest_usual_octave(subject->strata);
    for (const qrt_stratum *s = subject->strata; s; s = s->next) {
        if (s->octave > highest || (s->held_out && quantizer->holds_out))
            continue;
        if (s->channels)
            qrt_channels_add(subject->channels, s->channels);
        if (s->observer)
            QRT_TRY(qrt_observer_merge(subject->observer, s->observer));
    }
    return QRT_OK;
}
