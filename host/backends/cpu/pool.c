#include "backends/cpu/pool.h"

#include "core/memory.h"
#include "core/process.h"

#include <qrt/context.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* Long enough to bridge the gap between the ops of one request. */
#define SPIN_SECONDS 100e-6
/* A few microseconds. The thread that is waited for may need this very processor. */
#define SPINS_PER_YIELD 256

typedef struct worker {
    struct qrt_crew *crew;
    pthread_t thread;
} worker;

typedef struct qrt_crew {
    unsigned generation;
    atomic_bool busy, stopping;
    int started; /* Belongs to whoever set `busy`. */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers, seats; /* Only the first `seats` workers take tasks. */

    /* Whoever lowers `unclaimed` owns a task, and the job cannot end before that task does. */
    void (*task)(void *arg, size_t index);
    void *arg;
    size_t count;
    atomic_size_t unclaimed, unfinished, taken_by_workers;

    worker workers[QRT_MAX_THREADS];
} crew;

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* The caller works up from the first task and the others down from the last, so that repeated
 * calls find their part of the data in the same core's cache. */
static void take_tasks(crew *c, atomic_size_t *taken, bool upwards)
{
    for (size_t left = c->unclaimed; left;) {
        if (!atomic_compare_exchange_weak(&c->unclaimed, &left, left - 1))
            continue;
        const size_t nth = (*taken)++;
        c->task(c->arg, upwards ? nth : c->count - 1 - nth);
        c->unfinished--;
        left = c->unclaimed;
    }
}

static bool has_work(const worker *w)
{
    return w->crew->unclaimed && w - w->crew->workers < w->crew->seats;
}

static bool spin_for_work(const worker *w)
{
    const double deadline = qrt_seconds() + SPIN_SECONDS;
    do {
        for (int i = 0; i < SPINS_PER_YIELD; i++, relax())
            if (has_work(w))
                return true;
        sched_yield();
    } while (w - w->crew->workers < w->crew->seats && qrt_seconds() < deadline);
    return false;
}

static void *work(void *arg)
{
    const worker *w = arg;
    crew *c = w->crew;
    while (!c->stopping) {
        if (spin_for_work(w)) {
            take_tasks(c, &c->taken_by_workers, false);
            continue;
        }
        pthread_mutex_lock(&c->lock);
        c->sleepers++;
        if (!has_work(w) && !c->stopping)
            pthread_cond_wait(&c->wake, &c->lock);
        c->sleepers--;
        pthread_mutex_unlock(&c->lock);
    }
    return NULL;
}

static void wake_all(crew *c)
{
    pthread_mutex_lock(&c->lock);
    pthread_mutex_unlock(&c->lock);
    pthread_cond_broadcast(&c->wake);
}

static void start_workers(crew *c, int wanted)
{
    /* The app's signals are for its own threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (; c->started < wanted; c->started++) {
        worker *w = &c->workers[c->started];
        w->crew = c;
        if (pthread_create(&w->thread, NULL, work, w) != 0)
            break;
        pthread_setname_np(w->thread, "qrt");
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

/* A crew from before a fork has no threads and may hold its lock, so it is left as it is. */
static crew *current_crew(qrt_pool_handle *pool)
{
    crew *old = *pool;
    if (old && old->generation == qrt_fork_generation())
        return old;
    crew *c = qrt_calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->generation = qrt_fork_generation();
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->wake, NULL);
    if (atomic_compare_exchange_strong(pool, &old, c))
        return c;
    free(c);
    return old;
}

void qrt_pool_run(qrt_pool_handle *pool, int threads, void (*task)(void *arg, size_t index),
                  void *arg, size_t count)
{
    crew *c = current_crew(pool);
    if (!c || atomic_exchange(&c->busy, true)) {
        for (size_t i = 0; i < count; i++)
            task(arg, i);
        return;
    }
    const int seats = (int)QRT_MIN((size_t)threads, count) - 1;
    if (c->started < seats)
        start_workers(c, seats);
    c->task = task;
    c->arg = arg;
    c->count = count;
    atomic_store_explicit(&c->seats, seats, memory_order_relaxed);
    atomic_store_explicit(&c->taken_by_workers, 0, memory_order_relaxed);
    atomic_store_explicit(&c->unfinished, count, memory_order_relaxed);
    c->unclaimed = count;
    if (c->sleepers)
        wake_all(c);
    atomic_size_t taken = 0;
    take_tasks(c, &taken, true);
    for (unsigned spins = 1; c->unfinished; spins++, relax())
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
    c->busy = false;
}

void qrt_pool_stop(qrt_pool_handle *pool)
{
    crew *c = *pool;
    if (c && c->generation == qrt_fork_generation()) {
        c->stopping = true;
        wake_all(c);
        for (int i = 0; i < c->started; i++)
            pthread_join(c->workers[i].thread, NULL);
        pthread_cond_destroy(&c->wake);
        pthread_mutex_destroy(&c->lock);
    }
    free(c);
}
