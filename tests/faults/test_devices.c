/* Devices that hang or lose their work, and what a healthy one is spared. */
#include "../unit/support_graphs.h"
#include "../unit/support_groups.h"
#include "injection.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TABLES = 4, ROWS = 256, BATCH = 100, TABLE_BYTES = ROWS * GROUP_ROW_BYTES };
#define SHORT_DEADLINE 0.05
#define PATIENCE_MS 20000

static struct {
    qrt_context *context;
    qrt_op *group;
    qrt_tensor *batch[2], *output;
    const qrt_tensor *wanted;
    int log_lines;
    char last_line[512];
} the;

static void note(void *user, const char *message)
{
    ++*(int *)user;
    snprintf(the.last_line, sizeof the.last_line, "%s", message);
}

/* Under "auto" the group runs on opencl:0, unless each device is given room for one table. */
static qrt_stream *set_up(void **state, const char *device, bool spread)
{
    the.context = context_with_gpus(2);
    the.log_lines = 0;
    assert_succeeds(qrt_context_set_log(the.context, note, &the.log_lines));
    assert_succeeds(
        qrt_device_set_table_budget(the.context, NULL, spread ? TABLE_BYTES : QRT_DEFAULT_BUDGET));
    if (!spread)
        assert_succeeds(qrt_device_set_table_budget(the.context, "opencl:1", 0));
    qrt_stream *s;
    assert_succeeds(qrt_stream_create(the.context, device, &s));
    qrt_context_release(the.context);
    qrt_table *tables[TABLES];
    for (size_t i = 0; i < TABLES; i++)
        tables[i] = keep_table(random_table(i, ROWS, GROUP_DIM));
    assert_succeeds(qrt_table_group_create(
        tables, TABLES, QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), &the.group));
    random_batch(ROWS, (const int[]){30, 20, 15, 10}, TABLES, BATCH, the.batch);
    the.wanted = by_the_oracle(keep_op(the.group), the.batch, 2);
    the.output = tensor_over(QRT_FLOAT32, NULL, SHAPE(BATCH, (int64_t)TABLES * GROUP_DIM));
    return *state = s;
}

static qrt_stream *set_up_warm(void **state, const char *device, bool spread)
{
    qrt_stream *s = set_up(state, device, spread);
    assert_succeeds(qrt_op_warm_up(s, the.group, the.batch, 2));
    return s;
}

static int tear_down(void **state)
{
    clear_faults();
    free_kernels();
    return close_stream(state);
}

static qrt_status request(qrt_stream *s)
{
    memset(qrt_tensor_describe(the.output)->data, 0, bytes_of(the.output));
    return qrt_op_run(s, the.group, the.batch, 2, &the.output);
}

static void check_request(qrt_stream *s, const char *device)
{
    qrt_placement placement;
    assert_succeeds(request(s));
    assert_succeeds(qrt_stream_placement(s, &placement));
    assert_string_equal(placement.device, device);
    assert_same_elements(s, the.output, the.wanted);
}

/* A stall ends with a marker that follows the kernels, which may take a moment more. */
static void revive(qrt_context *context, const char *device)
{
    for (int tries = 0; qrt_device_revive(context, device) != QRT_OK; tries++) {
        assert_true(tries < PATIENCE_MS);
        usleep(1000);
    }
}

static void a_warm_op_makes_nothing_new(void **state)
{
    for (int spread = 0; spread < 2; spread++) {
        qrt_stream *s = set_up_warm(state, "auto", spread);
        faults = (injection){.only = "clCreate", .live = faults.live};
        for (int i = 0; i < 3; i++)
            check_request(s, spread ? "cpu" : "opencl:0");
        assert_int_equal(faults.seen, 0);
        tear_down(state);
        *state = NULL;
    }
}

static void an_upload_overlaps_the_kernel_before_it(void **state)
{
    qrt_stream *s = set_up(state, "opencl:0", false);
    qrt_tensor *square, *first, *outputs[2] = {0};
    assert_succeeds(qrt_tensor_slice(the.batch[0], 0, 0, 12L * TABLES * BATCH, &first));
    assert_succeeds(qrt_tensor_reshape(keep(first), SHAPE((int64_t)TABLES * BATCH, 12), &square));
    assert_succeeds(qrt_op_warm_up(s, the.group, (qrt_tensor *[]){keep(square)}, 1));
    hold_kernels();
    for (size_t i = 0; i < LENGTH(outputs); i++)
        assert_succeeds(qrt_op_enqueue(s, the.group, &square, 1, &outputs[i]));
    assert_true(latest_upload_ends());
    free_kernels();
    for (size_t i = 0; i < LENGTH(outputs); i++)
        assert_same_elements(s, keep(outputs[i]), by_the_oracle(the.group, &square, 1));
}

static void free_kernels_and_run(void *user, void (*task)(void *, size_t), void *arg, size_t count)
{
    if (driver.held_kernels)
        *(int *)user = driver.held_kernels;
    free_kernels();
    while (count--)
        task(arg, count);
}

/* Only the CPU's part lets the kernels start, so nothing may have waited for a device before it. */
static void both_gpus_and_the_cpu_have_their_parts_at_once(void **state)
{
    qrt_stream *s = set_up_warm(state, "auto", true);
    int kernels_during_cpu_part = 0;
    random_batch(ROWS, (const int[]){30, 20, 150, 100}, TABLES, BATCH, the.batch);
    the.wanted = by_the_oracle(the.group, the.batch, 2);
    assert_succeeds(qrt_stream_set_threads(s, 2));
    assert_succeeds(qrt_stream_set_executor(s, free_kernels_and_run, &kernels_during_cpu_part));
    hold_kernels();
    check_request(s, "cpu");
    assert_int_equal(kernels_during_cpu_part, 2);
    assert_int_equal(the.log_lines, 0);
}

static void a_chain_that_fails_at_the_wait_is_run_again_on_the_cpu(void **state)
{
    qrt_stream *s = set_up_warm(state, "auto", false);
    qrt_op *quantize;
    assert_succeeds(
        qrt_quantize_create(QRT_UINT8, &(qrt_qparams){.scale = 9, .zero_point = 128}, &quantize));
    qrt_tensor *sums = NULL, *codes = NULL;
    faults.loses_kernels = faults.breaks_device = true;
    assert_succeeds(qrt_op_enqueue(s, the.group, the.batch, 2, &sums));
    assert_succeeds(qrt_op_enqueue(s, keep_op(quantize), &sums, 1, &codes));
    assert_string_equal(qrt_tensor_describe(keep(codes))->device, "opencl:0");
    qrt_tensor_release(sums);
    assert_succeeds(qrt_stream_wait(s));
    assert_string_equal(qrt_tensor_describe(codes)->device, "cpu");
    assert_same_elements(s, codes, by_the_oracle(quantize, (qrt_tensor **)&the.wanted, 1));
    assert_string_equal(the.last_line,
                        "cpu takes over from opencl:0, which auto passes over from now on: "
                        "opencl:0: clFinish failed with OpenCL error -5");
    check_request(s, "cpu");
    const qrt_health health = health_of(the.context, "opencl:0");
    assert_true(health.failed && health.fallbacks == 1 && the.log_lines == 1);
    clear_faults();
    revive(the.context, "opencl:0");
    check_request(s, "opencl:0");
}

static void work_on_data_that_only_the_device_had_is_an_error(void **state)
{
    qrt_stream *s = set_up_warm(state, "auto", false);
    assert_succeeds(qrt_tensor_to(s, the.batch[0], "opencl:0", &the.batch[0]));
    keep(the.batch[0]);
    faults.loses_kernels = faults.breaks_device = true;
    assert_refused(request(s), QRT_ERR_DEVICE, "opencl:0: clFinish failed");
    assert_true(health_of(the.context, "opencl:0").failed);
    assert_int_equal(the.log_lines, 0);
}

static void a_failed_upload_is_not_tried_by_every_call(void **state)
{
    qrt_stream *s = set_up(state, "auto", false);
    faults = (injection){.countdown = 1, .only = "clEnqueueWrite", .live = faults.live};
    for (int i = 0; i < 3; i++)
        check_request(s, "cpu");
    assert_int_equal(faults.seen, 1);
    assert_int_equal(the.log_lines, 1);
    assert_non_null(strstr(the.last_line, "out of memory"));
    const qrt_health health = health_of(the.context, "opencl:0");
    assert_true(!health.failed && health.table_bytes == 0);
    revive(the.context, "opencl:0");
    check_request(s, "opencl:0");
}

static qrt_value start_graph_of_the_group(void)
{
    start_graph();
    qrt_value inputs[3 + TABLES] = {add_input("indices", QRT_INT32, "batch")};
    inputs[1] = add_input("lengths", QRT_INT32, "400");
    for (size_t i = 0; i < TABLES; i++)
        inputs[3 + i] = add_table((const char[]){(char)('a' + i), 0},
                                  keep_table(random_table(i, ROWS, GROUP_DIM)));
    return NODE("embedding_bag", .inputs = inputs, .input_count = LENGTH(inputs),
                .attributes = "{\"mode\": \"sum\", \"bounds\": \"lengths\"}");
}

static qrt_session *session_of_the_group(qrt_stream *s)
{
    return session_of(finish_graph(start_graph_of_the_group()), s);
}

static void check_session(qrt_session *session, bool launches)
{
    qrt_stream *s = qrt_session_stream(session);
    qrt_timing timing = {0};
    assert_succeeds(qrt_stream_set_timing(s, &timing));
    const qrt_tensor *sums = CALL(session, the.batch[0], the.batch[1]);
    assert_succeeds(qrt_stream_set_timing(s, NULL));
    assert_same_elements(s, sums, the.wanted);
    assert_int_equal(timing.launches > 0, launches);
}

static void a_session_leaves_a_hung_device_and_returns_to_it(void **state)
{
    qrt_session *session = session_of_the_group(set_up(state, "auto", false));
    check_session(session, true);
    assert_succeeds(qrt_context_set_deadline(the.context, SHORT_DEADLINE));
    hold_kernels();
    check_session(session, true);
    check_session(session, false);
    assert_int_equal(the.log_lines, 1);
    assert_int_equal(driver.calls_that_would_hang, 0);
    assert_succeeds(qrt_context_set_deadline(the.context, INFINITY));
    free_kernels();
    revive(the.context, "opencl:0");
    check_session(session, true);
    release_graph(NULL);
}

static void a_session_spreads_tables_that_fit_no_device(void **state)
{
    qrt_session *session = session_of_the_group(set_up(state, "auto", true));
    check_session(session, true);
    assert_int_equal(health_of(the.context, "opencl:0").table_bytes, TABLE_BYTES);
    assert_int_equal(health_of(the.context, "opencl:1").table_bytes, TABLE_BYTES);
    assert_succeeds(qrt_context_set_deadline(the.context, SHORT_DEADLINE));
    hold_kernels();
    check_session(session, true);
    check_session(session, false);
    assert_int_equal(the.log_lines, 2);
    assert_succeeds(qrt_context_set_deadline(the.context, INFINITY));
    free_kernels();
    revive(the.context, "opencl:0");
    revive(the.context, "opencl:1");
    check_session(session, true);
    release_graph(NULL);
}

static void lookups_that_fit_one_at_a_time_share_the_devices(void **state)
{
    qrt_stream *s = set_up(state, "auto", true);
    start_graph();
    const qrt_value indices = add_input("indices", QRT_INT32, "batch, 20");
    qrt_value sum = QRT_NO_VALUE;
    for (size_t i = 0; i < TABLES; i++) {
        const qrt_value table = add_table((const char[]){(char)('a' + i), 0},
                                          keep_table(random_table(i, ROWS, GROUP_DIM)));
        const qrt_value bag = NODE("embedding_bag", VALUES(indices, 0, 0, table),
                                   .attributes = "{\"mode\": \"sum\"}");
        sum = sum ? NODE("add", "add", VALUES(sum, bag)) : bag;
    }
    qrt_session *session = session_of(finish_graph(sum), s);
    assert_succeeds(qrt_session_place(session, "add", "cpu"));
    assert_succeeds(qrt_session_warm_up(session));
    qrt_tensor *x =
        tensor_over(QRT_INT32, qrt_tensor_describe(the.batch[0])->data, SHAPE(BATCH, 20));
    assert_same_values(s, CALL(session, x), evaluate_graph((int64_t[]){BATCH}, &x, 0));
    assert_int_equal(the.log_lines, 0);
    assert_int_equal(health_of(the.context, "opencl:0").table_bytes, TABLE_BYTES);
    assert_int_equal(health_of(the.context, "opencl:1").table_bytes, TABLE_BYTES);
    release_graph(NULL);
}

/* As after a swap: the session plans while the old tables fill the device. */
static void a_group_that_finds_room_later_may_fail_there(void **state)
{
    qrt_stream *s = set_up(state, "auto", false);
    assert_succeeds(qrt_device_set_table_budget(the.context, "opencl:0", TABLES * TABLE_BYTES));
    assert_succeeds(qrt_op_warm_up(s, the.group, the.batch, 2));
    const qrt_value columns =
        NODE("permute", VALUES(start_graph_of_the_group()), .attributes = "{\"order\": [1, 0]}");
    qrt_session *session = session_of(
        finish_graph(NODE("reshape", VALUES(columns), .attributes = "{\"shape\": [-1]}")), s);
    CALL(session, the.batch[0], the.batch[1]);
    release_kept();
    assert_int_equal(health_of(the.context, "opencl:0").table_bytes, 0);

    random_batch(ROWS, (const int[]){30, 20, 15, 10}, TABLES, BATCH, the.batch);
    const qrt_tensor *wanted = evaluate_graph((int64_t[]){0}, the.batch, 0);
    faults.loses_kernels = faults.breaks_device = true;
    assert_same_values(s, CALL(session, the.batch[0], the.batch[1]), wanted);
    assert_int_equal(the.log_lines, 1);
    assert_true(health_of(the.context, "opencl:0").failed);
    release_graph(NULL);
}

static void a_hung_device_costs_no_request_and_writes_nothing_later(void **state)
{
    for (int spread = 0; spread < 2; spread++) {
        qrt_stream *s = set_up_warm(state, "auto", spread);
        const uint64_t missed = health_of(the.context, "opencl:0").missed_deadlines;
        assert_succeeds(qrt_context_set_deadline(the.context, SHORT_DEADLINE));
        hold_kernels();
        check_request(s, "cpu");
        check_request(s, "cpu");
        assert_int_equal(the.log_lines, 1 + spread);
        assert_non_null(strstr(the.last_line, "opencl:0 missed its deadline of 0.05 s"));
        assert_int_equal(health_of(the.context, "opencl:0").missed_deadlines, missed + 1);
        assert_refused(qrt_device_revive(the.context, "opencl:0"), QRT_ERR_DEVICE, "not finished");

        uint8_t *output = qrt_tensor_describe(the.output)->data;
        memset(output, 0xA5, bytes_of(the.output));
        assert_int_equal(driver.calls_that_would_hang, 0);
        assert_succeeds(qrt_context_set_deadline(the.context, INFINITY));
        free_kernels();
        revive(the.context, "opencl:0");
        revive(the.context, "opencl:1");
        for (size_t i = 0; i < bytes_of(the.output); i++)
            assert_int_equal(output[i], 0xA5);
        check_request(s, spread ? "cpu" : "opencl:0");
        assert_int_equal(the.log_lines, 1 + spread);
        tear_down(state);
        *state = NULL;
    }
}

static void hang_and_release_everything(void **state)
{
    qrt_stream *s = set_up_warm(state, "opencl:0", false);
    assert_refused(qrt_context_set_deadline(the.context, 0), QRT_ERR_ARGUMENT, "deadline is 0");
    assert_succeeds(qrt_context_set_deadline(the.context, SHORT_DEADLINE));
    hold_kernels();
    assert_refused(request(s), QRT_ERR_DEVICE, "opencl:0 missed its deadline of 0.05 s");
    assert_refused(request(s), QRT_ERR_DEVICE, "opencl:0 has not finished the work that missed");
    close_stream(state);
    *state = NULL;
    assert_int_equal(driver.calls_that_would_hang, 0);
}

static void what_a_hung_device_held_is_freed_when_it_wakes(void **state)
{
    const long live = faults.live;
    hang_and_release_everything(state);
    assert_true(faults.live > live);
    free_kernels();
    /* On a busy machine, closing the queue may miss the short deadline once more. */
    for (int tries = 0; faults.live != live && tries < PATIENCE_MS; tries++) {
        qrt_context *context = context_with_gpus(1);
        revive(context, "opencl:0");
        qrt_context_release(context);
        usleep(1000);
    }
    assert_int_equal(faults.live, live);
}

/* This one is last: the program must then exit with the kernel still held. */
static void a_named_device_that_hangs_is_an_error_and_lets_the_process_exit(void **state)
{
    hang_and_release_everything(state);
}

#define FAULT_TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest tests[] = {
        FAULT_TEST(a_warm_op_makes_nothing_new),
        FAULT_TEST(an_upload_overlaps_the_kernel_before_it),
        FAULT_TEST(both_gpus_and_the_cpu_have_their_parts_at_once),
        FAULT_TEST(a_chain_that_fails_at_the_wait_is_run_again_on_the_cpu),
        FAULT_TEST(work_on_data_that_only_the_device_had_is_an_error),
        FAULT_TEST(a_failed_upload_is_not_tried_by_every_call),
        FAULT_TEST(a_hung_device_costs_no_request_and_writes_nothing_later),
        FAULT_TEST(a_session_leaves_a_hung_device_and_returns_to_it),
        FAULT_TEST(a_session_spreads_tables_that_fit_no_device),
        FAULT_TEST(lookups_that_fit_one_at_a_time_share_the_devices),
        FAULT_TEST(a_group_that_finds_room_later_may_fail_there),
        FAULT_TEST(what_a_hung_device_held_is_freed_when_it_wakes),
        cmocka_unit_test(a_named_device_that_hangs_is_an_error_and_lets_the_process_exit),
    };
    return run_keeping_devices(tests);
}
