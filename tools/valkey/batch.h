/* Runs many commands at once, each on the node that owns its key. It follows redirections, and
 * tries again after a lost connection or a failover, so every command must be safe to repeat. */
#ifndef QRT_VALKEY_BATCH_H
#define QRT_VALKEY_BATCH_H

#include "cluster.h"

typedef struct batch {
    size_t count; /* Under 2^31. */
    void *user;
    uint16_t (*crc)(void *user, size_t i); /* Of command i's key. */
    void (*write)(void *user, size_t i, output *out);
    /* Gets each reply that is not an error, in any order. NULL ignores them. */
    qrt_status (*take)(void *user, size_t i, const redisReply *reply);
    /* The commands write, and are done only when each node's connected replicas have them too. */
    bool replicates;
} batch;

/* Fails if it has not finished in `seconds`. */
qrt_status run_batch(cluster *c, const batch *b, double seconds);

#endif
