#include "ops/channel_map.h"

#include "ops/operands.h"

#include <string.h>

qrt_channel_op *qrt_channel_op_alloc(const qrt_op_class *type, qrt_dtype dtype, size_t channels)
{
    const size_t wrapped =
        qrt_round_up(channels + QRT_CHANNEL_WRAP, QRT_CACHE_LINE / sizeof(float));
    qrt_channel_op *op =
        qrt_op_alloc(type, sizeof *op + QRT_CACHE_LINE + 2 * wrapped * sizeof(float));
    if (!op)
        return NULL;
    op->base.dtypes = QRT_SET(dtype);
    op->dtype = dtype;
    float *constants = qrt_align_to_line(op + 1);
    op->factors = (qrt_array){constants, channels};
    op->terms = (qrt_array){constants + wrapped, channels};
    return op;
}

static void wrap(const qrt_array *constants)
{
    char *items = constants->items;
    const size_t bytes = constants->count * sizeof(float);
    for (size_t i = 0, from = 0; bytes && i < QRT_CHANNEL_WRAP; i++) {
        memcpy(items + bytes + i * sizeof(float), items + from, sizeof(float));
        from = from + sizeof(float) == bytes ? 0 : from + sizeof(float);
    }
}

void qrt_channel_op_wrap(qrt_channel_op *op)
{
    wrap(&op->factors);
    wrap(&op->terms);
}

qrt_status qrt_channel_op_check_codes(const qrt_channel_op *op, const qrt_tensor_info *codes)
{
    return qrt_check_operand("the input", codes, op->dtype, &op->in_qparams);
}

/* A checked quantize judges all that lies within one position of the first axis together. */
int qrt_channel_op_independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    const bool is_channel = map->factors.count > 1 &&
                            (map->axis == query->axis || map->axis == query->axis - query->rank);
    const bool is_judged = map->checked && (query->axis > 0 || query->rank < 2);
    return is_channel || is_judged ? QRT_NO_AXIS : query->axis;
}
