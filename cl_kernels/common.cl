/* Starts every program. The host defines GROUP_SIZE, EXACT_DIVIDE where the device has it, and
 * FLOAT64 for the ops on that dtype alone, so that the others' kernels stay small. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define LOOP _Pragma("unroll 1")
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

/* For the headers shared with the host. */
typedef uint uint32_t;
typedef ulong uint64_t;

/* The values of qrt_dtype. */
#define F32 1
#define F16 2
#define BF16 3
#define F64 4
#define U8 5
#define I8 6
#define I32 7
#define I64 8
#define U4 9
#define U2 10
#define B8 11

#include "rounding.cl"

/* Drivers count work-items in 32 bits, so the host cuts a long range into launches of LAUNCH_ITEMS,
 * and numbers those in the second dimension. To a kernel they look like one range, except
 * that get_global_size() is of one launch: kernels that stride by it have far fewer work-items. */
#ifdef LAUNCH_ITEMS
INLINE ulong item_in_range(void)
{
    return (ulong)get_global_id(1) * LAUNCH_ITEMS + get_global_id(0);
}

INLINE ulong group_in_range(void)
{
    return (ulong)get_global_id(1) * (LAUNCH_ITEMS / (uint)get_local_size(0)) + get_group_id(0);
}

#undef get_global_id
#undef get_group_id
#define get_global_id(dimension) item_in_range()
#define get_group_id(dimension) group_in_range()
#endif

/* Adding this rounds a small float to an integer, and leaves it in the low bits. GPUs add several
 * times faster than they convert. */
#define ROUNDER 12582912.0f
#define ROUNDER_BITS 0x4B400000

/* GPUs divide 64-bit integers several times more slowly. */
INLINE ulong quotient(ulong a, ulong b)
{
    return (a | b) >> 32 ? a / b : (uint)a / (uint)b;
}

/* NaN gives `low`. */
INLINE float limit(float value, float low, float high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* clamp(rint(value) + zero_point) for 8-bit codes. `value` is not NaN. */
INLINE int narrow_code(float value, int zero_point, int lowest, int highest)
{
    const float steps =
        fmin(fmax(value, (float)(lowest - zero_point)), (float)(highest - zero_point));
    return as_int(steps + ROUNDER) + (zero_point - ROUNDER_BITS);
}

INLINE float zero_if_nan(float value)
{
    return isnan(value) ? 0.0f : value;
}

INLINE float from_half(uint bits)
{
    const ushort word = (ushort)bits;
    return vload_half(0, (const half *)&word);
}

/* Devices differ in the NaN that they store, so it is spelled out. */
INLINE ushort to_half(float value)
{
    ushort word;
    vstore_half_rte(value, 0, (half *)&word);
    const uint bits = as_uint(value);
    return isnan(value) ? (ushort)((bits >> 16 & 0x8000) | 0x7E00 | (bits >> 13 & 0x3FF)) : word;
}

INLINE ushort to_bfloat(float value)
{
    const uint bits = as_uint(value);
    return (ushort)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* Element `i` of an int32 or int64 array. Anything negative or past int32 gives 2^31 or more. */
INLINE uint load_position(__global const uint *restrict words, uint wide, uint i)
{
    if (!wide)
        return words[i];
    const uint2 halves = ((__global const uint2 *)words)[i];
    return halves.y ? UINT_MAX : halves.x;
}
