/* A request with misses pools from a copy of its rows. So it holds no slot of a cache while it
 * waits for a store, and needs no room in one. */
#include "backends/cpu_launch/sourced_bags.h"

enum { PREFETCH_AHEAD = 16 };

/* A slot or a miss, and its number among the source's distinct ones of that kind. Misses count down
 * from QRT_SLOT_FIRST_MISS, and hits up from 1. All zeros is a free entry. */
typedef struct seen {
    int32_t slot, number;
} seen;

/* One source's distinct misses and hits. They share one array, with an element for each of its
 * indices: misses from the start, and hits from the end. */
typedef struct distinct {
    int32_t *list;
    uint8_t *uses;
    size_t room, misses, hits;
} distinct;

static size_t position_of(int32_t slot, int bits)
{
    return (uint64_t)slot * UINT64_C(0x9E3779B97F4A7C15) >> (64 - bits);
}

static int bits_for(size_t indices)
{
    return 65 - __builtin_clzll(indices | 1);
}

static void number_slots(int32_t *slots, size_t count, seen *set, int bits, distinct *d)
{
    const size_t mask = ((size_t)1 << bits) - 1;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_AHEAD < count)
            __builtin_prefetch(&set[position_of(slots[i + PREFETCH_AHEAD], bits)]);
        const int32_t slot = slots[i];
        if (slot == QRT_SLOT_PADDING || slot == QRT_SLOT_BAD_INDEX)
            continue;
        size_t at = position_of(slot, bits);
        while (set[at].slot && set[at].slot != slot)
            at = (at + 1) & mask;
        if (!set[at].slot && slot > 0) {
            set[at] = (seen){slot, (int32_t)++d->hits};
            d->list[d->room - d->hits] = slot;
        } else if (!set[at].slot) {
            set[at] = (seen){slot, qrt_flip_miss((int32_t)d->misses)};
            d->uses[d->misses] = 1;
            d->list[d->misses++] = qrt_flip_miss(slot);
        } else if (slot < 0) {
            uint8_t *uses = &d->uses[qrt_flip_miss(set[at].number)];
            *uses += *uses < UINT8_MAX;
        }
        slots[i] = set[at].number;
    }
}

static size_t index_count_of(const qrt_sourced_run *run, size_t feature)
{
    return (size_t)(run->starts[feature + 1] - run->starts[feature]);
}

/* The copy holds the hits, then the misses. */
static void number_rows(const qrt_sourced_run *run, size_t source, seen *set, distinct *d)
{
    const qrt_group_sources *sources = &run->group->sources;
    const int bits = bits_for(d->room);
    memset(set, 0, sizeof *set << bits);
    for (size_t f = sources->first_feature[source]; f != QRT_NO_SOURCE;
         f = sources->next_feature[f])
        number_slots(run->slots + run->starts[f], index_count_of(run, f), set, bits, d);
    const int32_t first_miss = (int32_t)d->hits + 1;
    for (size_t f = sources->first_feature[source]; f != QRT_NO_SOURCE;
         f = sources->next_feature[f]) {
        int32_t *slots = run->slots + run->starts[f];
        for (size_t i = 0, count = index_count_of(run, f); i < count; i++)
            slots[i] =
                slots[i] > QRT_SLOT_FIRST_MISS ? slots[i] : first_miss + qrt_flip_miss(slots[i]);
    }
}

static size_t copy_bytes(const distinct *d, size_t row_bytes)
{
    return qrt_round_up((d->hits + d->misses + 2) * row_bytes + QRT_ROW_SLACK, QRT_CACHE_LINE);
}

static void copy_hits(const distinct *d, qrt_source_visit *visit, uint8_t *to)
{
    const size_t row_bytes = visit->slots->plan.row_bytes;
    const uint8_t *cached = visit->slots->rows;
    memset(to, 0, row_bytes);
    for (size_t n = 1; n <= d->hits; n++) {
        if (n + PREFETCH_AHEAD <= d->hits) {
            const uint8_t *later =
                cached + (size_t)d->list[d->room - n - PREFETCH_AHEAD] * row_bytes;
            for (size_t at = 0; at < QRT_MIN(row_bytes, 256) + QRT_CACHE_LINE - 1;
                 at += QRT_CACHE_LINE)
                __builtin_prefetch(later + QRT_MIN(at, row_bytes - 1));
        }
        memcpy(to + n * row_bytes, cached + (size_t)d->list[d->room - n] * row_bytes, row_bytes);
    }
    visit->rows = d->list;
    visit->uses = d->uses;
    visit->count = d->misses;
    visit->to = to + (d->hits + 1) * row_bytes;
    memset(visit->to + d->misses * row_bytes, 0, row_bytes + QRT_ROW_SLACK);
}

static qrt_status find_distinct(qrt_sourced_run *run)
{
    const qrt_group_sources *sources = &run->group->sources;
    const size_t indices = (size_t)run->starts[run->group->tables.count];
    distinct *all = run->distinct =
        qrt_malloc(sources->count * sizeof *all + indices * (sizeof(int32_t) + 1), 1);
    if (!all)
        return QRT_ERR_MEMORY;
    int32_t *lists = (int32_t *)(all + sources->count);
    size_t taken = 0, most = 0;
    for (size_t s = 0; s < sources->count; s++) {
        all[s] = (distinct){.list = lists + taken, .uses = (uint8_t *)(lists + indices) + taken};
        for (size_t f = sources->first_feature[s]; f != QRT_NO_SOURCE; f = sources->next_feature[f])
            all[s].room += index_count_of(run, f);
        taken += all[s].room;
        most = QRT_MAX(most, all[s].room);
    }
    seen *set = qrt_malloc((size_t)1 << bits_for(most), sizeof *set);
    if (!set)
        return QRT_ERR_MEMORY;
    for (size_t s = 0; s < sources->count; s++)
        number_rows(run, s, set, &all[s]);
    free(set);
    return QRT_OK;
}

qrt_status qrt_gather_hits(qrt_sourced_run *run)
{
    QRT_TRY(find_distinct(run));
    const distinct *all = run->distinct;
    const size_t count = run->group->sources.count;
    for (size_t s = 0; s < count; s++)
        run->gathered_bytes += copy_bytes(&all[s], run->visits[s].slots->plan.row_bytes);
    uint8_t *to = run->gathered = qrt_data_alloc(run->gathered_bytes);
    if (!to)
        return QRT_ERR_MEMORY;
    for (size_t s = 0; s < count; s++) {
        copy_hits(&all[s], &run->visits[s], to);
        run->rows[s] = (qrt_found_rows){to, (int64_t)(all[s].hits + all[s].misses)};
        to += copy_bytes(&all[s], run->visits[s].slots->plan.row_bytes);
    }
    return QRT_OK;
}

void qrt_free_gathered(qrt_sourced_run *run)
{
    qrt_data_free(run->gathered, run->gathered_bytes);
    free(run->distinct);
}
