/* Working memory beyond a warm-up's goes back, and a request past the limit takes none. */
#include "../unit/support_graphs.h"
#include "backends/cpu/cgroups.h"
#include "core/demand.h"
#include "injection.h"

#include <unistd.h>

#define MIB (1L << 20)
/* Rows of 1 KiB. */
#define WIDTH 256
#define SMALL 8L
#define USUAL (6L << 10)
#define LARGE (24L << 10)

static float zeros[LARGE * WIDTH];

/* A run needs an arena of its input's size on the host, an output as large, and scratch space,
 * since "index_select" gathers a strided input. */
static qrt_session *new_session(void **state)
{
    start_graph();
    qrt_value x = NODE("abs", VALUES(add_input("x", QRT_FLOAT32, "batch, 256")));
    x = NODE("permute", VALUES(x), .attributes = "{\"order\": [1, 0]}");
    qrt_tensor *indices = tensor_over(QRT_INT32, zeros, SHAPE(WIDTH));
    x = NODE("index_select", VALUES(x, add_constant(indices)), .attributes = "{\"axis\": 0}");
    return session_of(finish_graph(x), stream_of(state));
}

static qrt_status try_rows(qrt_session *session, int64_t rows)
{
    assert_succeeds(qrt_session_bind_data(session, "x", zeros, (int64_t[]){rows, WIDTH}));
    return qrt_session_run(session);
}

/* Returns how many allocations that made. */
static long serve(qrt_session *session, int64_t rows, int times)
{
    const long before = faults.seen;
    for (int i = 0; i < times; i++)
        assert_succeeds(try_rows(session, rows));
    return faults.seen - before;
}

/* `live` counts each block of 2 MiB or more by its bytes, and each smaller one as 1. */
static long mib_since(long live)
{
    return (faults.live - live + MIB / 2) / MIB;
}

static void one_large_request_leaves_nothing_behind(void **state)
{
    qrt_session *session = new_session(state);
    serve(session, SMALL, 1);
    const long live = faults.live;
    serve(session, LARGE, 1);
    assert_int_equal(mib_since(live), 24); /* The output, which the caller may still read. */
    assert_succeeds(qrt_session_describe_node(session, 2, &(qrt_node_run){0}));
    serve(session, SMALL, 1);
    assert_int_equal(mib_since(live), 0);
    assert_int_equal(serve(session, SMALL, 3), 0);
}

static void recurring_requests_keep_their_memory_while_they_last(void **state)
{
    qrt_session *session = new_session(state);
    const long live = faults.live;
    serve(session, USUAL, 2);
    assert_int_equal(serve(session, USUAL, 3) + serve(session, USUAL - 100, 1), 0);
    serve(session, SMALL, QRT_PATIENCE - 1);
    assert_true(mib_since(live) >= 12); /* The arena and the scratch space. */
    serve(session, SMALL, 2);
    assert_int_equal(mib_since(live), 0);

    serve(session, USUAL, 2);
    serve(session, SMALL, 1);
    assert_true(mib_since(live) >= 12);
    assert_succeeds(qrt_session_trim(session));
    assert_int_equal(mib_since(live), 0);
    serve(session, SMALL, 1);
}

static void what_a_warm_up_reserved_stays(void **state)
{
    qrt_session *session = new_session(state);
    assert_succeeds(qrt_session_bind_data(session, "x", zeros, (int64_t[]){USUAL, WIDTH}));
    assert_succeeds(qrt_session_warm_up(session));
    const long live = faults.live;
    assert_int_equal(serve(session, SMALL, QRT_PATIENCE + 1), 0);
    assert_succeeds(qrt_session_trim(session));
    assert_int_equal(serve(session, USUAL, 1), 0);

    serve(session, LARGE, 1);
    serve(session, SMALL, 1);
    assert_int_equal(mib_since(live), 0);
    assert_int_equal(serve(session, USUAL, 1), 0);
}

static void cast_rows(qrt_stream *stream, int64_t rows, int times)
{
    for (int i = 0; i < times; i++) {
        qrt_tensor *y = NULL;
        assert_succeeds(
            qrt_cast(stream, tensor_over(QRT_FLOAT32, zeros, SHAPE(rows, WIDTH)), QRT_INT32, &y));
        qrt_tensor_release(y);
        release_kept();
    }
}

static void a_stream_lets_go_of_buffers_that_ops_no_longer_need(void **state)
{
    qrt_stream *stream = stream_of(state);
    const long live = faults.live;
    cast_rows(stream, LARGE, 2);
    cast_rows(stream, SMALL, QRT_PATIENCE - 2);
    assert_int_equal(mib_since(live), 24);
    cast_rows(stream, SMALL, 1);
    assert_int_equal(mib_since(live), 0);
}

static void a_device_lets_go_of_its_arena_and_staging_memory(void **state)
{
    qrt_session *session = new_session(state);
    serve(session, SMALL, 2);
    serve(session, USUAL, 3);
    faults.only = "clCreateBuffer";
    assert_int_equal(serve(session, USUAL, 1) + serve(session, SMALL, QRT_PATIENCE - 1), 0);
    /* The arena, the scratch space and the staging block start again from small ones. */
    assert_true(serve(session, SMALL, 2) >= 3);
    assert_int_equal(serve(session, SMALL, 2), 0);
    clear_faults();
}

static void a_request_past_the_limit_is_refused_at_once(void **state)
{
    qrt_session *session = new_session(state);
    const size_t by_default = qrt_session_memory_limit(session);
    const size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t allowed = (size_t)qrt_cgroup_memory(QRT_CGROUP_ROOT, QRT_OWN_CGROUPS);
    assert_int_equal(by_default, QRT_MIN(installed, allowed) / 2);
    serve(session, SMALL, 1);
    assert_succeeds(qrt_session_set_memory_limit(session, 2 * SMALL * 1024 - 1));
    const long before = faults.seen;
    assert_refused(try_rows(session, SMALL), QRT_ERR_MEMORY,
                   "needs 16384 bytes of memory, and the session's limit is 16383");
    assert_refused(try_rows(session, LARGE), QRT_ERR_MEMORY, "needs 50331648 bytes");
    assert_int_equal(faults.seen, before);
    serve(session, SMALL - 1, 1);
    assert_succeeds(qrt_session_set_memory_limit(session, 0));
    assert_int_equal(qrt_session_memory_limit(session), by_default);
    serve(session, SMALL, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(one_large_request_leaves_nothing_behind, "cpu"),
        DEVICE_TEST(recurring_requests_keep_their_memory_while_they_last, "cpu"),
        DEVICE_TEST(what_a_warm_up_reserved_stays, "cpu"),
        DEVICE_TEST(a_stream_lets_go_of_buffers_that_ops_no_longer_need, "cpu"),
        DEVICE_TEST(a_device_lets_go_of_its_arena_and_staging_memory, "opencl:0"),
        DEVICE_TEST(a_request_past_the_limit_is_refused_at_once, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
