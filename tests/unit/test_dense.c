/* linear, dynamic_linear and conv2d: exactness at the limits, sharing, and bad input. */
#include "support.h"

#include <math.h>
#include <string.h>

/* One step of each operand is 1, so a float result is the sum itself. */
#define SUMS_OF(dtype, zero_point)                                                                 \
    QRT_PARAMS(qrt_dense_params, .in_dtype = (dtype), .in_scale = 1, .in_zero_point = (zero_point))

static qrt_tensor *filled(qrt_dtype dtype, int code, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(dtype, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    memset(info->data, code, (size_t)(info->count * qrt_dtype_bits(dtype) / 8));
    return tensor;
}

static qrt_op *op_of(const qrt_tensor *values, const qrt_conv2d_params *window,
                     const qrt_dense_params *params)
{
    qrt_weights *weights;
    qrt_op *op;
    assert_succeeds(qrt_weights_create(values, NULL, &weights));
    assert_succeeds(window ? qrt_conv2d_create(weights, window, params, &op)
                           : qrt_linear_create(weights, params, &op));
    qrt_weights_release(weights);
    return keep_op(op);
}

static void *result_of(qrt_stream *stream, const qrt_op *op, qrt_tensor *x)
{
    qrt_tensor *y = NULL;
    assert_succeeds(qrt_op_run(stream, op, &x, 1, &y));
    return elements(stream, keep(y));
}

static void pairs_of_products_do_not_saturate(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_tensor *w = quantized(tensor_over(QRT_INT8, (int8_t[]){71, 107}, SHAPE(1, 2)), 1, 0);
    const float *y = result_of(stream, op_of(w, NULL, SUMS_OF(QRT_UINT8, 0)),
                               VECTOR(uint8_t, QRT_UINT8, 211, 171));
    assert_true(y[0] == 33278);
}

static void extreme_sums_are_exact_up_to_the_depth_limit(void **state)
{
    qrt_stream *stream = stream_of(state);
    static const struct {
        qrt_dtype dtype;
        int code, zero_point, weight;
        int64_t depth;
    } cases[] = {
        {QRT_UINT8, 255, 0, 127, 64},
        {QRT_UINT8, 255, 0, -128, QRT_MAX_DEPTH},
        {QRT_UINT8, 0, 255, -128, QRT_MAX_DEPTH},
        {QRT_INT8, -128, 127, -128, QRT_MAX_DEPTH},
        {QRT_INT8, 127, -128, 127, QRT_MAX_DEPTH},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const int64_t depth = cases[i].depth;
        const qrt_tensor *w = quantized(filled(QRT_INT8, cases[i].weight, SHAPE(3, depth)), 1, 0);
        const float *y =
            result_of(stream, op_of(w, NULL, SUMS_OF(cases[i].dtype, cases[i].zero_point)),
                      filled(cases[i].dtype, cases[i].code, SHAPE(7, depth)));
        for (int j = 0; j < 21; j++)
            assert_true(y[j] ==
                        (float)(depth * (cases[i].code - cases[i].zero_point) * cases[i].weight));
    }
}

static void assert_plain_sums(qrt_stream *stream, qrt_tensor *x, qrt_tensor *w, int zero_point)
{
    const qrt_tensor_info *rows = qrt_tensor_describe(x), *columns = qrt_tensor_describe(w);
    const int64_t outputs = columns->shape[0], depth = columns->shape[1];
    const uint8_t *codes = rows->data;
    const int8_t *weights = columns->data;
    const float *y =
        result_of(stream, op_of(quantized(w, 1, 0), NULL, SUMS_OF(QRT_UINT8, zero_point)), x);
    for (int64_t i = 0; i < rows->shape[0] * outputs; i++) {
        int32_t sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += (codes[i / outputs * depth + k] - zero_point) * weights[i % outputs * depth + k];
        assert_true(y[i] == (float)sum);
    }
}

/* On the CPU, light weights are added up in int16 until they might leave it. Here the inputs have
 * the signs of the weights, or the opposite ones, so every such sum is as great as it can be. */
static void sums_of_light_weights_are_exact(void **state)
{
    enum { ROWS = 64, OUTPUTS = 40, DEPTH = 3301 };
    static const int magnitudes[] = {0, 1, 31, 32, 33, 42, 43, 64, 65, 127, 128};
    qrt_stream *stream = stream_of(state);
    qrt_tensor *x = filled(QRT_UINT8, 0, SHAPE(ROWS, DEPTH));
    qrt_tensor *w = filled(QRT_INT8, 0, SHAPE(OUTPUTS, DEPTH));
    uint8_t *codes = qrt_tensor_describe(x)->data;
    int8_t *weights = qrt_tensor_describe(w)->data;
    uint64_t seed = 1;
    for (size_t k = 0; k < DEPTH; k++) {
        const bool negative = uniform(&seed) < 0.5;
        for (size_t r = 0; r < ROWS; r++)
            codes[r * DEPTH + k] = r < 2 ? 255 * (negative == r) : (uint8_t)(256 * uniform(&seed));
        for (size_t c = 0; c < OUTPUTS; c++) {
            const int magnitude = magnitudes[c % LENGTH(magnitudes)];
            weights[c * DEPTH + k] = (int8_t)(negative ? -magnitude : magnitude - magnitude / 128);
        }
    }
    assert_plain_sums(stream, x, w, 77);
}

/* The same for small codes, whose pairs are sorted by their sums. Each row has one kind of pair, at
 * or just past a bound, and zeros in a share of its places that lets it be sorted at all. */
static void sums_of_small_codes_are_exact(void **state)
{
    enum { OUTPUTS = 70, DEPTH = 1151 };
    static const struct {
        uint8_t pair[2];
        size_t every;
    } rows[] = {{{32, 32}, 1}, {{64, 1}, 1},    {{0, 128}, 1},   {{64, 65}, 2},
                {{255, 1}, 2}, {{129, 128}, 4}, {{255, 255}, 4}, {{0, 0}, 1}};
    qrt_stream *stream = stream_of(state);
    qrt_tensor *x = filled(QRT_UINT8, 0, SHAPE(LENGTH(rows), DEPTH));
    qrt_tensor *w = filled(QRT_INT8, -128, SHAPE(OUTPUTS, DEPTH));
    uint8_t *codes = qrt_tensor_describe(x)->data;
    int8_t *weights = qrt_tensor_describe(w)->data;
    uint64_t seed = 1;
    for (size_t i = DEPTH; i < (size_t)OUTPUTS * DEPTH; i++)
        weights[i] = (int8_t)(i / DEPTH == 1 ? 127 : (int)(256 * uniform(&seed)) - 128);
    for (size_t r = 0; r < LENGTH(rows); r++)
        for (size_t k = 0; k < DEPTH; k++)
            codes[r * DEPTH + k] = k / 2 % rows[r].every ? 0 : rows[r].pair[k % 2];
    assert_plain_sums(stream, x, w, 3);
    /* A stretch of great codes, in a row that is light as a whole, makes too many bundles. */
    memset(codes + (LENGTH(rows) - 1) * DEPTH, 255, 384);
    assert_plain_sums(stream, x, w, 0);
}

/* The number of rows chooses the method, and each method packs the weights in its own way. */
static void one_op_serves_any_number_of_rows(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op =
        op_of(quantized(filled(QRT_INT8, -3, SHAPE(32, 64)), 1, 0), NULL, SUMS_OF(QRT_INT8, 1));
    static const int64_t rows[] = {1, 64, 2, 9, 100, 1};
    for (size_t i = 0; i < LENGTH(rows); i++) {
        const float *y = result_of(stream, op, filled(QRT_INT8, 6, SHAPE(rows[i], 64)));
        assert_true(y[rows[i] * 32 - 1] == 64 * 5 * -3);
    }
}

static void results_past_int32_saturate(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op = op_of(quantized(filled(QRT_INT8, 1, SHAPE(1, 1)), 0x1p25f, 0), NULL,
                             QRT_PARAMS(qrt_dense_params, .in_dtype = QRT_INT8, .in_scale = 1,
                                        .out_dtype = QRT_UINT8, .out_scale = 1));
    const uint8_t *y =
        result_of(stream, op, tensor_over(QRT_INT8, (int8_t[]){127, -128}, SHAPE(2, 1)));
    assert_memory_equal(y, ((uint8_t[]){255, 0}), 2);
}

/* Each pair of channel counts straddles the headroom of one of Winograd's tiles. */
static void extreme_convolutions_are_exact(void **state)
{
    qrt_stream *stream = stream_of(state);
    static const int64_t channels[] = {114, 115, 1827, 1828};
    for (size_t i = 0; i < 2 * LENGTH(channels); i++) {
        const int64_t inputs = channels[i / 2];
        const int code = i % 2 ? 255 : 0, zero_point = 255 - code;
        const qrt_tensor *w = quantized(filled(QRT_INT8, -128, SHAPE(16, inputs, 3, 3)), 1, 0);
        const qrt_op *op = op_of(w, QRT_PARAMS(qrt_conv2d_params, .padding = {1, 1}),
                                 SUMS_OF(QRT_UINT8, zero_point));
        const float *y = result_of(stream, op, filled(QRT_UINT8, code, SHAPE(1, inputs, 5, 5)));
        for (int j = 0; j < 16 * 25; j++) {
            const int taps = (j % 5 % 4 ? 3 : 2) * (j / 5 % 5 % 4 ? 3 : 2);
            assert_true(y[j] == (float)(inputs * taps * (code - zero_point) * -128));
        }
    }
}

/* The last two are past what the CPU's depthwise method takes. */
static void depthwise_windows_may_be_far_apart(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_weights *weights;
    assert_succeeds(qrt_weights_create(quantized(filled(QRT_INT8, -128, SHAPE(3, 1, 2, 2)), 1, 0),
                                       QRT_PARAMS(qrt_weights_params, .groups = 3), &weights));
    static const int32_t steps[] = {8, 9, QRT_MAX_CONV_STEP};
    for (size_t i = 0; i < LENGTH(steps); i++) {
        const int32_t n = steps[i];
        qrt_op *op;
        assert_succeeds(qrt_conv2d_create(
            weights,
            QRT_PARAMS(qrt_conv2d_params, .stride = {n, n}, .padding = {n, n}, .dilation = {n, n}),
            SUMS_OF(QRT_UINT8, 1), &op));
        /* Each of the 2x2 outputs has one tap on the one pixel. */
        const float *y = result_of(stream, keep_op(op), filled(QRT_UINT8, 255, SHAPE(1, 3, 1, 1)));
        for (int j = 0; j < 12; j++)
            assert_true(y[j] == 254 * -128);
    }
    qrt_weights_release(weights);
}

static void halves_round_to_even(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op =
        op_of(quantized(filled(QRT_INT8, 1, SHAPE(1, 1)), 0.5f, 0), NULL,
              QRT_PARAMS(qrt_dense_params, .in_dtype = QRT_INT8, .in_scale = 1,
                         .out_dtype = QRT_INT8, .out_scale = 1, .out_zero_point = 101));
    const int8_t *y =
        result_of(stream, op, tensor_over(QRT_INT8, (int8_t[]){1, 3, 5, -1, -3, 127}, SHAPE(6, 1)));
    assert_memory_equal(y, ((int8_t[]){101, 103, 103, 101, 99, 127}), 6);
}

static void a_float_sum_is_one_chain_in_order(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op =
        op_of(tensor_over(QRT_FLOAT32, (float[]){1, 1, 1, 1 + 0x1p-12f}, SHAPE(1, 4)), NULL, NULL);
    float rows[] = {0x1p25f, 1, -0x1p25f, 0, 0x1p25f, -0x1p25f, 1, 0, -1, 0, 0, 1 + 0x1p-12f};
    const float *y = result_of(stream, op, tensor_over(QRT_FLOAT32, rows, SHAPE(3, 4)));
    assert_memory_equal(y, ((float[]){0, 1, 0x1p-11f + 0x1p-24f}), 3 * sizeof *y);
}

static void a_dynamic_row_depends_on_itself_alone(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op = op_of(quantized(filled(QRT_INT8, 2, SHAPE(1, 2)), 1, 0), NULL, NULL);
    assert_string_equal(qrt_op_name(op), "dynamic_linear");
    float rows[] = {255, 3, 1, NAN, 0, 0, -INFINITY, 1, -255e30f, -3e30f, 3e38f, -3e38f};
    const float *y = result_of(stream, op, tensor_over(QRT_FLOAT32, rows, SHAPE(6, 2)));
    assert_true(fabsf(y[0] / 516 - 1) < 1e-6 && fabsf(y[4] / -516e30f - 1) < 1e-6);
    assert_true(isnan(y[1]) && y[2] == 0 && isnan(y[3]) && fabsf(y[5]) < 5e36f);
}

static void a_dynamic_layer_scales_and_shifts_its_inputs_first(void **state)
{
    qrt_stream *stream = stream_of(state);
    float scale[] = {0.5f, -1, 0, 1, 1e30f}, shift[] = {5, 0, 7, 0, 0};
    const qrt_op *op =
        op_of(quantized(filled(QRT_INT8, 2, SHAPE(1, 5)), 1, 0), NULL,
              QRT_PARAMS(qrt_dense_params, .input_scale = scale, .input_shift = shift));
    scale[0] = shift[0] = NAN; /* The op has its own copies. */
    float rows[] = {500, -3, 9e9f, 1, 0, 0, 0, 0, 0, 1e30f};
    const float *y = result_of(stream, op, tensor_over(QRT_FLOAT32, rows, SHAPE(2, 5)));
    assert_true(fabsf(y[0] / (2 * (255 + 3 + 7 + 1)) - 1) < 1e-6 && isnan(y[1]));
}

static void bad_input_maps_are_refused(void **state)
{
    stream_of(state);
    qrt_weights *w;
    qrt_op *op;
    assert_succeeds(
        qrt_weights_create(quantized(filled(QRT_INT8, 1, SHAPE(4, 2)), 1, 0), NULL, &w));
    qrt_dense_params p = {.size = sizeof p, .input_scale = (float[]){1, 2}};
    assert_refused(qrt_linear_create(w, &p, &op), QRT_ERR_ARGUMENT, "input_shift is missing");
    p.input_shift = (float[]){0, INFINITY};
    assert_refused(qrt_linear_create(w, &p, &op), QRT_ERR_ARGUMENT, "input_shift[1] is inf");
    p.in_dtype = QRT_UINT8;
    p.in_scale = 1;
    assert_refused(qrt_linear_create(w, &p, &op), QRT_ERR_ARGUMENT, "given to linear of uint8");
    qrt_weights_release(w);
}

static void ops_with_different_windows_share_weights(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_weights *weights;
    assert_succeeds(qrt_weights_create(quantized(filled(QRT_INT8, 3, SHAPE(16, 16, 3, 3)), 1, 0),
                                       NULL, &weights));
    for (int i = 0; i < 4; i++) {
        qrt_op *op;
        assert_succeeds(qrt_conv2d_create(weights,
                                          QRT_PARAMS(qrt_conv2d_params, .stride = {1 + i % 2, 1}),
                                          SUMS_OF(QRT_UINT8, i), &op));
        const float *y = result_of(stream, keep_op(op), filled(QRT_UINT8, 9, SHAPE(1, 16, 3, 3)));
        assert_true(y[15] == (float)(144 * 3 * (9 - i)));
    }
    qrt_weights_release(weights);
}

static void bad_weights_are_refused(void **state)
{
    stream_of(state);
    qrt_weights *w;
    qrt_tensor *codes = filled(QRT_INT8, 1, SHAPE(4, 2, 1, 1)), *good = quantized(codes, 1, 0);
    const struct {
        const qrt_tensor *values, *bias;
        int32_t groups;
        const char *words;
    } cases[] = {
        {NULL, NULL, 0, "values is NULL"},
        {codes, NULL, 0, "have no scales"},
        {quantized(codes, 1, 5), NULL, 0, "zero point 5; it must be 0"},
        {quantized(filled(QRT_INT8, 1, SHAPE(1, QRT_MAX_DEPTH + 1)), 1, 0), NULL, 0,
         "65794 weights; the int32 accumulator allows at most 65793"},
        {FLOATS(1, 2), NULL, 0, "shape [2]"},
        {tensor_over(QRT_FLOAT32, NULL, SHAPE(3, 0)), NULL, 0, "not empty"},
        {tensor_over(QRT_FLOAT32, (float[]){1, NAN}, SHAPE(2, 1)), NULL, 0, "output 1 is NaN"},
        {good, FLOATS(1, 2), 0, "the bias has 2 values; the weights have 4"},
        {good, FLOATS(1, 2, INFINITY, 4), 0, "the bias of output 2 is infinite"},
        {good, NULL, 3, "groups is 3; it must divide the 4"},
        {good, NULL, -1, "groups is -1"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(qrt_weights_create(cases[i].values,
                                          QRT_PARAMS(qrt_weights_params, .bias = cases[i].bias,
                                                     .groups = cases[i].groups),
                                          &w),
                       QRT_ERR_ARGUMENT, cases[i].words);
        assert_null(w);
    }
    assert_refused(qrt_weights_create(filled(QRT_UINT8, 1, SHAPE(1, 1)), NULL, &w), QRT_ERR_TYPE,
                   "uint8");
}

static void bad_params_are_refused(void **state)
{
    stream_of(state);
    qrt_weights *w;
    qrt_op *op;
    assert_succeeds(
        qrt_weights_create(quantized(filled(QRT_INT8, 1, SHAPE(4, 2, 1, 1)), 1e30f, 0), NULL, &w));
    const qrt_dense_params *good = SUMS_OF(QRT_UINT8, 0);
    assert_refused(qrt_linear_create(w, good, &op), QRT_ERR_ARGUMENT, "linear takes rank 2");
    assert_refused(qrt_conv2d_create(w, NULL, NULL, &op), QRT_ERR_TYPE, "takes uint8 or int8");
    assert_refused(qrt_conv2d_create(w, NULL, SUMS_OF(QRT_INT32, 0), &op), QRT_ERR_TYPE, "int32");
    assert_refused(qrt_conv2d_create(w, NULL, SUMS_OF(QRT_INT8, 200), &op), QRT_ERR_ARGUMENT,
                   "the input zero point is 200");
    assert_refused(
        qrt_conv2d_create(w, QRT_PARAMS(qrt_conv2d_params, .padding = {0, -1}), good, &op),
        QRT_ERR_ARGUMENT, "the padding is -1");
    qrt_dense_params bad = *good;
    bad.out_dtype = QRT_UINT8;
    assert_refused(qrt_conv2d_create(w, NULL, &bad, &op), QRT_ERR_ARGUMENT, "output scale is 0");
    bad.out_scale = 1e-30f;
    assert_refused(qrt_conv2d_create(w, NULL, &bad, &op), QRT_ERR_ARGUMENT, "a factor of inf");
    assert_null(op);
    qrt_weights_release(w);
}

static void bad_operands_are_refused(void **state)
{
    qrt_stream *stream = stream_of(state);
    const qrt_op *op = op_of(quantized(filled(QRT_INT8, 1, SHAPE(4, 2, 3, 3)), 1, 0),
                             QRT_PARAMS(qrt_conv2d_params, .dilation = {1, 2}),
                             QRT_PARAMS(qrt_dense_params, .in_dtype = QRT_UINT8, .in_scale = 1,
                                        .out_dtype = QRT_UINT8, .out_scale = 1));
    qrt_tensor *good = filled(QRT_UINT8, 1, SHAPE(1, 2, 3, 5)), *y = NULL;
    const struct {
        qrt_tensor *inputs[2];
        const char *words;
    } cases[] = {
        {{filled(QRT_UINT8, 1, SHAPE(1, 3, 3, 5))}, "the weights take [N, 2, H, W]"},
        {{filled(QRT_UINT8, 1, SHAPE(2, 3, 5))}, "shape [2, 3, 5]"},
        {{filled(QRT_UINT8, 1, SHAPE(1, 2, 3, 4))},
         "width is 4 with its padding; the kernel spans 5"},
        {{quantized(good, 2, 0)}, "has scale 2 and zero point 0; the op was made for 1"},
        {{good, good}, "the output has [1, 4, 1, 1]"},
        {{good, filled(QRT_UINT8, 1, SHAPE(1, 4, 1, 1))}, "no residual_scale"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(qrt_op_run(stream, op, cases[i].inputs, 2, &y), QRT_ERR_ARGUMENT,
                       cases[i].words);
    assert_int_equal(*(uint8_t *)result_of(stream, op, good), 18);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(pairs_of_products_do_not_saturate),
        ON_EVERY_DEVICE(extreme_sums_are_exact_up_to_the_depth_limit),
        ON_EVERY_DEVICE(extreme_convolutions_are_exact),
        DEVICE_TEST(sums_of_light_weights_are_exact, "cpu"),
        DEVICE_TEST(sums_of_small_codes_are_exact, "cpu"),
        DEVICE_TEST(one_op_serves_any_number_of_rows, "cpu"),
        ON_EVERY_DEVICE(results_past_int32_saturate),
        DEVICE_TEST(depthwise_windows_may_be_far_apart, "cpu"),
        ON_EVERY_DEVICE(halves_round_to_even),
        ON_EVERY_DEVICE(a_dynamic_row_depends_on_itself_alone),
        ON_EVERY_DEVICE(a_dynamic_layer_scales_and_shifts_its_inputs_first),
        DEVICE_TEST(bad_input_maps_are_refused, "cpu"),
        ON_EVERY_DEVICE(ops_with_different_windows_share_weights),
        DEVICE_TEST(a_float_sum_is_one_chain_in_order, "reference"),
        DEVICE_TEST(a_float_sum_is_one_chain_in_order, "cpu"),
        DEVICE_TEST(bad_weights_are_refused, "cpu"),
        DEVICE_TEST(bad_params_are_refused, "cpu"),
        DEVICE_TEST(bad_operands_are_refused, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
