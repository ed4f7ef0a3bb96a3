/* Each allocation of making a batcher and of a joined run fails in turn. */
#include "../unit/support_graphs.h"
#include "injection.h"

enum { REQUESTS = 3 };

/* Request i holds the number i alone. */
static void check_reply(void *replies, const qrt_reply *reply)
{
    ((size_t *)replies)[reply->request]++;
    if (reply->status == QRT_OK)
        assert_true(*(float *)qrt_tensor_describe(reply->outputs[0])->data ==
                    (float)reply->request + 1);
    else
        assert_int_equal(reply->status, QRT_ERR_MEMORY);
}

static qrt_status serve(const qrt_model *model, qrt_stream *stream, qrt_tensor *const *inputs)
{
    qrt_session *session = NULL;
    qrt_batcher *batcher = NULL;
    size_t replies[REQUESTS] = {0};
    qrt_status status = qrt_session_create(model, stream, &session);
    if (status == QRT_OK)
        status = qrt_batcher_create(session, NULL, &batcher);
    if (status == QRT_OK)
        status = qrt_batcher_warm_up(batcher);
    if (status == QRT_OK)
        status = qrt_batcher_run(batcher, inputs, REQUESTS, check_reply, replies);
    for (size_t i = 0; i < REQUESTS; i++)
        assert_int_equal(replies[i], status == QRT_OK);
    qrt_batcher_release(batcher);
    qrt_session_release(session);
    return status;
}

static void each_request_gets_one_reply_or_the_call_fails(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch");
    const qrt_model *model =
        finish_graph(NODE("add_scalar", VALUES(x), .attributes = "{\"scalar\": 1}"));
    qrt_tensor *const inputs[REQUESTS] = {FLOATS(0), FLOATS(1, 1), FLOATS(2)};
    assert_succeeds(serve(model, stream_of(state), inputs));
    const long live = faults.live;
    long nth = 0;
    for (bool struck = true; struck;) {
        faults.countdown = ++nth;
        const qrt_status status = serve(model, stream_of(state), inputs);
        struck = faults.countdown == 0;
        faults.countdown = 0;
        if (status != QRT_OK)
            assert_refused(status, QRT_ERR_MEMORY, "memory");
        assert_int_equal(faults.live, live);
    }
    assert_true(nth > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(each_request_gets_one_reply_or_the_call_fails, "cpu")};
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
