/* The problem is a multiple knapsack, so this keeps the best of four greedy packings: two rankings
 * of the items, each packed evenly and by best fit. It takes O(bins * n log n). */
#include "runtime/spread/bin_packing.h"

typedef struct entry {
    qrt_pack_item *item;
    double key;
    size_t rank;
    int bin, earlier_bin;
} entry;

typedef struct packer {
    const qrt_pack_bin *bins;
    size_t bin_count, count;
    entry *entries; /* The items that may move and fit some bin. The next three order them. */
    entry **ranked, **by_size, **by_load;
    double fixed_load[QRT_MAX_GPUS], load[QRT_MAX_GPUS];
    uint64_t room[QRT_MAX_GPUS];
} packer;

typedef struct score {
    double worth, makespan;
} score;

static int by_falling_key(const void *a, const void *b)
{
    const entry *left = *(entry *const *)a, *right = *(entry *const *)b;
    if (left->key != right->key)
        return left->key < right->key ? 1 : -1;
    if (left->item->load != right->item->load)
        return left->item->load < right->item->load ? 1 : -1;
    return (left > right) - (left < right);
}

typedef enum order { BY_DENSITY, BY_WORTH, BY_SIZE, BY_LOAD } order;

static void sort(const packer *p, order by, entry **list)
{
    for (size_t i = 0; i < p->count; i++) {
        const qrt_pack_item *item = p->entries[i].item;
        const double keys[] = {item->worth / (double)QRT_MAX(item->bytes, 1), item->worth,
                               (double)item->bytes, item->load};
        p->entries[i].key = keys[by];
        list[i] = &p->entries[i];
    }
    qsort((void *)list, p->count, sizeof(entry *), by_falling_key);
}

/* Among the bins with room, picks the fullest if `best_fit`, and otherwise the one that would
 * finish first. False if none has room. */
static bool put(packer *p, entry *e, bool best_fit)
{
    double least = 0;
    e->bin = QRT_NO_BIN;
    for (size_t b = 0; b < p->bin_count; b++) {
        const double cost =
            best_fit ? (double)p->room[b] : (p->load[b] + e->item->load) / p->bins[b].speed;
        if (e->item->bytes <= p->room[b] && (e->bin == QRT_NO_BIN || cost < least)) {
            e->bin = (int)b;
            least = cost;
        }
    }
    if (e->bin == QRT_NO_BIN)
        return false;
    p->room[e->bin] -= e->item->bytes;
    p->load[e->bin] += e->item->load;
    return true;
}

/* Starts afresh with the `wanted` best-ranked items, the largest first. */
static bool pack_top_ranked(packer *p, size_t wanted, bool best_fit)
{
    for (size_t b = 0; b < p->bin_count; b++) {
        p->room[b] = p->bins[b].room;
        p->load[b] = p->fixed_load[b];
    }
    for (size_t i = 0; i < p->count; i++)
        if (p->by_size[i]->rank < wanted && !put(p, p->by_size[i], best_fit))
            return false;
    return true;
}

static double makespan(const packer *p)
{
    double most = 0;
    for (size_t b = 0; b < p->bin_count; b++)
        most = QRT_MAX(most, p->load[b] / p->bins[b].speed);
    return most;
}

/* Reassigns the items, the busiest first. Each leaves its bin only when its turn comes, so it
 * always has one to go to. */
static void even_out(packer *p)
{
    const packer before = *p;
    for (size_t b = 0; b < p->bin_count; b++)
        p->load[b] = p->fixed_load[b];
    for (size_t i = 0; i < p->count; i++) {
        entry *e = p->by_load[i];
        if ((e->earlier_bin = e->bin) == QRT_NO_BIN)
            continue;
        p->room[e->bin] += e->item->bytes;
        put(p, e, false);
    }
    if (makespan(p) < makespan(&before))
        return;
    *p = before;
    for (size_t i = 0; i < p->count; i++)
        p->entries[i].bin = p->entries[i].earlier_bin;
}

static void fill_gaps(packer *p, bool best_fit)
{
    for (size_t i = 0; i < p->count; i++)
        if (p->ranked[i]->bin == QRT_NO_BIN)
            put(p, p->ranked[i], best_fit);
}

static score pack_ranked(packer *p, bool best_fit)
{
    size_t fitting = 0;
    for (size_t most = p->count, tried = most; fitting < most; tried = (fitting + most + 1) / 2) {
        if (pack_top_ranked(p, tried, best_fit))
            fitting = tried;
        else
            most = tried - 1;
    }
    pack_top_ranked(p, fitting, best_fit);
    for (size_t i = fitting; i < p->count; i++)
        p->ranked[i]->bin = QRT_NO_BIN;
    fill_gaps(p, best_fit);
    even_out(p);
    fill_gaps(p, false);
    score s = {0, makespan(p)};
    for (size_t i = 0; i < p->count; i++)
        s.worth += p->entries[i].bin == QRT_NO_BIN ? 0 : p->entries[i].item->worth;
    return s;
}

static void keep_the_best(packer *p)
{
    sort(p, BY_SIZE, p->by_size);
    sort(p, BY_LOAD, p->by_load);
    score best = {-1, 0};
    for (order by = BY_DENSITY; by <= BY_WORTH; by++) {
        sort(p, by, p->ranked);
        for (size_t i = 0; i < p->count; i++)
            p->ranked[i]->rank = i;
        for (int best_fit = 0; best_fit < 2; best_fit++) {
            const score s = pack_ranked(p, best_fit);
            if (s.worth < best.worth || (s.worth == best.worth && s.makespan >= best.makespan))
                continue;
            best = s;
            for (size_t i = 0; i < p->count; i++)
                p->entries[i].item->bin = p->entries[i].bin;
        }
    }
}

qrt_status qrt_pack(qrt_pack_item *items, size_t count, const qrt_pack_bin *bins, size_t bin_count)
{
    packer p = {.bins = bins, .bin_count = bin_count};
    p.entries = qrt_calloc(count, sizeof(entry) + 3 * sizeof(entry *));
    if (!p.entries)
        return QRT_ERR_MEMORY;
    p.ranked = (entry **)(p.entries + count);
    p.by_size = p.ranked + count;
    p.by_load = p.by_size + count;
    uint64_t largest = 0;
    for (size_t b = 0; b < bin_count; b++)
        largest = QRT_MAX(largest, bins[b].room);
    for (qrt_pack_item *item = items; item < items + count; item++) {
        if (item->bin != QRT_NO_BIN)
            p.fixed_load[item->bin] += item->load;
        else if (item->bytes <= largest)
            p.entries[p.count++].item = item;
    }
    keep_the_best(&p);
    free(p.entries);
    return QRT_OK;
}
