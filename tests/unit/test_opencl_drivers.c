/* The ways of GPU drivers, played by whatever driver is here. */
#include "interpose.h"
#include "support_files.h"
#include "support_graphs.h"
#include "support_groups.h"

#include "backends/opencl/opencl.h"
#include "runtime/stream/stream.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct pretence {
    cl_uint vendor, units; /* A vendor makes the device a GPU. */
    cl_device_fp_config lacking;
    bool lacks_float64;
    const char *refused_source; /* Programs with this text do not build, and log nothing. */
    cl_int launch_error, wait_error;
    size_t most_items;
    cl_ulong kernel_nanoseconds; /* If not 0, kernels take that long, and do nothing. */
    int refusals, launches, contexts;
} driver;

INTERPOSED cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name,
                                  size_t param_value_size, void *param_value,
                                  size_t *param_value_size_ret)
{
    const cl_int result = REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                                param_value_size_ret);
    if (param_name == CL_DEVICE_SINGLE_FP_CONFIG)
        *(cl_device_fp_config *)param_value &= ~driver.lacking;
    if (param_name == CL_DEVICE_DOUBLE_FP_CONFIG && driver.lacks_float64)
        *(cl_device_fp_config *)param_value = 0;
    if (param_name == CL_DEVICE_VENDOR_ID && driver.vendor)
        *(cl_uint *)param_value = driver.vendor;
    if (param_name == CL_DEVICE_TYPE && driver.vendor)
        *(cl_device_type *)param_value = CL_DEVICE_TYPE_GPU;
    if (param_name == CL_DEVICE_MAX_COMPUTE_UNITS && driver.units)
        *(cl_uint *)param_value = driver.units;
    return result;
}

INTERPOSED cl_context clCreateContext(const cl_context_properties *properties, cl_uint num_devices,
                                      const cl_device_id *devices,
                                      void(CL_CALLBACK *pfn_notify)(const char *, const void *,
                                                                    size_t, void *),
                                      void *user_data, cl_int *errcode_ret)
{
    driver.contexts++;
    return REAL(clCreateContext)(properties, num_devices, devices, pfn_notify, user_data,
                                 errcode_ret);
}

INTERPOSED cl_int clBuildProgram(cl_program program, cl_uint num_devices,
                                 const cl_device_id *device_list, const char *options,
                                 void(CL_CALLBACK *pfn_notify)(cl_program, void *), void *user_data)
{
    static char source[1 << 18];
    assert_int_equal(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL), 0);
    if (!driver.refused_source || !strstr(source, driver.refused_source))
        return REAL(clBuildProgram)(program, num_devices, device_list, options, pfn_notify,
                                    user_data);
    driver.refusals++;
    return CL_BUILD_PROGRAM_FAILURE;
}

INTERPOSED cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel,
                                         cl_uint work_dim, const size_t *global_work_offset,
                                         const size_t *global_work_size,
                                         const size_t *local_work_size,
                                         cl_uint num_events_in_wait_list,
                                         const cl_event *event_wait_list, cl_event *event)
{
    driver.launches++;
    if (driver.launch_error)
        return driver.launch_error;
    if (driver.most_items && global_work_size[0] > driver.most_items)
        return CL_INVALID_GLOBAL_WORK_SIZE;
    if (driver.kernel_nanoseconds)
        return clEnqueueMarkerWithWaitList(command_queue, 0, NULL, event);
    return REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                        global_work_size, local_work_size, num_events_in_wait_list,
                                        event_wait_list, event);
}

INTERPOSED cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name,
                                          size_t param_value_size, void *param_value,
                                          size_t *param_value_size_ret)
{
    if (!driver.kernel_nanoseconds)
        return REAL(clGetEventProfilingInfo)(event, param_name, param_value_size, param_value,
                                             param_value_size_ret);
    *(cl_ulong *)param_value =
        param_name == CL_PROFILING_COMMAND_END ? driver.kernel_nanoseconds : 0;
    return CL_SUCCESS;
}

INTERPOSED cl_int clFinish(cl_command_queue command_queue)
{
    const cl_int result = REAL(clFinish)(command_queue);
    return driver.wait_error ? driver.wait_error : result;
}

static char logged[4096];

static void log_line(void *user, const char *message)
{
    (void)user;
    const size_t used = strlen(logged);
    (void)snprintf(logged + used, sizeof logged - used, "%s\n", message);
}

/* Skips the test if there is no device. The devices are found anew by the next context. */
static void pretend(struct pretence what)
{
    driver = (struct pretence){0};
    qrt_context_release(context_with_gpus(1));
    driver = what;
    logged[0] = '\0';
}

/* Under "auto" it prefers opencl:0, and has no other OpenCL device to turn to. */
static qrt_stream *stream_on(const char *device)
{
    qrt_context *context = context_with_gpus(1);
    qrt_stream *s;
    for (size_t i = QRT_FIRST_OPENCL_INDEX + 1; i < qrt_device_count(context); i++)
        context->failed[i] = true;
    assert_succeeds(qrt_context_set_log(context, log_line, NULL));
    assert_succeeds(qrt_stream_create(context, device, &s));
    qrt_context_release(context);
    return s;
}

static int finish(void **state)
{
    driver = (struct pretence){0};
    return close_stream(state);
}

static const char *latest_device(const qrt_stream *s)
{
    qrt_placement placement;
    assert_succeeds(qrt_stream_placement(s, &placement));
    return placement.device;
}

/* These two ops are in different programs. */
static qrt_status cast(qrt_stream *s)
{
    uint16_t half = 0;
    qrt_tensor *out = tensor_over(QRT_FLOAT16, &half, SHAPE(1));
    QRT_TRY(qrt_cast(s, FLOATS(1.5f), QRT_FLOAT16, &out));
    assert_int_equal(half, 0x3E00);
    return QRT_OK;
}

static qrt_status multiply(qrt_stream *s)
{
    float three = 3, product = 0;
    qrt_tensor *x = tensor_over(QRT_FLOAT32, &three, SHAPE(1, 1, 1));
    qrt_tensor *out = tensor_over(QRT_FLOAT32, &product, SHAPE(1, 1, 1));
    QRT_TRY(qrt_bmm(s, x, x, &out));
    assert_true(product == 9);
    return QRT_OK;
}

static void a_program_that_does_not_build_disables_only_its_own_ops(void **state)
{
    pretend((struct pretence){.refused_source = "multiply_batches"});
    qrt_stream *s = *state = stream_on("auto");
    for (int i = 0; i < 3; i++) {
        assert_succeeds(multiply(s));
        assert_string_equal(latest_device(s), "cpu");
        assert_succeeds(cast(s));
        assert_string_equal(latest_device(s), "opencl:0");
    }
    assert_int_equal(driver.refusals, 1);
    assert_non_null(strstr(logged, "could not compile multiply_batches"));
    assert_int_equal(health_of(s->context, "opencl:0").fallbacks, 1);
    assert_false(health_of(s->context, "opencl:0").failed);

    driver.refused_source = NULL;
    assert_succeeds(qrt_device_revive(s->context, "opencl:0"));
    assert_succeeds(multiply(s));
    assert_string_equal(latest_device(s), "opencl:0");
}

static void a_session_keeps_the_device_for_its_other_nodes(void **state)
{
    pretend((struct pretence){.refused_source = "multiply_batches"});
    qrt_stream *s = *state = stream_on("auto");
    uint64_t seed = 1;
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 4, 4");
    const qrt_value product = NODE("bmm", VALUES(x, x));
    qrt_session *session = session_of(finish_graph(NODE("relu", VALUES(product))), s);
    qrt_tensor *input = small_integers(&seed, SHAPE(2, 4, 4));
    for (int i = 0; i < 3; i++)
        assert_same_values(s, CALL(session, input), evaluate_graph((int64_t[]){2}, &input, 0));
    assert_int_equal(driver.refusals, 1);
    assert_int_equal(driver.launches, 2); /* The CPU ran the whole of the first request. */
    release_graph(NULL);
}

static void a_device_without_float64_leaves_it_to_the_cpu(void **state)
{
    pretend((struct pretence){.lacks_float64 = true});
    qrt_stream *s = *state = stream_on("auto"), *named;
    int64_t id = 987654321;
    double wide = 0;
    qrt_tensor *x = tensor_over(QRT_INT64, &id, SHAPE(1));
    qrt_tensor *y = tensor_over(QRT_FLOAT64, &wide, SHAPE(1));
    assert_succeeds(qrt_cast(s, x, QRT_FLOAT64, &y));
    assert_succeeds(qrt_elementwise(s, "add", y, y, NULL, &y));
    assert_true(wide == 1975308642);
    qrt_placement placement;
    assert_succeeds(qrt_stream_placement(s, &placement));
    assert_string_equal(placement.device, "cpu");
    assert_non_null(strstr(placement.reason, "has no float64"));
    assert_succeeds(cast(s));
    assert_string_equal(latest_device(s), "opencl:0");
    assert_succeeds(qrt_stream_create(s->context, "opencl:0", &named));
    assert_refused(qrt_cast(named, x, QRT_FLOAT64, &y), QRT_ERR_UNSUPPORTED, "has no float64");
    qrt_stream_release(named);
}

static void an_empty_log_from_nvidia_names_its_missing_compiler(void **state)
{
    if (dlopen("libnvidia-nvvm.so.4", RTLD_LAZY))
        return; /* This machine has the whole driver. */
    pretend(
        (struct pretence){.vendor = QRT_CL_NVIDIA, .refused_source = "", .kernel_nanoseconds = 1});
    qrt_stream *s = *state = stream_on("opencl:0");
    assert_refused(cast(s), QRT_ERR_DEVICE, "needs libnvidia-nvvm.so.4");
}

static void a_skipped_device_is_explained(void **state)
{
    (void)state;
    pretend((struct pretence){.lacking = CL_FP_DENORM});
    qrt_context *context;
    qrt_stream *s;
    assert_succeeds(qrt_context_create(NULL, &context));
    assert_succeeds(qrt_context_set_log(context, log_line, NULL));
    assert_non_null(strstr(qrt_skipped_devices(context), "is skipped: its driver flushes float32"));
    assert_int_equal(qrt_device_count(context), QRT_FIRST_OPENCL_INDEX);
    assert_refused(qrt_stream_create(context, "opencl:0", &s), QRT_ERR_DEVICE, "flushes float32");
    assert_string_equal(logged, qrt_skipped_devices(context));
    assert_string_equal(qrt_skipped_devices(NULL), "");
    qrt_context_release(context);
}

static void out_of_resources_means_memory_only_when_intel_is_given_work(void **state)
{
    static const struct {
        cl_uint vendor;
        bool in_wait, is_broken;
    } cases[] = {
        {QRT_CL_INTEL, false, false}, {QRT_CL_INTEL, true, true}, {QRT_CL_NVIDIA, false, true}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        pretend((struct pretence){.vendor = cases[i].vendor, .kernel_nanoseconds = 1});
        qrt_stream *s = *state = stream_on("auto");
        driver.kernel_nanoseconds = 0;
        *(cases[i].in_wait ? &driver.wait_error : &driver.launch_error) = CL_OUT_OF_RESOURCES;
        assert_succeeds(cast(s));
        assert_int_equal(health_of(s->context, "opencl:0").fallbacks, 1);
        assert_int_equal(health_of(s->context, "opencl:0").failed, cases[i].is_broken);
        assert_int_equal(!strstr(logged, "out of memory"), cases[i].is_broken);
        finish(state);
        *state = NULL;
    }
}

/* As the second device has them, if there is one, in a new context. */
static qrt_costs costs_of(struct pretence gpu)
{
    qrt_context *context;
    pretend(gpu);
    assert_succeeds(qrt_context_create(NULL, &context));
    const size_t count = qrt_device_count(context);
    assert_int_equal(driver.contexts, 0);
    qrt_costs_of(context, context->devices[QRT_FIRST_OPENCL_INDEX]);
    const qrt_costs costs =
        *qrt_costs_of(context, context->devices[QRT_FIRST_OPENCL_INDEX + (count > 3)]);
    if (context->models[QRT_FIRST_OPENCL_INDEX + 1] == QRT_FIRST_OPENCL_INDEX)
        assert_true(driver.contexts <= 1); /* The two are identical, so one was measured. */
    qrt_context_release(context);
    return costs;
}

static void assert_rates(qrt_costs got, qrt_costs base, double factor)
{
    assert_true(fabs(got.memory_bytes_per_second / base.memory_bytes_per_second - factor) < 1e-9);
    assert_true(fabs(got.rows_per_second / base.rows_per_second - factor) < 1e-9);
    assert_true(fabs(got.values_per_second / base.values_per_second - factor) < 1e-9);
}

static void a_gpus_rates_follow_its_clock_and_not_its_units(void **state)
{
    (void)state;
    struct pretence gpu = {.vendor = QRT_CL_INTEL, .units = 32, .kernel_nanoseconds = 1000000};
    const qrt_costs first = costs_of(gpu);
    gpu.units = 512;
    assert_rates(costs_of(gpu), first, 1);
    gpu.kernel_nanoseconds /= 4;
    assert_rates(costs_of(gpu), first, 4);

    setenv("QRT_CACHE_DIR", "cache", 1);
    gpu.launch_error = CL_INVALID_OPERATION;
    assert_true(costs_of(gpu).memory_bytes_per_second <= 100e9); /* A default, which is not kept. */
    gpu.launch_error = CL_SUCCESS;
    assert_rates(costs_of(gpu), first, 4);
    gpu.kernel_nanoseconds *= 100;
    assert_rates(costs_of(gpu), first, 4);
    assert_int_equal(driver.contexts, 0);
    setenv("QRT_CACHE_DIR", "off", 1);

    /* The kernels themselves run too. */
    const qrt_costs real = costs_of((struct pretence){.vendor = QRT_CL_INTEL});
    assert_true(isfinite(real.rows_per_second) && real.rows_per_second > 0);
    assert_int_equal(driver.launches, 12 * driver.contexts);
    assert_true(driver.contexts > 0);
    driver = (struct pretence){0};
}

static void assert_as_oracle(qrt_stream *s, qrt_op *op, qrt_tensor *a, qrt_tensor *b)
{
    qrt_tensor *inputs[] = {a, b}, *got = NULL;
    assert_succeeds(qrt_op_run(s, keep_op(op), inputs, b ? 2 : 1, &got));
    assert_same_elements(s, keep(got), by_the_oracle(op, inputs, b ? 2 : 1));
}

/* Kernels find their work by item or by group. */
static void a_long_range_is_cut_into_launches(void **state)
{
    pretend((struct pretence){.most_items = 256});
    qrt_stream *s = *state = stream_on("opencl:0");
    ((qrt_cl_device *)s->device)->launch_items = driver.most_items;
    float *values = normal_values(1, 150, 150);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, values, SHAPE(1, 150, 150));
    qrt_op *ops[2];
    assert_succeeds(qrt_cast_create(QRT_FLOAT16, &ops[0]));
    assert_succeeds(qrt_bmm_create(&ops[1]));
    for (size_t i = 0; i < LENGTH(ops); i++) {
        driver.launches = 0;
        assert_as_oracle(s, ops[i], x, i == 1 ? x : NULL);
        assert_true(driver.launches >= 3);
    }
}

/* Any bits but NaN's, often at the ends of the range, and often with few of them set, for ties. */
static float awkward_float(uint64_t *seed)
{
    static const uint32_t exponents[] = {0, 0, 1, 2, 24, 103, 126, 127, 128, 150, 253, 254, 255};
    uint32_t bits = (uint32_t)(uniform(seed) * 0x1p32);
    if (uniform(seed) < 0.7)
        bits = (bits & 0x807FFFFF) | exponents[(size_t)(uniform(seed) * 13)] << 23;
    if (uniform(seed) < 0.5)
        bits &= ~(0x7FFFFFu >> (int)(uniform(seed) * 4)) | (uniform(seed) < 0.5 ? 3 : 0);
    float value;
    memcpy(&value, &bits, sizeof value);
    return isnan(value) ? INFINITY : value;
}

static void assert_same_floats(const float *got, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float wanted = b ? a[i] / b[i] : sqrtf(a[i]);
        if (isnan(wanted) ? !isnan(got[i])
                          : got[i] != wanted || !signbit(got[i]) != !signbit(wanted))
            fail_msg("%a and %a give %a, not %a", a[i], b ? b[i] : 0, got[i], wanted);
    }
}

static void division_and_roots_are_exact_without_the_drivers_promise(void **state)
{
    enum { COUNT = 1 << 20 };
    static float a[COUNT], b[COUNT];
    pretend((struct pretence){.lacking = CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT});
    qrt_stream *s = *state = stream_on("opencl:0");
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        a[i] = awkward_float(&seed);
        b[i] = awkward_float(&seed);
    }
    qrt_tensor *x = tensor_over(QRT_FLOAT32, a, SHAPE(COUNT)), *quotients = NULL, *roots = NULL;
    assert_succeeds(
        qrt_elementwise(s, "div", x, tensor_over(QRT_FLOAT32, b, SHAPE(COUNT)), NULL, &quotients));
    assert_succeeds(qrt_elementwise(s, "sqrt", x, NULL, NULL, &roots));
    assert_same_floats(elements(s, keep(quotients)), a, b, COUNT);
    assert_same_floats(elements(s, keep(roots)), a, NULL, COUNT);
}

/* It comes last, since it cannot be undone. */
static void stopping_finishes_the_work_and_leaves_the_cpu(void **state)
{
    pretend((struct pretence){0});
    /* What the driver holds is never released after a stop. These keep it from looking leaked. */
    static qrt_stream *s;
    static qrt_tensor *out;
    (void)state;
    s = stream_on("opencl:0");
    qrt_op *op;
    qrt_tensor *x = FLOATS(1.5f);
    assert_succeeds(qrt_cast_create(QRT_FLOAT16, &op));
    cl_command_queue queue;
    void *context;
    assert_succeeds(qrt_opencl_handles(s, "opencl:0", &context, (void **)&queue));
    assert_succeeds(qrt_op_enqueue(s, keep_op(op), &x, 1, &out));
    cl_event after;
    assert_int_equal(clEnqueueMarkerWithWaitList(queue, 0, NULL, &after), 0);

    qrt_stop_devices();
    cl_int progress;
    assert_int_equal(
        clGetEventInfo(after, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof progress, &progress, NULL),
        0);
    assert_int_equal(progress, CL_COMPLETE);
    clReleaseEvent(after);
    assert_refused(qrt_stream_wait(s), QRT_ERR_DEVICE, "stopped");
    assert_refused(cast(s), QRT_ERR_DEVICE, "stopped");
    assert_succeeds(qrt_stream_set_device(s, "auto"));
    assert_succeeds(cast(s));
    assert_string_equal(latest_device(s), "cpu");
}

#define TEST(name) cmocka_unit_test_teardown(name, finish)

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest tests[] = {
        TEST(a_program_that_does_not_build_disables_only_its_own_ops),
        TEST(a_session_keeps_the_device_for_its_other_nodes),
        TEST(a_device_without_float64_leaves_it_to_the_cpu),
        TEST(an_empty_log_from_nvidia_names_its_missing_compiler),
        TEST(a_skipped_device_is_explained),
        TEST(out_of_resources_means_memory_only_when_intel_is_given_work),
        FILE_TEST(a_gpus_rates_follow_its_clock_and_not_its_units),
        TEST(a_long_range_is_cut_into_launches),
        TEST(division_and_roots_are_exact_without_the_drivers_promise),
        TEST(stopping_finishes_the_work_and_leaves_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
