/* A recurrent layer in one launch. A work-group takes all the steps of one sample, whose states
 * stay in the last rows of the result. With CODES, the weights are int8. */
#include "../cpu_kernels/cells.h"
#include "elements.cl"
#include "float_math.cl"

#ifdef CODES
typedef char weight;
#else
typedef float weight;
#endif

#define EACH(i, begin, end)                                                                        \
    LOOP for (uint i = (begin) + get_local_id(0); i < (end); i += GROUP_SIZE)

/* Weights lie as [hidden][width]. `factors` holds the alpha and then the beta of each column. */
typedef struct layer {
    __global const weight *weights;
    __global const float *factors;
    uint hidden, width;
} layer;

/* Quantizes a row as dynamic_linear does. Gives its scale, and its codes less their zero point. */
INLINE float quantize_row(__global const float *row, uint count, __global int *steps)
{
    float least = 0.0f, greatest = 0.0f;
    bool is_finite = true;
    LOOP for (uint k = 0; k < count; k++)
    {
        least = fmin(least, row[k]);
        greatest = fmax(greatest, row[k]);
        is_finite &= isfinite(row[k]);
    }
    const float scale = fmax(greatest * 0x1.010102p-8f - least * 0x1.010102p-8f, 0x1p-126f);
    const float inverse = DIVIDE(1.0f, scale);
    const int zero_point = is_finite ? narrow_code(-least * inverse, 0, 0, 255) : 0;
    EACH(k, 0, count)
    steps[k] = is_finite ? narrow_code(row[k] * inverse, zero_point, 0, 255) - zero_point : 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
    return is_finite ? scale : NAN;
}

/* Computes the sums from column `first` on. They are followed by room for the row's codes. */
INLINE void multiply(layer l, __global const float *row, uint first, __global float *sums)
{
#ifdef CODES
    __global int *steps = (__global int *)(sums + l.width);
    const float scale = quantize_row(row, l.hidden, steps);
#endif
    EACH(column, first, l.width)
    {
        __global const weight *w = l.weights + column;
#ifdef CODES
        int whole = 0;
        for (uint k = 0; k < l.hidden; k++, w += l.width)
            whole += steps[k] * *w;
        const float sum = convert_float_rte(whole) * scale;
#else
        float sum = 0.0f;
        for (uint k = 0; k < l.hidden; k++, w += l.width)
            sum = fma(row[k], *w, sum);
#endif
        sums[column] = fma(sum, l.factors[column], l.factors[l.width + column]);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}

INLINE float4 sigmoid(float4 x)
{
    return divide(1.0f, 1.0f + exponential(-x));
}

/* The pointers are to one unit. Gives its output, and updates its c. */
INLINE float output_of(uint cell, __global const float *x, __global const float *s, uint n, float h,
                       __global float *c)
{
    const float first = x[0] + s[0];
    if (cell == QRT_STEP_TANH || cell == QRT_STEP_RELU)
        return (cell == QRT_STEP_TANH ? hyperbolic_tangent(first) : rectify(first)).x;
    const float last = cell == QRT_STEP_LSTM ? x[3 * n] + s[3 * n] : 0.0f;
    const float4 gates = sigmoid((float4)(first, x[n] + s[n], last, 0.0f));
    const float fresh = hyperbolic_tangent(cell == QRT_STEP_GRU ? fma(gates.x, s[2 * n], x[2 * n])
                                                                : x[2 * n] + s[2 * n])
                            .x;
    if (cell != QRT_STEP_LSTM)
        return fma(gates.y, h - fresh, fresh);
    *c = fma(gates.y, *c, gates.x * fresh);
    return gates.z * hyperbolic_tangent(*c).x;
}

/* Each form is (its offset, the stride of a step, that of a sample), in floats. An absent state has
 * a negative offset, and absent lengths have no type. */
KERNEL recur(__global const float *x, long4 x_form, __global const float *state, long4 state_form,
             __global float *y, long4 y_form, __global const uchar *lengths, ulong lengths_at,
             uint lengths_type, __global const weight *weights, __global const float *factors,
             __global float *sums, ulong batch, uint steps, uint hidden, uint gates, uint cell,
             uint reverse, __global uint *records, ulong record)
{
    const long sample = (long)get_group_id(0);
    if (sample >= (long)batch)
        return;
    const layer l = {weights, factors, hidden, gates * hidden};
    const long length =
        lengths_type
            ? load_element(lengths + lengths_at + sample * bytes_of(lengths_type), lengths_type)
            : steps;
    if ((ulong)length > steps && !get_local_id(0))
        atomic_or(records + record, 1);
    const uint live = (ulong)length > steps ? 0 : (uint)length;
    x += x_form.x + sample * x_form.z;
    y += y_form.x + sample * y_form.z;
    sums += sample * (l.width + hidden);
    __global float *h = y + steps * y_form.y, *c = cell == QRT_STEP_LSTM ? h + y_form.y : h;
    EACH(j, 0, hidden)
    {
        const long at = state_form.x + sample * state_form.z + j;
        for (uint i = 0; i <= (cell == QRT_STEP_LSTM); i++)
            h[i * y_form.y + j] = state_form.x < 0 ? 0.0f : state[at + i * state_form.y];
        for (uint step = live; step < steps; step++)
            y[step * y_form.y + j] = 0.0f;
    }
    LOOP for (uint i = 0; i < live; i++)
    {
        const uint step = reverse ? live - 1 - i : i;
        __global const float *from = x + step * x_form.y;
        __global float *to = y + step * y_form.y;
        barrier(CLK_GLOBAL_MEM_FENCE);
        multiply(l, h, 0, sums);
#ifdef RESET_FIRST
        EACH(j, 0, hidden) to[j] = sigmoid(from[j] + sums[j]).x * h[j];
        barrier(CLK_GLOBAL_MEM_FENCE);
        multiply(l, to, 2 * hidden, sums);
#endif
        EACH(j, 0, hidden) to[j] = h[j] = output_of(cell, from + j, sums + j, hidden, h[j], c + j);
    }
}
