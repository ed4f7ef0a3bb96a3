/* Host allocation and reference counts. The library allocates through here alone. */
#ifndef QRT_CORE_MEMORY_H
#define QRT_CORE_MEMORY_H

#include "core/status.h"

#include <stdatomic.h>
#include <stdlib.h>

#define QRT_COUNTOF(array) (sizeof(array) / sizeof((array)[0]))
#define QRT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define QRT_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t qrt_ceil_div(size_t value, size_t step)
{
    return (value + step - 1) / step;
}

static inline size_t qrt_round_up(size_t value, size_t step)
{
    return qrt_ceil_div(value, step) * step;
}

#define QRT_CACHE_LINE ((size_t)64)
/* A multiple of every page size in use. */
#define QRT_PAGE_GRAIN ((size_t)64 << 10)

static inline void *qrt_align_to_line(void *address)
{
    return (char *)address + (-(uintptr_t)address & (QRT_CACHE_LINE - 1));
}

/* On failure these return NULL with the message set, for the caller to return QRT_ERR_MEMORY. Use
 * free(). */
void *qrt_malloc(size_t count, size_t size);
void *qrt_calloc(size_t count, size_t size);

/* For elements: aligned to a cache line, and in huge pages when large. Not initialised. */
void *qrt_data_alloc(size_t bytes);
void qrt_data_free(void *data, size_t bytes);

typedef atomic_size_t qrt_refs;

static inline void qrt_refs_add(const qrt_refs *refs)
{
    atomic_fetch_add_explicit((qrt_refs *)refs, 1, memory_order_relaxed);
}

static inline bool qrt_refs_unique(const qrt_refs *refs)
{
    return atomic_load_explicit((qrt_refs *)refs, memory_order_acquire) == 1;
}

/* For an object reached through a list that holds no reference: false if it is being destroyed. */
static inline bool qrt_refs_revive(qrt_refs *refs)
{
    size_t count = atomic_load(refs);
    while (count && !atomic_compare_exchange_weak(refs, &count, count + 1))
        continue;
    return count;
}

/* True when the last reference has gone. A sole owner needs no locked instruction. */
static inline bool qrt_refs_drop(qrt_refs *refs)
{
    return qrt_refs_unique(refs) || atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

#endif
