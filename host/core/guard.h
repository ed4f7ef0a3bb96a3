/* Lets one thread at a time into an object, and refuses the others instead of making them wait. */
#ifndef QRT_CORE_GUARD_H
#define QRT_CORE_GUARD_H

#include "core/status.h"

#include <pthread.h>
#include <stdatomic.h>

/* Starts as zeros. The thread that is inside may enter again. */
typedef struct qrt_guard {
    _Atomic uintptr_t owner;
    unsigned depth;
} qrt_guard;

/* `what` names the object in the message. */
static inline qrt_status qrt_guard_enter(qrt_guard *guard, const char *what)
{
    const uintptr_t self = (uintptr_t)pthread_self();
    uintptr_t nobody = 0;
    if (atomic_load_explicit(&guard->owner, memory_order_relaxed) != self &&
        !atomic_compare_exchange_strong(&guard->owner, &nobody, self))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "another thread is using the %s; give each thread a %s of its own", what,
                        what);
    guard->depth++;
    return QRT_OK;
}

static inline void qrt_guard_leave(qrt_guard *guard)
{
    if (!--guard->depth)
        atomic_store_explicit(&guard->owner, 0, memory_order_release);
}

#endif
