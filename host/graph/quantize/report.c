#include "graph/model.h"

#include <qrt/quantizer.h>

#include <math.h>

typedef struct ranked_node {
    double snr_db;
    qrt_value value;
} ranked_node;

static int worst_first(const void *left, const void *right)
{
    const ranked_node *a = left, *b = right;
    if (!isnan(a->snr_db) != !isnan(b->snr_db))
        return isnan(a->snr_db) ? 1 : -1;
    const int order = (a->snr_db > b->snr_db) - (a->snr_db < b->snr_db);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

qrt_status qrt_model_report(const qrt_model *model, qrt_value *order)
{
    QRT_REQUIRE(model);
    QRT_REQUIRE(order);
    const size_t count = model->graph->info.node_count;
    ranked_node *nodes = qrt_malloc(count, sizeof *nodes);
    if (!nodes)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= count; v++)
        nodes[v - 1] = (ranked_node){model->graph->nodes[v]->info.snr_db, v};
    qsort(nodes, count, sizeof *nodes, worst_first);
    for (size_t i = 0; i < count; i++)
        order[i] = nodes[i].value;
    free(nodes);
    return QRT_OK;
}
