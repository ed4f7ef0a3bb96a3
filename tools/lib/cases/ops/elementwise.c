#include "cases/operands.h"

#include <math.h>
#include <string.h>

/* Shortens the rank, and turns some lengths into 1. */
static case_extents draw_broadcast(case_rng *rng, const case_extents *full)
{
    case_extents part = {.rank = one_in(rng, 3) ? (int)draw_int(rng, 0, full->rank) : full->rank};
    for (int axis = 0; axis < part.rank; axis++)
        part.sizes[axis] = one_in(rng, 2) ? 1 : full->sizes[axis + full->rank - part.rank];
    return part;
}

static bool divides(const char *name)
{
    return strcmp(name, "remainder") == 0 || strcmp(name, "floor_divide") == 0;
}

/* Replaces the zeros of the divisor, and then puts one in if `bad`. */
static void settle_divisor(case_rng *rng, bool bad, op_case *c)
{
    const qrt_tensor_info *b = qrt_tensor_describe(c->inputs[1]);
    const size_t size = dtype_bytes(b->dtype);
    if (b->dtype == QRT_FLOAT64) /* It may divide by zero. */
        return;
    for (int64_t i = 0; i < b->count; i++)
        if (memcmp((const char *)b->data + (size_t)i * size, &(int64_t){0}, size) == 0)
            store_bits(b->data, i, size, 3);
    c->bad_data = bad && b->count && qrt_tensor_describe(c->inputs[0])->count;
    if (c->bad_data)
        store_bits(b->data, draw_int(rng, 0, b->count - 1), size, 0);
    c->in_place &= !c->bad_data;
}

static bool gives_bool(const char *name)
{
    return registry_has(name, NULL, QRT_BOOL) && strcmp(name, "copy") != 0;
}

static void draw_constants(case_rng *rng, const char *name, bool ties, qrt_elementwise_params *p)
{
    static const float usual[] = {0.5F, 2, 3, 1, 0, -0.5F, -1, -2, 5, INFINITY};
    p->scalar = ties || one_in(rng, 3) ? DRAW_FROM(rng, usual) : draw_float(rng, -2, 2);
    if (strcmp(name, "clamp") != 0)
        return;
    p->has_min = !one_in(rng, 3);
    p->has_max = !p->has_min || one_in(rng, 2);
    p->min = p->scalar;
    p->max = draw_float(rng, -1, 3);
}

static qrt_status random_case(const char *name, size_t inputs, case_source *source, qrt_dtype dtype,
                              op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, one_in(rng, 8) ? QRT_MAX_RANK : 4);
    /* All the ops share one loop, so a few of them try it at sizes that need several threads. */
    const bool large = source->small || strstr("copy add mul where lt", name);
    const case_extents extents =
        draw_extents(rng, rank, draw_operand_budget(source) / (large ? 1 : 16) + 1);
    const bool ties = one_in(rng, 3);
    qrt_qparams qparams[3];
    c->in_place = !gives_bool(name) || dtype == QRT_BOOL;
    for (size_t i = 0; i < inputs; i++) {
        operand x = {inputs == 3 && !i ? QRT_BOOL : dtype, extents, .awkward = true};
        x.channels_last = one_in(rng, 2);
        x.qparams = qparams[i] = draw_operand_qparams(rng, dtype, ties);
        if (inputs > 1 && one_in(rng, i ? 2 : 5)) {
            x.extents = draw_broadcast(rng, &extents);
            c->in_place &= i > 0;
        }
        add_operand(rng, &x, i, c);
    }
    if (divides(name))
        settle_divisor(rng, one_in(rng, 8), c);
    const qrt_qparams out = one_in(rng, 3) ? qparams[0] : draw_operand_qparams(rng, dtype, ties);
    qrt_elementwise_params params = {sizeof params, .out_scale = out.scale,
                                     .out_zero_point = out.zero_point};
    draw_constants(rng, name, ties, &params);
    params.relu = (out.scale > 0 || dtype == QRT_FLOAT32) && !gives_bool(name) && one_in(rng, 4);
    return qrt_elementwise_create(name, dtype, qparams, &params, &c->op);
}

static qrt_status shaped_case(const char *name, size_t inputs, case_rng *rng,
                              const case_shape *shape, op_case *c)
{
    qrt_qparams qparams[3];
    for (size_t i = 0; i < inputs; i++) {
        operand x = shaped_operand(rng, shape);
        x.dtype = inputs == 3 && !i ? QRT_BOOL : x.dtype;
        qparams[i] = x.qparams;
        add_operand(rng, &x, i, c);
    }
    if (divides(name))
        settle_divisor(rng, false, c);
    return qrt_elementwise_create(
        name, (qrt_dtype)shape->dtype, qparams,
        QRT_PARAMS(qrt_elementwise_params, .scalar = 0.7F, .has_min = strcmp(name, "clamp") == 0,
                   .out_scale = qparams[0].scale, .out_zero_point = qparams[0].zero_point),
        &c->op);
}

/* The ops without 8-bit forms start at the second. */
static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {4, {1, 256, 56, 56}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 256, 56, 56}}, .channels_last = true},
    {0},
};

static const case_shape integer_shapes[] = {{.dtype = QRT_INT64, .extents = {2, {2048, 50}}}, {0}};
static const case_shape bool_shapes[] = {{.dtype = QRT_BOOL, .extents = {2, {2048, 50}}}, {0}};

/* By the sets of dtypes and the signatures that ops/list.h names. */
#define MOVED_SHAPES shapes
#define ARITHMETIC_SHAPES shapes
#define COMPUTED_SHAPES shapes
#define FLOAT_SHAPES (shapes + 1)
#define ANY_FLOAT_SHAPES (shapes + 1)
#define ANY_NUMBER_SHAPES (shapes + 1)
#define DIVIDED_SHAPES integer_shapes
#define COMPARED_SHAPES (shapes + 1)
#define INDEX_SHAPES integer_shapes
#define BOOL_SHAPES bool_shapes
enum { UNARY = 1, SCALAR = 1, SWAPPED_SCALAR = 1, CLAMP = 1 };
enum { BINARY = 2, DIVISION = 2, TEST = 2, SWAPPED_TEST = 2, CHOICE = 3 };

#define QRT_FUNCTION(name, id, signature, kernel, dtypes, ...)                                     \
    CASE_FAMILY_MEMBER(name, dtypes##_SHAPES, #name, signature);
#include "ops/list.h"
