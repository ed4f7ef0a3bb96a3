#include "cases/operands.h"
#include "common/cli.h"

#include <string.h>

static void draw_window(case_rng *rng, bool average, int64_t side, qrt_pool2d_params *p, int i)
{
    p->kernel[i] = (int32_t)(one_in(rng, 4) ? draw_size(rng, 1, side) : draw_int(rng, 2, 3));
    if (i && one_in(rng, 2))
        p->kernel[1] = p->kernel[0];
    p->stride[i] =
        (int32_t)draw_int(rng, p->kernel[i] > 4 ? p->kernel[i] / 2 : 0, p->kernel[i] + 1);
    p->padding[i] = (int32_t)draw_int(rng, 0, p->kernel[i] / 2);
    p->dilation[i] = !average && one_in(rng, 4) ? (int32_t)draw_int(rng, 1, 3) : 0;
}

static qrt_status random_case(const char *name, case_source *source, qrt_dtype dtype, op_case *c)
{
    static const int64_t common_channels[] = {1, 3, 8, 24, 32, 64, 96, 160};
    case_rng *rng = &source->rng;
    const bool average = strstr(name, "avg"), ties = one_in(rng, 3);
    const int64_t budget = draw_operand_budget(source);
    operand x = {dtype, {.rank = 4}, .qparams = draw_operand_qparams(rng, dtype, ties)};
    x.channels_last = one_in(rng, 2);
    x.awkward = one_in(rng, 3);
    int64_t *sizes = x.extents.sizes;
    qrt_pool2d_params p = {.size = sizeof p};
    for (int i = 0; i < 2; i++) {
        const int64_t most = source->small ? 9 : one_in(rng, 8) && sizes[2] < 20 ? 300 : 30;
        const int64_t side = sizes[2 + i] =
            one_in(rng, 2) ? draw_size(rng, 1, most) : draw_int(rng, 1, most);
        if (strstr(name, "adaptive")) {
            p.output_size[i] = (int32_t)draw_size(rng, 1, one_in(rng, 2) ? 1 : side + 2);
            continue;
        }
        draw_window(rng, average, side, &p, i);
        const int64_t span = (p.kernel[i] - 1) * most_of(p.dilation[i], 1) + 1;
        sizes[2 + i] = most_of(side, span - 2 * p.padding[i]);
    }
    const bool classifies = !source->small && p.output_size[0] && one_in(rng, 6);
    for (int i = 0; classifies && i < 2; i++) { /* Many channels of a small, whole image. */
        sizes[2 + i] = sizes[2 + i] % 12 + 1;
        p.output_size[i] = 1;
    }
    const int64_t pixels = sizes[2] * sizes[3];
    sizes[1] = one_in(rng, 2) ? DRAW_FROM(rng, common_channels) : draw_size(rng, 1, 200);
    if (average && p.output_size[0] && one_in(rng, 4)) /* Grey and colour images. */
        sizes[1] = draw_int(rng, 1, 3);
    sizes[1] = classifies ? 128 * draw_int(rng, 2, 80) : sizes[1];
    sizes[1] = least_of(sizes[1], (source->small ? 1024 : 1 << 17) / pixels + !classifies);
    sizes[1] -= classifies ? sizes[1] % 128 : 0;
    sizes[0] = one_in(rng, 30) ? 0 : budget / pixels / sizes[1] + 1;
    p.ceil_mode = p.kernel[0] && one_in(rng, 3);
    p.exclude_padding = p.kernel[0] && average && one_in(rng, 2);
    p.divisor = p.kernel[0] && average && one_in(rng, 6) ? (int32_t)draw_int(rng, 1, 12) : 0;
    if (average && one_in(rng, 2)) {
        const qrt_qparams out = draw_operand_qparams(rng, dtype, ties);
        p.out_scale = out.scale;
        p.out_zero_point = out.zero_point;
    }
    add_operand(rng, &x, 0, c);
    return qrt_pool2d_create(name, dtype, &x.qparams, &p, &c->op);
}

/* The windows of ResNet and DenseNet. */
static qrt_status shaped_case(const char *name, case_rng *rng, const case_shape *shape, op_case *c)
{
    if (shape->extents.rank != 4)
        cli_usage_error("--shape has rank %d; %s needs 4", shape->extents.rank, name);
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    qrt_pool2d_params p = {.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}};
    if (strstr(name, "adaptive"))
        p = (qrt_pool2d_params){.output_size = {1, 1}};
    else if (strstr(name, "avg"))
        p = (qrt_pool2d_params){.kernel = {2, 2}};
    p.size = sizeof p;
    return qrt_pool2d_create(name, x.dtype, &x.qparams, &p, &c->op);
}

static const case_shape early[] = {
    {.dtype = QRT_UINT8, .extents = {4, {1, 64, 112, 112}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 64, 112, 112}}},
    {0},
};

static const case_shape late[] = {
    {.dtype = QRT_UINT8, .extents = {4, {16, 2048, 7, 7}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 2048, 7, 7}}},
    {0},
};

CASE_FAMILY_MEMBER(max_pool2d, early, "max_pool2d");
CASE_FAMILY_MEMBER(avg_pool2d, early, "avg_pool2d");
CASE_FAMILY_MEMBER(adaptive_max_pool2d, late, "adaptive_max_pool2d");
CASE_FAMILY_MEMBER(adaptive_avg_pool2d, late, "adaptive_avg_pool2d");
