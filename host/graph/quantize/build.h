/* Makes the quantized graph of a plan. */
#ifndef QRT_GRAPH_QUANTIZE_BUILD_H
#define QRT_GRAPH_QUANTIZE_BUILD_H

#include "graph/quantize/choices.h"
#include "graph/quantize/layer_weights.h"
#include "graph/rewrite.h"

/* What a value of the quantized graph stands for. */
typedef struct qrt_origin {
    qrt_value value;          /* Of the float graph. QRT_NO_VALUE for constants and tables. */
    const qrt_tensor *scales; /* Per-channel factors along `axis` that multiply `value`, or NULL. */
    int axis;
    bool channels_last; /* It is an image with its axes in the order N, H, W, C. */
} qrt_origin;

/* `origins` is by the new graph's values, to free(). It borrows from the quantizer's balances. */
qrt_status qrt_build(qrt_quantizer *quantizer, const qrt_choice *plan, qrt_graph **out,
                     qrt_origin **origins);

/* The rest is for the files that build. */

typedef struct qrt_builder {
    qrt_quantizer *quantizer;
    const qrt_choice *plan;
    qrt_value *codes;   /* By the float graph's values. The rewrite's `map` has the floats. */
    qrt_value *weights; /* By float value: int8 weights that layers can share. */
    bool *checked;      /* By float value: inputs and tables with a check of their range. */
    qrt_origin *origins;
} qrt_builder;

/* Sets the constants among a static or dynamic layer's `inputs`. */
qrt_status qrt_build_weights(qrt_builder *builder, qrt_graph *to, qrt_value layer,
                             qrt_value *inputs);

/* The part of qrt_build_weights() that gives a 4-bit layer its weights and bias. */
qrt_status qrt_build_4bit_weights(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                  const qrt_layer *layer, qrt_layer_input input, qrt_value *inputs);

/* For any other node, sets those of its `inputs` that an S changes: the one that it carries, and
 * the one that a batch norm is `divided_by`, which may be NULL. */
qrt_status qrt_build_scaled_constants(const qrt_builder *builder, qrt_graph *to, qrt_value value,
                                      const qrt_balance *divided_by, qrt_value *inputs);

#endif
