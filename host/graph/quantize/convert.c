/* From what calibration has seen to the best model that meets the floor. */
#include "core/float_mode.h"
#include "graph/quantize/strata.h"
#include "graph/quantize/trial.h"
#include "quant/observer.h"

#include <math.h>
#include <stdio.h>

#define DEFAULT_FLOOR_DB 20
/* A model that falls below the default floor is lifted by a margin, since the fewest nodes that
 * just reach a ratio are fitted to the measured batches. Static ranges are fitted too: trained
 * DenseNets and MobileNets lose this much on other pictures. */
#define DYNAMIC_MARGIN_DB 1
#define STATIC_MARGIN_DB 6
/* Fewer held-out samples measure too roughly, and are better used for calibration. */
#define MIN_HELD_OUT_SAMPLES 16

typedef struct conversion {
    qrt_quantizer *quantizer;
    qrt_baseline baseline;
    qrt_options options;
    qrt_trial best; /* The model of those options, measured against the float model. */
} conversion;

static void forget_conversion(qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        qrt_tensor *const tensors[] = {
            subject->balance.scales,    subject->spread.scales,      subject->codes,
            subject->row_codes,         subject->row_balance.scales, subject->row_balance.shifts,
            subject->row_balance.means, subject->group_codes,        subject->group_bias};
        for (size_t i = 0; i < QRT_COUNTOF(tensors); i++)
            qrt_tensor_release(tensors[i]);
        subject->balance = subject->spread = (qrt_balance){0};
        subject->row_balance = (qrt_row_balance){0};
        subject->codes = subject->row_codes = subject->group_codes = subject->group_bias = NULL;
    }
}

static qrt_status check_calibrated(const qrt_quantizer *quantizer)
{
    if (quantizer->params.min_snr_db > 0 && !quantizer->sample.count)
        return qrt_fail(QRT_ERR_ARGUMENT, "no batch has been calibrated; a floor needs at least 1");
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        const bool lacks_range = qrt_quantizer_observes(quantizer, v) && !subject->strata &&
                                 !subject->non_finite && subject->node->info.form->count;
        const bool is_unmeasured =
            (subject->role == QRT_ROLE_LAYER || subject->role == QRT_ROLE_RECURRENT) &&
            !quantizer->sample.count && subject->precision == QRT_PRECISION_AUTO;
        if (lacks_range || is_unmeasured)
            return qrt_in_node(&subject->node->info,
                               qrt_fail(QRT_ERR_ARGUMENT, "no batch has given it a value; "
                                                          "calibration needs at least 1"));
    }
    return QRT_OK;
}

static qrt_status try_final(conversion *c, const qrt_options *options, qrt_trial *out)
{
    return qrt_try(&c->baseline, options, c->baseline.sample->count, true, out);
}

static void adopt(conversion *c, qrt_trial trial)
{
    qrt_model_release(c->best.model);
    c->best = trial;
}

/* Static codes are equalized by predictions, so the error measured at the outputs decides. */
static qrt_status try_equalizing(conversion *c)
{
    bool equalizes = false;
    for (qrt_value v = 1; v <= c->quantizer->last; v++) {
        const qrt_subject *subject = &c->quantizer->subjects[v];
        equalizes |= subject->spread.scales ||
                     (subject->balance.scales && subject->equalize == QRT_EQUALIZE_AUTO);
    }
    if (!equalizes)
        return QRT_OK;
    qrt_trial other;
    QRT_TRY(try_final(c, &(qrt_options){.equalize = true}, &other));
    c->options.equalize = other.snr_db > c->best.snr_db;
    if (c->options.equalize)
        adopt(c, other);
    else
        qrt_model_release(other.model);
    return QRT_OK;
}

static qrt_status first_attempt(conversion *c, bool holds_out)
{
    qrt_quantizer *quantizer = c->quantizer;
    adopt(c, (qrt_trial){0});
    forget_conversion(quantizer);
    c->options.equalize = false;
    quantizer->holds_out = holds_out;
    for (qrt_value v = 1; v <= quantizer->last; v++)
        if (quantizer->subjects[v].strata)
            QRT_TRY(qrt_strata_merge(quantizer, &quantizer->subjects[v]));
    QRT_TRY(qrt_read_observers(quantizer));
    QRT_TRY(qrt_choose_balances(quantizer));
    QRT_TRY(qrt_propagate_families(quantizer));
    QRT_TRY(qrt_baseline_record(quantizer, NULL, &c->baseline));
    QRT_TRY(try_final(c, &c->options, &c->best));
    return try_equalizing(c);
}

/* What a model at `snr_db`, below the floor, must reach. One that just misses the default floor is
 * much like one that just meets it, so the margin grows with the miss. */
static double lifted_db(const qrt_quantizer *quantizer, double snr_db)
{
    if (quantizer->params.min_snr_db > 0)
        return quantizer->params.min_snr_db;
    const double most = quantizer->has_convolutions ? STATIC_MARGIN_DB : DYNAMIC_MARGIN_DB;
    return DEFAULT_FLOOR_DB + fmin(DYNAMIC_MARGIN_DB + 2 * (DEFAULT_FLOOR_DB - snr_db), most);
}

static bool asks_for_loss(const qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        if (subject->role == QRT_ROLE_TABLE ? qrt_has_asked_bits(quantizer, subject)
                                            : subject->precision == QRT_PRECISION_INT8 ||
                                                  subject->precision == QRT_PRECISION_DYNAMIC)
            return true;
    }
    return false;
}

/* The default floor covers only the quantizer's own choices, so its baseline is the model that has
 * just what the caller asked for. */
static qrt_status lift_own_choices(conversion *c)
{
    qrt_baseline asked = {0};
    qrt_trial trial;
    const qrt_options as_asked = {.equalize = c->options.equalize, .only_as_asked = true};
    qrt_status status = qrt_baseline_record(c->quantizer, &as_asked, &asked);
    if (status == QRT_OK)
        status = qrt_try(&asked, &c->options, asked.sample->count, false, &trial);
    if (status == QRT_OK && trial.snr_db < DEFAULT_FLOOR_DB)
        status = qrt_meet_floor(&asked, lifted_db(c->quantizer, trial.snr_db), trial.snr_db,
                                &c->options);
    qrt_baseline_clear(&asked);
    return status;
}

static qrt_status find_best(conversion *c)
{
    qrt_quantizer *quantizer = c->quantizer;
    QRT_TRY(qrt_find_constant_data(quantizer));
    QRT_TRY(qrt_find_lossy_tables(quantizer));
    QRT_TRY(first_attempt(c, quantizer->held_out_samples >= MIN_HELD_OUT_SAMPLES));
    /* Held-out data that lies beyond the ranges is needed to set them, unless it is a spike. */
    if (quantizer->holds_out && c->best.refused_batches)
        QRT_TRY(first_attempt(c, false));
    const double given_db = quantizer->params.min_snr_db;
    if (c->best.snr_db >= (given_db > 0 ? given_db : DEFAULT_FLOOR_DB))
        return QRT_OK;
    QRT_TRY(given_db == 0 && asks_for_loss(quantizer)
                ? lift_own_choices(c)
                : qrt_meet_floor(&c->baseline, lifted_db(quantizer, c->best.snr_db), c->best.snr_db,
                                 &c->options));
    adopt(c, (qrt_trial){0});
    return try_final(c, &c->options, &c->best);
}

static qrt_status say_how_measured(const qrt_quantizer *quantizer, qrt_graph *graph)
{
    char text[128];
    const bool again = qrt_graph_metadata(quantizer->graph, QRT_MEASURED_ON_KEY);
    (void)snprintf(text, sizeof text, "%s batches%s",
                   quantizer->holds_out ? "held-out" : "the calibration",
                   again ? " (the \"float\" model was already quantized)" : "");
    return qrt_graph_set_metadata(graph, QRT_MEASURED_ON_KEY, text);
}

qrt_status qrt_quantizer_convert(qrt_quantizer *quantizer, qrt_model **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(quantizer);
    QRT_TRY(check_calibrated(quantizer));
    conversion c = {quantizer,
                    .options.precisions = qrt_calloc(quantizer->last + 1, sizeof(qrt_precision))};
    qrt_status status = c.options.precisions ? find_best(&c) : QRT_ERR_MEMORY;
    if (status == QRT_OK && c.best.model)
        status = qrt_merge_projections(&c.baseline, &c.options, lifted_db(quantizer, -INFINITY),
                                       &c.best);
    if (status == QRT_OK && c.best.model && quantizer->sample.count)
        status = say_how_measured(quantizer, c.best.model->graph);
    if (status == QRT_OK)
        *out = c.best.model;
    else
        qrt_model_release(c.best.model);
    qrt_baseline_clear(&c.baseline);
    free(c.options.precisions);
    forget_conversion(quantizer);
    return status;
}
