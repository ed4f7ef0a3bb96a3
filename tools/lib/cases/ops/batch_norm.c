#include "cases/operands.h"
#include "common/cli.h"

#include <math.h>
#include <stdlib.h>

typedef enum statistics_kind {
    ORDINARY,
    TIES,   /* Results fall on halves exactly. */
    EXTREME /* Most results saturate, or hardly depend on the input. */
} statistics_kind;

typedef struct norm {
    qrt_dtype dtype;
    case_extents extents;
    bool channels_last;
    statistics_kind kind;
    qrt_qparams input;
    qrt_batch_norm_params params;
    bool no_weight, no_bias, no_input_qparams;
} norm;

static void add_input(case_rng *rng, const norm *n, op_case *c)
{
    const case_extents *extents = &n->extents;
    const int64_t count = extents_count(extents);
    const bool floats = n->dtype == QRT_FLOAT32;
    int64_t strides[QRT_MAX_RANK];
    channels_last_strides(extents, strides);
    void *codes = case_add_tensor(
        c, 0,
        QRT_PARAMS(qrt_tensor_params, .dtype = n->dtype, .rank = extents->rank,
                   .shape = extents->sizes, .strides = n->channels_last && count ? strides : NULL,
                   .qparams = n->no_input_qparams || floats ? NULL : &n->input));
    if (floats)
        draw_plain_floats(rng, codes, count);
    else
        draw_codes(rng, n->dtype, codes, count);
    case_describe(c, "%s ", qrt_dtype_name(n->dtype));
    case_describe_extents(c, extents);
    case_describe(c, ", channels %s", n->channels_last ? "last" : "first");
}

static qrt_status finish(case_rng *rng, norm *n, op_case *c)
{
    if (n->dtype == QRT_FLOAT32) {
        n->input = (qrt_qparams){0};
        n->params.out_scale = 0;
        n->params.out_zero_point = 0;
    }
    add_input(rng, n, c);
    const size_t channels = (size_t)n->extents.sizes[1];
    float *mean = cli_calloc(channels, 4 * sizeof(float));
    float *var = mean + channels, *weight = var + channels, *bias = weight + channels;
    for (size_t i = 0; i < channels; i++) {
        if (n->kind == TIES) {
            var[i] = one_in(rng, 2) ? 1 : 4;
            mean[i] = (float)draw_int(rng, -4, 4);
            weight[i] = 0.5F * (float)draw_int(rng, -3, 3);
            bias[i] = 0.5F * (float)draw_int(rng, -20, 20);
        } else {
            const magnitudes range =
                n->kind == EXTREME ? (magnitudes){-30, 30} : (magnitudes){-2, 0};
            var[i] = fabsf(draw_signed(rng, range));
            mean[i] = draw_signed(rng, range);
            weight[i] = draw_signed(rng, range);
            bias[i] = draw_signed(rng, range);
        }
    }
    n->params.size = sizeof n->params;
    n->params.channels = (int64_t)channels;
    n->params.mean = mean;
    n->params.var = var;
    n->params.weight = n->no_weight ? NULL : weight;
    n->params.bias = n->no_bias ? NULL : bias;
    const qrt_status status = qrt_batch_norm_create(n->dtype, &n->input, &n->params, &c->op);
    free(mean);
    return status;
}

static case_extents draw_norm_extents(case_source *source)
{
    static const int64_t common_channels[] = {1, 3, 8, 16, 24, 32, 64, 96, 256, 1024};
    static const int64_t common_sides[] = {7, 14, 28, 56};
    case_rng *rng = &source->rng;
    const int64_t most_plane = source->small ? 100 : 3136;
    case_extents extents = {.rank = (int)draw_int(rng, 2, 5)};
    const case_extents plane = draw_extents(rng, extents.rank - 2, draw_size(rng, 1, most_plane));
    for (int axis = 0; axis < plane.rank; axis++)
        extents.sizes[axis + 2] = plane.sizes[axis];
    if (plane.rank == 2 && !source->small && one_in(rng, 3))
        extents.sizes[2] = extents.sizes[3] = DRAW_FROM(rng, common_sides);

    extents.sizes[0] = extents.sizes[1] = 1;
    const int64_t pixels = most_of(extents_count(&extents), 1);
    const int64_t channels =
        one_in(rng, 2) ? DRAW_FROM(rng, common_channels) : draw_size(rng, 1, 1100);
    extents.sizes[1] = least_of(channels, (source->small ? 2048 : 1 << 20) / pixels);
    const int64_t room = draw_budget(source) / pixels / extents.sizes[1];
    extents.sizes[0] = one_in(rng, 30) ? 0 : room + draw_int(rng, 1, 2);
    return extents;
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    static const statistics_kind kinds[] = {ORDINARY, ORDINARY, ORDINARY, TIES, EXTREME};
    case_rng *rng = &source->rng;
    norm n = {.dtype = dtype, .extents = draw_norm_extents(source)};
    n.channels_last = one_in(rng, 2);
    n.kind = DRAW_FROM(rng, kinds);
    n.input.scale = n.kind == TIES ? 1 : draw_float(rng, 0.01F, 0.1F);
    n.input.zero_point = draw_zero_point(rng, dtype);
    n.params.out_scale = n.kind == TIES ? 1 : draw_float(rng, 0.02F, 0.2F);
    n.params.out_zero_point = draw_zero_point(rng, dtype);
    n.params.eps = n.kind == TIES ? 0 : 1e-5F;
    n.params.relu = one_in(rng, 3);
    n.no_weight = one_in(rng, 6);
    n.no_bias = one_in(rng, 6);
    n.no_input_qparams = one_in(rng, 4);
    c->in_place = true;
    return finish(rng, &n, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    if (shape->extents.rank < 2 || shape->extents.rank > 5)
        cli_usage_error("--shape has rank %d; batch_norm needs 2 to 5", shape->extents.rank);
    const int32_t zero_point = shape->dtype == QRT_UINT8 ? 128 : 0;
    norm n = {
        .dtype = (qrt_dtype)shape->dtype,
        .extents = shape->extents,
        .channels_last = shape->channels_last,
        .input = {.scale = 0.03F, .zero_point = zero_point},
        .params = {.eps = 1e-5F, .out_scale = 0.05F, .out_zero_point = zero_point},
    };
    return finish(rng, &n, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {4, {32, 64, 56, 56}}},
    {.dtype = QRT_UINT8, .extents = {4, {32, 64, 56, 56}}, .channels_last = true},
    {.dtype = QRT_UINT8, .extents = {4, {8, 1024, 7, 7}}},
    {.dtype = QRT_UINT8, .extents = {4, {1, 24, 112, 112}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 256, 56, 56}}},
    {.dtype = QRT_INT8, .extents = {2, {512, 256}}, .channels_last = true},
    {0},
};

const case_generator batch_norm_cases = {
    .op = "batch_norm",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype shape layout ",
    .shapes = shapes,
};
