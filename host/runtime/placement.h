/* Chooses the device for one run of an op. */
#ifndef QRT_RUNTIME_PLACEMENT_H
#define QRT_RUNTIME_PLACEMENT_H

#include "runtime/context.h"

typedef enum qrt_reason {
    QRT_REASON_NONE,
    QRT_REASON_NAMED,
    QRT_REASON_FORCED,
    QRT_REASON_NO_GPU_COULD_WIN,
    QRT_REASON_NO_RIVAL,
    QRT_REASON_INEXACT,
    QRT_REASON_COMPARED,
    QRT_REASON_RIVAL_FAILED
} qrt_reason;

/* Kept as numbers, and put into words only when someone asks. */
typedef struct qrt_decision {
    qrt_reason reason;
    qrt_device *device;
    const qrt_backend_row *row;
    const qrt_device *rival; /* The best OpenCL device. */
    double cpu_seconds, rival_seconds;
} qrt_decision;

typedef struct qrt_call {
    const qrt_op *op;
    size_t input_count; /* At least QRT_MAX_INPUTS. */
    qrt_tensor *output; /* The caller's, or NULL. */
    qrt_form form;      /* Of a new output. */
    qrt_work work;
    bool allows_inexact;
    qrt_tensor *inputs[QRT_MAX_OPERANDS];
} qrt_call;

/* `named` is NULL for "auto". */
qrt_status qrt_place(qrt_context *context, qrt_device *named, const qrt_call *call,
                     qrt_decision *decision);

void qrt_explain_decision(const qrt_decision *decision, qrt_placement *out);

#endif
