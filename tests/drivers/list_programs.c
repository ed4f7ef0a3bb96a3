/* Prints the programs that qrt would have a GPU's driver build, as one JSON object a line.
 * Usage: list_programs VENDOR_ID exact|inexact    (whether the GPU divides exactly)
 *
 * It runs every op's random cases under each choice of the tunables, so a new kernel or variant is
 * found without being listed anywhere. opencl:0 poses as the GPU, and only lends its buffers:
 * nothing is compiled, and no kernel runs. */
#include "../unit/interpose.h"
#include "cases/case.h"
#include "common/cli.h"

#include <CL/cl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* An op's cases go on until this many in a row have built nothing new, and as many more for each
 * program that they have built, since an op with many variants has rare ones. */
#define PATIENCE 12
/* The others are small and quick, but only a large one reaches the large tiles. */
#define CASES_PER_LARGE_ONE 6

static size_t builds;
static cl_uint vendor;
static bool divides_exactly, is_tuned;

INTERPOSED cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name,
                                  size_t param_value_size, void *param_value,
                                  size_t *param_value_size_ret)
{
    const cl_int result = REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                                param_value_size_ret);
    if (param_name == CL_DEVICE_TYPE)
        *(cl_device_type *)param_value = CL_DEVICE_TYPE_GPU;
    if (param_name == CL_DEVICE_VENDOR_ID)
        *(cl_uint *)param_value = vendor;
    if (param_name == CL_DEVICE_MAX_COMPUTE_UNITS) /* So that one large tile fills the device. */
        *(cl_uint *)param_value = 1;
    if (param_name == CL_DEVICE_SINGLE_FP_CONFIG)
        *(cl_device_fp_config *)param_value =
            CL_FP_DENORM | (divides_exactly ? CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT : 0);
    return result;
}

/* A program is the JSON object that describes it. */
INTERPOSED cl_program clCreateProgramWithSource(cl_context context, cl_uint count,
                                                const char **strings, const size_t *lengths,
                                                cl_int *errcode_ret)
{
    (void)context, (void)lengths;
    json_t *parts = json_array();
    for (cl_uint i = 0; i < count; i++)
        json_array_append_new(parts, json_string(strings[i]));
    *errcode_ret = CL_SUCCESS;
    return (cl_program)json_pack("{so sb}", "sources", parts, "tuned", is_tuned);
}

INTERPOSED cl_int clBuildProgram(cl_program program, cl_uint num_devices,
                                 const cl_device_id *device_list, const char *options,
                                 void(CL_CALLBACK *pfn_notify)(cl_program, void *), void *user_data)
{
    (void)num_devices, (void)device_list, (void)pfn_notify, (void)user_data;
    json_object_set_new((json_t *)program, "options", json_string(options));
    builds++;
    json_dumpf((json_t *)program, stdout, 0);
    (void)putchar('\n');
    return CL_SUCCESS;
}

INTERPOSED cl_int clReleaseProgram(cl_program program)
{
    json_decref((json_t *)program);
    return CL_SUCCESS;
}

INTERPOSED cl_kernel clCreateKernel(cl_program program, const char *kernel_name,
                                    cl_int *errcode_ret)
{
    (void)kernel_name;
    *errcode_ret = CL_SUCCESS;
    return (cl_kernel)program;
}

INTERPOSED cl_int clReleaseKernel(cl_kernel kernel)
{
    (void)kernel;
    return CL_SUCCESS;
}

INTERPOSED cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size,
                                 const void *arg_value)
{
    (void)kernel, (void)arg_index, (void)arg_size, (void)arg_value;
    return CL_SUCCESS;
}

INTERPOSED cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel,
                                         cl_uint work_dim, const size_t *global_work_offset,
                                         const size_t *global_work_size,
                                         const size_t *local_work_size,
                                         cl_uint num_events_in_wait_list,
                                         const cl_event *event_wait_list, cl_event *event)
{
    (void)kernel, (void)work_dim, (void)global_work_offset, (void)global_work_size,
        (void)local_work_size;
    return event ? clEnqueueMarkerWithWaitList(command_queue, num_events_in_wait_list,
                                               event_wait_list, event)
                 : CL_SUCCESS;
}

/* Failures do not matter here: some cases have bad data on purpose. */
static void run_cases(qrt_stream *stream, const case_generator *generator, qrt_dtype dtype)
{
    const size_t at_first = builds;
    for (size_t i = 0, end = PATIENCE; i < end; i++) {
        const size_t before = builds;
        case_source source = {.small = i % CASES_PER_LARGE_ONE != 0};
        rng_mix(&source.rng, i);
        op_case c = {0};
        qrt_tensor *output = NULL;
        if (generator->random(&source, dtype, &c) == QRT_OK)
            qrt_op_run(stream, c.op, c.inputs, c.input_count, &output);
        qrt_tensor_release(output);
        case_release(&c);
        if (builds > before)
            end = i + PATIENCE * (1 + builds - at_first);
    }
}

/* Gives each tunable that choice, if it has so many. Returns whether any has. */
static bool tune(qrt_context *context, size_t choice)
{
    bool any = false;
    qrt_tunable tunable;
    for (size_t i = 0; qrt_tunable_get(context, "opencl:0", i, &tunable); i++)
        if (choice < tunable.choice_count) {
            cli_check(qrt_tunable_set(context, "opencl:0", tunable.name, tunable.choices[choice]));
            any = true;
        }
    return any;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        (void)fputs("Usage: list_programs VENDOR_ID exact|inexact\n", stderr);
        return 2;
    }
    vendor = (cl_uint)strtoul(argv[1], NULL, 0);
    divides_exactly = strcmp(argv[2], "exact") == 0;
    setenv("QRT_CACHE_DIR", "off", 1);
    qrt_context *context;
    qrt_stream *stream;
    cli_check(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 1), &context));
    cli_check(qrt_stream_create(context, "opencl:0", &stream));
    /* This reads the costs, so the kernels that measure them are built too. */
    cli_check(qrt_context_set_costs(context, "opencl:0", NULL));
    for (size_t choice = 0; tune(context, choice); choice++) {
        is_tuned = choice > 0;
        qrt_registry_row row;
        for (size_t i = 0; qrt_registry_get(i, &row); i++) /* The inexact ones are CLBlast's. */
            if (strcmp(row.backend, "opencl") == 0 && !row.inexact && case_generator_find(row.op))
                run_cases(stream, case_generator_find(row.op), row.dtype);
    }
    qrt_stream_release(stream);
    qrt_context_release(context);
    return 0;
}
