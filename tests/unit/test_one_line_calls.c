/* Each call that creates its op and runs it passes on every argument. Conformance checks the ops.
 */
#include "support.h"

#include <math.h>

#define assert_result(call, ...)                                                                   \
    do {                                                                                           \
        qrt_tensor *y = NULL;                                                                      \
        assert_succeeds(call);                                                                     \
        assert_floats(s, keep(y), (const float[]){__VA_ARGS__}, LENGTH(((float[]){__VA_ARGS__}))); \
    } while (0)

static void assert_floats(qrt_stream *s, const qrt_tensor *y, const float *wanted, size_t count)
{
    assert_int_equal(qrt_tensor_describe(y)->count, count);
    const float *got = elements(s, y);
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - wanted[i]) < 1e-6f))
            fail_msg("element %zu is %g, not %g", i, (double)got[i], (double)wanted[i]);
}

static void along_axes(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, 7, 1, -1}, SHAPE(2, 2));
    assert_result(qrt_cumsum(s, x, 0, &y), 1, 7, 2, 6);
    assert_result(qrt_cumsum(s, x, -1, &y), 1, 8, 1, 0);
    assert_result(qrt_softmax(s, x, 0, &y), 0.5f, 0.99966465f, 0.5f, 0.00033535f);
    const qrt_reduce_params *rows =
        QRT_PARAMS(qrt_reduce_params, .axes = (int32_t[]){1}, .axis_count = 1);
    assert_result(qrt_reduce(s, "mean", x, rows, &y), 4, 0);
    assert_result(qrt_reduce(s, "amax", x, NULL, &y), 7);
    /* The rows' variances are 9 and 1. */
    const qrt_tensor *weight = tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(2));
    const qrt_tensor *bias = tensor_over(QRT_FLOAT32, (float[]){0, 1}, SHAPE(2));
    assert_result(qrt_layer_norm(s, x, 1, weight, bias, 16, &y), -0.6f, 2.2f, 1 / sqrtf(17),
                  1 - 2 / sqrtf(17));

    qrt_tensor *none = NULL;
    assert_refused(qrt_cumsum(s, x, 2, &none), QRT_ERR_ARGUMENT, "axis");
    assert_refused(qrt_softmax(s, x, -3, &none), QRT_ERR_ARGUMENT, "axis");
    assert_null(none);
}

static void moving_elements(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, 2, 3}, SHAPE(1, 1, 1, 3));
    const qrt_pad_params *pad =
        QRT_PARAMS(qrt_pad_params, .amounts = (int64_t[]){2, -1}, .amount_count = 2, .value = 9);
    assert_result(qrt_pad(s, x, pad, &y), 9, 9, 1, 2);
    const qrt_upsample_params *wider = QRT_PARAMS(qrt_upsample_params, .output_size = {1, 6});
    assert_result(qrt_upsample_nearest2d(s, x, wider, &y), 1, 1, 2, 2, 3, 3);
    const qrt_tensor *mask = tensor_over(QRT_BOOL, (uint8_t[]){1, 0, 1}, SHAPE(3));
    const qrt_tensor *other = tensor_over(QRT_FLOAT32, (float[]){-5}, SHAPE(1));
    assert_result(qrt_where(s, mask, x, other, &y), 1, -5, 3);
    assert_result(qrt_tensor_slice_every(x, 3, 0, 3, 2, &y), 1, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {ON_EVERY_DEVICE(along_axes),
                                       ON_EVERY_DEVICE(moving_elements)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
