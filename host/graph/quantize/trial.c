#include "graph/quantize/trial.h"

#include "graph/quantize/build.h"
#include "graph/quantize/noise.h"

#include <string.h>

/* How many elements are compared over the whole sample: of all the values, and of the outputs. Each
 * value has at least a few in each batch. */
#define COMPARED_ELEMENTS ((size_t)1 << 20)
#define COMPARED_OUTPUT_ELEMENTS ((size_t)1 << 18)
#define LEAST_COMPARED 16

/* One value of one batch. */
typedef struct probe {
    const qrt_tensor_info *tensor; /* On the host. */
    float *elements;
    size_t count;
} probe;

typedef struct comparison {
    const qrt_baseline *baseline;
    size_t batch;
    const qrt_origin *origins; /* NULL while the baseline is being recorded. */
    qrt_noise *totals;         /* By the values of the quantized graph. */
} comparison;

/* Reads one element from the `index`-th of `count` equal stretches, at a place that looks random,
 * so that no channel is favoured. Gives its position along `axis` too. */
static float read_element(const probe *p, size_t index, int axis, int64_t *channel)
{
    const qrt_tensor_info *x = p->tensor;
    const uint64_t short_length = (uint64_t)x->count / p->count,
                   longer = (uint64_t)x->count % p->count;
    const uint64_t scattered = (index + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    uint64_t rest = index * short_length + QRT_MIN(index, longer) +
                    (scattered * (short_length + (index < longer)) >> 32);
    int64_t offset = 0;
    for (int i = x->rank - 1; i >= 0; i--) {
        const int64_t position = (int64_t)(rest % (uint64_t)x->shape[i]);
        rest /= (uint64_t)x->shape[i];
        offset += position * x->strides[i];
        *channel = i == axis ? position : *channel;
    }
    if (x->dtype == QRT_UINT8)
        return x->qparams.scale * (float)(((uint8_t *)x->data)[offset] - x->qparams.zero_point);
    float value;
    memcpy(&value, (char *)x->data + offset * (int64_t)sizeof value, sizeof value);
    return value;
}

static void compare(const probe *p, const qrt_origin *origin, const qrt_subject *subject,
                    qrt_noise *total)
{
    const float *scales = origin->scales ? origin->scales->info.data : NULL;
    for (size_t i = 0; i < p->count; i++) {
        int64_t channel = 0;
        const double got = read_element(p, i, origin->axis, &channel);
        const float exact = p->elements[i];
        if (!isnan(exact))
            qrt_noise_add(total, QRT_MIN(QRT_MAX(exact, subject->low), subject->high),
                          QRT_MIN(subject->high,
                                  QRT_MAX(subject->low, scales ? got / scales[channel] : got)));
    }
}

static qrt_status watch(void *user, qrt_value value, const qrt_tensor *tensor)
{
    const comparison *c = user;
    const qrt_quantizer *quantizer = c->baseline->quantizer;
    const size_t *starts = c->baseline->starts;
    const qrt_value exact = c->origins ? c->origins[value].value : value;
    const size_t room = starts[exact + 1] - starts[exact];
    if (!room)
        return QRT_OK;
    qrt_tensor *copy = NULL;
    if (tensor->buffer->device)
        QRT_TRY(qrt_tensor_to(quantizer->stream, tensor, "cpu", &copy));
    const probe p = {&(copy ? copy : tensor)->info,
                     c->baseline->elements + c->batch * starts[quantizer->last + 1] + starts[exact],
                     QRT_MIN(room, (size_t)tensor->info.count)};
    if (c->origins)
        compare(&p, &c->origins[value], &quantizer->subjects[exact], &c->totals[value]);
    else
        for (size_t i = 0; i < p.count; i++)
            p.elements[i] = read_element(&p, i, 0, &(int64_t){0});
    qrt_tensor_release(copy);
    return QRT_OK;
}

static qrt_status run_sample(qrt_session *session, comparison *c, size_t batch_count)
{
    const qrt_sample *sample = &c->baseline->quantizer->sample;
    for (c->batch = 0; c->batch < batch_count; c->batch++)
        QRT_TRY(qrt_watch_run(session, sample->batches[c->batch].inputs, sample->input_count, watch,
                              c));
    return QRT_OK;
}

static bool is_compared(const qrt_subject *subject)
{
    return qrt_is_float(subject->node) && subject->role != QRT_ROLE_CONSTANT;
}

qrt_status qrt_baseline_record(qrt_quantizer *quantizer, qrt_baseline *baseline)
{
    const size_t batches = quantizer->sample.count;
    size_t *starts = qrt_calloc(quantizer->last + 2, sizeof *starts), values = 0;
    *baseline = (qrt_baseline){.quantizer = quantizer, .starts = starts};
    if (!starts)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= quantizer->last; v++)
        values += is_compared(&quantizer->subjects[v]);
    for (qrt_value v = 1; v <= quantizer->last && batches; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        size_t room = 0;
        if (is_compared(subject))
            room = subject->is_output
                       ? COMPARED_OUTPUT_ELEMENTS / quantizer->graph->info.output_count / batches
                       : COMPARED_ELEMENTS / values / batches;
        starts[v + 1] = starts[v] + (is_compared(subject) ? QRT_MAX(room, LEAST_COMPARED) : 0);
    }
    baseline->elements = qrt_malloc(batches * starts[quantizer->last + 1] + 1, sizeof(float));
    if (!baseline->elements)
        return QRT_ERR_MEMORY;
    return run_sample(quantizer->session, &(comparison){.baseline = baseline}, batches);
}

void qrt_baseline_clear(qrt_baseline *baseline)
{
    free(baseline->starts);
    free(baseline->elements);
}

static double enter_ratios(const qrt_graph *graph, const comparison *c)
{
    for (qrt_value v = 1; v <= graph->info.node_count; v++)
        if (c->origins[v].value)
            graph->nodes[v]->info.snr_db = qrt_snr_db(&c->totals[v]);
    double worst = INFINITY;
    for (size_t i = 0; i < graph->info.output_count; i++)
        worst = fmin(worst, qrt_snr_db(&c->totals[graph->info.outputs[i].value]));
    return worst;
}

static qrt_status measure(const qrt_baseline *baseline, const qrt_origin *origins,
                          size_t batch_count, qrt_trial *trial)
{
    const qrt_graph *graph = trial->model->graph;
    comparison c = {.baseline = baseline,
                    .origins = origins,
                    .totals = qrt_calloc(graph->info.node_count + 1, sizeof(qrt_noise))};
    qrt_session *session = NULL;
    qrt_status status = c.totals ? QRT_OK : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        status = qrt_session_create(trial->model, baseline->quantizer->stream, &session);
    if (status == QRT_OK)
        status = run_sample(session, &c, batch_count);
    if (status == QRT_OK)
        trial->snr_db = enter_ratios(graph, &c);
    qrt_session_release(session);
    free(c.totals);
    return status;
}

qrt_status qrt_try(const qrt_baseline *baseline, const qrt_options *options, size_t batch_count,
                   qrt_trial *out)
{
    qrt_choice *plan;
    qrt_graph *graph;
    qrt_origin *origins = NULL;
    *out = (qrt_trial){.options = *options};
    out->options.precisions = NULL;
    qrt_status status = qrt_plan(baseline->quantizer, options, &plan);
    if (status == QRT_OK)
        status = qrt_plan_qparams(baseline->quantizer, plan);
    if (status == QRT_OK)
        status = qrt_build(baseline->quantizer, plan, &graph, &origins);
    if (status == QRT_OK)
        status = qrt_model_adopt(graph, &out->model);
    if (status == QRT_OK)
        status = measure(baseline, origins, batch_count, out);
    if (status != QRT_OK) {
        qrt_model_release(out->model);
        out->model = NULL;
    }
    free(origins);
    free(plan);
    return status;
}
