#include "lookup.h"

enum { VALUES_AT_A_TIME = 256 };

qrt_status visit_keys(const place *p, const generation *g,
                      void (*visit)(void *user, int64_t key, int32_t row), void *user)
{
    const column keys = lookup_column(p, g);
    const uint64_t step = VALUES_AT_A_TIME * keys.records_per_value;
    AUTO_FREE key_record *records = allocate(MIN(step, keys.count), sizeof *records);
    if (!records)
        return FAIL_MEMORY();
    for (uint64_t first = 0; first < keys.count; first += step) {
        const uint64_t count = MIN(step, keys.count - first);
        TRY(read_records(p, &keys, first, count, records));
        for (uint64_t i = 0; i < count; i++)
            if (!records[i].is_removed)
                visit(user, records[i].key, (int32_t)(first + i));
    }
    return QRT_OK;
}

typedef struct key_list {
    int64_t *keys;
    int32_t *stored_rows;
    int64_t count, default_row;
    uint64_t stored_default_row;
} key_list;

static void list_key(void *user, int64_t found, int32_t row)
{
    key_list *list = user;
    if ((uint64_t)row == list->stored_default_row)
        list->default_row = list->count;
    list->keys[list->count] = found;
    list->stored_rows[list->count++] = row;
}

static qrt_status read_keys(const place *p, const head *h, lookup *out, int64_t *rows,
                            int32_t **stored_rows)
{
    out->memory = allocate(h->current.rows, sizeof(int64_t));
    *stored_rows = allocate(h->current.rows, sizeof **stored_rows);
    if (!out->memory || !*stored_rows)
        return FAIL_MEMORY();
    key_list list = {out->memory, *stored_rows, 0, -1, h->default_row};
    TRY(visit_keys(p, &h->current, list_key, &list));
    if (list.count == *rows) {
        free(*stored_rows);
        *stored_rows = NULL;
    }
    *rows = list.count;
    TRY(qrt_tensor_wrap_vector(QRT_INT64, out->memory, list.count, &out->list));
    out->default_row = list.default_row;
    out->params.keys = out->list;
    out->params.default_row = &out->default_row;
    return QRT_OK;
}

static qrt_status read_mapping(const place *p, const head *h, lookup *out)
{
    const column mapping = lookup_column(p, &h->current);
    if (!(out->memory = allocate(mapping.count, sizeof(int32_t))))
        return FAIL_MEMORY();
    TRY(read_records(p, &mapping, 0, mapping.count, out->memory));
    TRY(qrt_tensor_wrap_vector(QRT_INT32, out->memory, (int64_t)mapping.count, &out->list));
    out->params.mapping = out->list;
    return QRT_OK;
}

qrt_status read_lookup(const place *p, const head *h, lookup *out, int64_t *rows,
                       int32_t **stored_rows)
{
    *out =
        (lookup){.params = {.size = sizeof out->params, .skip_bad_indices = h->skip_bad_indices}};
    *rows = (int64_t)h->current.rows;
    if (h->current.lookup_kind == BY_KEY)
        return read_keys(p, h, out, rows, stored_rows);
    return h->current.lookup_kind == BY_MAPPING ? read_mapping(p, h, out) : QRT_OK;
}

void free_lookup(lookup *l)
{
    qrt_tensor_release(l->list);
    free(l->memory);
}
