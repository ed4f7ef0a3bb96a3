/* Cases of linear, dynamic_linear and conv2d. */
#ifndef QRT_CASES_LAYERS_H
#define QRT_CASES_LAYERS_H

#include "cases/case.h"

typedef struct layer {
    qrt_dtype in_dtype, weight_dtype;
    case_extents input, weights; /* Weights of rank 4 make a convolution. */
    int32_t groups;
    qrt_conv2d_params window;
    bool channels_first;
} layer;

/* Of a layer that is not dynamic. */
static inline qrt_dtype weights_for(qrt_dtype in_dtype)
{
    return in_dtype == QRT_FLOAT32 ? QRT_FLOAT32 : QRT_INT8;
}

/* Draws the values, the qparams, the output's dtype and the fusions. */
qrt_status random_layer(case_rng *rng, const layer *l, op_case *c);

/* Ordinary values, and a ReLU. By default the output has the input's dtype. */
qrt_status plain_layer(case_rng *rng, const layer *l, qrt_dtype out_dtype, op_case *c);

/* How many products a random case may compute. */
int64_t draw_products(case_source *source);

#endif
