/* Strided copies, transposes, index_select and cat. */
#include "cpu_kernels/vector/layout/planes.h"

#include "cpu_kernels/vector/layout/weave.h"

#define LINE ((size_t)64)
/* How many runs ahead a selection prefetches. */
#define RUNS_AHEAD 8
#define FEW_INDICES 8
/* Bytes of an output that stay in L1 while each input or index is copied in turn. */
#define JOINED_BYTES 8192

/* 16 bytes from each of 16 lines of bytes, or of as many lines as fill a vector with one larger
 * element each. Strides are in bytes. */
INLINE void transpose_tile(char *to, ptrdiff_t to_line, const char *from, ptrdiff_t from_line,
                           size_t size)
{
    const ptrdiff_t count = size == 1 ? 8 : 16 / (ptrdiff_t)size;
    __m256i v[8];
    UNROLL
    for (ptrdiff_t i = 0; i < count; i++)
        v[i] = load_halves(from + i * from_line, from + (i + count) * from_line);
    UNROLL
    for (ptrdiff_t round = 1; round < count; round *= 2)
        interleave(v, (size_t)count, size);
    UNROLL
    for (ptrdiff_t i = 0; i < count; i++) {
        if (size == 1)
            _mm256_storeu2_m128i((__m128i_u *)(to + (2 * i + 1) * to_line),
                                 (__m128i_u *)(to + 2 * i * to_line),
                                 _mm256_permute4x64_epi64(v[i], 0xD8));
        else
            store_bytes(to + i * to_line, v[i], 32);
    }
}

INLINE size_t tile_width(size_t size)
{
    return size == 1 ? 16 : VECTOR_BYTES / size;
}

/* The source is adjacent along the rows, and the destination along the columns. Both sides finish a
 * cache line before they move on, and the last tiles overlap those before them. */
INLINE void transpose(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from)
{
    const size_t height = 16 / size, width = tile_width(size), block = LINE / size;
    const ptrdiff_t to_line = to.row * (ptrdiff_t)size, from_line = from.column * (ptrdiff_t)size;
    for (size_t top = 0; top < rows; top += block)
        for (size_t left = 0; left < columns; left += block)
            for (size_t i = top; i < min_size(top + block, rows); i += height)
                for (size_t j = left; j < min_size(left + block, columns); j += width) {
                    const size_t row = min_size(i, rows - height);
                    const size_t column = min_size(j, columns - width);
                    transpose_tile(to.data + (ptrdiff_t)row * to_line + column * size, to_line,
                                   from.data + (ptrdiff_t)column * from_line + row * size,
                                   from_line, size);
                }
}

INLINE qrt_plane turned(qrt_plane plane)
{
    return (qrt_plane){plane.data, plane.column, plane.row};
}

/* Returns how many elements it has moved. */
INLINE size_t gather_near(size_t size, ptrdiff_t step, size_t count, char *to, const char *from)
{
    return step == -1  ? reverse((uint8_t)size, count, to, from)
           : step == 0 ? repeat((uint8_t)size, count, to, from)
           : step == 2 ? unweave((uint8_t)size, 2, count, to, from)
           : step == 3 ? unweave((uint8_t)size, 3, count, to, from)
           : step == 4 ? unweave((uint8_t)size, 4, count, to, from)
                       : 0;
}

/* Returns how many rows it has moved. */
INLINE size_t weave_columns(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from)
{
    if (size == 8 || to.column != 1 || to.row != (ptrdiff_t)columns || from.row != 1)
        return 0;
    const ptrdiff_t apart = from.column * (ptrdiff_t)size;
    return columns == 2   ? weave((uint8_t)size, 2, rows, to.data, from.data, apart)
           : columns == 3 ? weave((uint8_t)size, 3, rows, to.data, from.data, apart)
           : columns == 4 ? weave((uint8_t)size, 4, rows, to.data, from.data, apart)
                          : 0;
}

INLINE void move_singly(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from)
{
    const ptrdiff_t to_step = to.column * (ptrdiff_t)size,
                    from_step = from.column * (ptrdiff_t)size;
    for (size_t left = 0; left < columns; left += LONG_RUN)
        for (size_t i = 0; i < rows; i++) {
            char *target = plane_from(to, i, left, size).data;
            const char *source = plane_from(from, i, left, size).data;
            const ptrdiff_t count = (ptrdiff_t)min_size(columns - left, LONG_RUN);
            ptrdiff_t j = 0;
            if (to.column == 1)
                j = (ptrdiff_t)gather_near(size, from.column, (size_t)count, target, source);
            _Pragma("GCC unroll 4") for (; j < count; j++)
                memcpy(target + j * to_step, source + j * from_step, size);
        }
}

INLINE void move_runs(size_t size, size_t rows, size_t bytes, qrt_plane to, qrt_plane from)
{
    for (size_t i = 0; i < rows; i++)
        move_run(plane_from(to, i, 0, size).data, plane_from(from, i, 0, size).data, bytes);
}

INLINE void move_short_runs(size_t size, size_t rows, size_t bytes, qrt_plane to, qrt_plane from,
                            size_t piece)
{
    for (size_t i = 0; i < rows; i++)
        move_ends(plane_from(to, i, 0, size).data, plane_from(from, i, 0, size).data, bytes, piece);
}

INLINE void move_words(size_t size, size_t rows, size_t bytes, qrt_plane to, qrt_plane from)
{
    _Pragma("GCC unroll 4") for (size_t i = 0; i < rows; i++)
        memcpy(plane_from(to, i, 0, size).data, plane_from(from, i, 0, size).data, bytes);
}

INLINE void move_rows(size_t size, size_t rows, size_t bytes, qrt_plane to, qrt_plane from)
{
    if (bytes == 4)
        move_words(size, rows, 4, to, from);
    else if (bytes == 8)
        move_words(size, rows, 8, to, from);
    else if (bytes >= 2 && bytes < 4)
        move_short_runs(size, rows, bytes, to, from, 2);
    else if (bytes >= 4 && bytes < 8)
        move_short_runs(size, rows, bytes, to, from, 4);
    else if (bytes >= 8 && bytes < 16)
        move_short_runs(size, rows, bytes, to, from, 8);
    else if (bytes >= 16 && bytes < VECTOR_BYTES)
        move_short_runs(size, rows, bytes, to, from, 16);
    else if (bytes == VECTOR_BYTES)
        move_runs(size, rows, VECTOR_BYTES, to, from);
    else if (bytes == 2 * VECTOR_BYTES)
        move_runs(size, rows, 2 * VECTOR_BYTES, to, from);
    else if (bytes == 4 * VECTOR_BYTES)
        move_runs(size, rows, 4 * VECTOR_BYTES, to, from);
    else
        move_runs(size, rows, bytes, to, from);
}

INLINE void copy_plane(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from)
{
    if (to.column == 1 && from.column == 1) {
        move_rows(size, rows, columns * size, to, from);
    } else if (size != 2 && to.column == 1 && from.row == 1 && rows * size >= 16 &&
               columns >= tile_width(size) && (from.column || columns * size < 2 * LINE)) {
        transpose(size, rows, columns, to, from);
    } else if (columns < 8 && rows > columns) {
        const size_t done = weave_columns(size, rows, columns, to, from);
        if (done < rows)
            move_singly(size, columns, rows - done, turned(plane_from(to, done, 0, size)),
                        turned(plane_from(from, done, 0, size)));
    } else {
        move_singly(size, rows, columns, to, from);
    }
}

void qrt_copy_plane_vector(size_t size, size_t rows, size_t columns, qrt_plane to, qrt_plane from)
{
    assert(size == 1 || size == 2 || size == 4 || size == 8);
    if (columns == 1) /* Then these do not matter, and must not pass for runs. */
        to.column = from.column = 0;
    if (to.row == 1 && rows > 1 && to.column != 1) {
        const size_t held = rows;
        rows = columns;
        columns = held;
        to = turned(to);
        from = turned(from);
    }
    if (size == 1)
        copy_plane(1, rows, columns, to, from);
    else if (size == 2)
        copy_plane(2, rows, columns, to, from);
    else if (size == 4)
        copy_plane(4, rows, columns, to, from);
    else
        copy_plane(8, rows, columns, to, from);
}

/* Runs are `bytes` long. Short ones take one move of `piece` bytes if they are that long, or two.
 */
INLINE void select_runs(qrt_select_args a, size_t begin, size_t end, size_t bytes, size_t piece)
{
    char *y = a.y + begin * bytes;
    const char *x = a.x + (ptrdiff_t)(begin / a.count) * a.row_stride;
    for (size_t i = begin % a.count; begin < end; i = 0, x += a.row_stride) {
        const size_t stop = min_size(a.count, i + end - begin), short_stop = piece ? stop : i;
        begin += stop - i;
        _Pragma("GCC unroll 4") for (; i < short_stop; i++, y += bytes)
        {
            const char *run = x + a.offsets[i];
            memcpy(y, run, piece);
            if (bytes != piece)
                memcpy(y + bytes - piece, run + bytes - piece, piece);
        }
        for (; i < stop; i++, y += bytes) {
            const char *later = x + a.offsets[min_size(i + RUNS_AHEAD, a.count - 1)];
            for (size_t line = 0; line < min_size(bytes, 4 * LINE); line += LINE)
                __builtin_prefetch(later + line);
            move_run(y, x + a.offsets[i], bytes);
        }
    }
}

static void select_by_rows(const qrt_select_args *a, size_t begin, size_t end)
{
    const size_t bytes = a->run_bytes;
    if (bytes == 1)
        select_runs(*a, begin, end, 1, 1);
    else if (bytes == 4)
        select_runs(*a, begin, end, 4, 4);
    else if (bytes == 8)
        select_runs(*a, begin, end, 8, 8);
    else if (bytes > 8 && bytes <= 16)
        select_runs(*a, begin, end, bytes, 8);
    else if (bytes > 16 && bytes <= VECTOR_BYTES)
        select_runs(*a, begin, end, bytes, 16);
    else
        select_runs(*a, begin, end, bytes, 0);
}

/* With few indices, each one is a strided copy down a band of whole rows. */
static void select_by_columns(const qrt_select_args *a, size_t top, size_t bottom)
{
    const size_t common = a->run_bytes | (size_t)a->row_stride | 8, size = common & -common;
    const size_t row_bytes = a->count * a->run_bytes;
    const size_t height = a->count == 1 ? bottom - top : JOINED_BYTES / max_size(row_bytes, LINE);
    for (; top < bottom; top += height)
        for (size_t i = 0; i < a->count; i++)
            qrt_copy_plane_vector(
                size, min_size(height, bottom - top), a->run_bytes / size,
                (qrt_plane){a->y + top * row_bytes + i * a->run_bytes,
                            (ptrdiff_t)(row_bytes / size), 1},
                (qrt_plane){(char *)a->x + (ptrdiff_t)top * a->row_stride + a->offsets[i],
                            a->row_stride / (ptrdiff_t)size, 1});
}

void qrt_select_vector(const void *select_args, size_t begin, size_t end)
{
    const qrt_select_args *a = select_args;
    const size_t top = ceil_div(begin, a->count), bottom = end / a->count;
    if (a->count >= FEW_INDICES || a->run_bytes > 2 * LINE || top + FEW_INDICES > bottom) {
        select_by_rows(a, begin, end);
        return;
    }
    select_by_rows(a, begin, top * a->count);
    select_by_columns(a, top, bottom);
    select_by_rows(a, bottom * a->count, end);
}

void qrt_join_vector(const void *join_args, size_t begin, size_t end)
{
    const qrt_join_args a = *(const qrt_join_args *)join_args;
    /* However many inputs there are, each turn takes about a cache line from one. */
    const size_t height = (JOINED_BYTES + LINE * a.count) / a.row_bytes + 1;
    for (size_t top = begin; top < end; top += height) {
        const size_t rows = min_size(height, end - top);
        char *y = a.y + top * a.row_bytes;
        for (size_t i = 0; i < a.count; i++) {
            const size_t bytes = a.inputs[i].run_bytes;
            const char *x = a.inputs[i].data + top * bytes;
            /* There are more streams than the hardware prefetcher follows. */
            for (size_t line = 0; top + rows < end && bytes < LONG_RUN && line < rows * bytes;
                 line += LINE)
                __builtin_prefetch(x + rows * bytes + line);
            move_rows(1, rows, bytes, (qrt_plane){y, (ptrdiff_t)a.row_bytes, 1},
                      (qrt_plane){(char *)x, (ptrdiff_t)bytes, 1});
            y += bytes;
        }
    }
}
