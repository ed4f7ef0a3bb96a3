/* linear and dynamic_linear. */
#include "cases/layers.h"

static layer make_layer(qrt_dtype in_dtype, qrt_dtype weight_dtype, case_extents input,
                        int64_t outputs)
{
    return (layer){.in_dtype = in_dtype,
                   .weight_dtype = weight_dtype,
                   .input = input,
                   .weights = {2, {outputs, input.sizes[input.rank - 1]}}};
}

static qrt_status draw_case(case_source *source, qrt_dtype dtype, qrt_dtype weight_dtype,
                            op_case *c)
{
    case_rng *rng = &source->rng;
    const int64_t products = draw_products(source);
    const int64_t depth = draw_dim(source);
    const bool head = weight_dtype == QRT_FLOAT32 && one_in(rng, 4); /* Rows fill the lanes. */
    const int64_t wanted = head ? draw_int(rng, 1, 9) : draw_dim(source);
    const int64_t outputs = least_of(wanted, products / depth + 1);
    const int64_t rows = one_in(rng, 3) ? draw_int(rng, 1, 8) : products / depth / outputs + 1;
    const int rank = (int)(one_in(rng, 4) ? draw_int(rng, 0, 3) : 1);
    case_extents input = draw_extents(rng, rank, least_of(rows, 4096));
    input.sizes[input.rank++] = depth;
    const layer l = make_layer(dtype, weight_dtype, input, outputs);
    return random_layer(rng, &l, c);
}

static qrt_status build_case(case_rng *rng, const case_shape *shape, qrt_dtype weight_dtype,
                             op_case *c)
{
    const layer l =
        make_layer((qrt_dtype)shape->dtype, weight_dtype, shape->extents, shape->outputs);
    return plain_layer(rng, &l, (qrt_dtype)shape->out_dtype, c);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    return draw_case(source, dtype, weights_for(dtype), c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    return build_case(rng, shape, weights_for((qrt_dtype)shape->dtype), c);
}

static qrt_status random_dynamic_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    return draw_case(source, dtype, QRT_INT8, c);
}

static qrt_status shaped_dynamic_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    return build_case(rng, shape, QRT_INT8, c);
}

static const char options[] = "dtype out-dtype shape outputs ";

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {2, {1, 1024}}, .outputs = 1024},
    {.dtype = QRT_UINT8, .extents = {2, {256, 1024}}, .outputs = 512},
    {.dtype = QRT_FLOAT32, .extents = {2, {256, 1024}}, .outputs = 512},
    {0},
};

const case_generator linear_cases = {
    .op = "linear",
    .random = random_case,
    .shaped = shaped_case,
    .options = options,
    .shapes = shapes,
};

const case_generator dynamic_linear_cases = {
    .op = "dynamic_linear",
    .random = random_dynamic_case,
    .shaped = shaped_dynamic_case,
    .options = options,
    .shapes = shapes,
};
