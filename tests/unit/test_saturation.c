/* Sessions count the values that each node clips. */
#include "support_graphs.h"

#include <math.h>
#include <string.h>

static uint64_t seed = 1;

static qrt_saturation counts_of(const qrt_session *session, const char *name)
{
    const qrt_graph *graph = qrt_model_graph(qrt_session_model(session));
    qrt_value value = 1;
    while (strcmp(qrt_graph_node(graph, value)->name, name) != 0)
        value++;
    qrt_saturation counts;
    assert_succeeds(qrt_session_saturation(session, value, &counts));
    return counts;
}

#define assert_counts(session, name, saturated_values, all_values)                                 \
    do {                                                                                           \
        assert_int_equal(counts_of(session, name).saturated, saturated_values);                    \
        assert_int_equal(counts_of(session, name).total, all_values);                              \
    } while (0)

#define CODES(step, zero) .dtype = QRT_UINT8, .scale = (step), .zero_point = (zero)

static void only_successful_requests_count(void **state)
{
    start_graph();
    const qrt_model *model =
        finish_graph(NODE("quantize", "q", VALUES(add_input("x", QRT_FLOAT32, "batch")),
                          CODES(1, 100), .attributes = "{\"checked\": true}"));
    qrt_session *session = session_of(model, stream_of(state));
    qrt_tensor *x = FLOATS(-101, -100, -99, 0, 154, 155, 157), *bad = FLOATS(155, NAN), *y = NULL;
    assert_succeeds(qrt_session_bind(session, "x", x));
    assert_succeeds(qrt_session_warm_up(session));
    assert_counts(session, "q", 0, 0);
    CALL(session, x);
    CALL(session, FLOATS(1, 155));
    assert_refused(qrt_session_call(session, &bad, 1, &y, 1), QRT_ERR_RANGE, "nan");
    assert_counts(session, "q", 5, 9);
    assert_true(counts_of(session, "q").is_counted && !counts_of(session, "x").is_counted);

    assert_succeeds(qrt_session_count_saturation(session, false));
    CALL(session, x);
    assert_counts(session, "q", 5, 9);
    assert_succeeds(qrt_session_count_saturation(session, true));
    assert_succeeds(qrt_session_reset_saturation(session));
    CALL(session, x);
    assert_counts(session, "q", 4, 7);
    assert_refused(qrt_session_saturation(session, 3, &(qrt_saturation){0}), QRT_ERR_ARGUMENT,
                   "the node is 3");
}

static void ends_that_lose_nothing_do_not_count(void **state)
{
    /* "q" holds -8 to 7.9375, and the inputs are -9, -1.5, 1 and 9. */
    static const struct {
        const char *op, *attributes;
        float scale;
        int32_t zero_point;
        uint64_t in_q, in_op;
    } cases[] = {
        {"mul_scalar", "{\"scalar\": 1}", 1.0F / 32, 128, 2, 2},
        {"mul_scalar", "{\"scalar\": 1}", 1.0F / 64, 0, 2, 1}, /* The lowest code is zero. */
        {"relu", NULL, 1.0F / 64, 0, 1, 1},
        {"relu", NULL, 1.0F / 16, 128, 1, 0}, /* It passes on the code that "q" clipped. */
        {"relu6", NULL, 6.0F / 255, 0, 0, 0},
        {"relu6", NULL, 5.0F / 255, 0, 0, 1},
        {"hardsigmoid", NULL, 1.0F / 256, 0, 0, 0},
        {"tanh", NULL, 1.0F / 128, 128, 0, 0},
        {"hardswish", NULL, 1.0F / 16, 6, 1, 0}, /* Its least value, -0.375, is the lowest code. */
        {"hardswish", NULL, 1.0F / 16, 3, 1, 1},
        {"hardswish", NULL, 1.0F / 64, 24, 1, 1},
        {"hardswish", NULL, 7.9375F / 243, 12, 1, 0}, /* It reaches no higher than its input. */
        {"copy", NULL, 1.0F / 32, 128, 2, 2},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        start_graph();
        const qrt_value q = NODE("quantize", "q", VALUES(add_input("x", QRT_FLOAT32, "batch")),
                                 CODES(1.0F / 16, 128));
        const qrt_model *model =
            finish_graph(NODE(cases[i].op, "op", VALUES(q), .attributes = cases[i].attributes,
                              CODES(cases[i].scale, cases[i].zero_point)));
        qrt_session *session = session_of(model, stream_of(state));
        CALL(session, FLOATS(-9, -1.5F, 1, 9));
        assert_counts(session, "q", cases[i].in_q, 4);
        assert_counts(session, "op", cases[i].in_op, 4);
    }
}

/* Both inputs of the "cat" are written straight into it, so their codes have gaps between them. */
static void parts_of_a_concatenation_count_their_own_codes(void **state)
{
    static const int64_t shapes[][2] = {{1, 1}, {5, 1}, {7, 19}, {3, 160}, {1, 70001}, {901, 300}};
    qrt_stream *stream = stream_of(state);
    assert_succeeds(qrt_stream_set_threads(stream, 3));
    for (int is_signed = 0; is_signed < 2; is_signed++) {
        assert_succeeds(qrt_graph_add_size(start_graph(), "width", 4));
#define STEPS(step)                                                                                \
    .dtype = is_signed ? QRT_INT8 : QRT_UINT8, .scale = (step), .zero_point = is_signed ? 0 : 128
        const qrt_value q =
            NODE("quantize", "q", VALUES(add_input("x", QRT_FLOAT32, "batch, width")), STEPS(1));
        const qrt_value up =
            NODE("mul_scalar", "up", VALUES(q), .attributes = "{\"scalar\": 100}", STEPS(1));
        const qrt_value down =
            NODE("add_scalar", "down", VALUES(q), .attributes = "{\"scalar\": -127}", STEPS(1));
        const qrt_value cat = NODE("cat", "cat", VALUES(up, down), .attributes = "{\"axis\": 1}");
        qrt_session *session = session_of(finish_graph(cat), stream);
        for (size_t i = 0; i < LENGTH(shapes); i++) {
            qrt_tensor *x = small_integers(&seed, 2, shapes[i]);
            const qrt_tensor_info *info = qrt_tensor_describe(x);
            uint64_t twos = 0, negatives = 0;
            for (int64_t k = 0; k < info->count; k++) {
                twos += fabsf(((const float *)info->data)[k]) == 2;
                negatives += ((const float *)info->data)[k] < 0;
            }
            assert_succeeds(qrt_session_reset_saturation(session));
            CALL(session, x);
            assert_counts(session, "q", 0, info->count);
            assert_counts(session, "up", twos, info->count);
            assert_counts(session, "down", negatives, info->count);
            assert_false(counts_of(session, "cat").is_counted);
        }
    }
}

/* It has more nodes than a stream keeps pending, and enough values to overflow a byte counter. */
static void a_long_chain_counts_at_every_node(void **state)
{
    start_graph();
    qrt_value x = NODE("quantize", VALUES(add_input("x", QRT_FLOAT32, "batch")), CODES(1, 128));
    for (int i = 0; i < 150; i++)
        x = NODE("add_scalar", VALUES(x), .attributes = "{\"scalar\": 1}", CODES(1, 128));
    qrt_session *session = session_of(finish_graph(x), stream_of(state));
    qrt_tensor *zeros = tensor_over(QRT_FLOAT32, NULL, SHAPE(20000));
    memset(qrt_tensor_describe(zeros)->data, 0, 20000 * sizeof(float));
    CALL(session, zeros);
    for (qrt_value value = 2; value <= x; value++) {
        qrt_saturation counts;
        assert_succeeds(qrt_session_saturation(session, value, &counts));
        assert_int_equal(counts.saturated, value - 2 >= 127 ? 20000 : 0);
    }
}

static void wide_codes_count_too(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch");
    qrt_session *session =
        session_of(finish_graph(NODE("quantize", "q", VALUES(x), .dtype = QRT_INT32, .scale = 1)),
                   stream_of(state));
    CALL(session, FLOATS(-3e9F, 255, 0, 3e9F, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2e9F, 4e9F));
    assert_counts(session, "q", 3, 18);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(only_successful_requests_count),
        DEVICE_TEST(ends_that_lose_nothing_do_not_count, "cpu"),
        ON_EVERY_DEVICE(parts_of_a_concatenation_count_their_own_codes),
        ON_EVERY_DEVICE(a_long_chain_counts_at_every_node),
        ON_EVERY_DEVICE(wide_codes_count_too),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
