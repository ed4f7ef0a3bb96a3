/* Deltas and their files, and keyed or updated tables in files and models. */
#include "core/table_update.h"
#include "support_files.h"
#include "support_graphs.h"
#include "support_groups.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 50, DIM = 6 };

static qrt_table *rows(int64_t count, unsigned seed)
{
    return keep_table(seeded_table(count, DIM, QRT_UINT4, QRT_FLOAT16, seed));
}

static int64_t key(int64_t row)
{
    return (row - 10) * 0x100000001;
}

static qrt_table *with_keys(const qrt_table *table)
{
    int64_t keys[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        keys[i] = key(i);
    qrt_table *keyed;
    assert_succeeds(qrt_table_with_lookup(
        table,
        QRT_PARAMS(qrt_lookup_params, .keys = tensor_over(QRT_INT64, keys, SHAPE(ROWS)),
                   .default_row = &(int64_t){ROWS - 1}),
        &keyed));
    return keep_table(keyed);
}

static qrt_table *changed(const qrt_table *table, const qrt_tensor *ids, unsigned seed)
{
    qrt_table *out;
    assert_succeeds(
        qrt_table_with_packed_rows(table, ids, rows(qrt_tensor_describe(ids)->count, seed), &out));
    return keep_table(out);
}

/* Two updates: one changes a key and adds another, and one removes two. */
static qrt_table *next_keyed(const qrt_table *table)
{
    qrt_table *out;
    assert_succeeds(qrt_table_without_keys(changed(table, INT64S(key(3), 12345), 2),
                                           INT64S(key(0), key(20)), &out));
    return keep_table(out);
}

static qrt_table_version version_of(const qrt_table *table)
{
    qrt_table_version version;
    assert_succeeds(qrt_table_get_version(table, &version));
    return version;
}

static void assert_same_version(const qrt_table *a, const qrt_table *b)
{
    assert_int_equal(version_of(a).updates, version_of(b).updates);
    assert_int_equal(version_of(a).digest, version_of(b).digest);
}

static void save_delta(const qrt_table *base, const qrt_table *result, const char *path)
{
    qrt_delta *delta;
    assert_succeeds(qrt_delta_between(base, result, NULL, &delta));
    assert_succeeds(qrt_delta_save(delta, path));
    qrt_delta_release(delta);
}

static qrt_status apply_file(const char *path, const qrt_table *table, qrt_table **out)
{
    qrt_delta *delta;
    *out = NULL;
    qrt_status status = qrt_delta_load(path, &delta);
    if (status == QRT_OK)
        status = qrt_table_apply(table, delta, out);
    qrt_delta_release(delta);
    if (*out)
        keep_table(*out);
    return status;
}

static qrt_table *load(const char *path, bool mapped)
{
    qrt_file *file;
    qrt_table *table;
    assert_succeeds(mapped ? qrt_file_open_mapped(path, &file) : qrt_file_open(path, &file));
    assert_succeeds(qrt_file_read_table(file, NULL, &table));
    qrt_file_release(file);
    return keep_table(table);
}

static void deltas_apply_once_and_in_order(void **state)
{
    (void)state;
    qrt_table *first = rows(ROWS, 1), *second = changed(first, INT32S(7, 2), 2);
    qrt_table *third = changed(second, INT32S(2, 49), 3), *served, *refused;
    assert_succeeds(qrt_table_save(first, "table", NULL));
    save_delta(first, second, "1");
    save_delta(second, third, "2");
    const qrt_table *loaded = load("table", true);
    assert_refused(apply_file("2", loaded, &refused), QRT_ERR_ARGUMENT, "earlier delta is missing");
    assert_refused(apply_file("1", rows(ROWS, 9), &refused), QRT_ERR_ARGUMENT, "another table");
    assert_succeeds(apply_file("1", loaded, &served));
    assert_refused(apply_file("1", served, &refused), QRT_ERR_ARGUMENT, "applied already");
    assert_succeeds(qrt_table_save(served, "checkpoint", NULL));
    assert_succeeds(apply_file("2", load("checkpoint", false), &served));
    assert_refused(apply_file("1", served, &refused), QRT_ERR_ARGUMENT, "older than the table");
    assert_tables_equal(served, third);
    assert_same_version(served, third);
    assert_tables_equal(loaded, first);
    assert_refused(apply_file("table", first, &refused), QRT_ERR_FORMAT, "not a delta");
    assert_refused(qrt_table_load("1", NULL, &refused), QRT_ERR_FORMAT, "this is a delta");
    release_kept();
}

static void an_old_delta_is_refused_when_the_rows_have_changed_back(void **state)
{
    (void)state;
    qrt_table *first = changed(rows(ROWS, 1), INT32S(4), 2), *second = changed(first, INT32S(4), 3);
    qrt_table *third = changed(second, INT32S(4), 2), *refused;
    assert_int_equal(version_of(first).digest, version_of(third).digest);
    save_delta(first, second, "1");
    assert_refused(apply_file("1", third, &refused), QRT_ERR_ARGUMENT, "older than the table");
    release_kept();
}

static void snapshots_that_were_made_apart_chain_by_their_contents(void **state)
{
    (void)state;
    qrt_table *served = rows(ROWS, 1), *refused;
    save_delta(rows(ROWS, 1), rows(ROWS + 3, 1), "1");
    save_delta(rows(ROWS + 3, 1), rows(ROWS + 3, 2), "2");
    assert_refused(apply_file("2", served, &refused), QRT_ERR_ARGUMENT, "earlier delta is missing");
    assert_succeeds(apply_file("1", served, &served));
    assert_refused(apply_file("1", served, &refused), QRT_ERR_ARGUMENT, "applied already");
    assert_succeeds(apply_file("2", served, &served));
    assert_tables_equal(served, rows(ROWS + 3, 2));
    assert_int_equal(version_of(served).updates, 2);

    qrt_delta *delta;
    assert_refused(qrt_delta_between(served, rows(ROWS, 1), NULL, &delta), QRT_ERR_ARGUMENT,
                   "only a table with keys can lose rows");
    assert_refused(qrt_delta_between(rows(ROWS, 1), with_keys(rows(ROWS, 1)), NULL, &delta),
                   QRT_ERR_ARGUMENT, "only the new table has keys");
    assert_refused(qrt_delta_between(rows(2, 1), keep_table(pruned(qrt_table_retain(rows(2, 1)))),
                                     NULL, &delta),
                   QRT_ERR_ARGUMENT, "mappings differ");
    release_kept();
}

static void a_delta_adds_and_removes_keys(void **state)
{
    (void)state;
    qrt_table *first = with_keys(rows(ROWS, 1)), *second = next_keyed(first), *served;
    assert_succeeds(qrt_table_save(first, "table", NULL));
    save_delta(first, second, "delta");
    qrt_file *file;
    qrt_delta *delta;
    assert_succeeds(qrt_file_open("delta", &file));
    assert_true(qrt_file_describe(file)->is_delta);
    assert_succeeds(qrt_file_read_delta(file, &delta));
    qrt_file_release(file);
    const qrt_delta_info *info = qrt_delta_describe(qrt_delta_retain(delta));
    qrt_delta_release(delta);
    assert_string_equal(info->name, "table");
    assert_int_equal(info->result_rows, ROWS - 1);
    assert_int_equal(info->removed_count, 2);
    assert_memory_equal(info->removed, ((int64_t[]){key(0), key(20)}), 2 * sizeof(int64_t));
    assert_int_equal(qrt_table_describe(info->rows)->rows, 2);
    qrt_table_version next;
    assert_succeeds(qrt_delta_check(delta, &info->base, &next));
    assert_int_equal(next.updates, 2);
    qrt_delta_release(delta);

    assert_succeeds(apply_file("delta", load("table", false), &served));
    assert_same_version(served, second);
    assert_succeeds(qrt_table_save(second, "second", NULL));
    assert_tables_equal(load("second", true), second);
    assert_same_version(load("second", false), second);
    release_kept();
}

/* The keys that come back must find room beside the new ones. */
static void a_change_may_remove_keys_and_add_them_again(void **state)
{
    (void)state;
    int64_t ids[3 * ROWS];
    for (int64_t i = 0; i < (int64_t)LENGTH(ids); i++)
        ids[i] = key(i);
    for (int64_t count = ROWS; count <= (int64_t)LENGTH(ids); count += 5) {
        qrt_table *grown;
        assert_succeeds(
            qrt_table_update(with_keys(rows(ROWS, 1)),
                             &(qrt_table_change){ids, ROWS, ids, .rows = rows(count, 2)}, &grown));
        assert_int_equal(qrt_table_describe(keep_table(grown))->rows, count);
        release_kept();
    }
}

static void any_damage_to_a_delta_is_refused_or_harmless(void **state)
{
    (void)state;
    qrt_table *first = with_keys(rows(ROWS, 1)), *second = next_keyed(first), *served;
    save_delta(first, second, "delta");
    size_t bytes, refusals = 0;
    uint8_t *contents = read_file("delta", &bytes);
    for (size_t at = 0; at < bytes; at++) {
        write_file("damaged", contents, at);
        assert_int_not_equal(apply_file("damaged", first, &served), QRT_OK);
        contents[at] ^= (uint8_t)(1 << at % 8);
        write_file("damaged", contents, bytes);
        contents[at] ^= (uint8_t)(1 << at % 8);
        if (apply_file("damaged", first, &served) == QRT_OK)
            assert_same_version(served, second);
        else
            refusals++;
    }
    assert_true(refusals > bytes * 9 / 10);
    free(contents);
    release_kept();
}

static void the_first_files_of_version_3_still_open(void **state)
{
    (void)state;
    const qrt_table *first = load(QRT_TEST_DATA "/version-3.safetensors", false);
    assert_tables_equal(first, changed(with_keys(rows(ROWS, 1)), INT64S(key(5)), 4));
    qrt_table *served;
    assert_succeeds(apply_file(QRT_TEST_DATA "/version-3-delta.safetensors", first, &served));
    assert_same_version(served, next_keyed(first));
    release_kept();
}

/* Two sibling bags, which become one group: one of keys, and one of indices. */
static qrt_model *two_bags(const qrt_table *keyed, const qrt_table *plain)
{
    start_graph();
    const qrt_table *tables[] = {keyed, plain};
    qrt_value bags[2];
    for (size_t i = 0; i < 2; i++) {
        const qrt_value ids = add_input(i ? "indices" : "keys", QRT_INT64, "batch, 2");
        bags[i] =
            NODE("embedding_bag", .attributes = "{\"mode\": \"sum\"}",
                 VALUES(ids, QRT_NO_VALUE, QRT_NO_VALUE, add_table(i ? "b" : "a", tables[i])));
    }
    return finish_graph(NODE("cat", .attributes = "{\"axis\": 1}", VALUES(bags[0], bags[1])));
}

static void a_live_model_takes_deltas_and_counts_unknown_keys(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *first = with_keys(rows(ROWS, 1)), *second = next_keyed(first);
    qrt_tensor *keys =
        tensor_over(QRT_INT64, (int64_t[]){key(3), 12345, key(0), key(1)}, SHAPE(2, 2));
    qrt_tensor *indices = tensor_over(QRT_INT64, (int64_t[]){0, 1, 2, 3}, SHAPE(2, 2));
    two_bags(next_keyed(with_keys(rows(ROWS, 1))), rows(4, 5));
    const qrt_tensor *wanted = evaluate_graph((int64_t[]){2}, (qrt_tensor *[]){keys, indices}, 0);

    qrt_model *model = two_bags(first, rows(4, 5)), *refused;
    assert_non_null(strstr(ops_of(model), "join_bags"));
    qrt_delta *delta, *stray;
    assert_succeeds(qrt_delta_between(first, second, "a", &delta));
    assert_succeeds(qrt_delta_between(first, second, "c", &stray));
    assert_refused(qrt_model_apply(model, stray, &refused), QRT_ERR_ARGUMENT, "the model lacks");
    assert_null(qrt_model_table(model, "c"));
    qrt_live_model *live;
    assert_succeeds(qrt_live_model_create(model, &live));
    CALL(session_of(model, s), keys, indices);
    assert_int_equal(qrt_model_unknown_keys(model), 1);
    assert_succeeds(qrt_live_model_apply(live, delta));
    assert_refused(qrt_live_model_apply(live, delta), QRT_ERR_ARGUMENT, "applied already");
    qrt_model *current = qrt_live_model_current(live);
    assert_same_version(qrt_model_table(current, "a"), second);
    assert_ptr_equal(qrt_model_table(current, "b"), qrt_model_table(model, "b"));
    assert_same_values(s, CALL(session_of(current, s), keys, indices), wanted);
    assert_int_equal(qrt_model_unknown_keys(current), 2);
    qrt_model_release(current);
    qrt_live_model_release(live);
    qrt_delta_release(delta);
    qrt_delta_release(stray);
    release_graph(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(deltas_apply_once_and_in_order),
        FILE_TEST(an_old_delta_is_refused_when_the_rows_have_changed_back),
        FILE_TEST(snapshots_that_were_made_apart_chain_by_their_contents),
        FILE_TEST(a_delta_adds_and_removes_keys),
        FILE_TEST(a_change_may_remove_keys_and_add_them_again),
        FILE_TEST(any_damage_to_a_delta_is_refused_or_harmless),
        FILE_TEST(the_first_files_of_version_3_still_open),
        ON_EVERY_DEVICE(a_live_model_takes_deltas_and_counts_unknown_keys),
    };
    return run_keeping_devices(tests);
}
