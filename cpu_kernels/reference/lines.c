/* The oracle of reductions, cumsum, softmax and layer_norm. */
#include "cpu_kernels/lines.h"

#include "cpu_kernels/reference/float_math.h"
#include "cpu_kernels/reference/scalar.h"

#include <math.h>

typedef struct line {
    const void *x;
    ptrdiff_t length, step;
    size_t number;
} line;

static void for_each_line(const qrt_lines_args *a, size_t begin, size_t end,
                          void (*visit)(const qrt_lines_args *a, line each))
{
    const size_t side = a->inner == 1 ? a->outer : a->inner;
    const size_t groups = (side + QRT_GROUP_LINES - 1) / QRT_GROUP_LINES;
    const ptrdiff_t size = (ptrdiff_t)qrt_elem_bits(a->type) / 8;
    for (size_t i = begin * QRT_GROUP_LINES; i < end * QRT_GROUP_LINES; i++) {
        const size_t along = i % (groups * QRT_GROUP_LINES);
        const size_t number = i / (groups * QRT_GROUP_LINES) * side + along;
        const ptrdiff_t at =
            (ptrdiff_t)(number / a->inner) * a->outer_stride + (ptrdiff_t)(number % a->inner);
        if (along < side)
            visit(a, (line){(const char *)a->x + at * size, (ptrdiff_t)a->length, a->step, number});
    }
}

static float sum(const float *x, ptrdiff_t length, ptrdiff_t step, qrt_total total)
{
    float all = 0;
    for (ptrdiff_t start = 0; start < length; start += QRT_TOTAL_BLOCK) {
        float s[8] = {0};
        for (ptrdiff_t i = start; i < length && i < start + QRT_TOTAL_BLOCK; i++) {
            const float value = x[i * step];
            if (total == QRT_TOTAL_NORM_2)
                s[i % 8] = fmaf(value, value, s[i % 8]);
            else
                s[i % 8] += total == QRT_TOTAL_NORM_1 ? fabsf(value) : value;
        }
        all += ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
    }
    return all;
}

static float extreme(const float *x, ptrdiff_t length, ptrdiff_t step, bool least)
{
    float best = x[0];
    for (ptrdiff_t i = 1; i < length; i++) {
        const float value = x[i * step];
        best = (least ? value < best : value > best) || isnan(value) ? value : best;
    }
    return best + 0.0f;
}

static int64_t integer_at(line each, qrt_elem type, ptrdiff_t i)
{
    return type == QRT_I32 ? ((const int32_t *)each.x)[i * each.step]
                           : ((const int64_t *)each.x)[i * each.step];
}

static int64_t reduce_integers(line each, qrt_elem type, qrt_total total)
{
    int64_t all = total == QRT_TOTAL_SUM ? 0 : integer_at(each, type, 0);
    for (ptrdiff_t i = 0; i < each.length; i++) {
        const int64_t value = integer_at(each, type, i);
        if (total == QRT_TOTAL_SUM)
            all = (int64_t)((uint64_t)all + (uint64_t)value);
        else if (total == QRT_TOTAL_LEAST ? value < all : value > all)
            all = value;
    }
    return all;
}

static double sum_doubles(line each)
{
    double all = 0;
    for (ptrdiff_t start = 0; start < each.length; start += QRT_TOTAL_BLOCK) {
        double s[8] = {0};
        for (ptrdiff_t i = start; i < each.length && i < start + QRT_TOTAL_BLOCK; i++)
            s[i % 8] += ((const double *)each.x)[i * each.step];
        all += ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
    }
    return all;
}

static double extreme_double(line each, bool least)
{
    const double *x = each.x;
    double best = x[0];
    for (ptrdiff_t i = 1; i < each.length; i++) {
        const double value = x[i * each.step];
        best = (least ? value < best : value > best) || isnan(value) ? value : best;
    }
    return best + 0.0;
}

static void reduce(const qrt_lines_args *a, line each)
{
    float *y = a->y;
    if (a->type == QRT_F64) {
        ((double *)a->y)[each.number] = a->total == QRT_TOTAL_SUM
                                            ? sum_doubles(each)
                                            : extreme_double(each, a->total == QRT_TOTAL_LEAST);
    } else if (a->type != QRT_F32) {
        qrt_scalar_store_integer(a->y, a->type, each.number,
                                 reduce_integers(each, a->type, a->total));
    } else if (a->total >= QRT_TOTAL_GREATEST) {
        y[each.number] = extreme(each.x, each.length, each.step, a->total == QRT_TOTAL_LEAST);
    } else {
        const float all = sum(each.x, each.length, each.step, a->total);
        y[each.number] = a->total == QRT_TOTAL_MEAN     ? all / (float)each.length
                         : a->total == QRT_TOTAL_NORM_2 ? sqrtf(all)
                                                        : all;
    }
}

/* For the kernels whose output has the form of x. */
static void *output_of(const qrt_lines_args *a, line each)
{
    return (char *)a->y + ((const char *)each.x - (const char *)a->x);
}

static void cumsum(const qrt_lines_args *a, line each)
{
    void *y = output_of(a, each);
    float running = 0;
    double wide = 0;
    uint64_t whole = 0;
    for (ptrdiff_t i = 0; i < each.length; i++)
        if (a->type == QRT_F32) {
            running += ((const float *)each.x)[i * each.step];
            ((float *)y)[i * each.step] = running;
        } else if (a->type == QRT_F64) {
            wide += ((const double *)each.x)[i * each.step];
            ((double *)y)[i * each.step] = wide;
        } else {
            whole += (uint64_t)integer_at(each, a->type, i);
            qrt_scalar_store_integer(y, a->type, (size_t)(i * each.step), (int64_t)whole);
        }
}

static void softmax(const qrt_lines_args *a, line each)
{
    const float *x = each.x, greatest = extreme(x, each.length, each.step, false);
    float *y = output_of(a, each);
    for (ptrdiff_t i = 0; i < each.length; i++) {
        const float below = x[i * each.step] - greatest;
        y[i * each.step] = below < -QRT_EXP_LIMIT ? 0 : qrt_scalar_exponential(below);
    }
    const float inverse = 1 / sum(y, each.length, each.step, QRT_TOTAL_SUM);
    for (ptrdiff_t i = 0; i < each.length; i++)
        y[i * each.step] *= inverse;
}

static void layer_norm(const qrt_lines_args *a, line each)
{
    const float *x = each.x, mean = sum(x, each.length, 1, QRT_TOTAL_SUM) / (float)each.length;
    float *y = output_of(a, each);
    for (ptrdiff_t i = 0; i < each.length; i++)
        y[i] = x[i] - mean;
    const float variance = sum(y, each.length, 1, QRT_TOTAL_NORM_2) / (float)each.length;
    const float inverse = 1 / sqrtf(variance + a->eps);
    for (ptrdiff_t i = 0; i < each.length; i++)
        y[i] = fmaf(y[i] * inverse, a->weight ? a->weight[i] : 1, a->bias ? a->bias[i] : 0);
}

void qrt_reduce_scalar(const void *lines_args, size_t begin, size_t end)
{
    for_each_line(lines_args, begin, end, reduce);
}

void qrt_cumsum_scalar(const void *lines_args, size_t begin, size_t end)
{
    for_each_line(lines_args, begin, end, cumsum);
}

void qrt_softmax_scalar(const void *lines_args, size_t begin, size_t end)
{
    for_each_line(lines_args, begin, end, softmax);
}

void qrt_layer_norm_scalar(const void *lines_args, size_t begin, size_t end)
{
    for_each_line(lines_args, begin, end, layer_norm);
}
