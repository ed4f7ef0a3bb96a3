/* A node without the attribute keeps the one chain of sums, as those in older files must. So the
 * faster order is written into the graph here, which a loaded model never passes. */
#include "graph/passes/passes.h"
#include "io/json.h"
#include "ops/dense.h"

static bool gains_from_lanes(const qrt_node *node)
{
    return qrt_node_is(node, "linear") && !qrt_attribute_of(node, "sum_order") &&
           qrt_weights_suit_lanes(&((const qrt_dense_op *)node->op)->weights->info);
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    (void)user;
    const qrt_node *node = rewrite->from->nodes[value];
    if (!gains_from_lanes(node))
        return qrt_rewrite_copy(rewrite, value);
    json_t *attributes = json_pack("{ss}", "sum_order", "lanes");
    const int failed =
        node->attributes && json_object_update(attributes, (json_t *)node->attributes);
    return qrt_graph_add_with(rewrite->to, qrt_rewrite_spec(rewrite, value),
                              qrt_json_unless(failed, attributes), &rewrite->map[value]);
}

qrt_status qrt_graph_choose_sum_orders(const qrt_graph *graph, qrt_graph **out)
{
    *out = NULL;
    for (qrt_value value = 1; value <= graph->info.node_count; value++)
        if (gains_from_lanes(graph->nodes[value]))
            return qrt_rewrite_each(graph, visit, NULL, out);
    return QRT_OK;
}
