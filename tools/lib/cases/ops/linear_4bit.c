#include "cases/layers.h"

#include <inttypes.h>

typedef struct recipe {
    case_extents input;
    int64_t outputs, group_size;
    magnitudes range; /* Of the input. */
    bool has_bias, has_residual, maps_inputs, relu, non_finite;
} recipe;

static const magnitudes ordinary = {-3, 2};

static float *add_floats(case_rng *rng, op_case *c, size_t slot, case_extents extents,
                         magnitudes range)
{
    float *values = case_add_input(c, slot, QRT_FLOAT32, &extents);
    for (int64_t i = 0, count = extents_count(&extents); i < count; i++)
        values[i] = draw_signed(rng, range);
    return values;
}

static void add_weights(case_rng *rng, op_case *holder, const recipe *r, int64_t groups)
{
    const int64_t code_bytes = r->group_size / 2;
    uint8_t *group = case_add_input(holder, 0, QRT_UINT8,
                                    &(case_extents){3, {r->outputs, groups, code_bytes + 8}});
    for (int64_t i = 0; i < r->outputs * groups; i++, group += code_bytes + 8) {
        draw_bytes(rng, group, (size_t)code_bytes);
        for (int64_t j = 0; j < 2; j++)
            store_bits(group + code_bytes, j, sizeof(float),
                       draw_float_bits(rng, QRT_FLOAT32, (magnitudes){-8, -2}));
    }
}

static qrt_status build(case_rng *rng, const recipe *r, op_case *c)
{
    const int64_t inputs = r->input.sizes[r->input.rank - 1], count = extents_count(&r->input);
    float *x = add_floats(rng, c, 0, r->input, r->range);
    if (r->non_finite && count) {
        const int64_t spoiled = draw_int(rng, 0, count - 1);
        x[spoiled] = draw_non_finite(rng);
    }
    case_extents output = r->input;
    output.sizes[output.rank - 1] = r->outputs;
    if (r->has_residual)
        add_floats(rng, c, 1, output, ordinary);
    op_case holder = {0};
    add_weights(rng, &holder, r, (inputs + r->group_size - 1) / r->group_size);
    qrt_linear_4bit_params params = {.size = sizeof params, .inputs = inputs, .relu = r->relu};
    if (r->has_bias)
        params.bias = add_floats(rng, &holder, 1, (case_extents){1, {r->outputs}}, ordinary);
    if (r->maps_inputs) {
        params.input_scale = add_floats(rng, &holder, 2, (case_extents){1, {2 * inputs}}, ordinary);
        params.input_shift = params.input_scale + inputs;
    }
    case_describe_extents(c, &r->input);
    case_describe(c, " to %" PRId64 " in groups of %" PRId64 "%s%s%s", r->outputs, r->group_size,
                  r->maps_inputs ? ", equalized" : "", r->has_residual ? ", residual" : "",
                  r->relu ? ", relu" : "");
    const qrt_status status = qrt_linear_4bit_create(holder.inputs[0], &params, &c->op);
    case_release(&holder);
    return status;
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    /* Values near the least step, values that overflow, and zeros. */
    static const magnitudes ranges[] = {{-130, -95}, {60, 127}, {-200, -200}};
    (void)dtype;
    case_rng *rng = &source->rng;
    const int64_t products = draw_products(source), inputs = draw_dim(source);
    recipe r = {.outputs = least_of(draw_dim(source), products / inputs + 1)};
    r.group_size = 8 * draw_size(rng, 1, 40);
    const int64_t rows = one_in(rng, 3) ? draw_int(rng, 1, 8) : products / inputs / r.outputs + 1;
    const int rank = (int)(one_in(rng, 4) ? draw_int(rng, 0, 3) : 1);
    r.input = draw_extents(rng, rank, least_of(rows, 4096));
    r.input.sizes[r.input.rank++] = inputs;
    r.range = one_in(rng, 5) ? DRAW_FROM(rng, ranges) : ordinary;
    r.has_bias = !one_in(rng, 4);
    r.has_residual = one_in(rng, 3);
    r.maps_inputs = one_in(rng, 2);
    r.relu = one_in(rng, 2);
    r.non_finite = one_in(rng, 8);
    return build(rng, &r, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const recipe r = {shape->extents, shape->outputs, 128, ordinary, .has_bias = true};
    return build(rng, &r, c);
}

const case_generator linear_4bit_cases = {
    .op = "linear_4bit",
    .random = random_case,
    .shaped = shaped_case,
    .options = "shape outputs ",
    .shapes =
        (const case_shape[]){{.dtype = QRT_FLOAT32, .extents = {2, {1, 4096}}, .outputs = 4096},
                             {.dtype = QRT_FLOAT32, .extents = {2, {32, 1024}}, .outputs = 1024},
                             {0}},
};
