#include "backends/cpu/pool.h"

#include "core/memory.h"
#include "core/process.h"

#include <qrt/context.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* Long enough to bridge the gap between the ops of one request. */
#define SPIN_SECONDS 100e-6
/* A task that takes this much longer than the caller's may be waiting for its processor. Yielding
 * sooner would hand a whole time slice to any other busy process. */
#define PATIENCE_SECONDS 500e-6
#define SPINS_PER_CLOCK_READ 64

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
    atomic_int caller_processor;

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
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++, relax())
            if (has_work(w))
                return true;
        if (sched_getcpu() == w->crew->caller_processor)
            sched_yield();
    } while (w - w->crew->workers < w->crew->seats && qrt_seconds() < deadline);
    return false;
}

/* The scheduler often wakes a worker on the caller's processor, and takes milliseconds to separate
 * them. This moves the worker off at once, and leaves its affinity as it was. */
static void step_aside(const crew *c)
{
    const int here = sched_getcpu();
    cpu_set_t allowed;
    if (here < 0 || here != c->caller_processor ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(here, &others);
    if (CPU_COUNT(&others) && sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *work(void *arg)
{
    const worker *w = arg;
    crew *c = w->crew;
    while (!c->stopping) {
        if (w - c->workers < c->seats)
            step_aside(c);
        while (spin_for_work(w))
            take_tasks(c, &c->taken_by_workers, false);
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

static void wait_for_tasks(const crew *c)
{
    double deadline = 0;
    for (unsigned spins = 1; c->unfinished; spins++, relax()) {
        if (spins % SPINS_PER_CLOCK_READ)
            continue;
        const double now = qrt_seconds();
        if (deadline == 0)
            deadline = now + PATIENCE_SECONDS;
        else if (now > deadline)
            sched_yield();
    }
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
    atomic_store_explicit(&c->caller_processor, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&c->seats, seats, memory_order_relaxed);
    if (c->started < seats)
        start_workers(c, seats);
    c->task = task;
    c->arg = arg;
    c->count = count;
    atomic_store_explicit(&c->taken_by_workers, 0, memory_order_relaxed);
    atomic_store_explicit(&c->unfinished, count, memory_order_relaxed);
    c->unclaimed = count;
    if (c->sleepers)
        wake_all(c);
    atomic_size_t taken = 0;
    take_tasks(c, &taken, true);
    wait_for_tasks(c);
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
