/* For a process that must keep answering: warm-up, deadlines, and device health. */
#ifndef QRT_SERVING_H
#define QRT_SERVING_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

/* Runs the op on typical inputs and drops the results, so that no request pays for compiling,
 * packing or uploading. Under "auto" it readies the CPU, and the devices that a large batch would
 * use. What it does for the op serves every stream; staging memory is each stream's own. */
QRT_API qrt_status qrt_op_warm_up(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                                  size_t input_count);

/* Receives one line for each fault that caused a fallback to the CPU, and those of
 * qrt_skipped_devices() when the drivers start. It runs inside the call that met the fault, on any
 * number of threads at once, and must not use that call's stream. */
typedef void (*qrt_log)(void *user, const char *message);

/* Not thread-safe: call it before the context's streams run. NULL, the default, logs nothing. */
QRT_API qrt_status qrt_context_set_log(qrt_context *context, qrt_log log, void *user);

/* How long any one wait for an OpenCL device may take: a positive number, or INFINITY. A device
 * that takes longer has failed. It is given no new work until it has finished its pending work,
 * none of which writes to the caller's host memory. */
#define QRT_DEFAULT_DEADLINE_SECONDS 60.0
QRT_API qrt_status qrt_context_set_deadline(qrt_context *context, double seconds);

typedef struct qrt_health {
    bool failed;        /* This context's "auto" no longer uses the device. */
    uint64_t fallbacks; /* Times that the CPU took over this context's work from the device. */
    /* The three fields below are per device, across all contexts. */
    uint64_t missed_deadlines;
    uint64_t table_bytes; /* Device memory used by copies of tables. */
    uint64_t table_budget;
} qrt_health;

/* For "opencl:N". Any thread may ask at any time. */
QRT_API qrt_status qrt_device_health(qrt_context *context, const char *device, qrt_health *out);

/* As qrt_stream_set_timing(), but with totals for each of the first `count` devices, in the order
 * of qrt_device_describe(). Later devices are not timed. */
QRT_API qrt_status qrt_stream_time_devices(qrt_stream *stream, qrt_timing *totals, size_t count);

/* Lets "auto" use "opencl:N" again after a failure. Refused while the device is still stuck. */
QRT_API qrt_status qrt_device_revive(qrt_context *context, const char *device);

QRT_END_DECLS

#endif
