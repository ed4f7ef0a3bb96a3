#include "cases/case.h"

#include <string.h>

/* One line for each op. A file in ops/ defines NAME_cases. */
/* clang-format off */
#define EVERY_OP(X) \
    X(embedding_bag) \
    X(embedding) \
    X(batch_norm) \
    X(linear) \
    X(dynamic_linear) \
    X(conv2d) \
    X(copy) \
    X(add) \
    X(sub) \
    X(mul) \
    X(div) \
    X(pow) \
    X(prelu) \
    X(maximum) \
    X(minimum) \
    X(remainder) \
    X(floor_divide) \
    X(eq) \
    X(ne) \
    X(lt) \
    X(le) \
    X(gt) \
    X(ge) \
    X(logical_and) \
    X(logical_or) \
    X(where) \
    X(add_scalar) \
    X(sub_scalar) \
    X(rsub_scalar) \
    X(mul_scalar) \
    X(div_scalar) \
    X(rdiv_scalar) \
    X(pow_scalar) \
    X(leaky_relu) \
    X(relu) \
    X(relu6) \
    X(clamp) \
    X(abs) \
    X(exp) \
    X(log) \
    X(log1p) \
    X(sqrt) \
    X(rsqrt) \
    X(sigmoid) \
    X(tanh) \
    X(gelu) \
    X(gelu_tanh) \
    X(silu) \
    X(hardswish) \
    X(hardsigmoid) \
    X(sum) \
    X(mean) \
    X(amax) \
    X(amin) \
    X(norm) \
    X(cumsum) \
    X(softmax) \
    X(layer_norm) \
    X(pad) \
    X(upsample_nearest2d) \
    X(max_pool2d) \
    X(avg_pool2d) \
    X(adaptive_max_pool2d) \
    X(adaptive_avg_pool2d) \
    X(cat) \
    X(stack) \
    X(index_select) \
    X(quantize) \
    X(dequantize) \
    X(bmm) \
    X(cast) \
    X(row_range) \
    X(pack_rows) \
    X(scale_channels) \
    X(value_range) \
    X(histogram)
/* clang-format on */

#define DECLARE(op) extern const case_generator op##_cases;
#define ADDRESS(op) &op##_cases,

EVERY_OP(DECLARE)

static const case_generator *const generators[] = {EVERY_OP(ADDRESS) NULL};

const case_generator *case_generator_get(size_t index)
{
    const case_generator *const *generator = generators;
    for (; *generator && index; index--)
        generator++;
    return *generator;
}

const case_generator *case_generator_find(const char *op)
{
    for (size_t i = 0; generators[i]; i++)
        if (strcmp(generators[i]->op, op) == 0)
            return generators[i];
    return NULL;
}

static bool find_row(const char *op, const char *backend, qrt_dtype dtype, qrt_registry_row *row)
{
    for (size_t i = 0; qrt_registry_get(i, row); i++)
        if (strcmp(row->op, op) == 0 && (!backend || strcmp(row->backend, backend) == 0) &&
            (!dtype || row->dtype == dtype))
            return true;
    return false;
}

bool registry_has(const char *op, const char *backend, qrt_dtype dtype)
{
    qrt_registry_row row;
    return find_row(op, backend, dtype, &row);
}

bool registry_is_inexact(const char *op, const char *backend, qrt_dtype dtype)
{
    qrt_registry_row row;
    return backend && find_row(op, backend, dtype, &row) && row.inexact;
}
