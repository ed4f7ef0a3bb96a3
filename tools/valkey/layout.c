#include "layout.h"

#include <math.h>
#include <xxhash.h>

enum {
    /* With its header, a full value fills one 16 KiB allocation of the server. */
    VALUE_BYTES = 16384 - 16,
    VALUES_PER_READ = 256
};

static uint64_t checksum_of_head(const head *h)
{
    return XXH3_64bits(h, offsetof(head, checksum));
}

void seal_head(head *h)
{
    h->format = STORE_FORMAT;
    h->checksum = checksum_of_head(h);
}

static bool is_sound(const generation *g)
{
    return !g->id || (g->rows <= QRT_MAX_ROWS && g->mapping_count <= QRT_MAX_ROWS &&
                      g->lookup_kind <= BY_KEY && g->row_bytes >= 1 &&
                      g->row_bytes <= sizeof(float) * QRT_MAX_DIM);
}

/* Fetched rows go into memory that libqrt has sized by the dim and the dtypes. */
static bool has_rows_of_its_form(const head *h)
{
    const uint64_t code_bits = h->dim * (uint64_t)qrt_dtype_bits((qrt_dtype)h->dtype);
    const uint64_t scale_bits =
        h->scale_dtype ? (uint64_t)qrt_dtype_bits((qrt_dtype)h->scale_dtype) : 0;
    return h->dim <= QRT_MAX_DIM && h->dtype &&
           h->current.row_bytes == howmany(code_bits, 8) + scale_bits / 4;
}

qrt_status parse_head(const redisReply *reply, head *out)
{
    *out = (head){0};
    if (reply->type == REDIS_REPLY_NIL)
        return QRT_OK;
    if (reply->type == REDIS_REPLY_STRING)
        memcpy(out, reply->str, MIN(reply->len, sizeof *out));
    if (out->format > STORE_FORMAT && out->format <= UINT8_MAX)
        return FAIL(QRT_ERR_FORMAT,
                    "it was pushed in format %" PRIu64 ", and this qrt reads up to %d; upgrade qrt",
                    out->format, STORE_FORMAT);
    if (reply->len != sizeof *out || out->checksum != checksum_of_head(out) || !out->current.id ||
        !has_rows_of_its_form(out) || !is_sound(&out->current) || !is_sound(&out->previous))
        return FAIL(QRT_ERR_FORMAT, "its description in the store is damaged");
    return QRT_OK;
}

qrt_status open_place(const char *url, const char *name, double deadline_seconds, place *out)
{
    /* A caller that swaps the two must not see the password in a message. */
    if (strstr(name, "://"))
        return FAIL(QRT_ERR_ARGUMENT, "the table's name is a URL");
    if (!name[0] || strlen(name) > MAX_NAME_BYTES || strpbrk(name, "{}"))
        return FAIL(
            QRT_ERR_ARGUMENT,
            "the table's name is \"%.200s\"; in a store it has 1 to %d bytes, and no braces", name,
            MAX_NAME_BYTES);
    if (!(deadline_seconds > 0) || isinf(deadline_seconds))
        return FAIL(QRT_ERR_ARGUMENT, "the deadline is %g s; it must be positive and finite",
                    deadline_seconds);
    *out = (place){.deadline_seconds = deadline_seconds};
    memcpy(out->name, name, strlen(name));
    return cluster_open(url, &out->cluster);
}

qrt_status blame_place(qrt_status status, const place *p)
{
    if (status == QRT_OK)
        return QRT_OK;
    return FAIL(status, "%s: table \"%s\": %s", p->cluster->url.shown, p->name, qrt_last_error());
}

key control_key(const place *p, const char *what)
{
    key k;
    (void)snprintf(k.text, sizeof k.text, "qrt:{%s}:%s", p->name, what);
    return k;
}

key changes_key(const place *p, uint64_t generation_id, uint64_t deltas)
{
    char what[48];
    (void)snprintf(what, sizeof what, "%016" PRIx64 ":changes:%" PRIu64, generation_id, deltas);
    return control_key(p, what);
}

typedef struct control {
    const place *place;
    const word *words;
    size_t count;
    qrt_status (*take)(const redisReply *reply, void *to);
    void *to;
} control;

static uint16_t control_crc(void *user, size_t i)
{
    (void)i;
    const char *name = ((const control *)user)->place->name;
    return key_crc(0, name, strlen(name));
}

static void write_control(void *user, size_t i, output *out)
{
    (void)i;
    const control *c = user;
    put_command(out, c->count);
    for (const word *w = c->words; w < c->words + c->count; w++)
        put_bytes(out, w->data, w->length);
}

static qrt_status take_control(void *user, size_t i, const redisReply *reply)
{
    (void)i;
    const control *c = user;
    return c->take ? c->take(reply, c->to) : QRT_OK;
}

qrt_status run_control(const place *p, const word *words, size_t count, bool writes,
                       qrt_status (*take)(const redisReply *reply, void *to), void *to)
{
    control c = {p, words, count, take, to};
    return run_batch(p->cluster, &(batch){1, &c, control_crc, write_control, take_control, writes},
                     p->deadline_seconds);
}

static qrt_status take_head(const redisReply *reply, void *to)
{
    return parse_head(reply, to);
}

qrt_status read_head(const place *p, const char *what, head *out)
{
    const key k = control_key(p, what);
    return run_control(p, (word[]){text_word("GET"), text_word(k.text)}, 2, false, take_head, out);
}

static column column_of(const place *p, uint64_t id, const char *record_name, uint64_t count,
                        size_t record_bytes)
{
    column c = {.record_name = record_name,
                .count = count,
                .record_bytes = record_bytes,
                .stride = record_bytes + CHECKSUM_BYTES,
                .records_per_value = MAX(1, VALUE_BYTES / (record_bytes + CHECKSUM_BYTES))};
    c.prefix_length = (size_t)snprintf(c.prefix, sizeof c.prefix, "qrt:%s:%016" PRIx64 ":%c",
                                       p->name, id, record_name[0]);
    c.prefix_crc = key_crc(0, c.prefix, c.prefix_length);
    c.seed = XXH3_64bits(c.prefix, c.prefix_length);
    return c;
}

column rows_column(const place *p, const generation *g)
{
    return column_of(p, g->id, "row", g->rows, g->row_bytes);
}

column lookup_column(const place *p, const generation *g)
{
    return g->lookup_kind == BY_KEY
               ? column_of(p, g->id, "key", g->rows, sizeof(key_record))
               : column_of(p, g->id, "mapping entry", g->mapping_count, sizeof(int32_t));
}

uint16_t value_crc(const column *c, uint64_t value)
{
    char digits[20];
    return key_crc(c->prefix_crc, digits, format_number(digits, value));
}

void put_value_key(output *out, const column *c, uint64_t value)
{
    char text[KEY_BYTES + 20];
    memcpy(text, c->prefix, c->prefix_length);
    put_bytes(out, text, c->prefix_length + format_number(text + c->prefix_length, value));
}

/* It covers the record's place too, and is never 0, which is what a store fills gaps with. */
static uint32_t checksum_of(const column *c, uint64_t number, const void *record)
{
    const uint32_t hash = (uint32_t)XXH3_64bits_withSeed(record, c->record_bytes, c->seed + number);
    return hash ? hash : 1;
}

void encode_record(const column *c, uint64_t number, const void *record, char *to)
{
    memcpy(to, record, c->record_bytes);
    memcpy(to + c->record_bytes, &(uint32_t){checksum_of(c, number, record)}, CHECKSUM_BYTES);
}

qrt_status decode_record(const column *c, uint64_t number, const char *stored, size_t length,
                         void *to)
{
    if (!length)
        return FAIL(QRT_ERR_FORMAT,
                    "%s %" PRIu64 " is missing; the store may have evicted it, so push it again",
                    c->record_name, number);
    if (length < c->stride)
        return FAIL(QRT_ERR_FORMAT, "%s %" PRIu64 " has %zu bytes in the store; it must have %zu",
                    c->record_name, number, length, c->stride);
    if (memcmp(stored + c->record_bytes, &(uint32_t){checksum_of(c, number, stored)},
               CHECKSUM_BYTES) != 0)
        return FAIL(QRT_ERR_FORMAT, "%s %" PRIu64 " is damaged: it fails its checksum",
                    c->record_name, number);
    memcpy(to, stored, c->record_bytes);
    return QRT_OK;
}

typedef struct reading {
    const column *column;
    uint64_t first_value, end; /* `end` is a record. */
    char *to;
} reading;

static uint16_t reading_crc(void *user, size_t i)
{
    const reading *r = user;
    return value_crc(r->column, r->first_value + i);
}

static void write_get(void *user, size_t i, output *out)
{
    const reading *r = user;
    put_command(out, 2);
    put_text(out, "GET");
    put_value_key(out, r->column, r->first_value + i);
}

static qrt_status take_value(void *user, size_t i, const redisReply *reply)
{
    const reading *r = user;
    const column *c = r->column;
    const uint64_t first = (r->first_value + i) * c->records_per_value;
    const char *stored = reply->type == REDIS_REPLY_STRING ? reply->str : "";
    const size_t length = reply->type == REDIS_REPLY_STRING ? reply->len : 0;
    for (size_t n = 0; n < c->records_per_value && first + n < r->end; n++)
        TRY(decode_record(c, first + n, stored + n * c->stride, length - n * c->stride,
                          r->to + (i * c->records_per_value + n) * c->record_bytes));
    return QRT_OK;
}

qrt_status read_records(const place *p, const column *c, uint64_t first, uint64_t count, void *to)
{
    for (uint64_t done = 0; done < count; done += VALUES_PER_READ * c->records_per_value) {
        reading r = {c, (first + done) / c->records_per_value, first + count,
                     (char *)to + done * c->record_bytes};
        const size_t values = MIN(VALUES_PER_READ, howmany(count - done, c->records_per_value));
        TRY(run_batch(p->cluster, &(batch){values, &r, reading_crc, write_get, take_value, false},
                      p->deadline_seconds));
    }
    return QRT_OK;
}
