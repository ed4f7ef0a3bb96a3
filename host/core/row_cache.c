#include "core/row_cache.h"

struct qrt_cache_share {
    qrt_cache_share *next;
    qrt_row_cache *cache;
    size_t tables;
    uint64_t rows; /* Of those tables together. */
    qrt_slots_plan plan;
    qrt_row_slots *slots; /* Made by the first lookup, when most tables have joined. */
};

struct qrt_row_cache {
    qrt_refs refs;
    size_t bytes;
    _Atomic uint64_t next_key;
    pthread_mutex_t lock; /* For the shares. */
    qrt_cache_share *shares;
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

uint64_t qrt_row_cache_new_keys(qrt_row_cache *cache, int64_t count)
{
    return atomic_fetch_add(&cache->next_key, (uint64_t)count);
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
 * under half of its due, as when a table is about to replace its like, the old division stays. */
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

static void divide_budget(qrt_row_cache *cache)
{
    if (is_fair_enough(cache))
        return;
    for (qrt_cache_share *s = cache->shares; s; s = s->next) {
        const qrt_slots_plan plan = fair_plan(s);
        if (plan.slots != s->plan.slots || plan.index_bits != s->plan.index_bits) {
            qrt_slots_release(s->slots);
            s->slots = NULL;
        }
        s->plan = plan;
    }
}

qrt_status qrt_row_cache_join(qrt_row_cache *cache, size_t row_bytes, int64_t rows,
                              qrt_cache_share **out)
{
    pthread_mutex_lock(&cache->lock);
    qrt_cache_share *share = cache->shares;
    while (share && share->plan.row_bytes != row_bytes)
        share = share->next;
    if (!share && (share = qrt_malloc(1, sizeof *share))) {
        *share = (qrt_cache_share){cache->shares, cache, .plan.row_bytes = row_bytes};
        cache->shares = share;
    }
    if (share) {
        share->tables++;
        share->rows += (uint64_t)rows;
        divide_budget(qrt_row_cache_retain(cache));
    }
    pthread_mutex_unlock(&cache->lock);
    *out = share;
    return share ? QRT_OK : QRT_ERR_MEMORY;
}

void qrt_row_cache_part(qrt_cache_share *share, int64_t rows)
{
    qrt_row_cache *cache = share->cache;
    pthread_mutex_lock(&cache->lock);
    share->rows -= (uint64_t)rows;
    if (!--share->tables) {
        qrt_cache_share **link = &cache->shares;
        while (*link != share)
            link = &(*link)->next;
        *link = share->next;
        qrt_slots_release(share->slots);
        free(share);
        divide_budget(cache);
    }
    pthread_mutex_unlock(&cache->lock);
    qrt_row_cache_release(cache);
}

qrt_status qrt_row_cache_slots(qrt_cache_share *share, qrt_row_slots **out)
{
    pthread_mutex_lock(&share->cache->lock);
    const qrt_status status = share->slots ? QRT_OK : qrt_slots_create(&share->plan, &share->slots);
    if ((*out = share->slots))
        qrt_refs_add(&share->slots->refs);
    pthread_mutex_unlock(&share->cache->lock);
    return status;
}
