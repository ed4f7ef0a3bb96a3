/* Reads a table's mapping or keys from a store. Clients hold these in memory, so that they can tell
 * an unknown key from a row that the store has lost. */
#ifndef QRT_VALKEY_LOOKUP_H
#define QRT_VALKEY_LOOKUP_H

#include "layout.h"

typedef struct lookup {
    qrt_lookup_params params;
    qrt_tensor *list;
    void *memory; /* Of the list. */
    int64_t default_row;
} lookup;

/* The table leaves out the rows of removed keys. If there are any, `*stored_rows` gets the store's
 * row for each of its own, in ascending order. Free it and the lookup even on failure. */
qrt_status read_lookup(const place *p, const head *h, lookup *out, int64_t *rows,
                       int32_t **stored_rows);
void free_lookup(lookup *l);

/* Calls `visit` for each key that has not been removed, in the order of the stored rows. */
qrt_status visit_keys(const place *p, const generation *g,
                      void (*visit)(void *user, int64_t key, int32_t row), void *user);

#endif
