#include "core/row_cache.h"

/* The part of a cache that serves the tables with one row size. */
typedef struct qrt_cache_share {
    struct qrt_cache_share *next;
    qrt_row_cache *cache;
    qrt_cache_member *members;
    uint64_t rows; /* The total rows of all members. */
    qrt_slots_plan plan;
    qrt_row_slots *slots; /* Made by the first lookup, when most tables have joined. */
} qrt_cache_share;

struct qrt_cache_member {
    qrt_cache_member *next;
    qrt_cache_share *share;
    uint64_t first_key; /* The key of row 0 in the share's slots. */
    qrt_slots_plan whole;
    qrt_row_slots *own_slots;
};

struct qrt_row_cache {
    qrt_refs refs;
    size_t bytes;
    pthread_mutex_t lock; /* Guards the fields below, the shares and the members. */
    qrt_cache_share *shares;
    uint64_t next_key;
    double whole_bytes; /* What the members would need together. */
    bool is_divided;
};

qrt_status qrt_row_cache_create(size_t bytes, qrt_row_cache **out)
{
    QRT_CLEAR_OUT(out);
    qrt_row_cache *cache = qrt_calloc(1, sizeof *cache);
    if (!cache)
        return QRT_ERR_MEMORY;
    atomic_init(&cache->refs, 1);
    cache->bytes = QRT_MIN(bytes, PTRDIFF_MAX);
    pthread_mutex_init(&cache->lock, NULL);
    *out = cache;
    return QRT_OK;
}

qrt_row_cache *qrt_row_cache_retain(qrt_row_cache *cache)
{
    if (cache)
        qrt_refs_add(&cache->refs);
    return cache;
}

void qrt_row_cache_release(qrt_row_cache *cache)
{
    if (!cache || !qrt_refs_drop(&cache->refs))
        return;
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static double weight_of(const qrt_cache_share *share)
{
    return (double)(share->rows + 1) * (double)share->plan.row_bytes;
}

static qrt_slots_plan fair_plan(const qrt_cache_share *share)
{
    double all = 0;
    for (const qrt_cache_share *s = share->cache->shares; s; s = s->next)
        all += weight_of(s);
    const double bytes = (double)share->cache->bytes * (weight_of(share) / all);
    return qrt_plan_slots(share->plan.row_bytes, (size_t)bytes, share->rows);
}

/* A new division empties the slots that it resizes. So while the budget is in use and no share has
 * under half of its fair size, as when a table is about to replace a similar one, the old division
 * stays. */
static bool is_fair_enough(const qrt_row_cache *cache)
{
    size_t planned = 0;
    for (const qrt_cache_share *s = cache->shares; s; s = s->next) {
        if (!s->slots || s->plan.slots < fair_plan(s).slots / 2)
            return false;
        planned += qrt_slots_plan_bytes(&s->plan);
    }
    return planned >= cache->bytes - cache->bytes / 4;
}

static void drop_slots(qrt_row_slots **slots)
{
    qrt_slots_release(*slots);
    *slots = NULL;
}

static void divide_budget(qrt_row_cache *cache)
{
    const bool was_divided = cache->is_divided;
    cache->is_divided = cache->whole_bytes > (double)cache->bytes;
    if (cache->is_divided && is_fair_enough(cache))
        return;
    for (qrt_cache_share *s = cache->shares; s; s = s->next) {
        const qrt_slots_plan plan = fair_plan(s);
        if (!cache->is_divided || plan.slots != s->plan.slots ||
            plan.index_bits != s->plan.index_bits)
            drop_slots(&s->slots);
        s->plan = plan;
        for (qrt_cache_member *m = s->members; cache->is_divided && !was_divided && m; m = m->next)
            drop_slots(&m->own_slots);
    }
}

/* Keys are never used twice. Rows under old ones stay in the slots until they are evicted. */
static void take_keys(qrt_cache_member *member)
{
    qrt_row_cache *cache = member->share->cache;
    member->first_key = cache->next_key;
    cache->next_key += member->whole.slots;
}

qrt_status qrt_row_cache_join(qrt_row_cache *cache, size_t row_bytes, int64_t rows,
                              qrt_cache_member **out)
{
    qrt_cache_member *member = qrt_malloc(1, sizeof *member);
    if (!member)
        return QRT_ERR_MEMORY;
    pthread_mutex_lock(&cache->lock);
    qrt_cache_share *share = cache->shares;
    while (share && share->plan.row_bytes != row_bytes)
        share = share->next;
    if (!share && (share = qrt_malloc(1, sizeof *share))) {
        *share = (qrt_cache_share){cache->shares, cache, .plan.row_bytes = row_bytes};
        cache->shares = share;
    }
    if (share) {
        *member = (qrt_cache_member){share->members, share,
                                     .whole = qrt_plan_whole_table(row_bytes, rows)};
        share->members = *out = member;
        share->rows += (uint64_t)rows;
        cache->whole_bytes += (double)qrt_slots_plan_bytes(&member->whole);
        take_keys(member);
        divide_budget(qrt_row_cache_retain(cache));
    } else {
        free(member);
    }
    pthread_mutex_unlock(&cache->lock);
    return share ? QRT_OK : QRT_ERR_MEMORY;
}

void qrt_row_cache_part(qrt_cache_member *member)
{
    qrt_cache_share *share = member->share;
    qrt_row_cache *cache = share->cache;
    pthread_mutex_lock(&cache->lock);
    qrt_cache_member **place = &share->members;
    while (*place != member)
        place = &(*place)->next;
    *place = member->next;
    share->rows -= member->whole.slots;
    cache->whole_bytes -= (double)qrt_slots_plan_bytes(&member->whole);
    if (!share->members) {
        qrt_cache_share **link = &cache->shares;
        while (*link != share)
            link = &(*link)->next;
        *link = share->next;
        qrt_slots_release(share->slots);
        free(share);
        divide_budget(cache);
    }
    pthread_mutex_unlock(&cache->lock);
    qrt_slots_release(member->own_slots);
    free(member);
    qrt_row_cache_release(cache);
}

qrt_status qrt_row_cache_slots(qrt_cache_member *member, qrt_row_slots **out, uint64_t *first_key)
{
    qrt_cache_share *share = member->share;
    pthread_mutex_lock(&share->cache->lock);
    const bool is_divided = share->cache->is_divided;
    qrt_row_slots **slots = is_divided ? &share->slots : &member->own_slots;
    const qrt_status status =
        *slots ? QRT_OK : qrt_slots_create(is_divided ? &share->plan : &member->whole, slots);
    if ((*out = *slots))
        qrt_refs_add(&(*slots)->refs);
    *first_key = is_divided ? member->first_key : 0;
    pthread_mutex_unlock(&share->cache->lock);
    return status;
}

void qrt_row_cache_forget(qrt_cache_member *member)
{
    pthread_mutex_lock(&member->share->cache->lock);
    take_keys(member);
    drop_slots(&member->own_slots);
    pthread_mutex_unlock(&member->share->cache->lock);
}
