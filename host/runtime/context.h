/* The context's devices, and their names. */
#ifndef QRT_RUNTIME_CONTEXT_H
#define QRT_RUNTIME_CONTEXT_H

#include "backends/backend.h"

#include <qrt/profile.h>
#include <qrt/serving.h>

#define QRT_MAX_DEVICES 66
enum { QRT_REFERENCE_INDEX, QRT_CPU_INDEX, QRT_FIRST_OPENCL_INDEX };

#define QRT_OP_SET_WORDS 4

typedef struct qrt_faults {
    _Atomic uint64_t
        ops_without_kernel[QRT_OP_SET_WORDS]; /* A bit for each of the backend's ops. */
    _Atomic uint64_t fallbacks;
    _Atomic double paused_until, pause_seconds; /* For uploads; 0 until one has failed. */
} qrt_faults;

struct qrt_context {
    qrt_refs refs;
    qrt_device *devices[QRT_MAX_DEVICES];
    atomic_size_t device_count;                   /* 0 until the OpenCL drivers have been asked. */
    _Atomic uint64_t nanoseconds_without_drivers; /* Predicted, of work that a GPU might win. */
    atomic_bool has_warmed_up;                    /* Something has, under "auto". */
    pthread_mutex_t discovery_lock;
    char skipped_devices[2048];
    qrt_costs costs[QRT_MAX_DEVICES];    /* A size of 0 leaves the device's own. */
    atomic_bool failed[QRT_MAX_DEVICES]; /* The driver refused work, so "auto" skips the device. */
    _Atomic(qrt_profile *) profiles[QRT_MAX_DEVICES]; /* Saved ones, loaded with the drivers. */
    bool has_given_costs;
    uint8_t
        models[QRT_MAX_DEVICES]; /* Neighbours with one number have the same costs and profile. */
    qrt_faults faults[QRT_MAX_DEVICES];
    _Atomic uint64_t revision; /* Grows when costs, budgets or the devices' health change. */
    _Atomic double deadline_seconds;
    qrt_log log;
    void *log_user;
    _Atomic(qrt_trace *) trace;
    qrt_device *forced; /* From QRT_DEVICE, or NULL. */
};

/* The first call for a GPU may take a moment. */
const qrt_costs *qrt_measured_costs(const qrt_context *context, const qrt_device *gpu);

/* The device's own costs, ignoring any that the caller or a profile gives. */
static inline const qrt_costs *qrt_own_costs(const qrt_context *context, const qrt_device *device)
{
    return device->info.kind == QRT_DEVICE_GPU ? qrt_measured_costs(context, device)
                                               : &device->costs;
}

static inline const qrt_costs *qrt_costs_of(const qrt_context *context, const qrt_device *device)
{
    const qrt_costs *given = &context->costs[device->index];
    return given->size ? given : qrt_own_costs(context, device);
}

qrt_status qrt_check_threads(int threads);

/* With one thread. It ignores QRT_DEVICE and QRT_PROFILE, which could start the drivers. */
qrt_status qrt_context_create_serial(qrt_context **out);

/* Looks up "reference", "cpu" or "opencl:N". The context keeps the reference. */
qrt_status qrt_context_device(qrt_context *context, const char *name, qrt_device **out);

/* As qrt_context_device(), for a name that must be "opencl:N". */
qrt_status qrt_context_opencl_device(qrt_context *context, const char *device, qrt_device **out);

#endif
