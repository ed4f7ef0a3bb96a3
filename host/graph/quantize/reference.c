/* The reference form of a quantized model. */
#include "core/float_mode.h"
#include "graph/model.h"
#include "graph/quantize/conversions.h"
#include "runtime/stream/stream.h"

#include <qrt/quantize.h>
#include <qrt/quantizer.h>

#include <math.h>

#define NOTE "reference form"

typedef struct reference {
    qrt_stream *host;
    qrt_value *floats; /* The float form of each quantized value of the old graph. */
} reference;

static bool holds_codes(const qrt_node *node)
{
    return node && qrt_qparams_present(&node->info.form->qparams);
}

/* A dynamic layer has only its weights as codes, and no float op rounds rows as it does. */
static bool computes_on_codes(const qrt_graph *graph, const qrt_node *node)
{
    if (!node->op || qrt_node_is(node, "quantize") || qrt_node_is(node, "dequantize"))
        return false;
    bool coded = holds_codes(node);
    for (size_t i = 0; i < node->operand_count; i++)
        coded |= holds_codes(graph->nodes[node->operands[i]]);
    return coded;
}

static qrt_status make_floats(qrt_rewrite *rewrite, reference *r, qrt_value v)
{
    const qrt_node_info *node = &rewrite->from->nodes[v]->info;
    qrt_tensor *floats = NULL;
    if (r->floats[v])
        return QRT_OK;
    if (!node->constant)
        return qrt_add_dequantize(rewrite->to, rewrite->map[v], NOTE, &r->floats[v]);
    return qrt_add_new_constant(qrt_dequantize(r->host, node->constant, &floats), rewrite->to,
                                node->name, &floats, &r->floats[v]);
}

static qrt_status add_in_float(qrt_rewrite *rewrite, reference *r, qrt_value v)
{
    const qrt_node *node = rewrite->from->nodes[v];
    qrt_node_spec spec = qrt_rewrite_spec(rewrite, v);
    for (size_t i = 0; i < spec.input_count; i++) {
        const qrt_value input = node->info.inputs[i];
        const bool coded = holds_codes(rewrite->from->nodes[input]);
        QRT_TRY(coded ? make_floats(rewrite, r, input) : qrt_map_constant(rewrite, input));
        rewrite->scratch[i] = coded ? r->floats[input] : rewrite->map[input];
    }
    spec.dtype = QRT_FLOAT32;
    spec.qparams = (qrt_qparams){0};
    spec.note = NOTE;
    QRT_TRY(qrt_graph_add(rewrite->to, &spec, &rewrite->map[v]));
    if (!holds_codes(node))
        return QRT_OK;
    return qrt_add_quantize(rewrite->to, rewrite->map[v], node->info.form->dtype,
                            &node->info.form->qparams, NOTE, &rewrite->map[v]);
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value v, void *user)
{
    reference *r = user;
    const qrt_node *node = rewrite->from->nodes[v];
    if (node->info.constant)
        return rewrite->last_user[v] ? QRT_OK : qrt_map_constant(rewrite, v);
    if (computes_on_codes(rewrite->from, node))
        return add_in_float(rewrite, r, v);
    if (qrt_node_is(node, "dequantize") && r->floats[node->operands[0]]) {
        rewrite->map[v] = r->floats[node->operands[0]];
        return QRT_OK;
    }
    for (size_t i = 0; i < node->info.input_count; i++)
        QRT_TRY(qrt_map_constant(rewrite, node->info.inputs[i]));
    QRT_TRY(qrt_rewrite_copy(rewrite, v));
    rewrite->to->nodes[rewrite->map[v]]->info.snr_db = NAN;
    if (qrt_node_is(node, "dequantize"))
        r->floats[node->operands[0]] = rewrite->map[v];
    return QRT_OK;
}

qrt_status qrt_model_reference(const qrt_model *model, qrt_model **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    reference r = {.floats = qrt_calloc(model->graph->info.node_count + 1, sizeof(qrt_value))};
    qrt_graph *graph;
    qrt_status status = r.floats ? qrt_stream_create_serial(&r.host) : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        status = qrt_rewrite_each(model->graph, visit, &r, &graph);
    if (status == QRT_OK)
        status = qrt_model_adopt(graph, out);
    qrt_stream_release(r.host);
    free(r.floats);
    return status;
}
