/* Adds the constants that differ from the float model's. */
#include "graph/quantize/build.h"
#include "graph/quantize/conversions.h"
#include "graph/quantize/layer_weights.h"
#include "quant/observer.h"

static const qrt_tensor *scales_of(const qrt_balance *balance)
{
    return balance ? balance->scales : NULL;
}

/* Either balance may be NULL. */
static qrt_status add_scaled(const qrt_builder *builder, qrt_graph *to, const char *name,
                             const qrt_tensor *constant, const qrt_balance *times,
                             const qrt_balance *over, qrt_value *out)
{
    if (!times && !over)
        return qrt_graph_share_constant(to, name, constant, out);
    qrt_tensor *scaled;
    const qrt_status status = qrt_scale_outputs(builder->quantizer->host, constant,
                                                scales_of(times), scales_of(over), &scaled);
    return qrt_add_new_constant(status, to, name, &scaled, out);
}

/* Does nothing for an input that is absent. */
static qrt_status rescale_input(const qrt_builder *builder, qrt_graph *to, const qrt_node *node,
                                size_t index, const qrt_balance *times, const qrt_balance *over,
                                qrt_value *inputs)
{
    const qrt_node *input = qrt_node_input(builder->quantizer->graph, node, index);
    if (!input || (!times && !over))
        return QRT_OK;
    return add_scaled(builder, to, input->info.name, input->info.constant, times, over,
                      &inputs[index]);
}

static qrt_status add_missing_weight(const qrt_builder *builder, qrt_graph *to,
                                     const qrt_node *norm, const qrt_balance *times,
                                     const qrt_balance *over, qrt_value *out)
{
    qrt_tensor *ones;
    QRT_TRY(qrt_host_vector(QRT_FLOAT32, (size_t)norm->info.form->shape[1], &ones));
    for (int64_t c = 0; c < ones->info.count; c++)
        ((float *)ones->info.data)[c] = 1;
    const qrt_status status = add_scaled(builder, to, norm->info.name, ones, times, over, out);
    qrt_tensor_release(ones);
    return status;
}

qrt_status qrt_build_scaled_constants(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                      const qrt_balance *divided_by, qrt_value *inputs)
{
    const qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_node *node = subject->node;
    const qrt_balance *carried = builder->plan[value].carried;
    if ((!carried && !divided_by) || (subject->family && !qrt_scales_freely(subject)))
        return QRT_OK;
    const size_t weight = subject->role == QRT_ROLE_NORM ? QRT_NORM_WEIGHT : QRT_DENSE_WEIGHT;
    QRT_TRY(rescale_input(builder, to, node, QRT_NORM_MEAN, divided_by, NULL, inputs));
    QRT_TRY(rescale_input(builder, to, node, weight, carried, divided_by, inputs));
    QRT_TRY(rescale_input(builder, to, node, weight + 1, carried, NULL, inputs));
    if (inputs[weight])
        return QRT_OK;
    return add_missing_weight(builder, to, node, carried, divided_by, &inputs[weight]);
}

static qrt_status add_bias(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                           const qrt_layer *layer, const qrt_tensor *codes, qrt_layer_input input,
                           qrt_value *out)
{
    const qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_node *given =
        qrt_node_input(builder->quantizer->graph, subject->node, QRT_DENSE_BIAS);
    const qrt_tensor *bias = given ? given->info.constant : NULL;
    const qrt_choice *choice = &builder->plan[value];
    qrt_tensor *corrected = NULL;
    if (choice->dynamic ? input.means != NULL : layer->channels != NULL)
        QRT_TRY(qrt_correct_bias(layer, codes, input, bias, &corrected));
    if (!corrected && !bias)
        return QRT_OK;
    const qrt_status status = add_scaled(builder, to, (given ? given : subject->node)->info.name,
                                         corrected ? corrected : bias, choice->carried, NULL, out);
    qrt_tensor_release(corrected);
    return status;
}

static qrt_status add_weight_and_bias(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                      const qrt_layer *layer, qrt_layer_input input,
                                      qrt_value *inputs)
{
    qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_value weight = qrt_input_of(subject->node, QRT_DENSE_WEIGHT);
    const qrt_choice *choice = &builder->plan[value];
    /* Layers share the codes of a weight that is not scaled for one of them. */
    qrt_subject *holder = input.scales ? subject : &builder->quantizer->subjects[weight];
    qrt_tensor **codes = choice->dynamic ? &holder->row_codes : &holder->codes;
    if (!*codes)
        QRT_TRY(qrt_quantize_weights(builder->quantizer->host, layer, input.scales, choice->dynamic,
                                     codes));
    qrt_value own = QRT_NO_VALUE;
    const bool is_own =
        input.scales || choice->carried || qrt_is_dynamic_convolution(subject, choice);
    qrt_value *added = is_own ? &own : &builder->weights[weight];
    if (!*added)
        QRT_TRY(add_scaled(builder, to, builder->quantizer->graph->nodes[weight]->info.name, *codes,
                           choice->carried, NULL, added));
    inputs[QRT_DENSE_WEIGHT] = *added;
    return add_bias(builder, to, value, layer, *codes, input, &inputs[QRT_DENSE_BIAS]);
}

static qrt_status add_dynamic_constants(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                        qrt_layer *layer, qrt_value *inputs)
{
    qrt_subject *subject = &builder->quantizer->subjects[value];
    const qrt_row_balance *balance = &subject->row_balance;
    qrt_tensor *matrix;
    QRT_TRY(qrt_tensor_reshape(layer->weights, 2, layer->weights->info.shape, &matrix));
    qrt_tensor_release(layer->weights);
    layer->weights = matrix;
    if (subject->role == QRT_ROLE_LAYER) /* Calibration does not see a recurrent layer's rows. */
        QRT_TRY(qrt_balance_rows(builder->quantizer, subject, layer));
    qrt_layer_input input = {.means = balance->means};
    if (balance->applies) {
        input.scales = balance->scales;
        input.shifts = balance->shifts;
        const char *name = subject->node->info.name;
        QRT_TRY(qrt_graph_share_constant(to, name, input.scales, &inputs[QRT_DENSE_INPUT_SCALE]));
        QRT_TRY(qrt_graph_share_constant(to, name, input.shifts, &inputs[QRT_DENSE_INPUT_SHIFT]));
    }
    return builder->plan[value].has_4_bits
               ? qrt_build_4bit_weights(builder, to, value, layer, input, inputs)
               : add_weight_and_bias(builder, to, value, layer, input, inputs);
}

qrt_status qrt_build_weights(qrt_builder *builder, qrt_graph *to, qrt_value layer,
                             qrt_value *inputs)
{
    const qrt_subject *subject = &builder->quantizer->subjects[layer];
    const qrt_choice *choice = &builder->plan[layer];
    const qrt_layer_input input = {.scales = choice->equalized ? subject->balance.scales : NULL};
    qrt_layer opened;
    QRT_TRY(qrt_open_layer(builder->quantizer, subject->node, &opened));
    const qrt_status status = choice->dynamic
                                  ? add_dynamic_constants(builder, to, layer, &opened, inputs)
                                  : add_weight_and_bias(builder, to, layer, &opened, input, inputs);
    qrt_tensor_release(opened.weights);
    return status;
}
