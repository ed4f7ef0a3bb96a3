/* Each channel's minimum and maximum in one pass: along its runs of consecutive elements, or down
 * the columns when the runs are short. */
#include "cpu_kernels/vector/reductions/bounds.h"

/* Short periods are repeated to make rows of about this many columns, with bounds on the stack. */
#define TILE 1024
#define MIN_WIDTH 64
#define MIN_RUN 64
/* A core reads memory faster in several streams than in one, so a run of this many elements is cut
 * into parts (bands) that are read side by side. */
#define MIN_BANDED_RUN 16384

typedef struct reader {
    qrt_elem type;
    const char *x;
    int64_t non_finite[QRT_NON_FINITE_KINDS];
} reader;

INLINE const char *address(const reader *r, size_t i)
{
    return r->x + i * (qrt_elem_bits(r->type) / 8);
}

/* The bounds of `count` vectors, `stride` elements apart. */
INLINE bounds read_vectors(reader *r, size_t i, size_t stride, int count, int fresh)
{
    __m256 x[GROUP];
    UNROLL
    for (int v = 0; v < count; v++)
        x[v] = load_floats(address(r, i + (size_t)v * stride), r->type);
    return bounds_of(x, count, fresh, r->non_finite);
}

INLINE void prefetch_bands(const reader *r, size_t i, size_t stride, int count)
{
    UNROLL
    for (int v = 0; v < count; v++)
        prefetch_ahead(address(r, i + (size_t)v * stride));
}

/* The bounds of fewer than 8 elements, read without passing `limit`. */
INLINE bounds read_few(reader *r, size_t i, size_t count, size_t limit)
{
    __m256 x;
    if (i + 8 <= limit) {
        x = load_floats(address(r, i), r->type);
    } else {
        double padded[8] = {0};
        memcpy(padded, address(r, i), count * (qrt_elem_bits(r->type) / 8));
        x = load_floats(padded, r->type);
    }
    x = _mm256_blendv_ps(_mm256_broadcastss_ps(_mm256_castps256_ps128(x)), x,
                         _mm256_castsi256_ps(first_lanes((int)count)));
    return bounds_of(&x, 1, (1 << count) - 1, r->non_finite);
}

/* A last vector that ends with the data overlaps the one before it. */
INLINE int last_lanes(size_t count)
{
    return ALL_LANES << (8 - count) & ALL_LANES;
}

INLINE bounds read_run(reader *r, size_t i, size_t end, size_t limit)
{
    if (end - i < 8)
        return read_few(r, i, end - i, limit);
    bounds b = no_bounds();
    if (end - i >= MIN_BANDED_RUN) {
        const size_t band = (end - i) / GROUP / 16 * 16;
        for (size_t at = i; at < i + band; at += 16) {
            prefetch_bands(r, at, band, GROUP);
            b = join(b, join(read_vectors(r, at, band, GROUP, ALL_LANES),
                             read_vectors(r, at + 8, band, GROUP, ALL_LANES)));
        }
        i += GROUP * band;
    }
    for (; i + 8 * GROUP <= end; i += 8 * GROUP) {
        prefetch_ahead(address(r, i));
        prefetch_ahead(address(r, i + 4 * GROUP));
        b = join(b, read_vectors(r, i, 8, GROUP, ALL_LANES));
    }
    for (; i + 8 <= end; i += 8)
        b = join(b, read_vectors(r, i, 0, 1, ALL_LANES));
    return i < end ? join(b, read_vectors(r, end - 8, 0, 1, last_lanes(end - i))) : b;
}

INLINE void read_runs(reader *r, const qrt_range_args *a, size_t i, size_t end)
{
    const size_t run = a->run, channels = a->channels;
    size_t channel = i / run % channels;
    for (size_t run_end = (i / run + 1) * run; i < end; i = run_end, run_end += run) {
        fold_lanes(read_run(r, i, min_size(run_end, end), end), a->least + channel,
                   a->greatest + channel);
        channel = channel + 1 == channels ? 0 : channel + 1;
    }
}

typedef struct columns {
    float *least, *greatest;
    size_t width; /* At least 8. */
} columns;

INLINE void widen(const columns *c, size_t column, bounds b)
{
    b = join(b,
             (bounds){_mm256_loadu_ps(c->least + column), _mm256_loadu_ps(c->greatest + column)});
    _mm256_storeu_ps(c->least + column, b.least);
    _mm256_storeu_ps(c->greatest + column, b.greatest);
}

/* Takes in `count` rows that lie `stride` elements apart. */
INLINE void read_rows(reader *r, const columns *c, size_t i, size_t stride, int count)
{
    size_t column = 0;
    for (; column + 16 <= c->width; column += 16) {
        prefetch_bands(r, i + column, stride, count);
        widen(c, column, read_vectors(r, i + column, stride, count, ALL_LANES));
        widen(c, column + 8, read_vectors(r, i + column + 8, stride, count, ALL_LANES));
    }
    for (; column < c->width; column += 8) {
        const size_t fresh = min_size(c->width - column, 8), at = column + fresh - 8;
        widen(c, at, read_vectors(r, i + at, stride, count, last_lanes(fresh)));
    }
}

/* The rows are cut into GROUP bands, each read in memory order. The bounds then travel to and from
 * the cache once for several rows. */
INLINE void read_columns(reader *r, const columns *c, size_t i, size_t rows)
{
    const size_t band = rows / GROUP;
    for (size_t row = 0; row < band; row++)
        read_rows(r, c, i + row * c->width, band * c->width, GROUP);
    for (size_t row = band * GROUP; row < rows; row++)
        read_rows(r, c, i + row * c->width, 0, 1);
}

static void clear_tile(const columns *tile)
{
    for (size_t column = 0; column < tile->width; column++) {
        tile->least[column] = INFINITY;
        tile->greatest[column] = -INFINITY;
    }
}

static void fold_tile(const columns *tile, const qrt_range_args *a)
{
    for (size_t column = 0, c = 0; column < tile->width; c = c + 1 == a->channels ? 0 : c + 1)
        for (const size_t stop = column + a->run; column < stop; column++) {
            const float least = tile->least[column], greatest = tile->greatest[column];
            a->least[c] = least < a->least[c] ? least : a->least[c];
            a->greatest[c] = greatest > a->greatest[c] ? greatest : a->greatest[c];
        }
}

/* The width of the rows that the elements are best read in, or 0 to read runs. */
static size_t choose_width(const qrt_range_args *a, size_t count)
{
    const size_t period = a->run * a->channels;
    if (a->run == 1 && period >= MIN_WIDTH)
        return period;
    if (a->run >= MIN_RUN || period > TILE)
        return 0;
    const size_t width = period >= MIN_WIDTH ? period : (MIN_WIDTH / period / 8 + 1) * 8 * period;
    return count >= GROUP * width ? width : 0;
}

INLINE void read_all(qrt_elem type, const qrt_range_args *a, size_t begin, size_t end)
{
    reader r = {type, a->x, {0}};
    const size_t period = a->run * a->channels, width = choose_width(a, end - begin);
    /* Whole rows fill [first, last), and what lies at either side is read as runs. */
    const size_t first = width ? min_size((begin + period - 1) / period * period, end) : end;
    const size_t rows = width ? (end - first) / width : 0, last = first + rows * width;
    if (rows) {
        _Alignas(32) float least[TILE], greatest[TILE];
        const bool direct = width == a->channels;
        const columns c = {direct ? a->least : least, direct ? a->greatest : greatest, width};
        if (!direct)
            clear_tile(&c);
        read_columns(&r, &c, first, rows);
        if (!direct)
            fold_tile(&c, a);
    }
    for (int side = 0; side < 2; side++)
        read_runs(&r, a, side ? last : begin, side ? end : first);
    for (int kind = 0; kind < QRT_NON_FINITE_KINDS; kind++)
        a->non_finite[kind] += r.non_finite[kind];
}

void qrt_value_range_vector(const void *range_args, size_t begin, size_t end)
{
    const qrt_range_args *a = range_args;
    FOR_FLOAT_TYPE(a->type, read_all, a, begin, end);
}
