#include "sweep.h"

#include <string.h>

static void count_line(void *user, const char *message)
{
    *(uint64_t *)user += strstr(message, "cpu takes over from opencl:") == message;
}

job make_job(job_function run, qrt_context *context, const char *device)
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
    else if (kind->breaks_device && strcmp(kind->only, "clBuildProgram") == 0)
        assert_refused(status, QRT_ERR_UNSUPPORTED, "could not compile");
    else if (of_driver)
        assert_refused(status, kind->breaks_device ? QRT_ERR_DEVICE : QRT_ERR_MEMORY, j->device);
    else
        assert_refused(status, QRT_ERR_MEMORY, "memory");
}

long sweep(const job *j, injection kind)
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

void sweep_job(job_function run, const char *device, uint64_t budget)
{
    qrt_context *context = context_with_gpus(strcmp(device, "cpu") == 0 ? 0 : 2);
    assert_succeeds(qrt_device_set_table_budget(context, NULL, budget));
    const job j = make_job(run, context, device);
    sweep_every_kind(&j);
    qrt_context_release(context);
}

int end_sweep(void **state)
{
    clear_faults();
    return close_stream(state);
}
