/* The arithmetic on a layer's constants. Every tensor given out is new, row-major and on the host.
 */
#ifndef QRT_GRAPH_QUANTIZE_LAYER_WEIGHTS_H
#define QRT_GRAPH_QUANTIZE_LAYER_WEIGHTS_H

#include "graph/quantize/quantizer.h"

/* A layer's float weights as [outputs][inputs][taps], where `inputs` are those of one group. */
typedef struct qrt_layer {
    qrt_tensor *weights; /* Release it. */
    const float *values;
    size_t outputs, inputs, taps, groups;
    const qrt_channels *channels; /* The statistics of its input. NULL if calibration has none. */
} qrt_layer;

qrt_status qrt_open_layer(const qrt_quantizer *quantizer, const qrt_node *node, qrt_layer *layer);

/* The first channel of the input that an output reads. */
static inline size_t qrt_first_channel(const qrt_layer *layer, size_t output)
{
    return output / (layer->outputs / layer->groups) * layer->inputs;
}

static inline double qrt_element_or(const qrt_tensor *vector, size_t index, double absent)
{
    return vector ? ((const float *)vector->info.data)[index] : absent;
}

/* int8 weights with a scale for each output, for an input times `scales`, which may be NULL.
 * PyTorch's scale clips the largest weight by half a step, which `unclipped` avoids. */
qrt_status qrt_quantize_weights(qrt_stream *stream, const qrt_layer *layer,
                                const qrt_tensor *scales, bool unclipped, qrt_tensor **out);

/* What a layer multiplies by its codes: x * scales + shifts, for each channel. Both may be NULL,
 * and so may the means of x, if the layer's `channels` have them. */
typedef struct qrt_layer_input {
    const qrt_tensor *scales, *shifts, *means;
} qrt_layer_input;

/* The bias, less what the shifts add and the mean error that rounding the weights to `codes`
 * causes in each output. `bias` may be NULL. */
qrt_status qrt_correct_bias(const qrt_layer *layer, const qrt_tensor *codes, qrt_layer_input input,
                            const qrt_tensor *bias, qrt_tensor **out);

/* Sets a dynamic layer's `row_balance`, unless it has one. */
qrt_status qrt_balance_rows(const qrt_quantizer *quantizer, qrt_subject *subject,
                            const qrt_layer *layer);

/* Multiplies and divides each position of the first axis by its scales, of which one may be NULL.
 * Codes are only multiplied: they are shared, under other qparams. */
qrt_status qrt_scale_outputs(qrt_stream *stream, const qrt_tensor *constant,
                             const qrt_tensor *times, const qrt_tensor *over, qrt_tensor **out);

#endif
