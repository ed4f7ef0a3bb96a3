/* The elementwise ops: turns a plane of any strides into rows that the kernels take. */
#include "cpu_kernels/vector/elementwise/map.h"

#include <stdlib.h>

/* Short or strided rows are gathered into buffers of this size. */
#define PACKED_BYTES 4096
/* Rows up to this long are joined into one, if the other input is a broadcast row. */
#define SHORT_ROW_BYTES 256

static void map_direct(const qrt_map_args *m, const qrt_planes *planes)
{
    if (m->method != ON_FLOATS && m->method != ON_INTEGERS) {
        qrt_map_codes_vector(m, planes);
        return;
    }
    if (m->inputs > 1 && !m->swapped) {
        m->kernel(m, planes);
        return;
    }
    qrt_planes p = *planes;
    const qrt_plane second = m->inputs == 1 ? (qrt_plane){.data = (char *)&m->scalar} : p.b;
    p.b = m->swapped ? p.a : second;
    p.a = m->swapped ? second : p.a;
    m->kernel(m, &p);
}

static bool is_one_run(const qrt_plane *plane, size_t rows, size_t columns)
{
    return plane->column == 1 && (rows == 1 || plane->row == (ptrdiff_t)columns);
}

typedef struct packed {
    _Alignas(64) char bytes[PACKED_BYTES];
    const char *of; /* Where the contents came from. */
} packed;

/* Gives the tile's elements as one run. A tiny one is too short for a step, and gets padding. */
static qrt_plane pack(qrt_plane tile, size_t size, size_t rows, size_t columns, bool tiny,
                      packed *buffer)
{
    if (!tiny && (is_one_run(&tile, rows, columns) || !(tile.row | tile.column)))
        return tile;
    const qrt_plane run = {buffer->bytes, (ptrdiff_t)columns, 1};
    if (buffer->of == tile.data) /* The same row, repeated again. */
        return run;
    store_bytes(buffer->bytes, _mm256_setzero_si256(), 32);
    qrt_copy_plane_vector(size, rows, columns, run, tile);
    buffer->of = tile.row ? NULL : tile.data;
    return run;
}

static bool is_transposed(const qrt_plane *plane)
{
    return plane->row && llabs(plane->row) < llabs(plane->column);
}

static void map_packed(const qrt_map_args *m, const qrt_planes *p, size_t size)
{
    packed a, b, condition, y;
    const size_t y_size = qrt_elem_bits(qrt_map_result(m)) / 8;
    /* A transposed input needs tiles that are tall enough. */
    const bool transposed = is_transposed(&p->a) || is_transposed(&p->b);
    const size_t room = PACKED_BYTES / size, tall = transposed ? min_size(p->rows, 64 / size) : 1;
    const size_t width = min_size(p->columns, room / tall), height = room / width;
    for (size_t left = 0; left < p->columns; left += width) {
        a.of = b.of = condition.of = NULL;
        for (size_t top = 0; top < p->rows; top += height) {
            const size_t rows = min_size(height, p->rows - top);
            const size_t columns = min_size(width, p->columns - left);
            const bool tiny = rows * columns * size < VECTOR_BYTES;
            const qrt_plane target = plane_from(p->y, top, left, y_size);
            const bool direct = !tiny && is_one_run(&target, rows, columns);
            qrt_planes run = {1, tiny ? VECTOR_BYTES / size : rows * columns,
                              .y = direct ? target : (qrt_plane){y.bytes, (ptrdiff_t)columns, 1}};
            run.a = pack(plane_from(p->a, top, left, size), size, rows, columns, tiny, &a);
            if (m->inputs > 1)
                run.b = pack(plane_from(p->b, top, left, size), size, rows, columns, tiny, &b);
            if (m->inputs > 2)
                run.condition = pack(plane_from(p->condition, top, left, 1), 1, rows, columns, tiny,
                                     &condition);
            map_direct(m, &run);
            if (!direct)
                qrt_copy_plane_vector(y_size, rows, columns, target, run.y);
        }
    }
}

/* Whether to join short rows against a broadcast one, as when channels are scaled. The repeated row
 * is packed once, and the others are not copied. */
static bool is_worth_joining(const qrt_planes *p, size_t size)
{
    const size_t bytes = p->columns * size;
    const qrt_plane *whole = p->b.row ? &p->b : &p->a, *repeated = p->b.row ? &p->a : &p->b;
    return bytes <= SHORT_ROW_BYTES && p->rows * bytes >= 4 * PACKED_BYTES && !repeated->row &&
           !p->condition.row && is_one_run(whole, p->rows, p->columns) &&
           is_one_run(&p->y, p->rows, p->columns);
}

void qrt_map_vector(const qrt_map_args *args, const qrt_planes *planes)
{
    const size_t size = qrt_elem_bits(args->type) / 8;
    if (args->method == MOVE) {
        if (planes->y.data != planes->a.data)
            qrt_copy_plane_vector(size, planes->rows, planes->columns, planes->y, planes->a);
    } else if (args->method == ORACLE) {
        qrt_map_scalar(args, planes);
    } else if (planes->columns * size >= VECTOR_BYTES && planes->y.column == 1 &&
               (size_t)(planes->a.column | planes->b.column | planes->condition.column) <= 1 &&
               !is_worth_joining(planes, size)) {
        map_direct(args, planes);
    } else {
        map_packed(args, planes, size);
    }
}

void qrt_prepare_map_vector(qrt_map_args *args)
{
    if (args->moves_bits)
        args->method = MOVE;
    else if (args->type == QRT_U8 || args->type == QRT_I8)
        qrt_prepare_codes_vector(args);
    else
        args->method =
            args->type == QRT_F32 && args->function < QRT_FN_REMAINDER ? ON_FLOATS : ON_INTEGERS;
    args->kernel = args->method == ON_FLOATS ? qrt_map_floats_vector : qrt_map_integers_vector;
}
