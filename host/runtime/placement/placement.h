/* Chooses the device for one run of an op. */
#ifndef QRT_RUNTIME_PLACEMENT_PLACEMENT_H
#define QRT_RUNTIME_PLACEMENT_PLACEMENT_H

#include "runtime/context.h"

typedef enum qrt_reason {
    QRT_REASON_NONE,
    QRT_REASON_NAMED,
    QRT_REASON_FORCED,
    QRT_REASON_NO_GPU_COULD_WIN,
    QRT_REASON_DRIVERS_CAN_WAIT,
    QRT_REASON_NO_RIVAL,
    QRT_REASON_NO_FLOAT64,
    QRT_REASON_ROW_SOURCE,
    QRT_REASON_INEXACT,
    QRT_REASON_COMPARED,
    QRT_REASON_RIVAL_FAILED,
    QRT_REASON_SPREAD, /* `rival_seconds` is the time of a spread table group. */
    QRT_REASON_NOT_SPREAD
} qrt_reason;

/* Kept as numbers, and put into words only when someone asks. */
typedef struct qrt_decision {
    qrt_reason reason;
    qrt_device *device;
    const qrt_kernel_entry *entry;
    const qrt_device *rival; /* The best OpenCL device. */
    double cpu_seconds, rival_seconds;
    bool is_of_graph; /* The choice was made for a whole graph, and the times are without transfers.
                       */
    bool is_measured; /* The rival has a saved profile. */
    const qrt_op_class *type; /* These three tell a profile what ran. */
    qrt_dtype dtype;
    qrt_work work;
} qrt_decision;

typedef struct qrt_call {
    const qrt_op *op;
    size_t input_count; /* At least QRT_MAX_INPUTS. */
    qrt_tensor *output; /* The caller's, or NULL. */
    qrt_form form;      /* The form of a new output. */
    qrt_work work;
    bool allows_inexact;
    int threads; /* The stream's own number, or 0 for the context's. */
    qrt_tensor *inputs[QRT_MAX_OPERANDS];
} qrt_call;

/* `own_threads` is a stream's number, or 0 for the context's. */
static inline int qrt_threads_on(const qrt_device *device, int own_threads)
{
    if (device->index != QRT_CPU_INDEX)
        return 1;
    return own_threads ? own_threads : qrt_cpu_threads(device);
}

/* Predicts the time of launch and work, without transfers. The CPU's threads are counted. */
double qrt_predict_op_seconds(qrt_context *context, const qrt_device *device, const qrt_op *op,
                              qrt_work work, int own_threads);

/* Predicts the time of a call, with the transfers that its operands need. */
double qrt_predict_call_seconds(const qrt_context *context, qrt_device *device,
                                const qrt_call *call);

/* NULL `from` or `to` is the host. */
double qrt_predict_transfer_seconds(const qrt_context *context, const qrt_device *from,
                                    const qrt_device *to, size_t bytes);

/* False if the drivers have not started and need not: no GPU launches and moves that many bytes
 * to and from the host within `cpu_seconds`. */
bool qrt_could_a_gpu_win(const qrt_context *context, double cpu_seconds, size_t bytes_moved);

/* True if the drivers have not started, and starting them would take longer than this work and all
 * the work for which they were put off before. After a warm-up it is false. */
bool qrt_drivers_can_wait(const qrt_context *context, double cpu_seconds);

/* The same, for a caller that then runs the work on the CPU, so the work is counted. */
bool qrt_put_off_drivers(qrt_context *context, double cpu_seconds);

/* Whether "auto" may send the op to this OpenCL device. Gives its kernel entry, or NULL. */
const qrt_kernel_entry *qrt_auto_entry(const qrt_context *context, const qrt_device *device,
                                       const qrt_op *op, qrt_tensor *const *inputs,
                                       bool allows_inexact);

/* `named` is NULL for "auto". */
qrt_status qrt_place(qrt_context *context, qrt_device *named, const qrt_call *call,
                     qrt_decision *decision);

/* The device of a comparison has failed, and the CPU runs the op. Leaves its entry to be found. */
static inline void qrt_decide_on_fallback(const qrt_context *context, qrt_decision *decision)
{
    decision->reason = QRT_REASON_RIVAL_FAILED;
    decision->device = context->devices[QRT_CPU_INDEX];
}

void qrt_explain_decision(const qrt_decision *decision, qrt_placement *out);

#endif
