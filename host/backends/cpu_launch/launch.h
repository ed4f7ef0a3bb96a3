/* What "reference" and "cpu" share: both hand host memory to a table of kernels. */
#ifndef QRT_BACKENDS_CPU_LAUNCH_LAUNCH_H
#define QRT_BACKENDS_CPU_LAUNCH_LAUNCH_H

#include "backends/backend.h"
#include "core/slabs.h"
#include "cpu_kernels/kernels.h"

/* Tasks start on cache lines of the output. */
#define QRT_ELEMENT_GRAIN 64

typedef void (*qrt_task)(void *arg, size_t index);

typedef struct qrt_host_device {
    qrt_device base;
    qrt_kernels kernels;
    atomic_int threads;
    /* Calls task(arg, i) for every i below `count`. NULL on a device with one thread. */
    void (*parallel_for)(qrt_queue *queue, qrt_task task, void *arg, size_t count);
    qrt_slab *open_slab; /* For packed weights, under the `prepare_lock`. */
    char hardware[64];
} qrt_host_device;

extern const qrt_kernels qrt_scalar_kernels;

/* Starts with the scalar kernels and one thread. */
void qrt_host_device_init(qrt_host_device *device, const qrt_device_ops *ops,
                          const qrt_backend *backend);

qrt_status qrt_host_open_queue(qrt_device *device, qrt_queue **out);
void qrt_host_close_queue(qrt_queue *queue);
void qrt_host_review_memory(qrt_queue *queue, qrt_review review);

/* The queue's working memory, valid until the next call. NULL means QRT_ERR_MEMORY. */
void *qrt_host_scratch(qrt_queue *queue, size_t bytes);

/* A second scratch buffer, for an op whose inner ops use qrt_host_scratch(). */
void *qrt_host_outer_scratch(qrt_queue *queue, size_t bytes);

typedef struct qrt_task_scratch {
    char *first;
    size_t step;
} qrt_task_scratch;

/* Divides the queue's scratch into `bytes` for each task, aligned to cache lines. */
qrt_status qrt_host_task_scratch(qrt_queue *queue, size_t tasks, size_t bytes,
                                 qrt_task_scratch *out);

static inline void *qrt_scratch_of_task(qrt_task_scratch scratch, size_t task)
{
    return scratch.first + task * scratch.step;
}

static inline qrt_host_device *qrt_host_of(const qrt_queue *queue)
{
    return (qrt_host_device *)queue->device;
}

/* `qrt_NAME_vector` on a device that runs vector kernels, and otherwise `qrt_NAME_scalar`. A header
 * in cpu_kernels/ declares both. */
#if defined(QRT_HAVE_AVX2) || defined(QRT_HAVE_NEON)
#define QRT_KERNEL(queue, name)                                                                    \
    (qrt_host_of(queue)->kernels.microkernels ? qrt_##name##_vector : qrt_##name##_scalar)
#else
#define QRT_KERNEL(queue, name) ((void)(queue), qrt_##name##_scalar)
#endif

/* As QRT_KERNEL, for a kernel that also has a `qrt_NAME_avx512`. */
#ifdef QRT_HAVE_AVX2
#define QRT_WIDEST_KERNEL(queue, name)                                                             \
    (qrt_host_of(queue)->kernels.has_avx512 ? qrt_##name##_avx512 : QRT_KERNEL(queue, name))
#else
#define QRT_WIDEST_KERNEL QRT_KERNEL
#endif

static inline size_t qrt_host_threads(const qrt_queue *queue)
{
    const qrt_host_device *device = qrt_host_of(queue);
    const int own = device->parallel_for ? queue->threading->threads : 0;
    return (size_t)(own ? own : device->threads);
}

/* How many tasks the work is worth, at most `limit`. 1 keeps it on the calling thread. */
size_t qrt_host_task_count(const qrt_queue *queue, const qrt_work *work, size_t limit);

/* Runs the tasks, and adds their time to the queue's timing. */
void qrt_host_run_tasks(qrt_queue *queue, qrt_task task, void *arg, size_t count);

/* Runs the kernel over [0, count), split at multiples of `grain`. */
void qrt_host_run_range(qrt_queue *queue, const qrt_work *work, qrt_range_kernel kernel,
                        const void *args, size_t count, size_t grain);

/* For a linear layer whose launch has `needed`: calls `run` on matrices that hold those rows. */
qrt_status qrt_host_run_needed_rows(qrt_queue *queue, const qrt_launch *launch,
                                    qrt_status (*run)(qrt_queue *queue, const qrt_launch *launch));

/* Plans a linear or convolution layer once, and runs it `count` times. `after`, if not NULL,
 * follows each run. It may run this same layer at this shape, but nothing else that uses the
 * scratch. */
qrt_status qrt_host_repeat_dense(qrt_queue *queue, const qrt_launch *launch, size_t count,
                                 qrt_status (*after)(void *arg, size_t number), void *arg);

/* Copies between any layouts of one shape, at any alignment. The two must not overlap. */
void qrt_host_copy(qrt_queue *queue, const qrt_tensor *from, const qrt_tensor *to);

/* A reduction of an input that is not empty, on a device with vector kernels. */
qrt_status qrt_host_reduce(qrt_queue *queue, const qrt_launch *launch);

uint64_t qrt_host_count_ends(qrt_queue *queue, const qrt_end_count *count);

/* The second pass of a checked quantize that has clipped something. */
void qrt_host_check_samples(qrt_queue *queue, const qrt_launch *launch);

#endif
