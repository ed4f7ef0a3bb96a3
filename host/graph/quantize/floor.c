/* Keeps the most sensitive nodes in float. A node's sensitivity is the noise at the outputs when it
 * alone is quantized. So that the trials are bounded, a large model's nodes are tried in runs, and
 * the noisiest runs are split. */
#include "graph/quantize/trial.h"

#include <math.h>

#define FIRST_RUNS 48
#define MOST_RUNS 80
/* Sensitivities only order the nodes, so part of the sample will do. */
#define SAMPLE_SHARE 4

/* Consecutive candidates. */
typedef struct run {
    size_t begin, end;
    double noise; /* Over the signal. */
} run;

typedef struct search {
    const qrt_baseline *baseline;
    qrt_options options;
    qrt_precision *precisions; /* Theirs. */
    qrt_value *candidates, *ranked;
    size_t count;
    run runs[MOST_RUNS];
    size_t run_count;
} search;

/* What a rule has settled is not for the floor to undo. */
static bool is_candidate(const qrt_subject *subject, const qrt_choice *choice)
{
    if (subject->role == QRT_ROLE_TABLE)
        return choice->table_bits && !subject->table_bits;
    return subject->precision == QRT_PRECISION_AUTO && subject->role != QRT_ROLE_MOVER &&
           (choice->takes_codes || choice->gives_codes);
}

static qrt_status find_candidates(search *s)
{
    const qrt_quantizer *quantizer = s->baseline->quantizer;
    qrt_choice *plan;
    QRT_TRY(qrt_plan(quantizer, &s->options, &plan));
    for (qrt_value v = 1; v <= quantizer->last; v++)
        if (is_candidate(&quantizer->subjects[v], &plan[v]))
            s->candidates[s->count++] = v;
    free(plan);
    return QRT_OK;
}

static qrt_status measure_run(search *s, run *r)
{
    for (size_t i = 0; i < s->count; i++)
        s->precisions[s->candidates[i]] =
            i >= r->begin && i < r->end ? QRT_PRECISION_INT8 : QRT_PRECISION_FLOAT;
    const size_t batches = qrt_ceil_div(s->baseline->quantizer->sample.count, SAMPLE_SHARE);
    qrt_trial trial;
    QRT_TRY(qrt_try(s->baseline, &s->options, batches, &trial));
    qrt_model_release(trial.model);
    r->noise = pow(10, -trial.snr_db / 10);
    return QRT_OK;
}

static run *noisiest_divisible(search *s)
{
    run *found = NULL;
    for (run *r = s->runs; r < s->runs + s->run_count; r++)
        if (r->end - r->begin > 1 && (!found || r->noise > found->noise))
            found = r;
    return found;
}

static int by_noise_of_each(const void *left, const void *right)
{
    const run *a = left, *b = right;
    const double a_noise = a->noise / (double)(a->end - a->begin);
    const double b_noise = b->noise / (double)(b->end - b->begin);
    return a_noise != b_noise ? (a_noise < b_noise) - (a_noise > b_noise)
                              : (a->begin > b->begin) - (a->begin < b->begin);
}

static qrt_status rank(search *s)
{
    s->run_count = QRT_MIN(s->count, FIRST_RUNS);
    for (size_t i = 0; i < s->run_count; i++) {
        s->runs[i] = (run){i * s->count / s->run_count, (i + 1) * s->count / s->run_count, 0};
        QRT_TRY(measure_run(s, &s->runs[i]));
    }
    for (run *first; s->run_count < MOST_RUNS && (first = noisiest_divisible(s));) {
        run *second = &s->runs[s->run_count++];
        *second = (run){(first->begin + first->end) / 2, first->end, 0};
        first->end = second->begin;
        QRT_TRY(measure_run(s, first));
        QRT_TRY(measure_run(s, second));
    }
    qsort(s->runs, s->run_count, sizeof(run), by_noise_of_each);
    qrt_value *next = s->ranked;
    for (const run *r = s->runs; r < s->runs + s->run_count; r++)
        for (size_t i = r->begin; i < r->end; i++)
            *next++ = s->candidates[i];
    return QRT_OK;
}

/* Bisects for the fewest of the ranked nodes to keep in float. `best` starts below the floor. */
static qrt_status keep_fewest(search *s, qrt_trial *best)
{
    const qrt_quantizer *quantizer = s->baseline->quantizer;
    const double floor_db = quantizer->params.min_snr_db;
    double closest = best->snr_db;
    for (size_t too_few = 0, enough = s->count + 1; enough - too_few > 1;) {
        const size_t kept = (too_few + enough) / 2;
        for (size_t i = 0; i < s->count; i++)
            s->precisions[s->ranked[i]] = i < kept ? QRT_PRECISION_FLOAT : QRT_PRECISION_DEFAULT;
        qrt_trial trial;
        QRT_TRY(qrt_try(s->baseline, &s->options, quantizer->sample.count, &trial));
        const bool meets = trial.snr_db >= floor_db;
        closest = fmax(closest, trial.snr_db);
        *(meets ? &enough : &too_few) = kept;
        qrt_model_release(meets ? best->model : trial.model);
        *best = meets ? trial : *best;
    }
    if (best->snr_db >= floor_db)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "min_snr_db is %g; with the precisions and table bits that the rules fix, the "
                    "output reaches at most %.1f dB",
                    floor_db, closest);
}

qrt_status qrt_meet_floor(const qrt_baseline *baseline, qrt_trial *trial)
{
    const size_t values = baseline->quantizer->last + 1;
    search s = {.baseline = baseline,
                .options = trial->options,
                .precisions = qrt_calloc(values, sizeof(qrt_precision)),
                .candidates = qrt_calloc(values, sizeof(qrt_value)),
                .ranked = qrt_calloc(values, sizeof(qrt_value))};
    s.options.precisions = s.precisions;
    qrt_status status = s.precisions && s.candidates && s.ranked ? QRT_OK : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        status = find_candidates(&s);
    if (status == QRT_OK)
        status = rank(&s);
    if (status == QRT_OK)
        status = keep_fewest(&s, trial);
    free(s.precisions);
    free(s.candidates);
    free(s.ranked);
    return status;
}
