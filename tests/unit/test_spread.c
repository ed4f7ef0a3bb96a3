/* Groups that are spread over two OpenCL devices and the CPU. Small budgets stand for full GPUs. */
#include "support_groups.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each device has room for two of the tables, so the group is four times the devices' memory. */
enum { TABLES = 16, ROWS = 256, BATCH = 9, TABLE_BYTES = ROWS * GROUP_ROW_BYTES };
static const int means[TABLES] = {1, 0, 2, 30, 1, 1, 20, 2, 3, 1, 1, 40, 2, 1, 10, 1};

static struct {
    qrt_context *context;
    qrt_table *tables[TABLES];
    qrt_tensor *batch[2];
} the;

static qrt_stream *set_up(void **state)
{
    the.context = context_with_gpus(2);
    assert_succeeds(qrt_device_set_table_budget(the.context, NULL, UINT64_C(2) * TABLE_BYTES));
    qrt_stream *s;
    assert_succeeds(qrt_stream_create(the.context, "auto", &s));
    qrt_context_release(the.context);
    for (size_t i = 0; i < TABLES; i++)
        the.tables[i] = keep_table(random_table(i, ROWS, GROUP_DIM - (int64_t)i % 3));
    random_batch(ROWS, means, TABLES, BATCH, the.batch);
    return *state = s;
}

static qrt_op *group_of(size_t tables, qrt_bag_params params)
{
    qrt_op *group;
    params.size = sizeof params;
    assert_succeeds(qrt_table_group_create(the.tables, tables, &params, &group));
    return group;
}

#define BY_LENGTHS ((qrt_bag_params){.bounds = QRT_BOUNDS_LENGTHS})

static bool was_spread(const qrt_stream *s)
{
    qrt_placement placement;
    assert_succeeds(qrt_stream_placement(s, &placement));
    return strstr(placement.reason, "the tables are spread");
}

static void check_spread(qrt_stream *s, const qrt_op *group, qrt_tensor *const *inputs,
                         size_t input_count, qrt_tensor *output)
{
    qrt_tensor *got = output;
    assert_succeeds(qrt_op_run(s, group, inputs, input_count, &got));
    assert_true(was_spread(s));
    assert_same_elements(s, output ? got : keep(got), by_the_oracle(group, inputs, input_count));
    assert_int_equal(health_of(the.context, "opencl:0").fallbacks, 0);
    assert_int_equal(health_of(the.context, "opencl:1").fallbacks, 0);
}

static int gpu_of(qrt_stream *s, const qrt_op *group, size_t table)
{
    qrt_table_plan *plan;
    assert_succeeds(qrt_table_group_plan(s, group, &plan));
    const int gpu = qrt_table_plan_gpu(plan, table);
    qrt_table_plan_release(plan);
    return gpu;
}

static void assert_tables_on_devices(uint64_t first, uint64_t second)
{
    assert_int_equal(health_of(the.context, "opencl:0").table_bytes, first * TABLE_BYTES);
    assert_int_equal(health_of(the.context, "opencl:1").table_bytes, second * TABLE_BYTES);
}

static void four_times_the_devices_memory_gives_the_oracles_bits(void **state)
{
    qrt_stream *s = set_up(state);
    const qrt_op *group = keep_op(group_of(TABLES, BY_LENGTHS));
    qrt_timing timing = {0};
    assert_succeeds(qrt_stream_set_timing(s, &timing));
    check_spread(s, group, the.batch, 2, NULL);
    assert_succeeds(qrt_stream_set_timing(s, NULL));
    assert_int_equal(timing.launches, 2);
    assert_tables_on_devices(2, 2);
    for (size_t i = 0; i < TABLES; i++) /* The batch has shown which tables are busy. */
        assert_int_equal(gpu_of(s, group, i) >= 0, means[i] >= 10);

    qrt_tensor *out = NULL;
    assert_succeeds(qrt_stream_set_device(s, "opencl:0"));
    assert_refused(qrt_op_run(s, group, the.batch, 2, &out), QRT_ERR_MEMORY,
                   "room for 0 of its budget of 16384");
}

static qrt_tensor *offsets_of(const qrt_tensor *lengths, int64_t count)
{
    qrt_tensor *offsets = tensor_over(QRT_INT64, NULL, SHAPE(count));
    int64_t *starts = qrt_tensor_describe(offsets)->data;
    starts[0] = 0;
    for (int64_t i = 1; i < count; i++)
        starts[i] = starts[i - 1] + ((const int32_t *)qrt_tensor_describe(lengths)->data)[i - 1];
    return offsets;
}

static void every_form_of_call_gives_the_oracles_bits(void **state)
{
    qrt_stream *s = set_up(state);
    enum { BAGS = TABLES * BATCH };
    const int64_t count = qrt_tensor_describe(the.batch[0])->count;
    qrt_tensor *weights = tensor_over(QRT_FLOAT32, normal_values(1, count, 1), SHAPE(count));
    int64_t padding[TABLES];
    for (size_t i = 0; i < TABLES; i++)
        padding[i] = i % 2 ? (int64_t)i : QRT_NO_PADDING;
    const qrt_op *mean = keep_op(group_of(TABLES, (qrt_bag_params){.pooling = QRT_POOL_MEAN,
                                                                   .padding_idx = padding,
                                                                   .out_dtype = QRT_FLOAT16}));
    check_spread(s, mean, (qrt_tensor *[]){the.batch[0], offsets_of(the.batch[1], BAGS), weights},
                 3, NULL);

    qrt_tensor *first, *square, *on_gpu;
    assert_succeeds(qrt_tensor_slice(the.batch[0], 0, 0, 3L * BAGS, &first));
    assert_succeeds(qrt_tensor_reshape(keep(first), SHAPE(BAGS, 3), &square));
    assert_succeeds(qrt_tensor_to(s, keep(square), "opencl:1", &on_gpu));
    check_spread(s, mean, (qrt_tensor *[]){keep(on_gpu)}, 1, NULL);

    const qrt_op *codes =
        keep_op(group_of(TABLES, (qrt_bag_params){.bounds = QRT_BOUNDS_OFFSETS_WITH_END,
                                                  .out_dtype = QRT_UINT8,
                                                  .out_scale = 20,
                                                  .out_zero_point = 100}));
    qrt_tensor *inputs[] = {the.batch[0], offsets_of(the.batch[1], BAGS + 1)}, *columns;
    const int64_t width = qrt_tensor_describe(by_the_oracle(codes, inputs, 2))->shape[1];
    assert_succeeds(qrt_tensor_slice(tensor_over(QRT_UINT8, NULL, SHAPE(BATCH, width + 7)), 1, 5,
                                     5 + width, &columns));
    check_spread(s, codes, inputs, 2, keep(columns));
    assert_tables_on_devices(2, 2);
}

static void features_that_share_rows_stay_together_and_count_their_skips(void **state)
{
    qrt_stream *s = set_up(state);
    assert_succeeds(qrt_table_with_lookup(
        the.tables[11], QRT_PARAMS(qrt_lookup_params, .skip_bad_indices = true), &the.tables[0]));
    keep_table(the.tables[0]);
    int32_t *lengths = qrt_tensor_describe(the.batch[1])->data;
    assert_true(lengths[0] + lengths[1] + lengths[2] > 0);
    *(int32_t *)qrt_tensor_describe(the.batch[0])->data = ROWS;
    const qrt_op *group = keep_op(group_of(TABLES, BY_LENGTHS));
    check_spread(s, group, the.batch, 2, NULL);
    assert_int_equal(qrt_table_skipped(the.tables[0]), 2); /* Once by the oracle. */
    assert_true(gpu_of(s, group, 0) >= 0);
    assert_int_equal(gpu_of(s, group, 0), gpu_of(s, group, 11));
    assert_tables_on_devices(2, 2);
}

static void bad_data_is_named_as_on_one_device(void **state)
{
    qrt_stream *s = set_up(state);
    const qrt_op *group = keep_op(group_of(TABLES, BY_LENGTHS));
    assert_succeeds(qrt_op_warm_up(s, group, the.batch, 2));
    const qrt_tensor_info *indices = qrt_tensor_describe(the.batch[0]);
    int32_t *const places[] = {indices->data, (int32_t *)indices->data + indices->count / 2,
                               (int32_t *)qrt_tensor_describe(the.batch[1])->data + 50};
    for (size_t i = 0; i < LENGTH(places); i++) { /* For the CPU, for a GPU, and a length. */
        const int32_t right = *places[i];
        qrt_tensor *out = NULL;
        char message[256];
        *places[i] = -1;
        assert_succeeds(qrt_stream_set_device(s, "cpu"));
        const qrt_status status = qrt_op_run(s, group, the.batch, 2, &out);
        assert_int_not_equal(status, QRT_OK);
        snprintf(message, sizeof message, "%s", qrt_last_error());
        assert_succeeds(qrt_stream_set_device(s, "auto"));
        assert_refused(qrt_op_run(s, group, the.batch, 2, &out), status, message);
        assert_true(was_spread(s));
        *places[i] = right;
        check_spread(s, group, the.batch, 2, NULL);
    }
}

static void a_small_batch_uploads_nothing_but_a_warm_up_does(void **state)
{
    qrt_stream *s = set_up(state);
    const qrt_op *group = keep_op(group_of(TABLES, BY_LENGTHS));
    assert_succeeds(qrt_context_set_costs(
        the.context, "cpu",
        QRT_PARAMS(qrt_costs, .launch_seconds = 1e-7, .values_per_second = 1e7)));
    for (int gpu = 0; gpu < 2; gpu++)
        assert_succeeds(qrt_context_set_costs(the.context, gpu ? "opencl:1" : "opencl:0",
                                              QRT_PARAMS(qrt_costs, .launch_seconds = 0.1)));
    qrt_tensor *out = NULL;
    assert_succeeds(qrt_op_run(s, group, the.batch, 2, &out));
    keep(out);
    assert_false(was_spread(s));
    assert_tables_on_devices(0, 0);
    assert_succeeds(qrt_op_warm_up(s, group, the.batch, 2));
    assert_tables_on_devices(2, 2);
}

static void a_group_that_fits_is_spread_only_on_request(void **state)
{
    qrt_stream *s = set_up(state);
    qrt_tensor *inputs[2], *out = NULL;
    random_batch(ROWS, (const int[]){2, 2}, 2, BATCH, inputs);
    const qrt_op *spread = keep_op(group_of(2, BY_LENGTHS));
    assert_int_equal(gpu_of(s, spread, 0), gpu_of(s, spread, 1));
    assert_refused(qrt_table_group_spread(spread, (const double[]){1, -1}), QRT_ERR_ARGUMENT,
                   "table 1 has -1 lookups");
    assert_succeeds(qrt_table_group_spread(spread, (const double[]){1, 5}));
    check_spread(s, spread, inputs, 2, NULL);
    assert_tables_on_devices(1, 1);

    assert_succeeds(qrt_device_set_table_budget(the.context, "opencl:1", QRT_DEFAULT_BUDGET));
    the.tables[0] = the.tables[2];
    the.tables[1] = the.tables[3];
    assert_succeeds(qrt_op_run(s, keep_op(group_of(2, BY_LENGTHS)), inputs, 2, &out));
    assert_string_equal(qrt_tensor_describe(keep(out))->device, "opencl:1");
}

/* While the old group lives the devices are full, so its successor starts on the CPU. */
static void a_new_table_moves_in_when_the_old_one_goes(void **state)
{
    qrt_stream *s = set_up(state);
    qrt_table *old_table = the.tables[11] = random_table(100, ROWS, GROUP_DIM);
    qrt_op *old_group = group_of(TABLES, BY_LENGTHS);
    qrt_table_release(old_table);
    check_spread(s, old_group, the.batch, 2, NULL);

    the.tables[11] = keep_table(random_table(101, ROWS, GROUP_DIM));
    const qrt_op *new_group = keep_op(group_of(TABLES, BY_LENGTHS));
    check_spread(s, new_group, the.batch, 2, NULL);
    assert_int_equal(gpu_of(s, new_group, 11), -1);
    qrt_op_release(old_group);
    check_spread(s, new_group, the.batch, 2, NULL);
    assert_true(gpu_of(s, new_group, 11) >= 0);
    assert_tables_on_devices(2, 2);
}

/* The parent leaves work pending on a device, which the child cannot wait for. */
static void the_child_of_a_fork_finishes_on_the_cpu(void **state)
{
    qrt_stream *s = set_up(state);
    const qrt_op *group = keep_op(group_of(TABLES, BY_LENGTHS));
    const qrt_tensor *wanted = by_the_oracle(group, the.batch, 2);
    check_spread(s, group, the.batch, 2, NULL);
    qrt_op *lookup;
    qrt_tensor *index = INT32S(7), *row = NULL;
    assert_succeeds(qrt_embedding_create(the.tables[11], NULL, &lookup));
    const qrt_tensor *wanted_row = by_the_oracle(keep_op(lookup), &index, 1);
    assert_succeeds(qrt_op_enqueue(s, lookup, &index, 1, &row));
    assert_null(qrt_tensor_describe(keep(row))->data);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        qrt_tensor *sums = NULL;
        const bool right = qrt_op_run(s, group, the.batch, 2, &sums) == QRT_OK &&
                           !memcmp(qrt_tensor_describe(sums)->data,
                                   qrt_tensor_describe(wanted)->data, bytes_of(wanted)) &&
                           !memcmp(qrt_tensor_describe(row)->data,
                                   qrt_tensor_describe(wanted_row)->data, bytes_of(wanted_row));
        close_stream(state);
        _exit(!right);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_same_elements(s, row, wanted_row);
}

#define SPREAD_TEST(name) cmocka_unit_test_teardown(name, close_stream)

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest tests[] = {
        SPREAD_TEST(four_times_the_devices_memory_gives_the_oracles_bits),
        SPREAD_TEST(every_form_of_call_gives_the_oracles_bits),
        SPREAD_TEST(features_that_share_rows_stay_together_and_count_their_skips),
        SPREAD_TEST(bad_data_is_named_as_on_one_device),
        SPREAD_TEST(a_small_batch_uploads_nothing_but_a_warm_up_does),
        SPREAD_TEST(a_group_that_fits_is_spread_only_on_request),
        SPREAD_TEST(a_new_table_moves_in_when_the_old_one_goes),
        SPREAD_TEST(the_child_of_a_fork_finishes_on_the_cpu),
    };
    return run_keeping_devices(tests);
}
