/* Direct float convolution for few outputs in a group, with pixels in the lanes. A task is a band
 * of one image's lines (rows of pixels), for a strip of groups. Its input is copied (staged) into a
 * padded plane for each channel. The columns of a line are de-interleaved into `stride` runs, so
 * that every tap reads contiguous pixels. */
#include "cpu_kernels/vector/dense/narrow.h"

/* With more channels, the depthwise method fills its lanes well enough. */
#define MAX_DEPTHWISE_GROUPS 12
#define MIN_WIDTH 8
/* Past these, staging would be mostly waste, and could take any amount of memory. */
#define MAX_STRIDE 4
#define MAX_SPAN 16
#define MAX_LINE_FLOATS ((size_t)1 << 16)

#define STRIP_CHANNELS ((size_t)32)
#define BAND_FLOATS ((size_t)16 << 10)
#define MAX_VECTORS ((size_t)8)
#define TURN_OUTPUTS ((size_t)3)
#define MAX_SUMS 12

static size_t groups_in_strip(const qrt_dense_args *a)
{
    return within(STRIP_CHANNELS / max_size(a->inputs, a->outputs), 1, a->groups);
}

static size_t run_floats(const qrt_dense_args *a)
{
    return (size_t)a->width.out + (span_of(&a->width) - 1) / (size_t)a->width.stride;
}

/* Floats in one staged line, over all the planes. */
static size_t strip_line_floats(const qrt_dense_args *a)
{
    return groups_in_strip(a) * a->inputs * (size_t)a->width.stride * run_floats(a);
}

/* Times are fitted to measurements, for one pixel of a group. The unit is what the direct method's
 * kernel takes for one input. `waste` is the number of lanes that a pixel pays for. */
static bool beats_direct(const qrt_dense_args *a, double waste)
{
    const double depth = (double)depth_of(a), outputs = (double)a->outputs;
    const double staged = (double)a->inputs * (double)(a->height.stride * a->width.stride);
    const bool transposed = a->groups * a->inputs >= PIXEL_LANES;
    const int64_t runs = a->height.kernel * (a->groups > 1 ? a->width.kernel : 1);
    return 0.08 * depth * outputs * waste + (transposed ? 0.4 : 1) * staged + 1.5 * outputs <
           1.1 * depth + 3 * (double)runs + 9;
}

bool qrt_dense_suits_narrow_windows(const qrt_dense_args *a)
{
    if (a->weight_type != QRT_F32 || a->outputs >= PANEL || (a->groups == 1 && is_pointwise(a)) ||
        a->width.out < MIN_WIDTH || a->width.stride > MAX_STRIDE || a->height.stride > MAX_STRIDE ||
        max_size(span_of(&a->height), span_of(&a->width)) > MAX_SPAN ||
        strip_line_floats(a) > MAX_LINE_FLOATS)
        return false;
    const size_t width = (size_t)a->width.out;
    const double waste = (double)(ceil_div(width, PIXEL_LANES) * PIXEL_LANES) / (double)width;
    if (qrt_dense_suits_depthwise(a))
        return (double)a->groups * waste <= MAX_DEPTHWISE_GROUPS &&
               a->height.stride * a->width.stride <= 4;
    return beats_direct(a, waste);
}

/* Where a vector of pixels lies in a staged plane, and in a plane of sums. */
typedef struct place {
    size_t in, out;
} place;

/* A thread's scratch: the staged planes, the sums, each weight's offset, and the places. */
typedef struct room {
    size_t line, in_pitch, out_pitch;             /* In floats. */
    size_t sums_at, offsets_at, places_at, bytes; /* In bytes. */
} room;

static size_t lines_read(const qrt_dense_args *a, size_t lines)
{
    return (lines - 1) * (size_t)a->height.stride + span_of(&a->height);
}

static room room_for(const qrt_dense_args *a, size_t lines)
{
    const size_t width = (size_t)a->width.out, groups = groups_in_strip(a);
    room r = {.line = (size_t)a->width.stride * run_floats(a),
              .out_pitch = plane_pitch(lines * width)};
    r.in_pitch = plane_pitch(lines_read(a, lines) * r.line);
    r.sums_at = groups * a->inputs * r.in_pitch * sizeof(float);
    r.offsets_at = r.sums_at + sums_room(lines * width, groups * a->outputs) * sizeof(float);
    r.places_at = r.offsets_at + depth_of(a) * sizeof(size_t);
    r.bytes = round_up_to_cache_line(
        r.places_at + (lines * ceil_div(width, PIXEL_LANES) + MAX_VECTORS) * sizeof(place));
    return r;
}

static size_t images_of(const qrt_dense_args *a)
{
    return a->pixels / (size_t)(a->height.out * a->width.out);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t height = (size_t)a->height.out, strips = ceil_div(a->groups, groups_in_strip(a));
    const size_t sums = groups_in_strip(a) * a->outputs * (size_t)a->width.out;
    const size_t floats = strip_line_floats(a) * (size_t)a->height.stride + sums;
    /* Lines that two bands share are staged twice, so a band is long beside them. */
    const size_t lines = within(BAND_FLOATS / floats, 2 * span_of(&a->height), height);
    const size_t bands =
        within(ceil_div(threads, images_of(a) * strips), ceil_div(height, lines), height);
    return (qrt_dense_plan){.row_parts = images_of(a) * bands,
                            .column_parts = strips,
                            .scratch_bytes = room_for(a, lines).bytes};
}

/* The offset of a column of the padded input within a staged line, in floats. */
static size_t staged_column(const qrt_dense_args *a, size_t column)
{
    const size_t stride = (size_t)a->width.stride;
    return column % stride * run_floats(a) + column / stride;
}

/* Stages what `lines` of the output read, from line `first`. */
static void stage(const qrt_dense_args *a, const room *r, const float *image, size_t channels,
                  size_t first, size_t lines, float *planes)
{
    const size_t stride = (size_t)a->width.stride, padding = (size_t)a->width.padding;
    const size_t width = (size_t)a->width.in, end = min_size(padding + width, r->line);
    const int64_t top = (int64_t)first * a->height.stride - a->height.padding;
    const int64_t bottom = top + (int64_t)lines_read(a, lines);
    memset(planes, 0, channels * r->in_pitch * sizeof(float));
    for (int64_t y = top < 0 ? 0 : top; y < bottom && y < a->height.in; y++)
        for (size_t i = 0; i < stride && padding + i < end; i++) {
            float *to = planes + (size_t)(y - top) * r->line + staged_column(a, padding + i);
            const float *from = image + ((size_t)y * width + i) * a->in_stride;
            qrt_copy_plane_vector(sizeof(float), channels, ceil_div(end - padding - i, stride),
                                  (qrt_plane){(char *)to, (ptrdiff_t)r->in_pitch, 1},
                                  (qrt_plane){(char *)from, 1, (ptrdiff_t)(stride * a->in_stride)});
        }
}

static void list_offsets(const qrt_dense_args *a, const room *r, size_t *offsets)
{
    for (int64_t ky = 0; ky < a->height.kernel; ky++)
        for (int64_t kx = 0; kx < a->width.kernel; kx++) {
            const size_t tap = (size_t)(ky * a->height.dilation) * r->line +
                               staged_column(a, (size_t)(kx * a->width.dilation));
            for (size_t c = 0; c < a->inputs; c++)
                *offsets++ = tap + c * r->in_pitch;
        }
}

/* Lists the vectors of output pixels, and returns their number. The last is repeated after them, so
 * that the microkernel can always take several. */
static size_t list_places(const qrt_dense_args *a, const room *r, size_t lines, place *places)
{
    const size_t width = (size_t)a->width.out, step = (size_t)a->height.stride * r->line;
    size_t count = 0;
    for (size_t y = 0; y < lines; y++)
        for (size_t x = 0; x < width; x += PIXEL_LANES)
            places[count++] = (place){y * step + x, y * width + x};
    for (size_t i = 0; i < MAX_VECTORS; i++)
        places[count + i] = places[count - 1];
    return count;
}

typedef struct sweep {
    const float *planes, *weights;
    const size_t *offsets;
    const place *places;
    size_t depth, place_count;
    float *sums;
    size_t out_pitch;
} sweep;

/* What a vector has past the end of its line is overwritten by the next one. */
INLINE void sweep_band(sweep s, size_t outputs, size_t vectors)
{
    for (const place *at = s.places; at < s.places + s.place_count; at += vectors) {
        __m256 sums[MAX_SUMS], weights[TURN_OUTPUTS];
        const float *x[MAX_VECTORS];
        UNROLL
        for (size_t i = 0; i < vectors * outputs; i++) {
            sums[i] = _mm256_setzero_ps();
            x[i / outputs] = s.planes + at[i / outputs].in;
            OPAQUE(x[i / outputs]);
        }
        for (size_t k = 0; k < s.depth; k++) {
            UNROLL
            for (size_t o = 0; o < outputs; o++)
                weights[o] = _mm256_broadcast_ss(s.weights + o * s.depth + k);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                __m256 pixels = _mm256_loadu_ps(x[v] + s.offsets[k]);
                OPAQUE_VECTOR(pixels);
                UNROLL
                for (size_t o = 0; o < outputs; o++)
                    sums[v * outputs + o] =
                        _mm256_fmadd_ps(pixels, weights[o], sums[v * outputs + o]);
            }
        }
        UNROLL
        for (size_t i = 0; i < vectors * outputs; i++)
            _mm256_storeu_ps(s.sums + i % outputs * s.out_pitch + at[i / outputs].out, sums[i]);
    }
}

static void sweep_group(sweep s, size_t outputs)
{
    for (size_t count; outputs; outputs -= count) {
        count = outputs == 4 ? 2 : min_size(outputs, TURN_OUTPUTS);
        if (count == 1)
            sweep_band(s, 1, MAX_VECTORS);
        else if (count == 2)
            sweep_band(s, 2, 4);
        else
            sweep_band(s, TURN_OUTPUTS, 4);
        s.weights += count * s.depth;
        s.sums += count * s.out_pitch;
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const size_t height = (size_t)a->height.out, width = (size_t)a->width.out;
    const size_t bands = p->row_parts / images_of(a), band = part % bands;
    const size_t image = part % p->row_parts / bands;
    const size_t first = band * height / bands, lines = (band + 1) * height / bands - first;
    const size_t group = part / p->row_parts * groups_in_strip(a);
    const size_t groups = min_size(groups_in_strip(a), a->groups - group), depth = depth_of(a);
    const room r = room_for(a, lines);
    float *planes = scratch, *sums = (float *)((char *)scratch + r.sums_at);
    size_t *offsets = (size_t *)((char *)scratch + r.offsets_at);
    place *places = (place *)((char *)scratch + r.places_at);

    const size_t image_floats = (size_t)(a->height.in * a->width.in) * a->in_stride;
    stage(a, &r, (const float *)a->x + image * image_floats + group * a->inputs, groups * a->inputs,
          first, lines, planes);
    list_offsets(a, &r, offsets);
    const size_t place_count = list_places(a, &r, lines, places);
    for (size_t g = 0; g < groups; g++)
        sweep_group((sweep){planes + g * a->inputs * r.in_pitch,
                            (const float *)a->weights + (group + g) * a->outputs * depth, offsets,
                            places, depth, place_count, sums + g * a->outputs * r.out_pitch,
                            r.out_pitch},
                    a->outputs);
    finish_planes(a, sums, r.out_pitch,
                  (qrt_sum_block){.first_pixel = (image * height + first) * width,
                                  .width = lines * width,
                                  .column = group * a->outputs,
                                  .columns = groups * a->outputs});
}

const qrt_dense_method qrt_dense_narrow_windows = {plain_weight_bytes, copy_plain_weights, plan,
                                                   run};
