/* The fastest kernels for this processor, on a pool of threads. */
#include "backends/cpu/machine.h"
#include "backends/cpu/pool.h"
#include "backends/cpu_launch/launch.h"
#include "core/float_mode.h"

#include <string.h>

/* How much slower the scalar kernels compute, for "auto". */
#define SCALAR_SLOWDOWN 50

typedef struct cpu_device {
    qrt_host_device host;
    qrt_pool_handle pool;
    qrt_executor executor;
    void *executor_user;
} cpu_device;

typedef struct foreign_task {
    qrt_task task;
    void *arg;
} foreign_task;

/* The app's threads may be in any floating-point mode. */
static void run_on_foreign_thread(void *arg, size_t index)
{
    QRT_DEFAULT_FLOAT_MODE;
    const foreign_task *foreign = arg;
    foreign->task(foreign->arg, index);
}

static void parallel_for(qrt_queue *queue, qrt_task task, void *arg, size_t count)
{
    cpu_device *cpu = (cpu_device *)queue->device;
    const qrt_threading *own = queue->threading;
    if (own->executor)
        own->executor(own->executor_user, run_on_foreign_thread, &(foreign_task){task, arg}, count);
    else if (cpu->executor)
        cpu->executor(cpu->executor_user, run_on_foreign_thread, &(foreign_task){task, arg}, count);
    else
        qrt_pool_run(&cpu->pool, (int)qrt_host_threads(queue), task, arg, count);
}

static void destroy(qrt_device *device)
{
    qrt_pool_stop(&((cpu_device *)device)->pool);
    qrt_slab_release(((cpu_device *)device)->host.open_slab);
    free(device);
}

static const qrt_device_ops ops = {.destroy = destroy,
                                   .open_queue = qrt_host_open_queue,
                                   .close_queue = qrt_host_close_queue,
                                   .review_memory = qrt_host_review_memory};

qrt_status qrt_cpu_device_create(const qrt_context_params *params, qrt_device **out)
{
    qrt_kernels kernels = qrt_scalar_kernels;
    const char *isa = params->isa;
    QRT_TRY(qrt_choose_kernels(&isa, &kernels));
    cpu_device *cpu = qrt_calloc(1, sizeof *cpu);
    if (!cpu)
        return QRT_ERR_MEMORY;
    qrt_device *device = &cpu->host.base;
    qrt_host_device_init(&cpu->host, &ops, &qrt_cpu_backend);
    cpu->host.kernels = kernels;
    cpu->host.parallel_for = parallel_for;
    cpu->executor = params->executor;
    cpu->executor_user = params->executor_user;
    device->info.driver = isa;
    device->info.compute_units = qrt_usable_processors();
    if (strcmp(isa, "scalar") == 0)
        device->costs.values_per_second /= SCALAR_SLOWDOWN;
    qrt_cpu_set_threads(device, params->threads);
    *out = device;
    return QRT_OK;
}

void qrt_cpu_set_threads(qrt_device *cpu, int threads)
{
    ((qrt_host_device *)cpu)->threads = threads ? threads : cpu->info.compute_units;
}

int qrt_cpu_threads(const qrt_device *cpu)
{
    return ((qrt_host_device *)cpu)->threads;
}
