/* The context owns the devices and the threads. Any number of threads can share one. */
#ifndef QRT_CONTEXT_H
#define QRT_CONTEXT_H

#include <qrt/status.h>

QRT_BEGIN_DECLS

/* The app's thread pool: calls task(arg, i) for every i in [0, count), then returns. */
typedef void (*qrt_executor)(void *user, void (*task)(void *arg, size_t i), void *arg,
                             size_t count);

typedef struct qrt_context_params {
    size_t size;
    int threads; /* The thread count of "cpu". 0 means what affinity and the cgroup quota allow. */
    qrt_executor executor; /* NULL means qrt's own pool. */
    void *executor_user;
    /* The kernels of "cpu": "scalar", "avx2", "avx2-zen", "avx-vnni", "avx512-vnni", "neon",
     * "neon-dot" or "neon-i8mm". All give the same bits. NULL means $QRT_ISA, or else the fastest
     * for this processor. */
    const char *isa;
    /* The app's cl_context, which is retained. Its devices, in its order, are then the only
     * "opencl:N". NULL means every device of every platform, each in a context of qrt's own. */
    void *opencl_context;
} qrt_context_params;

typedef enum qrt_device_kind {
    QRT_DEVICE_CPU, /* Also an OpenCL device that is the host's processor. */
    QRT_DEVICE_GPU
} qrt_device_kind;

typedef struct qrt_device_info {
    const char *name;     /* "reference", "cpu" or "opencl:N". */
    const char *backend;  /* "reference", "cpu" or "opencl": the registry's key. */
    const char *hardware; /* The processor's or the device's own name. */
    const char *driver;   /* Platform and driver version; on the host, the kernels' ISA. */
    qrt_device_kind kind;
    int compute_units;
    uint64_t memory_bytes;
    uint64_t max_buffer_bytes;
} qrt_device_info;

/* Starts no thread and no driver. `params` may be NULL. Reads QRT_DEVICE, which then stands in
 * for "auto", and QRT_PROFILE, the path of a cost profile. */
QRT_API qrt_status qrt_context_create(const qrt_context_params *params, qrt_context **out);

QRT_API qrt_context *qrt_context_retain(qrt_context *context);
QRT_API void qrt_context_release(qrt_context *context);

/* Sets the thread count: 1 to QRT_MAX_THREADS, or 0 for the default. Takes effect from the next
 * op. */
#define QRT_MAX_THREADS 1024
QRT_API qrt_status qrt_context_set_threads(qrt_context *context, int threads);
QRT_API int qrt_context_threads(const qrt_context *context);

/* Counts "reference", "cpu" and every OpenCL device, in that order. Starts the OpenCL drivers. */
QRT_API size_t qrt_device_count(qrt_context *context);

/* Valid as long as the context; NULL past the last device. */
QRT_API const qrt_device_info *qrt_device_describe(qrt_context *context, size_t index);

/* Why hardware is missing from the device list: a line for each OpenCL device that qrt cannot use,
 * and for a driver that is installed but not registered. Empty if there is none. Valid as long as
 * the context. Starts the OpenCL drivers. */
QRT_API const char *qrt_skipped_devices(qrt_context *context);

/* Call it before exit() if other threads may still be running ops: a driver that is compiling for
 * one of them can crash the exit. Waits up to a minute for the OpenCL work in progress. From then
 * on OpenCL devices are refused in the whole process, and "auto" uses the CPU. */
QRT_API void qrt_stop_devices(void);

QRT_END_DECLS

#endif
