/* Tables, made in each way that the library offers, and the ops on them. */
#include "calls.h"

static qrt_table_params take_table_params(choices *c, qrt_dtype dtype)
{
    qrt_table_params p = {.size = sizeof p, .dtype = dtype};
    p.scale_dtype = (qrt_dtype)take_int32(c, QRT_DTYPE_DEFAULT, QRT_FLOAT16);
    p.rounding = (qrt_rounding)take_int32(c, QRT_ROUNDING_DEFAULT, QRT_ROUNDING_MSE);
    return p;
}

static qrt_status take_rows(choices *c, qrt_stream *stream, qrt_dtype dtype, qrt_table **out)
{
    const case_extents extents = take_extents(c, 2, 2);
    const qrt_table_params p = take_table_params(c, dtype);
    const int way = take_byte(c) % 3;
    if (way == 0)
        return qrt_table_quantize(
            stream,
            take_tensor(c, (qrt_dtype)take_int32(c, QRT_FLOAT32, QRT_FLOAT64), extents, NULL), &p,
            out);
    const qrt_tensor *bytes = take_tensor(c, QRT_UINT8, extents, NULL);
    const int64_t dim = take_int(c, 0, 200);
    if (way == 1)
        return qrt_table_from_packed(
            bytes,
            QRT_PARAMS(qrt_packed_params, .dtype = dtype, .scale_dtype = p.scale_dtype, .dim = dim,
                       .layout = (qrt_layout)take_int32(c, QRT_LAYOUT_NATIVE, QRT_LAYOUT_TBE)),
            out);
    qrt_codes_params codes = {
        .size = sizeof codes, .dtype = dtype, .scale_dtype = p.scale_dtype, .dim = dim};
    codes.scales = take_tensor(c, QRT_FLOAT32, (case_extents){1, {extents.sizes[0]}}, NULL);
    codes.zero_points = take_tensor(c, QRT_FLOAT32, (case_extents){1, {extents.sizes[0]}}, NULL);
    return qrt_table_from_codes(bytes, &codes, out);
}

qrt_status take_table(choices *c, qrt_stream *stream, qrt_dtype dtype, qrt_table **out)
{
    qrt_table *rows = NULL;
    qrt_status status = take_rows(c, stream, dtype, &rows);
    if (status != QRT_OK)
        return status;
    qrt_lookup_params p = {.size = sizeof p, .skip_bad_indices = take_bool(c)};
    if (take_bool(c))
        p.mapping = take_indices(c, take_extents(c, 1, 1), qrt_table_describe(rows)->rows, false);
    status = qrt_table_with_lookup(rows, &p, out);
    qrt_table_release(rows);
    return status;
}

static qrt_status make_bags(call *k, qrt_table *const *tables, size_t count)
{
    choices *c = &k->choices;
    static const qrt_dtype out_dtypes[] = {QRT_DTYPE_DEFAULT, QRT_FLOAT16, QRT_BFLOAT16, QRT_UINT8};
    qrt_bag_params p = {.size = sizeof p, .out_dtype = take_dtype(c, TAKE_FROM(c, out_dtypes))};
    p.pooling = (qrt_pooling)take_int32(c, QRT_POOL_SUM, QRT_POOL_MAX);
    p.bounds = (qrt_bounds)take_int32(c, QRT_BOUNDS_OFFSETS, QRT_BOUNDS_LENGTHS);
    const qrt_qparams out = take_qparams(c, p.out_dtype);
    p.out_scale = out.scale;
    p.out_zero_point = out.zero_point;
    int64_t *padding = take_bool(c) ? keep_memory(c, count * sizeof *padding) : NULL;
    int64_t limit = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        limit = least_of(limit, qrt_table_describe(tables[i])->index_count);
        if (padding)
            padding[i] = take_int(c, -2, 2);
    }
    p.padding_idx = padding;

    const case_extents extents = take_extents(c, 1, 2);
    k->inputs[0] = take_indices(c, extents, limit, false);
    k->input_count = 1;
    if (k->name[sizeof "embedding" - 1] == '\0')
        return qrt_embedding_create(tables[0], &p, &k->op);
    const int64_t indices = k->inputs[0] ? qrt_tensor_describe(k->inputs[0])->count : 0;
    const case_extents bags = {
        1, {(int64_t)count * (take_byte(c) % 9) + (p.bounds == QRT_BOUNDS_OFFSETS_WITH_END)}};
    if ((extents.rank == 1) != take_rarely(c))
        k->inputs[1] = take_indices(c, bags, indices + (p.bounds == QRT_BOUNDS_LENGTHS),
                                    p.bounds != QRT_BOUNDS_LENGTHS);
    if (take_bool(c))
        k->inputs[2] = take_tensor(c, QRT_FLOAT32, extents, NULL);
    k->input_count = 3;
    return qrt_table_group_create(tables, count, &p, &k->op);
}

qrt_status make_lookup(call *k)
{
    static const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2, QRT_FLOAT16};
    choices *c = &k->choices;
    enum { MAX_TABLES = 3 };
    qrt_table *tables[MAX_TABLES] = {0};
    const size_t count = 1 + take_byte(c) % MAX_TABLES;
    qrt_status status = QRT_OK;
    for (size_t i = 0; status == QRT_OK && i < count; i++)
        status = take_table(c, k->stream, i ? TAKE_FROM(c, dtypes) : k->dtype, &tables[i]);
    if (status == QRT_OK)
        status = make_bags(k, tables, count);
    for (size_t i = 0; i < count; i++)
        qrt_table_release(tables[i]);
    return status;
}

qrt_status make_packing(call *k)
{
    choices *c = &k->choices;
    const int way = take_byte(c) % 4;
    if (way < 2) {
        const qrt_table_params p = take_table_params(c, k->dtype);
        k->inputs[k->input_count++] = take_tensor(c, QRT_FLOAT32, take_extents(c, 2, 2), NULL);
        return way ? qrt_row_range_create(&k->op) : qrt_pack_rows_create(&p, &k->op);
    }
    qrt_table *table = NULL;
    qrt_status status = take_table(c, k->stream, k->dtype, &table);
    const qrt_layout layout = (qrt_layout)take_int32(c, QRT_LAYOUT_NATIVE, QRT_LAYOUT_TBE);
    if (status == QRT_OK)
        status = way == 2
                     ? qrt_table_dequantize(k->stream, table, &k->output)
                     : qrt_table_to_packed(table, layout, (size_t)take_int(c, 0, 16), &k->output);
    qrt_table_release(table);
    return status;
}
