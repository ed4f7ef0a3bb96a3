/* Launches the kernels of attention.cl and attention_int16.cl. */
#include "ops/attention.h"
#include "backends/opencl/opencl.h"
#include "cpu_kernels/attention.h"

extern const unsigned char qrt_cl_source_attention[], qrt_cl_source_attention_int16[];

/* Must match attention_teams.cl. */
#define TEAM 32

/* The output stands in for an operand that is absent or empty, and is not read. */
static const qrt_tensor *operand_of(const qrt_launch *launch, size_t input, cl_long4 *form)
{
    const qrt_tensor *tensor = launch->inputs[input];
    *form = (cl_long4){{0}};
    if (!tensor || !tensor->info.count)
        return launch->output;
    int64_t strides[4];
    qrt_attention_strides(input, &tensor->info, strides);
    *form = (cl_long4){{strides[0], strides[1], strides[2], strides[3]}};
    return tensor;
}

typedef struct call {
    const qrt_tensor *operands[QRT_INPUT_BIAS + 1];
    cl_long4 forms[QRT_INPUT_BIAS + 1], shape, sizes;
    float scale;
    uint32_t given;
    size_t items;
} call;

#define OPERAND(input, size) QRT_CL_TENSOR(c->operands[input], size), QRT_CL_STRUCT(c->forms[input])
/* The arguments that both attention kernels have after their queries, keys and values. */
#define COMMON_ARGS                                                                                \
    OPERAND(QRT_INPUT_MASK, 1), OPERAND(QRT_INPUT_BIAS, 4), QRT_CL_TENSOR(launch->output, 4),      \
        QRT_CL_STRUCT(c->shape), QRT_CL_STRUCT(c->sizes), QRT_CL_ARG(cl_float, c->scale),          \
        QRT_CL_ARG(cl_uint, c->given)

static qrt_status run_on_floats(qrt_queue *queue, const qrt_launch *launch, const call *c)
{
    const qrt_attention_op *op = (const qrt_attention_op *)launch->op;
    const qrt_cl_arg args[] = {OPERAND(QRT_INPUT_QUERY, 4), OPERAND(QRT_INPUT_KEY, 4),
                               OPERAND(QRT_INPUT_VALUE, 4), COMMON_ARGS,
                               QRT_CL_ARG(cl_uint, op->weights == QRT_WEIGH_BY_SILU)};
    return qrt_cl_launch(queue, &(qrt_cl_variant){NULL, qrt_cl_source_attention, "attention", ""},
                         args, QRT_COUNTOF(args), c->items);
}

/* The scratch holds the units of the queries, keys and values, and then their codes. The last lane
 * of each vector of offsets is where those end. */
static qrt_status run_on_codes(qrt_queue *queue, const qrt_launch *launch, const call *c)
{
    cl_ulong4 units_at = {{0}}, codes_at;
    for (size_t i = 0; i <= QRT_INPUT_VALUE; i++) {
        const int64_t *n = launch->inputs[i]->info.shape;
        units_at.s[i + 1] = units_at.s[i] + (size_t)(n[0] * n[1] * n[2]);
    }
    codes_at.s[0] = units_at.s[3] * sizeof(float) / sizeof(int16_t);
    for (size_t i = 0; i <= QRT_INPUT_VALUE; i++)
        codes_at.s[i + 1] = codes_at.s[i] + (size_t)launch->inputs[i]->info.count;
    cl_mem codes;
    QRT_TRY(qrt_cl_scratch(queue, codes_at.s[3] * sizeof(int16_t), &codes));
    qrt_cl_variant variant = {NULL, qrt_cl_source_attention_int16, "round_rows", ""};
    for (size_t i = 0; i <= QRT_INPUT_VALUE; i++) {
        const int64_t *n = launch->inputs[i]->info.shape;
        const cl_long4 shape = {{n[0], n[1], n[2], n[3]}};
        const qrt_cl_arg args[] = {OPERAND(i, 4),
                                   QRT_CL_ARG(cl_mem, codes),
                                   QRT_CL_ARG(cl_ulong, codes_at.s[i]),
                                   QRT_CL_ARG(cl_ulong, units_at.s[i]),
                                   QRT_CL_STRUCT(shape),
                                   QRT_CL_ARG(cl_int, i == QRT_INPUT_VALUE
                                                          ? QRT_VALUE_BITS
                                                          : qrt_score_bits((size_t)n[3])),
                                   QRT_CL_ARG(cl_uint, i == QRT_INPUT_KEY)};
        QRT_TRY(qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                              units_at.s[i + 1] - units_at.s[i]));
    }
    variant.kernel = "attention_int16";
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_mem, codes), QRT_CL_STRUCT(codes_at),
                               QRT_CL_STRUCT(units_at), COMMON_ARGS};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), c->items);
}

static qrt_status run_attention(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_attention_op *op = (const qrt_attention_op *)launch->op;
    const int64_t *y = launch->output->info.shape, *key = launch->inputs[QRT_INPUT_KEY]->info.shape;
    call c = {.shape = {{y[0], y[1], y[2], y[3]}},
              .sizes = {{key[1], key[3], y[2] / key[2], op->causal}},
              .scale = qrt_attention_scale(launch->op, key[3]),
              .given = (launch->inputs[QRT_INPUT_MASK] ? 1 : 0) |
                       (launch->inputs[QRT_INPUT_BIAS] ? 2 : 0),
              .items = (size_t)(y[0] * y[1] * y[2]) *
                       QRT_MIN(qrt_cl_device_of(queue)->group_size, TEAM)};
    for (size_t i = 0; i < QRT_COUNTOF(c.operands); i++)
        c.operands[i] = operand_of(launch, i, &c.forms[i]);
    /* With no keys there is nothing to round, and either form gives zeros. */
    return (op->int16 && key[1] ? run_on_codes : run_on_floats)(queue, launch, &c);
}

const qrt_kernel_entry qrt_cl_attention_entry = {.run = run_attention};
