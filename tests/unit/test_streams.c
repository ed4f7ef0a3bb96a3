/* Order, deferred errors, threads, forks and the caller's floating-point mode. */
#include "backends/cpu/cgroups.h"
#include "runtime/stream/buffer_pool.h"
#include "support_files.h"

#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 500, DIM = 200, BAGS = 2000, BAG = 20 };

static void enqueued_ops_run_in_order_across_devices(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_op *add_one;
    assert_succeeds(qrt_batch_norm_create(QRT_INT32, &(qrt_qparams){.scale = 1},
                                          QRT_PARAMS(qrt_batch_norm_params, .channels = 1,
                                                     .mean = (float[]){-1}, .var = (float[]){1},
                                                     .out_scale = 1),
                                          &add_one));
    keep_op(add_one);
    qrt_tensor *x = qrt_tensor_retain(tensor_over(QRT_INT32, (int32_t[]){0}, SHAPE(1, 1)));
    for (int i = 0; i < 400; i++) { /* More in a row than a stream holds at once. */
        qrt_tensor *y = NULL;
        assert_succeeds(qrt_stream_set_device(s, i % 150 < 2 ? "cpu" : "opencl:0"));
        assert_succeeds(qrt_op_enqueue(s, add_one, &x, 1, &y));
        qrt_tensor_release(x);
        x = y;
    }
    assert_int_equal(*(int32_t *)elements(s, keep(x)), 400);
}

static void the_wait_reports_the_first_bad_op_once(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_op *op;
    assert_succeeds(
        qrt_embedding_create(table_of(s, (float[]){5, 6}, 2, 1, QRT_FLOAT32), NULL, &op));
    keep_op(op);
    qrt_tensor *inputs[] = {INT32S(0), INT32S(7), INT32S(8), INT32S(1)}, *outputs[4] = {0};
    for (size_t i = 0; i < LENGTH(inputs); i++) {
        assert_succeeds(qrt_op_enqueue(s, op, &inputs[i], 1, &outputs[i]));
        keep(outputs[i]);
    }
    assert_refused(qrt_stream_wait(s), QRT_ERR_INDEX, "indices[0] is 7");
    assert_succeeds(qrt_stream_wait(s));
    assert_true(*(float *)elements(s, outputs[3]) == 6);
}

static void a_result_still_in_use_is_not_recycled(void **state)
{
    qrt_stream *s = stream_of(state);
    float *first = normal_values(1, ROWS, DIM), *second = normal_values(2, ROWS, DIM);
    qrt_tensor *result = NULL, *view, *other = NULL;
    assert_succeeds(
        qrt_cast(s, tensor_over(QRT_FLOAT32, first, SHAPE(ROWS, DIM)), QRT_FLOAT32, &result));
    assert_succeeds(qrt_tensor_slice(result, 0, 0, 1, &view));
    qrt_tensor_release(result);
    assert_succeeds(
        qrt_cast(s, tensor_over(QRT_FLOAT32, second, SHAPE(ROWS, DIM)), QRT_FLOAT32, &other));
    keep(other);
    assert_memory_equal(elements(s, keep(view)), first, DIM * sizeof(float));
}

static void a_very_large_buffer_is_kept_only_if_its_size_recurs(void **state)
{
    (void)state;
    qrt_buffer_pool spares = {0};
    for (size_t request = 0; request < 3; request++) {
        qrt_buffer *buffer;
        assert_succeeds(qrt_buffer_pool_get(&spares, NULL, (size_t)100 << 20, &buffer));
        qrt_buffer_release(buffer);
        assert_int_equal(spares.count, request > 0);
    }
    qrt_buffer_pool_clear(&spares);
}

/* Large enough to be shared among threads. */
typedef struct workload {
    qrt_context *context;
    const char *device;
    qrt_table *table;
    qrt_tensor *indices;
    const void *expected;
} workload;

static workload make_workload(qrt_stream *s, const qrt_context_params *params, const char *device)
{
    workload w = {NULL, device, table_of(s, normal_values(1, ROWS, DIM), ROWS, DIM, QRT_UINT8),
                  tensor_over(QRT_INT32, NULL, SHAPE(BAGS, BAG)), NULL};
    int32_t *indices = qrt_tensor_describe(w.indices)->data;
    for (int i = 0; i < BAGS * BAG; i++)
        indices[i] = i * 37 % ROWS;
    qrt_tensor *out = NULL;
    assert_succeeds(qrt_stream_set_device(s, "cpu"));
    assert_succeeds(qrt_embedding_bag(s, w.table, NULL, w.indices, NULL, NULL, &out));
    w.expected = elements(s, keep(out));
    assert_succeeds(qrt_context_create(params, &w.context));
    return w;
}

/* Returns its argument if every result was right. */
static void *serve(void *arg)
{
    const workload *w = arg;
    qrt_stream *stream;
    bool right = qrt_stream_create(w->context, w->device, &stream) == QRT_OK;
    for (int i = 0; right && i < 5; i++) {
        qrt_tensor *out = NULL, *copy = NULL;
        right =
            qrt_embedding_bag(stream, w->table, NULL, w->indices, NULL, NULL, &out) == QRT_OK &&
            qrt_tensor_to(stream, out, "cpu", &copy) == QRT_OK &&
            memcmp(qrt_tensor_describe(copy)->data, w->expected, sizeof(float) * BAGS * DIM) == 0;
        qrt_tensor_release(out);
        qrt_tensor_release(copy);
    }
    qrt_stream_release(stream);
    return right ? arg : NULL;
}

static void many_threads_share_a_context_and_a_table(void **state)
{
    workload w = make_workload(stream_of(state), QRT_PARAMS(qrt_context_params, .threads = 3),
                               "cpu"),
             mixed = w;
    mixed.device = qrt_device_count(w.context) > 2 ? "opencl:0" : "auto";
    pthread_t threads[6];
    for (size_t i = 0; i < LENGTH(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, serve, i % 2 ? &w : &mixed), 0);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *right;
        pthread_join(threads[i], &right);
        assert_non_null(right);
    }
    qrt_context_release(w.context);
}

static void run_backwards_rounding_up(void *user, void (*task)(void *, size_t), void *arg,
                                      size_t count)
{
    *(size_t *)user += count;
    fesetround(FE_UPWARD);
    while (count--)
        task(arg, count);
    fesetround(FE_TONEAREST);
}

static void the_apps_executor_gives_the_same_bits(void **state)
{
    size_t tasks = 0;
    workload w =
        make_workload(stream_of(state),
                      QRT_PARAMS(qrt_context_params, .threads = 4,
                                 .executor = run_backwards_rounding_up, .executor_user = &tasks),
                      "cpu");
    assert_non_null(serve(&w));
    assert_true(tasks >= 5 * 4);
    qrt_context_release(w.context);
}

static void a_stream_has_its_own_threads_and_executor(void **state)
{
    qrt_stream *s = stream_of(state);
    const workload w = make_workload(s, NULL, "cpu");
    qrt_context_release(w.context);
    const int of_context = qrt_stream_threads(s);
    size_t tasks = 0;
    assert_succeeds(qrt_stream_set_executor(s, run_backwards_rounding_up, &tasks));
    for (int threads = 1; threads <= 7; threads += 6) {
        qrt_tensor *out = NULL;
        assert_succeeds(qrt_stream_set_threads(s, threads));
        assert_int_equal(qrt_stream_threads(s), threads);
        assert_succeeds(qrt_embedding_bag(s, w.table, NULL, w.indices, NULL, NULL, &out));
        assert_memory_equal(elements(s, keep(out)), w.expected, sizeof(float) * BAGS * DIM);
        assert_true(threads == 1 ? tasks == 0 : tasks && tasks % 7 == 0);
    }
    assert_refused(qrt_stream_set_threads(s, -1), QRT_ERR_ARGUMENT, "threads is -1");
    assert_succeeds(qrt_stream_set_threads(s, 0));
    assert_int_equal(qrt_stream_threads(s), of_context);
}

static void the_callers_rounding_mode_is_kept_and_ignored(void **state)
{
    workload w = make_workload(stream_of(state), NULL, "cpu");
    fesetround(FE_DOWNWARD);
    const void *right = serve(&w);
    volatile float one = 1, tiny = 0x1p-60f, difference = one - tiny;
    fesetround(FE_TONEAREST);
    assert_non_null(right);
    assert_true(difference < 1);
    qrt_context_release(w.context);
}

static void the_child_of_a_fork_works_on_the_cpu(void **state)
{
    if (getenv("QRT_TEST_EMULATED")) /* qemu-user 7.2 aborts when such a child starts a thread. */
        skip();
    workload w =
        make_workload(stream_of(state), QRT_PARAMS(qrt_context_params, .threads = 3), "auto");
    assert_non_null(serve(&w));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        workload on_opencl = w;
        on_opencl.device = "opencl:0";
        _exit(serve(&w) && !serve(&on_opencl) ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    qrt_context_release(w.context);
}

static int quota_as_member_of(const char *groups)
{
    write_file("memberships", groups, strlen(groups));
    return qrt_cgroup_quota(".", "memberships");
}

static void the_tightest_cgroup_quota_counts(void **state)
{
    (void)state;
    assert_int_equal(mkdir("inner", 0700), 0);
    write_file("inner/cpu.max", "max 100000\n", 11);
    assert_int_equal(quota_as_member_of("0::/inner\n"), INT_MAX);
    write_file("cpu.max", "350000 100000\n", 14);
    assert_int_equal(quota_as_member_of("0::/inner\n"), 3);
    write_file("inner/cpu.max", "50000 100000\n", 13);
    assert_int_equal(quota_as_member_of("0::/inner\n"), 1);
}

static void a_version_1_cgroup_counts_under_any_spelling(void **state)
{
    (void)state;
    const char *const mounts[] = {"cpu", "cpu,cpuacct", "cpuacct,cpu"};
    assert_int_equal(mkdir(mounts[0], 0700), 0);
    write_file("cpu/cpu.cfs_quota_us", "250000\n", 7);
    write_file("cpu/cpu.cfs_period_us", "100000\n", 7);
    for (size_t i = 0; i < LENGTH(mounts); i++) {
        assert_int_equal(rename(mounts[i ? i - 1 : 0], mounts[i]), 0);
        assert_int_equal(quota_as_member_of("4:cpu:/\n"), 2);
        assert_int_equal(quota_as_member_of("4:cpu,cpuacct:/docker/id\n0::/\n"), 2);
        assert_int_equal(quota_as_member_of("5:cpuset:/\n4:cpuacct,cpu:/a:b\n"), 2);
        assert_int_equal(quota_as_member_of("5:cpuset:/\n4:cpuacct:/\nbroken\n"), INT_MAX);
    }
}

static void the_tightest_cgroup_memory_limit_counts(void **state)
{
    (void)state;
    write_file("memberships", "7:memory:/job\n0::/inner\n", 24);
    assert_int_equal(mkdir("inner", 0700), 0);
    write_file("inner/memory.max", "max\n", 4);
    assert_int_equal(qrt_cgroup_memory(".", "memberships"), INT64_MAX);
    write_file("memory.max", "8000000000\n", 11);
    assert_int_equal(qrt_cgroup_memory(".", "memberships"), 8000000000);
    assert_int_equal(mkdir("memory", 0700), 0);
    write_file("memory/memory.limit_in_bytes", "5000000000\n", 11);
    assert_int_equal(qrt_cgroup_memory(".", "memberships"), 5000000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(enqueued_ops_run_in_order_across_devices, "opencl:0"),
        ON_EVERY_DEVICE(the_wait_reports_the_first_bad_op_once),
        ON_EVERY_DEVICE(a_result_still_in_use_is_not_recycled),
        DEVICE_TEST(many_threads_share_a_context_and_a_table, "cpu"),
        DEVICE_TEST(the_apps_executor_gives_the_same_bits, "cpu"),
        DEVICE_TEST(a_stream_has_its_own_threads_and_executor, "cpu"),
        DEVICE_TEST(the_callers_rounding_mode_is_kept_and_ignored, "cpu"),
        DEVICE_TEST(the_child_of_a_fork_works_on_the_cpu, "cpu"),
        cmocka_unit_test(a_very_large_buffer_is_kept_only_if_its_size_recurs),
        FILE_TEST(the_tightest_cgroup_quota_counts),
        FILE_TEST(the_tightest_cgroup_memory_limit_counts),
        FILE_TEST(a_version_1_cgroup_counts_under_any_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
