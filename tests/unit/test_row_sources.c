/* Tables behind an app's own row source, and the cache's policy. */
#include "support_files.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DIM = 4, ROWS = 1000000, MAX_IDS = 2000, WHOLE_BYTES = 17 * ROWS };

/* Row r holds {r, the fetch's version, the store's edition, -r}. */
typedef struct store {
    atomic_int calls, tables, rows, edition, closed, polls;
    qrt_status failure;
    qrt_row_source *changes_during_fetch;
} store;

static qrt_status fetch(void *shared, const qrt_row_fetch *fetches, size_t count)
{
    store *s = shared;
    s->calls++;
    s->tables += (int)count;
    if (s->failure)
        return qrt_report_error(s->failure, "the store is %s", "closed");
    for (const qrt_row_fetch *f = fetches; f < fetches + count; f++) {
        s->rows += (int)f->count;
        for (size_t i = 0; i < f->count; i++) {
            const float number = f->rows[i] == ROWS - 1 ? NAN : (float)f->rows[i];
            const float row[DIM] = {number, (float)f->version, (float)s->edition, -number};
            memcpy((char *)f->to + i * sizeof row, row, sizeof row);
        }
    }
    if (s->changes_during_fetch) {
        s->edition++;
        return qrt_row_source_invalidate(s->changes_during_fetch, fetches->rows, fetches->count);
    }
    return QRT_OK;
}

static void close_store(void *user)
{
    ((store *)user)->closed++;
}

static qrt_row_source_params params_for(store *s, qrt_row_cache *cache)
{
    return *QRT_PARAMS(qrt_row_source_params, .rows = ROWS, .dim = DIM, .dtype = QRT_FLOAT32,
                       .cache = cache, .user = s, .store = s, .fetch = fetch, .close = close_store);
}

static qrt_table *table_in(store *s, size_t cache_bytes)
{
    qrt_row_cache *cache;
    qrt_table *table;
    assert_succeeds(qrt_row_cache_create(cache_bytes, &cache));
    const qrt_row_source_params params = params_for(s, cache);
    assert_succeeds(qrt_table_from_source(&params, &table));
    qrt_row_cache_release(cache);
    return table;
}

/* Looks up the rows first, first + step, ... Returns a failure, or QRT_ERR_RANGE for a wrong row.
 */
static qrt_status look_up(qrt_stream *stream, const qrt_table *table, int first, int step,
                          int count, float first_row[DIM])
{
    int32_t ids[MAX_IDS];
    for (int i = 0; i < count; i++)
        ids[i] = first + i * step;
    qrt_tensor *indices = NULL, *out = NULL;
    qrt_status status = qrt_tensor_wrap_vector(QRT_INT32, ids, count, &indices);
    if (status == QRT_OK)
        status = qrt_embedding(stream, table, indices, &out);
    const float *rows = out ? qrt_tensor_describe(out)->data : NULL;
    for (size_t i = 0; rows && i < (size_t)count; i++)
        if (rows[i * DIM] != (float)ids[i] || rows[i * DIM + 3] != -(float)ids[i])
            status = QRT_ERR_RANGE;
    if (rows && first_row)
        memcpy(first_row, rows, sizeof(float[DIM]));
    qrt_tensor_release(out);
    qrt_tensor_release(indices);
    return status;
}

static void one_fetch_brings_the_distinct_misses_of_every_table(void **state)
{
    qrt_stream *stream = stream_of(state);
    store s = {0};
    qrt_table *a = table_in(&s, 1 << 20), *b = table_in(&s, 1 << 20);
    qrt_op *group;
    assert_succeeds(qrt_table_group_create((qrt_table *[]){a, b, a}, 3, NULL, &group));
    qrt_tensor *inputs[] = {INT64S(1, 2, 2, 1, 5, 2, 3), INT32S(0, 3, 5)};
    for (int run = 0; run < 2; run++) {
        qrt_tensor *out = NULL;
        assert_succeeds(qrt_op_run(stream, group, inputs, 2, &out));
        const float want[] = {5, 0, 0, -5, 6, 0, 0, -6, 5, 0, 0, -5};
        assert_memory_equal(elements(stream, keep(out)), want, sizeof want);
        assert_true(s.calls == 1 && s.tables == 2 && s.rows == 5);
    }
    qrt_row_source_stats stats;
    assert_succeeds(qrt_row_source_set_outdated(qrt_table_source(a), true));
    assert_succeeds(qrt_row_source_read_stats(qrt_table_source(a), &stats));
    assert_true(stats.is_outdated);
    assert_true(stats.hits == 5 && stats.misses == 5 && stats.rows_fetched == 3);
    assert_int_equal(qrt_row_source_describe(qrt_table_source(b))->rows, ROWS);
    qrt_table_release(a);
    qrt_table_release(b);
    assert_int_equal(s.closed, 0);
    qrt_op_release(group);
    assert_int_equal(s.closed, 2);
}

static void a_scan_leaves_the_hot_rows_and_new_hot_rows_get_in(void **state)
{
    qrt_stream *stream = stream_of(state);
    store s = {0};
    qrt_table *table = table_in(&s, 100000); /* About 2,800 rows. */
    for (int hot = 0; hot < 2; hot++) {
        for (int i = 0; i < 16; i++)
            assert_succeeds(look_up(stream, table, hot, 401, MAX_IDS, NULL));
        for (int pass = 0; pass < 2; pass++)
            for (int first = 900000; first < 960000; first += MAX_IDS)
                assert_succeeds(look_up(stream, table, first, 1, MAX_IDS, NULL));
        s.rows = 0;
        assert_succeeds(look_up(stream, table, hot, 401, MAX_IDS, NULL));
        assert_in_range(s.rows, 0, MAX_IDS / 20);
    }
    qrt_table_release(table);
}

static void change_rows(qrt_stream *stream, size_t cache_bytes)
{
    store s = {0};
    qrt_table *table = table_in(&s, cache_bytes);
    qrt_row_source *source = qrt_table_source(table);
    float row[DIM];
    assert_succeeds(look_up(stream, table, 0, 1, 100, row));
    s.edition = 1;
    assert_succeeds(qrt_row_source_invalidate(source, (int32_t[]){0, 500}, 2));
    assert_succeeds(look_up(stream, table, 0, 1, 100, row));
    assert_true(row[2] == 1 && s.rows == 101);
    assert_succeeds(qrt_row_source_replace(source, 9));
    assert_succeeds(look_up(stream, table, 0, 1, 100, row));
    assert_true(row[1] == 9 && s.rows == 201);

    /* A row that changes while it is on its way must not stay in the cache. */
    s.changes_during_fetch = source;
    assert_succeeds(look_up(stream, table, 700, 1, 1, row));
    s.changes_during_fetch = NULL;
    assert_succeeds(look_up(stream, table, 700, 1, 1, row));
    assert_true(row[2] == 2);
    assert_refused(qrt_row_source_invalidate(source, (int32_t[]){ROWS}, 1), QRT_ERR_INDEX,
                   "rows[0] is 1000000");
    qrt_table_release(table);
}

static void changed_rows_are_fetched_again(void **state)
{
    change_rows(stream_of(state), 1 << 20);
    change_rows(stream_of(state), WHOLE_BYTES);
}

static void failures_reach_the_caller(void **state)
{
    qrt_stream *stream = stream_of(state);
    store s = {0};
    qrt_table *table = table_in(&s, 1 << 20), *none;
    assert_succeeds(look_up(stream, table, 0, 1, 10, NULL));
    assert_refused(look_up(stream, table, ROWS - 2, 1, 2, NULL), QRT_ERR_FORMAT,
                   "row 999999 has a value that is not finite");
    s.failure = QRT_ERR_DEVICE;
    assert_refused(look_up(stream, table, 0, 1, 11, NULL), QRT_ERR_IO, "the store is closed");
    assert_succeeds(look_up(stream, table, 0, 1, 10, NULL));
    qrt_table_release(table);

    qrt_row_source_params params = params_for(&s, NULL);
    assert_refused(qrt_table_from_source(&params, &none), QRT_ERR_ARGUMENT, "params.cache");
    params.dim = 0;
    assert_refused(qrt_table_from_source(&params, &none), QRT_ERR_ARGUMENT, "dim is 0");
    assert_int_equal(s.closed, 1);
}

static void poll_store(void *user, qrt_row_source *source)
{
    store *s = user;
    const int poll = ++s->polls;
    int32_t rows[64];
    for (int i = 0; i < 64; i++)
        rows[i] = (poll * 64 + i) % 3000;
    qrt_row_source_invalidate(source, rows, LENGTH(rows));
    if (poll % 16 == 0)
        qrt_row_source_replace(source, (uint64_t)poll);
}

static void *read_many(void *table)
{
    static atomic_int seeds;
    uint64_t seed = (uint64_t)++seeds;
    qrt_stream *stream = NULL;
    qrt_status status = qrt_stream_create(NULL, "cpu", &stream);
    for (int i = 0; i < 1500 && status == QRT_OK; i++)
        status = look_up(stream, table, (int)(3000 * pow(uniform(&seed), 4)), 1, 200, NULL);
    qrt_stream_release(stream);
    return status == QRT_OK ? NULL : table;
}

static void share_a_cache(size_t cache_bytes)
{
    store s = {0};
    qrt_row_cache *cache;
    assert_succeeds(qrt_row_cache_create(cache_bytes, &cache));
    qrt_row_source_params params = params_for(&s, qrt_row_cache_retain(cache));
    params.poll = poll_store;
    params.poll_seconds = 0.001;
    qrt_table *tables[2];
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        if (i < LENGTH(tables))
            assert_succeeds(qrt_table_from_source(&params, &tables[i]));
        assert_int_equal(pthread_create(&threads[i], NULL, read_many, tables[i % 2]), 0);
    }
    /* A table with other rows makes the cache divide its budget again, under the readers. */
    params.dim = 100;
    for (int i = 0; i < 3 || s.polls < 20; i++) {
        qrt_table *wide;
        usleep(10000);
        assert_succeeds(qrt_table_from_source(&params, &wide));
        usleep(1000);
        qrt_table_release(wide);
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    qrt_row_source_stats stats;
    assert_succeeds(qrt_row_source_read_stats(qrt_table_source(tables[0]), &stats));
    assert_true(stats.hits && stats.misses &&
                stats.hits + stats.misses == (uint64_t)2 * 1500 * 200);
    for (size_t i = 0; i < LENGTH(tables); i++) {
        qrt_table_release(tables[i]);
        qrt_row_cache_release(cache);
    }
}

static void threads_share_a_cache_while_its_rows_change(void **state)
{
    (void)state;
    share_a_cache(40000);
    share_a_cache((size_t)2 * WHOLE_BYTES);
}

static void a_file_serves_its_rows_after_it_is_released(void **state)
{
    (void)state;
    qrt_table *table = pruned(seeded_table(3000, 2000, QRT_UINT8, QRT_FLOAT32, 1)), *cached, *whole;
    assert_succeeds(qrt_table_save(table, "table", NULL));
    qrt_row_cache *cache;
    qrt_file *file;
    assert_succeeds(qrt_row_cache_create(1 << 16, &cache));
    assert_succeeds(
        qrt_file_open_with("table", QRT_PARAMS(qrt_file_params, .cache = cache), &file));
    assert_succeeds(qrt_file_verify(file));
    assert_succeeds(qrt_file_read_table(file, NULL, &cached));
    qrt_file_release(file);
    qrt_row_cache_release(cache);
    assert_null(qrt_table_describe(cached)->data);
    assert_null(qrt_table_row(cached, 0));
    assert_succeeds(qrt_table_compact(cached, &whole));
    assert_null(qrt_table_source(whole));
    assert_tables_equal(table, whole);
    qrt_table_release(whole);
    qrt_table_release(cached);
    qrt_table_release(table);
}

static qrt_status open_items(void *user, const char *name, qrt_table **out)
{
    assert_string_equal(name, "items");
    *out = table_in(user, 1 << 20);
    return QRT_OK;
}

static void a_stored_model_gets_its_named_table_from_the_app(void **state)
{
    qrt_stream *stream = stream_of(state);
    store s = {0};
    qrt_file *file;
    qrt_model *model;
    qrt_session *session;
    qrt_tensor *out = NULL;
    assert_succeeds(qrt_file_open_with(
        QRT_TEST_DATA "/version-3-named-table.safetensors",
        QRT_PARAMS(qrt_file_params, .open_table = open_items, .user = &s), &file));
    assert_succeeds(qrt_file_read_model(file, &model));
    assert_succeeds(qrt_session_create(model, stream, &session));
    /* The file says to skip bad indices. */
    qrt_tensor *bags = tensor_over(QRT_INT64, (int64_t[]){3, -1, 40}, SHAPE(1, 3));
    assert_succeeds(qrt_session_call(session, &bags, 1, &out, 1));
    assert_memory_equal(elements(stream, keep(out)), ((float[]){43, 0, 0, 0}), sizeof(float[DIM]));
    qrt_session_release(session);
    qrt_model_release(model);
    qrt_file_release(file);
    assert_int_equal(s.closed, 1);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(one_fetch_brings_the_distinct_misses_of_every_table),
        DEVICE_TEST(a_scan_leaves_the_hot_rows_and_new_hot_rows_get_in, "cpu"),
        DEVICE_TEST(changed_rows_are_fetched_again, "cpu"),
        DEVICE_TEST(failures_reach_the_caller, "cpu"),
        cmocka_unit_test(threads_share_a_cache_while_its_rows_change),
        ON_EVERY_DEVICE(a_stored_model_gets_its_named_table_from_the_app),
        FILE_TEST(a_file_serves_its_rows_after_it_is_released),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
