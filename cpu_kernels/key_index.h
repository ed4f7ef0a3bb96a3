/* Finds the row of a key on the host. Kernels read this, and host/core/keys.c writes it. */
#ifndef QRT_CPU_KERNELS_KEY_INDEX_H
#define QRT_CPU_KERNELS_KEY_INDEX_H

#include "cpu_kernels/row_map.h"

#include "cpu_kernels/key_buckets.h"

typedef struct qrt_key_index {
    qrt_row_map buckets;   /* Each is a row, so that versions share them as they share rows. */
    uint32_t bucket_count; /* 0 in a table without keys. */
    uint64_t seed;
} qrt_key_index;

static inline const qrt_key_bucket *qrt_bucket_at(const qrt_key_index *index, uint32_t bucket)
{
    return (const qrt_key_bucket *)(const void *)qrt_row_at(&index->buckets, bucket);
}

/* -1 for an unknown key. Removals can leave every bucket passed, so the search counts its steps. */
static inline int64_t qrt_find_key(const qrt_key_index *index, int64_t key)
{
    uint32_t at = qrt_first_bucket((uint64_t)key, index->seed, index->bucket_count);
    for (uint32_t step = 0; step < index->bucket_count; step++) {
        const qrt_key_bucket *bucket = qrt_bucket_at(index, at);
        uint32_t found = 0;
        for (int i = 0; i < QRT_BUCKET_KEYS; i++)
            found |= bucket->rows[i] & -(uint32_t)(bucket->keys[i] == (uint64_t)key);
        if (found || !bucket->passed)
            return (int64_t)found - 1;
        at = qrt_next_bucket(at, index->bucket_count);
    }
    return -1;
}

#endif
