#include "cpu_kernels/pointwise.h"
#include "cpu_kernels/reference/scalar.h"

#include <math.h>
#include <string.h>

static float exponential(float x)
{
    if (isnan(x))
        return x;
    x = fminf(fmaxf(x, -QRT_EXP_LIMIT), QRT_EXP_LIMIT);
    /* The sum has no bits below 1, so the product is rounded once, to an integer. */
    const float n = fmaf(x, QRT_LOG2_E, 0x1.8p23f) - 0x1.8p23f;
    const float r = fmaf(-n, QRT_LN2_LOW, fmaf(-n, QRT_LN2_HIGH, x));
    const float coefficients[] = {QRT_EXP_C4, QRT_EXP_C3, QRT_EXP_C2, QRT_EXP_C1, 1};
    float p = QRT_EXP_C5;
    for (size_t i = 0; i < sizeof coefficients / sizeof *coefficients; i++)
        p = fmaf(p, r, coefficients[i]);
    return ldexpf(p, (int)n);
}

/* `b` is the second input, or else the scalar. */
static float apply(qrt_fn function, float a, float b)
{
    switch (function) {
    case QRT_FN_COPY:
        break;
    case QRT_FN_ADD:
    case QRT_FN_ADD_SCALAR:
        return a + b;
    case QRT_FN_SUB:
    case QRT_FN_SUB_SCALAR:
        return a - b;
    case QRT_FN_RSUB_SCALAR:
        return b - a;
    case QRT_FN_MUL:
    case QRT_FN_MUL_SCALAR:
        return a * b;
    case QRT_FN_RELU:
        return a < 0 ? 0 : a;
    case QRT_FN_RELU6:
        return a < 0 ? 0 : a > 6 ? 6 : a;
    case QRT_FN_SIGMOID:
        return 1 / (1 + exponential(-a));
    }
    return a;
}

/* The result in steps of the output's scale. */
static float apply_to_steps(const qrt_map_args *m, float a, float b)
{
    if (!m->binary)
        return apply(m->function, a * m->factors[0], m->scalar) * m->factors[1];
    if (m->function == QRT_FN_MUL)
        return a * b * m->factors[0];
    return fmaf(a, m->factors[0], b * m->factors[1]);
}

static void map_element(const qrt_map_args *m, const char *a, const char *b, char *y)
{
    if (m->moves_bits) {
        memmove(y, a, qrt_elem_bits(m->type) / 8);
    } else if (m->type == QRT_F32) {
        const float second = m->binary ? qrt_scalar_load(b, QRT_F32, 0) : m->scalar;
        const float value = apply(m->function, qrt_scalar_load(a, QRT_F32, 0), second);
        qrt_scalar_store(y, QRT_F32, 0, m->relu && value < 0 ? 0 : value);
    } else {
        const float value =
            apply_to_steps(m, (float)(qrt_scalar_load_code(a, m->type, 0) - m->zero_points[0]),
                           (float)(qrt_scalar_load_code(b, m->type, 0) - m->zero_points[1]));
        qrt_scalar_store_code(y, m->type, 0, value, m->out_zero_point,
                              m->relu ? m->out_zero_point : INT32_MIN);
    }
}

static char *element(const qrt_map_args *m, const qrt_plane *plane, size_t row, size_t column)
{
    return plane->data + ((ptrdiff_t)row * plane->row + (ptrdiff_t)column * plane->column) *
                             (ptrdiff_t)(qrt_elem_bits(m->type) / 8);
}

void qrt_map_scalar(const qrt_map_args *args, const qrt_planes *planes)
{
    for (size_t i = 0; i < planes->rows; i++)
        for (size_t j = 0; j < planes->columns; j++)
            map_element(args, element(args, &planes->a, i, j), element(args, &planes->b, i, j),
                        element(args, &planes->y, i, j));
}

void qrt_select_scalar(const void *select_args, size_t begin, size_t end)
{
    const qrt_select_args *a = select_args;
    for (size_t i = begin; i < end; i++)
        memcpy(a->y + i * a->run_bytes,
               a->x + i / a->count * a->length * a->run_bytes + a->offsets[i % a->count],
               a->run_bytes);
}
