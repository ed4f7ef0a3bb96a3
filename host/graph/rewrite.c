#include "graph/rewrite.h"

#include "io/errors.h"

#define EXTRA_INPUTS 4

static void count_uses(qrt_rewrite *rewrite)
{
    const qrt_graph *from = rewrite->from;
    for (size_t i = 0; i < from->info.output_count; i++)
        rewrite->uses[from->info.outputs[i].value]++;
    for (qrt_value value = (qrt_value)from->info.node_count; value; value--) {
        const qrt_node_info *node = &from->nodes[value]->info;
        for (size_t i = 0; rewrite->uses[value] && i < node->input_count; i++)
            if (!rewrite->uses[node->inputs[i]]++)
                rewrite->last_user[node->inputs[i]] = value;
    }
}

qrt_status qrt_rewrite_begin(const qrt_graph *from, qrt_rewrite *rewrite)
{
    *rewrite = (qrt_rewrite){.from = from};
    const size_t values = from->info.node_count + 1;
    size_t widest = 0;
    for (size_t value = 1; value < values; value++)
        widest = QRT_MAX(widest, from->nodes[value]->info.input_count);
    rewrite->map = qrt_calloc(3 * values + widest + EXTRA_INPUTS, sizeof(qrt_value));
    if (!rewrite->map)
        return QRT_ERR_MEMORY;
    rewrite->uses = rewrite->map + values;
    rewrite->last_user = rewrite->uses + values;
    rewrite->scratch = rewrite->last_user + values;
    count_uses(rewrite);
    qrt_status status = qrt_graph_create(&rewrite->to);
    for (size_t i = 0; status == QRT_OK && i < from->info.size_count; i++)
        status = qrt_graph_add_size(rewrite->to, from->info.sizes[i].name, from->examples[i]);
    if (status == QRT_OK && json_object_update(rewrite->to->metadata, from->metadata))
        status = qrt_fail_memory();
    return status == QRT_OK ? status : qrt_rewrite_end(rewrite, status, &(qrt_graph *){NULL});
}

qrt_status qrt_rewrite_infer_shapes(qrt_rewrite *rewrite)
{
    return rewrite->shapes.of ? QRT_OK
                              : qrt_shapes_infer(rewrite->from, rewrite->uses, &rewrite->shapes);
}

qrt_node_spec qrt_rewrite_spec(qrt_rewrite *rewrite, qrt_value value)
{
    qrt_node_spec spec = qrt_spec_of(rewrite->from->nodes[value]);
    for (size_t i = 0; i < spec.input_count + EXTRA_INPUTS; i++)
        rewrite->scratch[i] = i < spec.input_count ? rewrite->map[spec.inputs[i]] : QRT_NO_VALUE;
    spec.inputs = rewrite->scratch;
    return spec;
}

/* Whether an op that was made for one input suits the other. */
static bool is_alike(const qrt_node *a, const qrt_node *b)
{
    if (!a || !b)
        return a == b;
    return a->info.constant == b->info.constant && a->info.table == b->info.table &&
           a->info.form->dtype == b->info.form->dtype && a->info.form->rank == b->info.form->rank &&
           qrt_qparams_equal(&a->info.form->qparams, &b->info.form->qparams);
}

static qrt_status copy_node(qrt_rewrite *rewrite, const qrt_node *node, qrt_value value)
{
    const qrt_node_info *info = &node->info;
    qrt_value *out = &rewrite->map[value];
    if (info->constant)
        return qrt_graph_share_constant(rewrite->to, info->name, info->constant, out);
    if (info->table)
        return qrt_graph_add_table(rewrite->to, info->name, info->table, out);
    if (!node->kind)
        return qrt_graph_add_input(rewrite->to, info->name, info->form->dtype, node->plan, out);
    qrt_node_spec spec = qrt_rewrite_spec(rewrite, value);
    spec.reused = node->op;
    for (size_t i = 0; i < spec.input_count; i++)
        if (!is_alike(rewrite->from->nodes[info->inputs[i]], rewrite->to->nodes[spec.inputs[i]]))
            spec.reused = NULL;
    return qrt_graph_add(rewrite->to, &spec, out);
}

qrt_status qrt_rewrite_copy(qrt_rewrite *rewrite, qrt_value value)
{
    const qrt_node *node = rewrite->from->nodes[value];
    QRT_TRY(copy_node(rewrite, node, value));
    qrt_node *copy = rewrite->to->nodes[rewrite->map[value]];
    copy->info.snr_db = node->info.snr_db;
    return node->kind ? QRT_OK : qrt_node_set_note(copy, node->info.note);
}

qrt_status qrt_rewrite_end(qrt_rewrite *rewrite, qrt_status status, qrt_graph **out)
{
    const qrt_graph_info *from = &rewrite->from->info;
    for (size_t i = 0; status == QRT_OK && i < from->output_count; i++)
        status = qrt_graph_add_output(rewrite->to, from->outputs[i].name,
                                      rewrite->map[from->outputs[i].value]);
    free(rewrite->map);
    qrt_shapes_clear(&rewrite->shapes);
    if (status != QRT_OK)
        qrt_graph_release(rewrite->to);
    *out = status == QRT_OK ? rewrite->to : NULL;
    return status;
}

qrt_status qrt_rewrite_each(const qrt_graph *from, qrt_visitor visit, void *user, qrt_graph **out)
{
    qrt_rewrite rewrite;
    *out = NULL;
    QRT_TRY(qrt_rewrite_begin(from, &rewrite));
    qrt_status status = QRT_OK;
    for (qrt_value value = 1; status == QRT_OK && value <= from->info.node_count; value++)
        if (rewrite.uses[value] || qrt_node_is(from->nodes[value], "input"))
            status = visit(&rewrite, value, user);
    return qrt_rewrite_end(&rewrite, status, out);
}

static qrt_status copy_live(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    (void)user;
    return qrt_rewrite_copy(rewrite, value);
}

qrt_status qrt_graph_prune(const qrt_graph *graph, qrt_graph **out)
{
    return qrt_rewrite_each(graph, copy_live, NULL, out);
}
