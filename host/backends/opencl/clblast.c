/* Float matrix products through CLBlast's C API, which returns its failures as statuses. */
#include "backends/opencl/layers.h"

#include <clblast_c.h>

/* Before 1.6.1, two threads that both find a program missing from CLBlast's cache can fail. */
static pthread_mutex_t calling = PTHREAD_MUTEX_INITIALIZER;

/* CLBlast's own destructors would release its programs at exit, after the driver has shut down.
 * A handler that is registered once the driver runs comes before that. */
static void clear_cache_at_exit(void)
{
    if (qrt_cl_usable() && !qrt_cl_any_stalled())
        CLBlastClearCache();
}

static void register_exit_handler(void)
{
    (void)atexit(clear_cache_at_exit);
}

void qrt_cl_release_clblast(const qrt_cl_device *device)
{
    if (!device->used_clblast || !qrt_cl_usable() || qrt_cl_any_stalled())
        return;
    pthread_mutex_lock(&calling);
    CLBlastClearCache();
    pthread_mutex_unlock(&calling);
}

qrt_status qrt_cl_product_bytes(qrt_queue *queue, const qrt_cl_product *p, size_t *bytes)
{
    pthread_mutex_lock(&calling);
    const CLBlastStatusCode result = CLBlastSGemmTempBufferSize(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, p->rows, p->columns,
        p->depth, p->a.at, p->a.pitch, p->b.at, p->b.pitch, p->c.at, p->c.pitch,
        &((qrt_cl_queue *)queue)->handle, bytes);
    pthread_mutex_unlock(&calling);
    return qrt_cl_check(qrt_cl_device_of(queue), "CLBlastSGemmTempBufferSize", result);
}

qrt_status qrt_cl_multiply(qrt_queue *queue, const qrt_cl_product *p, cl_mem working)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    qrt_cl_device *device = qrt_cl_device_of(queue);
    cl_event *last_kernel;
    QRT_TRY(qrt_cl_time_kernels(queue, &last_kernel));
    device->used_clblast = true;
    pthread_mutex_lock(&calling);
    const CLBlastStatusCode result = CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, p->rows, p->columns,
        p->depth, 1, p->a.memory, p->a.at, p->a.pitch, p->b.memory, p->b.at, p->b.pitch, 0,
        p->c.memory, p->c.at, p->c.pitch, &((qrt_cl_queue *)queue)->handle, last_kernel, working);
    pthread_mutex_unlock(&calling);
    pthread_once(&once, register_exit_handler);
    return qrt_cl_check(device, "CLBlastSgemmWithTempBuffer", result);
}
