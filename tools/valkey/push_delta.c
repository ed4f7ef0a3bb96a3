/* Applies a delta in place: it writes each row in one command, lists the rows that clients must
 * fetch again, and then advances the head. Doing any of that twice does no harm. */
#include "lookup.h"
#include "push.h"

#include <xxhash.h>

/* A list of changes is kept this long. A client that finds none empties its cache. */
#define CHANGES_SECONDS "3600"
#define MAX_LISTED_CHANGES (1 << 22)

/* A key of the delta, and where it stands in the store. */
typedef struct named_key {
    int64_t key;
    int32_t row; /* -1 until it is found or added. */
    bool is_written;
} named_key;

typedef struct plan {
    const qrt_delta_info *delta;
    size_t count;    /* Of the delta's rows. */
    int32_t *rows;   /* The stored row for each. */
    named_key *keys; /* Written and removed ones, sorted and distinct. */
    size_t key_count;
    head base, next;
} plan;

static int by_key(const void *a, const void *b)
{
    const int64_t x = ((const named_key *)a)->key, y = ((const named_key *)b)->key;
    return (x > y) - (x < y);
}

static named_key *find_key(const plan *p, int64_t wanted)
{
    return bsearch(&(named_key){.key = wanted}, p->keys, p->key_count, sizeof *p->keys, by_key);
}

static void note_key(void *user, int64_t found, int32_t row)
{
    named_key *named = find_key(user, found);
    if (named)
        named->row = row;
}

static qrt_status add_row(plan *p, int32_t *row)
{
    if (p->next.current.rows == QRT_MAX_ROWS)
        return FAIL(QRT_ERR_ARGUMENT, "the store would hold over %d rows; push the whole table",
                    QRT_MAX_ROWS);
    *row = (int32_t)p->next.current.rows++;
    return QRT_OK;
}

static qrt_status place_keys(const place *where, plan *p)
{
    const size_t listed = p->count + (size_t)p->delta->removed_count;
    if (!(p->keys = allocate(listed, sizeof *p->keys)))
        return FAIL_MEMORY();
    for (size_t i = 0; i < listed; i++)
        p->keys[i] = (named_key){i < p->count ? p->delta->ids[i] : p->delta->removed[i - p->count],
                                 -1, false};
    qsort(p->keys, listed, sizeof *p->keys, by_key);
    for (size_t i = 0; i < listed; i++)
        if (!i || p->keys[i].key != p->keys[i - 1].key)
            p->keys[p->key_count++] = p->keys[i];
    TRY(visit_keys(where, &p->base.current, note_key, p));
    for (size_t i = 0; i < p->count; i++) {
        named_key *named = find_key(p, p->delta->ids[i]);
        if (named->row < 0)
            TRY(add_row(p, &named->row));
        named->is_written = true;
        p->rows[i] = named->row;
    }
    for (const named_key *named = p->keys; named < p->keys + p->key_count; named++)
        if (!named->is_written && named->row >= 0 && (uint64_t)named->row == p->base.default_row)
            return FAIL(QRT_ERR_ARGUMENT, "the delta removes key %" PRId64 ", of the default row",
                        named->key);
    return QRT_OK;
}

static qrt_status place_rows(plan *p)
{
    for (size_t i = 0; i < p->count; i++) {
        const int64_t id = p->delta->ids[i];
        if ((uint64_t)id > p->next.current.rows)
            return FAIL(QRT_ERR_FORMAT, "the delta's row %" PRId64 " would leave a gap", id);
        p->rows[i] = (int32_t)id;
        if ((uint64_t)id == p->next.current.rows)
            TRY(add_row(p, &p->rows[i]));
    }
    /* Each appended row of a pruned table answers to the next index. */
    if (p->base.current.lookup_kind == BY_MAPPING)
        p->next.current.mapping_count += p->next.current.rows - p->base.current.rows;
    return QRT_OK;
}

static qrt_status make_plan(const place *where, const qrt_delta *delta, plan *p)
{
    TRY(read_head(where, "head", &p->base));
    if (!p->base.current.id)
        return FAIL(QRT_ERR_ARGUMENT, "the store has no such table; push it before its deltas");
    p->next = p->base;
    TRY(qrt_delta_check(delta, &p->base.version, &p->next.version));
    p->delta = qrt_delta_describe(delta);
    const qrt_table_info *rows = qrt_table_describe(p->delta->rows);
    const bool has_keys = p->base.current.lookup_kind == BY_KEY;
    if (rows->row_bytes != p->base.current.row_bytes || p->delta->has_keys != has_keys)
        return FAIL(QRT_ERR_FORMAT, "the delta's rows or keys are not of the table's kind");
    p->count = (size_t)rows->rows;
    if (!(p->rows = allocate(p->count, sizeof *p->rows)))
        return FAIL_MEMORY();
    TRY(has_keys ? place_keys(where, p) : place_rows(p));
    if (p->base.current.lookup_kind != BY_ROW &&
        (p->delta->removed_count || p->next.current.rows != p->base.current.rows))
        p->next.numbering = XXH3_64bits(&p->next, sizeof p->next);
    p->next.deltas++;
    seal_head(&p->next);
    return QRT_OK;
}

static qrt_status claim_delta(const place *where, const plan *p)
{
    static const char script[] = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 1 end "
                                 "local other = redis.call('GET', KEYS[2]) "
                                 "if other and other ~= ARGV[2] then return 2 end "
                                 "redis.call('SET', KEYS[2], ARGV[2]) return 0";
    long long result = 0;
    TRY(run_script(where, script, "delta", &p->base, &p->next, &result));
    if (result == 1)
        return FAIL(QRT_ERR_IO, "another push has just changed the table");
    if (result)
        return FAIL(QRT_ERR_ARGUMENT,
                    "another delta is partly applied; push that one again, or the whole table");
    return QRT_OK;
}

/* Scattered records of one column. */
typedef struct writing {
    const column *column;
    const int32_t *numbers;
    const char *records;
    char *encoded;
} writing;

static uint16_t record_crc(void *user, size_t i)
{
    const writing *w = user;
    return value_crc(w->column, (uint64_t)w->numbers[i] / w->column->records_per_value);
}

static void write_setrange(void *user, size_t i, output *out)
{
    const writing *w = user;
    const column *c = w->column;
    const uint64_t number = (uint64_t)w->numbers[i];
    encode_record(c, number, w->records + i * c->record_bytes, w->encoded);
    put_command(out, 4);
    put_text(out, "SETRANGE");
    put_value_key(out, c, number / c->records_per_value);
    put_number(out, number % c->records_per_value * c->stride);
    put_bytes(out, w->encoded, c->stride);
}

static qrt_status write_records(push *job, const column *c, const int32_t *numbers,
                                const void *records, size_t count, bool is_rows)
{
    AUTO_FREE char *encoded = allocate(1, c->stride);
    if (!encoded)
        return FAIL_MEMORY();
    const size_t step = MIN(MAX(1, PUSH_BATCH_BYTES / c->stride), 65536);
    for (size_t first = 0; first < count; first += step) {
        writing w = {c, numbers + first, (const char *)records + first * c->record_bytes, encoded};
        const size_t taken = MIN(step, count - first);
        TRY(run_batch(job->place.cluster,
                      &(batch){taken, &w, record_crc, write_setrange, NULL, true},
                      job->place.deadline_seconds));
        if (is_rows)
            TRY(report_progress(job, taken * c->record_bytes, 0));
    }
    return QRT_OK;
}

/* The keys that come and go, or else the new entries of a mapping. */
static qrt_status write_lookup(push *job, const plan *p)
{
    const generation *base = &p->base.current;
    const size_t added = p->next.current.mapping_count - base->mapping_count;
    const column c = lookup_column(&job->place, &p->next.current);
    AUTO_FREE int32_t *numbers = allocate(p->key_count + added, sizeof *numbers);
    AUTO_FREE void *records = allocate(p->key_count + added, c.record_bytes);
    if (!numbers || !records)
        return FAIL_MEMORY();
    size_t count = 0;
    for (; count < added; count++) {
        numbers[count] = (int32_t)(base->mapping_count + count);
        ((int32_t *)records)[count] = (int32_t)(base->rows + count);
    }
    for (size_t i = 0; i < p->key_count; i++) {
        const named_key *named = &p->keys[i];
        if (named->row >= 0 && (!named->is_written || (uint64_t)named->row >= base->rows)) {
            numbers[count] = named->row;
            ((key_record *)records)[count++] = (key_record){named->key, !named->is_written};
        }
    }
    return write_records(job, &c, numbers, records, count, false);
}

static qrt_status carry_out(push *job, const plan *p)
{
    const place *where = &job->place;
    const column rows = rows_column(where, &p->next.current);
    job->total = p->count * rows.record_bytes;
    TRY(report_progress(job, 0, 0));
    TRY(claim_delta(where, p));
    TRY(write_records(job, &rows, p->rows, qrt_table_describe(p->delta->rows)->data, p->count,
                      true));
    TRY(write_lookup(job, p));
    const key k = changes_key(where, p->next.current.id, p->next.deltas);
    const word words[] = {text_word("SET"),
                          text_word(k.text),
                          {p->rows, p->count * sizeof *p->rows},
                          text_word("EX"),
                          text_word(CHANGES_SECONDS)};
    if (p->count <= MAX_LISTED_CHANGES)
        TRY(run_control(where, words, sizeof words / sizeof *words, false, NULL, NULL));
    bool is_committed = false;
    TRY(commit_head(where, "delta", &p->next, &p->next, &is_committed));
    return is_committed ? QRT_OK : FAIL(QRT_ERR_IO, "an upload has replaced the table meanwhile");
}

qrt_status push_delta(push *job, const qrt_delta *delta)
{
    plan p = {0};
    qrt_status status = make_plan(&job->place, delta, &p);
    if (status == QRT_OK)
        status = carry_out(job, &p);
    free(p.rows);
    free(p.keys);
    return status;
}
