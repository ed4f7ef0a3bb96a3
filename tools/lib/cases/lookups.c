#include "cases/lookups.h"

#include "cases/codes.h"
#include "cases/tables.h"
#include "common/cli.h"

void add_features(op_case *c, size_t count)
{
    c->features = cli_calloc(count, sizeof *c->features);
    c->feature_count = count;
}

qrt_dtype draw_index_dtype(case_rng *rng)
{
    return one_in(rng, 2) ? QRT_INT32 : QRT_INT64;
}

static int64_t draw_bad_index(case_rng *rng, qrt_dtype dtype, int64_t count)
{
    const int64_t narrow[] = {-1, count, count, count + 1, -count, INT32_MAX, INT32_MIN};
    /* The first two are in range if only their low half is read. */
    const int64_t wide[] = {(int64_t)1 << 32, -((int64_t)1 << 32), INT64_MAX, INT64_MIN};
    return dtype == QRT_INT64 && one_in(rng, 2) ? DRAW_FROM(rng, wide) : DRAW_FROM(rng, narrow);
}

int64_t load_index(const qrt_tensor_info *indices, int64_t position)
{
    return indices->dtype == QRT_INT64 ? ((const int64_t *)indices->data)[position]
                                       : ((const int32_t *)indices->data)[position];
}

static void store_index(const qrt_tensor_info *indices, int64_t position, int64_t index)
{
    if (indices->dtype == QRT_INT64)
        ((int64_t *)indices->data)[position] = index;
    else
        ((int32_t *)indices->data)[position] = (int32_t)index;
}

static int64_t draw_end(case_rng *rng, int64_t count)
{
    return one_in(rng, 2) ? 0 : count - 1;
}

static bool takes_any_index(const qrt_table_info *table)
{
    return table->skip_bad_indices || table->default_row >= 0;
}

void fill_nasty_indices(case_rng *rng, op_case *c)
{
    const qrt_tensor_info *indices = qrt_tensor_describe(c->inputs[0]);
    for (const case_feature *f = c->features; f < c->features + c->feature_count; f++) {
        const qrt_table_info *table = qrt_table_describe(f->table);
        const int bad_chances = takes_any_index(table) ? (int)draw_size(rng, 1, 200) : 0;
        for (int64_t i = 0; i < f->index_count; i++) {
            int64_t index = one_in(rng, 8) ? draw_end(rng, table->index_count)
                                           : draw_int(rng, 0, table->index_count - 1);
            if (bad_chances && one_in(rng, bad_chances))
                index = draw_bad_index(rng, indices->dtype, table->index_count);
            store_index(indices, f->first_index + i, index);
        }
    }
}

void spoil_indices(case_rng *rng, op_case *c)
{
    const qrt_tensor_info *indices = qrt_tensor_describe(c->inputs[0]);
    for (int64_t left = draw_size(rng, 1, 8); left; left--) {
        const case_feature *f = &c->features[draw_int(rng, 0, (int64_t)c->feature_count - 1)];
        const qrt_table_info *table = qrt_table_describe(f->table);
        if (!f->index_count || takes_any_index(table))
            continue;
        const int64_t position =
            one_in(rng, 4) ? draw_end(rng, f->index_count) : draw_int(rng, 0, f->index_count - 1);
        store_index(indices, f->first_index + position,
                    draw_bad_index(rng, indices->dtype, table->index_count));
        c->bad_data = true;
    }
}

int64_t draw_padding(case_rng *rng, const qrt_table *table)
{
    const int64_t count = qrt_table_describe(table)->index_count;
    const int64_t choices[] = {QRT_NO_PADDING, 0, count - 1, -1, -count, count / 2};
    const int64_t keys[] = {QRT_NO_PADDING, 0, count - 1, count};
    return qrt_table_describe(table)->has_keys ? DRAW_FROM(rng, keys) : DRAW_FROM(rng, choices);
}

void draw_output_type(case_rng *rng, qrt_bag_params *params)
{
    /* Mostly float32, since a narrower output hides a wrong low bit. */
    static const qrt_dtype narrow[] = {QRT_FLOAT16, QRT_BFLOAT16, QRT_UINT8};
    params->out_dtype = one_in(rng, 3) ? DRAW_FROM(rng, narrow) : QRT_FLOAT32;
    if (params->out_dtype == QRT_UINT8) {
        params->out_scale = draw_scale(rng);
        params->out_zero_point = draw_zero_point(rng, QRT_UINT8);
    }
}

qrt_table *shaped_table(case_rng *rng, const case_shape *shape, int64_t rows)
{
    if (!shape->table)
        return plain_table(rng, (qrt_dtype)shape->dtype, rows, shape->dim);
    if (!qrt_table_describe(shape->table)->index_count)
        cli_fail("the table has no rows to look up");
    return qrt_table_retain(shape->table);
}

qrt_bag_params shaped_bag_params(const case_shape *shape, op_case *c)
{
    qrt_bag_params params = {.size = sizeof params, .out_dtype = (qrt_dtype)shape->out_dtype};
    case_describe(c, ", %s", shape->zipf ? "zipf" : "uniform");
    if (shape->index_dtype)
        case_describe(c, ", %s indices", qrt_dtype_name((qrt_dtype)shape->index_dtype));
    if (params.out_dtype)
        case_describe(c, ", to %s", qrt_dtype_name(params.out_dtype));
    if (params.out_dtype == QRT_UINT8) {
        params.out_scale = 0.5F;
        params.out_zero_point = 128;
    }
    return params;
}

void refresh_indices(case_rng *rng, const case_shape *shape, op_case *c)
{
    const qrt_tensor_info *indices = qrt_tensor_describe(c->inputs[0]);
    for (const case_feature *f = c->features; f < c->features + c->feature_count; f++) {
        const int64_t count = qrt_table_describe(f->table)->index_count;
        for (int64_t i = 0; i < f->index_count; i++)
            store_index(indices, f->first_index + i,
                        shape->zipf ? draw_zipf(rng, count) : draw_int(rng, 0, count - 1));
    }
}
