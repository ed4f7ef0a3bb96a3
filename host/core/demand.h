/* Decides when a block of working memory, such as an arena, goes back to the system.
 *
 * What a warm-up needed is kept, and so is a small block. A larger one is freed as soon as the
 * request that needed it ends, unless a recent request needed about as much. It is then kept until
 * QRT_PATIENCE requests in a row have needed less than half of it. */
#ifndef QRT_CORE_DEMAND_H
#define QRT_CORE_DEMAND_H

#include "core/memory.h"

#include <stdbool.h>

#define QRT_SMALL_BLOCK_BYTES ((size_t)4 << 20)
#define QRT_PATIENCE 256

/* The occasions for that decision. */
typedef enum qrt_review {
    QRT_AFTER_REQUEST,
    QRT_AFTER_WARM_UP,
    QRT_AT_TRIM /* The app asked to free as much as possible. */
} qrt_review;

/* The usage history of one block. Starts as zeros. */
typedef struct qrt_demand {
    size_t needed; /* Bytes needed by the request in progress. */
    /* Bytes needed by warm-ups. A block that replaces a freed one should be this large. */
    size_t reserved;
    size_t latest_large;
    unsigned patience; /* How many more requests that latest large one counts as recent. */
} qrt_demand;

static inline void qrt_demand_note(qrt_demand *demand, size_t bytes)
{
    demand->needed = QRT_MAX(demand->needed, bytes);
}

/* True if a block of `held` bytes is kept whatever the requests need. */
static inline bool qrt_demand_allows(const qrt_demand *demand, size_t held)
{
    return held <= QRT_MAX(demand->reserved, QRT_SMALL_BLOCK_BYTES);
}

/* Ends a request. True if the block, of `held` bytes, should be freed now. */
bool qrt_demand_review(qrt_demand *demand, size_t held, qrt_review review);

#endif
