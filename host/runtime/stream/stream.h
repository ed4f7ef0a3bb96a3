/* A stream's queues, pending work and spare buffers. */
#ifndef QRT_RUNTIME_STREAM_STREAM_H
#define QRT_RUNTIME_STREAM_STREAM_H

#include "core/guard.h"
#include "runtime/stream/buffer_pool.h"
#include "runtime/stream/journal.h"

#define QRT_MAX_HELD 256
#define QRT_MAX_PENDING 64

/* An op on a device, whose records are read at the next wait. */
typedef struct qrt_pending {
    qrt_op *op;
    qrt_tensor *inputs[QRT_MAX_INPUTS]; /* Held by the stream. */
    size_t first_record;
    bool abandoned; /* Its enqueue failed part-way, and has been reported. */
} qrt_pending;

/* A count that a device is making in two records. */
typedef struct qrt_pending_count {
    uint64_t *sum;
    size_t first_record;
} qrt_pending_count;

/* Takes a download out of pinned memory, once the wait has shown it to be good. */
typedef void (*qrt_receiver)(const qrt_stream *stream, const void *arg, const void *data);

typedef struct qrt_delivery {
    qrt_receiver receive;
    const void *arg, *data;
    const qrt_tensor *to; /* Held by the stream. NULL if it is for no one tensor. */
} qrt_delivery;

struct qrt_stream {
    qrt_refs refs;
    qrt_guard guard;
    qrt_context *context;
    /* A session sets these two for the op that it is enqueuing. */
    const qrt_needed_rows *needed;
    const qrt_fused_ops *fused;
    qrt_device *device; /* NULL for "auto". */
    bool allows_inexact;
    qrt_threading threading;
    qrt_decision decision;
    qrt_timing *timing;
    size_t timed_devices; /* The length of `timing`, or 0 if all devices share its one total. */
    qrt_tracer tracer;
    qrt_queue *queues;

    /* The one device queue with unfinished work. Moving to another waits for it, to keep order. */
    qrt_queue *busy;
    qrt_tensor *held[QRT_MAX_HELD + QRT_MAX_OPERANDS];
    qrt_pending pending[QRT_MAX_PENDING];
    qrt_delivery deliveries[QRT_MAX_HELD];
    qrt_pending_count counts[QRT_MAX_PENDING];
    size_t held_count, pending_count, delivery_count, counts_pending;
    qrt_journal journal;
    size_t replays; /* How often the CPU has taken over the journal. */

    qrt_buffer_pool spares;
    qrt_stream *lanes[QRT_MAX_DEVICES]; /* Run the parts of a spread table group. */
    const struct qrt_spread *spread;    /* The split of the op being enqueued. */
    bool has_lanes, is_lane;

    /* A request is the app's calls up to one that leaves no work pending. Memory is reviewed then.
     */
    bool has_worked, has_warmed_up;

    bool lost_work;      /* A driver has failed pending work since the latest enqueue began. */
    bool may_retry;      /* Since then a driver has failed, but no result is lost. */
    qrt_status deferred; /* The first data error since the last wait. */
    char deferred_message[QRT_MESSAGE_BYTES];
};

/* For a function that takes no stream from the app, and so cannot know its executor or its thread
 * limit. It runs on "cpu" on the calling thread, and starts no thread or driver. */
qrt_status qrt_stream_create_serial(qrt_stream **out);

/* Frees the working memory that core/demand.h says should go. No work is pending. */
void qrt_stream_review_memory(qrt_stream *stream, qrt_review review);

void qrt_stream_unclaim(qrt_stream *const *claimed);

/* Opens a public function. Keeps other threads out of the stream until the end of the block, or
 * returns an error if it is NULL or another thread is inside. */
#define QRT_CLAIM_STREAM(stream)                                                                   \
    QRT_REQUIRE(stream);                                                                           \
    QRT_TRY(qrt_guard_enter(&((qrt_stream *)(stream))->guard, "stream"));                          \
    __attribute__((cleanup(qrt_stream_unclaim), unused)) qrt_stream *const claimed_stream =        \
        (qrt_stream *)(stream)

/* Takes up any change of the context's trace. Call it before new work. */
static inline qrt_status qrt_stream_follow_trace(qrt_stream *stream)
{
    const bool current = stream->tracer.is_own || stream->tracer.trace == stream->context->trace;
    return current ? QRT_OK : qrt_stream_set_trace(stream, NULL);
}

qrt_status qrt_stream_time(qrt_stream *stream, qrt_timing *totals, size_t timed_devices);

/* Where the times of that device are added, or NULL. */
static inline qrt_timing *qrt_stream_timing(const qrt_stream *stream, size_t device_index)
{
    if (!stream->timing || !stream->timed_devices)
        return stream->timing;
    return device_index < stream->timed_devices ? stream->timing + device_index : NULL;
}

/* Opens the queue for `device` on first use. */
qrt_status qrt_stream_queue(qrt_stream *stream, qrt_device *device, qrt_queue **out);

/* As qrt_stream_queue(), for adding work: it first finishes what any other queue has pending. */
qrt_status qrt_stream_use(qrt_stream *stream, qrt_device *device, qrt_queue **out);

/* As qrt_stream_use(), for work in host memory that is not an op's. It stays on "reference" if that
 * is named. */
qrt_status qrt_stream_use_host(qrt_stream *stream, qrt_queue **out);

/* Makes room for `count` more records, from the queue's `records_used`. It may finish pending work.
 */
qrt_status qrt_stream_reserve_records(qrt_stream *stream, qrt_queue *queue, size_t count);

/* Finishes pending work. Only a failed driver is an error here; data errors are deferred. It is an
 * error even if the CPU has replayed the journal, since what the caller has staged is lost. */
qrt_status qrt_stream_drain(qrt_stream *stream);

/* As qrt_stream_drain(), for a caller that has staged nothing, and for which a replay is a
 * success. */
qrt_status qrt_stream_finish(qrt_stream *stream);

/* The busy device cannot hand results over, so the CPU replays the journal if it can. Returns
 * `failure`. */
qrt_status qrt_stream_give_up(qrt_stream *stream, qrt_status failure);

/* The next wait neither reports bad data in the work so far, nor counts its skipped indices. */
void qrt_stream_disown(qrt_stream *stream);

/* Makes room for one more op or copy: a list of inputs, and the copies of a few. */
qrt_status qrt_stream_reserve(qrt_stream *stream);

/* Keeps `tensor` alive until the busy queue has finished. */
void qrt_stream_hold(qrt_stream *stream, const qrt_tensor *tensor);

/* Runs the op's `diagnose` on inputs staged for the idle `queue`. */
qrt_status qrt_find_bad_data(qrt_queue *queue, const qrt_op *op, qrt_tensor *const *staged);

/* Reads the records of a finished op, and defers any error to the next wait. */
void qrt_stream_settle(qrt_stream *stream, qrt_queue *queue, const qrt_pending *done);

/* A gapless tensor in the memory of `device`, or of the host if that is NULL. */
qrt_status qrt_stream_tensor(qrt_stream *stream, qrt_device *device, const qrt_form *form,
                             qrt_tensor **out);

/* Enqueues a copy of elements between any two tensors of one dtype and shape. */
qrt_status qrt_stream_transfer(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to);

/* As qrt_stream_transfer(), within a call that makes the copy again after a replay of the
 * journal. */
qrt_status qrt_stream_transfer_operand(qrt_stream *stream, const qrt_tensor *from,
                                       const qrt_tensor *to);

/* Enqueues a download of a gapless tensor, for a successful drain to pass to `receive`. */
qrt_status qrt_stream_download(qrt_stream *stream, const qrt_tensor *from, qrt_receiver receive,
                               const void *arg);

/* Adds to `*sum` how many of the codes equal either end, by the next successful wait. The ends are
 * the lowest and the highest code, or one of those twice. The tensor has no negative strides, and
 * must last until then. */
qrt_status qrt_stream_count_ends(qrt_stream *stream, const qrt_tensor *codes, const int32_t ends[2],
                                 uint64_t *sum);

/* Packs or uploads the op's constants for the device, if that is still to do. */
qrt_status qrt_stream_prepare(qrt_stream *stream, qrt_device *device, const qrt_op *op);

/* Checks a call's operands, and works out its output and its work. */
qrt_status qrt_read_call(const qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                         size_t input_count, qrt_tensor *output, qrt_call *call);

/* Stages the operands and starts the op. If the call has no output, `*output` gets a new one. */
qrt_status qrt_run_as_decided(qrt_stream *stream, const qrt_call *call,
                              const qrt_decision *decision, qrt_tensor **output);

/* Enqueues a copy into a new tensor of the given gapless form. */
qrt_status qrt_stream_stage(qrt_stream *stream, const qrt_tensor *from, qrt_device *device,
                            const qrt_form *form, qrt_tensor **out);

/* Checks that the caller's tensor can take a result of this form. */
qrt_status qrt_check_output(const qrt_tensor *output, const qrt_form *form);

/* Waits, and returns any data error, `status`, or else the wait's own. On failure it drops `*made`,
 * if given. */
qrt_status qrt_stream_conclude(qrt_stream *stream, qrt_status status, qrt_tensor **made);

#endif
