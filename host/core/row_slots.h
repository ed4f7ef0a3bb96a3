/* The part of a row cache that holds rows of one size: an array of slots, which the bag kernels
 * read as if it were a table, and an index from keys to slots. Readers take no lock.
 *
 * Once the slots are full, a row gets in only on its second miss within a while, and only in place
 * of a row that has had no recent hit. So a scan leaves the hot rows alone.
 *
 * A table that fits whole has slots of its own. Row r then has slot r + 1, the index is one bit for
 * each row, and nothing is evicted. */
#ifndef QRT_CORE_ROW_SLOTS_H
#define QRT_CORE_ROW_SLOTS_H

#include "core/memory.h"

#include <pthread.h>

/* What a search gives for one index. Positive values are slots, and a miss carries its row. */
enum { QRT_SLOT_PADDING = 0, QRT_SLOT_BAD_INDEX = -1, QRT_SLOT_FIRST_MISS = -2 };

/* Turns a row into its miss, and a miss into its row. */
static inline int32_t qrt_flip_miss(int32_t value)
{
    return QRT_SLOT_FIRST_MISS - value;
}

/* The size of a qrt_row_slots. It has no slots if the budget is too small for any. */
typedef struct qrt_slots_plan {
    size_t row_bytes;
    uint32_t slots;
    int index_bits; /* 0 for a whole table. */
} qrt_slots_plan;

typedef struct qrt_row_slots {
    qrt_refs refs;
    qrt_slots_plan plan;
    /* Slots count from 1. A row of zeros and QRT_ROW_SLACK follow the last, as in a table. */
    uint8_t *rows;
    _Atomic uint64_t *index;

    /* An evicted slot is reused only after the readers that could have found it have left. They
     * count themselves under the phase in which they entered. */
    atomic_uint phase;
    atomic_size_t readers[2];

    pthread_mutex_t lock; /* For writers, and for all below. */
    uint32_t used;        /* Slots that have ever held a row. */
    uint32_t *evicted;    /* A ring of slots. Its four positions only grow, and are in order. */
    uint64_t reused, safe, waiting, freed;
    uint16_t *recent_misses; /* Fingerprints of keys that were refused. */
    uint64_t misses_noted;
    uint64_t hand; /* The hand of the CLOCK eviction policy. */
} qrt_row_slots;

/* The most slots that fit in `bytes`, but no more than `rows` rows need. */
qrt_slots_plan qrt_plan_slots(size_t row_bytes, size_t bytes, uint64_t rows);
qrt_slots_plan qrt_plan_whole_table(size_t row_bytes, int64_t rows);
size_t qrt_slots_plan_bytes(const qrt_slots_plan *plan);

qrt_status qrt_slots_create(const qrt_slots_plan *plan, qrt_row_slots **out);
void qrt_slots_release(qrt_row_slots *slots);

/* Slots that are found between these two calls keep their rows until the second. */
unsigned qrt_slots_enter(qrt_row_slots *slots);
void qrt_slots_leave(qrt_row_slots *slots, unsigned phase);

typedef struct qrt_slot_search {
    uint64_t first_key; /* Row r has the key first_key + r. It is 0 for a whole table. */
    const void *rows;   /* int64_t if `wide`, or else int32_t. */
    bool wide;
    size_t count;
    int64_t row_count, padding; /* The padding is any number from 0 on, or -1 for none. */
    int32_t *found;             /* May be `rows`. */
} qrt_slot_search;

typedef struct qrt_slot_counts {
    size_t hits, misses;
} qrt_slot_counts;

qrt_slot_counts qrt_slots_find(qrt_row_slots *slots, const qrt_slot_search *search);

/* The caller of these two holds the lock, and has not entered. `uses` tells
 * how often the request read each row. */
void qrt_slots_offer(qrt_row_slots *slots, uint64_t first_key, const int32_t *rows,
                     const uint8_t *uses, const uint8_t *data, size_t count);
void qrt_slots_remove(qrt_row_slots *slots, uint64_t key);

#endif
