#include "ops/attention.h"

#include "core/text.h"
#include "ops/shaping.h"

#include <math.h>
#include <string.h>

enum { SCALE, CAUSAL, WEIGHTS, INT16 };

static const char *const weight_names[] = {
    [QRT_WEIGH_BY_SOFTMAX] = "softmax", [QRT_WEIGH_BY_SILU] = "silu", NULL};

static const qrt_attribute attributes[] = {
    [SCALE] = {"scale", QRT_ATTRIBUTE_FLOAT, offsetof(qrt_attention_op, scale), QRT_OPTIONAL,
               INFINITY, .note = "1 / sqrt(depth)"},
    [CAUSAL] = {"causal", QRT_ATTRIBUTE_BOOL, offsetof(qrt_attention_op, causal),
                .use = QRT_OPTIONAL},
    [WEIGHTS] = {"weights", QRT_ATTRIBUTE_ENUM, offsetof(qrt_attention_op, weights), QRT_OPTIONAL,
                 .names = weight_names},
    [INT16] = {"int16", QRT_ATTRIBUTE_BOOL, offsetof(qrt_attention_op, int16), .use = QRT_OPTIONAL},
    {0},
};

static qrt_status init(qrt_op *op, const qrt_op_setup *setup)
{
    const qrt_attention_op *attention = (const qrt_attention_op *)op;
    const float scale = attention->scale;
    if (attention->int16 && attention->weights != QRT_WEIGH_BY_SOFTMAX)
        return qrt_fail(QRT_ERR_ARGUMENT, "weights is \"%s\"; with int16 it must be \"softmax\"",
                        weight_names[attention->weights]);
    return isfinite(scale) || !(setup->given >> SCALE & 1)
               ? QRT_OK
               : qrt_fail(QRT_ERR_ARGUMENT, "scale is %g; it must be finite", scale);
}

float qrt_attention_scale(const qrt_op *op, int64_t depth)
{
    const float scale = ((const qrt_attention_op *)op)->scale;
    return isfinite(scale) ? scale : (float)(1 / sqrt((double)QRT_MAX(depth, 1)));
}

void qrt_attention_strides(size_t input, const qrt_form *form, int64_t strides[4])
{
    for (int i = 0; i < 4; i++) {
        const int axis = (input >= QRT_INPUT_MASK && i % 3 ? 3 - i : i) + form->rank - 4;
        strides[i] = axis >= 0 && form->shape[axis] > 1 ? form->strides[axis] : 0;
    }
}

static qrt_status check_mask(const char *name, const qrt_tensor *input, const int64_t full[4])
{
    const qrt_form *form = input ? &input->info : &(qrt_form){0};
    bool fits = form->rank <= 4;
    for (int i = 0; fits && i < form->rank; i++)
        fits = form->shape[i] == 1 || form->shape[i] == full[i + 4 - form->rank];
    if (fits)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "%s has shape %s; it must broadcast to [batch, heads, queries, keys], here %s",
                    name, qrt_format_shape(form->rank, form->shape).data,
                    qrt_format_shape(4, full).data);
}

static qrt_status check_shapes(const qrt_form *q, const qrt_form *k, const qrt_form *v)
{
    if (q->rank == 4 && k->rank == 4 && v->rank == 4 && k->shape[0] == q->shape[0] &&
        k->shape[3] == q->shape[3] && !memcmp(k->shape, v->shape, 3 * sizeof *k->shape) &&
        (k->shape[2] ? q->shape[2] % k->shape[2] : q->shape[2]) == 0)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "query, key and value have shapes %s, %s and %s; they must be [B, L, H, D], "
                    "[B, S, G, D] and [B, S, G, E], where G divides H",
                    qrt_format_shape(q->rank, q->shape).data,
                    qrt_format_shape(k->rank, k->shape).data,
                    qrt_format_shape(v->rank, v->shape).data);
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    static const char *const dtypes[] = {"the dtype of query", "the dtype of key",
                                         "the dtype of value", "the dtype of mask",
                                         "the dtype of bias"};
    (void)op;
    for (size_t i = 0; i < QRT_COUNTOF(dtypes); i++)
        if (inputs[i])
            QRT_TRY(qrt_check_dtype(dtypes[i], inputs[i]->info.dtype,
                                    QRT_SET(i == QRT_INPUT_MASK ? QRT_BOOL : QRT_FLOAT32)));
    const qrt_form *q = &inputs[QRT_INPUT_QUERY]->info, *v = &inputs[QRT_INPUT_VALUE]->info;
    QRT_TRY(check_shapes(q, &inputs[QRT_INPUT_KEY]->info, v));
    const int64_t scores[] = {q->shape[0], q->shape[2], q->shape[1], v->shape[1]};
    QRT_TRY(check_mask("mask", inputs[QRT_INPUT_MASK], scores));
    QRT_TRY(check_mask("bias", inputs[QRT_INPUT_BIAS], scores));
    qrt_form_init(output, QRT_FLOAT32, 4, q->shape);
    output->shape[3] = v->shape[3];
    return qrt_form_row_major(output);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    qrt_keep_shape(s, out);
    out[3] = qrt_operand_shape(s, QRT_INPUT_VALUE)->lengths[3];
}

/* Only a mask of full rank has the batch as its first axis. */
static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    return query->rank == 4 ? qrt_first_axis(op, query) : QRT_NO_AXIS;
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_form *q = &inputs[QRT_INPUT_QUERY]->info, *v = &inputs[QRT_INPUT_VALUE]->info;
    const double scores = (double)q->shape[0] * (double)q->shape[1] * (double)q->shape[2] *
                          (double)v->shape[1] / (((const qrt_attention_op *)op)->causal ? 2 : 1);
    /* A bare multiply-add costs about half a value, and an exponential six. */
    return (qrt_work){
        .bytes = (double)(qrt_form_bytes(q) + 2 * qrt_form_bytes(v) + qrt_form_bytes(output)),
        .values = scores * ((double)(q->shape[3] + v->shape[3]) / 2 + 6)};
}

const qrt_op_class qrt_attention_class = {
    .name = "attention",
    .doc =
        "softmax(scale * query @ key.T + bias) @ value, for each head.\n\n"
        "The inputs and the result are [batch, length, heads, depth]. Several heads may share a\n"
        "key and a value. `mask` is True where a query may see a key. It and `bias` broadcast to\n"
        "[batch, heads, queries, keys]. A query that sees no key gives zeros.\n"
        "With weights=\"silu\", the SiLU of each score takes the place of the softmax.\n"
        "With int16, each row is rounded to 12 or 13 bits, and the products are of integers.",
    .dtypes = QRT_SET(QRT_FLOAT32),
    .attributes = attributes,
    .input_names = {"query", "key", "value", "mask", "bias"},
    .required_inputs = 3,
    .operands = QRT_STRIDED_INPUTS,
    .size = sizeof(qrt_attention_op),
    .role = QRT_ROLE_ATTENTION,
    .init = init,
    .shape = shape,
    .independent_axis = independent_axis,
    .infer = infer,
    .work = work,
};
