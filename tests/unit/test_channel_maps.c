/* What quantize, dequantize and batch_norm compute, against float64 and at their edges. */
#include "support.h"

#include <math.h>
#include <string.h>

static void *quantize(qrt_stream *s, const qrt_tensor *x, qrt_dtype dtype, float scale,
                      int32_t zero_point)
{
    qrt_tensor *codes = NULL;
    assert_succeeds(qrt_quantize(s, x, dtype,
                                 &(qrt_qparams){.scale = scale, .zero_point = zero_point}, &codes));
    return elements(s, keep(codes));
}

static void quantize_rounds_to_even_and_saturates(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *x = FLOATS(0.25f, 0.75f, -0.25f, NAN, 3e9f, -3e9f, INFINITY, -INFINITY);
    assert_memory_equal(quantize(s, x, QRT_UINT8, 0.5f, 11),
                        ((uint8_t[]){11, 13, 11, 11, 255, 0, 255, 0}), 8);
    assert_memory_equal(quantize(s, x, QRT_INT8, 0.5f, -3),
                        ((int8_t[]){-3, -1, -3, -3, 127, -128, 127, -128}), 8);
    const int32_t wide[] = {7, 9, 7, 7, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN};
    assert_memory_equal(quantize(s, x, QRT_INT32, 0.5f, 7), wide, sizeof wide);
}

static void each_channel_has_its_own_qparams(void **state)
{
    qrt_stream *s = stream_of(state);
    float x[] = {1, 2, 4, -1, -2, -4};
    const qrt_qparams qparams = {.channels = 3,
                                 .axis = 1,
                                 .scales = (float[]){1, 0.5f, 0.25f},
                                 .zero_points = (int32_t[]){0, 10, -10}};
    qrt_tensor *codes = NULL, *columns, *restored = NULL;
    assert_succeeds(
        qrt_quantize(s, tensor_over(QRT_FLOAT32, x, SHAPE(2, 3)), QRT_INT8, &qparams, &codes));
    assert_memory_equal(elements(s, keep(codes)), ((int8_t[]){1, 14, 6, -1, 6, -26}), 6);
    assert_succeeds(qrt_tensor_slice(codes, 1, 1, 3, &columns));
    assert_succeeds(qrt_dequantize(s, keep(columns), &restored));
    assert_memory_equal(elements(s, keep(restored)), ((float[]){2, 4, -2, -4}), 4 * sizeof(float));
}

static void int32_zero_points_are_subtracted_without_wrapping(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *values = NULL, *normalized = NULL;
    const qrt_tensor *codes =
        quantized(tensor_over(QRT_INT32, (int32_t[]){INT32_MAX}, SHAPE(1, 1)), 1, INT32_MIN);
    assert_succeeds(qrt_dequantize(s, codes, &values));
    assert_true(*(float *)elements(s, keep(values)) == 0x1p32f);
    assert_succeeds(
        qrt_batch_norm(s, codes,
                       QRT_PARAMS(qrt_batch_norm_params, .channels = 1, .mean = (float[]){0},
                                  .var = (float[]){1}, .out_scale = 1024),
                       &normalized));
    assert_int_equal(*(int32_t *)elements(s, keep(normalized)), 1 << 22);
}

enum { BATCH = 3, CHANNELS = 37, PIXELS = 50, COUNT = BATCH * CHANNELS * PIXELS };

static void check_batch_norm(qrt_stream *s, bool channels_last, bool relu)
{
    float *statistics = normal_values(2, 4, CHANNELS), *var = statistics + 3 * CHANNELS;
    for (int c = 0; c < CHANNELS; c++)
        var[c] = fabsf(var[c]) + 0.1f;
    const qrt_batch_norm_params p = {
        sizeof p, CHANNELS, statistics, var, statistics + CHANNELS, statistics + 2 * CHANNELS,
        1e-3f,    0.05f,    100,        relu};
    uint8_t codes[COUNT], before[COUNT];
    uint64_t seed = 3;
    for (int i = 0; i < COUNT; i++)
        before[i] = codes[i] = (uint8_t)(uniform(&seed) * 256);
    qrt_tensor *x =
        quantized(tensor_over(QRT_UINT8, codes, SHAPE(BATCH, CHANNELS, PIXELS)), 0.02f, 131);
    if (channels_last) {
        const qrt_tensor *stored =
            quantized(tensor_over(QRT_UINT8, codes, SHAPE(BATCH, PIXELS, CHANNELS)), 0.02f, 131);
        assert_succeeds(qrt_tensor_permute(stored, (int[]){0, 2, 1}, &x));
        keep(x);
    }
    assert_succeeds(qrt_batch_norm(s, x, &p, &x));
    assert_int_equal(qrt_tensor_describe(x)->qparams.zero_point, 100);
    for (int i = 0; i < COUNT; i++) {
        const int c = (channels_last ? i : i / PIXELS) % CHANNELS;
        const double y = ((before[i] - 131) * (double)0.02f - p.mean[c]) /
                             sqrt((double)var[c] + p.eps) * p.weight[c] +
                         p.bias[c];
        const double exact = fmin(fmax(y / p.out_scale + 100, relu ? 100 : 0), 255);
        assert_true(fabs(codes[i] - exact) < 0.501);
    }
}

static void batch_norm_in_place_gives_the_nearest_code_to_float64(void **state)
{
    qrt_stream *s = stream_of(state);
    for (int variant = 0; variant < 4; variant++)
        check_batch_norm(s, variant & 1, variant & 2);
}

static void batch_norm_keeps_the_layout_and_takes_empty_tensors(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_batch_norm_params *p =
        QRT_PARAMS(qrt_batch_norm_params, .channels = 2, .mean = (float[]){0, 0},
                   .var = (float[]){1, 1}, .out_scale = 1);
    qrt_tensor *x, *y = NULL, *empty = NULL;
    assert_succeeds(qrt_tensor_permute(
        quantized(tensor_over(QRT_INT8, (int8_t[24]){0}, SHAPE(2, 2, 3, 2)), 1, 0),
        (int[]){0, 3, 1, 2}, &x));
    assert_succeeds(qrt_batch_norm(s, keep(x), p, &y));
    assert_memory_equal(qrt_tensor_describe(keep(y))->strides, ((int64_t[]){12, 1, 6, 2}),
                        4 * sizeof(int64_t));
    assert_succeeds(
        qrt_batch_norm(s, quantized(tensor_over(QRT_INT8, NULL, SHAPE(0, 2, 5)), 1, 0), p, &empty));
    assert_memory_equal(qrt_tensor_describe(keep(empty))->shape, ((int64_t[]){0, 2, 5}),
                        3 * sizeof(int64_t));
}

static void an_op_prints_its_attributes(void **state)
{
    (void)state;
    qrt_op *op;
    char text[80];
    assert_succeeds(
        qrt_quantize_create(QRT_INT8, &(qrt_qparams){.scale = 0.5f, .zero_point = -3}, &op));
    qrt_op_format(keep_op(op), text, sizeof text);
    assert_string_equal(text, "quantize(dtype=int8, qparams=(0.5, -3))");
    qrt_op_format(op, text, 6);
    assert_string_equal(text, "quant");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(quantize_rounds_to_even_and_saturates),
        ON_EVERY_DEVICE(each_channel_has_its_own_qparams),
        ON_EVERY_DEVICE(int32_zero_points_are_subtracted_without_wrapping),
        ON_EVERY_DEVICE(batch_norm_in_place_gives_the_nearest_code_to_float64),
        ON_EVERY_DEVICE(batch_norm_keeps_the_layout_and_takes_empty_tensors),
        DEVICE_TEST(an_op_prints_its_attributes, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
