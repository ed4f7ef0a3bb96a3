/* The ops that "auto" has sent to a device since the last wait, as their caller gave them. If the
 * device fails, the CPU runs them again. A device writes host memory only once a wait has
 * succeeded, so their inputs there are intact. */
#ifndef QRT_RUNTIME_STREAM_JOURNAL_H
#define QRT_RUNTIME_STREAM_JOURNAL_H

#include "runtime/placement/placement.h"

/* Starts as zeros. */
typedef struct qrt_journal {
    struct qrt_journal_entry *first, *last;
    bool has_gaps; /* The device has other work too, which the CPU may not take over. */
} qrt_journal;

/* `output` is the call's own, or the tensor that was made for it. */
void qrt_journal_add(qrt_journal *journal, const qrt_call *call, qrt_tensor *output);

/* True if the journal holds all pending work, and that needs nothing that only the device has. */
bool qrt_journal_can_replay(const qrt_stream *stream);

/* Runs it on the idle stream's CPU. Tensors that were made for its ops move to the host. */
qrt_status qrt_journal_replay(qrt_stream *stream);

void qrt_journal_clear(qrt_journal *journal);

#endif
