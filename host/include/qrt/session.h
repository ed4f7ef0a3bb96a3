/* A session runs a model, for one thread at a time. It owns the memory between the nodes and shares
 * the weights. After a warm-up at its largest batch, a run on the CPU allocates nothing. While a
 * call is in progress, those of other threads fail with QRT_ERR_ARGUMENT. */
#ifndef QRT_SESSION_H
#define QRT_SESSION_H

#include <qrt/model.h>
#include <qrt/placement.h>
#include <qrt/stream.h>

QRT_BEGIN_DECLS

typedef struct qrt_session qrt_session;

/* Retains the model and the stream. The stream gives the device, the threads and the trace, and a
 * NULL one means a new stream on "auto". Sessions that take turns may share a stream. */
QRT_API qrt_status qrt_session_create(const qrt_model *model, qrt_stream *stream,
                                      qrt_session **out);

/* As qrt_session_create(), for whatever model `live` holds at the start of each run. */
QRT_API qrt_status qrt_session_follow(qrt_live_model *live, qrt_stream *stream, qrt_session **out);

QRT_API void qrt_session_release(qrt_session *session);

/* Both results are borrowed. A session that follows a live model may have another model after its
 * next run. */
QRT_API qrt_stream *qrt_session_stream(const qrt_session *session);
QRT_API const qrt_model *qrt_session_model(const qrt_session *session);

/* Runs the model and waits, with inputs and outputs in the graph's order.
 *
 * Inputs may have any strides and lie on any device. Indices and offsets may be int32 or int64,
 * whichever was declared. An output that is NULL receives a row-major host tensor; release it
 * before the next run, and its memory is used again. Any other is written into, wherever it lies,
 * and may be an input. On failure no new tensor is returned, and the session stays usable. */
QRT_API qrt_status qrt_session_call(qrt_session *session, qrt_tensor *const *inputs,
                                    size_t input_count, qrt_tensor **outputs, size_t output_count);

/* To run with named inputs and outputs: bind every input, run, and take the outputs. */

/* Retains the tensor until the name is bound again. Runs read its memory as it is then. */
QRT_API qrt_status qrt_session_bind(qrt_session *session, const char *name,
                                    const qrt_tensor *tensor);

/* Binds host memory without a copy. It is row-major, with the input's declared dtype and rank. */
QRT_API qrt_status qrt_session_bind_data(qrt_session *session, const char *name, const void *data,
                                         const int64_t *shape);

QRT_API qrt_status qrt_session_run(qrt_session *session);

/* Borrows an output of the latest qrt_session_run() until the next. Retain it to keep it longer.
 * A NULL `name` means the first output. */
QRT_API qrt_status qrt_session_output(const qrt_session *session, const char *name,
                                      const qrt_tensor **out);

/* Compiles, packs, uploads and allocates all that a run with the bound inputs needs, and runs with
 * half of them, a quarter, and so on. If none is bound, it uses zeros at the example sizes. Under
 * "auto" it readies both the CPU and the GPU that large batches would use. The session keeps that
 * much memory until it is released. */
QRT_API qrt_status qrt_session_warm_up(qrt_session *session);

/* A run whose outputs and intermediate values need more host memory than this fails with
 * QRT_ERR_MEMORY before it allocates. SIZE_MAX means no limit, and 0 the default: half of the
 * machine's memory, or of the cgroup's limit if that is less. */
QRT_API qrt_status qrt_session_set_memory_limit(qrt_session *session, size_t bytes);
QRT_API size_t qrt_session_memory_limit(const qrt_session *session);

/* Frees what the session and its stream hold beyond what warm-ups reserved. Later runs do that by
 * themselves, so this is for a session that goes idle after large requests. */
QRT_API qrt_status qrt_session_trim(qrt_session *session);

/* Runs the nodes whose names match the shell pattern on `device`, whatever the stream says.
 * "auto" undoes that. It is an error if no node matches. */
QRT_API qrt_status qrt_session_place(qrt_session *session, const char *pattern, const char *device);

/* Starts to time every node, from zero, or stops. Timed runs wait after each node. */
QRT_API qrt_status qrt_session_time_nodes(qrt_session *session, bool enabled);

typedef struct qrt_node_run {
    qrt_placement placement;
    int rank;
    int64_t shape[QRT_MAX_RANK];
    double seconds; /* The total over all timed runs, including transfers of the node's inputs. */
} qrt_node_run;

/* How the latest run treated one node of the model's graph. */
QRT_API qrt_status qrt_session_describe_node(const qrt_session *session, qrt_value node,
                                             qrt_node_run *out);

typedef struct qrt_saturation {
    bool is_counted;    /* The node makes static codes. Otherwise the counts are 0. */
    uint64_t saturated; /* Codes at an end of their range, where values are clipped. */
    uint64_t total;
} qrt_saturation;

/* Counts one node's values over the successful runs since the last reset or swap, without warm-ups.
 * Other threads may call these two during a run, unless the session follows a live model. */
QRT_API qrt_status qrt_session_saturation(const qrt_session *session, qrt_value node,
                                          qrt_saturation *out);
QRT_API qrt_status qrt_session_reset_saturation(qrt_session *session);

/* Turns saturation counting off or on. It is on by default. */
QRT_API qrt_status qrt_session_count_saturation(qrt_session *session, bool enabled);

QRT_END_DECLS

#endif
