/* Float matrix products through CLBlast's C API, which returns its failures as statuses. */
#include "backends/opencl/layers.h"

#include <clblast_c.h>

/* Before 1.6.1, two threads that both find a program missing from CLBlast's cache can fail. */
static pthread_mutex_t calling = PTHREAD_MUTEX_INITIALIZER;

static atomic_bool has_programs;

static qrt_status begin_call(void)
{
    QRT_TRY(qrt_cl_enter_driver());
    pthread_mutex_lock(&calling);
    return QRT_OK;
}

static qrt_status end_call(const qrt_cl_device *device, const char *call, CLBlastStatusCode result)
{
    pthread_mutex_unlock(&calling);
    qrt_cl_leave_driver();
    return qrt_cl_check(device, call, result);
}

/* CLBlast's own destructors would release its programs at exit, after the driver has shut down.
 * A handler that is registered once the driver runs comes before that. */
static void register_exit_handler(void)
{
    (void)atexit(qrt_opencl_stop);
}

void qrt_cl_clear_clblast(void)
{
    if (!has_programs || qrt_cl_any_stalled())
        return;
    pthread_mutex_lock(&calling);
    CLBlastClearCache();
    pthread_mutex_unlock(&calling);
}

qrt_status qrt_cl_override_gemm(const qrt_cl_device *device, size_t count, const char **names,
                                const size_t *values)
{
    QRT_TRY(begin_call());
    return end_call(device, "CLBlastOverrideParameters",
                    CLBlastOverrideParameters(device->id, "Xgemm", CLBlastPrecisionSingle, count,
                                              names, values));
}

qrt_status qrt_cl_product_bytes(qrt_queue *queue, const qrt_cl_product *p, size_t *bytes)
{
    QRT_TRY(begin_call());
    const CLBlastStatusCode result = CLBlastSGemmTempBufferSize(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, p->rows, p->columns,
        p->depth, p->a.at, p->a.pitch, p->b.at, p->b.pitch, p->c.at, p->c.pitch,
        &((qrt_cl_queue *)queue)->handle, bytes);
    return end_call(qrt_cl_device_of(queue), "CLBlastSGemmTempBufferSize", result);
}

qrt_status qrt_cl_multiply(qrt_queue *queue, const qrt_cl_product *p, cl_mem working)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    qrt_cl_device *device = qrt_cl_device_of(queue);
    cl_event *last_kernel;
    QRT_TRY(qrt_cl_time_kernels(queue, &last_kernel));
    QRT_TRY(begin_call());
    device->used_clblast = has_programs = true;
    ((qrt_cl_queue *)queue)->has_launched = true;
    const CLBlastStatusCode result = CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, p->rows, p->columns,
        p->depth, 1, p->a.memory, p->a.at, p->a.pitch, p->b.memory, p->b.at, p->b.pitch, 0,
        p->c.memory, p->c.at, p->c.pitch, &((qrt_cl_queue *)queue)->handle, last_kernel, working);
    pthread_once(&once, register_exit_handler);
    const qrt_status status = end_call(device, "CLBlastSgemmWithTempBuffer", result);
    if (result != CLBlastOpenCLBuildProgramFailure)
        return status;
    QRT_TRY(qrt_cl_check_nvidia_compiler(device));
    return qrt_cl_lack_kernel(
        queue,
        qrt_fail(QRT_ERR_UNSUPPORTED, "%s could not compile CLBlast's kernels", device->name));
}
