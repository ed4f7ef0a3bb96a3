#include "cases/tables.h"

#include "common/cli.h"

#include <qrt/update.h>

#include <inttypes.h>

typedef struct table_recipe {
    qrt_dtype dtype, scale_dtype;
    int64_t rows, dim;
    magnitudes range; /* Of scales and biases, or of a float table's values. */
    bool zeros;       /* Some of those are zero. */
    bool flat_rows;   /* Some rows have only the lowest or the highest code. */
} table_recipe;

static bool is_quantized(qrt_dtype dtype)
{
    return qrt_dtype_bits(dtype) <= 8;
}

static void fill_floats(case_rng *rng, const table_recipe *recipe, qrt_dtype dtype, void *to,
                        int64_t count)
{
    const size_t bytes = dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++) {
        const bool zero = recipe->zeros && one_in(rng, 6);
        const magnitudes range = zero ? (magnitudes){-200, -200} : recipe->range;
        store_bits(to, i, bytes, draw_float_bits(rng, dtype, range));
    }
}

static qrt_table *make_table(case_rng *rng, const table_recipe *recipe)
{
    const bool quantized = is_quantized(recipe->dtype);
    const int64_t code_bytes = (recipe->dim * qrt_dtype_bits(recipe->dtype) + 7) / 8;
    const int64_t row_bytes = code_bytes + 2 * (int64_t)dtype_bytes(recipe->scale_dtype);
    op_case holder = {0};
    uint8_t *row =
        case_add_input(&holder, 0, QRT_UINT8, &(case_extents){2, {recipe->rows, row_bytes}});
    for (int64_t r = 0; r < recipe->rows; r++, row += row_bytes) {
        if (!quantized) {
            fill_floats(rng, recipe, recipe->dtype, row, recipe->dim);
            continue;
        }
        draw_bytes(rng, row, (size_t)code_bytes);
        if (recipe->flat_rows && one_in(rng, 2)) {
            const uint8_t codes = one_in(rng, 4) ? 0 : 0xff;
            for (int64_t i = 0; i < code_bytes; i++)
                row[i] = codes;
        }
        fill_floats(rng, recipe, recipe->scale_dtype, row + code_bytes, 2);
    }
    qrt_table *table = NULL;
    cli_check(
        qrt_table_from_packed(holder.inputs[0],
                              QRT_PARAMS(qrt_packed_params, .dtype = recipe->dtype,
                                         .scale_dtype = recipe->scale_dtype, .dim = recipe->dim),
                              &table));
    case_release(&holder);
    return table;
}

static const magnitudes ordinary = {-8, -2};

qrt_table *plain_table(case_rng *rng, qrt_dtype dtype, int64_t rows, int64_t dim)
{
    table_recipe recipe = {.dtype = dtype, .rows = rows, .dim = dim, .range = ordinary};
    if (is_quantized(dtype))
        recipe.scale_dtype = dtype == QRT_UINT8 ? QRT_FLOAT32 : QRT_FLOAT16;
    return make_table(rng, &recipe);
}

static magnitudes draw_magnitudes(case_rng *rng, qrt_dtype dtype, int most_exponent)
{
    const magnitudes whole = float_magnitudes(dtype);
    const int most = (int)least_of(whole.most, most_exponent);
    const int least = (int)least_of(whole.least, most);
    const int anywhere = (int)draw_int(rng, least, most);
    const magnitudes choices[] = {
        ordinary,
        ordinary,
        ordinary,
        {least, least + fraction_bits(dtype) + 3}, /* Denormals, and the first normal values. */
        {most - 3, most},
        {anywhere - 6, anywhere},
        {least, most},
    };
    const magnitudes range = DRAW_FROM(rng, choices);
    return range.most > most ? (magnitudes){most - 6, most} : range;
}

static qrt_table *with_lookup(case_rng *rng, qrt_table *table, bool pruned, bool skipping)
{
    op_case holder = {0};
    if (pruned) {
        const int64_t rows = qrt_table_describe(table)->rows, count = draw_size(rng, 1, 3 * rows);
        const qrt_dtype dtype = one_in(rng, 2) ? QRT_INT32 : QRT_INT64;
        void *mapping = case_add_input(&holder, 0, dtype, &(case_extents){1, {count}});
        for (int64_t i = 0; i < count; i++)
            store_bits(mapping, i, dtype_bytes(dtype),
                       (uint64_t)(one_in(rng, 3) ? -1 : draw_int(rng, 0, rows - 1)));
    }
    qrt_table *result = NULL;
    cli_check(qrt_table_with_lookup(
        table,
        QRT_PARAMS(qrt_lookup_params, .mapping = holder.inputs[0], .skip_bad_indices = skipping),
        &result));
    case_release(&holder);
    qrt_table_release(table);
    return result;
}

/* Each version is made while the one before it lives, so some rows are patched and some go home. */
static qrt_table *with_updates(case_rng *rng, qrt_table *table, table_recipe recipe)
{
    const int64_t count = recipe.rows;
    for (int64_t left = draw_int(rng, 1, 3); left; left--) {
        op_case holder = {0};
        recipe.rows = draw_size(rng, 1, count / 3 + 1);
        int32_t *ids = case_add_input(&holder, 0, QRT_INT32, &(case_extents){1, {recipe.rows}});
        for (int64_t i = 0; i < recipe.rows; i++)
            ids[i] = (int32_t)draw_int(rng, 0, count - 1);
        qrt_table *rows = make_table(rng, &recipe), *older = table;
        cli_check(qrt_table_with_packed_rows(older, holder.inputs[0], rows, &table));
        qrt_table_release(older);
        qrt_table_release(rows);
        case_release(&holder);
    }
    return table;
}

/* The keys are the rows' numbers in another order, so that an index in range is a known key. */
static qrt_table *with_keys(case_rng *rng, qrt_table *table, bool skipping)
{
    const int64_t rows = qrt_table_describe(table)->rows, turn = draw_int(rng, 0, rows - 1);
    const int64_t default_row = one_in(rng, 2) ? draw_int(rng, 0, rows - 1) : -1;
    op_case holder = {0};
    int64_t *keys = case_add_input(&holder, 0, QRT_INT64, &(case_extents){1, {rows}});
    for (int64_t i = 0; i < rows; i++)
        keys[i] = (rows - i + turn) % rows;
    qrt_table *result = NULL;
    cli_check(
        qrt_table_with_lookup(table,
                              QRT_PARAMS(qrt_lookup_params, .keys = holder.inputs[0],
                                         .default_row = &default_row, .skip_bad_indices = skipping),
                              &result));
    case_release(&holder);
    qrt_table_release(table);
    return result;
}

qrt_table *nasty_table(case_source *source, qrt_dtype dtype, int64_t dim, int most_exponent)
{
    case_rng *rng = &source->rng;
    table_recipe recipe = {.dtype = dtype, .dim = dim};
    if (is_quantized(dtype))
        recipe.scale_dtype = one_in(rng, 2) ? QRT_FLOAT32 : QRT_FLOAT16;
    /* Kernels may prefetch only for tables that outgrow a cache. */
    const bool large = !source->small && is_quantized(dtype) && one_in(rng, 100);
    recipe.rows = large ? (4 << 20) / (dim * qrt_dtype_bits(dtype) / 8 + 4)
                        : draw_size(rng, 1, most_of(8, (source->small ? 1024 : 1 << 16) / dim));
    recipe.range =
        draw_magnitudes(rng, is_quantized(dtype) ? recipe.scale_dtype : dtype, most_exponent);
    recipe.zeros = one_in(rng, 3);
    recipe.flat_rows = one_in(rng, 4);
    qrt_table *table = make_table(rng, &recipe);
    const bool pruned = one_in(rng, 6);
    const bool skipping = one_in(rng, 6);
    /* Finding a row does not depend on its type, and each OpenCL variant takes seconds to compile.
     */
    const bool searches = dtype == QRT_UINT8 || dtype == QRT_FLOAT16 ||
                          (dtype == QRT_UINT4 && recipe.scale_dtype == QRT_FLOAT16);
    if (searches && one_in(rng, 4))
        table = with_updates(rng, table, recipe);
    if (searches && !pruned && one_in(rng, 4))
        return with_keys(rng, table, skipping);
    return pruned || skipping ? with_lookup(rng, table, pruned, skipping) : table;
}

void describe_table(op_case *c, const qrt_table *table)
{
    const qrt_table_info *info = qrt_table_describe(table);
    case_describe(c, "%" PRId64 " x %" PRId64 " %s", info->rows, info->dim,
                  qrt_dtype_name(info->dtype));
    if (info->scale_dtype)
        case_describe(c, "/%s", qrt_dtype_name(info->scale_dtype));
    case_describe(c, "%s%s%s%s%s", info->data ? "" : " updated", info->has_keys ? " keyed" : "",
                  info->default_row < 0 ? "" : " with a default row",
                  info->mapping ? " pruned" : "", info->skip_bad_indices ? " skipping" : "");
}
