/* The elementwise ops: one walk over a plane of any strides. */
#include "cpu_kernels/avx2/map_steps.h"

/* Short or strided rows are gathered into buffers of this size. */
#define PACKED_BYTES 4096
/* Rows this long are worth one more step to align their stores. */
#define LONG_ROW 512
/* Steps on floats whose latencies overlap. */
#define TOGETHER 4

/* A row of one repeated element is read from `spread`, without advancing. */
typedef struct source {
    const char *at;
    size_t mask;
} source;

INLINE source source_of(const qrt_plane *plane, size_t row, size_t size, __m256i *spread)
{
    const char *at = plane_from(*plane, row, 0, size).data;
    if (plane->column)
        return (source){at, SIZE_MAX};
    *spread = size == 1 ? _mm256_set1_epi8(*at) : broadcast_32(at);
    return (source){(const char *)spread, 0};
}

INLINE const char *address(source row, size_t i)
{
    return row.at + (i & row.mask);
}

INLINE __m256i step_at(const stepper *s, source a, source b, size_t i)
{
    return step(s, address(a, i), address(b, i));
}

/* The steps at both ends overlap their neighbours. They read first, since `y` may be an input. */
INLINE void map_row(const stepper *s, char *y, source a, source b, size_t bytes)
{
    const size_t last = bytes - VECTOR_BYTES;
    const __m256i head = step_at(s, a, b, 0), tail = last ? step_at(s, a, b, last) : head;
    size_t i = VECTOR_BYTES - (bytes >= LONG_ROW ? (uintptr_t)y % VECTOR_BYTES : 0);
    if (has_stages(s) && i < last) {
        unrounded earlier = combine_codes(s, address(a, i), address(b, i));
        for (; i + VECTOR_BYTES < last; i += VECTOR_BYTES) {
            const __m256i codes = round_codes(s, earlier);
            earlier = combine_codes(s, address(a, i + VECTOR_BYTES), address(b, i + VECTOR_BYTES));
            store_bytes(y + i, codes, 32);
        }
        store_bytes(y + i, round_codes(s, earlier), 32);
    }
    for (; s->method == FLOATS && i + (TOGETHER - 1) * VECTOR_BYTES < last;
         i += TOGETHER * VECTOR_BYTES) {
        __m256i results[TOGETHER];
        UNROLL
        for (size_t v = 0; v < TOGETHER; v++)
            results[v] = step_at(s, a, b, i + v * VECTOR_BYTES);
        UNROLL
        for (size_t v = 0; v < TOGETHER; v++)
            store_bytes(y + i + v * VECTOR_BYTES, results[v], 32);
    }
    for (; !has_stages(s) && i < last; i += VECTOR_BYTES)
        store_bytes(y + i, step_at(s, a, b, i), 32);
    store_bytes(y, head, 32);
    store_bytes(y + last, tail, 32);
}

/* Rows hold a vector or more. Along them the output is adjacent, and inputs are too or repeat. */
INLINE void map_rows(const qrt_map_args *m, const qrt_planes *planes, map_method method,
                     qrt_fn function, qrt_elem type, bool binary)
{
    const int32_t to_unsigned = type == QRT_I8 ? 128 : 0;
    const int32_t lowest = m->relu ? m->out_zero_point : -to_unsigned;
    const stepper s = {
        .method = method,
        .function = function,
        .type = type,
        .binary = binary,
        .scalar = splat(m->scalar),
        .floor = splat(m->relu ? 0 : -INFINITY),
        .factors = {splat(m->factors[0]), splat(m->factors[1])},
        .raised_zero_points = {splat(0x1p23f + (float)(m->zero_points[0] + to_unsigned)),
                               splat(0x1p23f + (float)(m->zero_points[1] + to_unsigned))},
        .out_zero_point = _mm256_set1_epi16((short)m->out_zero_point),
        .lowest = _mm256_set1_epi8((char)(method == CLAMP ? m->table[to_unsigned] : lowest)),
        .highest = _mm256_set1_epi8((char)(method == CLAMP ? m->table[255 - to_unsigned] : 0)),
        .table = m->table,
    };
    const qrt_planes p = *planes;
    const size_t size = type == QRT_F32 ? 4 : 1;
    for (size_t row = 0; row < p.rows; row++) {
        __m256i spread[2];
        const source a = source_of(&p.a, row, size, &spread[0]);
        const source b = binary ? source_of(&p.b, row, size, &spread[1]) : a;
        map_row(&s, plane_from(p.y, row, 0, size).data, a, b, p.columns * size);
    }
}

INLINE void map_code_rows(const qrt_map_args *m, const qrt_planes *p, map_method method)
{
    if (m->type == QRT_I8)
        map_rows(m, p, method, QRT_FN_COPY, QRT_I8, method == SUM || method == PRODUCT);
    else
        map_rows(m, p, method, QRT_FN_COPY, QRT_U8, method == SUM || method == PRODUCT);
}

#define FLOAT_ROWS(id, inputs)                                                                     \
    static void map_rows_##id(const qrt_map_args *m, const qrt_planes *p)                          \
    {                                                                                              \
        map_rows(m, p, FLOATS, QRT_FN_##id, QRT_F32, (inputs) == 2);                               \
    }
#define FLOAT_ROWS_NAME(id, inputs) map_rows_##id,
QRT_EVERY_FN(FLOAT_ROWS)

static void map_direct(const qrt_map_args *m, const qrt_planes *p)
{
    static void (*const floats[])(const qrt_map_args *,
                                  const qrt_planes *) = {QRT_EVERY_FN(FLOAT_ROWS_NAME)};
    if (m->method == FLOATS) {
        floats[m->function](m, p);
        if (m->relu && !m->binary) /* Too rare to pay for in every step. */
            map_rows_RELU(m, &(qrt_planes){p->rows, p->columns, p->y, p->y, p->y});
        return;
    }
    if (m->method == SUM)
        map_code_rows(m, p, SUM);
    else if (m->method == PRODUCT)
        map_code_rows(m, p, PRODUCT);
    else if (m->method == RESCALE)
        map_code_rows(m, p, RESCALE);
    else if (m->method == CLAMP)
        map_code_rows(m, p, CLAMP);
    else
        map_rows(m, p, TABLE, QRT_FN_COPY, QRT_U8, false);
}

static bool is_one_run(const qrt_plane *plane, size_t rows, size_t columns)
{
    return plane->column == 1 && (rows == 1 || plane->row == (ptrdiff_t)columns);
}

typedef struct packed {
    _Alignas(64) char bytes[PACKED_BYTES];
    const char *of; /* Where the contents came from. */
} packed;

/* Gives the tile's elements as one run of at least a vector. */
static qrt_plane pack(qrt_plane tile, size_t size, size_t rows, size_t columns, packed *buffer)
{
    const bool tiny = rows * columns * size < VECTOR_BYTES;
    if (!tiny && is_one_run(&tile, rows, columns))
        return tile;
    const qrt_plane run = {buffer->bytes, (ptrdiff_t)columns, 1};
    if (buffer->of == tile.data) /* The same row, repeated again. */
        return run;
    store_bytes(buffer->bytes, _mm256_setzero_si256(), 32);
    qrt_copy_plane_avx2(size, rows, columns, run, tile);
    buffer->of = tile.row ? NULL : tile.data;
    return run;
}

static void map_packed(const qrt_map_args *m, const qrt_planes *p, size_t size)
{
    packed a, b, y;
    /* A transposed input needs tiles that are tall enough. */
    const size_t room = PACKED_BYTES / size, tall = min_size(p->rows, 64 / size);
    const size_t width = min_size(p->columns, room / tall), height = room / width;
    for (size_t left = 0; left < p->columns; left += width) {
        a.of = b.of = NULL;
        for (size_t top = 0; top < p->rows; top += height) {
            const size_t rows = min_size(height, p->rows - top);
            const size_t columns = min_size(width, p->columns - left);
            const bool tiny = rows * columns * size < VECTOR_BYTES;
            const qrt_plane target = plane_from(p->y, top, left, size);
            const bool direct = !tiny && is_one_run(&target, rows, columns);
            qrt_planes run = {1, tiny ? VECTOR_BYTES / size : rows * columns,
                              .y = direct ? target : (qrt_plane){y.bytes, (ptrdiff_t)columns, 1}};
            run.a = pack(plane_from(p->a, top, left, size), size, rows, columns, &a);
            if (m->binary)
                run.b = pack(plane_from(p->b, top, left, size), size, rows, columns, &b);
            map_direct(m, &run);
            if (!direct)
                qrt_copy_plane_avx2(size, rows, columns, target, run.y);
        }
    }
}

void qrt_map_avx2(const qrt_map_args *args, const qrt_planes *planes)
{
    const size_t size = qrt_elem_bits(args->type) / 8;
    if (args->method == MOVE) {
        if (planes->y.data != planes->a.data)
            qrt_copy_plane_avx2(size, planes->rows, planes->columns, planes->y, planes->a);
    } else if (args->method == ORACLE) {
        qrt_map_scalar(args, planes);
    } else if (planes->columns * size >= VECTOR_BYTES && planes->y.column == 1 &&
               (size_t)(planes->a.column | planes->b.column) <= 1) {
        map_direct(args, planes);
    } else {
        map_packed(args, planes, size);
    }
}

/* Runs the float op on the value of every code, and gives the results by their input's byte. */
static void tabulate(qrt_map_args *m)
{
    _Alignas(32) float values[256];
    const int32_t signed_from = m->type == QRT_I8 ? 128 : 256;
    for (int32_t i = 0; i < 256; i += 8) {
        const int32_t first = (i < signed_from ? i : i - 256) - m->zero_points[0];
        const __m256i steps = _mm256_add_epi32(lane_numbers(), _mm256_set1_epi32(first));
        _mm256_store_ps(values + i, _mm256_cvtepi32_ps(steps) * splat(m->factors[0]));
    }
    const qrt_plane run = {(char *)values, 0, 1};
    m->method = FLOATS;
    map_direct(m, &(qrt_planes){1, 256, run, run, run});
    for (size_t i = 0; i < 256; i += 32) {
        __m256i codes[4];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            codes[v] = _mm256_add_epi32(
                round_steps(_mm256_load_ps(values + i + 8 * v) * splat(m->factors[1])),
                _mm256_set1_epi32(m->out_zero_point));
        store_bytes(m->table + i, narrow_to_bytes(codes, m->type), 32);
    }
}

static bool is_clamp(const uint8_t *table, qrt_elem type)
{
    const size_t least = type == QRT_I8 ? 128 : 0;
    const __m256i lowest = _mm256_set1_epi8((char)table[least]);
    const __m256i highest = _mm256_set1_epi8((char)table[255 - least]);
    __m256i bytes = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110,
                                       0x1F1E1D1C1B1A1918);
    __m256i differences = _mm256_setzero_si256();
    for (size_t i = 0; i < 256; i += 32, bytes = _mm256_add_epi8(bytes, _mm256_set1_epi8(32)))
        differences |= load_256(table + i) ^ at_most(at_least(bytes, lowest, type), highest, type);
    return _mm256_testz_si256(differences, differences);
}

void qrt_prepare_map_avx2(qrt_map_args *args)
{
    /* Larger factors could take a result past int32. */
    const float first = fabsf(args->factors[0]), second = fabsf(args->factors[1]);
    const bool fits = first <= 0x1p14f && (args->binary ? second : first * second) <= 0x1p14f;
    if (args->moves_bits || args->type == QRT_F32) {
        args->method = args->moves_bits ? MOVE : FLOATS;
    } else if (args->binary) {
        args->method = !fits ? ORACLE : args->function == QRT_FN_MUL ? PRODUCT : SUM;
    } else if (args->function == QRT_FN_COPY && fits) {
        args->method = RESCALE;
    } else {
        tabulate(args);
        args->method = is_clamp(args->table, args->type) ? CLAMP : TABLE;
        for (size_t row = 15; args->method == TABLE && row; row--) {
            uint8_t *at = args->table + 16 * row;
            if (row != 8)
                _mm_storeu_si128((__m128i_u *)at, load_128(at) ^ load_128(at - 16));
        }
    }
}
