/* Tables past 2^32 elements and 4 GiB, and past the largest buffer of a device. */
#include "core/table.h"
#include "runtime/stream/stream.h"
#include "support.h"

/* Row r of a few marked ones holds r's low byte, scaled by 2, in its last column. The others are
 * pages that nothing has touched, which read as zeros and take no memory. */
static qrt_table *sparse_table(int64_t rows, int64_t dim, const int64_t *marked, size_t count)
{
    qrt_table *table;
    assert_succeeds(qrt_table_alloc(rows, dim, QRT_UINT8, QRT_FLOAT32, &table));
    for (size_t i = 0; i < count; i++) {
        uint8_t *row = table->rows->data + (size_t)marked[i] * table->info.row_bytes;
        row[dim - 1] = (uint8_t)marked[i];
        memcpy(row + dim, (float[]){2, 0}, 2 * sizeof(float));
        qrt_table_measure(table, marked[i], 1);
    }
    return keep_table(table);
}

static void check_rows(qrt_stream *s, int64_t rows, int64_t dim)
{
    int64_t marked[] = {rows - 1, 1, rows / 2 + 5};
    const qrt_table *table = sparse_table(rows, dim, marked, LENGTH(marked));
    qrt_tensor *each = NULL, *sum = NULL;
    const qrt_tensor *indices = tensor_over(QRT_INT64, marked, SHAPE(1, LENGTH(marked)));
    assert_succeeds(qrt_embedding(s, table, indices, &each));
    assert_succeeds(qrt_embedding_bag(s, table, NULL, indices, NULL, NULL, &sum));
    const float *values = elements(s, keep(each));
    float total = 0;
    for (size_t i = 0; i < LENGTH(marked); i++) {
        assert_true(values[(int64_t)i * dim + dim - 1] == 2 * (float)(marked[i] % 256));
        total += 2 * (float)(marked[i] % 256);
    }
    assert_true(((float *)elements(s, keep(sum)))[dim - 1] == total);
}

static void the_last_row_is_right_past_4_gib(void **state)
{
    qrt_stream *s = stream_of(state);
    if (s->device->info.memory_bytes < (uint64_t)12 << 30)
        skip();
    check_rows(s, (1 << 22) + 100, 1024);
}

/* The limits are lowered to those of a small device. */
static void a_table_spans_buffers_until_the_device_is_full(void **state)
{
    qrt_stream *s = stream_of(state);
    s->device->info.max_buffer_bytes = 1 << 20;
    s->device->table_budget = 7 << 20;
    check_rows(s, 40000, 100);
    qrt_tensor *out = NULL;
    assert_refused(qrt_embedding(s, sparse_table(40000, 100, NULL, 0), INT32S(0), &out),
                   QRT_ERR_MEMORY, "which has room for");
}

static void a_group_reaches_more_buffers_than_one_launch_takes(void **state)
{
    qrt_stream *s = stream_of(state);
    enum { TABLES = 40 };
    qrt_table *tables[TABLES];
    float values[TABLES];
    for (int i = 0; i < TABLES; i++) { /* Used alone, each table gets a buffer of its own. */
        qrt_tensor *row = NULL;
        values[i] = (float)i;
        tables[i] = table_of(s, &values[i], 1, 1, QRT_FLOAT32);
        assert_succeeds(qrt_table_dequantize(s, tables[i], &row));
        keep(row);
    }
    qrt_op *group;
    qrt_tensor *indices = tensor_over(QRT_INT32, (int32_t[TABLES]){0}, SHAPE(TABLES, 1)),
               *out = NULL;
    assert_succeeds(qrt_table_group_create(tables, TABLES, NULL, &group));
    assert_succeeds(qrt_op_run(s, keep_op(group), &indices, 1, &out));
    assert_memory_equal(elements(s, keep(out)), values, sizeof values);
}

static void contexts_share_one_copy_of_a_table(void **state)
{
    const qrt_stream *s = stream_of(state);
    const qrt_table *table = sparse_table(1000, 24, NULL, 0);
    for (int request = 0; request < 3; request++) {
        qrt_stream *own;
        qrt_tensor *row = NULL;
        assert_succeeds(qrt_stream_create(NULL, "opencl:0", &own));
        assert_succeeds(qrt_embedding(own, table, INT32S(0), &row));
        qrt_tensor_release(row);
        qrt_stream_release(own);
        assert_int_equal(s->device->resident_bytes, 1000 * 32);
    }
}

static void a_shared_buffer_counts_until_its_last_table_goes(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_table *tables[2];
    for (size_t i = 0; i < LENGTH(tables); i++)
        assert_succeeds(
            qrt_table_quantize(s, tensor_over(QRT_FLOAT32, (float[64]){0}, SHAPE(1, 64)),
                               QRT_PARAMS(qrt_table_params, .dtype = QRT_FLOAT32), &tables[i]));
    qrt_op *group;
    qrt_tensor *indices = tensor_over(QRT_INT32, (int32_t[2]){0}, SHAPE(2, 1)), *out = NULL;
    assert_succeeds(qrt_table_group_create(tables, LENGTH(tables), NULL, &group));
    assert_succeeds(qrt_op_run(s, group, &indices, 1, &out));
    keep(out);
    qrt_op_release(group);
    qrt_table_release(tables[0]);
    assert_int_equal(s->device->resident_bytes, 2 * 256);
    qrt_table_release(tables[1]);
    assert_int_equal(s->device->resident_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(contexts_share_one_copy_of_a_table, "opencl:0"),
        DEVICE_TEST(a_shared_buffer_counts_until_its_last_table_goes, "opencl:0"),
        ON_EVERY_DEVICE(the_last_row_is_right_past_4_gib),
        DEVICE_TEST(a_table_spans_buffers_until_the_device_is_full, "opencl:0"),
        DEVICE_TEST(a_group_reaches_more_buffers_than_one_launch_takes, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
