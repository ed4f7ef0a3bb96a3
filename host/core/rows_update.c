/* Makes a new version of some rows. Readers of the other versions never wait for it: it writes only
 * to places that none of them reads. */
#include "core/rows.h"

#include <string.h>

/* Patched rows cost a lookup two more loads. When older versions keep more than this share of the
 * rows from going home, the new version gets homes of its own. */
#define MAX_CARRIED_SHARE 8
/* The new version also gets homes of its own at this smaller share, once LASTING_AGE updates have
 * passed and an old version seems to be kept permanently. */
#define MAX_LASTING_SHARE 1024
#define LASTING_AGE 256
/* A table that has grown gets spare homes for this share of its rows. */
#define SPARE_SHARE 4
/* A log is left behind when it is this many times larger than its patched rows need. */
#define MAX_LOG_WASTE 4
/* The filter has at least this many bits for each patched row, unless it has one for every row. */
#define FILTER_BITS 32
#define PREFETCH_ROWS 32

typedef struct update {
    const qrt_rows *from;
    size_t count;
    const qrt_row_change *changes;
    size_t change_count;

    uint64_t *changed; /* A bit for each row. */
    uint64_t *patched; /* A bit for each row that the new version has patched. */
    size_t carried;    /* Patched rows that stay so, unchanged. */
    size_t fresh;      /* Patched rows that are changed. */

    bool has_claim, from_is_settled;
    bool sends_any_home; /* Some row that `from` has patched goes home. */
    qrt_rows **readers;  /* The live versions, retained. */
    size_t reader_count;
} update;

static bool claim(qrt_store *home)
{
    return !home->pages.start && !atomic_exchange(&home->is_claimed, true);
}

static bool is_settled(const qrt_rows *rows)
{
    return atomic_load(&((qrt_rows *)rows)->settling.is_done);
}

/* Only the thread that holds the claim writes homes. A version that is made meanwhile therefore
 * reads no home that its parent does not, and these readers stand for it too. */
static qrt_status find_readers(update *u)
{
    qrt_store *home = u->from->home;
    u->has_claim = claim(home);
    u->from_is_settled = is_settled(u->from);
    if (u->has_claim)
        home->claims++;
    for (size_t room = 8; u->has_claim;) {
        if (!(u->readers = qrt_malloc(room, sizeof(qrt_rows *))))
            return QRT_ERR_MEMORY;
        size_t listed = 0;
        qrt_handover_lock(&home->lock);
        for (const qrt_rows *rows = home->versions; rows; rows = rows->older)
            listed++;
        for (qrt_rows *rows = home->versions; rows && listed <= room; rows = rows->older)
            if (qrt_refs_revive(&rows->refs))
                u->readers[u->reader_count++] = rows;
        qrt_handover_unlock(&home->lock);
        if (listed <= room)
            break;
        free((void *)u->readers);
        room = 2 * listed;
    }
    return QRT_OK;
}

/* Which of `rows`, the bits of one word, cannot go home. The oldest reader blocks the most. */
static uint64_t blocked(const update *u, size_t word, uint64_t rows)
{
    uint64_t unread = u->has_claim ? rows & qrt_bits_below(u->from->home->capacity, word) : 0;
    for (size_t i = u->reader_count; i-- && unread;)
        unread &= is_settled(u->readers[i]) ? ~qrt_bits_below((size_t)u->readers[i]->count, word)
                                            : ~qrt_rows_at_home(u->readers[i], word);
    return rows & ~unread;
}

/* The rows of one word that `from` has patched, and that the new version takes as they are. */
static uint64_t inherited(const update *u, size_t word)
{
    if (u->from_is_settled)
        return 0;
    return qrt_patched_rows(u->from, word) & qrt_bits_below(u->count, word) & ~u->changed[word];
}

static void choose_patched(update *u)
{
    for (size_t i = 0; i < u->change_count; i++)
        u->changed[u->changes[i].row / 64] |= (uint64_t)1 << u->changes[i].row % 64;
    for (size_t word = 0; word < qrt_bitmap_words(u->count); word++) {
        const uint64_t displaced = inherited(u, word) | u->changed[word];
        u->patched[word] = displaced ? blocked(u, word, displaced) : 0;
        u->sends_any_home |= (displaced & ~u->patched[word] & qrt_patched_rows(u->from, word)) != 0;
        if (!u->patched[word])
            continue;
        u->fresh += (size_t)__builtin_popcountll(u->patched[word] & u->changed[word]);
        u->carried += (size_t)__builtin_popcountll(u->patched[word] & ~u->changed[word]);
    }
}

/* A kernel's wide loads may cover the start of the next place, and it ignores those bytes. */
__attribute__((no_sanitize("thread"))) static void write_place(qrt_store *store, size_t place,
                                                               const uint8_t *bytes)
{
    uint8_t *to = store->data + place * store->row_bytes;
#ifdef __SANITIZE_THREAD__ /* ThreadSanitizer would still intercept memcpy(). */
    for (size_t i = 0; i < store->row_bytes; i++)
        ((volatile uint8_t *)to)[i] = bytes[i];
#else
    memcpy(to, bytes, store->row_bytes);
#endif
}

/* A copy that is being made starts with this place stale, since its version does not read it. */
static void write_home(qrt_store *home, size_t row, const uint8_t *bytes)
{
    write_place(home, row, bytes);
    for (qrt_cached *copy = atomic_load(&home->copies); copy; copy = copy->next)
        atomic_fetch_or(&((qrt_store_copy *)copy)->stale[row / 64], (uint64_t)1 << row % 64);
}

/* Gives the version a log, and says where its own slots start. */
static qrt_status find_log(const update *u, qrt_rows *to, size_t *first_slot)
{
    qrt_store *log = u->from->log;
    if (u->carried && log->capacity <= MAX_LOG_WASTE * to->patched_count) {
        *first_slot = atomic_fetch_add(&log->used, u->fresh);
        if (*first_slot + u->fresh <= log->capacity) {
            to->log = qrt_store_retain(log);
            return QRT_OK;
        }
    }
    const size_t capacity = QRT_MIN(to->patched_count * (u->carried ? 2 : 1), (size_t)INT32_MAX);
    QRT_TRY(qrt_store_create(capacity, to->row_bytes, &to->log));
    to->log->used = to->patched_count;
    *first_slot = 0;
    return QRT_OK;
}

/* Fills in the ranks and slots, and moves the inherited rows that go home or to a new log. */
static void place_rows(const update *u, qrt_rows *to, size_t slot, uint32_t *ranks, uint32_t *slots)
{
    const qrt_row_map *old = &u->from->map;
    uint32_t rank = 0;
    for (size_t word = 0; word < qrt_bitmap_words(u->count); word++) {
        const uint64_t before = qrt_patched_rows(u->from, word), taken = inherited(u, word);
        const uint32_t *old_slots = before ? old->slots + old->ranks[word] : NULL;
        const uint64_t patched = ranks ? u->patched[word] : 0;
        if (patched)
            ranks[word] = rank;
        for (uint64_t left = before | patched; left; left &= left - 1) {
            const uint64_t bit = left & -left;
            const uint32_t old_slot = before & bit ? *old_slots++ : 0;
            if (!(patched & bit)) {
                if (taken & bit)
                    write_home(to->home, 64 * word + (size_t)__builtin_ctzll(bit),
                               old->log + old_slot * old->stride);
            } else if (taken & bit && to->log == u->from->log) {
                slots[rank++] = old_slot;
            } else {
                if (taken & bit)
                    write_place(to->log, slot, old->log + old_slot * old->stride);
                slots[rank++] = (uint32_t)slot++;
            }
        }
    }
}

static void write_changes(const update *u, qrt_rows *to)
{
    for (size_t i = 0; i < u->change_count; i++) {
        const qrt_row_change *change = &u->changes[i];
        if (i + PREFETCH_ROWS < u->change_count)
            __builtin_prefetch(qrt_row_at(&to->map, change[PREFETCH_ROWS].row), 1);
        if (qrt_is_patched(&to->map, change->row))
            write_place(to->log, *qrt_slot_of(&to->map, change->row), change->bytes);
        else
            write_home(to->home, change->row, change->bytes);
    }
}

static unsigned choose_filter_shift(const qrt_rows *rows)
{
    unsigned shift = 0;
    while ((size_t)rows->count >> (shift + 1) >= FILTER_BITS * rows->patched_count)
        shift++;
    return shift;
}

static const uint64_t *fill_filter(const qrt_rows *rows, uint64_t *filter, size_t words)
{
    const size_t count = (size_t)rows->count;
    memset(filter, 0, words * sizeof *filter);
    for (size_t row = 0; (row = qrt_next_patched(&rows->map, row, count)) < count; row++) {
        const size_t group = row >> rows->map.filter_shift;
        filter[group / 64] |= (uint64_t)1 << group % 64;
    }
    return filter;
}

static qrt_status fill_version(const update *u, qrt_rows *to)
{
    size_t first_slot = 0;
    uint32_t *ranks = NULL, *slots = NULL;
    if (to->patched_count) {
        const size_t words = qrt_bitmap_words(u->count);
        const unsigned shift = to->map.filter_shift = choose_filter_shift(to);
        const size_t filter_words = shift ? qrt_bitmap_words((u->count >> shift) + 1) : 0;
        to->directory_bytes = (words + filter_words) * sizeof(uint64_t) +
                              (words + to->patched_count) * sizeof(uint32_t);
        uint64_t *patched = to->directory = qrt_data_alloc(to->directory_bytes);
        if (!patched)
            return QRT_ERR_MEMORY;
        QRT_TRY(find_log(u, to, &first_slot));
        to->map.patched = memcpy(patched, u->patched, words * sizeof *patched);
        to->map.filter = shift ? fill_filter(to, patched + words, filter_words) : patched;
        to->map.ranks = ranks = (uint32_t *)(patched + words + filter_words);
        to->map.slots = slots = ranks + words;
        to->map.log = to->log->data;
        to->data = NULL;
    }
    place_rows(u, to, first_slot, ranks, slots);
    write_changes(u, to);
    qrt_rows_publish(to);
    return QRT_OK;
}

static qrt_status share(const update *u, qrt_rows **out)
{
    const qrt_rows *from = u->from;
    qrt_rows *to = qrt_malloc(1, sizeof *to);
    if (!to)
        return QRT_ERR_MEMORY;
    *to = (qrt_rows){.refs = 1,
                     .map = {.home = from->map.home, .stride = from->row_bytes},
                     .data = from->home->data,
                     .count = (int64_t)u->count,
                     .row_bytes = from->row_bytes,
                     .code_bytes = from->code_bytes,
                     .param_bytes = from->param_bytes,
                     .min_param = from->min_param,
                     .max_param = from->max_param,
                     .home = qrt_store_retain(from->home),
                     .patched_count = u->carried + u->fresh,
                     .age = u->carried && !u->sends_any_home ? from->age + 1 : 0};
    const qrt_status status = fill_version(u, to);
    if (status == QRT_OK)
        *out = to;
    else
        qrt_rows_release(to);
    return status;
}

static qrt_status copy(const update *u, size_t spare, qrt_rows **out)
{
    const qrt_rows *from = u->from;
    QRT_TRY(qrt_rows_create((int64_t)u->count, QRT_MIN(spare, INT32_MAX - u->count),
                            from->code_bytes, from->param_bytes, out));
    qrt_rows *to = *out;
    qrt_rows_read(from, 0, QRT_MIN(u->count, (size_t)from->count), to->data);
    write_changes(u, to);
    to->min_param = from->min_param;
    to->max_param = from->max_param;
    return QRT_OK;
}

qrt_status qrt_rows_update(const qrt_rows *from, int64_t count, const qrt_row_change *changes,
                           size_t change_count, qrt_rows **out)
{
    update u = {
        .from = from, .count = (size_t)count, .changes = changes, .change_count = change_count};
    const size_t words = qrt_bitmap_words(u.count), capacity = from->home->capacity;
    if (!(u.changed = qrt_calloc(2 * words, sizeof(uint64_t))))
        return QRT_ERR_MEMORY;
    u.patched = u.changed + words;
    qrt_status status = find_readers(&u);
    if (status == QRT_OK) {
        choose_patched(&u);
        const size_t share_allowed =
            from->age < LASTING_AGE ? MAX_CARRIED_SHARE : MAX_LASTING_SHARE;
        const bool is_cheaper_whole = u.carried > u.count / share_allowed || u.fresh > u.count / 2;
        status = is_cheaper_whole ? copy(&u, u.count > capacity ? u.count / SPARE_SHARE : 0, out)
                                  : share(&u, out);
    }
    if (u.has_claim)
        from->home->is_claimed = false;
    for (size_t i = 0; i < u.reader_count; i++)
        qrt_rows_release(u.readers[i]);
    free((void *)u.readers);
    free(u.changed);
    return status;
}

static void copy_home(qrt_rows *rows, size_t most)
{
    const size_t count = (size_t)rows->count;
    size_t row = rows->settling.claims == rows->home->claims ? rows->settling.next_row : 0;
    for (; (row = qrt_next_patched(&rows->map, row, count)) < count && most; row++, most--)
        write_home(rows->home, row, qrt_row_at(&rows->map, row));
    rows->settling.next_row = row;
    rows->settling.claims = rows->home->claims;
    rows->settling.is_done = row == count;
}

qrt_row_map qrt_rows_settle(const qrt_rows *rows, size_t most)
{
    qrt_store *home = rows->home;
    if (rows->log && !is_settled(rows) && home->version_count == 1 &&
        (size_t)rows->count <= home->capacity && claim(home)) {
        if (home->version_count == 1 && !is_settled(rows))
            copy_home((qrt_rows *)rows, most);
        home->is_claimed = false;
    }
    return rows->log && is_settled(rows)
               ? (qrt_row_map){.home = home->data, .stride = rows->row_bytes}
               : rows->map;
}

qrt_status qrt_rows_compact(const qrt_rows *from, qrt_rows **out)
{
    if (from->log)
        return copy(&(update){.from = from, .count = (size_t)from->count}, 0, out);
    *out = qrt_rows_retain(from);
    return QRT_OK;
}
