/* An attention's projections can be one layer only if they prepare their input alike, though each
 * is most accurate with a balance of its own. They share that of the values, whose error passes
 * straight into the result, where the measured loss is small. */
#include "graph/passes/merge_layers.h"
#include "graph/quantize/trial.h"

#include <math.h>

#define MOST_LOSS_DB 0.75

static bool is_balanced_int8(const qrt_subject *subject)
{
    return subject->row_balance.means && !subject->wants_4_bits;
}

/* Returns whether any balance has changed. */
static bool share_balances(qrt_quantizer *quantizer)
{
    bool has_changed = false;
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *own = &quantizer->subjects[v];
        const qrt_subject *values =
            &quantizer->subjects[qrt_find_siblings(quantizer->graph, v).of_values];
        if (own == values || !is_balanced_int8(own) || !is_balanced_int8(values) ||
            own->equalize != values->equalize ||
            !(own->row_balance.applies || values->row_balance.applies) ||
            quantizer->subjects[qrt_input_of(own->node, QRT_DENSE_WEIGHT)].uses > 1)
            continue;
        qrt_tensor *const old[] = {own->row_balance.means, own->row_balance.scales,
                                   own->row_balance.shifts, own->row_codes};
        for (size_t i = 0; i < QRT_COUNTOF(old); i++)
            qrt_tensor_release(old[i]);
        own->row_codes = NULL;
        own->row_balance = values->row_balance;
        qrt_tensor_retain(own->row_balance.means);
        qrt_tensor_retain(own->row_balance.scales);
        qrt_tensor_retain(own->row_balance.shifts);
        has_changed = true;
    }
    return has_changed;
}

qrt_status qrt_merge_projections(const qrt_baseline *baseline, const qrt_options *options,
                                 double floor_db, qrt_trial *best)
{
    if (share_balances(baseline->quantizer)) {
        qrt_trial other;
        QRT_TRY(qrt_try(baseline, options, baseline->sample->count, true, &other));
        const double least_db = fmax(best->snr_db - MOST_LOSS_DB, fmin(best->snr_db, floor_db));
        const bool is_kept = other.snr_db >= least_db;
        qrt_model_release(is_kept ? best->model : other.model);
        *best = is_kept ? other : *best;
    }
    qrt_graph *merged;
    qrt_model *model;
    QRT_TRY(qrt_graph_merge_layers(best->model->graph, &merged));
    if (!merged)
        return QRT_OK;
    QRT_TRY(qrt_model_adopt(merged, &model));
    qrt_model_release(best->model);
    best->model = model;
    return QRT_OK;
}
