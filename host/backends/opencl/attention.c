/* Launches the kernel of attention.cl. */
#include "ops/attention.h"
#include "backends/opencl/opencl.h"

extern const unsigned char qrt_cl_source_attention[];

/* Must match attention.cl. */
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

static qrt_status run_attention(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *operands[QRT_INPUT_BIAS + 1];
    cl_long4 forms[QRT_COUNTOF(operands)];
    for (size_t i = 0; i < QRT_COUNTOF(operands); i++)
        operands[i] = operand_of(launch, i, &forms[i]);
    const int64_t *y = launch->output->info.shape, *key = launch->inputs[QRT_INPUT_KEY]->info.shape;
    const cl_long4 shape = {{y[0], y[1], y[2], y[3]}};
    const qrt_attention_op *op = (const qrt_attention_op *)launch->op;
    const cl_long4 sizes = {{key[1], key[3], y[2] / key[2], op->causal}};
#define OPERAND(input, size) QRT_CL_TENSOR(operands[input], size), QRT_CL_STRUCT(forms[input])
    const qrt_cl_arg args[] = {
        OPERAND(QRT_INPUT_QUERY, 4),
        OPERAND(QRT_INPUT_KEY, 4),
        OPERAND(QRT_INPUT_VALUE, 4),
        OPERAND(QRT_INPUT_MASK, 1),
        OPERAND(QRT_INPUT_BIAS, 4),
        QRT_CL_TENSOR(launch->output, 4),
        QRT_CL_STRUCT(shape),
        QRT_CL_STRUCT(sizes),
        QRT_CL_ARG(cl_float, qrt_attention_scale(launch->op, key[3])),
        QRT_CL_ARG(cl_uint, (launch->inputs[QRT_INPUT_MASK] ? 1 : 0) |
                                (launch->inputs[QRT_INPUT_BIAS] ? 2 : 0)),
        QRT_CL_ARG(cl_uint, op->weights == QRT_WEIGH_BY_SILU),
    };
    const size_t team = QRT_MIN(qrt_cl_device_of(queue)->group_size, TEAM);
    return qrt_cl_launch(queue, &(qrt_cl_variant){NULL, qrt_cl_source_attention, "attention", ""},
                         args, QRT_COUNTOF(args), (size_t)(y[0] * y[1] * y[2]) * team);
}

const qrt_kernel_entry qrt_cl_attention_entry = {.run = run_attention};
