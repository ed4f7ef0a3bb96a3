/* Bad input gets the same clear error on every device, and the next call works. */
#include "support.h"

#include <math.h>
#include <string.h>

static qrt_table *three_rows(qrt_stream *s)
{
    return table_of(s, (float[]){1, 2, 3}, 3, 1, QRT_FLOAT32);
}

static qrt_status pool(qrt_stream *s, qrt_bounds bounds, const qrt_tensor *indices,
                       const qrt_tensor *offsets, const qrt_tensor *weights)
{
    const qrt_table *table = three_rows(s);
    qrt_tensor *out = NULL;
    const qrt_status status = qrt_embedding_bag(
        s, table, QRT_PARAMS(qrt_bag_params, .bounds = bounds), indices, offsets, weights, &out);
    assert_null(out);
    assert_int_equal(qrt_embedding_bag(s, table, NULL, INT32S(0, 2), INT32S(0), NULL, &out),
                     QRT_OK);
    assert_true(*(float *)elements(s, keep(out)) == 4);
    return status;
}

static void the_lowest_bad_index_is_named(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_bounds starts = QRT_BOUNDS_OFFSETS;
    assert_refused(pool(s, starts, INT32S(0, 3, -1), INT32S(0, 2), NULL), QRT_ERR_INDEX,
                   "indices[1] is 3, out of range: the table has 3 rows");
    assert_refused(pool(s, starts, INT64S(0, (int64_t)1 << 32), INT32S(0), NULL), QRT_ERR_INDEX,
                   "indices[1] is 4294967296");
    assert_refused(pool(s, starts, INT64S(INT64_MIN), INT32S(0), NULL), QRT_ERR_INDEX,
                   "indices[0] is -9223372036854775808");
    assert_refused(
        pool(s, starts, tensor_over(QRT_INT32, (int32_t[]){0, 1, 9, 1}, SHAPE(2, 2)), NULL, NULL),
        QRT_ERR_INDEX, "indices[1, 0] is 9");
    assert_refused(pool(s, starts, FLOATS(0), INT32S(0), NULL), QRT_ERR_TYPE,
                   "indices is float32; it must be int32 or int64");
}

static void bad_offsets_and_lengths_are_named(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *none = tensor_over(QRT_INT64, NULL, SHAPE(0)), *three = INT32S(0, 1, 2);
    const qrt_bounds starts = QRT_BOUNDS_OFFSETS, lengths = QRT_BOUNDS_LENGTHS;
    assert_refused(pool(s, starts, none, INT64S(0, 2, 0), NULL), QRT_ERR_ARGUMENT,
                   "offsets[1] is 2, past the end of the 0 indices");
    assert_refused(pool(s, starts, three, INT32S(0, 2, 1), NULL), QRT_ERR_ARGUMENT,
                   "offsets[2] is 1, after 2; offsets must not decrease");
    assert_refused(pool(s, starts, three, INT32S(1), NULL), QRT_ERR_ARGUMENT,
                   "offsets[0] is 1; it must be 0");
    assert_refused(pool(s, starts, three, INT64S(0, INT64_MIN), NULL), QRT_ERR_ARGUMENT,
                   "must not decrease");
    assert_refused(pool(s, starts, three, NULL, NULL), QRT_ERR_ARGUMENT, "offsets are missing");
    assert_refused(pool(s, QRT_BOUNDS_OFFSETS_WITH_END, three, none, NULL), QRT_ERR_ARGUMENT,
                   "offsets is empty");
    assert_refused(pool(s, lengths, three, INT32S(4, -1), NULL), QRT_ERR_ARGUMENT,
                   "lengths[0] is 4");
    assert_refused(pool(s, lengths, three, INT32S(1, 1), NULL), QRT_ERR_ARGUMENT,
                   "lengths add up to 2; there are 3 indices");
    assert_refused(pool(s, lengths, three, none, NULL), QRT_ERR_ARGUMENT, "lengths add up to 0");
    assert_refused(pool(s, QRT_BOUNDS_OFFSETS_WITH_END, three, INT32S(7), NULL), QRT_ERR_ARGUMENT,
                   "offsets[0] is 7");
}

/* Pooling every bag that looks valid by itself would take 2^39 rows. */
static void offsets_that_go_back_and_forth_end_the_call(void **state)
{
    enum { INDICES = 1 << 24, BAGS = 1 << 16 };
    qrt_tensor *indices = tensor_over(QRT_INT32, NULL, SHAPE(INDICES));
    qrt_tensor *offsets = tensor_over(QRT_INT32, NULL, SHAPE(BAGS));
    memset(qrt_tensor_describe(indices)->data, 0, INDICES * sizeof(int32_t));
    for (int i = 0; i < BAGS; i++)
        ((int32_t *)qrt_tensor_describe(offsets)->data)[i] = i > 2 && i % 2 ? INDICES : i == 1;
    assert_refused(pool(stream_of(state), QRT_BOUNDS_OFFSETS, indices, offsets, NULL),
                   QRT_ERR_ARGUMENT, "offsets[2] is 0, after 1");
}

static void weights_must_be_finite(void **state)
{
    qrt_stream *s = stream_of(state);
    assert_refused(pool(s, QRT_BOUNDS_OFFSETS, INT32S(0, 1), INT32S(0), FLOATS(1, INFINITY)),
                   QRT_ERR_ARGUMENT, "per_sample_weights[1] is infinite");
    assert_refused(pool(s, QRT_BOUNDS_OFFSETS, INT32S(0, 1), INT32S(0), FLOATS(1)),
                   QRT_ERR_ARGUMENT, "per-sample weights have shape [1]");

    enum { ROWS = 9000, DIM = 70 }; /* More than one run of rows. */
    float *weights = normal_values(1, ROWS, DIM);
    const qrt_tensor *tensor = tensor_over(QRT_FLOAT32, weights, SHAPE(ROWS, DIM));
    const struct {
        float value;
        const char *words;
    } faults[] = {{NAN, "weights[8999, 3] is NaN"},
                  {INFINITY, "weights[8999, 3] is infinite"},
                  {-INFINITY, "weights[8999, 3] is infinite"},
                  {3e38f, "weights[8999, 3] is 3e+38"}};
    const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_FLOAT16};
    for (size_t i = 0; i < LENGTH(faults) * LENGTH(dtypes); i++) {
        weights[ROWS * DIM - DIM + 3] = faults[i / LENGTH(dtypes)].value;
        qrt_table *table;
        assert_refused(
            qrt_table_quantize(s, tensor,
                               QRT_PARAMS(qrt_table_params, .dtype = dtypes[i % LENGTH(dtypes)],
                                          .rounding = QRT_ROUNDING_MINMAX),
                               &table),
            QRT_ERR_ARGUMENT, faults[i / LENGTH(dtypes)].words);
        assert_null(table);
    }
}

static void scales_must_be_positive_and_finite(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *out = NULL;
    const float scales[] = {0, -1, NAN, INFINITY};
    for (size_t i = 0; i < LENGTH(scales); i++)
        assert_refused(
            qrt_quantize(s, FLOATS(1), QRT_UINT8, &(qrt_qparams){.scale = scales[i]}, &out),
            QRT_ERR_ARGUMENT, "it must be positive and finite");
    assert_refused(qrt_quantize(s, FLOATS(1), QRT_UINT8, &(qrt_qparams){.scale = 1e-40f}, &out),
                   QRT_ERR_ARGUMENT, "its reciprocal must be finite");
    assert_refused(
        qrt_quantize(s, FLOATS(1), QRT_INT8, &(qrt_qparams){.scale = 1, .zero_point = 128}, &out),
        QRT_ERR_ARGUMENT, "zero point is 128; int8 allows -128 to 127");
    assert_refused(qrt_quantize(s, FLOATS(1), QRT_INT8,
                                &(qrt_qparams){.channels = 2, .scales = (float[]){1, 1}}, &out),
                   QRT_ERR_ARGUMENT, "scales for 2 channels; axis 0 of shape [1] has 1");
    assert_refused(qrt_dequantize(s, INT32S(1), &out), QRT_ERR_ARGUMENT, "no scale");
}

static void batch_norm_checks_its_statistics(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *x = quantized(tensor_over(QRT_UINT8, (uint8_t[4]){0}, SHAPE(2, 2)), 1, 0);
    float mean[] = {0, 0, 0}, var[] = {1, -0.5f, 1};
    qrt_batch_norm_params p = {sizeof p, 2, mean, var, .eps = 0.5f, .out_scale = 1};
    qrt_tensor *out = NULL;
    assert_refused(qrt_batch_norm(s, x, &p, &out), QRT_ERR_ARGUMENT,
                   "var[1] + eps is 0; it must be positive");
    var[1] = INFINITY;
    assert_refused(qrt_batch_norm(s, x, &p, &out), QRT_ERR_ARGUMENT, "var[1] is infinite");
    var[1] = 1;
    p.weight = (float[]){NAN, 1};
    assert_refused(qrt_batch_norm(s, x, &p, &out), QRT_ERR_ARGUMENT, "weight[0] is NaN");
    p.weight = NULL;
    p.out_scale = 1e-40f;
    assert_refused(qrt_batch_norm(s, x, &p, &out), QRT_ERR_ARGUMENT,
                   "channel 0 folds to a factor of inf");
    p.out_scale = 1;
    p.channels = 3;
    assert_refused(qrt_batch_norm(s, x, &p, &out), QRT_ERR_ARGUMENT,
                   "has 2 channels; the statistics have 3");
    p.channels = 2;
    assert_succeeds(qrt_batch_norm(s, x, &p, &out));
    keep(out);
}

static void outputs_and_mappings_are_checked(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *table = three_rows(s), *pruned;
    qrt_tensor *out = FLOATS(0, 0);
    assert_refused(qrt_embedding(s, table, INT32S(0, 1), &out), QRT_ERR_ARGUMENT,
                   "the output has shape [2]; the result has shape [2, 1]");
    assert_succeeds(qrt_tensor_wrap_vector(QRT_FLOAT32, (const float[]){0}, 1, &out));
    keep(out);
    assert_refused(qrt_cast(s, FLOATS(1), QRT_FLOAT32, &out), QRT_ERR_ARGUMENT, "read-only");
    assert_succeeds(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 1,
                                               .shape = (int64_t[]){2}, .strides = (int64_t[]){0}),
                                    (float[]){0}, &out));
    keep(out);
    assert_refused(qrt_cast(s, FLOATS(1, 2), QRT_FLOAT32, &out), QRT_ERR_ARGUMENT, "overlap");
    assert_refused(qrt_table_with_lookup(
                       table, QRT_PARAMS(qrt_lookup_params, .mapping = INT32S(0, 3)), &pruned),
                   QRT_ERR_INDEX, "mapping[1] is 3; the table has 3 rows");
    assert_refused(
        qrt_table_with_lookup(table, QRT_PARAMS(qrt_lookup_params, .mapping = INT32S(-2)), &pruned),
        QRT_ERR_INDEX, "mapping[0] is -2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(the_lowest_bad_index_is_named),
        ON_EVERY_DEVICE(bad_offsets_and_lengths_are_named),
        ON_EVERY_DEVICE(offsets_that_go_back_and_forth_end_the_call),
        ON_EVERY_DEVICE(weights_must_be_finite),
        ON_EVERY_DEVICE(scales_must_be_positive_and_finite),
        ON_EVERY_DEVICE(batch_norm_checks_its_statistics),
        ON_EVERY_DEVICE(outputs_and_mappings_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
