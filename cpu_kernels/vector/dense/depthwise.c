/* The driver of 8-bit depthwise convolution, a strip of 32 channels at a time. A line is one row of
 * an image, and a band is the run of output lines that one task computes.
 *
 * Each input line is copied (staged) once, with padding, into a ring buffer that holds the lines
 * under the kernel. Its columns are de-interleaved into `stride` planes, so that every tap reads
 * contiguous memory. A last strip of at most 16 channels takes two pixels to a vector. */
#include "cpu_kernels/vector/dense/parts.h"

#define LANES QRT_STRIP_LANES
#define BAND_BYTES ((size_t)128 << 10)
#define MIN_BAND 14
/* The epilogue runs once this many pixels are ready, so that short lines share the cost of a
 * call. */
#define FINISHED_PIXELS ((size_t)48)
/* Past these, staging would be mostly waste, and could take any amount of memory. */
#define MAX_STRIDE 8
#define MAX_SPAN 256

bool qrt_dense_suits_depthwise(const qrt_dense_args *a)
{
    return a->groups > 1 && a->inputs == 1 && a->outputs == 1 && a->width.stride <= MAX_STRIDE &&
           max_size(span_of(&a->height), span_of(&a->width)) <= MAX_SPAN;
}

static size_t strip_weight_bytes(const qrt_dense_args *a)
{
    return a->microkernels->depthwise.strip_bytes(depth_of(a));
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return ceil_div(a->groups, LANES) * strip_weight_bytes(a);
}

/* Lanes that one pixel takes, in the strip that starts at `channel`. */
static size_t lanes_of(const qrt_dense_args *a, size_t channel)
{
    return a->groups - channel <= LANES / 2 ? LANES / 2 : LANES;
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    const size_t taps = depth_of(a);
    for (size_t c = 0; c < a->groups; c++) {
        void *strip = (char *)zeroed + c / LANES * strip_weight_bytes(a);
        for (size_t lane = c % LANES; lane < LANES; lane += lanes_of(a, c - c % LANES))
            for (size_t tap = 0; tap < taps; tap++)
                a->microkernels->depthwise.put_weight(strip, lane, tap,
                                                      ((const int8_t *)a->weights)[c * taps + tap]);
    }
}

/* Where the parts of a thread's scratch lie, after the ring and its one line of padding. */
typedef struct room {
    size_t slots, plane_pixels, line_bytes;
    size_t sums_at, taps_at, offsets_at, bytes;
} room;

static room room_for(const qrt_dense_args *a)
{
    const size_t stride = (size_t)a->width.stride, width = (size_t)a->width.out;
    room r = {.slots = 1, .plane_pixels = width + span_of(&a->width) / stride + 1};
    while (r.slots < span_of(&a->height))
        r.slots *= 2;
    r.line_bytes = round_up_to_cache_line(stride * r.plane_pixels * LANES);
    r.sums_at = (r.slots + 1) * r.line_bytes;
    r.taps_at = r.sums_at + (FINISHED_PIXELS + width + 1) * LANES * sizeof(int32_t);
    r.offsets_at = r.taps_at + (depth_of(a) + 1) * sizeof(char *);
    r.bytes = round_up_to_cache_line(r.offsets_at + (size_t)a->width.kernel * sizeof(size_t));
    return r;
}

/* Pairs of strips, which fill whole cache lines of the output. */
static size_t pairs_of(const qrt_dense_args *a)
{
    return ceil_div(a->groups, 2 * LANES);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t lines = a->pixels / (size_t)a->width.out;
    /* Each band stages some lines again, so threads share the channels of a small image. */
    const size_t shares = lines < MIN_BAND * threads ? min_size(pairs_of(a), threads) : 1;
    const size_t wanted = ceil_div(threads, shares);
    /* Bands of lines that stay in the cache while the strips pass over them. */
    const size_t line_bytes = (size_t)(a->width.in * a->height.stride) * a->groups;
    const size_t band = max_size(BAND_BYTES / line_bytes, MIN_BAND);
    const size_t bands = ceil_div(ceil_div(lines, band), wanted) * wanted;
    return (qrt_dense_plan){.row_parts = min_size(bands, lines),
                            .column_parts = shares,
                            .scratch_bytes = room_for(a).bytes};
}

/* A plane's pixels that are not padding. */
typedef struct plane_run {
    size_t from, to, count; /* The offsets are in bytes, within the input and staged lines. */
} plane_run;

typedef struct stage {
    room room;
    char *ring;
    size_t pixel_bytes;
    plane_run runs[MAX_STRIDE];
    size_t *offsets; /* Byte offset of each kernel column within a staged line. */
} stage;

/* Fills the ring with padding, which staging then leaves alone. */
static void set_stage(const qrt_dense_args *a, size_t pixel_bytes, stage *s)
{
    const qrt_dense_axis *w = &a->width;
    const size_t stride = (size_t)w->stride, padding = (size_t)w->padding;
    const size_t plane = s->room.plane_pixels * pixel_bytes;
    const size_t end = min_size(padding + (size_t)w->in, stride * s->room.plane_pixels);
    s->pixel_bytes = pixel_bytes;
    memset(s->ring, kernel_zero_point(a), s->room.sums_at);
    for (size_t i = 0; i < stride; i++) {
        const size_t column = padding + i;
        s->runs[i] =
            (plane_run){i * a->in_stride, column % stride * plane + column / stride * pixel_bytes,
                        column < end ? ceil_div(end - column, stride) : 0};
    }
    for (size_t kx = 0; kx < (size_t)w->kernel; kx++) {
        const size_t column = kx * (size_t)w->dilation;
        s->offsets[kx] = column % stride * plane + column / stride * pixel_bytes;
    }
}

INLINE void copy_pixel(char *to, const char *from, __m256i flip, size_t bytes)
{
    if (bytes < VECTOR_BYTES)
        _mm_storeu_si128((__m128i_u *)to,
                         _mm_xor_si128(load_128(from), _mm256_castsi256_si128(flip)));
    else
        store_256(to, _mm256_xor_si256(load_256(from), flip));
}

INLINE void stage_pixels(const qrt_dense_args *a, const stage *s, const char *line, char *staged,
                         size_t bytes)
{
    const size_t stride = (size_t)a->width.stride, pixel = a->in_stride;
    const size_t step = stride * pixel, left = (size_t)((const char *)a->x_end - line);
    const __m256i flip = _mm256_set1_epi8(flips_codes(a) ? INT8_MIN : 0);
    for (const plane_run *run = s->runs; run < s->runs + stride; run++) {
        const size_t first = run->from, count = run->count;
        /* Only at the very end of the input can a strip not be read whole. */
        size_t whole = count;
        while (whole && first + (whole - 1) * step + bytes > left)
            whole--;
        char *to = staged + (count ? run->to : 0), spare[LANES];
        _Pragma("GCC unroll 2") for (size_t i = 0; i < whole; i++)
            copy_pixel(to + i * bytes, line + first + i * step, flip, bytes);
        for (size_t i = whole; i < count; i++)
            copy_pixel(to + i * bytes, readable(line + first + i * step, bytes, a->x_end, spare),
                       flip, bytes);
    }
}

static void stage_line(const qrt_dense_args *a, const stage *s, const char *line, char *staged)
{
    if (s->pixel_bytes == LANES)
        stage_pixels(a, s, line, staged, LANES);
    else
        stage_pixels(a, s, line, staged, LANES / 2);
}

/* Points the taps to the window of output line `y`. The lines before `*staged` are in the ring
 * already, as far as they are needed. */
INLINE void find_window(const qrt_dense_args *a, const stage *s, const char *image, int64_t y,
                        int64_t *staged, const char **taps)
{
    const qrt_dense_axis *h = &a->height;
    const size_t source_line = (size_t)a->width.in * a->in_stride;
    const size_t slots = s->room.slots, line_bytes = s->room.line_bytes;
    const int64_t top = y * h->stride - h->padding, end = top + (int64_t)span_of(h);
    for (int64_t i = top > *staged ? top : *staged; i < end && i < h->in; *staged = ++i)
        stage_line(a, s, image + (size_t)i * source_line,
                   s->ring + ((size_t)i & (slots - 1)) * line_bytes);
    const size_t columns = (size_t)a->width.kernel, *offsets = s->offsets;
    for (int64_t i = top; i < end; i += h->dilation) {
        const size_t slot = i >= 0 && i < h->in ? (size_t)i & (slots - 1) : slots;
        const char *line = s->ring + slot * line_bytes;
        _Pragma("GCC unroll 1") for (size_t kx = 0; kx < columns; kx++)
        {
            *taps++ = line + offsets[kx];
            OPAQUE(taps);
        }
    }
    *taps = s->ring; /* It meets weights of zero. */
}

static void convolve_strip(const qrt_dense_args *a, const stage *s, size_t channel, size_t first,
                           size_t end)
{
    const size_t lanes = s->pixel_bytes;
    const size_t width = (size_t)a->width.out;
    const size_t image_bytes = (size_t)(a->height.in * a->width.in) * a->in_stride;
    const char **taps = (const char **)(s->ring + s->room.taps_at);
    int32_t *sums = (int32_t *)(s->ring + s->room.sums_at);
    qrt_tap_line line = {taps, depth_of(a), ceil_div(width * lanes, LANES),
                         .weights =
                             (const char *)a->weights + channel / LANES * strip_weight_bytes(a)};
    qrt_sum_block block = {.sums = sums,
                           .pixel_stride = lanes,
                           .first_pixel = first * width,
                           .height = 1,
                           .column = channel,
                           .columns = min_size(LANES, a->groups - channel)};
    size_t image = first / (size_t)a->height.out;
    int64_t y = (int64_t)first % a->height.out, staged = 0;
    for (size_t left = end - first; left--;) {
        find_window(a, s, (const char *)a->x + image * image_bytes + channel, y, &staged, taps);
        line.sums = sums + block.width * lanes;
        a->microkernels->depthwise.convolve(&line, kernel_zero_point(a));
        block.width += width;
        if (block.width >= FINISHED_PIXELS || !left) {
            a->microkernels->finish(a, &block);
            block.first_pixel += block.width;
            block.width = 0;
        }
        if (++y == a->height.out) {
            y = staged = 0;
            image++;
        }
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const size_t lines = a->pixels / (size_t)a->width.out;
    const size_t band = part % p->row_parts, share = part / p->row_parts;
    const size_t first = share * pairs_of(a) / p->column_parts * 2 * LANES;
    const size_t last =
        min_size((share + 1) * pairs_of(a) / p->column_parts * 2 * LANES, a->groups);
    stage s = {.room = room_for(a), .ring = scratch};
    s.offsets = (size_t *)(s.ring + s.room.offsets_at);
    for (size_t channel = first; channel < last; channel += LANES) {
        const size_t pixel_bytes = lanes_of(a, channel);
        if (pixel_bytes != s.pixel_bytes)
            set_stage(a, pixel_bytes, &s);
        convolve_strip(a, &s, channel, band * lines / p->row_parts,
                       (band + 1) * lines / p->row_parts);
    }
}

const qrt_dense_method qrt_dense_depthwise = {packed_bytes, pack, plan, run};
