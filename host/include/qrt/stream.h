/* A stream runs ops in order, for one thread at a time. While a call is in progress, those of other
 * threads fail with QRT_ERR_ARGUMENT. */
#ifndef QRT_STREAM_H
#define QRT_STREAM_H

#include <qrt/context.h>

QRT_BEGIN_DECLS

/* `device` is "reference", "cpu", "opencl:N" or "auto"; NULL means "auto". A stream retains its
 * context, and makes one of its own if `context` is NULL. Streams that share a table should share a
 * context, since the table keeps a copy on the GPU for each context that has used it. */
QRT_API qrt_status qrt_stream_create(qrt_context *context, const char *device, qrt_stream **out);

/* Releasing the last reference waits for pending work. */
QRT_API qrt_stream *qrt_stream_retain(qrt_stream *stream);
QRT_API void qrt_stream_release(qrt_stream *stream);

/* Chooses where the following ops run. Cheap enough to call before each one. A missing device is
 * an error, and the stream keeps the device it had. */
QRT_API qrt_status qrt_stream_set_device(qrt_stream *stream, const char *device);

/* Lets "auto" choose the registry's inexact rows: float linear and conv2d on OpenCL. It is off by
 * default. A device that is named, here or by QRT_DEVICE, runs them either way. */
QRT_API qrt_status qrt_stream_allow_inexact(qrt_stream *stream, bool allow);

/* How many threads share each of this stream's ops on "cpu": 1 to QRT_MAX_THREADS, or 0 for the
 * context's number. With 1, the ops stay on the calling thread. */
QRT_API qrt_status qrt_stream_set_threads(qrt_stream *stream, int threads);
QRT_API int qrt_stream_threads(const qrt_stream *stream);

/* Hands the tasks of this stream's ops to the app's pool, or with NULL to the context's again. Set
 * the stream's threads to the pool's size: they decide how finely the work is split. */
QRT_API qrt_status qrt_stream_set_executor(qrt_stream *stream, qrt_executor executor, void *user);

/* Waits for all enqueued work, and reports the first op that met bad data, such as an index out of
 * range. That op's output is unspecified; its inputs are untouched and the stream stays usable. */
QRT_API qrt_status qrt_stream_wait(qrt_stream *stream);

typedef struct qrt_timing {
    double kernel_seconds;
    double transfer_seconds; /* Copies between the host and a device. */
    uint64_t launches;       /* OpenCL kernel launches. */
} qrt_timing;

/* Adds the time of each later op to `*totals`, which is current after a wait. NULL stops that. */
QRT_API qrt_status qrt_stream_set_timing(qrt_stream *stream, qrt_timing *totals);

QRT_END_DECLS

#endif
