/* The driver of float depthwise convolution, which reads the input where it lies. */
#include "cpu_kernels/vector/dense/pixel_grid.h"

/* Threads share channels in units that are whole vectors and whole cache lines. */
#define CHANNEL_GRAIN ((size_t)32)
/* The lines under the kernel stay in L1 for the next output line, if they take no more than this.
 */
#define WINDOW_BYTES ((size_t)32 << 10)
/* Fewer channels than this at a time would read too little of each pixel to prefetch well. */
#define MIN_STRIP ((size_t)128)

static size_t packed_bytes(const qrt_dense_args *a)
{
    return ceil_div(a->groups, CHANNEL_GRAIN) * CHANNEL_GRAIN * depth_of(a) * sizeof(float);
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    const size_t taps = depth_of(a), lanes = a->microkernels->depthwise_floats.lanes;
    const float *from = a->weights;
    for (size_t c = 0; c < a->groups; c++)
        for (size_t tap = 0; tap < taps; tap++)
            ((float *)zeroed)[(c / lanes * taps + tap) * lanes + c % lanes] = *from++;
}

/* The most channels that are taken at once. */
static size_t strip_of(const qrt_dense_args *a)
{
    const size_t window = (size_t)(a->height.kernel * a->width.in) * sizeof(float);
    const size_t strips = ceil_div(a->groups, max_size(WINDOW_BYTES / (window + 1), MIN_STRIP));
    return ceil_div(a->groups, strips * CHANNEL_GRAIN) * CHANNEL_GRAIN;
}

/* A thread's scratch holds the grid, and the sums of one line of a strip. */
static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    return plan_lines(a, threads, ceil_div(a->groups, CHANNEL_GRAIN),
                      grid_for(a).bytes + (size_t)a->width.out * strip_of(a) * sizeof(float));
}

/* The microkernel finishes plain floats itself, and leaves other outputs to the usual epilogue. */
static void compute_line(const qrt_dense_args *a, qrt_float_line *job, size_t line, float *sums)
{
    const size_t pixel = line * job->outputs, columns = job->end - job->first;
    job->out = job->alpha ? (float *)a->y + pixel * a->out_stride + job->first : sums;
    a->microkernels->depthwise_floats.convolve(job);
    if (!job->alpha)
        a->microkernels->finish(a, &(qrt_sum_block){.sums = (const int32_t *)sums,
                                                    .pixel_stride = job->out_stride,
                                                    .first_pixel = pixel,
                                                    .height = 1,
                                                    .width = job->outputs,
                                                    .column = job->first,
                                                    .columns = columns});
}

static void compute_strip(const qrt_dense_args *a, const pixel_grid *grid, const grid_band *band,
                          qrt_float_line *job, float *sums)
{
    const size_t columns = job->end - job->first;
    for (size_t i = 0, mapped = band->first * job->outputs; i < band->lines; i++) {
        job->pixels = pixels_of_line(a, grid, band, i);
        compute_line(a, job, band->first + i, sums);
        const size_t done = (band->first + i + 1) * job->outputs;
        if ((done - mapped) * columns * sizeof(float) >= HOOKED_BYTES || i + 1 == band->lines) {
            run_fused_maps(a, mapped, done, job->first, columns);
            mapped = done;
        }
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const pixel_grid grid = grid_for(a);
    const size_t share = part / p->row_parts, strip = strip_of(a);
    const size_t grains = ceil_div(a->groups, CHANNEL_GRAIN);
    const size_t last = min_size((share + 1) * grains / p->column_parts * CHANNEL_GRAIN, a->groups);
    const bool finishes = a->out_type == QRT_F32 && !a->residual;
    qrt_float_line job = {.row_step = (size_t)a->height.dilation * grid.pitch,
                          .height = (size_t)a->height.kernel,
                          .width = (size_t)a->width.kernel,
                          .stride = (size_t)a->width.stride,
                          .dilation = (size_t)a->width.dilation,
                          .outputs = (size_t)a->width.out,
                          .weights = a->weights,
                          .alpha = finishes ? a->alpha : NULL,
                          .beta = a->beta,
                          .floor = a->relu ? 0 : -__builtin_inff(),
                          .out_stride = finishes ? a->out_stride : strip};
    for (grid_band band = start_bands(a, &grid, p, part, scratch); next_band(a, &grid, &band);) {
        job.first = share * grains / p->column_parts * CHANNEL_GRAIN;
        for (; job.first < last; job.first = job.end) {
            job.end = min_size(job.first + strip, last);
            compute_strip(a, &grid, &band, &job, (float *)((char *)scratch + grid.bytes));
        }
    }
}

const qrt_dense_method qrt_dense_depthwise_floats = {packed_bytes, pack, plan, run};
