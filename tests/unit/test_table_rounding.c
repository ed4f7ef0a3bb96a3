/* How rows are rounded, and when a table gets float32 scales. */
#include "support.h"

#include <math.h>
#include <string.h>

static qrt_table *quantize(qrt_stream *s, float *weights, int64_t rows, int64_t dim,
                           const qrt_table_params *params)
{
    qrt_table *table;
    assert_succeeds(
        qrt_table_quantize(s, tensor_over(QRT_FLOAT32, weights, SHAPE(rows, dim)), params, &table));
    return keep_table(table);
}

static const float *dequantized(qrt_stream *s, const qrt_table *table)
{
    qrt_tensor *values = NULL;
    assert_succeeds(qrt_table_dequantize(s, table, &values));
    return elements(s, keep(values));
}

static void assert_within_a_step(const float *restored, const float row[4], float top)
{
    for (int j = 0; j < 4; j++)
        assert_true(fabsf(restored[j] - row[j]) <= (row[3] - row[0]) / top);
}

static void rows_that_float16_would_harm_get_float32_scales(void **state)
{
    qrt_stream *s = stream_of(state);
    float rows[][4] = {
        {-1e5f, 0, 1, 1e5f}, {0, 1e-7f, 2e-7f, 3e-7f}, {1000.30f, 1000.31f, 1000.32f, 1000.33f}};
    const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2};
    for (size_t r = 0; r < LENGTH(rows); r++)
        for (size_t d = 0; d < LENGTH(dtypes); d++) {
            const qrt_table *table = table_of(s, rows[r], 1, 4, dtypes[d]);
            assert_int_equal(qrt_table_describe(table)->scale_dtype, QRT_FLOAT32);
            assert_within_a_step(dequantized(s, table), rows[r],
                                 (float)((1 << qrt_dtype_bits(dtypes[d])) - 1));
        }
}

enum { ROWS = 300000 }; /* Several runs of rows. */

/* The scale dtype of normal weights with this last row. A survey of them must agree. */
static qrt_dtype choice_with(qrt_stream *s, float *weights, const float last_row[4])
{
    memcpy(weights + 4 * (ROWS - 1), last_row, 4 * sizeof(float));
    const qrt_dtype chosen =
        qrt_table_describe(table_of(s, weights, ROWS, 4, QRT_UINT4))->scale_dtype;
    qrt_table_survey *survey;
    assert_succeeds(
        qrt_table_survey_create(QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4), &survey));
    assert_succeeds(
        qrt_table_survey_add(s, survey, tensor_over(QRT_FLOAT32, weights, SHAPE(7, 4))));
    assert_succeeds(qrt_table_survey_add(
        s, survey, tensor_over(QRT_FLOAT32, weights + 28, SHAPE(ROWS - 7, 4))));
    assert_int_equal(qrt_table_survey_params(survey)->scale_dtype, chosen);
    qrt_table_survey_release(survey);
    return chosen;
}

static void only_harm_that_matters_changes_an_ordinary_table(void **state)
{
    qrt_stream *s = stream_of(state);
    float *w = normal_values(4, ROWS, 4);
    assert_int_equal(choice_with(s, w, (float[]){0, 0, 0, 0}), QRT_FLOAT16);
    assert_int_equal(choice_with(s, w, (float[]){1000.3f, 1000.3f, 1000.3f, 1000.3f}), QRT_FLOAT16);
    assert_int_equal(choice_with(s, w, (float[]){0, 1e-7f, 2e-7f, 3e-7f}), QRT_FLOAT16);
    assert_int_equal(choice_with(s, w, (float[]){1000.30f, 1000.31f, 1000.32f, 1000.33f}),
                     QRT_FLOAT32);
    assert_int_equal(choice_with(s, w, (float[]){1e5f, 1e5f, 1e5f, 1e5f}), QRT_FLOAT32);
    assert_int_equal(choice_with(s, w, (float[]){0, 0, 0, 2e6f}), QRT_FLOAT32);
}

static void chosen_float16_scales_refuse_rows_that_overflow_them(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *table;
    assert_refused(
        qrt_table_quantize(s, tensor_over(QRT_FLOAT32, (float[]){0, 1, -1e5f, 1e5f}, SHAPE(2, 2)),
                           QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4,
                                      .scale_dtype = QRT_FLOAT16, .rounding = QRT_ROUNDING_MINMAX),
                           &table),
        QRT_ERR_ARGUMENT, "row 1 spans -100000 to 100000, which float16 scales cannot describe");
}

static double squared_error(const float *a, const float *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    return sum;
}

static void no_fitted_row_is_worse_than_min_max(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2};
    const int64_t dims[] = {1, 2, 5, 64, 301}, rows = 200;
    for (size_t i = 0; i < LENGTH(dtypes) * LENGTH(dims); i++) {
        const int64_t dim = dims[i / LENGTH(dtypes)];
        float *w = normal_values(i, rows, dim);
        for (int64_t j = 0; j < rows * dim / 2; j++) /* Heavy tails, then few distinct values. */
            w[j] = j < rows * dim / 4 ? w[j] * w[j] * w[j] : rintf(w[j]);
        const qrt_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const float *plain = dequantized(s, table_of(s, w, rows, dim, dtype));
        const float *fitted =
            dequantized(s, quantize(s, w, rows, dim, QRT_PARAMS(qrt_table_params, .dtype = dtype)));
        for (int64_t at = 0; at < rows * dim; at += dim)
            assert_true(squared_error(fitted + at, w + at, dim) <=
                        squared_error(plain + at, w + at, dim));
    }
}

/* On such data min/max gives 0.090 and 0.45, and PyTorch's greedy search 0.082 and 0.45. */
static void the_default_rounding_fits_normal_rows_closely(void **state)
{
    qrt_stream *s = stream_of(state);
    enum { COUNT = 2000 * 64 };
    float *w = normal_values(9, 2000, 64);
    const float *four =
        dequantized(s, quantize(s, w, 2000, 64, QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4)));
    const float *two =
        dequantized(s, quantize(s, w, 2000, 64, QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT2)));
    assert_true(sqrt(squared_error(four, w, COUNT) / COUNT) < 0.0813);
    assert_true(sqrt(squared_error(two, w, COUNT) / COUNT) < 0.322);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(rows_that_float16_would_harm_get_float32_scales),
        ON_EVERY_DEVICE(chosen_float16_scales_refuse_rows_that_overflow_them),
        ON_EVERY_DEVICE(no_fitted_row_is_worse_than_min_max),
        DEVICE_TEST(only_harm_that_matters_changes_an_ordinary_table, "cpu"),
        DEVICE_TEST(the_default_rounding_fits_normal_rows_closely, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
