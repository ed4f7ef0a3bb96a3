#include "support.h"

#include "runtime/context.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_KEPT 4096

static struct {
    qrt_tensor *tensor;
    qrt_table *table;
    qrt_op *op;
} kept[MAX_KEPT];
static size_t kept_count;

void check_outcome(qrt_status got, qrt_status wanted, const char *words, int line)
{
    if (got != wanted || !strstr(qrt_last_error(), words))
        fail_msg("line %d: got %s (%s), want %s (%s)", line, qrt_status_name(got),
                 got == QRT_OK ? "" : qrt_last_error(), qrt_status_name(wanted), words);
}

int open_stream(void **state)
{
    qrt_stream *stream;
    const qrt_status status = qrt_stream_create(NULL, *state, &stream);
    *state = stream;
    return status != QRT_OK && status != QRT_ERR_DEVICE;
}

void assume_avx2_speed(qrt_context *context)
{
    context->devices[QRT_CPU_INDEX]->costs.values_per_second = 22e9;
}

void release_kept(void)
{
    for (; kept_count; kept_count--) {
        qrt_tensor_release(kept[kept_count - 1].tensor);
        qrt_table_release(kept[kept_count - 1].table);
        qrt_op_release(kept[kept_count - 1].op);
    }
    memset(kept, 0, sizeof kept);
}

int close_stream(void **state)
{
    qrt_stream_release(*state);
    release_kept();
    return 0;
}

qrt_stream *stream_of(void **state)
{
    const char *required = getenv("QRT_REQUIRE_OPENCL");
    if (!*state && required && strcmp(required, "1") == 0)
        fail_msg("QRT_REQUIRE_OPENCL is 1, but %s", qrt_last_error());
    if (!*state)
        skip();
    return *state;
}

static size_t next_slot(void)
{
    assert_true(kept_count < MAX_KEPT);
    return kept_count++;
}

qrt_tensor *keep(qrt_tensor *tensor)
{
    return kept[next_slot()].tensor = tensor;
}

qrt_table *keep_table(qrt_table *table)
{
    return kept[next_slot()].table = table;
}

qrt_op *keep_op(qrt_op *op)
{
    return kept[next_slot()].op = op;
}

qrt_tensor *tensor_over(qrt_dtype dtype, void *data, int rank, const int64_t *shape)
{
    const qrt_tensor_params *params =
        QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = rank, .shape = shape);
    qrt_tensor *tensor;
    assert_succeeds(data ? qrt_tensor_wrap(params, data, &tensor)
                         : qrt_tensor_create(params, &tensor));
    return keep(tensor);
}

qrt_tensor *quantized(const qrt_tensor *codes, float scale, int32_t zero_point)
{
    qrt_tensor *view;
    assert_succeeds(qrt_tensor_with_qparams(
        codes, &(qrt_qparams){.scale = scale, .zero_point = zero_point}, &view));
    return keep(view);
}

qrt_table *table_of(qrt_stream *stream, float *weights, int64_t rows, int64_t dim, qrt_dtype dtype)
{
    qrt_table *table;
    assert_succeeds(qrt_table_quantize(
        stream, tensor_over(QRT_FLOAT32, weights, SHAPE(rows, dim)),
        QRT_PARAMS(qrt_table_params, .dtype = dtype, .rounding = QRT_ROUNDING_MINMAX), &table));
    return keep_table(table);
}

void *elements(qrt_stream *stream, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    qrt_tensor *copy = tensor_over(info->dtype, NULL, info->rank, info->shape);
    assert_succeeds(qrt_tensor_copy(stream, tensor, copy));
    return qrt_tensor_describe(copy)->data;
}

double uniform(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (double)(*seed >> 11) * 0x1p-53;
}

double normal(uint64_t *seed)
{
    const double radius = sqrt(-2 * log(1 - uniform(seed)));
    return radius * cos(2 * M_PI * uniform(seed));
}

float *normal_values(uint64_t seed, int64_t rows, int64_t dim)
{
    float *values = qrt_tensor_describe(tensor_over(QRT_FLOAT32, NULL, SHAPE(rows, dim)))->data;
    for (int64_t i = 0; i < rows * dim; i++)
        values[i] = (float)normal(&seed);
    return values;
}
