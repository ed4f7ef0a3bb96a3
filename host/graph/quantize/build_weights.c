/* Adds the constants that differ from the float model's. */
#include "graph/quantize/build.h"
#include "graph/quantize/conversions.h"
#include "graph/quantize/layer_weights.h"

/* Adds the constant, with the S that its node carries if there is one. */
static qrt_status add_carrying(const qrt_builder *builder, qrt_graph *to, qrt_value node,
                               const char *name, const qrt_tensor *constant, qrt_value *out)
{
    const qrt_balance *carried = builder->plan[node].carried;
    if (!carried)
        return qrt_graph_share_constant(to, name, constant, out);
    qrt_tensor *scaled;
    return qrt_add_new_constant(
        qrt_scale_outputs(builder->quantizer->host, constant, carried->scales, &scaled), to, name,
        &scaled, out);
}

qrt_status qrt_build_carrier(const qrt_builder *builder, qrt_graph *to, qrt_value carrier,
                             qrt_value *inputs)
{
    const qrt_graph *from = builder->quantizer->graph;
    const qrt_node *node = from->nodes[carrier];
    const size_t first = qrt_weight_index(node);
    for (size_t i = first; i <= first + 1; i++) {
        const qrt_node *input = qrt_node_input(from, node, i);
        if (input)
            QRT_TRY(add_carrying(builder, to, carrier, input->info.name, input->info.constant,
                                 &inputs[i]));
    }
    if (inputs[first])
        return QRT_OK;
    return qrt_graph_share_constant(to, node->info.name, builder->plan[carrier].carried->scales,
                                    &inputs[first]);
}

static qrt_status add_bias(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                           const qrt_layer *layer, const qrt_tensor *codes, qrt_value *out)
{
    const qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_node *given =
        qrt_node_input(builder->quantizer->graph, subject->node, QRT_DENSE_BIAS);
    const qrt_tensor *bias = given ? given->info.constant : NULL;
    const qrt_choice *choice = &builder->plan[value];
    qrt_tensor *corrected = NULL;
    if (layer->channels && choice->takes_codes)
        QRT_TRY(qrt_correct_bias(layer, codes, choice->equalized ? subject->balance.scales : NULL,
                                 bias, &corrected));
    if (!corrected && !bias)
        return QRT_OK;
    const qrt_status status =
        add_carrying(builder, to, value, (given ? given : subject->node)->info.name,
                     corrected ? corrected : bias, out);
    qrt_tensor_release(corrected);
    return status;
}

static qrt_status add_constants(qrt_builder *builder, qrt_graph *to, qrt_value value,
                                const qrt_layer *layer, qrt_value *inputs)
{
    qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_value weight = qrt_input_of(subject->node, QRT_DENSE_WEIGHT);
    const qrt_choice *choice = &builder->plan[value];
    qrt_subject *holder = choice->equalized ? subject : &builder->quantizer->subjects[weight];
    if (!holder->codes)
        QRT_TRY(qrt_quantize_weights(builder->quantizer->host, layer, holder->balance.scales,
                                     &holder->codes));
    qrt_value own = QRT_NO_VALUE;
    qrt_value *added = choice->equalized || choice->carried ? &own : &builder->weights[weight];
    if (!*added)
        QRT_TRY(add_carrying(builder, to, value,
                             builder->quantizer->graph->nodes[weight]->info.name, holder->codes,
                             added));
    inputs[QRT_DENSE_WEIGHT] = *added;
    return add_bias(builder, to, value, layer, holder->codes, &inputs[QRT_DENSE_BIAS]);
}

qrt_status qrt_build_weights(qrt_builder *builder, qrt_graph *to, qrt_value layer,
                             qrt_value *inputs)
{
    qrt_layer opened;
    QRT_TRY(qrt_open_layer(builder->quantizer, builder->quantizer->graph->nodes[layer], &opened));
    const qrt_status status = add_constants(builder, to, layer, &opened, inputs);
    qrt_tensor_release(opened.weights);
    return status;
}
