/* What a search promises its callers. Conformance compares the kernels on random cases. */
#include "support.h"

#include <math.h>

static qrt_table *five_rows(qrt_stream *s)
{
    return table_of(s, (float[]){1, 0, 0, 1, 2, 2, 1, 0, -1, -1}, 5, 2, QRT_FLOAT32);
}

static void gives_the_best_rows_and_ties_to_the_lower(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *queries = tensor_over(QRT_FLOAT32, (float[]){3, 1, 0, -1}, SHAPE(2, 2));
    qrt_tensor *all = NULL, *scores = NULL, *ids = NULL;
    assert_succeeds(qrt_table_product(s, five_rows(s), queries, &all));
    assert_memory_equal(elements(s, keep(all)), ((float[]){3, 1, 8, 3, -4, 0, -1, -2, 0, 1}),
                        sizeof(float[10]));
    assert_succeeds(qrt_search(s, five_rows(s), queries, 3, NULL, NULL, &scores, &ids));
    assert_memory_equal(elements(s, keep(scores)), ((float[]){8, 3, 3, 1, 0, 0}), sizeof(float[6]));
    assert_memory_equal(elements(s, keep(ids)), ((int64_t[]){2, 0, 3, 4, 0, 3}),
                        sizeof(int64_t[6]));
}

static void pads_what_exclusions_leave_into_the_callers_memory(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_tensor *queries = tensor_over(QRT_FLOAT32, (float[]){3, 1, 3, 1}, SHAPE(2, 2));
    const qrt_tensor *exclude =
        tensor_over(QRT_INT32, (int32_t[]){2, 0, 1, 4, 99, 0, 2, 3}, SHAPE(2, 4));
    float got_scores[4];
    int64_t got_ids[4];
    qrt_tensor *scores = tensor_over(QRT_FLOAT32, got_scores, SHAPE(2, 2));
    qrt_tensor *ids = tensor_over(QRT_INT64, got_ids, SHAPE(2, 2));
    assert_succeeds(qrt_search(s, five_rows(s), queries, 2, exclude, INT64S(4, 2), &scores, &ids));
    assert_memory_equal(got_scores, ((float[]){3, -INFINITY, 8, 3}), sizeof got_scores);
    assert_memory_equal(got_ids, ((int64_t[]){3, -1, 2, 3}), sizeof got_ids);
}

/* Each row beats all before it, by less than a query's rough digits can tell. The rows fill many
 * blocks and runs of a device, and are more than a thread takes. */
static void finds_the_best_among_rows_that_barely_differ(void **state)
{
    enum { ROWS = 300000, DIM = 4, K = 3 };
    qrt_stream *s = stream_of(state);
    qrt_tensor *packed = tensor_over(QRT_UINT8, NULL, SHAPE(ROWS, DIM + 8));
    struct {
        uint8_t codes[DIM];
        float scale, bias;
    } *rows = qrt_tensor_describe(packed)->data;
    for (int i = 0; i < ROWS; i++) {
        rows[i].codes[0] = rows[i].codes[2] = rows[i].codes[3] = 128;
        rows[i].codes[1] = (uint8_t)(i * 255LL / (ROWS - 2));
        rows[i].scale = 1;
        rows[i].bias = -128;
    }
    qrt_table *table;
    assert_succeeds(qrt_table_from_packed(
        packed, QRT_PARAMS(qrt_packed_params, .dtype = QRT_UINT8, .dim = DIM), &table));
    qrt_tensor *scores = NULL, *ids = NULL;
    assert_succeeds(
        qrt_search(s, keep_table(table), FLOATS(1, 0.001f, 0, 0), K, NULL, NULL, &scores, &ids));
    keep(scores);
    const int64_t first_of_254 = (254LL * (ROWS - 2) + 254) / 255;
    assert_memory_equal(elements(s, keep(ids)), ((int64_t[]){ROWS - 2, ROWS - 1, first_of_254}),
                        sizeof(int64_t[K]));
}

static void refuses_bad_arguments_and_gives_nothing(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_table *t = five_rows(s);
    const qrt_tensor *q = FLOATS(1, 2);
    qrt_tensor *scores = NULL, *ids = NULL, *too_short = INT64S(0);
    assert_refused(qrt_search(s, t, q, 6, NULL, NULL, &scores, &ids), QRT_ERR_ARGUMENT, "k is 6");
    assert_refused(qrt_search(s, t, q, -1, NULL, NULL, &scores, &ids), QRT_ERR_ARGUMENT, "k is -1");
    assert_refused(qrt_search(s, t, FLOATS(1), 1, NULL, NULL, &scores, &ids), QRT_ERR_ARGUMENT,
                   "the table's dim, 2");
    assert_refused(qrt_search(s, t, q, 1, q, NULL, &scores, &ids), QRT_ERR_TYPE, "exclude");
    assert_refused(qrt_search(s, t, q, 1, NULL, INT64S(1), &scores, &ids), QRT_ERR_ARGUMENT,
                   "without exclude");
    assert_refused(qrt_search(s, t, q, 2, NULL, NULL, &scores, &too_short), QRT_ERR_ARGUMENT, "");
    assert_null(scores);
    assert_null(ids);
    qrt_op *op;
    assert_refused(qrt_read_hits_create(t, (qrt_hit_part)2, &op), QRT_ERR_ARGUMENT, "part is 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(gives_the_best_rows_and_ties_to_the_lower),
        ON_EVERY_DEVICE(pads_what_exclusions_leave_into_the_callers_memory),
        ON_EVERY_DEVICE(finds_the_best_among_rows_that_barely_differ),
        ON_EVERY_DEVICE(refuses_bad_arguments_and_gives_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
