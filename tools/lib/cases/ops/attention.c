#include "cases/case.h"
#include "common/cli.h"

#include <float.h>
#include <math.h>

enum { QUERY, KEY, VALUE, MASK, BIAS };

typedef struct attention {
    int64_t batch, queries, keys, heads, key_heads, depth, value_depth;
    bool causal, silu, int16, heads_first, non_finite;
    float scale; /* 0 leaves the default. */
} attention;

static void add_operand(case_rng *rng, const attention *a, size_t slot, op_case *c)
{
    const case_extents extents = {4,
                                  {a->batch, slot == QUERY ? a->queries : a->keys,
                                   slot == QUERY ? a->heads : a->key_heads,
                                   slot == VALUE ? a->value_depth : a->depth}};
    const int64_t *n = extents.sizes, count = extents_count(&extents);
    const int64_t strides[] = {n[1] * n[2] * n[3], n[3], n[1] * n[3], 1};
    float *values =
        case_add_tensor(c, slot,
                        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 4, .shape = n,
                                   .strides = a->heads_first && count ? strides : NULL));
    for (int64_t i = 0; i < count; i++)
        values[i] = a->non_finite && one_in(rng, 300) ? draw_non_finite(rng)
                                                      : draw_signed(rng, (magnitudes){-3, 1});
    case_describe_extents(c, &extents);
    case_describe(c, " ");
}

/* A row hides keys at its ends, as padding does, and some hide others too. */
static void add_mask(case_rng *rng, const attention *a, size_t slot, op_case *c)
{
    static const float hiding[] = {-INFINITY, -FLT_MAX, -10000, -100};
    const int64_t full[] = {a->batch, a->heads, a->queries, a->keys};
    case_extents extents = {.rank = one_in(rng, 4) ? (int)draw_int(rng, 1, 3) : 4};
    for (int i = 0; i < extents.rank; i++)
        extents.sizes[i] =
            one_in(rng, i + 1 == extents.rank ? 15 : 2) ? 1 : full[i + 4 - extents.rank];
    void *data = case_add_input(c, slot, slot == MASK ? QRT_BOOL : QRT_FLOAT32, &extents);
    const int64_t keys = extents.sizes[extents.rank - 1], count = extents_count(&extents);
    const bool has_holes = one_in(rng, 3), rows_differ = one_in(rng, 2), is_flat = one_in(rng, 2);
    const float hidden = DRAW_FROM(rng, hiding);
    for (int64_t i = 0, first = 0, end = 0; i < count; i++) {
        if (i % keys == 0 && (!i || rows_differ || one_in(rng, 50))) {
            first = one_in(rng, 3) ? draw_int(rng, 0, keys) : 0;
            end = draw_int(rng, first, keys);
        }
        const bool is_seen = i % keys >= first && i % keys < end && !(has_holes && one_in(rng, 4));
        if (slot == MASK)
            ((bool *)data)[i] = is_seen;
        else
            ((float *)data)[i] = !is_seen  ? hidden
                                 : is_flat ? 0
                                           : draw_signed(rng, (magnitudes){-3, 3});
    }
    case_describe(c, slot == MASK ? "mask " : "bias ");
    case_describe_extents(c, &extents);
    case_describe(c, " ");
}

static qrt_status finish(case_rng *rng, const attention *a, op_case *c)
{
    for (size_t slot = QUERY; slot <= VALUE; slot++)
        add_operand(rng, a, slot, c);
    c->input_count = BIAS + 1;
    case_describe(c, "%s%s%s", a->causal ? "causal" : "", a->silu ? " silu" : "",
                  a->int16 ? " int16" : "");
    const qrt_attribute_value attributes[] = {{"causal", .number = a->causal},
                                              {"int16", .number = a->int16},
                                              {"weights", .text = a->silu ? "silu" : "softmax"},
                                              {"scale", .number = a->scale}};
    return qrt_op_create(QRT_PARAMS(qrt_op_params, .op = "attention", .inputs = c->inputs,
                                    .input_count = c->input_count, .attributes = attributes,
                                    .attribute_count = a->scale != 0 ? 4 : 3),
                         &c->op);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    static const float scales[] = {0, 0, 1, -0.3f, 40};
    (void)dtype;
    case_rng *rng = &source->rng;
    const int64_t longest = source->small ? 20 : 200;
    attention a = {.queries = draw_size(rng, 1, longest)};
    a.keys = one_in(rng, 25) ? 0 : one_in(rng, 2) ? a.queries : draw_size(rng, 1, 2 * longest);
    a.key_heads = draw_int(rng, 1, source->small ? 1 : 3);
    a.heads = a.key_heads * draw_int(rng, 1, 2);
    const int64_t scores = a.queries * most_of(a.keys, 1) * a.heads;
    const int64_t deepest = least_of(8 + (source->small ? 1 << 11 : 1 << 20) / scores, 150);
    a.depth = one_in(rng, 30) ? 0 : draw_size(rng, 1, deepest);
    if (a.int16 && deepest >= 32 && one_in(rng, 3)) /* Whole vectors take a path of their own. */
        a.depth = 32 * draw_int(rng, 1, deepest / 32);
    a.value_depth = one_in(rng, 3) ? draw_size(rng, 1, deepest) : a.depth;
    a.batch = one_in(rng, 30) ? 0 : draw_int(rng, 1, source->small || scores > 20000 ? 1 : 3);
    a.causal = one_in(rng, 3);
    a.silu = one_in(rng, 3);
    a.int16 = !a.silu && one_in(rng, 2);
    a.heads_first = one_in(rng, 2);
    a.non_finite = one_in(rng, 8);
    a.scale = DRAW_FROM(rng, scales);
    for (size_t slot = MASK; slot <= BIAS; slot++)
        if (one_in(rng, 2))
            add_mask(rng, &a, slot, c);
    return finish(rng, &a, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const int64_t *n = shape->extents.sizes;
    if (shape->extents.rank != 4)
        cli_usage_error("--shape has rank %d; attention needs BATCHxLENGTHxHEADSxDEPTH",
                        shape->extents.rank);
    return finish(rng, &(attention){n[0], n[1], n[1], n[2], n[2], n[3], .value_depth = n[3]}, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 20, 12, 32}}},
    {.dtype = QRT_FLOAT32, .extents = {4, {8, 128, 12, 64}}},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 512, 12, 64}}},
    {0},
};

const case_generator attention_cases = {
    .op = "attention",
    .random = random_case,
    .shaped = shaped_case,
    .options = "shape ",
    .shapes = shapes,
};
