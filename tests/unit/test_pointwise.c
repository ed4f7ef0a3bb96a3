/* The elementwise ops and pooling against float64, and what they and cat refuse. */
#include "support.h"

#include <math.h>
#include <string.h>

#define OUT(scale, zero_point)                                                                     \
    QRT_PARAMS(qrt_elementwise_params, .out_scale = (scale), .out_zero_point = (zero_point))

static void *mapped(qrt_stream *stream, const char *name, const qrt_tensor *a, const qrt_tensor *b,
                    const qrt_elementwise_params *params)
{
    qrt_tensor *y = NULL;
    assert_succeeds(qrt_elementwise(stream, name, a, b, params, &y));
    return elements(stream, keep(y));
}

static qrt_tensor *every_int8(int rank, const int64_t *shape, float scale, int32_t zero_point)
{
    qrt_tensor *codes = tensor_over(QRT_INT8, NULL, rank, shape);
    for (int i = 0; i < 256; i++)
        ((int8_t *)qrt_tensor_describe(codes)->data)[i] = (int8_t)(i - 128);
    return quantized(codes, scale, zero_point);
}

/* Only a value within float32's error of a tie may round the other way. */
static void assert_nearest_int8(int code, double steps, int zero_point)
{
    const double exact = fmin(fmax(steps + zero_point, -128), 127);
    if (fabs(code - exact) > 0.5 + 1e-4)
        fail_msg("the code is %d for %.6f", code, exact);
}

static void add_rounds_right_near_a_tie(void **state)
{
    const qrt_tensor *a = quantized(VECTOR(int8_t, QRT_INT8, -114), 0.02534690499305725F, -106);
    const qrt_tensor *b = quantized(VECTOR(int8_t, QRT_INT8, -122), 0.035809919238090515F, -120);
    assert_int_equal(
        *(int8_t *)mapped(stream_of(state), "add", a, b, OUT(0.0365859717130661F, -105)), -113);
}

static void ties_go_to_even_before_the_zero_point(void **state)
{
    const qrt_tensor *a = quantized(VECTOR(uint8_t, QRT_UINT8, 9, 11, 13, 15), 1, 10);
    const qrt_tensor *b = quantized(VECTOR(uint8_t, QRT_UINT8, 3), 1, 3);
    assert_memory_equal(mapped(stream_of(state), "add", a, b, OUT(2, 7)), ((uint8_t[]){7, 7, 9, 9}),
                        4);
}

static void every_pair_of_codes_matches_float64(void **state)
{
    static const char *const names[] = {"add", "sub", "mul"};
    const float a_scale = 0.0253F, b_scale = 0.0358F, out_scale = 0.0417F;
    const qrt_tensor *a = every_int8(SHAPE(256, 1), a_scale, -106),
                     *b = every_int8(SHAPE(256), b_scale, 127);
    for (size_t op = 0; op < LENGTH(names); op++) {
        const int8_t *y = mapped(stream_of(state), names[op], a, b, OUT(out_scale, 5));
        for (int i = -128; i < 128; i++)
            for (int j = -128; j < 128; j++) {
                const double p = (i + 106.0) * a_scale, q = (j - 127.0) * b_scale;
                assert_nearest_int8(*y++, (double[]){p + q, p - q, p * q}[op] / out_scale, 5);
            }
    }
}

static void unary_codes_match_float64(void **state)
{
    static const char *const names[] = {"copy", "add_scalar", "mul_scalar",
                                        "relu", "relu6",      "sigmoid"};
    const float scale = 0.07F, out_scale = 0.043F;
    const qrt_tensor *x = every_int8(SHAPE(256), scale, 9);
    const qrt_elementwise_params params = {
        .size = sizeof params, .scalar = -1.25F, .out_scale = out_scale, .out_zero_point = -30};
    for (size_t op = 0; op < LENGTH(names); op++) {
        const int8_t *y = mapped(stream_of(state), names[op], x, NULL, &params);
        for (int i = -128; i < 128; i++) {
            const double v = (i - 9.0) * scale;
            const double results[] = {
                v, v - 1.25, v * -1.25, fmax(v, 0), fmin(fmax(v, 0), 6), 1 / (1 + exp(-v))};
            assert_nearest_int8(*y++, results[op] / out_scale, -30);
        }
    }
}

static void sigmoid_matches_float64(void **state)
{
    static float x[20001];
    for (size_t i = 0; i < LENGTH(x); i++)
        x[i] = (float)(0.0087 * ((double)i - 10000));
    const float *y = mapped(stream_of(state), "sigmoid",
                            tensor_over(QRT_FLOAT32, x, SHAPE(LENGTH(x))), NULL, NULL);
    for (size_t i = 0; i < LENGTH(x); i++)
        assert_true(fabs(y[i] * (1 + exp(-(double)x[i])) - 1) < 3e-7);
    y = mapped(stream_of(state), "sigmoid", FLOATS(0, INFINITY, -INFINITY, NAN), NULL, NULL);
    assert_true(y[0] == 0.5F && y[1] == 1 && y[2] >= 0 && y[2] < 2e-38F && isnan(y[3]));
}

static void *pooled(qrt_stream *stream, const char *name, const qrt_tensor *x,
                    const qrt_pool2d_params *params)
{
    qrt_tensor *y = NULL;
    assert_succeeds(qrt_pool2d(stream, name, x, params, &y));
    return elements(stream, keep(y));
}

static void large_averages_match_float64(void **state)
{
    enum { HEIGHT = 150, WIDTH = 300, PIXELS = HEIGHT * WIDTH };
    static float values[PIXELS];
    static int8_t codes[PIXELS];
    uint64_t seed = 1;
    double sum = 0, steps = 0;
    for (size_t i = 0; i < PIXELS; i++) {
        sum += values[i] = (float)uniform(&seed);
        codes[i] = (int8_t)(127 - 20 * values[i]);
        steps += codes[i] + 128;
    }
    qrt_pool2d_params params = {.size = sizeof params, .output_size = {1, 1}};
    const qrt_tensor *x = tensor_over(QRT_FLOAT32, values, SHAPE(1, 1, HEIGHT, WIDTH));
    assert_true(fabs(*(float *)pooled(stream_of(state), "adaptive_avg_pool2d", x, &params) -
                     sum / PIXELS) < 5e-7);
    x = quantized(tensor_over(QRT_INT8, codes, SHAPE(1, 1, HEIGHT, WIDTH)), 1, -128);
    params.out_scale = 2;
    assert_nearest_int8(*(int8_t *)pooled(stream_of(state), "adaptive_avg_pool2d", x, &params),
                        steps / PIXELS / 2, 0);
}

static void maxima_keep_nan_and_ignore_padding(void **state)
{
    const qrt_tensor *x =
        tensor_over(QRT_FLOAT32, (float[]){-3, NAN, -1, -2, -5}, SHAPE(1, 1, 1, 5));
    const float *y = pooled(stream_of(state), "max_pool2d", x,
                            QRT_PARAMS(qrt_pool2d_params, .kernel = {2, 2}, .padding = {1, 1}));
    assert_true(y[0] == -3 && isnan(y[1]) && y[2] == -2);
}

static void bad_input_is_refused(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *y = NULL, *x = tensor_over(QRT_FLOAT32, (float[8]){0}, SHAPE(1, 2, 2, 2));
    qrt_tensor *codes = VECTOR(uint8_t, QRT_UINT8, 1), *q = quantized(codes, 1e30F, 0),
               *three = FLOATS(1, 2, 3);
    assert_refused(qrt_elementwise(s, "tan", x, NULL, NULL, &y), QRT_ERR_ARGUMENT, "\"tan\"");
    assert_refused(qrt_elementwise(s, "add", x, NULL, NULL, &y), QRT_ERR_ARGUMENT, "input \"b\"");
    assert_refused(qrt_elementwise(s, "relu", x, x, NULL, &y), QRT_ERR_ARGUMENT, "no input 1");
    assert_refused(qrt_elementwise(s, "add", x, three, NULL, &y), QRT_ERR_ARGUMENT,
                   "[1, 2, 2, 2] and [3]");
    assert_refused(qrt_elementwise(s, "add", q, codes, OUT(1, 0), &y), QRT_ERR_ARGUMENT,
                   "input b is uint8");
    assert_refused(qrt_elementwise(s, "mul", q, q, OUT(1, 0), &y), QRT_ERR_ARGUMENT, "finite");
    assert_refused(qrt_elementwise(s, "relu", q, NULL, OUT(1, 256), &y), QRT_ERR_ARGUMENT, "256");

#define POOL(name, input, ...)                                                                     \
    qrt_pool2d(s, name, input, QRT_PARAMS(qrt_pool2d_params, __VA_ARGS__), &y)
    assert_refused(POOL("max_pool2d", x, .kernel = {2, 0}), QRT_ERR_ARGUMENT, "size is 0");
    assert_refused(POOL("max_pool2d", x, .kernel = {2, 3}), QRT_ERR_ARGUMENT, "width is 3");
    assert_refused(POOL("max_pool2d", three, .kernel = {1, 1}), QRT_ERR_ARGUMENT, "[N, C, H, W]");
    assert_refused(POOL("avg_pool2d", x, .kernel = {2, 2}, .padding = {2, 0}), QRT_ERR_ARGUMENT,
                   "padding is 2");
    assert_refused(POOL("avg_pool2d", x, .kernel = {1, 1}, .dilation = {2, 2}), QRT_ERR_ARGUMENT,
                   "no dilation");

    qrt_tensor *list[] = {x, three, x};
    assert_refused(qrt_cat(s, list, 2, NULL, &y), QRT_ERR_ARGUMENT, "input 1 has shape [3]");
    assert_refused(qrt_cat(s, list, 1, QRT_PARAMS(qrt_cat_params, .axis = -5), &y),
                   QRT_ERR_ARGUMENT, "axis is -5");
    assert_refused(qrt_cat(s, (qrt_tensor *[]){codes, q}, 2, NULL, &y), QRT_ERR_ARGUMENT,
                   "input 1 is quantized");
    qrt_op *op;
    assert_succeeds(qrt_cat_create(QRT_FLOAT32, NULL, 2, NULL, &op));
    assert_refused(qrt_op_run(s, keep_op(op), list, 1, &y), QRT_ERR_ARGUMENT, "input 1 is missing");
    assert_refused(qrt_op_run(s, op, list, 3, &y), QRT_ERR_ARGUMENT, "input 2 is one too many");
    assert_refused(qrt_index_select(s, three, 0, INT64S(0, -1, 3), &y), QRT_ERR_INDEX,
                   "indices[1] is -1");
    assert_refused(qrt_tensor_reshape(x, SHAPE(-1, -1), &y), QRT_ERR_ARGUMENT, "at most one");
    assert_null(y);
}

static void sub_with_a_scalar_is_float_only(void **state)
{
    (void)state;
    qrt_registry_row row;
    size_t rows = 0;
    for (size_t i = 0; qrt_registry_get(i, &row); i++)
        if (strstr(row.op, "sub_scalar")) {
            assert_int_equal(row.dtype, QRT_FLOAT32);
            rows++;
        }
    assert_true(rows >= 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(add_rounds_right_near_a_tie),
        ON_EVERY_DEVICE(ties_go_to_even_before_the_zero_point),
        ON_EVERY_DEVICE(every_pair_of_codes_matches_float64),
        ON_EVERY_DEVICE(unary_codes_match_float64),
        ON_EVERY_DEVICE(sigmoid_matches_float64),
        ON_EVERY_DEVICE(large_averages_match_float64),
        ON_EVERY_DEVICE(maxima_keep_nan_and_ignore_padding),
        ON_EVERY_DEVICE(bad_input_is_refused),
        cmocka_unit_test(sub_with_a_scalar_is_float_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
