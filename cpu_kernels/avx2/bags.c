/* Cuts a table's bags into tiles, its columns into panels, and long bags into blocks. */
#include "cpu_kernels/avx2/bag_sums.h"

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
    uint16_t lengths[TILE_BAGS];
    float shares[TILE_BAGS];
    /* Output that needs converting, or that the passes would overshoot, goes through `staging`. */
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

static float share_of(const pooler *p, size_t counted)
{
    return p->batch->pool == QRT_MEAN && counted ? 1 / (float)counted : 1;
}

static void emit(const pooler *p, const float *from, char *out, size_t bags)
{
    qrt_emit_rows(p->batch, from, p->staging_stride, out, p->out_stride, bags, p->summer.columns);
}

static void fill_shares(pooler *p, size_t bags)
{
    if (p->batch->pool == QRT_MEAN) {
        for (size_t bag = 0, at = 0; bag < bags; at += p->lengths[bag++])
            p->shares[bag] = share_of(p, counted_rows(&p->tile, at, p->lengths[bag]));
        return;
    }
    for (size_t bag = 0; bag < bags; bag += 8)
        _mm256_storeu_ps(p->shares + bag, _mm256_set1_ps(1));
}

static progress sum_tile(pooler *p, size_t bags, size_t count, char *out)
{
    if (!qrt_plan_sums(&p->summer, &p->tile, count, p->batch->weights))
        return OUT_OF_RANGE;
    fill_shares(p, bags);
    qrt_bag_list list = {0,         bags,        p->lengths,
                         p->shares, (void *)out, p->out_stride / sizeof(float)};
    if (p->batch->out_type == QRT_F32 && !p->summer.overshoots) {
        qrt_sum_bags(&p->summer, &p->tile, &list);
        return DONE;
    }
    const size_t step = STAGING_FLOATS / p->staging_stride;
    for (size_t first = 0; first < bags; first += step) {
        list = (qrt_bag_list){list.at,
                              min_size(step, bags - first),
                              p->lengths + first,
                              p->shares + first,
                              p->staging,
                              p->staging_stride};
        list.at = qrt_sum_bags(&p->summer, &p->tile, &list);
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
    for (size_t bag = 0, at = 0; bag < bags; at += p->lengths[bag++]) {
        fill_total(p, -INFINITY);
        if (!raise_total(p, at, p->lengths[bag]))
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
        const uint16_t length = (uint16_t)min_size((size_t)(end - block), QRT_BLOCK_ROWS);
        if (load_tile(p, block, length) != DONE)
            return BAD_DATA;
        if (maximum) {
            counted += raise_total(p, 0, length);
            continue;
        }
        if (!qrt_plan_sums(&p->summer, &p->tile, length, p->batch->weights))
            return OUT_OF_RANGE;
        qrt_sum_bags(&p->summer, &p->tile,
                     &(qrt_bag_list){0, 1, &length, &(const float){1}, p->staging, 0});
        counted += counted_rows(&p->tile, 0, length);
        for (size_t j = 0; j < p->summer.columns; j++)
            p->total[j] += p->staging[j];
    }
    if (!counted)
        fill_total(p, 0);
    const float share = share_of(p, counted);
    for (size_t j = 0; j < p->summer.columns; j++)
        p->total[j] *= share;
    emit(p, p->total, out, 1);
    return DONE;
}

typedef struct span {
    size_t bags;  /* 0 if the first bag is longer than a block, or its end is bad. */
    int64_t end;  /* Of the last bag taken, or else of that first one. */
    bool singles; /* Every bag has one row. */
} span;

/* Takes bags while they fit in a tile. An offset that falls gives a huge unsigned length. */
static span take_bags(pooler *p, int64_t bag, size_t left, int64_t begin)
{
    const qrt_bag_batch batch = *p->batch;
    if (!batch.offsets && batch.fixed_length == 1) {
        const size_t bags = min_size(left, QRT_BLOCK_ROWS);
        return (span){bags, begin + (int64_t)bags, true};
    }
    span s = {0, begin, true};
    uint64_t room = min_size((size_t)(batch.index_count - begin), QRT_BLOCK_ROWS);
    for (; s.bags < min_size(left, TILE_BAGS); s.bags++) {
        const int64_t end = qrt_bag_start(&batch, bag + (int64_t)s.bags + 1);
        const uint64_t length = (uint64_t)end - (uint64_t)s.end;
        if (length > room) {
            s.end = s.bags ? s.end : end;
            break;
        }
        p->lengths[s.bags] = (uint16_t)length;
        s.singles &= length == 1;
        s.end = end;
        room -= length;
    }
    return s;
}

static progress pool_tile(pooler *p, span s, int64_t begin, char *out)
{
    const size_t count = (size_t)(s.end - begin);
    if (load_tile(p, begin, count) != DONE)
        return BAD_DATA;
    if (s.singles)
        decode_tile(p, s.bags, out);
    else if (p->batch->pool == QRT_MAXIMUM)
        max_tile(p, s.bags, out);
    else
        return sum_tile(p, s.bags, count, out);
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
        const span s =
            take_bags(p, args->first_bag + (int64_t)done, (size_t)args->bag_count - done, begin);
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

static qrt_bag_outcome pool_bags(const qrt_bag_args *args, bool may_use_denormals)
{
    pooler p; /* Too large to clear on every call. */
    p.table = args->table;
    p.batch = args->batch;
    p.out_stride = args->out_stride;
    p.summer.table = args->table;
    p.summer.may_use_denormals = may_use_denormals;
    const int64_t last = qrt_bag_start(p.batch, args->first_bag + args->bag_count);
    p.last_position = (int64_t)min_size((size_t)last, (size_t)p.batch->index_count);
    for (size_t column = 0; column < p.table->dim; column += PANEL_COLUMNS) {
        p.summer.first_column = column;
        p.summer.columns = min_size(p.table->dim - column, PANEL_COLUMNS);
        p.staging_stride = (p.summer.columns + 31) / 32 * 32;
        p.summer.pass_count = p.skipped = 0;
        p.warmed_up = false;
        const progress result = pool_panel(&p, args);
        if (result == OUT_OF_RANGE)
            return qrt_bags_scalar(args);
        if (result == BAD_DATA)
            return (qrt_bag_outcome){.bad_data = true};
    }
    return (qrt_bag_outcome){.skipped = p.skipped};
}

qrt_bag_outcome qrt_bags_avx2(const qrt_bag_args *args)
{
    return pool_bags(args, false);
}

qrt_bag_outcome qrt_bags_avx2_zen(const qrt_bag_args *args)
{
    return pool_bags(args, true);
}
