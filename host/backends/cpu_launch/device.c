#include "backends/cpu_launch/launch.h"
#include "core/process.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Work is shared once it makes two tasks of this length. */
#define MIN_TASK_SECONDS 6e-6
/* More tasks than threads even out a late or slow thread. */
#define TASKS_PER_THREAD 8

/* A core that walks its scratch with long strides prefetches far past the end, and would keep
 * taking lines from the next task. */
#define SCRATCH_GAP ((size_t)64 << 10)

/* The default costs: one core of a current server. */
static const qrt_costs one_core = {.size = sizeof(qrt_costs),
                                   .launch_seconds = 0.2e-6,
                                   .memory_bytes_per_second = 15e9,
                                   .rows_per_second = 60e6,
                                   .values_per_second = 22e9};

typedef struct block {
    void *data;
    size_t bytes;
    qrt_demand demand;
} block;

enum { SCRATCH, OUTER_SCRATCH, BLOCKS };

typedef struct host_queue {
    qrt_queue base;
    block blocks[BLOCKS];
} host_queue;

static void name_processor(char name[64])
{
    snprintf(name, 64, "host processor");
#ifdef __x86_64__
    unsigned words[12];
    for (unsigned i = 0; i < 3; i++) {
        unsigned *leaf = words + (size_t)4 * i;
        if (!__get_cpuid(0x80000002 + i, leaf, leaf + 1, leaf + 2, leaf + 3))
            return;
    }
    int length = snprintf(name, 64, "%.48s", (const char *)words);
    while (length > 0 && name[length - 1] == ' ')
        name[--length] = '\0';
#endif
}

void qrt_host_device_init(qrt_host_device *device, const qrt_device_ops *ops,
                          const qrt_backend *backend)
{
    qrt_device_init(&device->base, ops, backend);
    device->kernels = qrt_scalar_kernels;
    device->threads = 1;
    name_processor(device->hardware);
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    device->base.costs = one_core;
    device->base.info = (qrt_device_info){.name = backend->name,
                                          .backend = backend->name,
                                          .hardware = device->hardware,
                                          .driver = "scalar",
                                          .kind = QRT_DEVICE_CPU,
                                          .compute_units = 1,
                                          .memory_bytes = memory,
                                          .max_buffer_bytes = memory};
}

qrt_status qrt_host_open_queue(qrt_device *device, qrt_queue **out)
{
    (void)device;
    *out = qrt_calloc(1, sizeof(host_queue));
    return *out ? QRT_OK : QRT_ERR_MEMORY;
}

static void free_block(block *b)
{
    qrt_data_free(b->data, b->bytes);
    b->data = NULL;
    b->bytes = 0;
}

void qrt_host_close_queue(qrt_queue *queue)
{
    for (int i = 0; i < BLOCKS; i++)
        free_block(&((host_queue *)queue)->blocks[i]);
    free(queue);
}

void qrt_host_review_memory(qrt_queue *queue, qrt_review review)
{
    for (int i = 0; i < BLOCKS; i++) {
        block *b = &((host_queue *)queue)->blocks[i];
        if (qrt_demand_review(&b->demand, b->bytes, review))
            free_block(b);
    }
}

static void *use_block(block *b, size_t bytes)
{
    qrt_demand_note(&b->demand, bytes);
    if (bytes > b->bytes) {
        bytes = QRT_MAX(bytes, b->demand.reserved);
        free_block(b);
        b->data = qrt_data_alloc(bytes);
        b->bytes = b->data ? bytes : 0;
    }
    return b->data;
}

void *qrt_host_scratch(qrt_queue *queue, size_t bytes)
{
    return use_block(&((host_queue *)queue)->blocks[SCRATCH], bytes);
}

void *qrt_host_outer_scratch(qrt_queue *queue, size_t bytes)
{
    return use_block(&((host_queue *)queue)->blocks[OUTER_SCRATCH], bytes);
}

qrt_status qrt_host_task_scratch(qrt_queue *queue, size_t tasks, size_t bytes,
                                 qrt_task_scratch *out)
{
    const size_t slack = 2 * QRT_CACHE_LINE + (tasks > 1 ? SCRATCH_GAP : 0);
    size_t total;
    if (__builtin_add_overflow(bytes, slack, &total) ||
        __builtin_mul_overflow(total, tasks, &total))
        total = SIZE_MAX;
    void *scratch = qrt_host_scratch(queue, total);
    if (!scratch)
        return QRT_ERR_MEMORY;
    /* Spread over all that the queue has, so that each core keeps the same lines from op to op. */
    const size_t lines = ((host_queue *)queue)->blocks[SCRATCH].bytes / QRT_CACHE_LINE - 1;
    *out = (qrt_task_scratch){qrt_align_to_line(scratch), lines / tasks * QRT_CACHE_LINE};
    return QRT_OK;
}

size_t qrt_host_task_count(const qrt_queue *queue, const qrt_work *work, size_t limit)
{
    const size_t threads = qrt_host_threads(queue);
    if (threads == 1)
        return 1;
    const double worth = qrt_predict_seconds(&one_core, work) / MIN_TASK_SECONDS;
    size_t count = (size_t)QRT_MIN(worth, (double)(threads * TASKS_PER_THREAD));
    if (count > threads)
        count -= count % threads;
    return QRT_MAX(QRT_MIN(count, limit), 1);
}

void qrt_host_run_tasks(qrt_queue *queue, qrt_task task, void *arg, size_t count)
{
    const double start = queue->timing ? qrt_seconds() : qrt_span_begin(queue->tracer);
    if (count == 1)
        task(arg, 0);
    else
        qrt_host_of(queue)->parallel_for(queue, task, arg, count);
    if (queue->timing)
        queue->timing->kernel_seconds += qrt_seconds() - start;
    qrt_span_end(queue->tracer, start, QRT_SPAN_HOST_KERNEL, "kernel", queue->device, 0);
}

typedef struct range_job {
    qrt_range_kernel kernel;
    const void *args;
    size_t count, step;
} range_job;

static void run_part(void *arg, size_t index)
{
    const range_job *job = arg;
    job->kernel(job->args, index * job->step, QRT_MIN((index + 1) * job->step, job->count));
}

void qrt_host_run_range(qrt_queue *queue, const qrt_work *work, qrt_range_kernel kernel,
                        const void *args, size_t count, size_t grain)
{
    const size_t tasks = qrt_host_task_count(queue, work, count);
    range_job job = {kernel, args, count, qrt_round_up(qrt_ceil_div(count, tasks), grain)};
    qrt_host_run_tasks(queue, run_part, &job, qrt_ceil_div(count, job.step));
}
