#include "graph/padding.h"
#include "graph/passes/passes.h"

/* Marks all that the masks are computed from. */
static void mark_sources(const qrt_graph *graph, qrt_token_use *of)
{
    for (size_t value = graph->info.node_count; value; value--) {
        const qrt_node *node = graph->nodes[value];
        of[value].is_mask |= qrt_node_is(node, "input"); /* Inputs move too, to keep their order. */
        for (size_t i = 0; of[value].is_mask && i < node->info.input_count; i++)
            of[node->info.inputs[i]].is_mask = true;
    }
}

static qrt_status reorder(const qrt_graph *graph, const qrt_token_use *of, qrt_graph **out)
{
    qrt_rewrite rewrite;
    QRT_TRY(qrt_rewrite_begin(graph, &rewrite));
    qrt_status status = QRT_OK;
    for (int late = 0; late < 2; late++)
        for (qrt_value value = 1; status == QRT_OK && value <= graph->info.node_count; value++)
            if (of[value].is_mask != late)
                status = qrt_rewrite_copy(&rewrite, value);
    return qrt_rewrite_end(&rewrite, status, out);
}

qrt_status qrt_graph_hoist_masks(const qrt_graph *graph, qrt_graph **out)
{
    qrt_padding *padding;
    *out = NULL;
    QRT_TRY(qrt_find_padding(graph, &padding));
    if (!padding)
        return QRT_OK;
    mark_sources(graph, padding->of);
    const qrt_status status = reorder(graph, padding->of, out);
    free(padding);
    return status;
}
