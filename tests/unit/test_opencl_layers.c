/* The paths of the OpenCL layers that random cases seldom reach: each is forced here by changing
 * what the library knows of the device. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#ifdef QRT_HAVE_OPENCL
#include "backends/opencl/opencl.h"
#include "runtime/stream/stream.h"

#include <dlfcn.h>
#include <time.h>

/* Builds whose options hold `watched` are counted, and fail if `refused`. */
static struct {
    const char *watched;
    bool refused;
    int count;
} builds;

/* Stands before the loader's, for the library and for CLBlast. */
__attribute__((visibility("default"))) cl_int
clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list,
               const char *options, void(CL_CALLBACK *pfn_notify)(cl_program, void *),
               void *user_data)
{
    const bool watched = builds.watched && strstr(options, builds.watched);
    builds.count += watched;
    if (watched && builds.refused)
        return CL_BUILD_PROGRAM_FAILURE;
    __typeof__(clBuildProgram) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "clBuildProgram");
    return real(program, num_devices, device_list, options, pfn_notify, user_data);
}

static void watch_builds(const char *watched, bool refused)
{
    builds.watched = watched;
    builds.refused = refused;
    builds.count = 0;
}

typedef struct layer_case {
    const char *name;
    qrt_dtype in_dtype, weight_dtype;
    int64_t inputs, outputs, side; /* A side of 0 makes a linear layer. */
    int32_t groups;
} layer_case;

static const layer_case cases[] = {
    {"aligned rows", QRT_UINT8, QRT_INT8, 80, 60, 0, 1},
    {"gathered rows", QRT_INT8, QRT_INT8, 203, 126, 0, 1},
    {"dynamic rows", QRT_FLOAT32, QRT_INT8, 301, 50, 0, 1},
    {"float rows", QRT_FLOAT32, QRT_FLOAT32, 70, 33, 0, 1},
    {"aligned groups", QRT_INT8, QRT_INT8, 16, 124, 3, 2},
    {"gathered groups", QRT_UINT8, QRT_INT8, 7, 99, 3, 3},
    {"float groups", QRT_FLOAT32, QRT_FLOAT32, 5, 70, 3, 2},
    {"pointwise float groups", QRT_FLOAT32, QRT_FLOAT32, 9, 96, 1, 3},
};

static qrt_cl_device *device_of(const qrt_stream *stream)
{
    return (qrt_cl_device *)stream->device;
}

/* Floats are small integers, whose sums are exact in any order. */
static qrt_tensor *drawn(uint64_t *seed, qrt_dtype dtype, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(dtype, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++) {
        const int byte = (int)(uniform(seed) * 256);
        if (dtype == QRT_FLOAT32)
            ((float *)info->data)[i] = (float)(byte - 128);
        else
            ((uint8_t *)info->data)[i] = (uint8_t)byte;
    }
    return tensor;
}

static qrt_op *make_op(const qrt_tensor *values, int32_t groups, qrt_dtype in_dtype)
{
    const qrt_tensor_info *info = qrt_tensor_describe(values);
    qrt_weights *weights;
    qrt_op *op;
    assert_succeeds(qrt_weights_create(info->dtype == QRT_INT8 ? quantized(values, 1, 0) : values,
                                       QRT_PARAMS(qrt_weights_params, .groups = groups), &weights));
    const qrt_dense_params params = {
        .size = sizeof params, .in_dtype = in_dtype, .in_scale = 1, .in_zero_point = 5};
    const int32_t padding = info->rank == 4 ? (int32_t)info->shape[2] / 2 : 0;
    const qrt_conv2d_params window = {.size = sizeof window, .padding = {padding, padding}};
    assert_succeeds(info->rank == 4 ? qrt_conv2d_create(weights, &window, &params, &op)
                                    : qrt_linear_create(weights, &params, &op));
    qrt_weights_release(weights);
    return keep_op(op);
}

static qrt_tensor *run_on(qrt_stream *s, const char *device, const qrt_op *op, qrt_tensor *x,
                          qrt_tensor *residual)
{
    qrt_tensor *y = NULL;
    assert_succeeds(qrt_stream_set_device(s, device));
    assert_succeeds(qrt_op_run(s, op, (qrt_tensor *[]){x, residual}, 2, &y));
    return keep(y);
}

/* Two images of `height` x 25 pixels, with a residual. Returns the kernels that were launched. */
static uint64_t check_layer(qrt_stream *s, const layer_case *c, int64_t height)
{
    uint64_t seed = 1;
    const int rank = c->side ? 4 : 2;
    const int64_t images = c->side ? 2 : 50 * height;
    const qrt_op *op = make_op(
        drawn(&seed, c->weight_dtype, rank, (int64_t[]){c->outputs, c->inputs, c->side, c->side}),
        c->groups, c->in_dtype);
    qrt_tensor *x =
        drawn(&seed, c->in_dtype, rank, (int64_t[]){images, c->inputs * c->groups, height, 25});
    qrt_tensor *residual =
        drawn(&seed, QRT_FLOAT32, rank, (int64_t[]){images, c->outputs, height, 25});
    const qrt_tensor *want = run_on(s, "reference", op, x, residual);
    qrt_timing timing = {0};
    assert_succeeds(qrt_stream_set_timing(s, &timing));
    const qrt_tensor *got = run_on(s, "opencl:0", op, x, residual);
    assert_succeeds(qrt_stream_set_timing(s, NULL));
    const size_t bytes = (size_t)qrt_tensor_describe(want)->count * sizeof(float);
    if (memcmp(elements(s, got), elements(s, want), bytes) != 0)
        fail_msg("%s differ from the oracle", c->name);
    return timing.launches;
}

static void large_tiles_give_the_oracles_bits(void **state)
{
    qrt_stream *s = stream_of(state);
    device_of(s)->base.info.compute_units = 1;
    device_of(s)->has_untried_assembly = false;
    watch_builds("-DQUADS=2", false);
    for (size_t i = 0; i < LENGTH(cases); i++)
        check_layer(s, &cases[i], 5);
    assert_int_equal(builds.count, 1);

    uint64_t seed = 1;
    qrt_op *bmm;
    assert_succeeds(qrt_bmm_create(&bmm));
    qrt_tensor *a = drawn(&seed, QRT_FLOAT32, SHAPE(2, 250, 37));
    qrt_tensor *b = drawn(&seed, QRT_FLOAT32, SHAPE(2, 37, 124));
    assert_memory_equal(elements(s, run_on(s, "opencl:0", keep_op(bmm), a, b)),
                        elements(s, run_on(s, "reference", bmm, a, b)), sizeof(float[2][250][124]));
    assert_int_equal(builds.count, 2);
}

static void a_failure_in_clblast_is_a_status(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){3}, SHAPE(1, 1)), *y = NULL;
    const qrt_op *op = make_op(x, 1, QRT_FLOAT32);
    watch_builds("", true);
    const qrt_status status = qrt_op_run(s, op, &x, 1, &y);
    watch_builds(NULL, false);
    assert_refused(status, QRT_ERR_DEVICE, "CLBlastSgemmWithTempBuffer failed");
    assert_true(*(float *)elements(s, run_on(s, "opencl:0", op, x, NULL)) == 9);
}

static void pixels_past_the_scratch_go_in_slabs(void **state)
{
    qrt_stream *s = stream_of(state);
    uint64_t *largest = &device_of(s)->base.info.max_buffer_bytes;
    const uint64_t real = *largest;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const layer_case *c = &cases[i];
        if (c->weight_dtype == QRT_INT8 && c->inputs % 16 == 0)
            continue; /* These need no scratch. */
        *largest = real;
        const uint64_t whole = check_layer(s, c, 8);
        *largest =
            400 * sizeof(float) * (uint64_t)(c->outputs > c->inputs ? c->outputs : c->inputs);
        if (check_layer(s, c, 8) <= whole)
            fail_msg("%s were not cut", c->name);
    }
}

static void the_deepest_sums_are_exact(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *values = tensor_over(QRT_INT8, NULL, SHAPE(1, QRT_MAX_DEPTH));
    memset(qrt_tensor_describe(values)->data, 0x80, QRT_MAX_DEPTH);
    const qrt_op *op = make_op(values, 1, QRT_UINT8);
    for (int64_t rows = 1; rows <= 17; rows += 16) {
        qrt_tensor *x = tensor_over(QRT_UINT8, NULL, SHAPE(rows, QRT_MAX_DEPTH));
        memset(qrt_tensor_describe(x)->data, 255, (size_t)rows * QRT_MAX_DEPTH);
        const float *y = elements(s, run_on(s, "opencl:0", op, x, NULL));
        assert_true(y[rows - 1] == (float)(250 * -128 * QRT_MAX_DEPTH));
    }
}

static void weights_past_a_buffer_are_refused(void **state)
{
    qrt_stream *s = stream_of(state);
    uint64_t seed = 1;
    const qrt_op *op = make_op(drawn(&seed, QRT_INT8, SHAPE(64, 64)), 1, QRT_UINT8);
    qrt_tensor *x = drawn(&seed, QRT_UINT8, SHAPE(64)), *y = NULL;
    device_of(s)->base.info.max_buffer_bytes = 4096;
    assert_refused(qrt_op_run(s, op, &x, 1, &y), QRT_ERR_UNSUPPORTED,
                   "the weights take 4352 bytes; opencl:0 allows 4096");
}

static void assert_auto_chooses(qrt_stream *s, const qrt_op *op, qrt_tensor *x, const char *device,
                                const char *why)
{
    qrt_placement placement;
    run_on(s, "auto", op, x, NULL);
    assert_succeeds(qrt_stream_placement(s, &placement));
    assert_string_equal(placement.device, device);
    assert_non_null(strstr(placement.reason, why));
}

static void auto_is_inexact_only_when_allowed(void **state)
{
    qrt_stream *s = stream_of(state);
    assert_succeeds(
        qrt_context_set_costs(s->context, "cpu", QRT_PARAMS(qrt_costs, .launch_seconds = 1)));
    uint64_t seed = 1;
    qrt_tensor *x = drawn(&seed, QRT_FLOAT32, SHAPE(4, 8));
    const qrt_op *floats = make_op(drawn(&seed, QRT_FLOAT32, SHAPE(8, 8)), 1, QRT_FLOAT32);
    const qrt_op *dynamic = make_op(drawn(&seed, QRT_INT8, SHAPE(8, 8)), 1, QRT_FLOAT32);
    assert_auto_chooses(s, dynamic, x, "opencl:0", "predicted");
    assert_auto_chooses(s, floats, x, "cpu", "inexact");
    assert_succeeds(qrt_stream_allow_inexact(s, true));
    assert_auto_chooses(s, floats, x, "opencl:0", "predicted");
    assert_succeeds(qrt_stream_allow_inexact(s, false));
    assert_auto_chooses(s, floats, x, "cpu", "inexact");
}

static void clblast_lets_go_of_the_context(void **state)
{
    qrt_stream *s = stream_of(state);
    *state = NULL; /* It is released here, as the device's last holder. */
    qrt_weights *weights;
    qrt_op *op;
    qrt_tensor *x = tensor_over(QRT_FLOAT32, (float[]){3}, SHAPE(1, 1)), *y = NULL;
    assert_succeeds(qrt_weights_create(x, NULL, &weights));
    assert_succeeds(qrt_linear_create(weights, NULL, &op));
    assert_succeeds(qrt_op_run(s, op, &x, 1, &y));
    cl_context context = device_of(s)->context;
    assert_int_equal(clRetainContext(context), CL_SUCCESS);
    qrt_tensor_release(y);
    qrt_op_release(op);
    qrt_weights_release(weights);
    qrt_stream_release(s);
    /* A driver's threads may hold the last commands for a moment longer. */
    cl_uint references = 0;
    for (int tries = 0; references != 1 && tries < 2000; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references, NULL);
    }
    clReleaseContext(context);
    assert_int_equal(references, 1);
}
#endif

static void only_float_layers_on_opencl_are_inexact(void **state)
{
    (void)state;
    qrt_registry_row row;
    for (size_t i = 0; qrt_registry_get(i, &row); i++) {
        const bool layer = !strcmp(row.op, "linear") || !strcmp(row.op, "conv2d");
        assert_int_equal(row.inexact,
                         layer && row.dtype == QRT_FLOAT32 && !strcmp(row.backend, "opencl"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_float_layers_on_opencl_are_inexact),
#ifdef QRT_HAVE_OPENCL
        DEVICE_TEST(large_tiles_give_the_oracles_bits, "opencl:0"),
        DEVICE_TEST(a_failure_in_clblast_is_a_status, "opencl:0"),
        DEVICE_TEST(pixels_past_the_scratch_go_in_slabs, "opencl:0"),
        DEVICE_TEST(the_deepest_sums_are_exact, "opencl:0"),
        DEVICE_TEST(weights_past_a_buffer_are_refused, "opencl:0"),
        DEVICE_TEST(auto_is_inexact_only_when_allowed, "opencl:0"),
        DEVICE_TEST(clblast_lets_go_of_the_context, "opencl:0"),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
