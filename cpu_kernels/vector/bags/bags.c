/* The driver of the embedding bag kernel. It cuts a table's bags into tiles, its columns into
 * panels, and long bags into blocks. parts.h defines the terms. */
#include "cpu_kernels/vector/bags/sums.h"

#include <math.h>

#define STAGING_FLOATS ((size_t)2 * PANEL_COLUMNS)
#define TILE_BAGS 512

typedef enum progress { DONE, BAD_DATA, OUT_OF_RANGE } progress;

typedef struct pooler {
    const qrt_bag_table *table;
    const qrt_bag_batch *batch;
    size_t out_stride;
    int64_t last_position; /* Nothing past it is worth prefetching. */
    bool warmed_up;
    uint32_t skipped;

    size_t staging_stride;

    qrt_summer summer; /* Holds the panel. */
    qrt_tile tile;
    uint32_t ends[TILE_BAGS]; /* Positions in the tile. */
    float mean_scales[TILE_BAGS];
    /* Output that needs converting, or that the sweeps would overshoot, goes through `staging`. */
    _Alignas(32) float total[PANEL_COLUMNS], staging[STAGING_FLOATS];
} pooler;

static progress load_tile(pooler *p, int64_t first, size_t count)
{
    const int64_t beyond = p->last_position - first - (int64_t)count;
    const size_t ahead = beyond > 0 ? min_size((size_t)beyond, RESOLVED_AHEAD) : 0;
    const qrt_bag_outcome outcome =
        qrt_resolve_tile(p->table, p->batch, first, count, ahead, &p->tile);
    p->skipped += outcome.skipped;
    for (size_t i = 0; !p->warmed_up && i < min_size(AHEAD, count + ahead); i++)
        prefetch_bytes(p->tile.rows[i], min_size(p->table->stride, 256));
    p->warmed_up = true;
    return outcome.bad_data ? BAD_DATA : DONE;
}

static size_t counted_rows(const qrt_tile *tile, size_t at, size_t length)
{
    size_t counted = length;
    for (size_t i = 0; tile->has_gaps && i < length; i++)
        counted -= tile->uncounted[at + i];
    return counted;
}

static float mean_scale_of(const pooler *p, size_t counted)
{
    return p->batch->pool == QRT_MEAN && counted ? 1 / (float)counted : 1;
}

static void emit(const pooler *p, const float *from, char *out, size_t bags)
{
    qrt_emit_rows(p->batch, from, p->staging_stride, out, p->out_stride, bags, p->summer.columns);
}

/* Whether a sweep that overshoots a row would only reach later rows, which are then written. */
static bool may_overshoot(const pooler *p)
{
    return p->batch->out_type == QRT_F32 && p->out_stride == p->table->dim * sizeof(float) &&
           p->table->dim <= MAX_VECTORS * p->summer.set->lanes;
}

/* How many of the first bags the sweeps can store themselves. The others go through `staging`. */
static size_t count_direct_bags(const pooler *p, size_t bags)
{
    if (!qrt_sums_overshoot(&p->summer))
        return p->batch->out_type == QRT_F32 ? bags : 0;
    const size_t reach = group_columns(p->table->type, p->summer.set->lanes) / p->table->dim + 1;
    return may_overshoot(p) && bags > reach ? bags - reach : 0;
}

static progress sum_tile(pooler *p, size_t bags, size_t count, bool singles, char *out)
{
    if (!qrt_plan_sums(&p->summer, &p->tile, count, p->batch->weights))
        return OUT_OF_RANGE;
    const bool mean = p->batch->pool == QRT_MEAN && !singles;
    for (size_t bag = 0, at = 0; mean && bag < bags; at = p->ends[bag++])
        p->mean_scales[bag] = mean_scale_of(p, counted_rows(&p->tile, at, p->ends[bag] - at));
    const size_t direct_bags = count_direct_bags(p, bags);
    for (size_t first = 0, step; first < bags; first += step) {
        const bool direct = first < direct_bags;
        step = direct ? direct_bags : STAGING_FLOATS / p->staging_stride;
        const qrt_bag_list list = {.at = first ? p->ends[first - 1] : 0,
                                   .count = min_size(step, bags - first),
                                   .ends = p->ends + first,
                                   .singles = singles,
                                   .mean_scales = mean ? p->mean_scales + first : NULL,
                                   .out = direct ? (float *)(void *)out : p->staging,
                                   .out_stride =
                                       direct ? p->out_stride / sizeof(float) : p->staging_stride};
        qrt_sum_bags(&p->summer, &p->tile, &list);
        if (!direct)
            emit(p, p->staging, out + first * p->out_stride, list.count);
    }
    return DONE;
}

static qrt_row_list list_rows(const pooler *p, size_t at, size_t count, float *out, size_t stride)
{
    return (qrt_row_list){.rows = p->tile.rows + at,
                          .count = count,
                          .weights = p->batch->weights ? p->tile.weights + at : NULL,
                          .first_column = p->summer.first_column,
                          .columns = p->summer.columns,
                          .out = out,
                          .out_stride = stride};
}

/* Every bag has one row. */
static void decode_tile(pooler *p, size_t bags, char *out)
{
    if (p->batch->out_type == QRT_F32) {
        const qrt_row_list list =
            list_rows(p, 0, bags, (float *)(void *)out, p->out_stride / sizeof(float));
        qrt_decode_rows(p->table, &list);
        return;
    }
    const size_t step = STAGING_FLOATS / p->staging_stride;
    for (size_t at = 0; at < bags; at += step) {
        const qrt_row_list list =
            list_rows(p, at, min_size(step, bags - at), p->staging, p->staging_stride);
        qrt_decode_rows(p->table, &list);
        emit(p, p->staging, out + at * p->out_stride, list.count);
    }
}

static void fill_total(pooler *p, float value)
{
    for (size_t j = 0; j < p->staging_stride; j += 8)
        _mm256_store_ps(p->total + j, _mm256_set1_ps(value));
}

/* Returns whether any of the positions has a row. */
static bool raise_total(pooler *p, size_t at, size_t length)
{
    const qrt_row_list list = list_rows(p, at, length, p->total, 0);
    qrt_raise_to_rows(p->table, &list);
    for (size_t i = 0; i < length; i++)
        if (list.rows[i] != qrt_zero_row(p->table))
            return true;
    return false;
}

static void max_tile(pooler *p, size_t bags, char *out)
{
    for (size_t bag = 0, at = 0; bag < bags; at = p->ends[bag++]) {
        fill_total(p, -INFINITY);
        if (!raise_total(p, at, p->ends[bag] - at))
            fill_total(p, 0);
        emit(p, p->total, out + bag * p->out_stride, 1);
    }
}

static progress pool_long_bag(pooler *p, int64_t begin, int64_t end, char *out)
{
    const bool maximum = p->batch->pool == QRT_MAXIMUM;
    size_t counted = 0;
    fill_total(p, maximum ? -INFINITY : 0);
    for (int64_t block = begin; block < end; block += QRT_BLOCK_ROWS) {
        const uint32_t length = (uint32_t)min_size((size_t)(end - block), QRT_BLOCK_ROWS);
        if (load_tile(p, block, length) != DONE)
            return BAD_DATA;
        if (maximum) {
            counted += raise_total(p, 0, length);
            continue;
        }
        if (!qrt_plan_sums(&p->summer, &p->tile, length, p->batch->weights))
            return OUT_OF_RANGE;
        qrt_sum_bags(&p->summer, &p->tile,
                     &(qrt_bag_list){0, 1, &length, NULL, p->staging, 0, false});
        counted += counted_rows(&p->tile, 0, length);
        for (size_t j = 0; j < p->summer.columns; j++)
            p->total[j] += p->staging[j];
    }
    if (!counted)
        fill_total(p, 0);
    const float mean_scale = mean_scale_of(p, counted);
    for (size_t j = 0; j < p->summer.columns; j++)
        p->total[j] *= mean_scale;
    emit(p, p->total, out, 1);
    return DONE;
}

static progress pool_tile(pooler *p, qrt_span s, int64_t begin, char *out)
{
    const size_t count = (size_t)(s.end - begin);
    if (load_tile(p, begin, count) != DONE)
        return BAD_DATA;
    /* For narrow rows the sweeps are quicker, since their loops over columns are unrolled. */
    if (s.singles && (p->table->dim > MAX_VECTORS * p->summer.set->lanes ||
                      (qrt_sums_overshoot(&p->summer) && !may_overshoot(p))))
        decode_tile(p, s.bags, out);
    else if (p->batch->pool == QRT_MAXIMUM && !s.singles)
        max_tile(p, s.bags, out);
    else
        return sum_tile(p, s.bags, count, s.singles, out);
    return DONE;
}

static progress pool_panel(pooler *p, const qrt_bag_args *args)
{
    const int64_t index_count = p->batch->index_count;
    char *out = (char *)args->out + p->summer.first_column * qrt_elem_bits(p->batch->out_type) / 8;
    int64_t begin = qrt_bag_start(p->batch, args->first_bag);
    if (begin < 0 || begin > index_count || (args->first_bag == 0 && begin != 0))
        return BAD_DATA;
    for (size_t done = 0; done < (size_t)args->bag_count;) {
        const qrt_span s =
            qrt_take_bags(p->batch, args->first_bag + (int64_t)done,
                          min_size((size_t)args->bag_count - done, TILE_BAGS), begin, p->ends);
        if (s.end < begin || s.end > index_count)
            return BAD_DATA;
        char *to = out + done * p->out_stride;
        const progress result =
            s.bags ? pool_tile(p, s, begin, to) : pool_long_bag(p, begin, s.end, to);
        if (result != DONE)
            return result;
        done += s.bags ? s.bags : 1;
        begin = s.end;
    }
    return DONE;
}

qrt_bag_outcome qrt_pool_bags(const qrt_bag_args *args, const qrt_sweep_set *sweeps)
{
    assert(args->first_bag >= 0 && args->bag_count >= 0);
    assert(args->table->zero_row && args->table->params_at <= args->table->stride);
    pooler p; /* Too large to clear on every call. */
    p.table = args->table;
    p.batch = args->batch;
    p.out_stride = args->out_stride;
    p.summer.table = args->table;
    p.summer.set = sweeps;
    const int64_t last = qrt_bag_start(p.batch, args->first_bag + args->bag_count);
    p.last_position = (int64_t)min_size((size_t)last, (size_t)p.batch->index_count);
    for (size_t column = 0; column < p.table->dim; column += PANEL_COLUMNS) {
        p.summer.first_column = column;
        p.summer.columns = min_size(p.table->dim - column, PANEL_COLUMNS);
        p.staging_stride = (p.summer.columns + 31) / 32 * 32;
        p.summer.sweep_count = p.skipped = 0;
        p.warmed_up = false;
        const progress result = pool_panel(&p, args);
        if (result == OUT_OF_RANGE)
            return qrt_bags_scalar(args);
        if (result == BAD_DATA)
            return (qrt_bag_outcome){.bad_data = true};
    }
    return (qrt_bag_outcome){.skipped = p.skipped};
}

qrt_bag_outcome qrt_bags_vector(const qrt_bag_args *args)
{
    return qrt_pool_bags(args, &qrt_sweeps_256);
}

qrt_bag_outcome qrt_bags_vector_zen(const qrt_bag_args *args)
{
    return qrt_pool_bags(args, &qrt_sweeps_256_zen);
}
