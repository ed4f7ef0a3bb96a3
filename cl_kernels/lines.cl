/* Reductions, cumsum, softmax and layer_norm. x is [outer][length][inner], and a line is the
 * `length` values along the reduced axis. `shape` is (length, inner, the stride of outer, the
 * stride of length), and `total` is a qrt_total. Neighbouring work-items take neighbouring
 * lines. */
#include "elements.cl"
#include "float_math.cl"

INLINE long line_start(ulong line, long4 shape)
{
    const ulong outer = quotient(line, (ulong)shape.y);
    return (long)outer * (shape.z - shape.y) + (long)line;
}

/* Four values from position `i`. Those past the end are `padding`. */
INLINE float4 load_four(__global const float *x, long i, long length, long step, float padding)
{
    return (float4)(i < length ? x[i * step] : padding,
                    i + 1 < length ? x[(i + 1) * step] : padding,
                    i + 2 < length ? x[(i + 2) * step] : padding,
                    i + 3 < length ? x[(i + 3) * step] : padding);
}

/* A least value is the negated greatest of the negated values. */
INLINE float identity_of(uint total)
{
    return total >= QRT_TOTAL_GREATEST ? -INFINITY : 0.0f;
}

INLINE float4 join(uint total, float4 a, float4 b)
{
    return total >= QRT_TOTAL_GREATEST ? greater_of(a, b) : a + b;
}

INLINE float4 take(uint total, float4 lanes, float4 x)
{
    if (total == QRT_TOTAL_NORM_2)
        return fma(x, x, lanes);
    return join(total, lanes,
                total == QRT_TOTAL_NORM_1  ? fabs(x)
                : total == QRT_TOTAL_LEAST ? -x
                                           : x);
}

/* Reduces the block that starts at position `i` of a line. */
INLINE float total_block(uint total, __global const float *x, long i, long length, long step)
{
    const float padding = total == QRT_TOTAL_LEAST ? INFINITY : identity_of(total);
    float4 low = identity_of(total), high = low;
    LOOP for (const long end = min(length, i + QRT_TOTAL_BLOCK); i < end; i += 8)
    {
        low = take(total, low, load_four(x, i, length, step, padding));
        high = take(total, high, load_four(x, i + 4, length, step, padding));
    }
    const float4 pairs = join(total, (float4)(low.even, high.even), (float4)(low.odd, high.odd));
    const float4 halves = join(total, pairs.xzxz, pairs.ywyw);
    return join(total, halves.xxxx, halves.yyyy).x;
}

INLINE float total_line(uint total, __global const float *x, long length, long step)
{
    float all = identity_of(total);
    LOOP for (long i = 0; i < length; i += QRT_TOTAL_BLOCK) all =
        join(total, all, total_block(total, x, i, length, step)).x;
    return all;
}

INLINE long load_integer(__global const uchar *x, long i, uint type)
{
    return load_element(x + i * bytes_of(type), type);
}

INLINE void store_integer(__global uchar *y, long i, uint type, ulong value)
{
    store_element(y + i * bytes_of(type), type, value);
}

/* For integers and float64, as their bits. An extreme starts from a value of its line. */
INLINE long join_elements(uint total, long all, long x)
{
#ifdef FLOAT64
    const double a = as_double(all), b = as_double(x);
    if (total == QRT_TOTAL_SUM)
        return as_long(a + b);
    return as_long(((total == QRT_TOTAL_LEAST ? b < a : b > a) || isnan(b) ? b : a) + 0.0);
#else
    if (total == QRT_TOTAL_SUM)
        return (long)((ulong)all + (ulong)x);
    return total == QRT_TOTAL_LEAST ? min(all, x) : max(all, x);
#endif
}

INLINE ulong total_elements(uint total, uint type, __global const uchar *x, long at, long count,
                            long step)
{
    long all = total == QRT_TOTAL_SUM ? 0 : load_integer(x, at, type);
    for (long i = 0; i < count; i++)
        all = join_elements(total, all, load_integer(x, at + i * step, type));
    return (ulong)all;
}

/* The same for one block, where a float64 sum has its lanes. */
INLINE ulong total_element_block(uint total, uint type, __global const uchar *x, long at,
                                 long count, long step)
{
#ifdef FLOAT64
    if (total == QRT_TOTAL_SUM) {
        double s[8];
        UNROLL for (int lane = 0; lane < 8; lane++) s[lane] = as_double(
            total_elements(total, type, x, at + lane * step, (count + 7 - lane) / 8, 8 * step));
        return as_ulong(((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7])));
    }
#endif
    return total_elements(total, type, x, at, count, step);
}

INLINE float conclude(uint total, float all, long length)
{
    if (total >= QRT_TOTAL_GREATEST)
        return (total == QRT_TOTAL_LEAST ? -all : all) + 0.0f;
    return total == QRT_TOTAL_MEAN     ? DIVIDE(all, (float)length)
           : total == QRT_TOTAL_NORM_2 ? ROOT(all)
                                       : all;
}

#define LINES_PARAMETERS                                                                           \
    __global const uchar *x, ulong x_at, __global uchar *y, ulong y_at, ulong lines, long4 shape,  \
        uint type

/* A work-item takes one block of a line. With several, y is [blocks][lines], for join_blocks(). */
KERNEL reduce_blocks(LINES_PARAMETERS, uint total, ulong blocks)
{
    const ulong item = get_global_id(0), block = quotient(item, lines);
    if (block >= blocks)
        return;
    const long first = (long)block * QRT_TOTAL_BLOCK, at = line_start(item - block * lines, shape);
    if (type == F32) {
        const float all =
            total_block(total, (__global const float *)(x + x_at) + at, first, shape.x, shape.w);
        ((__global float *)(y + y_at))[item] = blocks > 1 ? all : conclude(total, all, shape.x);
        return;
    }
    const long count = block + 1 < blocks ? QRT_TOTAL_BLOCK : shape.x - first;
    store_integer(y + y_at, (long)item, type,
                  total_element_block(total, type, x + x_at, at + first * shape.w, count, shape.w));
}

KERNEL join_blocks(LINES_PARAMETERS, uint total, ulong blocks)
{
    const ulong line = get_global_id(0);
    if (line >= lines)
        return;
    if (type != F32) {
        store_integer(y + y_at, (long)line, type,
                      total_elements(total, type, x + x_at, (long)line, (long)blocks, (long)lines));
        return;
    }
    float all = identity_of(total);
    for (ulong i = line; i < blocks * lines; i += lines)
        all = join(total, all, ((__global const float *)(x + x_at))[i]).x;
    ((__global float *)(y + y_at))[line] = conclude(total, all, shape.x);
}

KERNEL cumsum(LINES_PARAMETERS)
{
    if (get_global_id(0) >= lines)
        return;
    float running = 0.0f;
    ulong sum = 0;
    for (long i = 0, at = line_start(get_global_id(0), shape); i < shape.x; i++, at += shape.w) {
        const long element = load_integer(x + x_at, at, type);
        running += as_float((int)element);
        sum = (ulong)join_elements(QRT_TOTAL_SUM, (long)sum, element);
        store_integer(y + y_at, at, type, type == F32 ? as_uint(running) : sum);
    }
}

KERNEL softmax(LINES_PARAMETERS)
{
    if (get_global_id(0) >= lines)
        return;
    const long at = line_start(get_global_id(0), shape), step = shape.w;
    __global const float *from = (__global const float *)(x + x_at) + at;
    __global float *to = (__global float *)(y + y_at) + at;
    const float greatest = total_line(QRT_TOTAL_GREATEST, from, shape.x, step);
    LOOP for (long i = 0; i < shape.x; i++)
    {
        const float below = from[i * step] - greatest;
        to[i * step] = below < -QRT_EXP_LIMIT ? 0.0f : exponential(below).x;
    }
    const float inverse = DIVIDE(1.0f, total_line(QRT_TOTAL_SUM, to, shape.x, step));
    LOOP for (long i = 0; i < shape.x; i++) to[i * step] *= inverse;
}

/* `given` has a bit for the weight and one for the bias. */
KERNEL layer_norm(LINES_PARAMETERS, __global const float *weight, ulong weight_at,
                  __global const float *bias, ulong bias_at, uint given, float eps)
{
    if (get_global_id(0) >= lines)
        return;
    const long length = shape.x, at = (long)get_global_id(0) * length;
    __global const float *from = (__global const float *)(x + x_at) + at;
    __global float *to = (__global float *)(y + y_at) + at;
    const float mean = DIVIDE(total_line(QRT_TOTAL_SUM, from, length, 1), (float)length);
    LOOP for (long i = 0; i < length; i++) to[i] = from[i] - mean;
    const float variance = DIVIDE(total_line(QRT_TOTAL_NORM_2, to, length, 1), (float)length);
    const float inverse = DIVIDE(1.0f, ROOT(variance + eps));
    LOOP for (long i = 0; i < length; i++) to[i] =
        fma(to[i] * inverse, given & 1 ? weight[weight_at + i] : 1.0f,
            given & 2 ? bias[bias_at + i] : 0.0f);
}
