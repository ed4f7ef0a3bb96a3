/* The index is a hash table with linear probing. An entry is one word, so that a reader sees all of
 * it or none. With 2^b entries, it holds from the top:
 *
 *   62 - b bits  the low 8 bits of the key's home position, then the rest of its hash
 *   b bits       the slot
 *   2 bits       recent hits
 *
 * The hash is a bijection of keys below 2^54, and no entry lies 128 or more from its home, so a
 * match of the first field is a match of the key. */
#include "core/row_slots.h"

#include "core/table.h"

#include <sys/mman.h>

/* 2^54 over the golden ratio, made odd. It spreads consecutive keys with almost no collisions. */
#define MULTIPLIER (UINT64_C(0x278DDE6E5FD29F) << 10)
#define MAX_LOAD 0.7

enum {
    HOME_BITS = 8,
    MAX_INDEX_BITS = 31,
    MAX_PROBES = 128,
    MAX_HITS = 3,
    PREFETCH_AHEAD = 32,
    LINE_ENTRIES = 8,
    MISS_WAYS = 4,
    /* The rows that one candidate may age. Fewer would adapt slowly, and more would let a repeated
     * scan push hot rows out. */
    VICTIMS_TRIED = 2,
    BYTES_BESIDE_A_ROW = sizeof(uint32_t) + sizeof(uint16_t)
};

/* Kept free, so that new rows have somewhere to go while evicted ones are still being read. */
static uint64_t reserve_of(uint64_t slots)
{
    return QRT_MIN(slots / 32, 65536);
}

static bool is_whole(const qrt_slots_plan *plan)
{
    return !plan->index_bits;
}

static size_t index_bytes(const qrt_slots_plan *plan)
{
    return is_whole(plan) ? (plan->slots / 64 + 1) * sizeof(uint64_t)
                          : sizeof(uint64_t) << plan->index_bits;
}

/* The slots that the eviction policy keeps notes for. */
static size_t managed_slots(const qrt_slots_plan *plan)
{
    return is_whole(plan) ? 0 : plan->slots;
}

qrt_slots_plan qrt_plan_whole_table(size_t row_bytes, int64_t rows)
{
    return (qrt_slots_plan){row_bytes, (uint32_t)rows, 0};
}

size_t qrt_slots_plan_bytes(const qrt_slots_plan *plan)
{
    return index_bytes(plan) + plan->slots * plan->row_bytes +
           managed_slots(plan) * BYTES_BESIDE_A_ROW + MISS_WAYS * sizeof(uint16_t) +
           2 * plan->row_bytes + QRT_CACHE_LINE + QRT_ROW_SLACK;
}

qrt_slots_plan qrt_plan_slots(size_t row_bytes, size_t bytes, uint64_t rows)
{
    const uint64_t enough = rows + reserve_of(2 * rows) + 1;
    qrt_slots_plan best = {row_bytes, 0, HOME_BITS};
    for (int bits = HOME_BITS; bits <= MAX_INDEX_BITS; bits++) {
        const size_t fixed = qrt_slots_plan_bytes(&(qrt_slots_plan){row_bytes, 0, bits});
        if (fixed > bytes)
            break;
        const uint64_t entries = (uint64_t)1 << bits;
        uint64_t slots = (bytes - fixed) / (row_bytes + BYTES_BESIDE_A_ROW);
        slots = QRT_MIN(QRT_MIN(slots, enough), (uint64_t)(MAX_LOAD * (double)entries));
        /* With room to spare, an index that is under half full has fewer collisions. */
        if (slots > best.slots || (slots == best.slots && 4 * slots > entries))
            best = (qrt_slots_plan){row_bytes, (uint32_t)slots, bits};
    }
    return best;
}

qrt_status qrt_slots_create(const qrt_slots_plan *plan, qrt_row_slots **out)
{
    qrt_row_slots *s = *out = qrt_calloc(1, sizeof *s);
    if (!s)
        return QRT_ERR_MEMORY;
    /* These pages are zeros, and take memory only once they are written. */
    const size_t bytes = qrt_slots_plan_bytes(plan);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        free(s);
        *out = NULL;
        return qrt_fail(QRT_ERR_MEMORY, "out of memory: could not map %zu bytes for the row cache",
                        bytes);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    atomic_init(&s->refs, 1);
    pthread_mutex_init(&s->lock, NULL);
    s->plan = *plan;
    s->index = memory;
    s->evicted = (void *)((char *)memory + index_bytes(plan));
    s->recent_misses = (void *)(s->evicted + managed_slots(plan));
    s->rows = qrt_align_to_line(s->recent_misses + managed_slots(plan) + MISS_WAYS);
    return QRT_OK;
}

void qrt_slots_release(qrt_row_slots *slots)
{
    if (!slots || !qrt_refs_drop(&slots->refs))
        return;
    munmap((void *)slots->index, qrt_slots_plan_bytes(&slots->plan));
    pthread_mutex_destroy(&slots->lock);
    free(slots);
}

unsigned qrt_slots_enter(qrt_row_slots *slots)
{
    for (;;) {
        const unsigned phase = slots->phase;
        slots->readers[phase]++;
        if (slots->phase == phase)
            return phase;
        slots->readers[phase]--;
    }
}

void qrt_slots_leave(qrt_row_slots *slots, unsigned phase)
{
    slots->readers[phase]--;
}

static inline int64_t row_at(const void *rows, bool wide, size_t i)
{
    return wide ? ((const int64_t *)rows)[i] : ((const int32_t *)rows)[i];
}

static inline uint64_t hash_of(uint64_t first_key, int64_t row)
{
    return (first_key + (uint64_t)row) * MULTIPLIER;
}

static inline size_t home_of(uint64_t hash, int bits)
{
    return hash >> (64 - bits);
}

static inline uint64_t tag_of(uint64_t hash, int bits)
{
    return hash << (bits - HOME_BITS);
}

/* `rest` is an entry xor a tag. An empty entry, whose slot is 0, matches no tag. */
static inline bool is_match(uint64_t rest, int bits)
{
    return rest - 4 < ((uint64_t)4 << bits) - 4;
}

static size_t position_mask(const qrt_row_slots *s)
{
    return ((size_t)1 << s->plan.index_bits) - 1;
}

static uint64_t entry_at(const qrt_row_slots *s, size_t position)
{
    return atomic_load_explicit(&s->index[position & position_mask(s)], memory_order_acquire);
}

static void set_entry(qrt_row_slots *s, size_t position, uint64_t entry)
{
    atomic_store_explicit(&s->index[position & position_mask(s)], entry, memory_order_release);
}

/* Gives the key's entry and its position, or else 0 and where the probing stopped. */
static inline uint64_t probe(const qrt_row_slots *s, uint64_t hash, size_t *position)
{
    const int bits = s->plan.index_bits;
    const size_t home = home_of(hash, bits);
    for (*position = home; *position < home + MAX_PROBES; ++*position) {
        const uint64_t entry = entry_at(s, *position);
        if (!entry || is_match(entry ^ tag_of(hash, bits), bits))
            return entry;
    }
    return 0;
}

static uint32_t slot_of(const qrt_row_slots *s, uint64_t entry)
{
    return (uint32_t)(entry >> 2 & position_mask(s));
}

/* The slow path: for all but a hot row in its home position, or a cached row of a whole table. */
static __attribute__((noinline)) int32_t
find_slowly(qrt_row_slots *s, const qrt_slot_search *search, int64_t row, qrt_slot_counts *counts)
{
    if (row < 0 || row >= search->row_count || row == search->padding) {
        counts->hits--;
        return row >= 0 && row == search->padding ? QRT_SLOT_PADDING : QRT_SLOT_BAD_INDEX;
    }
    size_t position;
    const uint64_t hash = hash_of(search->first_key, row);
    const uint64_t entry = is_whole(&s->plan) ? 0 : probe(s, hash, &position);
    if (!entry) {
        counts->hits--;
        counts->misses++;
        return qrt_flip_miss((int32_t)row);
    }
    uint64_t expected = entry; /* If a writer has moved it meanwhile, the hit goes uncounted. */
    if ((entry & MAX_HITS) != MAX_HITS)
        atomic_compare_exchange_strong(&s->index[position & position_mask(s)], &expected,
                                       entry + 1);
    return (int32_t)slot_of(s, entry);
}

static inline __attribute__((always_inline)) qrt_slot_counts
find(qrt_row_slots *s, const qrt_slot_search *search, bool wide)
{
    const void *const rows = search->rows;
    int32_t *const found = search->found;
    const _Atomic uint64_t *const index = s->index;
    const int bits = s->plan.index_bits;
    const size_t count = search->count;
    const uint64_t first_key = search->first_key;
    const uint64_t row_count = (uint64_t)search->row_count;
    const int64_t padding = search->padding;
    qrt_slot_counts counts = {.hits = count};
    for (size_t i = 0; i < QRT_MIN(count, PREFETCH_AHEAD); i++)
        __builtin_prefetch(
            (const void *)&index[home_of(hash_of(first_key, row_at(rows, wide, i)), bits)]);
    for (size_t i = 0; i < count; i++) {
        if (__builtin_expect(i + PREFETCH_AHEAD < count, 1))
            __builtin_prefetch((const void *)&index[home_of(
                hash_of(first_key, row_at(rows, wide, i + PREFETCH_AHEAD)), bits)]);
        const int64_t row = row_at(rows, wide, i);
        const uint64_t hash = hash_of(first_key, row);
        const uint64_t entry =
            atomic_load_explicit(&index[home_of(hash, bits)], memory_order_acquire);
        /* The rotation lets one comparison test both the tag and a full count of hits. */
        const uint64_t rest = entry ^ tag_of(hash, bits) ^ MAX_HITS;
        const uint64_t slot = rest >> 2 | rest << 62;
        if (__builtin_expect(slot >> bits || (uint64_t)row >= row_count || row == padding, 0))
            found[i] = find_slowly(s, search, row, &counts);
        else
            found[i] = (int32_t)slot;
    }
    return counts;
}

static bool holds(const _Atomic uint64_t *index, uint64_t row)
{
    return atomic_load_explicit(&index[row / 64], memory_order_acquire) >> row % 64 & 1;
}

static inline __attribute__((always_inline)) qrt_slot_counts
find_in_whole(qrt_row_slots *s, const qrt_slot_search *search, bool wide)
{
    const qrt_slot_search own = *search;
    const _Atomic uint64_t *const index = s->index;
    qrt_slot_counts counts = {.hits = own.count};
#pragma GCC unroll 4
    for (size_t i = 0; i < own.count; i++) {
        const int64_t row = row_at(own.rows, wide, i);
        const bool is_there = (uint64_t)row < (uint64_t)own.row_count && row != own.padding &&
                              holds(index, (uint64_t)row);
        own.found[i] =
            __builtin_expect(is_there, 1) ? (int32_t)row + 1 : find_slowly(s, search, row, &counts);
    }
    return counts;
}

qrt_slot_counts qrt_slots_find(qrt_row_slots *slots, const qrt_slot_search *search)
{
    if (is_whole(&slots->plan))
        return search->wide ? find_in_whole(slots, search, true)
                            : find_in_whole(slots, search, false);
    return search->wide ? find(slots, search, true) : find(slots, search, false);
}

/* Moves later entries back into the gap. A reader that passes meanwhile may miss one of them, and
 * then fetches its row again. */
static void evict(qrt_row_slots *s, size_t gap)
{
    s->evicted[s->freed++ % s->plan.slots] = slot_of(s, entry_at(s, gap));
    uint64_t entry;
    for (size_t position = gap + 1; (entry = entry_at(s, position)); position++) {
        const uint8_t from_home = (uint8_t)(position - (entry >> (64 - HOME_BITS)));
        if (from_home >= position - gap) {
            set_entry(s, gap, entry);
            gap = position;
        }
    }
    set_entry(s, gap, 0);
}

void qrt_slots_remove(qrt_row_slots *slots, uint64_t key)
{
    size_t position;
    if (is_whole(&slots->plan) && holds(slots->index, key)) {
        slots->index[key / 64] &= ~((uint64_t)1 << key % 64);
        slots->freed++;
    } else if (!is_whole(&slots->plan) && probe(slots, key * MULTIPLIER, &position)) {
        evict(slots, position);
    }
}

/* The hand visits the index's cache lines in a scattered order. In sequence it would leave the
 * index empty behind it and crowded ahead. */
static size_t hand_position(const qrt_row_slots *s, uint64_t hand)
{
    const uint64_t step = home_of(MULTIPLIER, s->plan.index_bits) / LINE_ENTRIES | 1;
    return (hand / LINE_ENTRIES * step * LINE_ENTRIES + hand % LINE_ENTRIES) & position_mask(s);
}

static bool evict_a_cold_row(qrt_row_slots *s)
{
    __builtin_prefetch((const void *)&s->index[hand_position(s, s->hand + PREFETCH_AHEAD)]);
    for (int tried = 0; tried < VICTIMS_TRIED;) {
        const size_t position = hand_position(s, s->hand++);
        const uint64_t entry = entry_at(s, position);
        if (!entry)
            continue;
        if (!(entry & MAX_HITS)) {
            evict(s, position);
            return true;
        }
        set_entry(s, position, entry - 1);
        tried++;
    }
    return false;
}

/* Mixed further than the index's hash, whose even spread would make a scan meet itself. */
static uint64_t miss_hash(uint64_t hash)
{
    return (hash ^ hash >> 32) * (MULTIPLIER | 1);
}

static uint16_t *recent_misses_near(const qrt_row_slots *s, uint64_t hash)
{
    const uint64_t sets = s->plan.slots / MISS_WAYS + 1;
    return &s->recent_misses[((miss_hash(hash) >> 32) * sets >> 32) * MISS_WAYS];
}

/* Whether the key has missed recently. If not, records this miss over another, picked at random:
 * otherwise a few rows that miss in turn could keep erasing each other. */
static bool has_missed_lately(qrt_row_slots *s, uint64_t hash)
{
    const uint16_t fingerprint = (uint16_t)(miss_hash(hash) >> 16) | 1;
    uint16_t *noted = recent_misses_near(s, hash);
    for (int way = 0; way < MISS_WAYS; way++)
        if (noted[way] == fingerprint)
            return true;
    noted[(miss_hash(++s->misses_noted * MULTIPLIER) >> 32) % MISS_WAYS] = fingerprint;
    return false;
}

/* Tries to make the first `count` freed slots safe to write, and returns whether they are. */
static bool outlast_readers(qrt_row_slots *s, uint64_t count)
{
    while (s->safe < count && !s->readers[!s->phase]) {
        s->safe = s->waiting;
        s->waiting = s->freed;
        s->phase = !s->phase;
    }
    return s->safe >= count;
}

/* Returns 0 if readers may still be using every free slot. */
static uint32_t take_slot(qrt_row_slots *s)
{
    if (s->reused < s->freed && outlast_readers(s, s->reused + 1))
        return s->evicted[s->reused++ % s->plan.slots];
    return s->used < s->plan.slots ? ++s->used : 0;
}

static bool is_full(const qrt_row_slots *s)
{
    return s->plan.slots - s->used + (s->freed - s->reused) <= reserve_of(s->plan.slots);
}

static void offer(qrt_row_slots *s, uint64_t hash, unsigned uses, const uint8_t *row)
{
    const int bits = s->plan.index_bits;
    size_t position;
    if (is_full(s) && ((uses < 2 && !has_missed_lately(s, hash)) || probe(s, hash, &position) ||
                       !evict_a_cold_row(s)))
        return;
    if (probe(s, hash, &position) || position == home_of(hash, bits) + MAX_PROBES)
        return;
    const uint64_t slot = take_slot(s);
    if (!slot)
        return;
    memcpy(s->rows + slot * s->plan.row_bytes, row, s->plan.row_bytes);
    set_entry(s, position, tag_of(hash, bits) | slot << 2 | QRT_MIN(uses - 1, MAX_HITS));
}

static void offer_to_whole(qrt_row_slots *s, const int32_t *rows, const uint8_t *data, size_t count)
{
    if (!outlast_readers(s, s->freed))
        return;
    const size_t row_bytes = s->plan.row_bytes;
    for (size_t i = 0; i < count; i++) {
        const size_t row = (size_t)rows[i];
        if (holds(s->index, row))
            continue;
        memcpy(s->rows + (row + 1) * row_bytes, data + i * row_bytes, row_bytes);
        const uint64_t word = s->index[row / 64] | (uint64_t)1 << row % 64;
        atomic_store_explicit(&s->index[row / 64], word, memory_order_release);
    }
}

void qrt_slots_offer(qrt_row_slots *slots, uint64_t first_key, const int32_t *rows,
                     const uint8_t *uses, const uint8_t *data, size_t count)
{
    if (is_whole(&slots->plan))
        offer_to_whole(slots, rows, data, count);
    for (size_t i = 0; managed_slots(&slots->plan) && i < count; i++) {
        if (i + PREFETCH_AHEAD < count) {
            const uint64_t later = hash_of(first_key, rows[i + PREFETCH_AHEAD]);
            __builtin_prefetch((const void *)&slots->index[home_of(later, slots->plan.index_bits)]);
            __builtin_prefetch(recent_misses_near(slots, later));
        }
        offer(slots, hash_of(first_key, rows[i]), uses[i], data + i * slots->plan.row_bytes);
    }
}
