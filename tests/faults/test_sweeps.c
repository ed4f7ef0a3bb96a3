/* The Nth allocation or driver call of a server's work fails, for every N, once and for good. */
#include "../unit/support_groups.h"
#include "injection.h"

#include <string.h>

enum { TABLES = 3, ROWS = 64, BATCH = 4, WIDTH = TABLES * GROUP_DIM };

typedef struct job job;
struct job {
    qrt_status (*run)(const job *j, void *result);
    qrt_context *context; /* NULL if the job makes its own. */
    const char *device;
    qrt_tensor *packed[TABLES], *batch[2];
};

#define RESULT_BYTES sizeof(float[BATCH][WIDTH])

#define THEN(call) (status = status == QRT_OK ? (call) : status)

static qrt_status make_group(const job *j, qrt_op **group)
{
    qrt_table *tables[TABLES] = {0};
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < TABLES; i++)
        THEN(qrt_table_from_packed(j->packed[i], QRT_PARAMS(qrt_packed_params, .dtype = QRT_UINT8),
                                   &tables[i]));
    THEN(qrt_table_group_create(tables, TABLES,
                                QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), group));
    for (size_t i = 0; i < TABLES; i++)
        qrt_table_release(tables[i]);
    return status;
}

/* Two ops with no wait between them, and a copy of the result. */
static qrt_status run_chain(const job *j, void *result)
{
    qrt_stream *s = NULL;
    qrt_op *group = NULL, *quantize = NULL;
    qrt_tensor *sums = NULL, *codes = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(make_group(j, &group));
    THEN(qrt_quantize_create(QRT_UINT8, &(qrt_qparams){.scale = 4, .zero_point = 128}, &quantize));
    THEN(qrt_op_enqueue(s, group, j->batch, 2, &sums));
    THEN(qrt_op_enqueue(s, quantize, &sums, 1, &codes));
    THEN(qrt_tensor_read(s, codes, result, sizeof(uint8_t[BATCH][WIDTH])));
    qrt_tensor_release(codes);
    qrt_tensor_release(sums);
    qrt_op_release(quantize);
    qrt_op_release(group);
    qrt_stream_release(s);
    return status;
}

/* One request into the caller's memory. */
static qrt_status serve_group(const job *j, qrt_context *context, bool warms_up, void *result)
{
    qrt_stream *s = NULL;
    qrt_op *group = NULL;
    qrt_tensor *sums = NULL;
    qrt_status status = qrt_stream_create(context, j->device, &s);
    THEN(make_group(j, &group));
    if (warms_up)
        THEN(qrt_op_warm_up(s, group, j->batch, 2));
    THEN(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2,
                                    .shape = (const int64_t[]){BATCH, WIDTH}),
                         result, &sums));
    THEN(qrt_op_run(s, group, j->batch, 2, &sums));
    qrt_tensor_release(sums);
    qrt_op_release(group);
    qrt_stream_release(s);
    return status;
}

static qrt_status run_group(const job *j, void *result)
{
    return serve_group(j, j->context, false, result);
}

static qrt_status run_warm_group(const job *j, void *result)
{
    return serve_group(j, j->context, true, result);
}

/* With devices of its own, so that it creates their contexts and builds their programs. */
static qrt_status run_from_scratch(const job *j, void *result)
{
    qrt_context *context = context_with_gpus(1);
    const qrt_status status = serve_group(j, context, false, result);
    qrt_context_release(context);
    return status;
}

/* Tables and tensors of 2 MiB and more are mapped. */
static qrt_status run_large(const job *j, void *result)
{
    static const int64_t shape[] = {1024, 512};
    qrt_stream *s = NULL;
    qrt_table *table = NULL;
    qrt_tensor *weights = NULL, *rows = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2, .shape = shape), &weights));
    if (weights)
        memset(qrt_tensor_describe(weights)->data, 0x3F, bytes_of(weights));
    THEN(
        qrt_table_quantize(s, weights, QRT_PARAMS(qrt_table_params, .dtype = QRT_FLOAT32), &table));
    THEN(qrt_table_dequantize(s, table, &rows));
    if (rows)
        memcpy(result, qrt_tensor_describe(rows)->data, RESULT_BYTES);
    qrt_tensor_release(rows);
    qrt_tensor_release(weights);
    qrt_table_release(table);
    qrt_stream_release(s);
    return status;
}

static void count_line(void *user, const char *message)
{
    *(uint64_t *)user += strstr(message, "cpu takes over from opencl:") == message;
}

static job make_job(qrt_status (*run)(const job *, void *), qrt_context *context,
                    const char *device)
{
    job j = {run, context, device, {0}, {0}};
    for (size_t i = 0; i < TABLES; i++) {
        assert_succeeds(qrt_table_to_packed(keep_table(random_table(i, ROWS, GROUP_DIM)),
                                            QRT_LAYOUT_NATIVE, 0, &j.packed[i]));
        keep(j.packed[i]);
    }
    random_batch(ROWS, (const int[]){3, 2, 1}, TABLES, BATCH, j.batch);
    return j;
}

static void revive_all(qrt_context *context)
{
    for (size_t i = 2; context && i < qrt_device_count(context); i++)
        assert_succeeds(qrt_device_revive(context, qrt_device_describe(context, i)->name));
}

/* Under "auto" no driver fault may show. Any other may, as the error that fits it. */
static void check_failure(const job *j, const injection *kind, qrt_status status)
{
    const bool of_driver = kind->only[0] == 'c';
    if (!faults.has_struck || (of_driver && strcmp(j->device, "auto") == 0))
        assert_succeeds(status);
    else if (of_driver)
        assert_refused(status, kind->breaks_device ? QRT_ERR_DEVICE : QRT_ERR_MEMORY, j->device);
    else
        assert_refused(status, QRT_ERR_MEMORY, "memory");
}

/* Returns how many calls the job makes. */
static long sweep(const job *j, injection kind)
{
    uint8_t wanted[RESULT_BYTES] = {0}, got[RESULT_BYTES];
    job elsewhere = *j;
    elsewhere.device = "reference";
    assert_succeeds(j->run(&elsewhere, wanted));
    /* The devices keep their programs, which must not count as leaks. One may lack the room. */
    for (size_t i = 2; j->context && i < qrt_device_count(j->context); i++) {
        elsewhere.device = qrt_device_describe(j->context, i)->name;
        j->run(&elsewhere, got);
    }
    revive_all(j->context);
    assert_succeeds(j->run(j, got));
    kind.live = faults.live;
    for (bool struck = true; struck;) {
        revive_all(j->context);
        memset(got, 0, sizeof got);
        kind.countdown++;
        faults = kind;
        const qrt_status status = j->run(j, got);
        if (status == QRT_OK)
            assert_memory_equal(got, wanted, sizeof got);
        else
            check_failure(j, &kind, status);
        struck = faults.has_struck;
        clear_faults();
        assert_int_equal(faults.live, kind.live);
    }
    return kind.countdown - 1;
}

static void sweep_every_kind(const job *j)
{
    uint64_t lines = 0;
    assert_succeeds(qrt_context_set_log(j->context, count_line, &lines));
    for (int for_good = 0; for_good < 2; for_good++) {
        assert_true(sweep(j, (injection){.only = "alloc", .for_good = for_good}) > 10);
        if (strcmp(j->device, "cpu") != 0)
            assert_true(sweep(j, (injection){.only = "cl",
                                             .for_good = for_good,
                                             .breaks_device = for_good}) > 30);
    }
    uint64_t fallbacks = 0;
    for (size_t i = 2; i < qrt_device_count(j->context); i++)
        fallbacks += health_of(j->context, qrt_device_describe(j->context, i)->name).fallbacks;
    assert_int_equal(lines, fallbacks);
    assert_int_equal(lines > 30, strcmp(j->device, "auto") == 0);
}

static void sweep_job(qrt_status (*run)(const job *, void *), const char *device, uint64_t budget)
{
    qrt_context *context = context_with_gpus(strcmp(device, "cpu") == 0 ? 0 : 2);
    assert_succeeds(qrt_device_set_table_budget(context, NULL, budget));
    const job j = make_job(run, context, device);
    sweep_every_kind(&j);
    qrt_context_release(context);
}

static void a_chain_under_auto(void **state)
{
    (void)state;
    sweep_job(run_chain, "auto", QRT_DEFAULT_BUDGET);
}

static void a_chain_on_a_named_device(void **state)
{
    (void)state;
    sweep_job(run_chain, "opencl:0", QRT_DEFAULT_BUDGET);
}

static void a_warm_up_and_a_request(void **state)
{
    (void)state;
    sweep_job(run_warm_group, "cpu", QRT_DEFAULT_BUDGET);
    sweep_job(run_warm_group, "auto", QRT_DEFAULT_BUDGET);
}

static void a_group_on_two_devices_and_the_cpu(void **state)
{
    (void)state;
    sweep_job(run_group, "auto", (uint64_t)ROWS * GROUP_ROW_BYTES);
}

static void mapped_memory(void **state)
{
    (void)state;
    qrt_context *context = context_with_gpus(0);
    const job j = make_job(run_large, context, "cpu");
    for (int for_good = 0; for_good < 2; for_good++)
        assert_true(sweep(&j, (injection){.only = "alloc by mmap", .for_good = for_good}) >= 3);
    qrt_context_release(context);
}

static void contexts_and_programs(void **state)
{
    (void)state;
    static const char *const calls[] = {"clCreateContext", "clCreateProgram", "clBuildProgram"};
    for (size_t i = 0; i < 2 * LENGTH(calls); i++) {
        const job j = make_job(run_from_scratch, NULL, i % 2 ? "auto" : "opencl:0");
        const injection kind = {.only = calls[i / 2], .for_good = i % 2, .breaks_device = true};
        assert_true(sweep(&j, kind) >= 1);
    }
}

static int tear_down(void **state)
{
    clear_faults();
    return close_stream(state);
}

#define SWEEP(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest from_scratch[] = {SWEEP(contexts_and_programs)};
    const struct CMUnitTest tests[] = {
        SWEEP(a_chain_under_auto),      SWEEP(a_chain_on_a_named_device),
        SWEEP(a_warm_up_and_a_request), SWEEP(a_group_on_two_devices_and_the_cpu),
        SWEEP(mapped_memory),
    };
    const int failures = cmocka_run_group_tests(from_scratch, NULL, NULL);
    return failures + run_keeping_devices(tests);
}
