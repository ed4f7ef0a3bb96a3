/* Float linear layers whose sums are taken in lanes. The inputs fill the vectors, so even a single
 * row runs at the speed of its memory. */
#include "cpu_kernels/vector/dense/parts.h"

#define BLOCK_ROWS ((size_t)256)

/* Each output's weights are filled up with zeros to whole steps. */
static size_t weight_stride(const qrt_dense_args *a)
{
    return ceil_div(a->inputs, QRT_SUM_LANES) * QRT_SUM_LANES;
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return a->outputs * weight_stride(a) * sizeof(float);
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    for (size_t o = 0; o < a->outputs; o++)
        memcpy((float *)zeroed + o * weight_stride(a), (const float *)a->weights + o * a->inputs,
               a->inputs * sizeof(float));
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t blocks = ceil_div(ceil_div(a->pixels, BLOCK_ROWS), threads) * threads;
    const size_t sums = min_size(a->pixels, BLOCK_ROWS) * a->outputs + 32;
    return (qrt_dense_plan){.row_parts = min_size(blocks, a->pixels),
                            .column_parts = 1,
                            .scratch_bytes = round_up_to_cache_line(sums * sizeof(float))};
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const size_t first = part * a->pixels / p->row_parts;
    const size_t rows = (part + 1) * a->pixels / p->row_parts - first;
    a->microkernels->dot_rows(&(qrt_dot_job){.x = (const float *)a->x + first * a->in_stride,
                                             .weights = a->weights,
                                             .sums = scratch,
                                             .rows = rows,
                                             .outputs = a->outputs,
                                             .depth = a->inputs,
                                             .row_stride = a->in_stride,
                                             .weight_stride = weight_stride(a)});
    qrt_dense_finish_gapless(a, (qrt_sum_block){.sums = scratch,
                                                .pixel_stride = a->outputs,
                                                .first_pixel = first,
                                                .height = 1,
                                                .width = rows,
                                                .columns = a->outputs});
}

const qrt_dense_method qrt_dense_lanes = {packed_bytes, pack, plan, run};
