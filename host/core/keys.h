/* The keys of a table: which row answers to each, and which key each row has. */
#ifndef QRT_CORE_KEYS_H
#define QRT_CORE_KEYS_H

#include "core/rows.h"
#include "cpu_kernels/key_index.h"

#include <qrt/tensor.h>

#include <string.h>

/* Immutable, and all zeros in a table without keys. qrt_find_key(&keys->index, key) gives a row. */
typedef struct qrt_keys {
    qrt_key_index index;
    qrt_rows *buckets;
    qrt_rows *by_row; /* int64 */
} qrt_keys;

static inline int64_t qrt_key_of_row(const qrt_keys *keys, size_t row)
{
    int64_t key;
    memcpy(&key, qrt_row_at(&keys->by_row->map, row), sizeof key);
    return key;
}

/* Row i gets element i of a row-major int32 or int64 host vector. Refuses a repeated key. */
qrt_status qrt_keys_create(const qrt_tensor_info *list, qrt_keys *out);

qrt_keys qrt_keys_retain(const qrt_keys *keys);
void qrt_keys_release(qrt_keys *keys);

typedef struct qrt_row_move {
    size_t from, to;
} qrt_row_move;

/* What to do to some keys, in this order, and what that means for their rows. */
typedef struct qrt_key_edit {
    /* Each must be known. The last rows move into the gaps, so that the table has no holes. */
    const int64_t *removed;
    size_t removed_count;
    /* Those that are unknown get new rows at the end, in order. */
    const int64_t *wanted;
    size_t wanted_count;
    bool must_be_new;

    qrt_row_move *moves; /* Output: the moved rows. Has room for `removed_count`. */
    size_t move_count;
    int64_t *rows; /* Output: the row of each wanted key. */
} qrt_key_edit;

/* Makes a version that shares what it can with `from`. */
qrt_status qrt_keys_update(const qrt_keys *from, qrt_key_edit *edit, qrt_keys *out);

#endif
