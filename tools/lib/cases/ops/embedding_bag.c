#include "cases/bags.h"
#include "cases/codes.h"
#include "cases/lookups.h"
#include "cases/tables.h"
#include "common/cli.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TABLES 70

static qrt_status create_group(op_case *c, const qrt_bag_params *params)
{
    qrt_table **tables = (qrt_table **)cli_calloc(c->feature_count, sizeof(qrt_table *));
    for (size_t t = 0; t < c->feature_count; t++)
        tables[t] = c->features[t].table;
    const qrt_status status = qrt_table_group_create(tables, c->feature_count, params, &c->op);
    free((void *)tables);
    return status;
}

static size_t draw_table_count(case_source *source)
{
    case_rng *rng = &source->rng;
    if (one_in(rng, 12))
        return (size_t)(source->small ? draw_int(rng, 5, 12) : draw_int(rng, 24, MAX_TABLES));
    return one_in(rng, 3) ? (size_t)draw_int(rng, 2, 6) : 1;
}

static void add_tables(case_source *source, qrt_dtype dtype, const int64_t *dims, int most_exponent,
                       op_case *c)
{
    static const qrt_dtype dtypes[] = {QRT_UINT8,   QRT_UINT4,   QRT_UINT2,
                                       QRT_FLOAT32, QRT_FLOAT16, QRT_BFLOAT16};
    case_rng *rng = &source->rng;
    const bool mixed = one_in(rng, 2);
    for (size_t t = 0; t < c->feature_count; t++) {
        if (t && one_in(rng, 4)) {
            qrt_table *shared = c->features[draw_int(rng, 0, (int64_t)t - 1)].table;
            c->features[t].table = qrt_table_retain(shared);
        } else {
            const qrt_dtype own = t && mixed ? DRAW_FROM(rng, dtypes) : dtype;
            c->features[t].table = nasty_table(source, own, dims[t], most_exponent);
        }
        case_describe(c, "%s", t ? ", " : "");
        describe_table(c, c->features[t].table);
    }
}

static magnitudes draw_weight_range(case_rng *rng)
{
    const int anywhere = (int)draw_int(rng, -149, 127);
    const magnitudes choices[] = {{-3, 1},         {-3, 1},    {-3, 1},
                                  {-149, -120},    {120, 127}, {anywhere - 4, anywhere},
                                  {-149, anywhere}};
    return DRAW_FROM(rng, choices);
}

static void add_weights(case_rng *rng, const case_extents *extents, magnitudes range, op_case *c)
{
    static const float zeros[] = {0.0F, -0.0F};
    float *weights = case_add_input(c, BAG_WEIGHTS, QRT_FLOAT32, extents);
    const int64_t count = extents_count(extents);
    for (int64_t i = 0; i < count; i++)
        weights[i] = one_in(rng, 16) ? DRAW_FROM(rng, zeros) : draw_signed(rng, range);
}

static bool reaches_a_row(const qrt_table_info *table, int64_t padding, int64_t index)
{
    const bool is_padding = index == padding || index - table->index_count == padding;
    return !is_padding && !(table->mapping && table->mapping[index] < 0);
}

/* The weight of an index that is left out is not looked at, so there the case stays valid. */
static void spoil_weights(case_rng *rng, const int64_t *paddings, op_case *c)
{
    const qrt_tensor_info *indices = qrt_tensor_describe(c->inputs[BAG_INDICES]);
    float *weights = qrt_tensor_describe(c->inputs[BAG_WEIGHTS])->data;
    for (int64_t left = draw_int(rng, 1, 3); left; left--) {
        const int64_t t = draw_int(rng, 0, (int64_t)c->feature_count - 1);
        const case_feature *f = &c->features[t];
        if (!f->index_count)
            continue;
        const int64_t position = f->first_index + draw_int(rng, 0, f->index_count - 1);
        weights[position] = draw_non_finite(rng);
        const qrt_table_info *table = qrt_table_describe(f->table);
        const int64_t index = load_index(indices, position);
        c->bad_data |= index >= 0 && index < table->index_count &&
                       reaches_a_row(table, paddings ? paddings[t] : QRT_NO_PADDING, index);
    }
}

/* Several kinds of fault can meet in one call, and every device must name the same one. */
static void spoil(case_rng *rng, const bag_lengths *bags, const qrt_bag_params *params, op_case *c)
{
    const int64_t kinds = one_in(rng, 4) ? draw_int(rng, 1, 7) : 1 << draw_int(rng, 0, 2);
    if (kinds & 1)
        spoil_indices(rng, c);
    if (kinds & 2 && c->inputs[BAG_BOUNDS] && bags->count)
        spoil_bounds(rng, bags, params->bounds, c);
    if (kinds & 4 && c->inputs[BAG_WEIGHTS])
        spoil_weights(rng, params->padding_idx, c);
}

/* Adds the indices and their bounds, and returns the shape of the indices. */
static case_extents add_bags(case_rng *rng, const bag_lengths *bags, qrt_bounds *form, op_case *c)
{
    case_extents extents = {2, {bags->count, bags->longest}};
    if (!bags->all_equal || one_in(rng, 2)) {
        *form = (qrt_bounds)draw_int(rng, QRT_BOUNDS_OFFSETS, QRT_BOUNDS_LENGTHS);
        const bool with_end = *form == QRT_BOUNDS_OFFSETS_WITH_END;
        case_add_input(c, BAG_BOUNDS, draw_index_dtype(rng),
                       &(case_extents){1, {bags->count + with_end}});
        write_bounds(bags, *form, c);
        const int64_t unused = with_end && one_in(rng, 3) ? draw_int(rng, 1, 40) : 0;
        extents = (case_extents){1, {bags->total + unused}};
    }
    void *indices = case_add_input(c, BAG_INDICES, draw_index_dtype(rng), &extents);
    /* Indices past the last offset stay far out of range, and must not be looked at. */
    memset(indices, 0x7f, tensor_bytes(qrt_tensor_describe(c->inputs[BAG_INDICES])));
    fill_nasty_indices(rng, c);
    return extents;
}

/* The greatest scales that leave every sum finite: NaN payloads differ between devices. */
static int scale_exponent(const bag_lengths *bags, int weight_exponent)
{
    int exponent = MAX_SCALE_EXPONENT - 1 - weight_exponent;
    for (int64_t length = bags->longest; length > 1; length = (length + 1) / 2)
        exponent--;
    return (int)least_of(exponent, MAX_SCALE_EXPONENT);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    static const qrt_pooling poolings[] = {QRT_POOL_SUM, QRT_POOL_SUM, QRT_POOL_MEAN, QRT_POOL_MAX};
    case_rng *rng = &source->rng;
    add_features(c, draw_table_count(source));
    const int64_t tables = (int64_t)c->feature_count;
    int64_t dims[MAX_TABLES] = {0}, paddings[MAX_TABLES] = {0}, width = 0;
    const bool one_dim = one_in(rng, 3);
    for (int64_t t = 0; t < tables; t++) {
        dims[t] = t && one_dim ? dims[0] : draw_dim(source);
        width += dims[t];
    }
    const int64_t budget = draw_budget(source) * (source->small ? 1 : 2);
    bag_lengths bags = draw_bags(source, tables, budget * tables / most_of(width, 8) + 1);
    share_indices(&bags, c);
    case_describe(c, "%" PRId64 " bags, the longest of %" PRId64 ", in ", bags.count, bags.longest);

    qrt_bag_params params = {.size = sizeof params, .pooling = DRAW_FROM(rng, poolings)};
    const bool weighted = params.pooling != QRT_POOL_MAX && one_in(rng, 2);
    const magnitudes weights = weighted ? draw_weight_range(rng) : (magnitudes){-1, -1};
    add_tables(source, dtype, dims, scale_exponent(&bags, weights.most), c);

    for (int64_t t = 0; t < tables; t++)
        paddings[t] = draw_padding(rng, c->features[t].table);
    params.padding_idx = one_in(rng, 4) ? paddings : NULL;

    const case_extents extents = add_bags(rng, &bags, &params.bounds, c);
    if (weighted)
        add_weights(rng, &extents, weights, c);
    if (one_in(rng, 4))
        spoil(rng, &bags, &params, c);
    free(bags.lengths);
    draw_output_type(rng, &params);
    return create_group(c, &params);
}

/* MLPerf's DLRMv2. */
static const struct {
    int64_t rows, bag;
} mlperf[] = {
    {40000000, 3}, {39060, 2},     {17295, 1},      {7424, 2},      {20265, 6},   {3, 1},
    {7122, 1},     {1543, 1},      {63, 1},         {40000000, 7},  {3067956, 3}, {405282, 8},
    {10, 1},       {2209, 6},      {11938, 9},      {155, 5},       {4, 1},       {976, 1},
    {14, 1},       {40000000, 12}, {40000000, 100}, {40000000, 27}, {590152, 10}, {12973, 3},
    {108, 1},      {36, 1},
};

static bool is_mlperf(const case_shape *shape)
{
    return shape->workload && strcmp(shape->workload, "mlperf") == 0;
}

/* Ragged bags come in pairs of `bag` - d and `bag` + d rows, so that each table keeps its total. */
static void refresh_bounds(case_rng *rng, const case_shape *shape, op_case *c)
{
    bag_lengths bags = {.count = shape->tables * shape->batch};
    bags.lengths = cli_calloc((size_t)bags.count, sizeof *bags.lengths);
    for (int64_t t = 0; t < shape->tables; t++) {
        int64_t *lengths = bags.lengths + t * shape->batch;
        const int64_t bag = c->features[t].index_count / shape->batch;
        for (int64_t i = 0; i < shape->batch; i++) {
            const int64_t moved = shape->ragged && i % 2 ? draw_int(rng, -bag, bag) : 0;
            lengths[i] = bag + moved;
            if (moved)
                lengths[i - 1] -= moved;
        }
        shuffle(rng, lengths, shape->batch);
    }
    write_bounds(&bags, QRT_BOUNDS_OFFSETS_WITH_END, c);
    free(bags.lengths);
}

static void refresh(case_rng *rng, const case_shape *shape, op_case *c)
{
    refresh_indices(rng, shape, c);
    refresh_bounds(rng, shape, c);
}

static void describe_shape(const case_shape *shape, op_case *c)
{
    static const char *const poolings[] = {"sum", "mean", "max"};
    if (shape->workload)
        case_describe(c, "%s: ", shape->workload);
    if (shape->tables > 1)
        case_describe(c, "%" PRId64 " tables of %s", shape->tables,
                      is_mlperf(shape) ? "up to " : "");
    describe_table(c, c->features[0].table);
    case_describe(c, ", batch %" PRId64, shape->batch);
    if (shape->bag)
        case_describe(c, ", bags of %" PRId64, shape->bag);
    case_describe(c, "%s, %s%s", shape->ragged ? ", ragged" : "",
                  shape->weighted ? "weighted " : "", poolings[shape->pooling]);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    add_features(c, (size_t)shape->tables);
    int64_t total = 0;
    for (size_t t = 0; t < c->feature_count; t++) {
        const int64_t bag = shape->bag ? shape->bag : mlperf[t % COUNT_OF(mlperf)].bag;
        c->features[t] = (case_feature){.first_index = total, .index_count = shape->batch * bag};
        total += shape->batch * bag;
        if (total > QRT_MAX_INDICES)
            cli_usage_error("the shape has more than the %d indices that one call allows",
                            QRT_MAX_INDICES);
    }
    for (size_t t = 0; t < c->feature_count; t++) {
        const int64_t most = is_mlperf(shape) ? mlperf[t % COUNT_OF(mlperf)].rows : shape->rows;
        c->features[t].table = shaped_table(rng, shape, least_of(shape->rows, most));
    }
    const qrt_dtype index_dtype = shape->index_dtype ? (qrt_dtype)shape->index_dtype : QRT_INT64;
    const case_extents extents = {1, {total}};
    case_add_input(c, BAG_INDICES, index_dtype, &extents);
    case_add_input(c, BAG_BOUNDS, index_dtype,
                   &(case_extents){1, {shape->tables * shape->batch + 1}});
    if (shape->weighted)
        draw_plain_floats(rng, case_add_input(c, BAG_WEIGHTS, QRT_FLOAT32, &extents), total);
    refresh(rng, shape, c);

    describe_shape(shape, c);
    qrt_bag_params params = shaped_bag_params(shape, c);
    params.pooling = (qrt_pooling)shape->pooling;
    params.bounds = QRT_BOUNDS_OFFSETS_WITH_END;
    return create_group(c, &params);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .rows = 2000000, .dim = 128, .tables = 1, .batch = 2048, .bag = 20},
    {.dtype = QRT_UINT4, .rows = 2000000, .dim = 128, .tables = 1, .batch = 2048, .bag = 20},
    {.dtype = QRT_UINT2, .rows = 2000000, .dim = 128, .tables = 1, .batch = 2048, .bag = 20},
    {.dtype = QRT_UINT4,
     .rows = 1000000,
     .dim = 64,
     .tables = 1,
     .batch = 512,
     .bag = 40,
     .ragged = true,
     .zipf = true},
    {.dtype = QRT_UINT8, .rows = 4000, .dim = 64, .tables = 1, .batch = 16, .bag = 20},
    {.workload = "fbgemm",
     .dtype = QRT_UINT4,
     .rows = 100000,
     .dim = 128,
     .tables = 32,
     .batch = 512,
     .bag = 20,
     .out_dtype = QRT_FLOAT16},
    {.workload = "mlperf",
     .dtype = QRT_UINT8,
     .rows = 2000000,
     .dim = 128,
     .tables = COUNT_OF(mlperf),
     .batch = 512},
    {0},
};

const case_generator embedding_bag_cases = {
    .op = "embedding_bag",
    .random = random_case,
    .shaped = shaped_case,
    .refresh = refresh,
    .options = "table workload dtype bits rows dim tables batch bag ragged weighted mode "
               "distribution out-dtype index-dtype ",
    .shapes = shapes,
};
