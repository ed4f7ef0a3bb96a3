/* A checked quantize node refuses the same samples on every device. */
#include "support_graphs.h"

#include <math.h>
#include <unistd.h>

#define SAMPLES 3
#define CHECKED "{\"checked\": true}"

/* Both dtypes represent [-10, 117.5], in steps of 0.5. */
static qrt_model *checked_model(qrt_dtype dtype, const char *shape)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "length", 4));
    return finish_graph(NODE("quantize", "pixels", VALUES(add_input("x", QRT_FLOAT32, shape)),
                             .dtype = dtype, .scale = 0.5F,
                             .zero_point = dtype == QRT_INT8 ? -108 : 20, .attributes = CHECKED));
}

static qrt_status try_call(qrt_session *session, qrt_tensor *x)
{
    qrt_tensor *y = NULL;
    const qrt_status status = qrt_session_call(session, &x, 1, &y, 1);
    qrt_tensor_release(y);
    return status;
}

/* `count` values at the end of sample 1 are `value`. The others fill the range. */
typedef struct sample_case {
    int64_t length, count;
    float value;
    const char *refusal;
} sample_case;

static qrt_tensor *input_for(const sample_case *c, bool transposed)
{
    qrt_tensor *x = transposed ? tensor_over(QRT_FLOAT32, NULL, SHAPE(c->length, SAMPLES))
                               : tensor_over(QRT_FLOAT32, NULL, SHAPE(SAMPLES, c->length));
    if (transposed) {
        assert_succeeds(qrt_tensor_permute(x, (int[]){1, 0}, &x));
        keep(x);
    }
    const qrt_tensor_info *info = qrt_tensor_describe(x);
    for (int64_t s = 0; s < SAMPLES; s++)
        for (int64_t i = 0; i < c->length; i++)
            ((float *)info->data)[s * info->strides[0] + i * info->strides[1]] =
                s == 1 && i >= c->length - c->count ? c->value : (float)(i % 256) / 2 - 10;
    return x;
}

static void samples_are_judged_by_their_excess(void **state)
{
    static const sample_case cases[] = {
        {301, 0, 0, NULL},
        {301, 301, 119.5F, NULL}, /* Every excess is 4. */
        {301, 301, -12.2F, NULL},
        {301, 301, -12.3F, "sample 1 spans [-12.3, -12.3], far outside"},
        {301, 193, 120, "the calibrated range [-10, 117.5]; normalize"}, /* 193 * 25 > 16 * 301 */
        {301, 192, 120, NULL},
        {4, 1, 121.5F, NULL},
        {4, 1, 122, "\"pixels\": sample 1 spans [-10, 122]"},
        {1100001, 1, 117.5F + 2047.5F, NULL}, /* So long that the mean stays under 16. */
        {1100001, 1, 117.5F + 2048, "sample 1 spans"},
        {1100001, 1, NAN, "sample 1 holds nan"},
        {64, 1, INFINITY, "sample 1 holds inf"},
        {7, 1, -INFINITY, "sample 1 holds -inf"},
        {64, 1, 3e38F, "sample 1 spans"},
        {64, 1, 32768, "sample 1 spans"}, /* 2^16 steps. */
    };
    qrt_stream *stream = stream_of(state);
    assert_succeeds(qrt_stream_set_threads(stream, 3));
    for (int is_signed = 0; is_signed < 2; is_signed++) {
        const qrt_dtype dtype = is_signed ? QRT_INT8 : QRT_UINT8;
        qrt_session *session = session_of(checked_model(dtype, "batch, length"), stream);
        for (size_t i = 0; i < 2 * LENGTH(cases); i++) {
            const sample_case *c = &cases[i / 2];
            if (c->length > 1000 && (is_signed || i % 2))
                continue;
            qrt_tensor *x = input_for(c, i % 2), *plain = NULL;
            if (c->refusal) {
                assert_refused(try_call(session, x), QRT_ERR_RANGE, c->refusal);
            } else {
                const qrt_tensor *y = CALL(session, x);
                assert_succeeds(
                    qrt_quantize(stream, x, dtype, &qrt_tensor_describe(y)->qparams, &plain));
                assert_same_values(stream, y, keep(plain));
            }
            release_kept();
        }
    }
}

static void a_vector_is_one_sample(void **state)
{
    qrt_session *session = session_of(checked_model(QRT_UINT8, "length"), stream_of(state));
    assert_succeeds(try_call(session, FLOATS(0, 0, 0, 121.5F)));
    assert_refused(try_call(session, FLOATS(0, 0, 0, 122)), QRT_ERR_RANGE, "sample 0 spans");
    assert_succeeds(try_call(session, tensor_over(QRT_FLOAT32, NULL, SHAPE(0))));
}

static void warm_up_ignores_the_range_of_its_zeros(void **state)
{
    start_graph();
    const qrt_value x = NODE("add_scalar", VALUES(add_input("x", QRT_FLOAT32, "batch")),
                             .attributes = "{\"scalar\": -1000}");
    qrt_session *session = session_of(finish_graph(NODE("quantize", VALUES(x), .dtype = QRT_UINT8,
                                                        .scale = 1, .attributes = CHECKED)),
                                      stream_of(state));
    assert_succeeds(qrt_session_warm_up(session));
    assert_succeeds(try_call(session, FLOATS(1000)));
    assert_refused(try_call(session, FLOATS(0)), QRT_ERR_RANGE, "spans [-1000, -1000]");
}

static void saved_and_reference_models_keep_the_check(void **state)
{
    const qrt_model *model = checked_model(QRT_UINT8, "length");
    qrt_model *copies[2];
    assert_succeeds(qrt_model_save(model, "checked.safetensors"));
    assert_succeeds(qrt_model_load("checked.safetensors", &copies[0]));
    unlink("checked.safetensors");
    assert_succeeds(qrt_model_reference(model, &copies[1]));
    for (size_t i = 0; i < LENGTH(copies); i++) {
        assert_refused(try_call(session_of(copies[i], stream_of(state)), FLOATS(NAN)),
                       QRT_ERR_RANGE, "holds nan");
        qrt_model_release(copies[i]);
    }
    assert_string_equal(qrt_status_name(QRT_ERR_RANGE), "QRT_ERR_RANGE");
    assert_refused(
        TRY_NODE("quantize", VALUES(1), .dtype = QRT_INT32, .scale = 1, .attributes = CHECKED),
        QRT_ERR_TYPE, "checked quantize is int32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(samples_are_judged_by_their_excess),
        ON_EVERY_DEVICE(a_vector_is_one_sample),
        ON_EVERY_DEVICE(warm_up_ignores_the_range_of_its_zeros),
        DEVICE_TEST(saved_and_reference_models_keep_the_check, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
