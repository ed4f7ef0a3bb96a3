#include "graph/passes/passes.h"

#include "quant/observer.h"

#include <math.h>

/* A node and the later nodes that are fused into it. The chain is stored at the last one's
 * value. */
typedef struct chain {
    qrt_value head, residual;
    qrt_value norm; /* A batch norm, or a product with a constant for each channel. */
    bool relu;
    bool is_continued; /* A later chain holds this one. */
} chain;

static bool is_float(const qrt_node *node)
{
    return node->info.form->dtype == QRT_FLOAT32;
}

static bool has_relu(const qrt_node *node)
{
    return json_is_true(qrt_attribute_of(node, "relu"));
}

/* The input of a "mul" that holds a finite constant for each channel of the layer, or NULL. */
static const qrt_node *gains_of(const qrt_graph *graph, const qrt_node *node, const qrt_node *layer)
{
    const qrt_form *y = layer->info.form;
    const int from_end = qrt_class_of(layer)->channels_second ? y->rank - 1 : 1;
    for (size_t i = 0; qrt_node_is(node, "mul") && i < 2; i++) {
        const qrt_node *input = qrt_node_input(graph, node, i);
        const qrt_form *gains = input->info.form;
        bool fits = input->info.constant && gains->rank >= from_end && gains->rank <= y->rank &&
                    gains->count == y->shape[y->rank - from_end] &&
                    gains->count == gains->shape[gains->rank - from_end];
        for (int64_t c = 0; fits && c < gains->count; c++)
            fits = isfinite(((const float *)gains->data)[c]);
        if (fits)
            return input;
    }
    return NULL;
}

/* Whether the node's input `index` can absorb the node. If so, `c` has become that chain. */
static bool extend(const qrt_rewrite *rewrite, const qrt_node *node, size_t index, chain *c)
{
    const qrt_graph *graph = rewrite->from;
    const qrt_node *head = graph->nodes[c->head], *input = qrt_node_input(graph, node, index);
    if (qrt_node_is(node, "relu"))
        return qrt_qparams_equal(&node->info.form->qparams, &input->info.form->qparams) &&
               qrt_class_of(head)->fuses_relu;
    if (!qrt_node_is_layer(head) || !is_float(node) || c->relu || c->residual ||
        qrt_node_input(graph, head, QRT_DENSE_RESIDUAL))
        return false;
    if (qrt_node_is(node, "add")) {
        c->residual = node->info.inputs[!index];
        return qrt_shapes_are_equal(&rewrite->shapes, node->info.inputs[index], c->residual);
    }
    const qrt_node *weight = qrt_node_input(graph, head, QRT_DENSE_WEIGHT);
    if (c->norm || !is_float(weight))
        return false;
    return qrt_node_is(node, "batch_norm")
               ? index == 0 && weight->info.form->rank == node->info.form->rank
               : gains_of(graph, node, head) != NULL;
}

static void find_chains(const qrt_rewrite *rewrite, chain *chains)
{
    const qrt_graph *graph = rewrite->from;
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        chains[value] = (chain){.head = value, .relu = has_relu(node)};
        for (size_t i = 0; rewrite->uses[value] && i < QRT_MIN(node->operand_count, 2); i++) {
            const qrt_value input = node->info.inputs[i];
            chain longer = chains[input];
            if (!input || rewrite->uses[input] != 1 || !extend(rewrite, node, i, &longer))
                continue;
            longer.relu |= has_relu(node) || qrt_node_is(node, "relu");
            if (qrt_node_is(node, "batch_norm") || qrt_node_is(node, "mul"))
                longer.norm = value;
            chains[input].is_continued = true;
            chains[value] = longer;
            break;
        }
    }
}

static double constant_at(const qrt_graph *graph, const qrt_node *node, size_t input, int64_t i,
                          double absent)
{
    const qrt_node *constant = qrt_node_input(graph, node, input);
    return constant ? ((const float *)constant->info.form->data)[i] : absent;
}

static void fold_values(const qrt_graph *graph, const qrt_node *layer, const qrt_node *norm,
                        float *weights, float *bias)
{
    const qrt_form *old = qrt_node_input(graph, layer, QRT_DENSE_WEIGHT)->info.form;
    const int64_t depth = old->count / old->shape[0];
    const float eps = (float)json_number_value(qrt_attribute_of(norm, "eps"));
    const qrt_node *gains = gains_of(graph, norm, layer);
    for (int64_t c = 0; c < old->shape[0]; c++) {
        const double given = constant_at(graph, layer, QRT_DENSE_BIAS, c, 0);
        const double gain = gains ? ((const float *)gains->info.form->data)[c]
                                  : constant_at(graph, norm, 3, c, 1) /
                                        sqrt(constant_at(graph, norm, 2, c, 0) + eps);
        bias[c] = (float)(gains ? given * gain
                                : (given - constant_at(graph, norm, 1, c, 0)) * gain +
                                      constant_at(graph, norm, 4, c, 0));
        for (int64_t k = c * depth; k < (c + 1) * depth; k++)
            weights[k] = (float)(((const float *)old->data)[k] * gain);
    }
}

/* Replaces the weight and the bias among `inputs`. */
static qrt_status fold_norm(qrt_rewrite *rewrite, const qrt_node *layer, const qrt_node *norm,
                            qrt_value *inputs)
{
    const qrt_graph *from = rewrite->from;
    const qrt_node *weight = qrt_node_input(from, layer, QRT_DENSE_WEIGHT);
    qrt_tensor *values = NULL, *bias = NULL;
    qrt_status status = qrt_tensor_alloc(NULL, weight->info.form, &values);
    if (status == QRT_OK)
        status = qrt_host_vector(QRT_FLOAT32, (size_t)weight->info.form->shape[0], &bias);
    if (status == QRT_OK) {
        fold_values(from, layer, norm, values->info.data, bias->info.data);
        values->info.read_only = bias->info.read_only = true;
        status = qrt_graph_share_constant(rewrite->to, weight->info.name, values,
                                          &inputs[QRT_DENSE_WEIGHT]);
    }
    if (status == QRT_OK)
        status =
            qrt_graph_share_constant(rewrite->to, norm->info.name, bias, &inputs[QRT_DENSE_BIAS]);
    qrt_tensor_release(values);
    qrt_tensor_release(bias);
    return status;
}

static qrt_status add_chain(qrt_rewrite *rewrite, qrt_value value, const chain *c)
{
    const qrt_node *head = rewrite->from->nodes[c->head];
    qrt_node_spec spec = qrt_rewrite_spec(rewrite, c->head);
    if (c->norm) {
        QRT_TRY(fold_norm(rewrite, head, rewrite->from->nodes[c->norm], rewrite->scratch));
        spec.input_count = QRT_MAX(spec.input_count, QRT_DENSE_BIAS + 1);
    }
    if (c->residual) {
        rewrite->scratch[QRT_DENSE_RESIDUAL] = rewrite->map[c->residual];
        spec.input_count = QRT_MAX(spec.input_count, QRT_DENSE_RESIDUAL + 1);
    }
    if (!c->relu)
        return qrt_graph_add(rewrite->to, &spec, &rewrite->map[value]);
    return qrt_graph_add_with(rewrite->to, spec, qrt_attributes_with(head->attributes, "relu"),
                              &rewrite->map[value]);
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    chain *chains = user;
    QRT_TRY(qrt_rewrite_infer_shapes(rewrite));
    if (!chains[value].head)
        find_chains(rewrite, chains);
    if (chains[value].is_continued)
        return QRT_OK;
    return chains[value].head == value ? qrt_rewrite_copy(rewrite, value)
                                       : add_chain(rewrite, value, &chains[value]);
}

qrt_status qrt_graph_fuse(const qrt_graph *graph, qrt_graph **out)
{
    chain *chains = qrt_calloc(graph->info.node_count + 1, sizeof *chains);
    const qrt_status status = chains ? qrt_rewrite_each(graph, visit, chains, out) : QRT_ERR_MEMORY;
    free(chains);
    return status;
}
