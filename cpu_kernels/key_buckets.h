/* The hash table from a table's keys to its rows. The host and OpenCL C both compile this. */
#ifndef QRT_CPU_KERNELS_KEY_BUCKETS_H
#define QRT_CPU_KERNELS_KEY_BUCKETS_H

#ifndef __OPENCL_C_VERSION__
#include <stdint.h>
#endif

#define QRT_BUCKET_KEYS 5

/* One cache line, so that most keys cost one miss. A key whose first bucket is full goes to the
 * next with room, and the last bucket is followed by the first. */
typedef struct qrt_key_bucket {
    uint64_t keys[QRT_BUCKET_KEYS];
    uint32_t rows[QRT_BUCKET_KEYS]; /* 1 more than the key's row, or 0 in a free place. */
    uint32_t passed;                /* Keys that overflowed past here. At 0, a search ends. */
} qrt_key_bucket;

static inline uint32_t qrt_first_bucket(uint64_t key, uint64_t seed, uint32_t bucket_count)
{
    uint64_t hash = (key ^ seed) * 0x9E3779B97F4A7C15UL;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93UL;
    return (uint32_t)((hash >> 32) * bucket_count >> 32);
}

static inline uint32_t qrt_next_bucket(uint32_t bucket, uint32_t bucket_count)
{
    return bucket + 1 < bucket_count ? bucket + 1 : 0;
}

#endif
