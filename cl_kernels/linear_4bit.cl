/* A linear layer with 4-bit weights. docs/4-bit-layers.md has the formula, and ops/linear_4bit.h
 * the layout of the weights. `constants` holds the bias, and then any input scales and shifts. */
#include "dot_bytes.cl"
#include "linear_4bit_layout.h"

/* The integer sums of this many groups are found side by side, and then added in order. */
#define SLOTS 16

INLINE float input_at(const qrt_cl_4bit_call *call, __global const float *x,
                      __global const float *constants, uint k)
{
    if (k >= call->inputs)
        return 0;
    constants += call->outputs + k;
    return call->maps_inputs ? fma(x[k], constants[0], constants[call->inputs]) : x[k];
}

/* A work-item quantizes one group of a row. It writes the int8 codes, their scale, and the scale
 * times the sum of the codes. */
KERNEL quantize_groups(qrt_cl_4bit_call call, __global const float *restrict x,
                       __global const float *restrict constants, __global uint *restrict coded)
{
    const ulong id = get_global_id(0), row = quotient(id, call.groups);
    if (row >= call.rows)
        return;
    const uint first = (uint)(id - row * call.groups) * call.group_size,
               words = call.group_size / 4;
    x += call.x_at + row * call.inputs;
    coded += id * (words + 2);
    uint most = as_uint(0x1p-100f);
    for (uint j = 0; j < call.group_size; j++)
        most = max(most, as_uint(fabs(input_at(&call, x, constants, first + j))));
    const bool is_finite = most < as_uint(INFINITY);
    const float inverse = DIVIDE(127.0f, as_float(most));
    int total = 0;
    for (uint i = 0; i < words; i++) {
        uint word = 0;
        for (uint byte = 0; byte < 4 && is_finite; byte++) {
            const int code =
                (int)rint(input_at(&call, x, constants, first + 4 * i + byte) * inverse);
            word |= (uint)(code & 255) << 8 * byte;
            total += code;
        }
        coded[i] = word;
    }
    const float step = is_finite ? DIVIDE(as_float(most), 127.0f) : NAN;
    coded[words] = as_uint(step);
    coded[words + 1] = as_uint((float)total * step);
}

/* A work-group computes ROWS rows of a strip of outputs. Neighbouring work-groups share a strip's
 * weights, which then come from the cache. */
KERNEL multiply_4bit(qrt_cl_4bit_call call, __global const uint2 *restrict coded,
                     __global const uint *restrict weights,
                     __global const float *restrict constants,
                     __global const float *restrict residual, __global float *restrict y)
{
    __local float sums[SLOTS][ROWS][QRT_4BIT_STRIP], results[ROWS][QRT_4BIT_STRIP];
    __local float2 weight_params[SLOTS][QRT_4BIT_STRIP], row_params[SLOTS][ROWS];
    const uint item = get_local_id(0), tiles = (call.rows + ROWS - 1) / ROWS;
    const uint strip = quotient(get_group_id(0), tiles), words = call.group_size / 8;
    const uint first_row = (get_group_id(0) - (ulong)strip * tiles) * ROWS;
    for (uint i = item; i < ROWS * QRT_4BIT_STRIP; i += GROUP_SIZE)
        results[i / QRT_4BIT_STRIP][i % QRT_4BIT_STRIP] =
            constants[min(strip * QRT_4BIT_STRIP + i % QRT_4BIT_STRIP, call.outputs - 1)];
    LOOP for (uint first = 0; first < call.groups; first += SLOTS)
    {
        const uint slots = min((uint)SLOTS, call.groups - first);
        for (uint i = item; i < slots * QRT_4BIT_STRIP; i += GROUP_SIZE) {
            const uint slot = i / QRT_4BIT_STRIP, column = i % QRT_4BIT_STRIP, group = first + slot;
            __global const uint *w =
                weights + ((ulong)strip * call.groups + group) * (words + 2) * QRT_4BIT_STRIP +
                column;
            uint at[ROWS];
            int exact[ROWS];
            UNROLL
            for (uint r = 0; r < ROWS; r++) {
                at[r] = (min(first_row + r, call.rows - 1) * call.groups + group) * (words + 1);
                exact[r] = 0;
            }
            for (uint word = 0; word < words; word++, w += QRT_4BIT_STRIP) {
                const uint nibbles = *w;
                UNROLL
                for (uint r = 0; r < ROWS; r++) {
                    const uint2 codes = coded[at[r] + word];
                    exact[r] = dot_bytes(nibbles & 0x0F0F0F0F, codes.x, exact[r]);
                    exact[r] = dot_bytes(nibbles >> 4 & 0x0F0F0F0F, codes.y, exact[r]);
                }
            }
            weight_params[slot][column] = as_float2((uint2)(w[0], w[QRT_4BIT_STRIP]));
            UNROLL
            for (uint r = 0; r < ROWS; r++) {
                sums[slot][r][column] = exact[r];
                if (column == r)
                    row_params[slot][r] = as_float2(coded[at[r] + words]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = item; i < ROWS * QRT_4BIT_STRIP; i += GROUP_SIZE) {
            const uint r = i / QRT_4BIT_STRIP, column = i % QRT_4BIT_STRIP;
            float value = results[r][column];
            for (uint slot = 0; slot < slots; slot++) {
                const float2 w = weight_params[slot][column], x = row_params[slot][r];
                value = fma(w.y, x.y, fma(sums[slot][r][column], w.x * x.x, value));
            }
            results[r][column] = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (uint i = item; i < ROWS * QRT_4BIT_STRIP; i += GROUP_SIZE) {
        const uint row = first_row + i / QRT_4BIT_STRIP;
        const uint output = strip * QRT_4BIT_STRIP + i % QRT_4BIT_STRIP;
        if (row >= call.rows || output >= call.outputs)
            continue;
        const ulong at = (ulong)row * call.outputs + output;
        float value = results[i / QRT_4BIT_STRIP][i % QRT_4BIT_STRIP];
        if (call.has_residual)
            value += residual[call.residual_at + at];
        y[call.y_at + at] = call.relu && value < 0 ? 0.0f : value;
    }
}
