/* Which threads may use a stream or a session, and which threads the library starts. */
#include "runtime/stream/stream.h"
#include "support_graphs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Enough for an op to be shared out. */
#define VALUES_PER_CALL 400000

static uint64_t seed = 1;

static qrt_model *doubling_model(void)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch");
    return finish_graph(NODE("relu", VALUES(NODE("add", VALUES(x, x)))));
}

typedef struct intrusion {
    qrt_stream *stream;
    qrt_session *session, *neighbour; /* Both on that stream. */
    qrt_tensor *x;
    int attempts;
    const char *accepted; /* A call that should have been refused. */
} intrusion;

#define EXPECT_REFUSAL(what, call)                                                                 \
    ((call) == QRT_ERR_ARGUMENT && strstr(qrt_last_error(), "another thread is using the " what)   \
         ? (void)0                                                                                 \
         : (void)(in->accepted = #call))

static void *intrude(void *arg)
{
    intrusion *in = arg;
    qrt_stream *s = in->stream;
    qrt_tensor *y = NULL;
    qrt_table *table;
    const qrt_tensor *output;
    EXPECT_REFUSAL("session", qrt_session_call(in->session, &in->x, 1, &y, 1));
    EXPECT_REFUSAL("session", qrt_session_bind(in->session, "x", NULL));
    EXPECT_REFUSAL("session", qrt_session_bind_data(in->session, "x", &y, (int64_t[]){1}));
    EXPECT_REFUSAL("session", qrt_session_run(in->session));
    EXPECT_REFUSAL("session", qrt_session_output(in->session, NULL, &output));
    EXPECT_REFUSAL("session", qrt_session_warm_up(in->session));
    EXPECT_REFUSAL("session", qrt_session_place(in->session, "*", "reference"));
    EXPECT_REFUSAL("session", qrt_session_time_nodes(in->session, true));
    EXPECT_REFUSAL("session", qrt_session_describe_node(in->session, 1, &(qrt_node_run){0}));
    EXPECT_REFUSAL("stream", qrt_session_call(in->neighbour, &in->x, 1, &y, 1));
    EXPECT_REFUSAL("stream", qrt_session_warm_up(in->neighbour));
    EXPECT_REFUSAL("stream", qrt_cast(s, in->x, QRT_INT32, &y));
    EXPECT_REFUSAL("stream", qrt_tensor_to(s, in->x, "cpu", &y));
    EXPECT_REFUSAL("stream", qrt_tensor_copy(s, in->x, in->x));
    EXPECT_REFUSAL("stream", qrt_table_quantize(s, in->x, NULL, &table));
    EXPECT_REFUSAL("stream", qrt_stream_wait(s));
    EXPECT_REFUSAL("stream", qrt_stream_set_device(s, "reference"));
    EXPECT_REFUSAL("stream", qrt_stream_set_threads(s, 1));
    EXPECT_REFUSAL("stream", qrt_stream_set_executor(s, NULL, NULL));
    EXPECT_REFUSAL("stream", qrt_stream_set_timing(s, NULL));
    EXPECT_REFUSAL("stream", qrt_stream_set_trace(s, NULL));
    if (qrt_session_bind(in->neighbour, "x", in->x) != QRT_OK ||
        qrt_session_saturation(in->session, 1, &(qrt_saturation){0}) != QRT_OK)
        in->accepted = "a harmless call was refused";
    in->attempts++;
    return NULL;
}

/* An executor runs in the middle of a call, which makes the overlap certain. */
static void run_after_intrusion(void *user, void (*task)(void *, size_t), void *arg, size_t count)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, intrude, user), 0);
    pthread_join(thread, NULL);
    while (count--)
        task(arg, count);
}

static void a_second_thread_is_refused_and_the_first_goes_on(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_model *model = doubling_model();
    intrusion in = {s, session_of(model, s), session_of(model, s),
                    .x = small_integers(&seed, SHAPE(VALUES_PER_CALL))};
    assert_succeeds(qrt_stream_set_threads(s, 2));
    assert_succeeds(qrt_stream_set_executor(s, run_after_intrusion, &in));
    const qrt_tensor *y = CALL(in.session, in.x);
    assert_succeeds(qrt_stream_set_executor(s, NULL, NULL));
    assert_true(in.attempts > 0);
    if (in.accepted)
        fail_msg("%s", in.accepted);
    assert_same_values(s, y, evaluate_graph((int64_t[]){VALUES_PER_CALL}, &in.x, 0));
}

typedef struct race {
    qrt_session *session;
    atomic_int answers, wrong;
} race;

static void *call_again_and_again(void *arg)
{
    race *r = arg;
    float values[3000] = {1};
    for (int64_t length = 1; r->answers < 300; length = length * 7 % 2999) {
        qrt_tensor *x = NULL, *y = NULL;
        qrt_tensor_wrap_vector(QRT_FLOAT32, values, length, &x);
        const qrt_status status = qrt_session_call(r->session, &x, 1, &y, 1);
        const qrt_tensor_info *got = y ? qrt_tensor_describe(y) : NULL;
        r->answers += status == QRT_OK || !strstr(qrt_last_error(), "another thread");
        r->wrong += got ? got->count != length || *(const float *)got->data != 2
                        : !strstr(qrt_last_error(), "another thread");
        qrt_tensor_release(x);
        qrt_tensor_release(y);
    }
    return NULL;
}

static void racing_threads_get_an_answer_or_an_error(void **state)
{
    race r = {.session = session_of(doubling_model(), stream_of(state))};
    pthread_t threads[3];
    for (size_t i = 0; i < LENGTH(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_again_and_again, &r), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(r.wrong, 0);
}

static void folding_constants_starts_no_thread_and_no_driver(void **state)
{
    (void)state;
    start_graph();
    const qrt_value big = add_constant(small_integers(&seed, SHAPE(VALUES_PER_CALL)));
    const qrt_value y =
        NODE("add", VALUES(NODE("abs", VALUES(big)), add_input("x", QRT_FLOAT32, "1")));
    setenv("QRT_DEVICE", "opencl:99", 1);
    const qrt_model *model = finish_graph(y);
    unsetenv("QRT_DEVICE");
    assert_string_equal(ops_of(model), "add");

    qrt_stream *serial;
    assert_succeeds(qrt_stream_create_serial(&serial));
    assert_int_equal(qrt_stream_threads(serial), 1);
    qrt_stream_release(serial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(a_second_thread_is_refused_and_the_first_goes_on, "cpu"),
        DEVICE_TEST(racing_threads_get_an_answer_or_an_error, "cpu"),
        DEVICE_TEST(racing_threads_get_an_answer_or_an_error, "opencl:0"),
        DEVICE_TEST(folding_constants_starts_no_thread_and_no_driver, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
