/* Pooling. A work-item makes four adjacent channels of a pixel when channels come last and allow
 * it, and one value otherwise. Either way, neighbours read adjacent memory. */

/* `w` is (side, count, kernel, stride, padding, dilation). Gives the window's first position and
 * its end, with the padding. */
INLINE int2 window(int8 w, uint index)
{
    if (!w.s2)
        return (int2)((int)quotient((ulong)index * w.s0, w.s1),
                      (int)quotient((ulong)(index + 1) * w.s0 + w.s1 - 1, w.s1));
    const int begin = (int)index * w.s3 - w.s4;
    return (int2)(begin, min(begin + w.s2 * w.s5, w.s0 + w.s4));
}

/* The part of a window that lies in the image. */
INLINE int2 inside(int8 w, int2 span)
{
    if (span.x < 0)
        span.x += (w.s5 - 1 - span.x) / w.s5 * w.s5;
    return (int2)(span.x, min(span.y, w.s0));
}

/* The tensors are [outer][height][width][inner], and `inner` counts a work-item's lanes as one.
 * `options` is (average, exclude padding, divisor, lanes). `points` is (zero points of x and y, the
 * bit that flips int8 to uint8), moved by 128 for int8. */
#define POOL_PARAMETERS                                                                            \
    __global const uchar *restrict x, ulong x_at, __global uchar *restrict y, ulong y_at,          \
        ulong items, ulong inner, int8 down, int8 across, int4 options, int4 points, float factor

typedef struct task {
    ulong origin; /* The offset of pixel (0, 0), in units of a work-item's channels. */
    int2 rows, columns;
    int count;
    float divisor;
} task;

INLINE task task_of(ulong item, ulong inner, int8 down, int8 across, int4 options)
{
    const ulong pixel = quotient(item, inner), line = quotient(pixel, across.s1);
    const ulong outer = quotient(line, down.s1);
    const int2 rows = window(down, (uint)(line - outer * down.s1));
    const int2 columns = window(across, (uint)(pixel - line * across.s1));
    task t = {outer * down.s0 * across.s0 * inner + item - pixel * inner, inside(down, rows),
              inside(across, columns)};
    t.count = (int)((uint)(t.rows.y - t.rows.x) * (uint)(t.columns.y - t.columns.x));
    const int padded = (int)((uint)(rows.y - rows.x) * (uint)(columns.y - columns.x));
    t.divisor = (float)(options.z ? options.z : options.y ? t.count : padded);
    return t;
}

KERNEL pool_floats(POOL_PARAMETERS)
{
    const ulong item = get_global_id(0);
    if (item >= items)
        return;
    const task t = task_of(item, inner, down, across, options);
    __global const float *values = (__global const float *)(x + x_at);
    float4 result = options.x ? 0.0f : -INFINITY;
    for (int j = t.columns.x; j < t.columns.y; j += across.s5) {
        float4 column_sum = 0.0f;
        for (int i = t.rows.x; i < t.rows.y; i += down.s5) {
            const ulong at = t.origin + ((ulong)i * across.s0 + j) * inner;
            const float4 value =
                options.w == 4 ? ((__global const float4 *)values)[at] : (float4)(values[at]);
            if (options.x)
                column_sum += value;
            else
                result = select(result, value, (value > result) | isnan(value));
        }
        if (options.x)
            result += column_sum;
    }
    if (options.x)
        result = (float4)(DIVIDE(result.x, t.divisor), DIVIDE(result.y, t.divisor),
                          DIVIDE(result.z, t.divisor), DIVIDE(result.w, t.divisor));
    else
        result = select(result, (float4)0.0f, result == 0.0f);
    if (options.w == 4)
        ((__global float4 *)(y + y_at))[item] = result;
    else
        ((__global float *)(y + y_at))[item] = result.x;
}

KERNEL pool_bytes(POOL_PARAMETERS)
{
    const ulong item = get_global_id(0);
    if (item >= items)
        return;
    const task t = task_of(item, inner, down, across, options);
    int4 result = 0;
    for (int i = t.rows.x; i < t.rows.y; i += down.s5)
        for (int j = t.columns.x; j < t.columns.y; j += across.s5) {
            const ulong at = t.origin + ((ulong)i * across.s0 + j) * inner;
            const uint word =
                options.w == 4 ? ((__global const uint *)(x + x_at))[at] : x[x_at + at];
            const int4 codes = convert_int4(as_uchar4(word)) ^ points.z;
            result = options.x ? result + codes : max(result, codes);
        }
    if (options.x) {
        const float4 values =
            convert_float4(result - t.count * points.x) * DIVIDE(factor, t.divisor);
        result =
            (int4)(narrow_code(values.x, points.y, 0, 255), narrow_code(values.y, points.y, 0, 255),
                   narrow_code(values.z, points.y, 0, 255),
                   narrow_code(values.w, points.y, 0, 255));
    }
    const uint word = as_uint(convert_uchar4(result ^ points.z));
    if (options.w == 4)
        ((__global uint *)(y + y_at))[item] = word;
    else
        y[y_at + item] = (uchar)word;
}
