/* Where ops run. A cost profile makes the OpenCL device look like a GPU. */
#include "runtime/stream/stream.h"
#include "support_files.h"

#include <stdlib.h>
#include <string.h>

static const char gpu_profile[] =
    "{\"opencl:0\": {\"launch_seconds\": 15e-6, \"transfer_seconds\": 10e-6,"
    " \"transfer_bytes_per_second\": 10e9, \"memory_bytes_per_second\": 2e12,"
    " \"rows_per_second\": 1e10, \"values_per_second\": 5e12}}";

/* Replaces the test's stream with one on "auto", under these settings. */
static qrt_stream *auto_stream(void **state, const char *profile, const char *forced)
{
    stream_of(state);
    void *scratch;
    assert_int_equal(enter_scratch(&scratch), 0);
    write_file("profile.json", profile, strlen(profile));
    setenv("QRT_PROFILE", "profile.json", 1);
    setenv("QRT_DEVICE", forced, 1);
    qrt_context *context;
    const qrt_status status =
        qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 1), &context);
    unsetenv("QRT_PROFILE");
    unsetenv("QRT_DEVICE");
    assert_int_equal(leave_scratch(&scratch), 0);
    if (status != QRT_OK)
        return NULL;
    assume_avx2_speed(context);
    qrt_stream_release(*state);
    qrt_stream *stream;
    assert_succeeds(qrt_stream_create(context, "auto", &stream));
    qrt_context_release(context);
    return *state = stream;
}

static void assert_ran_on(qrt_stream *s, const char *device, const char *why)
{
    qrt_placement placement;
    assert_succeeds(qrt_stream_placement(s, &placement));
    assert_string_equal(placement.device, device);
    if (!strstr(placement.reason, why))
        fail_msg("the reason is \"%s\", without \"%s\"", placement.reason, why);
}

static qrt_tensor *gather(qrt_stream *s, int64_t bags)
{
    const qrt_table *table = table_of(s, normal_values(1, 4, 128), 4, 128, QRT_UINT4);
    qrt_tensor *indices = tensor_over(QRT_INT32, NULL, SHAPE(bags, 100)), *out = NULL;
    memset(qrt_tensor_describe(indices)->data, 0, (size_t)bags * 100 * sizeof(int32_t));
    assert_succeeds(qrt_embedding_bag(s, table, NULL, indices, NULL, NULL, &out));
    return keep(out);
}

static void normalize(qrt_stream *s, int64_t rows, const char *input_device)
{
    qrt_tensor *codes = tensor_over(QRT_UINT8, NULL, SHAPE(rows, 1)), *x, *out = NULL;
    memset(qrt_tensor_describe(codes)->data, 1, (size_t)rows);
    assert_succeeds(qrt_tensor_to(s, quantized(codes, 1, 0), input_device, &x));
    assert_succeeds(
        qrt_batch_norm(s, keep(x),
                       QRT_PARAMS(qrt_batch_norm_params, .channels = 1, .mean = (float[]){0},
                                  .var = (float[]){1}, .out_scale = 1),
                       &out));
    keep(out);
}

static void large_gathers_go_to_a_gpu_and_stay_there(void **state)
{
    qrt_stream *s = auto_stream(state, gpu_profile, "");
    assert_string_equal(qrt_tensor_describe(gather(s, 1))->device, "cpu");
    assert_ran_on(s, "cpu", "us on opencl:0, with transfers");
    assert_string_equal(qrt_tensor_describe(gather(s, 1000))->device, "opencl:0");
    assert_ran_on(s, "opencl:0", "predicted");
}

static void batch_norm_goes_to_a_gpu_when_the_transfers_allow(void **state)
{
    qrt_stream *s = auto_stream(state, gpu_profile, "");
    normalize(s, 1 << 22, "opencl:0");
    assert_ran_on(s, "opencl:0", "predicted");
    normalize(s, 1 << 22, "cpu");
    assert_ran_on(s, "cpu", "with transfers");
    s = auto_stream(state,
                    "{\"opencl:0\": {\"transfer_bytes_per_second\": 50e9, "
                    "\"memory_bytes_per_second\": 2e12, \"values_per_second\": 5e12}}",
                    "");
    normalize(s, 1 << 22, "cpu");
    assert_ran_on(s, "opencl:0", "predicted");
    normalize(s, 1000, "cpu");
    assert_ran_on(s, "cpu", "predicted");
}

static void small_work_starts_no_driver(void **state)
{
    qrt_stream *s = auto_stream(state, "{}", "");
    gather(s, 1);
    assert_ran_on(s, "cpu", "less than any GPU's launch");
}

static void a_profile_can_be_loaded_into_a_running_context(void **state)
{
    qrt_stream *s = auto_stream(state, "{}", "");
    void *scratch;
    assert_int_equal(enter_scratch(&scratch), 0);
    const char *slow_cpu = "{\"cpu\": {\"values_per_second\": 1}}";
    write_file("slow.json", slow_cpu, strlen(slow_cpu));
    assert_refused(qrt_context_load_profile(s->context, "absent.json"), QRT_ERR_IO, "absent.json");
    assert_succeeds(qrt_context_load_profile(s->context, "slow.json"));
    assert_int_equal(leave_scratch(&scratch), 0);
    gather(s, 1000);
    assert_ran_on(s, "opencl:0", "");
}

static void an_opencl_device_that_is_the_cpu_loses(void **state)
{
    qrt_context *context;
    stream_of(state);
    assert_succeeds(qrt_context_create(NULL, &context));
    const qrt_device_kind kind = qrt_device_describe(context, 2)->kind;
    qrt_context_release(context);
    if (kind != QRT_DEVICE_CPU)
        skip();
    qrt_stream *s = auto_stream(state, "{}", "");
    assert_int_not_equal(qrt_device_count(s->context), 0); /* Starts the drivers. */
    gather(s, 1000);
    assert_ran_on(s, "cpu", "on opencl:0");
}

static void qrt_device_stands_in_for_auto_alone(void **state)
{
    qrt_stream *s = auto_stream(state, "{}", "reference");
    gather(s, 1);
    assert_ran_on(s, "reference", "QRT_DEVICE");
    assert_succeeds(qrt_stream_set_device(s, "cpu"));
    gather(s, 1);
    assert_ran_on(s, "cpu", "named by the caller");
    assert_null(auto_stream(state, "{}", "gpu"));
    assert_non_null(strstr(qrt_last_error(), "QRT_DEVICE: the device is \"gpu\""));
}

static void a_missing_device_is_an_error(void **state)
{
    qrt_stream *s = stream_of(state);
    assert_refused(qrt_stream_set_device(s, "opencl:99"), QRT_ERR_DEVICE, "");
    assert_refused(qrt_stream_set_device(s, "opencl:"), QRT_ERR_ARGUMENT, "devices are named");
    gather(s, 1);
    assert_ran_on(s, "cpu", "named by the caller");
}

static void a_bad_profile_is_refused(void **state)
{
    const char *const cases[][2] = {
        {"{", "line 1"},
        {"[]", "keyed by device"},
        {"{\"cpu\": {\"speed\": 1}}", "\"speed\" of cpu"},
        {"{\"cpu\": {\"rows_per_second\": -1}}", "rows_per_second is -1"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_null(auto_stream(state, cases[i][0], ""));
        assert_non_null(strstr(qrt_last_error(), cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(large_gathers_go_to_a_gpu_and_stay_there, "opencl:0"),
        DEVICE_TEST(batch_norm_goes_to_a_gpu_when_the_transfers_allow, "opencl:0"),
        DEVICE_TEST(an_opencl_device_that_is_the_cpu_loses, "opencl:0"),
        DEVICE_TEST(a_profile_can_be_loaded_into_a_running_context, "opencl:0"),
        DEVICE_TEST(small_work_starts_no_driver, "cpu"),
        DEVICE_TEST(qrt_device_stands_in_for_auto_alone, "cpu"),
        DEVICE_TEST(a_missing_device_is_an_error, "cpu"),
        DEVICE_TEST(a_bad_profile_is_refused, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
