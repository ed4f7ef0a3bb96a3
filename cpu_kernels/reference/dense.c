/* linear, dynamic_linear and conv2d as their formulas read. */
#include "cpu_kernels/dense.h"

#include "cpu_kernels/reference/scalar.h"

#include <math.h>

/* How a row of floats becomes codes. */
typedef struct row_coding {
    float scale, inverse;
    int32_t zero_point;
} row_coding;

/* What a dynamic layer quantizes. */
static float mapped_input(const qrt_dense_args *a, size_t at, size_t channel)
{
    const float x = ((const float *)a->x)[at];
    return a->input_scale ? fmaf(x, a->input_scale[channel], a->input_shift[channel]) : x;
}

static row_coding code_row(const qrt_dense_args *a, size_t row)
{
    float least = 0, greatest = 0;
    for (size_t i = 0; i < a->inputs; i++) {
        const float value = mapped_input(a, row * a->in_stride + i, i);
        if (!isfinite(value))
            return (row_coding){.scale = NAN};
        least = fminf(least, value);
        greatest = fmaxf(greatest, value);
    }
    const float scale = fmaxf(greatest * (1.0f / 255) - least * (1.0f / 255), QRT_MIN_ROW_SCALE);
    const float inverse = 1 / scale;
    return (row_coding){scale, inverse, (int32_t)fminf(rintf(-least * inverse), 255)};
}

/* Where the input pixel under one tap of the kernel starts, or -1 if it is padding. */
static int64_t tap_position(const qrt_dense_args *a, int64_t pixel, int64_t ky, int64_t kx)
{
    const qrt_dense_axis *h = &a->height, *w = &a->width;
    const int64_t image = pixel / w->out / h->out;
    const int64_t y = pixel / w->out % h->out * h->stride - h->padding + ky * h->dilation;
    const int64_t x = pixel % w->out * w->stride - w->padding + kx * w->dilation;
    if (y < 0 || y >= h->in || x < 0 || x >= w->in)
        return -1;
    return ((image * h->in + y) * w->in + x) * (int64_t)a->in_stride;
}

static int32_t steps_at(const qrt_dense_args *a, const row_coding *row, size_t at, size_t channel)
{
    if (a->in_type == QRT_U8)
        return ((const uint8_t *)a->x)[at] - a->in_zero_point;
    if (a->in_type == QRT_I8)
        return ((const int8_t *)a->x)[at] - a->in_zero_point;
    uint8_t code;
    qrt_scalar_store_code(&code, QRT_U8, 0, mapped_input(a, at, channel) * row->inverse,
                          row->zero_point, 0);
    return code - row->zero_point;
}

static float sum_in_lanes(const float *x, const float *w, size_t inputs)
{
    float s[QRT_SUM_LANES] = {0};
    for (size_t first = 0; first < inputs; first += QRT_SUM_LANES)
        for (size_t lane = 0, k = first; lane < QRT_SUM_LANES; lane++, k++)
            s[lane] = k < inputs ? fmaf(x[k], w[k], s[lane]) : s[lane] + 0.0f;
    for (size_t half = QRT_SUM_LANES / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++)
            s[i] += s[i + half];
    return s[0];
}

static float sum_products(const qrt_dense_args *a, const row_coding *row, size_t pixel,
                          size_t output)
{
    if (a->sums_in_lanes)
        return sum_in_lanes((const float *)a->x + pixel * a->in_stride,
                            (const float *)a->weights + output * a->inputs, a->inputs);
    const size_t first_input = output / a->outputs * a->inputs;
    size_t k = output * (size_t)(a->height.kernel * a->width.kernel) * a->inputs;
    int32_t exact = 0;
    float chain = 0;
    for (int64_t ky = 0; ky < a->height.kernel; ky++)
        for (int64_t kx = 0; kx < a->width.kernel; kx++) {
            const int64_t tap = tap_position(a, (int64_t)pixel, ky, kx);
            for (size_t c = 0; c < a->inputs; c++, k++) {
                const size_t at = (size_t)tap + first_input + c;
                if (a->weight_type == QRT_F32)
                    chain = fmaf(tap < 0 ? 0 : ((const float *)a->x)[at],
                                 ((const float *)a->weights)[k], chain);
                else if (tap >= 0)
                    exact += steps_at(a, row, at, c) * ((const int8_t *)a->weights)[k];
            }
        }
    return a->weight_type == QRT_F32 ? chain : (float)exact * row->scale;
}

static float residual_at(const qrt_dense_args *a, size_t at)
{
    if (a->out_type == QRT_F32)
        return ((const float *)a->residual)[at];
    return (float)(qrt_scalar_load_code(a->residual, a->out_type, at) - a->residual_zero_point);
}

void qrt_dense_scalar(const void *dense_args, size_t begin, size_t end)
{
    const qrt_dense_args *a = dense_args;
    const size_t outputs = a->groups * a->outputs;
    for (size_t pixel = begin; pixel < end; pixel++) {
        row_coding row = {.scale = 1};
        if (qrt_dense_quantizes_rows(a))
            row = code_row(a, pixel);
        for (size_t c = 0; c < outputs; c++) {
            float value = fmaf(sum_products(a, &row, pixel, c), a->alpha[c], a->beta[c]);
            if (a->residual)
                value = fmaf(residual_at(a, pixel * outputs + c), a->gamma, value);
            if (a->relu && value < 0)
                value = 0;
            const size_t at = pixel * a->out_stride + c;
            if (a->out_type == QRT_F32)
                ((float *)a->y)[at] = value;
            else
                qrt_scalar_store_code(a->y, a->out_type, at, value, a->out_zero_point, INT32_MIN);
        }
    }
}
