/* The choice of a method for a layer, and the driver that blocks a GEMM for caches and threads. A
 * grain is the smallest number of rows or columns that a block can have. */
#include "cpu_kernels/vector/dense/parts.h"

/* Threads divide the columns in units that the epilogue stores whole. */
#define COLUMN_GRAIN ((size_t)32)
/* Gathering a row takes about as long as computing this many of its columns. */
#define GATHER_COLUMNS 12

qrt_dense_choice qrt_dense_choose(const qrt_dense_args *a)
{
    if (a->plane_stride)
        return (qrt_dense_choice){&qrt_dense_narrow_planes, NULL};
    if (a->sums_in_lanes)
        return (qrt_dense_choice){&qrt_dense_lanes, NULL};
    if (qrt_dense_suits_narrow_rows(a)) {
        qrt_dense_args one_row = *a;
        one_row.pixels = 1;
        return (qrt_dense_choice){&qrt_dense_narrow_rows,
                                  qrt_dense_suits_narrow_rows(&one_row)
                                      ? NULL
                                      : a->microkernels->choose_product(&one_row).method};
    }
    if (qrt_dense_suits_narrow_windows(a))
        return (qrt_dense_choice){&qrt_dense_narrow_windows, NULL};
    if (qrt_dense_suits_depthwise(a))
        return (qrt_dense_choice){
            a->weight_type == QRT_F32 ? &qrt_dense_depthwise_floats : &qrt_dense_depthwise, NULL};
    return a->microkernels->choose_product(a);
}

static scheme scheme_of(const qrt_dense_args *a)
{
    return ((const blocked_method *)a->method)->scheme_of(a);
}

static size_t grains_in_block(const scheme *s, const qrt_dense_plan *plan)
{
    return ceil_div(ceil_div(s->rows, s->grain), max_size(plan->row_parts, 1));
}

static size_t column_grains(const qrt_dense_args *a)
{
    return a->groups * ceil_div(a->outputs, COLUMN_GRAIN);
}

/* Cuts the columns as it is told, and shares the rows among the threads of each cut. Sharing
 * columns gathers the rows again, and each block of rows reads the weights again, which is counted
 * as half a grain. Returns the time of the slowest thread, in no particular unit. */
static double cut_blocks(const qrt_dense_args *a, const scheme *s, size_t threads,
                         qrt_dense_plan *plan)
{
    const size_t row_grains = ceil_div(s->rows, s->grain);
    const size_t sharers = min_size(threads / plan->column_parts, row_grains);
    const size_t grains = ceil_div(row_grains, sharers);
    const size_t blocks = ceil_div(grains, s->most_rows / s->grain);
    const size_t columns = ceil_div(column_grains(a), plan->column_parts) * COLUMN_GRAIN;
    const size_t gathers = ceil_div(a->groups, plan->column_parts);
    plan->row_parts = min_size(blocks * sharers, row_grains);
    return (double)(2 * grains + blocks) * (double)(columns + gathers * GATHER_COLUMNS);
}

/* Bytes of scratch for one block. A dynamic layer's quantized rows follow them. */
static size_t block_bytes(const scheme *s, size_t grains)
{
    return round_up_to_cache_line(grains * (s->tile_bytes + s->sum_bytes) + s->spare_bytes);
}

qrt_dense_plan qrt_dense_plan_blocks(const qrt_dense_args *a, size_t threads)
{
    assert(threads > 0 && a->pixels > 0);
    const scheme s = scheme_of(a);
    qrt_dense_plan best = {.column_parts = 1};
    double least = cut_blocks(a, &s, threads, &best);
    for (size_t cuts = 2; cuts <= min_size(threads, column_grains(a)); cuts++) {
        qrt_dense_plan plan = {.column_parts = cuts};
        const double time = cut_blocks(a, &s, threads, &plan);
        if (time < least) {
            best = plan;
            least = time;
        }
    }
    best.calls_hooks = !s.rows_are_tiles;
    /* Fewer rows may be cut into larger blocks, and must find their scratch after a warm-up. */
    const size_t most_grains = min_size(ceil_div(s.rows, s.grain), s.most_rows / s.grain);
    best.scratch_bytes = block_bytes(&s, most_grains);
    if (qrt_dense_quantizes_rows(a))
        best.scratch_bytes += qrt_coded_rows_bytes(a, most_grains * s.grain);
    return best;
}

qrt_dense_args qrt_dense_over_codes(const qrt_coded_rows *rows)
{
    qrt_dense_args a = *rows->layer;
    const size_t out_size = element_bytes(a.out_type);
    a.x = rows->memory;
    a.x_end = a.codings = qrt_codings_of(rows);
    a.in_stride = qrt_coded_pitch(&a);
    /* The sums are of the codes as uint8, and the epilogue compensates for each row's zero
     * point. */
    a.in_type = a.microkernels->signed_codes ? QRT_I8 : QRT_U8;
    a.in_zero_point = a.microkernels->signed_codes ? INT8_MIN : 0;
    if (a.row_map) {
        a.row_map += rows->first;
    } else {
        a.y = (char *)a.y + rows->first * a.out_stride * out_size;
        if (a.residual)
            a.residual = (const char *)a.residual + rows->first * a.outputs * out_size;
    }
    a.pixels = rows->count;
    a.width.in = a.width.out = (int64_t)rows->count;
    return a;
}

void qrt_dense_run_block(const qrt_dense_args *a, const qrt_dense_plan *plan, size_t part,
                         void *scratch)
{
    assert(is_aligned(scratch, 64) && is_aligned(a->weights, 64));
    assert(part < plan->row_parts * plan->column_parts);
    const scheme s = scheme_of(a);
    const size_t row_part = part % plan->row_parts, column_part = part / plan->row_parts;
    const size_t row_grains = ceil_div(s.rows, s.grain), room = grains_in_block(&s, plan);
    row_block block = {.first = row_part * row_grains / plan->row_parts * s.grain,
                       .tiles = scratch,
                       .sums = (char *)scratch + room * s.tile_bytes,
                       .spare = (char *)scratch + room * (s.tile_bytes + s.sum_bytes)};
    block.rows =
        min_size((row_part + 1) * row_grains / plan->row_parts * s.grain, s.rows) - block.first;

    const size_t first_pixel = block.first;
    qrt_dense_args coded;
    if (qrt_dense_quantizes_rows(a)) {
        const qrt_coded_rows rows = {a, block.first, block.rows,
                                     (char *)scratch + block_bytes(&s, room)};
        a->microkernels->quantize_rows(&rows, 0, rows.count);
        coded = qrt_dense_over_codes(&rows);
        a = &coded;
        block.first = 0;
    }

    const size_t per_group = ceil_div(a->outputs, COLUMN_GRAIN), grains = column_grains(a);
    const size_t first = column_part * grains / plan->column_parts;
    const size_t end = (column_part + 1) * grains / plan->column_parts;
    for (block.group = first / per_group; block.group * per_group < end; block.group++) {
        const size_t base = block.group * per_group;
        const size_t last = min_size((end - base) * COLUMN_GRAIN, a->outputs);
        s.gather(a, &block);
        for (size_t at = (max_size(first, base) - base) * COLUMN_GRAIN; at < last; at += s.strip) {
            const size_t columns = min_size(s.strip, last - at);
            s.compute(a, &block, at, columns);
            run_fused_maps(a, first_pixel, first_pixel + block.rows, block.group * a->outputs + at,
                           columns);
        }
    }
}
