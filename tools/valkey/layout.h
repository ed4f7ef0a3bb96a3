/* How a table lies in a store. docs/large-tables.md lists the keys.
 *
 * Each upload is a generation with keys of its own, and the head names the one that readers use. A
 * generation has one or two columns of records. A value holds a run of records, since a key for
 * each row would nearly double the store's memory. Each record ends with a checksum. */
#ifndef QRT_VALKEY_LAYOUT_H
#define QRT_VALKEY_LAYOUT_H

#include "batch.h"

#include <qrt/update.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "records are stored as they lie in memory");

enum {
    STORE_FORMAT = 1,
    MAX_NAME_BYTES = 200,
    KEY_BYTES = MAX_NAME_BYTES + 64,
    CHECKSUM_BYTES = 4
};

/* A replaced generation stays this long, for the clients that have not yet seen the new head. */
#define RETIRED_SECONDS 60

typedef enum lookup_kind { BY_ROW, BY_MAPPING, BY_KEY } lookup_kind;

/* A row's key. A delta that removes the key leaves the row in its place, so rows never move. */
typedef struct key_record {
    int64_t key;
    int64_t is_removed;
} key_record;

typedef struct generation {
    uint64_t id; /* 0 for none. */
    uint64_t rows, row_bytes;
    uint64_t lookup_kind, mapping_count;
} generation;

/* Stored as it is, so every field is a uint64_t. */
typedef struct head {
    uint64_t format;
    generation current, previous;
    uint64_t dim, dtype, scale_dtype, skip_bad_indices;
    uint64_t default_row; /* A stored row, or UINT64_MAX. */
    uint64_t contents;    /* A hash of all that was uploaded. */
    uint64_t numbering;   /* A hash that changes when an index leads to another row. */
    uint64_t deltas;      /* Applied since the upload. */
    qrt_table_version version;
    uint64_t checksum;
} head;

void seal_head(head *h);
qrt_status parse_head(const redisReply *reply, head *out);

/* A table's name in a store, with the means to reach it. */
typedef struct place {
    cluster *cluster;
    char name[MAX_NAME_BYTES + 1];
    double deadline_seconds;
} place;

/* On success, close the place's cluster. */
qrt_status open_place(const char *url, const char *name, double deadline_seconds, place *out);

/* Puts the store and the table before this thread's message, unless `status` is QRT_OK. */
qrt_status blame_place(qrt_status status, const place *p);

typedef struct key {
    char text[KEY_BYTES];
} key;

/* "head", "upload" or "delta". These keys of a table, and its lists of changes, share a hash slot,
 * so that one script can use them. */
key control_key(const place *p, const char *what);

/* Lists the rows that the head's latest delta changed. */
key changes_key(const place *p, uint64_t generation_id, uint64_t deltas);

typedef struct word {
    const void *data;
    size_t length;
} word;

static inline word text_word(const char *text)
{
    return (word){text, strlen(text)};
}

/* Runs one command on the node of the control keys. `take` may be NULL. */
qrt_status run_control(const place *p, const word *words, size_t count, bool writes,
                       qrt_status (*take)(const redisReply *reply, void *to), void *to);

/* Reads "head", "upload" or "delta". It is all zeros if the store has none. */
qrt_status read_head(const place *p, const char *what, head *out);

typedef struct column {
    char prefix[KEY_BYTES]; /* The key of a value is this, then its number. */
    size_t prefix_length;
    uint16_t prefix_crc;
    const char *record_name;
    uint64_t seed, count;
    size_t record_bytes, stride; /* Without the checksum, and with it. */
    size_t records_per_value;
} column;

column rows_column(const place *p, const generation *g);

/* The mapping or the keys. It is empty if the table has neither. */
column lookup_column(const place *p, const generation *g);

static inline uint64_t value_count(const column *c)
{
    return (c->count + c->records_per_value - 1) / c->records_per_value;
}

static inline size_t records_in_value(const column *c, uint64_t value)
{
    return MIN(c->records_per_value, c->count - value * c->records_per_value);
}

uint16_t value_crc(const column *c, uint64_t value);
void put_value_key(output *out, const column *c, uint64_t value);

/* Writes `stride` bytes. */
void encode_record(const column *c, uint64_t number, const void *record, char *to);

/* `stored` is what the store holds from the record's place on. */
qrt_status decode_record(const column *c, uint64_t number, const char *stored, size_t length,
                         void *to);

/* Copies a run of records, which starts at the start of a value. */
qrt_status read_records(const place *p, const column *c, uint64_t first, uint64_t count, void *to);

#endif
