/* Each allocation of using a table file through a cache fails in turn. */
#include "../unit/support_files.h"
#include "sweep.h"

enum { WIDE_DIM = 1 << 16, WIDE_ROWS = 70 };

static qrt_status use_file(const qrt_tensor *indices, const qrt_tensor *want)
{
    qrt_stream *stream = NULL;
    qrt_row_cache *cache = NULL;
    qrt_file *file = NULL;
    qrt_table *cached = NULL, *whole = NULL;
    qrt_tensor *got = NULL;
    qrt_status status = qrt_stream_create(NULL, "reference", &stream);
    THEN(qrt_row_cache_create(1 << 20, &cache));
    THEN(qrt_file_open_with("table", QRT_PARAMS(qrt_file_params, .cache = cache), &file));
    THEN(qrt_file_read_table(file, NULL, &cached));
    for (int run = 0; run < 2; run++)
        if (THEN(qrt_embedding(stream, cached, indices, &got)) == QRT_OK)
            assert_memory_equal(qrt_tensor_describe(got)->data, qrt_tensor_describe(want)->data,
                                4 * sizeof(float[WIDE_DIM]));
    THEN(qrt_table_compact(cached, &whole));
    qrt_tensor_release(got);
    qrt_table_release(whole);
    qrt_table_release(cached);
    qrt_file_release(file);
    qrt_row_cache_release(cache);
    qrt_stream_release(stream);
    return status;
}

static void memory_runs_out_cleanly(void **state)
{
    (void)state;
    qrt_table *table =
        keep_table(pruned(seeded_table(WIDE_ROWS, WIDE_DIM, QRT_UINT8, QRT_FLOAT32, 1)));
    qrt_tensor *indices = INT32S(0, 1, 2, 3), *want = NULL;
    qrt_stream *stream;
    assert_succeeds(qrt_stream_create(NULL, "reference", &stream));
    assert_succeeds(qrt_embedding(stream, table, indices, &want));
    assert_succeeds(qrt_table_save(table, "table", NULL));
    const long live = faults.live;
    long nth = 0;
    for (bool struck = true; struck;) {
        faults.countdown = ++nth;
        const qrt_status status = use_file(indices, want);
        struck = faults.countdown == 0;
        faults.countdown = 0;
        if (status != QRT_OK)
            assert_refused(status, QRT_ERR_MEMORY, "out of memory");
        assert_int_equal(faults.live, live);
    }
    assert_true(nth > 50);
    qrt_tensor_release(want);
    qrt_stream_release(stream);
    release_kept();
}

int main(void)
{
    const struct CMUnitTest tests[] = {FILE_TEST(memory_runs_out_cleanly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
