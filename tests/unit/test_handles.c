/* A retained handle outlives its first reference, and describes itself. Under the sanitizers, a
 * count that is off by one shows as a leak or a use after free. */
#include "support_graphs.h"
#include "support_saved_model.h"

#include <stdlib.h>
#include <string.h>

static void the_version_and_dtypes_have_names(void **state)
{
    (void)state;
    assert_string_equal(qrt_version(), QRT_TEST_VERSION);
    qrt_dtype found;
    for (qrt_dtype dtype = QRT_FLOAT32; dtype <= QRT_BOOL; dtype++) {
        assert_succeeds(qrt_dtype_from_name(qrt_dtype_name(dtype), &found));
        assert_int_equal(found, dtype);
    }
    assert_refused(qrt_dtype_from_name("invalid", &found), QRT_ERR_ARGUMENT, "\"invalid\"");
}

static void a_context_a_stream_and_a_trace(void **state)
{
    (void)state;
    qrt_context *context;
    qrt_stream *stream;
    qrt_trace *trace;
    assert_succeeds(qrt_context_create(NULL, &context));
    assert_ptr_equal(qrt_context_retain(context), context);
    qrt_context_release(context);
    assert_succeeds(qrt_stream_create(context, "cpu", &stream));
    assert_ptr_equal(qrt_stream_retain(stream), stream);
    qrt_stream_release(stream);
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_ptr_equal(qrt_trace_retain(trace), trace);
    qrt_trace_release(trace);

    qrt_tensor *y = NULL;
    assert_succeeds(qrt_stream_set_trace(stream, trace));
    assert_succeeds(qrt_cumsum(stream, FLOATS(1, 2), 0, &y));
    assert_succeeds(qrt_trace_save(trace, "trace.json"));
    size_t bytes;
    uint8_t *text = read_file("trace.json", &bytes);
    assert_non_null(memmem(text, bytes, "cumsum", 6));
    free(text);
    qrt_tensor_release(y);
    qrt_trace_release(trace);
    qrt_stream_release(stream);
    qrt_context_release(context);
}

static void a_profile(void **state)
{
    (void)state;
    qrt_context *context;
    qrt_profile *profile;
    setenv("QRT_CACHE_DIR", ".", 1);
    assert_succeeds(qrt_context_create(NULL, &context));
    const qrt_status status = qrt_profile_open(context, "cpu", &profile);
    setenv("QRT_CACHE_DIR", "off", 1);
    assert_succeeds(status);
    assert_ptr_equal(qrt_profile_retain(profile), profile);
    qrt_profile_release(profile);
    assert_non_null(strstr(qrt_profile_path(profile), ".json"));
    qrt_profile_release(profile);
    qrt_context_release(context);
}

static void an_observer_and_weights(void **state)
{
    qrt_observer *observer;
    qrt_tensor *least, *greatest;
    const qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, -2, 3, 4, 0, 6}, SHAPE(2, 3));
    assert_succeeds(qrt_observer_create(NULL, &observer));
    assert_ptr_equal(qrt_observer_retain(observer), observer);
    qrt_observer_release(observer);
    assert_succeeds(qrt_observer_observe(stream_of(state), observer, x));
    assert_succeeds(qrt_observer_range(observer, &least, &greatest));
    assert_true(*(float *)elements(stream_of(state), keep(least)) == -2);
    assert_true(*(float *)elements(stream_of(state), keep(greatest)) == 6);
    qrt_observer_release(observer);

    qrt_weights *weights;
    assert_succeeds(
        qrt_weights_create(x, QRT_PARAMS(qrt_weights_params, .bias = FLOATS(7, 8)), &weights));
    assert_ptr_equal(qrt_weights_retain(weights), weights);
    qrt_weights_release(weights);
    const qrt_weights_info *info = qrt_weights_describe(weights);
    assert_true(info->outputs == 2 && info->depth == 3 && info->bias[1] == 8);
    assert_memory_equal(info->values, qrt_tensor_describe(x)->data, 6 * sizeof(float));
    qrt_weights_release(weights);
}

static void a_file_and_a_live_model(void **state)
{
    (void)state;
    qrt_model *saved = sample_model(), *read;
    qrt_file *file;
    assert_succeeds(qrt_model_save(saved, "model"));
    assert_succeeds(qrt_file_open("model", &file));
    assert_ptr_equal(qrt_file_retain(file), file);
    qrt_file_release(file);
    const size_t tables = qrt_file_describe(file)->table_count;
    qrt_table *last;
    assert_null(qrt_file_table_at(file, tables));
    const qrt_file_table *listed = qrt_file_table_at(file, tables - 1);
    assert_succeeds(qrt_file_read_table(file, listed->name, &last));
    assert_int_equal(qrt_table_describe(keep_table(last))->dim, listed->dim);
    assert_succeeds(qrt_file_read_model(file, &read));
    qrt_file_release(file);
    assert_models_equal(saved, read);

    qrt_live_model *live;
    assert_succeeds(qrt_live_model_create(saved, &live));
    assert_ptr_equal(qrt_live_model_retain(live), live);
    qrt_live_model_release(live);
    assert_succeeds(qrt_live_model_swap(live, read));
    qrt_live_model_release(live);
    qrt_model_release(read);
    qrt_model_release(saved);
}

static void a_graphs_shapes_and_a_sessions_times(void **state)
{
    const qrt_graph *graph = start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "2 * batch, 1");
    int64_t shape[QRT_MAX_RANK];
    assert_succeeds(qrt_graph_input_shape(graph, 0, (int64_t[]){3}, shape));
    assert_true(shape[0] == 6 && shape[1] == 1);

    const qrt_model *model = finish_graph(NODE("sigmoid", VALUES(x)));
    const qrt_value node = qrt_graph_describe(qrt_model_graph(model))->outputs[0].value;
    qrt_session *session = session_of(model, stream_of(state));
    for (int timed = 0; timed <= 1; timed++) {
        qrt_node_run run;
        assert_succeeds(qrt_session_time_nodes(session, timed));
        CALL(session, tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(2, 1)));
        assert_succeeds(qrt_session_describe_node(session, node, &run));
        assert_int_equal(run.seconds > 0, timed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_and_dtypes_have_names),
        FILE_TEST(a_context_a_stream_and_a_trace),
        FILE_TEST(a_profile),
        DEVICE_TEST(an_observer_and_weights, "cpu"),
        FILE_TEST(a_file_and_a_live_model),
        DEVICE_TEST(a_graphs_shapes_and_a_sessions_times, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
