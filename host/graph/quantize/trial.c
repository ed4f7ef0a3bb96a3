#include "graph/quantize/trial.h"

#include "graph/quantize/build.h"

#include <math.h>

/* How much is compared over all batches: of all the judged values, and of all the others. */
#define OUTPUT_ELEMENTS ((size_t)1 << 20)
#define OUTPUT_COLUMNS 1024
#define INNER_ELEMENTS ((size_t)1 << 21)
#define INNER_COLUMNS 64
#define MAX_ELEMENTS_OF_AN_INNER_VALUE ((size_t)1 << 15)

typedef struct watching {
    const qrt_baseline *baseline;
    size_t batch;
    const qrt_origin *origins; /* NULL for the float model. */
    bool records, sees_all;
    size_t output_elements, inner_elements; /* The size limits of one excerpt. */
    qrt_excerpt *copies; /* By the model's values, then by batch: with a `got` of their own. */
} watching;

static qrt_excerpt *excerpts_of(const qrt_baseline *baseline, qrt_value value)
{
    return baseline->excerpts + value * baseline->sample->count;
}

static bool is_compared(const qrt_subject *subject)
{
    return subject->node && qrt_is_float(subject->node) && subject->role != QRT_ROLE_CONSTANT;
}

/* Undoes equalization, and leaves out differences where the value's only user is flat. */
static void to_float_model(const qrt_excerpt *e, const qrt_matrix *matrix, const qrt_origin *origin,
                           const qrt_subject *subject, float *elements)
{
    const float *scales = origin->scales ? origin->scales->info.data : NULL;
    for (size_t r = 0; r < e->rows; r++)
        for (size_t c = 0; c < e->columns; c++, elements++) {
            if (scales)
                *elements /= scales[qrt_matrix_position(
                    matrix, qrt_spread_position(r, e->rows, matrix->rows),
                    qrt_spread_position(c, e->columns, matrix->columns), origin->axis)];
            *elements = *elements < subject->low    ? subject->low
                        : *elements > subject->high ? subject->high
                                                    : *elements;
        }
}

static qrt_status take(const watching *w, qrt_value value, const qrt_origin *origin,
                       const qrt_matrix *matrix)
{
    const qrt_subject *subject = &w->baseline->quantizer->subjects[origin->value];
    qrt_excerpt *exact = excerpts_of(w->baseline, origin->value) + w->batch;
    if (w->records) {
        QRT_TRY(subject->is_judged
                    ? qrt_excerpt_take(exact, matrix, OUTPUT_COLUMNS, w->output_elements)
                    : qrt_excerpt_take(exact, matrix, INNER_COLUMNS, w->inner_elements));
        to_float_model(exact, matrix, origin, subject, exact->exact);
        return QRT_OK;
    }
    qrt_excerpt *copy = &w->copies[value * w->baseline->sample->count + w->batch];
    free(copy->got);
    *copy = *exact;
    copy->got = qrt_malloc(copy->rows * copy->columns + 1, sizeof(float));
    if (!copy->got)
        return QRT_ERR_MEMORY;
    qrt_excerpt_read(copy, matrix, copy->got);
    to_float_model(copy, matrix, origin, subject, copy->got);
    return QRT_OK;
}

static qrt_status watch(void *user, qrt_value value, const qrt_tensor *tensor)
{
    const watching *w = user;
    const qrt_quantizer *quantizer = w->baseline->quantizer;
    const qrt_origin origin = w->origins ? w->origins[value] : (qrt_origin){.value = value};
    const qrt_subject *subject = &quantizer->subjects[origin.value];
    /* A value may also have codes for other users, which an output does not see. */
    if (!is_compared(subject) ||
        !(w->sees_all || (subject->is_judged && tensor->info.dtype == QRT_FLOAT32)))
        return QRT_OK;
    const int rank = tensor->info.rank;
    qrt_matrix matrix;
    qrt_status status =
        qrt_matrix_open(quantizer->stream, tensor,
                        origin.channels_last ? rank - 1 : qrt_column_axis(rank), &matrix);
    if (status == QRT_OK)
        status = take(w, value, &origin, &matrix);
    qrt_matrix_close(&matrix);
    return status;
}

/* A batch that the model refuses for its range gives no wrong result, and is left out. */
static qrt_status run_sample(qrt_session *session, watching *w, size_t batch_count, size_t *refused)
{
    const qrt_sample *sample = w->baseline->sample;
    const size_t values = qrt_session_model(session)->graph->info.node_count + 1;
    for (w->batch = 0; w->batch < batch_count; w->batch++) {
        const qrt_batch *batch = &sample->batches[w->batch];
        const qrt_status status =
            qrt_watch_run(session, batch->inputs, batch->input_count, watch, w);
        if (status != QRT_ERR_RANGE || w->records)
            QRT_TRY(status);
        *refused += status != QRT_OK;
        for (size_t v = 0; w->copies && v < values; v++) {
            qrt_excerpt *copy = &w->copies[v * sample->count + w->batch];
            copy->has_got = copy->got && status == QRT_OK;
        }
        QRT_TRY(qrt_report_progress(w->baseline->quantizer, w->records ? "reference" : "measuring",
                                    w->batch + 1, batch_count));
    }
    return QRT_OK;
}

static qrt_status build_model(qrt_quantizer *quantizer, const qrt_options *options,
                              qrt_model **model, qrt_origin **origins)
{
    qrt_choice *plan;
    qrt_graph *graph;
    qrt_status status = qrt_choose_precisions(quantizer, options, &plan);
    if (status == QRT_OK)
        status = qrt_plan_qparams(quantizer, plan);
    if (status == QRT_OK)
        status = qrt_build(quantizer, plan, &graph, origins);
    free(plan);
    return status == QRT_OK ? qrt_model_adopt(graph, model) : status;
}

static qrt_status run_model(const qrt_model *model, watching *w, size_t batch_count,
                            size_t *refused)
{
    qrt_session *session;
    QRT_TRY(qrt_session_create(model, w->baseline->quantizer->stream, &session));
    const qrt_status status = run_sample(session, w, batch_count, refused);
    qrt_session_release(session);
    return status;
}

qrt_status qrt_baseline_record(qrt_quantizer *quantizer, const qrt_options *options,
                               qrt_baseline *baseline)
{
    qrt_baseline_clear(baseline);
    const qrt_sample *sample = quantizer->holds_out ? &quantizer->held_out : &quantizer->sample;
    *baseline =
        (qrt_baseline){quantizer, sample,
                       qrt_calloc((quantizer->last + 1) * sample->count + 1, sizeof(qrt_excerpt))};
    if (!baseline->excerpts)
        return QRT_ERR_MEMORY;
    size_t judged = 0, inner = 0, refused = 0;
    for (qrt_value v = 1; v <= quantizer->last; v++)
        *(quantizer->subjects[v].is_judged ? &judged : &inner) +=
            is_compared(&quantizer->subjects[v]);
    const size_t batches = QRT_MAX(sample->count, 1);
    watching w = {.baseline = baseline,
                  .records = true,
                  .sees_all = !options,
                  .output_elements = OUTPUT_ELEMENTS / QRT_MAX(judged, 1) / batches,
                  .inner_elements =
                      QRT_MIN(INNER_ELEMENTS / QRT_MAX(inner, 1), MAX_ELEMENTS_OF_AN_INNER_VALUE) /
                      batches};
    if (!options)
        return run_sample(quantizer->session, &w, sample->count, &refused);
    qrt_model *model = NULL;
    qrt_origin *origins = NULL;
    qrt_status status = build_model(quantizer, options, &model, &origins);
    w.origins = origins;
    if (status == QRT_OK)
        status = run_model(model, &w, sample->count, &refused);
    qrt_model_release(model);
    free(origins);
    return status;
}

void qrt_baseline_clear(qrt_baseline *baseline)
{
    if (!baseline->excerpts)
        return;
    for (size_t i = 0; i < (baseline->quantizer->last + 1) * baseline->sample->count; i++)
        free(baseline->excerpts[i].exact);
    free(baseline->excerpts);
    baseline->excerpts = NULL;
}

static qrt_status enter_ratios(const watching *w, qrt_trial *trial)
{
    const qrt_graph *graph = trial->model->graph;
    const size_t batches = w->baseline->sample->count;
    trial->snr_db = INFINITY;
    for (qrt_value v = 1; v <= graph->info.node_count; v++) {
        if (!w->origins[v].value)
            continue;
        qrt_node_info *node = &graph->nodes[v]->info;
        const bool is_judged = w->baseline->quantizer->subjects[w->origins[v].value].is_judged &&
                               node->form->dtype == QRT_FLOAT32;
        qrt_accuracy accuracy;
        QRT_TRY(qrt_judge(w->copies + v * batches, batches, is_judged, &accuracy));
        node->snr_db = accuracy.snr_db;
        trial->snr_db = is_judged ? fmin(trial->snr_db, accuracy.snr_db) : trial->snr_db;
    }
    return QRT_OK;
}

static qrt_status measure(watching *w, size_t batch_count, qrt_trial *trial)
{
    const size_t count = (trial->model->graph->info.node_count + 1) * w->baseline->sample->count;
    w->copies = qrt_calloc(count + 1, sizeof *w->copies);
    if (!w->copies)
        return QRT_ERR_MEMORY;
    qrt_status status = run_model(trial->model, w, batch_count, &trial->refused_batches);
    if (status == QRT_OK)
        status = enter_ratios(w, trial);
    if (2 * trial->refused_batches > batch_count)
        trial->snr_db = -INFINITY;
    for (size_t i = 0; i < count; i++)
        free(w->copies[i].got);
    free(w->copies);
    return status;
}

qrt_status qrt_try(const qrt_baseline *baseline, const qrt_options *options, size_t batch_count,
                   bool final, qrt_trial *out)
{
    qrt_origin *origins = NULL;
    *out = (qrt_trial){0};
    qrt_status status = build_model(baseline->quantizer, options, &out->model, &origins);
    if (status == QRT_OK)
        status = measure(&(watching){.baseline = baseline, .origins = origins, .sees_all = final},
                         batch_count, out);
    if (status != QRT_OK || !final) {
        qrt_model_release(out->model);
        out->model = NULL;
    }
    free(origins);
    return status;
}
