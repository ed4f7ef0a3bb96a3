#include "ops/linear_4bit.h"

#include "core/text.h"
#include "ops/shaping.h"

#include <math.h>
#include <string.h>

/* The zeros after each array of floats: a whole strip, or vector of codes. */
#define SLACK 64

static qrt_status check_shape(const qrt_form *w)
{
    QRT_TRY(qrt_check_dtype("the dtype of the weights", w->dtype, QRT_SET(QRT_UINT8)));
    const int64_t group_size = w->rank == 3 ? 2 * (w->shape[2] - QRT_GROUP_PARAM_BYTES) : 0;
    if (!w->count || group_size < 8 || group_size % 8 || group_size > QRT_MAX_GROUP_SIZE)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the weights have shape %s; it must be [outputs, groups, group_size / 2 + "
                        "8], with a group_size that is a multiple of 8 from 8 to %d",
                        qrt_format_shape(w->rank, w->shape).data, QRT_MAX_GROUP_SIZE);
    QRT_TRY(qrt_check_within("the number of outputs", w->shape[0], 1, 1 << 28));
    return qrt_check_within("the number of inputs", w->shape[1] * group_size, 1, 1 << 28);
}

static qrt_status check_scales(const qrt_form *w)
{
    for (int64_t i = 0; i < w->shape[0] * w->shape[1]; i++) {
        float params[2];
        memcpy(params, (const char *)w->data + (i + 1) * w->shape[2] - sizeof params,
               sizeof params);
        if (!isfinite(params[0]) || !isfinite(params[1]))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "group %" PRId64 " of output %" PRId64
                            " has scale %g and offset %g; both must be finite",
                            i % w->shape[1], i / w->shape[1], params[0], params[1]);
    }
    return QRT_OK;
}

/* Leaves zeros if `from` is NULL. */
static qrt_status copy_finite(const char *what, const float *from, int64_t count, float *to)
{
    for (int64_t i = 0; from && i < count; i++) {
        if (!isfinite(from[i]))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s[%" PRId64 "] is %g; it must be finite", what, i,
                            from[i]);
        to[i] = from[i];
    }
    return QRT_OK;
}

static qrt_status copy_arrays(qrt_linear_4bit_op *op, const qrt_linear_4bit_params *p)
{
    float *bias = (float *)(op + 1);
    op->bias = bias;
    QRT_TRY(copy_finite("bias", p->bias, op->outputs, bias));
    if (!p->input_scale != !p->input_shift)
        return qrt_fail(QRT_ERR_ARGUMENT, "give both input_scale and input_shift, or neither");
    if (!p->input_scale)
        return QRT_OK;
    float *scale = bias + op->outputs + SLACK, *shift = scale + op->inputs + SLACK;
    op->input_scale = scale;
    op->input_shift = shift;
    QRT_TRY(copy_finite("input_scale", p->input_scale, op->inputs, scale));
    return copy_finite("input_shift", p->input_shift, op->inputs, shift);
}

qrt_status qrt_linear_4bit_share(const qrt_tensor *weights, const qrt_linear_4bit_params *params,
                                 qrt_op **out)
{
    qrt_linear_4bit_params p;
    const qrt_form *w = &weights->info;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(check_shape(w));
    QRT_TRY(check_scales(w));
    const int64_t group_size = 2 * (w->shape[2] - QRT_GROUP_PARAM_BYTES);
    const int64_t room = w->shape[1] * group_size, inputs = p.inputs ? p.inputs : room;
    QRT_TRY(qrt_check_within("the number of inputs", inputs, room - group_size + 1, room));
    const int64_t floats = w->shape[0] + SLACK + (p.input_scale ? 2 * (inputs + SLACK) : 0);
    qrt_linear_4bit_op *op =
        qrt_op_alloc(&qrt_linear_4bit_class, sizeof *op + (size_t)floats * sizeof(float));
    if (!op)
        return QRT_ERR_MEMORY;
    op->weights = qrt_tensor_retain(weights);
    op->outputs = (int32_t)w->shape[0];
    op->inputs = (int32_t)inputs;
    op->groups = (int32_t)w->shape[1];
    op->group_size = (int32_t)group_size;
    op->relu = p.relu;
    return qrt_op_complete(copy_arrays(op, &p), &op->base, out);
}

qrt_status qrt_linear_4bit_create(const qrt_tensor *weights, const qrt_linear_4bit_params *params,
                                  qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(weights);
    qrt_tensor *dense, *copy = NULL;
    QRT_TRY(qrt_tensor_host_array("weights", weights, 3, QRT_SET(QRT_UINT8), &dense));
    qrt_status status = check_shape(&dense->info);
    if (status == QRT_OK)
        status = qrt_tensor_alloc(NULL, &dense->info, &copy);
    if (status == QRT_OK) {
        memcpy(copy->info.data, dense->info.data, qrt_form_bytes(&dense->info));
        status = qrt_linear_4bit_share(copy, params, out);
    }
    qrt_tensor_release(copy);
    qrt_tensor_release(dense);
    return status;
}

static void destroy(qrt_op *op)
{
    qrt_tensor_release(((qrt_linear_4bit_op *)op)->weights);
}

size_t qrt_4bit_strips_bytes(const qrt_linear_4bit_op *op, size_t width)
{
    const int64_t *shape = op->weights->info.shape;
    return qrt_round_up((size_t)op->outputs, width) * (size_t)(shape[1] * shape[2]);
}

/* Puts each of four nibbles in a byte of its own. */
static uint32_t spread_nibbles(uint32_t nibbles)
{
    nibbles = (nibbles | nibbles << 8) & 0x00FF00FF;
    return (nibbles | nibbles << 4) & 0x0F0F0F0F;
}

void qrt_pack_4bit_strips(const qrt_linear_4bit_op *op, size_t width, uint32_t *to)
{
    const size_t code_words = (size_t)op->group_size / 8, group_words = code_words + 2;
    const size_t words = (size_t)op->groups * group_words, outputs = (size_t)op->outputs;
    const char *from = op->weights->info.data;
    for (size_t first = 0; first < outputs; first += width)
        for (size_t word = 0; word < words; word++) {
            const bool holds_codes = word % group_words < code_words;
            for (size_t output = first; output < first + width; output++) {
                uint32_t bits = 0;
                if (output < outputs)
                    memcpy(&bits, from + (output * words + word) * sizeof bits, sizeof bits);
                *to++ = holds_codes
                            ? spread_nibbles(bits & 0xFFFF) | spread_nibbles(bits >> 16) << 4
                            : bits;
            }
        }
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_linear_4bit_op *op = (const qrt_linear_4bit_op *)base;
    const qrt_form *x = &inputs[0]->info;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, QRT_SET(QRT_FLOAT32)));
    if (!x->rank || x->shape[x->rank - 1] != op->inputs)
        return qrt_fail(QRT_ERR_ARGUMENT, "the input has shape %s; the weights take [..., %d]",
                        qrt_format_shape(x->rank, x->shape).data, op->inputs);
    qrt_form_init(output, QRT_FLOAT32, x->rank, x->shape);
    output->shape[x->rank - 1] = op->outputs;
    QRT_TRY(qrt_form_row_major(output));
    if (!inputs[1])
        return QRT_OK;
    const qrt_form *residual = &inputs[1]->info;
    if (!qrt_form_same_shape(residual, output))
        return qrt_fail(QRT_ERR_ARGUMENT, "the residual has shape %s; the output has %s",
                        qrt_format_shape(residual->rank, residual->shape).data,
                        qrt_format_shape(output->rank, output->shape).data);
    return qrt_check_dtype("the residual's dtype", residual->dtype, QRT_SET(QRT_FLOAT32));
}

/* Four products take as long as one value of an elementwise op, as in an int8 layer. */
static qrt_work work(const qrt_op *base, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_linear_4bit_op *op = (const qrt_linear_4bit_op *)base;
    return (qrt_work){.bytes = (double)(qrt_form_bytes(&inputs[0]->info) + qrt_form_bytes(output) +
                                        qrt_form_bytes(&op->weights->info)),
                      .values = (double)output->count * (2 + op->inputs / 4.0 + op->groups)};
}

static const qrt_attribute attributes[] = {
    {"outputs", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_linear_4bit_op, outputs)},
    {"inputs", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_linear_4bit_op, inputs)},
    {"group_size", QRT_ATTRIBUTE_INTEGER, .offset = offsetof(qrt_linear_4bit_op, group_size)},
    {"relu", QRT_ATTRIBUTE_BOOL, .offset = offsetof(qrt_linear_4bit_op, relu)},
    {0},
};

const qrt_op_class qrt_linear_4bit_class = {
    .name = "linear_4bit",
    .dtypes = QRT_SET(QRT_FLOAT32),
    .attributes = attributes,
    .input_names = {"x", "residual"},
    .required_inputs = 1,
    .shape = qrt_fix_last_axis,
    .fuses_relu = true,
    .independent_axis = qrt_leading_axes,
    .infer = infer,
    .work = work,
    .destroy = destroy,
};
