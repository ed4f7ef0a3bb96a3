#include "op_cache.h"

#include <string.h>

static bool same_params(const qrt_bag_params *a, const qrt_bag_params *b, size_t padding_bytes)
{
    if (a->pooling != b->pooling || a->bounds != b->bounds || a->out_dtype != b->out_dtype ||
        a->out_scale != b->out_scale || a->out_zero_point != b->out_zero_point)
        return false;
    if (!a->padding_idx || !b->padding_idx)
        return a->padding_idx == b->padding_idx;
    return memcmp(a->padding_idx, b->padding_idx, padding_bytes) == 0;
}

static void evict(cached_op *entry)
{
    qrt_op_release(entry->op);
    PyMem_Free((void *)entry->params.padding_idx);
    *entry = (cached_op){0};
}

bool op_cache_get(op_cache *cache, lookup_kind kind, const qrt_bag_params *params, qrt_op **out)
{
    size_t padding_bytes = cache->table_count * sizeof *params->padding_idx;
    for (size_t i = 0; i < COUNTOF(cache->entries); i++) {
        const cached_op *entry = &cache->entries[i];
        if (entry->op && entry->kind == kind &&
            same_params(&entry->params, params, padding_bytes)) {
            *out = qrt_op_retain(entry->op);
            return true;
        }
    }

    if (!succeeded(kind == LOOKUP_ROWS
                       ? qrt_embedding_create(cache->tables[0], params, out)
                       : qrt_table_group_create(cache->tables, cache->table_count, params, out)))
        return false;
    if (cache->spreads && !succeeded(qrt_table_group_spread(*out, cache->lookups)))
        return false;
    qrt_bag_params kept = *params;
    if (params->padding_idx) {
        int64_t *padding = PyMem_Malloc(padding_bytes);
        if (!padding)
            return PyErr_NoMemory() != NULL;
        kept.padding_idx = memcpy(padding, params->padding_idx, padding_bytes);
    }
    cached_op *entry = &cache->entries[cache->next_victim++ % COUNTOF(cache->entries)];
    evict(entry);
    *entry = (cached_op){qrt_op_retain(*out), kind, kept};
    return true;
}

bool op_cache_latest(op_cache *cache, qrt_op **out)
{
    *out = qrt_op_retain(cache->entries[(cache->next_victim - 1) % COUNTOF(cache->entries)].op);
    return *out ||
           op_cache_get(cache, LOOKUP_BAGS, &(qrt_bag_params){.size = sizeof(qrt_bag_params)}, out);
}

void op_cache_clear(op_cache *cache)
{
    for (size_t i = 0; i < COUNTOF(cache->entries); i++)
        evict(&cache->entries[i]);
    PyMem_Free(cache->lookups);
    cache->lookups = NULL;
    cache->spreads = false;
}
