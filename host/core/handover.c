#include "core/handover.h"

#include "core/process.h"

#include <time.h>

/* A holder that has not let go after this many polls has been descheduled. */
#define LOOKS 1000

void qrt_handover_lock(qrt_handover *handover)
{
    const unsigned ours = qrt_fork_generation() + 1;
    for (;;) {
        for (int look = 0; look < LOOKS; look++)
            if (handover->holder != ours && atomic_exchange(&handover->holder, ours) != ours)
                return;
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
}

void qrt_handover_unlock(qrt_handover *handover)
{
    handover->holder = 0;
}
