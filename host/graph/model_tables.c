/* A model's tables, by name. */
#include "core/table.h"
#include "graph/model.h"
#include "io/errors.h"

const qrt_table *qrt_model_table(const qrt_model *model, const char *name)
{
    const json_t *found = model && name ? json_object_get(model->graph->table_values, name) : NULL;
    return found ? model->graph->nodes[json_integer_value(found)]->info.table : NULL;
}

qrt_status qrt_model_apply(const qrt_model *model, const qrt_delta *delta, qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    QRT_REQUIRE(delta);
    const char *name = qrt_delta_describe(delta)->name;
    const qrt_table *table = qrt_model_table(model, name);
    if (!table)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the delta is for table \"%.200s\", which the model lacks", name);
    qrt_table *updated;
    QRT_TRY(qrt_blame(qrt_table_apply(table, delta, &updated), name));
    const qrt_status status = qrt_model_with_table(model, name, updated, out);
    qrt_table_release(updated);
    return status;
}

/* One table may have several names, and its versions share a count. */
static bool is_counted_earlier(const qrt_graph *graph, qrt_value value)
{
    for (qrt_value v = 1; v < value; v++)
        if (graph->nodes[v]->info.table &&
            graph->nodes[v]->info.table->misses == graph->nodes[value]->info.table->misses)
            return true;
    return false;
}

uint64_t qrt_model_unknown_keys(const qrt_model *model)
{
    uint64_t total = 0;
    for (qrt_value v = 1; model && v <= model->graph->info.node_count; v++) {
        const uint64_t count = qrt_table_unknown_keys(model->graph->nodes[v]->info.table);
        if (count && !is_counted_earlier(model->graph, v))
            total += count;
    }
    return total;
}
