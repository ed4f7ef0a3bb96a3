/* The row source for a table in a store. */
#include "lookup.h"

/* One deadline covers this many rows. */
#define ROWS_PER_BATCH ((size_t)65536)
/* A client that has fallen further behind empties its cache instead of reading the changes. */
#define MAX_DELTAS_FOLLOWED 64

typedef struct remote {
    place place;
    head opened;
    /* If deltas have removed keys: the store's row for each of the table's, ascending. */
    int32_t *stored_rows;
    int64_t rows;

    /* For the thread that polls. */
    head seen;
    double estranged_since; /* When a table that does not fit replaced this one, or 0. */
} remote;

/* One row to fetch. */
typedef struct wanted {
    const column *column;
    uint32_t row, value;
    char *to;
} wanted;

typedef struct fetching {
    const wanted *rows;
    const column *failed; /* Whose row could not be decoded. */
} fetching;

static uint16_t row_crc(void *user, size_t i)
{
    const wanted *w = &((const fetching *)user)->rows[i];
    return value_crc(w->column, w->value);
}

static void write_getrange(void *user, size_t i, output *out)
{
    const wanted *w = &((const fetching *)user)->rows[i];
    const size_t start = (w->row - w->value * w->column->records_per_value) * w->column->stride;
    put_command(out, 4);
    put_text(out, "GETRANGE");
    put_value_key(out, w->column, w->value);
    put_number(out, start);
    put_number(out, start + w->column->stride - 1);
}

static qrt_status take_row(void *user, size_t i, const redisReply *reply)
{
    fetching *f = user;
    const wanted *w = &f->rows[i];
    const size_t length = reply->type == REDIS_REPLY_STRING ? reply->len : 0;
    const qrt_status status = decode_record(w->column, w->row, reply->str, length, w->to);
    if (status != QRT_OK)
        f->failed = w->column;
    return status;
}

static qrt_status fetch_rows(cluster *c, const qrt_row_fetch *fetches, const column *columns,
                             const wanted *rows, size_t count, double seconds)
{
    fetching f = {rows, NULL};
    const qrt_status status =
        run_batch(c, &(batch){count, &f, row_crc, write_getrange, take_row, false}, seconds);
    const remote *blamed = fetches[(f.failed ? f.failed : rows->column) - columns].user;
    return blame_place(status, &blamed->place);
}

static qrt_status fetch(void *store, const qrt_row_fetch *fetches, size_t count)
{
    size_t total = 0;
    double seconds = ((const remote *)fetches->user)->place.deadline_seconds;
    for (size_t i = 0; i < count; i++) {
        const remote *r = fetches[i].user;
        if (!fetches[i].version)
            return blame_place(
                FAIL(QRT_ERR_IO, "a push has changed its shape or keys; connect again"), &r->place);
        total += fetches[i].count;
        seconds = MIN(seconds, r->place.deadline_seconds);
    }
    AUTO_FREE column *columns = allocate(count, sizeof *columns);
    AUTO_FREE wanted *rows = allocate(MIN(total, ROWS_PER_BATCH), sizeof *rows);
    if (!columns || !rows)
        return FAIL_MEMORY();
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        const remote *r = fetches[i].user;
        generation g = r->opened.current;
        g.id = fetches[i].version;
        columns[i] = rows_column(&r->place, &g);
        for (size_t n = 0; n < fetches[i].count; n++) {
            const int32_t own = fetches[i].rows[n];
            const uint32_t row = (uint32_t)(r->stored_rows ? r->stored_rows[own] : own);
            rows[listed++] =
                (wanted){&columns[i], row, row / (uint32_t)columns[i].records_per_value,
                         (char *)fetches[i].to + n * g.row_bytes};
            if (--total == 0 || listed == ROWS_PER_BATCH) {
                TRY(fetch_rows(store, fetches, columns, rows, listed, seconds));
                listed = 0;
            }
        }
    }
    return QRT_OK;
}

static int by_number(const void *a, const void *b)
{
    const int32_t x = *(const int32_t *)a, y = *(const int32_t *)b;
    return (x > y) - (x < y);
}

/* -1 for a stored row that this table does not have. */
static int64_t own_row(const remote *r, int32_t stored)
{
    if (!r->stored_rows)
        return stored >= 0 && stored < r->rows ? stored : -1;
    const int32_t *at = bsearch(&stored, r->stored_rows, (size_t)r->rows, sizeof *at, by_number);
    return at ? at - r->stored_rows : -1;
}

typedef struct following {
    const remote *remote;
    qrt_row_source *source;
} following;

static qrt_status take_changes(const redisReply *reply, void *to)
{
    const following *f = to;
    if (reply->type != REDIS_REPLY_STRING || reply->len % sizeof(int32_t))
        return FAIL(QRT_ERR_FORMAT, "a list of changes is missing");
    AUTO_FREE int32_t *rows = allocate(reply->len, 1);
    if (!rows)
        return FAIL_MEMORY();
    memcpy(rows, reply->str, reply->len);
    size_t count = 0;
    for (size_t i = 0; i < reply->len / sizeof *rows; i++) {
        const int64_t row = own_row(f->remote, rows[i]);
        if (row >= 0)
            rows[count++] = (int32_t)row;
    }
    return qrt_row_source_invalidate(f->source, rows, count);
}

/* Returns false if it cannot tell which rows have changed. */
static bool follow_deltas(const remote *r, const head *now, qrt_row_source *source)
{
    if (now->current.id != r->seen.current.id || now->deltas <= r->seen.deltas ||
        now->deltas - r->seen.deltas > MAX_DELTAS_FOLLOWED)
        return false;
    for (uint64_t delta = r->seen.deltas + 1; delta <= now->deltas; delta++) {
        const key k = changes_key(&r->place, now->current.id, delta);
        if (run_control(&r->place, (word[]){text_word("GET"), text_word(k.text)}, 2, false,
                        take_changes, &(following){r, source}) != QRT_OK)
            return false;
    }
    return true;
}

/* Whether each of our indices leads to the same stored row as when the table was opened. */
static bool fits(const remote *r, const head *now)
{
    const head *then = &r->opened;
    return now->current.id == then->current.id ||
           (now->dim == then->dim && now->dtype == then->dtype &&
            now->scale_dtype == then->scale_dtype && now->current.rows >= then->current.rows &&
            (now->numbering == then->numbering || now->current.id == r->seen.current.id));
}

/* While the store cannot be read, the cache goes on with what it has. */
static void poll_head(void *user, qrt_row_source *source)
{
    remote *r = user;
    head now;
    if (read_head(&r->place, "head", &now) != QRT_OK || !now.current.id ||
        now.checksum == r->seen.checksum)
        return;
    qrt_row_source_set_outdated(source, !fits(r, &now) || now.numbering != r->opened.numbering ||
                                            now.current.rows != r->opened.current.rows);
    if (fits(r, &now)) {
        if (!follow_deltas(r, &now, source))
            qrt_row_source_replace(source, now.current.id);
        r->seen = now;
        r->estranged_since = 0;
    } else if (r->estranged_since == 0) {
        r->estranged_since = now_seconds();
    } else if (now_seconds() - r->estranged_since > RETIRED_SECONDS - 1) {
        /* The old rows are about to expire. From now on every lookup says why. */
        qrt_row_source_replace(source, 0);
        r->seen = (head){.checksum = now.checksum};
    }
}

static void close_remote(void *user)
{
    remote *r = user;
    cluster_close(r->place.cluster);
    free(r->stored_rows);
    free(r);
}

static qrt_status make_table(remote *r, const qrt_valkey_params *p, const lookup *rules,
                             qrt_table **out)
{
    const head *h = &r->opened;
    return qrt_table_from_source(
        QRT_PARAMS(qrt_row_source_params, .rows = r->rows, .dim = (int64_t)h->dim,
                   .dtype = (qrt_dtype)h->dtype, .scale_dtype = (qrt_dtype)h->scale_dtype,
                   .lookup = &rules->params, .cache = p->cache, .user = r,
                   .store = r->place.cluster, .fetch = fetch, .poll = poll_head,
                   .poll_seconds = p->poll_seconds, .close = close_remote, .version = h->current.id,
                   .location = r->place.cluster->url.shown, .name = r->place.name),
        out);
}

static qrt_status describe(remote *r, lookup *rules)
{
    TRY(read_head(&r->place, "head", &r->opened));
    if (!r->opened.current.id)
        return FAIL(QRT_ERR_ARGUMENT, "the store has no such table; upload it with \"qrt push\"");
    r->seen = r->opened;
    return read_lookup(&r->place, &r->opened, rules, &r->rows, &r->stored_rows);
}

qrt_status qrt_valkey_connect(const char *url, const char *name, const qrt_valkey_params *params,
                              qrt_table **out)
{
    REQUIRE(out);
    *out = NULL;
    REQUIRE(url);
    REQUIRE(name);
    qrt_valkey_params p = {0};
    TRY(read_params(params, &p, sizeof p));
    if (!p.cache)
        return FAIL(QRT_ERR_ARGUMENT, "%s: params.cache is NULL", __func__);
    remote *r = allocate(1, sizeof *r);
    if (!r)
        return FAIL_MEMORY();
    const double seconds =
        p.deadline_seconds != 0 ? p.deadline_seconds : QRT_VALKEY_DEFAULT_DEADLINE_SECONDS;
    lookup rules = {0};
    qrt_status status = open_place(url, name, seconds, &r->place);
    if (status == QRT_OK)
        status = blame_place(describe(r, &rules), &r->place);
    if (status == QRT_OK)
        status = blame_place(make_table(r, &p, &rules, out), &r->place);
    if (status != QRT_OK)
        close_remote(r);
    free_lookup(&rules);
    return status;
}

typedef struct opener {
    const char *url;
    const qrt_valkey_params *params;
} opener;

static qrt_status open_named_table(void *user, const char *name, qrt_table **out)
{
    const opener *o = user;
    return qrt_valkey_connect(o->url, name, o->params, out);
}

qrt_status qrt_valkey_load_model(const char *path, const char *url, const qrt_valkey_params *params,
                                 qrt_model **out)
{
    REQUIRE(out);
    *out = NULL;
    REQUIRE(path);
    REQUIRE(url);
    TRY(check_path(path));
    opener o = {url, params};
    qrt_file *file = NULL;
    TRY(qrt_file_open_with(
        path, QRT_PARAMS(qrt_file_params, .open_table = open_named_table, .user = &o), &file));
    const qrt_status status = qrt_file_read_model(file, out);
    qrt_file_release(file);
    return status;
}
