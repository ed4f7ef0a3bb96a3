/* The oracle of embedding bags. */
#include "cpu_kernels/reference/scalar.h"

#include <math.h>

/* Columns are independent, so a bag is pooled this many at a time. */
#define WIDTH 256

typedef struct columns {
    size_t first, count;
} columns;

typedef struct lookup {
    const uint8_t *row; /* NULL when the position adds nothing. */
    float weight;
    bool counts; /* Counts in a mean's divisor. */
    bool skipped, bad;
} lookup;

static lookup look_up(const qrt_bag_table *table, const qrt_bag_batch *batch, int64_t position)
{
    const int64_t index = qrt_scalar_load_code(
        batch->indices, batch->wide_indices ? QRT_I64 : QRT_I32, (size_t)position);
    if (index >= 0 && index == table->padding)
        return (lookup){0};
    int64_t row = table->keys.bucket_count ? qrt_find_key(&table->keys, index) : index;
    const bool outside = row < 0 || row >= table->index_count;
    if (outside && table->default_row < 0)
        return (lookup){.skipped = table->skip_bad_indices, .bad = !table->skip_bad_indices};
    if (outside)
        row = table->default_row;
    else if (table->mapping)
        row = table->mapping[index];
    if (row < 0)
        return (lookup){.counts = true};
    const float weight = batch->weights ? batch->weights[position] : 1;
    return (lookup){qrt_row_at(&table->rows, (size_t)row), weight, true, outside,
                    !isfinite(weight)};
}

static bool is_quantized_table(const qrt_bag_table *table)
{
    return qrt_elem_bits(table->type) <= 8;
}

/* Adds the row's codes to `sums`, and returns its weighted bias. */
static float add_row(const qrt_bag_table *table, const lookup *found, columns part, float *sums)
{
    if (!is_quantized_table(table)) {
        for (size_t j = 0; j < part.count; j++)
            sums[j] = fmaf(found->weight, qrt_scalar_load(found->row, table->type, part.first + j),
                           sums[j]);
        return 0;
    }
    const uint8_t *params = found->row + table->params_at;
    const qrt_elem param_type = table->half_params ? QRT_F16 : QRT_F32;
    const float scale = found->weight * qrt_scalar_load(params, param_type, 0);
    for (size_t j = 0; j < part.count; j++)
        sums[j] = fmaf(scale, (float)qrt_scalar_load_code(found->row, table->type, part.first + j),
                       sums[j]);
    return found->weight * qrt_scalar_load(params, param_type, 1);
}

static void sum_block(const qrt_bag_args *a, int64_t begin, int64_t end, columns part, float *sums)
{
    for (size_t j = 0; j < part.count; j++)
        sums[j] = 0;
    for (int64_t chunk = begin; chunk < end; chunk += QRT_CHUNK_ROWS) {
        float biases = 0;
        for (int64_t i = chunk; i < end && i < chunk + QRT_CHUNK_ROWS; i++) {
            const lookup found = look_up(a->table, a->batch, i);
            if (found.row)
                biases += add_row(a->table, &found, part, sums);
        }
        for (size_t j = 0; j < part.count; j++)
            sums[j] += biases;
    }
}

static void sum_bag(const qrt_bag_args *a, int64_t begin, int64_t end, columns part, float *result)
{
    float sums[WIDTH];
    for (int64_t block = begin; block < end; block += QRT_BLOCK_ROWS) {
        sum_block(a, block, end - block < QRT_BLOCK_ROWS ? end : block + QRT_BLOCK_ROWS, part,
                  sums);
        for (size_t j = 0; j < part.count; j++)
            result[j] += sums[j];
    }
}

static void max_bag(const qrt_bag_args *a, int64_t begin, int64_t end, columns part, float *result)
{
    float values[WIDTH];
    bool first = true;
    for (int64_t i = begin; i < end; i++) {
        if (!look_up(a->table, a->batch, i).row)
            continue;
        sum_block(a, i, i + 1, part, values);
        for (size_t j = 0; j < part.count; j++)
            result[j] = first || values[j] > result[j] ? values[j] : result[j];
        first = false;
    }
}

static void pool_bag(const qrt_bag_args *a, int64_t begin, int64_t end, int64_t counted, void *out)
{
    const qrt_bag_batch *batch = a->batch;
    const size_t dim = a->table->dim;
    const float share = batch->pool == QRT_MEAN && counted ? 1 / (float)counted : 1;
    for (size_t first = 0; first < dim; first += WIDTH) {
        const columns part = {first, dim - first < WIDTH ? dim - first : WIDTH};
        float result[WIDTH] = {0};
        if (batch->pool == QRT_MAXIMUM)
            max_bag(a, begin, end, part, result);
        else
            sum_bag(a, begin, end, part, result);
        for (size_t j = 0; j < part.count; j++) {
            const float value = result[j] * share;
            if (batch->out_type == QRT_U8)
                qrt_scalar_store_code(out, QRT_U8, first + j, value * batch->out_inverse_scale,
                                      batch->out_zero_point, 0);
            else
                qrt_scalar_store(out, batch->out_type, first + j, value);
        }
    }
}

qrt_bag_outcome qrt_bags_scalar(const qrt_bag_args *args)
{
    const qrt_bag_outcome bad = {.bad_data = true};
    qrt_bag_outcome outcome = {0};
    for (int64_t i = 0; i < args->bag_count; i++) {
        const int64_t bag = args->first_bag + i;
        const int64_t begin = qrt_bag_start(args->batch, bag);
        const int64_t end = qrt_bag_start(args->batch, bag + 1);
        if (begin < 0 || begin > end || end > args->batch->index_count || (bag == 0 && begin != 0))
            return bad;
        int64_t counted = 0;
        for (int64_t position = begin; position < end; position++) {
            const lookup found = look_up(args->table, args->batch, position);
            if (found.bad)
                return bad;
            counted += found.counts;
            outcome.skipped += found.skipped;
        }
        pool_bag(args, begin, end, counted, (char *)args->out + (size_t)i * args->out_stride);
    }
    return outcome;
}
