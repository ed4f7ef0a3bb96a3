/* Memory for packed weights. A layer of a megabyte is too small for a huge page of its own, but a
 * model that streams many such layers then waits on the TLB, so they share slabs of huge pages. */
#ifndef QRT_CORE_SLABS_H
#define QRT_CORE_SLABS_H

#include "core/memory.h"

typedef struct qrt_slab qrt_slab;

typedef struct qrt_piece {
    void *data; /* Zeroed, and aligned to a cache line. */
    size_t bytes;
    qrt_slab *slab; /* NULL if it has memory of its own. */
} qrt_piece;

/* `*open` starts as NULL, and holds the slab that is being filled. The caller guards it. */
qrt_status qrt_piece_alloc(qrt_slab **open, size_t bytes, qrt_piece *out);

/* From any thread. Both accept an empty one. */
void qrt_piece_free(qrt_piece piece);
void qrt_slab_release(qrt_slab *slab);

#endif
