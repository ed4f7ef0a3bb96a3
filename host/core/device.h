/* The device interface: memory, queues and copies. Backends implement it. */
#ifndef QRT_CORE_DEVICE_H
#define QRT_CORE_DEVICE_H

#include "core/demand.h"
#include "core/trace.h"
#include "core/tuning.h"

#include <qrt/context.h>
#include <qrt/placement.h>
#include <qrt/stream.h>

#include <pthread.h>

typedef struct qrt_device qrt_device;
typedef struct qrt_buffer qrt_buffer;

/* A stream's own way to share work on "cpu". Zeros leave it to the context. */
typedef struct qrt_threading {
    int threads;
    qrt_executor executor;
    void *executor_user;
} qrt_threading;

/* One stream's in-order work on one device. A backend's queue starts with this. */
typedef struct qrt_queue {
    qrt_device *device;
    qrt_stream *stream;
    struct qrt_queue *next;  /* In its stream. */
    double deadline_seconds; /* For each wait. */
    qrt_timing *timing;      /* Where to add times, or NULL. */
    const qrt_threading *threading;
    const qrt_tracer *tracer; /* NULL in a queue that no stream owns. */
    /* Kernels report bad data and counts in these words. They start at zero, and are current on
     * the host after `finish`. */
    uint32_t *records;
    size_t record_capacity, records_used;
    /* The latest op failed because its kernel does not build, or work, on this device. */
    bool lacks_kernel;
} qrt_queue;

/* Asks how many codes equal either of `ends`, in `rows` runs of a tensor. Offsets and lengths are
 * in elements. */
typedef struct qrt_end_count {
    const qrt_tensor *codes;
    size_t first, rows, length, pitch;
    int32_t ends[2];
} qrt_end_count;

typedef struct qrt_device_ops {
    void (*destroy)(qrt_device *device);
    qrt_status (*open_queue)(qrt_device *device, qrt_queue **out);
    void (*close_queue)(qrt_queue *queue);
    /* Frees the working memory of an idle queue, where its qrt_demand says so. */
    void (*review_memory)(qrt_queue *queue, qrt_review review);

    /* The members below are NULL for a device that works in host memory, on the calling thread. */
    /* Fails while the device can take no work. */
    qrt_status (*check)(qrt_device *device);
    /* Replaces the rates of memory, rows and values with measured ones. */
    qrt_status (*measure_rates)(qrt_device *device, double deadline_seconds, qrt_costs *costs);
    qrt_status (*alloc)(qrt_device *device, size_t bytes, void **memory);
    /* Retains the app's own memory, and gives its size. */
    qrt_status (*adopt)(qrt_device *device, void *memory, size_t *bytes);
    void (*free)(qrt_device *device, void *memory);
    /* Gives host memory for transfers. `unpin`, on an idle queue, takes all of it back. */
    qrt_status (*pin)(qrt_queue *queue, size_t bytes, void **memory);
    void (*unpin)(qrt_queue *queue);
    /* Both work on pinned memory. An upload may run `ahead` of the queue's earlier work. */
    qrt_status (*upload)(qrt_queue *queue, const void *from, const qrt_buffer *to, size_t offset,
                         size_t bytes, bool ahead);
    qrt_status (*download)(qrt_queue *queue, const qrt_buffer *from, size_t offset, void *to,
                           size_t bytes);
    /* Copies between two tensors on this device, with any strides. */
    qrt_status (*copy)(qrt_queue *queue, const qrt_tensor *from, const qrt_tensor *to);
    /* Adds the count to two records, as the low and the high word. */
    qrt_status (*count_ends)(qrt_queue *queue, const qrt_end_count *count, size_t first_record);
    qrt_status (*finish)(qrt_queue *queue);
    void (*native_handles)(qrt_queue *queue, void **context, void **native_queue);
    qrt_status (*adopt_queue)(qrt_queue *queue, void *native_queue);
} qrt_device_ops;

/* A backend's device starts with this. */
struct qrt_device {
    qrt_refs refs;
    const qrt_device_ops *ops;
    const struct qrt_backend *backend;
    qrt_device_info info;
    size_t index;             /* The device's position in every context's list. */
    qrt_costs costs;          /* The defaults. Profiles state sizes of work in these. */
    qrt_costs measured_costs; /* A GPU's costs, once `is_measured`. */
    atomic_bool is_measured;
    qrt_tuning tuning; /* The parameters of its OpenCL kernels. */
    bool lacks_float64;
    size_t alignment;                /* In bytes: what kernels need of a tensor's first element. */
    _Atomic uint64_t resident_bytes; /* Taken by mirrors of tables. */
    _Atomic uint64_t table_budget;   /* The limit on `resident_bytes`. */
    _Atomic uint64_t missed_deadlines;
    unsigned generation;          /* qrt_fork_generation() at creation. */
    pthread_mutex_t prepare_lock; /* Held while an op is prepared for this device. */
};

static inline bool qrt_device_is_host(const qrt_device *device)
{
    return !device->ops->alloc;
}

/* Whose buffers the device works on: its own, or NULL for the host's. */
static inline qrt_device *qrt_device_memory(qrt_device *device)
{
    return qrt_device_is_host(device) ? NULL : device;
}

/* Tables may fill this share of a device. The rest is for tensors, and for other programs. */
static inline uint64_t qrt_default_table_budget(uint64_t memory_bytes)
{
    return memory_bytes / 100 * 85;
}

/* The bytes left in the table budget. */
static inline uint64_t qrt_device_table_room(const qrt_device *device)
{
    const uint64_t budget = device->table_budget, taken = device->resident_bytes;
    return budget > taken ? budget - taken : 0;
}

void qrt_device_init(qrt_device *device, const qrt_device_ops *ops,
                     const struct qrt_backend *backend);

/* Lock and unlock `prepare_lock`, but not in the child of a fork, where a thread that is gone may
 * hold it. Packing twice is harmless. */
void qrt_device_begin_preparing(qrt_device *device);
void qrt_device_end_preparing(qrt_device *device);

/* Both accept NULL, which stands for host memory. */
qrt_device *qrt_device_retain(qrt_device *device);
void qrt_device_release(qrt_device *device);

/* Makes room for `words` records. The queue must be idle. */
qrt_status qrt_queue_grow_records(qrt_queue *queue, size_t words);

#endif
