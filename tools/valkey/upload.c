/* Writes a table as a new generation, and then points the head at it. */
#include "push.h"

#include <sys/random.h>
#include <xxhash.h>

/* A batch of a column's values. */
typedef struct values {
    const column *column;
    uint64_t first;
    size_t count;
    uint32_t *absent; /* Those that the store lacks, counted from `first`. */
    size_t absent_count;
    const char *records; /* From the first value's first one on. */
    char *encoded;       /* Room for one value. */
    bool expires;        /* Removing them gives readers time to move on. */
} values;

static uint16_t crc_of(void *user, size_t i)
{
    const values *v = user;
    return value_crc(v->column, v->first + i);
}

static void write_strlen(void *user, size_t i, output *out)
{
    const values *v = user;
    put_command(out, 2);
    put_text(out, "STRLEN");
    put_value_key(out, v->column, v->first + i);
}

static qrt_status take_length(void *user, size_t i, const redisReply *reply)
{
    values *v = user;
    if ((size_t)reply->integer != records_in_value(v->column, v->first + i) * v->column->stride)
        v->absent[v->absent_count++] = (uint32_t)i;
    return QRT_OK;
}

static uint16_t crc_of_absent(void *user, size_t i)
{
    return crc_of(user, ((const values *)user)->absent[i]);
}

static void write_set(void *user, size_t i, output *out)
{
    const values *v = user;
    const column *c = v->column;
    const uint64_t value = v->first + v->absent[i];
    const char *records = v->records + v->absent[i] * c->records_per_value * c->record_bytes;
    const size_t count = records_in_value(c, value);
    for (size_t n = 0; n < count; n++)
        encode_record(c, value * c->records_per_value + n, records + n * c->record_bytes,
                      v->encoded + n * c->stride);
    put_command(out, 3);
    put_text(out, "SET");
    put_value_key(out, c, value);
    put_bytes(out, v->encoded, count * c->stride);
}

static void write_removal(void *user, size_t i, output *out)
{
    const values *v = user;
    put_command(out, v->expires ? 3 : 2);
    put_text(out, v->expires ? "EXPIRE" : "DEL");
    put_value_key(out, v->column, v->first + i);
    if (v->expires)
        put_number(out, RETIRED_SECONDS);
}

static size_t values_per_batch(const column *c)
{
    return MAX(1, PUSH_BATCH_BYTES / (c->records_per_value * c->stride));
}

/* Moves `v`, which starts with a count of 0, to the next batch. Returns false after the last. */
static bool next_batch(values *v)
{
    v->first += v->count;
    v->count = MIN(values_per_batch(v->column), value_count(v->column) - v->first);
    v->absent_count = 0;
    return v->count;
}

static qrt_status run_on(const place *p, const batch *b)
{
    return run_batch(p->cluster, b, p->deadline_seconds);
}

static qrt_status remove_generation(const place *p, const generation *g, bool expires)
{
    const column columns[] = {rows_column(p, g), lookup_column(p, g)};
    for (size_t i = 0; g->id && i < 2; i++)
        for (values v = {.column = &columns[i], .expires = expires}; next_batch(&v);)
            TRY(run_on(p, &(batch){v.count, &v, crc_of, write_removal, NULL, false}));
    return QRT_OK;
}

/* Where a column's records come from. */
typedef struct origin {
    const qrt_file *file;
    const qrt_file_tensor *tensor;
    bool is_rows, is_keys;
} origin;

static qrt_status read_origin(const origin *o, const column *c, uint64_t first, size_t count,
                              char *to)
{
    const size_t bytes = o->is_keys ? sizeof(int64_t) : c->record_bytes;
    TRY(qrt_file_read_rows(o->file, o->tensor->name, (int64_t)first, (int64_t)(first + count), to,
                           count * bytes));
    for (size_t i = count; o->is_keys && i-- > 0;) {
        key_record record = {0};
        memcpy(&record.key, to + i * bytes, bytes);
        memcpy(to + i * sizeof record, &record, sizeof record);
    }
    return QRT_OK;
}

/* Writes the values that the store lacks. With a NULL origin it fails if there are any. */
static qrt_status fill_column(push *p, const column *c, const origin *o)
{
    const size_t most = MIN(values_per_batch(c), value_count(c)) + 1;
    AUTO_FREE uint32_t *absent = allocate(most, sizeof *absent);
    AUTO_FREE char *records = allocate((o ? most : 1) * c->records_per_value, c->record_bytes);
    AUTO_FREE char *encoded = allocate(c->records_per_value, c->stride);
    if (!absent || !records || !encoded)
        return FAIL_MEMORY();
    for (values v = {c, .absent = absent, .records = records, .encoded = encoded};
         next_batch(&v);) {
        TRY(run_on(&p->place, &(batch){v.count, &v, crc_of, write_strlen, take_length, false}));
        if (v.absent_count && !o)
            return FAIL(QRT_ERR_IO, "the store has lost part of the upload; if it is out of memory "
                                    "and evicts keys, give it more, and then push again");
        const uint64_t first = v.first * c->records_per_value;
        const size_t count = MIN(v.count * c->records_per_value, c->count - first);
        size_t written = 0;
        for (size_t i = 0; i < v.absent_count; i++)
            written += records_in_value(c, v.first + absent[i]);
        if (written) {
            TRY(read_origin(o, c, first, count, records));
            TRY(run_on(&p->place,
                       &(batch){v.absent_count, &v, crc_of_absent, write_set, NULL, true}));
        }
        if (o && o->is_rows)
            TRY(report_progress(p, count * c->record_bytes, (count - written) * c->record_bytes));
    }
    return QRT_OK;
}

static qrt_status fill_generation(push *p, const generation *g, const qrt_file *file,
                                  const qrt_file_table *stored)
{
    const column rows = rows_column(&p->place, g), lookup = lookup_column(&p->place, g);
    const origin of_lookup = {file, stored->keys ? stored->keys : stored->mapping, false,
                              stored->keys};
    TRY(fill_column(p, &lookup, &of_lookup));
    TRY(fill_column(p, &rows, &(origin){file, stored->rows, true, false}));
    TRY(fill_column(p, &lookup, NULL));
    return fill_column(p, &rows, NULL);
}

static qrt_status hash_tensor(const qrt_file *file, const qrt_file_tensor *stored, uint64_t *out)
{
    qrt_tensor *tensor = NULL;
    TRY(qrt_file_read_tensor(file, stored->name, &tensor));
    *out = XXH3_64bits(qrt_tensor_describe(tensor)->data, stored->bytes);
    qrt_tensor_release(tensor);
    return QRT_OK;
}

/* All of the head but its generations' ids. This reads the whole table, so a damaged file is
 * refused before the store changes. */
static qrt_status describe(const qrt_file *file, const qrt_file_table *stored, head *out)
{
    qrt_table *table = NULL;
    TRY(qrt_file_read_table(file, stored->name, &table));
    const qrt_table_info *info = qrt_table_describe(table);
    const lookup_kind kind = stored->keys ? BY_KEY : stored->mapping ? BY_MAPPING : BY_ROW;
    *out = (head){.current = {0, (uint64_t)info->rows, info->row_bytes, kind,
                              stored->mapping ? (uint64_t)info->index_count : 0},
                  .dim = (uint64_t)info->dim,
                  .dtype = info->dtype,
                  .scale_dtype = info->scale_dtype,
                  .skip_bad_indices = info->skip_bad_indices,
                  .default_row = (uint64_t)info->default_row};
    const qrt_status status = qrt_table_get_version(table, &out->version);
    qrt_table_release(table);
    TRY(status);
    if (kind != BY_ROW)
        TRY(hash_tensor(file, stored->keys ? stored->keys : stored->mapping, &out->numbering));
    out->contents = XXH3_64bits(out, sizeof *out);
    return QRT_OK;
}

/* Takes up an unfinished upload of the same contents, or else removes it and claims a new one. */
static qrt_status claim_upload(const place *p, head *wanted)
{
    head earlier;
    TRY(read_head(p, "upload", &earlier));
    if (earlier.current.id && earlier.contents == wanted->contents) {
        *wanted = earlier;
        return QRT_OK;
    }
    TRY(remove_generation(p, &earlier.current, false));
    uint64_t *id = &wanted->current.id;
    if (getrandom(id, sizeof *id, 0) != sizeof *id)
        return FAIL(QRT_ERR_IO, "the system gives no random numbers");
    *id |= 1;
    seal_head(wanted);
    const key k = control_key(p, "upload");
    return run_control(p, (word[]){text_word("SET"), text_word(k.text), {wanted, sizeof *wanted}},
                       3, true, NULL, NULL);
}

static qrt_status publish(const place *p, const head *claimed)
{
    head live, next = *claimed;
    TRY(read_head(p, "head", &live));
    if (live.current.id == claimed->current.id)
        return QRT_OK;
    next.previous = live.current;
    seal_head(&next);
    bool is_committed = false;
    TRY(commit_head(p, "upload", claimed, &next, &is_committed));
    if (is_committed)
        return remove_generation(p, &next.previous, true);
    TRY(read_head(p, "head", &live));
    if (live.current.id == claimed->current.id)
        return QRT_OK;
    TRY(remove_generation(p, &claimed->current, false));
    return FAIL(QRT_ERR_IO, "another upload of the table has taken the place of this one");
}

qrt_status upload_table(push *p, const qrt_file *file, const qrt_file_table *stored)
{
    head wanted, live, unfinished_delta;
    /* A wrong URL should not have to wait until the file has been read. */
    TRY(read_head(&p->place, "head", &live));
    p->total = stored->rows->bytes;
    TRY(report_progress(p, 0, 0));
    TRY(describe(file, stored, &wanted));
    TRY(read_head(&p->place, "head", &live));
    TRY(read_head(&p->place, "delta", &unfinished_delta));
    /* The push before may have stopped just after its commit. */
    TRY(remove_generation(&p->place, &live.previous, true));
    if (live.contents == wanted.contents && !live.deltas && !unfinished_delta.current.id)
        return fill_generation(p, &live.current, file, stored);
    TRY(claim_upload(&p->place, &wanted));
    TRY(fill_generation(p, &wanted.current, file, stored));
    return publish(&p->place, &wanted);
}
