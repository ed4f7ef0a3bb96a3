/* Gives the most sensitive nodes more precision: a scale for each pixel where a convolution can
 * have one, 8 bits for a layer of 4, and otherwise float. A node's sensitivity is the noise at the
 * outputs when it alone is quantized. So that the trials are bounded, a large model's nodes are
 * tried in runs, and the noisiest runs are split. The nodes of a convolutional network differ a
 * hundredfold in what raising them costs, so there the noise is weighed against that cost. */
#include "graph/quantize/trial.h"
#include "ops/dense.h"

#include <math.h>

#define MIN_RUNS 12
#define MAX_RUNS 64
/* Within those limits, a model gets as many runs as this many multiply-adds allow. */
#define RANKING_PRODUCTS 1e12
/* Sensitivities only order the nodes, so part of the sample will do. */
#define SAMPLE_SHARE 4

/* Costs are in the time of an int8 multiply-add. These are what a raised node adds, as measured on
 * AVX-512: for each multiply-add in float, for each float weight, and for each float result. */
#define FLOAT_PRODUCT_COST 3.5
#define FLOAT_WEIGHT_COST 16
#define FLOAT_VALUE_COST 32
/* So many of the costliest raised nodes are tried once more without raising. */
#define MAX_SPARED 8

typedef struct ranked_node {
    qrt_value value;
    double noise, cost;
} ranked_node;

/* Consecutive candidates. */
typedef struct run {
    size_t begin, end;
    double noise; /* Relative to the signal. */
} run;

typedef struct search {
    const qrt_baseline *baseline;
    const qrt_options *options;
    double floor_db, closest_db;
    qrt_value *candidates;
    ranked_node *ranked;
    size_t count;
    run runs[MAX_RUNS];
    size_t run_count;
} search;

/* What a rule has settled is not for the floor to undo. */
static bool is_candidate(const qrt_quantizer *quantizer, const qrt_subject *subject,
                         const qrt_choice *choice)
{
    if (subject->role == QRT_ROLE_TABLE)
        return choice->table_bits &&
               !(quantizer->params.min_snr_db > 0 ? subject->table_bits != 0
                                                  : qrt_has_asked_bits(quantizer, subject));
    return subject->precision == QRT_PRECISION_AUTO && subject->role != QRT_ROLE_MOVER &&
           (choice->takes_codes || choice->gives_codes || choice->dynamic || choice->has_int16);
}

static qrt_status find_candidates(search *s)
{
    const qrt_quantizer *quantizer = s->baseline->quantizer;
    qrt_choice *plan;
    QRT_TRY(qrt_choose_precisions(quantizer, s->options, &plan));
    for (qrt_value v = 1; v <= quantizer->last; v++)
        if (is_candidate(quantizer, &quantizer->subjects[v], &plan[v]))
            s->candidates[s->count++] = v;
    free(plan);
    return QRT_OK;
}

static size_t ranking_batches(const search *s)
{
    return qrt_ceil_div(s->baseline->sample->count, SAMPLE_SHARE);
}

static qrt_status measure_run(search *s, run *r)
{
    for (size_t i = 0; i < s->count; i++) {
        const qrt_value v = s->candidates[i];
        /* A cheap op would not take codes among floats, unless told to. */
        const qrt_precision alone = s->baseline->quantizer->subjects[v].role == QRT_ROLE_LAYER
                                        ? QRT_PRECISION_DEFAULT
                                        : QRT_PRECISION_INT8;
        s->options->precisions[v] = i >= r->begin && i < r->end ? alone : QRT_PRECISION_FLOAT;
    }
    qrt_trial trial;
    QRT_TRY(qrt_try(s->baseline, s->options, ranking_batches(s), false, &trial));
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

static qrt_status measure_nodes(search *s)
{
    const double products = s->baseline->quantizer->batch_products * (double)ranking_batches(s);
    const size_t most = (size_t)fmin(fmax(RANKING_PRODUCTS / (products + 1), MIN_RUNS), MAX_RUNS);
    s->run_count = QRT_MIN(s->count, most * 2 / 3);
    for (size_t i = 0; i < s->run_count; i++) {
        s->runs[i] = (run){i * s->count / s->run_count, (i + 1) * s->count / s->run_count, 0};
        QRT_TRY(measure_run(s, &s->runs[i]));
    }
    for (run *first; s->run_count < most && (first = noisiest_divisible(s));) {
        run *second = &s->runs[s->run_count++];
        *second = (run){(first->begin + first->end) / 2, first->end, 0};
        first->end = second->begin;
        QRT_TRY(measure_run(s, first));
        QRT_TRY(measure_run(s, second));
    }
    for (const run *r = s->runs; r < s->runs + s->run_count; r++)
        for (size_t i = r->begin; i < r->end; i++)
            s->ranked[i] =
                (ranked_node){s->candidates[i], r->noise / (double)(r->end - r->begin), 0};
    return QRT_OK;
}

/* Whether a dynamic int8 layer lies between what it is and float. */
static bool can_rise_a_step(const qrt_subject *subject)
{
    return (subject->is_static || subject->wants_4_bits) && qrt_can_be_dynamic(subject);
}

/* For one sample, whose weights come from memory. */
static double cost_of_raising(const qrt_subject *subject, bool by_steps)
{
    const qrt_form *form = subject->node->info.form;
    const double values =
        form && form->rank && form->count ? (double)form->count / (double)form->shape[0] : 1;
    if (subject->role != QRT_ROLE_LAYER || (by_steps && can_rise_a_step(subject)))
        return values * FLOAT_VALUE_COST;
    const qrt_weights_info *weights = &((const qrt_dense_op *)subject->node->op)->weights->info;
    return values * FLOAT_VALUE_COST +
           (double)weights->depth *
               (values * FLOAT_PRODUCT_COST + (double)weights->outputs * FLOAT_WEIGHT_COST);
}

static int by_noise_for_cost(const void *left, const void *right)
{
    const ranked_node *a = left, *b = right;
    const double a_worth = a->noise / a->cost, b_worth = b->noise / b->cost;
    return a_worth != b_worth ? (a_worth < b_worth) - (a_worth > b_worth)
                              : (a->value > b->value) - (a->value < b->value);
}

static void rank(const search *s, bool by_steps)
{
    const qrt_quantizer *quantizer = s->baseline->quantizer;
    for (ranked_node *each = s->ranked; each < s->ranked + s->count; each++)
        each->cost = quantizer->has_convolutions
                         ? cost_of_raising(&quantizer->subjects[each->value], by_steps)
                         : 1;
    qsort(s->ranked, s->count, sizeof *s->ranked, by_noise_for_cost);
}

static void raise_first(const search *s, size_t count, bool by_steps)
{
    for (size_t i = 0; i < s->count; i++) {
        const qrt_subject *subject = &s->baseline->quantizer->subjects[s->ranked[i].value];
        const bool steps = by_steps && can_rise_a_step(subject);
        s->options->precisions[s->ranked[i].value] = i >= count ? QRT_PRECISION_DEFAULT
                                                     : steps    ? QRT_PRECISION_DYNAMIC
                                                                : QRT_PRECISION_FLOAT;
    }
}

/* A node may have been raised only for a noisy neighbour in its run, or for a margin that later
 * nodes have made up. */
static qrt_status spare_costliest(const search *s, size_t raised)
{
    for (size_t tries = 0; tries < QRT_MIN(raised, MAX_SPARED); tries++) {
        ranked_node *costliest = s->ranked;
        for (ranked_node *each = s->ranked; each < s->ranked + raised; each++)
            costliest = each->cost > costliest->cost ? each : costliest;
        costliest->cost = 0;
        qrt_precision *precision = &s->options->precisions[costliest->value], before = *precision;
        *precision = QRT_PRECISION_DEFAULT;
        qrt_trial trial;
        QRT_TRY(qrt_try(s->baseline, s->options, s->baseline->sample->count, false, &trial));
        if (!(trial.snr_db >= s->floor_db))
            *precision = before;
    }
    return QRT_OK;
}

/* Bisects for the fewest of the ranked nodes to raise. None is too few. */
static qrt_status raise_fewest(search *s, bool by_steps, bool *met)
{
    rank(s, by_steps);
    size_t too_few = 0, enough = s->count + 1;
    while (enough - too_few > 1) {
        const size_t count = (too_few + enough) / 2;
        qrt_trial trial;
        raise_first(s, count, by_steps);
        QRT_TRY(qrt_try(s->baseline, s->options, s->baseline->sample->count, false, &trial));
        s->closest_db = fmax(s->closest_db, trial.snr_db);
        *(trial.snr_db >= s->floor_db ? &enough : &too_few) = count;
    }
    raise_first(s, enough, by_steps);
    *met = enough <= s->count;
    return *met && s->baseline->quantizer->has_convolutions ? spare_costliest(s, enough) : QRT_OK;
}

static qrt_status find_fewest(search *s)
{
    bool met = false;
    QRT_TRY(find_candidates(s));
    QRT_TRY(measure_nodes(s));
    bool has_steps = s->baseline->quantizer->has_convolutions;
    for (size_t i = 0; i < s->count; i++)
        has_steps |= s->baseline->quantizer->subjects[s->candidates[i]].wants_4_bits;
    if (has_steps)
        QRT_TRY(raise_fewest(s, true, &met));
    if (!met)
        QRT_TRY(raise_fewest(s, false, &met));
    if (met)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "min_snr_db is %g; with the precisions and table bits that the rules fix, the "
                    "output reaches at most %.1f dB",
                    s->floor_db, s->closest_db);
}

qrt_status qrt_meet_floor(const qrt_baseline *baseline, double floor_db, double snr_db,
                          const qrt_options *options)
{
    const size_t values = baseline->quantizer->last + 1;
    search s = {.baseline = baseline,
                .options = options,
                .floor_db = floor_db,
                .closest_db = snr_db,
                .candidates = qrt_calloc(values, sizeof(qrt_value)),
                .ranked = qrt_calloc(values, sizeof(ranked_node))};
    const qrt_status status = s.candidates && s.ranked ? find_fewest(&s) : QRT_ERR_MEMORY;
    free(s.ranked);
    free(s.candidates);
    return status;
}
