/* The oracle of linear layers with 4-bit weights. */
#include "cpu_kernels/linear_4bit.h"

#include "cpu_kernels/reference/scalar.h"

#include <math.h>

static float input_at(const qrt_4bit_args *a, size_t row, size_t k)
{
    if (k >= a->inputs)
        return 0;
    const float x = a->x[row * a->inputs + k];
    return a->input_scale ? fmaf(x, a->input_scale[k], a->input_shift[k]) : x;
}

/* Adds one group's products to each of the row's outputs. */
static void add_group(const qrt_4bit_args *a, size_t row, size_t group, float *y)
{
    const size_t first = group * a->group_size, code_bytes = a->group_size / 2;
    int8_t *codes = (int8_t *)a->coded + row * qrt_4bit_coded_pitch(a);
    float largest = 0x1p-100f;
    for (size_t j = 0; j < a->group_size; j++) {
        const float x = input_at(a, row, first + j);
        largest = isfinite(x) && !isnan(largest) ? fmaxf(largest, fabsf(x)) : NAN;
    }
    int32_t total = 0;
    for (size_t j = 0; j < a->group_size; j++) {
        qrt_scalar_store_code(codes, QRT_I8, j, input_at(a, row, first + j) * (127 / largest), 0,
                              INT8_MIN);
        total += codes[j];
    }
    const float step = largest / 127;
    for (size_t n = 0; n < a->outputs; n++) {
        const uint8_t *w = (const uint8_t *)a->weights + (n * a->groups + group) * (code_bytes + 8);
        int64_t sum = 0;
        for (size_t j = 0; j < a->group_size; j++)
            sum += codes[j] * qrt_scalar_load_code(w, QRT_U4, j);
        y[n] = fmaf((float)sum, qrt_scalar_load(w + code_bytes, QRT_F32, 0) * step, y[n]);
        y[n] = fmaf(qrt_scalar_load(w + code_bytes, QRT_F32, 1), (float)total * step, y[n]);
    }
}

void qrt_linear_4bit_scalar(const void *args, size_t begin, size_t end)
{
    const qrt_4bit_args *a = args;
    for (size_t row = begin; row < end; row++) {
        float *y = a->y + row * a->outputs;
        for (size_t n = 0; n < a->outputs; n++)
            y[n] = a->bias[n];
        for (size_t group = 0; group < a->groups; group++)
            add_group(a, row, group, y);
        for (size_t n = 0; n < a->outputs; n++) {
            if (a->residual)
                y[n] += a->residual[row * a->outputs + n];
            if (a->relu && y[n] < 0)
                y[n] = 0;
        }
    }
}
