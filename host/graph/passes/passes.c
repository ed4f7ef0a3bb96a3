#include "graph/passes/passes.h"

#include "core/float_mode.h"
#include "graph/passes/merge_layers.h"
#include "io/errors.h"
#include "io/json.h"

qrt_status qrt_graph_add_with(qrt_graph *graph, qrt_node_spec spec, json_t *attributes,
                              qrt_value *out)
{
    spec.attributes = attributes;
    const qrt_status status = attributes ? qrt_graph_add(graph, &spec, out) : qrt_fail_memory();
    json_decref(attributes);
    return status;
}

json_t *qrt_attributes_with(const json_t *attributes, const char *flag)
{
    json_t *copy = json_object();
    const int failed = (attributes && json_object_update(copy, (json_t *)attributes)) ||
                       json_object_set_new(copy, flag, json_true());
    return qrt_json_unless(failed, copy);
}

qrt_status qrt_graph_simplify(const qrt_graph *graph, qrt_graph **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    qrt_status (*const passes[])(const qrt_graph *, qrt_graph **) = {
        qrt_graph_fold,         qrt_graph_tie_weights,  qrt_graph_fuse_search,
        qrt_graph_split_layers, qrt_graph_fuse,         qrt_graph_group_bags,
        qrt_graph_prune,        qrt_graph_merge_layers, qrt_graph_choose_sum_orders,
        qrt_graph_hoist_masks};
    qrt_status status = QRT_OK;
    *out = NULL;
    for (size_t i = 0; status == QRT_OK && i < QRT_COUNTOF(passes); i++) {
        qrt_graph *before = *out;
        *out = NULL;
        status = passes[i](before ? before : graph, out);
        if (status == QRT_OK && !*out) /* The pass has nothing to change. */
            *out = before;
        else
            qrt_graph_release(before);
    }
    return status;
}
