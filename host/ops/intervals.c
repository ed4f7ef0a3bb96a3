#include "ops/intervals.h"

#include "ops/channel_map.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

/* NULL unless the op is elementwise. */
static const qrt_map *map_of(const qrt_op *op)
{
    for (size_t i = 0; i < QRT_FUNCTION_COUNT; i++)
        if (op->type == &qrt_function_classes[i])
            return &((const qrt_elementwise_op *)op)->map;
    return NULL;
}

static bool clamps(const qrt_map *map)
{
    return map && (map->function == QRT_FUNCTION_RELU || map->function == QRT_FUNCTION_RELU6 ||
                   map->function == QRT_FUNCTION_CLAMP);
}

static bool has_relu(const qrt_op *op)
{
    const qrt_attribute *relu = qrt_find_attribute(op->type, "relu");
    return relu && *(const bool *)((const char *)op + relu->offset);
}

/* A class leaves an interval that it does not know at zero. */
static qrt_interval known(qrt_interval trait)
{
    return trait.low < trait.high ? trait : QRT_EVERY_VALUE;
}

bool qrt_op_moves_values(const qrt_op *op)
{
    return op->type->moves_values &&
           !(op->type->pools_channels && ((const qrt_pool_op *)op)->params.divisor);
}

static qrt_interval clamp(qrt_interval x, float low, float high)
{
    return (qrt_interval){fminf(fmaxf(x.low, low), high), fminf(fmaxf(x.high, low), high)};
}

qrt_interval qrt_op_output_interval(const qrt_op *op, qrt_interval inputs)
{
    const qrt_map *map = map_of(op);
    qrt_interval output = known(op->type->output);
    if (op->type->gates)
        output.high = fmaxf(inputs.high, 0);
    else if (clamps(map))
        output = clamp(inputs, map->scalar, map->ceiling);
    else if (qrt_op_moves_values(op) || op->type == &qrt_quantize_class ||
             op->type == &qrt_dequantize_class)
        output = inputs;
    return has_relu(op) ? clamp(output, 0, INFINITY) : output;
}

qrt_interval qrt_op_responsive_interval(const qrt_op *op)
{
    const qrt_map *map = map_of(op);
    return clamps(map) ? (qrt_interval){map->scalar, map->ceiling} : known(op->type->responsive);
}
