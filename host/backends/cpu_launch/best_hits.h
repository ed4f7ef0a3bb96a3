/* The k best hits that one query has met, and the ids that it must leave out. */
#ifndef QRT_BACKENDS_CPU_LAUNCH_BEST_HITS_H
#define QRT_BACKENDS_CPU_LAUNCH_BEST_HITS_H

#include "core/memory.h"

#include <string.h>

/* A heap of k hits with the worst on top. It starts as zeros, which every hit beats. It has room
 * for one more, so that the last parent always has two children to compare. */
static inline void qrt_clear_hits(uint64_t *heap, size_t k)
{
    memset(heap, 0, k * sizeof *heap);
    heap[k] = UINT64_MAX;
}

static inline void qrt_replace_worst_hit(uint64_t *heap, size_t k, uint64_t hit)
{
    size_t at = 0;
    for (size_t child = 1; child < k; child = 2 * at + 1) {
        child += heap[child + 1] < heap[child];
        if (heap[child] >= hit)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = hit;
}

/* Empties the heap into `sorted`, best first. */
static inline void qrt_sort_hits(uint64_t *heap, size_t k, uint64_t *sorted)
{
    while (k--) {
        const uint64_t last = heap[k];
        sorted[k] = heap[0];
        heap[k] = UINT64_MAX;
        qrt_replace_worst_hit(heap, k, last);
    }
}

/* A hash set over a list of ids. A slot holds a position in the list plus one, or 0. */
typedef struct qrt_id_set {
    const void *ids;
    bool is_wide; /* int64, not int32. */
    uint32_t *slots;
    size_t slot_count; /* A power of two, greater than the list's length. */
} qrt_id_set;

static inline size_t qrt_id_set_slots(size_t length)
{
    size_t count = 2;
    while (count < 2 * length)
        count *= 2;
    return count;
}

static inline int64_t qrt_id_at(const void *ids, bool is_wide, size_t i)
{
    return is_wide ? ((const int64_t *)ids)[i] : ((const int32_t *)ids)[i];
}

/* The slot that holds the id, or the empty one where it would go. */
static inline uint32_t *qrt_slot_of_id(const qrt_id_set *set, int64_t id)
{
    size_t at = (uint64_t)id * 0x9E3779B97F4A7C15u >> (64 - __builtin_ctzll(set->slot_count));
    while (set->slots[at] && qrt_id_at(set->ids, set->is_wide, set->slots[at] - 1) != id)
        at = (at + 1) & (set->slot_count - 1);
    return &set->slots[at];
}

static inline void qrt_fill_id_set(const qrt_id_set *set, size_t length)
{
    memset(set->slots, 0, set->slot_count * sizeof *set->slots);
    for (size_t i = 0; i < length; i++)
        *qrt_slot_of_id(set, qrt_id_at(set->ids, set->is_wide, i)) = (uint32_t)i + 1;
}

#endif
