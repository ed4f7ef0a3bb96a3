/* The observers and equalization through the C API. tests/python covers their arithmetic widely. */
#include "support.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define OBSERVER(...) observer_of(QRT_PARAMS(qrt_observer_params, __VA_ARGS__))

static qrt_observer *observer_of(const qrt_observer_params *params)
{
    qrt_observer *observer;
    assert_succeeds(qrt_observer_create(params, &observer));
    return observer;
}

static void *run(qrt_stream *stream, qrt_op *op, qrt_tensor *x)
{
    qrt_tensor *result = NULL;
    assert_succeeds(qrt_op_run(stream, keep_op(op), &x, 1, &result));
    return elements(stream, keep(result));
}

static void value_range_leaves_out_what_is_not_finite(void **state)
{
    qrt_stream *stream = stream_of(state);
    float values[] = {-0.0F, NAN, 3, INFINITY, -0.0F, -INFINITY, -2, INFINITY};
    const struct {
        qrt_non_finite non_finite;
        float least[4], greatest[4];
    } wanted = {{1, 1, 2}, {0, INFINITY, -2, INFINITY}, {0, -INFINITY, 3, -INFINITY}};
    qrt_op *op;
    assert_succeeds(qrt_value_range_create(-1, &op));
    assert_memory_equal(run(stream, op, tensor_over(QRT_FLOAT32, values, SHAPE(2, 4))), &wanted,
                        sizeof wanted);
}

static void histogram_floors_and_clamps(void **state)
{
    qrt_stream *stream = stream_of(state);
    const struct {
        qrt_histogram_head head;
        int64_t counts[5];
    } wanted = {{{1, 1, 0}, -FLT_MAX, 3e9F, 2}, {4, 2, 2, 1, 3}};
    qrt_op *op;
    assert_succeeds(qrt_histogram_create(2, 2, 3, &op));
    qrt_tensor *x = FLOATS(-INFINITY, -FLT_MAX, -8, -4.5F, -4, -FLT_TRUE_MIN, -0.0F, 0,
                           FLT_TRUE_MIN, 3.9F, 4, 8, 3e9F, NAN);
    assert_memory_equal(run(stream, op, x), &wanted, sizeof wanted);
}

static void a_relu_gets_the_lowest_code(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_observer *observer =
        OBSERVER(.kind = QRT_OBSERVER_HISTOGRAM, .bins = 8, .reduce_range = true);
    assert_succeeds(qrt_observer_observe(stream, observer, FLOATS(0, 0.3F, 1.2F, 1.7F)));
    assert_succeeds(qrt_observer_observe(stream, observer, FLOATS(0.1F, 1.3F, 2, 2.7F)));
    assert_refused(qrt_observer_observe(stream, observer, FLOATS(-50, NAN)), QRT_ERR_ARGUMENT,
                   "NaN");
    qrt_qparams qparams;
    qrt_tensor *counts, *edges;
    assert_succeeds(qrt_observer_qparams(observer, &qparams));
    assert_succeeds(qrt_observer_histogram(observer, &counts, &edges));
    qrt_observer_release(observer);
    assert_int_equal(qparams.zero_point, 0);
    assert_float_equal(qparams.scale, 2.7F / 127, 2e-4F);
    assert_true(*(double *)elements(stream, keep(edges)) == 0);
    assert_memory_equal(elements(stream, keep(counts)), ((int64_t[]){3, 0, 2, 1, 1, 1, 0, 0}), 64);
}

static void equalization_balances_the_columns(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, -16, 0, -0.5F, 3, 0}, SHAPE(2, 3));
    qrt_tensor *w = tensor_over(QRT_FLOAT32, (float[]){-4, 1, 7}, SHAPE(1, 3));
    qrt_tensor *scale = NULL, *streamed = NULL;
    qrt_observer *observer = OBSERVER(.kind = QRT_OBSERVER_PER_CHANNEL, .axis = -1);
    assert_succeeds(qrt_observer_observe(stream, observer, x));
    assert_succeeds(qrt_equalization_scale_observed(stream, observer, w, &streamed));
    qrt_observer_release(observer);
    assert_succeeds(qrt_equalization_scale(stream, x, w, &scale));
    assert_memory_equal(elements(stream, keep(scale)), ((float[]){2, 0.25F, 1}), 12);
    assert_memory_equal(elements(stream, keep(streamed)), ((float[]){2, 0.25F, 1}), 12);
    assert_succeeds(qrt_equalize_input(stream, x, scale, &x));
    assert_succeeds(qrt_equalize_weights(stream, w, scale, &w));
    assert_memory_equal(elements(stream, x), ((float[]){2, -4, 0, -1, 0.75F, 0}), 24);
    assert_memory_equal(elements(stream, w), ((float[]){-2, 4, 7}), 12);
}

typedef struct outcome {
    qrt_qparams qparams;
    float scales[2];
    uint64_t checksum;
} outcome;

static outcome calibrate(qrt_stream *stream, qrt_observer_kind kind, qrt_tensor *x, qrt_tensor *w)
{
    outcome result = {0};
    qrt_observer *observer = OBSERVER(.kind = kind), *other = OBSERVER(.kind = kind);
    qrt_tensor *scale = NULL, *saved;
    assert_succeeds(qrt_observer_observe(stream, observer, x));
    assert_succeeds(qrt_observer_observe(stream, other, w));
    assert_succeeds(qrt_observer_merge(observer, other));
    assert_succeeds(qrt_observer_observe(stream, observer, x));
    assert_succeeds(qrt_observer_qparams(observer, &result.qparams));
    assert_succeeds(qrt_observer_save(observer, &saved));
    assert_succeeds(qrt_equalization_scale(stream, x, w, &scale));
    qrt_observer_release(observer);
    qrt_observer_release(other);
    const qrt_tensor_info *bytes = qrt_tensor_describe(keep(saved));
    memcpy(&result.checksum, (char *)bytes->data + bytes->count - 8, 8);
    memcpy(result.scales, elements(stream, keep(scale)), sizeof result.scales);
    return result;
}

static void the_callers_float_mode_does_not_matter(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){-1e-40F, 0.1F, 2e-41F, 0.7F}, SHAPE(2, 2));
    qrt_tensor *w = tensor_over(QRT_FLOAT32, (float[]){-3e-42F, 1.3F}, SHAPE(1, 2));
    static const qrt_observer_kind kinds[] = {QRT_OBSERVER_MIN_MAX, QRT_OBSERVER_MOVING_AVERAGE,
                                              QRT_OBSERVER_HISTOGRAM};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        const outcome wanted = calibrate(stream, kinds[i], x, w);
        fesetround(FE_UPWARD);
#ifdef __x86_64__
        _mm_setcsr(_mm_getcsr() | 0x8040); /* Flushes denormals, in and out. */
#endif
        const outcome got = calibrate(stream, kinds[i], x, w);
        const int rounding = fegetround();
        fesetenv(FE_DFL_ENV);
        assert_int_equal(rounding, FE_UPWARD);
        assert_int_equal(got.checksum, wanted.checksum);
        assert_true(got.qparams.scale == wanted.qparams.scale);
        assert_memory_equal(got.scales, wanted.scales, sizeof got.scales);
    }
}

static void misuse_is_refused(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_observer *observer = observer_of(NULL), *none;
    qrt_observer *per_channel = OBSERVER(.kind = QRT_OBSERVER_PER_CHANNEL);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(1, 2)), *a = NULL, *b = NULL;
    qrt_qparams qparams;
    qrt_op *op;
    const qrt_status bad = QRT_ERR_ARGUMENT;
#define CREATE(...) qrt_observer_create(QRT_PARAMS(qrt_observer_params, __VA_ARGS__), &none)
    assert_refused(CREATE(.kind = (qrt_observer_kind)4), bad, "kind is 4");
    assert_refused(CREATE(.bins = 8), bad, "bins is for a histogram observer");
    assert_refused(CREATE(.scheme = QRT_SCHEME_FLOAT_ZERO_POINT), bad, "per-channel");
    assert_null(none);
    assert_refused(qrt_observer_observe(NULL, observer, x), bad, "stream is NULL");
    assert_refused(qrt_observer_observe(stream, NULL, x), bad, "observer is NULL");
    assert_refused(qrt_observer_observe(stream, observer, NULL), bad, "x is NULL");
    assert_refused(qrt_observer_merge(observer, NULL), bad, "other is NULL");
    assert_refused(qrt_observer_qparams(per_channel, &qparams), bad, "per channel");
    assert_refused(qrt_observer_channel_qparams(observer, &a, &b), bad, "per tensor");
    assert_refused(qrt_observer_histogram(observer, &a, &b), bad, "for a histogram observer");
    assert_refused(qrt_observer_restore(NULL, 8, &none), bad, "bytes is NULL");
    assert_refused(qrt_equalization_scale(NULL, x, x, &a), bad, "stream is NULL");
    assert_refused(qrt_equalization_scale(stream, x, x, &x), bad, "the output has shape [1, 2]");
    assert_refused(qrt_equalize_input(stream, x, FLOATS(1, 1), NULL), bad, "output is NULL");
    assert_refused(qrt_histogram_create(129, 0, 1, &op), bad, "exponent is 129");
    assert_refused(qrt_histogram_create(0, 4, 0, &op), bad, "bins_above is 0");
    assert_refused(qrt_value_range_create(-9, &op), bad, "axis is -9");
    qrt_observer_release(observer);
    qrt_observer_release(per_channel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(value_range_leaves_out_what_is_not_finite),
        ON_EVERY_DEVICE(histogram_floors_and_clamps),
        ON_EVERY_DEVICE(a_relu_gets_the_lowest_code),
        ON_EVERY_DEVICE(equalization_balances_the_columns),
        DEVICE_TEST(the_callers_float_mode_does_not_matter, "cpu"),
        DEVICE_TEST(misuse_is_refused, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
