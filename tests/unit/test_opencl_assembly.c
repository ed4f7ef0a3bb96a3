/* The kernels that use NVIDIA's instructions, on any device: mma is emulated from the layout of its
 * fragments in the PTX manual, and dp4a is replaced by its portable twin. */
#include "interpose.h"
#include "support.h"

#include "backends/opencl/opencl.h"
#include "runtime/stream/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Lanes show one another their registers in local memory. A's element (row, k) is in register
 * 2 * (k / 16) + row / 8 of lane 4 * (row % 8) + k % 16 / 4, and B's (k, column) in register k / 16
 * of lane 4 * column + k % 16 / 4. Sum i of lane 4g + t is (g + 8 * (i / 2), 2t + i % 2). */
static const char emulation[] =
    "int emulated_sum(__local uint (*shown)[6], int i) {\n"
    "    const int lane = get_local_id(0) % 32;\n"
    "    const int row = lane / 4 + 8 * (i / 2), column = lane % 4 * 2 + i % 2;\n"
    "    int sum = 0;\n"
    "    shown += get_local_id(0) - lane;\n"
    "    for (int k = 0; k < 32; k++) {\n"
    "        const uint a = shown[4 * (row % 8) + k % 16 / 4][2 * (k / 16) + row / 8];\n"
    "        const uint b = shown[4 * column + k % 16 / 4][4 + k / 16];\n"
    "        sum += (A_TYPE)(a >> k % 4 * 8) * (char)(b >> k % 4 * 8);\n"
    "    }\n"
    "    return sum;\n"
    "}\n"
    "#define MULTIPLY_FRAGMENTS(c0, c1, c2, c3, a0, a1, a2, a3, b0, b1) \\\n"
    "    vstore4((uint4)(a0, a1, a2, a3), 0, shown[get_local_id(0)]); \\\n"
    "    vstore2((uint2)(b0, b1), 2, shown[get_local_id(0)]); \\\n"
    "    barrier(CLK_LOCAL_MEM_FENCE); \\\n"
    "    c0 += emulated_sum(shown, 0), c1 += emulated_sum(shown, 1); \\\n"
    "    c2 += emulated_sum(shown, 2), c3 += emulated_sum(shown, 3); \\\n"
    "    barrier(CLK_LOCAL_MEM_FENCE)\n";

typedef enum mma_behaviour { WORKS, TAKES_CODES_AS_SIGNED, DOES_NOT_BUILD } mma_behaviour;

static struct {
    mma_behaviour mma;
    bool refuses_dp4a;
    int mma_builds, dp4a_builds;
} driver;

/* Unrolled, the emulation's barriers would take long to compile. */
INTERPOSED cl_program clCreateProgramWithSource(cl_context context, cl_uint count,
                                                const char **strings, const size_t *lengths,
                                                cl_int *errcode_ret)
{
    assert_true(count == 3 && !lengths);
    char *source;
    size_t size;
    FILE *text = open_memstream(&source, &size);
    (void)fprintf(text, "%s%s#ifdef MMA\n#undef UNROLL\n#define UNROLL LOOP\n%s#endif\n",
                  strings[0], strings[1], emulation);
    const char *locals = strstr(strings[2], "__local uint4 x_tiles");
    if (locals)
        (void)fprintf(text, "%.*s __local uint shown[GROUP_SIZE][6];", (int)(locals - strings[2]),
                      strings[2]);
    (void)fputs(locals ? locals : strings[2], text);
    (void)fclose(text);
    cl_program program =
        REAL(clCreateProgramWithSource)(context, 1, (const char *[]){source}, NULL, errcode_ret);
    free(source);
    return program;
}

INTERPOSED cl_int clBuildProgram(cl_program program, cl_uint num_devices,
                                 const cl_device_id *device_list, const char *options,
                                 void(CL_CALLBACK *pfn_notify)(cl_program, void *), void *user_data)
{
    char passed[512];
    const bool mma = strstr(options, "-DMMA");
    const char *a_type = driver.mma == WORKS ? " -DA_TYPE=uchar" : " -DA_TYPE=char";
    (void)snprintf(passed, sizeof passed, "%s%s", options, mma ? a_type : "");
    char *dp4a = strstr(passed, "-DDP4A");
    driver.mma_builds += mma;
    driver.dp4a_builds += dp4a != NULL;
    if ((mma && driver.mma == DOES_NOT_BUILD) || (dp4a && driver.refuses_dp4a))
        return CL_BUILD_PROGRAM_FAILURE;
    if (dp4a)
        memmove(dp4a, dp4a + strlen("-DDP4A"), strlen(dp4a + strlen("-DDP4A")) + 1);
    return REAL(clBuildProgram)(program, num_devices, device_list, passed, pfn_notify, user_data);
}

/* Makes the device look like NVIDIA's, with so few units that large tiles fill it. */
static qrt_cl_device *as_nvidia(qrt_stream *s, mma_behaviour mma, bool refuses_dp4a)
{
    qrt_cl_device *device = (qrt_cl_device *)s->device;
    device->has_untried_assembly = true;
    device->base.info.compute_units = 1;
    driver.mma = mma;
    driver.refuses_dp4a = refuses_dp4a;
    driver.mma_builds = driver.dp4a_builds = 0;
    return device;
}

static qrt_tensor *drawn(uint64_t seed, qrt_dtype dtype, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(dtype, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++)
        ((uint8_t *)info->data)[i] = (uint8_t)(uniform(&seed) * 256);
    return tensor;
}

/* Holds a padded convolution of two groups to the oracle. Returns whether it ran on mma. */
static bool convolves_with_mma(qrt_stream *s)
{
    qrt_weights *weights;
    qrt_op *op;
    qrt_trace *trace;
    assert_succeeds(qrt_weights_create(quantized(drawn(1, QRT_INT8, SHAPE(124, 16, 3, 3)), 1, 0),
                                       QRT_PARAMS(qrt_weights_params, .groups = 2), &weights));
    assert_succeeds(qrt_conv2d_create(
        weights, QRT_PARAMS(qrt_conv2d_params, .padding = {1, 1}),
        QRT_PARAMS(qrt_dense_params, .in_dtype = QRT_INT8, .in_scale = 1, .in_zero_point = 5),
        &op));
    qrt_weights_release(weights);
    keep_op(op);
    qrt_tensor *x = drawn(2, QRT_INT8, SHAPE(2, 32, 5, 25)), *got = NULL, *want = NULL;
    assert_succeeds(qrt_stream_set_device(s, "reference"));
    assert_succeeds(qrt_op_run(s, op, &x, 1, &want));
    assert_succeeds(qrt_stream_set_device(s, "opencl:0"));
    assert_succeeds(qrt_trace_create(NULL, &trace));
    assert_succeeds(qrt_stream_set_trace(s, trace));
    assert_succeeds(qrt_op_run(s, op, &x, 1, &got));
    assert_memory_equal(elements(s, keep(got)), elements(s, keep(want)), sizeof(float[250][124]));
    const char *last_product = "";
    for (int64_t i = 0; i < trace->offered; i++)
        if (strstr(trace->slots[i].span.name, "gemm_int8"))
            last_product = trace->slots[i].span.name;
    assert_string_not_equal(last_product, "");
    qrt_trace_release(trace);
    return strcmp(last_product, "gemm_int8_mma") == 0;
}

static void mma_gives_the_oracles_bits_and_can_be_tuned_away(void **state)
{
    qrt_stream *s = stream_of(state);
    as_nvidia(s, WORKS, false);
    assert_true(convolves_with_mma(s));
    assert_succeeds(qrt_tunable_set(s->context, "opencl:0", "int8_tensor_cores", 0));
    assert_false(convolves_with_mma(s));
}

static void a_wrong_mma_disables_itself(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_cl_device *device = as_nvidia(s, TAKES_CODES_AS_SIGNED, false);
    assert_false(convolves_with_mma(s));
    assert_true(device->has_product[QRT_CL_DP4A]);
}

static void assembly_that_does_not_build_is_tried_once(void **state)
{
    qrt_stream *s = stream_of(state);
    as_nvidia(s, DOES_NOT_BUILD, true);
    assert_false(convolves_with_mma(s));
    assert_false(convolves_with_mma(s));
    assert_int_equal(driver.mma_builds, 1);
    assert_int_equal(driver.dp4a_builds, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(mma_gives_the_oracles_bits_and_can_be_tuned_away, "opencl:0"),
        DEVICE_TEST(a_wrong_mma_disables_itself, "opencl:0"),
        DEVICE_TEST(assembly_that_does_not_build_is_tried_once, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
