#include "cases/layers.h"

#include "cases/codes.h"
#include "common/cli.h"

#include <math.h>
#include <stdlib.h>

typedef enum value_kind {
    ORDINARY,
    TIES,   /* Small integers and halves, so that results fall on halves. */
    ENDS,   /* Codes at the ends of their range, where a saturating product goes wrong. */
    EXTREME /* Most results saturate, and some floats are not finite. */
} value_kind;

typedef struct choices {
    value_kind kind;
    qrt_dense_params params;
    bool residual, no_bias, one_scale, bare_inputs, light, rectified, mapped;
} choices;

static void fill(case_rng *rng, value_kind kind, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    if (info->dtype == QRT_FLOAT32) {
        float *values = info->data;
        draw_plain_floats(rng, values, info->count);
        for (int64_t i = 0; kind == TIES && i < info->count; i++)
            values[i] = rintf(values[i]) / 2;
        return;
    }
    int8_t *codes = info->data;
    draw_bytes(rng, codes, (size_t)info->count);
    const code_range range = codes_of(info->dtype);
    const int rare = (int)draw_int(rng, -128, 0);
    for (int64_t i = 0; kind == TIES && i < info->count; i++)
        codes[i] &= 1;
    for (int64_t i = 0; kind == ENDS && i < info->count; i++)
        codes[i] = (int8_t)(codes[i] < rare ? range.most : range.least);
}

/* Trained weights are mostly far from the ends of their range, and some are pruned. */
static void lighten(case_rng *rng, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    int8_t *codes = info->data;
    const int64_t divisor = draw_int(rng, 2, 4), kept = one_in(rng, 4) ? 3 : 1;
    for (int64_t i = 0; i < info->count; i++)
        if (!one_in(rng, 16))
            codes[i] = (int8_t)(one_in(rng, kept) ? codes[i] / divisor : 0);
}

/* What a ReLU leaves: many codes are the least, and few are great. */
static void rectify(case_rng *rng, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    if (info->dtype == QRT_FLOAT32) {
        float *values = info->data;
        for (int64_t i = 0; i < info->count; i++)
            values[i] = fmaxf(values[i], 0) * (one_in(rng, 64) ? 4.0F : 1.0F);
        return;
    }
    uint8_t *codes = info->data;
    const int least = (int)codes_of(info->dtype).least, divisor = (int)draw_int(rng, 2, 8);
    for (int64_t i = 0; i < info->count; i++)
        codes[i] =
            (uint8_t)(least + (one_in(rng, 2) ? 0 : codes[i] / (one_in(rng, 8) ? 1 : divisor)));
}

/* Gives stretches of the values their own magnitude, and spoils a few. */
static void make_extreme(case_rng *rng, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    float *values = info->data;
    const int64_t stretch = info->shape[info->rank - 1];
    for (int64_t i = 0; i < info->count; i += stretch) {
        const float factor = one_in(rng, 8) ? 0 : draw_signed(rng, (magnitudes){-40, 40});
        for (int64_t j = i; j < i + stretch; j++)
            values[j] *= factor;
    }
    for (int64_t left = draw_int(rng, 0, 2); left && info->count; left--) {
        const int64_t at = draw_int(rng, 0, info->count - 1);
        values[at] = draw_non_finite(rng);
    }
}

static void add_operand(case_rng *rng, const layer *l, const choices *how, size_t slot,
                        const case_extents *extents, op_case *c)
{
    const qrt_dense_params *p = &how->params;
    const qrt_dtype dtype = slot ? p->out_dtype : p->in_dtype;
    const qrt_qparams qparams = {.scale = slot ? p->residual_scale : p->in_scale,
                                 .zero_point = slot ? p->residual_zero_point : p->in_zero_point};
    const int64_t *n = extents->sizes;
    const int64_t strides[] = {n[1] * n[2] * n[3], 1, n[1] * n[3], n[1]};
    const bool last = l->weights.rank == 4 && !l->channels_first && n[0];
    const bool bare = how->bare_inputs || dtype == QRT_FLOAT32;
    case_add_tensor(c, slot,
                    QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = extents->rank, .shape = n,
                               .strides = last ? strides : NULL,
                               .qparams = bare ? NULL : &qparams));
    fill(rng, how->kind, c->inputs[slot]);
    if (how->rectified && !slot)
        rectify(rng, c->inputs[slot]);
    if (how->kind == EXTREME && dtype == QRT_FLOAT32)
        make_extreme(rng, c->inputs[slot]);
}

static case_extents output_extents(const layer *l)
{
    case_extents out = l->input;
    const bool convolves = l->weights.rank == 4;
    out.sizes[convolves ? 1 : out.rank - 1] = l->weights.sizes[0];
    for (int i = 0; convolves && i < 2; i++) {
        const int64_t span = (l->weights.sizes[2 + i] - 1) * l->window.dilation[i] + 1;
        const int64_t room = l->input.sizes[2 + i] + 2 * l->window.padding[i] - span;
        out.sizes[2 + i] = room / l->window.stride[i] + 1;
    }
    return out;
}

static qrt_status make_op(const layer *l, const qrt_weights *weights,
                          const qrt_dense_params *params, qrt_op **out)
{
    return l->weights.rank == 4 ? qrt_conv2d_create(weights, &l->window, params, out)
                                : qrt_linear_create(weights, params, out);
}

/* The layer whose result is the bound of docs/dense-opencl.md. Overwrites both tensors. */
static void make_error_bound(const layer *l, const choices *how, const qrt_tensor *values,
                             const qrt_tensor *bias, op_case *c)
{
    const int64_t outputs = l->weights.sizes[0], count = extents_count(&l->weights);
    const int64_t roundings = count / outputs + 2;
    const float share = (float)roundings * 0x1p-23F, underflow = (float)roundings * 0x1p-149F;
    float *factors = qrt_tensor_describe(values)->data, *terms = qrt_tensor_describe(bias)->data;
    for (int64_t i = 0; i < count; i++)
        factors[i] = share * fabsf(factors[i]);
    for (int64_t i = 0; i < outputs; i++)
        terms[i] = (how->no_bias ? 0 : share * fabsf(terms[i])) + underflow;
    qrt_weights *weights;
    cli_check(qrt_weights_create(
        values, QRT_PARAMS(qrt_weights_params, .bias = bias, .groups = l->groups), &weights));
    cli_check(make_op(l, weights, NULL, &c->error_bound));
    qrt_weights_release(weights);
}

static qrt_status make_weights(case_rng *rng, const layer *l, const choices *how, op_case *c,
                               qrt_weights **out)
{
    const int64_t outputs = l->weights.sizes[0];
    const float usual = 0.01F / sqrtf((float)extents_count(&l->weights) / (float)outputs);
    float *scales = cli_calloc((size_t)outputs, sizeof *scales);
    for (int64_t i = 0; i < outputs; i++)
        scales[i] = how->kind == TIES      ? 0.5F
                    : how->kind == EXTREME ? fabsf(draw_signed(rng, (magnitudes){-30, 30}))
                                           : usual * draw_float(rng, 0.5F, 2);
    const qrt_qparams qparams = {
        .scale = scales[0], .channels = how->one_scale ? 0 : outputs, .scales = scales};
    qrt_tensor *values, *bias;
    cli_check(
        qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = l->weight_dtype,
                                     .rank = l->weights.rank, .shape = l->weights.sizes,
                                     .qparams = l->weight_dtype == QRT_INT8 ? &qparams : NULL),
                          &values));
    cli_check(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 1, .shape = &outputs), &bias));
    fill(rng, how->kind, values);
    if (l->weight_dtype == QRT_INT8 && how->light)
        lighten(rng, values);
    fill(rng, how->kind, bias);
    const qrt_status status = qrt_weights_create(
        values,
        QRT_PARAMS(qrt_weights_params, .bias = how->no_bias ? NULL : bias, .groups = l->groups),
        out);
    if (status == QRT_OK && l->weight_dtype == QRT_FLOAT32)
        make_error_bound(l, how, values, bias, c);
    qrt_tensor_release(values);
    qrt_tensor_release(bias);
    free(scales);
    return status;
}

static void describe(const layer *l, const choices *how, op_case *c)
{
    case_describe(c, "%s ", qrt_dtype_name(l->in_dtype));
    case_describe_extents(c, &l->input);
    case_describe(c, " by ");
    case_describe_extents(c, &l->weights);
    case_describe(c, " to %s", qrt_dtype_name(how->params.out_dtype));
    const qrt_conv2d_params *w = &l->window;
    if (l->weights.rank == 4)
        case_describe(c, ", stride %dx%d, padding %dx%d, dilation %dx%d, channels %s", w->stride[0],
                      w->stride[1], w->padding[0], w->padding[1], w->dilation[0], w->dilation[1],
                      l->channels_first ? "first" : "last");
    if (how->residual)
        case_describe(c, ", residual");
    if (how->mapped)
        case_describe(c, ", input_scale");
}

/* input_scale and then input_shift, for the caller to free. */
static float *draw_input_map(case_rng *rng, value_kind kind, int64_t inputs)
{
    float *map = cli_calloc(2 * (size_t)inputs, sizeof *map);
    const bool shifts = !one_in(rng, 3);
    for (int64_t k = 0; k < (shifts ? 2 : 1) * inputs; k++)
        map[k] = kind == TIES      ? (float)draw_int(rng, -2, 2)
                 : kind == EXTREME ? draw_signed(rng, (magnitudes){-30, 30})
                                   : draw_float(rng, k < inputs ? 0.25F : -2, 2);
    return map;
}

static qrt_status finish(case_rng *rng, const layer *l, choices *how, op_case *c)
{
    how->params.size = sizeof how->params;
    how->params.in_dtype = l->in_dtype;
    describe(l, how, c);
    add_operand(rng, l, how, 0, &l->input, c);
    if (how->residual) {
        const case_extents extents = output_extents(l);
        add_operand(rng, l, how, 1, &extents, c);
    }
    const int64_t inputs = l->weights.sizes[1];
    float *map = how->mapped ? draw_input_map(rng, how->kind, inputs) : NULL;
    how->params.input_scale = map;
    how->params.input_shift = map ? map + inputs : NULL;
    qrt_weights *weights;
    qrt_status status = make_weights(rng, l, how, c, &weights);
    if (status == QRT_OK)
        status = make_op(l, weights, &how->params, &c->op);
    free(map);
    qrt_weights_release(weights);
    return status;
}

qrt_status random_layer(case_rng *rng, const layer *l, op_case *c)
{
    static const value_kind kinds[] = {ORDINARY, ORDINARY, ORDINARY, TIES, ENDS, EXTREME};
    const qrt_dtype out_dtypes[] = {l->in_dtype, l->in_dtype, QRT_FLOAT32, QRT_UINT8, QRT_INT8};
    choices how = {.kind = DRAW_FROM(rng, kinds)};
    qrt_dense_params *p = &how.params;
    const bool ties = how.kind == TIES;
    p->out_dtype = DRAW_FROM(rng, out_dtypes);
    p->relu = one_in(rng, 3);
    how.residual = one_in(rng, 3);
    how.no_bias = one_in(rng, 6);
    how.one_scale = one_in(rng, 6);
    how.light = one_in(rng, 2);
    how.bare_inputs = one_in(rng, 4);
    if (l->in_dtype != QRT_FLOAT32) {
        p->in_scale = ties ? 1 : draw_float(rng, 0.01F, 0.1F);
        p->in_zero_point = ties ? 0 : draw_zero_point(rng, l->in_dtype);
        how.rectified = !ties && one_in(rng, 2);
        if (how.rectified)
            p->in_zero_point = codes_of(l->in_dtype).least + (int32_t)draw_int(rng, 0, 3);
    } else if (l->weight_dtype == QRT_INT8) {
        how.rectified = one_in(rng, 2);
        how.mapped = one_in(rng, 2);
    }
    if (l->weight_dtype == QRT_FLOAT32 && l->weights.rank == 2)
        p->sum_order = (qrt_sum_order)draw_int(rng, QRT_SUM_ORDER_AUTO, QRT_SUM_ORDER_LANES);
    if (p->out_dtype != QRT_FLOAT32) {
        p->out_scale = ties ? 1 : draw_float(rng, 0.05F, 0.5F);
        p->out_zero_point = draw_zero_point(rng, p->out_dtype);
        p->residual_scale = ties ? 0.5F : draw_float(rng, 0.01F, 0.1F);
        p->residual_zero_point = draw_zero_point(rng, p->out_dtype);
    }
    return finish(rng, l, &how, c);
}

qrt_status plain_layer(case_rng *rng, const layer *l, qrt_dtype out_dtype, op_case *c)
{
    choices how = {.params = {.in_scale = 0.03F,
                              .in_zero_point = 3,
                              .out_dtype = out_dtype ? out_dtype : l->in_dtype,
                              .out_scale = 0.05F,
                              .relu = true},
                   .light = true};
    return finish(rng, l, &how, c);
}

int64_t draw_products(case_source *source)
{
    if (source->small)
        return draw_size(&source->rng, 256, 1 << 14);
    if (one_in(&source->rng, 6))
        return draw_size(&source->rng, 1 << 20, 1 << 23);
    return draw_size(&source->rng, 1 << 10, 1 << 20);
}
