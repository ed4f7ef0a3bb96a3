/* The model that a server answers with. A run takes the lock only after a swap. */
#include "core/handover.h"
#include "graph/model.h"
#include "io/errors.h"

#include <string.h>

struct qrt_live_model {
    qrt_refs refs;
    _Atomic uint64_t swaps; /* Counts swaps, starting at 1. */
    qrt_handover handover;
    qrt_model *model;
};

qrt_status qrt_live_model_create(const qrt_model *model, qrt_live_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    if (!(*out = qrt_malloc(1, sizeof **out)))
        return QRT_ERR_MEMORY;
    **out = (qrt_live_model){.refs = 1, .swaps = 1, .model = qrt_model_retain(model)};
    return QRT_OK;
}

static qrt_status check_ports(const qrt_graph *old, const qrt_graph *new, bool inputs)
{
    const char *what = inputs ? "input" : "output";
    const size_t count = inputs ? old->info.input_count : old->info.output_count;
    const size_t new_count = inputs ? new->info.input_count : new->info.output_count;
    if (count != new_count)
        return qrt_fail(QRT_ERR_ARGUMENT, "it has %zu %ss, and the live one %zu", new_count, what,
                        count);
    for (size_t i = 0; i < count; i++) {
        const qrt_port_info *a = (inputs ? old->info.inputs : old->info.outputs) + i;
        const qrt_port_info *b = (inputs ? new->info.inputs : new->info.outputs) + i;
        const qrt_form *x = old->nodes[a->value]->info.form, *y = new->nodes[b->value]->info.form;
        if (strcmp(a->name, b->name) != 0 || x->dtype != y->dtype || x->rank != y->rank)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "its %s %zu is \"%.200s\", %s of rank %d; the live one's is "
                            "\"%.200s\", %s of rank %d",
                            what, i, b->name, qrt_dtype_name(y->dtype), y->rank, a->name,
                            qrt_dtype_name(x->dtype), x->rank);
    }
    return QRT_OK;
}

qrt_model *qrt_live_model_poll(qrt_live_model *live, uint64_t *seen)
{
    if (live->swaps == *seen)
        return NULL;
    qrt_handover_lock(&live->handover);
    qrt_model *model = qrt_model_retain(live->model);
    *seen = live->swaps;
    qrt_handover_unlock(&live->handover);
    return model;
}

qrt_status qrt_live_model_swap(qrt_live_model *live, const qrt_model *model)
{
    QRT_REQUIRE(live);
    QRT_REQUIRE(model);
    /* Another swap may come between, but its model has the same ports. */
    qrt_model *old = qrt_live_model_current(live);
    qrt_status status = check_ports(old->graph, model->graph, true);
    if (status == QRT_OK)
        status = check_ports(old->graph, model->graph, false);
    qrt_model_release(old);
    QRT_TRY(qrt_blame(status, "the new model"));
    qrt_handover_lock(&live->handover);
    old = live->model;
    live->model = qrt_model_retain(model);
    live->swaps++;
    qrt_handover_unlock(&live->handover);
    qrt_model_release(old);
    return QRT_OK;
}

qrt_model *qrt_live_model_current(qrt_live_model *live)
{
    return live ? qrt_live_model_poll(live, &(uint64_t){0}) : NULL;
}

qrt_status qrt_live_model_apply(qrt_live_model *live, const qrt_delta *delta)
{
    QRT_REQUIRE(live);
    for (bool swapped = false; !swapped;) {
        uint64_t seen = 0;
        qrt_model *old = qrt_live_model_poll(live, &seen), *updated;
        const qrt_status status = qrt_model_apply(old, delta, &updated);
        qrt_model_release(old);
        QRT_TRY(status);
        qrt_handover_lock(&live->handover);
        swapped = live->swaps == seen;
        old = swapped ? live->model : updated;
        if (swapped) {
            live->model = updated;
            live->swaps++;
        }
        qrt_handover_unlock(&live->handover);
        qrt_model_release(old);
    }
    return QRT_OK;
}

qrt_live_model *qrt_live_model_retain(qrt_live_model *live)
{
    if (live)
        qrt_refs_add(&live->refs);
    return live;
}

void qrt_live_model_release(qrt_live_model *live)
{
    if (!live || !qrt_refs_drop(&live->refs))
        return;
    qrt_model_release(live->model);
    free(live);
}
