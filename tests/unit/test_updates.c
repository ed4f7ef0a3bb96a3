/* Versions of a table, with and without keys, against a plain array that takes the same updates. */
#include "core/table.h"
#include "support_files.h"
#include "support_groups.h"

#include <math.h>
#include <pthread.h>

enum { DIM = 5, MAX_ROWS = 3000, HELD = 4 };

/* What a version should hold. Every value of a row is its `value`, plus the column. */
typedef struct version {
    qrt_table *table;
    int64_t count, ids[MAX_ROWS];
    float values[MAX_ROWS];
} version;

static int64_t below(uint64_t *seed, int64_t limit)
{
    return (int64_t)(uniform(seed) * (double)limit);
}

static int64_t new_key(uint64_t *seed)
{
    uniform(seed);
    return (int64_t)(*seed * 0x9E3779B97F4A7C15);
}

static qrt_tensor *rows_of(const float *values, int64_t count)
{
    qrt_tensor *rows = tensor_over(QRT_FLOAT32, NULL, SHAPE(count, DIM));
    for (int64_t i = 0; i < count * DIM; i++)
        ((float *)qrt_tensor_describe(rows)->data)[i] = values[i / DIM] + (float)(i % DIM);
    return rows;
}

static qrt_tensor *ids_of(const int64_t *ids, int64_t count)
{
    return tensor_over(QRT_INT64, (void *)ids, SHAPE(count));
}

static void start(qrt_stream *s, version *v, int64_t count, bool keyed, uint64_t *seed)
{
    v->count = count;
    for (int64_t i = 0; i < count; i++) {
        v->ids[i] = keyed ? new_key(seed) : i;
        v->values[i] = (float)i;
    }
    qrt_table *rows;
    assert_succeeds(qrt_table_quantize(s, rows_of(v->values, count),
                                       QRT_PARAMS(qrt_table_params, .dtype = QRT_FLOAT32), &rows));
    assert_succeeds(qrt_table_with_lookup(
        rows, QRT_PARAMS(qrt_lookup_params, .keys = keyed ? ids_of(v->ids, count) : NULL),
        &v->table));
    qrt_table_release(rows);
}

static void assert_holds(qrt_stream *s, const version *v)
{
    assert_int_equal(qrt_table_describe(v->table)->rows, v->count);
    qrt_tensor *got = NULL;
    assert_succeeds(qrt_embedding(s, v->table, ids_of(v->ids, v->count), &got));
    assert_same_elements(s, keep(got), rows_of(v->values, v->count));
}

/* Makes `to` from `from` by one random update. */
static void update(qrt_stream *s, const version *from, version *to, uint64_t *seed)
{
    const bool keyed = qrt_table_describe(from->table)->has_keys;
    const int64_t kind = below(seed, keyed ? 4 : 3);
    const int64_t count = below(seed, below(seed, 8) ? 20 : 300);
    int64_t ids[300];
    float values[300];
    *to = *from;
    const bool appends = kind == 2 && from->count + count <= MAX_ROWS;
    const bool removes = kind == 3 && count < from->count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = appends ? to->count++ : below(seed, to->count);
        if (appends)
            to->ids[at] = keyed ? new_key(seed) : at;
        ids[i] = to->ids[at];
        to->values[at] = values[i] = (float)below(seed, 1 << 20);
        if (removes) {
            to->ids[at] = to->ids[--to->count];
            to->values[at] = to->values[to->count];
        }
    }
    const qrt_tensor *list = ids_of(ids, count), *rows = rows_of(values, count);
    assert_succeeds(removes ? qrt_table_without_keys(from->table, list, &to->table)
                    : appends
                        ? qrt_table_append(s, from->table, rows, keyed ? list : NULL, &to->table)
                        : qrt_table_with_rows(s, from->table, list, rows, &to->table));
}

static uint64_t digest_of(const qrt_table *table)
{
    qrt_table_version named;
    assert_succeeds(qrt_table_get_version(table, &named));
    return named.digest;
}

/* Versions branch and die in any order, and a device sees only some of them. */
static void wander(qrt_stream *s, bool keyed)
{
    static version held[HELD], next;
    qrt_stream *host;
    assert_succeeds(qrt_stream_create(NULL, "cpu", &host));
    uint64_t seed = 7 + keyed;
    start(host, &held[0], 600, keyed, &seed);
    digest_of(held[0].table);
    for (size_t i = 1; i < HELD; i++)
        update(host, &held[i - 1], &held[i], &seed);
    for (int64_t step = 0, latest = HELD - 1; step < 400; step++) {
        const int64_t from = below(&seed, 6) ? latest : below(&seed, HELD);
        update(host, &held[from], &next, &seed);
        /* For long stretches the others stay, and keep rows from going home. */
        latest = step / 50 % 2     ? latest
                 : below(&seed, 2) ? (latest + 1) % HELD
                                   : below(&seed, HELD);
        qrt_table_release(held[latest].table);
        held[latest] = next;
        assert_holds(s, &held[below(&seed, HELD)]);
        release_kept();
    }
    for (size_t i = 0; i < HELD; i++) {
        assert_holds(s, &held[i]);
        const uint64_t inherited = digest_of(held[i].table);
        held[i].table->row_hash_sum = 0;
        assert_int_equal(digest_of(held[i].table), inherited);
        qrt_table_release(held[i].table);
    }
    qrt_stream_release(host);
}

static void every_version_keeps_its_rows(void **state)
{
    wander(stream_of(state), false);
}

static void every_version_keeps_its_keys(void **state)
{
    wander(stream_of(state), true);
}

static void rows_go_home_once_older_versions_are_gone(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *table = random_table(1, 2000, GROUP_DIM), *next;
    const qrt_table *rows = keep_table(random_table(2, 2, GROUP_DIM));
    const qrt_store *home = table->rows->home;
    for (int64_t i = 0; i < 10000; i++) {
        assert_succeeds(qrt_table_with_packed_rows(table, INT64S(i % 2000, (i * 7 + 1000) % 2000),
                                                   rows, &next));
        qrt_table_release(table);
        table = next;
        assert_true(table->rows->home == home && table->rows->patched_count <= 2);
        assert_true(!table->rows->log || table->rows->log->capacity <= 2);
        rows = qrt_table_retain(rows);
        release_kept();
        keep_table((qrt_table *)rows);
    }
    keep_table(table);
    assert_null(qrt_table_describe(table)->data);
    assert_succeeds(qrt_table_compact(table, &next));
    assert_non_null(qrt_table_describe(keep_table(next))->data);
    assert_tables_equal(table, next);
    assert_null(qrt_table_row(table, 2000));
    qrt_tensor *packed, *floats = NULL, *wanted = NULL;
    assert_succeeds(qrt_table_to_packed(table, QRT_LAYOUT_NATIVE, 0, &packed));
    assert_memory_equal(qrt_tensor_describe(keep(packed))->data, next->info.data, bytes_of(packed));
    assert_succeeds(qrt_table_dequantize(s, table, &floats));
    assert_succeeds(qrt_table_dequantize(s, next, &wanted));
    assert_same_elements(s, keep(floats), keep(wanted));
}

/* The steps of a lone version's lookups are cut short by versions that come and go. */
static void lookups_bring_the_rows_of_a_lone_version_home(void **state)
{
    qrt_stream *s = stream_of(state), *host;
    static version lone, next;
    assert_succeeds(qrt_stream_create(NULL, "cpu", &host));
    uint64_t seed = 3;
    size_t settled = 0;
    start(host, &lone, 900, true, &seed);
    for (int step = 0; step < 200; step++) {
        update(host, &lone, &next, &seed);
        assert_holds(s, &next);
        const bool advances = below(&seed, 2);
        qrt_table_release(advances ? lone.table : next.table);
        if (advances)
            lone = next;
        const qrt_rows *rows = lone.table->rows;
        qrt_rows_settle(rows, 3);
        if (below(&seed, 3) == 0)
            assert_holds(host, &lone);
        settled += rows->log && rows->settling.is_done;
        release_kept();
    }
    assert_true(settled > 5);
    qrt_table_release(lone.table);
    qrt_stream_release(host);
}

static void a_version_that_is_kept_for_good_is_left_behind(void **state)
{
    (void)state;
    const qrt_table *first = keep_table(random_table(1, 20000, GROUP_DIM));
    const qrt_table *row = keep_table(random_table(2, 1, GROUP_DIM));
    qrt_tensor *id = tensor_over(QRT_INT32, NULL, SHAPE(1));
    qrt_table *table = qrt_table_retain(first), *next;
    for (int32_t i = 0; i < 300; i++) {
        assert_true(i > 200 || table->rows->home == first->rows->home);
        *(int32_t *)qrt_tensor_describe(id)->data = i;
        assert_succeeds(qrt_table_with_packed_rows(table, id, row, &next));
        qrt_table_release(table);
        table = next;
    }
    assert_int_equal(keep_table(table)->rows->patched_count, 1);
}

static void a_version_keeps_its_mapping_its_policy_and_its_count(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *old = keep_table(pruned(qrt_table_retain(
                  table_of(s, (float[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 2, DIM, QRT_FLOAT32)))),
              *changed, *longer;
    assert_succeeds(qrt_table_with_rows(s, old, INT32S(2), rows_of((float[]){20}, 1), &changed));
    assert_succeeds(
        qrt_table_append(s, keep_table(changed), rows_of((float[]){30}, 1), NULL, &longer));
    qrt_tensor *got = NULL;
    assert_succeeds(qrt_embedding_bag(s, keep_table(longer), NULL, INT32S(2, 9, 3, 1, 4),
                                      INT32S(0, 2, 4), NULL, &got));
    assert_same_elements(s, keep(got), rows_of((float[]){20, 5, 30}, 3));
    assert_int_equal(qrt_table_skipped(old), 1);
    assert_int_equal(qrt_table_unknown_keys(old), 0);
    assert_refused(qrt_table_with_rows(s, old, INT32S(1), rows_of((float[]){0}, 1), &changed),
                   QRT_ERR_INDEX, "ids[0] is 1, whose row was pruned");
}

static qrt_table *keyed(qrt_stream *s, int64_t default_row, bool skips)
{
    qrt_table *table;
    assert_succeeds(qrt_table_with_lookup(
        table_of(s, (float[]){1, 10, 100, 1000}, 4, 1, QRT_FLOAT32),
        QRT_PARAMS(qrt_lookup_params, .keys = INT64S(-1, (int64_t)1 << 32, INT64_MIN, 7),
                   .default_row = &default_row, .skip_bad_indices = skips),
        &table));
    return keep_table(table);
}

static void assert_pooled(qrt_stream *s, const qrt_table *table, qrt_pooling pooling,
                          int64_t padding, const qrt_tensor *keys, float wanted)
{
    qrt_tensor *got = NULL;
    assert_succeeds(qrt_embedding_bag(
        s, table, QRT_PARAMS(qrt_bag_params, .pooling = pooling, .padding_idx = &padding), keys,
        INT32S(0), NULL, &got));
    assert_float_equal(*(float *)elements(s, keep(got)), wanted, 0);
}

static void an_unknown_key_fails_or_is_counted(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *strict = keyed(s, -1, false), *lenient = keyed(s, 3, false);
    const qrt_table *skipping = keyed(s, -1, true);
    const qrt_tensor *keys = INT64S((int64_t)1 << 32, 0, -1, INT64_MIN);
    qrt_tensor *got = NULL;
    assert_refused(qrt_embedding(s, strict, keys, &got), QRT_ERR_INDEX,
                   "indices[1] is 0, an unknown key");
    assert_pooled(s, strict, QRT_POOL_MEAN, 0, keys, 37);
    assert_pooled(s, strict, QRT_POOL_SUM, QRT_NO_PADDING, INT32S(-1, 7), 1001);
    assert_pooled(s, lenient, QRT_POOL_MEAN, QRT_NO_PADDING, keys, 277.75f);
    assert_pooled(s, lenient, QRT_POOL_SUM, (int64_t)1 << 32, keys, 1101);
    assert_pooled(s, skipping, QRT_POOL_MEAN, QRT_NO_PADDING, keys, 37);
    assert_int_equal(qrt_table_unknown_keys(strict), 0);
    assert_int_equal(qrt_table_unknown_keys(lenient), 2);
    assert_int_equal(qrt_table_skipped(lenient), 0);
    assert_int_equal(qrt_table_unknown_keys(skipping), 1);
    assert_int_equal(qrt_table_skipped(skipping), 1);
}

static void the_default_row_follows_its_key(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *table, *refused;
    assert_succeeds(qrt_table_without_keys(keyed(s, 3, false), INT64S(-1), &table));
    assert_int_equal(qrt_table_describe(keep_table(table))->default_row, 0);
    assert_pooled(s, table, QRT_POOL_SUM, QRT_NO_PADDING, INT64S(-1, INT64_MIN), 1100);
    qrt_tensor *keys, *rows;
    assert_succeeds(qrt_table_keys(table, &keys));
    assert_same_elements(s, keep(keys), INT64S(7, (int64_t)1 << 32, INT64_MIN));
    assert_succeeds(qrt_table_find_rows(table, INT64S(INT64_MIN, -1), &rows));
    assert_same_elements(s, keep(rows), INT64S(2, -1));
    assert_refused(qrt_table_without_keys(table, INT64S(7), &refused), QRT_ERR_ARGUMENT,
                   "that of the default row");
}

static void bad_updates_are_refused(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *plain = table_of(s, (float[]){1, 2}, 2, 1, QRT_UINT8);
    const qrt_table *table = keyed(s, -1, false);
    const qrt_tensor *row = tensor_over(QRT_FLOAT32, (float[]){1}, SHAPE(1, 1));
    const qrt_tensor *two = tensor_over(QRT_FLOAT32, (float[]){1, 2}, SHAPE(2, 1));
    qrt_table *out;
    assert_refused(qrt_table_with_rows(s, plain, INT32S(2), row, &out), QRT_ERR_INDEX,
                   "ids[0] is 2, out of range: the table has 2 rows");
    assert_refused(qrt_table_with_rows(s, plain, INT32S(0, 1), row, &out), QRT_ERR_ARGUMENT,
                   "2 entries, for 1 new rows");
    assert_refused(qrt_table_with_rows(s, plain, INT32S(0), rows_of((float[]){0}, 1), &out),
                   QRT_ERR_ARGUMENT, "dim 5; the table's is 1");
    assert_refused(qrt_table_with_rows(s, plain, INT32S(0),
                                       tensor_over(QRT_FLOAT32, (float[]){NAN}, SHAPE(1, 1)), &out),
                   QRT_ERR_ARGUMENT, "NaN");
    assert_refused(qrt_table_with_packed_rows(table, INT32S(0, 1), plain, &out), QRT_ERR_ARGUMENT,
                   "are uint8; the table's are float32");
    assert_refused(qrt_table_append(s, plain, row, INT32S(5), &out), QRT_ERR_ARGUMENT, "has none");
    assert_refused(qrt_table_append(s, table, row, NULL, &out), QRT_ERR_ARGUMENT, "needs one");
    assert_refused(qrt_table_append(s, table, row, INT32S(7), &out), QRT_ERR_ARGUMENT, "already");
    assert_refused(qrt_table_append(s, table, two, INT32S(8, 8), &out), QRT_ERR_ARGUMENT,
                   "distinct");
    assert_refused(qrt_table_without_keys(plain, INT32S(0), &out), QRT_ERR_ARGUMENT, "no keys");
    assert_refused(qrt_table_without_keys(table, INT32S(8), &out), QRT_ERR_INDEX, "does not have");
    assert_refused(qrt_table_without_keys(table, INT32S(7, 7), &out), QRT_ERR_INDEX, "twice");
    assert_refused(
        qrt_table_with_lookup(plain, QRT_PARAMS(qrt_lookup_params, .keys = INT32S(4, 4)), &out),
        QRT_ERR_ARGUMENT, "keys[0] and keys[1] are both 4");
    assert_refused(
        qrt_table_with_lookup(plain, QRT_PARAMS(qrt_lookup_params, .keys = INT32S(4)), &out),
        QRT_ERR_ARGUMENT, "1 keys for 2 rows");
    assert_refused(qrt_table_with_lookup(
                       table, QRT_PARAMS(qrt_lookup_params, .default_row = &(int64_t){4}), &out),
                   QRT_ERR_INDEX, "default_row is 4");
    assert_null(out);
}

enum { RACERS = 3, RACED_ROWS = 256 };

typedef struct racer {
    qrt_table *table;
    qrt_tensor *id;
    qrt_table *rows[2];
    size_t wrong;
} racer;

/* Each thread has a line of versions of its own, and all lines share their homes at first. */
static void *race(void *arg)
{
    racer *r = arg;
    int32_t *id = qrt_tensor_describe(r->id)->data;
    for (int32_t step = 0; step < 20 * RACED_ROWS; step++) {
        const qrt_table *rows = r->rows[step / 16 % 2];
        qrt_table *next;
        *id = step % 16;
        r->wrong += qrt_table_with_packed_rows(r->table, r->id, rows, &next) != QRT_OK;
        qrt_table_release(r->table);
        r->table = next;
        for (int32_t row = 0; row <= *id; row++)
            r->wrong += memcmp(qrt_table_row(next, row), rows->info.data, GROUP_ROW_BYTES) != 0;
    }
    return NULL;
}

static void threads_may_update_one_table_at_once(void **state)
{
    (void)state;
    qrt_table *first = random_table(1, RACED_ROWS, GROUP_DIM);
    racer racers[RACERS];
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        racers[i] = (racer){qrt_table_retain(first),
                            tensor_over(QRT_INT32, NULL, SHAPE(1)),
                            {keep_table(random_table(2 * i + 2, 1, GROUP_DIM)),
                             keep_table(random_table(2 * i + 3, 1, GROUP_DIM))},
                            0};
    qrt_table_release(first);
    for (size_t i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
    for (size_t i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(racers[i].wrong, 0);
        qrt_table_release(racers[i].table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(every_version_keeps_its_rows),
        ON_EVERY_DEVICE(every_version_keeps_its_keys),
        DEVICE_TEST(rows_go_home_once_older_versions_are_gone, "cpu"),
        ON_EVERY_DEVICE(lookups_bring_the_rows_of_a_lone_version_home),
        DEVICE_TEST(a_version_that_is_kept_for_good_is_left_behind, "cpu"),
        ON_EVERY_DEVICE(a_version_keeps_its_mapping_its_policy_and_its_count),
        ON_EVERY_DEVICE(an_unknown_key_fails_or_is_counted),
        ON_EVERY_DEVICE(the_default_row_follows_its_key),
        DEVICE_TEST(bad_updates_are_refused, "cpu"),
        DEVICE_TEST(threads_may_update_one_table_at_once, "cpu"),
    };
    return run_keeping_devices(tests);
}
