/* An elementwise pass as the kernels see it, for every backend. */
#ifndef QRT_BACKENDS_MAPS_H
#define QRT_BACKENDS_MAPS_H

#include "cpu_kernels/pointwise.h"
#include "ops/elementwise.h"

/* The usual exponents have formulas that are faster and closer than the general one. */
static inline void qrt_shorten_power(qrt_map_args *args)
{
    static const struct {
        float exponent;
        qrt_fn function;
    } shortcuts[] = {{2, QRT_FN_SQUARE},  {3, QRT_FN_CUBE},      {1, QRT_FN_COPY},
                     {0.5f, QRT_FN_SQRT}, {-0.5f, QRT_FN_RSQRT}, {-1, QRT_FN_DIV}};
    for (size_t i = 0; i < QRT_COUNTOF(shortcuts); i++)
        if (args->scalar == shortcuts[i].exponent)
            args->function = shortcuts[i].function;
    if (args->function == QRT_FN_DIV) {
        args->scalar = 1;
        args->swapped = true;
    }
}

static inline void qrt_set_map_args(const qrt_map *map, const qrt_op *op, qrt_map_args *args)
{
    static const qrt_fn kernels[] = {
#define QRT_FUNCTION(name, id, signature, kernel, ...) QRT_FN_##kernel,
#include "ops/list.h"
    };
    args->function = kernels[map->function];
    args->type = (qrt_elem)map->dtype;
    args->inputs = QRT_INPUTS_OF(map->signature);
    args->swapped = map->signature == QRT_SWAPPED_SCALAR || map->signature == QRT_SWAPPED_TEST;
    args->relu = map->relu;
    args->moves_bits = map->moves_bits;
    args->scalar = map->scalar;
    args->ceiling = map->ceiling;
    args->out_zero_point = op->out_qparams.zero_point;
    for (int i = 0; i < 2; i++) {
        args->factors[i] = map->factors[i];
        args->zero_points[i] = map->in_qparams[i].zero_point;
    }
    if (map->function == QRT_FUNCTION_POW_SCALAR)
        qrt_shorten_power(args);
}

#endif
