#include "cases/lookups.h"
#include "cases/tables.h"

#include <inttypes.h>

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int64_t dim = draw_dim(source);
    qrt_table *table = nasty_table(source, dtype, dim, MAX_SCALE_EXPONENT);
    const int rank =
        (int)(one_in(rng, 8) ? draw_int(rng, 0, QRT_MAX_RANK - 1) : draw_int(rng, 1, 2));
    const case_extents extents = draw_extents(rng, rank, draw_budget(source) / dim + 1);
    add_features(c, 1);
    c->features[0] = (case_feature){.table = table, .index_count = extents_count(&extents)};
    case_add_input(c, 0, draw_index_dtype(rng), &extents);
    fill_nasty_indices(rng, c);
    if (one_in(rng, 8))
        spoil_indices(rng, c);
    describe_table(c, table);

    const int64_t padding = draw_padding(rng, table);
    qrt_bag_params params = {.size = sizeof params,
                             .padding_idx = one_in(rng, 4) ? &padding : NULL};
    draw_output_type(rng, &params);
    return qrt_embedding_create(table, &params, &c->op);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    qrt_table *table = shaped_table(rng, shape, shape->rows);
    add_features(c, 1);
    c->features[0] = (case_feature){.table = table, .index_count = shape->batch};
    case_add_input(c, 0, shape->index_dtype ? (qrt_dtype)shape->index_dtype : QRT_INT64,
                   &(case_extents){1, {shape->batch}});
    refresh_indices(rng, shape, c);
    describe_table(c, table);
    case_describe(c, ", %" PRId64 " indices", shape->batch);
    const qrt_bag_params params = shaped_bag_params(shape, c);
    return qrt_embedding_create(table, &params, &c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .rows = 1000000, .dim = 128, .batch = 4096},
    {.dtype = QRT_UINT4, .rows = 30000, .dim = 384, .batch = 512, .zipf = true},
    {0},
};

const case_generator embedding_cases = {
    .op = "embedding",
    .random = random_case,
    .shaped = shaped_case,
    .refresh = refresh_indices,
    .options = "table dtype bits rows dim batch distribution out-dtype index-dtype ",
    .shapes = shapes,
};
