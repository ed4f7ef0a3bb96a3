/* What lookups compute, against float64 and against values worked out by hand. */
#include "core/half.h"
#include "support_groups.h"

#include <math.h>

/* Rows 0 to 3 are (0, 15), (1, 16), (-2, 13) and (4, 4), which 4 bits hold exactly. */
static qrt_table *small_table(qrt_stream *stream)
{
    return table_of(stream, (float[]){0, 15, 1, 16, -2, 13, 4, 4}, 4, 2, QRT_UINT4);
}

static void assert_bags(qrt_stream *stream, const qrt_table *table, const qrt_bag_params *params,
                        const qrt_tensor *indices, const qrt_tensor *bounds,
                        const qrt_tensor *weights, const qrt_tensor *expected)
{
    qrt_tensor *out = NULL;
    assert_succeeds(qrt_embedding_bag(stream, table, params, indices, bounds, weights, &out));
    const qrt_tensor_info *want = qrt_tensor_describe(expected);
    assert_int_equal(qrt_tensor_describe(keep(out))->count, want->count);
    assert_memory_equal(elements(stream, out), want->data, (size_t)want->count * sizeof(float));
}

static void every_form_of_bounds_gives_the_same_bags(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *table = small_table(s);
    const qrt_tensor *indices = INT32S(0, 1, 2, 3), *sums = FLOATS(1, 31, 0, 0, 2, 17);
    assert_bags(s, table, NULL, indices, INT64S(0, 2, 2), NULL, sums);
    assert_bags(s, table, QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_OFFSETS_WITH_END),
                indices, INT32S(0, 2, 2, 4), NULL, sums);
    assert_bags(s, table, QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), indices,
                INT64S(2, 0, 2), NULL, sums);
    assert_bags(s, table, NULL, tensor_over(QRT_INT64, (int64_t[]){0, 1, 2, 3}, SHAPE(2, 2)), NULL,
                NULL, FLOATS(1, 31, 2, 17));
    assert_bags(s, table, NULL, indices, INT32S(0, 2), FLOATS(2, -1, 0.5f, 0),
                FLOATS(-1, 14, -1, 6.5f));
}

static void padding_is_left_out_of_the_mean_and_the_maximum(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *table = small_table(s);
    const qrt_tensor *indices = INT64S(0, 3, 2, 3), *offsets = INT64S(0, 3);
    const int64_t last = -1;
    assert_bags(s, table,
                QRT_PARAMS(qrt_bag_params, .pooling = QRT_POOL_MEAN, .padding_idx = &last), indices,
                offsets, NULL, FLOATS(-1, 14, 0, 0));
    assert_bags(s, table, QRT_PARAMS(qrt_bag_params, .pooling = QRT_POOL_MAX, .padding_idx = &last),
                indices, offsets, NULL, FLOATS(0, 15, 0, 0));
}

static void removed_rows_and_skipped_indices_take_their_weights_with_them(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *table;
    assert_succeeds(qrt_table_with_lookup(
        small_table(s),
        QRT_PARAMS(qrt_lookup_params, .mapping = INT64S(3, -1, 1), .skip_bad_indices = true),
        &table));
    assert_bags(s, keep_table(table), NULL, INT64S(1, 0, 3, 2, -7), INT32S(0),
                FLOATS(NAN, 2, NAN, 10, 1), FLOATS(18, 168));
    assert_int_equal(qrt_table_skipped(table), 2);
}

static double stored_value(const qrt_table_info *table, int64_t row, int64_t column)
{
    const int bits = qrt_dtype_bits(table->dtype);
    const uint8_t *codes = (const uint8_t *)table->data + (size_t)row * table->row_bytes;
    const double code = codes[column * bits / 8] >> column * bits % 8 & ((1 << bits) - 1);
    const uint8_t *end = codes + table->row_bytes;
    if (table->scale_dtype == QRT_FLOAT16)
        return qrt_half_to_float(end[-4] | end[-3] << 8) * code +
               qrt_half_to_float(end[-2] | end[-1] << 8);
    float params[2];
    memcpy(params, end - sizeof params, sizeof params);
    return params[0] * code + params[1];
}

/* The error of one bag's sum, relative to the sum, both as Euclidean lengths. */
static double bag_error(qrt_stream *s, const qrt_table *table, int64_t length)
{
    const qrt_table_info *info = qrt_table_describe(table);
    qrt_tensor *indices = tensor_over(QRT_INT32, NULL, SHAPE(1, length)), *out = NULL;
    int32_t *rows = qrt_tensor_describe(indices)->data;
    uint64_t seed = 5;
    for (int64_t i = 0; i < length; i++)
        rows[i] = (int32_t)(uniform(&seed) * (double)info->rows);
    assert_succeeds(qrt_embedding_bag(s, table, NULL, indices, NULL, NULL, &out));
    const float *sums = elements(s, keep(out));
    double error = 0, size = 0;
    for (int64_t j = 0; j < info->dim; j++) {
        double exact = 0;
        for (int64_t i = 0; i < length; i++)
            exact += stored_value(info, rows[i], j);
        error = hypot(error, sums[j] - exact);
        size = hypot(size, exact);
    }
    return error / size;
}

static void sums_stay_accurate_up_to_a_million_rows(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2};
    for (size_t i = 0; i < LENGTH(dtypes); i++) {
        const qrt_table *table = table_of(s, normal_values(i, 1000, 12), 1000, 12, dtypes[i]);
        const int64_t lengths[] = {1, 20, 1000, 1 << 20};
        for (size_t n = 0; n < LENGTH(lengths); n++)
            assert_true(bag_error(s, table, lengths[n]) < 2e-6);
    }
}

static void count_tasks(void *user, void (*task)(void *, size_t), void *arg, size_t count)
{
    *(size_t *)user += count;
    while (count--)
        task(arg, count);
}

/* Two long bags among short ones, with padding, weights and indices to skip. */
static void threads_share_a_long_bag_without_changing_its_bits(void **state)
{
    enum { ROWS = 50, DIM = 37, COUNT = 30000 };
    static const qrt_bag_params cases[] = {
        {.pooling = QRT_POOL_SUM},
        {.pooling = QRT_POOL_MEAN, .out_dtype = QRT_FLOAT16},
        {.pooling = QRT_POOL_SUM, .out_dtype = QRT_BFLOAT16},
        {.pooling = QRT_POOL_MEAN,
         .out_dtype = QRT_UINT8,
         .out_scale = 1e-4f,
         .out_zero_point = 99},
    };
    qrt_stream *s = stream_of(state);
    qrt_table *strict = table_of(s, normal_values(1, ROWS, DIM), ROWS, DIM, QRT_UINT4), *table;
    assert_succeeds(qrt_table_with_lookup(
        strict, QRT_PARAMS(qrt_lookup_params, .skip_bad_indices = true), &table));
    keep_table(table);
    qrt_tensor *inputs[] = {tensor_over(QRT_INT32, NULL, SHAPE(COUNT)),
                            INT32S(3, 11 * 1024 + 1, 0, 900, 2, COUNT - 11 * 1024 - 906),
                            tensor_over(QRT_FLOAT32, normal_values(2, COUNT, 1), SHAPE(COUNT))};
    int32_t *indices = qrt_tensor_describe(inputs[0])->data;
    for (int i = 0; i < COUNT; i++)
        indices[i] = i % 1000 == 999 ? ROWS : i * 7 % ROWS;
    size_t tasks = 0;
    assert_succeeds(qrt_stream_set_threads(s, 3));
    assert_succeeds(qrt_stream_set_executor(s, count_tasks, &tasks));
    for (size_t i = 0; i < LENGTH(cases); i++) {
        qrt_bag_params params = cases[i];
        params.size = sizeof params;
        params.bounds = QRT_BOUNDS_LENGTHS;
        params.padding_idx = (const int64_t[]){7, QRT_NO_PADDING};
        qrt_op *group;
        qrt_tensor *got = NULL;
        assert_succeeds(qrt_table_group_create((qrt_table *[]){table, table}, 2, &params, &group));
        assert_succeeds(qrt_op_run(s, keep_op(group), inputs, 3, &got));
        assert_same_elements(s, keep(got), by_the_oracle(group, inputs, 3));
    }
    assert_true(tasks > LENGTH(cases) * 2 * 12); /* Six bags alone would make six. */
    assert_int_equal(qrt_table_skipped(table), LENGTH(cases) * 2 * COUNT / 1000);
    qrt_tensor *out = NULL;
    assert_refused(qrt_embedding_bag(s, strict, NULL, inputs[0], INT32S(0), NULL, &out),
                   QRT_ERR_INDEX, "indices[999] is 50");
}

static void a_bag_of_one_is_the_dequantized_row(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *table = table_of(s, normal_values(1, 3, 133), 3, 133, QRT_UINT8);
    qrt_tensor *rows = NULL, *bags = NULL;
    assert_succeeds(qrt_table_dequantize(s, table, &rows));
    /* The longer bag at the end sends the others through the summing kernels. */
    assert_succeeds(
        qrt_embedding_bag(s, table, NULL, INT32S(0, 1, 2, 0, 0), INT32S(0, 1, 2, 3), NULL, &bags));
    assert_memory_equal(elements(s, keep(rows)), elements(s, keep(bags)), 3 * 133 * sizeof(float));
}

static void a_group_writes_into_a_slice_with_one_launch_per_table_type(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *shared = small_table(s), *other = small_table(s);
    qrt_table *tables[] = {shared, table_of(s, (float[]){7, 9}, 2, 1, QRT_FLOAT16), other, shared};
    qrt_op *group;
    assert_succeeds(qrt_table_group_create(tables, LENGTH(tables), NULL, &group));
    float wide[2][9] = {{0}};
    qrt_tensor *slice;
    assert_succeeds(qrt_tensor_slice(tensor_over(QRT_FLOAT32, wide, SHAPE(2, 9)), 1, 1, 8, &slice));
    keep(slice);
    qrt_tensor *inputs[] = {
        tensor_over(QRT_INT32, (int32_t[]){0, 1, 1, 0, 2, 3, 3, 2}, SHAPE(8, 1))};
    qrt_timing timing = {0};
    qrt_placement placement;
    assert_succeeds(qrt_stream_set_timing(s, &timing));
    assert_succeeds(qrt_op_run(s, keep_op(group), inputs, 1, &slice));
    assert_succeeds(qrt_stream_set_timing(s, NULL));
    const float expected[2][9] = {{0, 0, 15, 9, -2, 13, 4, 4, 0}, {0, 1, 16, 7, 4, 4, -2, 13, 0}};
    assert_memory_equal(wide, expected, sizeof wide);
    assert_succeeds(qrt_stream_placement(s, &placement));
    assert_int_equal(timing.launches, strcmp(placement.device, "opencl:0") == 0 ? 2 : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(every_form_of_bounds_gives_the_same_bags),
        ON_EVERY_DEVICE(padding_is_left_out_of_the_mean_and_the_maximum),
        ON_EVERY_DEVICE(removed_rows_and_skipped_indices_take_their_weights_with_them),
        ON_EVERY_DEVICE(sums_stay_accurate_up_to_a_million_rows),
        DEVICE_TEST(threads_share_a_long_bag_without_changing_its_bits, "cpu"),
        ON_EVERY_DEVICE(a_bag_of_one_is_the_dequantized_row),
        ON_EVERY_DEVICE(a_group_writes_into_a_slice_with_one_launch_per_table_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
