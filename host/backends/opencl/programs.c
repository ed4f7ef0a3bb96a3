/* Programs are built once per device. Kernel objects hold arguments, so each queue has its own. */
#include "backends/opencl/program_cache.h"

#include <stdio.h>
#include <string.h>

_Static_assert(QRT_FLOAT32 == 1 && QRT_FLOAT16 == 2 && QRT_BFLOAT16 == 3 && QRT_FLOAT64 == 4 &&
                   QRT_UINT8 == 5 && QRT_INT8 == 6 && QRT_INT32 == 7 && QRT_INT64 == 8 &&
                   QRT_UINT4 == 9 && QRT_UINT2 == 10 && QRT_BOOL == 11,
               "common.cl must have the values of qrt_dtype");

typedef struct qrt_cl_program {
    struct qrt_cl_program *next;
    qrt_cl_variant variant;
    cl_program handle;
} qrt_cl_program;

typedef struct qrt_cl_kernel {
    struct qrt_cl_kernel *next;
    qrt_cl_variant variant;
    cl_kernel handle;
} qrt_cl_kernel;

static bool same_program(const qrt_cl_variant *a, const qrt_cl_variant *b)
{
    return a->source == b->source && strcmp(a->options, b->options) == 0;
}

static qrt_status report_build_failure(const qrt_cl_device *device, const qrt_cl_program *program)
{
    size_t size = 0;
    clGetProgramBuildInfo(program->handle, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = qrt_calloc(size + 1, 1);
    if (!log)
        return QRT_ERR_MEMORY;
    clGetProgramBuildInfo(program->handle, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    /* Without its compiler, NVIDIA's driver fails every build, and logs nothing. */
    const bool is_blank = !log[strspn(log, " \n")];
    qrt_status status = is_blank ? qrt_cl_check_nvidia_compiler(device) : QRT_OK;
    if (status == QRT_OK)
        status = qrt_fail(QRT_ERR_UNSUPPORTED, "%s could not compile %s (%s): %s", device->name,
                          program->variant.kernel, program->variant.options,
                          is_blank ? "the driver gave no reason" : log);
    free(log);
    return status;
}

static qrt_status build(const qrt_cl_device *device, qrt_cl_program *program)
{
    const qrt_cl_variant *variant = &program->variant;
    const char *sources[] = {(const char *)qrt_cl_source_common,
                             variant->header ? (const char *)variant->header : "\n",
                             (const char *)variant->source};
    char options[256];
    snprintf(options, sizeof options, "-cl-std=CL1.2 -w -DGROUP_SIZE=%zu %s %s", device->group_size,
             device->divides_exactly ? "-cl-fp32-correctly-rounded-divide-sqrt -DEXACT_DIVIDE" : "",
             variant->options);
    const qrt_cl_program_key key = qrt_cl_key_of(device, sources, QRT_COUNTOF(sources), options);
    program->handle = qrt_cl_load_program(device, key, options);
    if (program->handle)
        return QRT_OK;
    cl_int result;
    program->handle =
        clCreateProgramWithSource(device->context, QRT_COUNTOF(sources), sources, NULL, &result);
    QRT_TRY(qrt_cl_check(device, "clCreateProgramWithSource", result));
    result = clBuildProgram(program->handle, 1, &device->id, options, NULL, NULL);
    if (result == CL_SUCCESS) {
        qrt_cl_store_program(device, key, program->handle);
        return QRT_OK;
    }
    const qrt_status status = result == CL_BUILD_PROGRAM_FAILURE
                                  ? report_build_failure(device, program)
                                  : qrt_cl_check(device, "clBuildProgram", result);
    clReleaseProgram(program->handle);
    return status;
}

/* The caller holds the device's lock. */
static qrt_status program_for(qrt_cl_device *device, const qrt_cl_variant *variant, cl_program *out)
{
    qrt_cl_program *program = device->programs;
    while (program && !same_program(&program->variant, variant))
        program = program->next;
    if (!program) {
        program = qrt_malloc(1, sizeof *program);
        if (!program)
            return QRT_ERR_MEMORY;
        *program = (qrt_cl_program){device->programs, *variant, NULL};
        const qrt_status status = build(device, program);
        if (status != QRT_OK) {
            free(program);
            return status;
        }
        device->programs = program;
    }
    *out = program->handle;
    return QRT_OK;
}

qrt_status qrt_cl_kernel_for(qrt_cl_queue *queue, const qrt_cl_variant *variant, cl_kernel *out)
{
    for (const qrt_cl_kernel *kernel = queue->kernels; kernel; kernel = kernel->next)
        if (same_program(&kernel->variant, variant) &&
            strcmp(kernel->variant.kernel, variant->kernel) == 0) {
            *out = kernel->handle;
            return QRT_OK;
        }
    qrt_cl_device *device = qrt_cl_device_of(&queue->base);
    cl_program program = NULL;
    const double begun = qrt_span_begin(queue->base.tracer);
    QRT_TRY(qrt_cl_enter_driver());
    pthread_mutex_lock(&device->lock);
    const qrt_status status = program_for(device, variant, &program);
    pthread_mutex_unlock(&device->lock);
    cl_int result = CL_SUCCESS;
    if (status == QRT_OK)
        *out = clCreateKernel(program, variant->kernel, &result);
    qrt_cl_leave_driver();
    qrt_span_end(queue->base.tracer, begun, QRT_SPAN_SETUP, "compile", &device->base, 0);
    if (status == QRT_ERR_UNSUPPORTED)
        return qrt_cl_lack_kernel(&queue->base, status);
    QRT_TRY(status);
    QRT_TRY(qrt_cl_check(device, "clCreateKernel", result));
    qrt_cl_kernel *kernel = qrt_malloc(1, sizeof *kernel);
    if (!kernel) {
        clReleaseKernel(*out);
        return QRT_ERR_MEMORY;
    }
    *kernel = (qrt_cl_kernel){queue->kernels, *variant, *out};
    queue->kernels = kernel;
    return QRT_OK;
}

void qrt_cl_release_kernels(qrt_cl_queue *queue)
{
    for (qrt_cl_kernel *kernel = queue->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        if (qrt_cl_usable())
            clReleaseKernel(kernel->handle);
        free(kernel);
    }
}

void qrt_cl_release_programs(qrt_cl_device *device)
{
    for (qrt_cl_program *program = device->programs, *next; program; program = next) {
        next = program->next;
        if (qrt_cl_usable())
            clReleaseProgram(program->handle);
        free(program);
    }
}
