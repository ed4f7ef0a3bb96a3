#include "core/keys.h"

#include "core/dtype.h"

#include <qrt/table.h>

#include <xxhash.h>

/* A new index has FRESH_LOAD keys per bucket, and is rebuilt when it would pass the limit below.
 * About 4% and 11% of the keys then lie outside their first bucket. */
#define FRESH_LOAD 3
#define FULL_LOAD 4
#define PREFETCH_KEYS 32

/* Buckets that are being changed: a new array in place, or else copies of a version's. */
typedef struct draft {
    qrt_key_index index;
    qrt_key_bucket *whole;
    uint32_t *copy_of; /* For each bucket, 1 more than its place in `copies`, or 0. */
    qrt_key_bucket *copies;
    size_t copy_count, room;
} draft;

static const qrt_key_bucket *bucket_to_read(const draft *d, uint32_t at)
{
    return d->copy_of && d->copy_of[at] ? &d->copies[d->copy_of[at] - 1]
                                        : qrt_bucket_at(&d->index, at);
}

/* Valid until the next call. NULL if memory ran out. */
static qrt_key_bucket *bucket_to_change(draft *d, uint32_t at)
{
    if (d->whole)
        return &d->whole[at];
    if (!d->copy_of[at] && d->copy_count == d->room) {
        qrt_key_bucket *larger = qrt_malloc(d->room *= 2, sizeof *larger);
        if (!larger)
            return NULL;
        memcpy(larger, d->copies, d->copy_count * sizeof *larger);
        free(d->copies);
        d->copies = larger;
    }
    if (!d->copy_of[at]) {
        d->copies[d->copy_count] = *qrt_bucket_at(&d->index, at);
        d->copy_of[at] = (uint32_t)++d->copy_count;
    }
    return &d->copies[d->copy_of[at] - 1];
}

static uint32_t first_bucket(const qrt_key_index *index, int64_t key)
{
    return qrt_first_bucket((uint64_t)key, index->seed, index->bucket_count);
}

/* GCC drops a call to a function that only prefetches, so this must be inlined first. */
static inline __attribute__((always_inline)) void
prefetch_key(const qrt_key_index *index, const int64_t *keys, size_t i, size_t count)
{
    if (i + PREFETCH_KEYS < count)
        __builtin_prefetch(qrt_bucket_at(index, first_bucket(index, keys[i + PREFETCH_KEYS])));
}

typedef struct place {
    uint32_t bucket;
    int slot;
    int64_t row; /* -1 for an unknown key. */
} place;

static place locate(const draft *d, int64_t key)
{
    uint32_t at = first_bucket(&d->index, key);
    for (uint32_t step = 0; step < d->index.bucket_count; step++) {
        const qrt_key_bucket *bucket = bucket_to_read(d, at);
        for (int i = 0; i < QRT_BUCKET_KEYS; i++)
            if (bucket->keys[i] == (uint64_t)key && bucket->rows[i])
                return (place){at, i, (int64_t)bucket->rows[i] - 1};
        if (!bucket->passed)
            break;
        at = qrt_next_bucket(at, d->index.bucket_count);
    }
    return (place){.row = -1};
}

/* The key is unknown, and some bucket has room. */
static qrt_status insert(draft *d, int64_t key, size_t row)
{
    for (uint32_t at = first_bucket(&d->index, key);;
         at = qrt_next_bucket(at, d->index.bucket_count)) {
        qrt_key_bucket *bucket = bucket_to_change(d, at);
        if (!bucket)
            return QRT_ERR_MEMORY;
        for (int i = 0; i < QRT_BUCKET_KEYS; i++)
            if (!bucket->rows[i]) {
                bucket->keys[i] = (uint64_t)key;
                bucket->rows[i] = (uint32_t)row + 1;
                return QRT_OK;
            }
        bucket->passed++;
    }
}

/* Row -1 frees the place. */
static qrt_status set_row(draft *d, place found, int64_t row)
{
    qrt_key_bucket *bucket = bucket_to_change(d, found.bucket);
    if (!bucket)
        return QRT_ERR_MEMORY;
    bucket->rows[found.slot] = (uint32_t)(row + 1);
    return QRT_OK;
}

static qrt_status erase(draft *d, int64_t key, place found)
{
    for (uint32_t at = first_bucket(&d->index, key); at != found.bucket;
         at = qrt_next_bucket(at, d->index.bucket_count)) {
        qrt_key_bucket *bucket = bucket_to_change(d, at);
        if (!bucket)
            return QRT_ERR_MEMORY;
        bucket->passed--;
    }
    return set_row(d, found, -1);
}

static void set_buckets(qrt_keys *keys, qrt_rows *buckets, uint64_t seed)
{
    keys->buckets = buckets;
    keys->index = (qrt_key_index){buckets->map, (uint32_t)buckets->count, seed};
}

/* Gives `keys` new buckets, with the keys of `list`, which is in one piece, and room for `planned`.
 * The seed depends on every key, so that no set of keys is known in advance to collide. */
static qrt_status build_buckets(const qrt_rows *list, size_t planned, qrt_keys *keys, draft *d)
{
    const int64_t *all = (const void *)list->data;
    const size_t count = (size_t)list->count, bucket_count = planned / FRESH_LOAD + 1;
    qrt_rows *buckets;
    QRT_TRY(qrt_rows_create((int64_t)bucket_count, 0, sizeof(qrt_key_bucket), 0, &buckets));
    set_buckets(keys, buckets, XXH3_64bits(all, count * sizeof *all));
    *d = (draft){.index = keys->index,
                 .whole = memset(buckets->data, 0, bucket_count * sizeof(qrt_key_bucket))};
    for (size_t row = 0; row < count; row++) {
        prefetch_key(&d->index, all, row, count);
        const int64_t earlier = locate(d, all[row]).row;
        if (earlier >= 0)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "keys[%" PRId64 "] and keys[%zu] are both %" PRId64
                            "; keys must be distinct",
                            earlier, row, all[row]);
        QRT_TRY(insert(d, all[row], row));
    }
    return QRT_OK;
}

qrt_status qrt_keys_create(const qrt_tensor_info *list, qrt_keys *out)
{
    *out = (qrt_keys){0};
    QRT_TRY(qrt_rows_create(list->count, 0, sizeof(int64_t), 0, &out->by_row));
    int64_t *all = (void *)out->by_row->data;
    for (int64_t i = 0; i < list->count; i++)
        all[i] = qrt_integer_at(list->data, list->dtype, i);
    const qrt_status status = build_buckets(out->by_row, (size_t)list->count, out, &(draft){0});
    if (status != QRT_OK)
        qrt_keys_release(out);
    return status;
}

qrt_keys qrt_keys_retain(const qrt_keys *keys)
{
    return (qrt_keys){keys->index, qrt_rows_retain(keys->buckets), qrt_rows_retain(keys->by_row)};
}

void qrt_keys_release(qrt_keys *keys)
{
    qrt_rows_release(keys->buckets);
    qrt_rows_release(keys->by_row);
    *keys = (qrt_keys){0};
}

/* One update in progress. */
typedef struct editor {
    const qrt_keys *from;
    qrt_key_edit *edit;
    draft buckets;
    size_t count;
    qrt_row_change *changes; /* Changes to the `by_row` array of keys. */
    size_t change_count;
} editor;

static int by_target(const void *a, const void *b)
{
    const qrt_row_move *left = a, *right = b;
    return (left->to > right->to) - (left->to < right->to);
}

static qrt_status remove_keys(editor *e)
{
    qrt_key_edit *edit = e->edit;
    qrt_row_move *gaps = edit->moves;
    for (size_t i = 0; i < edit->removed_count; i++) {
        prefetch_key(&e->buckets.index, edit->removed, i, edit->removed_count);
        const int64_t key = edit->removed[i];
        const place found = locate(&e->buckets, key);
        if (found.row < 0)
            return qrt_fail(QRT_ERR_INDEX, "keys[%zu] is %" PRId64 ", which %s", i, key,
                            qrt_find_key(&e->from->index, key) < 0 ? "the table does not have"
                                                                   : "is listed twice");
        QRT_TRY(erase(&e->buckets, key, found));
        gaps[i].to = (size_t)found.row;
    }
    qsort(gaps, edit->removed_count, sizeof *gaps, by_target);
    /* Each row that drops off the end is either the last gap, or fills the first. */
    for (size_t open = edit->removed_count; edit->move_count < open;) {
        const size_t last = --e->count;
        if (gaps[open - 1].to == last) {
            open--;
            continue;
        }
        qrt_row_move *move = &gaps[edit->move_count++];
        move->from = last;
        QRT_TRY(set_row(&e->buckets, locate(&e->buckets, qrt_key_of_row(e->from, last)),
                        (int64_t)move->to));
        e->changes[e->change_count++] =
            (qrt_row_change){move->to, qrt_row_at(&e->from->by_row->map, last)};
    }
    return QRT_OK;
}

static qrt_status add_keys(editor *e)
{
    const qrt_key_edit *edit = e->edit;
    for (size_t i = 0; i < edit->wanted_count; i++) {
        prefetch_key(&e->buckets.index, edit->wanted, i, edit->wanted_count);
        edit->rows[i] = locate(&e->buckets, edit->wanted[i]).row;
        if (edit->rows[i] >= 0 && edit->must_be_new)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "keys[%zu] is %" PRId64 ", which row %" PRId64
                            " has already; appended keys must be new and distinct",
                            i, edit->wanted[i], edit->rows[i]);
        if (edit->rows[i] >= 0)
            continue;
        if (e->count == QRT_MAX_ROWS)
            return qrt_fail(QRT_ERR_ARGUMENT, "the table would have over %d rows", QRT_MAX_ROWS);
        QRT_TRY(insert(&e->buckets, edit->wanted[i], e->count));
        edit->rows[i] = (int64_t)e->count;
        e->changes[e->change_count++] = (qrt_row_change){e->count++, &edit->wanted[i]};
    }
    return QRT_OK;
}

/* Starts on new buckets, which `out` gets, if the keys will outgrow the old ones. */
static qrt_status open_buckets(editor *e, size_t added, qrt_keys *out)
{
    const qrt_key_index *index = &e->from->index;
    /* Removed keys free no room for certain, since the same edit may add them again. */
    const size_t planned = e->count + added;
    if (planned > (size_t)index->bucket_count * FULL_LOAD) {
        qrt_rows *list;
        QRT_TRY(qrt_rows_compact(e->from->by_row, &list));
        const qrt_status status = build_buckets(list, planned, out, &e->buckets);
        qrt_rows_release(list);
        return status;
    }
    draft *d = &e->buckets;
    *d = (draft){.index = *index, .room = added + e->edit->removed_count};
    d->copy_of = qrt_calloc(index->bucket_count, sizeof *d->copy_of);
    d->copies = qrt_malloc(d->room, sizeof *d->copies);
    return d->copy_of && d->copies ? QRT_OK : QRT_ERR_MEMORY;
}

static qrt_status commit_copies(const editor *e, qrt_keys *out)
{
    const draft *d = &e->buckets;
    qrt_row_change *changes = qrt_malloc(d->copy_count, sizeof *changes);
    if (!changes)
        return QRT_ERR_MEMORY;
    for (size_t at = 0, listed = 0; listed < d->copy_count; at++)
        if (d->copy_of[at])
            changes[listed++] = (qrt_row_change){at, &d->copies[d->copy_of[at] - 1]};
    qrt_rows *buckets;
    const qrt_status status =
        qrt_rows_update(e->from->buckets, d->index.bucket_count, changes, d->copy_count, &buckets);
    free(changes);
    if (status == QRT_OK)
        set_buckets(out, buckets, d->index.seed);
    return status;
}

static qrt_status edit_keys(editor *e, size_t added, qrt_keys *out)
{
    e->changes = qrt_malloc(e->edit->removed_count + e->edit->wanted_count, sizeof *e->changes);
    if (!e->changes)
        return QRT_ERR_MEMORY;
    QRT_TRY(open_buckets(e, added, out));
    QRT_TRY(remove_keys(e));
    QRT_TRY(add_keys(e));
    if (!e->buckets.whole)
        QRT_TRY(commit_copies(e, out));
    return qrt_rows_update(e->from->by_row, (int64_t)e->count, e->changes, e->change_count,
                           &out->by_row);
}

qrt_status qrt_keys_update(const qrt_keys *from, qrt_key_edit *edit, qrt_keys *out)
{
    *out = (qrt_keys){0};
    edit->move_count = 0;
    size_t added = 0;
    for (size_t i = 0; i < edit->wanted_count; i++) {
        prefetch_key(&from->index, edit->wanted, i, edit->wanted_count);
        edit->rows[i] = qrt_find_key(&from->index, edit->wanted[i]);
        added += edit->must_be_new || edit->rows[i] < 0;
    }
    if (!added && !edit->removed_count) {
        *out = qrt_keys_retain(from);
        return QRT_OK;
    }
    editor e = {.from = from, .edit = edit, .count = (size_t)from->by_row->count};
    const qrt_status status = edit_keys(&e, added, out);
    free(e.buckets.copy_of);
    free(e.buckets.copies);
    free(e.changes);
    if (status != QRT_OK)
        qrt_keys_release(out);
    return status;
}
