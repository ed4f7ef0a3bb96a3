/* Running models: planned memory, placement, inputs and outputs, and swaps. */
#include "support_graphs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t seed;
static qrt_context *fast_context;

static size_t below(size_t limit)
{
    return (size_t)(uniform(&seed) * (double)limit);
}

static int64_t width_of(const qrt_graph *graph, qrt_value value)
{
    return qrt_graph_node(graph, value)->form->shape[1];
}

/* Each value is [batch, width]. A clamp keeps the sums exact. */
static qrt_value add_random_node(qrt_graph *graph, qrt_value a, qrt_value b, const char *name)
{
    const int64_t width = width_of(graph, a);
    switch (below(8)) {
    case 0:
    case 1:
        a = NODE("relu6", name, VALUES(a));
        b = add_constant(small_integers(&seed, SHAPE((int64_t)below(5) + 1, width)));
        return NODE("linear", name, VALUES(a, b));
    case 2:
        return NODE("add", name, VALUES(a, width == width_of(graph, b) ? b : a));
    case 3:
        return NODE("sub", name, VALUES(a, add_constant(small_integers(&seed, SHAPE(width)))));
    case 4:
        return NODE("slice", name, VALUES(a), .attributes = "{\"axis\": 1, \"step\": 2}");
    case 5: /* The elements in column order, which takes a copy. */
        a = NODE("permute", name, VALUES(a), .attributes = "{\"order\": [1, 0]}");
        return NODE("reshape", name, VALUES(a), .attributes = "{\"shape\": [\"batch\", -1]}");
    default:
        return width + width_of(graph, b) > 40
                   ? NODE("relu", name, VALUES(a))
                   : NODE("cat", name, VALUES(a, b), .attributes = "{\"axis\": 1}");
    }
}

static qrt_model *random_model(void)
{
    qrt_graph *graph = start_graph();
    qrt_value values[16] = {add_input("x", QRT_FLOAT32, "batch, 3")};
    for (size_t i = 1; i < LENGTH(values); i++)
        values[i] = add_random_node(graph, values[i - 1 - below(i < 2 ? i : 2)], values[below(i)],
                                    below(2) ? "left" : "right");
    assert_succeeds(qrt_graph_add_output(graph, "early", values[below(LENGTH(values))]));
    return finish_graph(NODE("relu6", "left", VALUES(values[LENGTH(values) - 1])));
}

/* Row-major, transposed, or at an odd address. */
static qrt_tensor *random_input(qrt_stream *s, int64_t batch)
{
    qrt_tensor *x = small_integers(&seed, SHAPE(batch, 3)), *other;
    const size_t layout = below(3);
    if (layout == 1) {
        assert_succeeds(
            qrt_tensor_permute(small_integers(&seed, SHAPE(3, batch)), (int[]){1, 0}, &other));
        return keep(other);
    }
    if (layout == 2) {
        const qrt_tensor *bytes = tensor_over(QRT_UINT8, NULL, SHAPE(12 * batch + 1));
        other =
            tensor_over(QRT_FLOAT32, (char *)qrt_tensor_describe(bytes)->data + 1, SHAPE(batch, 3));
        assert_succeeds(qrt_tensor_copy(s, x, other));
        return other;
    }
    return x;
}

static void check_random_model(qrt_stream *s, bool splits)
{
    qrt_session *session = session_of(random_model(), s);
    assert_refused(qrt_session_place(session, "up", "cpu"), QRT_ERR_ARGUMENT, "no node's name");
    if (splits)
        assert_succeeds(qrt_session_place(session, "l*", "cpu"));
    const int64_t batches[] = {2, 9, 9, 1};
    for (size_t i = 0; i < LENGTH(batches); i++) {
        qrt_tensor *x = random_input(s, batches[i]), *outputs[2] = {0};
        assert_succeeds(qrt_session_call(session, &x, 1, outputs, 2));
        for (size_t k = 0; k < 2; k++)
            assert_same_values(s, keep(outputs[k]), evaluate_graph(&batches[i], &x, k));
    }
}

static void random_models_match_their_graphs(void **state)
{
    for (uint64_t round = 0; round < 300; round++) {
        seed = round;
        check_random_model(stream_of(state), false);
        release_kept();
    }
}

static void a_split_changes_no_value(void **state)
{
    for (uint64_t round = 0; round < 20; round++) {
        seed = round;
        check_random_model(stream_of(state), round % 4);
        release_kept();
    }
}

static qrt_model *scaling_model(const char *attributes)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 2");
    return finish_graph(NODE("mul_scalar", VALUES(x), .attributes = attributes));
}

static float first_output(const qrt_session *session)
{
    const qrt_tensor *y;
    assert_succeeds(qrt_session_output(session, "y", &y));
    return *(float *)qrt_tensor_describe(y)->data;
}

static void inputs_are_bound_by_name(void **state)
{
    qrt_session *session = session_of(scaling_model("{\"scalar\": 2}"), stream_of(state));
    float x[] = {1, 2, 3, 4};
    const qrt_tensor *y;
    assert_refused(qrt_session_run(session), QRT_ERR_ARGUMENT, "input \"x\": it is not given");
    assert_refused(qrt_session_output(session, NULL, &y), QRT_ERR_ARGUMENT, "gave no outputs");
    assert_refused(qrt_session_bind(session, "z", FLOATS(1)), QRT_ERR_ARGUMENT,
                   "z: the model has no such input, but \"x\"");
    assert_succeeds(qrt_session_bind(session, "x", FLOATS(1, 2)));
    assert_refused(qrt_session_run(session), QRT_ERR_ARGUMENT,
                   "its shape is [2]; it must be [batch, 2]");
    assert_succeeds(qrt_session_bind(session, "x", tensor_over(QRT_INT32, x, SHAPE(2, 2))));
    assert_refused(qrt_session_run(session), QRT_ERR_TYPE, "its dtype is int32");

    assert_succeeds(qrt_session_bind_data(session, "x", x, (int64_t[]){2, 2}));
    assert_succeeds(qrt_session_run(session));
    assert_succeeds(qrt_session_output(session, NULL, &y));
    const qrt_tensor *earlier = keep(qrt_tensor_retain(y));
    assert_succeeds(qrt_session_bind_data(session, "x", x + 2, (int64_t[]){1, 2}));
    assert_succeeds(qrt_session_run(session));
    assert_true(first_output(session) == 6);
    assert_same_values(stream_of(state), earlier,
                       tensor_over(QRT_FLOAT32, (float[]){2, 4, 6, 8}, SHAPE(2, 2)));
    assert_succeeds(qrt_session_bind_data(session, "x", NULL, (int64_t[]){0, 2}));
    assert_succeeds(qrt_session_run(session));
}

static void outputs_go_where_the_caller_says(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_session *session = session_of(scaling_model("{\"scalar\": 3}"), s);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(1, 2)), *wrong = FLOATS(0, 0);
    assert_refused(qrt_session_call(session, &x, 1, &wrong, 1), QRT_ERR_ARGUMENT,
                   "y: the output has shape [2]");
    assert_succeeds(qrt_session_call(session, &x, 1, &x, 1));
    assert_same_values(s, x, tensor_over(QRT_FLOAT32, (float[]){3, 6}, SHAPE(1, 2)));
}

static void an_output_may_overwrite_an_input_that_another_views(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_graph *graph = start_graph();
    const qrt_value state_now = add_input("state", QRT_FLOAT32, "batch");
    assert_succeeds(qrt_graph_add_output(graph, "next", NODE("add", VALUES(state_now, state_now))));
    qrt_session *session = session_of(
        finish_graph(NODE("slice", VALUES(state_now), .attributes = "{\"axis\": 0, \"end\": 1}")),
        s);
    qrt_tensor *x = FLOATS(1, 2), *outputs[] = {x, FLOATS(0, 0)};
    assert_refused(qrt_session_call(session, &x, 1, outputs, 2), QRT_ERR_ARGUMENT,
                   "y: the output has shape [2]");
    outputs[1] = NULL;
    assert_succeeds(qrt_session_call(session, &x, 1, outputs, 2));
    assert_same_values(s, keep(outputs[1]), FLOATS(1));
    assert_same_values(s, x, FLOATS(2, 4));
}

static void an_input_may_lie_on_a_device_of_another_context(void **state)
{
    qrt_stream *s = stream_of(state);
    start_graph();
    const qrt_value columns = NODE("permute", VALUES(add_input("x", QRT_FLOAT32, "batch, 2")),
                                   .attributes = "{\"order\": [1, 0]}");
    const qrt_model *model =
        finish_graph(NODE("reshape", VALUES(columns), .attributes = "{\"shape\": [-1]}"));
    qrt_tensor *x;
    assert_succeeds(qrt_tensor_to(s, tensor_over(QRT_FLOAT32, (float[]){1, 2, 3, 4}, SHAPE(2, 2)),
                                  "opencl:0", &x));
    assert_same_values(s, CALL(session_of(model, NULL), keep(x)), FLOATS(1, 3, 2, 4));
}

static void an_empty_batch_need_not_settle_every_size(void **state)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "bag", 5));
    add_input("lengths", QRT_INT32, "batch");
    const qrt_model *model =
        finish_graph(NODE("relu", VALUES(add_input("weights", QRT_FLOAT32, "batch * bag"))));
    qrt_session *session = session_of(model, stream_of(state));
    qrt_tensor *inputs[] = {tensor_over(QRT_INT32, NULL, SHAPE(0)), FLOATS(1)}, *y = NULL;
    assert_refused(qrt_session_call(session, inputs, 2, &y, 1), QRT_ERR_ARGUMENT,
                   "it must be [batch * bag]");
    inputs[1] = tensor_over(QRT_FLOAT32, NULL, SHAPE(0));
    assert_int_equal(qrt_tensor_describe(call_session(session, inputs, 2))->count, 0);
}

static void followers_take_up_a_new_model(void **state)
{
    qrt_live_model *live;
    qrt_session *session;
    assert_succeeds(qrt_live_model_create(scaling_model("{\"scalar\": 2}"), &live));
    assert_succeeds(qrt_session_follow(live, stream_of(state), &session));
    assert_succeeds(qrt_session_bind_data(session, "x", (float[]){5, 1}, (int64_t[]){1, 2}));
    const qrt_model *tripling = scaling_model("{\"scalar\": 3}");
    assert_succeeds(qrt_session_run(session));
    assert_succeeds(qrt_live_model_swap(live, tripling));
    assert_true(first_output(session) == 10);

    start_graph();
    assert_refused(qrt_live_model_swap(live, finish_graph(add_input("z", QRT_FLOAT32, "1, 2"))),
                   QRT_ERR_ARGUMENT, "its input 0 is \"z\"");
    qrt_live_model_release(live);
    assert_succeeds(qrt_session_run(session));
    assert_true(first_output(session) == 15);
    qrt_session_release(session);
}

typedef struct swapper {
    qrt_live_model *live;
    const qrt_model *model;
    atomic_bool stops;
} swapper;

static void *swap_until_stopped(void *user)
{
    swapper *s = user;
    while (!s->stops)
        qrt_live_model_swap(s->live, s->model);
    return NULL;
}

static void the_child_of_a_fork_during_a_swap_can_run(void **state)
{
    swapper s = {.model = scaling_model("{\"scalar\": 2}")};
    qrt_session *session;
    assert_succeeds(qrt_live_model_create(s.model, &s.live));
    assert_succeeds(qrt_session_follow(s.live, stream_of(state), &session));
    assert_succeeds(qrt_session_bind_data(session, "x", (float[]){5, 1}, (int64_t[]){1, 2}));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, swap_until_stopped, &s), 0);
    int outcome = 0;
    for (int i = 0; i < 20 && !outcome; i++) {
        const pid_t child = fork();
        if (!child) {
            alarm(20);
            _exit(qrt_session_run(session) != QRT_OK || first_output(session) != 10);
        }
        if (waitpid(child, &outcome, 0) != child)
            outcome = -1;
    }
    s.stops = true;
    pthread_join(thread, NULL);
    qrt_session_release(session);
    qrt_live_model_release(s.live);
    assert_int_equal(outcome, 0);
}

static qrt_model *ranking_model(qrt_stream *s)
{
    start_graph();
    const qrt_value indices = add_input("indices", QRT_INT64, "batch, 100");
    const qrt_value other = add_input("other", QRT_FLOAT32, "2");
    const qrt_value table =
        add_table("t", table_of(s, normal_values(1, 4, 128), 4, 128, QRT_UINT8));
    const qrt_value pooled = NODE("embedding_bag", "bags", VALUES(indices, 0, 0, table),
                                  .attributes = "{\"mode\": \"sum\"}");
    const qrt_value narrow = NODE("slice", VALUES(NODE("relu", "relu", VALUES(pooled))),
                                  .attributes = "{\"axis\": 1, \"end\": 2}");
    const qrt_value weight = add_constant(tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(1, 2)));
    const qrt_value sum = NODE("add", "add", VALUES(narrow, NODE("relu6", "aside", VALUES(other))));
    return finish_graph(NODE("linear", "linear", VALUES(sum, weight)));
}

static qrt_tensor *indices_of(qrt_dtype dtype, int64_t batch)
{
    qrt_tensor *indices = tensor_over(dtype, NULL, SHAPE(batch, 100));
    memset(qrt_tensor_describe(indices)->data, 0,
           (size_t)(batch * 100 * qrt_dtype_bits(dtype) / 8));
    return indices;
}

static void assert_placed(const qrt_session *session, const char *name, const char *device,
                          const char *why)
{
    const qrt_graph *graph = qrt_model_graph(qrt_session_model(session));
    qrt_value value = 1;
    while (strcmp(qrt_graph_node(graph, value)->name, name) != 0)
        value++;
    qrt_node_run run;
    assert_succeeds(qrt_session_describe_node(session, value, &run));
    if (strcmp(run.placement.device, device) != 0 || !strstr(run.placement.reason, why))
        fail_msg("%s ran on %s: %s", name, run.placement.device, run.placement.reason);
}

/* Replaces the test's stream with one on "auto", where the CPU has a thread and the GPU is fast. */
static qrt_stream *stream_with_a_fast_gpu(void **state)
{
    qrt_context *context;
    qrt_stream *s;
    stream_of(state);
    assert_succeeds(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 1), &context));
    assume_avx2_speed(context);
    assert_succeeds(qrt_context_set_costs(
        context, "opencl:0",
        QRT_PARAMS(qrt_costs, .launch_seconds = 15e-6, .transfer_seconds = 10e-6,
                   .transfer_bytes_per_second = 10e9, .memory_bytes_per_second = 2e12,
                   .rows_per_second = 1e10, .values_per_second = 5e12)));
    assert_succeeds(qrt_stream_create(context, "auto", &s));
    qrt_context_release(context);
    qrt_stream_release(*state);
    fast_context = context;
    return *state = s;
}

static void auto_places_the_whole_graph(void **state)
{
    qrt_stream *s = stream_with_a_fast_gpu(state);
    qrt_session *session = session_of(ranking_model(s), s);
    assert_succeeds(qrt_session_warm_up(session));
    qrt_health health;
    assert_succeeds(qrt_device_health(fast_context, "opencl:0", &health));
    assert_true(health.table_bytes > 0);

    CALL(session, indices_of(QRT_INT32, 1), FLOATS(1, 2));
    assert_placed(session, "bags", "cpu", "predicted");
    qrt_tensor *inputs[] = {indices_of(QRT_INT64, 2000), FLOATS(1, 2)};
    assert_same_values(s, call_session(session, inputs, 2),
                       evaluate_graph((int64_t[]){2000}, inputs, 0));
    assert_placed(session, "bags", "opencl:0", "counting transfers");
    assert_placed(session, "relu", "opencl:0", "counting transfers");
    assert_placed(session, "aside", "cpu", "counting transfers");
    assert_placed(session, "linear", "cpu", "inexact");

    assert_succeeds(qrt_session_place(session, "bags", "reference"));
    call_session(session, inputs, 2);
    assert_placed(session, "bags", "reference", "named");
    assert_placed(session, "relu", "cpu", "counting transfers");
}

static void placement_follows_threads_costs_and_outputs(void **state)
{
    qrt_stream *s = stream_with_a_fast_gpu(state);
    start_graph();
    const qrt_value input = add_input("x", QRT_FLOAT32, "batch");
    qrt_session *session = session_of(finish_graph(NODE("relu", VALUES(input))), s);
    qrt_tensor *x = small_integers(&seed, SHAPE(4)), *y;
    CALL(session, x);
    assert_placed(session, "relu", "cpu", "counting transfers");

    /* An op now takes 0.4 ms on one thread, and the GPU and its two transfers 0.2 ms. */
    assert_succeeds(qrt_context_set_costs(fast_context, "cpu",
                                          QRT_PARAMS(qrt_costs, .values_per_second = 1e4)));
    assert_succeeds(qrt_context_set_costs(fast_context, "opencl:0",
                                          QRT_PARAMS(qrt_costs, .launch_seconds = 180e-6)));
    CALL(session, x);
    assert_placed(session, "relu", "opencl:0", "counting transfers");
    assert_succeeds(qrt_stream_set_threads(s, 16));
    CALL(session, x);
    assert_placed(session, "relu", "cpu", "counting transfers");

    /* With slow transfers, the GPU wins only if the result stays there. */
    assert_succeeds(qrt_stream_set_threads(s, 1));
    assert_succeeds(qrt_context_set_costs(fast_context, "opencl:0",
                                          QRT_PARAMS(qrt_costs, .transfer_seconds = 1)));
    const qrt_tensor *wanted = CALL(session, x);
    assert_placed(session, "relu", "cpu", "counting transfers");
    assert_succeeds(qrt_tensor_to(s, x, "opencl:0", &y));
    keep(y);
    assert_succeeds(qrt_session_call(session, &x, 1, &y, 1));
    assert_placed(session, "relu", "opencl:0", "counting transfers");
    assert_same_values(s, y, wanted);
}

static void a_table_can_be_replaced(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_model *model = ranking_model(s);
    float *ones = normal_values(1, 1, 128);
    for (int i = 0; i < 128; i++)
        ones[i] = 1;
    qrt_model *other;
    assert_refused(qrt_model_with_table(model, "t", table_of(s, ones, 2, 64, QRT_UINT8), &other),
                   QRT_ERR_ARGUMENT, "its dim is 128");
    const qrt_table *table = table_of(s, ones, 1, 128, QRT_UINT4);
    assert_refused(qrt_model_with_table(model, "u", table, &other), QRT_ERR_ARGUMENT, "no table");
    assert_succeeds(qrt_model_with_table(model, "t", table, &other));
    qrt_session *session = session_of(other, s);
    qrt_model_release(other);
    assert_same_values(s, CALL(session, indices_of(QRT_INT64, 1), FLOATS(1, 2)),
                       tensor_over(QRT_FLOAT32, (float[]){101 + 2 * 102}, SHAPE(1, 1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, while the process has no other threads. */
        DEVICE_TEST(the_child_of_a_fork_during_a_swap_can_run, "cpu"),
        DEVICE_TEST(random_models_match_their_graphs, "cpu"),
        DEVICE_TEST(a_split_changes_no_value, "opencl:0"),
        ON_EVERY_DEVICE(inputs_are_bound_by_name),
        ON_EVERY_DEVICE(outputs_go_where_the_caller_says),
        ON_EVERY_DEVICE(an_output_may_overwrite_an_input_that_another_views),
        DEVICE_TEST(an_empty_batch_need_not_settle_every_size, "cpu"),
        DEVICE_TEST(placement_follows_threads_costs_and_outputs, "opencl:0"),
        DEVICE_TEST(an_input_may_lie_on_a_device_of_another_context, "opencl:0"),
        DEVICE_TEST(followers_take_up_a_new_model, "cpu"),
        DEVICE_TEST(auto_places_the_whole_graph, "opencl:0"),
        DEVICE_TEST(a_table_can_be_replaced, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
