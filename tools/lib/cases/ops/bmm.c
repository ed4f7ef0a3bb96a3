#include "cases/case.h"
#include "common/cli.h"

typedef struct product {
    int64_t batch, rows, depth, columns;
    bool a_transposed, b_transposed;
    bool symmetric; /* b is a view of a. */
    magnitudes range;
    bool non_finite;
} product;

static void add_matrices(case_rng *rng, const product *p, size_t slot, op_case *c)
{
    const bool transposed = slot ? p->b_transposed : p->a_transposed;
    const int64_t rows = slot ? p->depth : p->rows, columns = slot ? p->columns : p->depth;
    const case_extents extents = {3, {p->batch, rows, columns}};
    const int64_t count = extents_count(&extents), strides[] = {rows * columns, 1, rows};
    float *values = case_add_tensor(c, slot,
                                    QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 3,
                                               .shape = extents.sizes,
                                               .strides = transposed && count ? strides : NULL));
    for (int64_t i = 0; i < count; i++)
        values[i] =
            p->non_finite && one_in(rng, 200) ? draw_non_finite(rng) : draw_signed(rng, p->range);
    case_describe_extents(c, &extents);
    case_describe(c, "%s", transposed ? " transposed" : "");
}

static qrt_status finish(case_rng *rng, const product *p, op_case *c)
{
    add_matrices(rng, p, 0, c);
    case_describe(c, " times %s", p->symmetric ? "its transpose" : "");
    c->input_count = 2;
    if (p->symmetric)
        cli_check(qrt_tensor_permute(c->inputs[0], (int[]){0, 2, 1}, &c->inputs[1]));
    else
        add_matrices(rng, p, 1, c);
    return qrt_bmm_create(&c->op);
}

static int64_t draw_side(case_source *source)
{
    static const int64_t common[] = {1, 16, 27, 32, 64, 128, 200};
    case_rng *rng = &source->rng;
    return one_in(rng, 3) ? DRAW_FROM(rng, common) : draw_size(rng, 1, source->small ? 70 : 420);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    /* The second gives denormal sums and zeros of both signs; the third overflows. */
    static const magnitudes ranges[] = {{-3, 2}, {-80, -70}, {-20, 64}};
    (void)dtype;
    case_rng *rng = &source->rng;
    product p = {.rows = draw_side(source)};
    p.columns = draw_side(source);
    if (one_in(rng, 6)) { /* Enough for the largest tiles. */
        p.rows = draw_int(rng, 100, 128);
        p.columns = draw_int(rng, 50, 64);
    }
    const int64_t products = 16 * draw_budget(source), results = p.rows * p.columns;
    p.depth = one_in(rng, 25) ? 0 : draw_dim(source);
    p.depth = least_of(p.depth, 20 + (source->small ? 1 << 15 : 1 << 23) / results);
    p.batch = least_of(products / results / most_of(p.depth, 16), 300) + draw_int(rng, 1, 2);
    p.batch = one_in(rng, 30) ? 0 : p.batch;
    p.a_transposed = one_in(rng, 4);
    p.b_transposed = one_in(rng, 2);
    p.range = one_in(rng, 3) ? DRAW_FROM(rng, ranges) : ranges[0];
    p.non_finite = one_in(rng, 10);
    return finish(rng, &p, c);
}

/* BxMxK multiplies by its own transpose, as DLRM does. BxMxKxN has two inputs, and with
 * --layout last the second is stored as [B, N, K]. */
static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const int64_t *sizes = shape->extents.sizes;
    if (shape->extents.rank != 3 && shape->extents.rank != 4)
        cli_usage_error("--shape has rank %d; bmm needs BxMxK or BxMxKxN", shape->extents.rank);
    const product p = {.batch = sizes[0],
                       .rows = sizes[1],
                       .depth = sizes[2],
                       .columns = sizes[3],
                       .b_transposed = shape->channels_last,
                       .symmetric = shape->extents.rank == 3,
                       .range = {-3, 2}};
    return finish(rng, &p, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {3, {2048, 27, 128}}},
    {.dtype = QRT_FLOAT32, .extents = {4, {96, 128, 64, 128}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {96, 128, 128, 64}}},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 512, 512, 512}}},
    {0},
};

const case_generator bmm_cases = {
    .op = "bmm",
    .random = random_case,
    .shaped = shaped_case,
    .options = "shape layout ",
    .shapes = shapes,
};
