/* Ops are immutable, and run on any device from any thread. The registry lists what runs where. */
#ifndef QRT_OP_H
#define QRT_OP_H

#include <qrt/stream.h>
#include <qrt/tensor.h>

QRT_BEGIN_DECLS

/* The most inputs that an op such as "cat" takes. */
#define QRT_MAX_OPERANDS 1024

/* Starts the op on the stream's device. An absent optional input is NULL, or past `input_count`.
 * Inputs may have any strides and lie on any device; leave them unchanged until the wait.
 *
 * If `*output` is NULL it receives a new tensor on the device that ran the op. Otherwise the op
 * writes into that tensor, wherever it lies, and gives it the result's qparams. */
QRT_API qrt_status qrt_op_enqueue(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                                  size_t input_count, qrt_tensor **output);

/* An enqueue and a wait. On failure no new tensor is returned. Every one-line call, such as
 * qrt_embedding_bag(), creates its op and ends here, so its `output` follows the same rule. */
QRT_API qrt_status qrt_op_run(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                              size_t input_count, qrt_tensor **output);

/* The op's name in the registry. */
QRT_API const char *qrt_op_name(const qrt_op *op);

/* Writes "name(attribute=value, ...)", truncated to `capacity` bytes with the terminator. */
QRT_API void qrt_op_format(const qrt_op *op, char *text, size_t capacity);

QRT_API qrt_op *qrt_op_retain(const qrt_op *op);
QRT_API void qrt_op_release(qrt_op *op);

typedef struct qrt_registry_row {
    const char *op;
    const char *backend;
    qrt_dtype dtype; /* The dtype of the table, codes or input, as the op's header says. */
    bool inexact;    /* Results are within a stated bound of the oracle's, not the same bits. */
} qrt_registry_row;

/* Fills `row`, or returns false past the last one. */
QRT_API bool qrt_registry_get(size_t index, qrt_registry_row *row);

QRT_END_DECLS

#endif
