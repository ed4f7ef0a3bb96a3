/* Depthwise convolution, 32 channels at a time. A row of the plan is a line of output pixels.
 *
 * Each line of input is staged once, padded, as words: floats, or the steps of two neighbouring
 * taps. A ring holds the lines under the kernel. */
#include "cpu_kernels/avx2/dense_parts.h"

#define VECTORS 4
#define STRIP ((size_t)8 * VECTORS)
#define STRIP_BYTES (4 * STRIP)
#define PIXELS_AT_ONCE 3
#define BAND_BYTES ((size_t)128 << 10)
#define LEAST_BAND 14
#define PADDING_LINE (-2)

typedef struct staging {
    size_t taps;     /* Words of one row of the kernel. */
    size_t spacing;  /* Columns between staged words; no tap falls between them. */
    size_t tap_step; /* In staged words, like the next two. */
    size_t pixel_step, length;
} staging;

typedef struct ring {
    __m256i *lines;
    int64_t *held;          /* The line in each slot, counted over all images, or -1. */
    const __m256i **window; /* The lines under each row of the kernel. */
} ring;

static size_t taps_of(const qrt_dense_args *a)
{
    return ceil_div((size_t)a->width.kernel, a->weight_type == QRT_F32 ? 1 : 2);
}

static staging staging_of(const qrt_dense_args *a)
{
    const size_t stride = (size_t)a->width.stride;
    const size_t reach = (size_t)a->width.dilation * (a->weight_type == QRT_F32 ? 1 : 2);
    size_t spacing = stride;
    for (size_t other = reach, rest; other; spacing = other, other = rest)
        rest = spacing % other;
    staging s = {taps_of(a), spacing, reach / spacing, stride / spacing, 0};
    s.length = ((size_t)a->width.out - 1) * s.pixel_step + (s.taps - 1) * s.tap_step + 1;
    return s;
}

static size_t strip_weight_bytes(const qrt_dense_args *a)
{
    return (size_t)a->height.kernel * taps_of(a) * STRIP_BYTES;
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return ceil_div(a->groups, STRIP) * strip_weight_bytes(a);
}

/* Interleaving 16 channels works within the halves of a vector, which swaps their middle fours. */
static size_t interleaved(size_t channel)
{
    return (channel & ~(size_t)12) | (channel & 4) << 1 | (channel & 8) >> 1;
}

/* The weights are [strip][row of the kernel][word][STRIP]. */
static void pack(const qrt_dense_args *a, void *zeroed)
{
    const size_t height = (size_t)a->height.kernel, width = (size_t)a->width.kernel;
    for (size_t c = 0, k = 0; c < a->groups; c++)
        for (size_t y = 0; y < height; y++) {
            void *row =
                (char *)zeroed + c / STRIP * strip_weight_bytes(a) + y * taps_of(a) * STRIP_BYTES;
            for (size_t x = 0; x < width; x++, k++)
                if (a->weight_type == QRT_F32)
                    ((float *)row)[x * STRIP + c % STRIP] = ((const float *)a->weights)[k];
                else
                    ((int16_t *)row)[2 * (x / 2 * STRIP + interleaved(c % STRIP)) + x % 2] =
                        ((const int8_t *)a->weights)[k];
        }
}

static size_t sums_bytes(const qrt_dense_args *a)
{
    return (size_t)a->width.out * STRIP_BYTES;
}

/* Pairs of strips, which fill whole cache lines of the output. */
static size_t pairs_of(const qrt_dense_args *a)
{
    return ceil_div(a->groups, 2 * STRIP);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t lines = a->pixels / (size_t)a->width.out, kernel = (size_t)a->height.kernel;
    /* Each band stages some lines again, so threads share the channels of a small image. */
    const size_t shares = lines < LEAST_BAND * threads ? min_size(pairs_of(a), threads) : 1;
    const size_t wanted = ceil_div(threads, shares);
    /* Bands of lines that stay in the cache while the strips pass over them. */
    const size_t line_bytes = (size_t)(a->width.in * a->height.stride) * a->groups;
    const size_t band = max_size(BAND_BYTES / line_bytes / element_bytes(a->in_type), LEAST_BAND);
    const size_t bands = ceil_div(ceil_div(lines, band), wanted) * wanted;
    return (qrt_dense_plan){.row_parts = min_size(bands, lines),
                            .column_parts = shares,
                            .scratch_bytes = kernel * staging_of(a).length * STRIP_BYTES +
                                             sums_bytes(a) + whole_lines(16 * kernel)};
}

INLINE void stage_pixel(__m256i *to, const char *first, const char *second, __m256i zero_point,
                        qrt_elem type)
{
    UNROLL
    for (int v = 0; v < VECTORS; v += 2) {
        if (type == QRT_F32) {
            to[v] = load_256(first + 32 * v);
            to[v + 1] = load_256(first + 32 * v + 32);
            continue;
        }
        const __m256i near = load_steps(first + 8 * v, type, zero_point);
        const __m256i far = load_steps(second + 8 * v, type, zero_point);
        to[v] = _mm256_unpacklo_epi16(near, far);
        to[v + 1] = _mm256_unpackhi_epi16(near, far);
    }
}

/* `line` is NULL for a line of padding. */
INLINE void stage_line(const qrt_dense_args *a, const staging *s, const char *line, __m256i *to,
                       qrt_elem type)
{
    const size_t pixel = a->in_stride * element_bytes(type), bytes = STRIP * element_bytes(type);
    const int64_t width = line ? a->width.in : 0, spacing = (int64_t)s->spacing;
    const int64_t reach = type == QRT_F32 ? 0 : a->width.dilation;
    const __m256i zero_point = _mm256_set1_epi16((short)a->in_zero_point);
    /* Only at the very end of the input can a strip not be read whole. */
    const bool roomy = line && (size_t)((const char *)a->x_end - line) >= width * pixel + bytes;
    const __m256i *const end = to + s->length * VECTORS;
    const int64_t inner_end = roomy ? width - reach : 0;
    char blank[STRIP_BYTES], spare[2][STRIP_BYTES];
    memset(blank, a->in_zero_point, bytes);
    for (int64_t x = -a->width.padding; to < end; x += spacing, to += VECTORS) {
        for (; x >= 0 && x < inner_end && to + VECTORS < end; x += spacing, to += VECTORS)
            stage_pixel(to, line + x * pixel, line + (x + reach) * pixel, zero_point, type);
        const char *taps[2];
        UNROLL
        for (int i = 0; i < 2; i++) {
            const int64_t column = x + i * reach;
            taps[i] = column >= 0 && column < width
                          ? readable(line + column * pixel, bytes, a->x_end, spare[i])
                          : blank;
        }
        stage_pixel(to, taps[0], taps[1], zero_point, type);
    }
}

INLINE void find_window(const qrt_dense_args *a, const staging *s, const ring *r, size_t out_line,
                        size_t channel, qrt_elem type)
{
    const qrt_dense_axis *h = &a->height;
    const int64_t image = (int64_t)out_line / h->out, top = (int64_t)out_line % h->out * h->stride;
    int64_t slot = top / h->dilation % h->kernel;
    for (int64_t ky = 0; ky < h->kernel; ky++, slot = slot + 1 == h->kernel ? 0 : slot + 1) {
        __m256i *staged = r->lines + (size_t)slot * s->length * VECTORS;
        r->window[ky] = staged;
        const int64_t y = top + ky * h->dilation - h->padding;
        const int64_t line = y >= 0 && y < h->in ? image * h->in + y : PADDING_LINE;
        if (r->held[slot] == line)
            continue;
        r->held[slot] = line;
        const size_t at = (size_t)(line * a->width.in) * a->in_stride + channel;
        stage_line(a, s, line < 0 ? NULL : (const char *)a->x + at * element_bytes(type), staged,
                   type);
    }
}

INLINE void store_sums(__m256i *to, const __m256i sums[2], bool floats)
{
    to[0] = floats ? sums[0] : _mm256_permute2x128_si256(sums[0], sums[1], 0x20);
    to[1] = floats ? sums[1] : _mm256_permute2x128_si256(sums[0], sums[1], 0x31);
}

INLINE void convolve_pixels(const staging *s, const ring *r, size_t height, const __m256i *weights,
                            size_t x, __m256i *out, bool floats, int pixels)
{
    const size_t pixel_step = s->pixel_step * VECTORS;
    __m256i sums[PIXELS_AT_ONCE * VECTORS];
    UNROLL
    for (int i = 0; i < pixels * VECTORS; i++)
        sums[i] = _mm256_setzero_si256();
    for (size_t ky = 0; ky < height; ky++) {
        const __m256i *words = r->window[ky] + x * pixel_step;
        for (size_t tap = 0; tap < s->taps; tap++, weights += VECTORS) {
            const __m256i *at = words + tap * s->tap_step * VECTORS;
            UNROLL
            for (int v = 0; v < VECTORS; v++) {
                __m256i weight = weights[v];
                OPAQUE_VECTOR(weight);
                UNROLL
                for (int p = 0; p < pixels; p++)
                    sums[p * VECTORS + v] =
                        multiply_add(floats, at[p * pixel_step + v], weight, sums[p * VECTORS + v]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < pixels * VECTORS; i += 2)
        store_sums(out + x * VECTORS + i, sums + i, floats);
}

/* The usual 3x3 kernel on codes: the twelve weights of 16 channels stay in registers. */
INLINE void convolve_3x3(const staging *s, const ring *r, const __m256i *weights, size_t width,
                         size_t vectors, __m256i *out)
{
    const size_t pixel_step = s->pixel_step * VECTORS, tap_step = s->tap_step * VECTORS;
    for (size_t v = 0; v < vectors; v += 2) {
        __m256i held[6][2];
        const __m256i *taps[6];
        UNROLL
        for (size_t i = 0; i < 6; i++) {
            held[i][0] = weights[i * VECTORS + v];
            held[i][1] = weights[i * VECTORS + v + 1];
            taps[i] = r->window[i / 2] + i % 2 * tap_step + v;
        }
        for (size_t x = 0, at = 0; x < width; x++, at += pixel_step) {
            __m256i sums[2] = {0};
            UNROLL
            for (size_t i = 0; i < 12; i++) {
                sums[i % 2] =
                    multiply_add(false, taps[i / 2][at + i % 2], held[i / 2][i % 2], sums[i % 2]);
                OPAQUE_VECTOR(sums[i % 2]);
            }
            store_sums(out + x * VECTORS + v, sums, false);
        }
    }
}

INLINE void convolve_line(const qrt_dense_args *a, const staging *s, const ring *r,
                          const __m256i *weights, size_t channels, __m256i *sums, bool floats)
{
    const size_t width = (size_t)a->width.out, height = (size_t)a->height.kernel;
    if (!floats && height == 3 && s->taps == 2) {
        convolve_3x3(s, r, weights, width, ceil_div(channels, 8), sums);
        return;
    }
    size_t x = 0;
    for (; x + PIXELS_AT_ONCE <= width; x += PIXELS_AT_ONCE)
        convolve_pixels(s, r, height, weights, x, sums, floats, PIXELS_AT_ONCE);
    for (; x < width; x++)
        convolve_pixels(s, r, height, weights, x, sums, floats, 1);
}

INLINE void run_as(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, char *scratch,
                   qrt_elem type)
{
    const size_t lines = a->pixels / (size_t)a->width.out;
    const size_t band = part % p->row_parts, share = part / p->row_parts;
    const size_t first = band * lines / p->row_parts, end = (band + 1) * lines / p->row_parts;
    const size_t last =
        min_size((share + 1) * pairs_of(a) / p->column_parts * 2 * STRIP, a->groups);
    const staging s = staging_of(a);
    const size_t kernel = (size_t)a->height.kernel, width = (size_t)a->width.out;
    char *sums = scratch + kernel * s.length * STRIP_BYTES;
    int64_t *held = (int64_t *)(sums + sums_bytes(a));
    const ring r = {(__m256i *)scratch, held, (const __m256i **)(held + kernel)};
    sum_block block = {
        .sums = (const int32_t *)sums, .pixel_stride = STRIP, .height = 1, .width = width};
    block.column = share * pairs_of(a) / p->column_parts * 2 * STRIP;
    for (; block.column < last; block.column += STRIP) {
        const char *weights =
            (const char *)a->weights + block.column / STRIP * strip_weight_bytes(a);
        block.columns = min_size(STRIP, a->groups - block.column);
        memset(held, 0xFF, kernel * sizeof *held);
        for (size_t line = first; line < end; line++) {
            find_window(a, &s, &r, line, block.column, type);
            convolve_line(a, &s, &r, (const __m256i *)weights, block.columns, (__m256i *)sums,
                          type == QRT_F32);
            block.first_pixel = line * width;
            qrt_dense_finish(a, &block);
        }
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    if (a->in_type == QRT_F32)
        run_as(a, p, part, scratch, QRT_F32);
    else if (a->in_type == QRT_U8)
        run_as(a, p, part, scratch, QRT_U8);
    else
        run_as(a, p, part, scratch, QRT_I8);
}

const qrt_dense_method qrt_dense_depthwise = {packed_bytes, pack, plan, run};
