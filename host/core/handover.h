/* A lock for the moment between reading a shared pointer and retaining what it names. Unlike a
 * mutex, it is free in the child of a fork, so what it guards must be whole at every instant. */
#ifndef QRT_CORE_HANDOVER_H
#define QRT_CORE_HANDOVER_H

#include <stdatomic.h>

/* Starts as zeros, and needs no destroying. */
typedef struct qrt_handover {
    atomic_uint holder; /* 0, or 1 more than the holder's fork generation. */
} qrt_handover;

void qrt_handover_lock(qrt_handover *handover);
void qrt_handover_unlock(qrt_handover *handover);

#endif
