/* A blocking parallel-for. Threads start on first use, and again in the child of a fork. */
#ifndef QRT_BACKENDS_CPU_POOL_H
#define QRT_BACKENDS_CPU_POOL_H

#include <stdatomic.h>
#include <stddef.h>

/* Starts as NULL. */
typedef _Atomic(struct qrt_crew *) qrt_pool_handle;

/* Runs task(arg, i) for every i below `count`, on the caller and up to `threads - 1` others. It
 * cannot fail: if the pool is busy or threads cannot be had, the caller does all the work. */
void qrt_pool_run(qrt_pool_handle *pool, int threads, void (*task)(void *arg, size_t index),
                  void *arg, size_t count);

void qrt_pool_stop(qrt_pool_handle *pool);

#endif
