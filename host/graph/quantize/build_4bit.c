/* The constants of a layer with 4-bit weights. Its groups are rounded as the rows of a table are.
 */
#include "graph/quantize/build.h"
#include "graph/quantize/layer_weights.h"
#include "ops/linear_4bit.h"
#include "quant/observer.h"

#include <string.h>

/* One row for each group. The last group is filled up with its own last weight, which leaves its
 * range as it is. */
static qrt_status cut_groups(const qrt_layer *layer, const qrt_tensor *scales, size_t group_size,
                             qrt_tensor **out)
{
    const size_t padded = qrt_round_up(layer->inputs, group_size);
    const int64_t shape[] = {(int64_t)(layer->outputs * padded / group_size), (int64_t)group_size};
    QRT_TRY(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2, .shape = shape), out));
    float *to = (*out)->info.data;
    for (size_t o = 0; o < layer->outputs; o++)
        for (size_t i = 0; i < padded; i++) {
            const size_t input = QRT_MIN(i, layer->inputs - 1);
            *to++ =
                layer->values[o * layer->inputs + input] / (float)qrt_element_or(scales, input, 1);
        }
    return QRT_OK;
}

static qrt_status round_groups(qrt_stream *stream, const qrt_layer *layer, const qrt_tensor *scales,
                               size_t group_size, qrt_tensor **out)
{
    qrt_tensor *groups = NULL, *rows = NULL;
    qrt_table *table = NULL;
    qrt_status status = cut_groups(layer, scales, group_size, &groups);
    if (status == QRT_OK)
        status = qrt_table_quantize(
            stream, groups,
            QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4, .scale_dtype = QRT_FLOAT32), &table);
    if (status == QRT_OK)
        status = qrt_table_to_packed(table, QRT_LAYOUT_NATIVE, 0, &rows);
    if (status == QRT_OK) {
        const int64_t outputs = (int64_t)layer->outputs, *shape = rows->info.shape;
        status =
            qrt_tensor_reshape(rows, 3, (int64_t[]){outputs, shape[0] / outputs, shape[1]}, out);
    }
    qrt_tensor_release(rows);
    qrt_table_release(table);
    qrt_tensor_release(groups);
    return status;
}

/* What the rounded weights add to an output at the mean input, beyond what the exact ones do. */
static double mean_error(const qrt_layer *layer, const qrt_form *rounded, qrt_layer_input input,
                         size_t output)
{
    const size_t group_bytes = (size_t)rounded->shape[2];
    const size_t code_bytes = group_bytes - QRT_GROUP_PARAM_BYTES;
    const uint8_t *group = (const uint8_t *)rounded->data + output * (size_t)rounded->strides[0];
    double error = 0;
    for (size_t c = 0; c < layer->inputs; group += group_bytes) {
        float params[2];
        memcpy(params, group + code_bytes, sizeof params);
        for (size_t j = 0; j < 2 * code_bytes && c < layer->inputs; j++, c++) {
            const double weight = (double)params[0] * (group[j / 2] >> j % 2 * 4 & 15) + params[1];
            const double mean = qrt_element_or(input.means, c, 0);
            error += weight * (mean * qrt_element_or(input.scales, c, 1) +
                               qrt_element_or(input.shifts, c, 0)) -
                     layer->values[output * layer->inputs + c] * mean;
        }
    }
    return error;
}

static qrt_status make_constants(const qrt_quantizer *quantizer, qrt_subject *subject,
                                 const qrt_layer *layer, qrt_layer_input input)
{
    /* A narrow layer gets one group that just holds it. */
    const size_t group_size = QRT_MIN((size_t)subject->group_size, qrt_round_up(layer->inputs, 8));
    const qrt_node *given = qrt_node_input(quantizer->graph, subject->node, QRT_DENSE_BIAS);
    if (!subject->group_codes)
        QRT_TRY(
            round_groups(quantizer->host, layer, input.scales, group_size, &subject->group_codes));
    QRT_TRY(qrt_host_vector(QRT_FLOAT32, layer->outputs, &subject->group_bias));
    for (size_t o = 0; o < layer->outputs; o++)
        ((float *)subject->group_bias->info.data)[o] =
            (float)(qrt_element_or(given ? given->info.constant : NULL, o, 0) -
                    mean_error(layer, &subject->group_codes->info, input, o));
    subject->group_codes->info.read_only = subject->group_bias->info.read_only = true;
    return QRT_OK;
}

qrt_status qrt_build_4bit_weights(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                  const qrt_layer *layer, qrt_layer_input input, qrt_value *inputs)
{
    const qrt_quantizer *quantizer = builder->quantizer;
    qrt_subject *subject = &quantizer->subjects[value];
    if (!subject->group_bias)
        QRT_TRY(make_constants(quantizer, subject, layer, input));
    const qrt_node *weight = qrt_node_input(quantizer->graph, subject->node, QRT_DENSE_WEIGHT);
    QRT_TRY(qrt_graph_share_constant(to, weight->info.name, subject->group_codes,
                                     &inputs[QRT_DENSE_WEIGHT]));
    return qrt_graph_share_constant(to, subject->node->info.name, subject->group_bias,
                                    &inputs[QRT_DENSE_BIAS]);
}
