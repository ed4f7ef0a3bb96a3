/* The elementwise ops, cat and stack. A work-item computes a piece: 16 adjacent bytes of a row. The
 * function is an argument, since the branch is uniform and the kernels are memory-bound, so one
 * program serves every op. */
#include "elements.cl"
#include "float_math.cl"

/* `second` is the second input, or else the scalar. */
INLINE float4 apply(uint function, uint swapped, float4 first, float4 second, float ceiling)
{
    const float4 a = swapped ? second : first, b = swapped ? first : second;
    switch (function) {
    case QRT_FN_ADD:
        return a + b;
    case QRT_FN_SUB:
        return a - b;
    case QRT_FN_MUL:
        return a * b;
    case QRT_FN_DIV:
        return divide(a, b);
    case QRT_FN_POW:
        return power(a, b);
    case QRT_FN_PRELU:
        return a > 0.0f ? a : a * b;
    case QRT_FN_MAXIMUM:
        return greater_of(a, b);
    case QRT_FN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case QRT_FN_CLAMP:
        return within(a, b, ceiling);
    case QRT_FN_SQUARE:
        return a * a;
    case QRT_FN_CUBE:
        return a * a * a;
    case QRT_FN_ABS:
        return fabs(a);
    case QRT_FN_EXP:
        return exponential_within(a, QRT_EXP_MIN, QRT_EXP_MAX);
    case QRT_FN_LOG:
        return logarithm(a);
    case QRT_FN_LOG1P:
        return logarithm_of_one_plus(a);
    case QRT_FN_SQRT:
        return square_root(a);
    case QRT_FN_RSQRT:
        return divide(1.0f, square_root(a));
    case QRT_FN_SIGMOID:
        return divide(1.0f, 1.0f + exponential(-a));
    case QRT_FN_TANH:
        return hyperbolic_tangent(a);
    case QRT_FN_SIN:
    case QRT_FN_COS:
        return sine(a, function == QRT_FN_COS);
    case QRT_FN_GELU:
        return gelu(a);
    case QRT_FN_GELU_TANH:
        return times_sigmoid(a, a * fused(a * a, QRT_GELU_K3, QRT_GELU_K1));
    case QRT_FN_SILU:
        return times_sigmoid(a, a);
    case QRT_FN_HARDSWISH:
        return a * hard_sigmoid(a);
    case QRT_FN_HARDSIGMOID:
        return hard_sigmoid(a);
    default:
        return a;
    }
}

/* A loop is (length, strides of y, a and b), with strides in bytes. Loop 0 runs along a row. */
typedef struct loop_nest {
    long4 loops[9];
} loop_nest;

/* Gives (elements left in the row, offsets of y, a and b) for one piece of a row. */
INLINE long4 locate(ulong piece, uint lanes, ulong pieces_per_row, uint rank, const loop_nest *nest)
{
    ulong rest = rank > 1 ? quotient(piece, pieces_per_row) : 0;
    const long column = (long)(piece - rest * pieces_per_row) * lanes;
    long4 at = column * nest->loops[0];
    UNROLL for (uint i = 1; i < 9; i++)
    {
        if (i < rank) {
            const ulong length = (ulong)nest->loops[i].x;
            const ulong outer = i + 1 < rank ? quotient(rest, length) : 0;
            at += (long)(rest - outer * length) * nest->loops[i];
            rest = outer;
        }
    }
    at.x = nest->loops[0].x - column;
    return at;
}

/* `count` elements of `size` bytes, `step` bytes apart. One access where they allow it. */
INLINE uint4 load_piece(__global const uchar *buffer, long at, long step, uint count, uint size)
{
    if (step == size && count * size == 16 && !(at & 15))
        return *(__global const uint4 *)(buffer + at);
    if (!step)
        return size == 4 ? *(__global const uint *)(buffer + at) : buffer[at] * 0x01010101u;
    uint4 words = 0;
    for (uint j = 16 / size; j--;) {
        __global const uchar *element = buffer + at + min(j, count - 1) * step;
        words = size == 4 ? (uint4)(*(__global const uint *)element, words.xyz)
                          : words << 8 | (uint4)(*element, words.xyz >> 24);
    }
    return words;
}

INLINE void store_piece(__global uchar *buffer, long at, long step, uint count, uint size,
                        uint4 words)
{
    if (step == size && count * size == 16 && !(at & 15)) {
        *(__global uint4 *)(buffer + at) = words;
        return;
    }
    for (uint j = 0; j < count; j++, at += step) {
        if (size == 4)
            *(__global uint *)(buffer + at) = words.x;
        else
            buffer[at] = (uchar)words.x;
        words = size == 4 ? words.yzwx : words >> 8 | words.yzwx << 24;
    }
}

#define PASS_PARAMETERS                                                                            \
    __global uchar *y, __global const uchar *a, __global const uchar *b, long4 origins,            \
        ulong pieces, ulong pieces_per_row, uint rank, loop_nest nest, uint function, uint binary, \
        uint swapped, uint relu, float4 constants, int4 points

/* `constants` is (factors, scalar, ceiling). */
KERNEL map_words(PASS_PARAMETERS)
{
    if (get_global_id(0) >= pieces)
        return;
    const long4 at = origins + locate(get_global_id(0), 4, pieces_per_row, rank, &nest);
    const long4 steps = nest.loops[0];
    const uint count = (uint)min(at.x, 4L);
    uint4 words = load_piece(a, at.z, steps.z, count, 4);
    if (function != QRT_FN_COPY || relu) {
        const float4 first = as_float4(words);
        const float4 second =
            binary ? as_float4(load_piece(b, at.w, steps.w, count, 4)) : constants.zzzz;
        const float4 values = apply(function, swapped, first, second, constants.w);
        words = as_uint4(relu ? rectify(values) : values);
    }
    store_piece(y, at.y, steps.y, count, 4, words);
}

/* The kernels below see int8 as uint8: `points` is (zero points of a, b and y, the bits that flip
 * a word of codes), all moved by 128. */

INLINE float4 centered_codes(uint4 codes, int zero_point)
{
    return as_float4((codes & 0xFF) + (uint)(ROUNDER_BITS - zero_point)) - ROUNDER;
}

INLINE uint4 codes_of(float4 values, int zero_point, uint relu)
{
    const float4 steps =
        fmin(fmax(select(values, (float4)0.0f, isnan(values)), relu ? 0.0f : (float)-zero_point),
             (float)(255 - zero_point));
    return as_uint4(steps + ROUNDER) + (uint)(zero_point - ROUNDER_BITS);
}

/* A sum or a product of codes, or a plain copy. */
KERNEL map_bytes(PASS_PARAMETERS)
{
    if (get_global_id(0) >= pieces)
        return;
    const long4 at = origins + locate(get_global_id(0), 16, pieces_per_row, rank, &nest);
    const long4 steps = nest.loops[0];
    const uint count = (uint)min(at.x, 16L), flip = (uint)points.w;
    uint4 words = load_piece(a, at.z, steps.z, count, 1);
    if (binary) {
        const uint4 first = words ^ flip, second = load_piece(b, at.w, steps.w, count, 1) ^ flip;
        words = flip;
        UNROLL for (uint shift = 0; shift < 32; shift += 8)
        {
            const float4 p = centered_codes(first >> shift, points.x),
                         q = centered_codes(second >> shift, points.y);
            const float4 values = function == QRT_FN_MUL ? p * q * constants.x
                                                         : fma(p, constants.xxxx, q * constants.y);
            words ^= codes_of(values, points.z, relu) << shift;
        }
    }
    store_piece(y, at.y, steps.y, count, 1, words);
}

/* Every unary op on codes. A group fills the table, which costs a few values per work-item. */
KERNEL map_by_table(PASS_PARAMETERS)
{
    __local uchar table[256];
    LOOP for (uint i = get_local_id(0); i < 64; i += GROUP_SIZE)
    {
        const uint4 bytes = 4 * i + (uint4)(0, 1, 2, 3);
        const float4 values = centered_codes(bytes ^ (uint)points.w, points.x) * constants.x;
        const float4 results =
            apply(function, swapped, values, constants.z, constants.w) * constants.y;
        vstore4(convert_uchar4(codes_of(results, points.z, relu) ^ (uint)points.w), i, table);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(0) >= pieces)
        return;
    const long4 at = origins + locate(get_global_id(0), 16, pieces_per_row, rank, &nest);
    const long4 steps = nest.loops[0];
    const uint count = (uint)min(at.x, 16L);
    const uint4 codes = load_piece(a, at.z, steps.z, count, 1);
    uint4 words = 0;
    UNROLL for (uint shift = 0; shift < 32; shift += 8)
    {
        const uint4 index = codes >> shift & 0xFF;
        words |= (uint4)(table[index.x], table[index.y], table[index.z], table[index.w]) << shift;
    }
    store_piece(y, at.y, steps.y, count, 1, words);
}

INLINE ulong floor_divide(long a, long b)
{
    if (b == 0 || b == -1) /* Either could trap. */
        return -(ulong)a;
    const long cut = a / b;
    return (ulong)(cut - (cut * b != a && (a ^ b) < 0));
}

#ifdef FLOAT64
INLINE double apply_to_doubles(uint function, double a, double b)
{
    switch (function) {
    case QRT_FN_ADD:
        return a + b;
    case QRT_FN_SUB:
        return a - b;
    case QRT_FN_MUL:
        return a * b;
    case QRT_FN_DIV:
        return a / b;
    case QRT_FN_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case QRT_FN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    }
    const double rest = fmod(a, b);
    const bool steps_down = rest != 0 && (rest < 0) != (b < 0);
    if (function == QRT_FN_REMAINDER)
        return rest + (steps_down ? b : 0);
    const double whole = rint((a - rest) / b) - (steps_down ? 1 : 0);
    return b == 0 ? a / b : whole == 0 ? copysign(0.0, a / b) : whole;
}
#endif

/* Float32 is only compared. An int32 has been widened, so a shift needs no limit of its own. */
INLINE ulong apply_to_elements(uint function, uint type, long a, long b)
{
#ifdef FLOAT64
    if (function < QRT_FN_EQ)
        return as_ulong(apply_to_doubles(function, as_double(a), as_double(b)));
    const bool less = as_double(a) < as_double(b), equal = as_double(a) == as_double(b);
#else
    const bool less = type == F32 ? as_float((int)a) < as_float((int)b) : a < b;
    const bool equal = type == F32 ? as_float((int)a) == as_float((int)b) : a == b;
#endif
    switch (function) {
    case QRT_FN_ADD:
        return (ulong)a + (ulong)b;
    case QRT_FN_SUB:
        return (ulong)a - (ulong)b;
    case QRT_FN_MUL:
        return (ulong)a * (ulong)b;
    case QRT_FN_MAXIMUM:
        return (ulong)max(a, b);
    case QRT_FN_MINIMUM:
        return (ulong)min(a, b);
    case QRT_FN_REMAINDER:
        return (ulong)a - floor_divide(a, b) * (ulong)b;
    case QRT_FN_FLOOR_DIVIDE:
        return floor_divide(a, b);
    case QRT_FN_BITWISE_AND:
        return (ulong)(a & b);
    case QRT_FN_BITWISE_OR:
        return (ulong)(a | b);
    case QRT_FN_BITWISE_XOR:
        return (ulong)(a ^ b);
    case QRT_FN_BITWISE_NOT:
        return (ulong)~a;
    case QRT_FN_SHIFT_LEFT:
        return (ulong)b < 64 ? (ulong)a << b : 0;
    case QRT_FN_SHIFT_RIGHT:
        return (ulong)(a >> min((ulong)b, 63UL));
    case QRT_FN_EQ:
        return equal;
    case QRT_FN_NE:
        return !equal;
    case QRT_FN_LT:
        return less;
    case QRT_FN_LE:
        return less || equal;
    case QRT_FN_AND:
        return a && b;
    default:
        return a || b;
    }
}

/* Integers, float64, comparisons and "where", one element to a work-item. The condition has a nest
 * of its own, where it stands for y. */
KERNEL map_elements(PASS_PARAMETERS, uint type, __global const uchar *condition, ulong condition_at,
                    loop_nest condition_nest, __global uint *records, ulong record)
{
    if (get_global_id(0) >= pieces)
        return;
    const long4 at = origins + locate(get_global_id(0), 1, pieces_per_row, rank, &nest);
    if (function == QRT_FN_WHERE) {
        const long within_mask =
            locate(get_global_id(0), 1, pieces_per_row, rank, &condition_nest).y;
        __global const uchar *chosen =
            condition[(long)condition_at + within_mask] ? a + at.z : b + at.w;
        store_element(y + at.y, type, (ulong)load_element(chosen, type == B8 ? U8 : type));
        return;
    }
    const long first = load_element(a + at.z, type);
    const long second = function == QRT_FN_BITWISE_NOT ? 0 : load_element(b + at.w, type);
    if (!second && type != F64 && (function == QRT_FN_REMAINDER || function == QRT_FN_FLOOR_DIVIDE))
        atomic_or(records + record, 1);
    store_element(
        y + at.y, function >= QRT_FN_EQ ? B8 : type,
        apply_to_elements(function, type, swapped ? second : first, swapped ? first : second));
}

/* x is [outer][length] runs and y is [outer][count]. A work-item moves `size` bytes of a run. */
KERNEL select_runs(__global const uchar *restrict x, ulong x_at,
                   __global const uint *restrict indices, ulong indices_at, uint wide,
                   __global uchar *restrict y, ulong y_at, ulong pieces, ulong pieces_per_run,
                   uint size, ulong length, ulong count, __global uint *restrict records,
                   ulong record)
{
    const ulong piece = get_global_id(0);
    if (piece >= pieces)
        return;
    const ulong run = quotient(piece, pieces_per_run), outer = quotient(run, count),
                i = run - outer * count;
    indices += indices_at;
    const ulong index = (ulong)(wide ? ((__global const long *)indices)[i] : (long)(int)indices[i]);
    if (index >= length) {
        atomic_or(records + record, 1);
        return;
    }
    x += x_at + ((outer * length + index - run) * pieces_per_run + piece) * size;
    y += y_at + piece * size;
    if (size == 16)
        *(__global uint4 *)y = *(__global const uint4 *)x;
    else if (size == 4)
        *(__global uint *)y = *(__global const uint *)x;
    else
        *y = *x;
}
