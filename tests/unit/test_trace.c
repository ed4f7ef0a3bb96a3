/* Traces, read back as a viewer would read them. */
#include "support_files.h"

#include <jansson.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static json_t *document;

static json_t *saved_events(qrt_trace *trace)
{
    void *scratch;
    assert_int_equal(enter_scratch(&scratch), 0);
    assert_succeeds(qrt_trace_save(trace, "trace.json"));
    json_decref(document);
    document = json_load_file("trace.json", JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(leave_scratch(&scratch), 0);
    assert_non_null(document);
    return json_object_get(document, "traceEvents");
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const json_t *args_of(const json_t *event)
{
    return json_object_get(event, "args");
}

static double end_of(const json_t *event)
{
    return number_of(event, "ts") + number_of(event, "dur");
}

static size_t count_named(const json_t *events, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        count += strcmp(text_of(json_array_get(events, i), "name"), name) == 0;
    return count;
}

static const json_t *last_named(const json_t *events, const char *name)
{
    for (size_t i = json_array_size(events); i--;)
        if (strcmp(text_of(json_array_get(events, i), "name"), name) == 0)
            return json_array_get(events, i);
    fail_msg("the trace has no \"%s\"", name);
    return NULL;
}

static qrt_status cast_floats(qrt_stream *stream)
{
    qrt_tensor *x, *y = NULL;
    qrt_status status = qrt_tensor_wrap(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 1, .shape = (int64_t[]){3}),
        (float[]){1, 2, 3}, &x);
    if (status == QRT_OK)
        status = qrt_cast(stream, x, QRT_FLOAT16, &y);
    qrt_tensor_release(x);
    qrt_tensor_release(y);
    return status;
}

static void ops_are_named_by_their_labels(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_trace *trace;
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_succeeds(cast_floats(s));
    assert_succeeds(qrt_stream_set_label(s, "first"));
    assert_succeeds(qrt_stream_set_trace(s, trace));
    assert_succeeds(cast_floats(s));
    assert_succeeds(qrt_stream_set_label(s, NULL));
    assert_succeeds(cast_floats(s));
    assert_succeeds(qrt_stream_set_trace(s, NULL));
    assert_succeeds(cast_floats(s));

    const json_t *events = saved_events(trace), *op = last_named(events, "first");
    assert_int_equal(count_named(events, "first"), 1);
    assert_int_equal(count_named(events, "cast"), 1);
    assert_string_equal(text_of(args_of(op), "op"), "cast");
    assert_string_equal(text_of(args_of(op), "device"), "cpu");
    op = last_named(events, "cast");
    const json_t *kernel = last_named(events, "kernel");
    assert_true(number_of(op, "ts") <= number_of(kernel, "ts") && end_of(kernel) <= end_of(op));
    qrt_trace_release(trace);
}

static void a_device_shows_its_kernels_and_transfers_in_order(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_trace *trace;
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_succeeds(qrt_stream_set_trace(s, trace));
    qrt_tensor *x = FLOATS(1, 2, 3), *y = tensor_over(QRT_FLOAT16, NULL, SHAPE(3));
    qrt_op *cast;
    assert_succeeds(qrt_cast_create(QRT_FLOAT16, &cast));
    keep_op(cast);
    enum { CALLS = 50 }; /* More commands than a queue keeps events for. */
    assert_succeeds(qrt_stream_set_label(s, "node"));
    for (int i = 0; i < CALLS; i++)
        assert_succeeds(qrt_op_enqueue(s, cast, &x, 1, &y));
    assert_succeeds(qrt_stream_set_label(s, "later"));
    assert_succeeds(qrt_stream_wait(s));

    const json_t *events = saved_events(trace);
    const char *const steps[] = {"node", "upload", "cast_floats", "download"};
    for (size_t i = 0; i < LENGTH(steps); i++) {
        const json_t *step = last_named(events, steps[i]);
        assert_int_equal(count_named(events, steps[i]), CALLS);
        assert_string_equal(text_of(args_of(step), "label"), "node");
        assert_string_equal(text_of(args_of(step), "device"), "opencl:0");
        assert_true(number_of(step, "ts") >= number_of(last_named(events, "node"), "ts"));
    }
    assert_int_equal(number_of(args_of(last_named(events, "upload")), "bytes"), 12);
    assert_int_equal(number_of(args_of(last_named(events, "download")), "bytes"), 6);
    assert_int_equal(count_named(events, "thread_name"), 4);
    assert_true(count_named(events, "wait") > 0);
    qrt_trace_release(trace);
}

static void labels_stay_plain_text(void **state)
{
    char long_label[200] = "", kept[200] = "";
    for (size_t i = 0; i < 99; i++)
        memcpy(long_label + 2 * i, "\xc3\xa9", 3);
    memcpy(kept, long_label, 126);
    const char *const labels[][2] = {{"a\"},\\\n\x1b[2J%s</b>", "a\"},\\\n\x1b[2J%s</b>"},
                                     {"caf\xe9", "caf\\xe9"},
                                     {long_label, kept}};
    qrt_stream *s = stream_of(state);
    qrt_trace *trace;
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_succeeds(qrt_stream_set_trace(s, trace));
    for (size_t i = 0; i < LENGTH(labels); i++) {
        assert_succeeds(qrt_stream_set_label(s, labels[i][0]));
        assert_succeeds(cast_floats(s));
        assert_int_equal(count_named(saved_events(trace), labels[i][1]), 1);
    }
    qrt_trace_release(trace);
}

static void a_full_trace_counts_what_it_drops(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_trace *trace;
    assert_refused(qrt_trace_create(QRT_PARAMS(qrt_trace_params, .max_events = -1), &trace),
                   QRT_ERR_ARGUMENT, "max_events is -1");
    assert_succeeds(qrt_trace_create(QRT_PARAMS(qrt_trace_params, .max_events = 4), &trace));
    assert_succeeds(qrt_stream_set_trace(s, trace));
    for (int i = 0; i < 5; i++)
        assert_succeeds(cast_floats(s));
    assert_int_equal(count_named(saved_events(trace), "cast"), 2);
    assert_int_equal(qrt_trace_dropped(trace), 6);
    assert_int_equal(number_of(json_object_get(document, "otherData"), "dropped_events"), 6);
    assert_refused(qrt_trace_save(trace, "missing/trace.json"), QRT_ERR_IO, "missing/trace.json");
    qrt_trace_release(trace);
}

enum { CLIENTS = 3, CALLS_EACH = 1000 };

static void *client(void *context)
{
    qrt_stream *stream;
    qrt_status status = qrt_stream_create(context, "cpu", &stream);
    for (int i = 0; i < CALLS_EACH && status == QRT_OK; i++)
        status = cast_floats(stream);
    qrt_stream_release(stream);
    return status == QRT_OK ? context : NULL;
}

static void a_context_records_all_its_streams(void **state)
{
    (void)state;
    qrt_context *context;
    qrt_trace *trace;
    assert_succeeds(qrt_context_create(NULL, &context));
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_succeeds(qrt_context_set_trace(context, trace));
    pthread_t threads[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, client, context), 0);
    saved_events(trace);
    for (size_t i = 0; i < CLIENTS; i++) {
        void *result;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    assert_succeeds(qrt_context_set_trace(context, NULL));
    assert_non_null(client(context));
    const json_t *events = saved_events(trace);
    assert_int_equal(count_named(events, "cast"), CLIENTS * CALLS_EACH);
    assert_int_equal(count_named(events, "process_name"), CLIENTS);
    qrt_trace_release(trace);
    qrt_context_release(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(ops_are_named_by_their_labels, "cpu"),
        DEVICE_TEST(a_device_shows_its_kernels_and_transfers_in_order, "opencl:0"),
        DEVICE_TEST(labels_stay_plain_text, "cpu"),
        DEVICE_TEST(a_full_trace_counts_what_it_drops, "cpu"),
        cmocka_unit_test(a_context_records_all_its_streams),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(document);
    return failures;
}
