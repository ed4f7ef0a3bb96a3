#include "ops/intervals.h"

#include "ops/channel_map.h"
#include "ops/dense.h"
#include "ops/lines.h"
#include "ops/pool.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

typedef struct function_intervals {
    qrt_function function;
    qrt_interval output, responsive;
    bool gates; /* It multiplies its input by a factor from 0 to 1. */
} function_intervals;

static const function_intervals functions[] = {
    {QRT_FUNCTION_SIGMOID, {0, 1}, {-12, 12}, false},
    {QRT_FUNCTION_HARDSIGMOID, {0, 1}, {-3, 3}, false},
    {QRT_FUNCTION_TANH, {-1, 1}, {-5, 5}, false},
    {QRT_FUNCTION_HARDSWISH, {-0.375f, INFINITY}, {-3, INFINITY}, true},
    {QRT_FUNCTION_SILU, {-0.279f, INFINITY}, {-12, INFINITY}, true},
    {QRT_FUNCTION_GELU, {-0.171f, INFINITY}, {-5, INFINITY}, true},
    {QRT_FUNCTION_GELU_TANH, {-0.171f, INFINITY}, {-5, INFINITY}, true},
};

/* NULL unless the op is elementwise. */
static const qrt_map *map_of(const qrt_op *op)
{
    for (size_t i = 0; i < QRT_FUNCTION_COUNT; i++)
        if (op->type == &qrt_function_classes[i])
            return &((const qrt_elementwise_op *)op)->map;
    return NULL;
}

static const function_intervals *intervals_of(const qrt_map *map)
{
    for (size_t i = 0; map && i < QRT_COUNTOF(functions); i++)
        if (functions[i].function == map->function)
            return &functions[i];
    return NULL;
}

static bool clamps(const qrt_map *map)
{
    return map && (map->function == QRT_FUNCTION_RELU || map->function == QRT_FUNCTION_RELU6 ||
                   map->function == QRT_FUNCTION_CLAMP);
}

static bool has_relu(const qrt_op *op, const qrt_map *map)
{
    const qrt_op_class *type = op->type;
    if (type == &qrt_linear_class || type == &qrt_dynamic_linear_class || type == &qrt_conv2d_class)
        return ((const qrt_dense_op *)op)->relu;
    return type == &qrt_batch_norm_class ? ((const qrt_channel_op *)op)->relu : map && map->relu;
}

bool qrt_op_moves_values(const qrt_op *op)
{
    const qrt_op_class *type = op->type;
    for (size_t i = 0; i < QRT_POOL_KINDS; i++)
        if (type == &qrt_pool_classes[i])
            return !((const qrt_pool_op *)op)->params.divisor;
    return type == &qrt_cat_class || type == &qrt_stack_class || type == &qrt_index_select_class ||
           type == &qrt_pad_class || type == &qrt_upsample_class ||
           type == &qrt_function_classes[QRT_FUNCTION_COPY];
}

static qrt_interval clamp(qrt_interval x, float low, float high)
{
    return (qrt_interval){fminf(fmaxf(x.low, low), high), fminf(fmaxf(x.high, low), high)};
}

qrt_interval qrt_op_output_interval(const qrt_op *op, qrt_interval inputs)
{
    const qrt_map *map = map_of(op);
    const function_intervals *known = intervals_of(map);
    qrt_interval output = QRT_EVERY_VALUE;
    if (known && known->gates)
        output = (qrt_interval){known->output.low, fmaxf(inputs.high, 0)};
    else if (known)
        output = known->output;
    else if (clamps(map))
        output = clamp(inputs, map->scalar, map->ceiling);
    else if (op->type == &qrt_softmax_class)
        output = (qrt_interval){0, 1};
    else if (qrt_op_moves_values(op) || op->type == &qrt_quantize_class ||
             op->type == &qrt_dequantize_class)
        output = inputs;
    return has_relu(op, map) ? clamp(output, 0, INFINITY) : output;
}

qrt_interval qrt_op_responsive_interval(const qrt_op *op)
{
    const qrt_map *map = map_of(op);
    const function_intervals *known = intervals_of(map);
    if (known)
        return known->responsive;
    return clamps(map) ? (qrt_interval){map->scalar, map->ceiling} : QRT_EVERY_VALUE;
}
