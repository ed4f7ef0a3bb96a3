#include "runs.h"

#include "common/cli.h"

#include <math.h>

/* A run stays in cache from the read to the error. Rows wider than that come a few at a time, since
 * each run of a column-major file costs a read per column. */
enum { RUN_VALUES = 1 << 19, WIDE_RUN_ROWS = 256, WIDE_RUN_VALUES = 1 << 22 };

/* One buffer takes a run as stored, and later its dequantized values. The other takes it as
 * float32. With a row of QRT_MAX_DIM float64 values they come to 192 MiB. */
enum { STORED, FLOATS };

static int64_t rows_per_run(int64_t rows, int64_t dim)
{
    int64_t count = RUN_VALUES / dim;
    if (count < WIDE_RUN_ROWS)
        count = WIDE_RUN_ROWS * dim <= WIDE_RUN_VALUES ? WIDE_RUN_ROWS : WIDE_RUN_VALUES / dim;
    if (count > rows)
        return rows;
    return count ? count : 1;
}

runs runs_start(qrt_stream *host, const qrt_file *file, const qrt_file_tensor *tensor)
{
    runs r = {.host = host,
              .file = file,
              .tensor = tensor,
              .rows_per_run = rows_per_run(tensor->shape[0], tensor->shape[1])};
    const int64_t shape[] = {r.rows_per_run, tensor->shape[1]};
    for (int i = STORED; i <= FLOATS; i++) {
        const bool wide = i == STORED && tensor->dtype == QRT_FLOAT64;
        cli_check(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .rank = 2, .shape = shape,
                                               .dtype = wide ? QRT_FLOAT64 : QRT_FLOAT32),
                                    &r.buffers[i]));
    }
    return r;
}

static void *data_of(const qrt_tensor *tensor)
{
    return qrt_tensor_describe(tensor)->data;
}

static qrt_tensor *view(const runs *r, int buffer, qrt_dtype dtype)
{
    const int64_t shape[] = {r->end - r->begin, r->tensor->shape[1]};
    qrt_tensor *tensor = NULL;
    cli_check(
        qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = 2, .shape = shape),
                        data_of(r->buffers[buffer]), &tensor));
    return tensor;
}

bool runs_next(runs *r)
{
    const qrt_file_tensor *tensor = r->tensor;
    const int64_t rows = tensor->shape[0];
    qrt_tensor_release(r->weights);
    if (r->end == rows) {
        qrt_tensor_release(r->buffers[STORED]);
        qrt_tensor_release(r->buffers[FLOATS]);
        return false;
    }
    r->begin = r->end;
    r->end = rows - r->begin < r->rows_per_run ? rows : r->begin + r->rows_per_run;
    r->bytes = (size_t)(r->end - r->begin) * (tensor->bytes / (size_t)rows);
    r->weights = view(r, FLOATS, QRT_FLOAT32);
    qrt_tensor *stored = view(r, tensor->dtype == QRT_FLOAT32 ? FLOATS : STORED, tensor->dtype);
    cli_check(
        qrt_file_read_rows(r->file, tensor->name, r->begin, r->end, data_of(stored), r->bytes));
    if (tensor->dtype != QRT_FLOAT32)
        cli_check(qrt_cast(r->host, stored, QRT_FLOAT32, &r->weights));
    qrt_tensor_release(stored);
    return true;
}

/* In double, since a float's square can overflow; in lanes, so that the loop vectorizes. */
static void add_errors(error_sums *sums, const float *weights, const float *restored, size_t count)
{
    enum { LANES = 64 };
    double errors[LANES] = {0}, squares[LANES] = {0};
    float greatest[LANES] = {0};
    for (size_t start = 0; start < count; start += LANES)
        for (size_t i = 0; i < (count - start < LANES ? count - start : LANES); i++) {
            const float weight = weights[start + i], error = fabsf(restored[start + i] - weight);
            errors[i] += (double)error * error;
            squares[i] += (double)weight * weight;
            greatest[i] = error > greatest[i] ? error : greatest[i];
        }
    for (size_t i = 0; i < LANES; i++) {
        sums->squared_error += errors[i];
        sums->squared_weights += squares[i];
        sums->max_error = fmax(sums->max_error, greatest[i]);
    }
}

qrt_status runs_quantize(const runs *r, qrt_stream *stream, const qrt_table_params *params,
                         error_sums *sums, qrt_table **out)
{
    qrt_tensor *restored = view(r, STORED, QRT_FLOAT32);
    qrt_status status = qrt_table_quantize(stream, r->weights, params, out);
    if (status == QRT_OK)
        status = qrt_table_dequantize(stream, *out, &restored);
    if (status == QRT_OK)
        add_errors(sums, data_of(r->weights), data_of(restored),
                   (size_t)qrt_tensor_describe(restored)->count);
    qrt_tensor_release(restored);
    return status;
}
