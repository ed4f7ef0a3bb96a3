/* Bin packing: assigns items to bins of limited capacity. */
#ifndef QRT_RUNTIME_SPREAD_BIN_PACKING_H
#define QRT_RUNTIME_SPREAD_BIN_PACKING_H

#include "core/memory.h"

#include <qrt/table_plan.h>

#define QRT_NO_BIN (-1)

typedef struct qrt_pack_item {
    uint64_t bytes;
    double worth; /* What leaving it out costs. Positive. */
    double load;  /* What it adds to its bin's work. */
    int bin;      /* An item that comes with one stays there, and takes none of its room. */
} qrt_pack_item;

typedef struct qrt_pack_bin {
    uint64_t room;
    double speed; /* Positive. */
} qrt_pack_bin;

/* Seeks the greatest worth in bins, then the least load over speed in the busiest. No item that is
 * left out would fit in what remains of a bin. There are at most QRT_MAX_GPUS bins. */
qrt_status qrt_pack(qrt_pack_item *items, size_t count, const qrt_pack_bin *bins, size_t bin_count);

#endif
