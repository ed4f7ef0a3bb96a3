#include "cases/layers.h"
#include "common/cli.h"

#include <math.h>

static int64_t draw_channels(case_source *source)
{
    static const int64_t common[] = {3, 8, 16, 24, 32, 48, 64, 96, 128};
    if (source->small)
        return draw_size(&source->rng, 1, 20);
    return one_in(&source->rng, 2) ? DRAW_FROM(&source->rng, common)
                                   : draw_size(&source->rng, 1, 200);
}

/* Mostly what networks use, and otherwise anything. */
static void draw_window(case_rng *rng, layer *l)
{
    static const int32_t usual[][3] = {{1, 1, 0}, {1, 2, 0}, {3, 1, 1}, {3, 1, 1}, {3, 1, 1},
                                       {3, 1, 0}, {3, 1, 2}, {3, 2, 1}, {5, 1, 2}, {7, 2, 3}};
    const int32_t *chosen = DRAW_FROM(rng, usual);
    const bool odd = one_in(rng, 3);
    l->window.size = sizeof l->window;
    for (int i = 0; i < 2; i++) {
        l->weights.sizes[2 + i] = odd ? draw_size(rng, 1, 6) : chosen[0];
        l->window.stride[i] = odd ? (int32_t)draw_size(rng, 1, 4) : chosen[1];
        l->window.padding[i] = odd ? (int32_t)draw_size(rng, 1, 6) - 1 : chosen[2];
        l->window.dilation[i] = odd ? (int32_t)draw_size(rng, 1, 3) : 1;
    }
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    layer l = {.in_dtype = dtype, .weight_dtype = weights_for(dtype), .groups = 1};
    l.input.rank = l.weights.rank = 4;
    draw_window(rng, &l);
    int64_t inputs = draw_channels(source);
    int64_t outputs = draw_channels(source);
    if (dtype == QRT_FLOAT32 && one_in(rng, 3)) { /* So few outputs that pixels fill the lanes. */
        l.groups = one_in(rng, 2) ? 1 : (int32_t)draw_size(rng, 2, source->small ? 4 : 40);
        inputs = draw_size(rng, 1, inputs / l.groups + 1);
        outputs = draw_size(rng, 1, 13);
    } else if (one_in(rng, 4)) {
        l.groups = (int32_t)inputs;
        inputs = 1;
        outputs = one_in(rng, 5) ? 2 : 1;
    } else if (one_in(rng, 4)) {
        l.groups = (int32_t)draw_int(rng, 2, 8);
        inputs = inputs / l.groups + 1;
        outputs = outputs / l.groups + 1;
    }
    l.weights.sizes[0] = outputs * l.groups;
    l.weights.sizes[1] = inputs;
    l.input.sizes[0] = one_in(rng, 30) ? 0 : draw_size(rng, 1, 3);
    l.input.sizes[1] = inputs * l.groups;
    const int64_t pixels = draw_products(source) / extents_count(&l.weights);
    const int64_t side = least_of((int64_t)sqrt((double)pixels), source->small ? 6 : 40) + 2;
    for (int i = 0; i < 2; i++) {
        const int64_t span = (l.weights.sizes[2 + i] - 1) * l.window.dilation[i] + 1;
        const int64_t room = draw_int(rng, 0, side * l.window.stride[i]);
        l.input.sizes[2 + i] = most_of(span + room - 2 * l.window.padding[i], 1);
    }
    l.channels_first = one_in(rng, 5);
    return random_layer(rng, &l, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const int64_t groups = most_of(shape->groups, 1), channels = shape->extents.sizes[1];
    if (shape->extents.rank != 4 || channels % groups)
        cli_usage_error("conv2d needs a --shape of N,C,H,W, where --groups divides C");
    const int32_t stride = (int32_t)most_of(shape->stride, 1), padding = (int32_t)shape->kernel / 2;
    const layer l = {
        .in_dtype = (qrt_dtype)shape->dtype,
        .weight_dtype = weights_for((qrt_dtype)shape->dtype),
        .input = shape->extents,
        .weights = {4, {shape->outputs, channels / groups, shape->kernel, shape->kernel}},
        .groups = (int32_t)groups,
        .window = {sizeof l.window, {stride, stride}, {padding, padding}, {1, 1}},
        .channels_first = !shape->channels_last,
    };
    return plain_layer(rng, &l, (qrt_dtype)shape->out_dtype, c);
}

#define IMAGE(type, channels, side)                                                                \
    .dtype = (type), .extents = {4, {1, (channels), (side), (side)}}, .channels_last = true

static const case_shape shapes[] = {
    {IMAGE(QRT_UINT8, 3, 224), .outputs = 64, .kernel = 7, .stride = 2},
    {IMAGE(QRT_UINT8, 64, 56), .outputs = 64, .kernel = 3},
    {IMAGE(QRT_UINT8, 1024, 14), .outputs = 256, .kernel = 1},
    {IMAGE(QRT_UINT8, 144, 56), .outputs = 144, .kernel = 3, .groups = 144},
    {IMAGE(QRT_FLOAT32, 128, 28), .outputs = 128, .kernel = 3},
    {0},
};

const case_generator conv2d_cases = {
    .op = "conv2d",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype out-dtype shape layout outputs kernel stride groups ",
    .shapes = shapes,
};
