/* What a backend exports: one kernel entry per op. */
#ifndef QRT_BACKENDS_BACKEND_H
#define QRT_BACKENDS_BACKEND_H

#include "core/text.h"
#include "ops/op.h"

typedef struct qrt_token_range {
    size_t first, end;
} qrt_token_range;

/* The rows that are not padding, of a result whose leading axes are [samples][length]. */
typedef struct qrt_needed_rows {
    size_t samples, length;
    const qrt_token_range *ranges; /* The needed tokens of each sample. */
    const int32_t *rows;           /* The same tokens, counted over all samples. */
    size_t count;
} qrt_needed_rows;

/* One run of an op. The tensors lie on the queue's device, laid out as the op's class asks, and
 * the output is not empty. */
typedef struct qrt_launch {
    const qrt_op *op;
    const qrt_cached *prepared;
    qrt_tensor **inputs;
    size_t input_count; /* At least QRT_MAX_INPUTS. */
    qrt_tensor *output;
    qrt_work work;
    size_t first_record;
    /* NULL, or the only rows of the output that will be read. A kernel may ignore this. If it does
     * not, it must read the other rows of its inputs only to compute rows that are not needed. */
    const qrt_needed_rows *needed;
    const struct qrt_fused_ops *fused; /* NULL, but for a layer on the CPU, which must run them. */
} qrt_launch;

/* Enough for an activation, a gate and a residual. */
#define QRT_MAX_FUSED_MAPS 3

typedef struct qrt_fused_ops {
    qrt_launch norm; /* Unless its op is NULL, the layer norm that makes the layer's input. */
    /* Elementwise ops that overwrite the layer's output in turn. Their operands lie as that does.
     */
    qrt_launch maps[QRT_MAX_FUSED_MAPS];
    size_t map_count;
} qrt_fused_ops;

/* A launcher, which ops/list.h names for each op. */
typedef struct qrt_kernel_entry {
    /* Optional. Says why this device cannot take an op that is not yet prepared for it. */
    qrt_status (*supports)(const qrt_device *device, const qrt_op *op);
    /* Optional. Runs once per op and device, under the device's `prepare_lock`. */
    qrt_status (*prepare)(qrt_queue *queue, const qrt_op *op, qrt_cached **out);
    qrt_status (*run)(qrt_queue *queue, const qrt_launch *launch);
    /* Optional. Whether this device also reads a first input that the op's class would have copied.
     */
    bool (*also_reads)(const qrt_device *device, const qrt_op *op, const qrt_form *input);
    bool emulates_float64; /* The kernel takes float64 even on a device without it. */
    /* Optional. The dtypes for which the op does not get the oracle's bits. */
    qrt_dtype_set (*inexact)(const qrt_op_class *type);
} qrt_kernel_entry;

typedef struct qrt_backend {
    const char *name;
    /* Indexed like qrt_op_classes. NULL if the backend is not built. */
    const qrt_kernel_entry *const *entries;
} qrt_backend;

extern const qrt_backend qrt_reference_backend, qrt_cpu_backend, qrt_opencl_backend;

qrt_status qrt_reference_device_create(qrt_device **out);
qrt_status qrt_cpu_device_create(const qrt_context_params *params, qrt_device **out);

/* 0 restores the default. */
void qrt_cpu_set_threads(qrt_device *cpu, int threads);
int qrt_cpu_threads(const qrt_device *cpu);

/* The bytes that this process may use: the machine's memory, capped by its cgroup's limit. */
size_t qrt_usable_memory(const qrt_device *cpu);

/* Starts the drivers, stores the usable devices from `first` on, and returns the new count.
 * Contexts share these devices, and with them their programs and their copies of tables.
 * `skipped` gets a line for each device or driver that is there but cannot be used. */
size_t qrt_opencl_discover(qrt_device **devices, size_t first, size_t capacity, qrt_text *skipped);

/* As qrt_opencl_discover(), for the devices of the app's cl_context. On entry `*count` is the first
 * free index. */
qrt_status qrt_opencl_adopt_context(void *native_context, qrt_device **devices, size_t *count,
                                    size_t capacity);

/* See qrt_stop_devices(). */
void qrt_opencl_stop(void);

/* Fails after qrt_opencl_stop(), and in the child of a fork, where the parent's drivers do not
 * work. */
qrt_status qrt_opencl_check_process(void);

/* A discrete GPU's costs until they are measured. They are cautious, since a wrong move to a device
 * costs more than a wrong stay on the CPU. */
static const qrt_costs qrt_typical_gpu_costs = {.size = sizeof(qrt_costs),
                                                .launch_seconds = 20e-6,
                                                .transfer_seconds = 10e-6,
                                                .transfer_bytes_per_second = 10e9,
                                                .memory_bytes_per_second = 100e9,
                                                .rows_per_second = 500e6,
                                                .values_per_second = 200e9};

/* The time that the costs predict for `work` on one thread or one GPU, without launch. */
static inline double qrt_predict_seconds(const qrt_costs *costs, const qrt_work *work)
{
    const double memory = work->bytes / costs->memory_bytes_per_second;
    const double rows = work->rows / costs->rows_per_second;
    const double arithmetic = work->values / costs->values_per_second;
    return QRT_MAX(QRT_MAX(memory, rows), arithmetic);
}

#endif
