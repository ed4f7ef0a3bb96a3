/* The lookup ops that a Table or a TableGroup has lately run. Creating one costs more than a small
 * lookup, and uploads descriptors to a GPU. The GIL guards the cache. */
#ifndef QRT_PYTHON_OP_CACHE_H
#define QRT_PYTHON_OP_CACHE_H

#include "binding.h"

typedef enum lookup_kind { LOOKUP_BAGS, LOOKUP_ROWS } lookup_kind;

typedef struct cached_op {
    qrt_op *op;
    lookup_kind kind;
    qrt_bag_params params; /* Owns its padding_idx. */
} cached_op;

typedef struct op_cache {
    qrt_table *const *tables; /* Borrowed from the cache's owner. */
    size_t table_count;
    cached_op entries[8];
    size_t next_victim;
    bool spreads;    /* Each new op is told to, */
    double *lookups; /* with these. Owned, or NULL. */
} op_cache;

/* Gives a new reference, so another thread may evict the op while it runs. */
bool op_cache_get(op_cache *cache, lookup_kind kind, const qrt_bag_params *params, qrt_op **out);

/* The op that was made last, or else one with the default params. */
bool op_cache_latest(op_cache *cache, qrt_op **out);

void op_cache_clear(op_cache *cache);

#endif
