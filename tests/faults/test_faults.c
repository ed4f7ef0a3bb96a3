/* Each allocation and driver call of the main job fails in turn. The call that meets the fault
 * reports it or recovers, works when repeated, and leaks nothing. */
#include "../unit/support.h"
#include "injection.h"

#include <string.h>

enum { ROWS = 100, DIM = 48, BAGS = 3 };

/* One fault is set at a time, so a second try must succeed. */
#define PERSIST(call)                                                                              \
    do {                                                                                           \
        const long before = faults.countdown;                                                      \
        const qrt_status first = (call);                                                           \
        if (first == QRT_OK)                                                                       \
            break;                                                                                 \
        assert_refused(first, QRT_ERR_MEMORY, "out of memory");                                    \
        assert_true(before > 0 && faults.countdown == 0);                                          \
        assert_succeeds(call);                                                                     \
    } while (0)

typedef struct results {
    uint8_t codes[BAGS][2 * DIM];
    uint64_t skipped;
} results;

/* Everything but the context is made and released within the job. */
typedef struct job {
    qrt_context *context;
    const char *device;
    qrt_tensor *weights, *mapping, *indices, *bad_indices, *lengths, *strided_output;
} job;

/* Running out of memory may take the place of a data error, but must not postpone it. */
static void meet_bad_index(qrt_stream *s, const job *j, const qrt_op *group)
{
    qrt_tensor *out = j->strided_output;
    const qrt_status status =
        qrt_op_run(s, group, (qrt_tensor *[]){j->bad_indices, j->lengths}, 2, &out);
    if (status != QRT_ERR_MEMORY)
        assert_refused(status, QRT_ERR_INDEX, "indices[1] is -5");
}

static results run_job(const job *j)
{
    static const float means[2 * DIM], variances[2 * DIM];
    qrt_stream *s;
    qrt_table *tables[2];
    qrt_op *group;
    qrt_tensor *pooled = NULL, *codes = NULL;
    results r;
    PERSIST(qrt_stream_create(j->context, j->device, &s));
    PERSIST(qrt_table_quantize(s, j->weights, QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4),
                               &tables[0]));
    PERSIST(qrt_table_with_lookup(
        tables[0], QRT_PARAMS(qrt_lookup_params, .mapping = j->mapping, .skip_bad_indices = true),
        &tables[1]));
    PERSIST(qrt_table_group_create(
        tables, 2, QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), &group));
    meet_bad_index(s, j, group);
    PERSIST(qrt_op_run(s, group, (qrt_tensor *[]){j->indices, j->lengths}, 2, &pooled));
    PERSIST(qrt_quantize(s, pooled, QRT_UINT8, &(qrt_qparams){.scale = 0.05f, .zero_point = 128},
                         &codes));
    PERSIST(qrt_batch_norm(s, codes,
                           QRT_PARAMS(qrt_batch_norm_params, .channels = LENGTH(means),
                                      .mean = means, .var = variances, .eps = 1, .out_scale = 0.05f,
                                      .out_zero_point = 128),
                           &codes));
    PERSIST(qrt_tensor_read(s, codes, r.codes, sizeof r.codes));
    r.skipped = qrt_table_skipped(tables[1]);
    qrt_tensor_release(codes);
    qrt_tensor_release(pooled);
    qrt_op_release(group);
    qrt_table_release(tables[1]);
    qrt_table_release(tables[0]);
    qrt_stream_release(s);
    return r;
}

/* Under "auto" these costs send every op to the OpenCL device. With one thread, falling back
 * allocates no pool. */
static qrt_context *context_favouring_opencl(void)
{
    qrt_context *context;
    assert_succeeds(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 1), &context));
    assert_succeeds(
        qrt_context_set_costs(context, "cpu", QRT_PARAMS(qrt_costs, .launch_seconds = 100)));
    return context;
}

static void fail_each_call(const char *device)
{
    job j = {context_favouring_opencl(),
             device,
             tensor_over(QRT_FLOAT32, normal_values(1, ROWS, DIM), SHAPE(ROWS, DIM)),
             INT32S(5, -1, 99),
             INT64S(0, 99, 3, 3, 0, 1, 77, 2),
             INT64S(0, -5, 3, 3, 0, 1, 2, 2),
             INT32S(2, 0, 2, 1, 2, 1),
             NULL};
    assert_succeeds(qrt_tensor_permute(tensor_over(QRT_FLOAT32, NULL, SHAPE(2L * DIM, BAGS)),
                                       (const int[]){1, 0}, &j.strided_output));
    keep(j.strided_output);
    const results expected = run_job(&j);
    const long live = faults.live;
    long nth = 0;
    do {
        if (strcmp(device, "auto") == 0)
            assert_succeeds(qrt_device_revive(j.context, "opencl:0"));
        faults.countdown = ++nth;
        const results got = run_job(&j);
        assert_memory_equal(got.codes, expected.codes, sizeof got.codes);
        assert_int_equal(got.skipped, 1);
        assert_int_equal(faults.live, live);
    } while (faults.countdown == 0);
    faults.countdown = 0;
    assert_true(nth > 20);
    qrt_context_release(j.context);
}

static void the_main_job_survives_each_fault(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_placement placement;
    table_of(s, (float[]){1}, 1, 1, QRT_FLOAT32);
    assert_succeeds(qrt_stream_placement(s, &placement));
    fail_each_call(placement.device);
}

/* Narrow groups, so that packing needs a temporary copy too. */
static void a_layer_survives_each_fault(void **state)
{
    stream_of(state);
    qrt_context *context = context_favouring_opencl();
    int8_t codes[] = {1, 2, 3, 4, 5, 6, 7, 8};
    const qrt_tensor *values = quantized(tensor_over(QRT_INT8, codes, SHAPE(4, 2, 1, 1)), 1, 0);
    qrt_tensor *x = tensor_over(QRT_INT8, codes, SHAPE(1, 4, 2, 1));
    const long live = faults.live;
    long nth = 0;
    do {
        faults.countdown = ++nth;
        qrt_stream *s;
        qrt_weights *weights;
        qrt_op *op;
        qrt_tensor *y = NULL;
        float sums[8];
        PERSIST(qrt_stream_create(context, "cpu", &s));
        PERSIST(qrt_weights_create(values, QRT_PARAMS(qrt_weights_params, .groups = 2), &weights));
        PERSIST(qrt_conv2d_create(
            weights, NULL, QRT_PARAMS(qrt_dense_params, .in_dtype = QRT_INT8, .in_scale = 1), &op));
        PERSIST(qrt_op_run(s, op, &x, 1, &y));
        PERSIST(qrt_tensor_read(s, y, sums, sizeof sums));
        assert_memory_equal(sums, ((float[]){7, 10, 15, 22, 67, 78, 91, 106}), sizeof sums);
        qrt_tensor_release(y);
        qrt_op_release(op);
        qrt_weights_release(weights);
        qrt_stream_release(s);
        assert_int_equal(faults.live, live);
    } while (faults.countdown == 0);
    faults.countdown = 0;
    assert_true(nth > 5);
    qrt_context_release(context);
}

static void auto_survives_each_fault(void **state)
{
    stream_of(state);
    fail_each_call("auto");
}

static void falling_back_does_not_hide_earlier_work_that_failed(void **state)
{
    qrt_op *op;
    assert_succeeds(qrt_embedding_create(
        table_of(stream_of(state), (float[]){5, 6}, 2, 1, QRT_FLOAT32), NULL, &op));
    keep_op(op);
    qrt_context *context = context_favouring_opencl();
    qrt_stream *s;
    assert_succeeds(qrt_stream_create(context, "opencl:0", &s));
    qrt_tensor *indices = INT32S(1), *out = tensor_over(QRT_FLOAT32, NULL, SHAPE(1, 1));
    assert_succeeds(qrt_op_enqueue(s, op, &indices, 1, &out));
    assert_succeeds(qrt_stream_set_device(s, "auto"));
    out = tensor_over(QRT_FLOAT32, NULL, SHAPE(1, 1));
    faults.only = "clFinish";
    faults.countdown = 1;
    const qrt_status status = qrt_op_run(s, op, &indices, 1, &out);
    faults.only = NULL;
    assert_refused(status, QRT_ERR_MEMORY, "clFinish failed");
    assert_succeeds(qrt_op_run(s, op, &indices, 1, &out));
    qrt_stream_release(s);
    qrt_context_release(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(the_main_job_survives_each_fault, "cpu"),
        DEVICE_TEST(the_main_job_survives_each_fault, "opencl:0"),
        DEVICE_TEST(a_layer_survives_each_fault, "cpu"),
        DEVICE_TEST(auto_survives_each_fault, "opencl:0"),
        DEVICE_TEST(falling_back_does_not_hide_earlier_work_that_failed, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
