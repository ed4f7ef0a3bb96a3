/* Cases of "table_product", "search" and "read_hits". */
#include "cases/lookups.h"
#include "cases/tables.h"

#include <inttypes.h>

static void hold_table(op_case *c, qrt_table *table)
{
    c->scanned = table;
    describe_table(c, table);
}

static void add_queries(case_rng *rng, op_case *c, case_extents extents, int64_t dim, bool nasty)
{
    /* The second is near the least step, and the third overflows. */
    static const magnitudes ranges[] = {{-3, 2}, {-130, -95}, {60, 127}, {-20, 20}, {-200, -200}};
    const int64_t queries = extents_count(&extents);
    extents.sizes[extents.rank++] = dim;
    float *x = case_add_input(c, 0, QRT_FLOAT32, &extents);
    for (int64_t i = 0; i < queries; i++, x += dim) {
        const magnitudes range = nasty && one_in(rng, 4) ? DRAW_FROM(rng, ranges) : ranges[0];
        const bool flat = nasty && one_in(rng, 10); /* That gives the largest sums. */
        for (int64_t j = 0; j < dim; j++)
            x[j] = flat && j ? x[0] : draw_signed(rng, range);
        if (nasty && one_in(rng, 30)) {
            const int64_t spoiled = draw_int(rng, 0, dim - 1);
            x[spoiled] = draw_non_finite(rng);
        }
    }
    case_describe(c, ", queries ");
    case_describe_extents(c, &extents);
}

/* Gives the table, and the shape of the queries without their last length. */
static const qrt_table *random_scan(case_source *source, qrt_dtype dtype, op_case *c,
                                    case_extents *queries)
{
    case_rng *rng = &source->rng;
    const int64_t dim = one_in(rng, 4) ? draw_int(rng, 1, 8) : draw_dim(source);
    qrt_table *table = nasty_table(source, dtype, dim, MAX_SCALE_EXPONENT);
    hold_table(c, table);
    const int64_t values = qrt_table_describe(table)->index_count * dim;
    const int64_t budget = least_of(8 * draw_budget(source) / values + 5, source->small ? 2 : 600);
    const int rank = (int)(one_in(rng, 4) ? draw_int(rng, 0, 3) : 1);
    *queries = draw_extents(rng, rank, budget);
    add_queries(rng, c, *queries, dim, true);
    return table;
}

static qrt_status random_product(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_extents queries;
    const qrt_table *table = random_scan(source, dtype, c, &queries);
    if (one_in(&source->rng, 3)) {
        const int64_t rows = qrt_table_describe(table)->index_count;
        float *bias = case_add_input(c, 1, QRT_FLOAT32, &(case_extents){1, {rows}});
        for (int64_t i = 0; i < rows; i++)
            bias[i] = draw_signed(&source->rng, (magnitudes){-3, 2});
        case_describe(c, ", with a bias");
    }
    return qrt_table_product_create(table, &c->op);
}

static void add_exclusions(case_source *source, op_case *c, const qrt_table *table,
                           const case_extents *queries)
{
    case_rng *rng = &source->rng;
    const qrt_table_info *info = qrt_table_describe(table);
    const int64_t width = draw_size(rng, 1, least_of(2 * info->index_count, 1500)) - 1;
    case_extents lists = *queries;
    lists.sizes[lists.rank++] = width;
    qrt_dtype dtype = draw_index_dtype(rng);
    void *ids = case_add_input(c, 1, dtype, &lists);
    for (int64_t i = 0; i < extents_count(&lists); i++)
        store_bits(ids, i, dtype_bytes(dtype), (uint64_t)draw_int(rng, -1, info->index_count));
    case_describe(c, ", excluding %" PRId64, width);
    if (one_in(rng, 2))
        return;
    dtype = draw_index_dtype(rng);
    void *lengths = case_add_input(c, 2, dtype, queries);
    for (int64_t i = 0; i < extents_count(queries); i++)
        store_bits(lengths, i, dtype_bytes(dtype), (uint64_t)draw_int(rng, -1, width + 1));
    case_describe(c, " or fewer");
}

static qrt_status random_search(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    case_extents queries;
    const qrt_table *table = random_scan(source, dtype, c, &queries);
    const int64_t rows = qrt_table_describe(table)->index_count;
    const int64_t k = one_in(rng, 40) ? 0 : draw_size(rng, 1, least_of(rows, 3000));
    case_describe(c, ", top %" PRId64, k);
    if (one_in(rng, 2))
        add_exclusions(source, c, table, &queries);
    return qrt_search_create(table, k, &c->op);
}

/* Any number is a hit, and about half of these name a row. */
static qrt_status hits_case(case_rng *rng, qrt_table *table, const case_extents *extents,
                            qrt_hit_part part, op_case *c)
{
    describe_table(c, table);
    const int64_t rows = qrt_table_describe(table)->index_count;
    uint64_t *hits = case_add_input(c, 0, QRT_INT64, extents);
    for (int64_t i = 0; i < extents_count(extents); i++) {
        const uint32_t index = (uint32_t)draw_int(rng, 0, 2 * rows);
        hits[i] = one_in(rng, 10) ? 0 : draw_bits(rng) << 32 | ~index;
    }
    case_describe(c, ", %s of ", part == QRT_HIT_IDS ? "ids" : "scores");
    case_describe_extents(c, extents);
    const qrt_status status = qrt_read_hits_create(table, part, &c->op);
    qrt_table_release(table);
    return status;
}

static qrt_status random_hits(case_source *source, qrt_dtype dtype, op_case *c)
{
    (void)dtype;
    case_rng *rng = &source->rng;
    qrt_table *table = nasty_table(source, QRT_FLOAT32, 4, 0);
    const case_extents extents = draw_extents(rng, 2, draw_budget(source));
    return hits_case(rng, table, &extents, one_in(rng, 2) ? QRT_HIT_IDS : QRT_HIT_SCORES, c);
}

static const qrt_table *shaped_scan(case_rng *rng, const case_shape *shape, op_case *c)
{
    qrt_table *table = shaped_table(rng, shape, shape->rows);
    hold_table(c, table);
    add_queries(rng, c, (case_extents){1, {shape->batch}}, qrt_table_describe(table)->dim, false);
    return table;
}

static qrt_status shaped_product(case_rng *rng, const case_shape *shape, op_case *c)
{
    return qrt_table_product_create(shaped_scan(rng, shape, c), &c->op);
}

static qrt_status shaped_search(case_rng *rng, const case_shape *shape, op_case *c)
{
    const qrt_table *table = shaped_scan(rng, shape, c);
    const int64_t k = least_of(shape->outputs, qrt_table_describe(table)->index_count);
    case_describe(c, ", top %" PRId64, k);
    return qrt_search_create(table, k, &c->op);
}

static qrt_status shaped_hits(case_rng *rng, const case_shape *shape, op_case *c)
{
    return hits_case(rng, plain_table(rng, QRT_UINT8, 1000, 64), &shape->extents, QRT_HIT_IDS, c);
}

const case_generator table_product_cases = {
    .op = "table_product",
    .random = random_product,
    .shaped = shaped_product,
    .options = "table dtype bits rows dim batch ",
    .shapes = (const case_shape[]){{.dtype = QRT_UINT8, .rows = 100000, .dim = 128, .batch = 32},
                                   {.dtype = QRT_UINT8, .rows = 50000, .dim = 768, .batch = 1},
                                   {0}},
};

const case_generator search_cases = {
    .op = "search",
    .random = random_search,
    .shaped = shaped_search,
    .options = "table dtype bits rows dim batch outputs ",
    .shapes =
        (const case_shape[]){
            {.dtype = QRT_UINT8, .rows = 1000000, .dim = 128, .batch = 1, .outputs = 100},
            {.dtype = QRT_UINT8, .rows = 100000, .dim = 128, .batch = 64, .outputs = 100},
            {.dtype = QRT_UINT4, .rows = 1000000, .dim = 384, .batch = 1, .outputs = 100},
            {0}},
};

const case_generator read_hits_cases = {
    .op = "read_hits",
    .random = random_hits,
    .shaped = shaped_hits,
    .options = "shape ",
    .shapes = (const case_shape[]){{.dtype = QRT_INT64, .extents = {2, {64, 100}}}, {0}},
};
