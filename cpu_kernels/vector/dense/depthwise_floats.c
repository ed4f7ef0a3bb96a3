/* The driver of float depthwise convolution. It reads the input where it lies, through a grid of
 * pointers to the pixels under a band of output lines. Those of the padding point to zeros. */
#include "cpu_kernels/vector/dense/parts.h"

/* Threads share channels in units that are whole vectors and whole cache lines. */
#define CHANNEL_GRAIN ((size_t)32)
/* The lines under the kernel stay in L1 for the next output line, if they take no more than this.
 */
#define WINDOW_BYTES ((size_t)32 << 10)
/* Fewer channels than this at a time would read too little of each pixel to prefetch well. */
#define MIN_STRIP ((size_t)128)
#define GRID_POINTERS ((size_t)1024)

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

/* A thread's scratch: a pixel of zeros, the sums of one line of a strip, and the grid. */
typedef struct room {
    size_t strip, band; /* The most channels and output lines that are taken at once. */
    size_t pitch;       /* Pointers in a row of the grid. */
    size_t sums_at, grid_at, bytes;
} room;

static size_t rows_under(const qrt_dense_args *a, size_t lines)
{
    return (lines - 1) * (size_t)a->height.stride + span_of(&a->height);
}

static room room_for(const qrt_dense_args *a)
{
    const size_t width = (size_t)a->width.out;
    const size_t tiled = ceil_div(width, QRT_WINDOW_TILE) * QRT_WINDOW_TILE;
    const size_t window = (size_t)(a->height.kernel * a->width.in) * sizeof(float);
    const size_t strips = ceil_div(a->groups, max_size(WINDOW_BYTES / (window + 1), MIN_STRIP));
    room r = {.strip = ceil_div(a->groups, strips * CHANNEL_GRAIN) * CHANNEL_GRAIN,
              .pitch = (tiled - 1) * (size_t)a->width.stride + span_of(&a->width),
              .sums_at = round_up_to_cache_line(a->groups * sizeof(float))};
    r.band = within(GRID_POINTERS / r.pitch / (size_t)a->height.stride, 1, (size_t)a->height.out);
    r.grid_at = r.sums_at + width * r.strip * sizeof(float);
    r.bytes = round_up_to_cache_line(r.grid_at + rows_under(a, r.band) * r.pitch * sizeof(float *));
    return r;
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t lines = a->pixels / (size_t)a->width.out, rows = min_size(threads, lines);
    return (qrt_dense_plan){.row_parts = rows,
                            .column_parts =
                                min_size(threads / rows, ceil_div(a->groups, CHANNEL_GRAIN)),
                            .scratch_bytes = room_for(a).bytes};
}

static void fill_grid(const qrt_dense_args *a, const room *r, size_t line, size_t lines,
                      const float *zeros, const float **grid)
{
    const qrt_dense_axis h = a->height, w = a->width;
    const size_t pitch = r->pitch, step = a->in_stride, left = min_size((size_t)w.padding, pitch);
    const int64_t image = (int64_t)line / h.out, top = (int64_t)line % h.out * h.stride - h.padding;
    for (int64_t y = top; y < top + (int64_t)rows_under(a, lines); y++, grid += pitch) {
        const size_t count = y >= 0 && y < h.in ? min_size((size_t)w.in, pitch - left) : 0;
        for (size_t i = 0; i < left; i++)
            grid[i] = zeros;
        for (size_t i = 0; i < count; i++)
            grid[left + i] = (const float *)a->x + ((size_t)((image * h.in + y) * w.in) + i) * step;
        for (size_t i = left + count; i < pitch; i++)
            grid[i] = zeros;
    }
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

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const room r = room_for(a);
    const size_t height = (size_t)a->height.out, all = a->pixels / (size_t)a->width.out;
    const size_t rows = part % p->row_parts, share = part / p->row_parts;
    const size_t grains = ceil_div(a->groups, CHANNEL_GRAIN), end = (rows + 1) * all / p->row_parts;
    const size_t last = min_size((share + 1) * grains / p->column_parts * CHANNEL_GRAIN, a->groups);
    const float *zeros = memset(scratch, 0, r.sums_at);
    const float **grid = (const float **)((char *)scratch + r.grid_at);
    const bool finishes = a->out_type == QRT_F32 && !a->residual;
    qrt_float_line job = {.row_step = (size_t)a->height.dilation * r.pitch,
                          .height = (size_t)a->height.kernel,
                          .width = (size_t)a->width.kernel,
                          .stride = (size_t)a->width.stride,
                          .dilation = (size_t)a->width.dilation,
                          .outputs = (size_t)a->width.out,
                          .weights = a->weights,
                          .alpha = finishes ? a->alpha : NULL,
                          .beta = a->beta,
                          .floor = a->relu ? 0 : -__builtin_inff(),
                          .out_stride = finishes ? a->out_stride : r.strip};
    for (size_t line = rows * all / p->row_parts, lines; line < end; line += lines) {
        lines = min_size(min_size(r.band, end - line), height - line % height);
        fill_grid(a, &r, line, lines, zeros, grid);
        job.first = share * grains / p->column_parts * CHANNEL_GRAIN;
        for (; job.first < last; job.first = job.end) {
            job.end = min_size(job.first + r.strip, last);
            for (size_t i = 0; i < lines; i++) {
                job.pixels = grid + i * (size_t)a->height.stride * r.pitch;
                compute_line(a, &job, line + i, (float *)((char *)scratch + r.sums_at));
            }
        }
    }
}

const qrt_dense_method qrt_dense_depthwise_floats = {packed_bytes, pack, plan, run};
