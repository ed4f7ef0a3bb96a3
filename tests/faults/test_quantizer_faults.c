/* Each allocation of a quantization fails in turn. The call reports it, and leaks nothing. */
#include "../unit/support_graphs.h"
#include "injection.h"

enum { BATCH = 16, WIDTH = 4, ROWS = 3 };

static qrt_value add_weight(uint64_t seed, int64_t inputs)
{
    return add_constant(
        tensor_over(QRT_FLOAT32, normal_values(seed, WIDTH, inputs), SHAPE(WIDTH, inputs)));
}

/* With a table, a dynamic layer, and S both folded and in a node. */
static qrt_model *ranker(qrt_stream *stream)
{
    const qrt_table *table =
        table_of(stream, normal_values(1, ROWS, WIDTH), ROWS, WIDTH, QRT_FLOAT32);
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 4");
    const qrt_value index = add_input("index", QRT_INT64, "batch");
    const qrt_value row = NODE("embedding", VALUES(index, add_table("table", table)));
    qrt_value y = NODE("linear", VALUES(x, add_weight(2, WIDTH)), .name = "even");
    y = NODE("linear", VALUES(y, add_weight(3, WIDTH)), .name = "even");
    y = NODE("cat", VALUES(y, row), .attributes = "{\"axis\": 1}");
    return finish_graph(NODE("linear", VALUES(y, add_weight(4, 2 * WIDTH))));
}

typedef struct job {
    qrt_context *context;
    const qrt_model *model;
    const qrt_quantizer_params *params;
    qrt_tensor *batch[2];
} job;

static qrt_status quantize(const job *j)
{
    qrt_stream *stream;
    qrt_model *small = NULL, *reference = NULL;
    qrt_status status = qrt_stream_create(j->context, "cpu", &stream);
    if (status == QRT_OK)
        status = qrt_quantize_model(j->model, stream, j->params, j->batch, 1, &small);
    if (status == QRT_OK)
        status = qrt_model_reference(small, &reference);
    if (status == QRT_OK)
        status = qrt_compare(j->model, small, stream, j->batch, 1, 0, &(qrt_comparison){0});
    qrt_model_release(reference);
    qrt_model_release(small);
    qrt_stream_release(stream);
    return status;
}

static void fail_each_allocation(const qrt_model *model, const qrt_quantizer_params *params)
{
    job j = {NULL,
             model,
             params,
             {tensor_over(QRT_FLOAT32, normal_values(5, BATCH, WIDTH), SHAPE(BATCH, WIDTH)),
              INT64S(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0)}};
    assert_succeeds(qrt_context_create(NULL, &j.context));
    assert_succeeds(quantize(&j)); /* The float weights stay packed. */
    const long live = faults.live;
    long nth = 0;
    do {
        faults.countdown = ++nth;
        const qrt_status status = quantize(&j);
        if (status != QRT_OK)
            assert_refused(status, QRT_ERR_MEMORY, "out of memory");
        assert_int_equal(faults.live, live);
    } while (faults.countdown == 0);
    faults.countdown = 0;
    assert_true(nth > 100);
    qrt_context_release(j.context);
}

static void quantizing_survives_each_fault(void **state)
{
    const qrt_quantize_rule *rule = QRT_PARAMS(
        qrt_quantize_rule, .name = "even", .precision = QRT_PRECISION_INT8,
        .equalize = QRT_EQUALIZE_ALWAYS,
        .observer = QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_MOVING_AVERAGE));
    fail_each_allocation(ranker(stream_of(state)),
                         QRT_PARAMS(qrt_quantizer_params, .rules = &rule, .rule_count = 1));
}

static void meeting_a_floor_survives_each_fault(void **state)
{
    stream_of(state);
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 4");
    fail_each_allocation(finish_graph(NODE("linear", VALUES(x, add_weight(2, WIDTH)))),
                         QRT_PARAMS(qrt_quantizer_params, .min_snr_db = 90));
}

int main(void)
{
    const struct CMUnitTest tests[] = {DEVICE_TEST(quantizing_survives_each_fault, "cpu"),
                                       DEVICE_TEST(meeting_a_floor_survives_each_fault, "cpu")};
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
