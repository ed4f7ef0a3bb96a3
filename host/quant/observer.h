/* An observer's state. */
#ifndef QRT_QUANT_OBSERVER_H
#define QRT_QUANT_OBSERVER_H

#include "ops/statistics.h"
#include "quant/bins.h"

#include <qrt/observer.h>

typedef struct qrt_tally {
    int64_t count, negative_infinities, positive_infinities;
    int64_t batches; /* Moving average only: those that held a finite value. */
} qrt_tally;

struct qrt_observer {
    qrt_refs refs;
    qrt_observer_params params;
    int32_t lowest_code, highest_code;
    qrt_op *range_op;

    pthread_mutex_t lock; /* Guards the rest. */
    qrt_tally tally;
    size_t channels;
    float *ranges; /* Each channel's least value, then each one's greatest. */
    qrt_bins bins; /* Histogram only. Its grid is that of the range. */
};

static inline void qrt_observer_unlock(qrt_observer *const *observer)
{
    pthread_mutex_unlock(&(*observer)->lock);
}

/* Holds the lock until the end of the enclosing block. */
#define QRT_LOCK_OBSERVER(observer)                                                                \
    __attribute__((cleanup(qrt_observer_unlock), unused)) qrt_observer *const locked_##observer =  \
        (pthread_mutex_lock(&(observer)->lock), (observer))

/* Sets the channel count of an observer that has none yet, with empty ranges. Otherwise the count
 * must match. */
qrt_status qrt_observer_fix_channels(qrt_observer *observer, size_t channels);

/* Fails if the observer cannot count this many more values. */
qrt_status qrt_observer_check_room(const qrt_observer *observer, int64_t count);

void qrt_tally_add(qrt_tally *tally, const qrt_tally *more);

/* Runs "value_range" or "histogram" on the tensor `name`, and gives the result on the host. NaN is
 * an error. */
qrt_status qrt_run_statistic(qrt_stream *stream, const qrt_op *op, const qrt_tensor *x,
                             const char *name, qrt_tensor **out);

/* The least values and then the greatest, in such a result. */
static inline const float *qrt_ranges_in(const qrt_tensor *result)
{
    return (const float *)((const int64_t *)result->info.data + QRT_RANGE_HEAD_WORDS);
}

/* Allocates two host vectors, or neither. */
qrt_status qrt_vector_pair(qrt_dtype first_dtype, size_t first_count, qrt_tensor **first,
                           qrt_dtype second_dtype, size_t second_count, qrt_tensor **second);

qrt_status qrt_host_vector(qrt_dtype dtype, size_t count, qrt_tensor **out);

#endif
