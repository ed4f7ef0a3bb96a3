#include "support_groups.h"

#include "core/form.h"

#include <stdlib.h>
#include <string.h>

void ask_for_two_devices(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
}

qrt_context *context_with_gpus(size_t devices)
{
    qrt_context *context;
    assert_succeeds(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 1), &context));
    if (qrt_device_count(context) < 2 + devices) {
        qrt_context_release(context);
        void *no_stream = NULL;
        stream_of(&no_stream);
    }
    assert_succeeds(qrt_context_set_costs(
        context, "cpu", QRT_PARAMS(qrt_costs, .launch_seconds = 1, .values_per_second = 1)));
    /* Whatever the machine has, the first two devices are alike, and the rest useless. */
    for (size_t i = 2; i < qrt_device_count(context); i++)
        assert_succeeds(qrt_context_set_costs(
            context, qrt_device_describe(context, i)->name,
            QRT_PARAMS(qrt_costs, .launch_seconds = i < 4 ? 50e-6 : 1e12, .transfer_seconds = 20e-6,
                       .transfer_bytes_per_second = 8e9, .memory_bytes_per_second = 1e9,
                       .rows_per_second = 5e6, .values_per_second = 2e8)));
    return context;
}

static qrt_context *keeper;

int keep_devices(void **state)
{
    (void)state;
    return qrt_context_create(NULL, &keeper) != QRT_OK || qrt_device_count(keeper) < 2;
}

int let_devices_go(void **state)
{
    (void)state;
    qrt_context_release(keeper);
    return 0;
}

qrt_health health_of(qrt_context *context, const char *device)
{
    qrt_health health;
    assert_succeeds(qrt_device_health(context, device, &health));
    return health;
}

qrt_table *random_table(uint64_t seed, int64_t rows, int64_t dim)
{
    qrt_tensor *codes = tensor_over(QRT_UINT8, NULL, SHAPE(rows, dim));
    uint8_t *bytes = qrt_tensor_describe(codes)->data;
    for (int64_t i = 0; i < rows * dim; i++)
        bytes[i] = (uint8_t)(256 * uniform(&seed));
    const qrt_tensor *params = tensor_over(QRT_FLOAT32, normal_values(seed, rows, 1), SHAPE(rows));
    qrt_table *table;
    assert_succeeds(qrt_table_from_codes(
        codes, QRT_PARAMS(qrt_codes_params, .scales = params, .zero_points = params), &table));
    return table;
}

void random_batch(int64_t rows, const int *means, size_t tables, int64_t batch,
                  qrt_tensor *inputs[2])
{
    uint64_t seed = (uint64_t)batch;
    inputs[1] = tensor_over(QRT_INT32, NULL, SHAPE((int64_t)tables * batch));
    int32_t *lengths = qrt_tensor_describe(inputs[1])->data;
    int64_t count = 0;
    for (int64_t bag = 0; bag < (int64_t)tables * batch; bag++) {
        const int mean = means[bag / batch];
        count += lengths[bag] = (int32_t)(uniform(&seed) * (2 * mean + 1));
    }
    inputs[0] = tensor_over(QRT_INT32, NULL, SHAPE(count));
    int32_t *indices = qrt_tensor_describe(inputs[0])->data;
    for (int64_t i = 0; i < count; i++)
        indices[i] = (int32_t)(uniform(&seed) * (double)rows);
}

const qrt_tensor *by_the_oracle(const qrt_op *op, qrt_tensor *const *inputs, size_t input_count)
{
    qrt_stream *stream;
    qrt_tensor *result = NULL;
    assert_succeeds(qrt_stream_create(NULL, "reference", &stream));
    assert_succeeds(qrt_op_run(stream, op, inputs, input_count, &result));
    qrt_stream_release(stream);
    return keep(result);
}

size_t bytes_of(const qrt_tensor *tensor)
{
    return qrt_form_bytes(qrt_tensor_describe(tensor));
}

void check_elements(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *wanted, int line)
{
    if (bytes_of(got) != bytes_of(wanted) ||
        memcmp(elements(stream, got), qrt_tensor_describe(wanted)->data, bytes_of(wanted)) != 0)
        fail_msg("line %d: the elements differ", line);
}
