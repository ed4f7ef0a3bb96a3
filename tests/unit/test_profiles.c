/* Saved profiles. The times are made up, so nothing here depends on how fast anything runs. */
#include "support_files.h"

#include "runtime/stream/stream.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A context of its own, as a new process would have. */
static struct {
    void *state;
    qrt_stream *stream;
    qrt_context *context;
} app;

static void quit(void)
{
    if (app.state)
        assert_int_equal(close_stream(&app.state), 0);
    app.state = NULL;
}

static void start(const char *device)
{
    quit();
    app.state = (void *)device;
    assert_int_equal(open_stream(&app.state), 0);
    app.stream = stream_of(&app.state);
    app.context = app.stream->context;
    assume_avx2_speed(app.context);
    assert_succeeds(qrt_context_set_threads(app.context, 1));
}

static int enter(void **state)
{
    setenv("QRT_CACHE_DIR", "cache", 1);
    return enter_scratch(state);
}

static int leave(void **state)
{
    quit();
    return leave_scratch(state);
}

static qrt_placement cast_on(const char *device, int64_t count)
{
    qrt_tensor *x = tensor_over(QRT_FLOAT32, NULL, SHAPE(count)), *y = NULL;
    memset(qrt_tensor_describe(x)->data, 0, (size_t)count * sizeof(float));
    assert_succeeds(qrt_stream_set_device(app.stream, device));
    assert_succeeds(qrt_cast(app.stream, x, QRT_FLOAT16, &y));
    keep(y);
    qrt_placement placement;
    assert_succeeds(qrt_stream_placement(app.stream, &placement));
    return placement;
}

static void add_time(qrt_profile *profile, const char *device, int64_t count, double microseconds)
{
    cast_on(device, count);
    assert_succeeds(qrt_profile_add_time(profile, app.stream, microseconds * 1e-6));
}

static char saved_path[4096];

static void save(qrt_profile *profile)
{
    assert_succeeds(qrt_profile_save(profile));
    (void)snprintf(saved_path, sizeof saved_path, "%s", qrt_profile_path(profile));
    qrt_profile_release(profile);
}

/* One thread takes 10 us and 0.01 us a value. Four take half as long. */
static void calibrate_cpu(void)
{
    qrt_profile *profile;
    assert_succeeds(qrt_profile_open(app.context, "cpu", &profile));
    for (int threads = 4; threads >= 1; threads /= 4) {
        assert_succeeds(qrt_context_set_threads(app.context, threads));
        add_time(profile, "cpu", 21000, threads == 1 ? 220 : 110);
        add_time(profile, "cpu", 1000, threads == 1 ? 20 : 10);
    }
    save(profile);
}

/* 100 us for any size. A transfer takes 5 us up to 50 kB, and 105 us at 150 kB. */
static void calibrate_opencl(void)
{
    qrt_profile *profile;
    assert_succeeds(qrt_profile_open(app.context, "opencl:0", &profile));
    add_time(profile, "opencl:0", 1000, 100);
    add_time(profile, "opencl:0", 21000, 100);
    assert_succeeds(
        qrt_profile_set_costs(profile, QRT_PARAMS(qrt_costs, .transfer_seconds = 5e-6)));
    assert_succeeds(qrt_profile_add_transfer(profile, 150000, 105e-6));
    assert_succeeds(qrt_profile_add_transfer(profile, 50000, 5e-6));
    assert_succeeds(qrt_tunable_set(app.context, "opencl:0", "bag_group_size", 64));
    save(profile);
}

static void assert_cpu_takes(int64_t count, double microseconds)
{
    qrt_op *cast;
    assert_succeeds(qrt_cast_create(QRT_FLOAT16, &cast));
    cast_on("cpu", count);
    const qrt_decision *ran = &app.stream->decision;
    const double predicted =
        1e6 * qrt_predict_op_seconds(app.context, ran->device, keep_op(cast), ran->work, 0);
    if (fabs(predicted - microseconds) > 1e-6)
        fail_msg("%d values: predicted %g us, want %g", (int)count, predicted, microseconds);
}

static int bag_group_size(void)
{
    qrt_tunable tunable;
    assert_true(qrt_tunable_get(app.context, "opencl:0", 0, &tunable));
    assert_string_equal(tunable.name, "bag_group_size");
    return tunable.value;
}

static void auto_crosses_over_where_the_measured_times_do(void **state)
{
    (void)state;
    start("opencl:0");
    calibrate_cpu();
    calibrate_opencl();
    start("opencl:0");
    assert_string_equal(qrt_device_profile(app.context, 2), saved_path);
    assert_int_equal(bag_group_size(), 64);
    assert_non_null(strstr(cast_on("auto", 10).reason, "less than any GPU's launch"));
    assert_string_equal(cast_on("auto", 9900).device, "cpu");
    const qrt_placement placement = cast_on("auto", 10100);
    assert_string_equal(placement.device, "opencl:0");
    assert_string_equal(placement.reason,
                        "predicted 111.0 us on cpu and 110.0 us on opencl:0, with "
                        "transfers, by the saved profile");
    /* Its 84 kB of input take 39 us. */
    assert_non_null(strstr(cast_on("auto", 21000).reason, "144.0 us on opencl:0"));

    assert_succeeds(
        qrt_context_set_costs(app.context, "opencl:0", QRT_PARAMS(qrt_costs, .launch_seconds = 1)));
    assert_null(qrt_device_profile(app.context, 2));
    assert_string_equal(cast_on("auto", 10100).device, "cpu");
}

static void times_lie_between_the_measured_sizes_and_threads(void **state)
{
    (void)state;
    start("cpu");
    calibrate_cpu();
    start("cpu");
    cast_on("auto", 10);
    assert_int_equal(app.context->device_count, 0);
    assert_non_null(qrt_device_profile(app.context, 1));
    assert_cpu_takes(500, 10.1); /* Halfway down to the default launch of 0.2 us. */
    assert_cpu_takes(11000, 120);
    assert_cpu_takes(42000, 440);
    const double by_threads[] = {120, 80, 200.0 / 3, 60, 60};
    for (size_t i = 0; i < LENGTH(by_threads); i++) {
        assert_succeeds(qrt_context_set_threads(app.context, (int)i + 1));
        assert_cpu_takes(11000, by_threads[i]);
    }
}

static void new_times_replace_those_of_their_op_alone(void **state)
{
    (void)state;
    start("cpu");
    calibrate_cpu();
    qrt_profile *profile;
    qrt_tensor *y = NULL;
    assert_succeeds(qrt_profile_open(app.context, "cpu", &profile));
    const qrt_tensor *one = tensor_over(QRT_FLOAT32, (float[]){1}, SHAPE(1, 1, 1));
    assert_succeeds(qrt_bmm(app.stream, one, one, &y));
    keep(y);
    assert_succeeds(qrt_profile_add_time(profile, app.stream, 1));
    save(profile);
    start("cpu");
    qrt_device_count(app.context);
    assert_cpu_takes(11000, 120);

    assert_succeeds(qrt_profile_open(app.context, "cpu", &profile));
    add_time(profile, "cpu", 11000, 7);
    save(profile);
    start("cpu");
    qrt_device_count(app.context);
    assert_cpu_takes(22000, 14);
}

static void a_stale_or_damaged_profile_is_passed_over(void **state)
{
    (void)state;
    start("opencl:0");
    calibrate_opencl();
    size_t bytes;
    char *sound = (char *)read_file(saved_path, &bytes), damaged[4096];
    const char *const edits[][2] = {{"{", "["},
                                    {"\"qrt ", "\"qrt 9"},
                                    {"\"bag_group_size\":64", "\"bag_group_size\":63"},
                                    {"\"transfer_seconds\":", "\"transfer_seconds\":-"},
                                    {"\"threads\":1", "\"threads\":0"},
                                    {"\"float32\"", "\"float31\""},
                                    {"[[", "[[-"},
                                    {"\"points\":[[", "\"points\":[[-"},
                                    {"]]", ",1]]"}};
    for (size_t i = 0; i < LENGTH(edits); i++) {
        const char *at = memmem(sound, bytes, edits[i][0], strlen(edits[i][0]));
        assert_non_null(at);
        const char *rest = at + strlen(edits[i][0]);
        const int length = snprintf(damaged, sizeof damaged, "%.*s%s%.*s", (int)(at - sound), sound,
                                    edits[i][1], (int)(sound + bytes - rest), rest);
        write_file(saved_path, damaged, (size_t)length);
        start("opencl:0");
        assert_null(qrt_device_profile(app.context, 2));
        assert_int_equal(bag_group_size(), 128);
    }
    free(sound);
    calibrate_opencl();
    start("opencl:0");
    assert_non_null(qrt_device_profile(app.context, 2));
}

static void a_profile_is_for_one_driver(void **state)
{
    (void)state;
    start("cpu");
    calibrate_cpu();
    start("cpu");
    app.context->devices[QRT_CPU_INDEX]->info.driver = "another";
    assert_null(qrt_device_profile(app.context, 1));
}

/* The bags end inside a batch of rows, and the long one has two blocks. */
static void a_tuned_bag_kernel_gives_the_oracles_bits(void **state)
{
    (void)state;
    setenv("QRT_CACHE_DIR", "off", 1);
    start("opencl:0");
    assert_succeeds(qrt_tunable_set(app.context, "opencl:0", "bag_group_size", 64));
    assert_succeeds(qrt_tunable_set(app.context, "opencl:0", "bag_rows_in_flight_4_bits", 8));
    enum { ROWS = 50, DIM = 400, INDICES = 1203 };
    assert_succeeds(qrt_stream_set_device(app.stream, "cpu"));
    const qrt_table *table =
        table_of(app.stream, normal_values(1, ROWS, DIM), ROWS, DIM, QRT_UINT4);
    int32_t indices[INDICES];
    uint64_t seed = 1;
    for (size_t i = 0; i < INDICES; i++)
        indices[i] = (int32_t)(uniform(&seed) * ROWS);
    qrt_tensor *sums[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        assert_succeeds(qrt_stream_set_device(app.stream, i ? "opencl:0" : "reference"));
        assert_succeeds(qrt_embedding_bag(app.stream, table, NULL,
                                          tensor_over(QRT_INT32, indices, SHAPE(INDICES)),
                                          INT32S(0, 5, 42), NULL, &sums[i]));
        keep(sums[i]);
    }
    assert_memory_equal(elements(app.stream, sums[0]), elements(app.stream, sums[1]),
                        sizeof(float[3][DIM]));
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    start("opencl:0");
    assert_refused(qrt_tunable_set(app.context, "opencl:0", "bag_group_size", 3), QRT_ERR_ARGUMENT,
                   "bag_group_size is 3; it must be one of 128, 64, 256");
    assert_refused(qrt_tunable_set(app.context, "opencl:0", "size", 3), QRT_ERR_ARGUMENT,
                   "\"size\"");
    assert_refused(qrt_tunable_set(app.context, "cpu", "size", 3), QRT_ERR_ARGUMENT, "only opencl");
    qrt_profile *profile;
    assert_refused(qrt_profile_open(app.context, "reference", &profile), QRT_ERR_ARGUMENT, "only");
    assert_succeeds(qrt_profile_open(app.context, "cpu", &profile));
    assert_refused(qrt_profile_add_time(profile, app.stream, 1), QRT_ERR_ARGUMENT, "did not run");
    for (int64_t count = 1; count <= QRT_MAX_PROFILE_SIZES; count++)
        add_time(profile, "cpu", count, 1);
    cast_on("cpu", 100);
    assert_refused(qrt_profile_add_time(profile, app.stream, 1), QRT_ERR_ARGUMENT, "24 sizes");
    assert_refused(qrt_profile_add_time(profile, app.stream, NAN), QRT_ERR_ARGUMENT, "seconds is");
    write_file("cache", "", 0);
    assert_refused(qrt_profile_save(profile), QRT_ERR_IO, "cache/profiles/cpu-");
    qrt_profile_release(profile);
    setenv("QRT_CACHE_DIR", "off", 1);
    assert_refused(qrt_profile_open(app.context, "cpu", &profile), QRT_ERR_IO, "is \"off\"");
}

#define PROFILE_TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROFILE_TEST(auto_crosses_over_where_the_measured_times_do),
        PROFILE_TEST(times_lie_between_the_measured_sizes_and_threads),
        PROFILE_TEST(new_times_replace_those_of_their_op_alone),
        PROFILE_TEST(a_stale_or_damaged_profile_is_passed_over),
        PROFILE_TEST(a_profile_is_for_one_driver),
        PROFILE_TEST(a_tuned_bag_kernel_gives_the_oracles_bits),
        PROFILE_TEST(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
