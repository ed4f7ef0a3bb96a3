/* The quantizer through the C API. tests/python has its choices case by case. */
#include "support_graphs.h"

#include <math.h>
#include <string.h>

enum { BATCH = 32, WIDTH = 16, ROWS = 20 };

static qrt_value add_linear(qrt_value x, int64_t inputs, uint64_t seed)
{
    float *weight = normal_values(seed, WIDTH, inputs);
    return NODE("linear",
                VALUES(x, add_constant(tensor_over(QRT_FLOAT32, weight, SHAPE(WIDTH, inputs)))));
}

static qrt_model *two_layers(void)
{
    start_graph();
    const qrt_value first = add_linear(add_input("x", QRT_FLOAT32, "batch, 16"), WIDTH, 1);
    return finish_graph(add_linear(NODE("relu", VALUES(first)), WIDTH, 2));
}

static qrt_tensor *batch_of(uint64_t seed)
{
    return tensor_over(QRT_FLOAT32, normal_values(seed, BATCH, WIDTH), SHAPE(BATCH, WIDTH));
}

static const qrt_node_info *find(const qrt_model *model, const char *op, int skipped)
{
    const qrt_node_info *node;
    for (qrt_value v = 1; (node = qrt_graph_node(qrt_model_graph(model), v)); v++)
        if (strcmp(node->op, op) == 0 && skipped-- == 0)
            break;
    return node;
}

static const float *run(qrt_stream *stream, const qrt_model *model, qrt_tensor *x)
{
    return elements(stream, CALL(session_of(model, stream), x));
}

static double snr_db(const float *want, const float *got)
{
    double signal = 0, noise = 0;
    for (int i = 0; i < BATCH * WIDTH; i++) {
        signal += (double)want[i] * want[i];
        noise += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
    }
    return 10 * log10(signal / noise);
}

static void one_call_gives_a_close_model_and_its_report(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_model *model = two_layers(), *small, *reference;
    qrt_tensor *x = batch_of(3);
    const qrt_quantize_rule *rule = QRT_PARAMS(qrt_quantize_rule, .precision = QRT_PRECISION_INT8);
    assert_succeeds(
        qrt_quantize_model(model, stream,
                           QRT_PARAMS(qrt_quantizer_params, .rules = &rule, .rule_count = 1,
                                      .float_outputs = QRT_CODED_OUTPUTS),
                           &x, 1, &small));
    assert_succeeds(qrt_model_reference(small, &reference));
    assert_string_equal(ops_of(small), "quantize linear linear dequantize");
    assert_int_equal(find(small, "linear", 1)->form->dtype, QRT_UINT8);
    assert_int_equal(find(reference, "linear", 1)->form->dtype, QRT_FLOAT32);

    const double measured = snr_db(run(stream, model, x), run(stream, small, x));
    assert_true(measured > 30);
    qrt_comparison found;
    assert_succeeds(qrt_compare(model, small, stream, &x, 1, 0, &found));
    assert_true(found.snr_db > 27 && found.snr_db < measured && found.worst_cosine > 0.998);
    assert_true(find(small, "dequantize", 0)->snr_db == found.snr_db);
    assert_true(snr_db(run(stream, small, x), run(stream, reference, x)) > measured + 10);

    const qrt_graph *graph = qrt_model_graph(small);
    qrt_value order[16];
    const size_t count = qrt_graph_describe(graph)->node_count;
    assert_in_range(count, 1, LENGTH(order));
    assert_succeeds(qrt_model_report(small, order));
    assert_ptr_equal(qrt_graph_node(graph, order[0]), find(small, "dequantize", 0));
    assert_true(isnan(qrt_graph_node(graph, order[count - 1])->snr_db));
    qrt_model_release(reference);
    qrt_model_release(small);
}

static qrt_model *one_lookup(const qrt_table *table)
{
    start_graph();
    const qrt_value indices = add_input("indices", QRT_INT64, "batch");
    return finish_graph(NODE("embedding", VALUES(indices, add_table("table", table))));
}

static void tables_keep_their_index_rules_and_packed_rows(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_table *pruned;
    assert_succeeds(qrt_table_with_lookup(
        table_of(stream, normal_values(1, ROWS, WIDTH), ROWS, WIDTH, QRT_FLOAT32),
        QRT_PARAMS(qrt_lookup_params, .mapping = INT32S(7, -1, 3), .skip_bad_indices = true),
        &pruned));
    qrt_model *model = one_lookup(keep_table(pruned)), *small, *again;
    assert_succeeds(qrt_quantize_model(
        model, stream, QRT_PARAMS(qrt_quantizer_params, .table_bits = 4), NULL, 0, &small));
    const qrt_table_info *packed = qrt_table_describe(find(small, "table", 0)->table);
    assert_int_equal(packed->dtype, QRT_UINT4);
    assert_true(packed->skip_bad_indices);
    assert_int_equal(packed->index_count, 3);
    assert_memory_equal(packed->mapping, ((int32_t[]){7, -1, 3}), 3 * sizeof(int32_t));

    assert_succeeds(qrt_quantize_model(small, stream, NULL, NULL, 0, &again));
    assert_ptr_equal(find(again, "table", 0)->table, find(small, "table", 0)->table);
    qrt_model_release(again);
    qrt_model_release(small);
}

static void sums_past_int32_stay_float(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 65794");
    qrt_model *model = finish_graph(add_linear(x, QRT_MAX_DEPTH + 1, 1)), *small;
    assert_succeeds(qrt_quantize_model(model, stream_of(state), NULL, NULL, 0, &small));
    assert_null(find(small, "quantize", 0));
    assert_non_null(strstr(find(small, "linear", 0)->note, "int32"));
    qrt_model_release(small);
}

static qrt_status prepare_with(const qrt_model *model, const qrt_quantize_rule *rule)
{
    qrt_quantizer *quantizer;
    const qrt_status status = qrt_quantizer_create(
        model, NULL, QRT_PARAMS(qrt_quantizer_params, .rules = &rule, .rule_count = 1), &quantizer);
    qrt_quantizer_release(quantizer);
    return status;
}

static void bad_arguments_are_refused(void **state)
{
    qrt_model *model = two_layers(), *small;
    qrt_quantizer *quantizer;
    assert_refused(prepare_with(NULL, NULL), QRT_ERR_ARGUMENT, "model is NULL");
    assert_refused(prepare_with(model, NULL), QRT_ERR_ARGUMENT, "rule 0 is NULL");
    assert_refused(prepare_with(model, QRT_PARAMS(qrt_quantize_rule, .precision = 9)),
                   QRT_ERR_ARGUMENT, "precision is 9");
    assert_refused(prepare_with(model, QRT_PARAMS(qrt_quantize_rule, .table_bits = 3)),
                   QRT_ERR_ARGUMENT, "table_bits is 3");
    assert_refused(prepare_with(model, QRT_PARAMS(qrt_quantize_rule, .name = "none*")),
                   QRT_ERR_ARGUMENT, "none*");
    assert_succeeds(qrt_quantizer_create(model, stream_of(state), NULL, &quantizer));
    assert_false(qrt_quantizer_observes(quantizer, 1));
    assert_false(qrt_quantizer_observes(quantizer, QRT_NO_VALUE));
    assert_false(qrt_quantizer_observes(quantizer, 1000));
    assert_refused(qrt_quantizer_calibrate(quantizer, NULL, 0), QRT_ERR_ARGUMENT, "inputs");
    assert_refused(qrt_quantizer_convert(quantizer, &small), QRT_ERR_ARGUMENT, "no batch");
    assert_null(small);
    qrt_quantizer_release(quantizer);
    char line[8];
    assert_refused(qrt_model_summary(model, 1, line, sizeof line), QRT_ERR_ARGUMENT, "1 outputs");
    assert_refused(qrt_compare(model, model, NULL, NULL, 0, 0, NULL), QRT_ERR_ARGUMENT, "no batch");
}

static bool count_down(void *user, const char *stage, size_t done, size_t total)
{
    assert_true(stage[0] && done >= 1 && done <= total);
    return --*(int *)user > 0;
}

static void the_defaults_are_dynamic_and_report_their_progress(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_model *model = two_layers(), *small;
    qrt_tensor *batches[] = {batch_of(3), batch_of(4), batch_of(5), batch_of(6)};
    int calls_left = 100;
    const qrt_quantizer_params *params =
        QRT_PARAMS(qrt_quantizer_params, .progress = count_down, .user = &calls_left);
    assert_succeeds(qrt_quantize_model(model, stream, params, batches, 4, &small));
    assert_string_equal(ops_of(small), "linear linear");
    char line[200];
    assert_succeeds(qrt_model_summary(small, 0, line, sizeof line));
    assert_non_null(strstr(line, "on held-out batches; the error starts at linear"));
    qrt_model_release(small);
    calls_left = 100 - calls_left;
    assert_refused(qrt_quantize_model(model, stream, params, batches, 4, &small), QRT_ERR_ARGUMENT,
                   "stopped");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(one_call_gives_a_close_model_and_its_report, "reference"),
        DEVICE_TEST(one_call_gives_a_close_model_and_its_report, "cpu"),
        DEVICE_TEST(the_defaults_are_dynamic_and_report_their_progress, "cpu"),
        DEVICE_TEST(tables_keep_their_index_rules_and_packed_rows, "cpu"),
        DEVICE_TEST(sums_past_int32_stay_float, "cpu"),
        DEVICE_TEST(bad_arguments_are_refused, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
